/* inspect.c - listing runs, showing one, and counting those that wait. */
#include "patterns/saga/operator.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <string.h>

#define SELECT_INFO                                                                                     \
    "SELECT name, run_key, version, pattern, state, parked, steps, step, attempts, {now} - started_at," \
    " COALESCE(due_at - {now}, -1), CASE WHEN due_at IS NULL THEN 0 ELSE 1 END,"                        \
    " CASE WHEN " UNTAKEN " THEN 1 END, error, cause, {now},"                                           \
    " (SELECT ends_at FROM troth_waits WHERE run_id = id AND state = 0 AND aborted = 0)"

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
    NOW,
    WAIT_ENDS_AT,
    PAYLOAD,
    RESULTS
};

/* What an info points to besides the row. */
struct info_room {
    char steps[TROTH_MAX_STEPS * TROTH_NAME_SIZE];
    struct fault untaken;
    troth_saga_skip_info skips[TROTH_MAX_STEPS];
};

/* Give the steps' names without their marks, and what each waits for. */
static void describe_steps(troth_saga_info *info, const char *steps, struct info_room *room)
{
    struct listed_step step;
    char *end = room->steps;
    *end = '\0';
    for (size_t i = 0; i < TROTH_MAX_STEPS && steps_next(&steps, &step); i++) {
        if (i > 0)
            *end++ = ' ';
        end = stpcpy(end, step.name);
        info->waits[i] = step.waits_for;
    }
    info->steps = room->steps;
}

static void describe_wait(troth_saga_info *info, const struct db *db, size_t row)
{
    int64_t ends_at = db_number(db, 0, row, WAIT_ENDS_AT);
    info->waiting = db_value(db, 0, row, WAIT_ENDS_AT, NULL)[0] != '\0' && !info->parked;
    info->wait_left_ms =
        info->waiting && ends_at != NEVER ? GREATER(ends_at - db_number(db, 0, row, NOW), 0) : -1;
}

static troth_saga_info info_of(const struct db *db, size_t row, struct info_room *room)
{
    bool is_untaken = db_number(db, 0, row, IS_UNTAKEN) != 0;
    troth_saga_info info = {
        .name = db_value(db, 0, row, NAME, NULL),
        .key = db_value(db, 0, row, KEY, NULL),
        .version = (unsigned)db_number(db, 0, row, DEFINITION_VERSION),
        .pattern = (troth_pattern)db_number(db, 0, row, PATTERN),
        .state = (troth_saga_state)db_number(db, 0, row, STATE),
        .parked = db_number(db, 0, row, PARKED) != 0 || is_untaken,
        .step = (size_t)db_number(db, 0, row, STEP),
        .attempts = (unsigned)db_number(db, 0, row, ATTEMPTS),
        .age_ms = db_number(db, 0, row, AGE),
        .error = db_value(db, 0, row, ERROR, NULL),
        .cause = db_value(db, 0, row, CAUSE, NULL),
    };
    bool is_due = !has_ended(info.state) && db_number(db, 0, row, IS_DUE) != 0;
    info.due_in_ms = is_due ? GREATER(db_number(db, 0, row, DUE_IN), 0) : -1;
    if (is_untaken) {
        fault_set(&room->untaken, FAULT_TRANSIENT,
                  "no worker takes it; start one that has version %u of the saga%s%s", info.version,
                  info.error[0] == '\0' ? "" : ". Before that: ", info.error);
        info.error = room->untaken.text;
    }
    describe_steps(&info, db_value(db, 0, row, STEPS, NULL), room);
    describe_wait(&info, db, row);
    return info;
}

static troth_result select_runs(struct db *db, troth_saga_filter filter, size_t limit, troth_error *err)
{
    ON_LEAVING(buffer_release) struct buffer parked = {0};
    if ((unsigned)filter > TROTH_SAGA_LIST_ALL)
        return error_set(err, TROTH_EUSAGE, "the filter is out of range");
    troth_result result =
        filter == TROTH_SAGA_LIST_PARKED ? operator_parked_condition(db, &parked, err) : TROTH_OK;
    if (result != TROTH_OK)
        return result;
    const char *const conditions[] = {[TROTH_SAGA_LIST_UNFINISHED] = "queue > ''",
                                      [TROTH_SAGA_LIST_PARKED] = parked.data,
                                      [TROTH_SAGA_LIST_ALL] = "1 = 1"};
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
        struct info_room room;
        troth_saga_info info = info_of(&db, (size_t)row, &room);
        report(context, &info);
    }
    if (total != NULL)
        *total = result == TROTH_OK ? (size_t)db_number(&db, 1, 0, 0) : 0;
    return result;
}

enum { RUN, SIGNALS, SKIPS }; /* The statements that show a run. */

static troth_result select_run(struct db *db, const char *name, const char *key, troth_error *err)
{
    static const char *const statements[] = {
        [RUN] = SELECT_INFO ", payload, results FROM troth_runs" OF_RUN,
        [SIGNALS] = "SELECT sent.step FROM troth_runs JOIN troth_signals sent ON run_id = id" OF_RUN,
        [SKIPS] = ("SELECT skips.step, skipped_at, who, why, skips.error FROM troth_runs"
                   " JOIN troth_skips skips ON run_id = id" OF_RUN " ORDER BY skips.step DESC")};
    troth_result result = operator_check_run(name, key, err);
    for (size_t i = 0; i < COUNT_OF(statements) && result == TROTH_OK; i++) {
        db_add(db, TROTH_ANY_ROWS, statements[i]);
        db_text(db, name);
        db_text_as_bytes(db, key);
    }
    return result != TROTH_OK ? result : db_run(db, err);
}

static void add_details(troth_saga_info *info, const struct db *db, struct info_room *room)
{
    size_t size;
    const char *results = db_value(db, RUN, 0, RESULTS, &size);
    info->payload = db_value(db, RUN, 0, PAYLOAD, &info->payload_size);
    for (size_t step = 0; step < TROTH_MAX_STEPS; step++)
        info->results[step] = results_find(results, size, step, &info->result_sizes[step]);
    for (size_t row = 0; row < (size_t)db_rows(db, SIGNALS); row++)
        info->signalled[(size_t)db_number(db, SIGNALS, row, 0) % TROTH_MAX_STEPS] = true;
    info->skips = room->skips;
    info->skip_count = LESSER((size_t)db_rows(db, SKIPS), COUNT_OF(room->skips));
    for (size_t row = 0; row < info->skip_count; row++)
        room->skips[row] = (troth_saga_skip_info){.step = (size_t)db_number(db, SKIPS, row, 0),
                                                  .at_unix_ms = db_number(db, SKIPS, row, 1),
                                                  .who = db_value(db, SKIPS, row, 2, NULL),
                                                  .why = db_value(db, SKIPS, row, 3, NULL),
                                                  .error = db_value(db, SKIPS, row, 4, NULL)};
}

troth_result troth_saga_show(troth_session *session, const char *resource, const char *name, const char *key,
                             troth_saga_fn *report, void *context, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = schema_open(&db, session, resource, &runs_schema, err);
    if (result == TROTH_OK)
        result = select_run(&db, name, key, err);
    if (result == TROTH_OK && db_rows(&db, RUN) == 1) {
        struct info_room room;
        troth_saga_info info = info_of(&db, 0, &room);
        add_details(&info, &db, &room);
        report(context, &info);
    }
    return result;
}

/* Read the label after `label`, and count its runs up to a limit, so that the time does not grow with them.
 */
static troth_result count_next(struct db *db, const char *label, troth_error *err)
{
    db_add(
        db, TROTH_ANY_ROWS,
        "SELECT label, count(*) FROM (SELECT label FROM troth_waits WHERE label > ? ORDER BY label LIMIT ?)"
        " nearest GROUP BY label ORDER BY label LIMIT 1");
    db_text(db, label);
    db_int(db, TROTH_MAX_WAITS_COUNTED);
    return db_run(db, err);
}

troth_result troth_saga_count_waits(troth_session *session, const char *resource, troth_wait_count_fn *report,
                                    void *context, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    char label[LABEL_SIZE] = "";
    troth_result result = schema_open(&db, session, resource, &runs_schema, err);
    while (result == TROTH_OK && (result = count_next(&db, label, err)) == TROTH_OK && db_rows(&db, 0) == 1) {
        struct listed_step saga;
        struct listed_step step;
        const char *rest = db_value(&db, 0, 0, 0, NULL);
        line_format(label, sizeof label, "%s", rest);
        if (strcmp(label, rest) != 0 || !steps_next(&rest, &saga) || !steps_next(&rest, &step))
            return error_set(err, TROTH_ERESOURCE,
                             "troth_waits in resource \"%s\" has a `label` that Troth did not write",
                             resource);
        report(context,
               &(troth_wait_count){saga.name, step.name, step.waits_for, (size_t)db_number(&db, 0, 0, 1)});
    }
    return result;
}
