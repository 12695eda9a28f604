/* consumer.h - takes a queue's messages, one at a time. */
#ifndef TROTH_PATTERNS_AMQP_CONSUMER_H
#define TROTH_PATTERNS_AMQP_CONSUMER_H

#include "patterns/amqp/link.h"
#include "patterns/inbox/letter.h"

struct arrival {
    struct letter letter;
    bool is_unacknowledged;
    bool is_redelivered;
    const char *defect; /* Why no handler may have it, or NULL. */
    uint64_t tag;
};

/* Wait for the next message, connecting and subscribing if need be. The last one must be acknowledged. */
troth_result consumer_receive(struct link *link, const char *queue, int64_t until_ms, struct arrival *arrival,
                              troth_error *err);

enum ack_manner { ACK_ONLY, ACK_AND_WAIT /* Until the broker has read it. */ };

/* Does nothing the second time. If the acknowledgement is lost, the broker sends the message again. */
void consumer_acknowledge(struct link *link, struct arrival *arrival, enum ack_manner manner);

/* The timestamp among a letter's properties, or 0. */
uint64_t consumer_sent_s(const struct letter *letter);

#endif
