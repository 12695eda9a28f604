/*
 * pooler.c - what the PostgreSQL dialect does differently behind a pooler such as PgBouncer.
 *
 * Invariant: nothing relies on, or stays in, a server session beyond one transaction.
 *
 * A client cannot tell session mode from transaction mode, so both are taken for the second. There each
 * transaction may get another server session, even on another server, and may wait in the pooler's queue for
 * any time, even after its client has died. A pooler may also take the session away at any Sync message that
 * finds it idle, so the pipelines here have only one.
 */
#include "drivers/postgresql/dialect.h"

#include <inttypes.h>
#include <string.h>

#define MOVED "the pooler now leads to another server"

enum { LEAST_FLUSH_MS = 1000 };

/* The cast fails the transaction, with our words in its message. */
void pooler_add_server_check(const struct sql_conn *conn, struct buffer *sql)
{
    buffer_printf(sql,
                  "SELECT ('" MOVED " ' || system_identifier)::int FROM pg_control_system()"
                  " WHERE " SERVER_MARK " <> '%s'",
                  pg_session(conn)->server_mark);
}

bool pooler_has_moved(const struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    return conn->base.is_pooled && reply->status == REPLY_ERROR && strstr(reply->message, MOVED) != NULL;
}

/* The next connection learns the new server's identity, and checks its settings. */
int pooler_leave(struct sql_conn *conn, int code)
{
    sql_disconnect(&conn->base);
    return sql_fail(conn, code, FAULT_TRANSIENT, MOVED "; try again");
}

int postgresql_ask_same_server(struct sql_conn *conn, const char *purpose, const char *query)
{
    if (!conn->base.is_pooled)
        return pipeline_query(conn, purpose, "%s", query);
    struct buffer check = {0};
    pooler_add_server_check(conn, &check);
    int code = check.failed ? sql_no_memory(conn) : pipeline_query(conn, purpose, "%s;%s", check.data, query);
    buffer_release(&check);
    return pooler_has_moved(conn) ? pooler_leave(conn, XAER_RMFAIL) : code;
}

/*
 * Keep the server session until the branch is finished, by opening an empty transaction. Otherwise those who
 * wait for the branch's locks could take the whole pool, and its commit would queue behind them. Another
 * manager may finish the branch from elsewhere, and expects the connection to be free.
 */
void pooler_add_hold(struct sql_conn *conn)
{
    if (conn->sharing == RM_PRIVATE)
        buffer_printf(&conn->pipeline.text, ";BEGIN;SET LOCAL application_name='%s'",
                      pg_session(conn)->fenced_name);
}

bool pooler_hold_failed(const struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    return conn->base.is_pooled && reply->status == REPLY_ERROR &&
           conn->pipeline.failed_at + 1 == conn->pipeline.items.count &&
           (strcmp(reply->tag, "PREPARE TRANSACTION") == 0 || strcmp(reply->tag, "BEGIN") == 0);
}

/* No setting can be overridden for the statement, so a later write waits for the standby, if there is one. */
int pooler_send_finish(struct sql_conn *conn, const char *statement)
{
    struct reply unused;
    pipeline_start(conn);
    if (conn->link->inspect(conn, &unused) == LINK_IN_TRANSACTION && conn->sharing == RM_PRIVATE)
        buffer_add_text(pipeline_text(conn), "COMMIT");
    buffer_add_text(pipeline_text(conn), statement);
    buffer_add_text(pipeline_text(conn), "SHOW synchronous_standby_names");
    return pipeline_send(conn);
}

/*
 * The timeout must be the session's as DO starts. The block first puts the old one back and commits that,
 * which leaves the timer running.
 */
void pooler_add_flush(struct sql_conn *conn, int64_t patience_ms)
{
    pipeline_start(conn);
    buffer_add_text(pipeline_text(conn), "BEGIN");
    pooler_add_server_check(conn, pipeline_text(conn));
    buffer_printf(pipeline_text(conn),
                  "SELECT set_config('troth.saved', current_setting('statement_timeout'), false),"
                  " set_config('statement_timeout', '%" PRId64 "', false)",
                  GREATER(patience_ms, LEAST_FLUSH_MS));
    buffer_add_text(pipeline_text(conn), "COMMIT");
    struct buffer *sql = pipeline_text(conn);
    buffer_add_text(sql, "DO $$BEGIN PERFORM set_config('statement_timeout', current_setting('troth.saved'),"
                         " false); COMMIT; PERFORM pg_logical_emit_message(true, 'troth', ''), ");
    postgresql_add_safe_levels(conn, sql, true);
    buffer_add_text(sql, "; COMMIT; END$$");
}
