#include "tm/txn/watchdog.h"

#include "tm/manager/cleanup.h"
#include "xa/base/unwind.h"

/* Cutting the socket frees an idle session's locks. One that is waiting for a lock needs the reaper too. */
static void cut_connections(struct txn *txn)
{
    BRANCH_EACH (branch, txn) {
        if (branch_is_started(branch) || branch->connection->lent)
            rm_cut(branch->connection->rm);
        if (branch_is_started(branch))
            cleanup_add_orphan(txn->tm,
                               (struct orphan){branch->connection->resource, branch->fence, txn->entry.txid});
    }
}

/* The transaction's thread cannot see the application's own waits. What it does see overrides this. */
static void note_awaited(struct txn *txn)
{
    BRANCH_EACH (branch, txn) {
        const struct branch *none = NULL;
        bool is_always_busy = branch->connection->resource->driver->cannot_withhold; /* ODBC cannot tell. */
        if (branch_is_started(branch) && !is_always_busy && rm_activity(branch->connection->rm).is_busy)
            atomic_compare_exchange_strong(&txn->lifetime.awaited, &none, branch);
    }
}

static bool has_expired(struct lifetime *lifetime, int64_t now_ms)
{
    if (now_ms >= lifetime->deadline_ms)
        return true;
    bool has_thread = thread_exists(lifetime->used_by) || thread_exists(lifetime->begun_by);
    lifetime->threadless_since_ms = has_thread ? NO_DEADLINE : LESSER(lifetime->threadless_since_ms, now_ms);
    lifetime->abandoned = !has_thread && now_ms - lifetime->threadless_since_ms >= HANDOVER_MS;
    return lifetime->abandoned;
}

/* Nobody is reading its replies, so a commit that failed shows only in a scan or as a broken connection. */
static bool is_stuck(const struct txn *txn, int64_t now_ms)
{
    bool stuck = txn->entry.seen_prepared_ms >= txn->lifetime.deadline_ms;
    BRANCH_EACH (branch, txn)
        stuck |= now_ms >= txn->lifetime.deadline_ms && branch_is_started(branch) &&
                 rm_is_broken(branch->connection->rm);
    return stuck;
}

void watchdog_look(troth_tm *tm)
{
    int64_t now_ms = os_now_ms();
    for (struct in_flight *entry = LIST_FIRST(&tm->in_flight), *next; entry != NULL; entry = next) {
        struct txn *txn = (struct txn *)entry;
        next = LIST_NEXT(entry, link);
        if (txn->phase == TXN_ACTIVE && has_expired(&txn->lifetime, now_ms)) {
            txn_move(txn, TXN_EXPIRED);
            note_awaited(txn);
            cut_connections(txn);
        } else if (txn->phase == TXN_ASYNC && is_stuck(txn, now_ms)) {
            txn_move(txn, TXN_RECLAIMED);
            cut_connections(txn);
            manager_leave(entry);
        }
    }
}

/* A transaction that is not listed may be being reset by its own thread, so only its address is used. */
static bool is_in_flight(troth_tm *tm, const struct txn *txn)
{
    struct in_flight *entry;
    LIST_FOREACH (entry, &tm->in_flight, link) {
        if (entry == &txn->entry)
            return true;
    }
    return false;
}

static void cancel(struct txn *txn)
{
    txn->victim.is_cancelled = true;
    if (txn->phase == TXN_ACTIVE) {
        txn_move(txn, TXN_EXPIRED);
        cut_connections(txn);
        return;
    }
    /* Its own thread is ending it, and hands the sessions that it loses to the reaper. */
    BRANCH_EACH (branch, txn) {
        if (branch_is_started(branch))
            rm_cut(branch->connection->rm);
    }
}

void watchdog_cancel(troth_tm *tm, struct txn *txn)
{
    os_lock(&tm->lock);
    if (is_in_flight(tm, txn) && !txn->victim.is_immune)
        cancel(txn);
    os_unlock(&tm->lock);
}
