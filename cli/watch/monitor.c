#include "cli/watch/monitor.h"
#include "cli/output.h"
#include "cli/report.h"
#include "cli/service.h"
#include "cli/topics.h"

/* Room for servers that time out and for a slow hook. */
enum { STALE_AFTER_MS = 120 * 1000 };

/*
 * Take missing ages from the earlier reports. A transaction's age is in its XID, so a report lacks it while
 * the only branch is out of reach, which is just when an alert on age is wanted.
 */
static void fill_in_ages(struct monitor *monitor, const json_t *report)
{
    json_t *births = json_object();
    int64_t now_s = os_now_ms() / 1000;
    for (const struct topic *topic = topics; topic->name != NULL; topic++) {
        json_t *item;
        for (size_t index = 0; topic->has_ages && (item = topic_next(topic, report, &index)) != NULL;) {
            const char *identity = item_identity(item);
            const json_t *birth = json_object_get(monitor->births, identity);
            if (!json_is_integer(json_object_get(item, "age_s")))
                json_object_set_new(item, "age_s",
                                    json_integer(birth == NULL ? 0 : now_s - json_integer_value(birth)));
            json_object_set_new(births, identity, json_integer(now_s - json_number(item, "age_s")));
        }
    }
    json_decref(monitor->births);
    monitor->births = births;
}

static void take_report(struct monitor *monitor)
{
    troth_error err;
    json_t *report;
    bool store_up = status_gather(monitor->config, &report, &err) != TROTH_ESTORE && report != NULL;
    if (store_up) {
        fill_in_ages(monitor, report);
    } else {
        json_decref(report);
        report = status_of_failure(&err);
    }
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
    while (!service_stopping && os_now_ms() < deadline_ms)
        os_wait(&monitor->lock, deadline_ms);
    os_unlock(&monitor->lock);
}

static void *keep_reporting(void *argument)
{
    struct monitor *monitor = argument;
    while (!service_stopping) {
        take_report(monitor);
        if (monitor->hook.command != NULL && monitor->report != NULL && !service_stopping)
            hook_consider(&monitor->hook, monitor->report);
        pause_until(monitor, os_now_ms() + monitor->interval_ms);
    }
    return NULL;
}

int monitor_start(struct monitor *monitor)
{
    return os_thread_start(&monitor->thread, keep_reporting, monitor);
}

bool monitor_render(struct monitor *monitor, render_fn *render, struct buffer *out)
{
    os_lock(&monitor->lock);
    if (monitor->report == NULL)
        buffer_add_text(out, "the first report is still being taken; try again shortly\n");
    bool available = monitor->report != NULL && render(out, monitor);
    os_unlock(&monitor->lock);
    return available;
}

bool monitor_is_stale(const struct monitor *monitor)
{
    return os_now_ms() - monitor->taken_ms > monitor->interval_ms + STALE_AFTER_MS;
}

bool render_health(struct buffer *out, const struct monitor *monitor)
{
    bool is_stale = monitor_is_stale(monitor);
    buffer_add_text(out, is_stale             ? "the latest report is too old\n"
                         : !monitor->store_up ? "the decision store cannot be read\n"
                                              : "ok\n");
    return monitor->store_up && !is_stale;
}

void monitor_stop(struct monitor *monitor)
{
    os_lock(&monitor->lock);
    service_stopping = true;
    os_wake_all(&monitor->lock);
    os_unlock(&monitor->lock);
    os_thread_join(&monitor->thread);
    os_lock_destroy(&monitor->lock);
    json_decref(monitor->report);
    json_decref(monitor->births);
    json_decref(monitor->hook.known);
}
