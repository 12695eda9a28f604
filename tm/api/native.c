/* native.c - the native API's transactions. */
#include "tm/base/error.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

enum { RUN_ATTEMPTS = 20, LONGEST_BACKOFF_SHIFT = 8 };

static troth_result start_unasked(troth_session *session, troth_error *err)
{
    BRANCH_EACH (branch, session) {
        if (!branch->always_enlists)
            continue;
        txn_enlist(session, branch);
        txn_await_start(session, branch);
        if (branch->exposed)
            continue;
        session->doom.code = TROTH_ERESOURCE;
        error_copy(err, &session->doom);
        (void)txn_rollback(session);
        return TROTH_ERESOURCE;
    }
    return TROTH_OK;
}

troth_result troth_begin(troth_session *session, const troth_options *options, troth_error *err)
{
    CANCELLATION_POINT;
    troth_result result = session_check(session, err);
    if (result == TROTH_OK)
        result = txn_begin(session, options == NULL ? &(troth_options){0} : options, err);
    return result != TROTH_OK ? result : start_unasked(session, err);
}

troth_result native_check_begun(const troth_session *session, troth_error *err)
{
    troth_result result = session_check(session, err);
    if (result == TROTH_OK && !troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE, "no transaction is open; call troth_begin() first");
    return result;
}

troth_result native_check_open(const troth_session *session, troth_error *err)
{
    troth_result result = native_check_begun(session, err);
    return result == TROTH_OK && session->failed ? error_copy(err, &session->doom) : result;
}

troth_result native_report(troth_session *session, enum verdict verdict, troth_error *err)
{
    static const troth_result results[] = {
        [VERDICT_COMMITTED] = TROTH_OK,
        [VERDICT_PENDING] = TROTH_OK,
        [VERDICT_ROLLED_BACK] = TROTH_ROLLED_BACK,
        [VERDICT_IN_DOUBT] = TROTH_IN_DOUBT,
        [VERDICT_MIXED] = TROTH_MIXED,
        [VERDICT_HAZARD] = TROTH_MIXED,
    };
    session->doom.code = results[verdict];
    return results[verdict] == TROTH_OK ? TROTH_OK : error_copy(err, &session->doom);
}

troth_result troth_commit(troth_session *session, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = native_check_begun(session, err);
    return result != TROTH_OK ? result : native_report(session, txn_end(session, END_COMMIT), err);
}

troth_result troth_rollback(troth_session *session, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = native_check_begun(session, err);
    if (result != TROTH_OK || txn_end(session, END_ROLLBACK) == VERDICT_ROLLED_BACK)
        return result;
    return native_report(session, VERDICT_MIXED, err);
}

void troth_abandon(troth_session *session)
{
    HOLD_CANCELLATION;
    if (session_check(session, NULL) != TROTH_OK)
        return;
    txn_catch_up(session);
    /* A cancellation can strike inside a client library, and its next reply would answer the wrong request.
     */
    BRANCH_EACH (branch, session) {
        if (branch->lent && !unwind_is_exception())
            rm_cut(branch->rm);
    }
    troth_set_rollback_only(session, "an exception or a cancellation interrupted the transaction");
    (void)troth_rollback(session, NULL);
    BRANCH_EACH (branch, session) {
        if (branch->lent && !unwind_is_exception())
            rm_close(branch->rm);
    }
}

bool troth_in_transaction(const troth_session *session)
{
    return session != NULL && (session->open || session->failed);
}

void troth_set_rollback_only(troth_session *session, const char *reason)
{
    if (native_check_open(session, NULL) != TROTH_OK || session->doomed)
        return;
    struct fault fault;
    bool has_reason = reason != NULL && reason[0] != '\0';
    fault_set(&fault, FAULT_PERMANENT, "%s",
              has_reason ? reason : "the application marked the transaction rollback-only");
    txn_doom(session, NULL, XA_RBROLLBACK, &fault);
    session->lacks_cause = true;
}

const char *troth_id(troth_session *session)
{
    if (session == NULL || session->gtrid.txid.owner == 0)
        return "";
    txid_to_text(session->gtrid.txid, session->id);
    return session->id;
}

const char *troth_pending(const troth_session *session, size_t index)
{
    if (session != NULL && session->follower.started)
        return NULL;
    for (size_t i = 0;
         session != NULL && session->doom.code == TROTH_OK && i < session->tm->config->resource_count; i++) {
        if (session->branches[i].completion == COMPLETION_PENDING && index-- == 0)
            return session->branches[i].resource->config->name;
    }
    return NULL;
}

static troth_result report_work(troth_session *session, const char *deed, troth_error *err)
{
    if (session->verdict == VERDICT_ROLLED_BACK && !session->doomed)
        error_set(&session->doom, TROTH_ROLLED_BACK, "the work function %s", deed);
    return native_report(session, session->verdict, err);
}

void native_keep_run_outcome(troth_session *session)
{
    struct run_progress *run = &session->run;
    if (run->stage != RUN_IN_OWN)
        return;
    run->stage = RUN_PAST_OWN;
    run->outcome.code = report_work(session, "rolled the transaction back", &run->outcome);
}

struct attempt {
    troth_session *session;
    struct run_progress outer; /* A work function may call troth_run() once its own transaction has ended. */
    bool returned;
};

static void leave_work(const struct attempt *attempt)
{
    attempt->session->run = attempt->outer;
    if (!attempt->returned)
        troth_abandon(attempt->session);
}

static bool call_work(troth_session *session, troth_work_fn *work, void *context, struct run_progress *run)
{
    ON_LEAVING(leave_work) struct attempt attempt = {session, session->run, false};
    ALLOW_CANCELLATION;
    session->run.stage = RUN_IN_OWN;
    bool succeeded = work(session, context);
    attempt.returned = true;
    *run = session->run;
    return succeeded;
}

/* If the work has ended the transaction itself, the result is what came of that. */
static troth_result conclude_work(troth_session *session, bool succeeded, troth_error *err)
{
    if (troth_in_transaction(session))
        (void)txn_end(session, succeeded ? END_COMMIT : END_ROLLBACK);
    return report_work(session, succeeded ? "rolled the transaction back" : "returned false", err);
}

/*
 * A later transaction that the work left open has only the rest of it. So it commits only if the start did,
 * and then the work must not run again.
 */
static troth_result conclude_split_work(troth_session *session, bool succeeded, const troth_error *start,
                                        troth_error *err)
{
    bool has_rest = troth_in_transaction(session);
    troth_result result =
        has_rest ? conclude_work(session, succeeded && start->code == TROTH_OK, err) : TROTH_OK;
    if (start->code != TROTH_OK && result != TROTH_MIXED)
        return error_copy(err, start);
    err->retry = TROTH_RETRY_NEVER;
    return result;
}

static troth_result do_work(troth_session *session, troth_work_fn *work, void *context, troth_error *err)
{
    struct run_progress run;
    bool succeeded = call_work(session, work, context, &run);
    return run.stage == RUN_PAST_OWN ? conclude_split_work(session, succeeded, &run.outcome, err)
                                     : conclude_work(session, succeeded, err);
}

bool native_wait_to_retry(const troth_error *last, unsigned attempt)
{
    if (last->code != TROTH_ROLLED_BACK || last->retry != TROTH_RETRY_NOW || attempt >= RUN_ATTEMPTS)
        return false;
    /* A random pause, so that the same two transactions do not collide again. */
    os_sleep_ms((int64_t)(os_random() % (1U << LESSER(attempt, LONGEST_BACKOFF_SHIFT))));
    return true;
}

troth_result troth_run(troth_session *session, const troth_options *options, troth_work_fn *work,
                       void *context, troth_error *err)
{
    CANCELLATION_POINT;
    troth_error last;
    for (unsigned attempt = 1;; attempt++) {
        troth_result result = troth_begin(session, options, &last);
        if (result == TROTH_OK)
            result = do_work(session, work, context, &last);
        if (result == TROTH_OK)
            return result;
        if (!native_wait_to_retry(&last, attempt))
            return error_copy(err, &last);
    }
}
