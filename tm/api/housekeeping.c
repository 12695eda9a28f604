#include "tm/api/housekeeping.h"

#include "tm/deadlock/detector.h"
#include "tm/manager/cleanup.h"
#include "tm/merge/merger.h"
#include "tm/txn/watchdog.h"
#include "xa/base/backoff.h"

enum {
    WATCHDOG_TICK_MS = 200,
    NEWS_TICK_MS = 500,
    RETRY_MS = 1000,
    FENCE_POLL_MS = 20,
    HEAD_START_MS =
        300, /* A pass that takes longer may be waiting for a server, so the next need not wait. */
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

/* The reaper makes a connection of its own only for a vendor, or while a pass is stuck on the reserve. */
static struct rm **choose_connection(struct resource *resource, struct rm **own)
{
    return resource->xa_switch == NULL && reserve_take(&resource->reserve) ? &resource->reserve.rm : own;
}

static int end_session(struct resource *resource, struct rm_fence fence, struct rm **own)
{
    struct fault unused;
    struct rm **rm = choose_connection(resource, own);
    int code = resource_reconnect(resource, rm, &unused)
                   ? rm_fence(*rm, fence, true, manager_server_deadline(resource->tm))
                   : XAER_RMFAIL;
    if (rm != own)
        reserve_give_back(&resource->reserve);
    return code;
}

/* Try once to end each of the resource's orphans. Returns whether all are gone. */
static bool reap_once(struct resource *resource)
{
    troth_tm *tm = resource->tm;
    struct array *orphans = &tm->cleanup.orphans;
    struct rm *own = NULL;
    bool all_gone = true;
    int code = XA_OK;
    for (size_t left = orphans->count; left > 0 && code != XAER_RMFAIL && first_orphan(resource); left--) {
        struct orphan orphan = *first_orphan(resource);
        become_busy(tm);
        code = end_session(resource, orphan.fence, &own);
        become_idle(tm);
        array_remove(orphans, first_orphan(resource), sizeof orphan);
        all_gone &= code == XA_OK;
        if (code == XA_OK)
            cleanup_ask(tm);
        else /* It goes to the back of the queue. That needs no memory, since an item was just removed. */
            (void)array_append(orphans, &orphan, sizeof orphan);
    }
    become_busy(tm);
    rm_destroy(own);
    become_idle(tm);
    return all_gone;
}

/* Call this while busy. */
static bool can_scan(struct resource *resource)
{
    struct rm *own = NULL;
    struct rm **rm = resource->xa_switch == NULL ? &resource->reserve.rm : &own;
    struct rm_scan scan = {0};
    struct fault unused;
    if (!reserve_take(&resource->reserve))
        return false;
    bool scanned = resource_reconnect(resource, rm, &unused) &&
                   rm_scan(*rm, &scan, manager_server_deadline(resource->tm)) == XA_OK;
    rm_destroy(own);
    reserve_give_back(&resource->reserve);
    rm_scan_release(&scan);
    return scanned;
}

/* Ask for a pass only once the server answers, so that its outage costs the store and the others nothing. */
static void try_server(struct resource *resource)
{
    troth_tm *tm = resource->tm;
    become_busy(tm);
    bool answers = can_scan(resource);
    become_idle(tm);
    if (!answers)
        return;
    resource->reserve.is_in_doubt = false;
    tm->housekeeping.next_pass_ms = os_now_ms();
    os_wake_all(&tm->lock);
}

static void *reap(void *argument)
{
    struct resource *resource = argument;
    troth_tm *tm = resource->tm;
    int64_t pause_ms = FENCE_POLL_MS;
    int64_t next_try_ms = 0;
    os_lock(&tm->lock);
    while (!tm->housekeeping.stopping) {
        if (resource->reserve.is_in_doubt && os_now_ms() >= next_try_ms) {
            try_server(resource);
            next_try_ms = os_now_ms() + backoff_pause_ms(RETRY_MS, RETRY_MS, 1);
        } else if (first_orphan(resource) != NULL) {
            bool all_gone = reap_once(resource);
            pause_ms = all_gone ? FENCE_POLL_MS : LESSER(pause_ms * 2, RETRY_MS / 2);
            rest(tm, all_gone ? 0 : pause_ms);
        } else {
            os_wait(&tm->lock, resource->reserve.is_in_doubt ? next_try_ms : NO_DEADLINE);
        }
    }
    os_unlock(&tm->lock);
    return NULL;
}

static void call_reaper_if_needed(struct resource *resource)
{
    if (resource->xa_switch == NULL && reserve_notice_loss(&resource->reserve))
        os_wake_all(&resource->tm->lock);
    if (!resource->reaper.started && (resource->reserve.is_in_doubt || first_orphan(resource) != NULL))
        (void)os_thread_start(&resource->reaper, reap, resource); /* If not, at the next tick. */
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
        for (size_t i = 0; i < tm->config->resource_count; i++)
            call_reaper_if_needed(&tm->resources[i]);
        int64_t next_look_ms = detector_look(tm->detector);
        os_wait(&tm->lock, LESSER(os_now_ms() + WATCHDOG_TICK_MS, next_look_ms));
    }
    os_unlock(&tm->lock);
    return NULL;
}

static void plan_next_pass(struct housekeeping *housekeeping, const struct recovery *last)
{
    int64_t now_ms = os_now_ms();
    if (last->retry_soon)
        housekeeping->next_pass_ms = LESSER(housekeeping->next_pass_ms, now_ms + RETRY_MS);
    /* However many failures ask. */
    housekeeping->earliest_pass_ms = now_ms + (last->retry_soon ? NEWS_TICK_MS : FENCE_POLL_MS);
    housekeeping->logged_digest = last->logged_digest;
}

/*
 * A pass reads the whole store, so a fleet takes turns at the periodic ones. A process leaves its turn to
 * the others only if it has nothing of its own to look after.
 */
static bool skips_periodic_pass(const troth_tm *tm)
{
    const struct cleanup *cleanup = &tm->cleanup;
    const struct store_ops *ops = tm->store->ops;
    bool has_own_work = cleanup->passes_done != cleanup->passes_wanted || cleanup->dropped_orphan ||
                        cleanup->rollbacks.count > 0 || !state_is_empty(&cleanup->unrecorded);
    return !has_own_work && ops->draws_pass != NULL && !ops->draws_pass(tm->store);
}

static void *run_pass(void *argument)
{
    struct pass_runner *runner = argument;
    troth_tm *tm = runner->tm;
    os_lock(&tm->lock);
    struct recovery recovery = {.settle = true,
                                .in_background = true,
                                .borrows = true,
                                .logs = true,
                                .logged_digest = tm->housekeeping.logged_digest};
    os_unlock(&tm->lock); /* The recoverer has counted this thread as busy. */
    (void)recovery_run(tm, &recovery, NULL);
    become_idle(tm);
    plan_next_pass(&tm->housekeeping, &recovery);
    runner->is_running = false;
    os_wake_all(&tm->lock);
    os_unlock(&tm->lock);
    return NULL;
}

/* A pass has a thread of its own, so that one which waits for a silent server does not hold up the next. */
static bool start_pass(troth_tm *tm)
{
    struct housekeeping *housekeeping = &tm->housekeeping;
    struct pass_runner *runner = housekeeping->runners;
    while (runner->is_running && runner < &housekeeping->runners[tm->config->resource_count])
        runner++;
    housekeeping->earliest_pass_ms = os_now_ms() + HEAD_START_MS;
    if (runner->is_running)
        return false;
    os_thread_join(&runner->thread);
    runner->tm = tm;
    runner->is_running = os_thread_start(&runner->thread, run_pass, runner) == 0;
    housekeeping->busy_count += runner->is_running;
    return runner->is_running;
}

static void *recover(void *argument)
{
    troth_tm *tm = argument;
    struct housekeeping *housekeeping = &tm->housekeeping;
    uint64_t passes_tried = 0;
    int64_t periodic_ms = os_now_ms() + PASS_PERIOD_MS;
    bool has_news = false;
    os_lock(&tm->lock);
    while (!housekeeping->stopping) {
        int64_t now_ms = os_now_ms();
        if (now_ms >= periodic_ms) {
            has_news |= !skips_periodic_pass(tm);
            periodic_ms = now_ms + PASS_PERIOD_MS;
        }
        bool due =
            has_news || tm->cleanup.passes_wanted != passes_tried || now_ms >= housekeeping->next_pass_ms;
        if (due && now_ms >= housekeeping->earliest_pass_ms && start_pass(tm)) {
            has_news = false;
            passes_tried = tm->cleanup.passes_wanted;
            housekeeping->next_pass_ms = NO_DEADLINE;
            periodic_ms = now_ms + PASS_PERIOD_MS;
            continue;
        }
        os_wait(&tm->lock, LESSER(now_ms + NEWS_TICK_MS,
                                  due ? housekeeping->earliest_pass_ms : housekeeping->next_pass_ms));
        if (housekeeping->stopping || has_news || os_now_ms() < housekeeping->earliest_pass_ms)
            continue;
        become_busy(tm);
        has_news = tm->store->ops->has_news(tm->store);
        become_idle(tm);
    }
    os_unlock(&tm->lock);
    return NULL;
}

/* The processes of a host beat in a few groups, because a server spends more on waking than on a heartbeat.
 */
static int64_t time_to_tick_ms(void)
{
    return HEARTBEAT_TICK_MS - os_now_ms() % (HEARTBEAT_TICK_MS / 8);
}

static void *beat(void *argument)
{
    troth_tm *tm = argument;
    os_lock(&tm->lock);
    while (rest(tm, time_to_tick_ms())) {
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
    housekeeping->next_pass_ms = NO_DEADLINE;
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
    while (housekeeping->busy_count > 0 && os_now_ms() < deadline_ms) {
        for (size_t i = 0; i < tm->config->resource_count; i++)
            reserve_interrupt(&tm->resources[i].reserve);
        os_wait(&tm->lock, LESSER(os_now_ms() + WATCHDOG_TICK_MS, deadline_ms));
    }
    bool idle = housekeeping->busy_count == 0;
    os_unlock(&tm->lock);
    if (!idle)
        return false;
    os_thread_join(&housekeeping->watchdog); /* First, since it starts the reapers. */
    detector_destroy(tm->detector);
    tm->detector = NULL;
    os_thread_join(&housekeeping->recoverer);
    os_thread_join(&housekeeping->heartbeat);
    for (size_t i = 0; i < COUNT_OF(housekeeping->runners); i++)
        os_thread_join(&housekeeping->runners[i].thread);
    for (size_t i = 0; i < tm->config->resource_count; i++)
        os_thread_join(&tm->resources[i].reaper);
    return true;
}
