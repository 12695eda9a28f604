/* inbox.h - an inbox's state, and what it does with one message. */
#ifndef TROTH_PATTERNS_INBOX_INBOX_H
#define TROTH_PATTERNS_INBOX_INBOX_H

#include "patterns/amqp/consumer.h"
#include "patterns/database.h"
#include "patterns/destination.h"

struct troth_inbox {
    troth_inbox_options options; /* With defaults filled in. Use these copies of its strings. */
    char resource[TROTH_NAME_SIZE];
    char queue[TROTH_MAX_QUEUE + 1];
    char dead_letter_exchange[LONGEST_STRING + 1];
    struct broker broker;
    bool keeps_undated_ids; /* For good, since `keep_days` was not given. */

    struct link consumer;
    struct destination *dead_letters; /* A connection of its own, since the broker may block a publisher. */
    struct arrival arrival;
    char refund_id[LONGEST_STRING + 1]; /* A message whose last attempt met an outage, or "". */
    int64_t next_retry_ms;
    int64_t next_pruning_ms;
    bool retried_last; /* Retries and new messages take turns. */
};

/* On success the arrival may be acknowledged. */
troth_result handle_arrival(troth_inbox *inbox, struct db *db, troth_error *err);
/* Deal with a waiting message, if one is due. */
troth_result handle_due(troth_inbox *inbox, struct db *db, bool *found, troth_error *err);
/* Take back the attempt of the message in `refund_id`, if there is one. */
troth_result refund_attempt(troth_inbox *inbox, struct db *db, troth_error *err);

#endif
