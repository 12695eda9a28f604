#include "tm/recovery/catalog.h"

#include "xa/xid.h"

#include <string.h>

/* A prepared transaction's locks have no pid, and share a virtual transaction with the lock on its own id. */
#define POSTGRESQL_WAITERS                                                                              \
    "WITH locks AS (SELECT pid, granted, virtualtransaction, transactionid, ROW(locktype, database, "   \
    "relation, page, tuple, transactionid, classid, objid, objsubid)::text AS object FROM pg_locks) "   \
    "SELECT DISTINCT a.pid, a.usename::text, extract(epoch FROM now() - a.query_start)::bigint "        \
    "FROM pg_prepared_xacts p JOIN locks own ON own.transactionid = p.transaction AND own.pid IS NULL " \
    "JOIN locks held ON held.virtualtransaction = own.virtualtransaction AND held.pid IS NULL "         \
    "JOIN locks wanted ON wanted.object = held.object AND NOT wanted.granted "                          \
    "JOIN pg_stat_activity a ON a.pid = wanted.pid WHERE 0 = ANY(pg_blocking_pids(a.pid)) AND p.gid = "

/* InnoDB does not say which XID a transaction has, only that it has no session. */
#define MYSQL_WAITERS                                                                      \
    "SELECT DISTINCT w.waiting_pid, p.user, w.wait_age_secs FROM sys.innodb_lock_waits w " \
    "LEFT JOIN information_schema.processlist p ON p.id = w.waiting_pid WHERE w.blocking_pid = 0"

static bool is_kind(const struct visit *visit, const char *kind)
{
    return strcmp(visit->resource->driver->kind, kind) == 0;
}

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

/* COMMIT PREPARED takes no parameter. This form reads the same whatever standard_conforming_strings is. */
static void add_postgresql_literal(struct buffer *sql, const char *text)
{
    buffer_add_text(sql, strpbrk(text, "\\'") != NULL ? "E'" : "'");
    for (; *text != '\0'; text++) {
        if (*text == '\\' || *text == '\'')
            buffer_add(sql, text, 1);
        buffer_add(sql, text, 1);
    }
    buffer_add_text(sql, "'");
}

bool catalog_list_names(const struct visit *visit, struct rows *names)
{
    struct buffer sql = {0};
    if (!is_kind(visit, "PostgreSQL"))
        return false;
    buffer_add_text(&sql, "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()");
    return run(visit, &sql, names) == XA_OK;
}

int catalog_finish_named(const struct visit *visit, const char *name, bool commit)
{
    struct buffer sql = {0};
    buffer_add_text(&sql, commit ? "COMMIT PREPARED " : "ROLLBACK PREPARED ");
    add_postgresql_literal(&sql, name);
    return run(visit, &sql, NULL);
}

void catalog_spell(const struct visit *visit, const char *xid, struct buffer *spelling)
{
    XID parsed;
    if (is_kind(visit, "PostgreSQL")) {
        add_postgresql_literal(spelling, xid);
    } else if (is_kind(visit, "MySQL") && xid_from_text(&parsed, xid)) {
        buffer_add_text(spelling, "X'");
        buffer_add_hex(spelling, parsed.data, (size_t)parsed.gtrid_length);
        buffer_add_text(spelling, "',X'");
        buffer_add_hex(spelling, parsed.data + parsed.gtrid_length, (size_t)parsed.bqual_length);
        buffer_printf(spelling, "',%ld", parsed.formatID);
    } else {
        buffer_add_text(spelling, xid);
    }
}

struct waiters catalog_list_waiters(const struct visit *visit, const char *xid)
{
    struct waiters waiters = {.certain = is_kind(visit, "PostgreSQL"), .obstacle = ""};
    struct buffer sql = {0};
    if (waiters.certain) {
        buffer_add_text(&sql, POSTGRESQL_WAITERS);
        add_postgresql_literal(&sql, xid);
    } else if (is_kind(visit, "MySQL")) {
        buffer_add_text(&sql, MYSQL_WAITERS);
    } else {
        return (struct waiters){.obstacle = "its driver cannot tell"};
    }
    if (run(visit, &sql, &waiters.rows) != XA_OK)
        waiters.obstacle = rm_fault(visit->rm)->text;
    return waiters;
}
