/* quota.h - keeps deleted decisions from filling a cluster that nobody compacts. */
#ifndef TROTH_TM_STORE_ETCD_QUOTA_H
#define TROTH_TM_STORE_ETCD_QUOTA_H

#include "tm/store/etcd/gateway.h"

/* Call it with the revision of each write. It seldom does anything, waits only briefly, and cannot fail. */
void quota_note_write(struct gateway *gateway, uint64_t revision);

/* As `has_room` of a registry. */
bool quota_has_room(struct gateway *gateway);

#endif
