/* relay.h - endpoints on loopback that misbehave. */
#ifndef TROTH_TESTS_ETCD_RELAY_H
#define TROTH_TESTS_ETCD_RELAY_H

#include <sys/types.h>

/* A socket that takes connections and says nothing. */
int relay_listen(int *port);

/* A process that passes everything on to `port`, but hangs up on the first reply that holds `words`. */
pid_t relay_start(int listener, int port, const char *words);

#endif
