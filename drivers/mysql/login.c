/*
 * login.c - connects through a MySQL client.
 *
 * Both libraries read option files last, so those overrule what is set here. What the URL must decide is
 * therefore checked, or set again, once connected.
 */
#include "drivers/mysql/connection.h"

#include "xa/base/os.h"

#include <errmsg.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

void my_close_handle(struct my_conn *conn)
{
    if (!conn->initialised)
        return;
    bool blocked = client_block_sigpipe();
    mysql_close(&conn->handle);
    client_unblock_sigpipe(blocked, true);
}

void my_move_statements(MYSQL *from, MYSQL *to)
{
    while (from->stmts != NULL) {
        LIST *node = from->stmts;
        from->stmts = node->next;
        ((MYSQL_STMT *)node->data)->mysql = to;
        node->prev = NULL;
        node->next = to->stmts;
        if (node->next != NULL)
            node->next->prev = node;
        to->stmts = node;
    }
}

/* Closing the handle would detach its statements, and they would then fail where no hook sees them. */
static void keep_statements(struct my_conn *conn)
{
    MYSQL *handle = &conn->handle;
    if (!conn->initialised || hooked_conn(handle) == NULL || handle->stmts == NULL)
        return;
    conn->has_stale = conn->has_stale || mysql_init(&conn->stale) != NULL;
    if (!conn->has_stale)
        return;
    hooks_install_for_stale(conn);
    my_move_statements(handle, &conn->stale);
}

bool my_renew_handle(struct my_conn *conn)
{
    keep_statements(conn);
    my_close_handle(conn);
    conn->in_branch = conn->withheld = false;
    conn->initialised = mysql_init(&conn->handle) != NULL;
    return conn->initialised;
}

static const char *charset_of(const struct address *address)
{
    return address->parts[PART_CHARSET] != NULL ? address->parts[PART_CHARSET] : "utf8mb4";
}

static void set_options(MYSQL *handle, const struct address *address, int64_t timeout_ms)
{
    char *const *parts = address->parts;
    /* Left alone, the library takes "localhost" to mean its socket, whatever the port. */
    unsigned protocol = address_is_socket(address) ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
    if (address->host.name != NULL || parts[PART_SOCKET] != NULL)
        mysql_options(handle, MYSQL_OPT_PROTOCOL, &protocol);
    if (parts[PART_OPTION_FILE] != NULL)
        mysql_options(handle, MYSQL_READ_DEFAULT_FILE, parts[PART_OPTION_FILE]);
    mysql_options(handle, MYSQL_READ_DEFAULT_GROUP, "troth");
    mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &(unsigned){sql_whole_seconds(timeout_ms)});
    mysql_options(handle, MYSQL_SET_CHARSET_NAME, charset_of(address));
    /* It is the server that names the file to send, and libmariadb agrees by default. */
    mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &(unsigned){0});
    client_set_security(handle, address);
}

/* The libraries give one number to every failure of TLS, so only the text shows that the server went away. */
static bool lost_handshake(MYSQL *handle)
{
    static const char *const signs[] = {"unexpected eof", "error:00000000", "Success (0)", "Connection reset",
                                        "Broken pipe"};
    bool is_lost = false;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        is_lost |= strstr(mysql_error(handle), signs[i]) != NULL;
    return is_lost && mysql_errno(handle) == CR_SSL_CONNECTION_ERROR;
}

static bool explain_failure(struct my_conn *conn)
{
    unsigned number = mysql_errno(&conn->handle);
    bool was_cut = lost_handshake(&conn->handle);
    const char *advice = was_cut ? NULL : client_advice(number);
    bool may_pass = was_cut || (advice == NULL &&
                                (mysql_error_loses_connection(number) || mysql_error_is_a_shortage(number)));
    struct fault *fault = &conn->sql.base.fault;
    fault_set(fault, may_pass ? FAULT_TRANSIENT : FAULT_PERMANENT, "cannot connect: %s (error %u)%s%s",
              mysql_error(&conn->handle), number, advice == NULL ? "" : "; ", advice == NULL ? "" : advice);
    fault->detail.number = number;
    line_format(fault->detail.sqlstate, sizeof fault->detail.sqlstate, "%s", mysql_sqlstate(&conn->handle));
    return false;
}

static bool check_option_file(const char *path, struct fault *fault)
{
    if (path == NULL || access(path, R_OK) == 0)
        return true;
    fault_errno(fault, errno, "cannot read the option file %s", path);
    fault->kind = FAULT_PERMANENT;
    return false;
}

/* The socket could be another server's than the port's. */
static bool check_transport(const struct my_conn *conn, struct fault *fault)
{
    return address_is_socket(&conn->address) || conn->handle.unix_socket == NULL ||
           fault_set(fault, FAULT_PERMANENT,
                     "an option file's `protocol` turns the URL's host into a Unix socket; remove it there, "
                     "or write the host as an IP address");
}

static bool refuse_client(struct my_conn *conn)
{
    return sql_unfit(
        &conn->sql, FAULT_PERMANENT,
        "build Troth against that library, and use libmariadb 3.3 or 3.4, or libmysqlclient from "
        "8.0.33 to 9",
        "Troth cannot see failed statements through " CLIENT_NAME " %s, so one could go unnoticed",
        mysql_get_client_info());
}

/* Test the hooks with a statement that fails and is closed, so that only they can have seen its error. */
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
    return conn->watch.failure.status != REPLY_OK;
}

/* A server can be set to ignore the login's character set, too. Setting it again also tries the hooks. */
static bool set_up_handle(struct my_conn *conn, int64_t timeout_ms)
{
    wire_arm(&conn->sql.wire, os_now_ms() + timeout_ms);
    watch_release(&conn->watch);
    bool sees_errors = hooks_install(conn) && sees_a_failure(conn);
    bool is_set = mysql_set_character_set(&conn->handle, charset_of(&conn->address)) == 0;
    wire_disarm(&conn->sql.wire);
    if (!is_set)
        return explain_failure(conn);
    return (sees_errors && conn->watch.saw_reply) || refuse_client(conn);
}

static bool log_in(struct my_conn *conn, int64_t timeout_ms)
{
    struct fault *fault = &conn->sql.base.fault;
    const char *password = password_or(&conn->sql.password, conn->address.parts[PART_PASSWORD]);
    set_options(&conn->handle, &conn->address, timeout_ms);
    if (!client_connect(&conn->handle, &conn->address, password, timeout_ms))
        return explain_failure(conn);
    client_disable_reconnect(&conn->handle);
    return check_transport(conn, fault) && client_check_tls(&conn->handle, &conn->address, fault) &&
           wire_attach(&conn->sql.wire, client_socket(&conn->handle), fault) &&
           set_up_handle(conn, timeout_ms);
}

static bool connect_to_host(struct sql_conn *sql, int64_t timeout_ms)
{
    struct my_conn *conn = (struct my_conn *)sql;
    struct fault *fault = &sql->base.fault;
    if (!client_start(fault) || !check_option_file(conn->address.parts[PART_OPTION_FILE], fault))
        return false;
    if (!my_renew_handle(conn))
        return fault_no_memory(fault);

    bool blocked = client_block_sigpipe();
    bool connected = log_in(conn, timeout_ms);
    client_unblock_sigpipe(blocked, !connected);
    if (!connected)
        return false;
    wire_keep_alive(&sql->wire);
    conn->session_id = mysql_thread_id(&conn->handle);
    conn->can_raise_sigpipe = client_can_raise_sigpipe(&conn->handle);
    return true;
}

/* Move on only from a host that is down or full. A refusal needs a person, and should not stay hidden. */
bool my_connect(struct sql_conn *sql, int64_t timeout_ms)
{
    struct address *address = &((struct my_conn *)sql)->address;
    for (size_t i = 0;; i++) {
        address->host = address->hosts[i];
        if (connect_to_host(sql, timeout_ms))
            return true;
        if (i + 1 == address->host_count || sql->base.fault.kind == FAULT_PERMANENT)
            return false;
        sql_disconnect(&sql->base);
    }
}
