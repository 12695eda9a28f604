/* parameters.h - a batch's statement and its values, as they are sent to PostgreSQL. */
#ifndef TROTH_DRIVERS_POSTGRESQL_PARAMETERS_H
#define TROTH_DRIVERS_POSTGRESQL_PARAMETERS_H

#include "drivers/dialect.h"

struct pg_parameter {
    const struct rm_value *value;
    bool is_text; /* The server could not infer its type. */
    bool is_used;
};

/* A statement as it is sent. */
struct pg_binding {
    struct buffer sql;
    struct array parameters; /* Of struct pg_parameter. */
    bool has_repeats;        /* Splitting would change it. */
};

/* False when memory ran out. */
bool postgresql_bind(struct pg_binding *binding, const struct rm_statement *statement, bool splits);
void postgresql_release_binding(struct pg_binding *binding);
bool postgresql_is_split(struct sql_conn *conn, const struct rm_statement *statement);
/* After the statement has failed: true if it is split from now on, since that may help. */
bool postgresql_try_splitting(struct sql_conn *conn, const struct rm_statement *statement);

#endif
