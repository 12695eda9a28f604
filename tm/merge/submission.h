/* submission.h - a batch that has been handed over, to run whenever and wherever suits. */
#ifndef TROTH_TM_MERGE_SUBMISSION_H
#define TROTH_TM_MERGE_SUBMISSION_H

#include "tm/txn/batch_run.h"

enum { MOST_MERGED_STATEMENTS = 1024 }; /* In a group. */

/* Batches may share a transaction only if all of this is the same. */
struct merge_key {
    uint64_t resources; /* These two have a bit for each. */
    uint64_t read_only;
    uint64_t order; /* A hash of the order that it keeps, or 0. */
    enum rm_isolation isolation;
};

enum submission_state {
    SUBMISSION_MERGES,
    SUBMISSION_ALONE,   /* It must have a transaction to itself. */
    SUBMISSION_BLOCKED, /* The same, and it is likely to wait there for a lock. */
    SUBMISSION_ENDED,
};

struct submission {
    troth_batch *batch;
    struct txn_options options; /* Its timeout runs from the moment that it was handed over. */
    struct merge_key key;
    int64_t since_us;
    struct ending ending;
    enum submission_state state;

    /* What the groups that it has been in have met. */
    unsigned setbacks;
    bool met_lock;

    bool has_thread;
    /* Hands it back, from any thread: when it has ended, or if `has_thread`, when it is to run alone. */
    void (*report)(struct submission *submission);

    struct lane *lane; /* Where it waits, or NULL. The merger's lock guards these two. */
    TAILQ_ENTRY(submission) link;
};

/* Check the batch and its options, and see whether it can merge. It leaves `report` to the caller. */
troth_result submission_init(struct submission *submission, troth_tm *tm, troth_batch *batch,
                             const troth_options *options, troth_error *err);
/* End it with a transaction of its own. `on_checked` is as in struct batch_run. */
void submission_run_alone(struct submission *submission, troth_session *session,
                          void (*on_checked)(struct txn *txn, void *context), void *context);

enum withdrawal { WITHDRAWN_EXPIRED, WITHDRAWN_CANCELLED };
/* End one of which nothing is left on any server. */
void submission_withdraw(struct submission *submission, troth_tm *tm, enum withdrawal why);
bool submission_has_expired(const struct submission *submission, int64_t now_ms);

#endif
