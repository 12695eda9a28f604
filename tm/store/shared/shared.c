/* shared.c - the store's life, and its threads' turns with the registry. */
#include "tm/store/shared/shared.h"

#include <assert.h>
#include <stdlib.h>

enum { MISSED_HEARTBEATS = 3 };

/* A thread that is waiting for its turn. */
struct turn {
    struct turn *next;
};

static struct turn **link_to(struct shared *shared, const struct turn *turn)
{
    struct turn **link = &shared->waiting;
    while (*link != turn)
        link = &(*link)->next;
    return link;
}

bool turn_begin(struct shared *shared, int64_t within_ms, struct fault *fault)
{
    int64_t deadline_ms = os_now_ms() + within_ms;
    struct turn turn = {0};
    os_lock(&shared->lock);
    *link_to(shared, NULL) = &turn;
    while ((shared->turn_is_taken || shared->waiting != &turn) && os_now_ms() < deadline_ms)
        os_wait(&shared->lock, deadline_ms);
    bool has_turn = !shared->turn_is_taken && shared->waiting == &turn;
    *link_to(shared, &turn) = turn.next;
    if (has_turn) {
        shared->turn_is_taken = true;
        shared->registry->deadline_ms = deadline_ms;
        shared->registry->present_owner = shared->self.key.owner;
    }
    os_unlock(&shared->lock);
    return has_turn || fault_set(fault, FAULT_TRANSIENT, "the decision store did not answer in time");
}

void turn_end(struct shared *shared)
{
    os_lock(&shared->lock);
    assert(shared->turn_is_taken);
    shared->turn_is_taken = false;
    if (shared->waiting != NULL)
        os_wake_all(&shared->lock);
    os_unlock(&shared->lock);
}

bool shared_fail(const struct shared *shared, struct fault *fault)
{
    const struct fault *cause = &shared->registry->fault;
    return fault_reword(fault, cause, "decision store: %s", cause->text);
}

static enum write_result write_and_explain(struct shared *shared, struct changes *changes, uint64_t lessee,
                                           struct fault *fault)
{
    enum write_result result = changes_write(changes, shared->registry, lessee);
    if (result == WRITE_NO_LEASE) {
        shared_renounce(&shared->store, lessee);
        fault_set(fault, FAULT_TRANSIENT, CLAIM_LOST);
    } else if (result == WRITE_NOTHING_TO_TAKE) {
        fault_set(fault, FAULT_TRANSIENT,
                  "a process that had joined the transaction died or ran out of time");
    } else if (result != WRITE_DURABLE) {
        shared_fail(shared, fault);
    }
    return result;
}

/* Check for a restore both before and after, since one can bring a lease back during a pause at any point. */
enum write_result shared_try_write(struct shared *shared, struct changes *changes, uint64_t lessee,
                                   struct fault *fault)
{
    if (lessee == 0)
        return write_and_explain(shared, changes, lessee, fault);
    if (lessee != shared->registry->present_owner) {
        fault_set(fault, FAULT_TRANSIENT, CLAIM_LOST);
        return WRITE_NO_LEASE;
    }
    enum lookup before = continuity_check(shared, fault);
    if (before != LOOKUP_FOUND)
        return before == LOOKUP_MISSING ? WRITE_NO_LEASE : WRITE_FAILED;
    enum write_result result = write_and_explain(shared, changes, lessee, fault);
    return result == WRITE_DURABLE && continuity_check(shared, fault) != LOOKUP_FOUND ? WRITE_UNKNOWN
                                                                                      : result;
}

enum write_result shared_write(struct shared *shared, struct changes *changes, uint64_t lessee,
                               struct fault *fault)
{
    enum write_result result = shared_try_write(shared, changes, lessee, fault);
    changes_release(changes);
    return result;
}

struct found {
    bool exists;
    struct buffer *body;
};

static bool keep_entry(void *context, struct entry_key key, const char *body, size_t size)
{
    struct found *found = context;
    (void)key;
    found->exists = true;
    if (found->body != NULL)
        buffer_add(found->body, body, size);
    return found->body == NULL || !found->body->failed;
}

enum lookup shared_read(struct shared *shared, struct entry_key key, enum certainty certainty,
                        struct buffer *body, struct fault *fault)
{
    struct registry *registry = shared->registry;
    struct found found = {.body = body};
    if (registry->ops->read(registry, &key, certainty, keep_entry, &found))
        return found.exists ? LOOKUP_FOUND : LOOKUP_MISSING;
    shared_fail(shared, fault);
    return LOOKUP_FAILED;
}

enum lookup shared_find(struct shared *shared, struct entry_key key, enum certainty certainty,
                        struct buffer *body, struct fault *fault)
{
    if (!turn_begin(shared, shared->patience_ms, fault))
        return LOOKUP_FAILED;
    enum lookup lookup = shared_read(shared, key, certainty, body, fault);
    turn_end(shared);
    return lookup;
}

static bool read_with_reader(struct shared *shared, read_fn *read, void *context, int64_t deadline_ms)
{
    os_lock(&shared->lock);
    while (shared->reader_is_taken && os_now_ms() < deadline_ms)
        os_wait(&shared->lock, deadline_ms);
    /* Without a claim there are no commits to keep clear of. */
    bool is_ours = shared->reader != NULL && !shared->reader_is_taken && shared->self.key.owner != 0;
    shared->reader_is_taken |= is_ours;
    os_unlock(&shared->lock);
    if (!is_ours)
        return false;
    shared->reader->deadline_ms = deadline_ms;
    bool was_read = read(shared->reader, context);
    os_lock(&shared->lock);
    shared->reader_is_taken = false;
    os_wake_all(&shared->lock);
    os_unlock(&shared->lock);
    return was_read;
}

bool shared_read_aside(struct shared *shared, read_fn *read, void *context, struct fault *fault)
{
    int64_t deadline_ms = os_now_ms() + shared->patience_ms;
    if (read_with_reader(shared, read, context, deadline_ms - shared->patience_ms / 2))
        return true;
    if (!turn_begin(shared, deadline_ms - os_now_ms(), fault))
        return false;
    bool was_read = read(shared->registry, context) || shared_fail(shared, fault);
    turn_end(shared);
    return was_read;
}

struct glance {
    struct entry_key key;
    struct found found;
};

static bool glance_at_entry(struct registry *registry, void *context)
{
    struct glance *glance = context;
    glance->found.exists = false;
    if (glance->found.body != NULL) /* An earlier try may have filled it. */
        buffer_release(glance->found.body);
    return registry->ops->read(registry, &glance->key, READ_GLANCE, keep_entry, &glance->found);
}

enum lookup shared_find_aside(struct shared *shared, struct entry_key key, struct buffer *body,
                              struct fault *fault)
{
    struct glance glance = {.key = key, .found.body = body};
    if (!shared_read_aside(shared, glance_at_entry, &glance, fault))
        return LOOKUP_FAILED;
    return glance.found.exists ? LOOKUP_FOUND : LOOKUP_MISSING;
}

enum write_result shared_submit(struct shared *shared, struct changes *changes, uint64_t lessee,
                                struct fault *fault)
{
    enum write_result result =
        lessee == 0 || shared_check_claim(shared, lessee, fault) ? WRITE_FAILED : WRITE_NO_LEASE;
    if (result != WRITE_NO_LEASE && turn_begin(shared, shared->patience_ms, fault)) {
        result = shared_try_write(shared, changes, lessee, fault);
        turn_end(shared);
    }
    changes_release(changes);
    return result;
}

static bool set_up(struct store *store, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    struct registry *registry = shared->registry;
    uint64_t identity;
    if (!turn_begin(shared, shared->patience_ms, fault))
        return false;
    bool ready = (registry->ops->set_up(registry) && registry->ops->locate(registry, &identity)) ||
                 shared_fail(shared, fault);
    turn_end(shared);
    return ready;
}

static void destroy_registries(struct registry *registry, struct registry *reader)
{
    registry->ops->destroy(registry);
    if (reader != NULL)
        reader->ops->destroy(reader);
}

static void destroy(struct store *store)
{
    struct shared *shared = (struct shared *)store;
    destroy_registries(shared->registry, shared->reader);
    array_release(&shared->self.participants);
    array_release(&shared->history.spans);
    array_release(&shared->finished.spans);
    changes_release(&shared->unwritten);
    changes_release(&shared->deferred);
    array_release(&shared->suspects);
    os_lock_destroy(&shared->lock);
    free(shared);
}

static const struct store_ops ops = {
    .set_up = set_up,
    .claim = shared_claim,
    .enroll = shared_enroll,
    .check_lease = shared_check_lease,
    .decide = shared_decide,
    .progress = shared_progress,
    .close_gap = shared_close_gap,
    .holds = shared_holds,
    .draft = shared_draft,
    .renounce = shared_renounce,
    .heartbeat = shared_heartbeat,
    .survey = shared_survey,
    .amend = shared_amend,
    .has_news = shared_has_news,
    .draws_pass = shared_draws_pass,
    .revoke = shared_revoke,
    .adopt = shared_adopt,
    .resign = shared_resign,
    .destroy = destroy,
};

struct store *shared_store_create(struct registry *registry, struct registry *reader, uint64_t application,
                                  int64_t patience_ms, int64_t heartbeat_ms)
{
    struct shared *shared = calloc(1, sizeof *shared);
    if (shared == NULL) {
        destroy_registries(registry, reader);
        return NULL;
    }
    shared->store = (struct store){.ops = &ops, .votes = &shared_vote_ops};
    shared->registry = registry;
    shared->reader = reader;
    if (reader != NULL)
        reader->only_reads = true;
    shared->application = application;
    shared->patience_ms = patience_ms;
    shared->heartbeat_ms = heartbeat_ms;
    shared->watched_reach = WHOLE_RING.reach;
    registry->beat_ms = heartbeat_ms;
    registry->presence_s = (int)((MISSED_HEARTBEATS * heartbeat_ms + 999) / 1000);
    os_lock_init(&shared->lock);
    return &shared->store;
}
