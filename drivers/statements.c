/* statements.c - puts the application's statements into a flight, and accounts for one that failed. */
#include "drivers/sql.h"

#include <string.h>

void sql_add_work(struct sql_conn *conn)
{
    struct rm_work *work = conn->request.work;
    conn->flight.work_from = conn->flight.items.count;
    if (work != NULL) {
        work->failed = NULL;
        work->stale = false;
        work->sqlstate[0] = '\0';
        ARRAY_EACH (struct rm_statement *const, statement, &work->statements)
            conn->dialect->add_statement(conn, *statement);
    }
    conn->flight.work_to = conn->flight.items.count;
}

/* What was to be prepared after the failure may not have been, and what failed may need it afresh. */
static void doubt_cache(struct sql_conn *conn, bool stale)
{
    const struct flight *flight = &conn->flight;
    for (size_t i = flight->failed_at; i < flight->work_to; i++) {
        const struct item *item = flight_item(flight, i);
        if (item->cached == NULL || item->was_prepared)
            continue;
        item->cached->prepared = false;
        if (item->kind == ITEM_PARSE)
            item->cached->name = 0;
    }
    /* The others are as likely to be stale, and the transaction gets only one more try. */
    if (stale && strcmp(flight->reply.sqlstate, "26000") == 0)
        cache_clear(&conn->cache); /* On PostgreSQL, dropping one that is gone is an error too. */
    else if (stale)
        cache_doubt(&conn->cache);
}

void sql_blame_statement(struct sql_conn *conn)
{
    const struct flight *flight = &conn->flight;
    const struct item *failed = flight_item(flight, flight->failed_at);
    struct rm_work *work = conn->request.work;
    work->failed = failed->statement;
    work->stale =
        conn->dialect->may_be_stale(&flight->reply) && (failed->was_prepared || failed->statement == NULL);
    /* A function can change the role unseen. From now on this connection allows for that. */
    if (failed->statement != NULL && failed->statement->as_login &&
        strcmp(flight->reply.sqlstate, "42501") == 0) {
        work->stale = !conn->settings_touched;
        conn->settings_touched = true;
    }
    memcpy(work->sqlstate, flight->reply.sqlstate, sizeof work->sqlstate);
    doubt_cache(conn, work->stale);
    (void)conn->dialect->explain(conn, &flight->reply);
}

int sql_fail_work(struct sql_conn *conn)
{
    sql_blame_statement(conn);
    /* The branch is still there, perhaps prepared by what was sent behind the statement. */
    conn->link->watch(conn, true);
    conn->work_failed = true;
    return XAER_RMERR;
}
