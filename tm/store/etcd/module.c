/*
 * module.c - the life of an etcd registry, which is all that libtroth-etcd exports.
 *
 * A prefix is a registry if it has FORMAT_KEY, which holds "FORMAT ID": a number, and a random one.
 */
#include "tm/store/etcd/etcd.h"
#include "tm/store/etcd/keys.h"
#include "xa/base/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

static bool check_format(const char *value, const char *prefix, struct registry *registry)
{
    struct fault *fault = &registry->fault;
    long format = strtol(value, NULL, 10);
    registry->format = (uint64_t)format;
    if (format > REGISTRY_FORMAT)
        return fault_set(
            fault, FAULT_PERMANENT,
            "the decisions under %s in etcd have format %ld, which is newer than this Troth's %d; "
            "upgrade Troth",
            prefix, format, REGISTRY_FORMAT);
    return format > 0 ||
           fault_set(fault, FAULT_PERMANENT,
                     "Troth did not write what is under %s in etcd; choose another prefix", prefix);
}

/* Members' entries store the identity, so the way it is computed must never change. */
static bool identity_of(const json_t *answer, const char *prefix, uint64_t *identity,
                        struct registry *registry)
{
    struct fault *fault = &registry->fault;
    const json_t *pair = json_array_get(json_object_get(answer, "kvs"), 0);
    if (pair == NULL)
        return fault_set(fault, FAULT_PERMANENT,
                         "etcd has no decision store under %s; check the prefix and the hosts in the "
                         "`decisions` setting, or for a new store run `troth init`",
                         prefix);
    struct buffer facts = {0};
    bytes_from_json(&facts, json_object_get(pair, "value"));
    buffer_printf(&facts, " %" PRIu64 " %" PRIu64 " %s",
                  reply_number(json_object_get(answer, "header"), "cluster_id"),
                  reply_number(pair, "create_revision"), prefix);
    bool ok = facts.failed ? fault_no_memory(fault) : check_format(facts.data, prefix, registry);
    if (ok) {
        facts.data[0] = '1'; /* Raising the format must not make it another store. */
        *identity = XXH3_64bits(facts.data, facts.size);
    }
    buffer_release(&facts);
    return ok;
}

static bool locate(struct registry *registry, uint64_t *identity)
{
    struct gateway *gateway = &((struct etcd *)registry)->gateway;
    const char *prefix = gateway->address.parts[ETCD_PREFIX];
    json_t *answer = gateway_ask(gateway, "kv/range", keys_one(prefix, FORMAT_KEY));
    bool ok = answer != NULL && identity_of(answer, prefix, identity, registry);
    json_decref(answer);
    return ok;
}

static bool set_up(struct registry *registry)
{
    struct gateway *gateway = &((struct etcd *)registry)->gateway;
    const char *prefix = gateway->address.parts[ETCD_PREFIX];
    char value[32];
    line_format(value, sizeof value, "%d %016" PRIx64, REGISTRY_FORMAT, os_random());
    bool answered = gateway_tell(gateway, "kv/txn",
                                 json_pack("{s[o]s[{s{soso}}]}", "compare", keys_exists(prefix, FORMAT_KEY),
                                           "failure", "request_put", "key", keys_name(prefix, FORMAT_KEY),
                                           "value", bytes_to_json(value, strlen(value))));
    uint64_t identity = 0;
    return answered && locate(registry, &identity); /* What was there already may be newer. */
}

static void destroy(struct registry *registry)
{
    struct etcd *etcd = (struct etcd *)registry;
    if (!gateway_is_ours(&etcd->gateway))
        return; /* Another thread may have been inside libcurl at the fork. */
    registry->deadline_ms = NO_DEADLINE;
    presence_drop(&etcd->presence, &etcd->gateway);
    watch_stop(&etcd->watch);
    gateway_close(&etcd->gateway);
    free(etcd);
}

static const struct registry_ops ops = {
    .set_up = set_up,
    .locate = locate,
    .write = etcd_write,
    .read = etcd_read,
    .heartbeat = etcd_heartbeat,
    .can_rest = etcd_can_rest,
    .has_room = etcd_has_room,
    .destroy = destroy,
};

static struct registry *create(const char *url, struct fault *fault)
{
    struct etcd *etcd = calloc(1, sizeof *etcd);
    if (etcd == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    etcd->registry.ops = &ops;
    if (gateway_open(&etcd->gateway, &etcd->registry, url))
        return &etcd->registry;
    *fault = etcd->registry.fault;
    destroy(&etcd->registry);
    return NULL;
}

__attribute__((visibility("default")))
const struct registry_module troth_etcd_module = {REGISTRY_ABI, create};
