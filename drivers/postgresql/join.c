/*
 * join.c - sessions and proxies for joinable branches on PostgreSQL.
 *
 * libpq remembers a session's transaction status and some of its settings, and escapes text by those. A proxy
 * that moves to another session is told them in a reply that we write ourselves, which costs no round trip.
 */
#include "drivers/postgresql/join.h"

#include "drivers/sql.h"
#include "xa/base/os.h"
#include "xa/join/channel.h"
#include "xa/join/session.h"
#include "xa/join/tls.h"
#include "xa/url.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libpq-events.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define SET_GUARD "SET LOCAL default_transaction_read_only=" /* See dialect.c. */
#define IF_UNWRITTEN "SELECT WHERE pg_catalog.pg_current_xact_id_if_assigned() IS NULL"

enum { PROTOCOL_3_0 = 196608, CANCEL_REQUEST = 80877102, LONGEST_STARTUP = 10000 };

static const char *const reported[] = {
    "application_name", "client_encoding",       "DateStyle",      "default_transaction_read_only",
    "in_hot_standby",   "integer_datetimes",     "IntervalStyle",  "is_superuser",
    "server_encoding",  "session_authorization", "server_version", "standard_conforming_strings",
    "TimeZone",
};

/* Its join_state. */
struct state {
    char settings[COUNT_OF(reported)][64];
    struct pq_loaded loaded;
    bool read_only_default;
    bool settings_touched;
    bool saw_savepoint;
    bool has_worked;       /* A result was seen. PQfn, and so the calls for large objects, show none. */
    bool may_have_written; /* A statement's tag said so, and the server need not be asked. */
    bool was_rolled_back;  /* By a visitor, which has left the session's own handle out of date. */
} __attribute__((may_alias));

_Static_assert(sizeof(struct state) <= sizeof(struct join_state), "the state must fit in a message");

struct pq_proxy {
    struct pq_conn conn;
    struct pq_statements statements;
    int status_pair[2]; /* For tell_status(), once `has_status_pair`. */
    bool has_status_pair;
    bool is_moving; /* The results are those of our own statements. */
    bool may_have_written;
    bool has_listened;
};

static PGconn *handle_of(struct rm_conn *base)
{
    return ((struct pq_conn *)base)->handle;
}

static void read_settings(const PGconn *handle, struct state *state)
{
    for (size_t i = 0; i < COUNT_OF(reported); i++) {
        const char *value = PQparameterStatus(handle, reported[i]);
        (void)snprintf(state->settings[i], sizeof state->settings[i], "%s", value == NULL ? "" : value);
    }
}

static bool set_up(struct rm_conn *base, struct join_stream *stream, int64_t deadline_ms)
{
    (void)deadline_ms;
    PGconn *handle = handle_of(base);
    *stream =
        (struct join_stream){PQsocket(handle), PQsslInUse(handle) ? PQsslStruct(handle, "OpenSSL") : NULL};
    if (PQgssEncInUse(handle))
        return fault_set(
            &base->fault, FAULT_PERMANENT,
            "a joinable branch cannot be encrypted by GSSAPI; add gssencmode=disable to the URL, "
            "and use TLS");
    return !PQsslInUse(handle) || (stream->tls != NULL && tls_start()) ||
           fault_set(&base->fault, FAULT_PERMANENT, TLS_UNREACHABLE);
}

static void describe(struct rm_conn *base, struct join_state *bytes)
{
    struct state *state = (struct state *)bytes;
    *state = (struct state){.loaded.hash = state->loaded.hash,
                            .read_only_default = ((struct pq_conn *)base)->session.read_only_default};
    read_settings(handle_of(base), state);
}

static void absorb(struct rm_conn *base, const struct join_state *bytes)
{
    ((struct pq_conn *)base)->session.settings_touched = ((const struct state *)bytes)->settings_touched;
}

/* A write through a foreign table takes no transaction id, but it does take a lock. */
static enum branch_work find_work(struct rm_conn *base, const struct join_state *bytes, int64_t deadline_ms)
{
    struct pq_conn *conn = (struct pq_conn *)base;
    const struct state *state = (const struct state *)bytes;
    if (state->may_have_written)
        return MAY_HAVE_WRITTEN;
    conn->sql.deadline_ms = deadline_ms;
    static const char if_unlocked[] =
        " AND NOT EXISTS (SELECT FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid()"
        " AND locktype = 'relation' AND mode <> 'AccessShareLock')";
    int code = pipeline_query(&conn->sql, "ask whether the branch wrote", IF_UNWRITTEN "%s",
                              state->has_worked ? if_unlocked : "");
    if (code != XA_OK || conn->sql.pipeline.reply.row_count != 1)
        return MAY_HAVE_WRITTEN;
    return state->has_worked ? ONLY_READ : RAN_NOTHING;
}

/*
 * A failed statement undoes the guard, and the server reports that to the visitor. The session's own handle
 * would go on believing in it, and set the next guard the wrong way round.
 */
static bool missed_end_of_guard(const struct pq_conn *conn, const struct state *state)
{
    return pq_defaults_to_read_only(conn) != state->read_only_default;
}

/* A function can change a setting unseen, so this is done after every branch that ran anything. */
static bool reset(struct rm_conn *base, const struct join_state *bytes, int64_t deadline_ms)
{
    struct pq_conn *conn = (struct pq_conn *)base;
    const struct state *state = (const struct state *)bytes;
    conn->sql.deadline_ms = deadline_ms;
    conn->session.settings_touched = false;
    bool is_stale = missed_end_of_guard(conn, state);
    if (state->was_rolled_back || (!state->has_worked && !is_stale))
        return !state->was_rolled_back;
    /* Once the setting is as the handle believes, the server reports its reset. */
    if (is_stale && pipeline_query(&conn->sql, "reset the session", "SET default_transaction_read_only=%s",
                                   state->read_only_default ? "off" : "on") != XA_OK)
        return false;
    return pipeline_query(
               &conn->sql, "reset the session",
               "RESET SESSION AUTHORIZATION;RESET ROLE;RESET ALL;CLOSE ALL;UNLISTEN *;DISCARD TEMP;"
               "DISCARD SEQUENCES;SET application_name='%s';SET synchronous_commit='%s';"
               "SELECT pg_advisory_unlock_all(), " WATCH_CLIENT,
               conn->session.fenced_name, conn->session.commit_level) == XA_OK;
}

static void *send_cancel(void *request)
{
    char unused[256];
    (void)PQcancel(request, unused, sizeof unused);
    PQfreeCancel(request);
    return NULL;
}

/*
 * PQcancel has no deadline, so it runs on a thread of its own. A request that is still under way could strike
 * any later statement, so its session is then closed.
 */
static void cancel(struct rm_conn *base)
{
    struct os_thread thread = {0};
    PGcancel *request = PQgetCancel(handle_of(base));
    if (os_thread_start(&thread, send_cancel, request) != 0) {
        PQfreeCancel(request);
        return;
    }
    struct timespec limit = {.tv_sec = time(NULL) + JOIN_CONNECT_MS / 1000};
    if (pthread_timedjoin_np(thread.id, NULL, &limit) != 0) {
        pthread_detach(thread.id);
        sql_cut(base);
    }
}

static void add_message(struct buffer *out, char type, const void *body, size_t size)
{
    buffer_add(out, &type, 1);
    buffer_add(out, &(uint32_t){htonl((uint32_t)(size + sizeof(uint32_t)))}, sizeof(uint32_t));
    buffer_add(out, body, size);
}

static enum greeting greet(struct rm_conn *base, int socket, bool may_log_in, int64_t deadline_ms)
{
    uint32_t header[2];
    char rest[LONGEST_STARTUP];
    if (!channel_read(socket, header, sizeof header, deadline_ms) ||
        ntohl(header[0]) - sizeof header > sizeof rest ||
        !channel_read(socket, rest, ntohl(header[0]) - sizeof header, deadline_ms))
        return GREETING_FAILED;
    if (ntohl(header[1]) == CANCEL_REQUEST)
        return GREETING_CANCELS;
    if (ntohl(header[1]) != PROTOCOL_3_0 || !may_log_in)
        return GREETING_FAILED;

    struct buffer reply = {0};
    uint32_t key[2] = {htonl((uint32_t)PQbackendPID(handle_of(base))), 1};
    add_message(&reply, 'R', &(uint32_t){0}, sizeof(uint32_t));
    add_message(&reply, 'K', key, sizeof key);
    add_message(&reply, 'Z', "I", 1);
    bool written = channel_write(socket, &reply);
    buffer_release(&reply);
    return written ? GREETING_LOGGED_IN : GREETING_FAILED;
}

static void name_socket(char name[JOIN_NAME_SIZE], uint64_t nonce)
{
    (void)snprintf(name, JOIN_NAME_SIZE, "@troth-%016" PRIx64 "/.s.PGSQL.1", nonce);
}

static bool starts_with_any(const char *tag, const char *const *words)
{
    while (*words != NULL && strncmp(tag, *words, strlen(*words)) != 0)
        words++;
    return *words != NULL;
}

/* The result of PQprepare has no tag. NOTIFY and LISTEN count as writes, so that the server refuses them. */
static int on_event(PGEventId id, void *event, void *argument)
{
    static const char *const preparers[] = {"PREPARE", "DEALLOCATE", "DISCARD ALL", NULL};
    static const char *const writers[] = {"INSERT", "UPDATE", "DELETE",   "MERGE",
                                          "NOTIFY", "LISTEN", "UNLISTEN", NULL};
    struct pq_proxy *proxy = argument;
    if (id != PGEVT_RESULTCREATE || proxy->is_moving)
        return 1;
    PGresult *result = ((PGEventResultCreate *)event)->result;
    const char *tag = PQcmdStatus(result);
    proxy->statements.have_changed |=
        starts_with_any(tag, preparers) || (tag[0] == '\0' && PQresultStatus(result) == PGRES_COMMAND_OK);
    proxy->may_have_written |= starts_with_any(tag, writers);
    proxy->has_listened |= strcmp(tag, "LISTEN") == 0;
    return 1;
}

/* The environment may hold demands that are meant for the real server, so each is overridden. */
static void write_url(struct buffer *url, const PGconn *session, const char *name)
{
    buffer_clear(url);
    buffer_add_text(url, "postgresql:///");
    url_escape(url, PQdb(session));
    buffer_add_text(url, "?user=");
    url_escape(url, PQuser(session));
    buffer_printf(url,
                  "&host=%%40%.*s&port=1&hostaddr=&sslmode=disable&sslrootcert=&gssencmode=disable"
                  "&channel_binding=disable&requirepeer=&target_session_attrs=any%s%s%s",
                  (int)strcspn(name + 1, "/"), name + 1, PQlibVersion() >= 160000 ? "&require_auth=none" : "",
                  PQlibVersion() >= 170000 ? "&sslnegotiation=postgres" : "",
                  PQlibVersion() >= 180000 ? "&min_protocol_version=3.0&max_protocol_version=3.0" : "");
}

static int log_in(struct rm_conn *base, struct rm_conn *session, const char *name, int64_t timeout_ms)
{
    struct pq_proxy *proxy = (struct pq_proxy *)base;
    struct pq_conn *conn = &proxy->conn;
    write_url(&conn->url, handle_of(session), name);
    if (conn->url.failed ? !fault_no_memory(&base->fault) : !pq_connect(&conn->sql, timeout_ms))
        return -1;
    (void)PQexitPipelineMode(conn->handle);
    if (PQinstanceData(conn->handle, on_event) == NULL &&
        !(PQregisterEventProc(conn->handle, on_event, "troth proxy", proxy) &&
          PQsetInstanceData(conn->handle, on_event, proxy))) {
        fault_no_memory(&base->fault);
        return -1;
    }
    return PQsocket(conn->handle);
}

/* libpq may hold the first part of a notification. A round trip that runs nothing fetches the rest. */
static void finish_reading(struct pq_conn *conn, int64_t deadline_ms)
{
    wire_arm(&conn->sql.wire, deadline_ms);
    if (PQenterPipelineMode(conn->handle) && PQpipelineSync(conn->handle))
        PQclear(PQgetResult(conn->handle));
    (void)PQexitPipelineMode(conn->handle);
    wire_disarm(&conn->sql.wire);
}

static int leave(struct rm_conn *base, struct join_state *bytes, int64_t deadline_ms)
{
    struct pq_proxy *proxy = (struct pq_proxy *)base;
    struct pq_conn *conn = &proxy->conn;
    struct state *state = (struct state *)bytes;
    read_settings(conn->handle, state);
    state->settings_touched |= conn->session.settings_touched;
    state->saw_savepoint = conn->watch.saw_savepoint;
    state->has_worked |= conn->sql.has_worked;
    state->may_have_written |= proxy->may_have_written;
    pq_watch(&conn->sql, false);
    if (proxy->has_listened && PQtransactionStatus(conn->handle) == PQTRANS_IDLE)
        finish_reading(conn, deadline_ms);

    bool is_read = true;
    if (proxy->statements.have_changed) {
        proxy->is_moving = true;
        wire_arm(&conn->sql.wire, deadline_ms);
        /* Statements outlast a failed transaction, but cannot be listed in it. */
        state->was_rolled_back = PQtransactionStatus(conn->handle) == PQTRANS_INERROR;
        if (state->was_rolled_back)
            PQclear(PQexec(conn->handle, "ROLLBACK"));
        is_read = pq_statements_read(&proxy->statements, conn);
        wire_disarm(&conn->sql.wire);
        proxy->is_moving = false;
    }
    uint64_t hash = proxy->statements.some_are_missing ? os_random() : proxy->statements.hash;
    state->loaded = (struct pq_loaded){hash, proxy->statements.latest, true};
    return is_read ? XA_OK : XAER_RMFAIL;
}

static void write_status(struct buffer *reply, const PGconn *handle, const struct state *state,
                         bool in_branch)
{
    for (size_t i = 0; i < COUNT_OF(reported); i++) {
        char body[128];
        const char *known = PQparameterStatus(handle, reported[i]);
        if (known == NULL || strcmp(known, state->settings[i]) != 0)
            add_message(reply, 'S', body,
                        (size_t)snprintf(body, sizeof body, "%s%c%s", reported[i], '\0', state->settings[i]) +
                            1);
    }
    add_message(reply, 'I', "", 0);
    add_message(reply, 'Z', in_branch ? "T" : "I", 1);
}

static void close_status_pair(struct pq_proxy *proxy)
{
    for (int i = 0; proxy->has_status_pair && i < 2; i++)
        channel_close(&proxy->status_pair[i]);
    proxy->has_status_pair = false;
}

/* Run an empty query on a socket that already holds the reply. Nothing more will come, so it never waits. */
static bool tell_status(struct pq_proxy *proxy, const struct state *state, bool in_branch)
{
    struct pq_conn *conn = &proxy->conn;
    const int *pair = proxy->status_pair;
    if (!proxy->has_status_pair && !(proxy->has_status_pair = channel_pair(SOCK_STREAM, proxy->status_pair)))
        return fault_errno(&conn->sql.base.fault, errno, "cannot lead the handle to its session");
    struct buffer reply = {0};
    char query[16];
    write_status(&reply, conn->handle, state, in_branch);
    bool is_ready = channel_write(pair[1], &reply) && dup3(pair[0], PQsocket(conn->handle), O_CLOEXEC) >= 0;
    is_ready = is_ready && PQsendQuery(conn->handle, "") && PQconsumeInput(conn->handle);
    PGresult *result = is_ready && !PQisBusy(conn->handle) ? PQgetResult(conn->handle) : NULL;
    bool is_told = PQresultStatus(result) == PGRES_EMPTY_QUERY && !PQisBusy(conn->handle) &&
                   PQgetResult(conn->handle) == NULL && read(pair[1], query, sizeof query) > 0;
    PQclear(result);
    buffer_release(&reply);
    if (!is_told)
        close_status_pair(proxy);
    return is_told || fault_set(&conn->sql.base.fault, FAULT_TRANSIENT,
                                "cannot lead the handle to its session: %s", PQerrorMessage(conn->handle));
}

/* Preparing a statement takes a snapshot, after which the service could not choose its isolation level. */
static bool begin_again(struct pq_conn *conn, const struct state *state)
{
    PGresult *result = PQexec(conn->handle, IF_UNWRITTEN);
    bool has_begun = PQresultStatus(result) == PGRES_TUPLES_OK;
    if (PQntuples(result) == 1) {
        PQclear(result);
        result = PQexec(conn->handle, state->read_only_default ? "ROLLBACK;BEGIN;" SET_GUARD "off"
                                                               : "ROLLBACK;BEGIN;" SET_GUARD "on");
        has_begun = PQresultStatus(result) == PGRES_COMMAND_OK;
    }
    PQclear(result);
    return has_begun || fault_set(&conn->sql.base.fault, FAULT_TRANSIENT, "cannot begin the branch: %s",
                                  PQerrorMessage(conn->handle));
}

static bool enter(struct rm_conn *base, int socket, const struct join_state *bytes, bool in_branch,
                  int64_t deadline_ms)
{
    struct pq_proxy *proxy = (struct pq_proxy *)base;
    struct pq_conn *conn = &proxy->conn;
    const struct state *state = (const struct state *)bytes;
    proxy->is_moving = true;
    bool entered = tell_status(proxy, state, in_branch) &&
                   sql_replace_socket(&conn->sql, PQsocket(conn->handle), socket);
    wire_arm(&conn->sql.wire, deadline_ms);
    entered = entered && pq_statements_load(&proxy->statements, conn, state->loaded);
    if (entered && in_branch && !state->has_worked && state->loaded.hash != proxy->statements.hash)
        entered = begin_again(conn, state);
    wire_disarm(&conn->sql.wire);
    proxy->is_moving = proxy->may_have_written = conn->session.settings_touched = false;
    conn->sql.has_worked = false;
    conn->session.read_only_default = state->read_only_default;
    pq_watch(&conn->sql, in_branch);
    conn->watch.saw_savepoint = state->saw_savepoint;
    return entered;
}

static void release(struct rm_conn *base)
{
    struct pq_proxy *proxy = (struct pq_proxy *)base;
    PQclear(proxy->statements.list);
    close_status_pair(proxy);
}

const struct join_driver pq_join_driver = {
    .driver = &troth_pq_driver,
    .proxy_size = sizeof(struct pq_proxy),
    .set_up = set_up,
    .describe = describe,
    .absorb = absorb,
    .find_work = find_work,
    .reset = reset,
    .evict = sql_evict,
    .greet = greet,
    .cancel = cancel,
    .name_socket = name_socket,
    .log_in = log_in,
    .check_idle = sql_check_idle,
    .check_visit = sql_check_visit,
    .leave = leave,
    .enter = enter,
    .release = release,
};
