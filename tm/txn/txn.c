/* txn.c - beginning a transaction, enlisting its branches, and keeping it failed until its caller ends it. */
#include "tm/api/housekeeping.h"
#include "tm/base/error.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <string.h>

enum { HANDOVER_MS = 2000 }; /* For another thread to take up a transaction whose own has ended. */

void txn_doom(troth_session *session, const struct branch *branch, int code, const struct fault *fault)
{
    if (session->doomed && !session->lacks_cause)
        return;
    troth_error cause;
    error_from_fault(&cause, TROTH_ROLLED_BACK, branch == NULL ? NULL : branch->resource->config->name,
                     fault);
    if (session->lacks_cause) {
        const char *reason = session->doom.message;
        if (strstr(reason, fault->text) != NULL)
            memcpy(cause.message, reason, sizeof cause.message);
        else
            line_format(cause.message, sizeof cause.message, "%s: %s", reason, cause.message);
    }
    session->doomed = true;
    session->lacks_cause = false;
    session->doom_code = code;
    session->doom = cause;
}

void txn_doom_with(troth_session *session, const troth_error *cause)
{
    struct fault fault;
    fault_set(&fault, cause->retry == TROTH_RETRY_NEVER ? FAULT_PERMANENT : FAULT_TRANSIENT, "%s",
              cause->message);
    txn_doom(session, NULL, XAER_INVAL, &fault);
}

bool txn_has_expired(troth_session *session)
{
    return session->abandoned || (session->deadline_ms != NO_DEADLINE && os_now_ms() >= session->deadline_ms);
}

bool txn_check_abandoned(troth_session *session, int64_t now_ms)
{
    bool has_thread = thread_exists(session->used_by) || thread_exists(session->begun_by);
    session->threadless_since_ms = has_thread ? NO_DEADLINE : LESSER(session->threadless_since_ms, now_ms);
    session->abandoned = !has_thread && now_ms - session->threadless_since_ms >= HANDOVER_MS;
    return session->abandoned;
}

void txn_doom_as_expired(troth_session *session)
{
    struct fault fault;
    if (session->abandoned)
        fault_set(
            &fault, FAULT_TRANSIENT,
            "the transaction's thread ended; a thread that takes one over must fetch a handle within %d ms",
            HANDOVER_MS);
    else
        fault_set(
            &fault, FAULT_TRANSIENT,
            "the transaction ran past its timeout of %" PRId64
            " ms; if it was stuck on a lock, use the resources in the same order everywhere, and otherwise "
            "allow it longer",
            session->timeout_ms);
    txn_doom(session, NULL, XA_RBTIMEOUT, &fault);
}

void branch_withhold(struct branch *branch)
{
    if (branch->lent)
        rm_withhold(branch->rm);
}

/* The application may not have noticed that its statement failed, and would be told that all went well. */
bool branch_restore(troth_session *session, struct branch *branch)
{
    int code = branch->lent ? rm_restore(branch->rm) : XA_OK;
    if (code == XA_OK)
        return true;
    txn_doom(session, branch, code, rm_fault(branch->rm));
    if (code == XA_HEURMIX)
        branch->completion = COMPLETION_MIXED;
    rm_close(branch->rm);
    return false;
}

void branch_send(struct branch *branch, enum rm_verb verb, long flags, int64_t deadline_ms)
{
    rm_send(branch->rm, &(struct rm_call){.verb = verb,
                                          .xid = &branch->xid,
                                          .flags = flags,
                                          .mode = branch->mode,
                                          .deadline_ms = deadline_ms});
    branch->waiting = true;
}

/* In turns, so that branches which need a second round trip make it together. */
void txn_collect(troth_session *session)
{
    for (bool more = true; more;) {
        more = false;
        BRANCH_EACH (branch, session) {
            if (!branch->waiting)
                continue;
            branch->code = rm_collect(branch->rm);
            branch->waiting = branch->code == RM_AGAIN;
            more |= branch->waiting;
            manager_log_warning_of(branch->resource, branch->rm);
        }
    }
}

/* Fails once the transaction has expired, for the watchdog will not come again. */
static bool set_exposed(troth_session *session, struct branch *branch, bool exposed)
{
    os_lock(&session->lock);
    branch->exposed = exposed && session->state == TXN_ACTIVE;
    branch->fence = rm_own_fence(branch->rm);
    os_unlock(&session->lock);
    return branch->exposed;
}

static bool connect_and_expose(troth_session *session, struct branch *branch)
{
    struct fault fault;
    bool in_time = !txn_has_expired(session);
    if (in_time && !branch_connect(session, branch, session->gtrid.txid.owner, &fault))
        txn_doom(session, branch, XAER_RMFAIL, &fault);
    else if (!in_time || !set_exposed(session, branch, true))
        txn_doom_as_expired(session);
    return branch->exposed;
}

static void send_start(troth_session *session, struct branch *branch)
{
    if (connect_and_expose(session, branch))
        branch_send(branch, RM_START, TMNOFLAGS, manager_server_deadline(session->tm));
    branch_withhold(branch);
}

static bool join(troth_session *session, struct branch *branch)
{
    branch->enlisted = true;
    gtrid_to_xid(&session->gtrid, branch->resource->config->name, &branch->xid);
    if (branch_restore(session, branch))
        return true;
    branch_withhold(branch);
    return false;
}

void txn_enlist(troth_session *session, struct branch *branch)
{
    if (!branch->enlisted && join(session, branch))
        send_start(session, branch);
}

void txn_enlist_for_work(troth_session *session, struct branch *branch)
{
    if (branch->enlisted) {
        txn_await_start(session, branch);
        return;
    }
    if (!join(session, branch))
        return;
    /* Work that carries a prepare cannot be sent twice, so look for a connection that died idle. */
    if (branch->rm != NULL && rm_is_broken(branch->rm))
        rm_close(branch->rm);
    (void)connect_and_expose(session, branch);
}

static bool collect_start(troth_session *session, struct branch *branch)
{
    branch->code = branch_restore(session, branch) ? rm_await(branch->rm) : XA_RBPROTO;
    branch->waiting = false;
    if (branch->code != XA_OK) {
        (void)set_exposed(session, branch, false);
        branch_withhold(branch);
    }
    return branch->code == XA_OK;
}

void txn_await_start(troth_session *session, struct branch *branch)
{
    if (!branch->waiting || collect_start(session, branch))
        return;
    /* The connection died while idle, and nothing was done on it yet, so a new one will do as well. */
    if (branch->code == XAER_RMFAIL) {
        housekeeping_ask(session->tm, &(struct orphan){branch->resource, branch->fence, {0, 0}});
        (void)branch_restore(session, branch);
        send_start(session, branch);
        if (!branch->waiting || collect_start(session, branch))
            return;
    }
    txn_doom(session, branch, branch->code, rm_fault(branch->rm));
}

/* Nothing but an open branch keeps the application's work on these from committing alone. */
static bool must_stay_open(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (branch->exposed &&
            (branch->resource->xa_switch != NULL || branch->resource->driver->cannot_withhold))
            return true;
    }
    return false;
}

void txn_refuse_work(troth_session *session)
{
    session->failed = true;
    BRANCH_EACH (branch, session) {
        if (branch->lent && !branch->exposed && branch->resource->driver->cannot_withhold)
            rm_cut(branch->rm);
        branch_withhold(branch);
    }
}

void txn_fail(troth_session *session)
{
    session->verdict = must_stay_open(session) ? VERDICT_ROLLED_BACK : txn_rollback(session);
    txn_refuse_work(session);
}

/* libpq does not refuse an application's own pipeline, so that is the one way to have got past. */
static void allow_work(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (!branch->lent || rm_restore(branch->rm) != XA_HEURMIX)
            continue;
        rm_close(branch->rm);
        if (session->open) { /* Its rollback is still to come, and reports this. */
            branch->completion = COMPLETION_MIXED;
            continue;
        }
        session->verdict = VERDICT_MIXED;
        error_set(&session->doom, TROTH_MIXED,
                  "resource \"%s\" was sent a statement after the transaction had failed; look at its data",
                  branch->resource->config->name);
        (void)manager_record_mixed(session->tm, session->gtrid.txid, session->doom.message);
    }
}

enum verdict txn_end(troth_session *session, enum txn_ending ending)
{
    if (session->failed)
        allow_work(session);
    session->failed = false;
    if (session->open)
        session->verdict =
            ending == END_ROLLBACK ? txn_rollback(session) : txn_commit(session, ending == END_COMMIT);
    return session->verdict;
}

static troth_result check_names(troth_session *session, const char *const *names, troth_error *err)
{
    for (; names != NULL && *names != NULL; names++) {
        if (session_branch(session, *names) == NULL)
            return error_set(err, TROTH_EUSAGE, "the configuration has no [resource %s]", *names);
    }
    return TROTH_OK;
}

static troth_result check_options(troth_session *session, const troth_options *options, troth_error *err)
{
    if (options->version != 0)
        return error_set(err, TROTH_EUSAGE,
                         "the options' version is not 0; zero the structure before filling it in");
    if ((unsigned)options->isolation > TROTH_SERIALIZABLE || options->timeout_ms < TROTH_NO_TIMEOUT)
        return error_set(err, TROTH_EUSAGE, "the options' isolation or timeout_ms is out of range");
    troth_result result = check_names(session, options->start, err);
    if (result == TROTH_OK)
        result = check_names(session, options->read_only, err);
    for (const char *const *name = options->read_only; result == TROTH_OK && name != NULL && *name != NULL;
         name++) {
        if (session_branch(session, *name)->resource->xa_switch != NULL)
            result = error_set(err, TROTH_EUSAGE,
                               "resource \"%s\" cannot be read-only: XA has no way to enforce that", *name);
    }
    return result;
}

static int64_t timeout_of(const troth_config *config, const troth_options *options)
{
    if (options->timeout_ms != 0)
        return options->timeout_ms;
    return config->timeout_ms != 0 ? config->timeout_ms : DEFAULT_TIMEOUT_MS;
}

static void reset_branches(troth_session *session, const troth_options *options)
{
    static const enum rm_isolation isolations[] = {
        [TROTH_ISOLATION_DEFAULT] = RM_ISOLATION_DEFAULT,
        [TROTH_READ_COMMITTED] = RM_READ_COMMITTED,
        [TROTH_REPEATABLE_READ] = RM_REPEATABLE_READ,
        [TROTH_SERIALIZABLE] = RM_SERIALIZABLE,
    };
    BRANCH_EACH (branch, session) {
        branch->enlisted = false;
        branch->completion = COMPLETION_NONE;
        branch->mode = (struct rm_mode){branch->resource->config->read_only, isolations[options->isolation]};
        branch_withhold(branch);
    }
    for (const char *const *name = options->read_only; name != NULL && *name != NULL; name++)
        session_branch(session, *name)->mode.read_only = true;
}

static void activate(troth_session *session, struct claim claim)
{
    troth_tm *tm = session->tm;
    int64_t now = os_now_ms();
    bool endless = session->timeout_ms == TROTH_NO_TIMEOUT || session->timeout_ms > NO_DEADLINE - now;
    /* The number is drawn under the lock, so recovery never sees it issued but not yet in flight. */
    os_lock(&session->lock);
    session->gtrid =
        (struct gtrid){tm->application, {claim.owner, tm->next_sequence++}, claim.mark, os_unix_time()};
    session->deadline_ms = endless ? NO_DEADLINE : now + session->timeout_ms;
    session->state = TXN_ACTIVE;
    session->begun_by = session->used_by = thread_id();
    session->threadless_since_ms = NO_DEADLINE;
    session->abandoned = false;
    os_unlock(&session->lock);
    session->open = true;
    session->awaitable = false;
    session->doomed = false;
    session->lacks_cause = false;
    session->doom.code = TROTH_OK;
}

troth_result txn_begin(troth_session *session, const troth_options *options, troth_error *err)
{
    struct store *store = session->tm->store;
    struct claim claim;
    struct fault fault;
    /* troth_run() ends its own failed transaction, since a new one would lack the start of the work. */
    bool replaces = session->failed ? session->run.stage != RUN_IN_OWN : session->open && session->abandoned;
    if (troth_in_transaction(session) && !replaces)
        return error_set(err, TROTH_EUSAGE, "a transaction is open already; commit or roll it back first");
    if (session->tm->passive)
        return error_set(err, TROTH_EUSAGE, "a passive manager cannot begin a transaction; use troth_open()");
    troth_result result = check_options(session, options, err);
    if (result != TROTH_OK)
        return result;
    txn_catch_up(session);
    if (!store->ops->claim(store, &claim, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    if (replaces)
        (void)txn_end(session, END_ROLLBACK);
    native_keep_run_outcome(session);

    session->timeout_ms = timeout_of(session->tm->config, options);
    reset_branches(session, options);
    activate(session, claim);
    stats_count(session->tm, COUNTER_BEGUN);
    for (const char *const *name = options->start; name != NULL && *name != NULL; name++)
        txn_enlist(session, session_branch(session, *name));
    return TROTH_OK;
}
