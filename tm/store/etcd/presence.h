/* presence.h - a key of KIND_PRESENCE that etcd itself deletes when its owner dies or falls silent. */
#ifndef TROTH_TM_STORE_ETCD_PRESENCE_H
#define TROTH_TM_STORE_ETCD_PRESENCE_H

#include "tm/store/etcd/gateway.h"

/* Zeroed, it is nobody's. */
struct presence {
    uint64_t owner;
    uint64_t lease; /* One of etcd's, which has nothing to do with ENTRY_LEASE. */
    int64_t renewed_ms;
    size_t endpoint;
    struct http *waiter;
};

/* Be present as `owner` and no other; 0 for none. Sends nothing if all is well and was renewed just now. */
bool presence_keep(struct presence *presence, struct gateway *gateway, uint64_t owner);
void presence_drop(struct presence *presence, struct gateway *gateway);

#endif
