/* dialect.h - the XA statements of MySQL and MariaDB, and what their errors mean. */
#ifndef TROTH_DRIVERS_MYSQL_DIALECT_H
#define TROTH_DRIVERS_MYSQL_DIALECT_H

#include "drivers/sql.h"

extern const struct dialect mysql_dialect;

/* Whether this error from one of the application's statements undid its whole branch. */
bool mysql_error_ends_branch(unsigned number);

/* work.c */
void mysql_add_statement(struct sql_conn *conn, struct rm_statement *statement);
bool mysql_may_be_stale(const struct reply *error);

/* The dialect's operations outside any branch, from server.c. */
enum { FENCE_SQL_SIZE = 192 };
void mysql_fence_expression(const struct sql_conn *conn, char sql[FENCE_SQL_SIZE]); /* Takes it, if lost. */
bool mysql_server_set_up(struct sql_conn *conn, int64_t deadline_ms);
int mysql_server_scan(struct sql_conn *conn, struct rm_scan *found, int64_t deadline_ms);
int mysql_server_fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them, int64_t deadline_ms);

#endif
