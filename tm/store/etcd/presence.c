/*
 * presence.c - etcd has no key that goes with a connection, but a request that waits for a lock comes close.
 *
 * The lock service queues a waiter as the key LOCK/LEASE, and deletes it when the request is cancelled. So an
 * owner takes a lease, puts a blocker under its own lock, and then asks for that lock, which it never gets.
 * When it is killed, the connection closes and the waiter's key goes at once. When it is frozen or cut off,
 * the lease runs out and takes both keys.
 *
 * With authentication on, etcd refuses its own deletion for want of a user, and only the lease is left.
 */
#include "tm/store/etcd/etcd.h"
#include "tm/store/etcd/keys.h"
#include "xa/base/os.h"

#include <inttypes.h>

enum {
    RENEW_AFTER_MS = 500,
    LOOK_EVERY_MS = 2,
    MOST_TRIES = 3,
};

static json_t *lease_id(const struct presence *presence)
{
    return json_sprintf("%" PRIu64, presence->lease);
}

static struct entry_key key_of(const struct presence *presence)
{
    return (struct entry_key){KIND_PRESENCE, presence->owner, presence->lease};
}

void presence_drop(struct presence *presence, struct gateway *gateway)
{
    if (presence->lease != 0) /* If this fails, the lease expires by itself. */
        gateway_mention(gateway, "lease/revoke", json_pack("{so}", "ID", lease_id(presence)));
    transfer_destroy(presence->waiter);
    *presence = (struct presence){0};
}

/* An id of 16 hexadecimal digits gives the waiter's key the shape of an entry's. */
static bool take_lease(struct presence *presence, struct gateway *gateway)
{
    presence->renewed_ms = os_now_ms();
    presence->lease = os_random() >> 2 | UINT64_C(1) << 62;
    return gateway_tell(
        gateway, "lease/grant",
        json_pack("{siso}", "TTL", registry_presence_s(gateway->registry), "ID", lease_id(presence)));
}

static bool start_waiting(struct presence *presence, struct gateway *gateway)
{
    const char *prefix = gateway->address.parts[ETCD_PREFIX];
    json_t *blocker = keys_name_with(prefix, key_of(presence), "-blocker");
    if (!gateway_tell(gateway, "kv/put", json_pack("{soso}", "key", blocker, "lease", lease_id(presence))))
        return false;
    json_t *lock =
        json_pack("{soso}", "name", keys_folder(prefix, key_of(presence)), "lease", lease_id(presence));
    presence->endpoint = gateway->current;
    presence->waiter = gateway_start_aside(gateway, "lock/lock", lock);
    return presence->waiter != NULL;
}

/* A member that the gateway has left may be frozen, and would not notice the connection close. */
static bool is_waiting(struct presence *presence, const struct gateway *gateway, int64_t watch_ms)
{
    return presence->waiter != NULL && presence->endpoint == gateway->current &&
           !transfer_wait(presence->waiter, os_now_ms() + watch_ms);
}

static bool await_key(struct presence *presence, struct gateway *gateway)
{
    const char *prefix = gateway->address.parts[ETCD_PREFIX];
    for (int64_t pause_ms = LOOK_EVERY_MS; is_waiting(presence, gateway, pause_ms); pause_ms++) {
        json_t *answer = gateway_ask(gateway, "kv/range", keys_one(prefix, key_of(presence)));
        if (answer == NULL)
            return false;
        bool queued = reply_number(answer, "count") > 0;
        json_decref(answer);
        if (queued)
            return true;
    }
    return fault_set(&gateway->registry->fault, FAULT_TRANSIENT,
                     "etcd at %s did not keep a request to /v3/lock/lock waiting; if a proxy is in between, "
                     "name the members themselves in the URL",
                     gateway->address.endpoints[presence->endpoint]);
}

/* The old presence goes only once the new one stands, so that a living owner is never seen to be absent. */
static bool establish(struct presence *presence, struct gateway *gateway, uint64_t owner)
{
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        struct presence fresh = {.owner = owner};
        if (take_lease(&fresh, gateway) && start_waiting(&fresh, gateway) && await_key(&fresh, gateway)) {
            presence_drop(presence, gateway);
            *presence = fresh;
            return true;
        }
        presence_drop(&fresh, gateway);
        if (gateway->registry->fault.kind == FAULT_PERMANENT || os_now_ms() >= gateway->registry->deadline_ms)
            break;
    }
    return false;
}

static bool renew(struct presence *presence, struct gateway *gateway, bool *expired)
{
    int64_t now_ms = os_now_ms();
    if (presence->lease == 0 || now_ms - presence->renewed_ms < RENEW_AFTER_MS)
        return true;
    json_t *answer = gateway_ask(gateway, "lease/keepalive", json_pack("{so}", "ID", lease_id(presence)));
    if (answer == NULL)
        return false;
    *expired = reply_number(answer, "TTL") == 0;
    if (!*expired)
        presence->renewed_ms = now_ms;
    json_decref(answer);
    return true;
}

/* The watch stands in for reading, so all that is left is to renew the lease when a third of it remains. */
bool etcd_can_rest(struct registry *registry, struct arc arc, struct tick tick)
{
    struct etcd *etcd = (struct etcd *)registry;
    struct presence *presence = &etcd->presence;
    struct gateway *gateway = &etcd->gateway;
    bool expired = false;
    if (!gateway_is_ours(gateway))
        return false;
    bool is_fresh =
        os_now_ms() - presence->renewed_ms < registry_presence_s(registry) * INT64_C(1000) * 2 / 3;
    return (is_fresh || (renew(presence, gateway, &expired) && !expired)) &&
           is_waiting(presence, gateway, 0) && (!tick.listens || watch_is_quiet(&etcd->watch, gateway, arc));
}

bool presence_announce(struct etcd *etcd)
{
    struct presence *presence = &etcd->presence;
    struct gateway *gateway = &etcd->gateway;
    uint64_t owner = etcd->registry.present_owner;
    if (!gateway_is_ours(gateway))
        return true; /* The request that follows says why it fails. */
    if (presence->owner != owner)
        presence_drop(presence, gateway);
    bool expired = false;
    return owner == 0 ||
           (renew(presence, gateway, &expired) &&
            ((!expired && is_waiting(presence, gateway, 0)) || establish(presence, gateway, owner)));
}
