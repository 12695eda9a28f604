/* amend.c - writes what recovery or an operator has concluded, to whichever slots it concerns. */
#include "tm/store/directory/directory.h"
#include "tm/store/record.h"

#include <errno.h>
#include <stdlib.h>

void record_changes(struct buffer *out, const struct log_state *state, const struct log_state *changes,
                    bool is_own)
{
    ARRAY_EACH (const struct outcome, outcome, &changes->outcomes) {
        const struct outcome *known = state_outcome(state, outcome->key);
        if (known == NULL ? is_own : known->kind < outcome->kind)
            record_outcome(out, outcome);
    }
    if (is_own)
        record_state(out, &(struct log_state){.moves = changes->moves, .resolutions = changes->resolutions});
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
    int errnum = slot_append(slot, records);
    bool written = errnum == 0 || slot_fault(path, slot, errnum, fault);
    slot_close(slot);
    return written;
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

/* Look before locking the slot, since a process that is starting skips a locked one. */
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

/* If a sound slot has the owner, that slot is the authority, and any other holds a stale copy. */
static bool is_in_sound_slot(const struct log_state *known, uint64_t id)
{
    const struct owner *owner = state_owner(known, id);
    return owner != NULL && owner->proof <= PROOF_GAPS;
}

/* Record what a copied or damaged slot holds, with its owners revoked. */
static void record_salvage(struct buffer *out, const struct slot *slot, const struct log_state *known)
{
    const struct log_state *state = &slot->state;
    ARRAY_EACH (const struct owner, owner, &state->owners) {
        struct owner copy = *owner;
        if (copy.state == OWNER_ACTIVE) {
            copy.state = OWNER_REVOKED;
            copy.watermark = slot->last;
        }
        if (slot->health == SLOT_DAMAGED)
            copy.proof = PROOF_GAPS;
        if (!is_in_sound_slot(known, owner->key.owner))
            record_owner(out, &copy);
    }
    ARRAY_EACH (const struct history, history, &state->histories) {
        if (!is_in_sound_slot(known, history->key.owner))
            record_history(out, history);
    }
    ARRAY_EACH (const struct decision, decision, &state->decisions) {
        uint64_t id = decision->key.owner;
        if (is_in_sound_slot(known, id))
            continue;
        if (state_owner(state, id) == NULL) /* Damage took the owner's own record. */
            record_owner(out, &(struct owner){.key.owner = id, .state = OWNER_REVOKED, .proof = PROOF_GAPS});
        record_decision(out, decision);
    }
    record_state(out, &(struct log_state){.outcomes = state->outcomes, .resolutions = state->resolutions});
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
        if (disk_open(directory->path, *number, DISK_READ, &slot.file) == 0)
            (void)slot_read(&slot); /* A failure is reported later, when the slot is locked. */
        if (!array_append(candidates, &(struct candidate){*number, slot.last}, sizeof(struct candidate)))
            listed = fault_no_memory(fault);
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
