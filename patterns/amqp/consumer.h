/* consumer.h - takes a queue's messages. Each call has its own deadline, and connects if need be. */
#ifndef TROTH_PATTERNS_AMQP_CONSUMER_H
#define TROTH_PATTERNS_AMQP_CONSUMER_H

#include "patterns/amqp/link.h"
#include "patterns/inbox/arrival.h"

/* The broker then sends up to `prefetch` messages ahead of their acknowledgements. */
troth_result consumer_subscribe(struct link *link, const char *queue, uint16_t prefetch, troth_error *err);
/* Wait for a message, and add it to `arrivals`. With no subscription, it only exchanges heartbeats. */
troth_result consumer_receive(struct link *link, const char *queue, int64_t until_ms,
                              struct arrivals *arrivals, troth_error *err);
/* Add the queue's first message, if it has one and lets it be taken without a subscription. */
troth_result consumer_get(struct link *link, const char *queue, struct arrivals *arrivals, troth_error *err);

enum ack_manner { ACK_ONLY, ACK_AND_WAIT /* Until the broker has read it. */ };

/* Does nothing the second time. If the acknowledgement is lost, the broker sends the message again. */
void consumer_acknowledge(struct link *link, struct arrival *arrival, enum ack_manner manner);

/* A quorum queue that is slow, or is electing a leader, gives 0 for both. */
struct queue_counts {
    uint32_t ready;
    uint32_t consumers;
};

troth_result consumer_count(struct link *link, const char *queue, struct queue_counts *counts,
                            troth_error *err);

/*
 * A queue's lock is an exclusive queue beside it, which the broker deletes when the connection ends.
 * `*state` is LOCK_REFUSED, with an error, if the broker does not let this user make one.
 */
enum lock_state { LOCK_ELSEWHERE, LOCK_OURS, LOCK_REFUSED };

troth_result consumer_lock(struct link *link, const char *queue, enum lock_state *state, troth_error *err);
troth_result consumer_unlock(struct link *link, const char *queue, troth_error *err);

/* Fill in what an unpacked letter's properties say: when it was sent, and its place in a key's order. */
troth_result consumer_read_properties(struct letter *letter, troth_error *err);

#endif
