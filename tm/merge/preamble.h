/*
 * preamble.h - the statements that start a group on each resource.
 *
 * They limit its waits for locks, where the server can, since every member waits with it. Where groups of
 * different processes have deadlocked, they also make the groups take turns.
 */
#ifndef TROTH_TM_MERGE_PREAMBLE_H
#define TROTH_TM_MERGE_PREAMBLE_H

#include "tm/manager/manager.h"

enum { LOCK_WAIT_MS = 50 };

struct preamble {
    bool takes_turn;
    bool refuses_to_wait; /* For any lock but the turn. */
    troth_batch *batch;   /* The caller frees it. */
};

/* For the resources of `member`, in its order. Returns the batch, or NULL when memory ran out. */
troth_batch *preamble_write(struct preamble *preamble, const troth_tm *tm, const troth_batch *member);
int64_t preamble_wait_ms(bool takes_turn); /* The longest that it waits for its turn. */
bool preamble_lost_turn(const struct preamble *preamble);

#endif
