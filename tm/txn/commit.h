/* commit.h - ending a transaction. Each call leaves its verdict in the transaction, with the error behind it.
 */
#ifndef TROTH_TM_TXN_COMMIT_H
#define TROTH_TM_TXN_COMMIT_H

#include "tm/txn/statements.h"

enum commit_return { RETURN_WHEN_COMPLETED, RETURN_WHEN_DECIDED };

/* The statements of `tail` that have not run yet travel with the prepare. It may be NULL. */
void txn_commit(struct txn *txn, struct batch_run *tail, enum commit_return when);
void txn_rollback(struct txn *txn);
/* Read the replies of a second phase that txn_commit() did not wait for, if there is one. */
void txn_finish_async(struct txn *txn);

/* A subordinate takes the two phases apart. The first returns false if it has rolled back instead. */
bool txn_prepare(struct txn *txn);
/* The second, given what became of the decision's write. `fault` explains any but STORE_DURABLE. */
void txn_complete(struct txn *txn, enum store_write decision, const struct fault *fault);

#endif
