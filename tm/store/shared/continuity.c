/*
 * continuity.c - notices that the registry has gone back in time.
 *
 * A registry that was restored lacks later decisions, and has leases and votes that had been taken away. Its
 * place usually gives it away, but a physical backup, a lagging replica or an etcd snapshot can keep that.
 * So each owner also keeps a mark there, which it raises about once a second while it is deciding, and each
 * gtrid carries the mark that was durable when it began. Recovery presumes nothing about a branch with a
 * later mark than its owner's entry.
 *
 * A running owner looks for itself: at each raise, and whenever it has been out of touch, since nobody could
 * otherwise have revoked it and then restored its lease. Clocks choose only when to look.
 */
#include "tm/store/record.h"
#include "tm/store/shared/shared.h"

enum { RAISE_PERIOD_MS = 1000 };

static struct entry_key mark_key(const struct shared *shared, uint64_t mark)
{
    return (struct entry_key){ENTRY_MARK, shared->registry->attendee, mark};
}

static void set_mark(struct shared *shared, uint64_t mark)
{
    os_lock(&shared->lock);
    shared->self.last_mark = mark;
    os_unlock(&shared->lock);
    shared->continuity.next_mark = 0;
}

/*
 * The last mark is known to be durable, so a glance that finds it will do, and spares a slow store a write.
 * A raise whose reply was lost may land between two reads, so the later mark is looked for last.
 */
static enum lookup find_mark(struct shared *shared, struct fault *fault)
{
    uint64_t next_mark = shared->continuity.next_mark;
    struct entry_key last = mark_key(shared, shared->self.last_mark);
    enum lookup lookup = shared_read(shared, last, READ_GLANCE, NULL, fault);
    if (lookup == LOOKUP_MISSING)
        lookup = shared_read(shared, last, READ_DURABLE, NULL, fault);
    if (lookup != LOOKUP_MISSING || next_mark == 0)
        return lookup;
    lookup = shared_read(shared, mark_key(shared, next_mark), READ_DURABLE, NULL, fault);
    if (lookup == LOOKUP_FOUND)
        set_mark(shared, next_mark);
    return lookup;
}

/* Tell recovery that some of our decisions may be lost, whatever their transactions' marks. */
static bool record_gaps(struct shared *shared, struct fault *fault)
{
    struct changes changes = {0};
    os_lock(&shared->lock);
    struct owner self = shared->self;
    os_unlock(&shared->lock);
    self.key.owner = shared->registry->attendee;
    self.proof = PROOF_GAPS;
    record_owner(changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_OWNER, self.key)), &self);
    enum write_result result = changes_write(&changes, shared->registry, self.key.owner);
    changes_release(&changes);
    return result == WRITE_DURABLE || result == WRITE_NO_LEASE || shared_fail(shared, fault);
}

enum lookup continuity_confirm(struct shared *shared, struct fault *fault)
{
    struct registry *registry = shared->registry;
    int64_t since_ms = os_now_ms();
    uint64_t place;
    continuity_doubt(shared);
    enum lookup lookup = find_mark(shared, fault);
    if (lookup == LOOKUP_FAILED || !(registry->ops->locate(registry, &place) || shared_fail(shared, fault)))
        return LOOKUP_FAILED;
    if (lookup == LOOKUP_FOUND && place == shared->place) {
        continuity_keep(shared, since_ms);
        return LOOKUP_FOUND;
    }
    if (lookup == LOOKUP_MISSING && !record_gaps(shared, fault))
        return LOOKUP_FAILED;
    shared_renounce(&shared->store, registry->attendee);
    fault_set(fault, FAULT_TRANSIENT, CLAIM_LOST);
    return LOOKUP_MISSING;
}

bool continuity_is_in_touch(const struct shared *shared)
{
    return os_now_ms() < shared->continuity.in_touch_until_ms;
}

enum lookup continuity_check(struct shared *shared, struct fault *fault)
{
    return continuity_is_in_touch(shared) ? LOOKUP_FOUND : continuity_confirm(shared, fault);
}

void continuity_keep(struct shared *shared, int64_t since_ms)
{
    shared->continuity.in_touch_until_ms = since_ms + LONGEST_SILENCE_MS;
}

void continuity_doubt(struct shared *shared)
{
    shared->continuity.in_touch_until_ms = INT64_MIN;
}

static bool take_need_to_raise(struct shared *shared)
{
    os_lock(&shared->lock);
    bool needed = shared->has_decided || shared->continuity.next_mark != 0;
    shared->has_decided = false;
    os_unlock(&shared->lock);
    return needed;
}

/* The old mark is taken, so a raise neither hides a restore nor undoes a later one by landing late. */
void continuity_raise_mark(struct shared *shared)
{
    struct continuity *continuity = &shared->continuity;
    struct changes changes = {0};
    struct fault unused;
    uint64_t owner = shared->registry->attendee;
    if (owner == 0 || os_now_ms() < continuity->raise_after_ms || !take_need_to_raise(shared))
        return;
    continuity->raise_after_ms = os_now_ms() + RAISE_PERIOD_MS;
    /* The time of day serves as a rising number, and also orders past owners. */
    if (continuity->next_mark == 0)
        continuity->next_mark = GREATER((uint64_t)os_unix_time(), shared->self.last_mark + 1);
    changes_add(&changes, CHANGE_TAKE, mark_key(shared, shared->self.last_mark));
    changes_add(&changes, CHANGE_PUT, mark_key(shared, continuity->next_mark));
    enum write_result result = changes_write(&changes, shared->registry, owner);
    changes_release(&changes);
    if (result == WRITE_DURABLE)
        set_mark(shared, continuity->next_mark);
    else if (result == WRITE_NOTHING_TO_TAKE)
        (void)continuity_confirm(shared, &unused);
}
