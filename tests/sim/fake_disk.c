/*
 * fake_disk.c - tm/store/directory/disk.h, on a disk with a page cache.
 *
 * At a power loss each unsynced block is kept or dropped by itself, and may be garbled. After a failed sync,
 * as on Linux, blocks that never reached the disk count as clean, and may still be read from the cache.
 */
#include "tests/sim/sim.h"
#include "tm/store/directory/block.h"
#include "tm/store/directory/disk.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES = 64, MOST_OPEN = 128, MOST_BLOCKS = 1024, UNLISTED = -1 };

struct file {
    int number; /* Or UNLISTED. */
    bool entry_synced;
    bool is_backup;
    size_t size, durable_size; /* In blocks. */
    uint64_t changes;
    bool dirty[MOST_BLOCKS];
    bool garbled[MOST_BLOCKS];
    char cache[MOST_BLOCKS][BLOCK_BYTES];
    char durable[MOST_BLOCKS][BLOCK_BYTES];
};

struct disk_file {
    struct file *file; /* NULL if not open. */
    int process;
    unsigned lock_count;
    uint64_t locks[2];
};

static struct file files[MOST_FILES];
static struct disk_file handles[MOST_OPEN];
static size_t file_count, handle_limit;
static bool sync_fails;
static int64_t full_until_ms;

#define EACH_FILE(item) for (struct file *item = files; (item) < files + file_count; (item)++) /* NOLINT */

void disk_reset(void)
{
    file_count = handle_limit = 0;
    disk_stop_failing();
}

void disk_stop_failing(void)
{
    sync_fails = false;
    full_until_ms = 0;
}

void disk_fail_next_sync(void)
{
    sync_fails = true;
}

void disk_fill_up(void)
{
    full_until_ms = os_now_ms() + sim_below(500);
}

static struct file *new_file(int number)
{
    if (file_count == MOST_FILES)
        abort();
    struct file *file = &files[file_count++];
    file->number = number;
    file->entry_synced = file->is_backup = false;
    file->size = file->durable_size = 0;
    return file;
}

static struct file *find(unsigned number)
{
    EACH_FILE(file)
    {
        if (file->number == (int)number && !file->is_backup)
            return file;
    }
    return NULL;
}

static void persist(struct file *file, size_t block)
{
    memcpy(file->durable[block], file->cache[block], BLOCK_BYTES);
    file->durable_size = GREATER(file->durable_size, block + 1);
    file->garbled[block] = false;
}

/* The log promises to survive one bad block of a pair, not both. */
static void garble(struct file *file, size_t block)
{
    if ((block ^ 1) >= file->durable_size || block >= file->durable_size || file->garbled[block ^ 1])
        return;
    file->durable[block][sim_below(BLOCK_BYTES)] ^= 0x55;
    file->garbled[block] = true;
}

void disk_lose_power(void)
{
    EACH_FILE(file)
    {
        for (size_t block = 0; block < file->size; block++) {
            sightings.torn_writes += file->dirty[block];
            if (file->dirty[block] && sim_one_in(2))
                persist(file, block);
        }
        for (size_t block = 0; block < file->size; block++) {
            if (file->dirty[block] && sim_one_in(8))
                garble(file, block);
            file->dirty[block] = false;
        }
        file->size = file->durable_size;
        memcpy(file->cache, file->durable, file->size * BLOCK_BYTES);
        if (!file->entry_synced && sim_one_in(2))
            file->number = UNLISTED;
    }
}

void disk_damage_one_block(void)
{
    struct file *file = file_count == 0 ? NULL : &files[sim_below((unsigned)file_count)];
    size_t block = file == NULL ? 0 : sim_below((unsigned)file->size);
    if (file == NULL || block >= file->durable_size || file->dirty[block] || file->dirty[block ^ 1] ||
        memcmp(file->durable[block], file->durable[block ^ 1], BLOCK_BYTES) != 0)
        return;
    garble(file, block);
    memcpy(file->cache[block], file->durable[block], BLOCK_BYTES);
}

void disk_back_up(void)
{
    for (size_t i = 0, count = file_count; i < count; i++) {
        struct file *copy = new_file(files[i].number);
        copy->is_backup = copy->entry_synced = true;
        copy->size = files[i].size;
        memcpy(copy->cache, files[i].cache, copy->size * BLOCK_BYTES);
        for (size_t block = 0; block < copy->size; block++) {
            copy->dirty[block] = false;
            persist(copy, block);
        }
    }
}

void disk_restore_backup(void)
{
    EACH_FILE(file)
    {
        file->number = file->is_backup ? file->number : UNLISTED;
        file->is_backup = false;
    }
}

void disk_release(int process)
{
    for (size_t i = 0; i < handle_limit; i++) {
        if (handles[i].process == process)
            handles[i].file = NULL;
    }
}

enum disk_medium disk_medium_of(const char *directory)
{
    (void)directory;
    return DISK_LASTING;
}

int disk_make_directory(const char *directory)
{
    (void)directory;
    return 0;
}

uint64_t disk_listing_stamp(const char *directory)
{
    uint64_t stamp = 0;
    (void)directory;
    EACH_FILE(file)
    {
        if (file->number != UNLISTED && !file->is_backup)
            stamp = stamp * 31 + (uint64_t)file->number + 1;
    }
    return stamp;
}

int disk_list_slots(const char *directory, struct array *numbers)
{
    (void)directory;
    EACH_FILE(file)
    {
        if (file->number == UNLISTED || file->is_backup)
            continue;
        unsigned *number = array_push(numbers, sizeof *number);
        if (number == NULL)
            return ENOMEM;
        *number = (unsigned)file->number;
    }
    return 0;
}

int disk_open(const char *directory, unsigned number, enum disk_access access, struct disk_file **file)
{
    (void)directory;
    if (sim_one_in(1000))
        return EMFILE;
    struct file *found = find(number);
    if (found == NULL && (access != DISK_CREATE || os_now_ms() < full_until_ms))
        return access == DISK_CREATE ? ENOSPC : ENOENT;
    size_t index = 0;
    while (index < handle_limit && handles[index].file != NULL)
        index++;
    handle_limit = GREATER(handle_limit, index + 1);
    handles[index] =
        (struct disk_file){found == NULL ? new_file((int)number) : found, process_current(), 0, {0}};
    *file = &handles[index];
    return 0;
}

void disk_close(struct disk_file *file)
{
    if (file != NULL)
        file->file = NULL;
}

int disk_retire(const char *directory, unsigned number, uint64_t suffix)
{
    (void)directory, (void)suffix;
    sim_point("before retiring a slot");
    struct file *file = find(number);
    if (file != NULL)
        file->number = UNLISTED;
    return file == NULL ? ENOENT : 0;
}

int disk_sync_directory(const char *directory)
{
    (void)directory;
    sim_point("before syncing the directory");
    EACH_FILE(file)
    file->entry_synced = true;
    return 0;
}

int disk_facts(struct disk_file *file, struct disk_facts *facts)
{
    const struct file *own = file->file;
    *facts = (struct disk_facts){own->size * BLOCK_BYTES, (uint64_t)(own - files) + 1, 0, own->changes + 1,
                                 own->number == UNLISTED};
    return 0;
}

/* In two parts, so that a reader can see part of a write. */
int disk_read(struct disk_file *file, uint64_t offset, char *bytes, size_t size)
{
    const char *cache = (const char *)file->file->cache + offset;
    size_t first = sim_one_in(16) ? sim_below((unsigned)size) : size;
    memcpy(bytes, cache, first);
    if (first < size)
        os_sleep_ms(sim_below(20));
    memcpy(bytes + first, cache + first, size - first);
    return 0;
}

int disk_write(struct disk_file *file, uint64_t offset, const char *bytes, size_t size, bool *touched)
{
    struct file *own = file->file;
    sim_point("before a write");
    sim_trace("writes pairs %zu+%zu of slot %d", (size_t)offset / PAIR_BYTES, size / PAIR_BYTES, own->number);
    sightings.grown_slots +=
        offset == (uint64_t)FIRST_PAIR_COUNT * PAIR_BYTES && own->size * BLOCK_BYTES == offset;
    for (size_t block = offset / BLOCK_BYTES, done = 0; done < size; block++, done += BLOCK_BYTES) {
        /* On a file system that copies on write, even written space can run out. */
        if (block >= MOST_BLOCKS || (os_now_ms() < full_until_ms && (block >= own->size || sim_one_in(4))))
            return ENOSPC;
        for (; own->size <= block; own->size++) {
            memset(own->cache[own->size], 0, BLOCK_BYTES);
            memset(own->durable[own->size], 0, BLOCK_BYTES);
            own->dirty[own->size] = own->garbled[own->size] = false;
        }
        memcpy(own->cache[block], bytes + done, BLOCK_BYTES);
        own->dirty[block] = *touched = true;
        own->changes++;
    }
    return 0;
}

int disk_sync(struct disk_file *file)
{
    struct file *own = file->file;
    sim_point("before a sync");
    os_sleep_ms(sim_one_in(32) ? sim_below(300) : 1);
    bool fails = sync_fails;
    bool evicts = fails && sim_one_in(3);
    bool loses_all = fails && sim_one_in(2);
    sync_fails = false;
    for (size_t block = 0; block < own->size; block++) {
        if (own->dirty[block] && (!fails || (!loses_all && sim_one_in(2))))
            persist(own, block);
        else if (own->dirty[block] && evicts)
            memcpy(own->cache[block], own->durable[block], BLOCK_BYTES);
        own->dirty[block] = false;
    }
    sim_trace("%s slot %d", fails ? "FAILS to sync" : "synced", own->number);
    sim_point("after a sync");
    return fails ? EIO : 0;
}

bool disk_is_locked(struct disk_file *file, uint64_t key)
{
    for (const struct disk_file *other = handles; other < handles + handle_limit; other++) {
        for (unsigned i = 0; other != file && other->file == file->file && i < other->lock_count; i++) {
            if (other->locks[i] == key)
                return true;
        }
    }
    return false;
}

int disk_lock(struct disk_file *file, uint64_t key)
{
    if (disk_is_locked(file, key))
        return EAGAIN;
    file->locks[file->lock_count++] = key;
    return 0;
}
