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

enum {
    BYTES_BETWEEN_READS = 64 << 10,
    FRAMING_BYTES = 128,
    MOST_KNOWN_BYTES = 16 << 10,
    POOL_PAGE_BYTES = 4096,
    IDLE_MS = 1000
};

struct publisher {
    struct destination destination;
    struct link link;
    uint64_t next_tag;
    struct buffer known; /* Exchanges that this channel has seen to exist, each followed by a NUL. */
};

/* The deliveries that were published on one channel, in the order of their tags. */
struct flight {
    struct delivery **sent;
    size_t count;
    size_t oldest; /* All before it have their fate. */
    uint64_t first_tag;
};

static void blame(struct delivery *delivery, const char *why)
{
    delivery->fate = DELIVERY_FAILED;
    line_format(delivery->why, sizeof delivery->why, "%s", why);
}

static void take_confirm(struct flight *flight, uint64_t tag, bool and_earlier, bool accepted)
{
    if (tag < flight->first_tag || tag - flight->first_tag >= flight->count)
        return;
    size_t last = tag - flight->first_tag;
    for (size_t i = and_earlier ? flight->oldest : last; i <= last; i++) {
        if (flight->sent[i]->fate == DELIVERY_UNKNOWN && accepted)
            flight->sent[i]->fate = DELIVERY_CONFIRMED;
        else if (flight->sent[i]->fate == DELIVERY_UNKNOWN)
            blame(flight->sent[i], "the broker rejected it; a queue may be full");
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

static bool take_return(struct link *link, struct flight *flight, const amqp_basic_return_t *returned)
{
    struct message_head head;
    if (!link_read_head(link, &head))
        return false;
    const amqp_basic_properties_t *has = head.properties;
    amqp_bytes_t id = has->_flags & AMQP_BASIC_MESSAGE_ID_FLAG ? has->message_id : amqp_empty_bytes;
    for (size_t i = flight->oldest; i < flight->count; i++) {
        if (flight->sent[i]->fate == DELIVERY_UNKNOWN && could_be(flight->sent[i], returned, id))
            blame(flight->sent[i], "it is unroutable: no queue is bound to its exchange and routing key");
    }
    return true;
}

static bool is_answered(struct flight *flight)
{
    while (flight->oldest < flight->count && flight->sent[flight->oldest]->fate != DELIVERY_UNKNOWN)
        flight->oldest++;
    return flight->oldest == flight->count;
}

enum patience { WHAT_HAS_COME, UNTIL_ANSWERED };

/* Either way, it also waits while the broker is blocked. */
static bool take_answers(struct link *link, struct flight *flight, enum patience patience)
{
    for (;;) {
        amqp_method_t method;
        bool waits = (!is_answered(flight) && patience == UNTIL_ANSWERED) ||
                     (link->is_blocked && patience == WHAT_HAS_COME);
        if (!link_next(link, waits ? link->deadline_ms : 0, &method))
            return !waits && patience == UNTIL_ANSWERED;
        if (method.id == AMQP_BASIC_ACK_METHOD) {
            const amqp_basic_ack_t *ack = method.decoded;
            take_confirm(flight, ack->delivery_tag, ack->multiple, true);
        } else if (method.id == AMQP_BASIC_NACK_METHOD) {
            const amqp_basic_nack_t *nack = method.decoded;
            take_confirm(flight, nack->delivery_tag, nack->multiple, false);
        } else if (method.id == AMQP_BASIC_RETURN_METHOD) {
            if (!take_return(link, flight, method.decoded))
                return false;
        } else if (method.id == 0 && waits && link->is_blocked) {
            /* The connection is kept. The broker would not notice its end, and each new one would leave it
             * more copies. */
            return fault_set(&link->trouble, FAULT_TRANSIENT,
                             "the broker has blocked publishing; give it memory or disk space");
        } else if (method.id == 0) {
            return !waits || link_check(link, AMQP_STATUS_TIMEOUT);
        }
    }
}

/* Add it to the flight, unless it cannot be sent at all. False if the link failed. */
static bool publish(struct publisher *publisher, struct flight *flight, struct delivery *delivery)
{
    struct link *link = &publisher->link;
    const troth_message *message = &delivery->message;
    amqp_basic_properties_t properties;
    amqp_pool_t pool;
    struct fault why;
    int status = AMQP_STATUS_OK;
    init_amqp_pool(&pool, POOL_PAGE_BYTES);
    if (properties_make(&properties, delivery, amqp_get_frame_max(link->conn), &pool, &why)) {
        flight->sent[flight->count++] = delivery;
        publisher->next_tag++;
        status = amqp_basic_publish(link->conn, LINK_CHANNEL, bytes_of(message->exchange),
                                    bytes_of(message->routing_key), true, false, &properties,
                                    bytes_at(message->body, message->size));
    } else {
        blame(delivery, why.text);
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
static bool fly(struct publisher *publisher, struct delivery *deliveries, size_t count)
{
    struct link *link = &publisher->link;
    if (!open_channel(publisher))
        return false;
    struct flight flight = {.sent = calloc(count, sizeof(struct delivery *)),
                            .first_tag = publisher->next_tag};
    bool ok = flight.sent != NULL || fault_no_memory(&link->trouble);
    size_t unread_bytes = 0;
    for (size_t i = 0; ok && flight.sent != NULL && i < count; i++) {
        if (deliveries[i].fate != DELIVERY_UNKNOWN)
            continue;
        ok = publish(publisher, &flight, &deliveries[i]);
        unread_bytes += deliveries[i].message.size + FRAMING_BYTES;
        if (ok && unread_bytes >= BYTES_BETWEEN_READS) {
            ok = take_answers(link, &flight, WHAT_HAS_COME);
            unread_bytes = 0;
        }
    }
    ok = ok && take_answers(link, &flight, UNTIL_ANSWERED);
    free(flight.sent);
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

/* Publishing to a missing exchange would close the channel, and lose the answers to all in flight. */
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
                blame(&deliveries[k], link->trouble.text);
        }
    }
    return true;
}

/* The broker does not say which message made it close the channel, such as by lacking a permission. */
static bool fly_singly(struct publisher *publisher, struct delivery *deliveries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (deliveries[i].fate != DELIVERY_UNKNOWN || fly(publisher, &deliveries[i], 1))
            continue;
        if (publisher->link.refusal == 0)
            return false;
        blame(&deliveries[i], publisher->link.trouble.text);
    }
    return true;
}

/* Take in what came while we were away. False only if the broker is still blocked. */
static bool catch_up(struct link *link)
{
    bool was_blocked = link->is_blocked;
    if (link->conn == NULL)
        return true;
    if (!take_answers(link, &(struct flight){0}, WHAT_HAS_COME))
        return !link->is_blocked;
    if (was_blocked) /* Answers to an earlier flight may still come, and must not be taken for the next's. */
        link_drop(link);
    return true;
}

static bool deliver(struct destination *destination, struct delivery *deliveries, size_t count,
                    int64_t deadline_ms, struct fault *trouble)
{
    struct publisher *publisher = (struct publisher *)destination;
    struct link *link = &publisher->link;
    for (size_t i = 0; i < count; i++)
        deliveries[i].fate = DELIVERY_UNKNOWN;
    if (link_is_inherited(link))
        return fault_set(trouble, FAULT_PERMANENT,
                         "this was opened before fork(); open another in the child");
    if (count == 0)
        return true;
    link_begin(link, deadline_ms);
    bool ok = catch_up(link) && check_exchanges(publisher, deliveries, count) &&
              (fly(publisher, deliveries, count) ||
               (link->refusal != 0 && fly_singly(publisher, deliveries, count)));
    link_end(link);
    if (!ok)
        *trouble = link->trouble;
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

troth_result amqp_destination_create(const char *url, struct destination **out, troth_error *err)
{
    struct publisher *publisher = calloc(1, sizeof *publisher);
    *out = NULL;
    if (publisher == NULL)
        return error_no_memory(err);
    publisher->destination = (struct destination){.deliver = deliver, .idle = idle, .destroy = destroy};
    troth_result result = link_init(&publisher->link, url, err);
    if (result == TROTH_OK)
        *out = &publisher->destination;
    else
        destroy(&publisher->destination);
    return result;
}
