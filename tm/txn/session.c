#include "tm/txn/session.h"

#include "tm/base/error.h"
#include "tm/txn/enlist.h"
#include "tm/txn/release.h"
#include "tm/txn/watchdog.h"

#include <stdlib.h>

troth_session *session_create(troth_tm *tm)
{
    size_t count = tm->config->resource_count;
    troth_session *session = calloc(1, sizeof *session + count * sizeof session->connections[0]);
    struct branch *branches = calloc(count, sizeof *branches);
    if (session == NULL || branches == NULL) {
        free(session);
        free(branches);
        return NULL;
    }
    session->tm = session->txn.tm = tm;
    session->txn.branches = branches;
    for (size_t i = 0; i < count; i++) {
        branches[i].connection = &session->connections[i];
        session->connections[i].resource = &tm->resources[i];
        session->connections[i].always_enlists = tm->resources[i].xa_switch != NULL;
    }

    return session;
}

void session_destroy(troth_session *session)
{
    session_catch_up(session);
    session_rollback(session);

    BRANCH_EACH (branch, &session->txn)
        connection_release(branch->connection);
    free(session->txn.branches);
    free(session);
}

bool troth_in_transaction(const troth_session *session)
{
    return session != NULL && (txn_is_open(&session->txn) || session->failed);
}

troth_result session_check(const troth_session *session, troth_error *err)
{
    return manager_check(session == NULL ? NULL : session->tm, err);
}

troth_result session_check_begun(const troth_session *session, troth_error *err)
{
    troth_result result = session_check(session, err);
    if (result == TROTH_OK && !troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE, "no transaction is open; call troth_begin() first");
    return result;
}

troth_result session_check_open(const troth_session *session, troth_error *err)
{
    troth_result result = session_check_begun(session, err);
    return result == TROTH_OK && session->failed ? error_copy(err, &session->txn.error) : result;
}

troth_result session_connect(troth_session *session, enum connect_scope scope, troth_error *err)
{
    BRANCH_EACH (branch, &session->txn) {
        struct fault fault;
        bool wanted = scope == CONNECT_ALL || branch->connection->resource->xa_switch != NULL;
        if (wanted && !connection_open_outside(branch->connection, &fault))
            return error_from_fault(err, TROTH_ERESOURCE, branch_name(branch), &fault);
    }
    return TROTH_OK;
}

static bool is_in_runs_own(const troth_session *session)
{
    return session->work_call.is_running && !session->work_call.began_another;
}

troth_result session_report_work(troth_session *session, const char *deed, troth_error *err)
{
    struct txn *txn = &session->txn;
    if (txn->verdict == VERDICT_ROLLED_BACK && !txn_is_rollback_only(txn))
        error_set(&txn->error, TROTH_ROLLED_BACK, "the work function %s", deed);
    return txn_report(txn, err);
}

struct label session_take_label(troth_session *session)
{
    struct label label = session->next_label;
    session->next_label.text[0] = '\0';
    return label;
}

troth_result session_read_options(troth_session *session, const troth_options *given,
                                  struct txn_options *options, troth_error *err)
{
    troth_result result = options_read(session->tm, given, options, err);
    options->label = session_take_label(session);
    return result;
}

void session_start_tries(troth_session *session, struct txn_options *options)
{
    retries_limit(options, session->retry_limits);
    session->is_cancelled = false;
    options->is_cancelled = &session->is_cancelled;
}

void session_catch_up(troth_session *session)
{
    os_thread_join(&session->follower);
    txn_finish_async(&session->txn);
}

static troth_result check_may_begin(const troth_session *session, troth_error *err)
{
    /* troth_run() ends its own failed transaction, since a new one would lack the start of the work. */
    bool is_replaceable = session->failed ? !is_in_runs_own(session) : session->txn.lifetime.abandoned;
    if (troth_in_transaction(session) && !is_replaceable)
        return error_set(err, TROTH_EUSAGE, "a transaction is open already; commit or roll it back first");
    if (session->tm->passive)
        return error_set(err, TROTH_EUSAGE, "a passive manager cannot begin a transaction; use troth_open()");
    return TROTH_OK;
}

troth_result session_begin(troth_session *session, const struct txn_options *options, troth_error *err)
{
    struct store *store = session->tm->store;
    struct claim claim;
    struct fault fault;

    troth_result result = check_may_begin(session, err);
    if (result != TROTH_OK)
        return result;
    session_catch_up(session);
    if (!store->ops->claim(store, &claim, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    session_rollback(session);
    if (is_in_runs_own(session)) {
        struct work_call *call = &session->work_call;
        call->began_another = true;
        call->outcome.code = session_report_work(session, "rolled the transaction back", &call->outcome);
    }
    txn_begin(&session->txn, options, claim);
    if (options_are_cancelled(options)) /* That came between two tries. */
        watchdog_cancel(session->tm, &session->txn);
    BRANCH_EACH (branch, &session->txn) {
        if ((options->start & txn_bit_of(&session->txn, branch)) != 0)
            txn_enlist(&session->txn, branch);
    }
    return TROTH_OK;
}

/* Start the branches that the application may use without fetching a handle. */
static troth_result start_unasked(struct txn *txn, troth_error *err)
{
    BRANCH_EACH (branch, txn) {
        if (!branch->connection->always_enlists)
            continue;
        txn_enlist(txn, branch);
        txn_await_start(txn, branch);
        if (branch_is_started(branch))
            continue;
        txn->error.code = TROTH_ERESOURCE;
        error_copy(err, &txn->error);
        txn_rollback(txn);
        return TROTH_ERESOURCE;
    }
    return TROTH_OK;
}

troth_result session_begin_for_handles(troth_session *session, const struct txn_options *options,
                                       troth_error *err)
{
    troth_result result = session_begin(session, options, err);
    return result != TROTH_OK ? result : start_unasked(&session->txn, err);
}

/* Nothing but an open branch keeps the application's work on these from committing alone. */
static bool must_stay_open(const struct txn *txn)
{
    BRANCH_EACH (branch, txn) {
        const struct resource *resource = branch->connection->resource;
        if (branch_is_started(branch) && (resource->xa_switch != NULL || resource->driver->cannot_withhold))
            return true;
    }
    return false;
}

void session_fail(troth_session *session)
{
    struct txn *txn = &session->txn;
    txn->verdict = VERDICT_ROLLED_BACK;
    if (txn_is_open(txn) && !must_stay_open(txn))
        txn_rollback(txn);
    session->failed = true;
    BRANCH_EACH (branch, txn) {
        struct connection *connection = branch->connection;
        if (connection->lent && !branch_is_started(branch) && connection->resource->driver->cannot_withhold)
            rm_cut(connection->rm);
        connection_withhold(connection);
    }
}

/* libpq does not refuse an application's own pipeline, so a statement can have got past that way. */
static void stop_refusing(troth_session *session)
{
    struct txn *txn = &session->txn;
    if (!session->failed)
        return;
    session->failed = false;
    BRANCH_EACH (branch, txn) {
        if (connection_restore(branch->connection) != XA_HEURMIX)
            continue;
        rm_close(branch->connection->rm);
        branch->completion = COMPLETION_MIXED;
        if (txn_is_open(txn)) /* Its rollback is still to come, and reports this. */
            continue;
        txn->verdict = VERDICT_MIXED;
        error_set(&txn->error, TROTH_MIXED,
                  "resource \"%s\" was sent a statement after the transaction had failed; look at its data",
                  branch_name(branch));
        (void)txn_record_mixed(txn, COMPLETION_ROLLED_BACK);
    }
}

void session_commit(troth_session *session, enum commit_return when)
{
    stop_refusing(session);
    if (txn_is_open(&session->txn))
        txn_commit(&session->txn, NULL, when);
}

void session_rollback(troth_session *session)
{
    stop_refusing(session);
    if (txn_is_open(&session->txn))
        txn_rollback(&session->txn);
}
