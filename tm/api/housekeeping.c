#include "tm/api/housekeeping.h"

#include "tm/deadlock/detector.h"
#include "tm/manager/cleanup.h"
#include "tm/merge/merger.h"
#include "tm/txn/watchdog.h"

enum {
    WATCHDOG_TICK_MS = 200,
    NEWS_TICK_MS = 500,
    HEARTBEAT_MS = 400,
    RETRY_MS = 1000,
    FENCE_POLL_MS = 20,
    PASS_PERIOD_MS = 30000, /* For what gives no sign: a branch that a restarting server brings back. */
};

/* The static functions expect the manager's lock to be held, and the threads hold it unless busy. */
static void become_busy(troth_tm *tm)
{
    tm->housekeeping.busy_count++;
    os_unlock(&tm->lock);
}

static void become_idle(troth_tm *tm)
{
    os_lock(&tm->lock);
    tm->housekeeping.busy_count--;
    if (tm->housekeeping.stopping)
        os_wake_all(&tm->lock);
}

/* Returns whether the thread is to go on. */
static bool rest(troth_tm *tm, int64_t duration_ms)
{
    for (int64_t until = os_now_ms() + duration_ms; !tm->housekeeping.stopping && os_now_ms() < until;)
        os_wait(&tm->lock, until);
    return !tm->housekeeping.stopping;
}

static struct orphan *first_orphan(const struct resource *resource)
{
    ARRAY_EACH (struct orphan, orphan, &resource->tm->cleanup.orphans) {
        if (orphan->resource == resource)
            return orphan;
    }
    return NULL;
}

/* Try once to end each of the resource's orphans. Returns whether all are gone. */
static bool reap_once(const struct resource *resource, struct rm **rm)
{
    troth_tm *tm = resource->tm;
    struct array *orphans = &tm->cleanup.orphans;
    bool all_gone = true;
    int code = XA_OK;
    for (size_t left = orphans->count; left > 0 && code != XAER_RMFAIL && first_orphan(resource); left--) {
        struct orphan orphan = *first_orphan(resource);
        struct fault fault;
        become_busy(tm);
        code = resource_connect(resource, rm, os_random(), &fault)
                   ? rm_fence(*rm, orphan.fence, true, manager_server_deadline(tm))
                   : XAER_RMFAIL;
        become_idle(tm);
        array_remove(orphans, first_orphan(resource), sizeof orphan);
        all_gone &= code == XA_OK;
        if (code == XA_OK)
            cleanup_ask(tm);
        else /* It goes to the back of the queue. That needs no memory, since an item was just removed. */
            (void)array_append(orphans, &orphan, sizeof orphan);
    }
    return all_gone;
}

static void *reap(void *argument)
{
    const struct resource *resource = argument;
    troth_tm *tm = resource->tm;
    struct rm *rm = NULL;
    int64_t pause_ms = FENCE_POLL_MS;
    os_lock(&tm->lock);
    while (!tm->housekeeping.stopping || rm != NULL) {
        if (!tm->housekeeping.stopping && first_orphan(resource) != NULL) {
            bool all_gone = reap_once(resource, &rm);
            pause_ms = all_gone ? FENCE_POLL_MS : LESSER(pause_ms * 2, RETRY_MS / 2);
            rest(tm, all_gone ? 0 : pause_ms);
        } else if (rm != NULL) {
            become_busy(tm);
            rm_destroy(rm);
            rm = NULL;
            become_idle(tm);
        } else {
            os_wait(&tm->lock, NO_DEADLINE);
        }
    }
    os_unlock(&tm->lock);
    return NULL;
}

static void *watch(void *argument)
{
    troth_tm *tm = argument;
    int64_t next_expiry_ms = 0;
    os_lock(&tm->lock);
    while (!tm->housekeeping.stopping) {
        watchdog_look(tm);
        if (tm->merger != NULL &&
            os_now_ms() >= next_expiry_ms) { /* This takes longer, and the thread is often woken. */
            merger_expire(tm->merger);
            next_expiry_ms = os_now_ms() + WATCHDOG_TICK_MS / 2;
        }
        for (size_t i = 0; i < tm->config->resource_count; i++) {
            struct resource *resource = &tm->resources[i];
            if (!resource->reaper.started && first_orphan(resource) != NULL)
                (void)os_thread_start(&resource->reaper, reap, resource); /* If not, at the next tick. */
        }
        int64_t next_look_ms = detector_look(tm->detector);
        os_wait(&tm->lock, LESSER(os_now_ms() + WATCHDOG_TICK_MS, next_look_ms));
    }
    os_unlock(&tm->lock);
    return NULL;
}

static void plan_next_pass(struct housekeeping *housekeeping, const struct recovery *last)
{
    housekeeping->next_pass_ms = os_now_ms() + (last->retry_soon ? RETRY_MS : PASS_PERIOD_MS);
    housekeeping->logged_digest = last->logged_digest;
}

static void *recover(void *argument)
{
    troth_tm *tm = argument;
    struct housekeeping *housekeeping = &tm->housekeeping;
    uint64_t passes_tried = 0;
    os_lock(&tm->lock);
    while (!housekeeping->stopping) {
        if (tm->cleanup.passes_wanted == passes_tried)
            os_wait(&tm->lock, LESSER(os_now_ms() + NEWS_TICK_MS, housekeeping->next_pass_ms));
        if (housekeeping->stopping)
            break;
        bool due = tm->cleanup.passes_wanted != passes_tried || os_now_ms() >= housekeeping->next_pass_ms;
        struct recovery recovery = {
            .settle = true, .shares = true, .logs = true, .logged_digest = housekeeping->logged_digest};
        passes_tried = tm->cleanup.passes_wanted;
        become_busy(tm);
        due = tm->store->ops->has_news(tm->store) || due;
        if (due)
            (void)recovery_run(tm, &recovery, NULL);
        become_idle(tm);
        if (due) {
            plan_next_pass(housekeeping, &recovery);
            rest(tm, recovery.retry_soon ? NEWS_TICK_MS : FENCE_POLL_MS); /* However many failures ask. */
        }
    }
    os_unlock(&tm->lock);
    return NULL;
}

static void *beat(void *argument)
{
    troth_tm *tm = argument;
    os_lock(&tm->lock);
    while (rest(tm, HEARTBEAT_MS)) {
        become_busy(tm);
        tm->store->ops->heartbeat(tm->store);
        become_idle(tm);
        os_wake_all(&tm->lock); /* The recoverer then asks whether the heartbeat missed a process. */
    }
    os_unlock(&tm->lock);
    return NULL;
}

bool housekeeping_start(troth_tm *tm, const struct recovery *first, struct fault *fault)
{
    struct housekeeping *housekeeping = &tm->housekeeping;
    plan_next_pass(housekeeping, first);
    if ((tm->detector = detector_create(tm)) == NULL)
        return fault_no_memory(fault);
    int errnum = os_thread_start(&housekeeping->watchdog, watch, tm);
    if (errnum == 0)
        errnum = os_thread_start(&housekeeping->recoverer, recover, tm);
    if (errnum == 0 && tm->store->ops->heartbeat != NULL)
        errnum = os_thread_start(&housekeeping->heartbeat, beat, tm);
    return errnum == 0 || fault_errno(fault, errnum, "cannot start a thread");
}

bool housekeeping_stop(troth_tm *tm, int64_t deadline_ms)
{
    struct housekeeping *housekeeping = &tm->housekeeping;
    os_lock(&tm->lock);
    housekeeping->stopping = true;
    os_wake_all(&tm->lock);
    while (housekeeping->busy_count > 0 && os_now_ms() < deadline_ms)
        os_wait(&tm->lock, deadline_ms);
    bool idle = housekeeping->busy_count == 0;
    os_unlock(&tm->lock);
    if (!idle)
        return false;
    os_thread_join(&housekeeping->watchdog); /* First, since it starts the reapers. */
    detector_destroy(tm->detector);
    tm->detector = NULL;
    os_thread_join(&housekeeping->recoverer);
    os_thread_join(&housekeeping->heartbeat);
    for (size_t i = 0; i < tm->config->resource_count; i++)
        os_thread_join(&tm->resources[i].reaper);
    return true;
}
