/* troth/outbox_pq.h - the outbox in a plain transaction on the application's own PostgreSQL connection. */
#ifndef TROTH_OUTBOX_PQ_H
#define TROTH_OUTBOX_PQ_H

#include <libpq-fe.h>
#include <stdlib.h>
#include <troth/patterns.h>

/** A troth_execute_fn for a PGconn. */
static inline int64_t troth_execute_pq(void *conn, const char *sql, const char **why)
{
    PGresult *reply = PQexec((PGconn *)conn, sql);
    int64_t rows = PQresultStatus(reply) == PGRES_COMMAND_OK ? strtol(PQcmdTuples(reply), NULL, 10) : -1;
    PQclear(reply);
    *why = PQerrorMessage((PGconn *)conn);
    return rows;
}

/** As troth_outbox_send(). After a failure the transaction cannot commit; roll it back. */
static inline troth_result troth_outbox_send_pq(PGconn *conn, const troth_message *message, troth_error *err)
{
    return troth_outbox_send_on(conn, TROTH_DIALECT_POSTGRESQL, troth_execute_pq, message, err);
}

#endif
