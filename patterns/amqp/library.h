/* library.h - rabbitmq-c's headers, and helpers for its types. */
#ifndef TROTH_PATTERNS_AMQP_LIBRARY_H
#define TROTH_PATTERNS_AMQP_LIBRARY_H

#include <stdbool.h>
#include <string.h>

/* Since 0.12 they are in a folder, and the old names give a warning. */
#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/ssl_socket.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#endif

enum { POOL_PAGE_BYTES = 4096 };

static inline amqp_bytes_t bytes_of(const char *text)
{
    return amqp_cstring_bytes(text == NULL ? "" : text);
}

static inline amqp_bytes_t bytes_at(const void *bytes, size_t size)
{
    union { /* rabbitmq-c only reads them, but does not say so. */
        const void *given;
        void *taken;
    } same = {bytes};
    return (amqp_bytes_t){size, same.taken};
}

static inline bool bytes_equal(amqp_bytes_t bytes, const char *text)
{
    amqp_bytes_t other = bytes_of(text);
    return bytes.len == other.len && (bytes.len == 0 || memcmp(bytes.bytes, other.bytes, bytes.len) == 0);
}

static inline amqp_field_value_t text_field(amqp_bytes_t text)
{
    return (amqp_field_value_t){.kind = AMQP_FIELD_KIND_UTF8, .value = {.bytes = text}};
}

#endif
