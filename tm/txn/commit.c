/*
 * commit.c - the commit protocol: two-phase commit with presumed abort, in the order that it runs.
 *
 *   1. End      the branches, and find out whether anything already forbids the commit.
 *   2. Prepare  every writer. A single writer skips to its own one-phase commit.
 *   3. Decide   by one durable write to the decision store.
 *   4. Commit   every branch, or else roll every branch back.
 *   5. Release  the transaction, leaving to recovery each branch that its own connection did not finish.
 *
 * Each step goes to all resources at once. Invariant: no prepared branch is told to commit until the decision
 * is durable. A crash before that leaves no record, and recovery rolls back; a crash after it leaves one, and
 * recovery commits.
 */
#include "tm/txn/commit.h"

#include "tm/base/error.h"
#include "tm/txn/enlist.h"
#include "tm/txn/last_resource.h"
#include "tm/txn/release.h"

#include <assert.h>

enum { LEAST_PREPARE_MS = 1000, ASYNC_PATIENCE_MS = 500, COMMIT_ATTEMPTS = 3, COMMIT_PAUSE_MS = 10 };

/* ---- 1. End. A crash here leaves nothing: the servers roll back. ---- */

/* Ending sends nothing, but brings out whatever the driver already knows to be wrong. */
static void end_branch(struct txn *txn, struct branch *branch)
{
    branch->code = branch_call(branch, (struct rm_call){.verb = RM_END, .flags = TMSUCCESS});
    if (branch->code != XA_OK)
        txn_blame(txn, branch);
}

/* An error that the application handled, and its branch survived, may be why it gave up. */
static void blame_survived_errors(struct txn *txn)
{
    BRANCH_EACH (branch, txn) {
        if (branch_is_started(branch) && branch_fault(branch)->text[0] != '\0')
            txn_blame(txn, branch);
    }
}

static void end_branches(struct txn *txn)
{
    BRANCH_EACH (branch, txn)
        txn_await_start(txn, branch);

    os_lock(&txn->tm->lock); /* From here on the watchdog leaves it alone. */
    bool was_cut = txn->phase == TXN_EXPIRED;
    txn_move(txn, TXN_ENDING);
    os_unlock(&txn->tm->lock);
    if (was_cut || txn_has_expired(txn))
        txn_blame_expiry(txn);

    BRANCH_EACH (branch, txn) {
        if (!branch_is_started(branch))
            (void)txn_restore_handle(txn, branch);
        else if (rm_state(branch->connection->rm) == RM_ACTIVE && !branch_has_work(branch))
            end_branch(txn, branch);
    }
    if (txn->abort_cause == ABORT_REQUESTED) {
        txn_become_immune(txn);
        blame_survived_errors(txn);
        txn->abort_cause = ABORT_EXPLAINED; /* What goes wrong from here on is not why it gave up. */
    }
}

static void check_receipts(struct txn *txn)
{
    const struct subordinates *subordinates = &txn->subordinates;
    unsigned missing = 0;
    for (unsigned i = 0; i < subordinates->token_count; i++)
        missing += subordinates->receipts[i].owner == 0;
    if (missing > 0)
        txn_refuse(txn, XA_RBROLLBACK, FAULT_TRANSIENT,
                   "%u of the %u tokens that were exported had no receipt; pass each one's to troth_accept()",
                   missing, subordinates->token_count);
}

/* ---- 2. Prepare. A crash from here on can leave prepared branches, which recovery rolls back. ---- */

static bool check_lease(struct txn *txn, struct fault *fault)
{
    struct store *store = txn->tm->store;
    return store->ops->check_lease == NULL || store->ops->check_lease(store, txn->gtrid.txid.owner, fault);
}

static void send_prepares(struct txn *txn, const struct batch_run *tail)
{
    /* A deferred constraint can make a prepare wait for a lock, so the transaction's deadline still counts.
     */
    int64_t soonest_ms = os_now_ms() + LEAST_PREPARE_MS;
    int64_t latest_ms = manager_server_deadline(txn->tm);
    int64_t deadline_ms = LESSER(latest_ms, GREATER(txn->lifetime.deadline_ms, soonest_ms));
    BRANCH_EACH (branch, txn) {
        if (!branch_is_writer(branch) || branch == txn->last_resource)
            continue;
        branch_move(branch, BRANCH_PREPARING);
        if (branch_has_work(branch))
            statements_send(tail, branch, RM_WORK_AND_PREPARE);
        else
            branch_send(branch, (struct rm_call){.verb = RM_PREPARE, .deadline_ms = deadline_ms});
    }
    if (txn->last_resource != NULL) /* It goes last, since it has no sync to wait for. */
        last_resource_send(txn, tail, deadline_ms);
}

static void count_votes(struct txn *txn, struct batch_run *tail)
{
    BRANCH_EACH (branch, txn) {
        if (!branch_is_writer(branch))
            continue;
        if (branch == txn->last_resource)
            last_resource_check(txn, tail);
        else if (branch_has_work(branch))
            statements_check(txn, tail, branch);
        if (branch->code == XA_OK || branch->code == XA_RDONLY)
            continue;
        txn_blame(txn, branch);
        if (!branch_is_carried(branch))
            branch->completion = completion_of(branch->code, COMPLETION_ROLLED_BACK);
    }
}

/* Returns whether every writer voted yes. */
static bool prepare(struct txn *txn, struct batch_run *tail)
{
    struct fault fault;
    if (!txn_is_rollback_only(txn) && !check_lease(txn, &fault))
        txn_set_cause(txn, NULL, XA_RBOTHER, &fault);
    if (txn_is_rollback_only(txn))
        return false;
    txn_move(txn, TXN_PREPARING);
    if (txn->subordinates.token_count == 0 && txn->superior.txid.owner == 0)
        last_resource_choose(txn);
    send_prepares(txn, tail);
    txn_collect(txn);
    count_votes(txn, tail);
    if (tail != NULL && !txn_is_rollback_only(txn) && txn_has_expired(txn)) /* Its statements ended late. */
        txn_blame_expiry(txn);
    txn_become_immune(txn);
    return !txn_is_rollback_only(txn);
}

/* ---- 3. Decide. Once this write is durable, the transaction is committed whatever crashes. ---- */

/* The resource's own commit is the decision, so a lost reply is a lost outcome. */
static enum store_write decide_by_commit(struct txn *txn, struct branch *writer)
{
    branch_send(writer, (struct rm_call){.verb = RM_COMMIT,
                                         .flags = TMONEPHASE,
                                         .deadline_ms = manager_server_deadline(txn->tm)});
    txn_collect(txn);
    writer->completion = writer->code == XAER_NOTA ? COMPLETION_ROLLED_BACK
                                                   : completion_of(writer->code, COMPLETION_COMMITTED);
    if (writer->completion == COMPLETION_COMMITTED)
        return STORE_DURABLE;
    txn_blame(txn, writer);
    return writer->completion == COMPLETION_PENDING ? STORE_IN_DOUBT : STORE_REFUSED;
}

static enum store_write decide_by_last_resource(struct txn *txn, struct fault *fault)
{
    struct store *store = txn->tm->store;
    struct branch *last = txn->last_resource;
    if (!check_lease(txn,
                     fault)) /* The lease that its statement found may be one that a restore brought back. */
        return STORE_REFUSED;
    end_branch(txn, last);
    enum store_write written = txn_is_rollback_only(txn) ? STORE_REFUSED : decide_by_commit(txn, last);
    if (written != STORE_DURABLE)
        fault_reword(fault, branch_fault(last), "resource \"%s\": %s", branch_name(last),
                     branch_fault(last)->text);
    if (written == STORE_IN_DOUBT) /* Recovery can then read what was decided. */
        store->ops->renounce(store, txn->gtrid.txid.owner);
    return written;
}

static enum store_write decide(struct txn *txn, const struct decision *decision, struct fault *fault)
{
    struct store *store = txn->tm->store;
    struct log_state *decisions = &txn->subordinates.decisions;
    if (txn->last_resource != NULL)
        return decide_by_last_resource(txn, fault);
    if (txn->subordinates.token_count == 0)
        return store->ops->decide(store, decision, fault);
    if (state_put_decision(decisions, decision))
        return store->votes->decide_all(store, decision->key, decisions, fault);
    fault_no_memory(fault);
    return STORE_REFUSED;
}

/* ---- 4. Commit or roll back. After a crash here, recovery does the same to the rest. ---- */

/* Readers commit only now: an early commit would give up their locks and publish their NOTIFYs. */
static void send_commits(struct txn *txn)
{
    struct rm_call commit = {.verb = RM_COMMIT, .deadline_ms = manager_server_deadline(txn->tm)};
    assert(txn->phase == TXN_DECIDED || txn->phase == TXN_ONE_PHASE);
    BRANCH_EACH (branch, txn) {
        commit.flags = branch->mode.read_only ? TMONEPHASE : TMNOFLAGS;
        if (branch_is_carried(branch))
            branch_send(branch, commit);
    }
}

static bool any_is_carried(const struct txn *txn)
{
    BRANCH_EACH (branch, txn) {
        if (branch_is_carried(branch))
            return true;
    }
    return false;
}

/* MariaDB keeps a prepared branch with its connection, so the place to try again is that connection. */
static enum verdict collect_commits(struct txn *txn)
{
    struct store *store = txn->tm->store;
    txn_collect(txn);
    for (int attempt = 1; attempt < COMMIT_ATTEMPTS && txn->phase == TXN_DECIDED && any_is_carried(txn);
         attempt++) {
        os_sleep_ms(COMMIT_PAUSE_MS);
        send_commits(txn);
        txn_collect(txn);
    }
    BRANCH_EACH (branch, txn) {
        if (branch->phase != BRANCH_PREPARING || branch->code == XA_RDONLY)
            continue;
        branch->completion = completion_of(branch->code, COMPLETION_COMMITTED);
        if (branch->completion == COMPLETION_VANISHED && !store->ops->holds(store, txn->gtrid.txid.owner))
            branch->completion = COMPLETION_PENDING; /* Recovery may simply have got there first. */
    }
    return txn_conclude(txn);
}

static enum verdict roll_back(struct txn *txn)
{
    struct rm_call rollback = {.verb = RM_ROLLBACK, .deadline_ms = manager_server_deadline(txn->tm)};
    bool asked[TROTH_MAX_RESOURCES] = {false};
    txn_become_immune(txn);
    txn_move(txn, TXN_ABORTING);
    BRANCH_EACH (branch, txn) {
        if (!branch_is_carried(branch))
            continue;
        if (rm_state(branch->connection->rm) == RM_ACTIVE) /* Its statements were never sent. */
            (void)branch_call(branch, (struct rm_call){.verb = RM_END, .flags = TMFAIL});
        branch_send(branch, rollback);
        asked[branch - txn->branches] = true;
    }
    txn_collect(txn);
    BRANCH_EACH (branch, txn) {
        if (!asked[branch - txn->branches])
            continue;
        branch->completion = completion_of(branch->code, COMPLETION_ROLLED_BACK);
        if (xa_is_rollback(branch->code))
            txn_blame(txn, branch);
    }
    return txn_conclude(txn);
}

/* Neither outcome is safe to act on, so the branches stay prepared for recovery to settle. */
static enum verdict leave_in_doubt(struct txn *txn, const struct fault *fault)
{
    char id[TROTH_ID_SIZE];
    txid_to_text(txn->gtrid.txid, id);
    error_set(&txn->error, TROTH_IN_DOUBT,
              "%s; transaction %s will be settled one way or the other, so do not run it again: ask "
              "troth_lookup()",
              fault->text, id);
    error_set_detail(&txn->error, &fault->detail);
    txn_release(txn);
    return VERDICT_IN_DOUBT;
}

/* False if the application could use a resource again without first letting us read its reply. */
static bool go_async(struct txn *txn)
{
    BRANCH_EACH (branch, txn) {
        if (branch->connection->always_enlists)
            return false;
    }
    BRANCH_EACH (branch, txn) {
        if (branch->waiting)
            connection_withhold(branch->connection);
    }
    os_lock(&txn->tm->lock);
    txn->lifetime.deadline_ms = os_now_ms() + ASYNC_PATIENCE_MS;
    txn_move(txn, TXN_ASYNC);
    os_unlock(&txn->tm->lock);
    return true;
}

static enum verdict second_phase(struct txn *txn, enum store_write decision, const struct fault *fault,
                                 enum commit_return when)
{
    if (decision == STORE_IN_DOUBT)
        return leave_in_doubt(txn, fault);
    if (decision == STORE_REFUSED) {
        txn_set_cause(txn, NULL, XA_RBOTHER, fault);
        return roll_back(txn);
    }
    assert(!txn_is_rollback_only(txn));
    txn_move(txn, TXN_DECIDED);
    send_commits(txn);
    return when == RETURN_WHEN_DECIDED && go_async(txn) ? VERDICT_COMMITTED : collect_commits(txn);
}

/* ---- The steps together. Step 5 is release.c. ---- */

static enum verdict commit_one_phase(struct txn *txn)
{
    enum store_write written = STORE_DURABLE;
    txn_move(txn, TXN_ONE_PHASE);
    BRANCH_EACH (writer, txn) {
        if (!branch_is_writer(writer) || writer->phase == BRANCH_PREPARING) /* That one voted read-only. */
            continue;
        if ((written = decide_by_commit(txn, writer)) == STORE_DURABLE)
            stats_count(txn->stats, COUNTER_ONE_PHASE);
        else if (written == STORE_IN_DOUBT)
            rm_close(writer->connection->rm);
    }
    if (written == STORE_DURABLE) {
        send_commits(txn);
        return collect_commits(txn);
    }
    enum verdict verdict = roll_back(txn);
    if (written == STORE_REFUSED)
        return verdict;
    troth_error *error = &txn->error;
    error->code = TROTH_IN_DOUBT;
    error->retry = TROTH_RETRY_NEVER;
    line_format(error->message, sizeof error->message,
                "%s; the commit was already sent, so look at the data before running it again",
                error->message);
    return VERDICT_IN_DOUBT;
}

static enum verdict commit(struct txn *txn, struct batch_run *tail, enum commit_return when)
{
    struct participant participants[TROTH_MAX_RESOURCES];
    struct fault fault;
    bool has_subordinates = txn->subordinates.token_count > 0;

    end_branches(txn);
    if (txn->superior.txid.owner != 0)
        txn_refuse(
            txn, XAER_PROTO, FAULT_PERMANENT,
            "only the root may commit; end a transaction that troth_join() began with troth_prepare()");
    check_receipts(txn);
    if (txn_writer_count(txn) <= 1 && !has_subordinates) {
        txn_become_immune(txn);
        return txn_is_rollback_only(txn) ? roll_back(txn) : commit_one_phase(txn);
    }

    if (!prepare(txn, tail))
        return roll_back(txn);

    struct decision decision = txn_decision(txn, participants);
    if (decision.participants.count == 0 && txn->last_resource == NULL && !has_subordinates)
        return commit_one_phase(txn); /* Every writer voted read-only. */
    struct span_start span = trace_start(txn->tm, TROTH_SPAN_DECIDE);
    enum store_write written = decide(txn, &decision, &fault);
    trace_end(txn->tm, span, txn->gtrid.txid, NULL, written == STORE_DURABLE ? NULL : fault.text);

    return second_phase(txn, written, &fault, when);
}

static void set_verdict(struct txn *txn, enum verdict verdict)
{
    txn->verdict = verdict;
    stats_count_verdict(txn->stats, verdict);
    if (verdict == VERDICT_ROLLED_BACK && txn_has_expired(txn))
        stats_count(txn->stats, COUNTER_EXPIRED);
    const char *failure = txn->error.message[0] == '\0' ? "it was rolled back" : txn->error.message;
    bool committed = verdict == VERDICT_COMMITTED || verdict == VERDICT_PENDING;
    trace_end(txn->tm, txn->span, txn->gtrid.txid, NULL, committed ? NULL : failure);
}

void txn_commit(struct txn *txn, struct batch_run *tail, enum commit_return when)
{
    int64_t since_us = os_now_us();
    set_verdict(txn, commit(txn, tail, when));
    if (txn->verdict == VERDICT_COMMITTED || txn->verdict == VERDICT_PENDING)
        stats_count_latency(txn->stats, os_now_us() - since_us);
}

void txn_rollback(struct txn *txn)
{
    end_branches(txn);
    blame_survived_errors(txn);
    set_verdict(txn, roll_back(txn));
}

static void take_back_handles(struct txn *txn)
{
    BRANCH_EACH (branch, txn) /* A statement that was refused meanwhile belonged to no transaction. */
        (void)connection_restore(branch->connection);
}

void txn_finish_async(struct txn *txn)
{
    if ((BIT(txn->phase) & (BIT(TXN_ASYNC) | BIT(TXN_RECLAIMED))) == 0)
        return;
    os_lock(&txn->tm->lock);
    txn_move(txn, TXN_DECIDED);
    os_unlock(&txn->tm->lock);
    take_back_handles(txn);
    enum verdict verdict = collect_commits(txn);
    if (verdict != VERDICT_COMMITTED) /* It was counted as committed when the application was told so. */
        stats_count(txn->stats, verdict == VERDICT_PENDING ? COUNTER_PENDING : COUNTER_MIXED);
}

bool txn_prepare(struct txn *txn)
{
    end_branches(txn);
    check_receipts(txn);
    if (!prepare(txn, NULL)) {
        set_verdict(txn, roll_back(txn));
        return false;
    }
    txn_move(txn, TXN_VOTED);
    BRANCH_EACH (branch, txn)
        connection_withhold(branch->connection);
    return true;
}

void txn_complete(struct txn *txn, enum store_write decision, const struct fault *fault)
{
    take_back_handles(txn);
    set_verdict(txn, second_phase(txn, decision, fault, RETURN_WHEN_COMPLETED));
}
