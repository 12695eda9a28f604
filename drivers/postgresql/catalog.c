/* catalog.c - PostgreSQL's statements for `troth status`, `show` and `resolve`. */
#include "drivers/postgresql/dialect.h"

#include <string.h>

/* A prepared transaction's locks have no pid, and share a virtual transaction with the lock on its own id. */
static const char waiters_sql[] =
    "WITH locks AS (SELECT pid, granted, virtualtransaction, transactionid, ROW(locktype, database, "
    "relation, page, tuple, transactionid, classid, objid, objsubid)::text AS object FROM pg_locks) "
    "SELECT DISTINCT a.pid, a.usename::text, extract(epoch FROM now() - a.query_start)::bigint "
    "FROM pg_prepared_xacts p JOIN locks own ON own.transactionid = p.transaction AND own.pid IS NULL "
    "JOIN locks held ON held.virtualtransaction = own.virtualtransaction AND held.pid IS NULL "
    "JOIN locks wanted ON wanted.object = held.object AND NOT wanted.granted "
    "JOIN pg_stat_activity a ON a.pid = wanted.pid WHERE 0 = ANY(pg_blocking_pids(a.pid)) AND p.gid = ";

/* COMMIT PREPARED takes no parameter. This form reads the same whatever standard_conforming_strings is. */
static void add_literal(struct buffer *sql, const char *text)
{
    buffer_add_text(sql, strpbrk(text, "\\'") != NULL ? "E'" : "'");
    for (; *text != '\0'; text++) {
        if (*text == '\\' || *text == '\'')
            buffer_add(sql, text, 1);
        buffer_add(sql, text, 1);
    }
    buffer_add_text(sql, "'");
}

static void list_waiters(struct buffer *sql, const char *name)
{
    buffer_add_text(sql, waiters_sql);
    add_literal(sql, name);
}

static void finish_named(struct buffer *sql, const char *name, bool commit)
{
    buffer_add_text(sql, commit ? "COMMIT PREPARED " : "ROLLBACK PREPARED ");
    add_literal(sql, name);
}

const struct rm_catalog postgresql_catalog = {
    .spell = add_literal,
    .list_waiters = list_waiters,
    .waiters_are_certain = true,
    .list_names = postgresql_list_sql,
    .finish_named = finish_named,
};
