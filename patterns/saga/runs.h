/*
 * runs.h - the table troth_runs, which is a queue (patterns/queue.h), and a worker's copy of one row.
 *
 * `attempts` counts those begun at the current position, and is raised before each one, so a later worker
 * knows that an outside action may have had effect. A finished run moves to the queue '', due when it may be
 * pruned. `results` holds, for each step that left one: step(1) size(4) bytes NUL.
 */
#ifndef TROTH_PATTERNS_SAGA_RUNS_H
#define TROTH_PATTERNS_SAGA_RUNS_H

#include "patterns/database.h"
#include "patterns/id.h"
#include "patterns/saga/plan.h"
#include "xa/base/fault.h"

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

/* These add a statement that counts one row unless the run was taken over. */
/* Move on, keeping the claim for a first attempt there. `cause` is why undoing starts, or NULL. */
void runs_add_progress(struct db *db, const struct run *run, struct position to, const char *cause);

enum { FOR_EVER = -1 };

struct setback {
    int64_t pause_ms; /* Until another may claim it, or FOR_EVER. */
    bool parks;
    bool pardons; /* This attempt does not count against the limit. */
    const char *why;
};

void runs_add_setback(struct db *db, const struct run *run, struct setback setback);

#endif
