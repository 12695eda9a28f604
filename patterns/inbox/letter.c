#include "patterns/inbox/letter.h"

#include <string.h>

void letter_add_text(struct letter *letter, const char *text, size_t size)
{
    if (size > 0)
        buffer_add(&letter->packed, text, strnlen(text, size));
    buffer_add(&letter->packed, "", 1);
}

static const char *take_text(struct reader *reader)
{
    const char *text = reader->left == 0 ? NULL : reader_take(reader, strnlen(reader->at, reader->left) + 1);
    return text == NULL ? "" : text;
}

void letter_unpack(struct letter *letter)
{
    struct reader reader = {.at = letter->packed.data, .left = letter->packed.size};
    troth_message *message = &letter->message;
    *message = (troth_message){.id = letter->id, .headers = letter->headers};
    message->exchange = take_text(&reader);
    message->routing_key = take_text(&reader);
    const char *type = take_text(&reader);
    message->content_type = *type == '\0' ? NULL : type;
    for (const char *name; *(name = take_text(&reader)) != '\0' && message->header_count < TROTH_MAX_HEADERS;)
        letter->headers[message->header_count++] = (troth_header){name, take_text(&reader)};
    message->body = reader.at;
    message->size = reader.left;
}
