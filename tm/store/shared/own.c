/*
 * own.c - this process's lease, and the point at which a transaction becomes committed.
 *
 * A write whose reply was lost may land at any later time. So unless a second attempt settles the matter, the
 * claim is given up: once recovery has revoked it, the registry shows for good what was decided.
 */
#include "tm/store/record.h"
#include "tm/store/shared/shared.h"

enum { RETRY_PAUSE_MS = 50 };

uint64_t shared_owner(struct shared *shared)
{
    os_lock(&shared->lock);
    uint64_t owner = shared->self.key.owner;
    os_unlock(&shared->lock);
    return owner;
}

bool shared_check_claim(struct shared *shared, uint64_t owner, struct fault *fault)
{
    return (owner != 0 && shared_owner(shared) == owner) || fault_set(fault, FAULT_TRANSIENT, CLAIM_LOST);
}

void shared_renounce(struct store *store, uint64_t owner)
{
    struct shared *shared = (struct shared *)store;
    os_lock(&shared->lock);
    if (owner != 0 && shared->self.key.owner == owner) {
        shared->former = owner;
        shared->self.key.owner = 0;
    }
    os_unlock(&shared->lock);
}

static bool look_for_members(struct shared *shared, bool *any_is_running, struct fault *fault)
{
    struct array members = {0};
    bool answered = shared->registry->ops->heartbeat(shared->registry, WHOLE_RING, &members) ||
                    shared_fail(shared, fault);
    ARRAY_EACH (const struct member, member, &members)
        *any_is_running |= member->present && member->leased;
    array_release(&members);
    return answered;
}

/*
 * Have `changes` raise an older format, since its readers would ignore the histories. The format is read
 * after the members, so that one which has just raised it is not taken for an older release.
 */
static bool raise_format(struct shared *shared, struct changes *changes, struct fault *fault)
{
    const struct entry_key key = {.kind = ENTRY_FORMAT};
    struct buffer old = {0};
    bool any_is_running = false;
    if (shared->registry->format == REGISTRY_FORMAT)
        return true;
    bool may_go_on = look_for_members(shared, &any_is_running, fault) &&
                     shared_read(shared, key, READ_GLANCE, &old, fault) != LOOKUP_FAILED;
    bool is_older = may_go_on && old.size > 0 && old.data[0] < '0' + REGISTRY_FORMAT;
    if (is_older && any_is_running)
        may_go_on = fault_set(fault, FAULT_PERMANENT, OLDER_IS_RUNNING);
    else if (is_older)
        buffer_printf(changes_add(changes, CHANGE_REPLACE, key), "%d%s", REGISTRY_FORMAT, old.data + 1);
    buffer_release(&old);
    return may_go_on;
}

bool shared_raise_format(struct shared *shared, struct changes *changes, struct fault *fault)
{
    if (!turn_begin(shared, shared->patience_ms, fault))
        return false;
    bool may_go_on = raise_format(shared, changes, fault);
    turn_end(shared);
    return may_go_on;
}

static bool make_claim(struct shared *shared, struct fault *fault)
{
    struct registry *registry = shared->registry;
    struct owner self = owner_of_this_process(os_random(), shared->store.host);
    struct changes changes = {0};
    uint64_t identity;
    if (self.key.owner == 0)
        return fault_set(fault, FAULT_TRANSIENT, "the kernel gave no random number");
    self.watermark = (uint64_t)self.opened_at;
    int64_t since_ms = os_now_ms();
    registry->present_owner = self.key.owner;
    if (!registry->ops->locate(registry, &identity))
        return shared_fail(shared, fault);
    if (!raise_format(shared, &changes, fault))
        return false;

    changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_LEASE, self.key));
    member_encode(changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_MEMBER, self.key)), identity,
                  shared->application);
    changes_add(&changes, CHANGE_PUT, (struct entry_key){ENTRY_WATERMARK, self.key.owner, self.watermark});
    changes_put_owner(&changes, &self);
    changes_put_history(&changes, &(struct history){.key = self.key});
    if (shared_write(shared, &changes, 0, fault) != WRITE_DURABLE)
        return false;

    shared->continuity.next_watermark = 0;
    continuity_keep(shared, since_ms);
    os_lock(&shared->lock);
    array_release(&shared->self.participants);
    shared->self = self;
    shared->identity = identity;
    array_release(&shared->history.spans);
    shared->history = (struct history){.key = self.key};
    /* Drop the last claim's deferred writes, which recovery makes instead. */
    shared->finished.spans.count = 0;
    changes_release(&shared->unwritten);
    changes_release(&shared->deferred);
    os_unlock(&shared->lock);
    return true;
}

bool shared_claim(struct store *store, struct claim *claim, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    os_lock(&shared->lock);
    *claim = (struct claim){shared->self.key.owner, shared->self.watermark};
    os_unlock(&shared->lock);
    if (claim->owner != 0)
        return true;
    if (!turn_begin(shared, shared->patience_ms, fault))
        return false;
    bool claimed = shared->registry->present_owner != 0 || make_claim(shared, fault);
    *claim = (struct claim){claimed ? shared->registry->present_owner : 0, shared->self.watermark};
    turn_end(shared);
    return claimed;
}

/* Count a new connection, if its participant is enrolled already. */
static bool count_if_enrolled(struct shared *shared, const struct participant *participant)
{
    os_lock(&shared->lock);
    bool known = owner_has_participant(&shared->self, participant);
    shared->connection_count += known;
    os_unlock(&shared->lock);
    return known;
}

/* Needs the turn. The participant counts as enrolled only once the write is durable. */
static bool add_participant(struct shared *shared, uint64_t owner, const struct participant *participant,
                            struct fault *fault)
{
    struct changes changes = {0};
    os_lock(&shared->lock);
    bool added = array_append(&shared->self.participants, participant, sizeof *participant);
    struct owner self = shared->self;
    shared->self.participants.count -= added;
    os_unlock(&shared->lock);
    if (!added)
        return fault_no_memory(fault);

    self.key.owner = owner;
    self.watermark = (uint64_t)self.opened_at; /* Writing the latest watermark would hide a restore. */
    changes_put_owner(&changes, &self);
    enum write_result result = shared_write(shared, &changes, owner, fault);
    if (result == WRITE_UNKNOWN) /* Give up the claim, since the write could land on a later, longer list. */
        shared_renounce(&shared->store, owner);
    os_lock(&shared->lock);
    shared->self.participants.count += result == WRITE_DURABLE;
    os_unlock(&shared->lock);
    return result == WRITE_DURABLE;
}

bool shared_enroll(struct store *store, uint64_t owner, const struct participant *participant,
                   struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    if (count_if_enrolled(shared, participant))
        return shared_check_claim(shared, owner, fault);
    if (!turn_begin(shared, shared->patience_ms, fault))
        return false;
    bool known = count_if_enrolled(shared, participant); /* Another thread may have added it meanwhile. */
    bool enrolled = shared_check_claim(shared, owner, fault) &&
                    (known || add_participant(shared, owner, participant, fault));
    turn_end(shared);
    return enrolled;
}

/* Refuse new work when the registry is nearly full, to leave room for recovery and prepared transactions. */
bool shared_check_room(struct shared *shared, struct fault *fault)
{
    struct registry *registry = shared->registry;
    if (!registry->is_nearly_full)
        return true;
    if (!turn_begin(shared, shared->patience_ms, fault))
        return false;
    bool has_room = registry->ops->has_room(registry) || shared_fail(shared, fault);
    turn_end(shared);
    return has_room;
}

/*
 * Recovery ends a revoked owner's sessions only once. An owner that has not heard of that could connect
 * again, prepare and die, with nobody watching it. So the lease must be seen after the last connection was
 * made.
 */
bool shared_check_lease(struct store *store, uint64_t owner, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    if (!shared_check_room(shared, fault) ||
        (!continuity_is_in_touch(shared) && !continuity_look(shared, owner, false, fault)))
        return false;
    os_lock(&shared->lock);
    uint64_t count = shared->connection_count;
    bool claims = shared->self.key.owner == owner;
    bool checked = shared->checked_count == count;
    os_unlock(&shared->lock);
    if (!claims || checked)
        return claims || fault_set(fault, FAULT_TRANSIENT, CLAIM_LOST);

    enum lookup lookup =
        shared_find(shared, entry_key_of_owner(ENTRY_LEASE, owner), READ_GLANCE, NULL, fault);
    if (lookup == LOOKUP_MISSING)
        shared_renounce(store, owner);
    os_lock(&shared->lock);
    if (lookup == LOOKUP_FOUND)
        shared->checked_count = GREATER(shared->checked_count, count);
    os_unlock(&shared->lock);
    return lookup != LOOKUP_FAILED && shared_check_claim(shared, owner, fault);
}

/* Decisions that share a write. The thread that began the group makes it, once it has the turn. */
struct group {
    uint64_t owner;
    struct changes changes;
    struct waiter *waiters;
};

/* Retry a write whose reply was lost. That is harmless, and an election or a restart is often brief. */
static enum store_write write_group(struct shared *shared, struct group *group, struct fault *fault)
{
    bool may_have_landed = false;
    while (shared_check_claim(shared, group->owner, fault)) {
        enum write_result result = shared_try_write(shared, &group->changes, group->owner, fault);
        if (result == WRITE_DURABLE)
            return STORE_DURABLE;
        may_have_landed |= result == WRITE_UNKNOWN;
        if (!may_have_landed || os_now_ms() + RETRY_PAUSE_MS >= shared->registry->deadline_ms)
            break;
        os_sleep_ms(RETRY_PAUSE_MS);
    }
    if (may_have_landed)
        shared_renounce(&shared->store, group->owner);
    return may_have_landed ? STORE_IN_DOUBT : STORE_REFUSED;
}

static void lead(struct shared *shared, struct group *group)
{
    struct fault fault;
    bool has_turn = turn_begin(shared, shared->patience_ms, &fault);
    os_lock(&shared->lock);
    if (shared->forming == group)
        shared->forming = NULL;
    os_unlock(&shared->lock);

    enum store_write answer = has_turn ? write_group(shared, group, &fault) : STORE_REFUSED;
    if (has_turn)
        turn_end(shared);
    changes_release(&group->changes);
    os_lock(&shared->lock);
    answer_all(group->waiters, answer, &fault);
    os_wake_all(&shared->lock);
    os_unlock(&shared->lock);
}

enum store_write shared_decide(struct store *store, const struct decision *decision, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    struct group own = {.owner = decision->key.owner};
    os_lock(&shared->lock);
    struct group *group = shared->forming;
    if (group == NULL || group->owner != own.owner || group->changes.list.count == MOST_CHANGES)
        group = shared->forming = &own;
    struct waiter waiter = {.next = group->waiters, .fault = fault};
    group->waiters = &waiter;
    record_kept_decision(
        changes_add(&group->changes, CHANGE_PUT, entry_key_of(ENTRY_DECISION, decision->key)), decision);
    while (group != &own && !waiter.answered)
        os_wait(&shared->lock, NO_DEADLINE);
    os_unlock(&shared->lock);
    if (group == &own)
        lead(shared, &own);
    return waiter.answer; /* NOLINT(clang-analyzer-core.StackAddressEscape): lead() ends the forming. */
}

bool shared_draft(struct store *store, uint64_t server, const struct decision *decision, troth_batch *batch)
{
    struct shared *shared = (struct shared *)store;
    struct registry *registry = shared->registry;
    struct buffer body = {0};
    if (registry->ops->draft == NULL || shared_owner(shared) != decision->key.owner)
        return false;
    record_kept_decision(&body, decision);
    bool drafted =
        !body.failed &&
        registry->ops->draft(registry, server, entry_key_of(ENTRY_DECISION, decision->key), &body, batch);
    buffer_release(&body);
    return drafted;
}

bool shared_holds(struct store *store, uint64_t owner)
{
    struct shared *shared = (struct shared *)store;
    struct changes changes = {0};
    struct fault unused;
    /* Test the lease with a write that changes nothing: no vote has the serial 0. */
    changes_add(&changes, CHANGE_ERASE, entry_key_of_owner(ENTRY_VOTE, owner));
    return shared_submit(shared, &changes, owner, &unused) == WRITE_DURABLE && shared_owner(shared) == owner;
}

static void add_closing(struct shared *shared, uint64_t id, struct changes *changes)
{
    os_lock(&shared->lock);
    struct owner closed = shared->self;
    /* Write the whole history, so that even a store that was just restored presumes no abort wrongly. */
    shared->history.version++;
    changes_put_history(changes, &shared->history);
    os_unlock(&shared->lock);
    closed.key.owner = id;
    closed.state = OWNER_CLOSED;
    changes_erase_range(changes, entry_key_of_owner(ENTRY_INVITATION, id), LAST_SERIAL);
    changes_erase_range(changes, entry_key_of_owner(ENTRY_VOTE, id), LAST_SERIAL);
    changes_put_owner(changes, &closed);
    changes_erase_member(changes, id);
}

/* If this fails, the next recovery does the same for an owner that is no longer present. */
void shared_resign(struct store *store, bool in_good_order)
{
    struct shared *shared = (struct shared *)store;
    struct changes changes = {0};
    struct fault unused;
    uint64_t id = shared_owner(shared);
    bool has_turn = id != 0 && turn_begin(shared, 2 * (int64_t)BRIEF_MS, &unused);
    shared_renounce(store, id);
    if (!has_turn)
        return;
    /* Check for a restore first, since closing erases the member entry from which recovery would detect it.
     */
    if (shared_write_deferred(shared, &unused) && in_good_order &&
        continuity_confirm(shared, &unused) == LOOKUP_FOUND)
        add_closing(shared, id, &changes);
    changes_add(&changes, CHANGE_ERASE, entry_key_of_owner(ENTRY_LEASE, id));
    (void)shared_write(shared, &changes, id, &unused);
    turn_end(shared);
}
