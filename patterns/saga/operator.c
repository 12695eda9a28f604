/* operator.c - listing runs, and steering them. */
#include "patterns/saga/runs.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

/* A run that has been due for five minutes needs a person as much as one that a worker parked. */
#define UNTAKEN "(queue > '' AND due_at < {now} - 300000)"
#define NEEDS_A_PERSON "(parked = 1 OR " UNTAKEN ")"

#define SELECT_INFO                                                                                     \
    "SELECT name, run_key, version, pattern, state, parked, steps, step, attempts, {now} - started_at," \
    " COALESCE(due_at - {now}, -1), CASE WHEN due_at IS NULL THEN 0 ELSE 1 END,"                        \
    " CASE WHEN " UNTAKEN " THEN 1 END, error, cause"

enum info_column {
    NAME,
    KEY,
    DEFINITION_VERSION,
    PATTERN,
    STATE,
    PARKED,
    STEPS,
    STEP,
    ATTEMPTS,
    AGE,
    DUE_IN,
    IS_DUE,
    IS_UNTAKEN,
    ERROR,
    CAUSE,
    PAYLOAD,
    RESULTS
};

/* If no worker takes the run, its error is written in `untaken`. */
static troth_saga_info info_of(const struct db *db, size_t row, struct fault *untaken)
{
    bool is_untaken = db_number(db, 0, row, IS_UNTAKEN) != 0;
    troth_saga_info info = {
        .name = db_value(db, 0, row, NAME, NULL),
        .key = db_value(db, 0, row, KEY, NULL),
        .version = (unsigned)db_number(db, 0, row, DEFINITION_VERSION),
        .pattern = (troth_pattern)db_number(db, 0, row, PATTERN),
        .state = (troth_saga_state)db_number(db, 0, row, STATE),
        .parked = db_number(db, 0, row, PARKED) != 0 || is_untaken,
        .steps = db_value(db, 0, row, STEPS, NULL),
        .step = (size_t)db_number(db, 0, row, STEP),
        .attempts = (unsigned)db_number(db, 0, row, ATTEMPTS),
        .age_ms = db_number(db, 0, row, AGE),
        .error = db_value(db, 0, row, ERROR, NULL),
        .cause = db_value(db, 0, row, CAUSE, NULL),
    };
    bool is_due = !has_ended(info.state) && db_number(db, 0, row, IS_DUE) != 0;
    info.due_in_ms = is_due ? GREATER(db_number(db, 0, row, DUE_IN), 0) : -1;
    if (is_untaken) {
        fault_set(untaken, FAULT_TRANSIENT,
                  "no worker takes it; start one that has version %u of the saga%s%s", info.version,
                  info.error[0] == '\0' ? "" : ". Before that: ", info.error);
        info.error = untaken->text;
    }
    return info;
}

static troth_result select_runs(struct db *db, troth_saga_filter filter, size_t limit, troth_error *err)
{
    static const char *const conditions[] = {[TROTH_SAGA_LIST_UNFINISHED] = "queue > ''",
                                             [TROTH_SAGA_LIST_PARKED] = NEEDS_A_PERSON,
                                             [TROTH_SAGA_LIST_ALL] = "1 = 1"};
    if ((unsigned)filter > TROTH_SAGA_LIST_ALL)
        return error_set(err, TROTH_EUSAGE, "the filter is out of range");
    db_addf(db, TROTH_ANY_ROWS, SELECT_INFO " FROM troth_runs WHERE %s ORDER BY started_at LIMIT ?",
            conditions[filter]);
    db_int(db, (int64_t)LESSER(limit, (size_t)INT32_MAX));
    db_addf(db, TROTH_ANY_ROWS, "SELECT count(*) FROM troth_runs WHERE %s", conditions[filter]);
    return db_run(db, err);
}

troth_result troth_saga_list(troth_session *session, const char *resource, troth_saga_filter filter,
                             size_t limit, troth_saga_fn *report, void *context, size_t *total,
                             troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = schema_open(&db, session, resource, &runs_schema, err);
    if (result == TROTH_OK)
        result = select_runs(&db, filter, limit, err);
    for (int64_t row = 0; result == TROTH_OK && report != NULL && row < db_rows(&db, 0); row++) {
        troth_saga_info info = info_of(&db, (size_t)row, &(struct fault){0});
        report(context, &info);
    }
    if (total != NULL)
        *total = result == TROTH_OK ? (size_t)db_number(&db, 1, 0, 0) : 0;
    return result;
}

static troth_result run_on_one(struct db *db, const char *sql, const char *name, const char *key,
                               troth_error *err)
{
    if (!is_name(name) || key == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "a run is known by its saga's name and its key; `troth saga list` shows both");
    db_add(db, TROTH_ANY_ROWS, sql);
    db_text(db, name);
    db_text_as_bytes(db, key);
    return db_run(db, err);
}

troth_result troth_saga_show(troth_session *session, const char *resource, const char *name, const char *key,
                             troth_saga_fn *report, void *context, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = schema_open(&db, session, resource, &runs_schema, err);
    if (result == TROTH_OK)
        result =
            run_on_one(&db, SELECT_INFO ", payload, results FROM troth_runs WHERE name = ? AND run_key = ?",
                       name, key, err);
    if (result == TROTH_OK && db_rows(&db, 0) == 1) {
        troth_saga_info info = info_of(&db, 0, &(struct fault){0});
        size_t size;
        const char *results = db_value(&db, 0, 0, RESULTS, &size);
        info.payload = db_value(&db, 0, 0, PAYLOAD, &info.payload_size);
        for (size_t step = 0; step < TROTH_MAX_STEPS; step++)
            info.results[step] = results_find(results, size, step, &info.result_sizes[step]);
        report(context, &info);
    }
    return result;
}

/* Each takes the run from any worker that has it. An abandoned run is kept for 30 days. */
#define STEER "UPDATE troth_runs SET epoch = epoch + 1, parked = 0, "
#define OF_RUN " WHERE name = ? AND run_key = ? AND "

static const struct {
    const char *sql;
    const char *condition;
} steerings[] = {
    [TROTH_STEER_RETRY] = {STEER "due_at = {now}, pardoned = attempts,"
                                 " deadline_at = CASE WHEN pattern = 1 THEN NULL ELSE deadline_at END" OF_RUN
                                     NEEDS_A_PERSON " AND state < 3",
                           "is parked"},
    [TROTH_STEER_ABORT] = {STEER "due_at = {now}, aborted = 1" OF_RUN "state = 0",
                           "is still acting, so that it could be undone"},
    [TROTH_STEER_ABANDON] = {STEER "due_at = {now} + 2592000000, queue = '', state = 5" OF_RUN NEEDS_A_PERSON,
                             "is parked"},
};

troth_result troth_saga_steer(troth_session *session, const char *resource, const char *name, const char *key,
                              troth_steering steering, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    if ((unsigned)steering >= COUNT_OF(steerings))
        return error_set(err, TROTH_EUSAGE, "the steering is out of range");
    troth_result result = schema_open(&db, session, resource, &runs_schema, err);
    if (result == TROTH_OK)
        result = run_on_one(&db, steerings[steering].sql, name, key, err);
    if (result == TROTH_OK && db_rows(&db, 0) == 0)
        result =
            error_set(err, TROTH_EUSAGE, "saga %s has no run with that key that %s; see `troth saga show`",
                      name, steerings[steering].condition);
    return result;
}
