/*
 * commit.c - presumed-abort two-phase commit, with each step sent to all resources at once.
 *
 * Invariant: no prepared branch is told to commit until the decision is durable. A crash before that point
 * leaves no record, and recovery rolls back; a crash after it leaves one, and recovery commits.
 */
#include "tm/base/error.h"
#include "tm/txn/session.h"

enum { LEAST_PREPARE_MS = 1000, TRAILING_MS = 500 };

/* After this the watchdog leaves the transaction alone, unless it got there first. */
static void stop_the_clock(troth_session *session)
{
    os_lock(&session->lock);
    bool expired = session->state == TXN_EXPIRED;
    session->state = TXN_FINISHING;
    os_unlock(&session->lock);
    session->open = false;
    if (expired || txn_has_expired(session))
        txn_doom_as_expired(session);
}

static bool has_work(const struct branch *branch)
{
    return branch->work.statements.count > 0;
}

/* Ending sends nothing, but brings out whatever is already known to be wrong. */
void branch_end(troth_session *session, struct branch *branch)
{
    branch->code =
        rm_call(branch->rm, &(struct rm_call){.verb = RM_END, .xid = &branch->xid, .flags = TMSUCCESS});
    if (branch->code != XA_OK)
        txn_doom(session, branch, branch->code, rm_fault(branch->rm));
}

/* An error that its branch survived, such as a duplicate key, may be why the application gave up. */
static void blame_survived_errors(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (branch->exposed && rm_fault(branch->rm)->text[0] != '\0')
            txn_doom(session, branch, branch->code, rm_fault(branch->rm));
    }
}

static void end_branches(troth_session *session)
{
    BRANCH_EACH (branch, session)
        txn_await_start(session, branch);
    stop_the_clock(session);
    BRANCH_EACH (branch, session) {
        if (!branch->exposed)
            (void)branch_restore(session, branch);
        else if (rm_state(branch->rm) == RM_ACTIVE && !has_work(branch))
            branch_end(session, branch);
    }
    if (session->lacks_cause)
        blame_survived_errors(session);
    session->lacks_cause = false; /* What goes wrong from here on is not why it gave up. */
}

static bool is_writer(const struct branch *branch)
{
    return branch->exposed && !branch->mode.read_only;
}

size_t txn_writer_count(troth_session *session)
{
    size_t count = 0;
    BRANCH_EACH (branch, session)
        count += is_writer(branch);
    return count;
}

void branch_commit_one_phase(troth_session *session, struct branch *writer)
{
    branch_send(writer, RM_COMMIT, TMONEPHASE, manager_server_deadline(session->tm));
    txn_collect(session);
    writer->completion = writer->code == XAER_NOTA ? COMPLETION_ROLLED_BACK
                                                   : completion_of(writer->code, COMPLETION_COMMITTED);
}

/* The resource's own commit is the decision, so a lost reply is a lost outcome. */
static enum verdict commit_one_phase(troth_session *session, struct branch *writer)
{
    branch_commit_one_phase(session, writer);
    if (writer->completion == COMPLETION_COMMITTED) {
        stats_count(session->tm, COUNTER_ONE_PHASE);
        txn_send_commits(session);
        txn_collect(session);
        return txn_conclude(session, COMPLETION_COMMITTED);
    }
    txn_doom(session, writer, writer->code, rm_fault(writer->rm));
    if (writer->completion != COMPLETION_PENDING)
        return txn_abort(session);

    rm_close(writer->rm);
    (void)txn_abort(session);
    session->doom.code = TROTH_IN_DOUBT;
    session->doom.retry = TROTH_RETRY_NEVER;
    line_format(session->doom.message, sizeof session->doom.message,
                "%s; the commit was already sent, so look at the data before running it again",
                session->doom.message);
    return VERDICT_IN_DOUBT;
}

/* A deferred constraint can make a prepare wait for a lock, so the transaction's deadline still counts. */
static int64_t prepare_deadline(const troth_session *session)
{
    int64_t soonest = os_now_ms() + LEAST_PREPARE_MS;
    int64_t latest = manager_server_deadline(session->tm);
    return LESSER(latest, GREATER(session->deadline_ms, soonest));
}

static void count_votes(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (branch == session->site)
            site_check_work(session);
        else if (is_writer(branch) && has_work(branch))
            work_check(session, branch);
        if (!is_writer(branch) || branch->code == XA_OK || branch->code == XA_RDONLY)
            continue;
        txn_doom(session, branch, branch->code, rm_fault(branch->rm));
        if (rm_state(branch->rm) <= RM_READY)
            branch->completion = completion_of(branch->code, COMPLETION_ROLLED_BACK);
    }
}

static void prepare_writers(troth_session *session)
{
    int64_t deadline_ms = prepare_deadline(session);
    BRANCH_EACH (branch, session) {
        if (!is_writer(branch) || branch == session->site)
            continue;
        session->asked_to_prepare |= (uint64_t)1 << (branch - session->branches);
        if (has_work(branch))
            work_send(session, branch, RM_WORK_AND_PREPARE);
        else
            branch_send(branch, RM_PREPARE, TMNOFLAGS, deadline_ms);
    }
    if (session->site != NULL) /* Last, since it has no sync to wait for. */
        site_send_work(session, deadline_ms);
    txn_collect(session);
    count_votes(session);
}

static void check_may_prepare(troth_session *session)
{
    struct store *store = session->tm->store;
    struct fault fault;
    if (!session->doomed && store->ops->check_lease != NULL &&
        !store->ops->check_lease(store, session->gtrid.txid.owner, &fault))
        txn_doom(session, NULL, XA_RBOTHER, &fault);
}

void txn_prepare(troth_session *session)
{
    end_branches(session);
    guests_check_receipts(session);
    check_may_prepare(session);
    if (!session->doomed)
        prepare_writers(session);
}

/* Neither outcome is safe to act on. The branches stay prepared, for recovery to settle. */
enum verdict txn_leave_in_doubt(troth_session *session, const struct fault *fault)
{
    char id[TROTH_ID_SIZE];
    txid_to_text(session->gtrid.txid, id);
    error_set(
        &session->doom, TROTH_IN_DOUBT,
        "%s; transaction %s will be settled one way or the other, so do not run it again: ask troth_lookup()",
        fault->text, id);
    txn_leave(session);
    return VERDICT_IN_DOUBT;
}

/* The application would use such a resource again without first letting us finish with it. */
static bool may_trail(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (branch->always_enlists)
            return false;
    }
    return true;
}

static enum verdict trail(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (branch->waiting)
            branch_withhold(branch);
    }
    os_lock(&session->lock);
    session->state = TXN_TRAILING;
    session->deadline_ms = os_now_ms() + TRAILING_MS;
    os_unlock(&session->lock);
    session->trailing = true;
    return VERDICT_COMMITTED;
}

static enum store_write decide(troth_session *session, struct fault *fault)
{
    struct store *store = session->tm->store;
    struct participant participants[TROTH_MAX_RESOURCES];
    if (session->site != NULL)
        return site_decide(session, fault);
    struct decision decision = txn_decision(session, participants);
    return session->guests.token_count > 0 ? guests_decide(session, &decision, fault)
                                           : store->ops->decide(store, &decision, fault);
}

static bool needs_decision(troth_session *session)
{
    struct participant participants[TROTH_MAX_RESOURCES];
    return session->site != NULL || session->guests.token_count > 0 ||
           txn_decision(session, participants).participants.count > 0;
}

static enum verdict commit_two_phase(troth_session *session, bool wait_for_second_phase)
{
    prepare_writers(session);
    if (session->doomed)
        return txn_abort(session);

    struct fault fault;
    bool needed = needs_decision(session);
    enum store_write written = needed ? decide(session, &fault) : STORE_DURABLE;
    if (written == STORE_IN_DOUBT)
        return txn_leave_in_doubt(session, &fault);
    if (written == STORE_REFUSED) {
        txn_doom(session, NULL, XA_RBOTHER, &fault);
        return txn_abort(session);
    }
    session->decided = needed;
    txn_send_commits(session);
    return wait_for_second_phase || !may_trail(session) ? txn_collect_commits(session) : trail(session);
}

static void check_is_root(troth_session *session)
{
    struct fault fault;
    if (!session->guests.has_host)
        return;
    fault_set(&fault, FAULT_PERMANENT,
              "only the root may commit; end a transaction that troth_join() began with troth_prepare()");
    txn_doom(session, NULL, XAER_PROTO, &fault);
}

static enum verdict commit(troth_session *session, bool wait_for_second_phase)
{
    end_branches(session);
    check_is_root(session);
    guests_check_receipts(session);
    size_t writer_count = txn_writer_count(session);
    bool has_guests = session->guests.token_count > 0;
    if (writer_count > 1 || has_guests)
        check_may_prepare(session);
    if (session->doomed)
        return txn_abort(session);

    if (writer_count > 1 && !has_guests)
        site_take_decision(session);
    if (writer_count != 1 || has_guests)
        return commit_two_phase(session, wait_for_second_phase);
    struct branch *writer = session->branches;
    while (!is_writer(writer))
        writer++;
    return commit_one_phase(session, writer);
}

enum verdict txn_commit(troth_session *session, bool wait_for_second_phase)
{
    int64_t since_us = os_now_us();
    enum verdict verdict = commit(session, wait_for_second_phase);
    if (verdict == VERDICT_COMMITTED || verdict == VERDICT_PENDING)
        stats_count_latency(session->tm, os_now_us() - since_us);
    return stats_count_end(session, verdict);
}

enum verdict txn_rollback(troth_session *session)
{
    end_branches(session);
    blame_survived_errors(session);
    return stats_count_end(session, txn_abort(session));
}

void txn_take_back_handles(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (branch->lent)
            (void)rm_restore(branch->rm); /* Between transactions, a refused statement harms none. */
    }
}

void txn_catch_up(troth_session *session)
{
    os_thread_join(&session->follower);
    if (!session->trailing)
        return;
    os_lock(&session->lock);
    session->state = TXN_FINISHING;
    os_unlock(&session->lock);
    session->trailing = false;
    txn_take_back_handles(session);
    enum verdict verdict = txn_collect_commits(session);
    if (verdict != VERDICT_COMMITTED) /* It was counted as that when the application was told so. */
        stats_count(session->tm, verdict == VERDICT_PENDING ? COUNTER_PENDING : COUNTER_MIXED);
}
