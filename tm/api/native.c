/* native.c - the native API's transactions. */
#include "tm/base/error.h"

#include "tm/txn/session.h"
#include "tm/txn/watchdog.h"
#include "xa/base/unwind.h"

/* MySQL takes a branch's XID as the branch starts, so a transaction cannot be labelled once it is open. */
troth_result troth_label_next(troth_session *session, const char *label, troth_error *err)
{
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return result;
    if (txn_is_open(&session->txn) && !session->failed && !session->is_chained)
        return error_set(err, TROTH_EUSAGE, "a transaction is open already; give the label before it begins");
    return label_set(&session->next_label, label, err);
}

troth_result troth_begin(troth_session *session, const troth_options *options, troth_error *err)
{
    CANCELLATION_POINT;
    struct txn_options checked;
    troth_result result = session_check(session, err);
    if (result == TROTH_OK && (result = session_read_options(session, options, &checked, err)) == TROTH_OK)
        result = session_begin_for_handles(session, &checked, err);
    return result;
}

troth_result troth_commit(troth_session *session, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = session_check_begun(session, err);
    if (result != TROTH_OK)
        return result;
    session_commit(session, RETURN_WHEN_COMPLETED);
    return txn_report(&session->txn, err);
}

troth_result troth_rollback(troth_session *session, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = session_check_begun(session, err);
    if (result != TROTH_OK)
        return result;
    session_rollback(session);
    if (session->txn.verdict == VERDICT_ROLLED_BACK)
        return TROTH_OK;
    session->txn.error.code = TROTH_MIXED;
    return error_copy(err, &session->txn.error);
}

void troth_abandon(troth_session *session)
{
    HOLD_CANCELLATION;
    if (session_check(session, NULL) != TROTH_OK)
        return;
    /* A cancellation can strike inside a client library, whose next reply would answer the wrong request. */
    bool is_out_of_step = !unwind_is_exception();
    session_catch_up(session);
    BRANCH_EACH (branch, &session->txn) {
        if (is_out_of_step && branch->connection->lent)
            rm_cut(branch->connection->rm);
    }
    troth_set_rollback_only(session, "an exception or a cancellation interrupted the transaction");
    session_rollback(session);
    BRANCH_EACH (branch, &session->txn) {
        if (is_out_of_step && branch->connection->lent)
            rm_close(branch->connection->rm);
    }
}

void troth_cancel(troth_session *session)
{
    HOLD_CANCELLATION;
    if (session_check(session, NULL) != TROTH_OK)
        return;
    session->is_cancelled = true; /* First, so that a try which is just beginning sees one or the other. */
    watchdog_cancel(session->tm, &session->txn);
}

void troth_set_rollback_only(troth_session *session, const char *reason)
{
    bool has_reason = reason != NULL && reason[0] != '\0';
    if (session_check_open(session, NULL) == TROTH_OK)
        txn_set_rollback_only(&session->txn,
                              has_reason ? reason : "the application marked the transaction rollback-only");
}

const char *troth_id(troth_session *session)
{
    if (session == NULL || session->txn.phase == TXN_NONE)
        return "";
    txid_to_text(session->txn.gtrid.txid, session->id);
    return session->id;
}

const char *troth_pending(const troth_session *session, size_t index)
{
    if (session == NULL || session->follower.started || session->txn.error.code != TROTH_OK)
        return NULL;
    BRANCH_EACH (branch, &session->txn) {
        if (branch->completion == COMPLETION_PENDING && index-- == 0)
            return branch_name(branch);
    }
    return NULL;
}
