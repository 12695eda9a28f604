/* consumer.h - takes a queue's messages, one at a time. */
#ifndef TROTH_PATTERNS_AMQP_CONSUMER_H
#define TROTH_PATTERNS_AMQP_CONSUMER_H

#include "patterns/inbox/letter.h"

enum { BROKER_TIMEOUT_MS = 10000 };

struct consumer;

struct arrival {
    struct letter letter;
    bool is_in_hand; /* Received, and not acknowledged yet. */
    bool is_redelivered;
    const char *defect; /* Why no handler may have it, or NULL. */
    uint64_t sent_s;    /* Its timestamp, or 0. */
    uint64_t tag;
};

/* Touches no server. `queue` must outlast it. */
troth_result consumer_create(const char *url, const char *queue, struct consumer **out, troth_error *err);
void consumer_destroy(struct consumer *consumer);

/* With none in hand, wait for the next, connecting if need be. */
troth_result consumer_receive(struct consumer *consumer, int64_t until_ms, struct arrival *arrival,
                              troth_error *err);

enum ack_manner { ACK_ONLY, ACK_AND_WAIT /* Until the broker has read it. */ };

/* Does nothing with none in hand. If it is lost, the broker sends the message again. */
void consumer_acknowledge(struct consumer *consumer, struct arrival *arrival, enum ack_manner manner);

/* The timestamp among a letter's properties, or 0. */
uint64_t consumer_sent_s(const struct letter *letter);

#endif
