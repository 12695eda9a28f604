/* link.c - the life of a connection through libpq, Troth's own or adopted. */
#include "drivers/postgresql/connection.h"

#include "drivers/sql.h"
#include "xa/url.h"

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

static void release_link(struct sql_conn *sql)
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
    postgresql_release_binding(&conn->binding);
    buffer_release(&conn->parameters);
}

static void *handle_of(struct rm_conn *base)
{
    return ((struct pq_conn *)base)->handle;
}

/* libpq has no hook for sending. This call only reads two flags of the handle, and a stale answer does no
 * harm. */
static bool is_busy(struct sql_conn *sql)
{
    return PQtransactionStatus(((struct pq_conn *)sql)->handle) == PQTRANS_ACTIVE;
}

static const struct link pq_link = {
    .window_items = SIZE_MAX, /* libpq reads while it waits to write. */
    .window_bytes = SIZE_MAX,
    .connect = pq_connect,
    .disconnect = disconnect_link,
    .release = release_link,
    .send = pq_send,
    .receive = pq_receive,
    .is_busy = is_busy,
    .watch = pq_watch,
    .inspect = pq_inspect,
};

static bool adopt(struct rm_conn *base, void *handle)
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

static bool init(struct rm_conn *base, const struct rm_target *target, struct fault *fault)
{
    struct pq_conn *conn = (struct pq_conn *)base;
    sql_init(&conn->sql, &pq_link, target);
    conn->sql.dialect = &postgresql_dialect;
    conn->sql.session = &conn->session;
    url_normalize(&conn->url, target->url);
    return password_take_file(&conn->sql.password, &conn->url, fault) && pq_check_url(conn->url.data, fault);
}

const struct rm_driver troth_pq_driver = {
    SQL_DRIVER,
    .kind = "PostgreSQL",
    .catalog = &postgresql_catalog,
    .embedding = &pq_embedding,
    .conn_size = sizeof(struct pq_conn),
    .init = init,
    .handle = handle_of,
    .adopt = adopt,
    .withhold = pq_withhold,
    .restore = pq_restore,
};
