/*
 * dialect.c - the steps of a branch on PostgreSQL: what each sends, and what its reply means.
 *
 * A guard shows whether the application has ended the branch itself. BEGIN flips
 * default_transaction_read_only for the transaction only, which has no effect on it and takes no snapshot.
 * The server reports when the setting flips back, so the link sees the end without a round trip.
 *
 * An indirect link sees neither that nor command tags. Its guard is a cursor WITH HOLD, whose query is run by
 * COMMIT and then fails. Closing it, in one string with the prepare or commit, succeeds only in the very
 * transaction that declared it, and only while that is sound. A failed transaction refuses to close anything,
 * so there a savepoint tells the branch from a transaction that the application began later.
 */
#include "drivers/postgresql/dialect.h"

#include "xa/xid.h"

#include <inttypes.h>
#include <string.h>

#define DECLARE_GUARD "DECLARE troth_guard CURSOR WITH HOLD FOR SELECT 1/(random()*0)::int"
#define CLOSE_GUARD "CLOSE troth_guard"
#define GUARD_SAVEPOINT "SAVEPOINT troth_guard"
#define DIVISION_BY_ZERO "22012"

/* What an error means for the branch that it ended. A two-character state stands for its class. */
static const struct meaning {
    const char *sqlstate;
    int code;
    enum fault_kind kind;
    enum fault_cause cause;
    const char *advice;
} meanings[] = {
    {"40P01", XA_RBDEADLOCK, FAULT_CONFLICT, CAUSE_DEADLOCK, ""},
    {"40001", XA_RBTRANSIENT, FAULT_CONFLICT, CAUSE_SERIALIZATION, ""},
    {"23505", XA_RBINTEGRITY, FAULT_PERMANENT, CAUSE_DUPLICATE_KEY, ""},
    {"23503", XA_RBINTEGRITY, FAULT_PERMANENT, CAUSE_FOREIGN_KEY, ""},
    {"23001", XA_RBINTEGRITY, FAULT_PERMANENT, CAUSE_FOREIGN_KEY, ""},
    {"23514", XA_RBINTEGRITY, FAULT_PERMANENT, CAUSE_CHECK, ""},
    {"23502", XA_RBINTEGRITY, FAULT_PERMANENT, CAUSE_NOT_NULL, ""},
    {"23", XA_RBINTEGRITY, FAULT_PERMANENT, CAUSE_OTHER, ""},
    {"22P05", XA_RBROLLBACK, FAULT_PERMANENT, CAUSE_OTHER,
     "; leave that character out, or use a database whose encoding is UTF8"},
    {"22021", XA_RBROLLBACK, FAULT_PERMANENT, CAUSE_OTHER,
     "; text in a batch must be UTF-8, and other bytes bound as binary"},
    {"55P03", XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_LOCK_TIMEOUT, ""},
    {"57014", XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_TIMEOUT, ""},
    {"53200", XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER,
     "; if prepared transactions ran out, run `troth recover` or raise max_prepared_transactions"},
    {"53", XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, ""},
    {"", XA_RBROLLBACK, FAULT_PERMANENT, CAUSE_OTHER, ""},
};

static int explain(struct sql_conn *conn, const char *what, const struct reply *error)
{
    if (error->status == REPLY_OK)
        return sql_fail(conn, XA_RBROLLBACK, FAULT_PERMANENT,
                        "a statement failed, which aborted the transaction");
    if (error->sqlstate[0] == '\0')
        return sql_fail(conn, XA_RBROLLBACK, FAULT_PERMANENT, "%s: %s", what, error->message);
    const struct meaning *meaning = meanings;
    while (strncmp(error->sqlstate, meaning->sqlstate, strlen(meaning->sqlstate)) != 0)
        meaning++;
    sql_fail(conn, meaning->code, meaning->kind, "%s: %s (SQLSTATE %s)%s", what, error->message,
             error->sqlstate, meaning->advice);
    sql_add_detail(conn, meaning->cause, error);
    return meaning->code;
}

/* Ours go as one string, which is cheaper than a pipeline, unless they travel with the application's. */
static struct buffer *next_statement(struct sql_conn *conn)
{
    struct pipeline *pipeline = &conn->pipeline;
    bool follows_work = conn->base.is_pooled && pipeline->work_to > 0;
    if (pipeline->items.count == 0 || pipeline_last(pipeline)->awaited ||
        (conn->request.work != NULL && !follows_work))
        return pipeline_text(conn);
    buffer_add_text(&conn->pipeline.text, ";");
    return &conn->pipeline.text;
}

/*
 * The branch's lock passes to the prepared transaction, so it also shows that an XID is in use. So does the
 * global transaction's, which a branch takes as it ends, and which shows an earlier visit.
 */
static void add_branch_lock(struct sql_conn *conn)
{
    struct buffer *sql = next_statement(conn);
    uint64_t key = sql_transaction_key(conn->request.xid);
    buffer_printf(sql, "SELECT pg_try_advisory_xact_lock(%" PRIu64 ")", sql_branch_key(conn->request.xid));
    if (conn->allows_one_visit)
        buffer_printf(sql,
                      ", pg_try_advisory_lock_shared(%" PRIu64 ") AND pg_advisory_unlock_shared(%" PRIu64 ")",
                      key, key);
}

/*
 * Taking a lock takes a snapshot, after which a service cannot choose its isolation level. So a joinable
 * branch's lock is taken for the session beforehand, and passes to the transaction as that ends.
 */
static void add_session_lock(struct sql_conn *conn)
{
    buffer_printf(next_statement(conn), "BEGIN;SELECT pg_try_advisory_lock(%" PRIu64 ");COMMIT",
                  sql_branch_key(conn->request.xid));
}

static void add_lock_handover(struct sql_conn *conn)
{
    uint64_t key = sql_branch_key(conn->request.xid);
    buffer_printf(next_statement(conn),
                  "SELECT pg_try_advisory_xact_lock(%" PRIu64 "), pg_advisory_unlock(%" PRIu64 ")", key, key);
}

/* An indirect link cannot tell that a branch ran nothing, so there the branch is not refused. */
static void add_transaction_lock(struct sql_conn *conn)
{
    buffer_printf(next_statement(conn),
                  "SELECT current_setting('synchronous_standby_names'), %spg_try_advisory_xact_lock(%" PRIu64
                  ")::int",
                  conn->link->is_indirect ? "" : "1/", sql_transaction_key(conn->request.xid));
}

/* A standby refuses SERIALIZABLE. Nothing is written there, and one snapshot is the most that it offers. */
static enum rm_isolation isolation_of(const struct sql_conn *conn)
{
    enum rm_isolation wanted = conn->request.mode.isolation;
    return wanted == RM_SERIALIZABLE && pg_session(conn)->is_standby ? RM_REPEATABLE_READ : wanted;
}

static void add_begin(struct sql_conn *conn)
{
    const struct rm_request *request = &conn->request;
    if (conn->sharing == RM_JOINABLE)
        add_session_lock(conn);
    struct buffer *sql = next_statement(conn);
    buffer_add_text(sql, request->mode.read_only ? "BEGIN READ ONLY" : "BEGIN");
    if (request->mode.isolation != RM_ISOLATION_DEFAULT)
        buffer_printf(sql, " ISOLATION LEVEL %s", sql_isolation_name(isolation_of(conn)));
    if (conn->link->is_indirect)
        buffer_add_text(next_statement(conn), DECLARE_GUARD);
    else if (request->work == NULL || request->role == WORK_PART)
        buffer_add_text(next_statement(conn), pg_session(conn)->read_only_default
                                                  ? "SET LOCAL default_transaction_read_only=off"
                                                  : "SET LOCAL default_transaction_read_only=on");
    if (conn->base.is_pooled && pg_session(conn)->checks_client)
        buffer_add_text(next_statement(conn), "SET LOCAL client_connection_check_interval=500");
    if (conn->fence_in_doubt || conn->base.is_pooled)
        buffer_printf(next_statement(conn), "SET LOCAL application_name='%s'", pg_session(conn)->fenced_name);
    if (sql_locks_branches(conn) && conn->sharing != RM_JOINABLE)
        add_branch_lock(conn);
    if (conn->link->is_indirect) /* Last, so that an error undoes none of the above. */
        buffer_add_text(next_statement(conn), GUARD_SAVEPOINT);
    else if (request->mode.read_only) /* Take a snapshot, after which it cannot be made writable. */
        buffer_add_text(next_statement(conn), "SELECT");
}

/*
 * With synchronous_commit off a plain COMMIT is not flushed, and with off or local neither it nor a prepare
 * waits for the standby. A level that the application has raised is kept. SET is cheaper than SELECT, so it
 * is used where nothing suggests a raised level.
 */
static void add_safe_levels(struct sql_conn *conn)
{
    struct buffer *sql = next_statement(conn);
    if (pg_session(conn)->settings_touched || conn->has_standby) {
        buffer_add_text(sql, "SELECT ");
        postgresql_add_safe_levels(conn, sql, true);
        return;
    }
    buffer_printf(sql, "SET LOCAL synchronous_commit='%s'", pg_session(conn)->commit_level);
    buffer_add_text(next_statement(conn), "SET LOCAL client_min_messages=warning");
}

/* A prepare is always flushed, so the levels matter only with a standby, which a reload can add. */
static void add_prepare(struct sql_conn *conn)
{
    char gid[XID_TEXT_SIZE];
    xid_to_text(conn->request.xid, gid);
    if (conn->has_standby)
        add_safe_levels(conn);
    if (conn->allows_one_visit && (conn->has_worked || conn->link->is_indirect))
        add_transaction_lock(conn);
    else
        buffer_add_text(next_statement(conn), "SHOW synchronous_standby_names");
    buffer_printf(next_statement(conn), "PREPARE TRANSACTION '%s'", gid);
    if (conn->base.is_pooled)
        pooler_add_hold(conn);
}

/*
 * A request that waits in a pooler's queue has no session that recovery could end, and may run after any
 * scan. So a branch is ended only once the server has answered for its start, which set the fence.
 *
 * The session that finishes a prepared branch cannot assume another role, so the branch is prepared under the
 * login's. Deferred triggers run first, under the application's.
 */
static void add_pooled_ending(struct sql_conn *conn)
{
    if (conn->pipeline.items.count > 0)
        pipeline_last(&conn->pipeline)->awaited = true;
    if (conn->request.step == STEP_PREPARE) {
        buffer_add_text(next_statement(conn), "SET CONSTRAINTS ALL IMMEDIATE");
        buffer_add_text(next_statement(conn), "SET LOCAL role TO DEFAULT");
    }
    pooler_add_server_check(conn, next_statement(conn));
}

static bool closes_guard(const struct sql_conn *conn)
{
    enum rm_step step = conn->request.step;
    return conn->link->is_indirect &&
           (step == STEP_PREPARE || step == STEP_COMMIT_ONE_PHASE || step == STEP_ABORT);
}

static int send_step(struct sql_conn *conn)
{
    const struct rm_request *request = &conn->request;
    if (request->step == STEP_COMMIT || request->step == STEP_ROLLBACK ||
        request->step == STEP_COMMIT_OTHER || request->step == STEP_ROLLBACK_OTHER)
        return postgresql_send_finish(conn);
    pipeline_start(conn);
    if (request->begins)
        add_begin(conn);
    sql_add_work(conn);
    if (request->step == STEP_BEGIN || request->step == STEP_WORK)
        return pipeline_send(conn);

    if (conn->base.is_pooled && request->step != STEP_ABORT)
        add_pooled_ending(conn);
    if (closes_guard(conn))
        buffer_add_text(next_statement(conn), CLOSE_GUARD);
    if (conn->sharing == RM_JOINABLE && request->step != STEP_ABORT)
        add_lock_handover(conn);
    if (request->step == STEP_COMMIT_ONE_PHASE)
        add_safe_levels(conn);
    if (request->step == STEP_PREPARE)
        add_prepare(conn);
    else
        buffer_add_text(next_statement(conn), request->step == STEP_ABORT ? "ROLLBACK" : "COMMIT");
    if (conn->sharing == RM_JOINABLE && request->step == STEP_ABORT)
        add_lock_handover(conn);
    return pipeline_send(conn);
}

/* An error from a statement ahead of the last leaves the transaction open. */
static int close_unless_idle(struct sql_conn *conn, int code)
{
    struct reply unused;
    if (conn->link->inspect(conn, &unused) != LINK_IDLE)
        sql_disconnect(&conn->base);
    return code;
}

static int confirm_ending(struct sql_conn *conn)
{
    bool had_standby = conn->has_standby;
    if (conn->request.step == STEP_PREPARE)
        conn->has_standby = rows_text(&conn->pipeline.rows, 0, 0)[0] != '\0';
    bool unobserved = conn->has_standby && !had_standby;
    /* The write that awaits the standby must commit, which ends the hold on a pooler's session. */
    if (unobserved && conn->base.is_pooled && conn->sharing == RM_PRIVATE &&
        pipeline_query(conn, "end the empty transaction", "COMMIT") != XA_OK)
        return XAER_RMFAIL;
    return postgresql_confirm_wait(conn, unobserved);
}

/* In a failed transaction both statements succeed, with the tag ROLLBACK. So check the tag. */
static int judge_ending(struct sql_conn *conn, const char *tag, const char *failure)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (pooler_has_moved(conn))
        return pooler_leave(conn, XA_RBTRANSIENT);
    if (pooler_hold_failed(conn))
        return sql_lost(conn);
    bool is_checked =
        closes_guard(conn) || conn->base.is_pooled; /* An earlier statement would have failed. */
    if (reply->status == REPLY_OK && (is_checked || strcmp(reply->tag, tag) == 0))
        return confirm_ending(conn);
    return close_unless_idle(conn, explain(conn, failure, reply));
}

static int refuse_start(struct sql_conn *conn)
{
    bool is_duplicate = postgresql_is_false(conn, 0);
    if (pipeline_query(conn, "roll back", "ROLLBACK") != XA_OK)
        return XAER_RMFAIL;
    return is_duplicate ? sql_fail(conn, XAER_DUPID, FAULT_PERMANENT, "a branch with this XID exists already")
                        : sql_refuse_visit(conn, XAER_RMERR);
}

static int judge_prepare(struct sql_conn *conn)
{
    const struct pipeline *pipeline = &conn->pipeline;
    /* A deferred trigger may divide by zero too, but a prepare that fails leaves no transaction open. */
    bool lock_was_taken = conn->allows_one_visit && pipeline->reply.status == REPLY_ERROR &&
                          strcmp(pipeline->reply.sqlstate, DIVISION_BY_ZERO) == 0;
    struct reply unused;
    if (!lock_was_taken || conn->link->inspect(conn, &unused) != LINK_FAILED)
        return judge_ending(conn, "PREPARE TRANSACTION", "prepare failed");
    if (pipeline_query(conn, "roll back", "ROLLBACK") != XA_OK)
        sql_disconnect(&conn->base);
    return sql_refuse_visit(conn, XA_RBPROTO);
}

static bool guard_is_gone(struct sql_conn *conn, const struct reply *error)
{
    if (strcmp(error->sqlstate, "25P02") != 0)
        return strcmp(error->sqlstate, "34000") == 0;
    return pipeline_query(conn, "roll back", "ROLLBACK TO " GUARD_SAVEPOINT) == XAER_RMERR;
}

/* The link cannot tell whether the failure left a transaction open, so one is rolled back in any case. */
static int judge_guarded_failure(struct sql_conn *conn)
{
    struct reply error = conn->pipeline.reply;
    if (guard_is_gone(conn, &error)) {
        sql_disconnect(&conn->base);
        return sql_escaped(conn, XA_HEURMIX);
    }
    if (pipeline_query(conn, "roll back", "ROLLBACK") != XA_OK)
        sql_disconnect(&conn->base);
    if (conn->request.step == STEP_ABORT)
        return XA_OK;
    if (strcmp(error.sqlstate, "25P02") == 0) /* The cause was an earlier error, which we did not see. */
        error.status = REPLY_OK;
    return explain(conn, conn->request.step == STEP_PREPARE ? "prepare failed" : "commit failed", &error);
}

/* An indirect link learns of a local transaction only from BEGIN's warning. Leave it committable. */
static int refuse_outside(struct sql_conn *conn)
{
    if (conn->pipeline.reply.status == REPLY_OK &&
        pipeline_query(conn, "remove the guard", "RELEASE " GUARD_SAVEPOINT ";" CLOSE_GUARD) != XA_OK)
        return XAER_RMFAIL;
    return sql_local_transaction(conn);
}

static int judge(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status == REPLY_LOST)
        return sql_lost(conn);
    if (conn->link->is_indirect && conn->request.begins && strcmp(reply->sqlstate, "25001") == 0)
        return refuse_outside(conn);
    if (closes_guard(conn) && reply->status == REPLY_ERROR)
        return judge_guarded_failure(conn);
    if (reply->status == REPLY_OK && reply->warned)
        line_format(conn->base.warning, sizeof conn->base.warning, "%s", reply->message);

    bool begin_failed = reply->status == REPLY_ERROR && conn->pipeline.failed_at < conn->pipeline.work_from;
    if (conn->request.begins && sql_locks_branches(conn) &&
        (postgresql_is_false(conn, 0) || (conn->allows_one_visit && postgresql_is_false(conn, 1))))
        return refuse_start(conn);
    switch (begin_failed ? STEP_BEGIN : conn->request.step) {
    case STEP_BEGIN:
    case STEP_WORK:
    case STEP_ABORT:
        if (reply->status == REPLY_OK)
            return XA_OK;
        sql_fail(conn, XAER_RMERR, FAULT_PERMANENT, "%s", reply->message);
        sql_add_detail(conn, CAUSE_OTHER, reply);
        sql_disconnect(&conn->base);
        return XAER_RMERR;
    case STEP_PREPARE:
        return judge_prepare(conn);
    case STEP_COMMIT_ONE_PHASE:
        return judge_ending(conn, "COMMIT", "commit failed");
    default:
        return postgresql_judge_finish(conn);
    }
}

const struct dialect postgresql_dialect = {
    .set_up = postgresql_set_up,
    .questions = postgresql_questions,
    .explain = explain,
    .add_statement = postgresql_add_statement,
    .is_stale = postgresql_is_stale,
    .send = send_step,
    .judge = judge,
    .scan = postgresql_scan,
    .fence = postgresql_fence,
    .flush = postgresql_flush,
    .read_waits = postgresql_read_waits,
    .interrupt = postgresql_interrupt,
    .find_holder = postgresql_find_holder,
    .prepare_frees_lock = true,
    .verify_quickly = postgresql_verify_quickly,
};
