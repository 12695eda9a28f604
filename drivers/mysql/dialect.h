/* dialect.h - the XA statements of MySQL and MariaDB, and what their errors mean. */
#ifndef TROTH_DRIVERS_MYSQL_DIALECT_H
#define TROTH_DRIVERS_MYSQL_DIALECT_H

#include "drivers/mysql/errors.h"

extern const struct dialect mysql_dialect;
extern const struct rm_catalog mysql_catalog;

void mysql_add_xid(struct buffer *sql, const XID *xid);

/* shared.c */
bool mysql_uses_marks(const struct sql_conn *conn);
bool mysql_set_up_marks(struct sql_conn *conn, int64_t deadline_ms);
void mysql_add_branch_lock(struct sql_conn *conn);
void mysql_add_mark(struct sql_conn *conn);
int mysql_let_go(struct sql_conn *conn, int code); /* Returns `code`, and keeps its explanation. */
int mysql_find_holder(struct sql_conn *conn, uint64_t key, bool end_it, int64_t deadline_ms);
int mysql_confirm(struct sql_conn *conn, uint64_t key, int64_t deadline_ms);

/* exam.c */
bool mysql_examine(struct sql_conn *conn, int64_t deadline_ms);

/* work.c */
void mysql_add_statement(struct sql_conn *conn, struct rm_statement *statement);
bool mysql_may_be_stale(const struct reply *error);

/* server.c */
enum { FENCE_SQL_SIZE = 192 };
void mysql_fence_expression(const struct sql_conn *conn, char sql[FENCE_SQL_SIZE]); /* Takes it, if lost. */
bool mysql_server_set_up(struct sql_conn *conn, int64_t deadline_ms);
int mysql_server_scan(struct sql_conn *conn, struct rm_scan *found, int64_t deadline_ms);
int mysql_find_lock_holder(struct sql_conn *conn, const char *name, bool end_it, int64_t deadline_ms);
int mysql_server_fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them, int64_t deadline_ms);

#endif
