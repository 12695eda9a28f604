/* dead_letters.h - where a dead letter came from, and sending a message back to one queue. */
#ifndef TROTH_PATTERNS_AMQP_DEAD_LETTERS_H
#define TROTH_PATTERNS_AMQP_DEAD_LETTERS_H

#include "patterns/destination.h"
#include "patterns/inbox/receipts.h"

/* What an inbox or the broker wrote on a dead letter. Each is "" if it does not say. */
struct origin {
    char queue[LONGEST_STRING + 1];
    char exchange[LONGEST_STRING + 1];
    char routing_key[LONGEST_STRING + 1];
    char reason[REASON_SIZE];
};

/* Read its origin, and point the message at the exchange and routing key in that. */
troth_result dead_letter_restore(struct letter *letter, struct origin *origin, troth_error *err);

/*
 * Publish the letter to `queue` alone, and wait for the confirm. An inbox that receives it sees the exchange
 * and routing key of `letter->message`.
 */
troth_result send_back(struct destination *publisher, const struct letter *letter, const char *queue,
                       troth_error *err);

#endif
