/* monitor.h - the one loop that takes status reports, so that no request ever waits for a database. */
#ifndef TROTH_CLI_WATCH_MONITOR_H
#define TROTH_CLI_WATCH_MONITOR_H

#include "cli/watch/hook.h"
#include "xa/base/buffer.h"

/* The latest report, as a request sees it. */
struct view {
    const troth_config *config;
    const json_t *report; /* Without the store, it has only that problem. */
    bool store_up;
    int64_t taken_at; /* Unix time. */
    int64_t age_ms;
    bool is_stale; /* The next is long overdue. */
    int64_t interval_ms;
};

/* Write a response's body. Returns false to say that the service is unavailable. */
typedef bool render_fn(struct buffer *out, const struct view *view);
render_fn render_metrics, render_page, render_health;

struct monitor;

/* `hook` may be NULL. On failure, returns NULL and sets errno. */
struct monitor *monitor_start(const troth_config *config, int64_t interval_ms, struct hook *hook);
bool monitor_render(struct monitor *monitor, render_fn *render, struct buffer *out);
void monitor_stop(struct monitor *monitor); /* Waits for a report that is being taken. Takes NULL. */

#endif
