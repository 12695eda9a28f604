/*
 * take.h - becoming a slot's only writer.
 *
 * A writer holds the slot's writer lock, and an owner holds a second lock, named by its id, for as long as
 * it lives. An owner writes only while it holds the writer lock, so taking that lock is the revocation.
 */
#ifndef TROTH_TM_STORE_DIRECTORY_TAKE_H
#define TROTH_TM_STORE_DIRECTORY_TAKE_H

#include "tm/store/directory/slot.h"
#include "xa/base/fault.h"

#include <limits.h>

enum { WRITER_LOCK = 0, MOST_SLOTS = 4096 };
#define NO_SLOT UINT_MAX

/* Open, lock and read. Returns an errno, EAGAIN if another has it. Close the slot in any case. */
int slot_lock(const char *directory, unsigned number, enum disk_access access, struct slot *slot);
/* As slot_lock; then, if the slot is sound, revoke the owner that died there. */
int slot_take(const char *directory, unsigned number, enum disk_access access, struct slot *slot);
/* Take the first sound slot that is free, creating it if need be. `avoid` is passed over. */
bool slot_take_any(const char *directory, unsigned avoid, struct slot *slot, struct fault *fault);

/* Explain an errno, or if that is 0, the slot's health. Returns false. */
bool slot_fault(const char *directory, const struct slot *slot, int errnum, struct fault *fault);

#endif
