/*
 * shared.c - what the MySQL dialect adds to a branch that another process may finish.
 *
 * MariaDB can answer OK to a second connection's XA COMMIT without committing, if the first is still letting
 * go of the branch. Two things guard against that:
 *
 * - A detached branch is prepared in pseudo_slave_mode, the mode in which a binary log is replayed.
 *   The server then lets go before it answers, so the race needs a prepare that was never answered.
 * - Every branch inserts and deletes a row of its own in a table that therefore stays empty. That row's lock
 *   lasts exactly as long as the branch, even one that XA RECOVER no longer lists.
 */
#include "drivers/mysql/dialect.h"

#include <inttypes.h>
#include <stdio.h>

#define BRANCH_LOCK "troth:%016" PRIx64
#define MARK_TABLE "troth_branch_marks"
#define MARK_COLUMNS "(id BIGINT PRIMARY KEY) ENGINE=InnoDB"

bool mysql_uses_marks(const struct sql_conn *conn)
{
    return conn->is_mariadb && conn->sharing != RM_PRIVATE;
}

/* With the database's name, since the application may switch to another. */
bool mysql_set_up_marks(struct sql_conn *conn, int64_t deadline_ms)
{
    if (pipeline_query(conn, deadline_ms, "read the database's name",
                       "SELECT REPLACE(DATABASE(), '`', '``')") != XA_OK)
        return false;
    const char *database = rows_text(&conn->pipeline.rows, 0, 0);
    if (database[0] == '\0')
        return fault_set(&conn->base.fault, FAULT_PERMANENT,
                         "the URL names no database; add one, for the table " MARK_TABLE);
    (void)snprintf(conn->mark_table, sizeof conn->mark_table, "`%s`." MARK_TABLE, database);

    int code = pipeline_query(conn, deadline_ms, "use the table " MARK_TABLE, "DELETE FROM %s WHERE 0",
                              conn->mark_table);
    if (code == XAER_RMERR && conn->pipeline.reply.number == NO_SUCH_TABLE)
        code = pipeline_query(conn, deadline_ms,
                              "run `CREATE TABLE " MARK_TABLE " " MARK_COLUMNS
                              "`, so have an administrator do it",
                              "CREATE TABLE IF NOT EXISTS %s " MARK_COLUMNS, conn->mark_table);
    return code == XA_OK;
}

void mysql_add_branch_lock(struct sql_conn *conn)
{
    buffer_printf(pipeline_text(conn), "SET " EVALUATE("GET_LOCK('" BRANCH_LOCK "', 0)"),
                  sql_branch_key(conn->request.xid));
}

void mysql_add_mark(struct sql_conn *conn)
{
    uint64_t key = sql_branch_key(conn->request.xid);
    buffer_printf(pipeline_text(conn), "INSERT INTO %s VALUES (%" PRIu64 ")", conn->mark_table, key);
    buffer_printf(pipeline_text(conn), "DELETE FROM %s WHERE id = %" PRIu64, conn->mark_table, key);
}

int mysql_let_go(struct sql_conn *conn, int code)
{
    struct fault cause = conn->base.fault;
    bool switched_mode = conn->is_mariadb && conn->request.step == STEP_PREPARE;
    if (pipeline_query(conn, conn->request.deadline_ms, "let go of the branch",
                       "SET %s" EVALUATE("RELEASE_LOCK('" BRANCH_LOCK "')"),
                       switched_mode ? "pseudo_slave_mode = 0, " : "",
                       sql_branch_key(conn->request.xid)) != XA_OK)
        sql_disconnect(&conn->base);
    conn->base.fault = cause;
    return code;
}

int mysql_find_holder(struct sql_conn *conn, uint64_t key, bool end_it, int64_t deadline_ms)
{
    char name[32];
    (void)snprintf(name, sizeof name, BRANCH_LOCK, key);
    return mysql_find_lock_holder(conn, name, end_it, deadline_ms);
}

int mysql_confirm(struct sql_conn *conn, uint64_t key, int64_t deadline_ms)
{
    if (!mysql_uses_marks(conn))
        return XA_OK;
    int code = pipeline_query(conn, deadline_ms, "confirm the outcome",
                              "SELECT 1 FROM %s WHERE id = %" PRIu64 " LOCK IN SHARE MODE NOWAIT",
                              conn->mark_table, key);
    if (code == XAER_RMERR && conn->pipeline.reply.number == LOCK_WAIT_TIMEOUT)
        return sql_fail(
            conn, XAER_RMFAIL, FAULT_TRANSIENT,
            "the branch still holds its locks, though the server does not list it; if that lasts, "
            "MariaDB has lost track of it, and it can be finished once the server is restarted");
    return code == XA_OK ? XA_OK : XAER_RMFAIL;
}
