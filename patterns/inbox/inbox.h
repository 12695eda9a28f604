/* inbox.h - an inbox's state, and what it does with one message. */
#ifndef TROTH_PATTERNS_INBOX_INBOX_H
#define TROTH_PATTERNS_INBOX_INBOX_H

#include "patterns/amqp/consumer.h"
#include "patterns/database.h"
#include "patterns/destination.h"

struct troth_inbox {
    troth_inbox_options options; /* With defaults filled in, and pointing at these three. */
    char resource[TROTH_NAME_SIZE];
    char queue[TROTH_MAX_QUEUE + 1];
    char dead_letter_exchange[LONGEST_STRING + 1];
    const char *url;
    unsigned fork_count;
    bool keeps_undated_ids; /* For good, since `keep_days` was not given. */

    struct consumer *consumer;
    struct destination *dead_letters; /* A connection of its own, since the broker may block a publisher. */
    struct arrival arrival;
    char owed_a_pardon[LONGEST_STRING + 1]; /* The id of a message that an outage cost an attempt, or "". */
    int64_t next_retry_ms;
    int64_t next_pruning_ms;
    bool retried_last; /* Retries and new messages take turns. */
};

/* On success the message in hand may be acknowledged. */
troth_result handle_arrival(troth_inbox *inbox, struct db *db, troth_error *err);
/* Deal with a waiting message, if one is due. */
troth_result handle_due(troth_inbox *inbox, struct db *db, bool *found, troth_error *err);
troth_result grant_pardon(troth_inbox *inbox, struct db *db, troth_error *err);

#endif
