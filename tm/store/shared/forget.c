/*
 * forget.c - this process's writes that can wait, above all the erasing of its finished decisions.
 *
 * Invariant: a decision is erased only with, or after, a history that has it. If a crash or a lack of memory
 * loses any of these writes, recovery finds that nothing is left to do and makes them itself.
 */
#include "tm/store/record.h"
#include "tm/store/shared/shared.h"

#include <stdlib.h>
#include <string.h>

static void note_finished(struct shared *shared, uint64_t sequence)
{
    uint64_t *finished = history_add(&shared->history, sequence, SPAN_COMMITTED)
                             ? array_push(&shared->finished, sizeof *finished)
                             : NULL;
    if (finished != NULL)
        *finished = sequence;
}

void shared_progress(struct store *store, const struct decision *decision)
{
    struct shared *shared = (struct shared *)store;
    os_lock(&shared->lock);
    shared->has_decided = true;
    if (decision->key.owner == shared->self.key.owner && decision_is_done(decision))
        note_finished(shared, decision->key.sequence);
    else if (decision->key.owner == shared->self.key.owner)
        record_kept_decision(
            changes_add(&shared->deferred, CHANGE_REPLACE, entry_key_of(ENTRY_DECISION, decision->key)),
            decision);
    os_unlock(&shared->lock);
}

/* It is written when a decision is next erased. Until then the gap in the registry is as true. */
void shared_close_gap(struct store *store, struct txid txid, enum span_kind kind)
{
    struct shared *shared = (struct shared *)store;
    os_lock(&shared->lock);
    if (txid.owner == shared->self.key.owner)
        (void)history_add(&shared->history, txid.sequence, kind);
    os_unlock(&shared->lock);
}

static int rising(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

static void erase_runs(struct changes *changes, uint64_t owner, struct array *sequences)
{
    uint64_t *numbers = sequences->items;
    qsort(numbers, sequences->count, sizeof *numbers, rising);
    for (size_t first = 0, last = 0; first < sequences->count; first = ++last) {
        while (last + 1 < sequences->count && numbers[last + 1] <= numbers[last] + 1)
            last++;
        changes_erase_range(changes, (struct entry_key){ENTRY_DECISION, owner, numbers[first]},
                            numbers[last]);
    }
}

/* The numbers stay in the list until they are erased, while other threads add theirs behind them. */
static bool erase_finished(struct shared *shared, struct fault *fault)
{
    struct changes changes = {0};
    struct array *finished = &shared->finished;
    os_lock(&shared->lock);
    size_t count = finished->count;
    if (count > 0) {
        shared->history.version++;
        changes_put_history(&changes, &shared->history);
        erase_runs(&changes, shared->history.key.owner, finished);
    }
    os_unlock(&shared->lock);

    bool erased = shared_write(shared, &changes, 0, fault) == WRITE_DURABLE;
    changes_release(&changes);
    if (!erased || count == 0)
        return erased;
    os_lock(&shared->lock);
    finished->count -= count;
    memmove(finished->items, (uint64_t *)finished->items + count, finished->count * sizeof(uint64_t));
    os_unlock(&shared->lock);
    return true;
}

/* Queue them again. Without its progress, recovery would keep a decision until its server restarts. */
static void put_back(struct shared *shared, const struct changes *failed)
{
    os_lock(&shared->lock);
    ARRAY_EACH (const struct change, change, &failed->list) {
        struct buffer *body = changes_add(&shared->deferred, change->action, change->key);
        if (change->body_size > 0)
            buffer_add(body, failed->bodies.data + change->body_at, change->body_size);
    }
    os_unlock(&shared->lock);
}

static bool write_queued(struct shared *shared, struct fault *fault)
{
    os_lock(&shared->lock);
    struct changes changes = shared->deferred;
    shared->deferred = (struct changes){0};
    os_unlock(&shared->lock);
    bool written = shared_write(shared, &changes, 0, fault) == WRITE_DURABLE;
    if (!written && !changes.bodies.failed)
        put_back(shared, &changes);
    changes_release(&changes);
    return written;
}

bool shared_write_deferred(struct shared *shared, struct fault *fault)
{
    return shared->registry->present_owner == 0 ||
           (write_queued(shared, fault) && erase_finished(shared, fault));
}
