/* barrier.c - what each call to a participant may do, given the calls that committed before it. */
#include "patterns/barrier/phase.h"
#include "patterns/barrier/rows.h"
#include "patterns/commit.h"
#include "patterns/id.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_TIME = 10 }; /* Digits. Milliseconds have more, and would never be pruned. */

/* The public phases, and the recording of an action that its participant refused. */
enum call {
    CALL_ACTION = TROTH_PHASE_ACTION,
    CALL_CONFIRM = TROTH_PHASE_CONFIRM,
    CALL_UNDO = TROTH_PHASE_UNDO,
    CALL_REFUSAL
};

#define GO TROTH_BARRIER_GO
#define REFUSE TROTH_BARRIER_REFUSE
#define DUPLICATE TROTH_BARRIER_DUPLICATE
#define NOTHING TROTH_BARRIER_NOTHING_TO_UNDO

/* clang-format off */
static const struct rule {
    enum barrier_state first_state;
    troth_barrier_verdict if_first;
    troth_barrier_verdict after[STATE_BLOCKED + 1];
    enum barrier_state next_state; /* With GO after another call. */
} rules[] = {
    /*                                       acted      confirmed  undone     blocked */
    [CALL_ACTION]  = {STATE_ACTED,   GO,      {DUPLICATE, DUPLICATE, REFUSE,    REFUSE},  STATE_ACTED},
    [CALL_CONFIRM] = {STATE_BLOCKED, REFUSE,  {GO,        DUPLICATE, REFUSE,    REFUSE},  STATE_CONFIRMED},
    [CALL_UNDO]    = {STATE_BLOCKED, NOTHING, {GO,        REFUSE,    DUPLICATE, NOTHING}, STATE_UNDONE},
    [CALL_REFUSAL] = {STATE_BLOCKED, NOTHING, {DUPLICATE, DUPLICATE, REFUSE,    REFUSE},  STATE_BLOCKED},
};
/* clang-format on */

const char *const phase_names[] = {
    [TROTH_PHASE_ACTION] = "action", [TROTH_PHASE_CONFIRM] = "confirm", [TROTH_PHASE_UNDO] = "undo"};

bool troth_phase_parse(const char *text, troth_phase *phase)
{
    for (troth_phase each = TROTH_PHASE_ACTION; text != NULL && each <= TROTH_PHASE_UNDO; each++) {
        if (strcmp(text, phase_names[each]) == 0) {
            *phase = each;
            return true;
        }
    }
    return false;
}

troth_result troth_barrier_id(char id[TROTH_BARRIER_ID_SIZE], troth_error *err)
{
    HOLD_CANCELLATION;
    return id_make(id, err);
}

static bool is_id(const char *id)
{
    size_t digits = strspn(id, "0123456789");
    size_t size = digits;
    while (id[size] > ' ' && id[size] <= '~')
        size++;
    return digits > 0 && digits <= LONGEST_TIME && id[digits] == '-' && size > digits + 1 &&
           size < TROTH_BARRIER_ID_SIZE && id[size] == '\0';
}

static troth_result check(const char *id, troth_phase phase, troth_error *err)
{
    if (id == NULL || !is_id(id))
        return error_set(
            err, TROTH_EUSAGE,
            "a barrier's id is Unix seconds, \"-\" and printable ASCII, up to %d bytes in all; use "
            "troth_step_id() or troth_barrier_id()",
            TROTH_BARRIER_ID_SIZE - 1);
    if ((unsigned)phase > TROTH_PHASE_UNDO)
        return error_set(err, TROTH_EUSAGE, "the phase is not a troth_phase; see troth_phase_parse()");
    return TROTH_OK;
}

/* An action that spans resources can have its row committed while its other work is still prepared. */
static bool may_span_resources(const troth_session *session, enum call call)
{
    return call == CALL_ACTION &&
           troth_config_resource(troth_tm_config(troth_session_tm(session)), 1) != NULL;
}

/* A confirm or an undo must see all that the action wrote. */
static troth_result follow_action(struct db *db, const struct barrier_row *row, enum barrier_state state,
                                  troth_error *err)
{
    struct fault why;
    if (row->last_commit[0] != '\0' && !commit_shows(db->session, row->last_commit, &why))
        return error_from_fault(err, TROTH_ERESOURCE, NULL, &why);
    return barrier_row_set_state(db, row->id, state, err);
}

static troth_result judge(struct db *db, const char *id, enum call call, troth_barrier_verdict *verdict,
                          troth_error *err)
{
    const struct rule *rule = &rules[call];
    struct barrier_row row = {.id = id, .issued_s = strtoll(id, NULL, 10), .state = rule->first_state};
    if (may_span_resources(db->session, call))
        line_format(row.last_commit, sizeof row.last_commit, "%s", troth_id(db->session));
    troth_result result = barrier_row_take(db, &row, err);
    if (result != TROTH_OK)
        return result;
    if (row.may_have_been_pruned && (call == CALL_CONFIRM || call == CALL_UNDO))
        return error_set(
            err, TROTH_EUSAGE,
            "id %s is older than the barrier in resource \"%s\" remembers, so its action may or may not "
            "have run; settle it by hand",
            id, db->resource);
    if (row.may_have_been_pruned || (unsigned)row.state > STATE_BLOCKED) {
        *verdict = REFUSE;
    } else if (row.is_new) {
        *verdict = rule->if_first;
        barrier_prune_in_passing(db, id);
    } else if ((*verdict = rule->after[row.state]) == GO) {
        result = follow_action(db, &row, rule->next_state, err);
    }
    return result;
}

static troth_result enter(troth_session *session, const char *resource, const char *id, enum call call,
                          troth_barrier_verdict *verdict, troth_error *err)
{
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = db_open(&db, session, resource, err);
    if (result == TROTH_OK && !troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE, "no transaction is open; begin one, or use troth_barrier_run()");
    return result != TROTH_OK ? result : judge(&db, id, call, verdict, err);
}

troth_result troth_barrier_enter(troth_session *session, const char *resource, const char *id,
                                 troth_phase phase, troth_barrier_verdict *verdict, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_error failure;
    troth_barrier_verdict found = REFUSE;
    troth_result result = verdict == NULL
                              ? error_set(&failure, TROTH_EUSAGE, "`verdict` is NULL; pass its address")
                              : check(id, phase, &failure);
    if (result == TROTH_OK)
        result = enter(session, resource, id, (enum call)phase, &found, &failure);
    if (verdict != NULL)
        *verdict = result == TROTH_OK ? found : REFUSE;
    if (result != TROTH_OK)
        troth_set_rollback_only(session, failure.message);
    else if (found == REFUSE) /* This also discards a row that was inserted only for its lock. */
        troth_set_rollback_only(session, "the barrier refused the call");
    return error_pass_on(result, &failure, err);
}

struct guard {
    const char *resource;
    const char *id;
    enum call call;
    troth_task_fn *work;
    void *context;
    /* Of the last attempt. */
    troth_error failure;
    troth_barrier_verdict verdict;
    troth_answer answer;
};

static troth_answer call_work(troth_session *session, const struct guard *guard)
{
    ALLOW_CANCELLATION;
    return guard->work(session, guard->context);
}

static bool attempt(troth_session *session, void *context)
{
    struct guard *guard = context;
    guard->failure.code = TROTH_OK;
    if (enter(session, guard->resource, guard->id, guard->call, &guard->verdict, &guard->failure) != TROTH_OK)
        guard->answer = TROTH_AGAIN;
    else if (guard->verdict == GO)
        guard->answer = call_work(session, guard);
    else
        guard->answer = guard->verdict == REFUSE ? TROTH_REFUSED : TROTH_DONE;
    return guard->answer == TROTH_DONE;
}

static troth_answer transact(troth_session *session, const troth_options *options, struct guard *guard,
                             troth_error *err)
{
    troth_error failure;
    guard->answer = TROTH_AGAIN;
    troth_result result = troth_run(session, options, attempt, guard, &failure);
    if (result == TROTH_OK)
        return TROTH_DONE;
    if (result == TROTH_ROLLED_BACK && guard->answer == TROTH_REFUSED)
        return TROTH_REFUSED;
    if (err != NULL)
        *err = guard->failure.code != TROTH_OK ? guard->failure : failure;
    return TROTH_AGAIN;
}

/* Record that the action shows everywhere, so that a confirm or undo need not ask each resource. */
static void note_if_shown(troth_session *session, const struct guard *guard)
{
    struct db db;
    if (guard->verdict != GO || !may_span_resources(session, guard->call) ||
        troth_pending(session, 0) != NULL)
        return;
    if (db_open(&db, session, guard->resource, NULL) == TROTH_OK)
        barrier_row_note_shown(&db, guard->id);
    db_close(&db);
}

troth_answer troth_barrier_run(troth_session *session, const char *resource, const char *id,
                               troth_phase phase, const troth_options *options, troth_task_fn *work,
                               void *context, troth_error *err)
{
    CANCELLATION_POINT;
    if (work == NULL) {
        error_set(err, TROTH_EUSAGE, "`work` is NULL; pass a function");
        return TROTH_AGAIN;
    }
    if (check(id, phase, err) != TROTH_OK)
        return TROTH_AGAIN;
    struct guard guard = {
        .resource = resource, .id = id, .call = (enum call)phase, .work = work, .context = context};
    troth_answer answer = transact(session, options, &guard, err);
    if (answer == TROTH_DONE)
        note_if_shown(session, &guard);
    if (answer != TROTH_REFUSED || guard.call != CALL_ACTION || guard.verdict != GO)
        return answer;

    /*
     * "Refused" promises that the action has no effect, so first block any copy of the call that is still on
     * its way. If a copy has committed since the rollback, the action is done after all.
     */
    guard.call = CALL_REFUSAL;
    answer = transact(session, options, &guard, err);
    return answer == TROTH_DONE && guard.verdict != DUPLICATE ? TROTH_REFUSED : answer;
}
