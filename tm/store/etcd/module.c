/* module.c - etcd as a registry, which is all that libtroth-etcd exports. */
#include "tm/store/etcd/format.h"
#include "tm/store/etcd/presence.h"
#include "tm/store/etcd/quota.h"
#include "tm/store/etcd/read.h"
#include "tm/store/etcd/write.h"
#include "xa/base/os.h"

#include <stdlib.h>

struct etcd {
    struct registry registry; /* First, so that a pointer to one is a pointer to the other. */
    struct gateway gateway;
    struct presence presence;
};

static struct gateway *gateway_of(struct registry *registry)
{
    return &((struct etcd *)registry)->gateway;
}

static bool announce_presence(struct registry *registry)
{
    return presence_keep(&((struct etcd *)registry)->presence, gateway_of(registry), registry->present_owner);
}

static bool set_up(struct registry *registry)
{
    return etcd_set_up(gateway_of(registry));
}

static bool locate(struct registry *registry, uint64_t *identity)
{
    return etcd_locate(gateway_of(registry), identity);
}

static enum write_result write_entries(struct registry *registry, const struct write *write)
{
    return announce_presence(registry) ? etcd_write(gateway_of(registry), write) : WRITE_FAILED;
}

static bool read_entries(struct registry *registry, const struct entry_key *only, enum certainty certainty,
                         entry_fn *take, void *context)
{
    (void)certainty;
    if (!etcd_read(gateway_of(registry), only, take, context))
        return false;
    (void)announce_presence(registry); /* A cluster that is too full to admit anyone can still be read. */
    return true;
}

static bool heartbeat(struct registry *registry, struct array *members)
{
    return announce_presence(registry) && etcd_read_members(gateway_of(registry), members);
}

static bool has_room(struct registry *registry)
{
    return quota_has_room(gateway_of(registry));
}

static void destroy(struct registry *registry)
{
    struct etcd *etcd = (struct etcd *)registry;
    if (!gateway_is_ours(&etcd->gateway))
        return; /* Another thread may have been inside libcurl at the fork. */
    registry->deadline_ms = NO_DEADLINE;
    presence_drop(&etcd->presence, &etcd->gateway);
    gateway_close(&etcd->gateway);
    free(etcd);
}

static const struct registry_ops ops = {
    .set_up = set_up,
    .locate = locate,
    .write = write_entries,
    .read = read_entries,
    .heartbeat = heartbeat,
    .has_room = has_room,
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
