/*
 * hooks.c - sees every command and reply on a handle, through the client library's table of methods.
 *
 * The libraries keep only the last error, and many calls clear it. Neither table is a stable interface, so
 * hooks go in only for a version whose table is known, and login.c tests them at each login.
 */
#include "drivers/mysql/join.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* A result keeps a pointer to the table, and may outlive its connection. So all handles share one. */
static _Atomic(const void *) library_table;
static bool table_is_known;

/* Each of these shows the watch what a method of the library's did, and passes its result on. */
static int after_call(MYSQL *handle, int result)
{
    watch_error(hooked_conn(handle));
    return result;
}

static int after_reply(MYSQL *handle, int result)
{
    watch_reply(hooked_conn(handle));
    return result;
}

#ifdef LIBMARIADB

/* Its non-blocking calls run the same methods on a stack of their own. */
static struct st_mariadb_methods theirs;
static struct st_mariadb_methods ours;
static struct st_mariadb_methods for_stale;

static int command(MYSQL *handle, enum enum_server_command kind, const char *text, size_t size,
                   my_bool skips_reply, void *statement)
{
    my_proxy_command(hooked_conn(handle), kind, text, size, statement, text);
    watch_command(hooked_conn(handle), kind, text, size, statement);
    return after_call(handle, theirs.db_command(handle, kind, text, size, skips_reply, statement));
}

static int read_query_result(MYSQL *handle)
{
    return after_reply(handle, theirs.db_read_query_result(handle));
}

static int read_statement_result(MYSQL *handle)
{
    return after_reply(handle, theirs.db_read_stmt_result(handle));
}

static MYSQL_DATA *read_rows(MYSQL *handle, MYSQL_FIELD *fields, unsigned count)
{
    MYSQL_DATA *rows = theirs.db_read_rows(handle, fields, count);
    watch_error(hooked_conn(handle));
    return rows;
}

static int read_one_row(MYSQL *handle, unsigned count, MYSQL_ROW row, unsigned long *sizes)
{
    return after_call(handle, theirs.db_read_one_row(handle, count, row, sizes));
}

static void skip_rows(MYSQL *handle)
{
    theirs.db_skip_result(handle);
    watch_error(hooked_conn(handle));
}

/* These take the handle first, because losing the connection detaches a statement from it. */
static my_bool read_prepare_result(MYSQL_STMT *statement)
{
    MYSQL *handle = statement->mysql;
    return (my_bool)after_call(handle, theirs.db_read_prepare_response(statement));
}

static int read_statement_rows(MYSQL_STMT *statement)
{
    MYSQL *handle = statement->mysql;
    return after_call(handle, theirs.db_stmt_read_all_rows(statement));
}

static void skip_statement_rows(MYSQL_STMT *statement)
{
    MYSQL *handle = statement->mysql;
    theirs.db_stmt_flush_unbuffered(statement);
    watch_error(hooked_conn(handle));
}

/* Releases differ on the third parameter, even within 3.3. One that lacks it ignores what is passed on. */
typedef int fetch_function(MYSQL_STMT *statement, unsigned char **row, unsigned long *size);
static fetch_function *their_fetch;

static int fetch(MYSQL_STMT *statement, unsigned char **row, unsigned long *size)
{
    MYSQL *handle = statement->mysql;
    return after_call(handle, their_fetch(statement, row, size));
}

static int stale_command(MYSQL *holder, enum enum_server_command kind, const char *text, size_t size,
                         my_bool skips_reply, void *statement)
{
    (void)text, (void)size, (void)skips_reply, (void)statement;
    return watch_refuse_stale(holder, kind) ? -1 : 0;
}

/* The table is in the library's header, which holds for its own series. 3.3 and 3.4 have the same one. */
static bool is_known_version(void)
{
    unsigned long running = mysql_get_client_version() / 100;
    unsigned long built = MARIADB_PACKAGE_VERSION_ID / 100;
    bool running_is_usual = running == 303 || running == 304;
    return running == built || (running_is_usual && (built == 303 || built == 304));
}

static bool make_table(const void *table)
{
    if (!is_known_version())
        return false;
    for_stale = ours = theirs = *(const struct st_mariadb_methods *)table;
    for_stale.db_command = stale_command;
    ours.db_command = command;
    ours.db_read_query_result = read_query_result;
    ours.db_read_stmt_result = read_statement_result;
    ours.db_read_rows = read_rows;
    ours.db_read_one_row = read_one_row;
    ours.db_skip_result = skip_rows;
    ours.db_read_prepare_response = read_prepare_result;
    ours.db_stmt_read_all_rows = read_statement_rows;
    ours.db_stmt_flush_unbuffered = skip_statement_rows;
    memcpy(&their_fetch, &theirs.db_stmt_fetch, sizeof their_fetch);
    memcpy(&ours.db_stmt_fetch, &(fetch_function *){fetch}, sizeof ours.db_stmt_fetch);
    return true;
}

#else

enum { OLDEST_VERSION = 80033, FIRST_UNKNOWN_VERSION = 100000 };

typedef void method(void);

/* The library's own declaration is private. The methods that need no hook are left unnamed. */
struct methods {
    method *connect;
    bool (*read_query_result)(MYSQL *);
    bool (*command)(MYSQL *, enum enum_server_command, const unsigned char *, size_t, const unsigned char *,
                    size_t, bool, MYSQL_STMT *);
    MYSQL_DATA *(*read_rows)(MYSQL *, MYSQL_FIELD *, unsigned);
    method *use_result;
    MYSQL_ROW (*fetch_row)(MYSQL_RES *);
    method *fetch_lengths;
    void (*skip_rows)(MYSQL *, bool);
    method *read_change_user_result;
    method *list_fields;
    bool (*read_prepare_result)(MYSQL *, MYSQL_STMT *);
    int (*execute)(MYSQL_STMT *);
    int (*read_statement_rows)(MYSQL_STMT *);
    int (*fetch)(MYSQL *, char **);
    method *read_statistics;
    bool (*next_result)(MYSQL *);
    int (*read_cursor_rows)(MYSQL_STMT *);
    method *free_rows;
    enum net_async_status (*read_query_result_nonblocking)(MYSQL *);
    enum net_async_status (*command_nonblocking)(MYSQL *, enum enum_server_command, const unsigned char *,
                                                 size_t, const unsigned char *, size_t, bool, MYSQL_STMT *,
                                                 bool *);
    method *read_rows_nonblocking;
    method *skip_rows_nonblocking;
    enum net_async_status (*next_result_nonblocking)(MYSQL *);
    method *read_change_user_result_nonblocking;
};

static struct methods theirs;
static struct methods ours;
static struct methods for_stale;

/*
 * This library detaches the statements from a handle as soon as it loses the connection, and no hook would
 * see them again. So it is not shown them, unless it may reconnect by itself and give their ids to others.
 */
static LIST *hide_statements(MYSQL *handle)
{
    LIST *statements = handle->reconnect ? NULL : handle->stmts;
    if (statements != NULL)
        handle->stmts = NULL;
    return statements;
}

static void show_statements(MYSQL *handle, LIST *statements)
{
    if (statements != NULL)
        handle->stmts = statements;
}

static bool command(MYSQL *handle, enum enum_server_command kind, const unsigned char *header,
                    size_t header_size, const unsigned char *text, size_t size, bool skips_reply,
                    MYSQL_STMT *statement)
{
    my_proxy_command(hooked_conn(handle), kind, (const char *)text, size, statement,
                     header == NULL ? text : header);
    watch_command(hooked_conn(handle), kind, (const char *)text, size, statement);
    LIST *statements = hide_statements(handle);
    bool result = theirs.command(handle, kind, header, header_size, text, size, skips_reply, statement);
    show_statements(handle, statements);
    return after_call(handle, result);
}

static enum net_async_status command_nonblocking(MYSQL *handle, enum enum_server_command kind,
                                                 const unsigned char *header, size_t header_size,
                                                 const unsigned char *text, size_t size, bool skips_reply,
                                                 MYSQL_STMT *statement, bool *failed)
{
    my_proxy_command(hooked_conn(handle), kind, (const char *)text, size, statement,
                     header == NULL ? text : header);
    watch_command(hooked_conn(handle), kind, (const char *)text, size, statement);
    enum net_async_status status = theirs.command_nonblocking(handle, kind, header, header_size, text, size,
                                                              skips_reply, statement, failed);
    watch_error(hooked_conn(handle));
    return status;
}

static bool read_query_result(MYSQL *handle)
{
    LIST *statements = hide_statements(handle);
    bool result = theirs.read_query_result(handle);
    show_statements(handle, statements);
    return after_reply(handle, result);
}

static enum net_async_status read_query_result_nonblocking(MYSQL *handle)
{
    enum net_async_status status = theirs.read_query_result_nonblocking(handle);
    if (status != NET_ASYNC_NOT_READY)
        watch_reply(hooked_conn(handle));
    return status;
}

static MYSQL_DATA *read_rows(MYSQL *handle, MYSQL_FIELD *fields, unsigned count)
{
    MYSQL_DATA *rows = theirs.read_rows(handle, fields, count);
    watch_error(hooked_conn(handle));
    return rows;
}

static void skip_rows(MYSQL *handle, bool all_results)
{
    theirs.skip_rows(handle, all_results);
    watch_error(hooked_conn(handle));
}

static bool read_prepare_result(MYSQL *handle, MYSQL_STMT *statement)
{
    return after_call(handle, theirs.read_prepare_result(handle, statement));
}

static int fetch(MYSQL *handle, char **row)
{
    return after_call(handle, theirs.fetch(handle, row));
}

/* These take the handle first, because the call may detach the result or the statement from it. */
static MYSQL_ROW fetch_row(MYSQL_RES *result)
{
    MYSQL *handle = result->handle;
    MYSQL_ROW row = theirs.fetch_row(result);
    watch_error(hooked_conn(handle));
    return row;
}

static int execute(MYSQL_STMT *statement)
{
    MYSQL *handle = statement->mysql;
    my_proxy_command(hooked_conn(handle), COM_STMT_EXECUTE, NULL, 0, statement, NULL);
    watch_command(hooked_conn(handle), COM_STMT_EXECUTE, NULL, 0, statement);
    LIST *statements = hide_statements(handle);
    int result = theirs.execute(statement);
    show_statements(handle, statements);
    watch_unsent(hooked_conn(handle), statement);
    return after_reply(handle, result);
}

static int read_statement_rows(MYSQL_STMT *statement)
{
    MYSQL *handle = statement->mysql;
    return after_call(handle, theirs.read_statement_rows(statement));
}

static bool stale_command(MYSQL *holder, enum enum_server_command kind, const unsigned char *header,
                          size_t header_size, const unsigned char *text, size_t size, bool skips_reply,
                          MYSQL_STMT *statement)
{
    (void)header, (void)header_size, (void)text, (void)size, (void)skips_reply, (void)statement;
    return watch_refuse_stale(holder, kind);
}

static int stale_execute(MYSQL_STMT *statement)
{
    const NET *net = &statement->mysql->net;
    (void)watch_refuse_stale(statement->mysql, COM_STMT_EXECUTE);
    statement->last_errno = net->last_errno;
    memcpy(statement->last_error, net->last_error, sizeof statement->last_error);
    memcpy(statement->sqlstate, net->sqlstate, sizeof statement->sqlstate);
    return 1;
}

/* Three functions stand twice in the known table. That checks the layout without calling through it. */
static bool has_known_layout(void)
{
    return theirs.next_result == theirs.read_query_result &&
           theirs.read_cursor_rows == theirs.read_statement_rows &&
           theirs.next_result_nonblocking == theirs.read_query_result_nonblocking;
}

static bool make_table(const void *table)
{
    if (mysql_get_client_version() < OLDEST_VERSION || mysql_get_client_version() >= FIRST_UNKNOWN_VERSION)
        return false;
    for_stale = ours = theirs = *(const struct methods *)table;
    for_stale.command = stale_command;
    for_stale.execute = stale_execute;
    ours.command = command;
    ours.command_nonblocking = command_nonblocking;
    ours.read_query_result = ours.next_result = read_query_result;
    ours.read_query_result_nonblocking = ours.next_result_nonblocking = read_query_result_nonblocking;
    ours.read_rows = read_rows;
    ours.fetch_row = fetch_row;
    ours.skip_rows = skip_rows;
    ours.read_prepare_result = read_prepare_result;
    ours.execute = execute;
    ours.read_statement_rows = ours.read_cursor_rows = read_statement_rows;
    ours.fetch = fetch;
    return has_known_layout();
}

#endif

static void make_table_once(void)
{
    table_is_known = make_table(library_table);
}

bool hooks_install(struct my_conn *conn)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    MYSQL *handle = &conn->handle;
    atomic_compare_exchange_strong(&library_table, &(const void *){NULL}, handle->methods);
    pthread_once(&once, make_table_once);
    if (!table_is_known || handle->methods != library_table)
        return false;
    handle->methods = (const void *)&ours;
    return true;
}

void hooks_install_for_stale(struct my_conn *conn)
{
    conn->stale.methods = (const void *)&for_stale;
}

struct my_conn *hooked_conn(MYSQL *handle)
{
    if (handle == NULL || (const void *)handle->methods != &ours)
        return NULL;
    return (struct my_conn *)(void *)((char *)handle - offsetof(struct my_conn, handle));
}
