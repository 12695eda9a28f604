/*
 * forget.c - this process's deferred writes, above all the erasing of its finished decisions.
 *
 * Invariant: a decision is erased only with, or after, a history that has it. If a crash or a lack of memory
 * loses any of these writes, recovery finds that nothing is left to do and makes them itself.
 */
#include "tm/store/record.h"
#include "tm/store/shared/shared.h"

/* `finished` may lack the transaction if memory runs out, but must never have one that the history lacks. */
static void note_finished(struct shared *shared, uint64_t sequence)
{
    if (history_add(&shared->history, sequence, SPAN_COMMITTED))
        (void)history_add(&shared->finished, sequence, SPAN_COMMITTED);
}

void shared_progress(struct store *store, const struct decision *decision)
{
    struct shared *shared = (struct shared *)store;
    shared->continuity.has_decided = true;
    os_lock(&shared->lock);
    if (decision->key.owner == shared->self.key.owner && decision_is_done(decision))
        note_finished(shared, decision->key.sequence);
    else if (decision->key.owner == shared->self.key.owner)
        record_kept_decision(
            changes_add(&shared->deferred, CHANGE_REPLACE, entry_key_of(ENTRY_DECISION, decision->key)),
            decision);
    os_unlock(&shared->lock);
}

/* The history is written when a decision is next erased. The older one in the registry stays true. */
void shared_close_gap(struct store *store, struct txid txid, enum span_kind kind)
{
    struct shared *shared = (struct shared *)store;
    os_lock(&shared->lock);
    if (txid.owner == shared->self.key.owner)
        (void)history_add(&shared->history, txid.sequence, kind);
    os_unlock(&shared->lock);
}

static void take_deferred(struct shared *shared)
{
    os_lock(&shared->lock);
    shared->unwritten = shared->deferred;
    shared->deferred = (struct changes){0};
    os_unlock(&shared->lock);
}

static void take_finished(struct shared *shared)
{
    struct changes *changes = &shared->unwritten;
    os_lock(&shared->lock);
    if (shared->finished.spans.count > 0) {
        shared->history.version++;
        changes_put_history(changes, &shared->history);
    }
    ARRAY_EACH (const struct span, span, &shared->finished.spans)
        changes_erase_range(
            changes, (struct entry_key){ENTRY_DECISION, shared->history.key.owner, span->first}, span->last);
    if (!changes->bodies.failed)
        shared->finished.spans.count = 0;
    os_unlock(&shared->lock);
}

/* Keep a failed write for the next call. Without it, recovery could keep a decision until a server restarts.
 */
static bool flush(struct shared *shared, struct fault *fault)
{
    bool written = shared_try_write(shared, &shared->unwritten, 0, fault) == WRITE_DURABLE;
    if (written || shared->unwritten.bodies.failed)
        changes_release(&shared->unwritten);
    return written;
}

/* Each kind is a write of its own, since two changes of one write must not touch the same entry. */
bool shared_write_deferred(struct shared *shared, struct fault *fault)
{
    if (shared->registry->present_owner == 0)
        return true;
    if (!flush(shared, fault))
        return false;
    take_deferred(shared);
    if (!flush(shared, fault))
        return false;
    take_finished(shared);
    return flush(shared, fault);
}
