#include "tm/manager/stats.h"

static const uint64_t bounds_us[TROTH_LATENCY_BUCKETS] = {
    100,    250,    500,    1000,    2500,    5000,    10000,    25000,    50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, 25000000, UINT64_MAX};

static void add(struct stats *stats, size_t counter, uint64_t amount)
{
    if (stats != NULL)
        atomic_fetch_add_explicit(&stats->counters[counter], amount, memory_order_relaxed);
}

static uint64_t load(const struct stats *stats, size_t counter)
{
    return atomic_load_explicit(&stats->counters[counter], memory_order_relaxed);
}

void stats_count(struct stats *stats, enum counter counter)
{
    add(stats, counter, 1);
}

void stats_count_verdict(struct stats *stats, enum verdict verdict)
{
    static const enum counter counters[] = {
        [VERDICT_COMMITTED] = COUNTER_COMMITTED,
        [VERDICT_PENDING] = COUNTER_COMMITTED,
        [VERDICT_ROLLED_BACK] = COUNTER_ROLLED_BACK,
        [VERDICT_IN_DOUBT] = COUNTER_IN_DOUBT,
        [VERDICT_MIXED] = COUNTER_MIXED,
        [VERDICT_HAZARD] = COUNTER_MIXED,
    };
    stats_count(stats, counters[verdict]);
    if (verdict == VERDICT_PENDING)
        stats_count(stats, COUNTER_PENDING);
}

void stats_count_latency(struct stats *stats, int64_t duration_us)
{
    size_t bucket = 0;
    while ((uint64_t)duration_us > bounds_us[bucket])
        bucket++;
    add(stats, COUNTER_FIRST_BUCKET + bucket, 1);
    add(stats, COUNTER_LATENCY_US, (uint64_t)duration_us);
}

void stats_read(const struct stats *stats, troth_counters *counters)
{
    *counters = (troth_counters){
        .begun = load(stats, COUNTER_BEGUN),
        .committed = load(stats, COUNTER_COMMITTED),
        .one_phase = load(stats, COUNTER_ONE_PHASE),
        .pending = load(stats, COUNTER_PENDING),
        .rolled_back = load(stats, COUNTER_ROLLED_BACK),
        .expired = load(stats, COUNTER_EXPIRED),
        .in_doubt = load(stats, COUNTER_IN_DOUBT),
        .mixed = load(stats, COUNTER_MIXED),
        .merged = load(stats, COUNTER_MERGED),
        .commit_latency_sum_us = load(stats, COUNTER_LATENCY_US),
    };
    uint64_t so_far = 0;
    for (size_t i = 0; i < TROTH_LATENCY_BUCKETS; i++) {
        so_far += load(stats, COUNTER_FIRST_BUCKET + i);
        counters->commit_latency[i] = (troth_bucket){bounds_us[i], so_far};
    }
}
