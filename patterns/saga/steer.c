/* steer.c - an operator's changes to runs. Each raises the epoch, which takes the run from any worker. */
#include "patterns/saga/operator.h"
#include "patterns/saga/waits.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <string.h>

enum { RETRIED_AT_ONCE = 100, LONGEST_NOTE = 1000 };

#define STEER "UPDATE troth_runs SET epoch = epoch + 1, parked = 0, "
#define RETRY                                                                          \
    STEER "due_at = {now}, pardoned = attempts,"                                       \
          " deadline_at = CASE WHEN pattern = 1 THEN NULL ELSE deadline_at END" OF_RUN \
          " AND " NEEDS_A_PERSON " AND state < 3"
/* Only the definition has `keep_ms`, so a run that an operator ends is kept for 30 days. */
#define END "due_at = {now} + 2592000000, queue = ''"

static const struct {
    const char *sql;
    const char *condition;
} steerings[] = {
    [TROTH_STEER_RETRY] = {RETRY, "is parked"},
    [TROTH_STEER_ABORT] = {STEER "due_at = {now}, aborted = 1" OF_RUN " AND state = 0",
                           "is still acting, so that it could be undone"},
    [TROTH_STEER_ABANDON] = {STEER END ", state = 5" OF_RUN " AND " NEEDS_A_PERSON, "is parked"},
};

/* A worker ends the wait of a run that is aborted, but none takes one that is abandoned. */
static troth_result end_wait(struct db *db, const char *name, const char *key, troth_error *err)
{
    char id[ID_SIZE];
    troth_result result = operator_lock(db, "id", name, key, err);
    if (result != TROTH_OK)
        return result;
    line_format(id, sizeof id, "%s", db_value(db, 0, 0, 0, NULL));
    waits_add_end(db, id);
    return db_run(db, err);
}

static troth_result steer(struct db *db, const char *name, const char *key, troth_steering steering,
                          troth_error *err)
{
    troth_result result = operator_run_on_one(db, steerings[steering].sql, name, key, err);
    if (result == TROTH_OK && db_rows(db, 0) == 0)
        return error_set(err, TROTH_EUSAGE, "saga %s has no run with that key that %s; see `troth saga show`",
                         name, steerings[steering].condition);
    return result != TROTH_OK || steering != TROTH_STEER_ABANDON ? result : end_wait(db, name, key, err);
}

troth_result troth_saga_steer(troth_session *session, const char *resource, const char *name, const char *key,
                              troth_steering steering, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    if ((unsigned)steering >= COUNT_OF(steerings))
        return error_set(err, TROTH_EUSAGE, "the steering is out of range");
    troth_result result = schema_open(&db, session, resource, &runs_schema, err);
    return result != TROTH_OK ? result : steer(&db, name, key, steering, err);
}

static troth_result select_retriable(struct db *db, size_t limit, troth_error *err)
{
    ON_LEAVING(buffer_release) struct buffer parked = {0};
    troth_result result = operator_parked_condition(db, &parked, err);
    if (result != TROTH_OK)
        return result;
    db_addf(db, TROTH_ANY_ROWS,
            "SELECT name, run_key FROM troth_runs WHERE %s AND %s ORDER BY started_at LIMIT ?", parked.data,
            IS_NOT_MIXED);
    db_int(db, (int64_t)LESSER(limit, (size_t)INT32_MAX));
    return db_run(db, err);
}

/* Retry some of the runs that `chosen` has read. Each goes by its key, so that no other run is locked. */
static troth_result retry_some(struct db *db, const struct db *chosen, size_t first, size_t *count,
                               troth_error *err)
{
    size_t end = LESSER(first + RETRIED_AT_ONCE, (size_t)db_rows(chosen, 0));
    for (size_t row = first; row < end; row++) {
        db_add(db, TROTH_ANY_ROWS, RETRY " AND " IS_NOT_MIXED);
        db_text(db, db_value(chosen, 0, row, 0, NULL));
        db_text_as_bytes(db, db_value(chosen, 0, row, 1, NULL));
    }
    troth_result result = db_run(db, err);
    for (size_t row = first; row < end && result == TROTH_OK; row++)
        *count += (size_t)db_rows(db, row - first);
    return result;
}

troth_result troth_saga_retry_all(troth_session *session, const char *resource, size_t limit, size_t *count,
                                  troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db chosen = {0};
    ON_LEAVING(db_close) struct db db = {0};
    size_t retried = 0;
    troth_result result = schema_open(&chosen, session, resource, &runs_schema, err);
    if (result == TROTH_OK && (result = select_retriable(&chosen, limit, err)) == TROTH_OK)
        result = db_open(&db, session, resource, err);
    for (size_t row = 0; result == TROTH_OK && row < (size_t)db_rows(&chosen, 0); row += RETRIED_AT_ONCE)
        result = retry_some(&db, &chosen, row, &retried, err);
    if (count != NULL)
        *count = retried;
    return result;
}

struct skip {
    const char *name;
    const char *key;
    const char *step_name;
    const char *who;
    const char *why;
};

/* Record the skip, and move to the step before. A worker passes over that one if it has no undo. */
static troth_result pass_over(struct db *db, const struct skip *skip, size_t step, troth_error *err)
{
    db_add(db, 1,
           "INSERT INTO troth_skips (run_id, step, skipped_at, who, why, error)"
           " SELECT id, step, {now}, ?, ?, error FROM troth_runs" OF_RUN);
    db_text_as_bytes(db, skip->who);
    db_text_as_bytes(db, skip->why);
    db_text(db, skip->name);
    db_text_as_bytes(db, skip->key);
    db_write(db, STEER "attempts = 0, pardoned = 0, error = NULL, %s",
             step == 0 ? END ", state = 4" : "due_at = {now}, step = step - 1");
    return operator_run_on_one(db, OF_RUN, skip->name, skip->key, err);
}

static troth_result skip_undo(struct db *db, const struct skip *skip, troth_error *err)
{
    enum { STEPS, STEP, HAS_FAILED };
    size_t step;
    troth_wait_kind kind;
    troth_result result = operator_lock(
        db, "steps, step, CASE WHEN state = 2 AND error IS NOT NULL THEN 1 END", skip->name, skip->key, err);
    if (result != TROTH_OK)
        return result;
    if (!steps_find(db_value(db, 0, 0, STEPS, NULL), skip->step_name, &step, &kind) ||
        step != (size_t)db_number(db, 0, 0, STEP) || db_number(db, 0, 0, HAS_FAILED) == 0)
        return error_set(err, TROTH_EUSAGE,
                         "that run of saga %s is not at a failed undo of step %s; see `troth saga show`",
                         skip->name, skip->step_name);
    return pass_over(db, skip, step, err);
}

static bool is_note(const char *text)
{
    return text != NULL && text[0] != '\0' && strlen(text) <= LONGEST_NOTE;
}

troth_result troth_saga_skip(troth_session *session, const char *resource, const char *name, const char *key,
                             const char *step, const char *who, const char *why, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    const struct skip skip = {name, key, step, who, why};
    if (!is_name(step))
        return error_set(err, TROTH_EUSAGE,
                         "name the step whose undo is to be skipped; see `troth saga show`");
    if (!is_note(who) || !is_note(why))
        return error_set(err, TROTH_EUSAGE, "say who skips the undo and why, each in 1 to %d bytes",
                         LONGEST_NOTE);
    troth_result result = operator_begin(&db, session, resource, err);
    return result != TROTH_OK ? result : operator_end(&db, skip_undo(&db, &skip, err), err);
}
