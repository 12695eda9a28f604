/*
 * reserve.h - the one connection that a manager keeps to a resource for its own background work.
 *
 * Recovery and the reaper are needed most when the application's threads wait for locks, and those threads
 * may have every connection that the server allows. So the connection is made at open, and no session gets
 * it.
 */
#ifndef TROTH_TM_RESOURCE_RESERVE_H
#define TROTH_TM_RESOURCE_RESERVE_H

#include "xa/base/os.h"
#include "xa/rm.h"

struct reserve {
    struct rm
        *rm; /* For the thread that has taken it. A vendor's is never opened: it would suit one thread. */
    _Atomic bool is_in_doubt; /* A pass did not reach the server, or the connection was lost. */

    struct os_lock lock; /* Guards the rest. */
    bool is_taken;
    int64_t taken_at_ms;
    unsigned waiter_count;
    bool is_needed;       /* The thread that has it called reserve_take(). */
    int64_t idle_from_ms; /* Until then, the last thread that needed it may be back. */
};

/* Wait for the thread that has it. False if that thread seems stuck, so that no other waits along with it. */
bool reserve_take(struct reserve *reserve);
/* For work that can do without it. False unless it is open, and no thread has needed it for a moment. */
bool reserve_take_if_idle(struct reserve *reserve);
void reserve_give_back(struct reserve *reserve);
/* Put it in doubt if the server has hung up. Returns whether it is newly so. This never waits. */
bool reserve_notice_loss(struct reserve *reserve);
/* Cut the connection if the thread that has it seems stuck. */
void reserve_interrupt(struct reserve *reserve);

#endif
