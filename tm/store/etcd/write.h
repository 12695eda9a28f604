/* write.h - a registry's write as one etcd transaction. */
#ifndef TROTH_TM_STORE_ETCD_WRITE_H
#define TROTH_TM_STORE_ETCD_WRITE_H

#include "tm/store/etcd/gateway.h"

enum write_result etcd_write(struct gateway *gateway, const struct write *write);

#endif
