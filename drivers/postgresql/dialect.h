/* dialect.h - PostgreSQL's two-phase commit statements, and what its errors mean. */
#ifndef TROTH_DRIVERS_POSTGRESQL_DIALECT_H
#define TROTH_DRIVERS_POSTGRESQL_DIALECT_H

#include "drivers/sql.h"

extern const struct dialect postgresql_dialect;
extern const struct rm_catalog postgresql_catalog;

/* diagnostics.c */
bool postgresql_examine(struct sql_conn *conn, int64_t deadline_ms);

/* finish.c */
#define HAS_STANDBY "(current_setting('synchronous_standby_names') <> '' AND NOT pg_is_in_recovery())::int"
int postgresql_send_finish(struct sql_conn *conn);
int postgresql_judge_finish(struct sql_conn *conn);
int postgresql_flush(struct sql_conn *conn, int64_t deadline_ms);
/* Add select items that make a commit wait for the standby, and warn if that is cut short. */
void postgresql_add_safe_levels(const struct sql_conn *conn, struct buffer *sql, bool local);
/*
 * After a step that succeeded: XA_OK if the standby has it, or XAER_RMFAIL. `unobserved` means that it ran
 * without those levels.
 */
int postgresql_confirm_wait(struct sql_conn *conn, bool unobserved);

/* work.c */
void postgresql_add_statement(struct sql_conn *conn, struct rm_statement *statement);
bool postgresql_may_be_stale(const struct reply *error);

/* server.c */
bool postgresql_set_up(struct sql_conn *conn, int64_t deadline_ms);
int postgresql_scan(struct sql_conn *conn, struct rm_scan *found, int64_t deadline_ms);
int postgresql_fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them, int64_t deadline_ms);
int postgresql_find_holder(struct sql_conn *conn, uint64_t key, bool end_it, int64_t deadline_ms);
extern const char postgresql_list_sql[]; /* The names of all that is prepared, XIDs or not. */
/* For a connection that outlives its session, which recovery would otherwise end with its owner. */
extern const char postgresql_unfence_sql[];

#endif
