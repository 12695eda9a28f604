/* operator.h - what the calls that need no engine share: finding runs, and changing one under its lock. */
#ifndef TROTH_PATTERNS_SAGA_OPERATOR_H
#define TROTH_PATTERNS_SAGA_OPERATOR_H

#include "patterns/saga/runs.h"

/* A run that has been due for five minutes needs a person as much as one that a worker parked. */
#define OVERDUE "due_at < {now} - 300000"
#define UNTAKEN "(queue > '' AND " OVERDUE ")"
#define NEEDS_A_PERSON "(parked = 1 OR " UNTAKEN ")"

/*
 * Write a condition that means NEEDS_A_PERSON, and that reads only such runs however many others are waiting.
 * It has no parameters. Release it whether or not that worked.
 */
troth_result operator_parked_condition(struct db *db, struct buffer *condition, troth_error *err);

troth_result operator_check_run(const char *name, const char *key, troth_error *err);
/* Run a statement whose only parameters are a run's name and key. */
troth_result operator_run_on_one(struct db *db, const char *sql, const char *name, const char *key,
                                 troth_error *err);
/* Lock a run, and read `columns` as statement 0. Fails if there is no such run. */
troth_result operator_lock(struct db *db, const char *columns, const char *name, const char *key,
                           troth_error *err);

/* Open `db`, check the tables, and begin a transaction unless the caller has one open. */
troth_result operator_begin(struct db *db, troth_session *session, const char *resource, troth_error *err);
/* End the transaction if operator_begin() began it, by a commit if `result` is TROTH_OK. */
troth_result operator_end(struct db *db, troth_result result, troth_error *err);

#endif
