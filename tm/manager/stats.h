/* stats.h - the counters behind troth_stats(). Nothing depends on them, so no access is ordered. */
#ifndef TROTH_TM_MANAGER_STATS_H
#define TROTH_TM_MANAGER_STATS_H

#include "tm/base/api.h"
#include "tm/base/completion.h"

enum counter {
    COUNTER_BEGUN,
    COUNTER_COMMITTED,
    COUNTER_ONE_PHASE,
    COUNTER_PENDING,
    COUNTER_ROLLED_BACK,
    COUNTER_EXPIRED,
    COUNTER_IN_DOUBT,
    COUNTER_MIXED,
    COUNTER_LATENCY_US,
    COUNTER_FIRST_BUCKET,
    COUNTER_COUNT = COUNTER_FIRST_BUCKET + TROTH_LATENCY_BUCKETS,
};

void stats_count(troth_tm *tm, enum counter counter);
/* Count how the session's transaction ended. Returns `verdict`. */
enum verdict stats_count_end(troth_session *session, enum verdict verdict);
void stats_count_latency(troth_tm *tm, int64_t duration_us);

#endif
