/*
 * foreign.c - what the MySQL dialect adds to a branch that another process may finish.
 *
 * MariaDB can answer OK to a second connection's XA COMMIT without committing, if the first is still
 * detaching from the branch. Two things guard against that:
 *
 * - A detached branch is prepared in pseudo_slave_mode, the mode in which a binary log is replayed.
 *   The server then detaches before it answers, so the race needs a prepare that was never answered.
 * - Every branch inserts and deletes a marker row, in a table that therefore stays empty. That row's lock
 *   lasts exactly as long as the branch, even one that XA RECOVER no longer lists.
 */
#include "drivers/mysql/dialect.h"

#include <inttypes.h>
#include <stdio.h>

#define MARKER_TABLE "troth_branch_marks"
#define FIND_MARKER "SELECT 1 FROM %s WHERE id = %" PRIu64 " LOCK IN SHARE MODE NOWAIT"
#define MARKER_COLUMNS "(id BIGINT PRIMARY KEY) ENGINE=InnoDB"

bool mysql_uses_markers(const struct sql_conn *conn)
{
    return is_mariadb(conn) && conn->sharing != RM_PRIVATE;
}

/* Qualify the table with the database's name, since the application may switch to another. */
bool mysql_set_up_markers(struct sql_conn *conn)
{
    if (pipeline_query(conn, "read the database's name", "SELECT REPLACE(DATABASE(), '`', '``')") != XA_OK)
        return false;
    const char *database = rows_text(&conn->pipeline.rows, 0, 0);
    if (database[0] == '\0')
        return fault_set(&conn->base.fault, FAULT_PERMANENT,
                         "the URL names no database; add one, for the table " MARKER_TABLE);
    (void)snprintf(my_session(conn)->marker_table, sizeof my_session(conn)->marker_table,
                   "`%s`." MARKER_TABLE, database);

    int code = pipeline_query(conn, "use the table " MARKER_TABLE, "DELETE FROM %s WHERE 0",
                              my_session(conn)->marker_table);
    if (code == XAER_RMERR && conn->pipeline.reply.number == NO_SUCH_TABLE)
        code = pipeline_query(
            conn, "run `CREATE TABLE " MARKER_TABLE " " MARKER_COLUMNS "`, so have an administrator do it",
            "CREATE TABLE IF NOT EXISTS %s " MARKER_COLUMNS, my_session(conn)->marker_table);
    return code == XA_OK;
}

/*
 * Nothing may run if XA START fails. MariaDB can be told so in one compound statement, which saves a round
 * trip.
 */
void mysql_add_foreign_start(struct sql_conn *conn)
{
    uint64_t key = sql_branch_key(conn->request.xid);
    const char *table = my_session(conn)->marker_table;
    struct buffer *sql = pipeline_text(conn);
    buffer_add_text(sql, is_mariadb(conn) ? "BEGIN NOT ATOMIC XA START " : "XA START ");
    mysql_add_xid(sql, conn->request.xid);
    pipeline_last(&conn->pipeline)->awaited = true;
    if (sql_locks_branches(conn))
        buffer_printf(is_mariadb(conn) ? sql : pipeline_text(conn),
                      "%sSET " EVALUATE("GET_LOCK('" BRANCH_LOCK "', 0)"), is_mariadb(conn) ? "; " : "", key);
    if (is_mariadb(conn))
        buffer_printf(sql,
                      "; INSERT INTO %s VALUES (%" PRIu64 "); DELETE FROM %s WHERE id = %" PRIu64 "; END",
                      table, key, table, key);
}

/* The first statement fails if the lock has a holder, since only one statement's rows are kept. */
int mysql_verify_quickly(struct sql_conn *conn)
{
    if (conn->link->is_indirect)
        return XA_RETRY;
    pipeline_start(conn);
    buffer_printf(pipeline_text(conn), "SET sql_notes = IF(IS_FREE_LOCK('" BRANCH_LOCK "'), @@sql_notes, 2)",
                  sql_branch_key(conn->request.xid));
    buffer_add_text(pipeline_text(conn), "XA RECOVER");
    pipeline_run(conn);
    if (conn->pipeline.reply.status != REPLY_OK)
        return conn->pipeline.reply.status == REPLY_LOST ? sql_lost(conn) : XA_RETRY;
    struct rm_scan listed = {0};
    bool is_listed =
        sql_add_found(conn, &listed, mysql_xid_of_row) == XA_OK && rm_scan_has(&listed, conn->request.xid);
    rm_scan_release(&listed);
    return is_listed ? XA_OK : XA_RETRY;
}

int mysql_release_branch(struct sql_conn *conn, int code)
{
    struct fault cause = conn->base.fault;
    bool switched_mode = is_mariadb(conn) && conn->request.step == STEP_PREPARE;
    if (pipeline_query(conn, "let go of the branch", "SET %s" EVALUATE("RELEASE_LOCK('" BRANCH_LOCK "')"),
                       switched_mode ? "pseudo_slave_mode = 0, " : "",
                       sql_branch_key(conn->request.xid)) != XA_OK)
        sql_disconnect(&conn->base);
    conn->base.fault = cause;
    return code;
}

int mysql_find_marker(struct sql_conn *conn, uint64_t key)
{
    int code = pipeline_query(conn, "read the table " MARKER_TABLE, FIND_MARKER,
                              my_session(conn)->marker_table, key);
    if (code == XAER_RMERR && conn->pipeline.reply.number == LOCK_WAIT_TIMEOUT)
        return XA_RETRY;
    return code == XA_OK ? XA_OK : XAER_RMFAIL;
}

/* It travels behind the commit, and spares mysql_confirm() a round trip if both succeed. */
void mysql_add_confirmation(struct sql_conn *conn)
{
    if (mysql_uses_markers(conn))
        buffer_printf(pipeline_text(conn), FIND_MARKER, my_session(conn)->marker_table,
                      sql_branch_key(conn->request.xid));
}

int mysql_confirm(struct sql_conn *conn, uint64_t key)
{
    bool must_look = mysql_uses_markers(conn) && !my_session(conn)->is_confirmed;
    my_session(conn)->is_confirmed = false;
    int code = must_look ? mysql_find_marker(conn, key) : XA_OK;
    if (code != XA_RETRY)
        return code;
    return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT,
                    "the branch still holds its locks, though the server does not list it; if that lasts, "
                    "MariaDB has lost track of it, and it can be finished once the server is restarted");
}
