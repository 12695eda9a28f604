#include "xa/base/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 256 };

char *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->size) {
        buffer->failed = true;
        return NULL;
    }
    if (buffer->size + size >= buffer->capacity) {
        size_t capacity = GREATER(buffer->size + size + 1, GREATER(buffer->capacity * 2, FIRST_CAPACITY));
        char *data = realloc(buffer->data, capacity);
        if (data == NULL) {
            buffer->failed = true;
            return NULL;
        }
        buffer->data = data;
        buffer->capacity = capacity;
    }
    char *added = buffer->data + buffer->size;
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return added;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    char *added = buffer_extend(buffer, size);
    if (added != NULL && size > 0)
        memcpy(added, bytes, size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_add_hex(struct buffer *buffer, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *from = bytes;
    char *to = buffer_extend(buffer, size * 2);
    for (size_t i = 0; to != NULL && i < size; i++) {
        *to++ = digits[from[i] >> 4];
        *to++ = digits[from[i] & 15];
    }
}

void buffer_add_number(struct buffer *buffer, uint64_t value, size_t width)
{
    char *added = buffer_extend(buffer, width);
    if (added != NULL)
        number_store(added, value, width);
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
    char usual[512];
    va_list again;
    va_copy(again, args);
    size_t length = (size_t)vsnprintf(usual, sizeof usual, format, args);
    char *added = buffer_extend(buffer, length);
    if (added != NULL && length < sizeof usual)
        memcpy(added, usual, length);
    else if (added != NULL)
        (void)vsnprintf(added, length + 1, format, again);
    va_end(again);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
    if (buffer->data != NULL)
        buffer->data[0] = '\0';
}

void buffer_release(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

const char *reader_take(struct reader *reader, size_t size)
{
    if (reader->failed || size > reader->left) {
        reader->failed = true;
        return NULL;
    }
    const char *taken = reader->at;
    reader->at += size;
    reader->left -= size;
    return taken;
}

uint64_t reader_number(struct reader *reader, size_t width)
{
    const char *bytes = reader_take(reader, width);
    return bytes == NULL ? 0 : number_load(bytes, width);
}

void number_store(char *bytes, uint64_t value, size_t width)
{
    for (size_t i = 0; i < width; i++)
        bytes[i] = (char)(value >> (8 * i));
}

uint64_t number_load(const char *bytes, size_t width)
{
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value |= (uint64_t)(unsigned char)bytes[i] << (8 * i);
    return value;
}

size_t byte_order_mark_size(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}
