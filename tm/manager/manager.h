/* manager.h - what the sessions and the background threads of one open manager share. */
#ifndef TROTH_TM_MANAGER_MANAGER_H
#define TROTH_TM_MANAGER_MANAGER_H

#include "tm/config/config.h"
#include "tm/manager/stats.h"
#include "tm/store/store.h"
#include "xa/base/os.h"
#include "xa/rm.h"

#include <stdatomic.h>

struct resource {
    troth_tm *tm;
    const struct resource_config *config;
    const struct rm_driver *driver;
    const struct xa_switch_t *xa_switch; /* A vendor's, or NULL. */
    struct rm *spare;        /* The connection that recovery made at open, for the first session to take. */
    struct os_thread reaper; /* Started when the resource first has an orphaned session. */
};

/* A connection that was lost with a branch on it. Its server session may still hold locks, or yet prepare. */
struct orphan {
    const struct resource *resource;
    struct rm_fence fence;
    struct txid txid;
};

/* A transaction that was rolled back after its prepare. Until that is durable, a branch can come back. */
struct rollback {
    struct txid txid;
    uint64_t resources; /* A bit for each that was asked to prepare. */
};

/* Batches of one shape have lately waited on each other; see batch_run.c. */
struct contention {
    _Atomic int64_t ordered_until_ms;
    _Atomic int64_t period_ms;
};

struct troth_tm {
    troth_config *config;
    struct store *store;
    struct resource *store_resource; /* The resource that holds the store, if one does. */
    uint64_t application;
    unsigned fork_count;
    bool passive; /* It never claims. */
    _Atomic uint64_t next_sequence;
    _Atomic uint32_t next_connection;
    struct os_thread watchdog;
    struct os_thread recoverer;
    struct os_thread heartbeat;
    troth_tm *next_open;
    struct contention contentions[64];
    _Atomic uint64_t counters[COUNTER_COUNT];

    struct os_lock lock; /* Guards the rest, and each resource's spare. Taken before a session's lock. */
    troth_session *sessions;
    struct array orphans;
    struct array rollbacks; /* That recovery has yet to confirm. */
    bool dropped_orphan;    /* For lack of memory. It waits for a periodic sweep, and is fenced at close. */
    struct log_state unrecorded; /* Heuristic outcomes that the store could not take yet. */
    /* Our own transactions have left something for recovery while these differ. */
    uint64_t sweeps_wanted;
    uint64_t sweeps_done;
    int64_t next_sweep_ms;
    uint64_t logged_digest;
    unsigned busy_threads; /* Background threads that are talking to a server or the disk. */
    bool stopping;

    struct resource resources[];
};

/* A manager that has neither a claim nor threads: enough for recovery. */
troth_result manager_create(const troth_config *config, troth_tm **out, troth_error *err);
void manager_destroy(troth_tm *tm);

static inline bool manager_is_inherited(const troth_tm *tm)
{
    return tm->fork_count != os_fork_count();
}
troth_result manager_check(const troth_tm *tm, troth_error *err);

PRINTF_LIKE(3, 4) void manager_log(const troth_tm *tm, troth_log_level level, const char *format, ...);
void manager_log_warning_of(const struct resource *resource, struct rm *rm);
int64_t manager_server_deadline(const troth_tm *tm);

struct rm_target resource_target(const struct resource *resource);
struct rm *resource_create_rm(const struct resource *resource, struct fault *fault);
/* Create `*rm` if it is NULL, and connect it under a new fence of `owner` if it is closed. */
bool resource_connect(struct resource *resource, struct rm **rm, uint64_t owner, struct fault *fault);

/* Leave it for recovery to confirm. If it is dropped instead, its gap in the history is never closed. */
void manager_add_rollback(troth_tm *tm, struct rollback rollback);

/* Record a heuristic outcome durably. If that fails, recovery keeps trying. */
bool manager_record_mixed(troth_tm *tm, struct txid txid, const char *text);

#endif
