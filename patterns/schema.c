#include "patterns/schema.h"

#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <troth/setup.h>

static const char *const preamble[] = {"{spare_running_work}", "{lock_creation}", NULL};

static const char *const formats_creations[] = {
    ("CREATE TABLE IF NOT EXISTS troth_formats (\n"
     "    name {name} PRIMARY KEY,\n"
     "    version int NOT NULL\n"
     ") {busy_table}"),
    NULL,
};

#define STAMP "{insert_new} INTO troth_formats VALUES ('%s', %d) {if_absent}"
#define RAISE "UPDATE troth_formats SET version = %d WHERE name = '%s' AND version < %d"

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
        return error_set(err, TROTH_ERESOURCE, "%s in resource \"%s\" is in a newer format; upgrade Troth",
                         schema->tables, db->resource);
    if (version > 0)
        return error_set(err, TROTH_ERESOURCE,
                         "resource \"%s\" has the %s tables of an earlier release; run `troth init`, and "
                         "grant the application its rights on %s",
                         db->resource, schema->name, schema->tables);
    return error_set(err, TROTH_ERESOURCE, "resource \"%s\" lacks %s; run `troth init`", db->resource,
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
    return error_set(err, TROTH_ERESOURCE, "rows were deleted from %s; run `troth init` to put them back",
                     table);
}

static troth_result check_rows(struct db *db, const struct fixed_rows *fixed, troth_error *err)
{
    if (fixed->table == NULL)
        return TROTH_OK;
    db_addf(db, 1, "SELECT count(*) FROM %s", fixed->table);
    troth_result result = db_run(db, err);
    if (result == TROTH_OK && db_number(db, 0, 0, 0) < fixed->count)
        return fail_for_lost_rows(err, fixed->table);
    return result;
}

static troth_result check_group(struct db *db, const struct schema *schema, troth_error *err)
{
    troth_result result = schema_check(db, schema, err);
    for (size_t i = 0; i < COUNT_OF(schema->fixed) && result == TROTH_OK; i++)
        result = check_rows(db, &schema->fixed[i], err);
    return result;
}

/* Rights are granted table by table, so one that an upgrade added is easily left out. */
static troth_result check_readable(struct db *db, const struct schema *schema, troth_error *err)
{
    db_addf(db, TROTH_ANY_ROWS, "SELECT 1 FROM %s WHERE 1 = 0", schema->tables);
    return db_run(db, err);
}

static troth_result check_all(struct db *db, troth_error *err)
{
    troth_result result = TROTH_OK;
    for (size_t i = 0; i < COUNT_OF(schemas) && result == TROTH_OK; i++) {
        if ((result = check_group(db, schemas[i], err)) == TROTH_OK)
            result = check_readable(db, schemas[i], err);
    }
    return result;
}

troth_result troth_patterns_check(troth_session *session, const char *resource, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = db_open(&db, session, resource, err);
    return result != TROTH_OK ? result : check_all(&db, err);
}

/*
 * Leave a later release's tables alone: it may have dropped one, or changed the rows that one starts with.
 * Raise an earlier one's only after troth_init(), which refuses while its workers and inboxes are running.
 */
static troth_result check_versions(struct db *db, const troth_config *config, troth_error *err)
{
    bool any_is_older = false;
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        size_t statement = schema_ask(db, schemas[i]);
        int64_t version = db_run(db, NULL) == TROTH_OK ? db_number(db, statement, 0, 0) : 0;
        if (version > schemas[i]->version)
            return schema_judge(db, statement, schemas[i], err);
        any_is_older |= version > 0 && version < schemas[i]->version;
    }
    return any_is_older ? troth_init(config, err) : TROTH_OK;
}

/* A server without transactional DDL goes on after a failure, so there the version waits for the tables. */
static troth_result create(struct db *db, const struct schema *schema, troth_error *err)
{
    troth_error failure;
    db_add_all(db, preamble);
    db_add_all(db, schema->creations);
    troth_result result = db->dialect->transactional_ddl ? TROTH_OK : db_run(db, &failure);
    if (result == TROTH_OK) {
        db_addf(db, TROTH_ANY_ROWS, STAMP, schema->name, schema->version);
        db_addf(db, TROTH_ANY_ROWS, RAISE, schema->version, schema->name, schema->version);
        result = db_run(db, &failure);
    }
    if (result != TROTH_OK && failure.cause == TROTH_CAUSE_LOCK_TIMEOUT)
        return error_set(
            err, result,
            "a transaction in resource \"%s\" has locked the version of the %s tables, as a "
            "serializable one does; let it end or run `troth recover`, and run `troth init` again",
            db->resource, schema->name);
    return error_pass_on(result, &failure, err);
}

/* Check each group first, because that needs no right to create. */
static troth_result create_all(struct db *db, const troth_config *config, troth_error *err)
{
    troth_result result = check_versions(db, config, err);
    for (size_t i = 0; i < COUNT_OF(schemas) && result == TROTH_OK; i++) {
        if (check_group(db, schemas[i], NULL) != TROTH_OK &&
            (result = create(db, schemas[i], err)) == TROTH_OK)
            result = check_group(db, schemas[i], err);
    }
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
        ON_LEAVING(db_close) struct db db = {0};
        if (troth_config_has_patterns(config, name) &&
            (result = db_open(&db, session, name, err)) == TROTH_OK)
            result = create_all(&db, config, err);
    }
    troth_close(tm);
    return result;
}

static void describe(struct buffer *script, const char *resource, const struct dialect *dialect)
{
    buffer_printf(script, "-- The patterns' tables, for resource \"%s\".\n", resource);
    buffer_add_text(script,
                    "-- This also upgrades them, and may run while they are in use. Stop at any error.\n");
    sql_print_all(script, dialect, preamble);
    for (size_t i = 0; i < COUNT_OF(schemas); i++) {
        char stamp[128];
        char raise[128];
        line_format(raise, sizeof raise, RAISE, schemas[i]->version, schemas[i]->name, schemas[i]->version);
        line_format(stamp, sizeof stamp, STAMP, schemas[i]->name, schemas[i]->version);
        sql_print_all(script, dialect, schemas[i]->creations);
        sql_print_all(script, dialect, (const char *const[]){stamp, raise, NULL});
    }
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
        if (troth_config_has_patterns(config, name) &&
            (result = db_check_resource(config, name, err)) == TROTH_OK)
            describe(&script, name, db_dialect(config, name));
    }
    if (result == TROTH_OK && script.failed)
        result = error_no_memory(err);
    if (result != TROTH_OK)
        buffer_release(&script);
    *out = script.data;
    return result;
}
