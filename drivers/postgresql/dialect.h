/* dialect.h - PostgreSQL's two-phase commit statements, and what its errors mean. */
#ifndef TROTH_DRIVERS_POSTGRESQL_DIALECT_H
#define TROTH_DRIVERS_POSTGRESQL_DIALECT_H

#include "drivers/sql.h"

extern const struct dialect postgresql_dialect;

/* exam.c */
bool postgresql_examine(struct sql_conn *conn, int64_t deadline_ms);

/* work.c */
void postgresql_add_statement(struct sql_conn *conn, struct rm_statement *statement);
bool postgresql_may_be_stale(const struct reply *error);

/* For a connection that outlives its session, which recovery would otherwise end with its owner. */
extern const char postgresql_unfence_sql[];

#endif
