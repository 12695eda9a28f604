/* read.h - a registry's reads. Each is linearizable, so it shows only what a quorum has on disk. */
#ifndef TROTH_TM_STORE_ETCD_READ_H
#define TROTH_TM_STORE_ETCD_READ_H

#include "tm/store/etcd/gateway.h"

bool etcd_read(struct gateway *gateway, const struct entry_key *only, entry_fn *take, void *context);
bool etcd_read_members(struct gateway *gateway, struct array *members);

#endif
