/* cleanup.h - the queue of what transactions leave for the reapers and for recovery. */
#ifndef TROTH_TM_MANAGER_CLEANUP_H
#define TROTH_TM_MANAGER_CLEANUP_H

#include "tm/manager/manager.h"

/* A server session whose connection was lost. It may still hold locks, or yet prepare its branch. */
struct orphan {
    const struct resource *resource;
    struct rm_fence fence;
    struct txid txid; /* Zero if it had no branch. */
};

/* A transaction that was rolled back after its prepare. Until that is durable, a branch can come back. */
struct rollback {
    struct txid txid;
    uint64_t resources; /* A bit for each that was asked to prepare. */
};

/* These two need the manager's lock. Each asks for a recovery pass, the second after fencing the orphan. */
void cleanup_ask(troth_tm *tm);
void cleanup_add_orphan(troth_tm *tm, struct orphan orphan);

/* Leave it for recovery to confirm. If it is dropped instead, its gap in the history stays open. */
void cleanup_add_rollback(troth_tm *tm, struct rollback rollback);
/* Record it durably, as a heuristic outcome that was found now. If that fails, recovery keeps trying. */
bool cleanup_record_mixed(troth_tm *tm, struct outcome outcome);
/* Wait until the orphans of a transaction have ended, and so hold no lock. It gives up at the deadline. */
void cleanup_await_orphans(troth_tm *tm, struct txid txid, int64_t deadline_ms);
/* Whether no transaction is in flight, and none has left anything behind. */
bool cleanup_is_done(troth_tm *tm);

#endif
