/* slot_write.c - places each group in its slot, and makes it durable. */
#include "tm/store/directory/block.h"
#include "tm/store/directory/slot.h"
#include "tm/store/record.h"
#include "xa/base/os.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { BLANK_PAIRS_PER_WRITE = 8 };

static uint64_t pairs_for(const struct buffer *records)
{
    return GREATER(1, (records->size + BLOCK_ROOM - 1) / BLOCK_ROOM);
}

static bool in_first_half(const struct slot *slot)
{
    return slot->next_pair <= slot->pair_count / 2;
}

static bool fits_in_this_half(const struct slot *slot, uint64_t pairs)
{
    return slot->next_pair + pairs <= (in_first_half(slot) ? slot->pair_count / 2 : slot->pair_count);
}

static void place_checkpoint(struct slot *slot, uint64_t pairs)
{
    if (fits_in_this_half(slot, pairs))
        return;
    uint64_t old_count = slot->pair_count;
    slot->pair_count = GREATER(slot->pair_count, FIRST_PAIR_COUNT);
    while (pairs > slot->pair_count / 4)
        slot->pair_count *= 2;
    /* After growth, all that the file held lies in its first half. */
    slot->next_pair = old_count > 0 && in_first_half(slot) ? slot->pair_count / 2 : 0;
}

static void encode(const struct slot *slot, const struct buffer *records, uint64_t previous,
                   struct buffer *out)
{
    struct block block = {
        .sequence = slot->last,
        .previous = previous,
        .checkpoint = slot->checkpoint,
        .count = (uint32_t)pairs_for(records),
        .pair_count = slot->pair_count,
        .inode = slot->facts.inode,
        .born_ns = slot->facts.born_ns,
    };
    buffer_clear(out);
    for (size_t done = 0; block.index < block.count; block.index++, done += block.size) {
        char *pair = buffer_extend(out, PAIR_BYTES);
        if (pair == NULL)
            return;
        block.size = LESSER(records->size - done, BLOCK_ROOM);
        block.records = block.size == 0 ? NULL : records->data + done;
        pair_encode(pair, &block);
    }
}

int slot_compose(struct slot *slot, const struct buffer *records, struct group *group)
{
    uint64_t previous = slot->last;
    /*
     * A group whose sync failed can vanish, after a reader with no lock has seen it. Were its number used
     * again, that reader would take it for the group that the next one follows. So each writer starts at a
     * random one.
     */
    slot->highest += slot->checkpoint == 0 ? 1 + (os_random() >> 32) : 1;
    slot->last = slot->highest;
    group->old_pair_count = slot->pair_count;
    if (slot->checkpoint == 0 || !fits_in_this_half(slot, pairs_for(records))) {
        state_prune(&slot->state, os_unix_time());
        buffer_clear(&group->whole_state);
        record_state(&group->whole_state, &slot->state);
        records = &group->whole_state;
        place_checkpoint(slot, pairs_for(records));
        slot->checkpoint = slot->last;
    }
    encode(slot, records, previous, &group->pairs);
    group->first_pair = slot->next_pair;
    group->pair_count = slot->pair_count;
    slot->next_pair += pairs_for(records);
    return records->failed || group->pairs.failed ? ENOMEM : 0;
}

/* Pre-write new space, which makes later syncs cheap. With blanks, a block of zeros shows as damage. */
static int write_blanks(struct disk_file *file, uint64_t from_pair, uint64_t to_pair)
{
    char *blanks = malloc((size_t)BLANK_PAIRS_PER_WRITE * PAIR_BYTES);
    if (blanks == NULL)
        return ENOMEM;
    for (size_t i = 0; i < BLANK_PAIRS_PER_WRITE; i++)
        pair_encode(blanks + i * PAIR_BYTES, &(struct block){0});
    int errnum = 0;
    bool touched = false;
    for (uint64_t pair = from_pair; errnum == 0 && pair < to_pair; pair += BLANK_PAIRS_PER_WRITE)
        errnum = disk_write(file, pair * PAIR_BYTES, blanks,
                            LESSER(to_pair - pair, BLANK_PAIRS_PER_WRITE) * PAIR_BYTES, &touched);
    free(blanks);
    return errnum != 0 ? errnum : disk_sync(file);
}

int group_write(struct disk_file *file, const struct group *group, bool *touched)
{
    int errnum = 0;
    if (group->pair_count > group->old_pair_count)
        errnum = write_blanks(file, group->old_pair_count, group->pair_count);
    if (errnum == 0)
        errnum =
            disk_write(file, group->first_pair * PAIR_BYTES, group->pairs.data, group->pairs.size, touched);
    return errnum != 0 ? errnum : disk_sync(file);
}

void group_release(struct group *group)
{
    buffer_release(&group->pairs);
    buffer_release(&group->whole_state);
}

int slot_append(struct slot *slot, struct buffer *records)
{
    struct group group = {0};
    bool touched = false;
    if (records->size == 0 && !records->failed)
        return 0;
    int errnum = records->failed ? ENOMEM : records_apply(&slot->state, records->data, records->size);
    if (errnum == 0)
        errnum = slot_compose(slot, records, &group);
    if (errnum == 0)
        errnum = group_write(slot->file, &group, &touched);
    group_release(&group);
    buffer_release(records);
    return errnum;
}

void slot_close(struct slot *slot)
{
    disk_close(slot->file);
    state_release(&slot->state);
    *slot = (struct slot){0};
}
