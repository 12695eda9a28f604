/* read.c - a registry's reads. Each is linearizable, so it shows only what a quorum has on disk. */
#include "tm/store/etcd/etcd.h"
#include "tm/store/etcd/keys.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

enum { PAGE_SIZE = 1000 };

struct taker {
    entry_fn *take;
    void *context;
    bool reads_all;
};

static bool take_entry(void *context, struct entry_key key, const char *body, size_t size)
{
    const struct taker *taker = context;
    return (taker->reads_all && (key.kind == KIND_PRESENCE || key.kind == ENTRY_FORMAT)) ||
           taker->take(taker->context, key, body, size);
}

/* Move `range` to just after `page`, and pin it to the revision that the first page saw. */
static bool turn_page(json_t *range, const json_t *page)
{
    const json_t *pairs = json_object_get(page, "kvs");
    struct buffer next = {0};
    bytes_from_json(&next, json_object_get(json_array_get(pairs, json_array_size(pairs) - 1), "key"));
    buffer_add(&next, "", 1);
    bool ok = !next.failed && json_object_set_new(range, "key", bytes_to_json(next.data, next.size)) == 0;
    buffer_release(&next);
    uint64_t revision = reply_number(json_object_get(page, "header"), "revision");
    return ok && (json_object_get(range, "revision") != NULL ||
                  json_object_set_new(range, "revision", json_sprintf("%" PRIu64, revision)) == 0);
}

bool etcd_read(struct registry *registry, const struct entry_key *only, enum certainty certainty,
               entry_fn *take, void *context)
{
    struct etcd *etcd = (struct etcd *)registry;
    const char *prefix = etcd->gateway.address.parts[ETCD_PREFIX];
    struct fault *fault = &registry->fault;
    (void)certainty;
    json_t *range = only != NULL ? keys_one(prefix, *only) : keys_of_kinds(prefix, 'A', 'Z');
    bool ok = json_object_set_new(range, "limit", json_integer(PAGE_SIZE)) == 0 || fault_no_memory(fault);
    for (bool more = true; ok && more;) {
        json_t *page = gateway_ask(&etcd->gateway, "kv/range", json_incref(range));
        more = json_is_true(json_object_get(page, "more"));
        ok = page != NULL &&
             ((keys_each(prefix, page, take_entry, &(struct taker){take, context, only == NULL}) &&
               (!more || turn_page(range, page))) ||
              fault_no_memory(fault));
        json_decref(page);
    }
    json_decref(range);
    if (ok) /* A failure is ignored, so that a cluster too full to admit anyone can still be read. */
        (void)presence_announce(etcd);
    return ok;
}

static int compare_owners(const void *owner, const void *member)
{
    uint64_t a = *(const uint64_t *)owner;
    uint64_t b = ((const struct member *)member)->owner;
    return (a > b) - (a < b);
}

/* The members come first, in order of owner, and then their leases and presences. */
static bool note_member(void *context, struct entry_key key, const char *body, size_t size)
{
    struct array *members = context;
    struct member *member = NULL;
    if (key.kind == ENTRY_MEMBER)
        return array_append(
            members, &(struct member){.owner = key.owner, .application = member_application(body, size)},
            sizeof *member);
    if (members->count > 0)
        member = bsearch(&key.owner, members->items, members->count, sizeof *member, compare_owners);
    if (member != NULL) {
        member->leased |= key.kind == ENTRY_LEASE;
        member->present |= key.kind == KIND_PRESENCE;
    }
    return true;
}

static json_t *read_arc(const char *prefix, struct arc arc)
{
    static const enum entry_kind kinds[] = {ENTRY_MEMBER, ENTRY_LEASE, KIND_PRESENCE};
    struct arc parts[2];
    size_t count = arc_cut(arc, UINT64_MAX, parts);
    json_t *ranges = json_array();
    bool ok = true;
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++) {
        for (size_t i = count; i-- > 0;) { /* The part that has wrapped round has the lower ids. */
            json_t *range = json_pack("{so}", "request_range", keys_of_arc(prefix, kinds[kind], parts[i]));
            ok = json_array_append_new(ranges, range) == 0 && ok;
        }
    }
    json_t *transaction = ok ? json_pack("{sO}", "success", ranges) : NULL;
    json_decref(ranges);
    return transaction;
}

/* A transaction that only reads does not go through the Raft log. */
bool etcd_heartbeat(struct registry *registry, struct arc arc, struct array *members)
{
    struct etcd *etcd = (struct etcd *)registry;
    const char *prefix = etcd->gateway.address.parts[ETCD_PREFIX];
    assert(members->count == 0);
    if (gateway_is_ours(&etcd->gateway))
        watch_stop(&etcd->watch);
    if (!presence_announce(etcd))
        return false;
    json_t *answer = gateway_ask(&etcd->gateway, "kv/txn", read_arc(prefix, arc));
    bool ok = answer != NULL;
    for (size_t i = 0; ok && reply_range(answer, i) != NULL; i++)
        ok = keys_each(prefix, reply_range(answer, i), note_member, members) ||
             fault_no_memory(&registry->fault);
    if (ok)
        etcd->watch.revision = reply_number(json_object_get(answer, "header"), "revision");
    json_decref(answer);
    return ok;
}
