/*
 * lock_servers.h - fake servers with row locks, and their driver, for the real deadlock detector to work on.
 *
 * They know every cycle as it forms, and so can judge the detector: each is broken in time, and where all
 * servers show their waits, nobody is interrupted who is not in one.
 */
#ifndef TROTH_TESTS_SIM_LOCK_SERVERS_H
#define TROTH_TESTS_SIM_LOCK_SERVERS_H

#include "tests/sim/sim.h"
#include "tm/txn/txn.h"

enum { ROW_COUNT = 3 }; /* On each server. */

/* A thread that takes locks. It waits for one at a time. */
struct client {
    const struct txn *txn; /* NULL if it is another application's. */
    struct lock_session *waiting;
    int64_t in_cycle_since_ms; /* Or 0. */
    uint64_t victim_sequence;  /* Of its last transaction that was interrupted. */
};

struct cycle_counts {
    uint64_t all, through_strangers, through_prepared, on_one_server, with_hidden_waits;
    uint64_t long_waits; /* In no cycle. */
};

extern struct cycle_counts cycle_counts;
extern const struct rm_driver lock_driver; /* A URL is a server's number, and a handle is a session. */

void lock_servers_reset(unsigned hiding_servers); /* A bit for each that does not show its waits. */
struct lock_session *lock_connect(unsigned server);
bool lock_take(struct lock_session *session, struct client *client, unsigned row);
/* As a deferred constraint does. */
void lock_take_at_prepare(struct lock_session *session, struct client *client, unsigned row);
void lock_prepare(struct lock_session *session);
void lock_release_all(struct lock_session *session);

#endif
