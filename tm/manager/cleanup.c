#include "tm/manager/cleanup.h"

enum { ROLLBACKS_PER_PASS = 1024, MOST_ROLLBACKS = 64 * ROLLBACKS_PER_PASS };

void cleanup_ask(troth_tm *tm)
{
    tm->cleanup.passes_wanted++;
    os_wake_all(&tm->lock);
}

void cleanup_add_orphan(troth_tm *tm, struct orphan orphan)
{
    tm->cleanup.dropped_orphan |= !array_append(&tm->cleanup.orphans, &orphan, sizeof orphan);
    cleanup_ask(tm);
}

void cleanup_add_rollback(troth_tm *tm, struct rollback rollback)
{
    struct array *rollbacks = &tm->cleanup.rollbacks;
    os_lock(&tm->lock);
    if (rollbacks->count < MOST_ROLLBACKS && array_append(rollbacks, &rollback, sizeof rollback) &&
        rollbacks->count % ROLLBACKS_PER_PASS == 0)
        cleanup_ask(tm);
    os_unlock(&tm->lock);
}

bool cleanup_record_mixed(troth_tm *tm, struct outcome outcome)
{
    char id[TROTH_ID_SIZE];
    char aside[LABEL_ASIDE_SIZE];
    txid_to_text(outcome.key, id);
    manager_log(tm, TROTH_LOG_ERROR, "transaction %s%s has a heuristic outcome: %s", id,
                label_aside(outcome.label.text, aside), outcome.text);

    outcome.kind = OUTCOME_MIXED;
    outcome.at = os_unix_time();
    struct fault fault;
    if (tm->store->ops->amend(tm->store, &(struct log_state){.outcomes = {&outcome, 1, 1}}, &fault))
        return true;
    manager_log(tm, TROTH_LOG_ERROR, "cannot record that yet: %s", fault.text);
    os_lock(&tm->lock);
    (void)state_put_outcome(&tm->cleanup.unrecorded, &outcome);
    cleanup_ask(tm);
    os_unlock(&tm->lock);
    return false;
}

static bool has_orphan(const troth_tm *tm, struct txid txid)
{
    ARRAY_EACH (const struct orphan, orphan, &tm->cleanup.orphans) {
        if (txid_compare(orphan->txid, txid) == 0)
            return true;
    }
    return false;
}

void cleanup_await_orphans(troth_tm *tm, struct txid txid, int64_t deadline_ms)
{
    os_lock(&tm->lock);
    while (has_orphan(tm, txid) && os_now_ms() < deadline_ms)
        os_wait(&tm->lock, deadline_ms);
    os_unlock(&tm->lock);
}

/* A history with many gaps counts as something left, since a last pass would seal it. */
bool cleanup_is_done(troth_tm *tm)
{
    const struct cleanup *cleanup = &tm->cleanup;
    os_lock(&tm->lock);
    bool done = LIST_EMPTY(&tm->in_flight) && cleanup->passes_done == cleanup->passes_wanted &&
                !cleanup->dropped_orphan && cleanup->rollbacks.count <= SPANS_KEPT;
    os_unlock(&tm->lock);
    return done;
}
