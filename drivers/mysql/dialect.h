/* dialect.h - the XA statements of MySQL and MariaDB, and what their errors mean. */
#ifndef TROTH_DRIVERS_MYSQL_DIALECT_H
#define TROTH_DRIVERS_MYSQL_DIALECT_H

#include "drivers/mysql/errors.h"
#include "drivers/mysql/words.h"

/* Of a row in information_schema. */
#define QUOTED_TABLE_NAME \
    "CONCAT('`', REPLACE(table_schema, '`', '``'), '`.`', REPLACE(table_name, '`', '``'), '`')"

/* An assignment that runs an expression and changes nothing. MySQL's DO would change FOUND_ROWS(). */
#define EVALUATE(expression) "sql_notes = @@sql_notes + 0 * IFNULL(" expression ", 0)"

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

/* bulk.c */
bool mysql_may_hide_errors(struct words sql);
void mysql_bulk_note_statement(struct sql_conn *conn, struct words sql);
void mysql_bulk_note_failure(struct sql_conn *conn);
void mysql_bulk_note_variable(struct sql_conn *conn, struct words name, struct words value);
int mysql_bulk_start(struct sql_conn *conn, int64_t deadline_ms);
int mysql_bulk_check(struct sql_conn *conn, int64_t deadline_ms); /* XA_OK if the branch is surely whole. */

/* semisync.c: each gives XA_RETRY for want of a replica, and XA_OK where none is waited for. */
bool mysql_set_up_semi_sync(struct sql_conn *conn, const struct rows *settings, int64_t deadline_ms);
int mysql_note_replication(struct sql_conn *conn, int64_t deadline_ms); /* As a branch begins. */
int mysql_require_replica(struct sql_conn *conn, int64_t deadline_ms);  /* Before a write. */
int mysql_check_replicated(struct sql_conn *conn, int64_t deadline_ms); /* After one. */
/* The same for a session that cannot write again, because it holds a prepared branch. */
int mysql_check_prepare_replicated(struct sql_conn *conn, int64_t deadline_ms);
int mysql_await_replica(struct sql_conn *conn, int64_t deadline_ms); /* For all that any session wrote. */

/* durable.c */
int mysql_flush_rollbacks(struct sql_conn *conn, int64_t deadline_ms);
int mysql_confirm_run(struct sql_conn *conn);

/* nontransactional.c: after a rollback that succeeded, gives `code`, or XA_HEURMIX if it kept a write. */
int mysql_judge_rollback(struct sql_conn *conn, int code);

/* diagnostics.c */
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
