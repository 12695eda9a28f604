/* Every write locks in one order: a lease row of its lessee, then leases, then entries, each by key. */
#include "tm/store/sql/write.h"

#include <inttypes.h>
#include <stdlib.h>

static uint64_t rank_of(enum entry_kind kind)
{
    return kind == ENTRY_LEASE ? 0 : kind;
}

static int compare_changes(const void *first, const void *second)
{
    struct entry_key a = ((const struct change *)first)->key;
    struct entry_key b = ((const struct change *)second)->key;
    if (a.kind != b.kind)
        return COMPARE(rank_of(a.kind), rank_of(b.kind));
    return a.owner != b.owner ? COMPARE(a.owner, b.owner) : COMPARE(a.serial, b.serial);
}

static void add_lease_lock(struct db *db, uint64_t owner, int64_t rows)
{
    db_add(db, rows, "SELECT seat FROM troth_leases WHERE owner = ? AND seat = 0 {for_key_share}");
    db_int(db, (int64_t)owner);
}

/* Without the lock, a lease that is put again while it is being erased could keep some of its rows. */
static void add_lease_rows(struct db *db, uint64_t owner)
{
    add_lease_lock(db, owner, TROTH_ANY_ROWS);
    db_write(db, "{insert_new} INTO troth_leases VALUES ");
    for (int row = 0; row < LEASE_ROWS; row++)
        db_write(db, "%s(%" PRId64 ", %d)", row == 0 ? "" : ", ", (int64_t)owner, row);
    db_add(db, TROTH_ANY_ROWS, " {if_absent}");
}

static bool removes(const struct change *change)
{
    return change->action == CHANGE_ERASE || change->action == CHANGE_TAKE;
}

static void add_lease_change(struct db *db, const struct change *change)
{
    if (change->action == CHANGE_PUT)
        add_lease_rows(db, change->key.owner);
    if (!removes(change))
        return;
    db_add(db, change->action == CHANGE_TAKE ? LEASE_ROWS : TROTH_ANY_ROWS,
           "{delete_by_key troth_leases} WHERE owner = ?");
    db_int(db, (int64_t)change->key.owner);
}

static void bind_body(struct db *db, const struct change *change, const char *bodies)
{
    db_bytes(db, change->body_size == 0 ? NULL : bodies + change->body_at, change->body_size);
}

/* Takes all the puts that come next, and returns how many. */
static size_t add_puts(struct db *db, const struct change *changes, size_t most, const char *bodies)
{
    size_t count = 0;
    db_write(db, "INSERT INTO troth_entries VALUES ");
    for (; count < most && changes[count].action == CHANGE_PUT; count++)
        db_write(db, "%s(?, ?, ?, ?)", count == 0 ? "" : ", ");
    db_add(db, TROTH_ANY_ROWS, " {or_update kind, owner, serial|body = {proposed body}}");
    for (size_t i = 0; i < count; i++) {
        bind_key(db, changes[i].key);
        bind_body(db, &changes[i], bodies);
    }
    return count;
}

/*
 * InnoDB locks the first row beyond a range before it sees that the range has ended, and a frozen process may
 * hold that row. So find the range's last row without locking, delete those before it, and then delete it.
 */
static void add_bounded_erase(struct db *db, struct entry_key first, int64_t last_serial)
{
    add_with_key(db, TROTH_ANY_ROWS,
                 "SELECT MAX(serial) INTO @troth_last FROM troth_entries"
                 " WHERE kind = ? AND owner = ? AND serial BETWEEN ? AND ?",
                 first);
    db_int(db, last_serial);
    add_with_key(db, TROTH_ANY_ROWS, DELETE_ENTRIES "serial >= ? AND serial < @troth_last", first);
    db_add(db, TROTH_ANY_ROWS, DELETE_ENTRIES "serial = @troth_last");
    db_int(db, first.kind);
    db_int(db, (int64_t)first.owner);
}

static void add_erase(struct db *db, const struct change *change)
{
    uint64_t last_serial = LESSER(change->last_serial, LAST_SERIAL);
    if (change->key.serial == change->last_serial) {
        add_with_key(db, TROTH_ANY_ROWS, DELETE_ENTRIES "serial = ?", change->key);
    } else if (change->key.serial > last_serial) {
        return;
    } else if (db->dialect->locks_past_range) {
        add_bounded_erase(db, change->key, (int64_t)last_serial);
    } else {
        add_with_key(db, TROTH_ANY_ROWS, DELETE_ENTRIES "serial BETWEEN ? AND ?", change->key);
        db_int(db, (int64_t)last_serial);
    }
}

static void add_replace(struct db *db, const struct change *change, const char *bodies)
{
    db_add(db, TROTH_ANY_ROWS,
           "UPDATE troth_entries SET body = ? WHERE kind = ? AND owner = ? AND serial = ?");
    bind_body(db, change, bodies);
    bind_key(db, change->key);
}

/* Takes one change or more, and returns how many. */
static size_t add_next(struct db *db, const struct change *change, size_t most, const char *bodies)
{
    if (change->key.kind == ENTRY_LEASE)
        add_lease_change(db, change);
    else if (change->action == CHANGE_PUT)
        return add_puts(db, change, most, bodies);
    else if (change->action == CHANGE_REPLACE)
        add_replace(db, change, bodies);
    else if (change->action == CHANGE_ERASE)
        add_erase(db, change);
    else
        add_with_key(db, 1, DELETE_ENTRIES "serial = ?", change->key);
    return 1;
}

static void compose(struct db *db, const struct write *write)
{
    struct change sorted[MOST_CHANGES];
    for (size_t i = 0; i < write->change_count; i++)
        sorted[i] = write->changes[i];
    qsort(sorted, write->change_count, sizeof sorted[0], compare_changes);

    if (write->lessee != 0)
        add_lease_lock(db, write->lessee, 1);
    for (size_t i = 0; i < write->change_count;)
        i += add_next(db, &sorted[i], write->change_count - i, write->bodies);
}

/* This only shortens the wait for a frozen owner's writes. Safety rests on the locks of the lease rows. */
static bool end_sessions_of_the_revoked(struct store_connection *conn, const struct write *write)
{
    for (size_t i = 0; i < write->change_count; i++) {
        const struct change *change = &write->changes[i];
        uint64_t owner = change->key.owner;
        bool is_ours = owner == conn->registry->present_owner || owner == write->lessee;
        if (change->key.kind != ENTRY_LEASE || !removes(change) || is_ours)
            continue;
        if (!store_connection_open(conn))
            return false;
        (void)rm_fence(conn->rm, (struct rm_fence){.owner = owner}, true, conn->registry->deadline_ms);
    }
    return true;
}

enum write_result table_write(struct store_connection *conn, const struct write *write)
{
    if (write->change_count > MOST_CHANGES) {
        fault_set(&conn->registry->fault, FAULT_PERMANENT, "a write holds at most %d changes", MOST_CHANGES);
        return WRITE_FAILED;
    }
    if (!end_sessions_of_the_revoked(conn, write))
        return WRITE_FAILED;
    compose(&conn->db, write);
    if (conn->db.has_run) /* No statement was added. */
        add_dummy_write(&conn->db);
    enum write_result result = store_connection_commit(conn);
    bool lacks_lease = write->lessee != 0 && troth_batch_failed(conn->db.batch, 0);
    return result == WRITE_NOTHING_TO_TAKE && lacks_lease ? WRITE_NO_LEASE : result;
}
