/*
 * publisher.c - RabbitMQ as a destination.
 *
 * Invariant: a delivery is confirmed only if the broker acknowledged it and did not return it. The broker
 * sends a message's return before its acknowledgement. A return bears no sequence number, so it fails every
 * unanswered delivery that it could be: a message may be sent twice, but is never lost.
 */
#include "patterns/amqp/link.h"
#include "patterns/amqp/properties.h"
#include "patterns/destination.h"
#include "tm/base/error.h"

#include <stdlib.h>
#include <string.h>

enum { BYTES_BETWEEN_READS = 64 << 10, FRAMING_BYTES = 128, MOST_KNOWN_BYTES = 16 << 10, IDLE_MS = 1000 };

struct publisher {
    struct destination destination;
    struct link link;
    uint64_t next_tag;
    struct buffer known; /* Exchanges that this channel has seen to exist, each followed by a NUL. */
};

/* The deliveries that were published on one channel, in the order of their tags. */
struct pipeline {
    struct delivery **sent;
    size_t count;
    size_t oldest; /* All before it have their fate. */
    uint64_t first_tag;
};

static void fail_delivery(struct delivery *delivery, const char *why)
{
    delivery->fate = DELIVERY_FAILED;
    line_format(delivery->why, sizeof delivery->why, "%s", why);
}

static void take_confirm(struct pipeline *pipeline, uint64_t tag, bool and_earlier, bool accepted)
{
    if (tag < pipeline->first_tag || tag - pipeline->first_tag >= pipeline->count)
        return;
    size_t last = tag - pipeline->first_tag;
    for (size_t i = and_earlier ? pipeline->oldest : last; i <= last; i++) {
        if (pipeline->sent[i]->fate == DELIVERY_UNKNOWN && accepted)
            pipeline->sent[i]->fate = DELIVERY_CONFIRMED;
        else if (pipeline->sent[i]->fate == DELIVERY_UNKNOWN)
            fail_delivery(pipeline->sent[i], "the broker rejected it; a queue may be full");
    }
}

/* A dead letter's id need not be text, so it is not compared. */
static bool could_be(const struct delivery *delivery, const amqp_basic_return_t *returned, amqp_bytes_t id)
{
    const troth_message *message = &delivery->message;
    return delivery->original != NULL ||
           (bytes_equal(returned->exchange, message->exchange) &&
            bytes_equal(returned->routing_key, message->routing_key) && bytes_equal(id, message->id));
}

static bool take_return(struct link *link, struct pipeline *pipeline, const amqp_basic_return_t *returned)
{
    struct message_head head;
    if (!link_read_head(link, &head))
        return false;
    for (size_t i = pipeline->oldest; i < pipeline->count; i++) {
        if (pipeline->sent[i]->fate == DELIVERY_UNKNOWN && could_be(pipeline->sent[i], returned, head.id))
            fail_delivery(pipeline->sent[i],
                          "it is unroutable: no queue is bound to its exchange and routing key");
    }
    return true;
}

static bool is_answered(struct pipeline *pipeline)
{
    while (pipeline->oldest < pipeline->count && pipeline->sent[pipeline->oldest]->fate != DELIVERY_UNKNOWN)
        pipeline->oldest++;
    return pipeline->oldest == pipeline->count;
}

enum wait_mode { WITHOUT_WAITING, UNTIL_ANSWERED };

/* Read confirms and returns. Even WITHOUT_WAITING waits while the broker is blocked, so that no more is sent.
 */
static bool take_answers(struct link *link, struct pipeline *pipeline, enum wait_mode mode)
{
    for (;;) {
        amqp_method_t method;
        bool waits = (!is_answered(pipeline) && mode == UNTIL_ANSWERED) ||
                     (link->is_blocked && mode == WITHOUT_WAITING);
        if (!link_next(link, waits ? link->deadline_ms : 0, &method))
            return !waits && mode == UNTIL_ANSWERED;
        if (method.id == AMQP_BASIC_ACK_METHOD) {
            const amqp_basic_ack_t *ack = method.decoded;
            take_confirm(pipeline, ack->delivery_tag, ack->multiple, true);
        } else if (method.id == AMQP_BASIC_NACK_METHOD) {
            const amqp_basic_nack_t *nack = method.decoded;
            take_confirm(pipeline, nack->delivery_tag, nack->multiple, false);
        } else if (method.id == AMQP_BASIC_RETURN_METHOD) {
            if (!take_return(link, pipeline, method.decoded))
                return false;
        } else if (method.id == 0 && waits && link->is_blocked) {
            /* Keep the connection: a blocked broker would not see it close, and would get more copies. */
            return fault_set(&link->fault, FAULT_TRANSIENT,
                             "the broker has blocked publishing; give it memory or disk space");
        } else if (method.id == 0) {
            return !waits || link_check(link, AMQP_STATUS_TIMEOUT);
        }
    }
}

/* Add it to the pipeline, unless it cannot be sent at all. False if the link failed. */
static bool publish(struct publisher *publisher, struct pipeline *pipeline, struct delivery *delivery)
{
    struct link *link = &publisher->link;
    const troth_message *message = &delivery->message;
    amqp_basic_properties_t properties;
    amqp_pool_t pool;
    struct fault why;
    int status = AMQP_STATUS_OK;
    init_amqp_pool(&pool, POOL_PAGE_BYTES);
    if (properties_make(&properties, delivery, amqp_get_frame_max(link->conn), &pool, &why)) {
        pipeline->sent[pipeline->count++] = delivery;
        publisher->next_tag++;
        status = amqp_basic_publish(link->conn, LINK_CHANNEL, bytes_of(message->exchange),
                                    bytes_of(message->routing_key), true, false, &properties,
                                    bytes_at(message->body, message->size));
    } else {
        fail_delivery(delivery, why.text);
    }
    empty_amqp_pool(&pool);
    return link_check(link, status);
}

static bool open_channel(struct publisher *publisher)
{
    struct link *link = &publisher->link;
    if (link->has_channel)
        return true;
    if (!link_open(link))
        return false;
    publisher->next_tag = 1;
    buffer_clear(&publisher->known);
    amqp_confirm_select(link->conn, LINK_CHANNEL);
    return link_check_call(link);
}

/* Send those that have no fate yet, and wait for their answers. */
static bool publish_all(struct publisher *publisher, struct delivery *deliveries, size_t count)
{
    struct link *link = &publisher->link;
    if (!open_channel(publisher))
        return false;
    struct pipeline pipeline = {.sent = calloc(count, sizeof(struct delivery *)),
                                .first_tag = publisher->next_tag};
    bool ok = pipeline.sent != NULL || fault_no_memory(&link->fault);
    size_t unread_bytes = 0;
    for (size_t i = 0; ok && pipeline.sent != NULL && i < count; i++) {
        if (deliveries[i].fate != DELIVERY_UNKNOWN)
            continue;
        ok = publish(publisher, &pipeline, &deliveries[i]);
        unread_bytes += deliveries[i].message.size + FRAMING_BYTES;
        if (ok && unread_bytes >= BYTES_BETWEEN_READS) {
            ok = take_answers(link, &pipeline, WITHOUT_WAITING);
            unread_bytes = 0;
        }
    }
    ok = ok && take_answers(link, &pipeline, UNTIL_ANSWERED);
    free(pipeline.sent);
    return ok;
}

static bool is_known(const struct buffer *known, const char *exchange)
{
    for (size_t at = 0; at < known->size; at += strlen(known->data + at) + 1) {
        if (strcmp(known->data + at, exchange) == 0)
            return true;
    }
    return false;
}

/* Publishing to a missing exchange would close the channel, and lose the answers to the whole pipeline. */
static bool check_exchanges(struct publisher *publisher, struct delivery *deliveries, size_t count)
{
    struct link *link = &publisher->link;
    for (size_t i = 0; i < count; i++) {
        amqp_bytes_t name = bytes_of(deliveries[i].message.exchange);
        if (name.len == 0 || deliveries[i].fate != DELIVERY_UNKNOWN ||
            (link->has_channel && is_known(&publisher->known, name.bytes)))
            continue;
        if (!open_channel(publisher))
            return false;
        amqp_exchange_declare(link->conn, LINK_CHANNEL, name, amqp_empty_bytes, true, false, false, false,
                              amqp_empty_table);
        if (link_check_call(link)) {
            if (publisher->known.size > MOST_KNOWN_BYTES)
                buffer_clear(&publisher->known);
            buffer_add(&publisher->known, name.bytes, name.len + 1);
        } else if (link->refusal == 0) {
            return false;
        }
        bool is_missing = link->refusal == AMQP_NOT_FOUND || link->refusal == AMQP_FRAME_ERROR;
        for (size_t k = i; is_missing && k < count; k++) {
            if (bytes_equal(name, deliveries[k].message.exchange))
                fail_delivery(&deliveries[k], link->fault.text);
        }
    }
    return true;
}

/* Find which message made the broker close the channel, such as for want of a permission. It does not say. */
static bool publish_singly(struct publisher *publisher, struct delivery *deliveries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (deliveries[i].fate != DELIVERY_UNKNOWN || publish_all(publisher, &deliveries[i], 1))
            continue;
        if (publisher->link.refusal == 0)
            return false;
        fail_delivery(&deliveries[i], publisher->link.fault.text);
    }
    return true;
}

/* Read what arrived since the last call. False only if the broker is still blocked. */
static bool catch_up(struct link *link)
{
    bool was_blocked = link->is_blocked;
    if (link->conn == NULL)
        return true;
    if (!take_answers(link, &(struct pipeline){0}, WITHOUT_WAITING))
        return !link->is_blocked;
    if (was_blocked) /* Answers to an earlier pipeline may still come, and must not be taken for the next's.
                      */
        link_drop(link);
    return true;
}

static bool deliver(struct destination *destination, struct delivery *deliveries, size_t count,
                    int64_t deadline_ms, struct fault *fault)
{
    struct publisher *publisher = (struct publisher *)destination;
    struct link *link = &publisher->link;
    for (size_t i = 0; i < count; i++)
        deliveries[i].fate = DELIVERY_UNKNOWN;
    if (link_is_inherited(link))
        return fault_set(fault, FAULT_PERMANENT, "this was opened before fork(); open another in the child");
    if (count == 0)
        return true;
    link_begin(link, deadline_ms);
    bool ok = catch_up(link) && check_exchanges(publisher, deliveries, count) &&
              (publish_all(publisher, deliveries, count) ||
               (link->refusal != 0 && publish_singly(publisher, deliveries, count)));
    link_end(link);
    if (!ok)
        *fault = link->fault;
    return ok;
}

static void idle(struct destination *destination)
{
    struct link *link = &((struct publisher *)destination)->link;
    amqp_method_t method;
    if (link_is_inherited(link) || link->conn == NULL)
        return;
    link_begin(link, os_now_ms() + IDLE_MS);
    while (link_next(link, 0, &method) && method.id != 0) {
        if (method.id == AMQP_CONNECTION_UNBLOCKED_METHOD) { /* As in catch_up(). */
            link_drop(link);
            break;
        }
    }
    link_end(link);
}

static void destroy(struct destination *destination)
{
    struct publisher *publisher = (struct publisher *)destination;
    if (link_is_inherited(&publisher->link))
        return;
    link_release(&publisher->link);
    buffer_release(&publisher->known);
    free(publisher);
}

troth_result amqp_destination_create(struct broker broker, struct destination **out, troth_error *err)
{
    struct publisher *publisher = calloc(1, sizeof *publisher);
    *out = NULL;
    if (publisher == NULL)
        return error_no_memory(err);
    publisher->destination = (struct destination){.deliver = deliver, .idle = idle, .destroy = destroy};
    troth_result result = link_init(&publisher->link, broker, err);
    if (result == TROTH_OK)
        *out = &publisher->destination;
    else
        destroy(&publisher->destination);
    return result;
}
