/* Any slot file can be read, and whatever state comes of it can be written and read back. */
#include "tests/fuzz/fuzz.h"
#include "tm/store/directory/block.h"
#include "tm/store/directory/slot.h"
#include "tm/store/record.h"

#include <errno.h>
#include <xxhash.h>

enum { MOST_PAIRS = 16, CHECKSUM_AT = 8, CHECKED_FROM = 16 };
enum damage { INTACT, ONE_BLOCK, BOTH_BLOCKS, BOTH_WITH_GOOD_CHECKSUMS, ZEROED, DAMAGE_COUNT };

struct disk_file {
    char bytes[MOST_PAIRS * PAIR_BYTES];
    size_t size;
};

int disk_facts(struct disk_file *file, struct disk_facts *facts)
{
    *facts = (struct disk_facts){.size = file->size};
    return 0;
}

int disk_read(struct disk_file *file, uint64_t offset, char *bytes, size_t size)
{
    assert(offset + size <= file->size);
    memcpy(bytes, file->bytes + offset, size);
    return 0;
}

static void damage_pair(char *pair, struct reader *in)
{
    enum damage damage = (enum damage)(reader_number(in, 1) % DAMAGE_COUNT);
    if (damage == INTACT)
        return;
    size_t at = reader_number(in, 1) % (BLOCK_BYTES - 8);
    number_store(pair + at, reader_number(in, 8), 8);
    if (damage == BOTH_WITH_GOOD_CHECKSUMS)
        number_store(pair + CHECKSUM_AT, XXH3_64bits(pair + CHECKED_FROM, BLOCK_BYTES - CHECKED_FROM), 8);
    if (damage == ZEROED)
        memset(pair, 0, BLOCK_BYTES);
    if (damage != ONE_BLOCK)
        memcpy(pair + BLOCK_BYTES, pair, BLOCK_BYTES);
}

/* One input byte for each field, so that chance often makes blocks that belong together. */
static void add_pair(struct disk_file *file, struct reader *in)
{
    struct block block = {.sequence = reader_number(in, 1)};
    block.previous = reader_number(in, 1);
    block.checkpoint = reader_number(in, 1);
    block.index = (uint32_t)reader_number(in, 1);
    block.count = (uint32_t)reader_number(in, 1);
    block.pair_count = reader_number(in, 1);
    block.inode = reader_number(in, 1);
    size_t wanted = reader_number(in, 1) % (BLOCK_ROOM + 1);
    block.size = in->failed ? 0 : LESSER(wanted, in->left);
    block.records = reader_take(in, block.size);
    pair_encode(file->bytes + file->size, &block);
    damage_pair(file->bytes + file->size, in);
    file->size += PAIR_BYTES;
}

/* Replace `records` with those of the log state that they make. */
static void rewrite(struct buffer *records)
{
    struct log_state log_state = {0};
    assert(records_apply(&log_state, records->data, records->size) == 0);
    buffer_clear(records);
    record_state(records, &log_state);
    state_release(&log_state);
}

/* The first rewrite may drop finished decisions. After it, nothing may change. */
static void check_round_trip(const struct log_state *log_state)
{
    struct buffer records = {0};
    record_state(&records, log_state);
    rewrite(&records);
    uint64_t hash = XXH3_64bits(records.data, records.size);
    rewrite(&records);
    assert(XXH3_64bits(records.data, records.size) == hash);
    buffer_release(&records);
}

static void check_slot(struct reader in)
{
    static struct disk_file file;
    for (file.size = 0; in.left > 0 && !in.failed && file.size < sizeof file.bytes;)
        add_pair(&file, &in);
    struct slot slot = {.file = &file};
    assert(slot_read(&slot) == 0);
    /* The next write goes by these, and must stay inside the file. */
    if (slot.health == SLOT_SOUND)
        assert(slot.next_pair <= slot.pair_count && slot.pair_count <= file.size / PAIR_BYTES &&
               slot.last <= slot.highest);
    check_round_trip(&slot.state);
    state_release(&slot.state);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct log_state log_state = {0};
    int errnum = records_apply(&log_state, (const char *)data, size);
    assert(errnum == 0 || errnum == EILSEQ);
    check_round_trip(&log_state);
    state_release(&log_state);
    check_slot((struct reader){(const char *)data, size, false});
    return 0;
}
