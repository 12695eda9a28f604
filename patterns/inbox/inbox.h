/* inbox.h - an inbox's state, and what it does with one message. */
#ifndef TROTH_PATTERNS_INBOX_INBOX_H
#define TROTH_PATTERNS_INBOX_INBOX_H

#include "patterns/destination.h"
#include "patterns/inbox/lanes.h"

struct troth_inbox {
    troth_inbox_options options; /* With defaults filled in. Use these copies of its strings. */
    char resource[TROTH_NAME_SIZE];
    char queue[TROTH_MAX_QUEUE + 1];
    char dead_letter_exchange[LONGEST_STRING + 1];
    troth_tm *tm;
    struct broker broker;
    bool keeps_undated_ids; /* For good, since `keep_days` was not given. */

    struct intake intake;
    struct lanes lanes;
    struct destination *dead_letters;   /* A connection of its own, since the broker may block a publisher. */
    char refund_id[LONGEST_STRING + 1]; /* A message whose last attempt met an outage, or "". */
    int64_t next_retry_ms;
    int64_t next_pruning_ms;
    int64_t next_receiving_ms; /* For a reader that has messages to go on with. */
    int retries_in_a_row;      /* Retries and new messages take turns. */
};

/*
 * Its key must have been checked. On success the arrival may be acknowledged. `*at_once` says that it took
 * effect in this call, so that its key is as clear as it was.
 */
troth_result handle_arrival(troth_inbox *inbox, struct db *db, struct arrival *arrival, bool *at_once,
                            troth_error *err);
/* Deal with a waiting message, if one is due. */
troth_result handle_due(troth_inbox *inbox, struct db *db, bool *found, troth_error *err);
/* Take back the attempt of the message in `refund_id`, if there is one. */
troth_result refund_attempt(troth_inbox *inbox, struct db *db, troth_error *err);

/* Deal with the next message from a lane or the broker, waiting for one until `until_ms` or for less. */
troth_result take_next(troth_inbox *inbox, struct db *db, int64_t until_ms, bool *worked, troth_error *err);

#endif
