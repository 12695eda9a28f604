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

/* A plain read takes only the weakest lock. */
static const char tables_sql[] =
    "WITH locks AS (SELECT * FROM pg_locks WHERE pid IS NULL) "
    "SELECT DISTINCT format('%I.%I', n.nspname, c.relname) FROM pg_prepared_xacts p "
    "JOIN locks own ON own.transactionid = p.transaction "
    "JOIN locks held ON held.virtualtransaction = own.virtualtransaction AND held.mode <> 'AccessShareLock' "
    "AND held.mode <> 'SIReadLock' JOIN pg_class c ON c.oid = held.relation AND c.relkind IN ('r', 'p') "
    "JOIN pg_namespace n ON n.oid = c.relnamespace WHERE p.gid = ";

/* A gid may be empty, and a name may not. So a gid of nothing but underscores gets one more in its name. */
static bool is_all_underscores(const char *text)
{
    return text[strspn(text, "_")] == '\0';
}

static bool add_name(struct buffer *name, const struct rows *rows, size_t row)
{
    const char *gid = rows_text(rows, row, 0);
    buffer_printf(name, "%s%s", gid, is_all_underscores(gid) ? "_" : "");
    return true;
}

/* COMMIT PREPARED takes no parameter. This form reads the same whatever standard_conforming_strings is. */
static void add_gid(struct buffer *sql, const char *name)
{
    const char *text = name + (name[0] != '\0' && is_all_underscores(name));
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
    add_gid(sql, name);
}

static void list_tables(struct buffer *sql, const char *name)
{
    buffer_add_text(sql, tables_sql);
    add_gid(sql, name);
    buffer_add_text(sql, " ORDER BY 1");
}

static void finish_named(struct buffer *sql, const char *name, bool commit)
{
    buffer_add_text(sql, commit ? "COMMIT PREPARED " : "ROLLBACK PREPARED ");
    add_gid(sql, name);
}

const struct rm_catalog postgresql_catalog = {
    .spell = add_gid,
    .list_waiters = list_waiters,
    .list_tables = list_tables,
    .knows_holder = true,
    .list_names = postgresql_list_sql,
    .add_name = add_name,
    .finish_named = finish_named,
};
