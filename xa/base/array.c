#include "xa/base/array.h"

#include <stdlib.h>
#include <string.h>

void *array_insert(struct array *array, size_t index, size_t item_size)
{
    if (array->count == array->capacity) {
        size_t capacity = array->capacity == 0 ? 2 : array->capacity * 2;
        void *items = realloc(array->items, capacity * item_size);
        if (items == NULL)
            return NULL;
        array->items = items;
        array->capacity = capacity;
    }
    char *item = (char *)array->items + index * item_size;
    memmove(item + item_size, item, (array->count - index) * item_size);
    array->count++;
    return memset(item, 0, item_size);
}

void *array_push(struct array *array, size_t item_size)
{
    return array_insert(array, array->count, item_size);
}

bool array_append(struct array *array, const void *item, size_t item_size)
{
    void *added = array_push(array, item_size);
    return added != NULL && memcpy(added, item, item_size) != NULL;
}

void *array_find(const struct array *array, const void *key, size_t key_size, size_t item_size)
{
    for (size_t i = 0; i < array->count; i++) {
        char *item = (char *)array->items + i * item_size;
        if (memcmp(item, key, key_size) == 0)
            return item;
    }
    return NULL;
}

void array_remove(struct array *array, const void *item, size_t item_size)
{
    char *items = array->items;
    size_t offset = (size_t)((const char *)item - items);
    array->count--;
    memmove(items + offset, items + offset + item_size, array->count * item_size - offset);
}

void array_release(struct array *array)
{
    free(array->items);
    *array = (struct array){0};
}
