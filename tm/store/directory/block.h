/*
 * block.h - the bytes of a slot file, formats 1 and 2, which differ only in their records.
 *
 * A slot is an array of pairs. A pair is one 4096-byte block written twice, side by side, in one write:
 * a damaged last record would otherwise look like a torn one, and be dropped in silence.
 *
 * A group is what one sync makes durable: records (record.h) spread over consecutive pairs. A checkpoint is
 * a group that holds the whole log state. The log state is the newest whole group, read together with all
 * those back to its checkpoint.
 *
 *    0  "TROTHLOG"
 *    8  XXH3-64 of the rest of the block (8)
 *   16  format version (4); every later format keeps these first 20 bytes and the block size
 *   20  bytes of records in this block (4)
 *   24  the group's sequence number (8), which rises with gaps; 0 in the blanks that pre-write a file
 *   32  that of the whole group before it (8)
 *   40  that of its checkpoint (8)
 *   48  this block's index in the group (4), and the group's count of them (4)
 *   56  the file's size in pairs (8)
 *   64  the file's inode (8) and birth time in nanoseconds (8), which a copy does not share
 *   80  records, then zeros
 */
#ifndef TROTH_TM_STORE_DIRECTORY_BLOCK_H
#define TROTH_TM_STORE_DIRECTORY_BLOCK_H

#include <stddef.h>
#include <stdint.h>

/* The simulator shrinks these, so that a short run wraps and grows its slots. */
#ifndef BLOCK_BYTES
#define BLOCK_BYTES 4096
#define FIRST_PAIR_COUNT 64
#endif

enum {
    SLOT_FORMAT = 2,
    PAIR_BYTES = 2 * BLOCK_BYTES,
    BLOCK_HEADER_BYTES = 80,
    BLOCK_ROOM = BLOCK_BYTES - BLOCK_HEADER_BYTES,
};

struct block {
    uint64_t sequence;
    uint64_t previous;
    uint64_t checkpoint;
    uint32_t index;
    uint32_t count;
    uint64_t pair_count;
    uint64_t inode;
    uint64_t born_ns;
    const char *records;
    size_t size;
};

/* From worst to best, except that a newer format outranks all. */
enum pair_health { PAIR_GARBLED, PAIR_ZEROS, PAIR_READABLE, PAIR_NEWER };

void pair_encode(char *pair, const struct block *block);
/* Gives the later of the two blocks, if they differ. Its records point into `pair`. */
enum pair_health pair_decode(const char *pair, struct block *block);

#endif
