/*
 * watchdog.h - a thread that shuts a socket down at a deadline.
 *
 * rabbitmq-c has no timeout for a write, nor for the rest of a message that it has begun to read. Its
 * heartbeats do not bound them, since a broker that has stopped reading still sends its own.
 */
#ifndef TROTH_PATTERNS_AMQP_WATCHDOG_H
#define TROTH_PATTERNS_AMQP_WATCHDOG_H

#include "xa/base/fault.h"
#include "xa/base/os.h"

struct watchdog {
    struct os_lock lock;
    struct os_thread thread;
    int socket; /* A duplicate, because rabbitmq-c may close its own at any time. */
    int64_t deadline_ms;
    int64_t wakes_at_ms;
    bool stopping;
};

bool watchdog_start(struct watchdog *watchdog, int socket, struct fault *fault);
void watchdog_set(struct watchdog *watchdog, int64_t deadline_ms); /* NO_DEADLINE disarms it. */
void watchdog_stop(struct watchdog *watchdog);                     /* Also shuts the socket down. */

#endif
