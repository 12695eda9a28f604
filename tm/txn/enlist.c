#include "tm/txn/enlist.h"

#include "tm/manager/cleanup.h"

/* The application may not have noticed that its statement was refused, and would be told that all is well. */
bool txn_restore_handle(struct txn *txn, struct branch *branch)
{
    int code = connection_restore(branch->connection);
    if (code == XA_OK)
        return true;
    txn_set_cause(txn, branch, code, branch_fault(branch));
    if (code == XA_HEURMIX)
        branch->completion = COMPLETION_MIXED;
    rm_close(branch->connection->rm);
    return false;
}

/* It fails once the transaction has expired, since the watchdog will not cut its connections twice. */
static bool set_started(struct txn *txn, struct branch *branch)
{
    os_lock(&txn->tm->lock);
    if (txn->phase == TXN_ACTIVE)
        branch_move(branch, BRANCH_STARTED);
    branch->fence = rm_own_fence(branch->connection->rm);
    os_unlock(&txn->tm->lock);
    return branch_is_started(branch);
}

static bool open_connection(const struct txn *txn, const struct branch *branch, struct fault *fault)
{
    bool was_open = rm_is_open(branch->connection->rm);
    struct span_start span = trace_start(txn->tm, TROTH_SPAN_CONNECT);
    bool opened = connection_open(branch->connection, txn->gtrid.txid.owner, fault);
    if (!was_open || !opened)
        trace_end(txn->tm, span, txn->gtrid.txid, branch_name(branch), opened ? NULL : fault->text);
    return opened;
}

static bool connect_branch(struct txn *txn, struct branch *branch)
{
    struct fault fault;
    bool in_time = !txn_has_expired(txn);
    if (in_time && !open_connection(txn, branch, &fault)) {
        txn_set_cause(txn, branch, XAER_RMFAIL, &fault);
    } else if (!in_time || !set_started(txn, branch)) {
        if (in_time)
            txn_note_wait(txn, branch);
        txn_blame_expiry(txn);
    }
    return branch_is_started(branch);
}

static void send_start(struct txn *txn, struct branch *branch)
{
    if (connect_branch(txn, branch))
        branch_send(branch,
                    (struct rm_call){.verb = RM_START, .deadline_ms = manager_server_deadline(txn->tm)});
    connection_withhold(branch->connection);
}

static bool assign_xid(struct txn *txn, struct branch *branch)
{
    branch_move(branch, BRANCH_ENLISTED);
    gtrid_to_xid(&txn->gtrid, branch_name(branch), &branch->xid);
    if (txn_restore_handle(txn, branch))
        return true;
    connection_withhold(branch->connection);
    return false;
}

void txn_enlist(struct txn *txn, struct branch *branch)
{
    if (branch->phase == BRANCH_UNUSED && assign_xid(txn, branch))
        send_start(txn, branch);
}

void txn_enlist_for_work(struct txn *txn, struct branch *branch)
{
    struct rm *rm = branch->connection->rm;
    if (branch->phase != BRANCH_UNUSED) {
        txn_await_start(txn, branch);
    } else if (assign_xid(txn, branch)) {
        /* Work that carries a prepare cannot be sent twice, so look for a connection that died idle. */
        if (rm != NULL && rm_is_broken(rm))
            rm_close(rm);
        (void)connect_branch(txn, branch);
    }
}

static bool collect_start(struct txn *txn, struct branch *branch)
{
    bool in_time = !txn_has_expired(txn);
    branch->code = txn_restore_handle(txn, branch) ? rm_await(branch->connection->rm) : XA_RBPROTO;
    branch->waiting = false;
    txn_trace_answer(txn, branch);
    if (branch->code == XA_OK)
        return true;
    if (in_time)
        txn_note_wait(txn, branch);
    os_lock(&txn->tm->lock);
    branch_move(branch, BRANCH_ENLISTED);
    if (branch->code == XAER_RMFAIL)
        cleanup_add_orphan(txn->tm, (struct orphan){branch->connection->resource, branch->fence, {0, 0}});
    os_unlock(&txn->tm->lock);
    connection_withhold(branch->connection);
    return false;
}

void txn_await_start(struct txn *txn, struct branch *branch)
{
    if (!branch->waiting || collect_start(txn, branch))
        return;
    /* The connection died while idle, and nothing was done on it yet, so a new one will do as well. */
    if (branch->code == XAER_RMFAIL) {
        (void)txn_restore_handle(txn, branch);
        send_start(txn, branch);
        if (!branch->waiting || collect_start(txn, branch))
            return;
    }
    txn_blame(txn, branch);
}
