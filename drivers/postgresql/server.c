/*
 * server.c - what the PostgreSQL dialect asks of the server outside any branch: its fitness, its prepared
 * branches, and its sessions.
 *
 * The fence is the session's application_name, which ends in "troth:OWNER.CONNECTION.". Behind a pooler a
 * session has that name only while it serves one of the connection's branches.
 */
#include "drivers/postgresql/dialect.h"

#include "xa/xid.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OLDEST_VERSION = 140000 }; /* The first that reports the guard. */

void postgresql_name_fence(char name[FENCE_NAME_SIZE], struct rm_fence fence)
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
    COLUMN_POOLED,
    COLUMN_HAS_STANDBY,
    COLUMN_COMMIT_LEVEL,
    COLUMN_MARK,
    COLUMN_CLIENT_CHECK = COLUMN_MARK + 4
};

/*
 * Pinning synchronous_commit keeps a one-phase commit durable even if the server's default is, or becomes,
 * off. The connection check makes a session that waits for a lock notice that its client is gone.
 *
 * A pooler invents the process id that it gives at login. Behind one, the settings end with this statement.
 */
/* clang-format off */
static const char set_up_sql[] =
    "SELECT set_config('application_name', ltrim(left(translate(split_part("
    "current_setting('application_name'), 'troth:', 1), chr(39) || chr(92), ''), 28) || ' %s'), pooled),"
    " system_identifier, current_database(), pg_is_in_recovery()::int,"
    " current_setting('max_prepared_transactions'), current_setting('fsync'),"
    " current_setting('server_version_num'), pooled::int, " HAS_STANDBY ","
    " set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), pooled),"
    SERVER_MARK "," WATCH_CLIENT_LOCAL_IF("pooled")
    " FROM pg_control_system(), (SELECT %ld NOT IN (0, pg_backend_pid()) AS pooled) login";
/* clang-format on */

const char postgresql_unfence_sql[] = "SELECT set_config('application_name', "
                                      "rtrim(split_part(current_setting('application_name'), 'troth:', 1)),"
                                      " false)";

/* The processes that join a branch put their prepared statements and settings in its session. */
static bool check_for_reading(struct sql_conn *conn, const struct rows *row)
{
    if (conn->base.is_pooled && conn->sharing == RM_JOINABLE &&
        !sql_unfit(
            conn, FAULT_PERMANENT, "point the URL at the server itself",
            "the connection goes through a pooler, and the joinable switch needs a session of its own"))
        return false;
    return strtol(rows_text(row, 0, COLUMN_VERSION), NULL, 10) >= OLDEST_VERSION ||
           sql_unfit(conn, FAULT_PERMANENT, "use PostgreSQL 14 or later", "the server is too old");
}

static bool check_for_writing(struct sql_conn *conn, const struct rows *row)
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

bool postgresql_set_up(struct sql_conn *conn)
{
    char fence[FENCE_NAME_SIZE];
    postgresql_name_fence(fence, conn->fence);
    if (pipeline_query(conn, "read the server's settings", set_up_sql, fence,
                       pg_session(conn)->greeted_pid) != XA_OK)
        return false;

    const struct rows *row = &conn->pipeline.rows;
    conn->base.is_pooled = strcmp(rows_text(row, 0, COLUMN_POOLED), "1") == 0;
    if (!check_for_reading(conn, row))
        return false;
    /* A standby has its primary's identifier, yet may lag, so its scan must not stand for the primary's. */
    bool standby = strcmp(rows_text(row, 0, COLUMN_STANDBY), "0") != 0;
    conn->base.server = sql_identity(standby ? "postgresql standby" : "postgresql",
                                     rows_text(row, 0, COLUMN_SYSTEM), rows_text(row, 0, COLUMN_DATABASE));
    struct pg_session *session = pg_session(conn);
    (void)snprintf(session->fenced_name, sizeof session->fenced_name, "%s", rows_text(row, 0, COLUMN_NAME));
    (void)snprintf(session->commit_level, sizeof session->commit_level, "%s",
                   rows_text(row, 0, COLUMN_COMMIT_LEVEL));
    line_format(session->server_mark, sizeof session->server_mark, "%s", rows_text(row, 0, COLUMN_MARK));
    session->checks_client = rows_value(row, 0, COLUMN_CLIENT_CHECK, NULL) != NULL;
    conn->has_standby = strcmp(rows_text(row, 0, COLUMN_HAS_STANDBY), "1") == 0;
    session->settings_touched = false;
    session->is_standby = standby;
    return conn->read_only_target || check_for_writing(conn, row);
}

const char postgresql_list_sql[] = "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()";

static bool xid_of_row(XID *xid, const struct rows *rows, size_t row)
{
    return xid_from_text(xid, rows_text(rows, row, 0));
}

/* Another manager acts on a scan with no rm_flush, so the standby must already agree with it. */
int postgresql_scan(struct sql_conn *conn, struct rm_scan *found)
{
    int code = postgresql_ask_same_server(conn, "list prepared transactions", postgresql_list_sql);
    if (code == XA_OK)
        code = sql_add_found(conn, found, xid_of_row);
    if (code != XA_OK || conn->sharing == RM_PRIVATE)
        return code;
    return postgresql_flush(conn, RM_FLUSH_ALL) == XA_OK ? XA_OK : XAER_RMFAIL;
}

/*
 * Ending a session that waits for a synchronous standby would publish a write that the standby lacks. It is
 * the login that may see and end its own sessions, whichever role this one has assumed.
 */
static int find_sessions(struct sql_conn *conn, const char *condition, bool end_them)
{
    char query[640];
    (void)snprintf(query, sizeof query,
                   "SET LOCAL ROLE NONE;"
                   "SELECT pid, (wait_event IS NOT DISTINCT FROM 'SyncRep')::int,"
                   " CASE WHEN %s AND wait_event IS DISTINCT FROM 'SyncRep'"
                   " THEN pg_terminate_backend(pid) END FROM pg_stat_activity"
                   " WHERE %s AND datname = current_database() AND pid <> pg_backend_pid()"
                   " ORDER BY 2 DESC",
                   end_them ? "true" : "false", condition);
    int code = postgresql_ask_same_server(conn, "end a leftover session", query);
    if (code != XA_OK || rows_count(&conn->pipeline.rows) == 0)
        return code;
    bool awaits_standby = strcmp(rows_text(&conn->pipeline.rows, 0, 1), "1") == 0;
    return sql_fail(conn, XA_RETRY, FAULT_TRANSIENT, "its server process %s %s",
                    rows_text(&conn->pipeline.rows, 0, 0),
                    awaits_standby ? "waits for a synchronous standby; start one, or change "
                                     "synchronous_standby_names"
                                   : "has not ended yet");
}

int postgresql_fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them)
{
    char name[FENCE_NAME_SIZE];
    char condition[FENCE_NAME_SIZE + 40];
    postgresql_name_fence(name, wanted);
    (void)snprintf(condition, sizeof condition, "strpos(application_name, '%s') > 0", name);
    return find_sessions(conn, condition, end_them);
}

int postgresql_find_holder(struct sql_conn *conn, uint64_t key, bool end_it)
{
    char condition[192];
    (void)snprintf(condition, sizeof condition,
                   "pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"
                   " AND classid = %" PRIu64 " AND objid = %" PRIu64 ")",
                   key >> 32, key & UINT32_MAX);
    return find_sessions(conn, condition, end_it);
}
