/* slot_read.c - rebuilds a slot's state, and tells a torn last write from damage. */
#include "tm/store/directory/block.h"
#include "tm/store/directory/slot.h"
#include "tm/store/record.h"

#include <errno.h>
#include <stdlib.h>

#define LARGEST_SLOT_BYTES ((uint64_t)1 << 30)

struct pair {
    enum pair_health health;
    struct block block;
};

struct image {
    char *bytes;
    struct pair *pairs;
    size_t pair_count;
    const struct pair **groups; /* The first pair of each whole group, oldest first. */
    size_t group_count;
};

static bool starts_whole_group(const struct image *image, size_t first)
{
    const struct block *head = &image->pairs[first].block;
    if (head->sequence == 0 || head->count > image->pair_count - first)
        return false;
    for (uint32_t i = 0; i < GREATER(head->count, 1); i++) {
        const struct pair *pair = &image->pairs[first + i];
        if (pair->health != PAIR_READABLE || pair->block.sequence != head->sequence || pair->block.index != i)
            return false;
    }
    return true;
}

static int by_sequence(const void *a, const void *b)
{
    uint64_t first = (*(const struct pair *const *)a)->block.sequence;
    uint64_t second = (*(const struct pair *const *)b)->block.sequence;
    return COMPARE(first, second);
}

static int load_image(struct slot *slot, struct image *image)
{
    image->pair_count = slot->facts.size / PAIR_BYTES;
    if (image->pair_count == 0)
        return 0;
    image->bytes = malloc(image->pair_count * PAIR_BYTES);
    image->pairs = malloc(image->pair_count * sizeof *image->pairs);
    image->groups = malloc(image->pair_count * sizeof(const struct pair *));
    if (image->bytes == NULL || image->pairs == NULL || image->groups == NULL)
        return ENOMEM;
    int errnum = disk_read(slot->file, 0, image->bytes, image->pair_count * PAIR_BYTES);
    if (errnum != 0)
        return errnum;

    for (size_t i = 0; i < image->pair_count; i++)
        image->pairs[i].health = pair_decode(image->bytes + i * PAIR_BYTES, &image->pairs[i].block);
    for (size_t i = 0; i < image->pair_count; i++) {
        if (starts_whole_group(image, i))
            image->groups[image->group_count++] = &image->pairs[i];
    }
    qsort((void *)image->groups, image->group_count, sizeof(const struct pair *), by_sequence);
    return 0;
}

/* A pair counts as damage if it could have been part of a whole group that is newer than our last. */
static enum slot_health judge_pairs(struct slot *slot, const struct image *image)
{
    enum slot_health health = image->pair_count < slot->pair_count ? SLOT_DAMAGED : SLOT_SOUND;
    for (size_t i = 0; i < image->pair_count; i++) {
        const struct pair *pair = &image->pairs[i];
        if (pair->health == PAIR_NEWER)
            return SLOT_NEWER;
        if (pair->health == PAIR_READABLE)
            slot->highest = GREATER(slot->highest, pair->block.sequence);
        /* Zeros past the recorded size are growth that a crash cut short. */
        if (pair->health == PAIR_READABLE ? pair->block.previous > slot->last
                                          : pair->health == PAIR_GARBLED || i < slot->pair_count)
            health = SLOT_DAMAGED;
    }
    return health;
}

static int apply_group(struct slot *slot, const struct pair *first, struct buffer *records)
{
    buffer_clear(records);
    for (uint32_t i = 0; i < first->block.count; i++)
        buffer_add(records, first[i].block.records, first[i].block.size);
    return records->failed ? ENOMEM : records_apply(&slot->state, records->data, records->size);
}

/* Apply the newest checkpoint and all that follows, passing over gaps so as to salvage what there is. */
static int replay(struct slot *slot, const struct image *image, bool *unbroken)
{
    size_t start = image->group_count - 1;
    while (start > 0 && image->groups[start]->block.checkpoint != image->groups[start]->block.sequence)
        start--;
    *unbroken = image->groups[start]->block.checkpoint == image->groups[start]->block.sequence;

    struct buffer records = {0};
    int errnum = 0;
    for (size_t i = start; errnum != ENOMEM && i < image->group_count; i++) {
        errnum = apply_group(slot, image->groups[i], &records);
        if (errnum != 0 ||
            (i > start && image->groups[i]->block.previous != image->groups[i - 1]->block.sequence))
            *unbroken = false;
    }
    buffer_release(&records);
    return errnum == ENOMEM ? ENOMEM : 0;
}

static int interpret(struct slot *slot, const struct image *image)
{
    if (image->group_count == 0) {
        slot->health = judge_pairs(slot, image);
        return 0;
    }
    const struct pair *newest = image->groups[image->group_count - 1];
    slot->last = newest->block.sequence;
    slot->pair_count = newest->block.pair_count;
    slot->next_pair = (uint64_t)(newest - image->pairs) + newest->block.count;
    slot->health = judge_pairs(slot, image);

    bool unbroken = false;
    int errnum = slot->health == SLOT_NEWER ? 0 : replay(slot, image, &unbroken);
    if (slot->health == SLOT_SOUND && (!unbroken || slot->next_pair > slot->pair_count))
        slot->health = SLOT_DAMAGED;
    if (slot->health == SLOT_SOUND &&
        (newest->block.inode != slot->facts.inode || newest->block.born_ns != slot->facts.born_ns))
        slot->health = SLOT_COPIED;
    return errnum;
}

int slot_read(struct slot *slot)
{
    state_release(&slot->state);
    *slot = (struct slot){.file = slot->file, .number = slot->number};
    int errnum = disk_facts(slot->file, &slot->facts);
    if (errnum != 0 || slot->facts.size > LARGEST_SLOT_BYTES)
        return errnum != 0 ? errnum : EFBIG;

    struct image image = {0};
    errnum = load_image(slot, &image);
    if (errnum == 0)
        errnum = interpret(slot, &image);
    free(image.bytes);
    free(image.pairs);
    free((void *)image.groups);
    return errnum;
}
