/* relay.h - copies bytes both ways between a proxy and a session, through the session's TLS, and never
 * blocks. */
#ifndef TROTH_XA_JOIN_RELAY_H
#define TROTH_XA_JOIN_RELAY_H

#include "xa/join/driver.h"

#include <poll.h>

struct flow {
    size_t size;
    size_t sent;
    bool has_ended;
    char bytes[16384]; /* The largest TLS record. */
};

struct relay {
    bool is_running;
    int client;
    struct join_stream server;
    int server_flags; /* From before the relay. */
    struct flow up;
    struct flow down;
};

void relay_start(struct relay *relay, int client, struct join_stream server); /* It takes over `client`. */
/* The client then sees a lost connection. This and relay_watch() take a relay that is not running. */
void relay_stop(struct relay *relay);
void relay_watch(const struct relay *relay, struct pollfd watched[2]);
bool relay_copy(struct relay *relay); /* False once either side is lost. */
/* Pass on the last that the client wrote. False unless the two sides are then in step. */
bool relay_drain(struct relay *relay, int64_t deadline_ms);

#endif
