/* relay.h - an endpoint on loopback that loses a reply. */
#ifndef TROTH_TESTS_ETCD_RELAY_H
#define TROTH_TESTS_ETCD_RELAY_H

#include <sys/types.h>

/* A process that passes everything on to `port`, but hangs up on the first reply that holds `words`. */
pid_t relay_start(int listener, int port, const char *words);

#endif
