/*
 * wire.h - the socket under a client library's connection.
 *
 * Client libraries block. A database client's own timeouts would also apply to the application's statements,
 * and rabbitmq-c has none for a write or for the rest of a message. So a wait is bounded from outside: a
 * timer thread shuts the socket down, and the library sees a lost connection.
 * That goes through a duplicate descriptor, because the library may close its own at any moment.
 */
#ifndef TROTH_XA_BASE_WIRE_H
#define TROTH_XA_BASE_WIRE_H

#include "xa/base/fault.h"

#include <stdatomic.h>
#include <stdint.h>

struct wire {
    struct wire *next;
    bool is_attached;
    atomic_int fd;
    int library_fd;
    _Atomic int64_t deadline_ms; /* 0 unless armed. */
    atomic_bool timed_out;
};

bool wire_attach(struct wire *wire, int library_fd, struct fault *fault);
void wire_let_go(struct wire *wire); /* Stop watching the socket, and leave it connected. */
void wire_detach(struct wire *wire); /* The same, after cutting it. */

/* Shut the socket down, if the wire is attached. Any thread may call this. */
void wire_cut(struct wire *wire);
/* Nothing more reaches the server, but what it has already been sent is still answered. */
void wire_stop_sending(struct wire *wire);

/* The timer cuts the wire just after the deadline, unless it is disarmed first. */
void wire_arm(struct wire *wire, int64_t deadline_ms);
void wire_disarm(struct wire *wire);

bool wire_is_hung_up(const struct wire *wire); /* From any thread. */
/* While corked, what is written waits to leave as one packet. */
void wire_cork(const struct wire *wire, bool corked);
void wire_keep_alive(const struct wire *wire);

/* A vanished peer is noticed after IDLE + INTERVAL * COUNT seconds. */
#define KEEPALIVE_IDLE_S 10
#define KEEPALIVE_INTERVAL_S 5
#define KEEPALIVE_COUNT 3

#endif
