/* barrier.c - what each call to a participant may do, given the calls that committed before it. */
#include "patterns/barrier/check_back.h"
#include "patterns/barrier/phase.h"
#include "patterns/barrier/prune.h"
#include "patterns/barrier/renames.h"
#include "patterns/commit.h"
#include "patterns/id.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_TIME = 10 }; /* Digits. Milliseconds have more, and would never be pruned. */
enum { LONGEST_NAME = 100 };

/* The public phases, the recording of an action that its participant refused, and a relay's question. */
enum call {
    CALL_ACTION = TROTH_PHASE_ACTION,
    CALL_CONFIRM = TROTH_PHASE_CONFIRM,
    CALL_UNDO = TROTH_PHASE_UNDO,
    CALL_REFUSAL,
    CALL_CHECK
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
    [CALL_CHECK]   = {STATE_BLOCKED, NOTHING, {GO,        DUPLICATE, DUPLICATE, NOTHING}, STATE_UNDONE},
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

static size_t printable_size(const char *text)
{
    size_t size = 0;
    while (text[size] > ' ' && text[size] <= '~')
        size++;
    return size;
}

static bool is_id(const char *id)
{
    size_t digits = strspn(id, "0123456789");
    size_t size = printable_size(id);
    return digits > 0 && digits <= LONGEST_TIME && id[digits] == '-' && size > digits + 1 &&
           size < TROTH_BARRIER_ID_SIZE && id[size] == '\0';
}

static bool is_name_or_null(const char *name)
{
    size_t size = name == NULL ? 0 : printable_size(name);
    return name == NULL || (size > 0 && size <= LONGEST_NAME && name[size] == '\0');
}

static troth_result check(const troth_barrier_call *call, troth_error *err)
{
    if (call == NULL || call->version != 0)
        return error_set(err, TROTH_EUSAGE, "pass a troth_barrier_call, with `version` 0");
    if (call->id == NULL || !is_id(call->id))
        return error_set(
            err, TROTH_EUSAGE,
            "a barrier's id is Unix seconds, \"-\" and printable ASCII, up to %d bytes in all; use "
            "troth_step_id() or troth_barrier_id()",
            TROTH_BARRIER_ID_SIZE - 1);
    if ((unsigned)call->phase > TROTH_PHASE_UNDO)
        return error_set(err, TROTH_EUSAGE, "the phase is not a troth_phase; see troth_phase_parse()");
    if (!is_name_or_null(call->service) || !is_name_or_null(call->handler))
        return error_set(err, TROTH_EUSAGE,
                         "name a service or handler with 1 to %d printable ASCII characters, and no space",
                         LONGEST_NAME);
    return TROTH_OK;
}

static struct barrier_row row_of(const struct db *db, const troth_barrier_call *call)
{
    struct barrier_row row = {.id = call->id, .parts = id_read(call->id), .service = EVERY_SERVICE};
    if (row.parts.is_staged)
        return row;
    if (call->service != NULL)
        line_format(row.service, sizeof row.service, "%s", call->service);
    else
        line_format(row.service, sizeof row.service, "%s/%s",
                    troth_config_name(troth_tm_config(troth_session_tm(db->session))), call->resource);
    if (call->handler != NULL)
        line_format(row.service, sizeof row.service, "%s %s", row.service, call->handler);
    return row;
}

/* The call takes over the bytes of `result`. */
static void give_result(troth_barrier_call *call, struct buffer result)
{
    free(call->result);
    call->result = result.data;
    call->result_size = result.size;
}

static void drop_result(troth_barrier_call *call)
{
    give_result(call, (struct buffer){0});
}

/* An action that spans resources can have its row committed while its other work is still prepared. */
static bool may_span_resources(const troth_session *session, enum call kind)
{
    return kind == CALL_ACTION &&
           troth_config_resource(troth_tm_config(troth_session_tm(session)), 1) != NULL;
}

/* A confirm or an undo must see all that the action wrote. */
static troth_result follow_action(struct db *db, const struct barrier_row *row, enum barrier_state state,
                                  troth_error *err)
{
    struct fault why;
    if (row->last_commit[0] != '\0' && !commit_shows(db->session, row->last_commit, &why))
        return error_from_fault(err, TROTH_ERESOURCE, NULL, &why);
    return barrier_row_set_state(db, row, state, err);
}

static troth_result judge(struct db *db, const struct barrier_row *row, enum call kind,
                          troth_barrier_verdict *verdict, troth_error *err)
{
    const struct rule *rule = &rules[kind];
    if (row->may_have_been_pruned && kind != CALL_ACTION && kind != CALL_REFUSAL)
        return error_set(
            err, TROTH_EUSAGE,
            "id %s is older than the barrier in resource \"%s\" remembers, so its action may or may not "
            "have run; settle it by hand",
            row->id, db->resource);
    if (row->may_have_been_pruned || (unsigned)row->state > STATE_BLOCKED) {
        *verdict = REFUSE;
    } else if (row->is_new) {
        *verdict = rule->if_first;
        barrier_prune_in_passing(db, row);
    } else if ((*verdict = rule->after[row->state]) == GO) {
        return follow_action(db, row, rule->next_state, err);
    }
    return TROTH_OK;
}

/* Judge by the row of our former name if there is one, and leave both rows in the same state. */
static troth_result judge_across_rename(struct db *db, const struct barrier_row *row,
                                        troth_barrier_call *call, troth_barrier_verdict *verdict,
                                        troth_error *err)
{
    enum call kind = (enum call)call->phase;
    struct barrier_row former = {.id = row->id, .parts = row->parts, .state = row->state};
    troth_result result = barrier_find_former(db, row, former.service, err);
    if (result != TROTH_OK || former.service[0] == '\0')
        return result != TROTH_OK ? result : judge(db, row, kind, verdict, err);
    result = barrier_row_take(db, &former, err);
    give_result(call, former.result);
    if (result == TROTH_OK && (result = judge(db, &former, kind, verdict, err)) == TROTH_OK)
        result = barrier_row_inherit(db, row, *verdict == GO ? rules[kind].next_state : former.state,
                                     &former.result, err);
    return result;
}

static troth_result open_in_transaction(struct db *db, troth_session *session, const char *resource,
                                        troth_error *err)
{
    troth_result result = db_open(db, session, resource, err);
    if (result == TROTH_OK && !troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE, "no transaction is open; begin one, or use troth_barrier_run()");
    return result;
}

static troth_result enter(troth_session *session, troth_barrier_call *call, enum call kind,
                          troth_barrier_verdict *verdict, troth_error *err)
{
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = open_in_transaction(&db, session, call->resource, err);
    if (result != TROTH_OK)
        return result;
    struct barrier_row row = row_of(&db, call);
    row.state = rules[kind].first_state;
    if (may_span_resources(session, kind))
        line_format(row.last_commit, sizeof row.last_commit, "%s", troth_id(session));
    result = barrier_row_take(&db, &row, err);
    give_result(call, row.result);
    bool lacks_action = row.is_new && (kind == CALL_CONFIRM || kind == CALL_UNDO);
    if (result == TROTH_OK && lacks_action && call->service == NULL && !row.parts.is_staged)
        return judge_across_rename(&db, &row, call, verdict, err);
    /* An earlier release did not mark the ids that it staged, so the work may be any service's. */
    bool acted = false;
    if (result == TROTH_OK && kind == CALL_CHECK && row.is_new && !row.parts.is_staged)
        result = barrier_row_block_all(&db, &row, &acted, err);
    *verdict = acted ? DUPLICATE : REFUSE;
    return result != TROTH_OK || acted ? result : judge(&db, &row, kind, verdict, err);
}

troth_result barrier_check_back(troth_session *session, const char *resource, const char *id, bool *committed,
                                troth_error *err)
{
    ON_LEAVING(drop_result)
    troth_barrier_call call = {.resource = resource, .id = id, .service = EVERY_SERVICE};
    troth_barrier_verdict verdict = REFUSE;
    troth_result result = check(&call, err);
    if (result == TROTH_OK)
        result = enter(session, &call, CALL_CHECK, &verdict, err);
    *committed = result == TROTH_OK && verdict != NOTHING;
    return result;
}

troth_result troth_barrier_admit(troth_session *session, troth_barrier_call *call,
                                 troth_barrier_verdict *verdict, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_error failure;
    troth_barrier_verdict found = REFUSE;
    troth_result result = verdict == NULL
                              ? error_set(&failure, TROTH_EUSAGE, "`verdict` is NULL; pass its address")
                              : check(call, &failure);
    if (result == TROTH_OK) {
        result = enter(session, call, (enum call)call->phase, &found, &failure);
        if (result != TROTH_OK || found == REFUSE)
            drop_result(call);
    }
    if (verdict != NULL)
        *verdict = result == TROTH_OK ? found : REFUSE;
    if (result != TROTH_OK)
        troth_set_rollback_only(session, failure.message);
    else if (found == REFUSE) /* This also discards a row that was inserted only for its lock. */
        troth_set_rollback_only(session, "the barrier refused the call");
    return error_pass_on(result, &failure, err);
}

troth_result troth_barrier_enter(troth_session *session, const char *resource, const char *id,
                                 troth_phase phase, troth_barrier_verdict *verdict, troth_error *err)
{
    ON_LEAVING(drop_result) troth_barrier_call call = {.resource = resource, .id = id, .phase = phase};
    return troth_barrier_admit(session, &call, verdict, err);
}

static troth_result keep_result(troth_session *session, troth_barrier_call *call, const void *bytes,
                                size_t size, troth_error *err)
{
    ON_LEAVING(db_close) struct db db = {0};
    if (call->phase != TROTH_PHASE_ACTION)
        return error_set(err, TROTH_EUSAGE, "only an action has a result; set none in a confirm or undo");
    if (size > TROTH_MAX_PAYLOAD || (bytes == NULL && size > 0))
        return error_set(err, TROTH_EUSAGE,
                         "a result must be at most %d bytes, and not NULL unless it is empty",
                         TROTH_MAX_PAYLOAD);
    troth_result result = open_in_transaction(&db, session, call->resource, err);
    if (result != TROTH_OK)
        return result;
    struct buffer copy = {0};
    if (size > 0)
        buffer_add(&copy, bytes, size);
    give_result(call, copy);
    struct barrier_row row = row_of(&db, call);
    return copy.failed ? error_no_memory(err) : barrier_row_set_result(&db, &row, call->result, size, err);
}

troth_result troth_barrier_set_result(troth_session *session, troth_barrier_call *call, const void *bytes,
                                      size_t size, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_error failure;
    troth_result result = check(call, &failure);
    if (result == TROTH_OK)
        result = keep_result(session, call, bytes, size, &failure);
    if (result != TROTH_OK)
        troth_set_rollback_only(session, failure.message);
    return error_pass_on(result, &failure, err);
}

struct guard {
    troth_barrier_call *call;
    enum call kind;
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
    if (enter(session, guard->call, guard->kind, &guard->verdict, &guard->failure) != TROTH_OK)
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
    if (guard->verdict != GO || !may_span_resources(session, guard->kind) ||
        troth_pending(session, 0) != NULL)
        return;
    if (db_open(&db, session, guard->call->resource, NULL) == TROTH_OK) {
        struct barrier_row row = row_of(&db, guard->call);
        barrier_row_note_shown(&db, &row);
    }
    db_close(&db);
}

static troth_answer serve(troth_session *session, const troth_options *options, struct guard *guard,
                          troth_error *err)
{
    troth_answer answer = transact(session, options, guard, err);
    if (answer == TROTH_DONE)
        note_if_shown(session, guard);
    if (answer != TROTH_REFUSED || guard->kind != CALL_ACTION || guard->verdict != GO)
        return answer;

    /*
     * "Refused" promises that the action has no effect, so first block any copy of the call that is still on
     * its way. If a copy has committed since the rollback, the action is done after all.
     */
    guard->kind = CALL_REFUSAL;
    answer = transact(session, options, guard, err);
    return answer == TROTH_DONE && guard->verdict != DUPLICATE ? TROTH_REFUSED : answer;
}

troth_answer troth_barrier_serve(troth_session *session, troth_barrier_call *call,
                                 const troth_options *options, troth_task_fn *work, void *context,
                                 troth_error *err)
{
    CANCELLATION_POINT;
    if (work == NULL) {
        error_set(err, TROTH_EUSAGE, "`work` is NULL; pass a function");
        return TROTH_AGAIN;
    }
    if (check(call, err) != TROTH_OK)
        return TROTH_AGAIN;
    struct guard guard = {.call = call, .kind = (enum call)call->phase, .work = work, .context = context};
    troth_answer answer = serve(session, options, &guard, err);
    if (answer != TROTH_DONE)
        drop_result(call);
    return answer;
}

troth_answer troth_barrier_run(troth_session *session, const char *resource, const char *id,
                               troth_phase phase, const troth_options *options, troth_task_fn *work,
                               void *context, troth_error *err)
{
    ON_LEAVING(drop_result) troth_barrier_call call = {.resource = resource, .id = id, .phase = phase};
    return troth_barrier_serve(session, &call, options, work, context, err);
}
