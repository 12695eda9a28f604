#include "tm/store/directory/block.h"

#include "xa/base/buffer.h"

#include <string.h>
#include <xxhash.h>

enum { CHECKSUM_AT = 8, CHECKED_FROM = 16 };

static const char magic[CHECKSUM_AT] = {'T', 'R', 'O', 'T', 'H', 'L', 'O', 'G'};

static uint64_t checksum_of(const char *bytes)
{
    return XXH3_64bits(bytes + CHECKED_FROM, BLOCK_BYTES - CHECKED_FROM);
}

void pair_encode(char *pair, const struct block *block)
{
    const struct {
        uint64_t value;
        size_t width;
    } fields[] = {{SLOT_FORMAT, 4},       {block->size, 4},   {block->sequence, 8}, {block->previous, 8},
                  {block->checkpoint, 8}, {block->index, 4},  {block->count, 4},    {block->pair_count, 8},
                  {block->inode, 8},      {block->born_ns, 8}};
    char *at = pair + CHECKED_FROM;
    for (size_t i = 0; i < COUNT_OF(fields); at += fields[i++].width)
        number_store(at, fields[i].value, fields[i].width);
    if (block->size > 0)
        memcpy(at, block->records, block->size);
    memset(at + block->size, 0, BLOCK_ROOM - block->size);
    memcpy(pair, magic, sizeof magic);
    number_store(pair + CHECKSUM_AT, checksum_of(pair), 8);
    memcpy(pair + BLOCK_BYTES, pair, BLOCK_BYTES);
}

static enum pair_health block_decode(const char *bytes, struct block *block)
{
    *block = (struct block){0};
    if (memcmp(bytes, magic, sizeof magic) != 0)
        return bytes[0] == 0 && memcmp(bytes, bytes + 1, BLOCK_BYTES - 1) == 0 ? PAIR_ZEROS : PAIR_GARBLED;
    if (number_load(bytes + CHECKSUM_AT, 8) != checksum_of(bytes))
        return PAIR_GARBLED;

    struct reader in = {bytes + CHECKED_FROM, BLOCK_BYTES - CHECKED_FROM, false};
    uint64_t format = reader_number(&in, 4);
    if (format == 0 || format > SLOT_FORMAT)
        return format > SLOT_FORMAT ? PAIR_NEWER : PAIR_GARBLED;
    block->size = reader_number(&in, 4);
    block->sequence = reader_number(&in, 8);
    block->previous = reader_number(&in, 8);
    block->checkpoint = reader_number(&in, 8);
    block->index = (uint32_t)reader_number(&in, 4);
    block->count = (uint32_t)reader_number(&in, 4);
    block->pair_count = reader_number(&in, 8);
    block->inode = reader_number(&in, 8);
    block->born_ns = reader_number(&in, 8);
    block->records = reader_take(&in, block->size);
    bool makes_sense =
        block->sequence == 0 || (block->index < block->count && block->previous < block->sequence &&
                                 block->checkpoint <= block->sequence && block->sequence < INT64_MAX);
    return !in.failed && makes_sense ? PAIR_READABLE : PAIR_GARBLED;
}

enum pair_health pair_decode(const char *pair, struct block *block)
{
    enum pair_health health = block_decode(pair, block);
    if (memcmp(pair, pair + BLOCK_BYTES, BLOCK_BYTES) == 0)
        return health;
    struct block twin;
    enum pair_health twin_health = block_decode(pair + BLOCK_BYTES, &twin);
    if (twin_health > health || (twin_health == health && twin.sequence > block->sequence)) {
        *block = twin;
        return twin_health;
    }
    return health;
}
