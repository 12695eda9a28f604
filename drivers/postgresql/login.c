/* login.c - connects through libpq, and tells a refusal, which needs a person, from a server that is down. */
#include "drivers/postgresql/connection.h"

#include "xa/base/os.h"

#include <stdio.h>
#include <string.h>

#define TOO_MANY_CONNECTIONS "53300"

/* The URL goes last, as `dbname`, so that what it says overrides the others. */
static const char *const keys[] = {"connect_timeout",  "keepalives_idle", "keepalives_interval",
                                   "keepalives_count", "dbname",          NULL};

/* libpq's own complaints quote the URL, password and all, so none is passed on. */
bool pq_check_url(const char *url, struct fault *fault)
{
    char *complaint = NULL;
    PQconninfoOption *options = PQconninfoParse(url, &complaint);
    bool valid = options != NULL;
    for (const PQconninfoOption *option = options; valid && option->keyword != NULL; option++) {
        if (strcmp(option->keyword, "port") == 0 && option->val != NULL)
            valid = option->val[strspn(option->val, "0123456789,")] == '\0';
    }
    bool bad_parameter = complaint != NULL && strstr(complaint, "query parameter") != NULL;
    PQconninfoFree(options);
    PQfreemem(complaint);
    return valid ||
           fault_set(fault, FAULT_PERMANENT,
                     "%s; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?KEY=VALUE with libpq's keys",
                     bad_parameter ? "the URL has a parameter that libpq does not accept"
                                   : "the URL is not valid");
}

/*
 * A notice receiver needs a handle, and a server can warn during the login, so this attempt is only begun.
 * It is not polled to its end, because only libpq's blocking calls move on from a host that stays silent.
 */
static bool make_handle(struct pq_conn *conn, const char *const *values)
{
    conn->handle = PQconnectStartParams(keys, values, 1);
    if (conn->handle == NULL || !pq_watch_install(conn)) {
        PQfinish(conn->handle);
        conn->handle = NULL;
        return fault_no_memory(&conn->sql.base.fault);
    }
    PQsetNoticeReceiver(conn->handle, pq_receive_notice, conn);
    if (PQstatus(conn->handle) != CONNECTION_BAD)
        PQreset(conn->handle);
    return true;
}

static bool says(const PGconn *handle, const char *part)
{
    return strstr(PQerrorMessage(handle), part) != NULL;
}

static bool is_refused(const PGconn *handle, const char *const *values)
{
    /* A standby answers a ping, and is passed over by target_session_attrs only until it is promoted. */
    if (says(handle, "session is read-only") || says(handle, "is in hot standby"))
        return false;
    /* A ping stops at the same demand for encryption, and then takes the server for down. */
    if (says(handle, "certificate") || says(handle, "was required"))
        return true;
    PGPing ping = PQpingParams(keys, values, 1);
    return ping == PQPING_OK || ping == PQPING_NO_ATTEMPT;
}

/*
 * The server may have finished starting between the attempt and the ping, or be full, which a ping does not
 * show. So try once more, for the SQLSTATE, since the words may be in any language.
 */
static bool is_still_refused(PGconn *handle, const char *const *values)
{
    PGVerbosity verbosity = PQsetErrorVerbosity(handle, PQERRORS_SQLSTATE);
    PQreset(handle);
    PQsetErrorVerbosity(handle, verbosity);
    return PQstatus(handle) != CONNECTION_OK && !says(handle, ":  " TOO_MANY_CONNECTIONS) &&
           is_refused(handle, values);
}

static bool log_in(struct pq_conn *conn, int64_t timeout_ms)
{
    struct fault *fault = &conn->sql.base.fault;
    char timeout_s[16];
    (void)snprintf(timeout_s, sizeof timeout_s, "%u", sql_whole_seconds(timeout_ms));
    const char *const values[] = {timeout_s,
                                  NUMBER_TEXT(KEEPALIVE_IDLE_S),
                                  NUMBER_TEXT(KEEPALIVE_INTERVAL_S),
                                  NUMBER_TEXT(KEEPALIVE_COUNT),
                                  conn->url.data,
                                  NULL};
    int64_t started_ms = os_now_ms();
    if (conn->handle != NULL)
        PQreset(conn->handle);
    else if (!make_handle(conn, values))
        return false;
    if (PQstatus(conn->handle) == CONNECTION_OK)
        return true;

    fault_set(fault, FAULT_TRANSIENT, "cannot connect: %s", PQerrorMessage(conn->handle));
    bool failed_fast = os_now_ms() - started_ms < timeout_ms / 2;
    if (failed_fast && is_refused(conn->handle, values) && is_still_refused(conn->handle, values))
        fault->kind = FAULT_PERMANENT;
    return PQstatus(conn->handle) == CONNECTION_OK;
}

bool pq_connect(struct sql_conn *sql, int64_t timeout_ms)
{
    struct pq_conn *conn = (struct pq_conn *)sql;
    if (conn->adopted && conn->handle == NULL)
        return fault_set(
            &sql->base.fault, FAULT_PERMANENT,
            "the application closed the adopted connection; open a new session and adopt another");
    bool connected = conn->is_fresh || log_in(conn, timeout_ms);
    conn->is_fresh = conn->watch.was_reset = false;
    conn->session.greeted_pid = PQbackendPID(conn->handle);
    return connected && wire_attach(&sql->wire, PQsocket(conn->handle), &sql->base.fault);
}
