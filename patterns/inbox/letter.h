/*
 * letter.h - a received message, packed as troth_inbox keeps it between attempts: its exchange, routing key
 * and content type, then each header's name and value, then an empty name, each ending in a NUL; then its
 * body.
 */
#ifndef TROTH_PATTERNS_INBOX_LETTER_H
#define TROTH_PATTERNS_INBOX_LETTER_H

#include "patterns/api.h"
#include "xa/base/buffer.h"

enum { LONGEST_NAME = 255 };

struct letter {
    char id[LONGEST_NAME + 1];
    struct buffer packed;
    /* From letter_unpack(), and pointing into the above. */
    troth_message message;
    troth_header headers[TROTH_MAX_HEADERS];
};

/* Add one of its strings, up to any NUL in it. */
void letter_add_text(struct letter *letter, const char *text, size_t size);
void letter_unpack(struct letter *letter);

#endif
