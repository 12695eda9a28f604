/*
 * proxy.h - the application's handle under a joinable switch, and its *local* session.
 *
 * Outside a branch the handle leads to the local session, through a thread that also plays the server's part
 * in the handle's login and passes on its requests to cancel.
 */
#ifndef TROTH_XA_JOIN_PROXY_H
#define TROTH_XA_JOIN_PROXY_H

#include "xa/base/os.h"
#include "xa/join/relay.h"
#include "xa/join/session.h"

struct proxy {
    struct rm_conn *conn;
    uint64_t id; /* Names its thread as a visitor. */
    struct join_session local;
    int local_socket; /* A copy of the socket that leads there. */

    char name[JOIN_NAME_SIZE];
    int listener;
    int stop;
    struct os_thread thread;
    struct relay relay;

    struct os_lock lock;
    char branch[JOIN_NAME_SIZE]; /* The socket of the branch that it is visiting, or empty. */
};

/* `proxy` arrives zeroed. Destroy it even if this fails. */
bool proxy_create(struct proxy *proxy, const struct join_driver *driver, const char *url,
                  struct fault *fault);
void proxy_destroy(struct proxy *proxy);

/* Connect the handle to its local session, unless it is connected and sound. */
bool proxy_connect(struct proxy *proxy, struct fault *fault);
void proxy_disconnect(struct proxy *proxy); /* Every statement then fails. */
void proxy_note_branch(struct proxy *proxy, const char *name);

#endif
