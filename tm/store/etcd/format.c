#include "tm/store/etcd/format.h"

#include "tm/store/etcd/bytes.h"
#include "tm/store/etcd/keys.h"
#include "xa/base/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

bool etcd_set_up(struct gateway *gateway)
{
    const char *prefix = gateway->address.parts[ETCD_PREFIX];
    char mark[32];
    line_format(mark, sizeof mark, "%d %016" PRIx64, REGISTRY_FORMAT, os_random());
    bool answered = gateway_tell(gateway, "kv/txn",
                                 json_pack("{s[o]s[{s{soso}}]}", "compare", keys_exists(prefix, FORMAT_KEY),
                                           "failure", "request_put", "key", keys_name(prefix, FORMAT_KEY),
                                           "value", bytes_to_json(mark, strlen(mark))));
    uint64_t place = 0;
    return answered && etcd_locate(gateway, &place); /* What was there already may be newer. */
}

static bool check_format(const char *mark, const char *prefix, struct registry *registry)
{
    struct fault *fault = &registry->fault;
    long format = strtol(mark, NULL, 10);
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

/* Members' entries keep this value, so it must never change. */
static bool place_of(const json_t *answer, const char *prefix, uint64_t *place, struct registry *registry)
{
    struct fault *fault = &registry->fault;
    const json_t *pair = json_array_get(json_object_get(answer, "kvs"), 0);
    if (pair == NULL)
        return fault_set(fault, FAULT_PERMANENT, "etcd has no decision store under %s; run `troth init`",
                         prefix);
    struct buffer identity = {0};
    bytes_from_json(&identity, json_object_get(pair, "value"));
    buffer_printf(&identity, " %" PRIu64 " %" PRIu64 " %s",
                  reply_number(json_object_get(answer, "header"), "cluster_id"),
                  reply_number(pair, "create_revision"), prefix);
    bool ok = identity.failed ? fault_no_memory(fault) : check_format(identity.data, prefix, registry);
    if (ok) {
        identity.data[0] = '1'; /* Raising the format must not make it another store. */
        *place = XXH3_64bits(identity.data, identity.size);
    }
    buffer_release(&identity);
    return ok;
}

bool etcd_locate(struct gateway *gateway, uint64_t *place)
{
    const char *prefix = gateway->address.parts[ETCD_PREFIX];
    json_t *answer = gateway_ask(gateway, "kv/range", keys_one(prefix, FORMAT_KEY));
    bool ok = answer != NULL && place_of(answer, prefix, place, gateway->registry);
    json_decref(answer);
    return ok;
}
