/* signal.c - sending a signal to a run. waits.h says why none is lost. */
#include "patterns/saga/operator.h"
#include "patterns/saga/waits.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <string.h>

struct signal {
    const char *name;
    const char *key;
    const char *step_name;
    const void *payload;
    size_t size;
};

/* The locked run, as far as it concerns the signal. */
struct receiver {
    char id[ID_SIZE];
    size_t step;     /* The one that the signal is for. */
    bool is_at_step; /* The run has reached it. */
    bool is_waiting;
    bool is_past;       /* The step can no longer take a signal. */
    bool ignores_clock; /* A forward saga cannot turn back, so it takes a signal until it leaves the step. */
};

static troth_result check_signal(const struct signal *signal, const troth_signal_outcome *outcome,
                                 troth_error *err)
{
    if (outcome == NULL)
        return error_set(err, TROTH_EUSAGE, "`outcome` is NULL; it says whether the signal came in time");
    if (!is_name(signal->step_name))
        return error_set(err, TROTH_EUSAGE, "a signal has the name of the step that waits for it");
    if (signal->size > TROTH_MAX_SIGNAL || (signal->payload == NULL && signal->size > 0))
        return error_set(err, TROTH_EUSAGE,
                         "a signal's payload must be at most %d bytes, and not NULL unless it is empty",
                         TROTH_MAX_SIGNAL);
    return TROTH_OK;
}

static troth_result lock_receiver(struct db *db, const struct signal *signal, struct receiver *receiver,
                                  troth_error *err)
{
    enum { ID, STEPS, STEP, PATTERN, HAS_STOPPED, IS_OVERDUE };
    troth_wait_kind kind;
    troth_result result = operator_lock(db,
                                        "id, steps, step, pattern, state + aborted,"
                                        " CASE WHEN deadline_at <= {now} THEN 1 END",
                                        signal->name, signal->key, err);
    if (result != TROTH_OK)
        return result;
    if (!steps_find(db_value(db, 0, 0, STEPS, NULL), signal->step_name, &receiver->step, &kind) ||
        kind != TROTH_WAIT_SIGNAL)
        return error_set(
            err, TROTH_EUSAGE,
            "that run of saga %s has no step named %s that waits for a signal; `troth saga show` "
            "lists its steps",
            signal->name, signal->step_name);
    size_t reached = (size_t)db_number(db, 0, 0, STEP);
    line_format(receiver->id, sizeof receiver->id, "%s", db_value(db, 0, 0, ID, NULL));
    receiver->ignores_clock = db_number(db, 0, 0, PATTERN) == TROTH_PATTERN_FORWARD;
    receiver->is_at_step = reached == receiver->step;
    receiver->is_past = reached > receiver->step || db_number(db, 0, 0, HAS_STOPPED) != 0 ||
                        (db_number(db, 0, 0, IS_OVERDUE) != 0 && !receiver->ignores_clock);
    return TROTH_OK;
}

/* A timeout holds even while no worker is there to act on it. */
static troth_result read_wait(struct db *db, struct receiver *receiver, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "SELECT ends_at - {now} FROM troth_waits WHERE run_id = ? {latest}");
    db_text(db, receiver->id);
    troth_result result = db_run(db, err);
    receiver->is_waiting = result == TROTH_OK && db_rows(db, 0) == 1;
    receiver->is_past = receiver->is_waiting && db_number(db, 0, 0, 0) <= 0 && !receiver->ignores_clock;
    return result;
}

/*
 * Write the run's row even if it is not waiting. On PostgreSQL, a sender whose snapshot hides this signal
 * then fails to lock the run, and cannot take its own copy for one that came too late.
 */
static troth_result store(struct db *db, const struct signal *signal, const struct receiver *receiver,
                          bool *is_new, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS,
           "{insert_new} INTO troth_signals (run_id, step, sent_at, payload) VALUES (?, ?, {now}, ?)"
           " {if_absent}");
    db_text(db, receiver->id);
    db_int(db, (int64_t)receiver->step);
    db_bytes(db, signal->payload, signal->size);
    db_addf(db, TROTH_ANY_ROWS, "UPDATE troth_runs SET due_at = %s" OF_RUN,
            receiver->is_waiting ? "{now}" : "due_at");
    db_text(db, signal->name);
    db_text_as_bytes(db, signal->key);
    if (receiver->is_waiting)
        waits_add_end(db, receiver->id);
    troth_result result = db_run(db, err);
    *is_new = result == TROTH_OK && db_rows(db, 0) == 1;
    return result;
}

static troth_result compare_with_stored(struct db *db, const struct signal *signal,
                                        const struct receiver *receiver, troth_signal_outcome *outcome,
                                        troth_error *err)
{
    size_t size;
    size_t statement = waits_ask_signal(db, receiver->id, receiver->step);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK)
        return result;
    const char *stored = db_value(db, statement, 0, 0, &size);
    if (db_rows(db, statement) == 0)
        *outcome = TROTH_SIGNAL_TOO_LATE;
    else if (size == signal->size && (size == 0 || memcmp(stored, signal->payload, size) == 0))
        *outcome = TROTH_SIGNAL_DUPLICATE;
    else
        *outcome = TROTH_SIGNAL_CONFLICT;
    return TROTH_OK;
}

static troth_result deliver(struct db *db, const struct signal *signal, troth_signal_outcome *outcome,
                            troth_error *err)
{
    struct receiver receiver = {0};
    bool is_new = false;
    troth_result result = lock_receiver(db, signal, &receiver, err);
    if (result == TROTH_OK && !receiver.is_past && receiver.is_at_step)
        result = read_wait(db, &receiver, err);
    if (result == TROTH_OK && !receiver.is_past)
        result = store(db, signal, &receiver, &is_new, err);
    *outcome = TROTH_SIGNAL_ACCEPTED;
    return result != TROTH_OK || is_new ? result : compare_with_stored(db, signal, &receiver, outcome, err);
}

troth_result troth_saga_signal(troth_session *session, const char *resource, const char *name,
                               const char *key, const char *step, const void *payload, size_t size,
                               troth_signal_outcome *outcome, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    const struct signal signal = {name, key, step, payload, size};
    troth_error failure;
    troth_result result = check_signal(&signal, outcome, &failure);
    if (result == TROTH_OK && (result = operator_begin(&db, session, resource, &failure)) == TROTH_OK)
        result = operator_end(&db, deliver(&db, &signal, outcome, &failure), &failure);
    if (result != TROTH_OK) /* The caller's work must not commit without its signal. */
        troth_set_rollback_only(session, failure.message);
    if (result != TROTH_OK && outcome != NULL)
        *outcome = TROTH_SIGNAL_UNKNOWN;
    return error_pass_on(result, &failure, err);
}
