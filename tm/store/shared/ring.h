/*
 * ring.h - which members a process watches, and how often it looks.
 *
 * Owners' ids are random, so they serve as the points of a consistent hash ring. A process watches the arc
 * from its own id to the eighth running process of its application after it. So every member has eight such
 * watchers, or all that there are, and one that comes or goes changes only their arcs.
 */
#ifndef TROTH_TM_STORE_SHARED_RING_H
#define TROTH_TM_STORE_SHARED_RING_H

#include "tm/store/shared/registry.h"

enum { PEERS_WATCHED = 8, MOST_TICKS_PER_BEAT = 5 };

/* Sort what a heartbeat found in `arc`, and fit the arc to it. False if it grew, and must be read again. */
bool ring_fit(struct arc *arc, struct array *members, uint64_t application);

/*
 * How many ticks an idle process lets pass between its heartbeats. A larger fleet can look less often,
 * because a member's watchers look at different ticks, and the first to miss it acts.
 */
unsigned ring_ticks_per_beat(struct arc arc);

#endif
