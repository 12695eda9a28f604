/*
 * The format row is the entry {ENTRY_FORMAT, 0, 0}. Its body is text: the format's number, a space, and an id
 * that the server drew at random when the row was made.
 */
#include "tm/store/sql/table.h"

#include "tm/store/sql/origin.h"
#include "tm/store/sql/write.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct table {
    struct registry base;
    struct clerk clerk;
    enum seal seal; /* These two are as `find` last saw them. */
    struct origin origin;

    struct os_lock lock; /* Guards the rest, which `locate` sets for `draft`. */
    uint64_t server;
    struct buffer draft_sql;
};

enum { FORMAT_STATEMENT, TABLES_STATEMENT, ORIGIN_STATEMENT };
enum { ENTRIES_ROW, LEASES_ROW, TABLE_COUNT };

static struct clerk *clerk_of(struct registry *registry)
{
    return &((struct table *)registry)->clerk;
}

static bool check_tables(struct clerk *clerk)
{
    const struct script *script = &clerk->script;
    const char *name = clerk->resource->config->name;
    uint64_t format = script_number(script, FORMAT_STATEMENT, 0, 0);
    clerk->registry->format = format;
    if (format > REGISTRY_FORMAT)
        return fault_set(&clerk->registry->fault, FAULT_PERMANENT,
                         "the decision tables in resource \"%s\" are in a newer format; upgrade Troth", name);
    if (format == 0 || rows_count(script_rows(script, TABLES_STATEMENT)) != TABLE_COUNT)
        return clerk_miss_tables(clerk);
    for (size_t row = 0; row < TABLE_COUNT; row++) {
        if (script_number(script, TABLES_STATEMENT, row, TABLE_IS_DURABLE) != 1)
            return fault_set(&clerk->registry->fault, FAULT_PERMANENT,
                             "a crash could lose what is in %s of resource \"%s\"; make it a logged table "
                             "(PostgreSQL) or an InnoDB one",
                             rows_text(script_rows(script, TABLES_STATEMENT), row, TABLE_NAME), name);
    }
    return true;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text, strlen(text), seed);
}

/* An incarnation is a number or a time. Nothing else is kept, because it is written back as SQL. */
static void copy_incarnation(char *to, size_t size, const char *text)
{
    line_format(to, size, "%.*s", (int)strspn(text, "0123456789-:. "), text);
}

static void read_origin(struct table *table)
{
    const struct script *script = &table->clerk.script;
    const struct rows *tables = script_rows(script, TABLES_STATEMENT);
    const char *entries = rows_text(tables, ENTRIES_ROW, TABLE_INCARNATION);
    const char *leases = rows_text(tables, LEASES_ROW, TABLE_INCARNATION);
    table->seal = SEAL_WHOLE;
    if (script->dialect->records_origin) {
        table->seal = (enum seal)script_number(script, ORIGIN_STATEMENT, 0, ORIGIN_SEAL);
        if (table->seal == SEAL_WHOLE) {
            entries = rows_text(script_rows(script, ORIGIN_STATEMENT), 0, ORIGIN_TIMES + ENTRIES_ROW);
            leases = rows_text(script_rows(script, ORIGIN_STATEMENT), 0, ORIGIN_TIMES + LEASES_ROW);
        }
    }
    copy_incarnation(table->origin.entries, sizeof table->origin.entries, entries);
    copy_incarnation(table->origin.leases, sizeof table->origin.leases, leases);
}

/* Members' entries keep this value, so it must never change. */
static uint64_t place_of(const struct table *table)
{
    const struct clerk *clerk = &table->clerk;
    const char *format_row = rows_text(script_rows(&clerk->script, FORMAT_STATEMENT), 0, 0);
    uint64_t place = hash_text(format_row + strcspn(format_row, " "), rm_server(clerk->rm));
    return hash_text(table->origin.leases, hash_text(table->origin.entries, place));
}

/*
 * The locking read sees the seat as it is now, or fails, at every isolation level. It finds one row by its
 * whole key, so InnoDB locks no gap; and no transaction of an application's reads what it writes, so
 * serializable ones gain no conflict. The names are qualified, because the application may change its schema.
 */
static bool prepare_drafting(struct table *table)
{
    const struct dialect *dialect = table->clerk.script.dialect;
    const struct rows *tables = script_rows(&table->clerk.script, TABLES_STATEMENT);
    bool numbered = dialect->numbers_parameters;
    struct buffer sql = {0};
    buffer_printf(
        &sql, "INSERT INTO %s SELECT %s FROM %s WHERE %s %s", rows_text(tables, ENTRIES_ROW, TABLE_NAME),
        numbered ? "$1, owner, $2, $3" : "?, owner, ?, ?", rows_text(tables, LEASES_ROW, TABLE_NAME),
        numbered ? "owner = $4 AND seat = $5" : "owner = ? AND seat = ?", dialect->share_lock);
    if (sql.failed) {
        buffer_release(&sql);
        return fault_no_memory(&table->base.fault);
    }
    os_lock(&table->lock);
    buffer_release(&table->draft_sql);
    table->draft_sql = sql;
    table->server = rm_server(table->clerk.rm);
    os_unlock(&table->lock);
    return true;
}

static bool find(struct table *table, uint64_t *place)
{
    struct clerk *clerk = &table->clerk;
    struct script *script = &clerk->script;
    script_clear(script);
    script_write(script, "SELECT body FROM troth_entries WHERE kind = %d AND owner = 0 AND serial = 0",
                 ENTRY_FORMAT);
    script_end(script, TROTH_ANY_ROWS);
    script_add(script, script->dialect->find_tables);
    if (script->dialect->records_origin)
        origin_ask(script);
    if (!clerk_run(clerk) || !check_tables(clerk))
        return false;
    read_origin(table);
    *place = place_of(table);
    return prepare_drafting(table);
}

/* Sealing leaves the place as it is, so anyone may do it, and one who may only read loses nothing. */
static bool locate(struct registry *registry, uint64_t *place)
{
    struct table *table = (struct table *)registry;
    if (!find(table, place))
        return false;
    if (table->seal == SEAL_BROKEN) {
        script_clear(&table->clerk.script);
        origin_seal(&table->clerk.script, &table->origin);
        (void)clerk_run(&table->clerk);
    }
    return true;
}

static bool add_origin(struct table *table)
{
    uint64_t place;
    script_clear(&table->clerk.script);
    origin_add_columns(&table->clerk.script, &table->origin);
    if (clerk_run(&table->clerk))
        return true;
    struct fault cause = table->clerk.work.failed == NULL ? table->base.fault : *rm_fault(table->clerk.rm);
    if (find(table, &place) && table->seal != SEAL_NO_COLUMNS) /* Another has added them meanwhile. */
        return true;
    return fault_set(&table->base.fault, cause.kind,
                     "cannot add two columns to troth_entries: %s; run `troth init` once with a url "
                     "whose user may alter that table. The store works meanwhile",
                     cause.text);
}

/* Looking first needs no right to create, and never hides tables that are further along the search path. */
static bool set_up(struct registry *registry)
{
    struct clerk *clerk = clerk_of(registry);
    struct script *script = &clerk->script;
    uint64_t place;
    struct table *table = (struct table *)registry;
    if (locate(registry, &place))
        return table->seal != SEAL_NO_COLUMNS || add_origin(table);
    if (!clerk->lacks_tables)
        return false;
    script_clear(script);
    if (script->dialect->creation_lock != NULL)
        script_add(script, script->dialect->creation_lock);
    script_add_all(script, script->dialect->creation);
    return clerk_run(clerk) && locate(registry, &place);
}

static enum write_result write_changes(struct registry *registry, const struct write *write)
{
    return table_write(clerk_of(registry), write);
}

#define SELECT_ENTRIES "SELECT kind, owner, serial, body FROM troth_entries"
#define SELECT_LEASES "SELECT %d, owner, 0, NULL FROM troth_leases WHERE seat = 0"

/* One statement, which sees one moment. */
static void add_read(struct script *script, const struct entry_key *only)
{
    if (only == NULL) {
        script_write(script, SELECT_ENTRIES " WHERE kind <> %d UNION ALL " SELECT_LEASES, ENTRY_FORMAT,
                     ENTRY_LEASE);
        script_end(script, TROTH_ANY_ROWS);
    } else if (only->kind == ENTRY_LEASE) {
        script_write(script, SELECT_LEASES " AND owner = ?", ENTRY_LEASE);
        script_end(script, TROTH_ANY_ROWS);
        script_bind(script, only->owner);
    } else {
        script_add(script, SELECT_ENTRIES " WHERE kind = ? AND owner = ? AND serial = ?");
        script_bind_key(script, *only);
    }
}

static bool read_entries(struct registry *registry, const struct entry_key *only, enum certainty certainty,
                         entry_fn *take, void *context)
{
    struct clerk *clerk = clerk_of(registry);
    struct script *script = &clerk->script;
    script_clear(script);
    add_read(script, only);
    if (certainty == READ_DURABLE)
        clerk_add_barrier(clerk);
    if (certainty == READ_DURABLE ? clerk_commit(clerk) != CLERK_DURABLE : !clerk_run(clerk))
        return false;

    const struct rows *rows = script_rows(script, 0);
    for (size_t row = 0; row < rows_count(rows); row++) {
        struct entry_key key = {(enum entry_kind)script_number(script, 0, row, 0),
                                script_number(script, 0, row, 1), script_number(script, 0, row, 2)};
        size_t size = 0;
        const char *body = rows_value(rows, row, 3, &size);
        if (!take(context, key, body == NULL ? "" : body, size))
            return fault_no_memory(&registry->fault);
    }
    return true;
}

static bool heartbeat(struct registry *registry, struct array *members)
{
    struct clerk *clerk = clerk_of(registry);
    struct script *script = &clerk->script;
    script_clear(script);
    script_write(script,
                 "SELECT owner, (SELECT count(*) FROM troth_leases lease WHERE lease.owner = entry.owner"
                 " AND seat = 0), %s FROM troth_entries entry WHERE kind = %d",
                 script->dialect->is_present, ENTRY_MEMBER);
    script_end(script, TROTH_ANY_ROWS);
    if (!clerk_run(clerk))
        return false;

    bool is_in_doubt = os_now_ms() < clerk->roll_in_doubt_until_ms;
    for (size_t row = 0; row < rows_count(script_rows(script, 0)); row++) {
        struct member *member = array_push(members, sizeof *member);
        if (member == NULL)
            return fault_no_memory(&registry->fault);
        member->owner = script_number(script, 0, row, 0);
        member->leased = script_number(script, 0, row, 1) != 0;
        member->present =
            is_in_doubt || member->owner == registry->present_owner || script_number(script, 0, row, 2) != 0;
    }
    return true;
}

static bool holds_only(const troth_batch *batch, const char *sql)
{
    const struct statement *first = batch->statements.items;
    return batch->mistake.code == TROTH_OK && batch->statements.count == 1 &&
           strcmp(first->work.sql, sql) == 0;
}

static bool draft(struct registry *registry, uint64_t server, struct entry_key key, const struct buffer *body,
                  troth_batch *batch)
{
    struct table *table = (struct table *)registry;
    os_lock(&table->lock);
    bool is_here = table->draft_sql.data != NULL && table->server == server;
    if (is_here && !holds_only(batch, table->draft_sql.data)) {
        troth_batch_clear(batch);
        troth_batch_add(batch, table->clerk.resource->config->name, table->draft_sql.data, 1);
    }
    os_unlock(&table->lock);
    if (!is_here)
        return false;
    troth_batch_int(batch, 0, 1, key.kind);
    troth_batch_int(batch, 0, 2, (int64_t)key.serial);
    troth_batch_binary(batch, 0, 3, body->size == 0 ? "" : body->data, body->size);
    troth_batch_int(batch, 0, 4, (int64_t)key.owner);
    troth_batch_int(batch, 0, 5, (int64_t)(key.serial % SEAT_COUNT));
    return batch->mistake.code == TROTH_OK;
}

static void destroy(struct registry *registry)
{
    struct table *table = (struct table *)registry;
    clerk_release(&table->clerk);
    buffer_release(&table->draft_sql);
    os_lock_destroy(&table->lock);
    free(table);
}

static const struct registry_ops table_ops = {
    .set_up = set_up,
    .locate = locate,
    .write = write_changes,
    .read = read_entries,
    .heartbeat = heartbeat,
    .draft = draft,
    .destroy = destroy,
};

static bool check_resource(const struct resource *resource, struct fault *fault)
{
    const struct resource_config *config = resource->config;
    if (config->url == NULL || dialect_of(resource->driver) == NULL)
        return fault_set(
            fault, FAULT_PERMANENT,
            "resource \"%s\" cannot hold the decisions, because it is reached through %s; choose one "
            "with a postgresql:// or mysql:// URL",
            config->name, config->url == NULL ? "a vendor's switch" : "ODBC");
    return !config->read_only ||
           fault_set(fault, FAULT_PERMANENT,
                     "resource \"%s\" cannot hold the decisions, because it is read_only; choose another",
                     config->name);
}

struct registry *table_registry_create(struct resource *resource, struct fault *fault)
{
    if (!check_resource(resource, fault))
        return NULL;
    struct table *table = calloc(1, sizeof *table);
    if (table == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    table->base.ops = &table_ops;
    clerk_init(&table->clerk, &table->base, resource);
    os_lock_init(&table->lock);
    return &table->base;
}

void table_describe(const struct resource *resource, struct buffer *script)
{
    struct fault fault;
    if (!check_resource(resource, &fault)) {
        buffer_printf(script, "-- %s\n", fault.text);
        return;
    }
    const struct dialect *dialect = dialect_of(resource->driver);
    buffer_printf(script, "-- Troth's decision tables. Run this in the database of resource \"%s\".\n",
                  resource->config->name);
    for (const char *const *statement = dialect->creation; *statement != NULL; statement++)
        buffer_printf(script, "%s;\n", *statement);
    buffer_printf(script, "-- Replace application_user with the user in that resource's URL.\n%s",
                  dialect->grants);
}
