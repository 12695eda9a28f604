/*
 * batch_run.h - runs a batch: which statements go when, and when to try again.
 *
 * Two batches that each go to every database at once can take their first locks on different ones, and then
 * wait for each other. After such a deadlock, batches like them take one resource at a time for a while, in
 * the order that they were added. If that deadlocks too, they take an order that all batches share. A round
 * trip to all at once also gets only a short time, in case the deadlock is one that the detector cannot see.
 */
#ifndef TROTH_TM_TXN_BATCH_RUN_H
#define TROTH_TM_TXN_BATCH_RUN_H

#include "tm/txn/session.h"

/* Each takes a run of which only the members, and what precedes `role`, are set. */
troth_result batch_run_whole(troth_session *session, struct batch_run run, const struct txn_options *options,
                             troth_error *err);
/* In the open transaction, which WORK_TAIL also commits. */
troth_result batch_run_inside(troth_session *session, struct batch_run run, enum work_role role,
                              troth_error *err);
troth_result batch_run_outside(troth_session *session, struct batch_run run, troth_error *err);

/* The two steps of one attempt at a whole transaction, which is begun and has its statements dealt. */
void batch_run_enlist(struct txn *txn, const struct batch_run *run);
void batch_run_commit(struct txn *txn, struct batch_run *run, int64_t patient_until_ms);

#endif
