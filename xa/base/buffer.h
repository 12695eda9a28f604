/*
 * buffer.h - growable bytes, and a bounds-checked reader for them.
 *
 * Both remember a failure, so a run of calls is checked once, at its end.
 */
#ifndef TROTH_BASE_BUFFER_H
#define TROTH_BASE_BUFFER_H

#include "xa/base/macros.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct buffer {
    char *data; /* Followed by a NUL once anything was added. */
    size_t size;
    size_t capacity;
    bool failed;
};

/* Add `size` unset bytes and return them, or NULL. */
char *buffer_extend(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_hex(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_number(struct buffer *buffer, uint64_t value, size_t width);
PRINTF_LIKE(2, 0) void buffer_vprintf(struct buffer *buffer, const char *format, va_list args);
PRINTF_LIKE(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
void buffer_clear(struct buffer *buffer);
void buffer_release(struct buffer *buffer);

struct reader {
    const char *at;
    size_t left;
    bool failed;
};

const char *reader_take(struct reader *reader, size_t size);
uint64_t reader_number(struct reader *reader, size_t width);

/* Numbers in every stored format are little-endian, `width` bytes wide. */
void number_store(char *bytes, uint64_t value, size_t width);
uint64_t number_load(const char *bytes, size_t width);

/* Of the mark that some editors put at the start of a UTF-8 file, or 0. */
size_t byte_order_mark_size(const char *text);

#endif
