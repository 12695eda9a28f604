/* troth/message.h - what the outbox sends and the inbox receives. <troth/patterns.h> includes this. */
#include <troth/patterns.h> /* Outside the guard: it includes headers that need this one first. */

#ifndef TROTH_MESSAGE_H
#define TROTH_MESSAGE_H

#ifdef __cplusplus
extern "C" {
#endif

#define TROTH_MAX_BODY (4 << 20) /* Bytes. */
#define TROTH_MAX_HEADERS 64     /* Together at most TROTH_MAX_HEADER_BYTES. */
#define TROTH_MAX_HEADER_BYTES 16384

typedef struct troth_header {
    const char *name;
    const char *value;
} troth_header;

/** Each string but a header's value is at most 255 bytes, and may be NULL. Zero is every field's default. */
typedef struct troth_message {
    unsigned version; /**< Leave 0. It lets later releases add fields. */
    const char *exchange;
    const char *routing_key;
    const troth_header *headers;
    size_t header_count;
    const char *content_type;
    const void *body;
    size_t size;
    /** Messages with the same key are published, and handled by inboxes, in order and one at a time. */
    const char *ordering_key;
    int64_t delay_ms;
    const char *id; /**< An inbox recognises a copy by this. The outbox makes one if it is NULL. */
    /** For a handler: rises, with gaps, among one outbox's messages with this key, or is 0. A send ignores
     * it. */
    uint64_t sequence;
} troth_message;

#ifdef __cplusplus
}
#endif

#endif
