/*
 * far_host.h - a host of its own, in network namespaces, which an ordinary user may create too.
 *
 *   the host -- veth -- a gateway, where the relays listen -- the servers, on our loopback
 *
 * Neither namespace has any other link, and both go with their last process and socket.
 */
#ifndef TROTH_TESTS_STORES_FAR_HOST_H
#define TROTH_TESTS_STORES_FAR_HOST_H

#include "tests/support/bank.h"

#define GATEWAY_ADDRESS "10.0.0.1"
enum { GATEWAY_PORT = 10000 }; /* Plus ORDERS, BILLING or SPARE_RELAY, which leads to etcd. */

/* Run `body` there, in a forked child, and wait for it to succeed. The relays are left running. */
void far_host_run(struct bank *bank, void (*body)(struct bank *));

/* On the host: pull its cable. Not even the closing of its sockets gets out afterwards. */
void far_host_unplug(void);

#endif
