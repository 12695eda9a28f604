/* tx.c - the X/Open TX calls: one session for each thread, on a manager that the threads share. */
#include "tm/base/error.h"
#include "tm/txn/enlist.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"
#include "xa/control.h"

#pragma GCC visibility push(default)
#include <tx.h>
#pragma GCC visibility pop

/* The standard's five states are `session`, whether that is in a transaction, and `control`. */
struct tx_thread {
    troth_session *session;
    COMMIT_RETURN when_return;
    TRANSACTION_CONTROL control;
    bool chain_broke; /* No transaction followed the last, so the session refuses work until one begins. */
    int64_t timeout_ms;
    troth_error error;
};

static _Thread_local struct tx_thread self;
static pthread_key_t session_key; /* Closes the session of a thread that ends without tx_close. */

static struct os_lock lock; /* Guards these three. */
static troth_config *given_config;
static troth_tm *shared_tm;
static unsigned open_threads;

static bool in_transaction(void)
{
    return txn_is_open(&self.session->txn) || (self.session->failed && !self.chain_broke);
}

static void close_session(void *session)
{
    HOLD_CANCELLATION;
    troth_session_close(session);
    os_lock(&lock);
    if (--open_threads == 0) {
        troth_close(shared_tm);
        shared_tm = NULL;
    }
    os_unlock(&lock);
}

/* The thread may have been cancelled in the middle of a statement. */
static void close_at_thread_end(void *session)
{
    troth_abandon(session);
    close_session(session);
}

/* A forked child is closed, and may call tx_open for a manager of its own. */
static void start_closed(void)
{
    os_lock_init(&lock);
    shared_tm = NULL;
    open_threads = 0;
    self.session = NULL;
    pthread_setspecific(session_key, NULL);
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_key_create(&session_key, close_at_thread_end);
    start_closed();
    pthread_atfork(NULL, NULL, start_closed);
}

troth_session *troth_tx_session(void)
{
    return self.session;
}

const troth_error *troth_tx_error(void)
{
    return &self.error;
}

troth_result troth_tx_configure(const troth_config *config, troth_error *err)
{
    troth_config *copy = config == NULL ? NULL : config_copy(config);
    if (config != NULL && copy == NULL)
        return error_no_memory(err);
    os_lock(&lock);
    bool in_use = open_threads > 0;
    troth_config_free(in_use ? copy : given_config);
    given_config = in_use ? given_config : copy;
    os_unlock(&lock);
    return in_use ? error_set(err, TROTH_EUSAGE, "TX is open; call tx_close() on every thread first")
                  : TROTH_OK;
}

static int refuse(int code, const char *reason)
{
    error_set(&self.error, TROTH_EUSAGE, "%s", reason);
    return code;
}

static int refuse_closed(void)
{
    return refuse(TX_PROTOCOL_ERROR, "this thread has not called tx_open()");
}

static bool vendor_has_failed(void)
{
    return control_failure(FAILURE_IN_USE)->grade == FAILURE_FATAL;
}

/* Recovery may have called a vendor's xa_open on another thread, so its answer is known only by the error. */
static int open_manager(const troth_config *config)
{
    if (troth_open_config(config, &shared_tm, &self.error) == TROTH_OK)
        return TX_OK;
    const struct resource_config *culprit = config_resource(config, self.error.resource);
    bool vendor_refused = culprit != NULL && culprit->url == NULL && self.error.retry == TROTH_RETRY_NEVER;
    return self.error.code == TROTH_ECONFIG || vendor_refused ? TX_FAIL : TX_ERROR;
}

/* The caller holds the lock. */
static int share_manager(void)
{
    troth_config *loaded = NULL;
    if (shared_tm != NULL)
        return TX_OK;
    if (given_config == NULL && troth_config_load(NULL, &loaded, &self.error) != TROTH_OK)
        return self.error.code == TROTH_ECONFIG ? TX_FAIL : TX_ERROR;
    int code = open_manager(given_config != NULL ? given_config : loaded);
    troth_config_free(loaded);
    return code;
}

static int open_session(troth_session **session)
{
    os_lock(&lock);
    int code = share_manager();
    open_threads += code == TX_OK;
    troth_tm *tm = shared_tm;
    os_unlock(&lock);
    if (code != TX_OK)
        return code;
    control_clear_failures();
    /* TX programs fetch their handles once, so every resource must have one from the start. */
    if (troth_session_open(tm, session, &self.error) == TROTH_OK &&
        session_connect(*session, CONNECT_ALL, &self.error) == TROTH_OK)
        return TX_OK;
    code = vendor_has_failed() ? TX_FAIL : TX_ERROR;
    close_session(*session);
    return code;
}

int tx_open(void)
{
    HOLD_CANCELLATION;
    troth_session *session = NULL;
    if (self.session != NULL)
        return TX_OK;
    int code = open_session(&session);
    if (code != TX_OK)
        return code;
    int64_t configured_ms = session->tm->config->timeout_ms;
    self = (struct tx_thread){.session = session,
                              .timeout_ms = configured_ms > 0 ? configured_ms : TROTH_NO_TIMEOUT};
    pthread_setspecific(session_key, session);
    return TX_OK;
}

int tx_close(void)
{
    HOLD_CANCELLATION;
    if (self.session == NULL)
        return TX_OK;
    if (txn_is_open(&self.session->txn) && !self.session->failed)
        return refuse(TX_PROTOCOL_ERROR, "a transaction is open; commit or roll it back before tx_close()");
    pthread_setspecific(session_key, NULL);
    control_clear_failures();
    close_session(self.session);
    self.session = NULL;

    const struct vendor_failure *failure = control_failure(FAILURE_IN_CLOSING);
    if (failure->grade == FAILURE_NONE)
        return TX_OK;
    error_set(&self.error, TROTH_ERESOURCE, "%s; TX is closed all the same, so see the resource's own log",
              failure->fault.text);
    return failure->grade == FAILURE_FATAL ? TX_FAIL : TX_ERROR;
}

static int begin_everywhere(troth_session *session)
{
    struct txn *txn = &session->txn;
    struct txn_options options;
    control_clear_failures();
    if (session_read_options(session, &(troth_options){.timeout_ms = self.timeout_ms}, &options,
                             &self.error) != TROTH_OK ||
        session_begin(session, &options, &self.error) != TROTH_OK)
        return TX_ERROR;
    BRANCH_EACH (branch, txn)
        txn_enlist(txn, branch);
    BRANCH_EACH (branch, txn)
        txn_await_start(txn, branch);
    if (!txn_is_rollback_only(txn)) {
        self.chain_broke = false;
        return TX_OK;
    }

    int cause = txn->abort_code;
    self.error = txn->error;
    self.error.code = TROTH_ERESOURCE;
    txn_rollback(txn);
    if (vendor_has_failed())
        return TX_FAIL;
    if (cause == XAER_OUTSIDE)
        return TX_OUTSIDE;
    return cause == XAER_INVAL || cause == XAER_PROTO || cause == XAER_ASYNC ? TX_FAIL : TX_ERROR;
}

/* A chained program takes itself to be in a transaction always, so its statements would commit alone. */
static void break_chain(void)
{
    self.chain_broke = true;
    self.session->txn.error = self.error;
    self.session->txn.error.code = TROTH_ROLLED_BACK;
    session_fail(self.session);
}

int tx_begin(void)
{
    CANCELLATION_POINT;
    if (self.session == NULL)
        return refuse_closed();
    if (txn_is_open(&self.session->txn) && !self.session->failed)
        return refuse(TX_PROTOCOL_ERROR, "a transaction is open already; commit or roll it back first");
    int code = begin_everywhere(self.session);
    if (code != TX_OK && self.chain_broke)
        break_chain();
    return code;
}

static void explain(enum verdict verdict)
{
    self.error = self.session->txn.error;
    if (verdict == VERDICT_ROLLED_BACK)
        self.error.code = TROTH_ROLLED_BACK;
    if (verdict == VERDICT_PENDING)
        error_set(
            &self.error, TROTH_OK,
            "the transaction is committed, but resource \"%s\" does not show it yet; Troth will finish it, "
            "so do not run it again",
            troth_pending(self.session, 0));
}

/* TX_FAIL hides the outcome, so the error keeps it. */
static void explain_vendors_failure(enum verdict verdict)
{
    explain(verdict);
    if (verdict == VERDICT_ROLLED_BACK)
        line_format(self.error.message, sizeof self.error.message, "%s; the transaction is rolled back",
                    control_failure(FAILURE_IN_USE)->fault.text);
}

static int finish(bool commit)
{
    HOLD_CANCELLATION;
    /* What tx_rollback and tx_commit answer. */
    static const int codes[][2] = {
        [VERDICT_COMMITTED] = {TX_COMMITTED, TX_OK},  [VERDICT_PENDING] = {TX_HAZARD, TX_HAZARD},
        [VERDICT_ROLLED_BACK] = {TX_OK, TX_ROLLBACK}, [VERDICT_IN_DOUBT] = {TX_FAIL, TX_FAIL},
        [VERDICT_MIXED] = {TX_MIXED, TX_MIXED},       [VERDICT_HAZARD] = {TX_HAZARD, TX_HAZARD},
    };
    if (self.session == NULL)
        return refuse_closed();
    if (!in_transaction())
        return refuse(TX_PROTOCOL_ERROR, "no transaction is open; call tx_begin() first");

    control_clear_failures();
    if (!commit)
        session_rollback(self.session);
    else
        session_commit(self.session,
                       self.when_return == TX_COMMIT_COMPLETED ? RETURN_WHEN_COMPLETED : RETURN_WHEN_DECIDED);
    enum verdict verdict = self.session->txn.verdict;
    int code = vendor_has_failed() ? TX_FAIL : codes[verdict][commit];
    if (vendor_has_failed())
        explain_vendors_failure(verdict);
    else if (code != TX_OK)
        explain(verdict);
    if (self.control == TX_UNCHAINED || (code != TX_FAIL && begin_everywhere(self.session) == TX_OK))
        return code;
    break_chain();
    return code == TX_FAIL ? code : code + TX_NO_BEGIN;
}

int tx_commit(void)
{
    return finish(true);
}

int tx_rollback(void)
{
    return finish(false);
}

static TRANSACTION_STATE state_of(troth_session *session)
{
    if (txn_is_open(&session->txn) && txn_has_expired(&session->txn))
        return TX_TIMEOUT_ROLLBACK_ONLY;
    return in_transaction() && txn_is_rollback_only(&session->txn) ? TX_ROLLBACK_ONLY : TX_ACTIVE;
}

int tx_info(TXINFO *info)
{
    troth_session *session = self.session;
    if (session == NULL)
        return refuse_closed();
    if (info != NULL) {
        *info = (TXINFO){
            .xid.formatID = -1,
            .when_return = self.when_return,
            .transaction_control = self.control,
            .transaction_timeout = self.timeout_ms == TROTH_NO_TIMEOUT ? 0 : (self.timeout_ms + 999) / 1000,
            .transaction_state = state_of(session),
        };
        if (in_transaction())
            gtrid_to_xid(&session->txn.gtrid, session->tm->config->name, &info->xid);
    }
    return in_transaction();
}

static int check_setting(bool valid)
{
    if (self.session == NULL)
        return refuse_closed();
    return valid ? TX_OK : refuse(TX_EINVAL, "the value is not one that this setting takes");
}

int tx_set_commit_return(COMMIT_RETURN when_return)
{
    int code = check_setting(when_return == TX_COMMIT_COMPLETED || when_return == TX_COMMIT_DECISION_LOGGED);
    if (code == TX_OK)
        self.when_return = when_return;
    return code;
}

int tx_set_transaction_control(TRANSACTION_CONTROL control)
{
    HOLD_CANCELLATION;
    int code = check_setting(control == TX_UNCHAINED || control == TX_CHAINED);
    if (code != TX_OK)
        return code;
    self.control = control;
    self.session->is_chained = control == TX_CHAINED;
    if (control == TX_UNCHAINED && self.chain_broke) {
        self.chain_broke = false;
        if (self.session->failed && !txn_is_open(&self.session->txn))
            session_rollback(self.session);
    }
    return TX_OK;
}

int tx_set_transaction_timeout(TRANSACTION_TIMEOUT seconds)
{
    int code = check_setting(seconds >= 0);
    if (code == TX_OK)
        self.timeout_ms = seconds == 0 ? TROTH_NO_TIMEOUT : LESSER((int64_t)seconds, INT32_MAX) * 1000;
    return code;
}
