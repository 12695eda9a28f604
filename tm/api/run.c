/* run.c - troth_run(): a work function in a transaction, repeated after a conflict. */
#include "tm/base/error.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

struct attempt {
    troth_session *session;
    struct work_call outer; /* A work function may call troth_run() once its own transaction has ended. */
    bool returned;
};

static void leave_work(const struct attempt *attempt)
{
    attempt->session->work_call = attempt->outer;
    if (!attempt->returned)
        troth_abandon(attempt->session);
}

static bool call_work(troth_session *session, troth_work_fn *work, void *context, struct work_call *call)
{
    ON_LEAVING(leave_work) struct attempt attempt = {session, session->work_call, false};
    ALLOW_CANCELLATION;
    session->work_call = (struct work_call){.is_running = true};
    bool succeeded = work(session, context);
    *call = session->work_call;
    attempt.returned = true;
    return succeeded;
}

/* If the work has ended the transaction itself, the result is what came of that. */
static troth_result conclude(troth_session *session, bool succeeded, troth_error *err)
{
    if (succeeded)
        session_commit(session, RETURN_WHEN_COMPLETED);
    else
        session_rollback(session);
    return session_report_work(
        session, succeeded ? "rolled the transaction back" : "asked for a rollback, and gave no reason", err);
}

static troth_result do_work(troth_session *session, troth_work_fn *work, void *context, troth_error *err)
{
    struct work_call call;
    bool succeeded = call_work(session, work, context, &call);
    if (!call.began_another)
        return conclude(session, succeeded, err);

    /* An open transaction has only the rest of the work, so commit it only if the start committed. */
    bool start_committed = call.outcome.code == TROTH_OK;
    troth_result result =
        troth_in_transaction(session) ? conclude(session, succeeded && start_committed, err) : TROTH_OK;
    if (!start_committed && result != TROTH_MIXED)
        return error_copy(err, &call.outcome);
    err->retry = TROTH_RETRY_NEVER; /* A retry would repeat the start. */
    return result;
}

troth_result troth_run(troth_session *session, const troth_options *options, troth_work_fn *work,
                       void *context, troth_error *err)
{
    CANCELLATION_POINT;
    troth_error last;
    struct retries retries = {0};
    troth_result result = session_check(session, err);
    if (result != TROTH_OK ||
        (result = session_read_options(session, options, &retries.options, err)) != TROTH_OK)
        return result;
    session_start_tries(session, &retries.options);
    do {
        if (session_begin_for_handles(session, &retries.options, &last) == TROTH_OK &&
            do_work(session, work, context, &last) == TROTH_OK)
            return TROTH_OK;
    } while (retries_go_on(&retries, &session->txn, &last));
    return error_copy(err, &last);
}

void troth_limit_retries(troth_session *session, unsigned tries, int64_t total_ms)
{
    if (session != NULL)
        session->retry_limits = (struct retry_limits){tries, total_ms};
}
