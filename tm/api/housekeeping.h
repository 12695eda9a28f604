/* housekeeping.h - the threads that free locks and finish transactions without the application's help. */
#ifndef TROTH_TM_API_HOUSEKEEPING_H
#define TROTH_TM_API_HOUSEKEEPING_H

#include "tm/manager/manager.h"

struct recovery;

/* `first` is the recovery that ran at open. */
bool housekeeping_start(troth_tm *tm, const struct recovery *first, struct fault *fault);
void housekeeping_stop(troth_tm *tm);
/* Tell the threads to stop, and wait until none is busy. False if the deadline came first. */
bool housekeeping_pause(troth_tm *tm, int64_t deadline_ms);
/* Whether no transaction is open and none has left anything behind. */
bool housekeeping_is_done(troth_tm *tm);

/* Have recovery look at our own branches, after fencing `orphan` if it is not NULL. */
void housekeeping_ask(troth_tm *tm, const struct orphan *orphan);
/* A scan lists this transaction of ours. If its session has left the second phase, take it over. */
void housekeeping_reclaim(troth_tm *tm, struct txid txid);

#endif
