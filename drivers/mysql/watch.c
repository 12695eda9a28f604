/*
 * watch.c - what the application's statements have done to its branch.
 *
 * These servers undo only a statement that fails, and would commit the rest. So the first failure is kept
 * until the application rolls back to a savepoint from before it, or says that it has handled it.
 */
#include "drivers/mysql/connection.h"

#include <errmsg.h>
#include <string.h>

static bool has_failed(const struct watch *watch)
{
    return watch->failure.status != REPLY_OK;
}

static bool counts_errors(const struct my_conn *conn)
{
    return conn->in_branch && !conn->watch.is_troth;
}

void watch_error(struct my_conn *conn)
{
    if (conn != NULL && (conn->awaited == AWAITS_ROWS || conn->handle.net.last_errno != 0))
        conn->awaited = AWAITS_NOTHING;
    if (conn == NULL || conn->handle.net.last_errno == 0)
        return;
    conn->watch.effect = EFFECT_NONE;
    conn->session.may_have_erred = conn->session.checks_unknown = true;
    if (!counts_errors(conn))
        return;
    struct watch *watch = &conn->watch;
    /* Several hooks may see one error. */
    watch->failed_again |=
        has_failed(watch) && (watch->failure_is_past || watch->failure.number != conn->handle.net.last_errno);
    /* The server undoes the whole branch for some errors, and only they say whether to try again. */
    if (!has_failed(watch) || mysql_error_undoes_branch(conn->handle.net.last_errno))
        my_describe_error(&conn->handle, &watch->failure);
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

void watch_unsent(struct my_conn *conn, MYSQL_STMT *statement)
{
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
        watch_unsent(conn, statement);
        statement->last_errno = 0;
        memset(statement->last_error, 0, sizeof statement->last_error);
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
    return array_find(&watch->prepared_effects, &statement, sizeof(void *), sizeof(struct prepared_effect));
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
    if (effect != EFFECT_NONE)
        (void)array_append(&watch->prepared_effects,
                           &(struct prepared_effect){statement, effect, words_name(sql)},
                           sizeof(struct prepared_effect));
}

static void note_execution(struct my_conn *conn, const MYSQL_STMT *statement)
{
    const struct prepared_effect *known = find_prepared(&conn->watch, statement);
    expect_effect(conn, known == NULL ? EFFECT_NONE : known->effect, known == NULL ? 0 : known->name);
    conn->session.may_have_erred |= conn->watch.prepared_a_hider;
}

void watch_command(struct my_conn *conn, enum enum_server_command kind, const char *text, size_t size,
                   MYSQL_STMT *statement)
{
    if (conn == NULL || conn->watch.is_troth)
        return;
    struct words sql = {text, text == NULL ? NULL : text + size, &mysql_lexical};
    watch_error(conn); /* The command is about to clear it. */
    if (counts_errors(conn) && has_failed(&conn->watch) && kind != COM_STMT_CLOSE && kind != COM_STMT_RESET) {
        conn->watch.failure_is_past = true;
        conn->handle.net.last_errno = 0; /* Another hook may run before the library clears it. */
    }
    conn->watch.effect = EFFECT_NONE;
    if (kind == COM_QUERY || kind == COM_STMT_EXECUTE) {
        conn->awaited = AWAITS_REPLY;
        conn->sql.has_worked = true;
        sql_note_progress(&conn->sql);
    }
    if (kind == COM_QUERY) {
        read_statement(conn, sql);
    } else if (kind == COM_STMT_PREPARE) {
        note_prepared(&conn->watch, statement, sql);
    } else if (kind == COM_STMT_CLOSE) {
        watch_unsent(conn, statement);
        forget_prepared(&conn->watch, statement);
    } else if (kind == COM_RESET_CONNECTION || kind == COM_CHANGE_USER) {
        conn->session.checks_unknown = true;
    } else if (kind != COM_STMT_RESET) {
        note_execution(conn, statement);
    }
}

/* A savepoint replaces any of its name. If memory runs out, rolling back to it clears no failure. */
static void note_savepoint(struct watch *watch, uint64_t name)
{
    uint64_t *known = array_find(&watch->savepoints, &name, sizeof name, sizeof name);
    if (known != NULL && has_failed(watch))
        array_remove(&watch->savepoints, known, sizeof *known);
    if (known == NULL && !has_failed(watch))
        (void)array_append(&watch->savepoints, &name, sizeof name);
}

/* A savepoint precedes the failure if we saw it set earlier, or if no statement has run since the failure. */
static bool precedes_failure(const struct watch *watch, uint64_t name)
{
    return !watch->ran_after_failure ||
           array_find(&watch->savepoints, &name, sizeof name, sizeof name) != NULL;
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
        mysql_bulk_note_variable(&conn->sql, (struct words){name, name + name_size, &mysql_lexical},
                                 (struct words){value, value + value_size, &mysql_lexical});
        is_over = mysql_session_track_get_next(handle, SESSION_TRACK_SYSTEM_VARIABLES, &name, &name_size);
    }
}

void watch_reply(struct my_conn *conn)
{
    if (conn == NULL)
        return;
    struct watch *watch = &conn->watch;
    watch->saw_reply = true;
    watch_error(conn);
    if (conn->awaited == AWAITS_REPLY)
        conn->awaited = conn->handle.field_count > 0 ? AWAITS_ROWS : AWAITS_NOTHING;
    if (watch->effect == EFFECT_SAVEPOINT)
        note_savepoint(watch, watch->effect_name);
    else if (watch->effect == EFFECT_ROLLBACK_TO && precedes_failure(watch, watch->effect_name))
        clear_failure(watch);
    watch->effect = EFFECT_NONE;
    if (conn->handle.net.last_errno != 0 || !conn->session.is_mariadb)
        return;
    conn->session.may_have_erred |= conn->handle.warning_count > 0;
    if (conn->handle.field_count == 0 && (conn->handle.server_status & SERVER_SESSION_STATE_CHANGED) != 0)
        read_tracked_variables(conn);
}

void watch_start_branch(struct watch *watch)
{
    clear_failure(watch);
    watch->savepoints.count = 0;
    watch->effect = EFFECT_NONE;
}

const struct reply *watch_failure(struct my_conn *conn)
{
    watch_error(conn);
    collect_unsent(conn);
    return conn->in_branch && has_failed(&conn->watch) ? &conn->watch.failure : NULL;
}

bool watch_clear_failure(struct my_conn *conn)
{
    if (conn == NULL || conn->withheld || client_socket(&conn->handle) < 0)
        return false;
    const struct reply *failure = watch_failure(conn);
    if (conn->in_branch && conn->sql.work_failed)
        return false;
    if (failure != NULL && (conn->watch.failed_again || mysql_error_undoes_branch(failure->number)))
        return false;
    clear_failure(&conn->watch);
    conn->handle.net.last_errno = 0;
    conn->handle.net.last_error[0] = '\0';
    memcpy(conn->handle.net.sqlstate, "00000", sizeof conn->handle.net.sqlstate);
    return true;
}

void watch_release(struct watch *watch)
{
    array_release(&watch->savepoints);
    array_release(&watch->prepared_effects);
    *watch = (struct watch){0};
}
