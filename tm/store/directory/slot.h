/*
 * slot.h - one slot file: the log state that it holds, and where its next group goes.
 *
 * Groups fill one half of the file. When that is full, the next group is a checkpoint at the start of the
 * other half, so a write never touches anything that is still needed and wrapping costs no extra sync. A
 * checkpoint that would crowd a half makes the file grow first.
 */
#ifndef TROTH_TM_STORE_DIRECTORY_SLOT_H
#define TROTH_TM_STORE_DIRECTORY_SLOT_H

#include "tm/store/directory/disk.h"
#include "tm/store/state.h"
#include "xa/base/buffer.h"
#include "xa/base/fault.h"

#include <limits.h>

enum { WRITER_LOCK = 0, MOST_SLOTS = 4096 };
#define NO_SLOT UINT_MAX

enum slot_health {
    SLOT_SOUND, /* A new, empty file included. */
    SLOT_COPIED,
    SLOT_DAMAGED, /* The log state has what could still be read. */
    SLOT_NEWER,
};

struct slot {
    struct disk_file *file;
    unsigned number;
    enum slot_health health;
    struct disk_facts facts;
    struct log_state state;
    bool is_left_to_older; /* slot_take() gave EAGAIN because release 1.0 is running. */

    uint64_t pair_count; /* 0 until the file is pre-written. */
    uint64_t next_pair;
    uint64_t last;       /* Sequence number of the newest whole group. */
    uint64_t highest;    /* Of any group, whole or not. */
    uint64_t checkpoint; /* 0 makes the next group a checkpoint. */
};

/* A group that is ready for the disk. It is kept between writes for its buffers. */
struct group {
    struct buffer pairs;
    struct buffer whole_state;
    uint64_t first_pair;
    uint64_t old_pair_count; /* The file must first grow from this size. */
    uint64_t pair_count;
};

/* Replace what is known with what the open file holds. Returns an errno; damage is not one. */
int slot_read(struct slot *slot);

/* Plan the next group, from records that the log state already reflects. Returns an errno. */
int slot_compose(struct slot *slot, const struct buffer *records, struct group *group);
/* Write and sync. It uses only the file, so other threads may use the slot meanwhile. */
int group_write(struct disk_file *file, const struct group *group, bool *touched);
void group_release(struct group *group);

/* Apply and write the records, if there are any, and release them. After a failure, only close the slot. */
int slot_append(struct slot *slot, struct buffer *records);
void slot_close(struct slot *slot);

/* take.c: becoming a slot's only writer. */
/* Open, lock and read. Returns an errno, EAGAIN if another has it. Close the slot in any case. */
int slot_lock(const char *directory, unsigned number, enum disk_access access, struct slot *slot);
/* As slot_lock; then, if the slot is sound, revoke the owner that died there. It raises no format that a
 * running process needs. */
int slot_take(const char *directory, unsigned number, enum disk_access access, struct slot *slot);
/* Take the first sound slot that is free, creating it if need be. `avoid` is passed over. */
bool slot_take_any(const char *directory, unsigned avoid, struct slot *slot, struct fault *fault);

/* Explain an errno, or if that is 0, the slot's health. Returns false. */
bool slot_fault(const char *directory, const struct slot *slot, int errnum, struct fault *fault);

#endif
