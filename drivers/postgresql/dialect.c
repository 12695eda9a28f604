/*
 * The fence is the session's application_name, which ends in "troth:OWNER.CONNECTION.".
 *
 * The guard is default_transaction_read_only, flipped for the transaction only, on which it has no effect.
 * That takes no snapshot, and the server reports when it flips back, so the link sees for free that a branch
 * ended.
 *
 * An indirect link sees neither that nor command tags. Its guard is a cursor WITH HOLD, whose query is run by
 * COMMIT and then fails. Closing it, in one string with the prepare or commit, succeeds only in the very
 * transaction that declared it, and only while that is sound. A failed transaction refuses to close anything,
 * so there a savepoint tells the branch from a transaction that the application began later.
 */
#include "drivers/postgresql/dialect.h"

#include "xa/xid.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The longest is 32 bytes, which leaves 28 of application_name's 63 for the application's own. */
enum { FENCE_NAME_SIZE = 40 };

enum { OLDEST_VERSION = 140000 }; /* The first that reports the guard. */

#define DECLARE_GUARD "DECLARE troth_guard CURSOR WITH HOLD FOR SELECT 1/(random()*0)::int"
#define CLOSE_GUARD "CLOSE troth_guard"
#define GUARD_SAVEPOINT "SAVEPOINT troth_guard"

static void name_fence(char name[FENCE_NAME_SIZE], struct rm_fence fence)
{
    int length = snprintf(name, FENCE_NAME_SIZE, "troth:%016" PRIx64 ".", fence.owner);
    if (fence.connection != 0)
        (void)snprintf(name + length, FENCE_NAME_SIZE - (size_t)length, "%" PRIx32 ".", fence.connection);
}

enum {
    COLUMN_NAME,
    COLUMN_SYSTEM,
    COLUMN_DATABASE,
    COLUMN_STANDBY,
    COLUMN_SLOTS,
    COLUMN_FSYNC,
    COLUMN_VERSION,
    COLUMN_COMMIT_LEVEL
};

/*
 * Pinning synchronous_commit keeps a one-phase commit durable even if the server's default is, or becomes,
 * off. The connection check makes a session that waits for a lock notice that its client is gone.
 */
/* clang-format off */
static const char set_up_sql[] =
    "SELECT set_config('application_name', ltrim(left(translate(split_part("
    "current_setting('application_name'), 'troth:', 1), chr(39) || chr(92), ''), 28) || ' %s'), false),"
    " system_identifier, current_database(), pg_is_in_recovery()::int,"
    " current_setting('max_prepared_transactions'), current_setting('fsync'),"
    " current_setting('server_version_num'),"
    " set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false),"
    " set_config('tcp_keepalives_idle', '" NUMBER_TEXT(KEEPALIVE_IDLE_S) "', false),"
    " set_config('tcp_keepalives_interval', '" NUMBER_TEXT(KEEPALIVE_INTERVAL_S) "', false),"
    " set_config('tcp_keepalives_count', '" NUMBER_TEXT(KEEPALIVE_COUNT) "', false),"
    " CASE WHEN current_setting('server_version_num')::int >= 140000 AND version() LIKE '%%linux%%'"
    " THEN set_config('client_connection_check_interval', '500', false) END"
    " FROM pg_control_system()";
/* clang-format on */

const char postgresql_unfence_sql[] = "SELECT set_config('application_name', "
                                      "rtrim(split_part(current_setting('application_name'), 'troth:', 1)),"
                                      " false)";

static bool check_server(struct sql_conn *conn, const struct rows *row)
{
    if (strcmp(rows_text(row, 0, COLUMN_STANDBY), "0") != 0 &&
        !sql_unfit(conn, FAULT_TRANSIENT, "point the URL at the primary, or declare read_only = true",
                   "the server is a standby"))
        return false;
    if (strcmp(rows_text(row, 0, COLUMN_SLOTS), "0") == 0 &&
        !sql_unfit(conn, FAULT_PERMANENT,
                   "run `ALTER SYSTEM SET max_prepared_transactions = 100` (as many as max_connections) and "
                   "restart it",
                   "max_prepared_transactions is 0, so the server cannot prepare"))
        return false;
    return strcmp(rows_text(row, 0, COLUMN_FSYNC), "on") == 0 ||
           sql_unfit(conn, FAULT_PERMANENT, "run `ALTER SYSTEM SET fsync = on` and `SELECT pg_reload_conf()`",
                     "fsync is off, so a crash could lose a prepared transaction");
}

static bool set_up(struct sql_conn *conn, int64_t deadline_ms)
{
    char fence[FENCE_NAME_SIZE];
    name_fence(fence, conn->fence);
    if (flight_query(conn, deadline_ms, "read the server's settings", set_up_sql, fence) != XA_OK)
        return false;

    const struct rows *row = &conn->flight.rows;
    if (strtol(rows_text(row, 0, COLUMN_VERSION), NULL, 10) < OLDEST_VERSION &&
        !sql_unfit(conn, FAULT_PERMANENT, "use PostgreSQL 14 or later", "the server is too old"))
        return false;
    /* A standby shares its primary's identifier, yet may lag, so its scan must not stand for the primary's.
     */
    bool standby = strcmp(rows_text(row, 0, COLUMN_STANDBY), "0") != 0;
    conn->base.server = sql_identity(standby ? "postgresql standby" : "postgresql",
                                     rows_text(row, 0, COLUMN_SYSTEM), rows_text(row, 0, COLUMN_DATABASE));
    (void)snprintf(conn->fenced_name, sizeof conn->fenced_name, "%s", rows_text(row, 0, COLUMN_NAME));
    (void)snprintf(conn->commit_level, sizeof conn->commit_level, "%s",
                   rows_text(row, 0, COLUMN_COMMIT_LEVEL));
    conn->settings_touched = false;
    return conn->read_only_target || check_server(conn, row);
}

/* What an error means for the branch that it ended. A two-character state stands for its class. */
static const struct meaning {
    const char *sqlstate;
    int code;
    enum fault_kind kind;
    const char *advice;
} meanings[] = {
    {"40P01", XA_RBDEADLOCK, FAULT_CONFLICT, ""},
    {"40001", XA_RBTRANSIENT, FAULT_CONFLICT, ""},
    {"23", XA_RBINTEGRITY, FAULT_PERMANENT, ""},
    {"55P03", XA_RBTIMEOUT, FAULT_TRANSIENT, ""},
    {"57014", XA_RBTIMEOUT, FAULT_TRANSIENT, ""},
    {"53200", XA_RBTRANSIENT, FAULT_TRANSIENT,
     "; if prepared transactions ran out, run `troth recover` or raise max_prepared_transactions"},
    {"53", XA_RBTRANSIENT, FAULT_TRANSIENT, ""},
    {"", XA_RBROLLBACK, FAULT_PERMANENT, ""},
};

static int explain_as(struct sql_conn *conn, const char *what, const struct reply *error)
{
    if (error->status == REPLY_OK)
        return sql_fail(conn, XA_RBROLLBACK, FAULT_PERMANENT,
                        "a statement failed, which aborted the transaction");
    const struct meaning *meaning = meanings;
    while (strncmp(error->sqlstate, meaning->sqlstate, strlen(meaning->sqlstate)) != 0)
        meaning++;
    return sql_fail(conn, meaning->code, meaning->kind, "%s: %s (SQLSTATE %s)%s", what, error->message,
                    error->sqlstate, meaning->advice);
}

static int explain(struct sql_conn *conn, const struct reply *error)
{
    return explain_as(conn, "a statement failed", error);
}

/* Without statements of the application's, ours go as one string, which is cheaper than a pipeline. */
static struct buffer *next_statement(struct sql_conn *conn)
{
    if (conn->flight.items.count == 0 || conn->request.work != NULL)
        return flight_text(conn);
    buffer_add_text(&conn->flight.text, ";");
    return &conn->flight.text;
}

static void add_begin(struct sql_conn *conn)
{
    const struct rm_request *request = &conn->request;
    struct buffer *sql = next_statement(conn);
    buffer_add_text(sql, request->mode.read_only ? "BEGIN READ ONLY" : "BEGIN");
    if (request->mode.isolation != RM_ISOLATION_DEFAULT)
        buffer_printf(sql, " ISOLATION LEVEL %s", sql_isolation_name(request->mode.isolation));
    if (conn->link->is_indirect)
        buffer_add_text(next_statement(conn), DECLARE_GUARD);
    else if (request->work == NULL || request->role == WORK_PART)
        buffer_add_text(next_statement(conn), conn->read_only_default
                                                  ? "SET LOCAL default_transaction_read_only=off"
                                                  : "SET LOCAL default_transaction_read_only=on");
    if (conn->fence_in_doubt)
        buffer_printf(next_statement(conn), "SET LOCAL application_name='%s'", conn->fenced_name);
    /* The lock passes to the prepared transaction, so it also shows that an XID is in use. */
    if (conn->sharing == RM_DETACHED)
        buffer_printf(next_statement(conn), "SELECT pg_try_advisory_xact_lock(%" PRIu64 ")::int",
                      sql_branch_key(request->xid));
    if (request->mode.read_only && !conn->link->is_indirect)
        buffer_add_text(next_statement(conn),
                        "SELECT"); /* Once it has a snapshot, it cannot be made writable. */
    if (conn->link->is_indirect)   /* Last, so that an error undoes none of the above. */
        buffer_add_text(next_statement(conn), GUARD_SAVEPOINT);
}

/*
 * With synchronous_commit off a plain COMMIT is not flushed, and with off or local neither it nor a prepare
 * waits for the standby. A level that the application has raised is kept. One that it has lowered is put back
 * for the session, since COMMIT PREPARED needs it too and can have nothing sent ahead of it.
 */
static void add_commit_level(struct sql_conn *conn)
{
    if (conn->settings_touched)
        buffer_printf(next_statement(conn),
                      "SELECT set_config('synchronous_commit', '%s', false)"
                      " WHERE current_setting('synchronous_commit') IN ('off', 'local')",
                      conn->commit_level);
    else
        buffer_printf(next_statement(conn), "SET LOCAL synchronous_commit='%s'", conn->commit_level);
}

static void add_with_gid(struct buffer *sql, const char *verb, const XID *xid)
{
    char gid[XID_TEXT_SIZE];
    xid_to_text(xid, gid);
    buffer_printf(sql, "%s '%s'", verb, gid);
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
    flight_start(conn);
    if (request->begins)
        add_begin(conn);
    sql_add_work(conn);
    if (request->step == STEP_BEGIN || request->step == STEP_WORK)
        return flight_send(conn, request->deadline_ms);

    if (closes_guard(conn))
        buffer_add_text(next_statement(conn), CLOSE_GUARD);
    if (request->step == STEP_PREPARE || request->step == STEP_COMMIT_ONE_PHASE)
        add_commit_level(conn);
    struct buffer *sql = next_statement(conn);
    if (request->step == STEP_PREPARE)
        add_with_gid(sql, "PREPARE TRANSACTION", request->xid);
    else if (request->step == STEP_COMMIT_ONE_PHASE)
        buffer_add_text(sql, "COMMIT");
    else if (request->step == STEP_ABORT)
        buffer_add_text(sql, "ROLLBACK");
    else if (request->step == STEP_COMMIT || request->step == STEP_COMMIT_OTHER)
        add_with_gid(sql, "COMMIT PREPARED", request->xid);
    else
        add_with_gid(sql, "ROLLBACK PREPARED", request->xid);
    return flight_send(conn, request->deadline_ms);
}

/* An error from a statement ahead of the last leaves the transaction open. */
static int close_unless_idle(struct sql_conn *conn, int code)
{
    struct reply unused;
    if (conn->link->inspect(conn, &unused) != LINK_IDLE)
        sql_disconnect(&conn->base);
    return code;
}

/* The wait for a synchronous standby was cancelled: a failover would lose this vote or decision. */
static bool is_unreplicated(const struct reply *reply)
{
    return reply->status == REPLY_OK && reply->warned && strstr(reply->message, "replicat") != NULL;
}

/* In a failed transaction both statements succeed, with the tag ROLLBACK. Only the right tag is a yes. */
static int judge_ending(struct sql_conn *conn, const char *tag, const char *failure)
{
    const struct reply *reply = &conn->flight.reply;
    if (is_unreplicated(reply))
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "%s", reply->message);
    if (reply->status == REPLY_OK && (closes_guard(conn) || strcmp(reply->tag, tag) == 0))
        return XA_OK;
    return close_unless_idle(conn, explain_as(conn, failure, reply));
}

static int judge_finishing(struct sql_conn *conn)
{
    const struct reply *reply = &conn->flight.reply;
    if (reply->status == REPLY_OK)
        return XA_OK;
    if (strcmp(reply->sqlstate, "42704") == 0)
        return sql_fail(conn, XAER_NOTA, FAULT_PERMANENT, "the server has no such prepared transaction");
    /* Busy, another role's, or another database's: it is still prepared. */
    bool busy = strcmp(reply->sqlstate, "55000") == 0;
    return sql_fail(conn, XA_RETRY, busy ? FAULT_TRANSIENT : FAULT_PERMANENT, "%s (SQLSTATE %s)",
                    reply->message, reply->sqlstate);
}

static int refuse_duplicate(struct sql_conn *conn)
{
    if (flight_query(conn, conn->request.deadline_ms, "roll back", "ROLLBACK") != XA_OK)
        return XAER_RMFAIL;
    return sql_fail(conn, XAER_DUPID, FAULT_PERMANENT, "a branch with this XID exists already");
}

static bool guard_is_gone(struct sql_conn *conn, const struct reply *error)
{
    if (strcmp(error->sqlstate, "25P02") != 0)
        return strcmp(error->sqlstate, "34000") == 0;
    return flight_query(conn, conn->request.deadline_ms, "roll back", "ROLLBACK TO " GUARD_SAVEPOINT) ==
           XAER_RMERR;
}

/* The link cannot tell whether the failure left a transaction open, so one is rolled back in any case. */
static int judge_guarded_failure(struct sql_conn *conn)
{
    struct reply error = conn->flight.reply;
    if (guard_is_gone(conn, &error)) {
        sql_disconnect(&conn->base);
        return sql_escaped(conn, XA_HEURMIX);
    }
    if (flight_query(conn, conn->request.deadline_ms, "roll back", "ROLLBACK") != XA_OK)
        sql_disconnect(&conn->base);
    if (conn->request.step == STEP_ABORT)
        return XA_OK;
    if (strcmp(error.sqlstate, "25P02") == 0)
        error.status =
            REPLY_OK; /* The error that counts was an earlier one, which only the application saw. */
    return explain_as(conn, conn->request.step == STEP_PREPARE ? "prepare failed" : "commit failed", &error);
}

/* Only BEGIN's complaint shows such a link that a local transaction is open, which must be left able to
 * commit. */
static int refuse_outside(struct sql_conn *conn)
{
    if (conn->flight.reply.status == REPLY_OK &&
        flight_query(conn, conn->request.deadline_ms, "remove the guard",
                     "RELEASE " GUARD_SAVEPOINT ";" CLOSE_GUARD) != XA_OK)
        return XAER_RMFAIL;
    return sql_fail(conn, XAER_OUTSIDE, FAULT_PERMANENT,
                    "a local transaction is open; commit or roll it back first");
}

static int judge(struct sql_conn *conn)
{
    const struct reply *reply = &conn->flight.reply;
    if (reply->status == REPLY_LOST)
        return sql_lost(conn);
    if (conn->link->is_indirect && conn->request.begins && strcmp(reply->sqlstate, "25001") == 0)
        return refuse_outside(conn);
    if (closes_guard(conn) && reply->status == REPLY_ERROR)
        return judge_guarded_failure(conn);
    if (reply->status == REPLY_OK && reply->warned)
        line_format(conn->base.warning, sizeof conn->base.warning, "%s", reply->message);

    bool begin_failed = reply->status == REPLY_ERROR && conn->flight.failed_at < conn->flight.work_from;
    if (conn->request.begins && conn->sharing == RM_DETACHED &&
        strcmp(rows_text(&conn->flight.rows, 0, 0), "0") == 0)
        return refuse_duplicate(conn);
    switch (begin_failed ? STEP_BEGIN : conn->request.step) {
    case STEP_BEGIN:
    case STEP_WORK:
    case STEP_ABORT:
        if (reply->status == REPLY_OK)
            return XA_OK;
        sql_fail(conn, XAER_RMERR, FAULT_PERMANENT, "%s", reply->message);
        sql_disconnect(&conn->base);
        return XAER_RMERR;
    case STEP_PREPARE:
        return judge_ending(conn, "PREPARE TRANSACTION", "prepare failed");
    case STEP_COMMIT_ONE_PHASE:
        return judge_ending(conn, "COMMIT", "commit failed");
    default:
        return judge_finishing(conn);
    }
}

static int scan(struct sql_conn *conn, struct rm_scan *found, int64_t deadline_ms)
{
    int code = flight_query(conn, deadline_ms, "list prepared transactions",
                            "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()");
    for (size_t row = 0; code == XA_OK && row < rows_count(&conn->flight.rows); row++) {
        XID xid;
        if (!xid_from_text(&xid, rows_text(&conn->flight.rows, row, 0)))
            found->unnamed_count++;
        else if (!rm_scan_add(found, &xid))
            code = sql_fail(conn, XAER_RMERR, FAULT_TRANSIENT, "out of memory");
    }
    return code;
}

/* Ending a session that waits for a synchronous standby would publish a write that the standby lacks. */
static int find_sessions(struct sql_conn *conn, const char *condition, bool end_them, int64_t deadline_ms)
{
    int code = flight_query(conn, deadline_ms, "end a leftover session",
                            "SELECT pid, CASE WHEN %s AND wait_event IS DISTINCT FROM 'SyncRep'"
                            " THEN pg_terminate_backend(pid) END FROM pg_stat_activity"
                            " WHERE %s AND datname = current_database() AND pid <> pg_backend_pid()",
                            end_them ? "true" : "false", condition);
    if (code != XA_OK || rows_count(&conn->flight.rows) == 0)
        return code;
    return sql_fail(conn, XA_RETRY, FAULT_TRANSIENT, "its server process %s has not ended yet",
                    rows_text(&conn->flight.rows, 0, 0));
}

static int fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them, int64_t deadline_ms)
{
    char name[FENCE_NAME_SIZE];
    char condition[FENCE_NAME_SIZE + 40];
    name_fence(name, wanted);
    (void)snprintf(condition, sizeof condition, "strpos(application_name, '%s') > 0", name);
    return find_sessions(conn, condition, end_them, deadline_ms);
}

static int find_holder(struct sql_conn *conn, uint64_t key, bool end_it, int64_t deadline_ms)
{
    char condition[192];
    (void)snprintf(condition, sizeof condition,
                   "pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"
                   " AND classid = %" PRIu64 " AND objid = %" PRIu64 ")",
                   key >> 32, key & UINT32_MAX);
    return find_sessions(conn, condition, end_it, deadline_ms);
}

const struct dialect postgresql_dialect = {
    .set_up = set_up,
    .examine = postgresql_examine,
    .explain = explain,
    .add_statement = postgresql_add_statement,
    .may_be_stale = postgresql_may_be_stale,
    .is_unreplicated = is_unreplicated,
    .send = send_step,
    .judge = judge,
    .scan = scan,
    .fence = fence,
    .find_holder = find_holder,
};
