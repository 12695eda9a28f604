/*
 * fake_registry.c - tm/store/shared/registry.h over the fake map, as etcd or as a table on one of the
 * servers.
 *
 * This is the client's side: outages, replies that are lost, and presence, which may be wrong either way.
 */
#include "tests/sim/fake_map.h"
#include "tests/sim/fake_server.h"
#include "tm/manager/manager.h"
#include "tm/resource/loader.h"
#include "tm/store/shared/registry.h"
#include "tm/store/sql/table.h"

#include <stdio.h>
#include <stdlib.h>

enum { LOCK_POLL_MS = 20, LATEST_LANDING_MS = 3000 };

struct fake_registry {
    struct registry base;
    struct map *map;
};

static struct presence {
    uint64_t owner;
    int64_t until_ms;
    int64_t cut_off_until_ms;
} presences[MOST_PROCESSES];
static int table_server;
static int64_t down_until_ms;
static bool loses_next_reply;
static unsigned loss_odds; /* Some runs have a much worse network than others. */

void registry_reset(void)
{
    maps_reset();
    for (size_t i = 0; i < MOST_PROCESSES; i++)
        presences[i] = (struct presence){0};
    table_server = NO_SERVER;
    loss_odds = sim_one_in(4) ? 12 : 128;
    registry_stop_failing();
}

void registry_stop_failing(void)
{
    down_until_ms = 0;
    loses_next_reply = false;
}

void registry_lose_next_reply(void)
{
    loses_next_reply = true;
}

void registry_go_down(int64_t duration_ms)
{
    down_until_ms = GREATER(down_until_ms, os_now_ms() + duration_ms);
}

void registry_cut_off(int process, int64_t duration_ms)
{
    presences[process].until_ms = 0;
    presences[process].cut_off_until_ms = os_now_ms() + duration_ms;
}

void registry_release(int process, bool silently)
{
    if (!silently && !sim_one_in(8))
        presences[process].until_ms = 0;
}

/* A table's presence is a lock of the client's session, so all are absent until they call again. */
void registry_see_crash(unsigned server)
{
    if ((int)server != table_server)
        return;
    maps_drop_writes();
    for (size_t i = 0; i < MOST_PROCESSES; i++)
        presences[i].until_ms = 0;
}

static struct map *map_of(const struct registry *registry)
{
    return ((const struct fake_registry *)registry)->map;
}

static bool fail(struct registry *registry)
{
    sim_trace("gets no answer from the registry");
    if (sim_one_in(4))
        fiber_wait(NULL, registry->deadline_ms);
    registry->fault.kind = FAULT_TRANSIENT;
    registry->fault.text[0] = '!';
    registry->fault.text[1] = '\0';
    return false;
}

static bool reach(struct registry *registry)
{
    struct presence *presence = &presences[process_current()];
    int64_t now = os_now_ms();
    if (now >= registry->deadline_ms || now < down_until_ms || now < presence->cut_off_until_ms ||
        (table_server != NO_SERVER && server_is_down((unsigned)table_server)) || sim_one_in(256))
        return fail(registry);
    if (!registry->only_reads) {
        presence->owner = registry->present_owner;
        presence->until_ms = now + (int64_t)registry_presence_s(registry) * 1000;
    }
    maps_advance();
    return true;
}

/* The answer may be stale by the time that it is read. */
static bool answer(struct registry *registry, bool had_memory)
{
    if (sim_one_in(8))
        os_sleep_ms(sim_below(40));
    return had_memory || fault_no_memory(&registry->fault);
}

static bool locate(struct registry *registry, uint64_t *identity)
{
    if (!reach(registry))
        return false;
    registry->format = REGISTRY_FORMAT;
    *identity = map_identity(map_of(registry));
    return answer(registry, true);
}

static enum write_result lose_reply(struct registry *registry, const struct write *write)
{
    unsigned fate = sim_below(3);
    int64_t delay_ms = fate == 0 ? 0 : sim_below(LATEST_LANDING_MS);
    sightings.late_writes += fate == 1;
    flight_abandon(map_send(map_of(registry), write, os_now_ms() + delay_ms, fate != 2));
    fail(registry);
    return WRITE_UNKNOWN;
}

static enum write_result await_reply(struct registry *registry, const struct write *write)
{
    int64_t delay_ms = sim_one_in(32) ? sim_below(300) : 1;
    struct flight *flight = map_send(map_of(registry), write, os_now_ms() + delay_ms, true);
    enum write_result result;
    for (; os_sleep_ms(delay_ms), !flight_has_ended(flight, &result); delay_ms = LOCK_POLL_MS) {
        if (os_now_ms() >= registry->deadline_ms)
            break;
    }
    flight_abandon(flight);
    if (result == WRITE_UNKNOWN)
        fail(registry);
    return result;
}

/* A table tries this so as not to wait for a frozen owner's branch. Nothing may depend on its working. */
static void end_sessions_of_the_revoked(const struct registry *registry, const struct write *write)
{
    for (const struct change *change = write->changes; change < write->changes + write->change_count;
         change++) {
        bool revokes = change->key.kind == ENTRY_LEASE && change->action == CHANGE_ERASE;
        if (revokes && change->key.owner != registry->present_owner && !sim_one_in(2))
            server_end_owner((unsigned)table_server, change->key.owner);
    }
}

static enum write_result write_changes(struct registry *registry, const struct write *write)
{
    sim_point("before a write to the registry");
    if (!reach(registry))
        return WRITE_FAILED;
    if (table_server != NO_SERVER)
        end_sessions_of_the_revoked(registry, write);
    bool lost = loses_next_reply || sim_one_in(loss_odds);
    loses_next_reply = false;
    enum write_result result = lost ? lose_reply(registry, write) : await_reply(registry, write);
    sim_trace("writes to the registry: %d", (int)result);
    sightings.refused_leases += result == WRITE_NO_LEASE;
    sightings.missing_votes += result == WRITE_NOTHING_TO_TAKE;
    sim_point("after a write to the registry");
    return result;
}

static bool read_entries(struct registry *registry, const struct entry_key *only, enum certainty certainty,
                         entry_fn *take, void *context)
{
    if (only == NULL ||
        only->kind != ENTRY_INVITATION) /* Subordinates poll, and one look is like the next. */
        sim_point("before reading the registry");
    if (!reach(registry))
        return false;
    sim_trace("reads %c in the registry", only == NULL ? '*' : (char)only->kind);
    return answer(registry, map_read(map_of(registry), only, certainty, take, context));
}

static bool is_present(uint64_t owner)
{
    for (const struct presence *presence = presences; presence < presences + MOST_PROCESSES; presence++) {
        if (presence->owner == owner)
            return os_now_ms() < presence->until_ms && !sim_one_in(128);
    }
    return false;
}

static bool add_member(void *members, struct entry_key key, const char *body, size_t size)
{
    if (key.kind != ENTRY_MEMBER)
        return true;
    struct member *member = array_push(members, sizeof *member);
    if (member != NULL)
        *member =
            (struct member){key.owner, member_application(body, size), .present = is_present(key.owner)};
    return member != NULL;
}

static bool heartbeat(struct registry *registry, struct arc arc, struct array *members)
{
    size_t kept = 0;
    if (!reach(registry))
        return false;
    bool had_memory = map_read(map_of(registry), NULL, READ_GLANCE, add_member, members);
    ARRAY_EACH (struct member, member, members) {
        member->leased = map_has_lease(map_of(registry), member->owner);
        if (arc_has(arc, member->owner))
            ((struct member *)members->items)[kept++] = *member;
    }
    members->count = kept;
    return answer(registry, had_memory);
}

static bool can_rest(struct registry *registry, struct arc arc, struct tick tick)
{
    (void)arc;
    return !tick.beats && is_present(registry->present_owner);
}

static bool draft(struct registry *registry, uint64_t server, struct entry_key key, const struct buffer *body,
                  troth_batch *batch)
{
    char sql[32];
    if (server != (uint64_t)table_server + 1)
        return false;
    (void)snprintf(sql, sizeof sql, DRAFT_SQL "%d", map_draft(map_of(registry), key, body));
    troth_batch_clear(batch);
    troth_batch_add(batch, "last", sql, 1);
    return true;
}

static void destroy(struct registry *registry)
{
    registry_release(process_current(), false);
    free(registry);
}

static struct registry *create(const struct registry_ops *ops, struct fault *fault)
{
    struct fake_registry *registry = calloc(1, sizeof *registry);
    if (registry == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    registry->base.ops = ops;
    registry->map = map_current();
    return &registry->base;
}

#define COMMON_OPS                                                                                           \
    .set_up = reach, .locate = locate, .write = write_changes, .read = read_entries, .heartbeat = heartbeat, \
    .can_rest = can_rest, .destroy = destroy

struct registry *etcd_registry_create(const char *url, struct fault *fault)
{
    static const struct registry_ops ops = {COMMON_OPS};
    (void)url;
    return create(&ops, fault);
}

struct registry *table_registry_create(struct resource *resource, struct fault *fault)
{
    static const struct registry_ops ops = {COMMON_OPS, .draft = draft};
    table_server = resource->config->url[0] - '0';
    return create(&ops, fault);
}
