/* exchange.c - sends a pipeline through libpq, as a pipeline unless it is one text, and reads its replies. */
#include "drivers/postgresql/connection.h"

#include <stdio.h>
#include <stdlib.h>

enum { BYTEA_OID = 17, INT8_OID = 20, INT4_OID = 23, TEXT_OID = 25, VARCHAR_OID = 1043, NUMERIC_OID = 1700 };

struct parameters {
    int count;
    const char **values;
    Oid *types;
    int *sizes;
    int *formats;
};

/* Give each value the type that it would have as a literal: the server infers that of text, and of NULL. */
static bool lay_out(struct pq_conn *conn, const struct rm_statement *statement, struct parameters *out)
{
    static const Oid types[] = {
        [RM_INT32] = INT4_OID, [RM_INT64] = INT8_OID, [RM_DECIMAL] = NUMERIC_OID, [RM_BINARY] = BYTEA_OID};
    if (!postgresql_bind(&conn->binding, statement, postgresql_is_split(&conn->sql, statement)))
        return false;
    size_t count = conn->binding.parameters.count;
    buffer_clear(&conn->parameters);
    void *room = buffer_extend(&conn->parameters, count * (sizeof(char *) + sizeof(Oid) + 2 * sizeof(int)));
    if (room == NULL)
        return false;
    out->count = 0;
    out->values = room;
    out->types = (Oid *)(out->values + count);
    out->sizes = (int *)(out->types + count);
    out->formats = out->sizes + count;
    ARRAY_EACH (const struct pg_parameter, parameter, &conn->binding.parameters) {
        const struct rm_value *value = parameter->value;
        out->values[out->count] = value->type == RM_NULL ? NULL : value->bytes.data;
        out->types[out->count] = parameter->is_text ? TEXT_OID : types[value->type];
        out->sizes[out->count] = (int)value->bytes.size;
        out->formats[out->count++] = value->type == RM_BINARY;
    }
    return true;
}

static bool queue(struct pq_conn *conn, const struct item *item, const char *text)
{
    struct parameters given;
    char name[24];
    if (item->kind == ITEM_TEXT)
        return PQsendQueryParams(conn->handle, text, 0, NULL, NULL, NULL, NULL, 0);
    if (!lay_out(conn, item->statement, &given))
        return false;
    if (item->name == 0)
        return PQsendQueryParams(conn->handle, conn->binding.sql.data, given.count, given.types, given.values,
                                 given.sizes, given.formats, 0);
    (void)snprintf(name, sizeof name, PREPARED_NAME_FORMAT, item->name);
    if (item->kind == ITEM_DESCRIBE)
        return PQsendDescribePrepared(conn->handle, name);
    if (item->kind == ITEM_PARSE)
        return PQsendPrepare(conn->handle, name, conn->binding.sql.data, given.count, given.types);
    return PQsendQueryPrepared(conn->handle, name, given.count, given.values, given.sizes, given.formats, 0);
}

bool pq_send(struct sql_conn *sql, const struct item *item, const char *text, size_t size)
{
    struct pq_conn *conn = (struct pq_conn *)sql;
    (void)size;
    conn->notice[0] = '\0';
    if (item->opens_window && item->closes_window && item->kind == ITEM_TEXT)
        return PQsendQuery(conn->handle, text) && PQflush(conn->handle) >= 0;
    bool syncs = item->closes_window || item->ends_segment;
    return (!item->opens_window || PQenterPipelineMode(conn->handle)) && queue(conn, item, text) &&
           (!syncs || PQpipelineSync(conn->handle));
}

static void copy_value(const PGresult *result, int row, int column, struct rows *rows)
{
    const char *text = PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
    if (text == NULL || PQftype(result, column) != BYTEA_OID) {
        rows_add(rows, text, (size_t)PQgetlength(result, row, column));
        return;
    }
    size_t size = 0;
    unsigned char *bytes = PQunescapeBytea((const unsigned char *)text, &size);
    rows->values.failed |= bytes == NULL;
    rows_add(rows, (const char *)bytes, size);
    PQfreemem(bytes);
}

static void copy_rows(const PGresult *result, struct rows *rows)
{
    rows_clear(rows);
    rows->column_count = (size_t)PQnfields(result);
    for (int column = 0; column < PQnfields(result); column++)
        rows_add_name(rows, PQfname(result, column));
    for (int row = 0; row < PQntuples(result); row++) {
        for (int column = 0; column < PQnfields(result); column++)
            copy_value(result, row, column, rows);
    }
}

static uint64_t untextual_parameters(const PGresult *result)
{
    uint64_t bits = 0;
    for (int i = 0; i < PQnparams(result); i++)
        bits |= (uint64_t)(PQparamtype(result, i) != TEXT_OID && PQparamtype(result, i) != VARCHAR_OID)
                << LESSER(i, 63);
    return bits;
}

static void read_result(PGresult *result, struct reply *reply, struct rows *rows)
{
    ExecStatusType status = PQresultStatus(result);
    if (status == PGRES_TUPLES_OK)
        copy_rows(result, rows);
    if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK || status == PGRES_EMPTY_QUERY) {
        (void)snprintf(reply->tag, sizeof reply->tag, "%s", PQcmdStatus(result));
        reply->untextual = untextual_parameters(result);
        reply->row_count = strtoll(PQcmdTuples(result), NULL, 10);
    } else if (status == PGRES_PIPELINE_ABORTED) {
        reply->status = REPLY_ERROR; /* Skipped, after the error that counts. */
    } else {
        pq_describe_error(reply, result);
    }
}

/* Outside a branch the sync commits, so a deferred constraint fails there. A NULL then ends that error. */
static bool read_sync(PGconn *handle, struct reply *reply)
{
    PGresult *result = PQgetResult(handle);
    if (result != NULL && PQresultStatus(result) == PGRES_FATAL_ERROR) {
        pq_describe_error(reply, result);
        PQclear(result);
        result = PQgetResult(handle);
        result = result == NULL ? PQgetResult(handle) : result;
    }
    bool synced = PQresultStatus(result) == PGRES_PIPELINE_SYNC;
    PQclear(result);
    return synced;
}

static void read_reply(struct pq_conn *conn, const struct item *item, struct reply *reply, struct rows *rows)
{
    bool syncs = item->closes_window || item->ends_segment;
    bool in_step = false;
    reply->status = REPLY_OK;
    reply->tag[0] = '\0';
    conn->receiving = true;
    for (PGresult *result; reply->status != REPLY_LOST && (result = PQgetResult(conn->handle)) != NULL;) {
        read_result(result, reply, rows);
        PQclear(result);
        in_step = true;
    }
    conn->receiving = false;
    if (reply->status == REPLY_LOST)
        return;
    if (in_step && syncs && PQpipelineStatus(conn->handle) != PQ_PIPELINE_OFF)
        in_step =
            read_sync(conn->handle, reply) && (!item->closes_window || PQexitPipelineMode(conn->handle));
    if (!in_step)
        *reply = (struct reply){.status = REPLY_LOST, .message = "a reply is missing"};
    reply->warned = reply->status == REPLY_OK && conn->notice[0] != '\0';
    if (reply->warned)
        line_format(reply->message, sizeof reply->message, "%s", conn->notice);
}

void pq_receive(struct sql_conn *sql, const struct item *item, struct reply *reply, struct rows *rows)
{
    struct pq_conn *conn = (struct pq_conn *)sql;
    if (pq_start_listening(conn))
        read_reply(conn, item, reply, rows);
    else
        *reply = (struct reply){.status = REPLY_LOST, .message = "out of memory"};
    pq_stop_listening(conn);
}
