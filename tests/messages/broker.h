/* broker.h - the real RabbitMQ that scripts/sandbox starts in $TROTH_SANDBOX. A start takes seconds. */
#ifndef TROTH_TESTS_BROKER_H
#define TROTH_TESTS_BROKER_H

#include "patterns/amqp/library.h"

#include <stdbool.h>
#include <stddef.h>

void broker_up(void); /* With and without TLS. */
void broker_down(void);
void broker_kill(void);
void broker_start(void);
/* Raise or clear a memory alarm, under which the broker stops reading from whoever publishes. */
void broker_block(void);
void broker_unblock(void);

int broker_major_version(void);
const char *broker_url(void);
const char *broker_tls_url(void); /* For "localhost", with ?cacert=, cert= and key=. */

/* Each of these uses a connection of its own for the one call, so it is safe across fork and restarts. */

/* An empty durable queue. Unless `exchange` is NULL, it is bound to that durable topic exchange. */
void broker_declare(const char *queue, const char *exchange, const char *pattern);
/* A durable queue with at most one argument. `name` may be NULL. */
void broker_declare_with(const char *queue, const char *name, const char *value);
/* Take the first message without acknowledging it, and disconnect, as a consumer that crashes does. */
void broker_abandon_one(const char *queue);
void broker_delete_exchange(const char *exchange);
void broker_delete_queue(const char *queue);
int broker_count(const char *queue); /* Ready ones: not those that a consumer holds. */
void broker_publish(const char *queue, const char *id, const char *body); /* `id` may be NULL. */
void broker_publish_with(const char *queue, const amqp_basic_properties_t *properties, const char *body);
/* Publish these numbers under one ordering key. Each is its message's id, sequence and body. */
void broker_publish_series(const char *queue, const char *key, int first, int last);

/* Each text is cut to fit. */
struct fetched {
    char id[256];
    char exchange[256];
    char routing_key[256];
    char content_type[256];
    char headers[2048]; /* A line "name=value" for each that is a string. */
    char body[1024];
    size_t size; /* Of the whole body. */
    bool persistent;
    amqp_flags_t properties; /* Which it has. */
    int header_count;        /* Of any type, less the count that a quorum queue adds. */
    uint64_t timestamp;
};

/* Take up to `room` messages off the queue, in order, and return how many there were. */
size_t broker_fetch(const char *queue, struct fetched *messages, size_t room);

#endif
