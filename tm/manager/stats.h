/* stats.h - the counters behind troth_stats(). Nothing depends on them, so no access is ordered. */
#ifndef TROTH_TM_MANAGER_STATS_H
#define TROTH_TM_MANAGER_STATS_H

#include "tm/base/api.h"
#include "tm/base/completion.h"

#include <stdatomic.h>

enum counter {
    COUNTER_BEGUN,
    COUNTER_COMMITTED,
    COUNTER_ONE_PHASE,
    COUNTER_PENDING,
    COUNTER_ROLLED_BACK,
    COUNTER_EXPIRED,
    COUNTER_IN_DOUBT,
    COUNTER_MIXED,
    COUNTER_MERGED,
    COUNTER_LATENCY_US,
    COUNTER_FIRST_BUCKET,
    COUNTER_COUNT = COUNTER_FIRST_BUCKET + TROTH_LATENCY_BUCKETS,
};

struct stats {
    _Atomic uint64_t counters[COUNTER_COUNT];
};

/* These count nothing if `stats` is NULL. */
void stats_count(struct stats *stats, enum counter counter);
void stats_count_verdict(struct stats *stats, enum verdict verdict);
void stats_count_latency(struct stats *stats, int64_t duration_us);
void stats_read(const struct stats *stats, troth_counters *counters);

#endif
