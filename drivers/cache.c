#include "drivers/cache.h"

#include <stdlib.h>
#include <string.h>

enum { WAYS = 8 };

/* PostgreSQL is told the types of parameters when a statement is prepared. */
static uint64_t key_of(const struct rm_statement *statement)
{
    uint64_t key = statement->sql_hash;
    ARRAY_EACH (const struct rm_value, value, &statement->values)
        key = key * 0x9e3779b97f4a7c15U + value->type;
    return key;
}

struct cached *cache_use(struct cache *cache, const struct rm_statement *statement, bool *seen)
{
    uint64_t key = key_of(statement);
    struct cached *oldest = NULL;
    for (uint64_t way = 0; way < WAYS; way++) {
        struct cached *entry = &cache->entries[(statement->sql_hash + way) % CACHE_SIZE];
        *seen = entry->sql != NULL && entry->key == key && strcmp(entry->sql, statement->sql) == 0;
        if (*seen) {
            entry->last_used = ++cache->use_count;
            return entry;
        }
        if (oldest == NULL || entry->last_used < oldest->last_used)
            oldest = entry;
    }
    free(oldest->sql);
    *oldest = (struct cached){
        .sql = strdup(statement->sql), .key = key, .last_used = ++cache->use_count, .name = oldest->name};
    return oldest->sql == NULL ? NULL : oldest;
}

void cache_doubt(struct cache *cache)
{
    for (size_t i = 0; i < CACHE_SIZE; i++)
        cache->entries[i].prepared = false;
}

void cache_clear(struct cache *cache)
{
    for (size_t i = 0; i < CACHE_SIZE; i++) {
        free(cache->entries[i].sql);
        cache->entries[i] = (struct cached){0};
    }
}
