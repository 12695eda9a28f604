/* batches.c - the three calls that run a batch. */
#include "tm/base/error.h"
#include "tm/merge/caller.h"
#include "tm/resource/batch.h"
#include "tm/txn/batch_run.h"
#include "xa/base/unwind.h"

static struct batch_run alone(troth_batch *const *batch)
{
    return (struct batch_run){.members = batch, .member_count = 1};
}

static troth_result commit_whole(troth_session *session, troth_batch *batch, const troth_options *given,
                                 troth_error *err)
{
    struct txn_options options;
    if (batch != NULL && batch->may_merge)
        return caller_commit(session, batch, given, err);
    troth_result result = session_read_options(session, given, &options, err);
    if (batch != NULL && options.label.text[0] == '\0')
        options.label = batch->label;
    session_start_tries(session, &options);
    if (result == TROTH_OK)
        return batch_run_whole(session, alone(&batch), &options, err);
    (void)batch_check(batch, NULL);
    return result;
}

/* The batch must not go on showing the results of its last run. */
static troth_result refuse_after_failure(const troth_session *session, troth_batch *batch, troth_error *err)
{
    (void)batch_check(batch, NULL);
    return error_copy(err, &session->txn.error);
}

troth_result troth_batch_commit(troth_session *session, troth_batch *batch, const troth_options *options,
                                troth_error *err)
{
    if (!troth_in_transaction(session))
        pthread_testcancel();
    HOLD_CANCELLATION;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK || (result = batch_check_is_callers(batch, err)) != TROTH_OK)
        return result;
    session_catch_up(session);
    if (!troth_in_transaction(session))
        return commit_whole(session, batch, options, err);
    if (session->failed) {
        (void)refuse_after_failure(session, batch, NULL);
        return troth_commit(session, err);
    }
    if (options != NULL)
        return error_set(err, TROTH_EUSAGE, "a transaction is open, so its options are set; pass NULL");
    return batch_run_inside(session, alone(&batch), WORK_TAIL, err);
}

troth_result troth_batch_run(troth_session *session, troth_batch *batch, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = session_check_begun(session, err);
    if (result != TROTH_OK || (result = batch_check_is_callers(batch, err)) != TROTH_OK)
        return result;
    return session->failed ? refuse_after_failure(session, batch, err)
                           : batch_run_inside(session, alone(&batch), WORK_PART, err);
}

troth_result troth_batch_autocommit(troth_session *session, troth_batch *batch, troth_error *err)
{
    CANCELLATION_POINT;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK || (result = batch_check_is_callers(batch, err)) != TROTH_OK)
        return result;
    if (session->failed)
        return refuse_after_failure(session, batch, err);
    if (troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE, "a transaction is open; use troth_batch_run() in it");
    session_catch_up(session);
    return batch_run_outside(session, alone(&batch), err);
}
