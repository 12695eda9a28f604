/* troth/stats.h - counters for an application to export. <troth/troth.h> includes this. */
#ifndef TROTH_STATS_H
#define TROTH_STATS_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TROTH_LATENCY_BUCKETS 18

/** As Prometheus has it: a bucket includes those before it, so the last counts everything. */
typedef struct troth_bucket {
    uint64_t at_most_us; /**< From 100 us to 25 s; UINT64_MAX in the last. */
    uint64_t count;
} troth_bucket;

/**
 * The outcomes of one manager's native, batch and TX transactions since it was opened.
 * Each retry is a transaction, and so is each batch of a merged group. What recovery settles is not counted.
 */
typedef struct troth_counters {
    uint64_t begun;
    uint64_t committed;
    uint64_t one_phase; /**< Of the committed: with one writer, so nothing was prepared. */
    uint64_t pending;   /**< Of the committed: with a resource left for recovery to finish. */
    uint64_t rolled_back;
    uint64_t expired; /**< Of the rolled back: past their timeout. */
    uint64_t in_doubt;
    uint64_t mixed; /**< One that is found out after TX_COMMIT_DECISION_LOGGED also counts as committed. */

    /** How long the commits that succeeded took. A batch's includes the statements sent with its prepares. */
    troth_bucket commit_latency[TROTH_LATENCY_BUCKETS];
    uint64_t commit_latency_sum_us;

    uint64_t merged;       /**< Of the committed: batches that shared their transaction with another. */
    uint64_t reserved[22]; /**< Zero. Later releases put counters here, so the size never changes. */
} troth_counters;

/**
 * Read the counters.
 *
 * Threads: any, at any time; it takes no lock and holds up no commit. So while transactions run, two counters
 *          may be from moments slightly apart.
 */
void troth_stats(const troth_tm *tm, troth_counters *counters);

#ifdef __cplusplus
}
#endif

#endif
