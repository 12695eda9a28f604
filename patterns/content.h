/*
 * content.h - a message's limits, and the stored form of what only its destination reads: the content type,
 * each header's name and value, and an empty name, each followed by a NUL; then the body.
 */
#ifndef TROTH_PATTERNS_CONTENT_H
#define TROTH_PATTERNS_CONTENT_H

#include "patterns/api.h"
#include "xa/base/buffer.h"

enum { LONGEST_STRING = 255 }; /* What AMQP calls a short string: a name, a key or an id. */

troth_result message_check(const troth_message *message, troth_error *err);

void content_pack(struct buffer *out, const troth_message *message);
/* For packing piece by piece: add one string, up to any NUL in it. */
void content_add_text(struct buffer *out, const char *text, size_t size);
const char *content_take_text(struct reader *in);

/* Point the message into `content`, with its array in `headers`. False if it is malformed. */
bool content_unpack(const char *content, size_t size, troth_message *message, struct buffer *headers);

static inline const char *or_empty(const char *text)
{
    return text == NULL ? "" : text;
}

#endif
