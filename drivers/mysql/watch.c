#include "drivers/mysql/watch.h"

#include "drivers/mysql/connection.h"
#include "drivers/mysql/dialect.h"
#include "drivers/mysql/hooks.h"

#include <errmsg.h>
#include <string.h>

static struct my_conn *conn_of(MYSQL *handle)
{
    if (!hooks_are_installed(handle))
        return NULL;
    return (struct my_conn *)(void *)((char *)handle - offsetof(struct my_conn, handle));
}

static bool has_failed(const struct watch *watch)
{
    return watch->failure.status != REPLY_OK;
}

static bool counts_errors(const struct my_conn *conn)
{
    return conn->in_branch && !conn->watch.is_troth;
}

void watch_error(MYSQL *handle)
{
    struct my_conn *conn = conn_of(handle);
    if (conn == NULL || handle->net.last_errno == 0)
        return;
    conn->watch.effect = EFFECT_NONE;
    mysql_bulk_note_failure(&conn->sql);
    /* The server undoes the whole branch for some errors, and only they say whether to try again. */
    if (counts_errors(conn) &&
        (!has_failed(&conn->watch) || mysql_error_undoes_branch(handle->net.last_errno)))
        my_describe_error(handle, &conn->watch.failure);
}

/*
 * This one error stays in the statement, and never reaches the handle. Closing the statement clears its
 * number before any hook runs, but of its message only the first letter.
 */
static bool lacked_parameters(const MYSQL_STMT *statement)
{
    static const char rest[] = "o data supplied for parameters";
    return statement->last_errno == CR_PARAMS_NOT_BOUND ||
           (!statement->bind_param_done && strncmp(statement->last_error + 1, rest, strlen(rest)) == 0);
}

void watch_unsent(MYSQL *handle, MYSQL_STMT *statement)
{
    struct my_conn *conn = conn_of(handle);
    if (conn == NULL || statement == NULL || !lacked_parameters(statement))
        return;
    if (counts_errors(conn) && !has_failed(&conn->watch))
        conn->watch.failure = (struct reply){.status = REPLY_ERROR,
                                             .number = CR_PARAMS_NOT_BOUND,
                                             .message = "it was run before its parameters were bound"};
}

/* The error is cleared as it is counted, since the statement may outlast the branch. */
static void collect_unsent(struct my_conn *conn)
{
    for (LIST *node = conn->handle.stmts; node != NULL; node = node->next) {
        MYSQL_STMT *statement = node->data;
        if (!lacked_parameters(statement))
            continue;
        watch_unsent(&conn->handle, statement);
        statement->last_errno = 0;
        memset(statement->last_error, 0, sizeof statement->last_error);
    }
}

static enum effect effect_of(struct words *sql)
{
    if (words_take(sql, "SAVEPOINT"))
        return EFFECT_SAVEPOINT;
    if (!words_take(sql, "ROLLBACK"))
        return EFFECT_NONE;
    (void)words_take(sql, "WORK");
    if (!words_take(sql, "TO"))
        return EFFECT_NONE;
    (void)words_take(sql, "SAVEPOINT");
    return EFFECT_ROLLBACK_TO;
}

static void read_statement(struct my_conn *conn, struct words sql)
{
    mysql_bulk_note_statement(&conn->sql, sql);
    conn->watch.effect = conn->in_branch ? effect_of(&sql) : EFFECT_NONE;
    if (conn->watch.effect == EFFECT_NONE)
        return;
    conn->watch.effect_name = words_name(sql);
    collect_unsent(conn);
}

void watch_command(MYSQL *handle, enum enum_server_command kind, const char *text, size_t size,
                   MYSQL_STMT *statement)
{
    struct my_conn *conn = conn_of(handle);
    if (conn == NULL || conn->watch.is_troth)
        return;
    struct words sql = {text, text == NULL ? NULL : text + size};
    watch_error(handle); /* The command is about to clear it. */
    conn->watch.effect = EFFECT_NONE;
    if (kind == COM_QUERY)
        read_statement(conn, sql);
    else if (kind == COM_STMT_PREPARE)
        conn->watch.prepared_a_hider |= mysql_may_hide_errors(sql);
    else if (kind == COM_STMT_CLOSE)
        watch_unsent(handle, statement);
    else if (kind == COM_RESET_CONNECTION || kind == COM_CHANGE_USER)
        conn->sql.checks_unknown = true;
    else
        conn->sql.may_have_erred |= conn->watch.prepared_a_hider;
}

static uint64_t *find_savepoint(const struct watch *watch, uint64_t name)
{
    ARRAY_EACH (uint64_t, known, &watch->savepoints) {
        if (*known == name)
            return known;
    }
    return NULL;
}

/* A savepoint replaces any of its name. If memory runs out, rolling back to it clears no failure. */
static void note_savepoint(struct watch *watch, uint64_t name)
{
    uint64_t *known = find_savepoint(watch, name);
    if (known != NULL && has_failed(watch))
        array_remove(&watch->savepoints, known, sizeof *known);
    if (known == NULL && !has_failed(watch) &&
        (known = array_push(&watch->savepoints, sizeof *known)) != NULL)
        *known = name;
}

/* The server lists each tracked variable that the statement set as a name and then a value. */
static void read_tracked_variables(struct my_conn *conn)
{
    MYSQL *handle = &conn->handle;
    const char *name = NULL;
    const char *value = NULL;
    size_t name_size = 0;
    size_t value_size = 0;
    int is_over = mysql_session_track_get_first(handle, SESSION_TRACK_SYSTEM_VARIABLES, &name, &name_size);
    while (!is_over &&
           mysql_session_track_get_next(handle, SESSION_TRACK_SYSTEM_VARIABLES, &value, &value_size) == 0) {
        mysql_bulk_note_variable(&conn->sql, (struct words){name, name + name_size},
                                 (struct words){value, value + value_size});
        is_over = mysql_session_track_get_next(handle, SESSION_TRACK_SYSTEM_VARIABLES, &name, &name_size);
    }
}

void watch_reply(MYSQL *handle)
{
    struct my_conn *conn = conn_of(handle);
    if (conn == NULL)
        return;
    struct watch *watch = &conn->watch;
    watch->saw_reply = true;
    watch_error(handle);
    if (watch->effect == EFFECT_SAVEPOINT)
        note_savepoint(watch, watch->effect_name);
    else if (watch->effect == EFFECT_ROLLBACK_TO && find_savepoint(watch, watch->effect_name) != NULL)
        watch->failure.status = REPLY_OK;
    watch->effect = EFFECT_NONE;
    if (handle->net.last_errno != 0 || !conn->sql.is_mariadb)
        return;
    conn->sql.may_have_erred |= handle->warning_count > 0;
    if (handle->field_count == 0 && (handle->server_status & SERVER_SESSION_STATE_CHANGED) != 0)
        read_tracked_variables(conn);
}

void watch_start_branch(struct watch *watch)
{
    watch->failure.status = REPLY_OK;
    watch->savepoints.count = 0;
    watch->effect = EFFECT_NONE;
}

/* The statement is prepared and closed again, which leaves no trace of its error but what the hooks saw. */
static bool sees_a_failure(struct my_conn *conn)
{
    static const char nonsense[] = "troth tests that it sees errors";
    MYSQL_STMT *statement = mysql_stmt_init(&conn->handle);
    if (statement == NULL)
        return false;
    conn->in_branch = true;
    (void)mysql_stmt_prepare(statement, nonsense, strlen(nonsense));
    mysql_stmt_close(statement);
    conn->in_branch = false;
    return has_failed(&conn->watch);
}

bool watch_attach(struct my_conn *conn)
{
    watch_release(&conn->watch);
    return hooks_install(&conn->handle) && sees_a_failure(conn);
}

const struct reply *watch_failure(struct my_conn *conn)
{
    watch_error(&conn->handle);
    collect_unsent(conn);
    return conn->in_branch && has_failed(&conn->watch) ? &conn->watch.failure : NULL;
}

bool watch_clear_failure(MYSQL *handle)
{
    struct my_conn *conn = conn_of(handle);
    if (conn == NULL || conn->withheld || client_socket(handle) < 0)
        return false;
    const struct reply *failure = watch_failure(conn);
    if (conn->in_branch && conn->sql.work_failed)
        return false;
    if (failure != NULL && mysql_error_undoes_branch(failure->number))
        return false;
    conn->watch.failure.status = REPLY_OK;
    handle->net.last_errno = 0;
    handle->net.last_error[0] = '\0';
    memcpy(handle->net.sqlstate, "00000", sizeof handle->net.sqlstate);
    return true;
}

void watch_release(struct watch *watch)
{
    array_release(&watch->savepoints);
    *watch = (struct watch){0};
}
