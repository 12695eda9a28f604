/* troth/outbox_mysql.h - the outbox in a plain transaction on the application's own MySQL connection. */
#ifndef TROTH_OUTBOX_MYSQL_H
#define TROTH_OUTBOX_MYSQL_H

#include <mysql.h>
#include <troth/patterns.h>

/** A troth_execute_fn for a MYSQL. */
static inline int64_t troth_execute_mysql(void *conn, const char *sql, const char **why)
{
    int64_t rows = mysql_query((MYSQL *)conn, sql) == 0 ? (int64_t)mysql_affected_rows((MYSQL *)conn) : -1;
    *why = mysql_error((MYSQL *)conn);
    return rows;
}

/** As troth_outbox_send(). After a failure the transaction cannot commit; roll it back. */
static inline troth_result troth_outbox_send_mysql(MYSQL *conn, const troth_message *message,
                                                   troth_error *err)
{
    return troth_outbox_send_on(conn, TROTH_DIALECT_MYSQL, troth_execute_mysql, message, err);
}

#endif
