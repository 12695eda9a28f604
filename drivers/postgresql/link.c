/* link.c - the life of a connection through libpq, Troth's own or adopted. */
#include "drivers/postgresql/connection.h"

#include "drivers/postgresql/dialect.h"
#include "xa/url.h"

#include <stdlib.h>
#include <sys/socket.h>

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
    .connect = pq_connect,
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
    if (conn->url.failed ? fault_no_memory(fault) : pq_check_url(conn->url.data, fault))
        return &conn->sql.base;
    destroy_link(&conn->sql);
    return NULL;
}
