#include "patterns/content.h"

#include "tm/base/error.h"

#include <string.h>

static troth_result check_headers(const troth_message *message, troth_error *err)
{
    size_t size = 0;
    if (message->header_count > TROTH_MAX_HEADERS || (message->headers == NULL && message->header_count > 0))
        return error_set(err, TROTH_EUSAGE,
                         "a message has at most %d headers, and `headers` must point to them",
                         TROTH_MAX_HEADERS);
    for (size_t i = 0; i < message->header_count; i++) {
        size_t name_size = strlen(or_empty(message->headers[i].name));
        if (name_size == 0 || name_size > LONGEST_STRING)
            return error_set(err, TROTH_EUSAGE, "header %zu needs a name of 1 to %d bytes", i,
                             LONGEST_STRING);
        size += name_size + strlen(or_empty(message->headers[i].value));
    }
    if (size > TROTH_MAX_HEADER_BYTES)
        return error_set(err, TROTH_EUSAGE,
                         "the headers have %zu bytes, over the limit of %d; move some to the body", size,
                         TROTH_MAX_HEADER_BYTES);
    return TROTH_OK;
}

troth_result message_check(const troth_message *message, troth_error *err)
{
    if (message == NULL || message->version != 0)
        return error_set(err, TROTH_EUSAGE,
                         "the message is NULL, or its `version` is not 0; start from a zeroed one");
    const char *const strings[][2] = {{"exchange", message->exchange},
                                      {"routing key", message->routing_key},
                                      {"content type", message->content_type},
                                      {"ordering key", message->ordering_key},
                                      {"id", message->id}};
    for (size_t i = 0; i < COUNT_OF(strings); i++) {
        if (strlen(or_empty(strings[i][1])) > LONGEST_STRING)
            return error_set(err, TROTH_EUSAGE, "the message's %s is over %d bytes; shorten it",
                             strings[i][0], LONGEST_STRING);
    }
    if (message->id != NULL && message->id[0] == '\0')
        return error_set(err, TROTH_EUSAGE, "the message's id is empty; leave it NULL to have one made");
    if (message->size > TROTH_MAX_BODY)
        return error_set(err, TROTH_EUSAGE,
                         "the body has %zu bytes, over the limit of %d; send a reference to it",
                         message->size, TROTH_MAX_BODY);
    if (message->body == NULL && message->size > 0)
        return error_set(err, TROTH_EUSAGE, "the body is NULL, but its size is not 0");
    if (message->delay_ms < 0 || message->delay_ms > LONGEST_TIME_MS)
        return error_set(err, TROTH_EUSAGE,
                         "a message's delay must be from 0 to 3,650 days, in milliseconds");
    return check_headers(message, err);
}

void content_add_text(struct buffer *out, const char *text, size_t size)
{
    if (size > 0)
        buffer_add(out, text, strnlen(text, size));
    buffer_add(out, "", 1);
}

static void add_string(struct buffer *out, const char *text)
{
    content_add_text(out, text, strlen(or_empty(text)));
}

void content_pack(struct buffer *out, const troth_message *message)
{
    add_string(out, message->content_type);
    for (size_t i = 0; i < message->header_count; i++) {
        add_string(out, message->headers[i].name);
        add_string(out, message->headers[i].value);
    }
    add_string(out, "");
    if (message->size > 0)
        buffer_add(out, message->body, message->size);
}

const char *content_take_text(struct reader *in)
{
    return or_empty(reader_take(in, strnlen(in->at, in->left) + 1));
}

bool content_unpack(const char *content, size_t size, troth_message *message, struct buffer *headers)
{
    struct reader in = {content, size, false};
    const char *type = content_take_text(&in);
    message->content_type = type[0] == '\0' ? NULL : type;
    message->header_count = 0;
    buffer_clear(headers);
    for (const char *name; (name = content_take_text(&in))[0] != '\0'; message->header_count++)
        buffer_add(headers, &(troth_header){name, content_take_text(&in)}, sizeof(troth_header));
    message->headers = (const void *)headers->data;
    message->body = in.at;
    message->size = in.left;
    return !in.failed && !headers->failed && message->header_count <= TROTH_MAX_HEADERS;
}
