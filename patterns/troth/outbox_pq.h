/* troth/outbox_pq.h - the outbox in a plain transaction on the application's own PostgreSQL connection. */
#ifndef TROTH_OUTBOX_PQ_H
#define TROTH_OUTBOX_PQ_H

#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <troth/patterns.h>

/** As troth_outbox_send(), but after a failure the caller must roll back. */
static inline troth_result troth_outbox_send_pq(PGconn *conn, const troth_message *message, troth_error *err)
{
    char *sql;
    troth_result result = troth_outbox_sql(TROTH_DIALECT_POSTGRESQL, message, &sql, err);
    if (result != TROTH_OK)
        return result;
    PGresult *reply = PQexec(conn, sql);
    bool ran = PQresultStatus(reply) == PGRES_COMMAND_OK;
    result = ran && strcmp(PQcmdTuples(reply), "1") == 0 ? TROTH_OK : TROTH_ERESOURCE;
    PQclear(reply);
    free(sql);
    if (result != TROTH_OK && err != NULL) {
        const char *why = ran ? "troth_outbox_locks has lost rows, which `troth init --sql` shows how to add"
                              : PQerrorMessage(conn);
        memset(err, 0, sizeof *err);
        err->code = result;
        snprintf(err->message, sizeof err->message, "cannot add to the outbox: %.*s; roll back",
                 (int)strcspn(why, "\n"), why);
    }
    return result;
}

#endif
