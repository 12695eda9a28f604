/*
 * join_statements.c - gives each visitor its own prepared statements, on whichever session it visits.
 *
 * Invariant: a session holds no statement but those of its present visitor. Visitors whose statements are the
 * same share them, and those that have none pay nothing.
 */
#include "drivers/postgresql/join.h"

#include "xa/base/os.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define LOCK_NOT_AVAILABLE "55P03"

enum { COLUMN_NAME, COLUMN_TEXT, COLUMN_TYPES, COLUMN_FROM_SQL, COLUMN_COUNT };

/* The text of an SQL PREPARE includes whatever was sent with it. Such a one gets no name, and is left out. */
static const char list_sql[] =
    "SELECT CASE WHEN NOT from_sql OR statement !~ ';[[:space:]]*[^[:space:]]' THEN name END, statement,"
    " parameter_types::oid[], from_sql FROM pg_catalog.pg_prepared_statements ORDER BY name";

static void replace_list(struct pq_statements *statements, PGresult *list)
{
    PQclear(statements->list);
    *statements = (struct pq_statements){.list = list, .latest = os_random()};
    for (int i = 0; i < PQntuples(list) * COLUMN_COUNT; i++) {
        const char *value = PQgetvalue(list, i / COLUMN_COUNT, i % COLUMN_COUNT);
        statements->hash = XXH3_64bits_withSeed(value, strlen(value), statements->hash);
    }
}

static bool explain(struct pq_conn *conn, const char *purpose)
{
    return fault_set(&conn->sql.base.fault, FAULT_TRANSIENT, "cannot %s the handle's prepared statements: %s",
                     purpose, PQerrorMessage(conn->handle));
}

bool pq_statements_read(struct pq_statements *statements, struct pq_conn *conn)
{
    PGresult *list = PQexec(conn->handle, list_sql);
    if (PQresultStatus(list) != PGRES_TUPLES_OK) {
        PQclear(list);
        return explain(conn, "list");
    }
    replace_list(statements, list);
    return true;
}

static bool send_statement(PGconn *handle, const PGresult *list, int row)
{
    const char *text = PQgetvalue(list, row, COLUMN_TEXT);
    if (PQgetisnull(list, row, COLUMN_NAME))
        return PQsendQueryParams(handle, "", 0, NULL, NULL, NULL, NULL, 0);
    if (PQgetvalue(list, row, COLUMN_FROM_SQL)[0] == 't')
        return PQsendQueryParams(handle, text, 0, NULL, NULL, NULL, NULL, 0);

    struct array types = {0};
    bool is_whole = true;
    for (char *at = PQgetvalue(list, row, COLUMN_TYPES); *at != '}' && at[1] != '}';)
        is_whole &= array_append(&types, &(Oid){(Oid)strtoul(at + 1, &at, 10)}, sizeof(Oid));
    bool sent = is_whole && PQsendPrepare(handle, PQgetvalue(list, row, COLUMN_NAME), text, (int)types.count,
                                          types.items);
    array_release(&types);
    return sent;
}

static bool succeeded(PGresult *result)
{
    ExecStatusType status = PQresultStatus(result);
    PQclear(result);
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK || status == PGRES_EMPTY_QUERY ||
           status == PGRES_PIPELINE_SYNC;
}

/* Each result in a pipeline is followed by a null one. */
static bool next_succeeded(PGconn *handle)
{
    return succeeded(PQgetResult(handle)) && PQgetResult(handle) == NULL;
}

static bool was_locked_out(const PGresult *result)
{
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    return PQresultStatus(result) == PGRES_PIPELINE_ABORTED ||
           (sqlstate != NULL && strcmp(sqlstate, LOCK_NOT_AVAILABLE) == 0);
}

/*
 * Outside a branch, a statement may need a table that the branch which the visitor has just left has locked.
 * It and those after it then wait for the next time that the visitor enters this session.
 */
static bool prepare_all(struct pq_statements *statements, struct pq_conn *conn)
{
    PGconn *handle = conn->handle;
    int count = PQntuples(statements->list);
    bool is_outside = PQtransactionStatus(handle) == PQTRANS_IDLE;
    const char *limit = is_outside ? "SELECT pg_catalog.set_config('lock_timeout', '1s', true)" : "";
    bool sent = PQenterPipelineMode(handle) &&
                PQsendQueryParams(handle, limit, 0, NULL, NULL, NULL, NULL, 0) &&
                PQsendQueryParams(handle, "DEALLOCATE ALL", 0, NULL, NULL, NULL, NULL, 0);
    for (int row = 0; sent && row < count; row++)
        sent = send_statement(handle, statements->list, row);
    if (!sent || !PQpipelineSync(handle) || !next_succeeded(handle) || !next_succeeded(handle))
        return explain(conn, "bring along");
    for (int row = 0; row < count; row++) {
        PGresult *result = PQgetResult(handle);
        statements->some_are_missing = is_outside && was_locked_out(result);
        if ((succeeded(result) || statements->some_are_missing) && PQgetResult(handle) == NULL)
            continue;
        explain(conn, "bring along");
        /* Drop a statement that is no longer valid, or it would fail every visit. */
        if (PQstatus(handle) == CONNECTION_OK && PQsetvalue(statements->list, row, COLUMN_NAME, NULL, -1))
            statements->hash = os_random();
        return false;
    }
    return (succeeded(PQgetResult(handle)) && PQexitPipelineMode(handle)) || explain(conn, "bring along");
}

bool pq_statements_load(struct pq_statements *statements, struct pq_conn *conn, struct pq_loaded loaded)
{
    /* They were lost with their session, and the old list may give a name another meaning. */
    if (statements->have_changed)
        replace_list(statements, NULL);
    statements->some_are_missing = false;
    bool must_replace = loaded.hash != statements->hash;
    if (must_replace && !prepare_all(statements, conn))
        return false;
    /* Any simple query drops the unnamed statement. */
    bool has_anothers = must_replace || (loaded.may_have_unnamed && loaded.latest != statements->latest);
    return !has_anothers || succeeded(PQexec(conn->handle, "")) || explain(conn, "replace");
}
