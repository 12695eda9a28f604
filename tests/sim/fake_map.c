#include "tests/sim/fake_map.h"

#include "tm/store/shared/shared.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ENTRIES = 512, MOST_FLIGHTS = 256, MOST_DRAFTS = 512, BODY_BYTES = 1024 };

struct entry {
    struct entry_key key;
    size_t size;
    char body[BODY_BYTES];
};

struct map {
    uint64_t identity;
    size_t count;
    struct entry entries[MOST_ENTRIES];
};

struct flight {
    struct map *map;
    enum write_result result;
    bool flying, awaited, lasts;
    int64_t due_ms;
    struct write write;
    struct change changes[MOST_CHANGES];
    char bodies[16 * BODY_BYTES];
};

static struct map original, backup, *current;
static struct flight flights[MOST_FLIGHTS];
static struct draft {
    struct map *map;
    bool holds_lease;
    struct entry entry;
} drafts[MOST_DRAFTS];
static size_t flight_limit, draft_count;

void maps_reset(void)
{
    original.count = backup.count = flight_limit = draft_count = 0;
    original.identity = 1;
    backup.identity = 2;
    current = &original;
}

struct map *map_current(void)
{
    return current;
}

uint64_t map_identity(const struct map *map)
{
    return map->identity;
}

static bool covers(const struct change *change, struct entry_key key)
{
    uint64_t last_serial = change->action == CHANGE_ERASE ? change->last_serial : change->key.serial;
    return key.kind == change->key.kind && key.owner == change->key.owner &&
           key.serial >= change->key.serial && key.serial <= last_serial;
}

static struct entry *find(struct map *map, struct entry_key key)
{
    for (struct entry *entry = map->entries; entry < map->entries + map->count; entry++) {
        if (entry->key.kind == key.kind && entry->key.owner == key.owner && entry->key.serial == key.serial)
            return entry;
    }
    return NULL;
}

bool map_has_lease(struct map *map, uint64_t owner)
{
    return find(map, (struct entry_key){ENTRY_LEASE, owner, 0}) != NULL;
}

static void fill(struct entry *entry, struct entry_key key, const char *body, size_t size)
{
    if (size > BODY_BYTES)
        abort();
    entry->key = key;
    entry->size = size;
    memmove(entry->body, body, size);
}

static void put(struct map *map, struct entry_key key, const char *body, size_t size)
{
    struct entry *entry = find(map, key);
    if (entry == NULL && map->count == MOST_ENTRIES)
        abort();
    fill(entry == NULL ? &map->entries[map->count++] : entry, key, body, size);
}

static void apply(struct map *map, const struct change *change, const char *bodies)
{
    static const char *const verbs[] = {"puts", "replaces", "erases", "takes"};
    sim_trace("(registry %s %c %016" PRIx64 "-%" PRIu64 ")", verbs[change->action], (char)change->key.kind,
              change->key.owner, change->key.serial);
    if (change->action == CHANGE_PUT || (change->action == CHANGE_REPLACE && find(map, change->key) != NULL))
        put(map, change->key, bodies + change->body_at, change->body_size);
    for (size_t i = map->count; change->action >= CHANGE_ERASE && i-- > 0;) {
        if (!covers(change, map->entries[i].key))
            continue;
        const struct entry *last = &map->entries[--map->count];
        fill(&map->entries[i], last->key, last->body, last->size);
    }
}

static enum write_result check_conditions(struct map *map, const struct write *write)
{
    if (write->lessee != 0 && !map_has_lease(map, write->lessee))
        return WRITE_NO_LEASE;
    for (size_t i = 0; i < write->change_count; i++) {
        if (write->changes[i].action == CHANGE_TAKE && find(map, write->changes[i].key) == NULL)
            return WRITE_NOTHING_TO_TAKE;
    }
    return WRITE_DURABLE;
}

static const struct change *change_to(const struct write *write, struct entry_key key)
{
    for (size_t i = 0; i < write->change_count; i++) {
        if (covers(&write->changes[i], key))
            return &write->changes[i];
    }
    return NULL;
}

static bool waits_for_a_branch(const struct flight *flight)
{
    for (const struct draft *draft = drafts; draft < drafts + draft_count; draft++) {
        if (draft->holds_lease && draft->map == flight->map &&
            change_to(&flight->write, (struct entry_key){ENTRY_LEASE, draft->entry.key.owner, 0}) != NULL)
            return true;
    }
    return false;
}

static void land(struct flight *flight)
{
    flight->flying = false;
    flight->result = flight->lasts ? check_conditions(flight->map, &flight->write) : WRITE_UNKNOWN;
    for (size_t i = 0; flight->result == WRITE_DURABLE && i < flight->write.change_count; i++)
        apply(flight->map, &flight->changes[i], flight->bodies);
}

void maps_advance(void)
{
    for (struct flight *flight = flights; flight < flights + flight_limit; flight++) {
        if (flight->flying && flight->due_ms <= os_now_ms() && !waits_for_a_branch(flight))
            land(flight);
    }
}

void maps_drop_writes(void)
{
    maps_advance();
    for (size_t i = 0; i < flight_limit; i++)
        flights[i].flying = false;
}

static void check_contract(const struct write *write)
{
    if (write->change_count > MOST_CHANGES)
        abort();
    for (size_t i = 0; i < write->change_count; i++) {
        if (change_to(write, write->changes[i].key) != &write->changes[i])
            sim_violate("one write changes an entry of kind %c twice", (char)write->changes[i].key.kind);
    }
}

struct flight *map_send(struct map *map, const struct write *write, int64_t due_ms, bool lasts)
{
    struct flight *flight = flights;
    size_t body_size = 0;
    check_contract(write);
    while (flight < flights + flight_limit && (flight->flying || flight->awaited))
        flight++;
    for (size_t i = 0; i < write->change_count; i++)
        body_size = GREATER(body_size, write->changes[i].body_at + write->changes[i].body_size);
    if (flight == flights + MOST_FLIGHTS || body_size > sizeof flight->bodies)
        abort();
    flight_limit += flight == flights + flight_limit;
    flight->map = map;
    flight->flying = flight->awaited = true;
    flight->lasts = lasts;
    flight->due_ms = due_ms;
    flight->result = WRITE_UNKNOWN;
    flight->write = (struct write){write->lessee, flight->changes, write->change_count, flight->bodies};
    memcpy(flight->changes, write->changes, write->change_count * sizeof write->changes[0]);
    memcpy(flight->bodies, write->bodies, body_size);
    return flight;
}

bool flight_has_ended(const struct flight *flight, enum write_result *result)
{
    maps_advance();
    *result = flight->result;
    return !flight->flying;
}

void flight_abandon(struct flight *flight)
{
    flight->awaited = false;
}

static bool read_one(struct map *map, struct entry_key key, enum certainty certainty, entry_fn *take,
                     void *context)
{
    for (const struct flight *flight = flights; flight < flights + flight_limit; flight++) {
        bool glimpsed = certainty == READ_GLANCE && flight->flying && !flight->lasts && flight->map == map &&
                        check_conditions(map, &flight->write) == WRITE_DURABLE;
        const struct change *change = glimpsed ? change_to(&flight->write, key) : NULL;
        if (change != NULL && change->action != CHANGE_REPLACE)
            return change->action != CHANGE_PUT ||
                   take(context, key, flight->bodies + change->body_at, change->body_size);
    }
    const struct entry *entry = find(map, key);
    return entry == NULL || take(context, key, entry->body, entry->size);
}

bool map_read(struct map *map, const struct entry_key *only, enum certainty certainty, entry_fn *take,
              void *context)
{
    if (only != NULL)
        return read_one(map, *only, certainty, take, context);
    for (const struct entry *entry = map->entries; entry < map->entries + map->count; entry++) {
        if (!take(context, entry->key, entry->body, entry->size))
            return false;
    }
    return true;
}

int map_draft(struct map *map, struct entry_key key, const struct buffer *body)
{
    if (draft_count == MOST_DRAFTS)
        abort();
    drafts[draft_count].map = map;
    drafts[draft_count].holds_lease = false;
    fill(&drafts[draft_count].entry, key, body->data, body->size);
    return (int)draft_count++;
}

bool draft_take_lease(int draft)
{
    maps_advance();
    drafts[draft].holds_lease = map_has_lease(drafts[draft].map, drafts[draft].entry.key.owner);
    sightings.refused_drafts += !drafts[draft].holds_lease;
    return drafts[draft].holds_lease;
}

void draft_end(int draft, bool commit)
{
    const struct entry *entry = &drafts[draft].entry;
    sightings.last_resource_commits += commit;
    if (commit)
        apply(drafts[draft].map, &(struct change){CHANGE_PUT, entry->key, 0, 0, entry->size}, entry->body);
    drafts[draft].holds_lease = false;
}

static void copy_entries(struct map *to, const struct map *from)
{
    to->count = from->count;
    for (size_t i = 0; i < from->count; i++)
        fill(&to->entries[i], from->entries[i].key, from->entries[i].body, from->entries[i].size);
}

void registry_back_up(void)
{
    maps_advance();
    copy_entries(&backup, &original);
}

static bool is_in_use(void)
{
    for (size_t i = 0; i < draft_count; i++) {
        if (drafts[i].holds_lease)
            return true;
    }
    return false;
}

/* A stated limit: a process that was never out of touch cannot tell that a lease or a vote came back. */
static void keep_the_dead_out_of_backup(void)
{
    for (size_t i = backup.count; i-- > 0;) {
        struct entry_key key = backup.entries[i].key;
        if ((key.kind == ENTRY_LEASE || key.kind == ENTRY_VOTE) && find(&original, key) == NULL)
            apply(&backup, &(struct change){CHANGE_TAKE, key, 0, 0, 0}, "");
    }
}

void registry_restore_backup(enum restore how)
{
    if (how == RESTORE_ELSEWHERE) {
        current = &backup;
        return;
    }
    if (how == RESTORE_AFTER_OUTAGE) {
        registry_go_down(LONGEST_SILENCE_MS + 1);
        os_sleep_ms(LONGEST_SILENCE_MS);
    }
    /* Dropping a table waits for the branches that use it. */
    while (is_in_use())
        os_sleep_ms(10);
    maps_advance();
    if (how == RESTORE_AT_ONCE)
        keep_the_dead_out_of_backup();
    copy_entries(&original, &backup);
    original.identity = 3;
}

void registry_expire_outcomes(void)
{
    for (size_t i = current->count; i-- > 0;) {
        struct entry_key key = current->entries[i].key;
        if (key.kind == ENTRY_SETTLED)
            apply(current, &(struct change){CHANGE_ERASE, key, key.serial, 0, 0}, "");
    }
}

char registry_find_stray(void)
{
    maps_advance();
    for (const struct entry *entry = current->entries; entry < current->entries + current->count; entry++) {
        if (entry->key.kind != ENTRY_OWNER && entry->key.kind != ENTRY_HISTORY &&
            entry->key.kind != ENTRY_SETTLED)
            return (char)entry->key.kind;
    }
    return '\0';
}
