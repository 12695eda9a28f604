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
    if (!counts_errors(conn))
        return;
    struct watch *watch = &conn->watch;
    /* Several hooks may see one error. */
    watch->failed_again |=
        has_failed(watch) && (watch->failure_is_past || watch->failure.number != handle->net.last_errno);
    /* The server undoes the whole branch for some errors, and only they say whether to try again. */
    if (!has_failed(watch) || mysql_error_undoes_branch(handle->net.last_errno))
        my_describe_error(handle, &watch->failure);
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
    if (conn == NULL || statement == NULL || !lacked_parameters(statement) || !counts_errors(conn))
        return;
    conn->watch.failed_again |= has_failed(&conn->watch) && statement != conn->watch.unsent;
    conn->watch.unsent = statement;
    if (!has_failed(&conn->watch))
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

void watch_keep_statements(struct my_conn *conn)
{
    MYSQL *handle = &conn->handle;
    if (!conn->initialised || !hooks_are_installed(handle) || handle->stmts == NULL)
        return;
    conn->has_stale = conn->has_stale || mysql_init(&conn->stale) != NULL;
    if (!conn->has_stale)
        return;
    hooks_install_for_stale(&conn->stale);
    while (handle->stmts != NULL) {
        LIST *node = handle->stmts;
        handle->stmts = node->next;
        ((MYSQL_STMT *)node->data)->mysql = &conn->stale;
        node->prev = NULL;
        node->next = conn->stale.stmts;
        if (node->next != NULL)
            node->next->prev = node;
        conn->stale.stmts = node;
    }
}

bool watch_refuse_stale(MYSQL *holder, enum enum_server_command kind)
{
    static const char cause[] = "the statement was prepared before a reconnect; close it, and prepare a new "
                                "one, as an on-connect callback can";
    struct my_conn *conn = (struct my_conn *)(void *)((char *)holder - offsetof(struct my_conn, stale));
    if (kind == COM_STMT_CLOSE)
        return false;
    holder->net.last_errno = CR_SERVER_LOST;
    memcpy(holder->net.last_error, cause, sizeof cause);
    memcpy(holder->net.sqlstate, "HY000", sizeof holder->net.sqlstate);
    conn->watch.failed_again |= counts_errors(conn) && has_failed(&conn->watch);
    if (counts_errors(conn) && !has_failed(&conn->watch)) {
        conn->watch.failure = (struct reply){.status = REPLY_ERROR, .number = UNKNOWN_STATEMENT};
        memcpy(conn->watch.failure.message, cause, sizeof cause);
    }
    return true;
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

static void expect_effect(struct my_conn *conn, enum effect effect, uint64_t name)
{
    struct watch *watch = &conn->watch;
    if (conn->in_branch && effect != EFFECT_NONE) {
        watch->effect = effect;
        watch->effect_name = name;
        collect_unsent(conn);
    }
    if (effect != EFFECT_ROLLBACK_TO)
        watch->ran_after_failure = has_failed(watch);
}

static void read_statement(struct my_conn *conn, struct words sql)
{
    mysql_bulk_note_statement(&conn->sql, sql);
    enum effect effect = effect_of(&sql);
    expect_effect(conn, effect, effect == EFFECT_NONE ? 0 : words_name(sql));
}

static struct prepared_effect *find_prepared(const struct watch *watch, const MYSQL_STMT *statement)
{
    ARRAY_EACH (struct prepared_effect, known, &watch->prepared_effects) {
        if (known->statement == statement)
            return known;
    }
    return NULL;
}

static void forget_prepared(struct watch *watch, const MYSQL_STMT *statement)
{
    struct prepared_effect *known = find_prepared(watch, statement);
    if (known != NULL)
        array_remove(&watch->prepared_effects, known, sizeof *known);
}

static void note_prepared(struct watch *watch, const MYSQL_STMT *statement, struct words sql)
{
    watch->prepared_a_hider |= mysql_may_hide_errors(sql);
    forget_prepared(watch, statement);
    enum effect effect = statement == NULL ? EFFECT_NONE : effect_of(&sql);
    struct prepared_effect *known =
        effect == EFFECT_NONE ? NULL : array_push(&watch->prepared_effects, sizeof *known);
    if (known != NULL)
        *known = (struct prepared_effect){statement, effect, words_name(sql)};
}

static void note_execution(struct my_conn *conn, const MYSQL_STMT *statement)
{
    const struct prepared_effect *known = find_prepared(&conn->watch, statement);
    expect_effect(conn, known == NULL ? EFFECT_NONE : known->effect, known == NULL ? 0 : known->name);
    conn->sql.may_have_erred |= conn->watch.prepared_a_hider;
}

void watch_command(MYSQL *handle, enum enum_server_command kind, const char *text, size_t size,
                   MYSQL_STMT *statement)
{
    struct my_conn *conn = conn_of(handle);
    if (conn == NULL || conn->watch.is_troth)
        return;
    struct words sql = {text, text == NULL ? NULL : text + size};
    watch_error(handle); /* The command is about to clear it. */
    if (counts_errors(conn) && has_failed(&conn->watch) && kind != COM_STMT_CLOSE && kind != COM_STMT_RESET) {
        conn->watch.failure_is_past = true;
        handle->net.last_errno = 0; /* Another hook may run before the library clears it. */
    }
    conn->watch.effect = EFFECT_NONE;
    if (kind == COM_QUERY) {
        read_statement(conn, sql);
    } else if (kind == COM_STMT_PREPARE) {
        note_prepared(&conn->watch, statement, sql);
    } else if (kind == COM_STMT_CLOSE) {
        watch_unsent(handle, statement);
        forget_prepared(&conn->watch, statement);
    } else if (kind == COM_RESET_CONNECTION || kind == COM_CHANGE_USER) {
        conn->sql.checks_unknown = true;
    } else if (kind != COM_STMT_RESET) {
        note_execution(conn, statement);
    }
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

/* One that a batch or a procedure set is not known by name, but none is newer than the last statement. */
static bool precedes_failure(const struct watch *watch, uint64_t name)
{
    return !watch->ran_after_failure || find_savepoint(watch, name) != NULL;
}

static void clear_failure(struct watch *watch)
{
    watch->failure.status = REPLY_OK;
    watch->ran_after_failure = watch->failure_is_past = watch->failed_again = false;
    watch->unsent = NULL;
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
    else if (watch->effect == EFFECT_ROLLBACK_TO && precedes_failure(watch, watch->effect_name))
        clear_failure(watch);
    watch->effect = EFFECT_NONE;
    if (handle->net.last_errno != 0 || !conn->sql.is_mariadb)
        return;
    conn->sql.may_have_erred |= handle->warning_count > 0;
    if (handle->field_count == 0 && (handle->server_status & SERVER_SESSION_STATE_CHANGED) != 0)
        read_tracked_variables(conn);
}

void watch_start_branch(struct watch *watch)
{
    clear_failure(watch);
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
    if (failure != NULL && (conn->watch.failed_again || mysql_error_undoes_branch(failure->number)))
        return false;
    clear_failure(&conn->watch);
    handle->net.last_errno = 0;
    handle->net.last_error[0] = '\0';
    memcpy(handle->net.sqlstate, "00000", sizeof handle->net.sqlstate);
    return true;
}

void watch_release(struct watch *watch)
{
    array_release(&watch->savepoints);
    array_release(&watch->prepared_effects);
    *watch = (struct watch){0};
}
