#include "drivers/mysql/connection.h"

#include "drivers/mysql/dialect.h"

#include <errmsg.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TOO_MANY_CONNECTIONS = 1040,
    SERVER_SHUTDOWN = 1053,
};

/* Left as the count of affected rows, which any statement or reset by the application replaces. */
#define UNTOUCHED (UINT64_MAX - 1)

/* Holds back SIGPIPE on this thread while the library writes, whatever the process does with it. */
struct quiet_pipe {
    bool active;
    sigset_t pipe;
};

static struct quiet_pipe quiet_pipe_start(bool needed)
{
    struct quiet_pipe quiet = {.active = false};
    sigset_t before;
    if (needed) {
        sigemptyset(&quiet.pipe);
        sigaddset(&quiet.pipe, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &quiet.pipe, &before);
        quiet.active = !sigismember(&before, SIGPIPE);
    }
    return quiet;
}

static void quiet_pipe_end(const struct quiet_pipe *quiet, bool may_have_raised)
{
    if (quiet->active && may_have_raised)
        (void)sigtimedwait(&quiet->pipe, NULL, &(struct timespec){0});
    if (quiet->active)
        pthread_sigmask(SIG_UNBLOCK, &quiet->pipe, NULL);
}

static void describe_error(MYSQL *handle, struct reply *reply)
{
    unsigned number = mysql_errno(handle);
    reply->status = mysql_error_loses_connection(number) ? REPLY_LOST : REPLY_ERROR;
    reply->number = number;
    (void)snprintf(reply->sqlstate, sizeof reply->sqlstate, "%s", mysql_sqlstate(handle));
    line_format(reply->message, sizeof reply->message, "%s", mysql_error(handle));
}

static void set_options(MYSQL *handle, const struct address *address, int64_t timeout_ms)
{
    char *const *parts = address->parts;
    unsigned timeout_s = (unsigned)((timeout_ms + 999) / 1000);
    /* Left alone, the library takes "localhost" to mean its socket, whatever the port. */
    unsigned protocol = address_is_socket(address) ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    if (parts[PART_HOST] != NULL || parts[PART_SOCKET] != NULL)
        mysql_options(handle, MYSQL_OPT_PROTOCOL, &protocol);
    if (parts[PART_OPTION_FILE] != NULL)
        mysql_options(handle, MYSQL_READ_DEFAULT_FILE, parts[PART_OPTION_FILE]);
    mysql_options(handle, MYSQL_READ_DEFAULT_GROUP, "troth");
    mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &timeout_s);
    mysql_options(handle, MYSQL_SET_CHARSET_NAME,
                  parts[PART_CHARSET] != NULL ? parts[PART_CHARSET] : "utf8mb4");
    client_set_tls(handle, address);
}

static bool explain_refusal(struct my_conn *conn)
{
    unsigned number = mysql_errno(&conn->handle);
    bool refused = mysql_error_is_the_clients(number)
                       ? number == CR_SSL_CONNECTION_ERROR || number == CR_CANT_READ_CHARSET
                       : number != TOO_MANY_CONNECTIONS && number != SERVER_SHUTDOWN;
    return fault_set(&conn->sql.base.fault, refused ? FAULT_PERMANENT : FAULT_TRANSIENT,
                     "cannot connect: %s (error %u)", mysql_error(&conn->handle), number);
}

/* Leave the handle valid but unconnected. */
static bool renew_handle(struct my_conn *conn)
{
    struct quiet_pipe quiet = quiet_pipe_start(true);
    if (conn->initialised)
        mysql_close(&conn->handle);
    quiet_pipe_end(&quiet, true);
    conn->in_branch = conn->withheld = false;
    conn->initialised = mysql_init(&conn->handle) != NULL;
    return conn->initialised;
}

static bool connect_link(struct sql_conn *sql, int64_t timeout_ms)
{
    struct my_conn *conn = (struct my_conn *)sql;
    struct fault *fault = &sql->base.fault;
    char *const *parts = conn->address.parts;
    if (!client_start(fault) || (!renew_handle(conn) && !fault_no_memory(fault)))
        return false;
    if (parts[PART_OPTION_FILE] != NULL && access(parts[PART_OPTION_FILE], R_OK) != 0) {
        fault_errno(fault, errno, "cannot read the option file %s", parts[PART_OPTION_FILE]);
        fault->kind = FAULT_PERMANENT;
        return false;
    }
    set_options(&conn->handle, &conn->address, timeout_ms);

    struct quiet_pipe quiet = quiet_pipe_start(true);
    bool connected =
        mysql_real_connect(&conn->handle, parts[PART_SOCKET] != NULL ? "localhost" : parts[PART_HOST],
                           parts[PART_USER], parts[PART_PASSWORD], parts[PART_DATABASE], conn->address.port,
                           parts[PART_SOCKET], 0) != NULL;
    quiet_pipe_end(&quiet, !connected);
    if (!connected)
        return explain_refusal(conn);
    if (!client_check_tls(&conn->handle, &conn->address, fault) ||
        !wire_attach(&sql->wire, client_socket(&conn->handle), fault))
        return false;
    client_disable_reconnect(&conn->handle);
    wire_keep_alive(&sql->wire);
    conn->session_id = mysql_thread_id(&conn->handle);
    conn->can_raise_sigpipe = client_can_raise_sigpipe(&conn->handle);
    return true;
}

/* The library refuses every statement while it believes that a result is waiting to be fetched. */
static void withhold(struct sql_conn *sql)
{
    struct my_conn *conn = (struct my_conn *)sql;
    if (conn->withheld || !conn->initialised)
        return;
    conn->withheld = true;
    conn->true_status = conn->handle.status;
    conn->handle.net.last_errno = 0;
    if (conn->true_status == MYSQL_STATUS_READY)
        conn->handle.status = MYSQL_STATUS_USE_RESULT;
}

static enum misuse restore(struct sql_conn *sql)
{
    struct my_conn *conn = (struct my_conn *)sql;
    if (!conn->withheld)
        return MISUSE_NONE;
    conn->withheld = false;
    if (conn->true_status == MYSQL_STATUS_READY)
        conn->handle.status = MYSQL_STATUS_READY;
    return mysql_errno(&conn->handle) == 0 ? MISUSE_NONE : MISUSE_REFUSED;
}

static void disconnect_link(struct sql_conn *sql)
{
    (void)renew_handle((struct my_conn *)sql);
}

static void destroy_link(struct sql_conn *sql)
{
    struct my_conn *conn = (struct my_conn *)sql;
    struct quiet_pipe quiet = quiet_pipe_start(conn->can_raise_sigpipe);
    if (conn->initialised)
        mysql_close(&conn->handle);
    quiet_pipe_end(&quiet, true);
    wire_detach(&sql->wire);
    address_release(&conn->address);
    free(conn);
}

static bool send_text(struct sql_conn *sql, const struct parcel *parcel)
{
    struct my_conn *conn = (struct my_conn *)sql;
    struct quiet_pipe quiet = quiet_pipe_start(conn->can_raise_sigpipe);
    /* One packet for the window wakes the server once. */
    if (parcel->opens_window && !parcel->closes_window)
        wire_cork(&sql->wire, true);
    client_disable_reconnect(&conn->handle);
    bool sent = mysql_send_query(&conn->handle, parcel->text, parcel->size) == 0;
    if (parcel->closes_window && !parcel->opens_window)
        wire_cork(&sql->wire, false);
    quiet_pipe_end(&quiet, !sent);
    return sent;
}

static const char *charset_of(struct sql_conn *sql)
{
    return mysql_character_set_name(&((struct my_conn *)sql)->handle);
}

static bool copy_rows(MYSQL *handle, struct rows *rows)
{
    MYSQL_RES *result = mysql_store_result(handle);
    if (result == NULL)
        return false;
    rows_clear(rows);
    rows->column_count = mysql_num_fields(result);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) != NULL;) {
        const unsigned long *sizes = mysql_fetch_lengths(result);
        for (size_t column = 0; column < rows->column_count; column++)
            rows_add(rows, row[column], sizes[column]);
    }
    mysql_free_result(result);
    return true;
}

/* An UPDATE counts only the rows that it changed, but in every language its message starts with those
 * matched. */
static int64_t first_number_in(const char *message)
{
    return message == NULL ? -1 : strtoll(message + strcspn(message, "0123456789"), NULL, 10);
}

/* A CALL answers several times. The last rows that it returns are kept. */
static bool read_results(MYSQL *handle, struct reply *reply, struct rows *rows)
{
    for (bool read = !mysql_read_query_result(handle); read; read = mysql_next_result(handle) == 0) {
        if (mysql_field_count(handle) > 0 && !copy_rows(handle, rows))
            return false;
        reply->row_count = (int64_t)mysql_affected_rows(handle);
        reply->matched_count = first_number_in(mysql_info(handle));
        if (!mysql_more_results(handle))
            return true;
    }
    return false;
}

static void receive(struct sql_conn *sql, struct reply *reply, struct rows *rows, bool closes_window)
{
    (void)closes_window;
    struct my_conn *conn = (struct my_conn *)sql;
    MYSQL *handle = &conn->handle;
    /* Reading writes too, when TLS reports a broken connection to its peer. */
    struct quiet_pipe quiet = quiet_pipe_start(conn->can_raise_sigpipe);
    bool done = read_results(handle, reply, rows);
    quiet_pipe_end(&quiet, !done);
    reply->status = REPLY_OK;
    reply->number = 0;
    reply->warned = done && mysql_warning_count(handle) > 0;
    if (!done)
        describe_error(handle, reply);
    handle->affected_rows = UNTOUCHED;
}

static void watch(struct sql_conn *sql, bool in_branch)
{
    ((struct my_conn *)sql)->in_branch = in_branch;
}

/* A prepared statement stays with the database that was current when it was prepared. */
static void follow_database(struct my_conn *conn)
{
    const char *database = conn->handle.db == NULL ? "" : conn->handle.db;
    if (strncmp(conn->database, database, sizeof conn->database - 1) == 0)
        return;
    (void)snprintf(conn->database, sizeof conn->database, "%s", database);
    cache_doubt(&conn->sql.cache);
}

static enum link_state inspect(struct sql_conn *sql, struct reply *last_error)
{
    struct my_conn *conn = (struct my_conn *)sql;
    MYSQL *handle = &conn->handle;
    if (mysql_thread_id(handle) != conn->session_id)
        return conn->in_branch ? LINK_ESCAPED : LINK_LOST;
    if (conn->in_branch && mysql_errno(handle) != 0)
        describe_error(handle, last_error);
    if (client_socket(handle) < 0)
        return LINK_LOST;
    if (handle->status != MYSQL_STATUS_READY || mysql_more_results(handle))
        return LINK_BUSY;
    follow_database(conn);
    sql->fence_in_doubt = handle->affected_rows != UNTOUCHED;
    if (!conn->in_branch)
        return LINK_IDLE; /* XA START finds out about a local transaction. */
    return mysql_error_ends_branch(mysql_errno(handle)) ? LINK_FAILED : LINK_IN_TRANSACTION;
}

static void *handle_of(struct sql_conn *sql)
{
    struct my_conn *conn = (struct my_conn *)sql;
    /* The application's own statements on it would otherwise kill the process when a connection breaks. */
    if (conn->can_raise_sigpipe)
        client_allow_ignoring_sigpipe();
    return conn->initialised ? &conn->handle : NULL;
}

static const struct link my_link = {
    .window_items = CLIENT_WINDOW,
    .window_bytes = (size_t)32 * 1024,
    .charset = charset_of,
    .connect = connect_link,
    .disconnect = disconnect_link,
    .destroy = destroy_link,
    .send = send_text,
    .receive = receive,
    .watch = watch,
    .inspect = inspect,
    .handle = handle_of,
    .withhold = withhold,
    .restore = restore,
};

struct rm_conn *my_create(const struct rm_target *target, struct fault *fault)
{
    if (!client_start(fault))
        return NULL;
    struct my_conn *conn = calloc(1, sizeof *conn);
    if (conn == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    sql_init(&conn->sql, &my_link, &mysql_dialect, target);
    if (address_parse(&conn->address, target->url, fault))
        return &conn->sql.base;
    destroy_link(&conn->sql);
    return NULL;
}
