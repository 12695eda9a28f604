/*
 * members.c - notices that a member has gone, and chooses which of the others recovers it.
 *
 * The choice is by rendezvous hashing, so a member that comes or goes moves only its own share. It only saves
 * work: if the chosen one does not act, everyone else does a moment later, and any number may act at once.
 */
#include "tm/store/shared/shared.h"

#include <xxhash.h>

enum { HEAD_START_MS = 700, HEARTBEAT_PATIENCE_MS = PRESENCE_S * 1000 / 2 };

void member_encode(struct buffer *body, uint64_t identity, uint64_t application)
{
    buffer_add_number(body, identity, 8);
    buffer_add_number(body, application, 8);
}

uint64_t members_choose(const struct array *members, uint64_t owner)
{
    uint64_t chosen = 0;
    uint64_t highest = 0;
    char bytes[8];
    number_store(bytes, owner, sizeof bytes);
    ARRAY_EACH (const struct member, member, members) {
        uint64_t score = XXH3_64bits_withSeed(bytes, sizeof bytes, member->owner);
        if (member->present && member->leased && score >= highest) {
            chosen = member->owner;
            highest = score;
        }
    }
    return chosen;
}

static struct suspect *find_suspect(const struct array *suspects, uint64_t owner)
{
    ARRAY_EACH (struct suspect, suspect, suspects) {
        if (suspect->owner == owner)
            return suspect;
    }
    return NULL;
}

static struct suspect suspect_of(const struct shared *shared, const struct array *members, uint64_t owner)
{
    const struct suspect *known = find_suspect(&shared->suspects, owner);
    if (known != NULL)
        return *known;
    bool ours = owner == shared->former || members_choose(members, owner) == shared->self.key.owner;
    return (struct suspect){owner, os_now_ms() + (ours ? 0 : HEAD_START_MS), false};
}

static bool note_suspects(struct shared *shared, const struct array *members)
{
    struct array suspects = {0};
    bool noted = true;
    os_lock(&shared->lock);
    ARRAY_EACH (const struct member, member, members) {
        bool present = member->present && member->leased && member->owner != shared->former;
        if (present || member->owner == shared->self.key.owner)
            continue;
        struct suspect suspect = suspect_of(shared, members, member->owner);
        noted = array_append(&suspects, &suspect, sizeof suspect) && noted;
    }
    array_release(&shared->suspects);
    shared->suspects = suspects;
    os_unlock(&shared->lock);
    return noted;
}

static bool is_leased(const struct array *members, uint64_t owner)
{
    ARRAY_EACH (const struct member, member, members) {
        if (member->owner == owner)
            return member->leased;
    }
    return false;
}

bool members_heartbeat(struct shared *shared, struct fault *fault)
{
    struct registry *registry = shared->registry;
    struct array members = {0};
    int64_t since_ms = os_now_ms();
    enum lookup lookup = LOOKUP_MISSING;
    if (!registry->ops->heartbeat(registry, &members)) {
        shared->continuity.in_touch_until_ms = OUT_OF_TOUCH;
        array_release(&members);
        return shared_fail(shared, fault);
    }
    if (!is_leased(&members, registry->present_owner))
        shared_renounce(&shared->store, registry->present_owner);
    else if ((lookup = continuity_check(shared, fault)) == LOOKUP_FOUND)
        continuity_keep(shared, since_ms);
    bool answered = lookup != LOOKUP_FAILED && (note_suspects(shared, &members) || fault_no_memory(fault));
    array_release(&members);
    return answered;
}

bool members_suspect(struct shared *shared, uint64_t owner, bool only_due)
{
    os_lock(&shared->lock);
    const struct suspect *suspect = find_suspect(&shared->suspects, owner);
    bool missed =
        owner == shared->former || (suspect != NULL && (!only_due || os_now_ms() >= suspect->due_ms));
    os_unlock(&shared->lock);
    return missed;
}

/* The periodic survey reports a failure. */
void shared_heartbeat(struct store *store)
{
    struct shared *shared = (struct shared *)store;
    struct claim claim;
    struct fault unused;
    if (!turn_begin(shared, HEARTBEAT_PATIENCE_MS, &unused))
        return;
    bool reachable = members_heartbeat(shared, &unused) && shared_write_deferred(shared, &unused);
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
    struct shared *shared = (struct shared *)store;
    bool news = false;
    os_lock(&shared->lock);
    ARRAY_EACH (struct suspect, suspect, &shared->suspects) {
        bool due = os_now_ms() >= suspect->due_ms;
        news |= due && !suspect->told;
        suspect->told = due;
    }
    os_unlock(&shared->lock);
    return news;
}
