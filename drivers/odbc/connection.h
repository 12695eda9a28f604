/* connection.h - a connection through unixODBC. */
#ifndef TROTH_DRIVERS_ODBC_CONNECTION_H
#define TROTH_DRIVERS_ODBC_CONNECTION_H

#include "drivers/odbc/source.h"
#include "drivers/sql.h"

#include <sql.h>
#include <sqlext.h>

struct odbc_handles {
    SQLHENV environment;
    SQLHDBC connection;
};

/* What differs between the ODBC drivers of two kinds of server. */
struct family {
    const char *dbms_name;
    const struct dialect *dialect;
    const char *idle_probe; /* Fails if a local transaction has done anything. */
    bool (*is_lost)(const struct reply *error);
    bool mode_change_ends_branch; /* The ODBC driver ends the transaction when autocommit is turned off. */
};

struct odbc_conn {
    struct sql_conn sql;
    struct source source;
    struct odbc_handles handles;
    const struct family *family; /* NULL until the server has been recognised. */
    SQLHSTMT statement;          /* For our own statements. */
    bool in_branch;
    bool is_ending; /* The next statement is the one that ends the branch. */

    /* ODBC cannot send without waiting, so the answer is kept here until it is asked for. */
    struct reply reply;
    struct rows rows;
};

/* link.c */
bool odbc_handles_open(struct odbc_handles *handles);
void odbc_handles_close(struct odbc_handles *handles);
struct rm_conn *odbc_create(const struct rm_target *target, struct fault *fault);

/* exchange.c */
void odbc_describe(const struct odbc_conn *conn, SQLSMALLINT type, SQLHANDLE handle, struct reply *reply);
/* Run one statement, leaving its answer in the connection's `reply` and `rows`. */
bool odbc_run(struct odbc_conn *conn, const char *sql);
bool odbc_autocommit_is_on(const struct odbc_conn *conn);
/* False if it is off, and turning it on would commit a local transaction. */
bool odbc_turn_autocommit_on(struct odbc_conn *conn);
bool odbc_send(struct sql_conn *sql, const struct parcel *parcel);
void odbc_receive(struct sql_conn *sql, struct reply *reply, struct rows *rows, bool closes_window);

/* socket.c: the descriptor that the ODBC driver talks to its server on, or -1 with the fault set. */
int odbc_find_socket(struct odbc_conn *conn, int64_t deadline_ms);

#endif
