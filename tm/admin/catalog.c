#include "tm/admin/catalog.h"

/* Releases `sql`. With XA_OK, `rows` receives what it returned, unless that is NULL. */
static int run(const struct visit *visit, struct buffer *sql, struct rows *rows)
{
    int code = XAER_RMERR;
    struct rm_statement statement = {.sql = sql->data};
    struct rm_statement *statements[] = {&statement};
    struct rm_work work = {.statements = {statements, 1, 1}};
    if (!sql->failed) {
        statement.sql_hash = name_hash(sql->data);
        code = rm_run(visit->rm, &work, manager_server_deadline(visit->resource->tm));
    }
    if (code == XA_OK && rows != NULL)
        *rows = statement.rows;
    else
        rows_release(&statement.rows);
    buffer_release(sql);
    return code;
}

bool catalog_list_names(const struct visit *visit, struct rows *names)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    struct buffer sql = {0};
    if (catalog == NULL || catalog->list_names == NULL)
        return false;
    buffer_add_text(&sql, catalog->list_names);
    return run(visit, &sql, names) == XA_OK;
}

int catalog_finish_named(const struct visit *visit, const char *name, bool commit)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    struct buffer sql = {0};
    if (catalog == NULL || catalog->finish_named == NULL)
        return XAER_INVAL;
    catalog->finish_named(&sql, name, commit);
    return run(visit, &sql, NULL);
}

void catalog_spell(const struct visit *visit, const char *xid, struct buffer *spelling)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    if (catalog == NULL)
        buffer_add_text(spelling, xid);
    else
        catalog->spell(spelling, xid);
}

struct waiters catalog_list_waiters(const struct visit *visit, const char *xid)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    if (catalog == NULL)
        return (struct waiters){.obstacle = "its driver cannot tell"};
    struct waiters waiters = {.certain = catalog->waiters_are_certain, .obstacle = ""};
    struct buffer sql = {0};
    catalog->list_waiters(&sql, xid);
    if (run(visit, &sql, &waiters.rows) != XA_OK)
        waiters.obstacle = rm_fault(visit->rm)->text;
    return waiters;
}
