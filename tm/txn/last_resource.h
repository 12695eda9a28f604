/*
 * last_resource.h - the last-resource optimisation, for a writer whose database holds the decision store.
 *
 * That branch is never prepared. The decision is one more of its statements, sent while the others prepare,
 * so its own one-phase commit makes its work and the decision durable together.
 */
#ifndef TROTH_TM_TXN_LAST_RESOURCE_H
#define TROTH_TM_TXN_LAST_RESOURCE_H

#include "tm/txn/statements.h"

/* Set `txn->last_resource` if a branch can take the decision. The other two need that. */
void last_resource_choose(struct txn *txn);
/* Send the decision, behind the branch's statements of `run` if it has any. */
void last_resource_send(struct txn *txn, const struct batch_run *run, int64_t deadline_ms);
void last_resource_check(struct txn *txn, struct batch_run *run);

#endif
