/*
 * troth_entries holds every entry but the leases, which are in troth_leases. The format row is the entry
 * {ENTRY_FORMAT, 0, 0}. Its body is text: the format's number, a space, and an id that the server drew at
 * random when the row was made.
 */
#include "tm/store/sql/table.h"

#include "tm/config/schemes.h"
#include "tm/resource/batch.h"
#include "tm/store/sql/origin.h"
#include "tm/store/sql/write.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

struct table {
    struct registry base;
    struct store_connection conn;
    enum seal seal; /* These two are as `find` last saw them. */
    struct origin origin;

    struct os_lock lock; /* Guards the rest, which `locate` sets for `draft`. */
    uint64_t server;
    struct buffer draft_sql;
};

enum { FORMAT_STATEMENT, TABLES_STATEMENT, ORIGIN_STATEMENT };
enum { ENTRIES_ROW, LEASES_ROW, TABLE_COUNT };
enum { TABLE_NAME, TABLE_INCARNATION, TABLE_IS_DURABLE }; /* The columns of {find_store}. */

_Static_assert(REGISTRY_FORMAT == 2 && ENTRY_FORMAT == 86, "the SQL below spells these out");

static const char *const creations[] = {
    ("CREATE TABLE IF NOT EXISTS troth_leases (\n"
     "    owner bigint NOT NULL,\n"
     "    seat smallint NOT NULL,\n"
     "    PRIMARY KEY (owner, seat)\n"
     ") {store_table}"),
    ("CREATE TABLE IF NOT EXISTS troth_entries (\n"
     "    kind smallint NOT NULL,\n"
     "    owner bigint NOT NULL,\n"
     "    serial bigint NOT NULL,\n"
     "    body {blob} NOT NULL,\n"
     "{origin_columns " ORIGIN_COLUMN "|" SEAL_COLUMN "}"
     "    PRIMARY KEY (kind, owner, serial)\n"
     ") {store_table}"),
    "{insert_new} INTO troth_entries VALUES (86, 0, 0, {with_random_id 2}) {if_absent}",
    NULL,
};

static struct store_connection *connection_of(struct registry *registry)
{
    return &((struct table *)registry)->conn;
}

static bool begin_call(struct registry *registry)
{
    return !registry->only_reads || store_connection_borrow(connection_of(registry));
}

static bool end_call(struct registry *registry, bool succeeded)
{
    if (registry->only_reads)
        store_connection_give_back(connection_of(registry));
    return succeeded;
}

static bool check_tables(struct store_connection *conn)
{
    const struct db *db = &conn->db;
    const char *name = conn->resource->config->name;
    uint64_t format = (uint64_t)db_number(db, FORMAT_STATEMENT, 0, 0);
    conn->registry->format = format;
    if (format > REGISTRY_FORMAT)
        return fault_set(&conn->registry->fault, FAULT_PERMANENT,
                         "the decision tables in resource \"%s\" are in a newer format; upgrade Troth", name);
    if (format == 0 || db_rows(db, TABLES_STATEMENT) != TABLE_COUNT)
        return store_connection_miss_tables(conn);
    for (size_t row = 0; row < TABLE_COUNT; row++) {
        if (db_number(db, TABLES_STATEMENT, row, TABLE_IS_DURABLE) != 1)
            return fault_set(&conn->registry->fault, FAULT_PERMANENT,
                             "a crash could lose what is in %s of resource \"%s\"; make it a logged table "
                             "(PostgreSQL) or an InnoDB one",
                             db_value(db, TABLES_STATEMENT, row, TABLE_NAME, NULL), name);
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
    const struct db *db = &table->conn.db;
    const char *entries = db_value(db, TABLES_STATEMENT, ENTRIES_ROW, TABLE_INCARNATION, NULL);
    const char *leases = db_value(db, TABLES_STATEMENT, LEASES_ROW, TABLE_INCARNATION, NULL);
    table->seal = SEAL_WHOLE;
    if (db->dialect->records_origin) {
        table->seal = (enum seal)db_number(db, ORIGIN_STATEMENT, 0, ORIGIN_SEAL);
        if (table->seal == SEAL_WHOLE) {
            entries = db_value(db, ORIGIN_STATEMENT, 0, ORIGIN_TIMES + ENTRIES_ROW, NULL);
            leases = db_value(db, ORIGIN_STATEMENT, 0, ORIGIN_TIMES + LEASES_ROW, NULL);
        }
    }
    copy_incarnation(table->origin.entries, sizeof table->origin.entries, entries);
    copy_incarnation(table->origin.leases, sizeof table->origin.leases, leases);
}

/* Members' entries keep this value, so it must never change. */
static uint64_t identity_of(const struct table *table)
{
    const struct store_connection *conn = &table->conn;
    const char *format_row = db_value(&conn->db, FORMAT_STATEMENT, 0, 0, NULL);
    uint64_t identity = hash_text(format_row + strcspn(format_row, " "), rm_server(conn->rm));
    return hash_text(table->origin.leases, hash_text(table->origin.entries, identity));
}

/*
 * The locking read sees the lease row as it is now, or fails, at every isolation level. It finds one row by
 * its whole key, so InnoDB locks no gap; and no transaction of an application's reads what it writes, so
 * serializable ones gain no conflict. The names are qualified, because the application may change its schema.
 */
static bool prepare_drafting(struct table *table)
{
    const struct db *db = &table->conn.db;
    bool numbered = db->dialect->numbers_parameters; /* By hand, because a schema's name may hold a ?. */
    struct buffer sql = {0};
    buffer_printf(&sql, "INSERT INTO %s SELECT %s FROM %s WHERE %s ",
                  db_value(db, TABLES_STATEMENT, ENTRIES_ROW, TABLE_NAME, NULL),
                  numbered ? "$1, owner, $2, $3" : "?, owner, ?, ?",
                  db_value(db, TABLES_STATEMENT, LEASES_ROW, TABLE_NAME, NULL),
                  numbered ? "owner = $4 AND seat = $5" : "owner = ? AND seat = ?");
    sql_expand(&sql, db->dialect, "{for_key_share}");
    if (sql.failed) {
        buffer_release(&sql);
        return fault_no_memory(&table->base.fault);
    }
    os_lock(&table->lock);
    buffer_release(&table->draft_sql);
    table->draft_sql = sql;
    table->server = rm_server(table->conn.rm);
    os_unlock(&table->lock);
    return true;
}

static bool find(struct table *table, uint64_t *identity)
{
    struct store_connection *conn = &table->conn;
    struct db *db = &conn->db;
    db_addf(db, TROTH_ANY_ROWS, "SELECT body FROM troth_entries WHERE kind = %d AND owner = 0 AND serial = 0",
            ENTRY_FORMAT);
    db_add(db, TROTH_ANY_ROWS, "{find_store}");
    if (db->dialect->records_origin)
        origin_ask(db);
    if (!store_connection_run(conn) || !check_tables(conn))
        return false;
    read_origin(table);
    *identity = identity_of(table);
    return prepare_drafting(table);
}

/* Sealing does not change the identity, so anyone may do it, and it is no loss if this user may not write. */
static bool locate(struct registry *registry, uint64_t *identity)
{
    struct table *table = (struct table *)registry;
    if (!begin_call(registry))
        return false;
    bool found = find(table, identity);
    if (found && table->seal == SEAL_BROKEN) {
        origin_seal(&table->conn.db, &table->origin);
        (void)store_connection_run(&table->conn);
    }
    return end_call(registry, found);
}

static bool add_origin(struct table *table)
{
    uint64_t identity;
    origin_add_columns(&table->conn.db, &table->origin);
    if (store_connection_run(&table->conn))
        return true;
    struct fault cause = table->conn.work.failed == NULL ? table->base.fault : *rm_fault(table->conn.rm);
    if (find(table, &identity) && table->seal != SEAL_NO_COLUMNS) /* Another has added them meanwhile. */
        return true;
    return fault_set(&table->base.fault, cause.kind,
                     "cannot add two columns to troth_entries: %s; run `troth init` once with a url "
                     "whose user may alter that table. The store works meanwhile",
                     cause.text);
}

/* Look first: that needs no right to create, and new tables could hide others in the search path. */
static bool set_up(struct registry *registry)
{
    struct store_connection *conn = connection_of(registry);
    struct db *db = &conn->db;
    uint64_t identity;
    struct table *table = (struct table *)registry;
    if (locate(registry, &identity))
        return table->seal != SEAL_NO_COLUMNS || add_origin(table);
    if (!conn->lacks_tables)
        return false;
    db_add(db, TROTH_ANY_ROWS, "{lock_creation}");
    db_add_all(db, creations);
    return store_connection_run(conn) && locate(registry, &identity);
}

static enum write_result write_changes(struct registry *registry, const struct write *write)
{
    return table_write(connection_of(registry), write);
}

#define SELECT_ENTRIES "SELECT kind, owner, serial, body FROM troth_entries"
#define SELECT_LEASES "SELECT %d, owner, 0, NULL FROM troth_leases WHERE seat = 0"

/* Read with one statement, so that all the rows are from one moment. */
static void add_read(struct db *db, const struct entry_key *only)
{
    if (only == NULL) {
        db_addf(db, TROTH_ANY_ROWS, SELECT_ENTRIES " WHERE kind <> %d UNION ALL " SELECT_LEASES, ENTRY_FORMAT,
                ENTRY_LEASE);
    } else if (only->kind == ENTRY_LEASE) {
        db_addf(db, TROTH_ANY_ROWS, SELECT_LEASES " AND owner = ?", ENTRY_LEASE);
        db_int(db, (int64_t)only->owner);
    } else {
        add_with_key(db, TROTH_ANY_ROWS, SELECT_ENTRIES " WHERE kind = ? AND owner = ? AND serial = ?",
                     *only);
    }
}

static bool read_entries(struct registry *registry, const struct entry_key *only, enum certainty certainty,
                         entry_fn *take, void *context)
{
    struct store_connection *conn = connection_of(registry);
    struct db *db = &conn->db;
    add_read(db, only);
    if (certainty == READ_DURABLE)
        add_dummy_write(&conn->db);
    if (certainty == READ_DURABLE ? store_connection_commit(conn) != WRITE_DURABLE
                                  : !store_connection_run(conn))
        return false;

    for (size_t row = 0; (int64_t)row < db_rows(db, 0); row++) {
        struct entry_key key = {(enum entry_kind)db_number(db, 0, row, 0), (uint64_t)db_number(db, 0, row, 1),
                                (uint64_t)db_number(db, 0, row, 2)};
        size_t size;
        const char *body = db_value(db, 0, row, 3, &size);
        if (!take(context, key, body, size))
            return fault_no_memory(&registry->fault);
    }
    return true;
}

static bool read_in_call(struct registry *registry, const struct entry_key *only, enum certainty certainty,
                         entry_fn *take, void *context)
{
    if (!begin_call(registry))
        return false;
    return end_call(registry, read_entries(registry, only, certainty, take, context));
}

static bool take_members(struct store_connection *conn, size_t statement, struct array *members)
{
    const struct db *db = &conn->db;
    bool is_unknown = os_now_ms() < conn->presence_unknown_until_ms;
    for (size_t row = 0; (int64_t)row < db_rows(db, statement); row++) {
        struct member *member = array_push(members, sizeof *member);
        if (member == NULL)
            return fault_no_memory(&conn->registry->fault);
        size_t size;
        const char *body = db_value(db, statement, row, 1, &size);
        member->owner = (uint64_t)db_number(db, statement, row, 0);
        member->application = member_application(body, size);
        member->leased = db_number(db, statement, row, 2) != 0;
        member->present = is_unknown || member->owner == conn->registry->present_owner ||
                          db_number(db, statement, row, 3) != 0;
    }
    return true;
}

static bool heartbeat(struct registry *registry, struct arc arc, struct array *members)
{
    struct store_connection *conn = connection_of(registry);
    struct db *db = &conn->db;
    struct arc parts[2];
    size_t count = arc_cut(arc, INT64_MAX, parts);
    for (size_t i = 0; i < count; i++) {
        db_addf(db, TROTH_ANY_ROWS,
                "SELECT owner, body, (SELECT count(*) FROM troth_leases lease WHERE lease.owner = entry.owner"
                " AND seat = 0), {is_present entry.owner} FROM troth_entries entry"
                " WHERE kind = %d AND owner BETWEEN ? AND ?",
                ENTRY_MEMBER);
        db_int(db, (int64_t)parts[i].first);
        db_int(db, (int64_t)(parts[i].first + parts[i].reach));
    }
    return store_connection_run(conn) && take_members(conn, 0, members) &&
           (count == 1 || take_members(conn, 1, members));
}

static bool can_rest(struct registry *registry, struct arc arc, struct tick tick)
{
    const struct store_connection *conn = connection_of(registry);
    (void)arc;
    return !tick.beats && conn->is_present && rm_is_open(conn->rm) && !rm_is_broken(conn->rm);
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
        troth_batch_add(batch, table->conn.resource->config->name, table->draft_sql.data, 1);
    }
    os_unlock(&table->lock);
    if (!is_here)
        return false;
    troth_batch_int(batch, 0, 1, key.kind);
    troth_batch_int(batch, 0, 2, (int64_t)key.serial);
    troth_batch_binary(batch, 0, 3, body->size == 0 ? "" : body->data, body->size);
    troth_batch_int(batch, 0, 4, (int64_t)key.owner);
    troth_batch_int(batch, 0, 5, (int64_t)(key.serial % LEASE_ROWS));
    return batch->mistake.code == TROTH_OK;
}

static void destroy(struct registry *registry)
{
    struct table *table = (struct table *)registry;
    store_connection_release(&table->conn);
    buffer_release(&table->draft_sql);
    os_lock_destroy(&table->lock);
    free(table);
}

static const struct registry_ops table_ops = {
    .set_up = set_up,
    .locate = locate,
    .write = write_changes,
    .read = read_in_call,
    .heartbeat = heartbeat,
    .can_rest = can_rest,
    .draft = draft,
    .destroy = destroy,
};

/* NULL if the resource cannot hold the tables. */
static const struct dialect *check_resource(const struct resource *resource, struct fault *fault)
{
    const struct resource_config *config = resource->config;
    const struct scheme *scheme = config->url == NULL ? NULL : scheme_of(config->url, fault);
    const struct dialect *dialect = scheme == NULL ? NULL : dialect_of(scheme->dialect);
    if (dialect == NULL)
        fault_set(fault, FAULT_PERMANENT,
                  "resource \"%s\" cannot hold the decisions, because it is reached through %s; choose one "
                  "with a postgresql:// or mysql:// URL",
                  config->name, config->url == NULL ? "a vendor's switch" : "ODBC");
    else if (config->read_only)
        fault_set(fault, FAULT_PERMANENT,
                  "resource \"%s\" cannot hold the decisions, because it is read_only; choose another",
                  config->name);
    return config->read_only ? NULL : dialect;
}

struct registry *table_registry_create(struct resource *resource, struct fault *fault)
{
    const struct dialect *dialect = check_resource(resource, fault);
    if (dialect == NULL)
        return NULL;
    struct table *table = calloc(1, sizeof *table);
    if (table == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    table->base.ops = &table_ops;
    os_lock_init(&table->lock);
    if (store_connection_init(&table->conn, &table->base, resource, dialect))
        return &table->base;
    destroy(&table->base);
    fault_no_memory(fault);
    return NULL;
}

void table_describe(const struct resource *resource, struct buffer *script)
{
    struct fault fault;
    const struct dialect *dialect = check_resource(resource, &fault);
    if (dialect == NULL) {
        buffer_printf(script, "-- %s\n", fault.text);
        return;
    }
    buffer_printf(script, "-- Troth's decision tables. Run this in the database of resource \"%s\".\n",
                  resource->config->name);
    sql_print_all(script, dialect, creations);
    sql_expand(script, dialect,
               "-- Replace application_user with the user in that resource's URL.\n"
               "{grant_store application_user};\n");
}
