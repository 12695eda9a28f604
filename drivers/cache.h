/* cache.h - which statements a connection has prepared on its server. */
#ifndef TROTH_DRIVERS_CACHE_H
#define TROTH_DRIVERS_CACHE_H

#include "xa/work.h"

/* Small, because MySQL limits the prepared statements of all its sessions together. */
enum { CACHE_SIZE = 64 };

#define PREPARED_NAME_FORMAT "troth_%u"

struct cached {
    char *sql; /* NULL if the entry is free. */
    uint64_t key;
    uint64_t last_used;
    uint32_t name;        /* What the server holds for this entry, perhaps an earlier statement; or 0. */
    bool prepared;        /* What the server holds is this statement. */
    uint64_t prepared_in; /* The number of that pipeline. */
    bool returns_rows;
    /* A bit for each parameter whose type is not text. The last bit stands for all the rest. */
    uint64_t untextual;
};

struct cache {
    struct cached entries[CACHE_SIZE];
    uint64_t use_count;
    uint32_t last_name;
    uint64_t splits[CACHE_SIZE]; /* A ring of hashes of SQL; see postgresql/parameters.c. */
    size_t split_count;
};

/* Find or make the statement's entry. `*seen` says which. NULL when memory ran out. */
struct cached *cache_use(struct cache *cache, const struct rm_statement *statement, bool *seen);
/* Prepare each again before it is next used. */
void cache_doubt(struct cache *cache);
/* The server has none of them any more. */
void cache_clear(struct cache *cache);

#endif
