/*
 * directory.c - the store's life, this process's slot, and the point at which a transaction becomes
 * committed.
 *
 * Threads queue their records, and whichever finds the disk idle writes and syncs them for all. After any
 * failure the slot is given up: a second sync would prove nothing, and letting go of the lock revokes us, so
 * that recovery can read what really is there and settle it.
 */
#include "tm/store/directory/directory.h"
#include "tm/store/record.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Every function that does not take the lock expects it to be held. */
static unsigned own_number(const struct directory *directory)
{
    return directory->owner == 0 ? NO_SLOT : directory->own.number;
}

/* Release the lock for work on the disk. `writing` keeps other threads off the disk until end_writing(). */
static void begin_writing(struct directory *directory)
{
    assert(!directory->writing);
    directory->writing = true;
    os_unlock(&directory->lock);
}

static void end_writing(struct directory *directory)
{
    os_lock(&directory->lock);
    directory->writing = false;
    os_wake_all(&directory->lock);
}

static void write_queued(struct directory *directory, struct waiter *waiters)
{
    bool touched = false;
    int errnum = slot_compose(&directory->own, &directory->queued, &directory->group);
    directory->waiters = NULL;
    buffer_clear(&directory->queued);
    begin_writing(directory);
    if (errnum == 0)
        errnum = group_write(directory->own.file, &directory->group, &touched);
    end_writing(directory);
    if (errnum == 0) {
        directory->durable = directory->own.last;
        answer_all(waiters, STORE_DURABLE, NULL);
        return;
    }
    /* Give up the slot, and refuse the threads that queued their records during the write. */
    struct fault fault;
    slot_fault(directory->path, &directory->own, errnum, &fault);
    answer_all(waiters, touched ? STORE_IN_DOUBT : STORE_REFUSED, &fault);
    answer_all(directory->waiters, STORE_REFUSED, &fault);
    directory->waiters = NULL;
    directory->owner = 0;
    directory->failed_slot = directory->own.number;
    buffer_clear(&directory->queued);
    slot_close(&directory->own);
}

static enum store_write make_durable(struct directory *directory, struct fault *fault)
{
    struct waiter waiter = {.next = directory->waiters, .fault = fault};
    if (!directory->writing) {
        write_queued(directory, &waiter);
        return waiter.answer;
    }
    directory->waiters = &waiter;
    do
        os_wait(&directory->lock, NO_DEADLINE);
    while (directory->writing && !waiter.answered);
    if (!waiter.answered)
        write_queued(directory, directory->waiters);
    return waiter.answer;
}

/* Make the records queued since `start` part of the log state, or else take them back. */
static bool accept_queued(struct directory *directory, size_t start, struct fault *fault)
{
    struct buffer *queued = &directory->queued;
    if (!queued->failed &&
        records_apply(&directory->own.state, queued->data + start, queued->size - start) == 0)
        return true;
    queued->size = start;
    queued->failed = false;
    return fault_no_memory(fault);
}

static bool check_claim(const struct directory *directory, uint64_t owner, struct fault *fault)
{
    return (owner != 0 && directory->owner == owner) ||
           fault_set(fault, FAULT_TRANSIENT, "the decision log in %s failed during this transaction",
                     directory->path);
}

static bool take_new_slot(const struct directory *directory, struct slot *slot, uint64_t id,
                          struct fault *fault)
{
    if (!slot_take_any(directory->path, directory->failed_slot, slot, fault))
        return false;
    struct owner owner = owner_of_this_process(id, directory->store.host);
    struct buffer records = {0};
    /* Take the owner's lock first, since an owner that is on the disk without it counts as dead. */
    int errnum = id == 0 ? EAGAIN : disk_lock(slot->file, id);
    if (errnum == 0) {
        record_owner(&records, &owner);
        record_history(&records, &(struct history){.key = owner.key});
        errnum = slot_append(slot, &records);
    }
    if (errnum != 0) {
        slot_fault(directory->path, slot, errnum, fault);
        slot_close(slot);
    }
    return errnum == 0;
}

static bool make_claim(struct directory *directory, struct fault *fault)
{
    struct slot slot;
    uint64_t id = os_random();
    begin_writing(directory);
    bool taken = take_new_slot(directory, &slot, id, fault);
    end_writing(directory);
    directory->failed_slot = NO_SLOT; /* If no other would do, the next attempt may go back to it. */
    if (taken) {
        directory->own = slot;
        directory->owner = id;
        directory->durable = directory->enrolled_by = slot.last;
    }
    return taken;
}

static bool own_claim(struct store *store, struct claim *claim, struct fault *fault)
{
    struct directory *directory = (struct directory *)store;
    os_lock(&directory->lock);
    while (directory->owner == 0 && directory->writing)
        os_wait(&directory->lock, NO_DEADLINE);
    bool claimed = directory->owner != 0 || make_claim(directory, fault);
    *claim = (struct claim){directory->owner, directory->durable};
    os_unlock(&directory->lock);
    return claimed;
}

static bool enroll(struct directory *directory, const struct participant *participant, struct fault *fault)
{
    struct owner *owner = state_owner(&directory->own.state, directory->owner);
    if (owner_has_participant(owner, participant))
        return directory->durable >= directory->enrolled_by ||
               make_durable(directory, fault) == STORE_DURABLE;

    /* The list is lengthened only to be recorded. Accepting the record adds the participant for good. */
    if (!array_append(&owner->participants, participant, sizeof *participant))
        return fault_no_memory(fault);
    size_t start = directory->queued.size;
    record_owner(&directory->queued, owner);
    owner->participants.count--;
    directory->enrolled_by = directory->own.highest + 1;
    return accept_queued(directory, start, fault) && make_durable(directory, fault) == STORE_DURABLE;
}

static bool own_enroll(struct store *store, uint64_t owner, const struct participant *participant,
                       struct fault *fault)
{
    struct directory *directory = (struct directory *)store;
    os_lock(&directory->lock);
    bool enrolled = check_claim(directory, owner, fault) && enroll(directory, participant, fault);
    os_unlock(&directory->lock);
    return enrolled;
}

static bool queue_decision(struct directory *directory, const struct decision *decision, struct fault *fault)
{
    size_t start = directory->queued.size;
    if (!check_claim(directory, decision->key.owner, fault))
        return false;
    record_decision(&directory->queued, decision);
    return accept_queued(directory, start, fault);
}

static enum store_write own_decide(struct store *store, const struct decision *decision, struct fault *fault)
{
    struct directory *directory = (struct directory *)store;
    os_lock(&directory->lock);
    enum store_write answer =
        queue_decision(directory, decision, fault) ? make_durable(directory, fault) : STORE_REFUSED;
    os_unlock(&directory->lock);
    return answer;
}

/* The record is written with the next group. After a crash before that, recovery finds the branches done. */
static void own_progress(struct store *store, const struct decision *decision)
{
    struct directory *directory = (struct directory *)store;
    struct fault unused;
    os_lock(&directory->lock);
    if (state_decision(&directory->own.state, decision->key) != NULL)
        (void)queue_decision(directory, decision, &unused);
    os_unlock(&directory->lock);
}

/* No record is written, since the older history on the disk stays true. The next checkpoint has the change.
 */
static void own_close_gap(struct store *store, struct txid txid, enum span_kind kind)
{
    struct directory *directory = (struct directory *)store;
    os_lock(&directory->lock);
    if (directory->owner == txid.owner)
        (void)history_add(state_history(&directory->own.state, txid.owner), txid.sequence, kind);
    os_unlock(&directory->lock);
}

static bool own_holds(struct store *store, uint64_t owner)
{
    struct directory *directory = (struct directory *)store;
    os_lock(&directory->lock);
    bool holds = directory->owner == owner;
    os_unlock(&directory->lock);
    return holds;
}

static void own_resign(struct store *store, bool in_good_order)
{
    struct directory *directory = (struct directory *)store;
    struct fault fault;
    os_lock(&directory->lock);
    while (directory->writing)
        os_wait(&directory->lock, NO_DEADLINE);
    uint64_t id = directory->owner;
    if (id != 0 && in_good_order && state_first_decision_of(&directory->own.state, id) == NULL) {
        struct owner owner = *state_owner(&directory->own.state, id);
        size_t start = directory->queued.size;
        owner.state = OWNER_CLOSED;
        owner.watermark = directory->own.last;
        record_owner(&directory->queued, &owner);
        record_history(&directory->queued, state_history(&directory->own.state, id));
        (void)accept_queued(directory, start, &fault);
    }
    directory->owner = 0; /* Nothing may be decided after the record that says so. */
    if (id != 0)
        (void)make_durable(directory, &fault);
    slot_close(&directory->own);
    os_unlock(&directory->lock);
}

bool own_survey(struct directory *directory, struct log_state *state, unsigned *number)
{
    os_lock(&directory->lock);
    *number = own_number(directory);
    bool copied = directory->owner == 0 || state_merge(state, &directory->own.state);
    struct owner *self = state_owner(state, directory->owner);
    if (self != NULL)
        self->alive = self->mine = true;
    os_unlock(&directory->lock);
    return copied;
}

bool own_amend(struct directory *directory, const struct log_state *changes, unsigned *number,
               struct fault *fault)
{
    bool amended = true;
    os_lock(&directory->lock);
    *number = own_number(directory);
    size_t start = directory->queued.size;
    if (directory->owner != 0)
        record_changes(&directory->queued, &directory->own.state, changes, true);
    if (directory->queued.size > start || directory->queued.failed)
        amended = accept_queued(directory, start, fault) && make_durable(directory, fault) == STORE_DURABLE;
    os_unlock(&directory->lock);
    return amended;
}

/* No other process can reach a deleted file, so its whole log state can safely go on in a new one. */
static void move_to_new_slot(struct directory *directory)
{
    struct slot slot;
    struct fault fault;
    begin_writing(directory);
    bool taken = slot_take_any(directory->path, NO_SLOT, &slot, &fault);
    end_writing(directory);
    if (!taken)
        return;
    if (disk_lock(slot.file, directory->owner) != 0 || !state_merge(&slot.state, &directory->own.state)) {
        slot_close(&slot);
        return;
    }
    slot.highest = GREATER(slot.highest, directory->own.highest); /* Watermarks must keep rising. */
    slot.checkpoint = 0;
    slot_close(&directory->own);
    directory->own = slot;
    (void)make_durable(directory, &fault);
}

static bool slot_was_deleted(struct directory *directory)
{
    struct disk_facts facts;
    return directory->owner != 0 && disk_facts(directory->own.file, &facts) == 0 && facts.unlinked;
}

unsigned own_replace_if_deleted(struct directory *directory)
{
    os_lock(&directory->lock);
    /* Check again after each wait, since a new claim may have taken a sound slot meanwhile. */
    bool deleted;
    while ((deleted = slot_was_deleted(directory)) && directory->writing)
        os_wait(&directory->lock, NO_DEADLINE);
    if (deleted)
        move_to_new_slot(directory);
    unsigned number = own_number(directory);
    os_unlock(&directory->lock);
    return number;
}

static void destroy(struct store *store)
{
    struct directory *directory = (struct directory *)store;
    slot_close(&directory->own);
    buffer_release(&directory->queued);
    group_release(&directory->group);
    array_release(&directory->ring);
    os_lock_destroy(&directory->lock);
    free(directory->path);
    free(directory);
}

static const struct store_ops directory_ops = {
    .check_exists = directory_check_exists,
    .claim = own_claim,
    .enroll = own_enroll,
    .decide = own_decide,
    .progress = own_progress,
    .close_gap = own_close_gap,
    .holds = own_holds,
    .survey = directory_survey,
    .amend = directory_amend,
    .has_news = directory_has_news,
    .adopt = directory_adopt,
    .resign = own_resign,
    .destroy = destroy,
};

struct store *directory_store_create(const char *path)
{
    struct directory *directory = calloc(1, sizeof *directory);
    if (directory == NULL || (directory->path = strdup(path)) == NULL) {
        free(directory);
        return NULL;
    }
    directory->store.ops = &directory_ops;
    directory->failed_slot = NO_SLOT;
    os_lock_init(&directory->lock);
    return &directory->store;
}
