/*
 * watch.c - follows the application's results through libpq's event hook.
 *
 * PostgreSQL lets the application end a branch with a plain COMMIT or ROLLBACK, and forgets the error that
 * aborted one. Seeing each result costs no round trip, and lets the link stop the statements that would
 * autocommit after such an end.
 */
#include "drivers/postgresql/connection.h"

#include "xa/base/os.h"

#include <libpq-events.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <xxhash.h>

enum { DRAIN_MS = 1000, LEAST_MESSAGE_ROOM = 256 };

static const char *field_or(const PGresult *result, int field, const char *otherwise)
{
    const char *value = PQresultErrorField(result, field);
    return value == NULL ? otherwise : value;
}

void pq_describe_error(struct reply *reply, const PGresult *result)
{
    /* Only the server gives an SQLSTATE, and only an ERROR leaves the session alive. */
    const char *sqlstate = field_or(result, PG_DIAG_SQLSTATE, "");
    bool survivable = strcmp(field_or(result, PG_DIAG_SEVERITY_NONLOCALIZED, ""), "ERROR") == 0;
    reply->status = survivable ? REPLY_ERROR : REPLY_LOST;
    reply->number = 0;
    (void)snprintf(reply->sqlstate, sizeof reply->sqlstate, "%s", sqlstate);
    /* The detail is left out: it quotes rows, which do not belong in a log or a decision store. */
    const char *hint = field_or(result, PG_DIAG_MESSAGE_HINT, "");
    line_format(reply->message, sizeof reply->message, "%s%s%s",
                field_or(result, PG_DIAG_MESSAGE_PRIMARY, PQresultErrorMessage(result)), *hint ? ". " : "",
                hint);
}

/*
 * A call that libpq fails by itself gives no result, only a message on the handle. The next call clears that
 * by zeroing its first byte, so the rest still shows it. We zero the second once we have seen it.
 */
static uint64_t hash_message(const char *message)
{
    return XXH3_64bits(message + 1, strnlen(message + 1, LEAST_MESSAGE_ROOM - 1));
}

static void pass_over_message(struct pq_conn *conn)
{
    char *message = PQerrorMessage(conn->handle);
    if (message[0] == '\0')
        message[1] = '\0';
    conn->watch.known_message = hash_message(message);
}

static void note_refusal(struct pq_conn *conn)
{
    struct pq_watch *watch = &conn->watch;
    if (!watch->in_branch || watch->withheld)
        return;
    const char *message = PQerrorMessage(conn->handle);
    if (message[1] != '\0' && hash_message(message) != watch->known_message &&
        watch->refusal.status == REPLY_OK) {
        watch->refusal = (struct reply){.status = REPLY_ERROR};
        line_format(watch->refusal.message, sizeof watch->refusal.message, "libpq refused a call: %c%.*s",
                    message[0] == '\0' ? '?' : message[0], LEAST_MESSAGE_ROOM - 1, message + 1);
    }
    pass_over_message(conn);
}

/* Savepoints' names are not seen, so a rollback undoes a refusal only if none was set after it. */
static void follow_savepoints(struct pq_conn *conn, const char *tag)
{
    struct pq_watch *watch = &conn->watch;
    if (strcmp(tag, "SAVEPOINT") == 0)
        watch->saved_after_refusal = watch->refusal.status != REPLY_OK;
    if (strcmp(tag, "ROLLBACK") == 0 && !watch->saved_after_refusal && *PQerrorMessage(conn->handle) == '\0')
        watch->refusal.status = REPLY_OK;
}

static void end_branch(struct pq_conn *conn, enum link_state how)
{
    if (conn->watch.ended != LINK_ESCAPED)
        conn->watch.ended = how;
    wire_stop_sending(&conn->sql.wire);
}

static bool reports(const struct pq_conn *conn, const char *setting, const char *value)
{
    const char *reported = PQparameterStatus(conn->handle, setting);
    return reported != NULL && strcmp(reported, value) == 0;
}

bool pq_defaults_to_read_only(const struct pq_conn *conn)
{
    return reports(conn, "default_transaction_read_only", "on");
}

/* The server reports this only once a whole string of statements is done. */
static bool guard_is_lost(const struct pq_conn *conn)
{
    return pq_defaults_to_read_only(conn) == conn->session.read_only_default;
}

/*
 * A library that sends its own BEGIN, as libpqxx's `work` does, will send a COMMIT too. The server only
 * warns, so the branch is ended here, while it can still roll back whole.
 */
static void refuse_nested_begin(struct pq_conn *conn)
{
    conn->watch.error = (struct reply){.status = REPLY_ERROR};
    line_format(conn->watch.error.message, sizeof conn->watch.error.message,
                "it ran BEGIN inside the transaction; with libpqxx, use pqxx::nontransaction");
    end_branch(conn, LINK_ROLLED_BACK);
}

static void see_success(struct pq_conn *conn, const char *tag)
{
    struct pq_watch *watch = &conn->watch;
    if (strcmp(tag, "ROLLBACK") == 0) {
        watch->saw_rollback = true;
        if (!watch->saw_savepoint || guard_is_lost(conn))
            end_branch(conn, LINK_ROLLED_BACK);
        return;
    }
    watch->saw_savepoint |= strcmp(tag, "SAVEPOINT") == 0;
    watch->ran_after_rollback |= watch->saw_rollback;
    bool is_begin = strcmp(tag, "BEGIN") == 0 || strcmp(tag, "START TRANSACTION") == 0;
    bool is_commit = strcmp(tag, "COMMIT") == 0 || strcmp(tag, "PREPARE TRANSACTION") == 0;
    /* A COMMIT that fails ends the transaction too, with only an error to show for it. */
    bool may_have_ended = watch->saw_rollback || watch->error.status == REPLY_ERROR;
    bool has_ended = watch->ended != LINK_IN_TRANSACTION || (may_have_ended && guard_is_lost(conn));
    if (is_commit)
        end_branch(conn, LINK_ESCAPED);
    else if (has_ended)
        end_branch(conn, is_begin ? LINK_ROLLED_BACK : LINK_ESCAPED);
    else if (is_begin && !conn->receiving && conn->sql.sharing == RM_PRIVATE)
        refuse_nested_begin(conn);
}

/* PQexec first discards any reply that is owed to us, so there is just time to stop its own statement. */
static void see_misuse(struct pq_conn *conn, ExecStatusType status)
{
    bool is_its_own = conn->watch.in_pipeline && status != PGRES_FATAL_ERROR;
    conn->watch.misuse = GREATER(conn->watch.misuse, is_its_own ? MISUSE_RAN : MISUSE_REFUSED);
    wire_stop_sending(&conn->sql.wire);
}

/* The watch starts only after the branch's first request, which may hold a batch that sets a savepoint. */
static void see_unwatched(struct pq_conn *conn, const char *tag)
{
    if (strcmp(tag, "BEGIN") == 0 || strcmp(tag, "SAVEPOINT") == 0)
        conn->watch.saw_savepoint = strcmp(tag, "SAVEPOINT") == 0;
}

static void see_result(struct pq_conn *conn, PGresult *result)
{
    const char *tag = PQcmdStatus(result);
    if (!conn->receiving && (strcmp(tag, "SET") == 0 || strcmp(tag, "RESET") == 0))
        conn->session.settings_touched = true;
    if (strcmp(tag, "DISCARD ALL") == 0 || strcmp(tag, "DEALLOCATE ALL") == 0)
        cache_clear(&conn->sql.cache);
    ExecStatusType status = PQresultStatus(result);
    if (conn->watch.withheld)
        see_misuse(conn, status);
    if (!conn->watch.in_branch) {
        see_unwatched(conn, tag);
        return;
    }

    if (!conn->receiving)
        conn->sql.has_worked = true;
    sql_note_progress(&conn->sql);
    if (status == PGRES_FATAL_ERROR)
        pass_over_message(conn);
    else
        note_refusal(conn);
    follow_savepoints(conn, tag);
    if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK)
        see_success(conn, tag);
    else if (status == PGRES_FATAL_ERROR && conn->watch.ended == LINK_IN_TRANSACTION &&
             conn->watch.error.status != REPLY_LOST &&
             strcmp(field_or(result, PG_DIAG_SQLSTATE, ""), "25P02") != 0)
        pq_describe_error(&conn->watch.error, result);
}

static void see_reset(struct pq_conn *conn)
{
    struct pq_watch *watch = &conn->watch;
    watch->was_reset = true;
    if (watch->in_branch)
        end_branch(conn, LINK_ROLLED_BACK);
    if (watch->withheld)
        watch->misuse = GREATER(watch->misuse, MISUSE_REFUSED);
    /* The new session is outside the transaction, and every statement on it would autocommit. */
    if (watch->in_branch || watch->withheld)
        shutdown(PQsocket(conn->handle), SHUT_RDWR);
}

/* libpq cannot unregister a hook, so it finds its connection through data that can be taken away. */
static int on_event(PGEventId id, void *event, void *unused)
{
    (void)unused;
    if (id == PGEVT_RESULTCREATE) {
        const PGEventResultCreate *created = event;
        struct pq_conn *conn = PQinstanceData(created->conn, on_event);
        if (conn != NULL)
            see_result(conn, created->result);
    } else if (id == PGEVT_CONNRESET) {
        struct pq_conn *conn = PQinstanceData(((PGEventConnReset *)event)->conn, on_event);
        if (conn != NULL)
            see_reset(conn);
    } else if (id == PGEVT_CONNDESTROY) {
        struct pq_conn *conn = PQinstanceData(((PGEventConnDestroy *)event)->conn, on_event);
        if (conn != NULL) { /* The application may have closed it, as EXEC SQL DISCONNECT does. */
            conn->handle = NULL;
            wire_cut(&conn->sql.wire);
        }
    }
    return 1;
}

bool pq_watch_install(struct pq_conn *conn)
{
    (void)PQregisterEventProc(conn->handle, on_event, "troth", NULL); /* An earlier session may have. */
    return PQinstanceData(conn->handle, on_event) == NULL && PQsetInstanceData(conn->handle, on_event, conn);
}

void pq_watch_remove(struct pq_conn *conn)
{
    (void)PQsetInstanceData(conn->handle, on_event, NULL);
}

void pq_watch(struct sql_conn *sql, bool in_branch)
{
    struct pq_watch *watch = &((struct pq_conn *)sql)->watch;
    watch->in_branch = in_branch;
    watch->saw_savepoint &= in_branch;
    watch->saw_rollback = watch->ran_after_rollback = watch->left_unread = false;
    watch->ended = LINK_IN_TRANSACTION;
    watch->error.status = watch->refusal.status = REPLY_OK;
    watch->saved_after_refusal = false;
    if (in_branch)
        pass_over_message((struct pq_conn *)sql);
}

/* In pipeline mode libpq refuses PQexec and its kin, and entering it sends nothing. */
void pq_withhold(struct rm_conn *base)
{
    struct pq_conn *conn = (struct pq_conn *)base;
    struct pq_watch *watch = &conn->watch;
    if (watch->withheld || conn->handle == NULL)
        return;
    PGTransactionStatusType status = PQtransactionStatus(conn->handle);
    note_refusal(conn);
    watch->withheld = true;
    watch->misuse = MISUSE_NONE;
    watch->in_pipeline = status != PQTRANS_ACTIVE && status != PQTRANS_UNKNOWN &&
                         PQpipelineStatus(conn->handle) == PQ_PIPELINE_OFF &&
                         PQenterPipelineMode(conn->handle);
    /* A refusal leaves no trace but a message. Escaping nothing is the one quiet way to clear the last. */
    char nothing[1];
    (void)PQescapeStringConn(conn->handle, nothing, "", 0, NULL);
    watch->message_length = strlen(PQerrorMessage(conn->handle));
}

int pq_restore(struct rm_conn *base)
{
    struct pq_conn *conn = (struct pq_conn *)base;
    struct pq_watch *watch = &conn->watch;
    if (!watch->withheld)
        return XA_OK;
    if (strlen(PQerrorMessage(conn->handle)) != watch->message_length)
        watch->misuse = GREATER(watch->misuse, MISUSE_REFUSED);
    /* The asynchronous calls are not refused, and what they queued may have been sent. */
    if (watch->in_pipeline && !PQexitPipelineMode(conn->handle))
        watch->misuse = MISUSE_RAN;
    watch->withheld = false;
    pass_over_message(conn);
    return sql_misused(&conn->sql, watch->misuse);
}

/* An unread result could be that of a COMMIT, so let the hook see it. */
static void drain(struct pq_conn *conn)
{
    conn->watch.left_unread = true;
    wire_arm(&conn->sql.wire, os_now_ms() + DRAIN_MS);
    for (PGresult *result; (result = PQgetResult(conn->handle)) != NULL;) {
        ExecStatusType status = PQresultStatus(result);
        PQclear(result);
        if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
            break;
    }
    wire_disarm(&conn->sql.wire);
}

static enum link_state state_of_handle(const struct pq_conn *conn)
{
    if (conn->watch.was_reset)
        return LINK_LOST;
    switch (PQtransactionStatus(conn->handle)) {
    case PQTRANS_IDLE:
        return LINK_IDLE;
    case PQTRANS_INTRANS:
        return LINK_IN_TRANSACTION;
    case PQTRANS_INERROR:
        return LINK_FAILED;
    case PQTRANS_ACTIVE:
        return LINK_BUSY;
    default:
        return LINK_LOST;
    }
}

/* A SQL_ASCII database converts nothing, and may hold bytes that a UTF8 client would be refused. */
static void note_encoding(struct pq_conn *conn)
{
    const char *encoding = PQparameterStatus(conn->handle, "client_encoding");
    bool passes_utf8 = encoding == NULL || strcmp(encoding, "UTF8") == 0 ||
                       (strcmp(encoding, "SQL_ASCII") == 0 && reports(conn, "server_encoding", encoding));
    (void)snprintf(conn->session.other_encoding, sizeof conn->session.other_encoding, "%s",
                   passes_utf8 ? "" : encoding);
}

enum link_state pq_inspect(struct sql_conn *sql, struct reply *last_error)
{
    struct pq_conn *conn = (struct pq_conn *)sql;
    struct pq_watch *watch = &conn->watch;
    enum link_state state = state_of_handle(conn);
    note_refusal(conn);
    bool pipelining = state != LINK_LOST && PQpipelineStatus(conn->handle) != PQ_PIPELINE_OFF;
    if (pipelining && !PQexitPipelineMode(conn->handle))
        state = LINK_BUSY;
    note_encoding(conn);
    if (!watch->in_branch) {
        conn->session.read_only_default = pq_defaults_to_read_only(conn);
        sql->fence_in_doubt = !reports(conn, "application_name", conn->session.fenced_name);
        return state;
    }

    if (state == LINK_BUSY && !watch->left_unread)
        drain(conn);
    if (watch->error.status != REPLY_OK)
        *last_error = watch->error;
    if (watch->ended != LINK_IN_TRANSACTION)
        return watch->ended;
    if (watch->left_unread)
        return LINK_BUSY;
    if (watch->saw_rollback && (state == LINK_IDLE || state == LINK_IN_TRANSACTION) && guard_is_lost(conn))
        return watch->ran_after_rollback ? LINK_ESCAPED : LINK_ROLLED_BACK;
    if (state == LINK_IN_TRANSACTION && watch->refusal.status != REPLY_OK) {
        *last_error = watch->refusal;
        return LINK_FAILED;
    }
    return state == LINK_IDLE && watch->error.status == REPLY_ERROR ? LINK_ROLLED_BACK : state;
}
