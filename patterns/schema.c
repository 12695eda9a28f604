#include "patterns/schema.h"

#include "patterns/failure.h"
#include "xa/base/unwind.h"

static const struct creation formats_creations[] = {
    {.only[DIALECT_POSTGRESQL] = "SELECT pg_advisory_xact_lock(x'74726f7468'::bigint)"},
    {.both = "CREATE TABLE IF NOT EXISTS troth_formats (\n"
             "    name {name} PRIMARY KEY,\n"
             "    version int NOT NULL\n"
             ") {busy_table}"},
    {0},
};

static const struct schema formats_schema = {
    .name = "formats", .version = 1, .tables = "troth_formats", .creations = formats_creations};

static const struct schema *const schemas[] = {
    &formats_schema, &runs_schema, &barrier_schema, &inbox_schema, &outbox_schema,
};

size_t schema_ask(struct db *db, const struct schema *schema)
{
    size_t statement = db_add(db, TROTH_ANY_ROWS, "SELECT version FROM troth_formats WHERE name = ?");
    db_text(db, schema->name);
    return statement;
}

troth_result schema_judge(const struct db *db, size_t statement, const struct schema *schema,
                          troth_error *err)
{
    int64_t version = db_number(db, statement, 0, 0);
    if (version == schema->version)
        return TROTH_OK;
    if (version > schema->version)
        return fail(err, TROTH_ERESOURCE, "%s in resource \"%s\" is in a newer format; upgrade Troth",
                    schema->tables, db->resource);
    return fail(err, TROTH_ERESOURCE, "resource \"%s\" lacks %s; run `troth init`", db->resource,
                schema->tables);
}

troth_result schema_check(struct db *db, const struct schema *schema, troth_error *err)
{
    size_t statement = schema_ask(db, schema);
    troth_result result = db_run(db, err);
    return result != TROTH_OK ? result : schema_judge(db, statement, schema, err);
}

troth_result schema_open(struct db *db, troth_session *session, const char *resource,
                         const struct schema *schema, troth_error *err)
{
    troth_result result = db_open(db, session, resource, err);
    return result != TROTH_OK ? result : schema_check(db, schema, err);
}

troth_result fail_for_lost_rows(troth_error *err, const char *table)
{
    return fail(err, TROTH_ERESOURCE, "rows were deleted from %s; run `troth init` to put them back", table);
}

static troth_result check_rows(struct db *db, const struct fixed_rows *fixed, troth_error *err)
{
    char sql[128];
    line_format(sql, sizeof sql, "SELECT count(*) FROM %s", fixed->table);
    db_add(db, 1, sql);
    troth_result result = db_run(db, err);
    return result != TROTH_OK || db_number(db, 0, 0, 0) >= fixed->count
               ? result
               : fail_for_lost_rows(err, fixed->table);
}

typedef void statement_fn(void *context, enum dialect dialect, const char *sql);

static void each_statement(const struct schema *schema, enum dialect dialect, statement_fn *take,
                           void *context)
{
    char stamp[128];
    for (const struct creation *each = schema->creations; each->both || each->only[0] || each->only[1];
         each++) {
        const char *sql = each->both != NULL ? each->both : each->only[dialect];
        if (sql != NULL)
            take(context, dialect, sql);
    }
    line_format(stamp, sizeof stamp, "{insert_new} INTO troth_formats VALUES ('%s', %d) {if_absent}",
                schema->name, schema->version);
    take(context, dialect, stamp);
}

static void add_to_db(void *db, enum dialect dialect, const char *sql)
{
    (void)dialect;
    db_add(db, TROTH_ANY_ROWS, sql);
}

static troth_result check_one(struct db *db, const struct schema *schema, troth_error *err)
{
    troth_result result = schema_check(db, schema, err);
    for (size_t i = 0; i < COUNT_OF(schema->fixed) && schema->fixed[i].table != NULL && result == TROTH_OK;
         i++)
        result = check_rows(db, &schema->fixed[i], err);
    return result;
}

static troth_result check_all(struct db *db, troth_error *err)
{
    troth_result result = TROTH_OK;
    for (size_t i = 0; i < COUNT_OF(schemas) && result == TROTH_OK; i++)
        result = check_one(db, schemas[i], err);
    return result;
}

troth_result troth_patterns_check(troth_session *session, const char *resource, troth_error *err)
{
    HOLD_CANCELLATION;
    struct db db;
    troth_result result = db_open(&db, session, resource, err);
    if (result == TROTH_OK)
        result = check_all(&db, err);
    db_close(&db);
    return result;
}

/* A later release may have dropped a table, or changed which rows it starts with. */
static troth_result refuse_newer(struct db *db, troth_error *err)
{
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        size_t statement = schema_ask(db, schemas[i]);
        if (db_run(db, NULL) == TROTH_OK && db_number(db, statement, 0, 0) > schemas[i]->version)
            return schema_judge(db, statement, schemas[i], err);
    }
    return TROTH_OK;
}

/* Looking first needs no right to create. MySQL goes on after a failure, so there each is run by itself. */
static troth_result create_all(struct db *db, troth_error *err)
{
    troth_result result = check_all(db, NULL);
    if (result == TROTH_OK)
        return result;
    result = refuse_newer(db, err);
    for (size_t i = 0; i < COUNT_OF(schemas) && result == TROTH_OK; i++) {
        each_statement(schemas[i], db->dialect, add_to_db, db);
        if (db->dialect == DIALECT_MYSQL || i + 1 == COUNT_OF(schemas))
            result = db_run(db, err);
    }
    return result != TROTH_OK ? result : check_all(db, err);
}

static troth_result init_resource(troth_session *session, const char *resource, troth_error *err)
{
    struct db db;
    troth_result result = db_open(&db, session, resource, err);
    if (result == TROTH_OK)
        result = create_all(&db, err);
    db_close(&db);
    return result;
}

troth_result troth_patterns_init(const troth_config *config, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    troth_session *session = NULL;
    troth_result result = troth_open_passive(config, &tm, err);
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, err);
    const char *name;
    for (size_t i = 0; result == TROTH_OK && (name = troth_config_resource(config, i)) != NULL; i++) {
        if (troth_config_has_patterns(config, name))
            result = init_resource(session, name, err);
    }
    troth_close(tm);
    return result;
}

static void add_to_script(void *script, enum dialect dialect, const char *sql)
{
    db_translate(script, dialect, sql);
    buffer_add_text(script, ";\n");
}

static void describe(struct buffer *script, const char *resource, enum dialect dialect)
{
    buffer_printf(script, "-- The patterns' tables, for resource \"%s\".\n", resource);
    for (size_t i = 0; i < COUNT_OF(schemas); i++)
        each_statement(schemas[i], dialect, add_to_script, script);
    buffer_add_text(script, "-- The application needs SELECT, INSERT, UPDATE and DELETE on:");
    for (size_t i = 0; i < COUNT_OF(schemas); i++)
        buffer_printf(script, "%s %s", i == 0 ? "" : ",", schemas[i]->tables);
    buffer_add_text(script, ".\n");
}

troth_result troth_patterns_init_sql(const troth_config *config, char **out, troth_error *err)
{
    struct buffer script = {0};
    troth_result result = TROTH_OK;
    const char *name;
    buffer_add_text(&script, "");
    for (size_t i = 0; result == TROTH_OK && (name = troth_config_resource(config, i)) != NULL; i++) {
        enum dialect dialect;
        if (troth_config_has_patterns(config, name) &&
            (result = db_dialect(config, name, &dialect, err)) == TROTH_OK)
            describe(&script, name, dialect);
    }
    if (result == TROTH_OK && script.failed)
        result = fail_for_memory(err);
    if (result != TROTH_OK)
        buffer_release(&script);
    *out = script.data;
    return result;
}
