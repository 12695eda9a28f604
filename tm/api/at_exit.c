/*
 * Nothing here is needed for safety: an exit without it is a crash. It keeps our threads out of the client
 * libraries while those shut down, and spares the next process a recovery when there is nothing to recover.
 */
#include "tm/api/at_exit.h"

#include "tm/api/housekeeping.h"
#include "tm/api/pool.h"
#include "tm/manager/cleanup.h"
#include "tm/merge/merger.h"

#include <stdlib.h>

enum { LONGEST_EXIT_DELAY_MS = 1000 };

static struct os_lock lock;
static LIST_HEAD(, troth_tm) open_managers;

static void start_empty(void)
{
    os_lock_init(&lock);
    LIST_INIT(&open_managers);
}

__attribute__((constructor)) static void set_up(void)
{
    start_empty();
    pthread_atfork(NULL, NULL, start_empty);
}

static void leave_all(void)
{
    int64_t deadline_ms = os_now_ms() + LONGEST_EXIT_DELAY_MS;
    os_lock(&lock);
    for (troth_tm *tm = LIST_FIRST(&open_managers); tm != NULL; tm = LIST_NEXT(tm, open_managers)) {
        (void)pool_stop(tm->pool, deadline_ms);
        (void)merger_stop(tm->merger, deadline_ms);
        if (housekeeping_stop(tm, deadline_ms) && cleanup_is_done(tm))
            tm->store->ops->resign(tm->store, true);
    }
    os_unlock(&lock);
}

/* Registered after the first connections, so that it runs before the TLS library's own handler. */
static void register_handler(void)
{
    (void)atexit(leave_all);
}

void at_exit_add(troth_tm *tm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_handler);
    os_lock(&lock);
    LIST_INSERT_HEAD(&open_managers, tm, open_managers);
    os_unlock(&lock);
}

void at_exit_remove(troth_tm *tm)
{
    os_lock(&lock);
    if (tm->open_managers.le_prev != NULL)
        LIST_REMOVE(tm, open_managers);
    os_unlock(&lock);
}
