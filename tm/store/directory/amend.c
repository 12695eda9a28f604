/* amend.c - writes what recovery or an operator has concluded, to whichever slots it concerns. */
#include "tm/store/directory/directory.h"
#include "tm/store/record.h"

#include <errno.h>
#include <stdlib.h>

void record_changes(struct buffer *out, const struct log_state *state, const struct log_state *changes,
                    bool is_home)
{
    ARRAY_EACH (const struct outcome, outcome, &changes->outcomes) {
        const struct outcome *known = state_outcome(state, outcome->key);
        if (known == NULL ? is_home : known->kind < outcome->kind)
            record_outcome(out, outcome);
    }
    ARRAY_EACH (const struct move, move, &changes->moves) {
        if (is_home)
            record_move(out, move);
    }
    ARRAY_EACH (const struct resolution, resolution, &changes->resolutions) {
        if (is_home)
            record_resolution(out, resolution);
    }
    ARRAY_EACH (const struct history, history, &changes->histories) {
        const struct owner *known = state_owner(state, history->key.owner);
        if (known != NULL && known->state == OWNER_REVOKED)
            record_history(out, history);
    }
    ARRAY_EACH (const struct decision, decision, &changes->decisions) {
        if (state_decision(state, decision->key) != NULL)
            record_decision(out, decision);
    }
    ARRAY_EACH (const struct owner, owner, &changes->owners) {
        const struct owner *known = state_owner(state, owner->key.owner);
        if (known != NULL && known->state == OWNER_REVOKED)
            record_owner(out, owner);
    }
}

/* Closes the slot. */
static bool finish_writing(const char *path, struct slot *slot, struct buffer *records, struct fault *fault)
{
    int errnum = records->size > 0 || records->failed ? slot_append(slot, records) : 0;
    if (errnum != 0)
        slot_fault(path, slot, errnum, fault);
    buffer_release(records);
    slot_close(slot);
    return errnum == 0;
}

static bool amend_any_slot(const char *path, const struct log_state *changes, struct fault *fault)
{
    struct slot slot;
    struct buffer records = {0};
    if (changes->outcomes.count + changes->moves.count + changes->resolutions.count == 0)
        return true;
    if (!slot_take_any(path, NO_SLOT, &slot, fault))
        return false;
    record_changes(&records, &slot.state, changes, true);
    return finish_writing(path, &slot, &records, fault);
}

/* Locking a slot makes a process that is starting pass it by, so look before taking it. */
static bool concerns(const char *path, unsigned number, const struct log_state *changes)
{
    struct slot slot = {.number = number};
    struct buffer records = {0};
    if (disk_open(path, number, DISK_READ, &slot.file) == 0 && !disk_is_locked(slot.file, WRITER_LOCK) &&
        slot_read(&slot) == 0)
        record_changes(&records, &slot.state, changes, false);
    bool concerned = records.size > 0;
    buffer_release(&records);
    slot_close(&slot);
    return concerned;
}

static bool amend_slot(const char *path, unsigned number, const struct log_state *changes,
                       struct fault *fault)
{
    struct slot slot;
    struct buffer records = {0};
    int errnum = slot_take(path, number, DISK_WRITE, &slot);
    if (errnum == 0 && slot.health == SLOT_SOUND)
        record_changes(&records, &slot.state, changes, false);
    bool usable = errnum == 0 || errnum == EAGAIN || slot_fault(path, &slot, errnum, fault);
    return finish_writing(path, &slot, &records, fault) && usable;
}

bool directory_amend(struct store *store, const struct log_state *changes, struct fault *fault)
{
    struct directory *directory = (struct directory *)store;
    struct array numbers = {0};
    unsigned own_number = NO_SLOT;
    /* Outcomes go first, so that a lookup can answer once the decision is forgotten. */
    bool amended = own_amend(directory, changes, &own_number, fault) &&
                   (own_number != NO_SLOT || amend_any_slot(directory->path, changes, fault)) &&
                   directory_list(directory, &numbers, fault);
    ARRAY_EACH (const unsigned, number, &numbers) {
        if (amended && *number != own_number && concerns(directory->path, *number, changes))
            amended = amend_slot(directory->path, *number, changes, fault);
    }
    array_release(&numbers);
    return amended;
}

/* An owner that a sound slot knows is left to that slot: any other is its stale copy. */
static bool has_sound_home(const struct log_state *known, uint64_t id)
{
    const struct owner *owner = state_owner(known, id);
    return owner != NULL && owner->proof <= PROOF_GAPS;
}

static void record_salvage(struct buffer *out, const struct slot *slot, const struct log_state *known)
{
    struct log_state salvage = {0};
    ARRAY_EACH (const struct owner, owner, &slot->state.owners) {
        struct owner copy = *owner;
        if (copy.state == OWNER_ACTIVE) {
            copy.state = OWNER_REVOKED;
            copy.watermark = slot->last;
        }
        if (slot->health == SLOT_DAMAGED)
            copy.proof = PROOF_GAPS;
        if (!has_sound_home(known, owner->key.owner))
            out->failed |= !state_put_owner(&salvage, &copy);
    }
    ARRAY_EACH (const struct decision, decision, &slot->state.decisions) {
        if (has_sound_home(known, decision->key.owner))
            continue;
        /* Damage may have taken the owner's own record. */
        const struct owner stand_in = {
            .key.owner = decision->key.owner, .state = OWNER_REVOKED, .proof = PROOF_GAPS};
        if (state_owner(&salvage, decision->key.owner) == NULL)
            out->failed |= !state_put_owner(&salvage, &stand_in);
        out->failed |= !state_put_decision(&salvage, decision);
    }
    ARRAY_EACH (const struct history, history, &slot->state.histories) {
        if (!has_sound_home(known, history->key.owner))
            out->failed |= !state_put_history(&salvage, history);
    }
    ARRAY_EACH (const struct outcome, outcome, &slot->state.outcomes)
        out->failed |= !state_put_outcome(&salvage, outcome);
    ARRAY_EACH (const struct resolution, resolution, &slot->state.resolutions)
        out->failed |= !state_put_resolution(&salvage, resolution);
    record_state(out, &salvage);
    state_release(&salvage);
}

/* The old file is renamed only once its contents are durable elsewhere, and is kept as evidence. */
static bool adopt_slot(struct store *store, const struct slot *old, struct fault *fault)
{
    const char *path = ((struct directory *)store)->path;
    struct survey known = {0};
    struct slot home;
    struct buffer records = {0};
    bool adopted =
        directory_survey(store, SURVEY_LOOK, &known, fault) && slot_take_any(path, NO_SLOT, &home, fault);
    if (adopted) {
        record_salvage(&records, old, &known.state);
        adopted = finish_writing(path, &home, &records, fault);
    }
    survey_release(&known);
    int errnum = adopted ? disk_retire(path, old->number, os_random()) : 0;
    return adopted && (errnum == 0 || slot_fault(path, old, errnum, fault));
}

struct candidate {
    unsigned number;
    uint64_t last;
};

static int newest_first(const void *a, const void *b)
{
    uint64_t first = ((const struct candidate *)a)->last;
    uint64_t second = ((const struct candidate *)b)->last;
    return (first < second) - (first > second);
}

/* Of several copies of one slot only the first adopted counts, so that must be the latest. */
static bool list_candidates(const struct directory *directory, struct array *candidates, struct fault *fault)
{
    struct array numbers = {0};
    bool listed = directory_list(directory, &numbers, fault);
    ARRAY_EACH (const unsigned, number, &numbers) {
        struct slot slot = {.number = *number};
        struct candidate *candidate = array_push(candidates, sizeof *candidate);
        if (disk_open(directory->path, *number, DISK_READ, &slot.file) == 0)
            (void)slot_read(&slot); /* Locking it reports a failure. */
        if (candidate == NULL)
            listed = fault_no_memory(fault);
        else
            *candidate = (struct candidate){*number, slot.last};
        slot_close(&slot);
    }
    if (candidates->count > 0)
        qsort(candidates->items, candidates->count, sizeof(struct candidate), newest_first);
    array_release(&numbers);
    return listed;
}

bool directory_adopt(struct store *store, size_t *adopted, struct fault *fault)
{
    struct directory *directory = (struct directory *)store;
    struct array candidates = {0};
    bool succeeded = list_candidates(directory, &candidates, fault);
    ARRAY_EACH (const struct candidate, candidate, &candidates) {
        struct slot slot = {0};
        int errnum = succeeded ? slot_lock(directory->path, candidate->number, DISK_WRITE, &slot) : EAGAIN;
        if (errnum == 0 && (slot.health == SLOT_COPIED || slot.health == SLOT_DAMAGED)) {
            succeeded = adopt_slot(store, &slot, fault);
            *adopted += succeeded;
        } else if (errnum != EAGAIN && (errnum != 0 || slot.health == SLOT_NEWER)) {
            succeeded = slot_fault(directory->path, &slot, errnum, fault);
        }
        slot_close(&slot);
    }
    array_release(&candidates);
    return succeeded;
}
