/*
 * letter.h - a received message, packed as troth_inbox keeps it between attempts:
 *
 *   exchange NUL  routing-key NUL  size(4) properties  content
 *
 * The properties are AMQP's own encoding of them, kept for a dead letter. patterns/content.h has the rest.
 */
#ifndef TROTH_PATTERNS_INBOX_LETTER_H
#define TROTH_PATTERNS_INBOX_LETTER_H

#include "patterns/content.h"

/* Starts the names of the headers that a dead letter gains. A handler is not shown them. */
#define DEAD_HEADER "troth-dead-"

/* The headers that a relay adds to a message with an ordering key. A handler is not shown them either. */
#define KEY_HEADER "troth-ordering-key"
#define SEQUENCE_HEADER "troth-sequence"
#define OUTBOX_HEADER "troth-outbox"

struct letter {
    char id[LONGEST_STRING + 1];
    struct buffer packed;
    /* From letter_unpack(), and pointing into the above. */
    troth_message message;
    struct buffer headers;
    const char *properties;
    size_t properties_size;
    /* From consumer_read_properties(), which also sets the message's ordering key and sequence. */
    uint64_t sent_s;              /* Its timestamp, or 0. */
    char key[LONGEST_STRING + 1]; /* "" if it has none. */
    uint64_t outbox_hash;         /* Only the sequences of one outbox can be compared. */
};

bool letter_unpack(struct letter *letter); /* False if it is malformed, or memory ran out. */
/* Copy and unpack the message of a row of troth_inbox. The id must be set. */
troth_result letter_load(struct letter *letter, const char *packed, size_t size, troth_error *err);
void letter_release(struct letter *letter);

/* Tells a copy of a message from another with its id. It is stored, so it must never change. */
struct digest {
    unsigned char bytes[16];
};

/* Of what a handler is shown, less the headers that differ between one sending and the next. */
struct digest letter_digest(const struct letter *letter);

/* Give it an id that no other message has, and that each of its copies would get too. */
void letter_rename(struct letter *letter);

#endif
