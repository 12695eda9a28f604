/*
 * link.h - a connection to the broker with one channel. Use it only between link_begin() and link_end().
 *
 * A function that returns false has set `fault`. If the broker refused what was sent, `refusal` has its
 * code, and it may have closed just the channel. Otherwise the connection is dropped. link_open() repairs
 * either.
 */
#ifndef TROTH_PATTERNS_AMQP_LINK_H
#define TROTH_PATTERNS_AMQP_LINK_H

#include "patterns/amqp/address.h"
#include "patterns/amqp/library.h"
#include "patterns/destination.h"
#include "xa/base/os.h"
#include "xa/base/wire.h"

enum { LINK_CHANNEL = 1, BROKER_TIMEOUT_MS = 10000 };

struct link {
    struct address address;
    struct password password;
    unsigned fork_count;
    amqp_connection_state_t conn; /* NULL while there is no connection. */
    struct wire wire;
    int64_t deadline_ms;
    bool has_channel;
    uint16_t refusal;
    bool is_blocked; /* The broker is short of memory or disk, and reads nothing from us. */
    struct fault fault;
};

/* Touches no server. Release it whether or not that worked. */
troth_result link_init(struct link *link, struct broker broker, troth_error *err);
void link_release(struct link *link);
bool link_is_inherited(const struct link *link); /* Across fork, so that it must not be touched. */

/* Every call until link_end() returns by the deadline, or just after it. */
void link_begin(struct link *link, int64_t deadline_ms);
void link_end(struct link *link);

bool link_open(struct link *link); /* Make sure that there is a connection and a channel. */
void link_drop(struct link *link);
void link_close(struct link *link); /* Tell the broker first. It needs no link_begin(). */

/* These judge what a call of rabbitmq-c gave: a status, or the last synchronous method's reply. */
bool link_check(struct link *link, int status);
bool link_check_call(struct link *link);

/*
 * The next method, which lasts until the next call; its id is 0 if none came by `until_ms`. Heartbeats are
 * exchanged meanwhile, and the frames of a message that the caller did not read are skipped.
 */
bool link_next(struct link *link, int64_t until_ms, amqp_method_t *method);

/* This, and the method that came before it, are valid until the body or the next method is read. */
struct message_head {
    const amqp_basic_properties_t *properties;
    amqp_bytes_t id; /* Empty if it has none. */
    amqp_bytes_t encoded;
    uint64_t body_size;
};

/* After a method that brings a message. */
bool link_read_head(struct link *link, struct message_head *head);
bool link_read_body(struct link *link, uint64_t size, struct buffer *out);

#endif
