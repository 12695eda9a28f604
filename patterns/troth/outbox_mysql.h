/* troth/outbox_mysql.h - the outbox in a plain transaction on the application's own MySQL connection. */
#ifndef TROTH_OUTBOX_MYSQL_H
#define TROTH_OUTBOX_MYSQL_H

#include <mysql.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <troth/patterns.h>

/** As troth_outbox_send(), but after a failure the caller must roll back. */
static inline troth_result troth_outbox_send_mysql(MYSQL *conn, const troth_message *message,
                                                   troth_error *err)
{
    char *sql;
    troth_result result = troth_outbox_sql(TROTH_DIALECT_MYSQL, message, &sql, err);
    if (result != TROTH_OK)
        return result;
    bool ran = mysql_query(conn, sql) == 0;
    result = ran && mysql_affected_rows(conn) == 1 ? TROTH_OK : TROTH_ERESOURCE;
    free(sql);
    if (result != TROTH_OK && err != NULL) {
        memset(err, 0, sizeof *err);
        err->code = result;
        snprintf(err->message, sizeof err->message, "cannot add to the outbox: %s; roll back",
                 ran ? "troth_outbox_locks has lost rows, which `troth init --sql` shows how to add"
                     : mysql_error(conn));
    }
    return result;
}

#endif
