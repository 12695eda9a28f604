/*
 * housekeeping.h - the threads that free locks and finish transactions without the application's help.
 *
 * There are four kinds, so that a server which does not answer delays only the work on that server:
 *
 *   the watchdog   expires transactions by cutting their sockets, and never waits for anything;
 *   a reaper       for each resource that needs one, ends its orphaned sessions and waits out its outages;
 *   the recoverer  starts a pass when something is left, when another process dies, and now and then;
 *   the heartbeat  for a shared store, shows the other processes that this one is running.
 */
#ifndef TROTH_TM_API_HOUSEKEEPING_H
#define TROTH_TM_API_HOUSEKEEPING_H

#include "tm/recovery/recovery.h"

/* `first` is the recovery that ran at open. */
bool housekeeping_start(troth_tm *tm, const struct recovery *first, struct fault *fault);
/* Stop the threads. False, with the threads not joined, if one is still busy at the deadline. */
bool housekeeping_stop(troth_tm *tm, int64_t deadline_ms);

#endif
