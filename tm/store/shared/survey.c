/* survey.c - revokes the owners that have gone, and reads the registry into a log state. */
#include "tm/store/record.h"
#include "tm/store/shared/shared.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MOST_READINGS = 3, /* One to find leases, one to find votes, and one to find neither. */
    LEAST_PRUNED = 16, /* So that not every process that opens pays for a write. */
};

/* An entry's key, with a member's body. */
struct listed_entry {
    struct entry_key key;
    uint64_t identity;
    uint64_t application;
};

struct reading {
    struct survey *survey;
    struct array entries;
    uint64_t identity;
    enum certainty certainty;
    uint64_t self; /* These three are this process's claim, as it was before the reading. */
    uint64_t own_watermark;
    uint64_t own_identity;
};

static bool holds_record(enum entry_kind kind)
{
    return kind == ENTRY_OWNER || kind == ENTRY_HISTORY || kind == ENTRY_DECISION || kind == ENTRY_SETTLED ||
           kind == ENTRY_MIXED || kind == ENTRY_FORGOTTEN || kind == ENTRY_MOVE || kind == ENTRY_RESOLUTION;
}

static bool take_entry(void *context, struct entry_key key, const char *body, size_t size)
{
    struct reading *reading = context;
    struct listed_entry *entry = array_push(&reading->entries, sizeof *entry);
    if (entry == NULL)
        return false;
    entry->key = key;
    if (key.kind == ENTRY_MEMBER && size == MEMBER_BODY_SIZE) {
        entry->identity = number_load(body, 8);
        entry->application = member_application(body, size);
    }
    /* A damaged body is detected later, when the log state turns out to lack its record. */
    return !holds_record(key.kind) || records_apply(&reading->survey->state, body, size) != ENOMEM;
}

static struct txid txid_of(struct entry_key key)
{
    return (struct txid){key.owner, key.serial};
}

/* A decision that cannot be read still says "commit". Its list of resources is lost, so it is kept. */
static bool check_decision(struct reading *reading, struct entry_key key)
{
    struct log_state *state = &reading->survey->state;
    struct outcome committed = {.key = txid_of(key), .kind = OUTCOME_COMMITTED, .at = os_unix_time()};
    struct fault fault;
    if (state_decision(state, committed.key) != NULL)
        return true;
    fault_set(&fault, FAULT_PERMANENT,
              "the decision store's entry for transaction %016" PRIx64 "-%" PRIu64
              " is damaged; recovery commits its branches all the same, and once none is left anywhere, "
              "delete the entry",
              key.owner, key.serial);
    return state_put_outcome(state, &committed) && survey_add_problem(reading->survey, &fault);
}

/* False if the entry is damaged, and no later version makes up for it. */
static bool has_history(const struct log_state *state, struct entry_key key)
{
    const struct history *history = state_history(state, key.owner);
    return history != NULL && history->version >= key.serial;
}

/* An owner counts as revoked until a lease or a vote shows that it can still be decided for. */
static bool interpret(struct shared *shared, struct reading *reading)
{
    struct log_state *state = &reading->survey->state;
    bool copied = false;
    bool had_memory = true;
    ARRAY_EACH (struct owner, owner, &state->owners)
        owner->state = GREATER(owner->state, OWNER_REVOKED);
    ARRAY_EACH (const struct listed_entry, entry, &reading->entries) {
        enum entry_kind kind = entry->key.kind;
        struct owner *owner = state_owner(state, entry->key.owner);
        if (kind == ENTRY_DECISION)
            had_memory = check_decision(reading, entry->key) && had_memory;
        if (owner != NULL && owner->state == OWNER_REVOKED && (kind == ENTRY_LEASE || kind == ENTRY_VOTE))
            owner->state = OWNER_ACTIVE;
        if (owner != NULL && kind == ENTRY_HISTORY && !has_history(state, entry->key))
            owner->proof = GREATER(owner->proof, PROOF_GAPS);
        if (owner != NULL && kind == ENTRY_WATERMARK)
            owner->watermark = GREATER(owner->watermark, entry->key.serial);
        if (owner == NULL || kind != ENTRY_MEMBER)
            continue;
        owner->neighbour = entry->application != shared->application;
        owner->proof = entry->identity == reading->identity ? owner->proof : PROOF_COPIED;
        copied |= entry->identity != reading->identity;
    }
    struct fault fault;
    fault_set(&fault, FAULT_PERMANENT,
              "the decision store was copied or restored since some of its processes wrote to it; if this is "
              "the only one and the latest, run `troth adopt`");
    return had_memory && (!copied || survey_add_problem(reading->survey, &fault));
}

/* If the reading lacks some of what we wrote, it must not be used to judge our own transactions. */
static bool check_self(struct shared *shared, const struct reading *reading, struct fault *fault)
{
    struct owner *self = state_owner(&reading->survey->state, reading->self);
    bool is_behind = self != NULL && self->watermark < reading->own_watermark;
    if (is_behind)
        self->proof = GREATER(self->proof, PROOF_GAPS);
    return reading->self == 0 || (!is_behind && reading->identity == reading->own_identity) ||
           continuity_look(shared, reading->self, true, fault);
}

/* Read the store identity last, so that it cannot be the original's when the entries are a copy's. */
static bool read_entries(struct registry *registry, void *context)
{
    struct reading *reading = context;
    survey_release(reading->survey);
    reading->entries.count = 0;
    return registry->ops->read(registry, NULL, reading->certainty, take_entry, reading) &&
           registry->ops->locate(registry, &reading->identity);
}

static bool read_all(struct shared *shared, enum certainty certainty, struct reading *reading,
                     struct fault *fault)
{
    reading->certainty = certainty;
    os_lock(&shared->lock);
    reading->self = shared->self.key.owner;
    reading->own_watermark = shared->self.watermark;
    reading->own_identity = shared->identity;
    os_unlock(&shared->lock);
    return shared_read_aside(shared, read_entries, reading, fault) &&
           (interpret(shared, reading) || fault_no_memory(fault)) && check_self(shared, reading, fault);
}

/* Write in parts, each in a turn of its own, so that commits pass between them. It releases the changes. */
static bool erase(struct shared *shared, struct changes *changes, struct fault *fault)
{
    const struct change *list = changes->list.items;
    struct changes part = {0};
    bool erased = !changes->bodies.failed || fault_no_memory(fault);
    for (size_t i = 0; erased && i < changes->list.count; i++) {
        changes_add(&part, CHANGE_ERASE, list[i].key);
        if (part.list.count == MOST_CHANGES || i + 1 == changes->list.count)
            erased = shared_submit(shared, &part, 0, fault) == WRITE_DURABLE;
    }
    changes_release(changes);
    return erased;
}

static void note_living(struct shared *shared, const struct reading *reading)
{
    struct log_state *state = &reading->survey->state;
    uint64_t self = shared_owner(shared);
    ARRAY_EACH (struct owner, owner, &state->owners) {
        uint64_t id = owner->key.owner;
        owner->alive = owner->state == OWNER_ACTIVE && !members_suspect(shared, id);
        /* A claim that was made during the reading has not been checked against it. */
        owner->mine = owner->alive && id == self && id == reading->self;
    }
}

/* Erase the votes only after the lease, since until then the owner can cast another. */
static void plan_revocations(const struct reading *reading, struct changes *changes)
{
    const struct log_state *state = &reading->survey->state;
    for (int leases = 1; leases >= 0 && changes->list.count == 0; leases--) {
        ARRAY_EACH (const struct listed_entry, entry, &reading->entries) {
            const struct owner *owner = state_owner(state, entry->key.owner);
            enum entry_kind kind = entry->key.kind;
            bool wanted = leases ? kind == ENTRY_LEASE : kind == ENTRY_VOTE || kind == ENTRY_INVITATION;
            if (wanted && owner != NULL && !owner->alive && owner->proof != PROOF_COPIED)
                changes_add(changes, CHANGE_ERASE, entry->key);
        }
    }
}

static bool has_move(const struct log_state *state, struct entry_key key)
{
    ARRAY_EACH (const struct move, move, &state->moves) {
        if (move->key.owner == key.owner && entry_key_of(ENTRY_MOVE, move->key).serial == key.serial)
            return true;
    }
    return false;
}

static bool has_expired(const struct log_state *pruned, struct entry_key key)
{
    if (key.kind == ENTRY_OWNER || key.kind == ENTRY_HISTORY)
        return state_owner(pruned, key.owner) == NULL;
    if (key.kind == ENTRY_SETTLED || key.kind == ENTRY_FORGOTTEN)
        return state_outcome(pruned, txid_of(key)) == NULL;
    if (key.kind == ENTRY_RESOLUTION)
        return state_resolution(pruned, txid_of(key)) == NULL;
    return key.kind == ENTRY_MOVE && !has_move(pruned, key);
}

static void prune(struct shared *shared, const struct reading *reading)
{
    struct log_state pruned = {0};
    struct changes changes = {0};
    struct fault unused;
    bool copied = state_merge(&pruned, &reading->survey->state);
    state_prune(&pruned, os_unix_time());
    ARRAY_EACH (const struct listed_entry, entry, &reading->entries) {
        if (copied && has_expired(&pruned, entry->key))
            changes_add(&changes, CHANGE_ERASE, entry->key);
    }
    if (changes.list.count >= LEAST_PRUNED)
        (void)erase(shared, &changes, &unused);
    changes_release(&changes);
    state_release(&pruned);
}

static bool revoke_and_read(struct shared *shared, enum survey_mode mode, struct reading *reading,
                            struct fault *fault)
{
    for (int count = 1;; count++) {
        if (!read_all(shared, mode == SURVEY_LOOK ? READ_GLANCE : READ_DURABLE, reading, fault))
            return false;
        note_living(shared, reading);
        struct changes changes = {0};
        if (mode != SURVEY_LOOK && count < MOST_READINGS)
            plan_revocations(reading, &changes);
        bool finished = changes.list.count == 0 && !changes.bodies.failed;
        if (!erase(shared, &changes, fault)) /* The rest of the reading still holds. */
            return survey_add_problem(reading->survey, fault) || fault_no_memory(fault);
        if (finished)
            return true;
    }
}

bool shared_survey(struct store *store, enum survey_mode mode, struct survey *survey, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    struct reading reading = {.survey = survey};
    if (!turn_begin(shared, shared->patience_ms, fault))
        return false;
    /* Our own progress goes first, or what we have finished would look unfinished. */
    bool is_current = members_read_all(shared, fault) && shared_write_deferred(shared, fault);
    turn_end(shared);
    bool read = is_current && revoke_and_read(shared, mode, &reading, fault);
    if (read && mode != SURVEY_LOOK)
        prune(shared, &reading);
    array_release(&reading.entries);
    return read;
}

bool shared_revoke(struct store *store, const struct array *owners, struct fault *fault)
{
    struct changes changes = {0};
    ARRAY_EACH (const uint64_t, owner, owners)
        changes_add(&changes, CHANGE_ERASE, entry_key_of_owner(ENTRY_LEASE, *owner));
    return erase((struct shared *)store, &changes, fault);
}

bool shared_adopt(struct store *store, size_t *adopted, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    struct survey survey = {0};
    struct reading reading = {.survey = &survey};
    struct changes changes = {0};
    bool succeeded = read_all(shared, READ_DURABLE, &reading, fault);
    ARRAY_EACH (const struct listed_entry, entry, &reading.entries) {
        if (succeeded && entry->key.kind == ENTRY_MEMBER && entry->identity != reading.identity)
            member_encode(changes_add(&changes, CHANGE_REPLACE, entry->key), reading.identity,
                          entry->application);
    }
    size_t count = changes.list.count;
    succeeded = succeeded && shared_submit(shared, &changes, 0, fault) == WRITE_DURABLE;
    *adopted += succeeded ? count : 0;
    changes_release(&changes);
    array_release(&reading.entries);
    survey_release(&survey);
    return succeeded;
}
