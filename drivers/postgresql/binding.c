/* binding.c - the application's statements on PostgreSQL: bound by the protocol, and prepared if reused. */
#include "drivers/postgresql/dialect.h"
#include "drivers/postgresql/parameters.h"
#include "xa/base/words.h"

#include <string.h>

/* Older releases of libpq take a description of more, at over 30,000 bytes, for a broken connection. */
enum { MOST_DESCRIBED = 7498 };

static void prepare(struct sql_conn *conn, struct rm_statement *statement, struct cached *cached)
{
    if (cached->name != 0)
        buffer_printf(pipeline_text(conn), "DEALLOCATE " PREPARED_NAME_FORMAT, cached->name);
    cached->name = ++conn->cache.last_name;
    cached->prepared = true;
    cached->prepared_in = conn->pipeline.number;
    pipeline_add(conn, ITEM_PARSE, statement, cached);
    pipeline_add(conn, ITEM_DESCRIBE, statement, cached);
}

/*
 * A prepared statement keeps the types that were inferred for it. Text that it reads as a date, say, would
 * lose its time in silence once the column had become a timestamp.
 */
static bool converts_text(const struct cached *cached, const struct rm_statement *statement)
{
    const struct rm_value *values = statement->values.items;
    for (size_t i = 0; i < statement->values.count; i++) {
        if (values[i].type == RM_TEXT && (cached->untextual >> LESSER(i, 63) & 1) != 0)
            return true;
    }
    return false;
}

/* A change to its columns fails a prepared query, and only a whole transaction can simply be run again. */
static bool is_safe_to_reuse(const struct sql_conn *conn, const struct cached *cached,
                             const struct rm_statement *statement)
{
    return (conn->request.role == WORK_WHOLE || !cached->returns_rows) && !converts_text(cached, statement);
}

static void add_execution(struct sql_conn *conn, struct rm_statement *statement)
{
    bool seen = false;
    /* A pooler's sessions are shared, so none may keep a statement. */
    struct cached *cached = conn->base.is_pooled || statement->values.count > MOST_DESCRIBED ||
                                    postgresql_is_split(conn, statement)
                                ? NULL
                                : cache_use(&conn->cache, statement, &seen);
    if (cached != NULL && seen && !cached->prepared)
        prepare(conn, statement, cached);
    bool is_prepared = cached != NULL && cached->prepared;
    bool is_fresh = is_prepared && cached->prepared_in == conn->pipeline.number;

    struct item *item = pipeline_add(conn, ITEM_EXECUTE, statement, cached);
    item->gives_result = true;
    item->was_prepared = is_prepared && !is_fresh && is_safe_to_reuse(conn, cached, statement);
    item->name = is_fresh || item->was_prepared ? item->name : 0;
}

static bool is_in_branch(const struct sql_conn *conn)
{
    return conn->request.step != STEP_NONE;
}

/*
 * Outside a branch the change is for the session and in a transaction of its own, since a statement such as
 * VACUUM must be alone in its transaction.
 */
static void set_encoding(struct sql_conn *conn, const char *encoding)
{
    struct pipeline *pipeline = &conn->pipeline;
    bool is_local = is_in_branch(conn);
    if (!is_local && pipeline->items.count > 0)
        pipeline_last(pipeline)->ends_segment = true;
    pipeline_add(conn, ITEM_TEXT, NULL, NULL)->ends_segment = !is_local;
    buffer_printf(&pipeline->text, "SET %s client_encoding='%s'", is_local ? "LOCAL" : "SESSION", encoding);
}

static bool starts_with(const struct rm_statement *statement, const char *verb)
{
    struct words sql = words_of(statement->sql, &postgresql_lexical);
    return words_take(&sql, verb);
}

/*
 * Outside a branch, a pooler's session has the fence only if the statement's own transaction sets it. Other
 * statements than these may have to be alone in theirs.
 */
static void fence_lone_statement(struct sql_conn *conn, const struct rm_statement *statement)
{
    static const char *const verbs[] = {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "WITH"};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        struct words sql = words_of(statement->sql, &postgresql_lexical);
        if (words_take(&sql, verbs[i]))
            buffer_printf(pipeline_text(conn), "SELECT set_config('application_name', '%s', true)",
                          pg_session(conn)->fenced_name);
    }
}

/* The work's text and rows are UTF-8, while the handle keeps the encoding that the application knows. */
void postgresql_add_statement(struct sql_conn *conn, struct rm_statement *statement)
{
    const struct array *all = &conn->request.work->statements;
    struct rm_statement *const *statements = all->items;
    bool converts = pg_session(conn)->other_encoding[0] != '\0';
    bool is_last = statement == statements[all->count - 1];
    if (converts && statement == statements[0])
        set_encoding(conn, "UTF8");
    if (conn->base.is_pooled && !is_in_branch(conn) && statement == statements[0])
        fence_lone_statement(conn, statement);
    /* Rolling back to a savepoint brings back the encoding that it was set under. */
    bool keeps_encoding = converts && is_in_branch(conn) && starts_with(statement, "SAVEPOINT");
    if (keeps_encoding)
        set_encoding(conn, pg_session(conn)->other_encoding);
    /* The role is put back, since deferred triggers must run under it. */
    bool leaves_role = statement->as_login && pg_session(conn)->settings_touched;
    if (leaves_role)
        buffer_add_text(pipeline_text(conn), "SELECT set_config('troth.role', current_setting('role'), true),"
                                             " set_config('role', NULL, true)");
    add_execution(conn, statement);
    if (leaves_role)
        buffer_add_text(pipeline_text(conn),
                        "SELECT set_config('role', current_setting('troth.role'), true)");
    if (keeps_encoding || (converts && starts_with(statement, "ROLLBACK")))
        set_encoding(conn, "UTF8");
    if (is_last && !is_in_branch(conn) && (conn->has_standby || conn->base.is_pooled)) {
        buffer_add_text(pipeline_text(conn), "SELECT ");
        postgresql_add_safe_levels(conn, &conn->pipeline.text, true);
    }
    if (is_last && converts && (!is_in_branch(conn) || conn->request.role == WORK_PART))
        set_encoding(conn, pg_session(conn)->other_encoding);
}

bool postgresql_is_stale(struct sql_conn *conn, const struct item *failed)
{
    const char *sqlstate = conn->pipeline.reply.sqlstate;
    /* A function can change the role unseen. From now on this connection allows for that. */
    if (failed->statement != NULL && failed->statement->as_login && strcmp(sqlstate, "42501") == 0) {
        bool was_touched = pg_session(conn)->settings_touched;
        pg_session(conn)->settings_touched = true;
        return !was_touched;
    }
    if (failed->statement != NULL && !failed->was_prepared)
        return postgresql_try_splitting(conn, failed->statement);
    /* It is gone, its columns have changed, or the types that its parameters were given no longer fit. */
    static const char *const classes[] = {"0A", "22", "26", "42", NULL};
    return sql_state_is_in(sqlstate, classes);
}
