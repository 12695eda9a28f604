#include "tm/api/pool.h"

#include "tm/base/error.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <stdlib.h>

/* A thread that waits for a session. Each has a lock of its own, so that a session wakes only one. */
struct borrower {
    TAILQ_ENTRY(borrower) link;
    struct os_lock lock;
    troth_session *session; /* It is set under both locks. */
};

TAILQ_HEAD(session_list, troth_session);

struct pool {
    troth_tm *tm;

    struct os_lock lock; /* Guards the rest. The manager's lock may be taken under it. */
    size_t session_count;
    struct session_list idle; /* The last to come back is lent first, so that a surplus stays idle. */
    struct session_list disconnected;
    TAILQ_HEAD(, borrower) waiters; /* There are some only while both lists are empty. */
    struct os_thread sweeper;
    bool is_sweeping;
    bool stopping;
};

struct pool *pool_create(troth_tm *tm)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (pool == NULL)
        return NULL;
    pool->tm = tm;
    os_lock_init(&pool->lock);
    TAILQ_INIT(&pool->idle);
    TAILQ_INIT(&pool->disconnected);
    TAILQ_INIT(&pool->waiters);
    return pool;
}

bool pool_stop(struct pool *pool, int64_t deadline_ms)
{
    os_lock(&pool->lock);
    pool->stopping = true;
    os_wake_all(&pool->lock);
    while (pool->is_sweeping && os_now_ms() < deadline_ms)
        os_wait(&pool->lock, deadline_ms);
    bool is_still = !pool->is_sweeping;
    os_unlock(&pool->lock);
    return is_still;
}

void pool_destroy(struct pool *pool)
{
    if (pool == NULL)
        return;
    (void)pool_stop(pool, NO_DEADLINE);
    os_thread_join(&pool->sweeper);
    os_lock_destroy(&pool->lock);
    free(pool);
}

/* Hand the session to the thread that has waited longest, or else keep it in `list`. It needs the lock. */
static void pass_on(struct pool *pool, troth_session *session, struct session_list *list)
{
    struct borrower *waiter = TAILQ_FIRST(&pool->waiters);
    if (waiter == NULL) {
        TAILQ_INSERT_HEAD(list, session, pooling.link);
        return;
    }
    TAILQ_REMOVE(&pool->waiters, waiter, link);
    os_lock(&waiter->lock);
    waiter->session = session;
    os_wake_all(&waiter->lock);
    os_unlock(&waiter->lock);
}

/* It needs the lock, and lets go of it meanwhile. */
static void disconnect(struct pool *pool, troth_session *session)
{
    TAILQ_REMOVE(&pool->idle, session, pooling.link);
    pool->is_sweeping = true;
    os_unlock(&pool->lock);
    BRANCH_EACH (branch, &session->txn)
        connection_close(branch->connection);
    os_lock(&pool->lock);
    pool->is_sweeping = false;
    pass_on(pool, session, &pool->disconnected);
    os_wake_all(&pool->lock);
}

/* Nothing needs to wake it, since a session that comes back while it sleeps expires after it wakes. */
static void *sweep(void *argument)
{
    struct pool *pool = argument;
    os_lock(&pool->lock);
    while (!pool->stopping) {
        troth_session *oldest = TAILQ_LAST(&pool->idle, session_list);
        if (oldest == NULL)
            os_wait(&pool->lock, deadline_after(pool->tm->config->pool_idle_timeout_ms));
        else if (os_now_ms() < oldest->pooling.expires_ms)
            os_wait(&pool->lock, oldest->pooling.expires_ms);
        else
            disconnect(pool, oldest);
    }
    os_unlock(&pool->lock);
    return NULL;
}

/* It needs the lock. That is not held for long, since a new session connects to nothing yet. */
static troth_result add_session(struct pool *pool, troth_session **out, troth_error *err)
{
    struct fault fault;
    int errnum = pool->sweeper.started ? 0 : os_thread_start(&pool->sweeper, sweep, pool);
    if (errnum != 0) {
        fault_errno(&fault, errnum, "cannot start a thread");
        return error_from_fault(err, TROTH_ESYSTEM, NULL, &fault);
    }
    troth_result result = troth_session_open(pool->tm, out, err);
    pool->session_count += result == TROTH_OK;
    return result;
}

/* NULL at the deadline. It needs the lock, and lets go of it meanwhile. */
static troth_session *await_session(struct pool *pool, int64_t deadline_ms)
{
    struct borrower waiter = {.session = NULL};
    os_lock_init(&waiter.lock);
    TAILQ_INSERT_TAIL(&pool->waiters, &waiter, link);
    os_unlock(&pool->lock);
    os_lock(&waiter.lock);
    while (waiter.session == NULL && os_now_ms() < deadline_ms)
        os_wait(&waiter.lock, deadline_ms);
    os_unlock(&waiter.lock);
    os_lock(&pool->lock);
    if (waiter.session == NULL)
        TAILQ_REMOVE(&pool->waiters, &waiter, link);
    os_lock_destroy(&waiter.lock);
    return waiter.session;
}

/* It needs the lock. */
static troth_result take(struct pool *pool, int64_t wait_ms, troth_session **out, troth_error *err)
{
    size_t size = pool->tm->config->pool_size;
    struct session_list *list = TAILQ_EMPTY(&pool->idle) ? &pool->disconnected : &pool->idle;
    if ((*out = TAILQ_FIRST(list)) != NULL) {
        TAILQ_REMOVE(list, *out, pooling.link);
        return TROTH_OK;
    }
    if (pool->session_count < size)
        return add_session(pool, out, err);
    if ((*out = await_session(pool, deadline_after(wait_ms))) != NULL)
        return TROTH_OK;
    struct fault fault;
    fault_set(&fault, FAULT_TRANSIENT,
              "all %zu sessions of the pool stayed in use for %" PRId64
              " ms; close each one as soon as its transaction ends, or raise pool_size",
              size, wait_ms);
    return error_from_fault(err, TROTH_EFULL, NULL, &fault);
}

static troth_result check_may_borrow(const troth_tm *tm, int64_t wait_ms, troth_error *err)
{
    if (tm->pool == NULL)
        return error_set(err, TROTH_EUSAGE, "a passive manager has no pool; use troth_session_open()");
    if (wait_ms < 0)
        return error_set(err, TROTH_EUSAGE, "the wait for a session must be 0 ms or more");
    for (size_t i = 0; i < tm->config->resource_count; i++) {
        if (tm->resources[i].xa_switch != NULL)
            return error_set(err, TROTH_EUSAGE,
                             "resource \"%s\" has a vendor's switch, which ties a session to its thread; use "
                             "troth_session_open()",
                             tm->config->resources[i].name);
    }
    return TROTH_OK;
}

troth_result troth_session_borrow(troth_tm *tm, int64_t wait_ms, troth_session **out, troth_error *err)
{
    HOLD_CANCELLATION;
    *out = NULL;
    troth_result result = manager_check(tm, err);
    if (result != TROTH_OK || (result = check_may_borrow(tm, wait_ms, err)) != TROTH_OK)
        return result;
    os_lock(&tm->pool->lock);
    result = take(tm->pool, wait_ms, out, err);
    if (*out != NULL)
        (*out)->pooling.state = POOLING_BORROWED;
    os_unlock(&tm->pool->lock);
    return result;
}

/* Leave nothing of one borrower's for the next. */
static void reset_session(troth_session *session)
{
    static const struct ending none;
    session_catch_up(session);
    session_rollback(session);
    txn_stand_for(&session->txn, &none);
    session->retry_limits = (struct retry_limits){0};
    session->next_label = (struct label){0};
    session->work_call = (struct work_call){0};
    BRANCH_EACH (branch, &session->txn)
        connection_take_back(branch->connection);
}

void pool_give_back(struct pool *pool, troth_session *session)
{
    if (session->pooling.state != POOLING_BORROWED) /* It was closed twice. */
        return;
    reset_session(session);
    os_lock(&pool->lock);
    session->pooling.state = POOLING_RETURNED;
    session->pooling.expires_ms = deadline_after(pool->tm->config->pool_idle_timeout_ms);
    pass_on(pool, session, &pool->idle);
    os_unlock(&pool->lock);
}
