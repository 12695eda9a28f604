/*
 * waits.h - a worker's side of a step that waits, in the tables troth_waits and troth_signals.
 *
 * Invariant: a signal is stored, and a worker decides to wait or to leave the step, only while the run's row
 * is locked. So either the worker sees the signal, or the sender sees what the worker decided. A run has a
 * row in troth_waits from when it begins to wait until it is signalled or leaves the step.
 */
#ifndef TROTH_PATTERNS_SAGA_WAITS_H
#define TROTH_PATTERNS_SAGA_WAITS_H

#include "patterns/saga/runs.h"

/* The times are in Unix milliseconds, by the database's clock. */
struct wait {
    bool is_ours;      /* The run was not taken over. Unless so, the transaction has ended. */
    bool is_signalled; /* The signal's payload has then been added to the run's results. */
    bool has_begun;
    int64_t ends_at; /* Once it has begun. It may be NEVER. */
    int64_t now;
};

/* Begin a transaction, lock the run, and read how its wait stands. A failure ends the transaction. */
troth_result waits_lock(struct db *db, struct run *run, struct wait *wait, troth_error *err);

/* Add the statements that give up the claim until a signal, the wait's end or the run's deadline. */
void waits_add_sleep(struct db *db, const struct run *run, const struct wait *wait);
void waits_add_end(struct db *db, const char *run_id);

/* Add a statement that gives the payload of the signal to this step, if there is one. */
size_t waits_ask_signal(struct db *db, const char *run_id, size_t step);

#endif
