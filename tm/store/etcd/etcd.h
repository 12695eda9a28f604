/* etcd.h - etcd as a registry: its state, and the operations that module.c exports. */
#ifndef TROTH_TM_STORE_ETCD_ETCD_H
#define TROTH_TM_STORE_ETCD_ETCD_H

#include "tm/store/etcd/gateway.h"

/* A key of KIND_PRESENCE, which etcd deletes when its owner dies or falls silent. Zeroed, it is nobody's. */
struct presence {
    uint64_t owner;
    uint64_t lease; /* One of etcd's, which has nothing to do with ENTRY_LEASE. */
    int64_t renewed_ms;
    size_t endpoint;
    struct transfer *waiter;
};

struct watch {
    uint64_t revision; /* Of the last heartbeat, or 0 if that failed. */
    size_t endpoint;
    struct transfer *stream;
};

struct quota {
    uint64_t revision; /* Of the last write. */
    int percent_full;
    int64_t next_look_ms;
};

struct etcd {
    struct registry registry; /* First, so that a pointer to one is a pointer to the other. */
    struct gateway gateway;
    struct presence presence;
    struct watch watch;
    struct quota quota;
};

/* See struct registry_ops. */
enum write_result etcd_write(struct registry *registry, const struct write *write);
bool etcd_read(struct registry *registry, const struct entry_key *only, enum certainty certainty,
               entry_fn *take, void *context);
bool etcd_heartbeat(struct registry *registry, struct arc arc, struct array *members);
bool etcd_can_rest(struct registry *registry, struct arc arc, struct tick tick);
bool etcd_has_room(struct registry *registry);

/* Announce the presence of the registry's present owner, and no other's. Usually this sends nothing. */
bool presence_announce(struct etcd *etcd);
void presence_drop(struct presence *presence, struct gateway *gateway);

void watch_stop(struct watch *watch);
/* Whether it is certain that no presence in the arc has changed since the last heartbeat. */
bool watch_is_quiet(struct watch *watch, struct gateway *gateway, struct arc arc);

/* Call it with the revision of each write. It seldom does anything, waits only briefly, and cannot fail. */
void quota_note_write(struct etcd *etcd, uint64_t revision);

#endif
