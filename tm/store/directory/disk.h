/*
 * disk.h - the only way that the directory store reaches a file. The simulator links its own version.
 *
 * Functions that return int give 0 or an errno.
 */
#ifndef TROTH_TM_STORE_DIRECTORY_DISK_H
#define TROTH_TM_STORE_DIRECTORY_DISK_H

#include "xa/base/array.h"

#include <stdbool.h>
#include <stdint.h>

struct disk_file;

enum disk_access { DISK_READ, DISK_WRITE, DISK_CREATE };

struct disk_facts {
    uint64_t size;
    uint64_t inode;   /* With `born_ns`, tells a file from its copy. */
    uint64_t born_ns; /* 0 where the file system does not say. */
    uint64_t changed_ns;
    bool unlinked;
};

enum disk_medium {
    DISK_LASTING,
    DISK_IN_MEMORY,
    DISK_OVERLAY, /* It survives a reboot, but goes with its container if it is in one. */
};

/* What the directory is on, or would be on once it is made. */
enum disk_medium disk_medium_of(const char *directory);
/* Creates missing parents too, and syncs each new entry. EREMOTE if it is on NFS or SMB. */
int disk_make_directory(const char *directory);
/* Append the number of each slot file, as unsigned, in no order. */
int disk_list_slots(const char *directory, struct array *numbers);
/* A number that changes when a file is added or removed, unless that is within a clock tick of the last. */
uint64_t disk_listing_stamp(const char *directory);

int disk_open(const char *directory, unsigned number, enum disk_access access, struct disk_file **file);
void disk_close(struct disk_file *file); /* Releases its locks. */
/* Durably rename a slot so that it is kept, but no longer listed. */
int disk_retire(const char *directory, unsigned number, uint64_t suffix);
int disk_sync_directory(const char *directory);

int disk_facts(struct disk_file *file, struct disk_facts *facts);
int disk_read(struct disk_file *file, uint64_t offset, char *bytes, size_t size);
/* `*touched` becomes true if any byte may have been written. */
int disk_write(struct disk_file *file, uint64_t offset, const char *bytes, size_t size, bool *touched);
int disk_sync(struct disk_file *file);

/* Locks belong to the open file, and end with the process. disk_lock gives EAGAIN if another has it. */
int disk_lock(struct disk_file *file, uint64_t key);
bool disk_is_locked(struct disk_file *file, uint64_t key); /* By another. True if it cannot be told. */

#define SLOT_NAME_FORMAT "slot-%04u.log"

#endif
