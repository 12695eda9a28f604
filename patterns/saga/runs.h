/*
 * runs.h - the table troth_runs, which is a queue (patterns/queue.h), and a worker's copy of one row.
 *
 * `attempts` counts those begun at the current position, and is raised before each one, so a later worker
 * knows that an outside action may have had effect. A finished run moves to the queue '', due when it may be
 * pruned. `results` holds, for each step that left one: step(1) size(4) bytes NUL.
 *
 * troth_waits, troth_signals and troth_skips hold more about some runs, by their ids, and are pruned with
 * them.
 */
#ifndef TROTH_PATTERNS_SAGA_RUNS_H
#define TROTH_PATTERNS_SAGA_RUNS_H

#include "patterns/database.h"
#include "patterns/id.h"
#include "patterns/saga/plan.h"
#include "xa/base/fault.h"

#define OF_RUN " WHERE name = ? AND run_key = ?"

/*
 * A run whose `transact` may have committed in part is parked with a `pardoned` of -1. Only a person may move
 * it on, since neither a retry nor an undo is known to be right.
 */
#define IS_NOT_MIXED "pardoned >= 0"

#define NEVER INT64_MAX /* As the end of a wait. */

enum { LABEL_SIZE = 2 * TROTH_NAME_SIZE + 1 }; /* A wait's label lists its saga's name and its step. */

struct run {
    const struct plan *plan;
    char key[TROTH_MAX_KEY + 1];
    char id[ID_SIZE];
    int64_t epoch;
    struct position at;
    unsigned attempts;
    unsigned pardoned; /* Of those, how many met an outage or came before an operator's retry. */
    bool aborted;
    bool parked;
    char last_commit[TROTH_ID_SIZE]; /* The id of a `transact` that may not show everywhere yet, or "". */
    bool fits;                       /* It was started with the steps that the plan has. */
    int64_t deadline_ms;             /* On this process's clock. */
    struct fault parked_for;         /* Its last failure, if it was parked when it was claimed. */
    struct buffer payload;
    struct buffer results;
};

void run_release(struct run *run);
int64_t lease_ms(const struct run *run);
void results_add(struct buffer *results, size_t step, const void *bytes, size_t size);
const char *results_find(const char *results, size_t results_size, size_t step, size_t *size);

/* With `claimed`, it starts as this worker's. If the key is in use, `run->at.state` is that run's. */
troth_result runs_insert(struct db *db, struct run *run, bool claimed, bool *inserted, troth_error *err);
troth_result runs_claim(struct db *db, struct run *run, bool *claimed, troth_error *err);
troth_result runs_prune(struct db *db, bool *more, troth_error *err);

/* These add a statement that counts one row unless the run was taken over, and return its number. */
size_t runs_add_lock(struct db *db, const struct run *run);
/* Give up the claim until `ends_at`, in Unix milliseconds, or the deadline if that is sooner. */
size_t runs_add_sleep(struct db *db, const struct run *run, int64_t ends_at);
/* Move on, keeping the claim for a first attempt there. `cause` is why undoing starts, or NULL. */
size_t runs_add_progress(struct db *db, const struct run *run, struct position to, const char *cause);

enum {
    FOR_EVER = -1,
    UNTIL_UNDONE = -2 /* Until the deadline of a backward saga that is acting, and otherwise for ever. */
};

struct setback {
    int64_t pause_ms; /* Until another may claim it, or one of those. */
    bool parks;
    bool pardons; /* This attempt does not count against the limit. */
    bool is_mixed;
    const char *why;
};

size_t runs_add_setback(struct db *db, const struct run *run, struct setback setback);

#endif
