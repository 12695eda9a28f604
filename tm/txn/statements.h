/* statements.h - a running batch: sending each branch its statements, and checking what comes back. */
#ifndef TROTH_TM_TXN_STATEMENTS_H
#define TROTH_TM_TXN_STATEMENTS_H

#include "tm/txn/txn.h"

enum batch_order {
    ORDER_NONE,   /* The statements go to all resources at once. */
    ORDER_ADDED,  /* One resource at a time, in the order of the batch. */
    ORDER_SHARED, /* One at a time, in an order that is the same for every batch in every process. */
};

/* Its members are batches that share one transaction. Each keeps its own rows, counts and failure. */
struct batch_run {
    troth_batch *const *members;
    size_t member_count;
    enum batch_order order;
    int statement_limit_ms; /* As in struct rm_work. */
    /* Optional. It is called once every statement has succeeded, and can still refuse the commit. */
    void (*on_checked)(struct txn *txn, void *context);
    void *context;

    enum work_role role;
    int64_t deadline_ms;
    bool was_stale; /* A statement may have failed only for having been prepared before a change of schema. */

    struct branch
        *route[TROTH_MAX_RESOURCES]; /* The branches that have statements, in order of their first. */
    size_t route_count;
    size_t checked_count; /* Of those branches. */
    uint64_t shape;       /* The same for runs that begin with the same statement on each resource. */
};

/* Hand each statement to its branch's connection. Release them afterwards, whatever this returns. */
troth_result statements_deal(struct txn *txn, struct batch_run *run, troth_error *err);
void statements_release(struct txn *txn);

void statements_send(const struct batch_run *run, struct branch *branch, enum rm_verb verb);
/* After txn_collect(): an error or a wrong row count makes the transaction rollback-only. `run` may be NULL.
 */
void statements_check(struct txn *txn, struct batch_run *run, struct branch *branch);

#endif
