/*
 * Invariant: a commit is sent only after every statement's reply and row count has been checked, and once it
 * may have been sent, nothing but the server's own refusal counts as failure.
 */
#include "tm/store/sql/connection.h"

#include "tm/base/txid.h"
#include "tm/resource/batch.h"
#include "xa/base/backoff.h"
#include "xa/xid.h"

#include <string.h>

enum {
    MOST_ATTEMPTS = 8,
    FIRST_PAUSE_MS = 4,
    LONGEST_PAUSE_MS = 16,
    RESTART_GRACE_MS = 1000,
    PRESENCE_PATIENCE_MS = 500,
    PRESENCE_PAUSE_MS = 5,
    DUMMY_SERIAL = 1,
    XID_FORMAT = 1,
};

bool store_connection_init(struct store_connection *conn, struct registry *registry,
                           struct resource *resource, const struct dialect *dialect)
{
    struct db db = {.resource = resource->config->name, .dialect = dialect, .has_run = true};
    *conn = (struct store_connection){.registry = registry, .resource = resource, .db = db, .own_db = db};
    return troth_batch_new(&conn->db.batch, NULL) == TROTH_OK &&
           troth_batch_new(&conn->own_db.batch, NULL) == TROTH_OK;
}

void store_connection_release(struct store_connection *conn)
{
    rm_destroy(conn->rm);
    db_close(&conn->db);
    db_close(&conn->own_db);
    array_release(&conn->work.statements);
}

static bool fail(struct store_connection *conn, const struct fault *cause, const char *advice)
{
    return fault_reword(&conn->registry->fault, cause,
                        "cannot use the decision tables in resource \"%s\": %s%s",
                        conn->resource->config->name, cause->text, advice);
}

bool store_connection_miss_tables(struct store_connection *conn)
{
    conn->lacks_tables = true;
    return fault_set(&conn->registry->fault, FAULT_PERMANENT,
                     "resource \"%s\" has no decision tables, or they are incomplete; check the `decisions` "
                     "setting and that resource's url, or for a new store run `troth init`",
                     conn->resource->config->name);
}

static bool explain(struct store_connection *conn)
{
    const struct dialect *dialect = conn->db.dialect;
    if (strcmp(conn->work.sqlstate, dialect->no_such_table) == 0)
        return store_connection_miss_tables(conn);
    const char *advice = "";
    if (strcmp(conn->work.sqlstate, dialect->no_privilege) == 0)
        advice = "; have an administrator run what `troth init --sql` prints";
    else if (strcmp(conn->work.sqlstate, dialect->no_schema) == 0)
        advice = "; name a database or schema in its URL";
    return fail(conn, rm_fault(conn->rm), advice);
}

/* Make the statements from `first` on the next work. */
static bool load(struct store_connection *conn, const struct db *db, size_t first)
{
    struct statement *statements = db->batch->statements.items;
    conn->work = (struct rm_work){.statements = conn->work.statements};
    conn->work.statements.count = 0;
    if (db->text.failed)
        return fault_no_memory(&conn->registry->fault);
    if (db->batch->mistake.code != TROTH_OK)
        return fault_set(&conn->registry->fault, FAULT_TRANSIENT, "%s", db->batch->mistake.message);
    for (size_t i = first; i < db->count; i++) {
        if (!rm_work_add(&conn->work, &statements[i].work))
            return fault_no_memory(&conn->registry->fault);
    }
    return true;
}

static bool run(struct store_connection *conn, struct db *db)
{
    db->has_run = true;
    return load(conn, db, 0) &&
           (rm_run(conn->rm, &conn->work, conn->registry->deadline_ms) == XA_OK || explain(conn));
}

static bool try_to_announce_presence(struct store_connection *conn)
{
    db_add(&conn->own_db, TROTH_ANY_ROWS, "SELECT {lock_presence ?}");
    db_int(&conn->own_db, (int64_t)conn->owner);
    if (!run(conn, &conn->own_db))
        return false;
    conn->is_present = db_number(&conn->own_db, 0, 0, 0) == 1;
    return true;
}

/*
 * Wait a little for the presence lock, because another's heartbeat holds it for a moment, and so does a
 * session of ours that is ending. A session that holds it for longer keeps the owner present itself, so that
 * is no failure, and each later call tries again.
 */
static bool announce_presence(struct store_connection *conn)
{
    int64_t give_up_ms = LESSER(os_now_ms() + PRESENCE_PATIENCE_MS, conn->registry->deadline_ms);
    while (try_to_announce_presence(conn)) {
        if (conn->is_present || os_now_ms() >= give_up_ms)
            return true;
        os_sleep_ms(PRESENCE_PAUSE_MS);
    }
    return false;
}

static void add_idling_limit(struct store_connection *conn)
{
    db_addf(&conn->own_db, TROTH_ANY_ROWS, "{limit_idling %d|%d}",
            conn->owner != 0 ? registry_presence_s(conn->registry) : PRESENCE_S, PRESENCE_S);
}

/* The settings and the presence lock belong to a server session, which a pooler would pass on to others. */
static bool set_up_session(struct store_connection *conn)
{
    if (rm_is_pooled(conn->rm))
        return fault_set(&conn->registry->fault, FAULT_PERMANENT,
                         "resource \"%s\" holds the decisions and is reached through a pooler; give it a "
                         "direct_url that points at the server itself",
                         conn->resource->config->name);
    db_add_all(&conn->own_db, conn->own_db.dialect->store_settings);
    if (conn->owner != 0)
        add_idling_limit(conn);
    return run(conn, &conn->own_db) && (conn->owner == 0 || announce_presence(conn));
}

static bool reconnect(struct store_connection *conn, bool was_lost)
{
    struct rm_fence former = {0};
    if (conn->rm != NULL) {
        former = rm_own_fence(conn->rm);
        rm_close(conn->rm);
    }
    conn->owner = conn->registry->present_owner;
    conn->is_present = false;
    struct fault fault;
    if (!resource_connect_directly(conn->resource, &conn->rm, conn->owner != 0 ? conn->owner : os_random(),
                                   &fault))
        return fail(conn, &fault, "");
    /* End the lost session, because a server that has not noticed the loss keeps its locks. */
    if (was_lost && former.connection != 0)
        (void)rm_fence(conn->rm, former, true, conn->registry->deadline_ms);
    if (!set_up_session(conn)) {
        rm_close(conn->rm);
        return false;
    }
    if (was_lost)
        conn->presence_unknown_until_ms =
            os_now_ms() + GREATER(RESTART_GRACE_MS, 2 * conn->registry->beat_ms);
    return true;
}

bool store_connection_borrow(struct store_connection *conn)
{
    struct reserve *reserve = &conn->resource->reserve;
    if (!reserve_take(reserve))
        return fault_set(&conn->registry->fault, FAULT_TRANSIENT, "the reserve connection is busy");
    conn->rm = reserve->rm;
    if (rm_is_open(conn->rm) && rm_own_fence(conn->rm).connection != conn->borrowed && !set_up_session(conn))
        rm_close(conn->rm);
    return true;
}

void store_connection_give_back(struct store_connection *conn)
{
    conn->borrowed = rm_own_fence(conn->rm).connection;
    conn->rm = NULL;
    reserve_give_back(&conn->resource->reserve);
}

bool store_connection_open(struct store_connection *conn)
{
    conn->lacks_tables = false;
    bool is_sound = rm_is_open(conn->rm) && !rm_is_broken(conn->rm);
    if (is_sound && conn->owner == conn->registry->present_owner) {
        if (conn->owner == 0 || conn->is_present || try_to_announce_presence(conn))
            return true;
        is_sound = false;
    }
    return reconnect(conn, conn->rm != NULL && !is_sound);
}

/* Call this only when nothing of the failed attempt can still commit. */
static bool may_try_again(struct store_connection *conn, unsigned attempt)
{
    if (attempt == MOST_ATTEMPTS || os_now_ms() >= conn->registry->deadline_ms)
        return false;
    if (conn->registry->fault.kind != FAULT_CONFLICT)
        return attempt == 1 && (!rm_is_open(conn->rm) || conn->work.stale);
    os_sleep_ms(backoff_pause_ms(FIRST_PAUSE_MS, LONGEST_PAUSE_MS, attempt));
    return true;
}

bool store_connection_run(struct store_connection *conn)
{
    conn->db.has_run = true; /* Even if connecting fails. */
    for (unsigned attempt = 1; store_connection_open(conn); attempt++) {
        if (run(conn, &conn->db))
            return true;
        if (!may_try_again(conn, attempt))
            break;
    }
    return false;
}

void bind_key(struct db *db, struct entry_key key)
{
    db_int(db, key.kind);
    db_int(db, (int64_t)key.owner);
    db_int(db, (int64_t)key.serial);
}

void add_with_key(struct db *db, int64_t rows, const char *sql, struct entry_key key)
{
    db_add(db, rows, sql);
    bind_key(db, key);
}

void add_dummy_write(struct db *db)
{
    struct entry_key key = {ENTRY_FORMAT, os_random(), DUMMY_SERIAL};
    add_with_key(db, TROTH_ANY_ROWS, "INSERT INTO troth_entries VALUES (?, ?, ?, '')", key);
    add_with_key(db, TROTH_ANY_ROWS, DELETE_ENTRIES "serial = ?", key);
}

static int call(struct store_connection *conn, enum rm_verb verb, const XID *xid, long flags)
{
    return rm_call(conn->rm, &(struct rm_call){.verb = verb,
                                               .xid = xid,
                                               .flags = flags,
                                               .deadline_ms = conn->registry->deadline_ms,
                                               .work = verb == RM_WORK ? &conn->work : NULL,
                                               .role = WORK_WHOLE});
}

static bool work_from(struct store_connection *conn, const XID *xid, size_t first)
{
    return load(conn, &conn->db, first) && (call(conn, RM_WORK, xid, TMNOFLAGS) == XA_OK || explain(conn));
}

/*
 * Add a write if the statements made none. A commit that wrote nothing waits for neither disk nor standby, so
 * a crash could still take back what it read. An UPDATE proves nothing: MySQL skips a row that stays the
 * same.
 */
static bool ensure_a_write(struct store_connection *conn, const XID *xid)
{
    ARRAY_EACH (const struct statement, statement, &conn->db.batch->statements) {
        const char *sql = statement->work.sql;
        bool writes = strstr(sql, "INSERT") == sql || strstr(sql, "DELETE") == sql;
        if (writes && statement->work.row_count > 0)
            return true;
    }
    size_t first = conn->db.count;
    add_dummy_write(&conn->db);
    return work_from(conn, xid, first);
}

static enum write_result roll_back(struct store_connection *conn, const XID *xid, enum write_result result)
{
    if (rm_state(conn->rm) == RM_ACTIVE)
        (void)call(conn, RM_END, xid, TMFAIL);
    if (rm_carries(conn->rm, xid) && call(conn, RM_ROLLBACK, xid, TMNOFLAGS) != XA_OK)
        rm_close(conn->rm);
    return result;
}

static enum write_result try_to_commit(struct store_connection *conn)
{
    struct rm_fence fence = rm_own_fence(conn->rm);
    const uint64_t name[] = {fence.owner, fence.connection, ++conn->transaction_count};
    XID xid;
    (void)xid_set(&xid, XID_FORMAT, name, sizeof name, STORE_BQUAL, strlen(STORE_BQUAL));

    if (!work_from(conn, &xid, 0))
        return roll_back(conn, &xid, WRITE_FAILED);
    if ((conn->db.batch->failed = batch_find_miscount(&conn->work)) != NULL)
        return roll_back(conn, &xid, WRITE_NOTHING_TO_TAKE);
    if (!ensure_a_write(conn, &xid) || (call(conn, RM_END, &xid, TMSUCCESS) != XA_OK && !explain(conn)))
        return roll_back(conn, &xid, WRITE_FAILED);

    int code = call(conn, RM_COMMIT, &xid, TMONEPHASE);
    if (code == XA_OK)
        return WRITE_DURABLE;
    (void)explain(conn);
    return xa_is_rollback(code) ? WRITE_FAILED : WRITE_UNKNOWN;
}

/* Limit idling for the transaction alone, so that a process that freezes in it does not keep its locks. */
static enum write_result try_with_idling_limited(struct store_connection *conn)
{
    add_idling_limit(conn);
    if (!run(conn, &conn->own_db))
        return WRITE_FAILED;
    enum write_result result = try_to_commit(conn);
    struct fault fault = conn->registry->fault;
    bool stale = conn->work.stale;
    db_add(&conn->own_db, TROTH_ANY_ROWS, "{allow_idling}");
    (void)run(conn, &conn->own_db);
    conn->registry->fault = fault;
    conn->work.stale = stale;
    return result;
}

enum write_result store_connection_commit(struct store_connection *conn)
{
    enum write_result result = WRITE_FAILED;
    for (unsigned attempt = 1; store_connection_open(conn); attempt++) {
        result = conn->owner != 0 ? try_to_commit(conn) : try_with_idling_limited(conn);
        if (result != WRITE_FAILED || !may_try_again(conn, attempt))
            break;
    }
    conn->db.has_run = true;
    return result;
}
