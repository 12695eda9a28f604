#include "patterns/amqp/consumer.h"

#include "tm/base/error.h"

#include <assert.h>
#include <inttypes.h>

enum { PREFETCH = 16, NUMBER_SIZE = 32 };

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

/* Hide the counts that a quorum queue adds to a redelivery, which could take the headers over their limit. */
static bool is_shown(amqp_bytes_t name)
{
    size_t size = strlen(DEAD_HEADER);
    if (bytes_equal(name, "x-delivery-count") || bytes_equal(name, "x-acquired-count"))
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

/* All but the body. */
static void pack(struct arrival *arrival, const amqp_basic_deliver_t *delivery,
                 const struct message_head *head)
{
    struct letter *letter = &arrival->letter;
    const amqp_basic_properties_t *has = head->properties;
    amqp_bytes_t id = head->id;
    letter_release(letter);
    *arrival = (struct arrival){.tag = delivery->delivery_tag, .is_redelivered = delivery->redelivered};
    if (id.len == 0 || has_nul(id))
        arrival->defect = "it has no message_id in text, by which a redelivery could be known";
    else
        memcpy(letter->id, id.bytes, LESSER(id.len, (size_t)LONGEST_STRING));
    if (head->body_size > TROTH_MAX_BODY)
        arrival->defect = "its body is over the limit";
    pack_text(arrival, delivery->exchange);
    pack_text(arrival, delivery->routing_key);
    buffer_add_number(&letter->packed, head->encoded.len, 4);
    buffer_add(&letter->packed, head->encoded.bytes, head->encoded.len);
    pack_text(arrival, has->_flags & AMQP_BASIC_CONTENT_TYPE_FLAG ? has->content_type : amqp_empty_bytes);
    if (has->_flags & AMQP_BASIC_HEADERS_FLAG)
        pack_headers(arrival, &has->headers);
    pack_text(arrival, amqp_empty_bytes);
}

static bool take_delivery(struct link *link, const amqp_basic_deliver_t *delivery, struct arrival *arrival)
{
    struct message_head head;
    if (!link_read_head(link, &head))
        return false;
    pack(arrival, delivery, &head);
    return arrival->is_unacknowledged = link_read_body(link, head.body_size, &arrival->letter.packed) &&
                                        (letter_unpack(&arrival->letter) || fault_no_memory(&link->fault));
}

static bool limit_prefetch(struct link *link)
{
    amqp_basic_qos(link->conn, LINK_CHANNEL, 0, PREFETCH, false);
    return link_check_call(link);
}

static bool subscribe(struct link *link, const char *queue)
{
    if (!link_open(link) || !limit_prefetch(link))
        return false;
    amqp_basic_consume(link->conn, LINK_CHANNEL, bytes_of(queue), amqp_empty_bytes, false, false, false,
                       amqp_empty_table);
    return link_check_call(link);
}

troth_result consumer_receive(struct link *link, const char *queue, int64_t until_ms, struct arrival *arrival,
                              troth_error *err)
{
    assert(!arrival->is_unacknowledged);
    amqp_method_t method = {0};
    int64_t now_ms = os_now_ms();
    link_begin(link, GREATER(until_ms, now_ms) + BROKER_TIMEOUT_MS);
    bool ok = (link->has_channel || subscribe(link, queue)) && link_next(link, until_ms, &method);
    if (ok && method.id == AMQP_BASIC_DELIVER_METHOD)
        ok = take_delivery(link, method.decoded, arrival);
    else if (ok && method.id == AMQP_BASIC_CANCEL_METHOD)
        ok = fault_set(&link->fault, FAULT_TRANSIENT, "queue \"%s\" was deleted, or its node went down",
                       queue);
    link_end(link);
    if (ok)
        return TROTH_OK;
    link_drop(link);
    return error_from_fault(err, TROTH_ERESOURCE, NULL, &link->fault);
}

void consumer_acknowledge(struct link *link, struct arrival *arrival, enum ack_manner manner)
{
    if (!arrival->is_unacknowledged)
        return;
    link_begin(link, os_now_ms() + BROKER_TIMEOUT_MS);
    /* An acknowledgement has no reply, so wait for the reply to a harmless method that follows it. */
    if (link_check(link, amqp_basic_ack(link->conn, LINK_CHANNEL, arrival->tag, false)) &&
        manner == ACK_AND_WAIT && !limit_prefetch(link))
        link_drop(link);
    link_end(link);
    arrival->is_unacknowledged = false;
}

uint64_t consumer_sent_s(const struct letter *letter)
{
    amqp_pool_t pool;
    void *decoded;
    uint64_t sent_s = 0;
    init_amqp_pool(&pool, POOL_PAGE_BYTES);
    if (amqp_decode_properties(AMQP_BASIC_CLASS, &pool, bytes_at(letter->properties, letter->properties_size),
                               &decoded) == AMQP_STATUS_OK) {
        const amqp_basic_properties_t *properties = decoded;
        sent_s = properties->_flags & AMQP_BASIC_TIMESTAMP_FLAG ? properties->timestamp : 0;
    }
    empty_amqp_pool(&pool);
    return sent_s;
}
