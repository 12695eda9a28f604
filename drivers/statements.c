/* statements.c - puts the application's statements into a pipeline, and accounts for one that failed. */
#include "drivers/dialect.h"

#include <string.h>

void sql_add_work(struct sql_conn *conn)
{
    struct rm_work *work = conn->request.work;
    conn->pipeline.work_from = conn->pipeline.items.count;
    if (work != NULL) {
        ARRAY_EACH (struct rm_statement *const, statement, &work->statements)
            conn->dialect->add_statement(conn, *statement);
    }
    conn->pipeline.work_to = conn->pipeline.items.count;
}

/* Treat as unprepared what was to be prepared from the failure on, since that may not have run. */
static void doubt_cache(struct sql_conn *conn, bool stale)
{
    const struct pipeline *pipeline = &conn->pipeline;
    for (size_t i = pipeline->failed_at; i < pipeline->work_to; i++) {
        const struct item *item = pipeline_item(pipeline, i);
        if (item->cached == NULL || item->was_prepared)
            continue;
        item->cached->prepared = false;
        if (item->kind == ITEM_PARSE)
            item->cached->name = 0;
    }
    /* The others are as likely to be stale, and the transaction gets only one more try. */
    if (stale && strcmp(pipeline->reply.sqlstate, "26000") == 0)
        cache_clear(&conn->cache); /* On PostgreSQL, dropping one that is gone is an error too. */
    else if (stale)
        cache_doubt(&conn->cache);
}

int sql_fail_work(struct sql_conn *conn)
{
    const struct pipeline *pipeline = &conn->pipeline;
    const struct item *failed = pipeline_item(pipeline, pipeline->failed_at);
    struct rm_work *work = conn->request.work;
    work->failed = failed->statement;
    work->stale = conn->dialect->is_stale(conn, failed);
    memcpy(work->sqlstate, pipeline->reply.sqlstate, sizeof work->sqlstate);
    doubt_cache(conn, work->stale);
    (void)conn->dialect->explain(conn, STATEMENT_FAILED, &pipeline->reply);
    /* The driver will send it differently next time, and each statement of the work may need such a try. */
    if (work->stale && failed->statement != NULL && !failed->was_prepared)
        conn->base.fault.kind = FAULT_CONFLICT;
    return XAER_RMERR;
}
