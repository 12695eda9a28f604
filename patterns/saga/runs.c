#include "patterns/saga/runs.h"

#include "patterns/queue.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/unwind.h"

#include <string.h>

enum { LEASE_MARGIN_MS = 1000, PRUNED_AT_ONCE = 500 };

static const char *const creations[] = {
    ("CREATE TABLE IF NOT EXISTS troth_runs (\n"
     "    name {name} NOT NULL,\n"
     "    run_key {key} NOT NULL,\n"
     "    id {name} NOT NULL,\n"
     "    version bigint NOT NULL,\n"
     "    pattern smallint NOT NULL,\n"
     "    steps {blob} NOT NULL,\n"
     "    queue {name} NOT NULL,\n"
     "    due_at bigint,\n"
     "    epoch bigint NOT NULL,\n"
     "    state smallint NOT NULL DEFAULT 0,\n"
     "    step smallint NOT NULL DEFAULT 0,\n"
     "    attempts bigint NOT NULL,\n"
     "    pardoned bigint NOT NULL DEFAULT 0,\n"
     "    parked smallint NOT NULL DEFAULT 0,\n"
     "    aborted smallint NOT NULL DEFAULT 0,\n"
     "    started_at bigint NOT NULL,\n"
     "    deadline_at bigint,\n"
     "    payload {blob} NOT NULL,\n"
     "    results {blob},\n"
     "    error {blob},\n"
     "    cause {blob},\n"
     "    last_commit {name},\n"
     "    PRIMARY KEY (name, run_key)"
     "{inline_index troth_runs_due (queue, due_at)}"
     "{inline_index troth_runs_parked (parked)}\n"
     ") {busy_table}"),
    "{create_index troth_runs_due ON troth_runs (queue, due_at)}",
    "{create_index troth_runs_parked ON troth_runs (parked) WHERE parked = 1}",
    ("CREATE TABLE IF NOT EXISTS troth_waits (\n"
     "    run_id {name} PRIMARY KEY,\n"
     "    label {name} NOT NULL,\n"
     "    ends_at bigint NOT NULL"
     "{inline_index troth_waits_label (label)}\n"
     ") {busy_table}"),
    "{create_index troth_waits_label ON troth_waits (label)}",
    ("CREATE TABLE IF NOT EXISTS troth_signals (\n"
     "    run_id {name} NOT NULL,\n"
     "    step smallint NOT NULL,\n"
     "    sent_at bigint NOT NULL,\n"
     "    payload {blob} NOT NULL,\n"
     "    PRIMARY KEY (run_id, step)\n"
     ") {busy_table}"),
    ("CREATE TABLE IF NOT EXISTS troth_skips (\n"
     "    run_id {name} NOT NULL,\n"
     "    step smallint NOT NULL,\n"
     "    skipped_at bigint NOT NULL,\n"
     "    who {blob} NOT NULL,\n"
     "    why {blob} NOT NULL,\n"
     "    error {blob} NOT NULL,\n"
     "    PRIMARY KEY (run_id, step)\n"
     ") {busy_table}"),
    ("CREATE TABLE IF NOT EXISTS troth_sagas (\n"
     "    name {name} PRIMARY KEY,\n"
     "    ended_before_s bigint NOT NULL,\n"
     "    surveyed_at bigint NOT NULL\n"
     ") {busy_table}"),
    /* Version 1 recorded a mixed outcome only in the run's error. */
    ("UPDATE troth_runs {index troth_runs_parked} SET pardoned = -1\n"
     "    WHERE parked = 1 AND due_at IS NULL AND (error LIKE '%; see whether its work was committed'\n"
     "    OR error LIKE '%, while the transaction was to %')\n"
     "    AND EXISTS (SELECT 1 FROM troth_formats WHERE name = 'runs' AND version = 1)"),
    /* Version 1 parked a backward saga for ever, whatever its deadline. */
    ("UPDATE troth_runs {index troth_runs_parked} SET due_at = deadline_at\n"
     "    WHERE parked = 1 AND due_at IS NULL AND pattern = 0 AND state = 0 AND deadline_at IS NOT NULL\n"
     "    AND " IS_NOT_MIXED),
    NULL,
};

const struct schema runs_schema = {.name = "runs",
                                   .version = 2,
                                   .tables =
                                       "troth_runs, troth_waits, troth_signals, troth_skips, troth_sagas",
                                   .creations = creations};

#define OF_OWN_RUN OF_RUN " AND id = ? AND epoch = ?"

void run_release(struct run *run)
{
    buffer_release(&run->payload);
    buffer_release(&run->results);
}

void results_add(struct buffer *results, size_t step, const void *bytes, size_t size)
{
    buffer_add_number(results, step, 1);
    buffer_add_number(results, size, 4);
    buffer_add(results, bytes, size);
    buffer_add(results, "", 1);
}

const char *results_find(const char *results, size_t results_size, size_t step, size_t *size)
{
    for (struct reader in = {results, results_size, false}; in.left > 0;) {
        size_t found = reader_number(&in, 1);
        *size = reader_number(&in, 4);
        const char *bytes = reader_take(&in, *size + 1);
        if (in.failed)
            break;
        if (found == step)
            return bytes;
    }
    *size = 0;
    return NULL;
}

int64_t lease_ms(const struct run *run)
{
    return run->plan->saga.step_timeout_ms + LEASE_MARGIN_MS;
}

static void bind_run(struct db *db, const struct run *run)
{
    db_text(db, run->plan->saga.name);
    db_text_as_bytes(db, run->key);
}

/* The id keeps a worker that slept through a pruning off a new run with the same key. */
static void bind_own_run(struct db *db, const struct run *run)
{
    bind_run(db, run);
    db_text(db, run->id);
    db_int(db, run->epoch);
}

/* On MySQL only a locking read sees past the caller's snapshot. The insert has taken that lock already. */
static troth_result compare_with_existing(struct db *db, struct run *run, troth_error *err)
{
    size_t size;
    db_add(db, TROTH_ANY_ROWS, "SELECT payload, state FROM troth_runs" OF_RUN " {latest}");
    bind_run(db, run);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK)
        return result;
    if (db_rows(db, 0) == 0)
        return error_set(
            err, TROTH_ERESOURCE,
            "saga %s had a finished run with this key, which has just been pruned; starting it again "
            "makes a new one",
            run->plan->saga.name);
    const char *payload = db_value(db, 0, 0, 0, &size);
    run->at.state = (troth_saga_state)db_number(db, 0, 0, 1);
    if (size == run->payload.size && memcmp(payload, run->payload.data, size) == 0)
        return TROTH_OK;
    return error_set(err, TROTH_EUSAGE,
                     "saga %s already has a run with this key and another payload; use a new key",
                     run->plan->saga.name);
}

troth_result runs_insert(struct db *db, struct run *run, bool claimed, bool *inserted, troth_error *err)
{
    const troth_saga *saga = &run->plan->saga;
    run->epoch = run->attempts = claimed;
    run->fits = true;
    run->deadline_ms = saga->deadline_ms < 0 ? NO_DEADLINE : os_now_ms() + saga->deadline_ms;
    db_add(db, TROTH_ANY_ROWS,
           "{insert_new} INTO troth_runs (name, run_key, id, version, pattern, steps, queue, due_at, epoch,"
           " attempts, started_at, deadline_at, payload)"
           " VALUES (?, ?, ?, ?, ?, ?, ?, {now} + ?, ?, ?, {now}, {now} + NULLIF(?, -1), ?) {if_absent}");
    bind_run(db, run);
    db_text(db, run->id);
    db_int(db, saga->version);
    db_int(db, saga->pattern);
    db_text_as_bytes(db, run->plan->steps.data);
    db_text(db, run->plan->queue);
    db_int(db, claimed ? lease_ms(run) : 0);
    db_int(db, run->epoch);
    db_int(db, run->attempts);
    db_int(db, saga->deadline_ms);
    db_bytes(db, run->payload.data, run->payload.size);
    troth_result result = db_run(db, err);
    *inserted = result == TROTH_OK && db_rows(db, 0) == 1;
    return result != TROTH_OK || *inserted ? result : compare_with_existing(db, run, err);
}

enum claim_column {
    KEY,
    ID,
    EPOCH,
    STATE,
    STEP,
    ATTEMPTS,
    PARDONED,
    ABORTED,
    PARKED,
    LAST_COMMIT,
    TIME_LEFT,
    PATTERN,
    STEPS,
    ERROR,
    PAYLOAD,
    RESULTS
};

static const struct queue_table table = {
    .name = "troth_runs",
    .key = {"name", "run_key"},
    .columns = "run_key, id, epoch, state, step, attempts, pardoned, aborted, parked, last_commit, "
               "deadline_at - {now}, pattern, steps, error, payload, results"};

static void copy_column(const struct db *db, size_t statement, enum claim_column column, struct buffer *to)
{
    size_t size;
    const char *bytes = db_value(db, statement, 0, column, &size);
    buffer_clear(to);
    buffer_add(to, bytes, size);
}

static bool take_row(const struct db *db, size_t statement, struct run *run)
{
    const struct plan *plan = run->plan;
    bool endless = db_value(db, statement, 0, TIME_LEFT, NULL)[0] == '\0';
    memccpy(run->key, db_value(db, statement, 0, KEY, NULL), '\0', TROTH_MAX_KEY);
    line_format(run->id, sizeof run->id, "%s", db_value(db, statement, 0, ID, NULL));
    run->epoch = db_number(db, statement, 0, EPOCH);
    run->at = (struct position){(troth_saga_state)db_number(db, statement, 0, STATE),
                                (size_t)db_number(db, statement, 0, STEP)};
    run->attempts = (unsigned)db_number(db, statement, 0, ATTEMPTS);
    run->pardoned = (unsigned)GREATER(db_number(db, statement, 0, PARDONED), 0);
    run->aborted = db_number(db, statement, 0, ABORTED) != 0;
    run->parked = db_number(db, statement, 0, PARKED) != 0;
    fault_set(&run->parked_for, FAULT_PERMANENT, "%s",
              run->parked ? db_value(db, statement, 0, ERROR, NULL) : "");
    line_format(run->last_commit, sizeof run->last_commit, "%s",
                db_value(db, statement, 0, LAST_COMMIT, NULL));
    run->deadline_ms = endless ? NO_DEADLINE : os_now_ms() + db_number(db, statement, 0, TIME_LEFT);
    run->fits = db_number(db, statement, 0, PATTERN) == plan->saga.pattern &&
                run->at.step < plan->saga.step_count &&
                strcmp(db_value(db, statement, 0, STEPS, NULL), plan->steps.data) == 0;
    copy_column(db, statement, PAYLOAD, &run->payload);
    copy_column(db, statement, RESULTS, &run->results);
    return !run->payload.failed && !run->results.failed;
}

troth_result runs_claim(struct db *db, struct run *run, bool *claimed, troth_error *err)
{
    int statement;
    troth_result result = queue_claim(db, &table, run->plan->queue, lease_ms(run), &statement, err);
    *claimed = statement != NOTHING_CLAIMED && take_row(db, (size_t)statement, run);
    return *claimed || statement == NOTHING_CLAIMED ? result : error_no_memory(err);
}

static void add_deletion(struct db *db, const char *from, const char *run_id)
{
    db_addf(db, TROTH_ANY_ROWS, "{delete_by_key %s} WHERE run_id = ?", from);
    db_text(db, run_id);
}

/* Delete one of the runs that `expired` has locked, and the rows that it can have in the other tables. */
static void add_pruning(struct db *db, const struct db *expired, size_t row)
{
    enum { NAME, RUN_KEY, RUN_ID, RUN_STEPS, RUN_STATE };
    const char *id = db_value(expired, 0, row, RUN_ID, NULL);
    size_t key_size;
    const char *key = db_value(expired, 0, row, RUN_KEY, &key_size);
    if (strstr(db_value(expired, 0, row, RUN_STEPS, NULL), wait_marks[TROTH_WAIT_SIGNAL]) != NULL)
        add_deletion(db, "troth_signals", id);
    if (db_number(expired, 0, row, RUN_STATE) != TROTH_SAGA_DONE)
        add_deletion(db, "troth_skips", id);
    if (db_number(expired, 0, row, RUN_STATE) == TROTH_SAGA_ABANDONED)
        add_deletion(db, "troth_waits", id);
    db_add(db, 1, "{delete_by_key troth_runs}" OF_RUN);
    db_text(db, db_value(expired, 0, row, NAME, NULL));
    db_bytes(db, key, key_size);
}

troth_result runs_prune(struct db *db, bool *more, troth_error *err)
{
    ON_LEAVING(db_close) struct db expired = {0};
    troth_result result = db_open(&expired, db->session, db->resource, err);
    *more = false;
    if (result != TROTH_OK || (result = db_begin(&expired, err)) != TROTH_OK)
        return result;
    db_add(&expired, TROTH_ANY_ROWS,
           "SELECT name, run_key, id, steps, state FROM troth_runs WHERE queue = '' AND due_at <= {now}"
           " ORDER BY due_at LIMIT ? FOR UPDATE SKIP LOCKED");
    db_int(&expired, PRUNED_AT_ONCE);
    if ((result = db_run(&expired, err)) != TROTH_OK)
        return result;
    size_t count = (size_t)db_rows(&expired, 0);
    for (size_t row = 0; row < count; row++)
        add_pruning(db, &expired, row);
    result = count == 0 ? troth_rollback(db->session, err) : db_commit(db, err);
    *more = result == TROTH_OK && count == PRUNED_AT_ONCE;
    return result;
}

size_t runs_add_lock(struct db *db, const struct run *run)
{
    size_t statement = db_add(db, TROTH_ANY_ROWS, "SELECT 1 FROM troth_runs" OF_OWN_RUN " FOR UPDATE");
    bind_own_run(db, run);
    return statement;
}

/* Waking is not an attempt that failed, so the count starts again. */
size_t runs_add_sleep(struct db *db, const struct run *run, int64_t ends_at)
{
    size_t statement =
        db_add(db, 1,
               "UPDATE troth_runs SET due_at = NULLIF(LEAST(COALESCE(deadline_at, ?), ?), ?), attempts = 0,"
               " pardoned = 0, parked = 0, error = NULL, last_commit = ?" OF_OWN_RUN);
    db_int(db, NEVER);
    db_int(db, ends_at);
    db_int(db, NEVER);
    db_text(db, run->last_commit);
    bind_own_run(db, run);
    return statement;
}

size_t runs_add_progress(struct db *db, const struct run *run, struct position to, const char *cause)
{
    bool ends = has_ended(to.state);
    size_t statement =
        db_add(db, 1,
               "UPDATE troth_runs SET state = ?, step = ?, queue = ?, due_at = {now} + ?, attempts = 1,"
               " pardoned = 0, parked = 0, error = NULL, results = ?, last_commit = ?,"
               " cause = COALESCE(cause, NULLIF(?, ''))" OF_OWN_RUN);
    db_int(db, to.state);
    db_int(db, (int64_t)to.step);
    db_text(db, ends ? "" : run->plan->queue);
    db_int(db, ends ? run->plan->saga.keep_ms : lease_ms(run));
    db_bytes(db, run->results.data, run->results.size);
    db_text(db, run->last_commit);
    db_text_as_bytes(db, cause == NULL ? "" : cause);
    bind_own_run(db, run);
    return statement;
}

/* After a mixed outcome the run may have moved on or ended, so this leaves its position alone. */
size_t runs_add_setback(struct db *db, const struct run *run, struct setback setback)
{
    bool until_undone = setback.pause_ms == UNTIL_UNDONE;
    size_t statement = db_addf(db, 1,
                               "UPDATE troth_runs SET due_at = %s, parked = ?, pardoned = %s + ?, error = ?,"
                               " last_commit = ?" OF_OWN_RUN,
                               until_undone ? "CASE WHEN pattern = 0 AND state = 0 THEN deadline_at END"
                                            : "{now} + NULLIF(?, -1)",
                               setback.is_mixed ? "-1" : "pardoned");
    if (!until_undone)
        db_int(db, setback.pause_ms);
    db_int(db, setback.parks);
    db_int(db, setback.pardons);
    db_text_as_bytes(db, setback.why);
    db_text(db, run->last_commit);
    bind_own_run(db, run);
    return statement;
}
