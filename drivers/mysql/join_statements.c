/*
 * join_statements.c - follows a proxy's commands, and prepares its statements again on each session.
 *
 * Invariant: a statement's id is valid on the session that the proxy is in, or else is one that no server
 * gives out. So the id of one session never runs another's statement.
 */
#include "drivers/mysql/join.h"

#include <string.h>

#define ABSENT_ID 0xfffffffeUL

#ifdef LIBMARIADB
#define STATE_PREPARED MYSQL_STMT_PREPARED
#else
#define STATE_PREPARED MYSQL_STMT_PREPARE_DONE
#endif

struct known {
    const MYSQL_STMT *statement; /* It may have been freed, so its address is only compared. */
    struct buffer sql;
    uint64_t kept_in; /* The stay whose session still has it, for the sake of its cursor, or 0. */
    unsigned long kept_id;
};

static struct known *find(const struct my_proxy *proxy, const MYSQL_STMT *statement)
{
    return array_find(&proxy->statements, &statement, sizeof(void *), sizeof(struct known));
}

/* A branch's session needs no such care, since one that has kept a statement is closed after its branch. */
static void stop_keeping(struct my_proxy *proxy, struct known *known)
{
    if (known->kept_in == proxy->local_stay)
        (void)array_append(&proxy->unwanted, &known->kept_id, sizeof known->kept_id);
    known->kept_in = 0;
}

static void forget(struct my_proxy *proxy, const MYSQL_STMT *statement)
{
    struct known *known = find(proxy, statement);
    if (known == NULL)
        return;
    stop_keeping(proxy, known);
    buffer_release(&known->sql);
    array_remove(&proxy->statements, known, sizeof *known);
}

void my_statements_forget(struct my_proxy *proxy)
{
    ARRAY_EACH (struct known, known, &proxy->statements)
        buffer_release(&known->sql);
    array_release(&proxy->statements);
    array_release(&proxy->unwanted);
}

static void remember(struct my_proxy *proxy, const MYSQL_STMT *statement, const char *sql, size_t size)
{
    struct known known = {.statement = statement};
    buffer_add(&known.sql, sql, size);
    if (known.sql.failed || !array_append(&proxy->statements, &known, sizeof known))
        buffer_release(&known.sql);
}

/* MariaDB does not describe the columns again at each run, so rows of other types would be misread. */
static bool have_same_columns(const MYSQL_STMT *a, const MYSQL_STMT *b)
{
    bool same = a->field_count == b->field_count;
    for (unsigned i = 0; same && i < a->field_count; i++)
        same = a->fields[i].type == b->fields[i].type &&
               ((a->fields[i].flags ^ b->fields[i].flags) & UNSIGNED_FLAG) == 0;
    return same;
}

/* Preparing the application's own object would drop its bindings, so it takes the id of a new one. */
static unsigned long prepare_again(struct my_proxy *proxy, const MYSQL_STMT *statement,
                                   const struct buffer *sql)
{
    unsigned long id = ABSENT_ID;
    MYSQL_STMT *copy = mysql_stmt_init(&proxy->conn.handle);
    if (copy == NULL)
        return id;
    proxy->conn.watch.is_troth = true;
    if (mysql_stmt_prepare(copy, sql->data, sql->size) == 0 && have_same_columns(statement, copy)) {
        id = copy->stmt_id;
        copy->stmt_id = ABSENT_ID;
    }
    mysql_stmt_close(copy);
    proxy->conn.watch.is_troth = false;
    return id;
}

/* If this fails the id stays absent, and the server refuses the command. */
static void bring_along(struct my_proxy *proxy, MYSQL_STMT *statement, const void *id)
{
    struct known *known = find(proxy, statement);
    if (known == NULL)
        return;
    if (known->kept_in == proxy->stay) {
        statement->stmt_id = known->kept_id;
        known->kept_in = 0;
    } else {
        statement->stmt_id = prepare_again(proxy, statement, &known->sql);
    }
    if (id != NULL) /* The library has built the command in memory of its own, which is writable. */
        number_store((char *)(uintptr_t)id, statement->stmt_id, sizeof(uint32_t)); /* NOLINT */
}

void my_proxy_command(struct my_conn *conn, enum enum_server_command kind, const char *text, size_t size,
                      MYSQL_STMT *statement, const void *id)
{
    if (conn == NULL || !conn->is_proxy || conn->watch.is_troth)
        return;
    struct my_proxy *proxy = (struct my_proxy *)conn;
    struct words head = {text, text == NULL ? NULL : text + size, &mysql_lexical};
    proxy->has_worked = true;
    proxy->has_called |= kind == COM_QUERY && words_take(&head, "CALL");
    proxy->has_changed_session |= (conn->handle.server_status & SERVER_SESSION_STATE_CHANGED) != 0 ||
                                  kind == COM_INIT_DB || kind == COM_SET_OPTION || kind == COM_CHANGE_USER ||
                                  kind == COM_RESET_CONNECTION;
    if (statement == NULL)
        return;
    if (kind == COM_STMT_PREPARE || kind == COM_STMT_CLOSE)
        forget(proxy, statement);
    else if (statement->stmt_id == ABSENT_ID)
        bring_along(proxy, statement, id);
    if (kind == COM_STMT_PREPARE)
        remember(proxy, statement, text, size);
}

/* The server does not reply to this. */
static void close_on_server(MYSQL *handle, unsigned long id)
{
    MYSQL_STMT *stand_in = mysql_stmt_init(handle);
    if (stand_in == NULL)
        return;
    stand_in->stmt_id = id;
    stand_in->state = STATE_PREPARED;
    mysql_stmt_close(stand_in);
}

static bool has_sent_long_data(const MYSQL_STMT *statement)
{
    for (unsigned i = 0; statement->params != NULL && i < statement->param_count; i++) {
        if (statement->params[i].long_data_used)
            return true;
    }
    return false;
}

/* Gives the id that it had. */
static unsigned long take_id(struct my_proxy *proxy, MYSQL_STMT *statement)
{
    unsigned long id = statement->stmt_id;
    if (has_sent_long_data(statement)) /* That data would be missing from the next run. */
        forget(proxy, statement);
    statement->stmt_id = ABSENT_ID;
    statement->send_types_to_server = true;
    return id;
}

static void set_aside(struct my_proxy *proxy, MYSQL_STMT *statement)
{
    unsigned long id = take_id(proxy, statement);
    struct known *known = find(proxy, statement);
    if (known != NULL && (statement->flags & CURSOR_TYPE_READ_ONLY) != 0) {
        stop_keeping(proxy, known);
        known->kept_in = proxy->stay;
        known->kept_id = id;
        proxy->has_changed_session = true;
    } else {
        close_on_server(&proxy->conn.handle, id);
    }
}

void my_statements_leave(struct my_proxy *proxy)
{
    proxy->conn.watch.is_troth = true;
    for (LIST *node = proxy->conn.handle.stmts; node != NULL; node = node->next) {
        MYSQL_STMT *statement = node->data;
        if (statement->state >= STATE_PREPARED && statement->stmt_id != ABSENT_ID)
            set_aside(proxy, statement);
    }
    if (proxy->stay == proxy->local_stay) {
        ARRAY_EACH (const unsigned long, id, &proxy->unwanted)
            close_on_server(&proxy->conn.handle, *id);
        proxy->unwanted.count = 0;
    }
    proxy->conn.watch.is_troth = false;
}

void my_statements_take_back(struct my_proxy *proxy)
{
    proxy->unwanted.count = 0;
    ARRAY_EACH (struct known, known, &proxy->statements)
        known->kept_in = 0;
    my_move_statements(&proxy->conn.stale, &proxy->conn.handle);
    for (LIST *node = proxy->conn.handle.stmts; node != NULL; node = node->next) {
        MYSQL_STMT *statement = node->data;
        if (statement->state >= STATE_PREPARED)
            (void)take_id(proxy, statement);
    }
}
