/*
 * history.h - what is left of an owner's transactions once their decisions are forgotten.
 *
 * A backup or a promoted standby can bring back a prepared branch long after its transaction committed. So a
 * decision is forgotten only into its owner's history, which describes the sequence numbers in spans. Abort
 * is presumed only in a gap between the spans, or beyond the last.
 *
 * A transaction that is open, or whose rollback a server may yet lose, stays in a gap. Spans that touch are
 * merged as they age, so the size of a history does not grow with the number of transactions.
 */
#ifndef TROTH_TM_STORE_HISTORY_H
#define TROTH_TM_STORE_HISTORY_H

#include "tm/base/txid.h"
#include "xa/base/array.h"

/* The newest spans keep their detail. The simulator shrinks this, so that a short run merges some. */
#ifndef SPANS_KEPT
#define SPANS_KEPT 64
#endif

/* These values are stored. */
enum span_kind {
    SPAN_COMMITTED = 0, /* Each of its transactions that prepared a branch committed. */
    SPAN_ROLLED_BACK = 1,
    SPAN_MERGED = 2, /* Each has ended, and it is no longer known which way. */
};

struct span {
    uint64_t first;
    uint64_t last;
    enum span_kind kind;
};

/* The version that recovery gives the history of a revoked owner. */
#define FINAL_VERSION ((uint64_t)INT64_MAX)

/* Its key is {owner, 0}. */
struct history {
    struct txid key;
    uint64_t version;   /* A lower version never replaces a higher. */
    struct array spans; /* In rising order. */
};

/*
 * Release 1.0 kept no history, and cannot recover from a store that has one, not even its own branches. So
 * nothing is upgraded while one of its owners is running.
 */
#define OLDER_IS_RUNNING                                                                                    \
    "a process of Troth 1.0 is using the decision store, and an upgrade would stop its recovery; stop all " \
    "that `troth log` lists as running, and try again"

/* The span that has the transaction, or NULL. `history` may be NULL. */
const struct span *history_find(const struct history *history, uint64_t sequence);
/* Does nothing if a span has the transaction already. False when memory ran out. */
bool history_add(struct history *history, uint64_t sequence, enum span_kind kind);
/* Merge the old spans across their gaps too, once no server holds a branch of the owner's. */
void history_seal(struct history *history);

#endif
