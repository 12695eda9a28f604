#include "drivers/postgresql/connection.h"

#include "drivers/postgresql/dialect.h"
#include "xa/base/os.h"
#include "xa/url.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* libpq would print these. An application that wants them sets its own receiver when it connects. */
static void keep_warning(void *argument, const PGresult *notice)
{
    struct pq_conn *conn = argument;
    const char *sqlstate = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    if (sqlstate != NULL && message != NULL && strcmp(sqlstate, "01000") == 0)
        line_format(conn->notice, sizeof conn->notice, "%s", message);
}

/* Tell a server that refuses us, which needs a person, from one that is down. */
static bool is_refused(const PGconn *handle, const char *const *keys, const char *const *values)
{
    const char *message = PQerrorMessage(handle);
    /* A standby answers a ping, and is passed over by target_session_attrs only until it is promoted. */
    if (strstr(message, "session is read-only") != NULL || strstr(message, "is in hot standby") != NULL)
        return false;
    /* A ping stops at the same demand for encryption, and then takes the server for down. */
    bool unmet_demand = strstr(message, "certificate") != NULL || strstr(message, "was required") != NULL;
    return unmet_demand || PQpingParams(keys, values, 1) == PQPING_OK;
}

static bool connect_link(struct sql_conn *sql, int64_t timeout_ms)
{
    struct pq_conn *conn = (struct pq_conn *)sql;
    char timeout_s[24];
    (void)snprintf(timeout_s, sizeof timeout_s, "%lld", (long long)(timeout_ms + 999) / 1000);
    /* What the URL says overrides the keys before it. */
    const char *const keys[] = {"connect_timeout",  "keepalives_idle", "keepalives_interval",
                                "keepalives_count", "dbname",          NULL};
    const char *const values[] = {timeout_s,
                                  NUMBER_TEXT(KEEPALIVE_IDLE_S),
                                  NUMBER_TEXT(KEEPALIVE_INTERVAL_S),
                                  NUMBER_TEXT(KEEPALIVE_COUNT),
                                  conn->url.data,
                                  NULL};
    int64_t started_ms = os_now_ms();
    if (conn->adopted && conn->handle == NULL)
        return fault_set(
            &sql->base.fault, FAULT_PERMANENT,
            "the application closed the adopted connection; open a new session and adopt another");
    if (conn->is_fresh) {
        conn->is_fresh = false;
    } else if (conn->handle != NULL) {
        PQreset(conn->handle);
    } else if ((conn->handle = PQconnectdbParams(keys, values, 1)) != NULL && pq_watch_install(conn)) {
        PQsetNoticeReceiver(conn->handle, keep_warning, conn);
    } else {
        PQfinish(conn->handle);
        conn->handle = NULL;
        return fault_no_memory(&sql->base.fault);
    }
    bool refused = PQstatus(conn->handle) != CONNECTION_OK && os_now_ms() - started_ms < timeout_ms / 2 &&
                   is_refused(conn->handle, keys, values);
    if (refused) { /* Unless the server finished starting between the attempt and the ping. */
        PQreset(conn->handle);
        refused = PQstatus(conn->handle) != CONNECTION_OK && is_refused(conn->handle, keys, values);
    }
    conn->watch.was_reset = false;
    if (PQstatus(conn->handle) != CONNECTION_OK)
        return fault_set(&sql->base.fault, refused ? FAULT_PERMANENT : FAULT_TRANSIENT, "cannot connect: %s",
                         PQerrorMessage(conn->handle));
    return wire_attach(&sql->wire, PQsocket(conn->handle), &sql->base.fault);
}

static void disconnect_link(struct sql_conn *sql)
{
    struct pq_conn *conn = (struct pq_conn *)sql;
    pq_watch(sql, false);
    if (PQstatus(conn->handle) != CONNECTION_OK)
        return;
    /* Reading to the end of the socket is what makes libpq drop the connection yet keep the handle. */
    shutdown(PQsocket(conn->handle), SHUT_RDWR);
    while (PQconsumeInput(conn->handle) && PQstatus(conn->handle) == CONNECTION_OK)
        continue;
}

static void destroy_link(struct sql_conn *sql)
{
    struct pq_conn *conn = (struct pq_conn *)sql;
    if (conn->adopted) {
        pq_watch_remove(conn);
        if (PQtransactionStatus(conn->handle) == PQTRANS_IDLE)
            PQclear(PQexec(conn->handle, postgresql_unfence_sql));
        wire_let_go(&sql->wire);
    } else {
        PQfinish(conn->handle);
        wire_detach(&sql->wire);
    }
    buffer_release(&conn->url);
    buffer_release(&conn->parameters);
    free(conn);
}

static void *handle_of(struct sql_conn *sql)
{
    return ((struct pq_conn *)sql)->handle;
}

static const struct link pq_link = {
    .window_items = SIZE_MAX, /* libpq reads while it waits to write. */
    .window_bytes = SIZE_MAX,
    .connect = connect_link,
    .disconnect = disconnect_link,
    .destroy = destroy_link,
    .send = pq_send,
    .receive = pq_receive,
    .watch = pq_watch,
    .inspect = pq_inspect,
    .handle = handle_of,
    .withhold = pq_withhold,
    .restore = pq_restore,
};

/* libpq's own complaints quote the URL, password and all, so none is passed on. */
static bool check_url(const char *url, struct fault *fault)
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

bool pq_adopt(struct rm_conn *base, void *handle)
{
    struct pq_conn *conn = (struct pq_conn *)base;
    if (PQtransactionStatus(handle) != PQTRANS_IDLE || PQpipelineStatus(handle) != PQ_PIPELINE_OFF)
        return fault_set(&base->fault, FAULT_PERMANENT,
                         "the connection is not open and idle; connect it, or commit, first");
    conn->handle = handle;
    conn->adopted = conn->is_fresh = pq_watch_install(conn);
    conn->handle = conn->adopted ? handle : NULL;
    return conn->adopted ||
           fault_set(&base->fault, FAULT_PERMANENT, "another resource or session has adopted the connection");
}

struct rm_conn *pq_create(const struct rm_target *target, struct fault *fault)
{
    struct pq_conn *conn = calloc(1, sizeof *conn);
    if (conn == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    sql_init(&conn->sql, &pq_link, &postgresql_dialect, target);
    url_normalize(&conn->url, target->url);
    if (conn->url.failed ? fault_no_memory(fault) : check_url(conn->url.data, fault))
        return &conn->sql.base;
    destroy_link(&conn->sql);
    return NULL;
}
