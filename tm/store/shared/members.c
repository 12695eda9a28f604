/*
 * members.c - shows that this process is running, and notices when a member that it watches has gone.
 *
 * All of this only chooses when a recovery pass runs, and any number may run at once.
 */
#include "tm/store/shared/ring.h"
#include "tm/store/shared/shared.h"

enum { HEAD_START_MS = 700, HEARTBEAT_PATIENCE_MS = PRESENCE_S * 1000 / 2 };

void member_encode(struct buffer *body, uint64_t identity, uint64_t application)
{
    buffer_add_number(body, identity, 8);
    buffer_add_number(body, application, 8);
}

static struct suspect *find_suspect(const struct array *suspects, uint64_t owner)
{
    ARRAY_EACH (struct suspect, suspect, suspects) {
        if (suspect->owner == owner)
            return suspect;
    }
    return NULL;
}

/* If it has no lease, another process is probably recovering it. Join in only if it is still there later. */
static struct suspect suspect_of(struct shared *shared, const struct member *member)
{
    const struct suspect *known = find_suspect(&shared->suspects, member->owner);
    bool is_ours = member->leased || member->owner == shared->former;
    struct suspect suspect =
        known != NULL ? *known : (struct suspect){member->owner, os_now_ms() + (is_ours ? 0 : HEAD_START_MS)};
    if (os_now_ms() >= suspect.due_ms) {
        suspect.due_ms = NO_DEADLINE;
        shared->has_news = true;
    }
    return suspect;
}

static bool note_suspects(struct shared *shared, struct arc arc, const struct array *members)
{
    struct array suspects = {0};
    bool noted = true;
    os_lock(&shared->lock);
    ARRAY_EACH (const struct suspect, suspect, &shared->suspects) {
        if (!arc_has(arc, suspect->owner)) /* A survey found it, and may not have acted yet. */
            noted = array_append(&suspects, suspect, sizeof *suspect) && noted;
    }
    ARRAY_EACH (const struct member, member, members) {
        bool present = member->present && member->leased && member->owner != shared->former;
        if (present || member->owner == shared->self.key.owner)
            continue;
        struct suspect suspect = suspect_of(shared, member);
        noted = array_append(&suspects, &suspect, sizeof suspect) && noted;
    }
    array_release(&shared->suspects);
    shared->suspects = suspects;
    os_unlock(&shared->lock);
    return noted;
}

/* Read `*arc`, widened until it has enough peers, and then watch no more than is needed. */
static bool read_members(struct shared *shared, struct arc *arc, struct array *members)
{
    struct registry *registry = shared->registry;
    for (struct arc fitted = *arc;; *arc = fitted) {
        members->count = 0;
        if (!registry->ops->heartbeat(registry, *arc, members))
            return false;
        if (ring_fit(&fitted, members, shared->application)) {
            shared->watched = fitted;
            shared->watched_reach = fitted.reach;
            return true;
        }
    }
}

/*
 * An idle process that looks seldom does not keep in touch. Checking for a restore at each look would cost
 * more than the look itself, and its next transaction checks.
 */
static bool check_own_claim(struct shared *shared, const struct array *members, int64_t since_ms, bool rests,
                            struct fault *fault)
{
    const struct member *self = members->items; /* It is the nearest, if it is there. */
    uint64_t owner = shared->registry->present_owner;
    enum lookup lookup = LOOKUP_MISSING;
    if (members->count == 0 || self->owner != owner || !self->leased)
        shared_renounce(&shared->store, owner);
    else if ((!rests || continuity_is_in_touch(shared)) &&
             (lookup = continuity_check(shared, fault)) == LOOKUP_FOUND)
        continuity_keep(shared, since_ms);
    return lookup != LOOKUP_FAILED;
}

static bool beat(struct shared *shared, uint64_t reach, bool rests, struct fault *fault)
{
    struct arc arc = {shared->registry->present_owner, reach};
    struct array members = {0};
    int64_t since_ms = os_now_ms();
    bool answered = read_members(shared, &arc, &members) || shared_fail(shared, fault);
    if (!answered)
        shared->continuity.in_touch_until_ms = OUT_OF_TOUCH;
    bool checked = answered && check_own_claim(shared, &members, since_ms, rests, fault);
    /* Even if that failed, since a registry that watches for changes will not tell of these again. */
    bool noted = answered && (note_suspects(shared, arc, &members) || fault_no_memory(fault));
    array_release(&members);
    return checked && noted;
}

bool members_read_all(struct shared *shared, struct fault *fault)
{
    return beat(shared, WHOLE_RING.reach, false, fault);
}

bool members_suspect(struct shared *shared, uint64_t owner)
{
    os_lock(&shared->lock);
    bool missed = owner == shared->former || find_suspect(&shared->suspects, owner) != NULL;
    os_unlock(&shared->lock);
    return missed;
}

static bool awaits_head_start(struct shared *shared)
{
    bool awaits = false;
    os_lock(&shared->lock);
    ARRAY_EACH (const struct suspect, suspect, &shared->suspects)
        awaits |= suspect->due_ms != NO_DEADLINE && arc_has(shared->watched, suspect->owner);
    os_unlock(&shared->lock);
    return awaits;
}

/* Needs the turn. True if the store answered, or there was no need to ask. */
static bool beat_if_due(struct shared *shared, struct fault *fault)
{
    struct registry *registry = shared->registry;
    uint64_t owner = registry->present_owner;
    if (owner == 0 || owner != shared->watched.first) /* Our former claim may be anywhere on the ring. */
        return members_read_all(shared, fault);
    uint64_t ring_ticks = ring_ticks_per_beat(shared->watched);
    uint64_t ticks =
        shared->heartbeat_ms != 0 ? (uint64_t)shared->heartbeat_ms / HEARTBEAT_TICK_MS : ring_ticks;
    registry->beat_ms = (int64_t)ticks * HEARTBEAT_TICK_MS;
    bool rests = ticks > 1 && !shared->continuity.has_decided;
    /* Adding the id spreads out processes that started together. */
    uint64_t count = ++shared->tick_count + owner;
    struct tick tick = {.beats = count % ticks == 0, .listens = count % LESSER(ticks, ring_ticks) == 0};
    if (rests && !awaits_head_start(shared) && registry->ops->can_rest(registry, shared->watched, tick))
        return true;
    return beat(shared, shared->watched.reach, rests, fault);
}

/* The periodic survey reports a failure. */
void shared_heartbeat(struct store *store)
{
    struct shared *shared = (struct shared *)store;
    struct claim claim;
    struct fault unused;
    if (!turn_begin(shared, HEARTBEAT_PATIENCE_MS, &unused))
        return;
    bool reachable = beat_if_due(shared, &unused) && shared_write_deferred(shared, &unused);
    /* Give the raise a deadline of its own, or on a slow store it would time out and cut the connection. */
    shared->registry->deadline_ms = os_now_ms() + HEARTBEAT_PATIENCE_MS;
    if (reachable)
        continuity_raise_watermark(shared);
    turn_end(shared);
    if (reachable) /* A process that begins no transaction must still become a member again. */
        (void)shared_claim(store, &claim, &unused);
}

bool shared_has_news(struct store *store)
{
    return atomic_exchange(&((struct shared *)store)->has_news, false);
}

/* Each point of the ring lies in four half arcs. So this needs no count of the fleet, which could be stale.
 */
bool shared_draws_pass(struct store *store)
{
    uint64_t reach = ((struct shared *)store)->watched_reach;
    return reach == WHOLE_RING.reach || os_random() <= reach / 2;
}
