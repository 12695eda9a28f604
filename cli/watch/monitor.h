/* monitor.h - the one loop that takes status reports, so that no request ever waits for a database. */
#ifndef TROTH_CLI_WATCH_MONITOR_H
#define TROTH_CLI_WATCH_MONITOR_H

#include "cli/watch/hook.h"
#include "xa/base/buffer.h"
#include "xa/base/os.h"

#include <troth/troth.h>

/* The caller fills in the first three members, zeroes the rest, and initialises the lock. */
struct monitor {
    const troth_config *config;
    int64_t interval_ms;
    struct hook hook; /* Its command may be NULL. */
    struct os_thread thread;
    json_t *births; /* By identity: the earliest time at which each item is known to have existed. */

    struct os_lock lock; /* Guards the rest. */
    json_t *report;      /* The latest. Without the store, it has only that problem. */
    bool store_up;
    int64_t taken_at; /* Unix time. */
    int64_t taken_ms;
};

int monitor_start(struct monitor *monitor); /* Returns an errno. */
/* Wait for a report that is being taken, and release everything. It need not have been started. */
void monitor_stop(struct monitor *monitor);

/* Write a response's body, with the lock held. Returns false to say that the service is unavailable. */
typedef bool render_fn(struct buffer *out, const struct monitor *monitor);
render_fn render_metrics, render_page, render_health;
bool monitor_render(struct monitor *monitor, render_fn *render, struct buffer *out);
bool monitor_is_stale(const struct monitor *monitor); /* Whether the next report is long overdue. */

#endif
