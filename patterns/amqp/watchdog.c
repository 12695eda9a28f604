#include "patterns/amqp/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

static void *watch(void *argument)
{
    struct watchdog *watchdog = argument;
    os_lock(&watchdog->lock);
    while (!watchdog->stopping && os_now_ms() < watchdog->deadline_ms) {
        watchdog->wakes_at_ms = watchdog->deadline_ms;
        os_wait(&watchdog->lock, watchdog->wakes_at_ms);
    }
    os_unlock(&watchdog->lock);
    /* Unlike closing, this ends the connection even if a forked child has the descriptor. */
    shutdown(watchdog->socket, SHUT_RDWR);
    return NULL;
}

bool watchdog_start(struct watchdog *watchdog, int socket, struct fault *fault)
{
    *watchdog = (struct watchdog){
        .socket = fcntl(socket, F_DUPFD_CLOEXEC, 0), .deadline_ms = NO_DEADLINE, .wakes_at_ms = NO_DEADLINE};
    if (watchdog->socket < 0)
        return fault_errno(fault, errno, "cannot watch the connection to the broker");
    os_lock_init(&watchdog->lock);
    int errnum = os_thread_start(&watchdog->thread, watch, watchdog);
    if (errnum == 0)
        return true;
    os_lock_destroy(&watchdog->lock);
    close(watchdog->socket);
    return fault_errno(fault, errnum, "cannot start a thread");
}

void watchdog_set(struct watchdog *watchdog, int64_t deadline_ms)
{
    if (!watchdog->thread.started)
        return;
    os_lock(&watchdog->lock);
    watchdog->deadline_ms = deadline_ms;
    if (deadline_ms < watchdog->wakes_at_ms)
        os_wake_all(&watchdog->lock);
    os_unlock(&watchdog->lock);
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (!watchdog->thread.started)
        return;
    os_lock(&watchdog->lock);
    watchdog->stopping = true;
    os_wake_all(&watchdog->lock);
    os_unlock(&watchdog->lock);
    os_thread_join(&watchdog->thread);
    os_lock_destroy(&watchdog->lock);
    close(watchdog->socket);
}
