/*
 * content.h - a message's limits, and the stored form of what only its destination reads: the content type,
 * each header's name and value, and an empty name, each followed by a NUL; then the body.
 */
#ifndef TROTH_PATTERNS_OUTBOX_CONTENT_H
#define TROTH_PATTERNS_OUTBOX_CONTENT_H

#include "patterns/api.h"
#include "xa/base/buffer.h"

troth_result message_check(const troth_message *message, troth_error *err);

void content_pack(struct buffer *out, const troth_message *message);

/* Point the message into `content`, adding its headers to the array in `headers`. False if it is malformed.
 */
bool content_unpack(const char *content, size_t size, troth_message *message, struct buffer *headers);

static inline const char *or_empty(const char *text)
{
    return text == NULL ? "" : text;
}

#endif
