/* Every write locks in one order: its lessee's seat, then leases, then entries, each by key. */
#include "tm/store/sql/write.h"

#include <inttypes.h>
#include <stdlib.h>

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static uint64_t rank_of(enum entry_kind kind)
{
    return kind == ENTRY_LEASE ? 0 : kind;
}

static int compare_changes(const void *first, const void *second)
{
    struct entry_key a = ((const struct change *)first)->key;
    struct entry_key b = ((const struct change *)second)->key;
    if (a.kind != b.kind)
        return compare_numbers(rank_of(a.kind), rank_of(b.kind));
    return a.owner != b.owner ? compare_numbers(a.owner, b.owner) : compare_numbers(a.serial, b.serial);
}

static void add_seat_lock(struct script *script, uint64_t owner, int64_t rows)
{
    script_write(script, "SELECT seat FROM troth_leases WHERE owner = ? AND seat = 0 %s",
                 script->dialect->share_lock);
    script_end(script, rows);
    script_bind(script, owner);
}

/* Without the lock, a lease that is put again while it is being erased could keep some of its seats. */
static void add_seats(struct script *script, uint64_t owner)
{
    add_seat_lock(script, owner, TROTH_ANY_ROWS);
    script_write(script, "%s VALUES ", script->dialect->insert_seats);
    for (int seat = 0; seat < SEAT_COUNT; seat++)
        script_write(script, "%s(%" PRId64 ", %d)", seat == 0 ? "" : ", ", (int64_t)owner, seat);
    script_write(script, " %s", script->dialect->keeping_seats);
    script_end(script, TROTH_ANY_ROWS);
}

static bool removes(const struct change *change)
{
    return change->action == CHANGE_ERASE || change->action == CHANGE_TAKE;
}

static void add_lease_change(struct script *script, const struct change *change)
{
    if (change->action == CHANGE_PUT)
        add_seats(script, change->key.owner);
    if (!removes(change))
        return;
    script_write(script, "%s WHERE owner = ?", script->dialect->delete_seats);
    script_end(script, change->action == CHANGE_TAKE ? SEAT_COUNT : TROTH_ANY_ROWS);
    script_bind(script, change->key.owner);
}

static void bind_body(struct script *script, const struct change *change, const char *bodies)
{
    script_bind_body(script, change->body_size == 0 ? NULL : bodies + change->body_at, change->body_size);
}

/* Takes all the puts that come next, and returns how many. */
static size_t add_puts(struct script *script, const struct change *changes, size_t most, const char *bodies)
{
    size_t count = 0;
    script_write(script, "INSERT INTO troth_entries VALUES ");
    for (; count < most && changes[count].action == CHANGE_PUT; count++)
        script_write(script, "%s(?, ?, ?, ?)", count == 0 ? "" : ", ");
    script_write(script, " %s", script->dialect->overwriting);
    script_end(script, TROTH_ANY_ROWS);
    for (size_t i = 0; i < count; i++) {
        script_bind_key(script, changes[i].key);
        bind_body(script, &changes[i], bodies);
    }
    return count;
}

/*
 * InnoDB locks the first row beyond a range before it sees that the range has ended. That row may be a
 * drafted entry of a frozen process. So find the last row without locking, and let it be the one beyond.
 */
static void add_bounded_erase(struct script *script, struct entry_key first, uint64_t last_serial)
{
    script_add(script, "SELECT MAX(serial) INTO @troth_last FROM troth_entries"
                       " WHERE kind = ? AND owner = ? AND serial BETWEEN ? AND ?");
    script_bind_key(script, first);
    script_bind(script, last_serial);
    script_delete(script, first, "serial >= ? AND serial < @troth_last", TROTH_ANY_ROWS);
    script_bind(script, first.serial);
    script_delete(script, first, "serial = @troth_last", TROTH_ANY_ROWS);
}

static void add_erase(struct script *script, const struct change *change)
{
    uint64_t last_serial = LESSER(change->last_serial, LAST_SERIAL);
    if (change->key.serial == change->last_serial) {
        script_delete_entry(script, change->key, TROTH_ANY_ROWS);
    } else if (change->key.serial > last_serial) {
        return;
    } else if (script->dialect->locks_past_range) {
        add_bounded_erase(script, change->key, last_serial);
    } else {
        script_delete(script, change->key, "serial BETWEEN ? AND ?", TROTH_ANY_ROWS);
        script_bind(script, change->key.serial);
        script_bind(script, last_serial);
    }
}

static void add_replace(struct script *script, const struct change *change, const char *bodies)
{
    script_add(script, "UPDATE troth_entries SET body = ? WHERE kind = ? AND owner = ? AND serial = ?");
    bind_body(script, change, bodies);
    script_bind_key(script, change->key);
}

/* Takes one change or more, and returns how many. */
static size_t add_next(struct script *script, const struct change *change, size_t most, const char *bodies)
{
    if (change->key.kind == ENTRY_LEASE)
        add_lease_change(script, change);
    else if (change->action == CHANGE_PUT)
        return add_puts(script, change, most, bodies);
    else if (change->action == CHANGE_REPLACE)
        add_replace(script, change, bodies);
    else if (change->action == CHANGE_ERASE)
        add_erase(script, change);
    else
        script_delete_entry(script, change->key, 1);
    return 1;
}

static void compose(struct script *script, const struct write *write)
{
    struct change sorted[MOST_CHANGES];
    for (size_t i = 0; i < write->change_count; i++)
        sorted[i] = write->changes[i];
    qsort(sorted, write->change_count, sizeof sorted[0], compare_changes);

    script_clear(script);
    if (write->lessee != 0)
        add_seat_lock(script, write->lessee, 1);
    for (size_t i = 0; i < write->change_count;)
        i += add_next(script, &sorted[i], write->change_count - i, write->bodies);
}

/* This only shortens the wait for a frozen owner's writes in flight. Safety rests on the seats' locks. */
static bool end_sessions_of_the_revoked(struct clerk *clerk, const struct write *write)
{
    for (size_t i = 0; i < write->change_count; i++) {
        const struct change *change = &write->changes[i];
        uint64_t owner = change->key.owner;
        bool is_ours = owner == clerk->registry->present_owner || owner == write->lessee;
        if (change->key.kind != ENTRY_LEASE || !removes(change) || is_ours)
            continue;
        if (!clerk_connect(clerk))
            return false;
        (void)rm_fence(clerk->rm, (struct rm_fence){.owner = owner}, true, clerk->registry->deadline_ms);
    }
    return true;
}

enum write_result table_write(struct clerk *clerk, const struct write *write)
{
    if (write->change_count > MOST_CHANGES) {
        fault_set(&clerk->registry->fault, FAULT_PERMANENT, "a write holds at most %d changes", MOST_CHANGES);
        return WRITE_FAILED;
    }
    if (!end_sessions_of_the_revoked(clerk, write))
        return WRITE_FAILED;
    compose(&clerk->script, write);
    if (clerk->script.batch.statements.count == 0)
        clerk_add_barrier(clerk);

    switch (clerk_commit(clerk)) {
    case CLERK_DURABLE:
        return WRITE_DURABLE;
    case CLERK_MISCOUNT:
        return write->lessee != 0 && troth_batch_failed(&clerk->script.batch, 0) ? WRITE_NO_LEASE
                                                                                 : WRITE_NOTHING_TO_TAKE;
    case CLERK_FAILED:
        return WRITE_FAILED;
    case CLERK_UNKNOWN:
        break;
    }
    return WRITE_UNKNOWN;
}
