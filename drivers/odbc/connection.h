/* connection.h - a connection through unixODBC. */
#ifndef TROTH_DRIVERS_ODBC_CONNECTION_H
#define TROTH_DRIVERS_ODBC_CONNECTION_H

#include "drivers/mysql/dialect.h"
#include "drivers/odbc/source.h"
#include "drivers/postgresql/dialect.h"

#include <sql.h>
#include <sqlext.h>

enum { PROBE_MS = 5000 };

struct odbc_handles {
    SQLHENV environment;
    SQLHDBC connection;
};

/* What a MariaDB session has counted so far. */
struct counters {
    int64_t undone;  /* Rollbacks, of a statement or to a savepoint, that an engine was asked for. */
    int64_t refused; /* Statements that were denied, or ran out of time. */
    int64_t savepoint_rollbacks;
    int64_t engines; /* That take part in a write: InnoDB, and the binary log if it is on. */
};

struct odbc_conn {
    struct sql_conn sql;
    struct pg_session postgresql; /* The server decides which of these two is used. */
    struct my_session mysql;
    struct source source;
    struct odbc_handles handles;
    SQLHSTMT statement; /* For our own statements. */
    bool in_branch;
    bool is_ending;           /* The next statement is the one that ends the branch. */
    struct counters at_start; /* Of the branch. */

    /* ODBC cannot send without waiting, so the answer is kept here until it is asked for. */
    struct reply reply;
    struct rows rows;
};

static inline bool odbc_is_postgresql(const struct odbc_conn *conn)
{
    return conn->sql.dialect == &postgresql_dialect;
}

/* link.c */
bool odbc_handles_open(struct odbc_handles *handles);
__attribute__((visibility("default"))) extern const struct rm_driver troth_odbc_driver;

/* exchange.c */
void odbc_describe(const struct odbc_conn *conn, SQLSMALLINT type, SQLHANDLE handle, struct reply *reply);
/* Run one statement, leaving its answer in the connection's `reply` and `rows`. */
bool odbc_run(struct odbc_conn *conn, const char *sql);
bool odbc_autocommit_is_on(const struct odbc_conn *conn);
/* False if it is off, and turning it on would commit a local transaction. */
bool odbc_turn_autocommit_on(struct odbc_conn *conn);
bool odbc_send(struct sql_conn *sql, const struct item *item, const char *text, size_t size);
void odbc_receive(struct sql_conn *sql, const struct item *item, struct reply *reply, struct rows *rows);

/* failures.c */
void odbc_start_counting(struct odbc_conn *conn);
/* LINK_IN_TRANSACTION, or else LINK_FAILED or LINK_LOST with `error` set. */
enum link_state odbc_find_failure(struct odbc_conn *conn, struct reply *error);

/* socket.c: the descriptor that the ODBC driver talks to its server on, or -1 with the fault set. */
int odbc_find_socket(struct odbc_conn *conn, int64_t deadline_ms);

#endif
