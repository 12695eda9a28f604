/* sql.c - the part of a SQL driver that is the same for every link and dialect. */
#include "drivers/sql.h"

#include "drivers/dialect.h"
#include "xa/base/os.h"

enum { CLOSE_MS = 1000, DIAGNOSTICS_MS = 30000 };

void sql_init(struct sql_conn *conn, const struct link *link, const struct rm_target *target)
{
    conn->link = link;
    conn->password.callback = target->password_callback;
    conn->read_only_target = target->read_only;
    conn->sharing = target->sharing;
    conn->allows_one_visit = target->allows_one_visit;
    conn->diagnostics = target->diagnostics;
    conn->wire.fd = -1;
}

void sql_release(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    pipeline_release(&conn->pipeline);
    cache_clear(&conn->cache);
    wire_arm(&conn->wire, os_now_ms() + CLOSE_MS);
    conn->link->release(conn);
    password_release(&conn->password);
}

bool sql_connect(struct rm_conn *base, struct rm_fence fence, int64_t timeout_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->fence = fence;
    conn->own_request = OWN_NONE;
    cache_clear(&conn->cache);
    bool logged_in = password_fetch(&conn->password, &base->fault) && conn->link->connect(conn, timeout_ms);
    if (!logged_in && base->fault.kind == FAULT_TRANSIENT)
        sql_add_detail(conn, CAUSE_UNREACHABLE, NULL);
    else if (!logged_in)
        password_explain_refusal(&conn->password, &base->fault);
    conn->deadline_ms = os_now_ms() + timeout_ms;
    base->connected = logged_in && conn->dialect->set_up(conn);
    if (base->connected && conn->diagnostics != NULL) {
        conn->deadline_ms = os_now_ms() + DIAGNOSTICS_MS;
        base->connected = sql_diagnose(conn);
    }
    if (!base->connected)
        sql_disconnect(base);
    return base->connected;
}

void sql_cut(struct rm_conn *base)
{
    wire_cut(&((struct sql_conn *)base)->wire);
}

bool sql_is_broken(struct rm_conn *base)
{
    return wire_is_hung_up(&((struct sql_conn *)base)->wire);
}

static int found_lost(struct sql_conn *conn, int code, const struct reply *last_error)
{
    sql_fail(conn, code, FAULT_TRANSIENT, "the connection was lost%s%s",
             last_error->status == REPLY_OK ? "" : ": ", last_error->message);
    sql_add_detail(conn, CAUSE_UNREACHABLE, last_error);
    return code;
}

static int judge_branch(struct sql_conn *conn, enum link_state state, const struct reply *last_error)
{
    switch (state) {
    case LINK_IN_TRANSACTION:
        if (last_error->status == REPLY_ERROR)
            (void)conn->dialect->explain(conn, STATEMENT_FAILED, last_error);
        return XA_OK;
    case LINK_FAILED:
        return conn->dialect->explain(conn, STATEMENT_FAILED, last_error);
    case LINK_BUSY:
        return sql_fail(conn, XA_RBPROTO, FAULT_PERMANENT,
                        "a statement's result was left unread; read every result before committing");
    case LINK_LOST:
        return found_lost(conn, XA_RBCOMMFAIL, last_error);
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

bool sql_is_idle(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    struct reply last_error;
    return inspect(conn, &last_error) == LINK_IDLE &&
           (conn->link->holds_back_commits == NULL || !conn->link->holds_back_commits(conn));
}

int sql_check(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    struct reply last_error;
    enum link_state state = inspect(conn, &last_error);
    /* A read-only branch is never prepared, so nothing else would notice that its locks are gone. */
    if (state == LINK_IN_TRANSACTION && conn->read_only_branch && wire_is_hung_up(&conn->wire))
        state = LINK_LOST;
    return judge_branch(conn, state, &last_error);
}

int sql_admit_begin(struct sql_conn *conn)
{
    struct reply last_error;
    enum link_state state = inspect(conn, &last_error);
    conn->read_only_branch = conn->request.mode.read_only;
    conn->work_failed = false;
    conn->has_worked = false;
    if (state == LINK_IDLE)
        return XA_OK;
    if (state == LINK_LOST)
        return found_lost(conn, XAER_RMFAIL, &last_error);
    if (state == LINK_BUSY)
        return sql_fail(conn, XAER_OUTSIDE, FAULT_PERMANENT,
                        "a result from before the transaction is still unread; read it first");
    return sql_local_transaction(conn);
}

/* Take the connection back from the application. XA_OK if the step can still be sent. */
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
        return sql_admit_begin(conn);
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
    conn->deadline_ms = request->deadline_ms;
    conn->answer = admit(conn);
    if (conn->answer == XA_OK)
        conn->answer = conn->sharing == RM_PRIVATE ? conn->dialect->send(conn) : sql_send_foreign(conn);
    if (request->work != NULL)
        conn->has_worked = true;
    if (conn->answer == RM_AGAIN) /* A deferred constraint can make a prepare wait. */
        conn->own_request = request->work != NULL || request->step == STEP_PREPARE ? OWN_MAY_WAIT : OWN_PLAIN;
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
    conn->work_failed |= work_failed;
    if (conn->answer != RM_AGAIN)
        conn->own_request = OWN_NONE;
    /* After failed work the branch is still there, perhaps prepared by what was sent behind the statement. */
    if (work_failed || (conn->answer == XA_OK && conn->request.begins && conn->request.step != STEP_PREPARE))
        conn->link->watch(conn, true);
    return conn->answer;
}

int sql_scan(struct rm_conn *base, struct rm_scan *scan, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->deadline_ms = deadline_ms;
    int code = conn->dialect->scan(conn, scan);
    rows_release(&conn->pipeline.rows);
    return code;
}

/* Work may have left autocommit off, and a statement outside a branch would then open a transaction. */
static bool hand_over(struct sql_conn *conn, int64_t deadline_ms)
{
    conn->deadline_ms = deadline_ms;
    return conn->dialect->hand_over == NULL || conn->dialect->hand_over(conn) == XA_OK;
}

int sql_fence(struct rm_conn *base, struct rm_fence fence, bool end_them, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    return hand_over(conn, deadline_ms) ? conn->dialect->fence(conn, fence, end_them) : XAER_RMFAIL;
}

int sql_flush(struct rm_conn *base, enum rm_flush scope, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    int code = hand_over(conn, deadline_ms) ? conn->dialect->flush(conn, scope) : XAER_RMFAIL;
    return code == XAER_RMERR ? XA_RETRY : code;
}

struct rm_activity sql_activity(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    enum own_request own = conn->own_request;
    bool cannot_tell = conn->link->is_indirect;
    bool is_busy = own == OWN_NONE ? cannot_tell || conn->link->is_busy(conn) : own == OWN_MAY_WAIT;
    return (struct rm_activity){cannot_tell || conn->has_worked, is_busy, conn->progress};
}

int sql_read_waits(struct rm_conn *base, const struct array *posts, int64_t pause_ms, struct rm_waits *waits,
                   int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->deadline_ms = deadline_ms;
    return conn->dialect->read_waits(conn, posts, pause_ms, waits);
}

int sql_interrupt(struct rm_conn *base, struct rm_fence fence, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->deadline_ms = deadline_ms;
    return conn->dialect->interrupt(conn, fence);
}

static int judge_run(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status == REPLY_LOST)
        return sql_lost(conn);
    if (reply->status == REPLY_ERROR)
        return sql_fail_work(conn);
    if (conn->pipeline.wait_cut_short)
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, UNACKNOWLEDGED);
    return conn->dialect->confirm_run == NULL ? XA_OK : conn->dialect->confirm_run(conn);
}

int sql_run(struct rm_conn *base, struct rm_work *work, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->request = (struct rm_request){.work = work, .role = WORK_WHOLE};
    int code = sql_admit_begin(conn);
    if (code != XA_OK)
        return code;
    if (!hand_over(conn, deadline_ms))
        return XAER_RMFAIL;
    pipeline_start(conn);
    sql_add_work(conn);
    pipeline_run(conn);
    return judge_run(conn);
}

void sql_lend(struct rm_conn *base, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->lent = true;
    if (base->connected && !hand_over(conn, deadline_ms))
        sql_disconnect(base);
}
