/*
 * finish.c - finishing a prepared branch on PostgreSQL, and waiting for the synchronous standby.
 *
 * Invariant: a branch is called finished, or unknown, only once the standby has acknowledged that.
 *
 * COMMIT PREPARED must be alone in its transaction, so it runs under the session's settings. Those may skip
 * the wait for the standby, hide the warning that the wait was cut short, or name a role that does not own
 * the branch. So one statement ahead of it saves and overrides them, and one behind it restores them.
 * That is left out where there is neither a standby nor another role.
 */
#include "drivers/postgresql/dialect.h"

#include "xa/base/os.h"
#include "xa/xid.h"

#include <inttypes.h>
#include <string.h>

enum { LONGEST_FLUSH_MS = 5000 };
enum {
    ASKING_ITEMS = 2,
    OVERRIDING_ITEMS = 3
}; /* The lengths of the pipelines that are not one statement. */

#define INSUFFICIENT_PRIVILEGE "42501"
#define UNDEFINED_OBJECT "42704"
#define BUSY "55000"

/* Setting session_authorization resets the role, so it is restored first. */
#define OVERRIDDEN \
    "'{session_authorization,role,client_min_messages,synchronous_commit,statement_timeout}'::text[]"

static const char restore_sql[] =
    "SELECT count(set_config(name, value, false))"
    " FROM unnest(" OVERRIDDEN ", current_setting('troth.saved')::text[]) AS saved(name, value)"
    " WHERE current_setting(name) <> value";

void postgresql_add_safe_levels(const struct sql_conn *conn, struct buffer *sql, bool local)
{
    const char *is_local = local ? "true" : "false";
    buffer_printf(sql,
                  "set_config('client_min_messages', 'warning', %s),"
                  " CASE WHEN current_setting('synchronous_commit') IN ('off', 'local')"
                  " THEN set_config('synchronous_commit', '%s', %s) END",
                  is_local, pg_session(conn)->commit_level, is_local);
}

/* Start a pipeline with the statement that overrides. The caller may add to its select list. */
static struct buffer *override_settings(struct sql_conn *conn)
{
    pipeline_start(conn);
    pipeline_add(conn, ITEM_TEXT, NULL, NULL)->ends_segment = true;
    struct buffer *sql = &conn->pipeline.text;
    buffer_add_text(sql, "SELECT set_config('troth.saved',"
                         " ARRAY(SELECT current_setting(unnest(" OVERRIDDEN ")))::text, false), ");
    postgresql_add_safe_levels(conn, sql, false);
    return sql;
}

/* End that pipeline with `statement`, and the one that restores. */
static void add_and_restore(struct sql_conn *conn, const char *statement)
{
    pipeline_add(conn, ITEM_TEXT, NULL, NULL)->ends_segment = true;
    buffer_add_text(&conn->pipeline.text, statement);
    buffer_add_text(pipeline_text(conn), restore_sql);
}

/*
 * Give the statement's reply, or return XAER_RMFAIL. That closes the connection, so the application never
 * gets it back with our settings.
 */
static int await_restore(struct sql_conn *conn, struct reply *reply)
{
    const struct pipeline *pipeline = &conn->pipeline;
    *reply = pipeline->reply;
    if (reply->status == REPLY_LOST)
        return sql_lost(conn);
    if (reply->status == REPLY_OK || pipeline->items.count < OVERRIDING_ITEMS || conn->base.is_pooled)
        return XA_OK;
    if (pipeline->failed_at != 1)
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "cannot change the session's settings: %s",
                        reply->message);
    /* After an error, the pipeline has either not sent the last statement or dropped its reply. */
    int code = pipeline_query(conn, "restore the session's settings", "%s", restore_sql);
    return code == XA_OK ? XA_OK : XAER_RMFAIL;
}

/*
 * A commit waits for the standby only if its transaction wrote to the log, and a logical message does that
 * with no table or privilege. The commit is inside DO, since statement_timeout does not cover any other: the
 * server process would outlive its client, and each attempt would use up a connection.
 */
static void add_flush(struct sql_conn *conn, int64_t patience_ms)
{
    buffer_printf(override_settings(conn), ", set_config('statement_timeout', '%" PRId64 "', false)",
                  patience_ms);
    add_and_restore(conn, "DO 'BEGIN PERFORM pg_logical_emit_message(true, ''troth'', ''''); COMMIT; END'");
}

static int write_and_wait(struct sql_conn *conn)
{
    int64_t patience_ms = GREATER(1, LESSER((conn->deadline_ms - os_now_ms()) / 2, LONGEST_FLUSH_MS));
    if (conn->base.is_pooled)
        pooler_add_flush(conn, patience_ms);
    else
        add_flush(conn, patience_ms);
    pipeline_run(conn);
    if (pooler_has_moved(conn))
        return pooler_leave(conn, XAER_RMFAIL);

    struct reply reply;
    bool cut_short = conn->pipeline.wait_cut_short;
    if (await_restore(conn, &reply) != XA_OK)
        return XAER_RMFAIL;
    if (reply.status == REPLY_ERROR) /* Behind a pooler, that may have left a transaction open. */
        return sql_fail(conn, conn->base.is_pooled ? XAER_RMFAIL : XA_RETRY, FAULT_TRANSIENT,
                        "cannot wait for the synchronous standby: %s", reply.message);
    return cut_short ? sql_fail(conn, XA_RETRY, FAULT_TRANSIENT, UNACKNOWLEDGED) : XA_OK;
}

int postgresql_flush(struct sql_conn *conn, enum rm_flush scope)
{
    (void)scope; /* Rollbacks are as durable as commits. */
    int code = postgresql_ask_same_server(conn, "read the server's settings", "SELECT " HAS_STANDBY);
    if (code != XA_OK)
        return code == XAER_RMERR ? XA_RETRY : code;
    conn->has_standby = strcmp(rows_text(&conn->pipeline.rows, 0, 0), "1") == 0;
    return conn->has_standby ? write_and_wait(conn) : XA_OK;
}

int postgresql_confirm_wait(struct sql_conn *conn, bool unobserved)
{
    /* An indirect link reports every warning this way, and a deferred trigger may have raised one. */
    if (conn->pipeline.wait_cut_short && !conn->link->is_indirect)
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, UNACKNOWLEDGED);
    if (!conn->pipeline.wait_cut_short && !unobserved)
        return XA_OK;
    return postgresql_flush(conn, RM_FLUSH_ALL) == XA_OK ? XA_OK : XAER_RMFAIL;
}

/* A null value resets a setting. The login could assume the role when it prepared, so it can again. */
static void assume_owner(struct buffer *sql, const char *gid)
{
    buffer_printf(sql,
                  ", set_config('session_authorization', NULL, false),"
                  " (SELECT set_config('role', pg_get_userbyid(ownerid), false) FROM pg_prepared_xact()"
                  " WHERE gid = '%s' AND pg_has_role(session_user, ownerid, 'MEMBER'))",
                  gid);
}

/* Only a connection that prepared or verified the branch has just learnt that there is no standby. Others
 * ask. */
static int send_plainly(struct sql_conn *conn, const char *statement)
{
    bool asks = conn->request.step != STEP_COMMIT && conn->request.step != STEP_ROLLBACK &&
                conn->verified_key != sql_branch_key(conn->request.xid);
    pipeline_start(conn);
    pipeline_add(conn, ITEM_TEXT, NULL, NULL)->ends_segment = asks;
    buffer_add_text(&conn->pipeline.text, statement);
    if (asks)
        buffer_add_text(pipeline_text(conn), "SHOW synchronous_standby_names");
    return pipeline_send(conn);
}

static bool asked_about_standby(const struct sql_conn *conn)
{
    return conn->base.is_pooled || conn->pipeline.items.count == ASKING_ITEMS;
}

/* A standby that has only now been seen may not have been waited for. */
static int confirm_finish(struct sql_conn *conn)
{
    return postgresql_confirm_wait(conn, asked_about_standby(conn) &&
                                             rows_text(&conn->pipeline.rows, 0, 0)[0] != '\0');
}

/*
 * With a standby, a branch is listed before it is acknowledged. The branch's lock shows that it is in this
 * database, which the view pg_prepared_xacts would take several times as long to do.
 */
int postgresql_verify_quickly(struct sql_conn *conn)
{
    char gid[XID_TEXT_SIZE];
    xid_to_text(conn->request.xid, gid);
    int code = pipeline_query(conn, "look for the branch",
                              "SELECT current_setting('synchronous_standby_names'),"
                              " pg_try_advisory_xact_lock_shared(%" PRIu64 ")"
                              " FROM pg_prepared_xact() WHERE gid = '%s'",
                              sql_branch_key(conn->request.xid), gid);
    const struct rows *rows = &conn->pipeline.rows;
    bool is_sure = rows_count(rows) == 1 && rows_text(rows, 0, 0)[0] == '\0' && postgresql_is_false(conn, 1);
    return code == XA_OK && !is_sure ? XA_RETRY : code;
}

int postgresql_send_finish(struct sql_conn *conn)
{
    const struct rm_request *request = &conn->request;
    bool commits = request->step == STEP_COMMIT || request->step == STEP_COMMIT_OTHER;
    char gid[XID_TEXT_SIZE];
    char statement[XID_TEXT_SIZE + 24];
    xid_to_text(request->xid, gid);
    line_format(statement, sizeof statement, "%s PREPARED '%s'", commits ? "COMMIT" : "ROLLBACK", gid);

    if (conn->base.is_pooled)
        return pooler_send_finish(conn, statement);
    if (!conn->has_standby && !pg_session(conn)->assumes_owner)
        return send_plainly(conn, statement);
    struct buffer *sql = override_settings(conn);
    if (pg_session(conn)->assumes_owner)
        assume_owner(sql, gid);
    add_and_restore(conn, statement);
    return pipeline_send(conn);
}

/* An earlier attempt may have finished the branch here, and not yet on the standby. */
static int judge_absence(struct sql_conn *conn)
{
    int code = postgresql_flush(conn, RM_FLUSH_ALL);
    return code == XA_OK ? sql_not_prepared(conn) : code;
}

/* Where a pipeline asks about the standby, that comes last, and the finishing statement just before it. */
static bool failed_elsewhere(const struct sql_conn *conn)
{
    const struct pipeline *pipeline = &conn->pipeline;
    return asked_about_standby(conn) && pipeline->failed_at + ASKING_ITEMS != pipeline->items.count;
}

int postgresql_judge_finish(struct sql_conn *conn)
{
    struct reply reply;
    if (await_restore(conn, &reply) != XA_OK)
        return XAER_RMFAIL;
    if (reply.status == REPLY_OK)
        return confirm_finish(conn);
    if (failed_elsewhere(conn))
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "cannot read the server's settings: %s",
                        reply.message);
    if (strcmp(reply.sqlstate, UNDEFINED_OBJECT) == 0)
        return judge_absence(conn);
    bool is_anothers = strcmp(reply.sqlstate, INSUFFICIENT_PRIVILEGE) == 0;
    if (is_anothers && conn->base.is_pooled)
        return sql_fail(
            conn, XA_RETRY, FAULT_PERMANENT,
            "the branch is another role's, which cannot be assumed behind a pooler; set direct_url");
    if (is_anothers && !pg_session(conn)->assumes_owner) {
        pg_session(conn)->assumes_owner = true;
        return postgresql_send_finish(conn);
    }
    /* Busy, another role's, or another database's: it is still prepared. */
    return sql_fail(conn, XA_RETRY, strcmp(reply.sqlstate, BUSY) == 0 ? FAULT_TRANSIENT : FAULT_PERMANENT,
                    "%s (SQLSTATE %s)%s", reply.message, reply.sqlstate,
                    is_anothers ? "; grant the role that owns it to the user in the url" : "");
}
