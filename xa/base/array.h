/* array.h - a growable array of any type. A zeroed array is empty. */
#ifndef TROTH_BASE_ARRAY_H
#define TROTH_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>

struct array {
    void *items;
    size_t count;
    size_t capacity;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments form a declaration. */
#define ARRAY_EACH(type, item, array) \
    for (type *item = (array)->items; item != NULL && item < (type *)(array)->items + (array)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These return the new, zeroed item, or NULL when memory ran out. Earlier items may move. */
void *array_insert(struct array *array, size_t index, size_t item_size);
void *array_push(struct array *array, size_t item_size);
/* Push a copy of `item`. False when memory ran out. */
bool array_append(struct array *array, const void *item, size_t item_size);

/* The first item that starts with the same `key_size` bytes as `key`, or NULL. */
void *array_find(const struct array *array, const void *key, size_t key_size, size_t item_size);
void array_remove(struct array *array, const void *item, size_t item_size);
void array_release(struct array *array);

#endif
