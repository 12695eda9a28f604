/* manager.h - what the sessions and the background threads of one open manager share. */
#ifndef TROTH_TM_MANAGER_MANAGER_H
#define TROTH_TM_MANAGER_MANAGER_H

#include "tm/manager/contention.h"
#include "tm/manager/stats.h"
#include "tm/resource/resource.h"
#include "tm/store/store.h"

#include <sys/queue.h>

/* A transaction that its own thread will finish. This is all that recovery knows of it. */
struct in_flight {
    LIST_ENTRY(in_flight) link;
    struct txid txid;
    int64_t seen_prepared_ms; /* When a scan last listed a branch of it. */
};

/* What our own transactions have left for the background threads; see cleanup.h. */
struct cleanup {
    struct array orphans;
    bool dropped_orphan;    /* For lack of memory. It waits for a periodic pass, and is fenced at close. */
    struct array rollbacks; /* That recovery has yet to confirm. */
    struct log_state unrecorded; /* Heuristic outcomes that the store could not take yet. */
    uint64_t passes_wanted;      /* Something is left for recovery while these two differ. */
    uint64_t passes_done;
};

/* A thread that runs one recovery pass. */
struct pass_runner {
    troth_tm *tm;
    struct os_thread thread;
    bool is_running;
};

struct housekeeping {
    struct os_thread watchdog;
    struct os_thread recoverer;
    struct os_thread heartbeat;
    struct pass_runner runners[TROTH_MAX_RESOURCES + 1]; /* Each server can hold up one. */
    int64_t earliest_pass_ms;
    int64_t next_pass_ms;
    uint64_t logged_digest;
    unsigned busy_count; /* Threads that are talking to a server or the disk. */
    bool stopping;
};

/* How batches of one shape have lately deadlocked; see batch_run.h. */
struct batch_contention {
    struct contention at_once;
    struct contention in_added_order;
};

struct troth_tm {
    troth_config *config;
    struct store *store;
    struct resource *store_resource; /* The resource that holds the store, if one does. */
    uint64_t application;
    unsigned fork_count;
    bool passive; /* It never makes a claim in the store. */
    LIST_ENTRY(troth_tm) open_managers;
    struct batch_contention contentions[64];
    _Atomic uint64_t
        named_before[TROTH_MAX_RESOURCES]; /* For each, the resources that batches have named next. */
    struct detector *detector;             /* Of deadlocks, while the watchdog runs. */
    struct merger *merger;                 /* NULL unless it was opened for transactions. */
    struct pool *pool;                     /* Likewise. */
    struct stats stats;

    struct os_lock lock; /* Guards the rest. */
    uint64_t next_sequence;
    bool wakes_at_begin; /* The detector is resting until the next transaction. */
    LIST_HEAD(, in_flight) in_flight;
    LIST_HEAD(, troth_session) sessions;
    LIST_HEAD(, troth_queue) queues;
    struct cleanup cleanup;
    struct housekeeping housekeeping;

    struct resource resources[];
};

/* A manager that has neither a claim nor threads: enough for recovery. */
troth_result manager_create(const troth_config *config, troth_tm **out, troth_error *err);
void manager_destroy(troth_tm *tm);
/* Fails for NULL, and for a manager that came through fork(). */
troth_result manager_check(const troth_tm *tm, troth_error *err);

/* Give a transaction its id and list it, in one step, so that recovery sees no id that is merely unlisted. */
void manager_enter(troth_tm *tm, struct in_flight *entry, uint64_t owner);
/* From now on recovery may finish its branches. It needs the lock, and is safe to repeat. */
void manager_leave(struct in_flight *entry);
void manager_note_prepared(troth_tm *tm, struct txid txid);

PRINTF_LIKE(3, 4) void manager_log(const troth_tm *tm, troth_log_level level, const char *format, ...);
void manager_log_warning_of(const struct resource *resource, struct rm *rm);
int64_t manager_server_deadline(const troth_tm *tm);

#endif
