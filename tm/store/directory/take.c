/*
 * take.c - becoming a slot's only writer.
 *
 * A writer holds the slot's writer lock, and an owner holds a second lock, named by its id, for as long as
 * it lives. An owner writes only while it holds the writer lock, so taking that lock is the revocation.
 */
#include "tm/store/directory/slot.h"
#include "tm/store/record.h"

#include <errno.h>

int slot_lock(const char *directory, unsigned number, enum disk_access access, struct slot *slot)
{
    *slot = (struct slot){.number = number};
    int errnum = disk_open(directory, number, access, &slot->file);
    if (errnum == 0)
        errnum = disk_lock(slot->file, WRITER_LOCK);
    return errnum != 0 ? errnum : slot_read(slot);
}

static int append_active_owners(struct slot *slot, enum owner_state state)
{
    struct buffer records = {0};
    ARRAY_EACH (const struct owner, owner, &slot->state.owners) {
        struct owner changed = *owner;
        changed.state = state;
        changed.watermark = owner->watermark == 0 ? slot->last : owner->watermark;
        if (owner->state == OWNER_ACTIVE)
            record_owner(&records, &changed);
    }
    return slot_append(slot, &records);
}

/* The first history ends the search, since it shows that the directory has been upgraded already. */
static bool is_in_older_use(const char *directory)
{
    struct array numbers = {0};
    bool is_running = false;
    bool is_upgraded = false;
    (void)disk_list_slots(directory, &numbers); /* The survey reports a failure. */
    ARRAY_EACH (const unsigned, number, &numbers) {
        struct slot slot = {.number = *number};
        if (!is_upgraded && disk_open(directory, *number, DISK_READ, &slot.file) == 0 &&
            slot_read(&slot) == 0) {
            is_upgraded = slot.state.histories.count > 0;
            ARRAY_EACH (const struct owner, owner, &slot.state.owners)
                is_running |= owner->state == OWNER_ACTIVE && disk_is_locked(slot.file, owner->key.owner);
        }
        slot_close(&slot);
    }
    array_release(&numbers);
    return is_running && !is_upgraded;
}

int slot_take(const char *directory, unsigned number, enum disk_access access, struct slot *slot)
{
    int errnum = slot_lock(directory, number, access, slot);
    if (errnum != 0 || slot->health != SLOT_SOUND)
        return errnum;
    slot->is_left_to_older = slot->state.histories.count == 0 && is_in_older_use(directory);
    if (slot->is_left_to_older)
        return EAGAIN;
    /* Sync first: the last writer may have died before its sync, and we overwrite what its group replaces. */
    errnum = slot->pair_count == 0 ? disk_sync_directory(directory) : disk_sync(slot->file);

    /*
     * After a failed sync, the dead owner's decisions may exist only in the page cache, marked clean. So
     * they are written again, and synced, before the group that says "revoked": others read this file
     * without a lock, and act on that word as soon as they see it.
     */
    if (errnum == 0)
        errnum = append_active_owners(slot, OWNER_ACTIVE);
    return errnum != 0 ? errnum : append_active_owners(slot, OWNER_REVOKED);
}

bool slot_fault(const char *directory, const struct slot *slot, int errnum, struct fault *fault)
{
    static const char *const explanations[] = {
        [SLOT_SOUND] = "cannot be used",
        [SLOT_COPIED] =
            "is a copy or was restored, so it may lack decisions; if it was moved here on purpose "
            "and is the latest, run `troth adopt`",
        [SLOT_DAMAGED] = "is damaged; check the disk, then run `troth adopt` to use the decisions that can "
                         "still be read",
        [SLOT_NEWER] = "was written by a newer release of Troth; use that release or a later one",
    };
    if (errnum != 0)
        return fault_errno(fault, errnum, "cannot use the decision log %s/" SLOT_NAME_FORMAT, directory,
                           slot->number);
    return fault_set(fault, FAULT_PERMANENT, "the decision log %s/" SLOT_NAME_FORMAT " %s", directory,
                     slot->number, explanations[slot->health]);
}

enum attempt { TAKEN, TRY_ANOTHER, GIVE_UP };

static enum attempt try_slot(const char *directory, unsigned number, struct slot *slot, struct fault *fault)
{
    /* A file that cannot be used is passed over, but failing to make a new one would only repeat. */
    int errnum = slot_take(directory, number, DISK_WRITE, slot);
    bool is_new = errnum == ENOENT;
    if (is_new) {
        slot_close(slot);
        errnum = slot_take(directory, number, DISK_CREATE, slot);
    }
    if (errnum == 0 && slot->health == SLOT_SOUND)
        return TAKEN;

    bool hopeless = slot->is_left_to_older || errnum == ENOMEM || errnum == EMFILE || errnum == ENFILE ||
                    (is_new && errnum != EAGAIN) || (errnum == 0 && slot->health == SLOT_NEWER);
    if (slot->is_left_to_older)
        fault_set(fault, FAULT_PERMANENT, OLDER_IS_RUNNING);
    else if (errnum != EAGAIN)
        slot_fault(directory, slot, errnum, fault);
    slot_close(slot);
    return hopeless ? GIVE_UP : TRY_ANOTHER;
}

bool slot_take_any(const char *directory, unsigned avoid, struct slot *slot, struct fault *fault)
{
    int errnum = disk_make_directory(directory);
    if (errnum == EREMOTE)
        return fault_set(
            fault, FAULT_PERMANENT,
            "the decisions directory %s is on NFS or SMB, where a lock can lapse while its process "
            "still decides; use a local disk, or resource:NAME",
            directory);
    if (errnum != 0)
        return fault_errno(fault, errnum, "cannot create the decisions directory %s", directory);
    fault_set(fault, FAULT_TRANSIENT, "%d processes are using %s already; give some another directory",
              MOST_SLOTS, directory);
    enum attempt attempt = TRY_ANOTHER;
    for (unsigned number = 0; attempt == TRY_ANOTHER && number < MOST_SLOTS; number++)
        attempt = number == avoid ? TRY_ANOTHER : try_slot(directory, number, slot, fault);
    return attempt == TAKEN;
}
