/*
 * chaos.h - what the chaos test's parts share.
 *
 * Each message has a token. Its sender's work is a row of chaos_sent, on either server. Two queues get every
 * message, and their consumers add a row to chaos_effects, which has no key that would hide a second one.
 */
#ifndef TROTH_TESTS_MESSAGES_CHAOS_H
#define TROTH_TESTS_MESSAGES_CHAOS_H

#include "tests/support/bank.h"

#include <stdatomic.h>
#include <troth/patterns.h>

enum { MOST_TOKENS = 1 << 22, KEYS_PER_OUTBOX = 4 };

enum way { WAY_LOCAL, WAY_TWO_PHASE, WAY_STAGED, WAY_COUNT };
enum told { TOLD_NOTHING, TOLD_COMMITTED, TOLD_ROLLED_BACK };

/*
 * One consumer has the first. Several share the second, and commit in two phases. The last has none: an inbox
 * gives up order when it retries, so the order of publishing is read from there.
 */
enum queue { QUEUE_SINGLE, QUEUE_SHARED, QUEUE_WITNESS, QUEUE_COUNT };

/* In memory that all the processes share. */
struct board {
    atomic_int token_count;
    struct attempt {
        enum server outbox;
        enum way way;
        enum told told;
    } attempts[MOST_TOKENS];
};

extern const char *const queue_names[QUEUE_COUNT];

/* In a child, until it is killed. */
_Noreturn void sender_live(struct board *board, unsigned seed);
_Noreturn void consumer_live(enum queue queue);

/* Once the senders are gone: wait for everything to arrive, and check it. */
void audit(struct bank *bank, const struct board *board);

#endif
