#include "tm/manager/stats.h"

#include "tm/txn/session.h"

static const uint64_t bounds_us[TROTH_LATENCY_BUCKETS] = {
    100,    250,    500,    1000,    2500,    5000,    10000,    25000,    50000,
    100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000, 25000000, UINT64_MAX};

static void add(troth_tm *tm, size_t counter, uint64_t amount)
{
    atomic_fetch_add_explicit(&tm->counters[counter], amount, memory_order_relaxed);
}

static uint64_t load(const troth_tm *tm, size_t counter)
{
    return atomic_load_explicit(&tm->counters[counter], memory_order_relaxed);
}

void stats_count(troth_tm *tm, enum counter counter)
{
    add(tm, counter, 1);
}

enum verdict stats_count_end(troth_session *session, enum verdict verdict)
{
    static const enum counter counters[] = {
        [VERDICT_COMMITTED] = COUNTER_COMMITTED,
        [VERDICT_PENDING] = COUNTER_COMMITTED,
        [VERDICT_ROLLED_BACK] = COUNTER_ROLLED_BACK,
        [VERDICT_IN_DOUBT] = COUNTER_IN_DOUBT,
        [VERDICT_MIXED] = COUNTER_MIXED,
        [VERDICT_HAZARD] = COUNTER_MIXED,
    };
    stats_count(session->tm, counters[verdict]);
    if (verdict == VERDICT_PENDING)
        stats_count(session->tm, COUNTER_PENDING);
    if (verdict == VERDICT_ROLLED_BACK && txn_has_expired(session))
        stats_count(session->tm, COUNTER_EXPIRED);
    return verdict;
}

void stats_count_latency(troth_tm *tm, int64_t duration_us)
{
    size_t bucket = 0;
    while ((uint64_t)duration_us > bounds_us[bucket])
        bucket++;
    add(tm, COUNTER_FIRST_BUCKET + bucket, 1);
    add(tm, COUNTER_LATENCY_US, (uint64_t)duration_us);
}

void troth_stats(const troth_tm *tm, troth_counters *counters)
{
    *counters = (troth_counters){
        .begun = load(tm, COUNTER_BEGUN),
        .committed = load(tm, COUNTER_COMMITTED),
        .one_phase = load(tm, COUNTER_ONE_PHASE),
        .pending = load(tm, COUNTER_PENDING),
        .rolled_back = load(tm, COUNTER_ROLLED_BACK),
        .expired = load(tm, COUNTER_EXPIRED),
        .in_doubt = load(tm, COUNTER_IN_DOUBT),
        .mixed = load(tm, COUNTER_MIXED),
        .commit_latency_sum_us = load(tm, COUNTER_LATENCY_US),
    };
    uint64_t so_far = 0;
    for (size_t i = 0; i < TROTH_LATENCY_BUCKETS; i++) {
        so_far += load(tm, COUNTER_FIRST_BUCKET + i);
        counters->commit_latency[i] = (troth_bucket){bounds_us[i], so_far};
    }
}
