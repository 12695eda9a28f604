/* relay.h - a loopback TCP relay in front of each sandbox server, standing in for a network that fails. */
#ifndef TROTH_TESTS_RELAY_H
#define TROTH_TESTS_RELAY_H

#include "tests/support/loopback.h"
#include "tests/support/servers.h"

/* What a relay holds back arrives late, once it passes again, as it would after a real partition. */
enum relay_mode { RELAY_PASS, RELAY_BLACK_HOLE, RELAY_HOLD_REPLIES, RELAY_CUT };

/* A third relay, which the calls below take in place of a server. */
#define SPARE_RELAY ((enum server)(BILLING + 1))

void relay_start(enum server server);
/* Carry what arrives at `listener`, which the relay now owns, to this loopback port. */
void relay_start_on(enum server server, int listener, int to_port);
void relay_stop(enum server server); /* Does nothing if it is not running. */
const char *relay_url(enum server server);

void relay_redirect(enum server server, int to_port); /* Open connections stay where they are. */
void relay_set(enum server server, enum relay_mode mode);
/* Change to `mode` just ahead of the next request that holds `word`, which must last until then. */
void relay_set_at(enum server server, const char *word, enum relay_mode mode);
enum relay_mode relay_mode(enum server server);
/* Connections accepted plus requests passed on, so far. */
int relay_traffic(enum server server);

#endif
