/*
 * There are four kinds of thread, so that a server which does not answer delays only work on that server:
 *
 *   the watchdog   expires transactions by cutting their sockets, and never waits for anything;
 *   a reaper       for each resource that needs one, ends the server sessions of lost connections;
 *   the recoverer  runs recovery when something is left, when a neighbour dies, and now and then;
 *   the tender     for a store on another host, keeps this process present there.
 */
#include "tm/api/housekeeping.h"

#include "tm/recovery/recovery.h"
#include "tm/txn/session.h"

enum {
    WATCHDOG_TICK_MS = 200,
    NEWS_TICK_MS = 500,
    TEND_TICK_MS = 400,
    RETRY_MS = 1000,
    FENCE_POLL_MS = 20,
    SWEEP_PERIOD_MS = 30000, /* For what gives no sign: a branch that a restarting server brings back. */
};

/* The static functions expect the manager's lock to be held, and the threads hold it unless busy. */
static void become_busy(troth_tm *tm)
{
    tm->busy_threads++;
    os_unlock(&tm->lock);
}

static void become_idle(troth_tm *tm)
{
    os_lock(&tm->lock);
    tm->busy_threads--;
    if (tm->stopping)
        os_wake_all(&tm->lock);
}

static void rest(troth_tm *tm, int64_t duration_ms)
{
    for (int64_t until = os_now_ms() + duration_ms; !tm->stopping && os_now_ms() < until;)
        os_wait(&tm->lock, until);
}

static void ask(troth_tm *tm, const struct orphan *orphan)
{
    struct orphan *added = orphan == NULL ? NULL : array_push(&tm->orphans, sizeof *added);
    if (added != NULL)
        *added = *orphan;
    tm->dropped_orphan |= orphan != NULL && added == NULL;
    tm->sweeps_wanted++;
    os_wake_all(&tm->lock);
}

void housekeeping_ask(troth_tm *tm, const struct orphan *orphan)
{
    os_lock(&tm->lock);
    ask(tm, orphan);
    os_unlock(&tm->lock);
}

static struct orphan *first_orphan(const struct resource *resource)
{
    ARRAY_EACH (struct orphan, orphan, &resource->tm->orphans) {
        if (orphan->resource == resource)
            return orphan;
    }
    return NULL;
}

/* Try each of the resource's orphaned sessions once. Returns XA_OK if all are gone, or else the worst answer.
 */
static int reap_once(struct resource *resource, struct rm **rm)
{
    troth_tm *tm = resource->tm;
    int worst = XA_OK;
    for (size_t left = tm->orphans.count; left > 0 && worst != XAER_RMFAIL && first_orphan(resource);
         left--) {
        struct orphan orphan = *first_orphan(resource);
        struct fault fault;
        become_busy(tm);
        int code = resource_connect(resource, rm, os_random(), &fault)
                       ? rm_fence(*rm, orphan.fence, true, manager_server_deadline(tm))
                       : XAER_RMFAIL;
        become_idle(tm);
        array_remove(&tm->orphans, first_orphan(resource), sizeof orphan);
        if (code == XA_OK) {
            ask(tm, NULL);
            continue;
        }
        /* Into the room just made. */
        *(struct orphan *)array_push(&tm->orphans, sizeof orphan) = orphan;
        worst = worst == XA_OK || code != XA_RETRY ? code : worst;
    }
    return worst;
}

static void *reap(void *argument)
{
    struct resource *resource = argument;
    troth_tm *tm = resource->tm;
    struct rm *rm = NULL;
    int64_t pause_ms = FENCE_POLL_MS;
    os_lock(&tm->lock);
    while (!tm->stopping || rm != NULL) {
        if (!tm->stopping && first_orphan(resource) != NULL) {
            int code = reap_once(resource, &rm);
            pause_ms = code == XA_OK ? FENCE_POLL_MS : LESSER(pause_ms * 2, RETRY_MS / 2);
            rest(tm, code == XA_OK ? 0 : pause_ms);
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

static void cut_loose(troth_session *session, enum txn_state state)
{
    session->state = state;
    BRANCH_EACH (branch, session) {
        /* That frees the locks of an idle session. One that is waiting for a lock may need the reaper. */
        if (branch->exposed || branch->lent)
            rm_cut(branch->rm);
        if (branch->exposed)
            ask(session->tm, &(struct orphan){branch->resource, branch->fence, session->gtrid.txid});
    }
}

void housekeeping_reclaim(troth_tm *tm, struct txid txid)
{
    os_lock(&tm->lock);
    for (troth_session *session = tm->sessions; session != NULL; session = session->next) {
        os_lock(&session->lock);
        if (session->state == TXN_TRAILING && txid_compare(session->gtrid.txid, txid) == 0 &&
            os_now_ms() >= session->deadline_ms)
            cut_loose(session, TXN_NONE);
        os_unlock(&session->lock);
    }
    os_unlock(&tm->lock);
}

static bool has_broken_branch(troth_session *session)
{
    BRANCH_EACH (branch, session) {
        if (branch->exposed && rm_is_broken(branch->rm))
            return true;
    }
    return false;
}

static void watch_session(troth_session *session, int64_t now)
{
    os_lock(&session->lock);
    if (session->state == TXN_ACTIVE && (now >= session->deadline_ms || txn_check_abandoned(session, now)))
        cut_loose(session, TXN_EXPIRED);
    else if (session->state == TXN_TRAILING && now >= session->deadline_ms && has_broken_branch(session))
        cut_loose(session, TXN_NONE);
    os_unlock(&session->lock);
}

static void *watch(void *argument)
{
    troth_tm *tm = argument;
    os_lock(&tm->lock);
    while (!tm->stopping) {
        int64_t now = os_now_ms();
        for (troth_session *session = tm->sessions; session != NULL; session = session->next)
            watch_session(session, now);
        for (size_t i = 0; i < tm->config->resource_count; i++) {
            struct resource *resource = &tm->resources[i];
            if (!resource->reaper.started && first_orphan(resource) != NULL)
                (void)os_thread_start(&resource->reaper, reap, resource); /* Or at the next tick. */
        }
        os_wait(&tm->lock, now + WATCHDOG_TICK_MS);
    }
    os_unlock(&tm->lock);
    return NULL;
}

static void plan_next_sweep(troth_tm *tm, const struct recovery *last)
{
    tm->next_sweep_ms = os_now_ms() + (last->retry_soon ? RETRY_MS : SWEEP_PERIOD_MS);
    tm->logged_digest = last->logged_digest;
}

static void *recover(void *argument)
{
    troth_tm *tm = argument;
    uint64_t sweeps_tried = 0;
    os_lock(&tm->lock);
    while (!tm->stopping) {
        if (tm->sweeps_wanted == sweeps_tried)
            os_wait(&tm->lock, LESSER(os_now_ms() + NEWS_TICK_MS, tm->next_sweep_ms));
        if (tm->stopping)
            break;
        bool due = tm->sweeps_wanted != sweeps_tried || os_now_ms() >= tm->next_sweep_ms;
        struct recovery recovery = {
            .settle = true, .shares = true, .logs = true, .logged_digest = tm->logged_digest};
        sweeps_tried = tm->sweeps_wanted;
        become_busy(tm);
        due = tm->store->ops->has_news(tm->store) || due;
        if (due)
            (void)recovery_run(tm, &recovery, NULL);
        become_idle(tm);
        if (due) {
            plan_next_sweep(tm, &recovery);
            rest(tm, recovery.retry_soon ? NEWS_TICK_MS : FENCE_POLL_MS); /* However many failures ask. */
        }
    }
    os_unlock(&tm->lock);
    return NULL;
}

static void *heartbeat(void *argument)
{
    troth_tm *tm = argument;
    os_lock(&tm->lock);
    for (rest(tm, TEND_TICK_MS); !tm->stopping; rest(tm, TEND_TICK_MS)) {
        become_busy(tm);
        tm->store->ops->heartbeat(tm->store);
        become_idle(tm);
        os_wake_all(&tm->lock); /* The recoverer asks for news. */
    }
    os_unlock(&tm->lock);
    return NULL;
}

bool housekeeping_start(troth_tm *tm, const struct recovery *first, struct fault *fault)
{
    plan_next_sweep(tm, first);
    int errnum = os_thread_start(&tm->watchdog, watch, tm);
    if (errnum == 0)
        errnum = os_thread_start(&tm->recoverer, recover, tm);
    if (errnum == 0 && tm->store->ops->heartbeat != NULL)
        errnum = os_thread_start(&tm->heartbeat, tend, tm);
    return errnum == 0 || fault_errno(fault, errnum, "cannot start a thread");
}

bool housekeeping_pause(troth_tm *tm, int64_t deadline_ms)
{
    os_lock(&tm->lock);
    tm->stopping = true;
    os_wake_all(&tm->lock);
    while (tm->busy_threads > 0 && os_now_ms() < deadline_ms)
        os_wait(&tm->lock, deadline_ms);
    bool paused = tm->busy_threads == 0;
    os_unlock(&tm->lock);
    return paused;
}

void housekeeping_stop(troth_tm *tm)
{
    (void)housekeeping_pause(tm, NO_DEADLINE);
    os_thread_join(&tm->watchdog); /* First, since it starts the reapers. */
    os_thread_join(&tm->recoverer);
    os_thread_join(&tm->heartbeat);
    for (size_t i = 0; i < tm->config->resource_count; i++)
        os_thread_join(&tm->resources[i].reaper);
}

bool housekeeping_is_done(troth_tm *tm)
{
    os_lock(&tm->lock);
    /* A history with many gaps is worth a last pass, which seals it. */
    bool done =
        tm->sweeps_done == tm->sweeps_wanted && !tm->dropped_orphan && tm->rollbacks.count <= SPANS_KEPT;
    for (troth_session *session = tm->sessions; session != NULL; session = session->next) {
        os_lock(&session->lock);
        done = done && session->state == TXN_NONE;
        os_unlock(&session->lock);
    }
    os_unlock(&tm->lock);
    return done;
}
