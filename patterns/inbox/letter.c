#include "patterns/inbox/letter.h"

#include "tm/base/error.h"
#include "xa/base/macros.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

bool letter_unpack(struct letter *letter)
{
    struct reader in = {.at = letter->packed.data, .left = letter->packed.size};
    troth_message *message = &letter->message;
    if (letter->packed.failed || in.left == 0)
        return false;
    *message = (troth_message){.id = letter->id};
    message->exchange = content_take_text(&in);
    message->routing_key = content_take_text(&in);
    letter->properties_size = reader_number(&in, 4);
    letter->properties = reader_take(&in, letter->properties_size);
    return !in.failed && content_unpack(in.at, in.left, message, &letter->headers);
}

troth_result letter_load(struct letter *letter, const char *packed, size_t size, troth_error *err)
{
    buffer_add(&letter->packed, packed, size);
    if (letter_unpack(letter))
        return TROTH_OK;
    return error_set(err, TROTH_ERESOURCE, "message %s in troth_inbox is damaged, or memory ran out",
                     letter->id);
}

void letter_release(struct letter *letter)
{
    buffer_release(&letter->packed);
    buffer_release(&letter->headers);
}

/* Tracing and the broker add these on the way. Release 1.0 stored the relay's among the others. */
static bool is_incidental(const char *header)
{
    static const char *const prefixes[] = {"traceparent",      "tracestate",       "timestamp_in_ms",
                                           "x-acquired-count", "x-delivery-count", "x-first-death-",
                                           "x-last-death-",    "x-routed-by",      "x-stream-offset",
                                           KEY_HEADER,         SEQUENCE_HEADER,    OUTBOX_HEADER};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(header, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(or_empty(text), strlen(or_empty(text)) + 1, seed);
}

/* The headers are summed, because the broker does not keep their order. */
struct digest letter_digest(const struct letter *letter)
{
    const troth_message *message = &letter->message;
    uint64_t seed = 0;
    for (size_t i = 0; i < message->header_count; i++) {
        if (!is_incidental(message->headers[i].name))
            seed += hash_text(message->headers[i].value, hash_text(message->headers[i].name, 0));
    }
    seed =
        hash_text(message->content_type, hash_text(message->routing_key, hash_text(message->exchange, seed)));
    XXH128_canonical_t canonical;
    struct digest digest;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits_withSeed(message->body, message->size, seed));
    memcpy(digest.bytes, canonical.digest, sizeof digest.bytes);
    return digest;
}

void letter_rename(struct letter *letter)
{
    const troth_message *message = &letter->message;
    uint64_t seed = hash_text(letter->id, hash_text(letter->key, message->sequence));
    (void)snprintf(letter->id, sizeof letter->id, "troth-%016" PRIx64,
                   (uint64_t)XXH3_64bits_withSeed(message->body, message->size, seed));
}
