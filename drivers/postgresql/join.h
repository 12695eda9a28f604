/* join.h - joinable branches through libpq. */
#ifndef TROTH_DRIVERS_POSTGRESQL_JOIN_H
#define TROTH_DRIVERS_POSTGRESQL_JOIN_H

#include "drivers/join.h"
#include "drivers/postgresql/connection.h"

/* Prepared statements belong to a session, so a proxy takes its own along. */
struct pq_statements {
    PGresult *list;  /* As last read from a session, or NULL. */
    uint64_t hash;   /* Of that list, or 0 if it is empty. */
    uint64_t latest; /* Random, and renewed with the list. It stands for the unnamed statement. */
    bool have_changed;
    bool some_are_missing; /* From the present session, because their tables were locked. */
};

/* Which statements a session has, in the same terms. */
struct pq_loaded {
    uint64_t hash;
    uint64_t latest;
    bool may_have_unnamed;
};

/* join.c */
extern const struct join_driver pq_join_driver;

/* join_statements.c */
bool pq_statements_read(struct pq_statements *statements, struct pq_conn *conn);
bool pq_statements_load(struct pq_statements *statements, struct pq_conn *conn, struct pq_loaded loaded);

#endif
