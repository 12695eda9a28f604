#include "tm/deadlock/detector.h"

#include "tm/deadlock/scout.h"
#include "tm/txn/txn.h"

#include <stdlib.h>

enum {
    TICK_MS = 25,
    STUCK_MS = 50,
    STAY_ACTIVE_MS = 1000, /* So that a busy manager need not be woken for each transaction. */
};

struct detector *detector_create(troth_tm *tm)
{
    size_t count = tm->config->resource_count;
    struct detector *detector = calloc(1, sizeof *detector + count * sizeof detector->scouts[0]);
    if (detector == NULL)
        return NULL;
    detector->tm = tm;
    os_lock_init(&detector->lock);
    for (size_t i = 0; i < count; i++) {
        detector->scouts[i] = (struct scout){.detector = detector, .index = i};
        detector->snapshots[i] =
            (struct snapshot){.resource = tm->config->resources[i].name, .taken_ms = INT64_MIN};
    }
    return detector;
}

/* Returns whether the transaction is stuck. */
static bool observe(struct txn *txn, int64_t now_ms)
{
    size_t worked_count = 0;
    int64_t longest_ms = -1;
    BRANCH_EACH (branch, txn) {
        struct branch_wait *wait = &branch->wait;
        struct rm_activity activity =
            branch_is_started(branch) ? rm_activity(branch->connection->rm) : (struct rm_activity){0};
        if (!activity.is_busy || !wait->activity.is_busy || activity.progress != wait->activity.progress)
            *wait = (struct branch_wait){.since_ms = now_ms};
        wait->activity = activity;
        worked_count += activity.has_worked;
    }
    BRANCH_EACH (branch, txn) {
        const struct branch_wait *wait = &branch->wait;
        if (wait->activity.is_busy && worked_count > wait->activity.has_worked)
            longest_ms = GREATER(longest_ms, now_ms - wait->since_ms);
    }
    txn->victim.is_stuck = longest_ms >= STUCK_MS && !txn->victim.is_immune;
    return txn->victim.is_stuck;
}

static void want(struct detector *detector, size_t index, bool is_wanted)
{
    struct scout *scout = &detector->scouts[index];
    const struct resource *resource = &detector->tm->resources[index];
    struct fault unused;
    is_wanted &= resource->driver->read_waits != NULL;
    if (is_wanted && !scout->is_wanted)
        os_wake_all(&detector->tm->lock);
    scout->is_wanted = is_wanted;
    if (!is_wanted || scout->thread.started)
        return;
    if (scout->rm != NULL || (scout->rm = resource_create_direct_rm(resource, &unused)) != NULL)
        (void)os_thread_start(&scout->thread, scout_run,
                              scout); /* If either fails, it is tried again at the next tick. */
}

/* A cycle may run through resources that its victim does not use, so every resource is read. */
static void look_at_all(struct detector *detector, int64_t now_ms)
{
    troth_tm *tm = detector->tm;
    struct in_flight *entry;
    bool any_is_stuck = false;
    LIST_FOREACH (entry, &tm->in_flight, link)
        any_is_stuck |= observe((struct txn *)entry, now_ms);
    for (size_t i = 0; i < tm->config->resource_count; i++)
        want(detector, i, any_is_stuck);
}

int64_t detector_look(struct detector *detector)
{
    troth_tm *tm = detector->tm;
    int64_t now_ms = os_now_ms();
    if (!LIST_EMPTY(&tm->in_flight) || tm->next_sequence != detector->last_sequence)
        detector->active_until_ms = now_ms + STAY_ACTIVE_MS;
    detector->last_sequence = tm->next_sequence;
    if (tm->config->resource_count < 2)
        return NO_DEADLINE;
    tm->wakes_at_begin = now_ms >= detector->active_until_ms;
    if (now_ms >= detector->next_look_ms) {
        look_at_all(detector, now_ms);
        detector->next_look_ms = now_ms + TICK_MS;
    }
    return tm->wakes_at_begin ? NO_DEADLINE : detector->next_look_ms;
}

void detector_destroy(struct detector *detector)
{
    if (detector == NULL)
        return;
    troth_tm *tm = detector->tm;
    os_lock(&tm->lock);
    detector->stopping = true;
    os_wake_all(&tm->lock);
    os_unlock(&tm->lock);
    for (struct scout *scout = detector->scouts; scout < detector->scouts + tm->config->resource_count;
         scout++) {
        if (scout->rm != NULL)
            rm_cut(scout->rm);
        os_thread_join(&scout->thread);
        rm_destroy(scout->rm);
    }
    for (size_t i = 0; i < tm->config->resource_count; i++)
        rm_waits_release(&detector->snapshots[i].waits);
    os_lock_destroy(&detector->lock);
    free(detector);
}
