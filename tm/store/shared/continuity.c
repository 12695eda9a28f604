/*
 * continuity.c - notices that the registry has gone back in time.
 *
 * A restored registry lacks later decisions, and has leases and votes that had been erased. Its store
 * identity usually changes, but a physical backup, a lagging replica or an etcd snapshot can keep it. So each
 * owner also stores a watermark, which it raises about once a second while it is deciding, and each gtrid
 * carries the watermark that was durable when it began. Recovery presumes nothing about a branch whose
 * watermark is later than its owner's.
 *
 * A running owner also checks for itself, at each raise and whenever it has been out of touch, which is the
 * only time that it can have been revoked and its lease restored. Clocks choose only when to check.
 */
#include "tm/store/shared/shared.h"

enum { RAISE_PERIOD_MS = 1000 };

static struct entry_key watermark_key(const struct shared *shared, uint64_t watermark)
{
    return (struct entry_key){ENTRY_WATERMARK, shared->registry->present_owner, watermark};
}

static void set_watermark(struct shared *shared, uint64_t watermark)
{
    os_lock(&shared->lock);
    shared->self.watermark = watermark;
    os_unlock(&shared->lock);
    shared->continuity.next_watermark = 0;
}

/*
 * The last watermark is known to be durable, so a glance that finds it will do, and spares a slow store a
 * write. A raise whose reply was lost may land between two reads, so the later watermark is looked for last.
 */
static enum lookup find_watermark(struct shared *shared, struct fault *fault)
{
    uint64_t next_watermark = shared->continuity.next_watermark;
    struct entry_key last = watermark_key(shared, shared->self.watermark);
    enum lookup lookup = shared_read(shared, last, READ_GLANCE, NULL, fault);
    if (lookup == LOOKUP_MISSING)
        lookup = shared_read(shared, last, READ_DURABLE, NULL, fault);
    if (lookup != LOOKUP_MISSING || next_watermark == 0)
        return lookup;
    lookup = shared_read(shared, watermark_key(shared, next_watermark), READ_DURABLE, NULL, fault);
    if (lookup == LOOKUP_FOUND)
        set_watermark(shared, next_watermark);
    return lookup;
}

/* Tell recovery that some of our decisions may be lost, whatever their transactions' watermarks. */
static bool record_gaps(struct shared *shared, struct fault *fault)
{
    struct changes changes = {0};
    os_lock(&shared->lock);
    struct owner self = shared->self;
    os_unlock(&shared->lock);
    self.key.owner = shared->registry->present_owner;
    self.proof = PROOF_GAPS;
    changes_put_owner(&changes, &self);
    enum write_result result = changes_write(&changes, shared->registry, self.key.owner);
    changes_release(&changes);
    return result == WRITE_DURABLE || result == WRITE_NO_LEASE || shared_fail(shared, fault);
}

enum lookup continuity_confirm(struct shared *shared, struct fault *fault)
{
    struct registry *registry = shared->registry;
    int64_t since_ms = os_now_ms();
    uint64_t identity;
    shared->continuity.in_touch_until_ms = OUT_OF_TOUCH;
    enum lookup lookup = find_watermark(shared, fault);
    if (lookup == LOOKUP_FAILED ||
        !(registry->ops->locate(registry, &identity) || shared_fail(shared, fault)))
        return LOOKUP_FAILED;
    if (lookup == LOOKUP_FOUND && identity == shared->identity) {
        continuity_keep(shared, since_ms);
        return LOOKUP_FOUND;
    }
    if (lookup == LOOKUP_MISSING && !record_gaps(shared, fault))
        return LOOKUP_FAILED;
    shared_renounce(&shared->store, registry->present_owner);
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

bool continuity_look(struct shared *shared, uint64_t owner, bool always, struct fault *fault)
{
    if (!turn_begin(shared, shared->patience_ms, fault))
        return false;
    bool looked =
        shared->registry->present_owner != owner ||
        (always ? continuity_confirm(shared, fault) : continuity_check(shared, fault)) != LOOKUP_FAILED;
    turn_end(shared);
    return looked;
}

void continuity_keep(struct shared *shared, int64_t since_ms)
{
    shared->continuity.in_touch_until_ms = since_ms + LONGEST_SILENCE_MS;
}

/* A raise requires the old watermark, so it can neither hide a restore nor undo a later raise. */
void continuity_raise_watermark(struct shared *shared)
{
    struct continuity *continuity = &shared->continuity;
    struct changes changes = {0};
    struct fault unused;
    uint64_t owner = shared->registry->present_owner;
    if (owner == 0 || os_now_ms() < continuity->raise_after_ms)
        return;
    if (!atomic_exchange(&continuity->has_decided, false) && continuity->next_watermark == 0)
        return;
    continuity->raise_after_ms = os_now_ms() + RAISE_PERIOD_MS;
    /* The time of day serves as a rising number, and also orders past owners. */
    if (continuity->next_watermark == 0)
        continuity->next_watermark = GREATER((uint64_t)os_unix_time(), shared->self.watermark + 1);
    changes_add(&changes, CHANGE_TAKE, watermark_key(shared, shared->self.watermark));
    changes_add(&changes, CHANGE_PUT, watermark_key(shared, continuity->next_watermark));
    enum write_result result = changes_write(&changes, shared->registry, owner);
    changes_release(&changes);
    if (result == WRITE_DURABLE)
        set_watermark(shared, continuity->next_watermark);
    else if (result == WRITE_NOTHING_TO_TAKE)
        (void)continuity_confirm(shared, &unused);
}
