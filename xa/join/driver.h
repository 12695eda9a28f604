/*
 * driver.h - what a driver adds so that any process on the host can join its branches.
 *
 * A *session* is a connection to the server, which the application never sees. The application's handle is a
 * *proxy*: a connection that has logged in to Troth itself, without TLS, and whose socket is then replaced by
 * one that leads to a session. So one handle serves every branch.
 */
#ifndef TROTH_XA_JOIN_DRIVER_H
#define TROTH_XA_JOIN_DRIVER_H

#include "xa/driver.h"

enum { JOIN_NAME_SIZE = 108 }; /* Of a Unix socket. One that starts with `@` is abstract. */

/* What a client knows about a session, in the driver's own layout. Each visitor passes it to the next. */
struct join_state {
    _Alignas(uint64_t) char bytes[1024];
};

struct join_stream {
    int socket;
    void *tls; /* OpenSSL's SSL, or NULL. */
};

enum visit_end {
    VISIT_IN_STEP,     /* Every reply was read, so another client can take over. */
    VISIT_OUT_OF_STEP, /* The session must be closed. */
    VISIT_ESCAPED,     /* The same, and work may have been committed outside the branch. */
};

enum branch_work { RAN_NOTHING, ONLY_READ, MAY_HAVE_WRITTEN };

enum greeting { GREETING_FAILED, GREETING_LOGGED_IN, GREETING_CANCELS };

struct join_driver {
    const struct rm_driver *driver;
    size_t proxy_size; /* It starts with the driver's connection. */

    /* These take a session. Those that give false have set its fault. */
    bool (*set_up)(struct rm_conn *session, struct join_stream *stream, int64_t deadline_ms);
    /* Bring `state` up to date for a first visitor. It is zeroed whenever the session connects. */
    void (*describe)(struct rm_conn *session, struct join_state *state);
    /* Learn what the visitors did, so that the branch can be ended. */
    void (*absorb)(struct rm_conn *session, const struct join_state *state);
    enum branch_work (*find_work)(struct rm_conn *session, const struct join_state *state,
                                  int64_t deadline_ms);
    /* Undo what the last branch left behind. False if the session must be closed for that. */
    bool (*reset)(struct rm_conn *session, const struct join_state *state, int64_t deadline_ms);
    /* End the session that holds this branch, if the branch is prepared. */
    void (*evict)(struct rm_conn *session, const XID *xid, int64_t deadline_ms);
    /* Play the server's part for a client that has just connected to `socket`. */
    enum greeting (*greet)(struct rm_conn *session, int socket, bool may_log_in, int64_t deadline_ms);
    void (*cancel)(struct rm_conn *session); /* Only if `greet` can give GREETING_CANCELS. */

    /* These take a proxy. */
    void (*name_socket)(char name[JOIN_NAME_SIZE], uint64_t nonce);
    /* Gives the client library's socket, or -1. */
    int (*log_in)(struct rm_conn *proxy, struct rm_conn *session, const char *name, int64_t timeout_ms);
    /* Outside a branch: XA_OK, XAER_OUTSIDE if the application is using it, or XAER_RMFAIL if it is lost. */
    int (*check_idle)(struct rm_conn *proxy);
    /* In a branch: XA_RB* if that cannot commit. */
    int (*check_visit)(struct rm_conn *proxy, enum visit_end *end);
    /* Record the state of the session that it is about to leave. It must be in step. */
    int (*leave)(struct rm_conn *proxy, struct join_state *state, int64_t deadline_ms);
    bool (*enter)(struct rm_conn *proxy, int socket, const struct join_state *state, bool in_branch,
                  int64_t deadline_ms);
    void (*release)(struct rm_conn *proxy); /* What the proxy adds to the connection. */
};

#endif
