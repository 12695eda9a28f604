/* dialect.c - the steps of a branch on MySQL and MariaDB: what each sends, and what its reply means. */
#include "drivers/mysql/dialect.h"

#include "xa/base/os.h"

/* Hex, because an XID is any bytes. */
void mysql_add_xid(struct buffer *sql, const XID *xid)
{
    buffer_add_text(sql, "X'");
    buffer_add_hex(sql, xid->data, (size_t)xid->gtrid_length);
    buffer_add_text(sql, "',X'");
    buffer_add_hex(sql, xid->data + xid->gtrid_length, (size_t)xid->bqual_length);
    buffer_printf(sql, "',%ld", xid->formatID);
}

static void add_xa(struct sql_conn *conn, const char *verb, const char *suffix)
{
    struct buffer *sql = pipeline_text(conn);
    buffer_add_text(sql, verb);
    mysql_add_xid(sql, conn->request.xid);
    buffer_add_text(sql, suffix);
}

/*
 * Were XA START to fail, a statement sent behind it would autocommit. So it is awaited, unless autocommit is
 * known to be off, which it may stay only on a connection whose handle the application has never had.
 */
static bool set_autocommit(struct sql_conn *conn)
{
    bool was_off = my_session(conn)->autocommit_off;
    my_session(conn)->autocommit_off =
        conn->request.work != NULL && conn->request.role != WORK_PART && !conn->lent;
    if (my_session(conn)->autocommit_off != was_off)
        buffer_add_text(pipeline_text(conn), was_off ? "SET autocommit = 1" : "SET autocommit = 0");
    return was_off && my_session(conn)->autocommit_off;
}

static int hand_over(struct sql_conn *conn)
{
    bool was_off = my_session(conn)->autocommit_off;
    my_session(conn)->autocommit_off = false;
    return was_off ? pipeline_query(conn, "turn autocommit on", "SET autocommit = 1") : XA_OK;
}

static void add_begin(struct sql_conn *conn)
{
    struct rm_mode mode = conn->request.mode;
    bool was_off = set_autocommit(conn);
    if (conn->fence_in_doubt) {
        char fence[FENCE_SQL_SIZE];
        mysql_fence_expression(conn, fence);
        buffer_printf(pipeline_text(conn), "SET " EVALUATE("%s"), fence);
    }
    if (mode.isolation != RM_ISOLATION_DEFAULT)
        buffer_printf(pipeline_text(conn), "SET TRANSACTION ISOLATION LEVEL %s%s",
                      sql_isolation_name(mode.isolation), mode.read_only ? ", READ ONLY" : "");
    else if (mode.read_only)
        buffer_add_text(pipeline_text(conn), "SET TRANSACTION READ ONLY");
    if (conn->sharing != RM_PRIVATE) {
        mysql_add_foreign_start(conn);
        return;
    }
    add_xa(conn, "XA START ", "");
    pipeline_last(&conn->pipeline)->awaited = conn->request.work != NULL && !was_off;
}

/* Record what the checks at the end of the branch compare with. This seldom takes a round trip. */
static int note_beginning(struct sql_conn *conn)
{
    my_session(conn)->began_ms = os_now_ms();
    int code = mysql_bulk_start(conn);
    if (code == XA_OK && !conn->read_only_branch)
        code = mysql_note_replication(conn);
    if (code != XA_OK)
        return XAER_RMFAIL;
    return mysql_checks_visits(conn) ? mysql_admit_visit(conn) : XA_OK;
}

/* The XA_RB* code for a check that failed. The connection's fault already says why. */
static int verdict_of(int code)
{
    return code == XA_RETRY ? XA_RBTRANSIENT : code == XAER_RMERR ? XA_RBOTHER : code;
}

/* A commit in one phase cannot be taken back, so it is checked beforehand. */
static int check_before_commit(struct sql_conn *conn)
{
    int code = mysql_bulk_check(conn);
    if (code == XA_OK && !conn->read_only_branch)
        code = mysql_require_replica(conn);
    if (code != XAER_RMFAIL)
        return verdict_of(code);
    sql_disconnect(&conn->base);
    return XA_RBCOMMFAIL;
}

static bool lists_visits(const struct sql_conn *conn)
{
    return mysql_checks_visits(conn) && conn->has_worked;
}

static int send_step(struct sql_conn *conn)
{
    enum rm_step step = conn->request.step;
    /* MariaDB refuses a larger formatID, and MySQL may change it in a crash. But one that is there must end.
     */
    bool finishes_found =
        conn->sharing == RM_PRIVATE && (step == STEP_COMMIT_OTHER || step == STEP_ROLLBACK_OTHER);
    if (conn->request.xid->formatID < 0 || (conn->request.xid->formatID > INT32_MAX && !finishes_found))
        return sql_fail(conn, XAER_INVAL, FAULT_PERMANENT, "the XID's formatID must be from 0 to 2147483647");

    int code = conn->request.begins ? note_beginning(conn) : XA_OK;
    if (code != XA_OK)
        return code;
    my_session(conn)->verdict = step == STEP_COMMIT_ONE_PHASE ? check_before_commit(conn) : XA_OK;
    if (!conn->base.connected)
        return my_session(conn)->verdict;
    if (my_session(conn)->verdict != XA_OK)
        step = conn->request.step = STEP_ABORT;

    pipeline_start(conn);
    my_session(conn)->cleaning_up = my_session(conn)->is_confirmed = false;
    if (conn->request.begins)
        add_begin(conn);
    sql_add_work(conn);
    if (step == STEP_PREPARE || step == STEP_COMMIT_ONE_PHASE || step == STEP_ABORT)
        add_xa(conn, "XA END ", "");
    if (step == STEP_PREPARE && conn->sharing == RM_DETACHED && is_mariadb(conn))
        buffer_add_text(pipeline_text(conn), "SET pseudo_slave_mode = 1");
    if (step == STEP_PREPARE)
        add_xa(conn, "XA PREPARE ", "");
    else if (step == STEP_COMMIT_ONE_PHASE)
        add_xa(conn, "XA COMMIT ", " ONE PHASE");
    else if (step == STEP_COMMIT || step == STEP_COMMIT_OTHER)
        add_xa(conn, "XA COMMIT ", "");
    else if (step == STEP_ROLLBACK || step == STEP_ROLLBACK_OTHER)
        add_xa(conn, "XA ROLLBACK ", "");
    if (step == STEP_COMMIT_OTHER)
        mysql_add_confirmation(conn);
    if (step == STEP_PREPARE && lists_visits(conn))
        buffer_add_text(pipeline_text(conn), "XA RECOVER");
    return pipeline_send(conn);
}

static int judge_begin(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status == REPLY_OK)
        return XA_OK;
    bool outside = reply->number == WORK_OUTSIDE || reply->number == TRANSACTION_IN_PROGRESS;
    int code = reply->number == DUPLICATE_XID ? XAER_DUPID : XAER_RMERR;
    if (outside)
        code = sql_fail(conn, XAER_OUTSIDE, FAULT_PERMANENT,
                        "a local transaction or LOCK TABLES is open; end it first");
    else
        sql_fail(conn, code, FAULT_PERMANENT, "cannot begin: %s (error %u)", reply->message, reply->number);
    /* What was sent with it may have taken effect, but a local transaction is the application's to keep. */
    bool start_went_alone =
        conn->pipeline.sent_count == 1 && conn->request.work == NULL && conn->sharing != RM_PRIVATE;
    bool compound_has_started = mysql_uses_markers(conn) && code == XAER_RMERR;
    if (compound_has_started || (conn->pipeline.items.count > 1 && !start_went_alone &&
                                 !(outside && (conn->lent || conn->sharing != RM_PRIVATE)))) {
        sql_disconnect(&conn->base);
    } else if (conn->request.work != NULL) {
        cache_doubt(&conn->cache);
    }
    return code;
}

static int roll_back(struct sql_conn *conn)
{
    my_session(conn)->cleaning_up = true;
    pipeline_start(conn);
    add_xa(conn, "XA ROLLBACK ", "");
    return pipeline_send(conn);
}

/* The XID outlives a failed XA END, PREPARE or COMMIT, and blocks the connection until it is rolled back. */
static int clean_up(struct sql_conn *conn)
{
    const struct pipeline *pipeline = &conn->pipeline;
    bool refused = pipeline->reply.status == REPLY_ERROR;
    my_session(conn)->end_failed = refused && pipeline->failed_at == pipeline->work_to;
    my_session(conn)->may_have_committed = conn->request.step == STEP_COMMIT_ONE_PHASE &&
                                           !my_session(conn)->end_failed &&
                                           !mysql_error_proves_rollback(pipeline->reply.number);
    if (refused)
        my_session(conn)->verdict = mysql_explain(
            conn, conn->request.step == STEP_PREPARE ? "prepare failed" : "commit failed", &pipeline->reply);
    return roll_back(conn);
}

/* The vote is yes only if the prepared branch is whole, and as durable as the server promises. */
static int judge_vote(struct sql_conn *conn)
{
    int code = lists_visits(conn) ? mysql_judge_visit(conn, XA_RBPROTO) : XA_OK;
    if (code == XA_OK)
        code = mysql_bulk_check(conn);
    if (code == XA_OK && !conn->read_only_branch)
        code = mysql_check_prepare_replicated(conn);
    if (code == XA_OK || code == XAER_RMFAIL)
        return code;
    my_session(conn)->verdict = verdict_of(code);
    my_session(conn)->end_failed = my_session(conn)->may_have_committed = false;
    return roll_back(conn);
}

static int judge_clean_up(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status == REPLY_OK)
        return mysql_judge_rollback(conn, my_session(conn)->verdict);
    if (my_session(conn)->may_have_committed)
        return XAER_RMFAIL;
    if (reply->number == UNKNOWN_XID && my_session(conn)->end_failed && !conn->work_failed) {
        sql_disconnect(&conn->base); /* A reset also drops the fence. */
        return sql_fail(
            conn, XA_HEURMIX, FAULT_PERMANENT,
            "the application reset the connection inside the transaction, so its later statements "
            "were committed one by one; check the data, and do not reset Troth's handles");
    }
    bool gone = reply->number == UNKNOWN_XID || reply->number == ROLLED_BACK ||
                reply->number == ROLLED_BACK_TIMEOUT || reply->number == ROLLED_BACK_DEADLOCK;
    return gone ? my_session(conn)->verdict : XAER_RMFAIL;
}

/* Another manager forgets a branch that is unknown, though its ending may have reached no replica. */
static int judge_unknown(struct sql_conn *conn)
{
    if (conn->sharing != RM_PRIVATE && mysql_await_replica(conn) != XA_OK)
        return XAER_RMFAIL;
    return sql_not_prepared(conn);
}

static int judge_finishing(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    enum rm_step step = conn->request.step;
    my_session(conn)->is_confirmed = step == STEP_COMMIT_OTHER && reply->status == REPLY_OK;
    if (reply->status == REPLY_OK || conn->pipeline.failed_at > 0) { /* Or only the confirmation failed. */
        bool rolled_back = step == STEP_ROLLBACK || step == STEP_ROLLBACK_OTHER;
        int code = rolled_back ? mysql_judge_rollback(conn, XA_OK) : XA_OK;
        return code == XA_OK ? mysql_check_replicated(conn) : code;
    }
    /* MariaDB's answer, to commit and rollback alike, for a prepared branch that wrote nothing. */
    if (reply->number == ROLLED_BACK && is_mariadb(conn) && step != STEP_COMMIT)
        return XA_OK;
    if (reply->number != UNKNOWN_XID)
        return sql_fail(conn, XA_RETRY, FAULT_TRANSIENT, "%s (error %u)", reply->message, reply->number);
    if (step == STEP_COMMIT || step == STEP_ROLLBACK)
        return sql_not_prepared(conn);

    /* From another connection, "unknown" also means "still attached to the connection that prepared it". */
    int code = sql_find_prepared(conn);
    if (code == XAER_NOTA)
        return judge_unknown(conn);
    return code != XA_OK
               ? code
               : sql_fail(conn, XA_RETRY, FAULT_TRANSIENT, "the session that prepared it is still connected");
}

static int judge_pipeline(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status == REPLY_LOST)
        return sql_lost(conn);
    if (my_session(conn)->cleaning_up)
        return judge_clean_up(conn);
    bool begin_failed = reply->status == REPLY_ERROR && conn->pipeline.failed_at < conn->pipeline.work_from;
    switch (begin_failed ? STEP_BEGIN : conn->request.step) {
    case STEP_BEGIN:
    case STEP_WORK:
        return judge_begin(conn);
    case STEP_PREPARE:
        return reply->status == REPLY_OK ? judge_vote(conn) : clean_up(conn);
    case STEP_COMMIT_ONE_PHASE:
        if (reply->status != REPLY_OK)
            return clean_up(conn);
        return conn->read_only_branch ? XA_OK : mysql_check_replicated(conn);
    case STEP_ABORT:
        return clean_up(conn);
    default:
        return judge_finishing(conn);
    }
}

static int judge(struct sql_conn *conn)
{
    int code = judge_pipeline(conn);
    bool has_ended = conn->request.step == STEP_PREPARE || conn->request.step == STEP_ABORT;
    if (conn->sharing == RM_DETACHED && has_ended && code != RM_AGAIN && code != XAER_RMFAIL &&
        conn->base.connected)
        return mysql_release_branch(conn, code);
    return code;
}

const struct dialect mysql_dialect = {
    .set_up = mysql_server_set_up,
    .questions = mysql_questions,
    .explain = mysql_explain,
    .add_statement = mysql_add_statement,
    .is_stale = mysql_is_stale,
    .hand_over = hand_over,
    .send = send_step,
    .judge = judge,
    .scan = mysql_server_scan,
    .fence = mysql_server_fence,
    .find_holder = mysql_find_holder,
    .verify_quickly = mysql_verify_quickly,
    .confirm = mysql_confirm,
    .confirm_run = mysql_confirm_run,
    .flush = mysql_flush,
    .read_waits = mysql_read_waits,
    .interrupt = mysql_interrupt,
};
