#include "patterns/amqp/consumer.h"

#include "patterns/amqp/properties.h"
#include "tm/base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

enum { NUMBER_SIZE = 32 };

#define LOCK_SUFFIX ".troth-reader"

static bool has_nul(amqp_bytes_t bytes)
{
    return bytes.len > 0 && memchr(bytes.bytes, '\0', bytes.len) != NULL;
}

/* False for what has no plain text: a table, an array, a fraction or binary data. */
static bool text_of(const amqp_field_value_t *field, char digits[NUMBER_SIZE], amqp_bytes_t *text)
{
    int64_t number;
    /* clang-format off */
    switch (field->kind) {
    case AMQP_FIELD_KIND_UTF8:
    case AMQP_FIELD_KIND_BYTES:   *text = field->value.bytes; return !has_nul(*text);
    case AMQP_FIELD_KIND_BOOLEAN: *text = bytes_of(field->value.boolean ? "true" : "false"); return true;
    case AMQP_FIELD_KIND_I8:      number = (int64_t)field->value.i8; break;
    case AMQP_FIELD_KIND_U8:      number = field->value.u8; break;
    case AMQP_FIELD_KIND_I16:     number = field->value.i16; break;
    case AMQP_FIELD_KIND_U16:     number = field->value.u16; break;
    case AMQP_FIELD_KIND_I32:     number = field->value.i32; break;
    case AMQP_FIELD_KIND_U32:     number = field->value.u32; break;
    case AMQP_FIELD_KIND_TIMESTAMP:
    case AMQP_FIELD_KIND_I64:     number = field->value.i64; break;
    default:                      return false;
    }
    /* clang-format on */
    line_format(digits, NUMBER_SIZE, "%" PRId64, number);
    *text = bytes_of(digits);
    return true;
}

/* Hide what the relay and a quorum queue add, which could take the headers over their limit. */
static bool is_shown(amqp_bytes_t name)
{
    size_t size = strlen(DEAD_HEADER);
    if (bytes_equal(name, "x-delivery-count") || bytes_equal(name, "x-acquired-count") ||
        bytes_equal(name, KEY_HEADER) || bytes_equal(name, SEQUENCE_HEADER) ||
        bytes_equal(name, OUTBOX_HEADER))
        return false;
    return name.len > 0 && !has_nul(name) && (name.len < size || memcmp(name.bytes, DEAD_HEADER, size) != 0);
}

static void pack_text(struct arrival *arrival, amqp_bytes_t text)
{
    content_add_text(&arrival->letter.packed, text.bytes, text.len);
}

static void pack_headers(struct arrival *arrival, const amqp_table_t *headers)
{
    size_t count = 0;
    size_t size = 0;
    for (int i = 0; i < headers->num_entries; i++) {
        char digits[NUMBER_SIZE];
        amqp_bytes_t name = headers->entries[i].key;
        amqp_bytes_t value;
        if (!is_shown(name) || !text_of(&headers->entries[i].value, digits, &value))
            continue;
        if (++count > TROTH_MAX_HEADERS || (size += name.len + value.len) > TROTH_MAX_HEADER_BYTES) {
            arrival->defect = "its headers are over the limit";
            return;
        }
        pack_text(arrival, name);
        pack_text(arrival, value);
    }
}

/* A message that send_back() published came through the default exchange, with its first route in headers. */
static void pack_route(struct arrival *arrival, const amqp_basic_deliver_t *delivery,
                       const amqp_basic_properties_t *properties)
{
    amqp_bytes_t exchange = delivery->exchange;
    amqp_bytes_t routing_key = delivery->routing_key;
    if (exchange.len == 0 && properties_find_text(properties, DEAD_HEADER "routing-key", &routing_key))
        (void)properties_find_text(properties, DEAD_HEADER "exchange", &exchange);
    pack_text(arrival, bytes_at(exchange.bytes, LESSER(exchange.len, (size_t)LONGEST_STRING)));
    pack_text(arrival, bytes_at(routing_key.bytes, LESSER(routing_key.len, (size_t)LONGEST_STRING)));
}

/* All but the body. */
static void pack(struct arrival *arrival, const amqp_basic_deliver_t *delivery,
                 const struct message_head *head)
{
    struct letter *letter = &arrival->letter;
    const amqp_basic_properties_t *has = head->properties;
    amqp_bytes_t id = head->id;
    *arrival = (struct arrival){.tag = delivery->delivery_tag, .is_redelivered = delivery->redelivered};
    if (id.len == 0 || has_nul(id))
        arrival->defect = "it has no message_id in text, by which a redelivery could be known";
    else
        memcpy(letter->id, id.bytes, LESSER(id.len, (size_t)LONGEST_STRING));
    if (head->body_size > TROTH_MAX_BODY)
        arrival->defect = "its body is over the limit";
    pack_route(arrival, delivery, has);
    buffer_add_number(&letter->packed, head->encoded.len, 4);
    buffer_add(&letter->packed, head->encoded.bytes, head->encoded.len);
    pack_text(arrival, has->_flags & AMQP_BASIC_CONTENT_TYPE_FLAG ? has->content_type : amqp_empty_bytes);
    if (has->_flags & AMQP_BASIC_HEADERS_FLAG)
        pack_headers(arrival, &has->headers);
    pack_text(arrival, amqp_empty_bytes);
}

static void read_order(struct letter *letter, const amqp_table_entry_t *header)
{
    char digits[NUMBER_SIZE];
    amqp_bytes_t value;
    if (!text_of(&header->value, digits, &value) || value.len == 0)
        return;
    if (bytes_equal(header->key, KEY_HEADER)) {
        (void)snprintf(letter->key, sizeof letter->key, "%.*s", (int)value.len, (const char *)value.bytes);
        letter->message.ordering_key = letter->key;
    } else if (bytes_equal(header->key, SEQUENCE_HEADER)) {
        char number[NUMBER_SIZE];
        line_format(number, sizeof number, "%.*s", (int)value.len, (const char *)value.bytes);
        letter->message.sequence = strtoull(number, NULL, 10);
    } else if (bytes_equal(header->key, OUTBOX_HEADER)) {
        letter->outbox_hash = XXH3_64bits(value.bytes, value.len);
    }
}

troth_result consumer_read_properties(struct letter *letter, troth_error *err)
{
    amqp_pool_t pool;
    void *decoded;
    init_amqp_pool(&pool, POOL_PAGE_BYTES);
    int status = amqp_decode_properties(AMQP_BASIC_CLASS, &pool,
                                        bytes_at(letter->properties, letter->properties_size), &decoded);
    if (status == AMQP_STATUS_OK) {
        const amqp_basic_properties_t *has = decoded;
        letter->sent_s = has->_flags & AMQP_BASIC_TIMESTAMP_FLAG ? has->timestamp : 0;
        for (int i = 0; has->_flags & AMQP_BASIC_HEADERS_FLAG && i < has->headers.num_entries; i++)
            read_order(letter, &has->headers.entries[i]);
    }
    empty_amqp_pool(&pool);
    return status == AMQP_STATUS_NO_MEMORY ? error_no_memory(err) : TROTH_OK;
}

static bool read_arrival(struct link *link, const amqp_basic_deliver_t *delivery, struct arrival *arrival)
{
    struct message_head head;
    if (!link_read_head(link, &head))
        return false;
    pack(arrival, delivery, &head);
    return link_read_body(link, head.body_size, &arrival->letter.packed) &&
           ((letter_unpack(&arrival->letter) &&
             consumer_read_properties(&arrival->letter, NULL) == TROTH_OK) ||
            fault_no_memory(&link->fault));
}

static bool take_delivery(struct link *link, const amqp_basic_deliver_t *delivery, struct arrivals *arrivals)
{
    struct arrival *arrival = calloc(1, sizeof *arrival);
    if (arrival == NULL)
        return fault_no_memory(&link->fault);
    if (!read_arrival(link, delivery, arrival)) {
        arrival_free(arrival);
        return false;
    }
    arrivals_add(arrivals, arrival);
    return true;
}

static bool begin_call(struct link *link, int64_t until_ms)
{
    int64_t now_ms = os_now_ms();
    link_begin(link, GREATER(until_ms, now_ms) + BROKER_TIMEOUT_MS);
    return link_open(link);
}

static troth_result end_call(struct link *link, bool ok, troth_error *err)
{
    link_end(link);
    if (ok)
        return TROTH_OK;
    link_drop(link);
    return error_from_fault(err, TROTH_ERESOURCE, NULL, &link->fault);
}

/* The broker gives the same refusal for a queue that it has and whose node is down. */
static troth_result end_call_on(struct link *link, const char *queue, bool ok, troth_error *err)
{
    if (!ok && link->refusal == AMQP_NOT_FOUND) {
        struct fault refusal = link->fault;
        fault_set(&link->fault, refusal.kind,
                  "queue \"%s\" is missing, or its node is down; check its name, and create it with "
                  "troth_inbox_declare() (%s)",
                  queue, refusal.text);
    }
    return end_call(link, ok, err);
}

/* It applies to later subscriptions only. */
static bool limit_prefetch(struct link *link, uint16_t prefetch)
{
    amqp_basic_qos(link->conn, LINK_CHANNEL, 0, prefetch, false);
    return link_check_call(link);
}

troth_result consumer_subscribe(struct link *link, const char *queue, uint16_t prefetch, troth_error *err)
{
    if (!begin_call(link, 0) || !limit_prefetch(link, prefetch))
        return end_call(link, false, err);
    amqp_basic_consume(link->conn, LINK_CHANNEL, bytes_of(queue), amqp_empty_bytes, false, false, false,
                       amqp_empty_table);
    return end_call_on(link, queue, link_check_call(link), err);
}

troth_result consumer_receive(struct link *link, const char *queue, int64_t until_ms,
                              struct arrivals *arrivals, troth_error *err)
{
    amqp_method_t method = {0};
    bool ok = begin_call(link, until_ms) && link_next(link, until_ms, &method);
    if (ok && method.id == AMQP_BASIC_DELIVER_METHOD)
        ok = take_delivery(link, method.decoded, arrivals);
    else if (ok && method.id == AMQP_BASIC_CANCEL_METHOD)
        ok = fault_set(&link->fault, FAULT_TRANSIENT, "queue \"%s\" was deleted, or its node went down",
                       queue);
    return end_call(link, ok, err);
}

/* A quorum queue with a single active consumer refuses this, as though it were locked. */
troth_result consumer_get(struct link *link, const char *queue, struct arrivals *arrivals, troth_error *err)
{
    if (!begin_call(link, 0))
        return end_call(link, false, err);
    amqp_rpc_reply_t reply = amqp_basic_get(link->conn, LINK_CHANNEL, bytes_of(queue), false);
    if (!link_check_call(link))
        return end_call_on(link, queue, link->refusal == AMQP_RESOURCE_LOCKED && link_open(link), err);
    if (reply.reply.id != AMQP_BASIC_GET_OK_METHOD)
        return end_call(link, true, err);
    const amqp_basic_get_ok_t *got = reply.reply.decoded;
    amqp_basic_deliver_t delivery = {.delivery_tag = got->delivery_tag,
                                     .redelivered = got->redelivered,
                                     .exchange = got->exchange,
                                     .routing_key = got->routing_key};
    return end_call(link, take_delivery(link, &delivery, arrivals), err);
}

void consumer_acknowledge(struct link *link, struct arrival *arrival, enum ack_manner manner)
{
    uint64_t tag = arrival->tag;
    arrival->tag = 0;
    if (tag == 0 || !link->has_channel)
        return;
    link_begin(link, os_now_ms() + BROKER_TIMEOUT_MS);
    /* An acknowledgement has no reply, so wait for the reply to a harmless method that follows it. */
    if (link_check(link, amqp_basic_ack(link->conn, LINK_CHANNEL, tag, false)) && manner == ACK_AND_WAIT &&
        !limit_prefetch(link, 1))
        link_drop(link);
    link_end(link);
}

troth_result consumer_count(struct link *link, const char *queue, struct queue_counts *counts,
                            troth_error *err)
{
    *counts = (struct queue_counts){0};
    if (!begin_call(link, 0))
        return end_call(link, false, err);
    const amqp_queue_declare_ok_t *found = amqp_queue_declare(link->conn, LINK_CHANNEL, bytes_of(queue), true,
                                                              false, false, false, amqp_empty_table);
    if (found != NULL)
        *counts = (struct queue_counts){found->message_count, found->consumer_count};
    return end_call_on(link, queue, link_check_call(link), err);
}

/* It starts with the queue's name if there is room, since permissions are often given by a prefix. */
static amqp_bytes_t name_lock(char name[LONGEST_STRING + 1], const char *queue)
{
    if (snprintf(name, LONGEST_STRING + 1, "%s" LOCK_SUFFIX, queue) > LONGEST_STRING)
        line_format(name, LONGEST_STRING + 1, "%016" PRIx64 LOCK_SUFFIX,
                    (uint64_t)XXH3_64bits(queue, strlen(queue)));
    return bytes_of(name);
}

troth_result consumer_lock(struct link *link, const char *queue, enum lock_state *state, troth_error *err)
{
    char name[LONGEST_STRING + 1];
    amqp_table_entry_t type = {bytes_of("x-queue-type"), text_field(bytes_of("classic"))};
    *state = LOCK_ELSEWHERE;
    if (!begin_call(link, 0))
        return end_call(link, false, err);
    amqp_queue_declare(link->conn, LINK_CHANNEL, name_lock(name, queue), false, false, true, false,
                       (amqp_table_t){1, &type});
    if (link_check_call(link))
        *state = LOCK_OURS;
    else if (link->refusal != 0 && link->refusal != AMQP_RESOURCE_LOCKED)
        *state = LOCK_REFUSED;
    else if (link->refusal == 0)
        return end_call(link, false, err);
    link_end(link);
    if (*state != LOCK_REFUSED)
        return TROTH_OK;
    return error_set(err, TROTH_ERESOURCE,
                     "to keep messages in order, let the broker's user configure the queue \"%s\" (%s)", name,
                     link->fault.text);
}

troth_result consumer_unlock(struct link *link, const char *queue, troth_error *err)
{
    char name[LONGEST_STRING + 1];
    if (!begin_call(link, 0))
        return end_call(link, false, err);
    amqp_queue_delete(link->conn, LINK_CHANNEL, name_lock(name, queue), false, false);
    return end_call(link, link_check_call(link), err);
}
