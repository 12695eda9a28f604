/* login.c - connects through libpq, and tells a refusal, which needs a person, from a server that is down. */
#include "drivers/postgresql/connection.h"

#include "xa/base/os.h"
#include "xa/url.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOO_MANY_CONNECTIONS "53300"
#define CANNOT_CONNECT_NOW "57P03"

/* The URL, as `dbname`, overrides what comes before it. */
static const char *const keys[] = {"connect_timeout",
                                   "keepalives_idle",
                                   "keepalives_interval",
                                   "keepalives_count",
                                   "dbname",
                                   "password",
                                   NULL};
enum { PASSWORD_AT = 5 };

static const struct url_hint hints[] = {
    {"useSSL sslfactory ssl-mode", "write sslmode=disable, sslmode=require or sslmode=verify-full instead"},
    {"currentSchema schema search_path", "write options=-csearch_path%3DSCHEMA instead"},
    {"ApplicationName", "write application_name=NAME instead"},
    {"connectTimeout loginTimeout socketTimeout", "remove it, and set server_timeout in [troth]"},
    {"targetServerType", "write target_session_attrs=primary or target_session_attrs=standby instead"},
    {"password-file passwordFile", "write " PASSWORD_FILE_KEY "=PATH instead"},
    {NULL, "remove it, or write it as libpq's KEY=VALUE, with any `=` or `&` in the value percent-encoded"},
};

static bool is_accepted(const char *name, const char *value)
{
    struct buffer url = {0};
    buffer_printf(&url, "postgresql://?%s%s%s", name, value == NULL ? "" : "=", value == NULL ? "" : value);
    PQconninfoOption *options = url.failed ? NULL : PQconninfoParse(url.data, NULL);
    bool accepted = url.failed || options != NULL;
    PQconninfoFree(options);
    buffer_release(&url);
    return accepted;
}

static bool check_parameters(const char *text, struct fault *fault)
{
    struct url url;
    bool valid = url_split(&url, text) || fault_no_memory(fault);
    for (char *name, *value; valid && url_take_parameter(&url, &name, &value);)
        valid = is_accepted(name, value) || url_refuse_parameter(text, name, hints, fault);
    buffer_release(&url.text);
    return valid;
}

/* libpq's own complaints quote the URL, password and all, so none is passed on. */
bool pq_check_url(const char *url, struct fault *fault)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    const char *flaw = options == NULL ? "the URL is not valid" : NULL;
    for (const PQconninfoOption *option = options; flaw == NULL && option->keyword != NULL; option++) {
        if (strcmp(option->keyword, "port") == 0 && option->val != NULL &&
            option->val[strspn(option->val, "0123456789,")] != '\0')
            flaw = "the URL is not valid, because its port is not a number";
    }
    PQconninfoFree(options);
    return flaw == NULL ||
           (check_parameters(url, fault) &&
            fault_set(fault, FAULT_PERMANENT,
                      "%s; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?KEY=VALUE with libpq's keys",
                      flaw));
}

/*
 * A notice receiver needs a handle, and a server can warn during the login, so this attempt is only begun.
 * It is not polled to its end, because only libpq's blocking calls move on from a host that stays silent.
 */
static bool make_handle(struct pq_conn *conn, const char *const *values)
{
    const char *filled[COUNT_OF(keys)];
    char *filler = NULL;
    if (values[PASSWORD_AT] != NULL && (filler = pq_make_password_filler()) == NULL)
        return fault_no_memory(&conn->sql.base.fault);
    memcpy(filled, values, sizeof filled);
    filled[PASSWORD_AT] = filler;
    conn->handle = PQconnectStartParams(keys, filled, 1);
    free(filler);
    if (conn->handle == NULL || !pq_watch_install(conn)) {
        PQfinish(conn->handle);
        conn->handle = NULL;
        return fault_no_memory(&conn->sql.base.fault);
    }
    PQsetNoticeReceiver(conn->handle, pq_receive_notice, conn);
    pq_find_password_room(conn);
    pq_set_password(conn, values[PASSWORD_AT]);
    if (PQstatus(conn->handle) != CONNECTION_BAD)
        PQreset(conn->handle);
    return true;
}

static bool says(const PGconn *handle, const char *part)
{
    return strstr(PQerrorMessage(handle), part) != NULL;
}

static bool is_refused(const PGconn *handle, const char *const *values, struct fault_detail *detail)
{
    /* A standby answers a ping, and is passed over by target_session_attrs only until it is promoted. */
    if (says(handle, "session is read-only") || says(handle, "is in hot standby"))
        return false;
    /* A ping stops at the same demand for encryption, and then takes the server for down. */
    if (says(handle, "certificate") || says(handle, "was required"))
        return true;
    PGPing ping = PQpingParams(keys, values, 1);
    if (ping == PQPING_REJECT) /* libpq answers so for this SQLSTATE alone. */
        memcpy(detail->sqlstate, CANNOT_CONNECT_NOW, sizeof detail->sqlstate);
    return ping == PQPING_OK || ping == PQPING_NO_ATTEMPT;
}

/* At this verbosity, each server's line ends in its severity and its SQLSTATE. The last one counts. */
static void read_sqlstate(const PGconn *handle, struct fault_detail *detail)
{
    static const char lead[] = ":  ";
    const size_t length = sizeof detail->sqlstate - 1;
    for (const char *at = PQerrorMessage(handle); (at = strstr(at, lead)) != NULL;) {
        at += strlen(lead);
        if (strspn(at, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == length && at[length] == '\n')
            memcpy(detail->sqlstate, at, length);
    }
}

/*
 * The server may have finished starting between the attempt and the ping, or be full, which a ping does not
 * show. So try once more, for the SQLSTATE, since the words may be in any language.
 */
static bool is_still_refused(PGconn *handle, const char *const *values, struct fault_detail *detail)
{
    PGVerbosity verbosity = PQsetErrorVerbosity(handle, PQERRORS_SQLSTATE);
    PQreset(handle);
    PQsetErrorVerbosity(handle, verbosity);
    read_sqlstate(handle, detail);
    return PQstatus(handle) != CONNECTION_OK && !says(handle, ":  " TOO_MANY_CONNECTIONS) &&
           is_refused(handle, values, detail);
}

static bool log_in_with(struct pq_conn *conn, const char *password, int64_t timeout_ms)
{
    struct fault *fault = &conn->sql.base.fault;
    char timeout_s[16];
    (void)snprintf(timeout_s, sizeof timeout_s, "%u", sql_whole_seconds(timeout_ms));
    const char *const values[] = {timeout_s,
                                  NUMBER_TEXT(KEEPALIVE_IDLE_S),
                                  NUMBER_TEXT(KEEPALIVE_INTERVAL_S),
                                  NUMBER_TEXT(KEEPALIVE_COUNT),
                                  conn->url.data,
                                  password,
                                  NULL};
    int64_t started_ms = os_now_ms();
    if (conn->handle != NULL) {
        pq_set_password(conn, password);
        PQreset(conn->handle);
    } else if (!make_handle(conn, values)) {
        return false;
    }
    if (PQstatus(conn->handle) == CONNECTION_OK)
        return true;

    fault_set(fault, FAULT_TRANSIENT, "cannot connect: %s", PQerrorMessage(conn->handle));
    bool failed_fast = os_now_ms() - started_ms < timeout_ms / 2;
    if (failed_fast && is_refused(conn->handle, values, &fault->detail) &&
        is_still_refused(conn->handle, values, &fault->detail))
        fault->kind = FAULT_PERMANENT;
    return PQstatus(conn->handle) == CONNECTION_OK;
}

static bool log_in(struct pq_conn *conn, int64_t timeout_ms)
{
    char *password = NULL;
    bool connected = pq_choose_password(conn, &password) ? log_in_with(conn, password, timeout_ms)
                                                         : fault_no_memory(&conn->sql.base.fault);
    free(password);
    return connected;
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
