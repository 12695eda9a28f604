/*
 * foreign.c - branches that a foreign transaction manager may finish from any process.
 *
 * Nothing is kept between processes but what the server holds. A detached branch takes a lock named by its
 * XID as it begins, and has been prepared or undone by the time that it releases the lock. So the lock
 * and then the list of prepared branches, read in that order, show its state.
 */
#include "drivers/dialect.h"

#include "xa/base/os.h"

#include <xxhash.h>

enum { HOLDER_PATIENCE_MS = 1000, VICTIM_PATIENCE_MS = 5000, HOLDER_POLL_MS = 2 };

/* Different releases must agree on this key. MySQL's XIDs are the same whatever their formatID. */
uint64_t sql_branch_key(const XID *xid)
{
    return XXH3_64bits_withSeed(xid->data, (size_t)(xid->gtrid_length + xid->bqual_length),
                                (uint64_t)xid->gtrid_length) >>
           1;
}

/* XA_OK once no session holds the branch, or XA_RETRY. */
static int await_release(struct sql_conn *conn, bool end_it, int64_t patience_ms, bool *was_held)
{
    int64_t give_up_ms = os_now_ms() + patience_ms;
    for (;;) {
        int code = conn->dialect->find_holder(conn, sql_branch_key(conn->request.xid), end_it);
        if (code != XA_RETRY || os_now_ms() >= give_up_ms)
            return code == XA_OK || code == XA_RETRY ? code : XAER_RMFAIL;
        *was_held = true;
        os_sleep_ms(HOLDER_POLL_MS);
    }
}

int sql_find_prepared(struct sql_conn *conn)
{
    struct rm_scan scan = {0};
    int code = conn->dialect->scan(conn, &scan);
    bool listed = rm_scan_has(&scan, conn->request.xid);
    rm_scan_release(&scan);
    if (code != XA_OK)
        return XAER_RMFAIL;
    return listed ? XA_OK : sql_not_prepared(conn);
}

static int locate(struct sql_conn *conn)
{
    bool was_held = false;
    int code = await_release(conn, false, 0, &was_held);
    if (code == XA_RETRY)
        return sql_fail(conn, XAER_PROTO, FAULT_PERMANENT, "the branch is still active in another process");
    return code == XA_OK ? sql_find_prepared(conn) : code;
}

static int verify(struct sql_conn *conn)
{
    int code = conn->dialect->verify_quickly(conn);
    conn->verified_key = code == XA_OK ? sql_branch_key(conn->request.xid) : 0;
    return code == XA_OK || code == XAER_RMFAIL ? code : locate(conn);
}

static int refuse_join(struct sql_conn *conn)
{
    int code = locate(conn);
    if (code != XA_OK && code != XAER_PROTO)
        return code;
    return sql_fail(conn, XAER_RMERR, FAULT_PERMANENT,
                    "cannot join a branch that %s, because a database transaction belongs to one connection; "
                    "have the monitor start a new branch for each visit (Enduro/X: NDRX_XA_FLAGS=NOJOIN)",
                    code == XA_OK ? "has ended, and so is prepared" : "another process is working on");
}

static int run_step(struct sql_conn *conn)
{
    int code = conn->dialect->send(conn);
    while (code == RM_AGAIN)
        code = pipeline_collect(conn) ? conn->dialect->judge(conn) : RM_AGAIN;
    return code;
}

/* Wait for the branch's session first, or it could prepare the branch after a rollback had found nothing. */
static int finish(struct sql_conn *conn, bool may_be_held)
{
    bool commits = conn->request.step == STEP_COMMIT_OTHER;
    bool was_held = false;
    int code = XA_OK;
    if (conn->sharing == RM_DETACHED && may_be_held)
        code = await_release(conn, !commits, commits ? HOLDER_PATIENCE_MS : VICTIM_PATIENCE_MS, &was_held);
    if (code == XA_OK)
        code = run_step(conn);
    if ((code == XA_OK || code == XAER_NOTA) && conn->dialect->confirm != NULL) {
        int confirmed = conn->dialect->confirm(conn, sql_branch_key(conn->request.xid));
        code = confirmed == XA_OK ? code : confirmed;
    }
    return code == XAER_NOTA && was_held && !commits ? XA_OK : code;
}

/*
 * Looking for the holder is costly. There is none if this connection has just verified the branch, or if the
 * commit succeeds where a prepare frees the lock.
 */
static int commit(struct sql_conn *conn)
{
    bool is_verified = conn->verified_key == sql_branch_key(conn->request.xid);
    bool may_be_held = conn->sharing != RM_DETACHED || !(is_verified || conn->dialect->prepare_frees_lock);
    int code = finish(conn, may_be_held);
    conn->verified_key = 0;
    return !may_be_held && (code == XAER_NOTA || code == XA_RETRY) ? finish(conn, true) : code;
}

int sql_send_foreign(struct sql_conn *conn)
{
    switch (conn->request.step) {
    case STEP_VERIFY:
        return verify(conn);
    case STEP_JOIN_OTHER:
        return refuse_join(conn);
    case STEP_COMMIT_OTHER:
        return commit(conn);
    case STEP_ROLLBACK_OTHER:
        return finish(conn, true);
    default:
        return conn->dialect->send(conn);
    }
}
