/*
 * semisync.c - with semi-synchronous replication, a step counts only once a replica has acknowledged it.
 *
 * A server whose wait runs out or is killed answers as if it had been acknowledged, and counts the write in
 * its status as one that was not. So a step is acknowledged if that count stood still across it. The count is
 * the whole server's, and if it moved, the step counts only once a later write has been acknowledged.
 */
#include "drivers/mysql/dialect.h"

#include "xa/base/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Semi-synchronous replication can be enabled at any time, so the setting is read again this often. */
enum { SETTING_LIFE_MS = 10000 };

#define CURE "bring a replica back, or disable semi-synchronous replication on the server"

/* MySQL's newer plugin says source where its older one and MariaDB say master. */
static size_t row_of(const struct rows *rows, const char *suffix)
{
    static const char master[] = "rpl_semi_sync_master_";
    static const char source[] = "rpl_semi_sync_source_";
    size_t row = 0;
    for (; row < rows_count(rows); row++) {
        const char *name = rows_text(rows, row, 0);
        bool is_of_primary =
            strncasecmp(name, master, strlen(master)) == 0 || strncasecmp(name, source, strlen(source)) == 0;
        if (is_of_primary && strcmp(name + strlen(master), suffix) == 0)
            break;
    }
    return row;
}

static const char *value_of(const struct rows *rows, const char *suffix)
{
    return rows_text(rows, row_of(rows, suffix), 1);
}

static const char *name_of(const struct rows *rows, const char *suffix)
{
    return rows_text(rows, row_of(rows, suffix), 0);
}

static bool waits_after_sync(const struct rows *settings)
{
    return strcmp(value_of(settings, "wait_point"), "AFTER_SYNC") == 0;
}

/* At its other wait point, MariaDB answers XA PREPARE at once and counts nothing. */
static bool accept_settings(struct sql_conn *conn, const struct rows *settings)
{
    bool is_enabled = my_session(conn)->has_binlog && strcmp(value_of(settings, "enabled"), "ON") == 0;
    if (is_enabled && is_mariadb(conn) && !waits_after_sync(settings) &&
        !sql_unfit(conn, FAULT_PERMANENT,
                   "run `SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC`, and set it in the "
                   "server's option file too",
                   "rpl_semi_sync_master_wait_point is AFTER_COMMIT, so a prepare does not wait for the "
                   "replica, and a failover could lose it"))
        return false;
    my_session(conn)->semi_sync = is_enabled;
    my_session(conn)->semi_sync_read_ms = os_now_ms();
    return true;
}

static int read_settings(struct sql_conn *conn)
{
    int code =
        mysql_show(conn, "read the replication settings", "SHOW GLOBAL VARIABLES LIKE 'rpl_semi_sync_%'");
    return code == XA_OK && !accept_settings(conn, &conn->pipeline.rows) ? XAER_RMERR : code;
}

/* A server that is set not to wait while it has no replica can keep its status on. */
static int read_status(struct sql_conn *conn)
{
    const struct rows *status = &conn->pipeline.rows;
    int code = mysql_show(conn, "read the state of replication", "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_%'");
    if (code != XA_OK)
        return code;
    my_session(conn)->has_replica =
        strcmp(value_of(status, "status"), "ON") == 0 && strtol(value_of(status, "clients"), NULL, 10) > 0;
    my_session(conn)->unacknowledged_count = strtoull(value_of(status, "no_tx"), NULL, 10);
    return XA_OK;
}

/* Fail for lack of a replica, unless the operator has meanwhile disabled semi-synchronous replication. */
static int refuse(struct sql_conn *conn)
{
    int code = read_settings(conn);
    if (code != XA_OK || !my_session(conn)->semi_sync)
        return code;
    return sql_fail(conn, XA_RETRY, FAULT_TRANSIENT,
                    "no semi-synchronous replica acknowledged the write, so a failover could lose it; " CURE);
}

static int check_count(struct sql_conn *conn)
{
    uint64_t count_before = my_session(conn)->unacknowledged_count;
    int code = read_status(conn);
    if (code != XA_OK ||
        (my_session(conn)->has_replica && my_session(conn)->unacknowledged_count == count_before))
        return code;
    return refuse(conn);
}

/*
 * ANALYZE TABLE is logged even if the table does not exist, changes no data, and takes only SELECT and
 * INSERT. A user who has those on single tables alone analyses one of them.
 */
static int write_to_binlog(struct sql_conn *conn)
{
    static const char purpose[] = "write to the binary log by ANALYZE TABLE, which takes SELECT and INSERT";
    int code = pipeline_query(conn, purpose, "ANALYZE TABLE troth_no_such_table");
    if (code != XAER_RMERR)
        return code;
    code = pipeline_query(conn, purpose,
                          "SELECT IFNULL(MIN(" QUOTED_TABLE_NAME "), 'troth_no_such_table')"
                          " FROM information_schema.columns"
                          " WHERE FIND_IN_SET('select', privileges) AND FIND_IN_SET('insert', privileges)");
    if (code != XA_OK)
        return code;
    char table[600];
    (void)snprintf(table, sizeof table, "%s", rows_text(&conn->pipeline.rows, 0, 0));
    return pipeline_query(conn, purpose, "ANALYZE TABLE %s", table);
}

int mysql_require_replica(struct sql_conn *conn)
{
    if (!my_session(conn)->semi_sync || my_session(conn)->has_replica)
        return XA_OK;
    int code = read_status(conn);
    return code != XA_OK || my_session(conn)->has_replica ? code : refuse(conn);
}

int mysql_note_replication(struct sql_conn *conn)
{
    return my_session(conn)->semi_sync ? read_status(conn) : XA_OK;
}

/* After a restart the status is on before anything is acknowledged, so it proves nothing by itself. */
int mysql_await_replica(struct sql_conn *conn)
{
    int code = my_session(conn)->has_binlog ? read_settings(conn) : XA_OK;
    if (code != XA_OK || !my_session(conn)->semi_sync)
        return code;
    code = read_status(conn);
    if (code == XA_OK && my_session(conn)->has_replica)
        code = write_to_binlog(conn);
    return code == XA_OK ? check_count(conn) : code;
}

int mysql_check_prepare_replicated(struct sql_conn *conn)
{
    const struct my_session *session = my_session(conn);
    bool is_due = session->has_binlog && os_now_ms() - session->semi_sync_read_ms >= SETTING_LIFE_MS;
    int code = is_due ? read_settings(conn) : XA_OK;
    return code == XA_OK && session->semi_sync ? check_count(conn) : code;
}

/* A failover could undo an ending that no replica has, so its outcome is as unknown as a lost reply's. */
int mysql_check_replicated(struct sql_conn *conn)
{
    int code = mysql_check_prepare_replicated(conn);
    if (code == XA_RETRY && my_session(conn)->has_replica)
        code = mysql_await_replica(conn);
    return code == XA_OK ? XA_OK : XAER_RMFAIL;
}

static void tell_settings(struct sql_conn *conn, const struct rows *settings)
{
    char text[256];
    if (!is_mariadb(conn) && !waits_after_sync(settings)) {
        line_format(text, sizeof text, "run `SET PERSIST %s = AFTER_SYNC`", name_of(settings, "wait_point"));
        sql_tell(conn, DIAGNOSTIC_RISK, "replication",
                 "the wait point is AFTER_COMMIT, so other sessions can read what a failover then loses",
                 text);
    }
    line_format(text, sizeof text,
                "the server stops waiting for its replica after %s ms (%s), and Troth then counts no write "
                "until one has caught up",
                value_of(settings, "timeout"), name_of(settings, "timeout"));
    sql_tell(conn, DIAGNOSTIC_NOTE, "replication", text,
             "keep a second replica, so that losing one stops nothing");
}

/* Readers, recovery and the operator still need a server that has lost its replica, so it is not refused. */
bool mysql_set_up_semi_sync(struct sql_conn *conn, const struct rows *settings)
{
    static const char cause[] =
        "semi-synchronous replication is enabled, but no replica is acknowledging, so no write can commit";
    if (!accept_settings(conn, settings))
        return false;
    if (my_session(conn)->semi_sync)
        tell_settings(conn, settings);
    if (mysql_note_replication(conn) != XA_OK)
        return false;
    if (my_session(conn)->semi_sync && !my_session(conn)->has_replica) {
        sql_tell(conn, DIAGNOSTIC_UNFIT, "replication", cause, CURE);
        line_format(conn->base.warning, sizeof conn->base.warning, "%s; " CURE, cause);
    }
    return true;
}
