/*
 * intake.h - how an inbox takes messages from the broker.
 *
 * The inboxes of a queue all subscribe to it, until one meets an ordering key. That one records the queue as
 * ordered in troth_inbox_queues, and they all give back what they hold. From then on one of them, the reader,
 * takes every message, and the others stand by.
 *
 * Invariant: the reader meets each key's messages in the queue's order, from the first that is not
 * acknowledged. It holds the queue's lock, and starts only when the queue has no other consumer. An inbox
 * subscribes to a queue that is not ordered only under that lock too, so none can slip in beside the reader.
 *
 * A reader that has lost the lock without knowing it is harmless, since it too goes through the messages in
 * order, and each takes effect once.
 */
#ifndef TROTH_PATTERNS_INBOX_INTAKE_H
#define TROTH_PATTERNS_INBOX_INTAKE_H

#include "patterns/amqp/consumer.h"
#include "patterns/database.h"

enum role {
    ROLE_NONE,    /* It has yet to join the queue, or it stands by. */
    ROLE_SHARING, /* It is subscribed to a queue that is not ordered. */
    ROLE_WAITING, /* It has the lock, and waits for the other consumers to leave. */
    ROLE_READING
};

struct intake {
    struct link link;
    const char *queue;
    struct arrivals arrivals; /* Those that are not yet dealt with. */
    bool is_ordered;
    enum role role;
    bool is_subscribed;
    uint64_t readings;       /* How many times it has become the reader. */
    uint32_t seen_consumers; /* When it last tried the lock. */
    int64_t next_check_ms;
    int64_t next_complaint_ms;
};

/* Keep up the inbox's role, and add to its arrivals. It waits for one until `until_ms`, or for less. */
troth_result intake_receive(struct intake *intake, struct db *db, int64_t until_ms, troth_error *err);

/* Ask whether another inbox has lately stood by for the queue. The statement gives a row if so. */
size_t intake_ask_for_standbys(const struct intake *intake, struct db *db);

#endif
