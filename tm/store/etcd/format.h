/* format.h - the key that marks a prefix as a registry. It holds "FORMAT ID": a number, and a random one. */
#ifndef TROTH_TM_STORE_ETCD_FORMAT_H
#define TROTH_TM_STORE_ETCD_FORMAT_H

#include "tm/store/etcd/gateway.h"

bool etcd_set_up(struct gateway *gateway);
bool etcd_locate(struct gateway *gateway, uint64_t *place);

#endif
