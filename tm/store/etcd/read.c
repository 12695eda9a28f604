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
    (void)body, (void)size;
    struct array *members = context;
    struct member *member = NULL;
    if (key.kind == ENTRY_MEMBER)
        return array_append(members, &(struct member){.owner = key.owner}, sizeof *member);
    if (members->count > 0)
        member = bsearch(&key.owner, members->items, members->count, sizeof *member, compare_owners);
    if (member != NULL) {
        member->leased |= key.kind == ENTRY_LEASE;
        member->present |= key.kind == KIND_PRESENCE;
    }
    return true;
}

static json_t *read_kind(const char *prefix, enum entry_kind kind)
{
    return json_pack("{so}", "request_range", keys_of_kinds(prefix, kind, kind));
}

/* A transaction that only reads does not go through the Raft log. */
bool etcd_heartbeat(struct registry *registry, struct array *members)
{
    struct etcd *etcd = (struct etcd *)registry;
    const char *prefix = etcd->gateway.address.parts[ETCD_PREFIX];
    assert(members->count == 0);
    if (!presence_announce(etcd))
        return false;
    json_t *answer = gateway_ask(&etcd->gateway, "kv/txn",
                                 json_pack("{s[ooo]}", "success", read_kind(prefix, ENTRY_MEMBER),
                                           read_kind(prefix, ENTRY_LEASE), read_kind(prefix, KIND_PRESENCE)));
    bool ok = answer != NULL;
    for (size_t i = 0; ok && reply_range(answer, i) != NULL; i++)
        ok = keys_each(prefix, reply_range(answer, i), note_member, members) ||
             fault_no_memory(&registry->fault);
    json_decref(answer);
    return ok;
}
