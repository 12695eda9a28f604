#include "patterns/amqp/properties.h"

#include "patterns/inbox/letter.h"

enum { FRAME_OVERHEAD = 20, MOST_OWN_HEADERS = 3 };

bool properties_find_text(const amqp_basic_properties_t *properties, const char *name, amqp_bytes_t *text)
{
    for (int i = 0; (properties->_flags & AMQP_BASIC_HEADERS_FLAG) && i < properties->headers.num_entries;
         i++) {
        const amqp_table_entry_t *header = &properties->headers.entries[i];
        if (header->value.kind == AMQP_FIELD_KIND_UTF8 && bytes_equal(header->key, name)) {
            *text = header->value.value.bytes;
            return true;
        }
    }
    return false;
}

static void add_header(amqp_basic_properties_t *to, const char *name, amqp_field_value_t value)
{
    amqp_table_t *headers = &to->headers;
    int at = 0;
    while (at < headers->num_entries && !bytes_equal(headers->entries[at].key, name))
        at++;
    headers->entries[at] = (amqp_table_entry_t){bytes_of(name), value};
    headers->num_entries += at == headers->num_entries;
    to->_flags |= AMQP_BASIC_HEADERS_FLAG;
}

/* Also leaves room for the headers that move_to_headers() or add_order() adds. */
static bool add_headers(amqp_basic_properties_t *to, const troth_message *message, amqp_pool_t *pool)
{
    size_t count = to->_flags & AMQP_BASIC_HEADERS_FLAG ? (size_t)to->headers.num_entries : 0;
    amqp_table_entry_t *entries =
        amqp_pool_alloc(pool, (count + message->header_count + MOST_OWN_HEADERS) * sizeof *entries);
    if (entries == NULL)
        return false;
    if (count > 0)
        memcpy(entries, to->headers.entries, count * sizeof *entries);
    to->headers = (amqp_table_t){(int)count, entries};
    for (size_t i = 0; i < message->header_count; i++)
        add_header(to, message->headers[i].name, text_field(bytes_of(message->headers[i].value)));
    return true;
}

static bool fits(amqp_basic_properties_t *properties, int frame_size, struct fault *why)
{
    amqp_bytes_t room = amqp_bytes_malloc((size_t)(frame_size - FRAME_OVERHEAD));
    if (room.bytes == NULL)
        return fault_no_memory(why);
    int size = amqp_encode_properties(AMQP_BASIC_CLASS, properties, room);
    amqp_bytes_free(room);
    return size >= 0 ||
           fault_set(why, FAULT_PERMANENT,
                     "its headers do not fit in a frame of %d bytes; raise the broker's frame_max",
                     frame_size);
}

/* A dead letter must not expire, be refused for naming another user, or be too old when it is sent back. */
#define MOVED_FLAGS (AMQP_BASIC_EXPIRATION_FLAG | AMQP_BASIC_USER_ID_FLAG | AMQP_BASIC_TIMESTAMP_FLAG)

static void move_to_headers(amqp_basic_properties_t *to, const amqp_basic_properties_t *original)
{
    if (original->_flags & AMQP_BASIC_EXPIRATION_FLAG)
        add_header(to, DEAD_HEADER "expiration", text_field(original->expiration));
    if (original->_flags & AMQP_BASIC_USER_ID_FLAG)
        add_header(to, DEAD_HEADER "user-id", text_field(original->user_id));
    if (original->_flags & AMQP_BASIC_TIMESTAMP_FLAG)
        add_header(to, DEAD_HEADER "timestamp",
                   (amqp_field_value_t){.kind = AMQP_FIELD_KIND_TIMESTAMP, .value.u64 = original->timestamp});
}

static bool make_from_original(amqp_basic_properties_t *out, const struct delivery *delivery, int frame_size,
                               amqp_pool_t *pool, struct fault *why)
{
    void *original;
    if (amqp_decode_properties(AMQP_BASIC_CLASS, pool, bytes_at(delivery->original, delivery->original_size),
                               &original) != AMQP_STATUS_OK)
        return fault_set(why, FAULT_PERMANENT, "its stored properties cannot be read");
    amqp_basic_properties_t plain = *(amqp_basic_properties_t *)original;
    amqp_flags_t flags = plain._flags;
    plain._flags = (flags & ~(amqp_flags_t)MOVED_FLAGS) | AMQP_BASIC_DELIVERY_MODE_FLAG;
    plain._flags |= delivery->keeps_timestamp ? flags & AMQP_BASIC_TIMESTAMP_FLAG : 0U;
    plain.delivery_mode = AMQP_DELIVERY_PERSISTENT;
    *out = plain;
    if (!add_headers(out, &delivery->message, pool))
        return fault_no_memory(why);
    move_to_headers(out, original);
    if (fits(out, frame_size, why))
        return true;
    *out = plain; /* Leave our headers out, so that the original ones still fit. */
    return fits(out, frame_size, why);
}

static void add_order(amqp_basic_properties_t *to, const struct delivery *delivery)
{
    const troth_message *message = &delivery->message;
    add_header(to, KEY_HEADER, text_field(bytes_of(message->ordering_key)));
    add_header(to, SEQUENCE_HEADER,
               (amqp_field_value_t){.kind = AMQP_FIELD_KIND_I64, .value.i64 = (int64_t)message->sequence});
    add_header(to, OUTBOX_HEADER, text_field(bytes_of(delivery->outbox)));
}

bool properties_make(amqp_basic_properties_t *out, const struct delivery *delivery, int frame_size,
                     amqp_pool_t *pool, struct fault *why)
{
    const troth_message *message = &delivery->message;
    if (delivery->original != NULL)
        return make_from_original(out, delivery, frame_size, pool, why);
    *out = (amqp_basic_properties_t){._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
                                     .delivery_mode = AMQP_DELIVERY_PERSISTENT,
                                     .message_id = bytes_of(message->id),
                                     .content_type = bytes_of(message->content_type),
                                     .timestamp = (uint64_t)delivery->sent_s};
    out->_flags |= out->message_id.len > 0 ? AMQP_BASIC_MESSAGE_ID_FLAG : 0U;
    out->_flags |= out->content_type.len > 0 ? AMQP_BASIC_CONTENT_TYPE_FLAG : 0U;
    out->_flags |= out->timestamp > 0 ? AMQP_BASIC_TIMESTAMP_FLAG : 0U;
    bool has_key = or_empty(message->ordering_key)[0] != '\0';
    if (message->header_count == 0 && !has_key) /* The smallest frame has room for the rest. */
        return true;
    if (!add_headers(out, message, pool))
        return fault_no_memory(why);
    if (has_key)
        add_order(out, delivery);
    return fits(out, frame_size, why);
}
