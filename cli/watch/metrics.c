/* metrics.c - a report in Prometheus's text format. What cannot be known is left out, never given as zero. */
#include "cli/topics.h"
#include "cli/watch/monitor.h"

#include <string.h>

static void add_heading(struct buffer *out, const char *name, const char *suffix, const char *help)
{
    buffer_printf(out, "# HELP troth_%s%s %s\n# TYPE troth_%s%s gauge\n", name, suffix, help, name, suffix);
}

static void add_gauge(struct buffer *out, const char *name, const char *suffix, const char *help,
                      double value)
{
    add_heading(out, name, suffix, help);
    buffer_printf(out, "troth_%s%s %.15g\n", name, suffix, value);
}

static size_t count_open_branches(const json_t *transaction)
{
    size_t count = 0;
    JSON_EACH (branch, json_object_get(transaction, "branches"))
        count += member_is(branch, "state", "prepared") || member_is(branch, "state", "unreachable");
    return count;
}

static void add_topic(struct buffer *out, const struct topic *topic, const json_t *report)
{
    size_t branch_count = 0;
    json_int_t oldest_s = 0;
    const json_t *item;
    for (size_t index = 0; (item = topic_next(topic, report, &index)) != NULL;) {
        branch_count += count_open_branches(item);
        oldest_s = GREATER(oldest_s, json_number(item, "age_s"));
    }
    add_gauge(out, topic->metric, "", topic->meaning, (double)topic_count(topic, report));
    if (topic->has_branches)
        add_gauge(out, topic->name, "_branches", "Their branches that are prepared or cannot be reached.",
                  (double)branch_count);
    if (topic->has_ages)
        add_gauge(out, topic->name, "_oldest_age_seconds", "The age of the oldest of them, or 0.",
                  (double)oldest_s);
}

/* The configuration allows nothing in a name that a label would have to escape. */
static void add_resources(struct buffer *out, const struct monitor *monitor)
{
    const char *name;
    add_heading(out, "resource_up", "", "Whether the resource was scanned without a problem.");
    for (size_t i = 0; (name = troth_config_resource(monitor->config, i)) != NULL; i++)
        buffer_printf(out, "troth_resource_up{resource=\"%s\"} %d\n", name,
                      !has_problem(monitor->report, name));
}

static void add_outboxes(struct buffer *out, const json_t *outboxes)
{
    static const struct {
        const char *member, *suffix, *help;
    } figures[] = {
        {"backlog", "_backlog", "Messages that are committed and not yet published."},
        {"age_s", "_oldest_age_seconds", "The longest that one has waited beyond its delay, or 0."},
        {"staged", "_staged", "Messages that wait to learn whether their work committed."},
    };
    for (size_t f = 0; f < COUNT_OF(figures); f++) {
        add_heading(out, "outbox", figures[f].suffix, figures[f].help);
        JSON_EACH (outbox, outboxes)
            buffer_printf(out, "troth_outbox%s{resource=\"%s\"} %lld\n", figures[f].suffix,
                          json_member(outbox, "resource"), json_number(outbox, figures[f].member));
    }
}

/* These names need no escaping either. */
static void add_waits(struct buffer *out, const json_t *summary)
{
    add_heading(out, "waiting_runs", "", "Runs that wait for a signal or a time. Counting stops at 1000.");
    JSON_EACH (waits, summary)
        buffer_printf(out,
                      "troth_waiting_runs{resource=\"%s\",saga=\"%s\",step=\"%s\",waits_for=\"%s\"} %lld\n",
                      json_member(waits, "resource"), json_member(waits, "name"), json_member(waits, "step"),
                      json_member(waits, "waits_for"), json_number(waits, "count"));
}

static void add_label_value(struct buffer *out, const char *text)
{
    for (const char *c = text; *c != '\0'; c++) {
        if (strchr("\\\"\n", *c) != NULL)
            buffer_add_text(out, "\\");
        buffer_add(out, *c == '\n' ? "n" : c, 1);
    }
}

/* While the broker cannot be asked, only the dead letters that hold a key are known, so none is given. */
static void add_inboxes(struct buffer *out, const json_t *inboxes)
{
    static const struct {
        const char *member, *suffix, *help;
        bool needs_broker;
    } figures[] = {
        {"retrying", "_retrying", "Messages that have failed, and will be tried again.", false},
        {"held", "_held", "Messages that wait behind an earlier one with their ordering key.", false},
        {"dead_letters", "_dead_letters", "Messages that are waiting for a person.", true},
        {"queued", "_queued", "Messages in the broker that no consumer has yet.", true},
    };
    for (size_t f = 0; f < COUNT_OF(figures); f++) {
        add_heading(out, "inbox", figures[f].suffix, figures[f].help);
        JSON_EACH (inbox, inboxes) {
            if (figures[f].needs_broker && json_is_null(json_object_get(inbox, "queued")))
                continue;
            buffer_printf(out, "troth_inbox%s{resource=\"%s\",queue=\"", figures[f].suffix,
                          json_member(inbox, "resource"));
            add_label_value(out, json_member(inbox, "queue"));
            buffer_printf(out, "\"} %lld\n", json_number(inbox, figures[f].member));
        }
    }
}

bool render_metrics(struct buffer *out, const struct monitor *monitor)
{
    add_gauge(out, "report_age_seconds", "", "How long ago these figures were taken.",
              (double)(os_now_ms() - monitor->taken_ms) / 1000);
    add_gauge(out, "store_up", "", "Whether the decision store could be read.", monitor->store_up);
    add_gauge(out, "needs_attention", "", "Whether troth status finds something unsettled.",
              json_flag(monitor->report, "needs_attention"));
    if (!monitor->store_up)
        return true;
    add_resources(out, monitor);
    for (const struct topic *topic = topics; topic->name != NULL; topic++) {
        if (topic->metric != NULL)
            add_topic(out, topic, monitor->report);
    }
    add_waits(out, json_object_get(monitor->report, "waiting_runs"));
    add_outboxes(out, json_object_get(monitor->report, "outboxes"));
    add_inboxes(out, json_object_get(monitor->report, "inboxes"));
    return true;
}
