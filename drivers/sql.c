/* sql.c - the part of a SQL driver that is the same for every link and dialect. */
#include "drivers/sql.h"

#include "xa/base/os.h"

#include <string.h>
#include <xxhash.h>

enum { GOODBYE_MS = 1000, DIAGNOSTICS_MS = 30000 };

void sql_init(struct sql_conn *conn, const struct link *link, const struct dialect *dialect,
              const struct rm_target *target)
{
    conn->link = link;
    conn->dialect = dialect;
    conn->read_only_target = target->read_only;
    conn->sharing = target->sharing;
    conn->diagnostics = target->diagnostics;
    conn->wire.fd = -1;
}

int sql_add_found(struct sql_conn *conn, struct rm_scan *scan, const XID *xid)
{
    if (xid == NULL)
        scan->unnamed_count++;
    else if (!rm_scan_add(scan, xid))
        return sql_fail(conn, XAER_RMERR, FAULT_TRANSIENT, "out of memory");
    return XA_OK;
}

unsigned sql_whole_seconds(int64_t duration_ms)
{
    return (unsigned)((duration_ms + 999) / 1000);
}

const char *sql_isolation_name(enum rm_isolation isolation)
{
    static const char *const names[] = {
        [RM_READ_COMMITTED] = "READ COMMITTED",
        [RM_REPEATABLE_READ] = "REPEATABLE READ",
        [RM_SERIALIZABLE] = "SERIALIZABLE",
    };
    return names[isolation];
}

/* Decision stores keep this value, so it must never change. */
uint64_t sql_identity(const char *kind, const char *first, const char *second)
{
    uint64_t hash = XXH3_64bits(kind, strlen(kind));
    hash = XXH3_64bits_withSeed(first, strlen(first), hash);
    return XXH3_64bits_withSeed(second, strlen(second), hash);
}

void sql_destroy(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    pipeline_release(&conn->pipeline);
    cache_clear(&conn->cache);
    wire_arm(&conn->wire, os_now_ms() + GOODBYE_MS);
    conn->link->destroy(conn);
}

bool sql_connect(struct rm_conn *base, struct rm_fence fence, int64_t timeout_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->fence = fence;
    conn->autocommit_off = false;
    cache_clear(&conn->cache);
    base->connected =
        conn->link->connect(conn, timeout_ms) && conn->dialect->set_up(conn, os_now_ms() + timeout_ms);
    if (base->connected && conn->diagnostics != NULL)
        base->connected = conn->dialect->examine(conn, os_now_ms() + DIAGNOSTICS_MS);
    if (!base->connected)
        sql_disconnect(base);
    return base->connected;
}

void sql_disconnect(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    wire_detach(&conn->wire);
    conn->link->disconnect(conn);
    base->connected = false;
}

void sql_cut(struct rm_conn *base)
{
    wire_cut(&((struct sql_conn *)base)->wire);
}

bool sql_is_broken(struct rm_conn *base)
{
    return wire_is_hung_up(&((struct sql_conn *)base)->wire);
}

static int judge_branch(struct sql_conn *conn, enum link_state state, const struct reply *last_error)
{
    switch (state) {
    case LINK_IN_TRANSACTION:
        conn->base.fault.text[0] = '\0';
        if (last_error->status == REPLY_ERROR)
            (void)conn->dialect->explain(conn, last_error);
        return XA_OK;
    case LINK_FAILED:
        return conn->dialect->explain(conn, last_error);
    case LINK_BUSY:
        return sql_fail(conn, XA_RBPROTO, FAULT_PERMANENT,
                        "a statement's result was left unread; read every result before committing");
    case LINK_LOST:
        return sql_fail(conn, XA_RBCOMMFAIL, FAULT_TRANSIENT, "the connection was lost%s%s",
                        last_error->status == REPLY_OK ? "" : ": ", last_error->message);
    case LINK_ROLLED_BACK:
        return sql_fail(conn, XA_RBPROTO, FAULT_PERMANENT,
                        "the application rolled back or reset the connection itself; leave ending the "
                        "transaction to the transaction manager%s%s",
                        last_error->status == REPLY_OK ? "" : ". Before that: ", last_error->message);
    case LINK_IDLE:
    case LINK_ESCAPED:
        break;
    }
    return sql_escaped(conn, XA_RBPROTO);
}

static enum link_state inspect(struct sql_conn *conn, struct reply *last_error)
{
    last_error->status = REPLY_OK;
    last_error->message[0] = '\0';
    return conn->link->inspect(conn, last_error);
}

int sql_check(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    struct reply last_error;
    enum link_state state = inspect(conn, &last_error);
    /* No prepare will find out that a reader's locks are gone. */
    if (state == LINK_IN_TRANSACTION && conn->read_only_branch && wire_is_hung_up(&conn->wire))
        state = LINK_LOST;
    return judge_branch(conn, state, &last_error);
}

static int admit_begin(struct sql_conn *conn)
{
    struct reply last_error;
    enum link_state state = inspect(conn, &last_error);
    conn->read_only_branch = conn->request.mode.read_only;
    conn->work_failed = false;
    if (state == LINK_IDLE)
        return XA_OK;
    if (state == LINK_LOST)
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "the connection was lost");
    if (state == LINK_BUSY)
        return sql_fail(conn, XAER_OUTSIDE, FAULT_PERMANENT,
                        "a result from before the transaction is still unread; read it first");
    return sql_local_transaction(conn);
}

/* Take the connection back from the application. XA_OK if the branch can still be spoken to. */
static int admit_ending(struct sql_conn *conn)
{
    struct reply last_error;
    enum link_state state = inspect(conn, &last_error);
    if (conn->request.step != STEP_WORK)
        conn->link->watch(conn, false);
    /* A commit sent into a dead connection would be in doubt; one never sent is a plain rollback. */
    bool needs_certainty = conn->request.step == STEP_COMMIT_ONE_PHASE || conn->sharing == RM_DETACHED;
    if (state == LINK_IN_TRANSACTION && needs_certainty && wire_is_hung_up(&conn->wire))
        state = LINK_LOST;
    if (state == LINK_IN_TRANSACTION || (state == LINK_FAILED && conn->request.step == STEP_ABORT))
        return XA_OK;

    int code = judge_branch(conn, state, &last_error);
    sql_disconnect(&conn->base); /* The server rolls back whatever is left. */
    return state == LINK_ESCAPED || state == LINK_IDLE ? XA_HEURMIX : code;
}

static int admit(struct sql_conn *conn)
{
    if (conn->request.begins)
        return admit_begin(conn);
    switch (conn->request.step) {
    case STEP_WORK:
    case STEP_PREPARE:
    case STEP_COMMIT_ONE_PHASE:
    case STEP_ABORT:
        return admit_ending(conn);
    case STEP_FORGET:
        return sql_fail(conn, XAER_NOTA, FAULT_PERMANENT, "the server keeps no heuristic outcomes");
    default:
        return XA_OK;
    }
}

void sql_send(struct rm_conn *base, const struct rm_request *request)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->request = *request;
    conn->answer = admit(conn);
    if (conn->answer == XA_OK)
        conn->answer = sql_is_shared_step(conn) ? sql_take_shared_step(conn) : conn->dialect->send(conn);
}

int sql_collect(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    if (conn->answer != RM_AGAIN)
        return conn->answer;
    if (!pipeline_collect(conn))
        return RM_AGAIN;
    const struct pipeline *pipeline = &conn->pipeline;
    bool work_failed = pipeline->reply.status == REPLY_ERROR && pipeline->failed_at >= pipeline->work_from &&
                       pipeline->failed_at < pipeline->work_to;
    conn->answer = work_failed ? sql_fail_work(conn) : conn->dialect->judge(conn);
    if (conn->answer == XA_OK && conn->request.begins && conn->request.step != STEP_PREPARE)
        conn->link->watch(conn, true);
    return conn->answer;
}

int sql_scan(struct rm_conn *base, struct rm_scan *scan, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    int code = conn->dialect->scan(conn, scan, deadline_ms);
    rows_release(&conn->pipeline.rows);
    return code;
}

/* Work may have left autocommit off, and a statement outside a branch would then open a transaction. */
static bool hand_over(struct sql_conn *conn, int64_t deadline_ms)
{
    return conn->dialect->hand_over == NULL || conn->dialect->hand_over(conn, deadline_ms) == XA_OK;
}

int sql_fence(struct rm_conn *base, struct rm_fence fence, bool end_them, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    if (!hand_over(conn, deadline_ms))
        return XAER_RMFAIL;
    return conn->dialect->fence(conn, fence, end_them, deadline_ms);
}

int sql_flush(struct rm_conn *base, enum rm_flush scope, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    if (!hand_over(conn, deadline_ms))
        return XAER_RMFAIL;
    int code = conn->dialect->flush(conn, deadline_ms);
    if (code == XA_OK && scope == RM_FLUSH_ALL && conn->dialect->flush_rollbacks != NULL)
        code = conn->dialect->flush_rollbacks(conn, deadline_ms);
    return code == XAER_RMERR ? XA_RETRY : code;
}

static int judge_run(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status == REPLY_LOST)
        return sql_lost(conn);
    if (reply->status == REPLY_ERROR) {
        sql_blame_statement(conn);
        return XAER_RMERR;
    }
    if (conn->pipeline.wait_cut_short)
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, UNACKNOWLEDGED);
    return conn->dialect->confirm_run == NULL ? XA_OK : conn->dialect->confirm_run(conn);
}

int sql_run(struct rm_conn *base, struct rm_work *work, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->request = (struct rm_request){.deadline_ms = deadline_ms, .work = work, .role = WORK_WHOLE};
    int code = admit_begin(conn);
    if (code != XA_OK)
        return code;
    if (!hand_over(conn, deadline_ms))
        return XAER_RMFAIL;
    pipeline_start(conn);
    sql_add_work(conn);
    pipeline_send(conn, deadline_ms);
    while (!pipeline_collect(conn))
        continue;
    return judge_run(conn);
}

void *sql_handle(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    return conn->link->handle(conn);
}

void sql_lend(struct rm_conn *base, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->lent = true;
    if (base->connected && !hand_over(conn, deadline_ms))
        sql_disconnect(base);
}

void sql_withhold(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->link->withhold(conn);
}

int sql_restore(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    enum misuse misuse = conn->link->restore(conn);
    if (misuse == MISUSE_NONE)
        return XA_OK;
    return sql_fail(
        conn, misuse == MISUSE_RAN ? XA_HEURMIX : XA_RBPROTO, FAULT_PERMANENT,
        "a statement %s, because its handle was kept from before the transaction; fetch the handle "
        "again in each one",
        misuse == MISUSE_RAN ? "ran outside the transaction" : "was refused");
}
