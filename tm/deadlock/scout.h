/* scout.h - the thread that reads one resource's waits, and interrupts the victims that wait there. */
#ifndef TROTH_TM_DEADLOCK_SCOUT_H
#define TROTH_TM_DEADLOCK_SCOUT_H

#include "tm/deadlock/graph.h"
#include "tm/manager/manager.h"

struct scout {
    struct detector *detector;
    size_t index; /* Of its resource. */
    struct os_thread thread;
    struct rm *rm;
    int64_t next_connect_ms;
    int64_t extra_pause_ms;
    bool is_wanted; /* The manager's lock guards this one. */
};

struct detector {
    troth_tm *tm;
    struct os_lock lock; /* Guards the snapshots. It is never held together with the manager's. */
    struct snapshot snapshots[TROTH_MAX_RESOURCES];

    /* The manager's lock guards the rest. */
    bool stopping;
    int64_t next_look_ms;
    uint64_t last_sequence;
    int64_t active_until_ms;
    struct scout scouts[];
};

void *scout_run(void *argument); /* A struct scout. */

#endif
