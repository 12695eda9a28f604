/*
 * server.c - what the MySQL dialect asks of the server outside any branch: its fitness, its prepared
 * branches, and its sessions.
 *
 * The fence is two named locks, since one name serves one session only. "troth:OWNER:SESSION", with the
 * server's own session id, lets all of an owner's sessions be found from the process list.
 * "troth:OWNER.CONNECTION" names one connection, even after a restart has reused its id.
 */
#include "drivers/mysql/dialect.h"

#include "xa/xid.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An SQL expression, which takes the owner. */
#define SESSION_LOCK(id) "CONCAT('troth:%016" PRIx64 ":', " id ")"

/* A query's own LIMIT overrides the session's sql_select_limit, so each one here has one. */
#define MANY_ROWS "100000"

#define HOLDER_OF(lock) \
    "SELECT id FROM (SELECT IS_USED_LOCK('" lock "') AS id) holder WHERE id IS NOT NULL LIMIT 1"

/* It is the first that both detaches a branch at prepare, and keeps one in step with the binary log in a
 * crash. */
enum { OLDEST_MYSQL = 80030 };

/* Not every server has every variable, so they are listed rather than selected. */
static const char settings_sql[] =
    "SHOW VARIABLES WHERE Variable_name IN ('version', 'server_uuid', 'server_uid', 'hostname', 'port',"
    " 'datadir', 'innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog', 'xa_detach_on_prepare',"
    " 'wsrep_on', 'max_allowed_packet') OR Variable_name LIKE 'rpl_semi_sync_%'";

/* SHOW takes no LIMIT, so a low sql_select_limit is lifted for it, and then put back for the application. */
int mysql_show(struct sql_conn *conn, const char *purpose, const char *sql)
{
    if (!my_session(conn)->limits_rows)
        return pipeline_query(conn, purpose, "%s", sql);
    int code =
        pipeline_query(conn, purpose, "SET @troth_limit = @@sql_select_limit, sql_select_limit = " MANY_ROWS);
    if (code != XA_OK || (code = pipeline_query(conn, purpose, "%s", sql)) == XAER_RMFAIL)
        return code;
    struct rows shown = conn->pipeline.rows;
    conn->pipeline.rows = (struct rows){0};
    int restored = pipeline_query(conn, purpose, "SET sql_select_limit = @troth_limit, @troth_limit = NULL");
    rows_release(&conn->pipeline.rows);
    conn->pipeline.rows = shown;
    return restored == XA_OK ? code : restored;
}

static bool read_settings(struct sql_conn *conn)
{
    static const char purpose[] = "read the server's settings";
    *my_session(conn) = (struct my_session){.checks_unknown = true};
    if (pipeline_query(conn, purpose, "SELECT @@sql_select_limit < 100 LIMIT 1") != XA_OK)
        return false;
    my_session(conn)->limits_rows = strcmp(rows_text(&conn->pipeline.rows, 0, 0), "1") == 0;
    return mysql_show(conn, purpose, settings_sql) == XA_OK;
}

static const char *setting(const struct rows *settings, const char *name)
{
    for (size_t row = 0; row < rows_count(settings); row++) {
        if (strcmp(rows_text(settings, row, 0), name) == 0)
            return rows_text(settings, row, 1);
    }
    return "";
}

static bool is_set_to(const struct rows *settings, const char *name, const char *value)
{
    return strcmp(setting(settings, name), value) == 0;
}

static uint64_t identify(const struct rows *settings)
{
    if (!is_set_to(settings, "server_uuid", ""))
        return sql_identity("mysql", setting(settings, "server_uuid"), "");
    if (!is_set_to(settings, "server_uid", ""))
        return sql_identity("mariadb", setting(settings, "server_uid"), setting(settings, "datadir"));
    return sql_identity(setting(settings, "hostname"), setting(settings, "port"),
                        setting(settings, "datadir"));
}

/* As 80030 for "8.0.30-log". */
static unsigned long version_number(const char *text)
{
    char *rest;
    unsigned long number = strtoul(text, &rest, 10);
    for (int part = 0; part < 2; part++)
        number = number * 100 + (*rest == '.' ? strtoul(rest + 1, &rest, 10) : 0);
    return number;
}

static bool check_settings(struct sql_conn *conn, const struct rows *settings)
{
    const char *flush = setting(settings, "innodb_flush_log_at_trx_commit");
    bool is_old = version_number(setting(settings, "version")) < OLDEST_MYSQL ||
                  is_set_to(settings, "xa_detach_on_prepare", "");
    if (!is_mariadb(conn) && is_old &&
        !sql_unfit(conn, FAULT_PERMANENT, "use 8.0.30 or later", "MySQL %s is too old for safe XA",
                   setting(settings, "version")))
        return false;
    if (is_set_to(settings, "wsrep_on", "ON") &&
        !sql_unfit(conn, FAULT_PERMANENT, "use a server outside it",
                   "the server is in a Galera cluster, which does not support XA"))
        return false;
    if (strcmp(flush, "1") != 0 && strcmp(flush, "3") != 0 &&
        !sql_unfit(conn, FAULT_PERMANENT,
                   "run `SET GLOBAL innodb_flush_log_at_trx_commit = 1`, and set it in the server's option "
                   "file too",
                   "innodb_flush_log_at_trx_commit is %s, so a crash could lose a prepared transaction",
                   flush))
        return false;
    /* With a binary log, that is the record of a one-phase commit, and recovery undoes one that it lacks. */
    return !is_set_to(settings, "log_bin", "ON") || is_set_to(settings, "sync_binlog", "1") ||
           sql_unfit(conn, FAULT_PERMANENT,
                     "run `SET GLOBAL sync_binlog = 1`, and set it in the server's option file too",
                     "sync_binlog is %s, so a power cut could undo a commit",
                     setting(settings, "sync_binlog"));
}

static int list_prepared(struct sql_conn *conn)
{
    /* Connector/ODBC expects no rows from a bare XA RECOVER: it shows none, and then falls out of step. */
    if (conn->link->is_indirect && !is_mariadb(conn))
        return sql_fail(conn, XAER_RMERR, FAULT_PERMANENT,
                        "MySQL cannot list its prepared transactions through ODBC, so nothing could be "
                        "recovered after a crash; use a mysql:// URL");
    int code = pipeline_query(conn, "list prepared transactions", "%s",
                              conn->link->is_indirect ? "BEGIN NOT ATOMIC XA RECOVER; END" : "XA RECOVER");
    if (code == XA_OK && conn->pipeline.rows.column_count == 0)
        return sql_fail(conn, XAER_RMFAIL, FAULT_PERMANENT, "XA RECOVER gave no list, not even an empty one");
    if (code == XAER_RMERR && conn->pipeline.reply.number == XA_RECOVER_FAILED)
        return sql_fail(conn, code, FAULT_PERMANENT,
                        "this user may not run XA RECOVER, so nothing could be recovered after a crash; run "
                        "`GRANT XA_RECOVER_ADMIN ON *.* TO` the user");
    return code;
}

/*
 * MySQL is safe to finish from another connection only when it detaches at prepare. That is its default,
 * and setting it takes a privilege that ordinary users lack, so call this only when it is off.
 */
static bool detach_on_prepare(struct sql_conn *conn)
{
    int code = pipeline_query(conn, "set up the session", "SET xa_detach_on_prepare = ON");
    if (code == XAER_RMERR)
        return sql_unfit(
            conn, FAULT_PERMANENT, "run `SET PERSIST xa_detach_on_prepare = ON`",
            "xa_detach_on_prepare is OFF, which makes recovery unsafe, and this user may not change it");
    return code == XA_OK;
}

void mysql_fence_expression(const struct sql_conn *conn, char sql[FENCE_SQL_SIZE])
{
    char name[40];
    (void)snprintf(name, sizeof name, CONNECTION_LOCK, conn->fence.owner, conn->fence.connection);
    (void)snprintf(
        sql, FENCE_SQL_SIZE,
        "IF(IS_FREE_LOCK('%s'), GET_LOCK('%s', 0) + GET_LOCK(" SESSION_LOCK("CONNECTION_ID()") ", 0), 0)",
        name, name, conn->fence.owner);
}

static bool check_recovery(struct sql_conn *conn)
{
    int code = list_prepared(conn);
    if (code != XAER_RMERR || conn->diagnostics == NULL)
        return code == XA_OK;
    sql_tell(conn, DIAGNOSTIC_UNFIT, "privileges", "its prepared transactions cannot be listed",
             conn->base.fault.text);
    return true;
}

bool mysql_server_set_up(struct sql_conn *conn)
{
    const struct rows *settings = &conn->pipeline.rows;
    if (!read_settings(conn))
        return false;
    struct my_session *session = my_session(conn);
    session->is_mariadb = strstr(setting(settings, "version"), "MariaDB") != NULL;
    session->longest_packet = strtoul(setting(settings, "max_allowed_packet"), NULL, 10);
    conn->base.server = identify(settings);
    bool must_prepare = !conn->read_only_target;
    bool must_detach = must_prepare && is_set_to(settings, "xa_detach_on_prepare", "OFF");
    session->has_binlog = must_prepare && is_set_to(settings, "log_bin", "ON");
    if (must_prepare && (!check_settings(conn, settings) || !mysql_set_up_semi_sync(conn, settings)))
        return false;
    if (must_detach && !detach_on_prepare(conn))
        return false;

    char fence[FENCE_SQL_SIZE];
    mysql_fence_expression(conn, fence);
    if (pipeline_query(conn, "set up the session", "SET autocommit = 1, " EVALUATE("%s"), fence) != XA_OK)
        return false;
    conn->read_only_branch = false;
    if (mysql_bulk_start(conn) != XA_OK)
        return false;
    bool may_replicate = session->has_binlog || conn->read_only_target;
    if (conn->diagnostics != NULL &&
        !(mysql_diagnose_waits(conn) && mysql_diagnose_filters(conn, may_replicate)))
        return false;
    if (mysql_uses_markers(conn))
        return mysql_set_up_markers(conn);
    return is_mariadb(conn) || !must_prepare || check_recovery(conn);
}

bool mysql_xid_of_row(XID *xid, const struct rows *rows, size_t row)
{
    size_t size = 0;
    const char *data = rows_value(rows, row, 3, &size);
    size_t gtrid_size = strtoul(rows_text(rows, row, 1), NULL, 10);
    long format = strtol(rows_text(rows, row, 0), NULL, 10);
    return data != NULL && gtrid_size <= size &&
           xid_set(xid, format, data, gtrid_size, data + gtrid_size, size - gtrid_size);
}

/* Uptime counts from the server's start to the statement's, so this stays the same until a restart. */
static int read_run(struct sql_conn *conn, struct rm_scan *found)
{
    int code =
        pipeline_query(conn, "read the server's start time",
                       "SELECT UNIX_TIMESTAMP() - CAST(variable_value AS SIGNED)"
                       " FROM information_schema.global_status WHERE variable_name = 'UPTIME' LIMIT 1");
    found->run = strtoull(rows_text(&conn->pipeline.rows, 0, 0), NULL, 10);
    if (code == XA_OK && found->run == 0)
        return sql_fail(conn, XAER_RMERR, FAULT_PERMANENT, "the server does not report its uptime");
    return code;
}

int mysql_server_scan(struct sql_conn *conn, struct rm_scan *found)
{
    int code = list_prepared(conn);
    if (code == XA_OK)
        code = sql_add_found(conn, found, mysql_xid_of_row);
    return code == XA_OK && is_mariadb(conn) ? read_run(conn, found) : code;
}

/* XA_RETRY if the query whose result was `code` listed any session. */
static int judge_sessions(struct sql_conn *conn, int code, bool end_them)
{
    if (code != XA_OK || rows_count(&conn->pipeline.rows) == 0)
        return code;
    struct rows sessions = conn->pipeline.rows;
    conn->pipeline.rows = (struct rows){0};
    for (size_t row = 0; end_them && code == XA_OK && row < rows_count(&sessions); row++) {
        code = pipeline_query(conn, "end a leftover session", "KILL CONNECTION %llu",
                              strtoull(rows_text(&sessions, row, 0), NULL, 10));
        if (code == XAER_RMERR && conn->pipeline.reply.number == NO_SUCH_SESSION)
            code = XA_OK;
    }
    if (code == XA_OK)
        code = sql_fail(conn, XA_RETRY, FAULT_TRANSIENT, "its server session %s has not ended yet",
                        rows_text(&sessions, 0, 0));
    rows_release(&sessions);
    return code;
}

int mysql_find_holder(struct sql_conn *conn, uint64_t key, bool end_it)
{
    int code = pipeline_query(conn, "look for a leftover session", HOLDER_OF(BRANCH_LOCK), key);
    return judge_sessions(conn, code, end_it);
}

int mysql_server_fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them)
{
    int code;
    if (wanted.connection != 0)
        code = pipeline_query(conn, "look for a leftover session", HOLDER_OF(CONNECTION_LOCK), wanted.owner,
                              wanted.connection);
    else
        code = pipeline_query(conn, "look for leftover sessions",
                              "SELECT id FROM information_schema.processlist WHERE id <> CONNECTION_ID()"
                              " AND IS_USED_LOCK(" SESSION_LOCK("id") ") IS NOT NULL LIMIT " MANY_ROWS,
                              wanted.owner);
    return judge_sessions(conn, code, end_them);
}
