/* work.c - the application's statements, as PostgreSQL runs them: bound by the protocol, and prepared if
 * reused. */
#include "drivers/postgresql/dialect.h"

#include <string.h>

static void prepare(struct sql_conn *conn, struct rm_statement *statement, struct cached *cached)
{
    if (cached->name != 0)
        buffer_printf(flight_text(conn), "DEALLOCATE " PREPARED_NAME_FORMAT, cached->name);
    cached->name = ++conn->cache.last_name;
    cached->prepared = true;
    struct item *item = flight_add(conn, ITEM_PARSE);
    item->statement = statement;
    item->cached = cached;
    item->name = cached->name;
}

void postgresql_add_statement(struct sql_conn *conn, struct rm_statement *statement)
{
    bool seen = false;
    struct cached *cached = cache_use(&conn->cache, statement, &seen);
    bool was_prepared = cached != NULL && cached->prepared;
    if (cached != NULL && seen && !was_prepared)
        prepare(conn, statement, cached);

    /* A change to its columns fails a prepared query, and only a whole transaction can simply be run again.
     */
    bool by_name =
        cached != NULL && cached->prepared && (conn->request.role == WORK_WHOLE || !cached->returns_rows);
    struct item *item = flight_add(conn, ITEM_EXECUTE);
    item->statement = statement;
    item->gives_result = true;
    item->cached = cached;
    item->name = by_name ? cached->name : 0;
    item->was_prepared = by_name && was_prepared;
}

/* It is gone, its columns have changed, or the types that its parameters were given no longer fit. */
bool postgresql_may_be_stale(const struct reply *error)
{
    static const char *const classes[] = {"0A", "22", "26", "42"};
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        if (strncmp(error->sqlstate, classes[i], 2) == 0)
            return true;
    }
    return false;
}
