#include "cli/json.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local bool lost;

void json_add(json_t *array, json_t *value)
{
    lost |= json_array_append_new(array, value) != 0;
}

void json_set(json_t *object, const char *key, json_t *value)
{
    lost |= json_object_set_new(object, key, value) != 0;
}

bool json_was_lost(void)
{
    bool was_lost = lost;
    lost = false;
    return was_lost;
}

/* The length of the character at `text`, or 0 if it is a NUL or not UTF-8. */
static size_t character_length(const char *text)
{
    unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return first != 0;
    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    json_t *checked = strnlen(text, length) == length ? json_stringn(text, length) : NULL;
    json_decref(checked);
    return checked == NULL ? 0 : length;
}

/* U+2028 to U+202E and U+2066 to U+2069, which can break a line or make the rest of it read backwards. */
static bool changes_layout(const unsigned char *bytes)
{
    return bytes[0] == 0xe2 && ((bytes[1] == 0x80 && bytes[2] >= 0xa8 && bytes[2] <= 0xae) ||
                                (bytes[1] == 0x81 && bytes[2] >= 0xa6 && bytes[2] <= 0xa9));
}

static bool is_control(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0) ||
           changes_layout(bytes);
}

void add_escaped(struct buffer *out, const char *text, size_t size, enum escaping escaping)
{
    buffer_add_text(out, "");
    for (const char *end = text + size; text < end;) {
        bool keeps_control = escaping == KEEP_CONTROLS || (escaping == KEEP_NEWLINES && *text == '\n');
        size_t length = is_control(text) && !keeps_control ? 0 : character_length(text);
        if (length == 0)
            buffer_printf(out, "\\x%02x", (unsigned char)*text++);
        else
            buffer_add(out, text, length);
        text += length;
    }
}

json_t *json_from_buffer(struct buffer *text)
{
    json_t *string = text->failed ? NULL : json_string(text->data);
    buffer_release(text);
    return string;
}

static json_t *json_escaped(const char *bytes, size_t size)
{
    struct buffer escaped = {0};
    add_escaped(&escaped, bytes, size, KEEP_CONTROLS);
    return json_from_buffer(&escaped);
}

json_t *json_text(const char *text)
{
    return text == NULL ? json_null() : json_escaped(text, strlen(text));
}

json_t *json_text_or_null(const char *text)
{
    return json_text(text[0] == '\0' ? NULL : text);
}

void json_set_bytes(json_t *object, const char *key, const char *bytes, size_t size)
{
    json_set(object, key, json_escaped(bytes, size));
    if (json_string_length(json_object_get(object, key)) == size)
        return;
    char hex_key[32];
    struct buffer hex = {0};
    snprintf(hex_key, sizeof hex_key, "%s_hex", key);
    buffer_add_hex(&hex, bytes, size);
    json_set(object, hex_key, json_from_buffer(&hex));
}

const char *json_member(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text == NULL ? "" : text;
}

json_int_t json_number(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

size_t json_count(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

bool member_is(const json_t *object, const char *key, const char *value)
{
    return strcmp(json_member(object, key), value) == 0;
}

json_t *json_find(const json_t *items, const char *key, const char *value)
{
    JSON_EACH (item, items) {
        if (member_is(item, key, value))
            return item;
    }
    return NULL;
}

static int oldest_first(const void *a, const void *b)
{
    const json_t *first = *(json_t *const *)a;
    const json_t *second = *(json_t *const *)b;
    if (json_number(first, "age_s") != json_number(second, "age_s"))
        return json_number(first, "age_s") > json_number(second, "age_s") ? -1 : 1;
    return strverscmp(json_member(first, "id"), json_member(second, "id"));
}

void json_sort_by_age(json_t *items)
{
    size_t count = json_array_size(items);
    json_t **sorted = (json_t **)calloc(count + 1, sizeof(json_t *));
    lost |= sorted == NULL;
    if (sorted == NULL)
        return;
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_incref(json_array_get(items, i));
    qsort((void *)sorted, count, sizeof(json_t *), oldest_first);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(items, i, sorted[i]);
    free((void *)sorted);
}
