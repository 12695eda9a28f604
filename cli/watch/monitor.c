#include "cli/watch/monitor.h"

#include "cli/output.h"
#include "cli/report.h"
#include "cli/watch/topics.h"
#include "xa/base/os.h"

#include <errno.h>
#include <stdlib.h>

/* Room for servers that time out and for a slow hook. */
enum { STALE_AFTER_MS = 120 * 1000 };

struct monitor {
    const troth_config *config;
    int64_t interval_ms;
    struct hook *hook;
    struct os_thread thread;
    json_t *births; /* By identity: the earliest time at which each item is known to have existed. */

    struct os_lock lock; /* Guards the rest. */
    json_t *report;
    bool store_up;
    int64_t taken_at;
    int64_t taken_ms;
    atomic_bool stopping;
};

static json_t *report_without_store(const troth_error *err)
{
    return json_pack("{sb s[] s[] s[] s[] si s[] si s[] s[o]}", "needs_attention", true, "transactions",
                     "unprovable", "foreign", "parked_runs", "parked_runs_total", 0, "parked_messages",
                     "parked_messages_total", 0, "outboxes", "problems", problem_report(NULL, err->message));
}

/*
 * A transaction's age is in its XID, so a report has none while its only branch is out of reach: just when an
 * alert on age is wanted. Go by the earlier reports then.
 */
static void fill_in_ages(struct monitor *monitor, const json_t *report)
{
    json_t *births = json_object();
    int64_t now_s = os_now_ms() / 1000;
    for (const struct topic *topic = topics; topic->name != NULL; topic++) {
        json_t *item;
        for (size_t index = 0; topic->has_ages && (item = topic_next(topic, report, &index)) != NULL;) {
            const char *identity = json_member(item, topic->identity);
            const json_t *birth = json_object_get(monitor->births, identity);
            if (!json_is_integer(json_object_get(item, "age_s")))
                json_object_set_new(item, "age_s",
                                    json_integer(birth == NULL ? 0 : now_s - json_integer_value(birth)));
            json_object_set_new(births, identity,
                                json_integer(now_s - json_integer_value(json_object_get(item, "age_s"))));
        }
    }
    json_decref(monitor->births);
    monitor->births = births;
}

static void take_report(struct monitor *monitor)
{
    troth_error err;
    json_t *report = status_report(monitor->config, &err);
    bool store_up = report != NULL;
    if (store_up)
        fill_in_ages(monitor, report);
    else
        report = report_without_store(&err);
    os_lock(&monitor->lock);
    json_decref(monitor->report);
    monitor->report = with_format(report);
    monitor->store_up = store_up;
    monitor->taken_at = os_unix_time();
    monitor->taken_ms = os_now_ms();
    os_unlock(&monitor->lock);
}

static void pause_until(struct monitor *monitor, int64_t deadline_ms)
{
    os_lock(&monitor->lock);
    while (!monitor->stopping && os_now_ms() < deadline_ms)
        os_wait(&monitor->lock, deadline_ms);
    os_unlock(&monitor->lock);
}

static void *keep_reporting(void *argument)
{
    struct monitor *monitor = argument;
    while (!monitor->stopping) {
        take_report(monitor);
        if (monitor->hook != NULL && monitor->report != NULL && !monitor->stopping)
            hook_consider(monitor->hook, monitor->report, &monitor->stopping);
        pause_until(monitor, os_now_ms() + monitor->interval_ms);
    }
    return NULL;
}

struct monitor *monitor_start(const troth_config *config, int64_t interval_ms, struct hook *hook)
{
    struct monitor *monitor = malloc(sizeof *monitor);
    if (monitor == NULL)
        return NULL;
    *monitor = (struct monitor){.config = config, .interval_ms = interval_ms, .hook = hook};
    os_lock_init(&monitor->lock);
    int errnum = os_thread_start(&monitor->thread, keep_reporting, monitor);
    if (errnum == 0)
        return monitor;
    monitor_stop(monitor);
    errno = errnum;
    return NULL;
}

bool monitor_render(struct monitor *monitor, render_fn *render, struct buffer *out)
{
    os_lock(&monitor->lock);
    int64_t age_ms = os_now_ms() - monitor->taken_ms;
    struct view view = {.config = monitor->config,
                        .report = monitor->report,
                        .store_up = monitor->store_up,
                        .taken_at = monitor->taken_at,
                        .age_ms = age_ms,
                        .is_stale = age_ms > monitor->interval_ms + STALE_AFTER_MS,
                        .interval_ms = monitor->interval_ms};
    bool available = view.report != NULL && render(out, &view);
    os_unlock(&monitor->lock);
    if (view.report == NULL)
        buffer_add_text(out, "the first report is still being taken; try again shortly\n");
    return available;
}

bool render_health(struct buffer *out, const struct view *view)
{
    buffer_add_text(out, view->is_stale    ? "the latest report is too old\n"
                         : !view->store_up ? "the decision store cannot be read\n"
                                           : "ok\n");
    return view->store_up && !view->is_stale;
}

void monitor_stop(struct monitor *monitor)
{
    if (monitor == NULL)
        return;
    os_lock(&monitor->lock);
    monitor->stopping = true;
    os_wake_all(&monitor->lock);
    os_unlock(&monitor->lock);
    os_thread_join(&monitor->thread);
    os_lock_destroy(&monitor->lock);
    json_decref(monitor->report);
    json_decref(monitor->births);
    free(monitor);
}
