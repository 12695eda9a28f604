/*
 * join.c - sessions and proxies for joinable branches on MySQL and MariaDB.
 *
 * A proxy is greeted with its session's own capabilities, so that both speak the same form of the protocol.
 * The server reports when a statement changes the session, which is then closed after its branch.
 */
#include "drivers/mysql/join.h"

#include "xa/base/os.h"
#include "xa/join/channel.h"
#include "xa/join/tls.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LIBMARIADB
#define BUILT_IN_LOGIN "mysql_native_password"
#else
#define BUILT_IN_LOGIN "caching_sha2_password"
#endif

/* Session tracking, no EOF packets, optional metadata and query attributes each change a packet's layout. */
#define LAYOUT_CAPABILITIES (BIT(23) | BIT(24) | BIT(25) | BIT(27))

enum { HEADER_SIZE = 4, LONGEST_LOGIN = 8192, LONGEST_DIRECTORY = 80 };
enum { HOLDER_POLLS = 10, DETACH_MS = 100 };

/* Its join_state. */
struct state {
    uint64_t protocol;
    uint64_t stay;
    unsigned long session_id;
    unsigned server_status;
    char charset[40];
    unsigned checks_off; /* These four are those of struct my_session. */
    unsigned checks_were_off;
    bool checks_unknown;
    bool may_have_erred;
    bool has_worked;
    bool has_changed_session;
} __attribute__((may_alias));

_Static_assert(sizeof(struct state) <= sizeof(struct join_state), "the state must fit in a message");

static uint64_t extended_capabilities(MYSQL *handle)
{
    unsigned long capabilities = 0;
#ifdef LIBMARIADB
    (void)mariadb_get_infov(handle, MARIADB_CONNECTION_EXTENDED_SERVER_CAPABILITIES, &capabilities);
#else
    (void)handle;
#endif
    return capabilities;
}

static uint64_t protocol_of(MYSQL *handle)
{
    return extended_capabilities(handle) << 32 |
           (handle->client_flag & handle->server_capabilities & LAYOUT_CAPABILITIES) |
           (handle->net.compress != 0);
}

static void read_state(struct my_conn *conn, struct state *state)
{
    state->server_status = conn->handle.server_status & ~(unsigned)SERVER_SESSION_STATE_CHANGED;
    (void)snprintf(state->charset, sizeof state->charset, "%s", mysql_character_set_name(&conn->handle));
    state->checks_off = conn->session.checks_off;
    state->checks_were_off = conn->session.checks_were_off;
    state->checks_unknown = conn->session.checks_unknown;
    state->may_have_erred = conn->session.may_have_erred;
}

static void absorb(struct rm_conn *base, const struct join_state *bytes)
{
    struct my_session *session = &((struct my_conn *)base)->session;
    const struct state *state = (const struct state *)bytes;
    session->checks_off = state->checks_off;
    session->checks_were_off = state->checks_were_off;
    session->checks_unknown = state->checks_unknown;
    session->may_have_erred = state->may_have_erred;
}

static bool set_up(struct rm_conn *base, struct join_stream *stream, int64_t deadline_ms)
{
    struct my_conn *conn = (struct my_conn *)base;
    bool has_tls = mysql_get_ssl_cipher(&conn->handle) != NULL;
    stream->socket = client_socket(&conn->handle);
    stream->tls = has_tls ? tls_just_made(stream->socket) : NULL;
    if (has_tls && stream->tls == NULL)
        return fault_set(&base->fault, FAULT_PERMANENT, TLS_UNREACHABLE);
    conn->sql.deadline_ms = deadline_ms;
    return pipeline_query(&conn->sql, "track the session's settings",
                          "SET session_track_state_change = ON") == XA_OK;
}

static void describe(struct rm_conn *base, struct join_state *bytes)
{
    struct my_conn *conn = (struct my_conn *)base;
    struct state *state = (struct state *)bytes;
    *state = (struct state){
        .protocol = protocol_of(&conn->handle), .stay = os_random(), .session_id = conn->session_id};
    read_state(conn, state);
}

/* Neither server can show that a statement wrote nothing. */
static enum branch_work find_work(struct rm_conn *base, const struct join_state *bytes, int64_t deadline_ms)
{
    (void)base, (void)deadline_ms;
    return ((const struct state *)bytes)->has_worked ? MAY_HAVE_WRITTEN : RAN_NOTHING;
}

/* The named locks include the branch's own. */
static bool reset(struct rm_conn *base, const struct join_state *bytes, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->deadline_ms = deadline_ms;
    return pipeline_query(conn, "reset the session", "DO RELEASE_ALL_LOCKS()") == XA_OK &&
           !((const struct state *)bytes)->has_changed_session;
}

/*
 * MariaDB loses track of a branch that is finished while its session is still detaching from it, which goes
 * on after that session's lock is free. So the pause is taken even if no holder was seen.
 */
static void evict(struct rm_conn *base, const XID *xid, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    sql_evict(base, xid, deadline_ms);
    if (!base->connected || !is_mariadb(conn) || sql_find_prepared(conn) != XA_OK)
        return;
    for (int left = HOLDER_POLLS;
         left > 0 && conn->dialect->find_holder(conn, sql_branch_key(xid), false) == XA_RETRY; left--)
        os_sleep_ms(DETACH_MS);
    os_sleep_ms(DETACH_MS);
}

/* `packet` starts with room for its header. */
static bool send_packet(int socket, struct buffer *packet, unsigned number)
{
    if (!packet->failed)
        number_store(packet->data, (packet->size - HEADER_SIZE) | (uint64_t)number << 24, HEADER_SIZE);
    bool written = channel_write(socket, packet);
    buffer_release(packet);
    return written;
}

static bool send_handshake(int socket, MYSQL *session)
{
    static const char challenge[] = "needs no password...";
    uint64_t capabilities = session->server_capabilities & ~(unsigned long)CLIENT_SSL;
    struct buffer packet = {0};
    buffer_add_number(&packet, 0, HEADER_SIZE);
    buffer_add_number(&packet, session->protocol_version, 1);
    buffer_add(&packet, session->server_version, strlen(session->server_version) + 1);
    buffer_add_number(&packet, session->thread_id, 4);
    buffer_add(&packet, challenge, 8);
    buffer_add_number(&packet, 0, 1);
    buffer_add_number(&packet, capabilities, 2);
    buffer_add_number(&packet, session->server_language, 1);
    buffer_add_number(&packet, SERVER_STATUS_AUTOCOMMIT, 2);
    buffer_add_number(&packet, capabilities >> 16, 2);
    buffer_add_number(&packet, sizeof challenge, 1);
    buffer_add_number(&packet, 0, 6);
    buffer_add_number(&packet, extended_capabilities(session), 4);
    buffer_add(&packet, challenge + 8, sizeof challenge - 8);
    buffer_add(&packet, BUILT_IN_LOGIN, sizeof BUILT_IN_LOGIN);
    return send_packet(socket, &packet, 0);
}

static enum greeting greet(struct rm_conn *base, int socket, bool may_log_in, int64_t deadline_ms)
{
    static const char ok[] = {0, 0, 0, SERVER_STATUS_AUTOCOMMIT, 0, 0, 0};
    char login[LONGEST_LOGIN];
    if (!may_log_in || !send_handshake(socket, &((struct my_conn *)base)->handle) ||
        !channel_read(socket, login, HEADER_SIZE, deadline_ms) || number_load(login, 3) > sizeof login ||
        !channel_read(socket, login, number_load(login, 3), deadline_ms))
        return GREETING_FAILED;
    struct buffer packet = {0};
    buffer_add_number(&packet, 0, HEADER_SIZE);
    buffer_add(&packet, ok, sizeof ok);
    return send_packet(socket, &packet, 2) ? GREETING_LOGGED_IN : GREETING_FAILED;
}

/* libmysqlclient cannot connect to an abstract socket. The file is removed after the login. */
static void name_socket(char name[JOIN_NAME_SIZE], uint64_t nonce)
{
    const char *directory = secure_getenv("TMPDIR");
    bool is_usable = directory != NULL && directory[0] == '/' && strlen(directory) <= LONGEST_DIRECTORY;
    (void)snprintf(name, JOIN_NAME_SIZE, "%s/troth-%016" PRIx64, is_usable ? directory : P_tmpdir, nonce);
}

/* It reads no option file, since that may hold demands that are meant for the real server. */
static bool connect_to(MYSQL *handle, MYSQL *session, const char *name, int64_t timeout_ms)
{
    client_set_security(handle,
                        &(struct address){.parts[PART_SOCKET] = (char[]){"socket"}, .tls = TLS_DISABLED});
    mysql_options(handle, MYSQL_OPT_PROTOCOL, &(unsigned){MYSQL_PROTOCOL_SOCKET});
    mysql_options(handle, MYSQL_OPT_CONNECT_TIMEOUT, &(unsigned){sql_whole_seconds(timeout_ms)});
    mysql_options(handle, MYSQL_SET_CHARSET_NAME, mysql_character_set_name(session));
    mysql_options(handle, MYSQL_OPT_LOCAL_INFILE,
                  &(unsigned){(session->client_flag & CLIENT_LOCAL_FILES) != 0});
    bool blocked = client_block_sigpipe();
    bool connected = mysql_real_connect(handle, "localhost", session->user, "", session->db, 0, name,
                                        session->net.compress ? CLIENT_COMPRESS : 0) != NULL;
    client_unblock_sigpipe(blocked, !connected);
    return connected;
}

static int log_in(struct rm_conn *base, struct rm_conn *session_base, const char *name, int64_t timeout_ms)
{
    struct my_conn *conn = (struct my_conn *)base;
    struct my_conn *session = (struct my_conn *)session_base;
    watch_release(&conn->watch);
    conn->is_proxy = true;
    conn->session = session->session;
    if (!my_renew_handle(conn) || !connect_to(&conn->handle, &session->handle, name, timeout_ms) ||
        !hooks_install(conn)) {
        fault_set(&base->fault, FAULT_TRANSIENT, "cannot connect the handle: %s", mysql_error(&conn->handle));
        return -1;
    }
    my_statements_take_back((struct my_proxy *)base);
    client_disable_reconnect(&conn->handle);
    conn->can_raise_sigpipe = client_can_raise_sigpipe(&conn->handle);
    return client_socket(&conn->handle);
}

static int check_idle(struct rm_conn *base)
{
    struct my_conn *conn = (struct my_conn *)base;
    int code = sql_check_idle(base);
    bool in_transaction = (conn->handle.server_status & SERVER_STATUS_IN_TRANS) != 0;
    return code == XA_OK && in_transaction ? sql_local_transaction(&conn->sql) : code;
}

static int leave(struct rm_conn *base, struct join_state *bytes, int64_t deadline_ms)
{
    struct my_proxy *proxy = (struct my_proxy *)base;
    struct my_conn *conn = &proxy->conn;
    struct state *state = (struct state *)bytes;
    /* An error's reply reports nothing, and a procedure may have changed the session before it failed. */
    proxy->has_changed_session |= (conn->handle.server_status & SERVER_SESSION_STATE_CHANGED) != 0 ||
                                  (proxy->has_called && conn->session.checks_unknown);
    conn->sql.link->watch(&conn->sql, false);
    bool blocked = conn->handle.stmts != NULL && client_block_sigpipe();
    wire_arm(&conn->sql.wire, deadline_ms);
    my_statements_leave(proxy);
    wire_disarm(&conn->sql.wire);
    client_unblock_sigpipe(blocked, true);
    read_state(conn, state);
    state->has_worked |= proxy->has_worked;
    state->has_changed_session |= proxy->has_changed_session;
    return client_socket(&conn->handle) >= 0
               ? XA_OK
               : sql_fail(&conn->sql, XAER_RMFAIL, FAULT_TRANSIENT, "the connection was lost");
}

/* The library escapes text by the character set, so it must know of a change that another visitor made. */
static bool follow_charset(struct my_conn *conn, const char *charset, int64_t deadline_ms)
{
    if (strcmp(mysql_character_set_name(&conn->handle), charset) == 0)
        return true;
    bool blocked = client_block_sigpipe();
    wire_arm(&conn->sql.wire, deadline_ms);
    bool is_set = mysql_set_character_set(&conn->handle, charset) == 0;
    wire_disarm(&conn->sql.wire);
    client_unblock_sigpipe(blocked, !is_set);
    return is_set || fault_set(&conn->sql.base.fault, FAULT_TRANSIENT, "cannot use the character set %s: %s",
                               charset, mysql_error(&conn->handle));
}

static bool enter(struct rm_conn *base, int socket, const struct join_state *bytes, bool in_branch,
                  int64_t deadline_ms)
{
    struct my_proxy *proxy = (struct my_proxy *)base;
    struct my_conn *conn = &proxy->conn;
    const struct state *state = (const struct state *)bytes;
    if (state->protocol != protocol_of(&conn->handle))
        return fault_set(&base->fault, FAULT_PERMANENT,
                         "the branch's session speaks another form of the protocol; give every process the "
                         "same client library and options");
    if (!sql_replace_socket(&conn->sql, client_socket(&conn->handle), socket) ||
        !follow_charset(conn, state->charset, deadline_ms))
        return false;
    absorb(base, bytes);
    conn->handle.server_status = state->server_status;
    conn->handle.thread_id = conn->session_id = state->session_id; /* So that KILL QUERY can name it. */
    conn->handle.net.last_errno = 0;
    proxy->stay = state->stay;
    if (!in_branch)
        proxy->local_stay = state->stay;
    proxy->has_worked = proxy->has_called = proxy->has_changed_session = false;
    conn->sql.link->watch(&conn->sql, in_branch);
    return true;
}

static void release(struct rm_conn *base)
{
    my_statements_forget((struct my_proxy *)base);
}

const struct join_driver my_join_driver = {
    .driver = &troth_mysql_driver,
    .proxy_size = sizeof(struct my_proxy),
    .set_up = set_up,
    .describe = describe,
    .absorb = absorb,
    .find_work = find_work,
    .reset = reset,
    .evict = evict,
    .greet = greet,
    .name_socket = name_socket,
    .log_in = log_in,
    .check_idle = check_idle,
    .check_visit = sql_check_visit,
    .leave = leave,
    .enter = enter,
    .release = release,
};
