/* json.h - building and reading the JSON that every report is made of. */
#ifndef TROTH_CLI_JSON_H
#define TROTH_CLI_JSON_H

#include "xa/base/buffer.h"

#include <jansson.h>

/* The loop's index is ITEM_index. Leave it with `return`, since `break` only skips to the next item. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument forms a declaration. */
#define JSON_EACH(item, array)                                                           \
    for (size_t item##_index = 0; item##_index < json_array_size(array); item##_index++) \
        for (json_t *item = json_array_get(array, item##_index); item != NULL; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * These take over `value`. When memory runs out, a value is NULL or cannot be added. The thread remembers
 * that, so a whole report is checked once, with json_was_lost().
 */
void json_add(json_t *array, json_t *value);
void json_set(json_t *object, const char *key, json_t *value);
/* Set `key` to bytes that a NUL follows, as json_text(). If any was escaped, KEY_hex has them all exactly. */
void json_set_bytes(json_t *object, const char *key, const char *bytes, size_t size);
void json_sort_by_age(json_t *items); /* By "age_s", oldest first. */
bool json_was_lost(void);             /* Whether any of those failed since this was last called. */

enum escaping { KEEP_CONTROLS, KEEP_NEWLINES, KEEP_PRINTABLE };
/* Add bytes that a NUL follows. Each that is a NUL, is not UTF-8, or is not to be kept becomes \xNN. */
void add_escaped(struct buffer *out, const char *text, size_t size, enum escaping escaping);

/* A JSON string of any bytes: those that are not UTF-8 become \xNN. NULL gives null. */
json_t *json_text(const char *text);
json_t *json_text_or_null(const char *text);   /* "" gives null. */
json_t *json_from_buffer(struct buffer *text); /* Releases the buffer. */

/* These read a member of an object. One that is missing gives "", 0 or false. */
const char *json_member(const json_t *object, const char *key);
json_int_t json_number(const json_t *object, const char *key);
bool json_flag(const json_t *object, const char *key);
size_t json_count(const json_t *object, const char *key); /* The size of an array. */
bool member_is(const json_t *object, const char *key, const char *value);
/* The first of `items` whose member `key` is `value`, or NULL. */
json_t *json_find(const json_t *items, const char *key, const char *value);

#endif
