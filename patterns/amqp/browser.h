/*
 * browser.h - reads the messages of a queue, and leaves them where they were.
 *
 * AMQP cannot peek, so a browser consumes without acknowledging, and the broker takes the messages back when
 * the channel closes, or the process dies.
 *
 * Invariant: browsing neither loses nor reorders a message. A quorum queue puts what it takes back behind
 * anything that it took back earlier, and keeps only one consumer's messages in order. So there is one
 * browser at a time, and it is one consumer that holds all that any other has held.
 */
#ifndef TROTH_PATTERNS_AMQP_BROWSER_H
#define TROTH_PATTERNS_AMQP_BROWSER_H

#include "patterns/amqp/consumer.h"

enum { MOST_BROWSED = 65535 }; /* The most that AMQP lets a consumer hold. Removed ones do not count. */

struct queue_depth {
    bool exists;
    int64_t messages; /* Less those that a consumer holds. */
    int64_t consumers;
};

/* Unlike consumer_count(), it keeps to the caller's deadline, and a missing queue is no failure. */
bool queue_measure(struct link *link, const char *queue, int64_t deadline_ms, struct queue_depth *depth);
/* Wait until the queue has no consumer, and keep inboxes and browsers away until the link is released. */
troth_result queue_reserve(struct link *link, const char *queue, struct queue_depth *depth, troth_error *err);

struct browser {
    struct link link;
    const char *queue;
    int64_t total; /* How many it had at the start. Later ones are not read. */
    int64_t read;
    int64_t removed;
    struct letter *letter;    /* The last that was read, or NULL. */
    struct arrivals arrivals; /* That one, and any that were received ahead. */
};

/* `dead_letters` is the queue's dead-letter exchange, or "". Close it whether or not that worked. */
troth_result browser_open(struct browser *browser, struct broker broker, const char *queue,
                          const char *dead_letters, troth_error *err);
void browser_close(struct browser *browser);

/* Before the first read: put the messages that consumers gave back in their keys' order, as an inbox does. */
troth_result browser_sort(struct browser *browser, troth_error *err);

bool browser_has_next(const struct browser *browser);
troth_result browser_next(struct browser *browser, troth_error *err);
troth_result browser_remove(struct browser *browser, troth_error *err); /* The last that was read. */
/* Fails unless all that the queue has were read, and no more is arriving. */
troth_result browser_check_complete(struct browser *browser, troth_error *err);

#endif
