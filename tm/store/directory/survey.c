/* survey.c - reads every slot, and notices when a neighbour dies. */
#include "tm/store/directory/directory.h"

#include <errno.h>
#include <stdlib.h>

enum { READ_ATTEMPTS = 5, READ_PAUSE_MS = 2, COARSEST_FILE_TIME_MS = 1000 };

bool directory_list(const struct directory *directory, struct array *numbers, struct fault *fault)
{
    int errnum = disk_list_slots(directory->path, numbers);
    return errnum == 0 || errnum == ENOENT ||
           fault_errno(fault, errnum, "cannot read the decisions directory %s", directory->path);
}

bool directory_check_exists(struct store *store, struct fault *fault)
{
    const char *path = ((struct directory *)store)->path;
    struct array numbers = {0};
    int errnum = disk_list_slots(path, &numbers);
    array_release(&numbers);
    return errnum != ENOENT ||
           fault_set(
               fault, FAULT_PERMANENT,
               "the decisions directory %s does not exist; check the `decisions` setting, and that this is "
               "the application's host. If the application has yet to run, or the directory is lost for "
               "good, start the application or `troth watch`, which creates it",
               path);
}

/* A read without the lock can catch a write half done, which looks like damage until it is read again. */
static int peek(const char *path, unsigned number, struct slot *slot)
{
    *slot = (struct slot){.number = number};
    int errnum = disk_open(path, number, DISK_READ, &slot->file);
    for (int attempt = 1; errnum == 0; attempt++) {
        errnum = slot_read(slot);
        if (errnum != 0 || slot->health != SLOT_DAMAGED)
            break;
        if (attempt == READ_ATTEMPTS)
            return disk_is_locked(slot->file, WRITER_LOCK) ? EAGAIN : 0;
        os_sleep_ms(READ_PAUSE_MS);
    }
    return errnum;
}

static bool note_living(struct slot *slot)
{
    bool someone_died = false;
    ARRAY_EACH (struct owner, owner, &slot->state.owners) {
        owner->alive = owner->state == OWNER_ACTIVE && disk_is_locked(slot->file, owner->key.owner);
        someone_died |= owner->state == OWNER_ACTIVE && !owner->alive;
    }
    return someone_died;
}

static int read_after_revoking(const char *path, unsigned number, bool revoke, struct slot *slot, bool *busy)
{
    int errnum = peek(path, number, slot);
    if (errnum != 0 || slot->health != SLOT_SOUND || !note_living(slot) || !revoke)
        return errnum;
    struct slot taken;
    errnum = slot_take(path, number, DISK_WRITE, &taken);
    if (errnum == EAGAIN) {
        *busy = true; /* Someone else is revoking it right now. */
        slot_close(&taken);
        return 0;
    }
    slot_close(slot);
    *slot = taken;
    return errnum;
}

static bool add_problem(struct survey *survey, const char *path, const struct slot *slot, int errnum)
{
    struct fault problem;
    slot_fault(path, slot, errnum, &problem);
    return survey_add_problem(survey, &problem);
}

static bool survey_slot(const char *path, unsigned number, bool revoke, struct survey *survey,
                        struct log_state *untrusted, struct fault *fault)
{
    struct slot slot;
    int errnum = read_after_revoking(path, number, revoke, &slot, &survey->busy);
    bool kept = true;
    if (errnum == EAGAIN || errnum == ENOENT) {
        survey->busy = true;
    } else if (errnum != 0) {
        kept = add_problem(survey, path, &slot, errnum);
    } else if (slot.health == SLOT_SOUND) {
        kept = state_merge(&survey->state, &slot.state);
    } else {
        ARRAY_EACH (struct owner, owner, &slot.state.owners)
            owner->proof = slot.health == SLOT_COPIED ? PROOF_COPIED : PROOF_DAMAGED;
        slot.state.moves.count = 0;
        kept = state_merge(untrusted, &slot.state) && add_problem(survey, path, &slot, 0);
    }
    if (errnum == 0 && slot.health == SLOT_NEWER)
        kept = slot_fault(path, &slot, 0, fault);
    else if (!kept)
        fault_no_memory(fault);
    slot_close(&slot);
    return kept;
}

bool directory_survey(struct store *store, enum survey_mode mode, struct survey *survey, struct fault *fault)
{
    struct directory *directory = (struct directory *)store;
    struct array numbers = {0};
    struct log_state untrusted = {0};
    unsigned own_number = NO_SLOT;
    bool read = (own_survey(directory, &survey->state, &own_number) || fault_no_memory(fault)) &&
                directory_list(directory, &numbers, fault);
    ARRAY_EACH (const unsigned, number, &numbers)
        read = read && (*number == own_number || survey_slot(directory->path, *number, mode != SURVEY_LOOK,
                                                             survey, &untrusted, fault));
    /* Merge the untrusted slots last, so that an original wins over its copy. */
    read = read && (state_merge(&survey->state, &untrusted) || fault_no_memory(fault));
    state_release(&untrusted);
    array_release(&numbers);
    return read;
}

static bool has_unsettled_owner(const struct slot *slot)
{
    ARRAY_EACH (const struct owner, owner, &slot->state.owners) {
        if (owner->state <= OWNER_REVOKED)
            return true;
    }
    return false;
}

enum slot_sight { SLOT_QUIET, SLOT_HELD, SLOT_HAS_NEWS };

/* A slot's holder recovers its past owners, so only a free slot that has changed is worth reading. */
static enum slot_sight look_at_slot(const char *path, unsigned number, uint64_t *seen_ns)
{
    struct slot slot = {.number = number};
    enum slot_sight sight = SLOT_QUIET;
    if (disk_open(path, number, DISK_READ, &slot.file) != 0)
        return sight;
    if (disk_is_locked(slot.file, WRITER_LOCK)) {
        *seen_ns = 0;
        sight = SLOT_HELD;
    } else if (disk_facts(slot.file, &slot.facts) == 0 && slot.facts.changed_ns != *seen_ns &&
               slot_read(&slot) == 0) {
        *seen_ns = slot.facts.changed_ns;
        sight = has_unsettled_owner(&slot) ? SLOT_HAS_NEWS : SLOT_QUIET;
    }
    slot_close(&slot);
    return sight;
}

/* From `start` upwards, and then round again from 0. */
static int compare_on_ring(const void *first, const void *second, void *start)
{
    unsigned a = *(const unsigned *)first - *(const unsigned *)start;
    unsigned b = *(const unsigned *)second - *(const unsigned *)start;
    return COMPARE(a, b);
}

/* File times are coarse, so go on listing for a while after the stamp has changed. */
static void update_ring(struct directory *directory, unsigned own_number)
{
    uint64_t stamp = disk_listing_stamp(directory->path);
    if (stamp != directory->ring_stamp || own_number != directory->ring_start)
        directory->ring_is_sure_ms = os_now_ms() + COARSEST_FILE_TIME_MS;
    if (directory->ring_is_sure_ms == 0)
        return;
    struct array *ring = &directory->ring;
    bool is_sure = os_now_ms() >= directory->ring_is_sure_ms;
    directory->ring_stamp = stamp;
    directory->ring_start = own_number;
    ring->count = 0;
    if (disk_list_slots(directory->path, ring) == 0 && is_sure) /* The periodic survey reports a failure. */
        directory->ring_is_sure_ms = 0;
    if (ring->count > 0)
        qsort_r(ring->items, ring->count, sizeof own_number, compare_on_ring, &own_number);
}

/*
 * A process watches only the slots that follow its own, up to its eighth live neighbour. So each slot has
 * several watchers, in case some are frozen. However many processes run, each opens only a few slots, and
 * only a few race to recover a dead one.
 */
enum { NEIGHBOURS_WATCHED = 8 };

bool directory_has_news(struct store *store)
{
    struct directory *directory = (struct directory *)store;
    unsigned own_number = own_replace_if_deleted(directory);
    size_t held_count = 0;
    bool news = false;
    update_ring(directory, own_number);
    ARRAY_EACH (const unsigned, number, &directory->ring) {
        /* Only a file that was named by hand can share its element, and then both are read more often. */
        uint64_t *seen_ns = &directory->seen_ns[*number % MOST_SLOTS];
        if (*number == own_number) {
            *seen_ns = 0;
            continue;
        }
        enum slot_sight sight = look_at_slot(directory->path, *number, seen_ns);
        news |= sight == SLOT_HAS_NEWS;
        if (sight == SLOT_HELD && ++held_count == NEIGHBOURS_WATCHED)
            break;
    }
    return news;
}
