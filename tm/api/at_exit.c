/*
 * Nothing here is needed for safety: an exit without it is a crash. It keeps our threads out of the client
 * libraries while those shut down, and spares the next process a recovery when there is nothing to recover.
 */
#include "tm/api/at_exit.h"

#include "tm/api/housekeeping.h"

#include <stdlib.h>

enum { LONGEST_EXIT_DELAY_MS = 1000 };

static struct os_lock lock;
static troth_tm *open_managers;

static void start_empty(void)
{
    os_lock_init(&lock);
    open_managers = NULL;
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
    for (troth_tm *tm = open_managers; tm != NULL; tm = tm->next_open) {
        if (!housekeeping_pause(tm, deadline_ms))
            continue;
        housekeeping_stop(tm);
        if (housekeeping_is_done(tm))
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
    tm->next_open = open_managers;
    open_managers = tm;
    os_unlock(&lock);
}

void at_exit_remove(troth_tm *tm)
{
    os_lock(&lock);
    troth_tm **link = &open_managers;
    while (*link != NULL && *link != tm)
        link = &(*link)->next_open;
    if (*link != NULL)
        *link = tm->next_open;
    os_unlock(&lock);
}
