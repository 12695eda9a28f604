/* page.c - a report as one HTML page without scripts. All text from the report goes through add_text(). */
#include "cli/output.h"
#include "cli/topics.h"
#include "cli/view.h"
#include "cli/watch/monitor.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_ROWS = 100, LEAST_REFRESH_S = 10 };

static const char style[] =
    ":root{color-scheme:light dark;--good:#17692f;--bad:#b3261e;--faint:#59636e;--rule:#d1d9e0}"
    "@media(prefers-color-scheme:dark){:root{--good:#56d364;--bad:#ff8a80;--faint:#a5aeb8;--rule:#3d444d}}"
    "body{font:15px/1.45 system-ui,sans-serif;max-width:80rem;margin:1.5rem auto;padding:0 1rem}"
    "h1{font-size:1.6rem;margin:0}h2{font-size:1.15rem;margin:1.8rem 0 0}"
    "p{margin:.2rem 0 .5rem;color:var(--faint)}.good{color:var(--good)}.bad{color:var(--bad)}"
    "section{overflow-x:auto}table{border-collapse:collapse;width:100%}"
    "th,td{text-align:left;vertical-align:top;padding:.35rem 1rem .35rem 0;border-top:1px solid var(--rule)}"
    "#resources table{width:auto}"
    "td{overflow-wrap:break-word;max-width:26rem;unicode-bidi:isolate}"
    ".id{font:13px/1.7 ui-monospace,monospace;min-width:27ch}.age_s,.owner{white-space:nowrap}";

static void add_text(struct buffer *out, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
        if (strchr("<>&\"'", *c) != NULL)
            buffer_printf(out, "&#%d;", *c);
        else if ((*c < ' ' && *c != '\n') || *c == 0x7f)
            buffer_printf(out, "\\x%02x", *c);
        else
            buffer_add(out, c, 1);
    }
}

static void add_owner(struct buffer *out, const json_t *owner)
{
    add_text(out, json_member(owner, "host"));
    buffer_printf(out, "<br>pid %lld, %s", json_number(owner, "pid"),
                  json_flag(owner, "alive") ? "alive" : "gone");
}

/* A branch's own message is left out where "What to do" or the resource's problem has it already. */
static void add_branches(struct buffer *out, const json_t *report, const json_t *transaction)
{
    JSON_EACH (branch, json_object_get(transaction, "branches")) {
        const char *message = json_member(branch, "message");
        buffer_add_text(out, "<div>");
        add_text(out, json_member(branch, "resource"));
        buffer_printf(out, ": %s", branch_text(transaction, branch));
        if (*message != '\0' && !member_is(transaction, "next", message) &&
            !(member_is(branch, "state", "unreachable") &&
              has_problem(report, json_member(branch, "resource")))) {
            buffer_add_text(out, ": ");
            add_text(out, message);
        }
        buffer_add_text(out, "</div>");
    }
}

static void add_value(struct buffer *out, const json_t *report, const json_t *item, const char *key)
{
    const json_t *value = json_object_get(item, key);
    char room[CELL_SIZE];
    if (strcmp(key, "resource") == 0 && member_is(item, key, ""))
        buffer_add_text(out, "the decision store");
    else if (json_string_length(value) > 0 || json_is_integer(value))
        add_text(out, cell_text(item, key, room));
    else if (json_is_object(value) && strcmp(key, "owner") == 0)
        add_owner(out, value);
    else if (json_is_array(value) && strcmp(key, "branches") == 0)
        add_branches(out, report, item);
    else
        buffer_add_text(out, "&ndash;");
}

/* One crash leaves many transactions with the same paragraph of advice. */
static bool repeats_advice(const json_t *item, const json_t *above, const char *key)
{
    return strcmp(key, "next") == 0 && !member_is(item, key, "") &&
           member_is(above, key, json_member(item, key));
}

static void add_row(struct buffer *out, const struct topic *topic, const json_t *report, const json_t *item,
                    const json_t *above)
{
    buffer_add_text(out, "<tr>");
    for (const struct column *column = topic->columns; column->key != NULL; column++) {
        buffer_printf(out, "<td class=\"%s\">", column->key);
        if (repeats_advice(item, above, column->key))
            buffer_add_text(out, "as above");
        else
            add_value(out, report, item, column->key);
        buffer_add_text(out, "</td>");
    }
    buffer_add_text(out, "</tr>\n");
}

static void add_section(struct buffer *out, const struct topic *topic, const json_t *report)
{
    size_t count = topic_count(topic, report);
    if (count == 0)
        return;
    buffer_printf(out, "<section id=\"%s\"><h2>%s (%zu)</h2><p>%s</p>\n<table><tr>", topic->name,
                  topic->title, count, topic->meaning);
    for (const struct column *column = topic->columns; column->key != NULL; column++)
        buffer_printf(out, "<th>%s</th>", column->heading);
    buffer_add_text(out, "</tr>\n");
    size_t rows = 0;
    const json_t *item;
    const json_t *above = NULL;
    size_t index = 0;
    for (; rows < MOST_ROWS && (item = topic_next(topic, report, &index)) != NULL; rows++) {
        add_row(out, topic, report, item, above);
        above = item;
    }
    buffer_add_text(out, "</table>");
    if (topic->having != NULL ? topic_next(topic, report, &index) != NULL : count > rows)
        buffer_printf(out, "<p>And %zu more: <code>%s</code> lists them.</p>", count - rows,
                      topic_lister(topic));
    buffer_add_text(out, "</section>\n");
}

static void add_resource(struct buffer *out, const struct monitor *monitor, const char *name)
{
    static const char *const kinds[] = {[TROTH_DIALECT_POSTGRESQL] = "PostgreSQL",
                                        [TROTH_DIALECT_MYSQL] = "MySQL or MariaDB",
                                        [TROTH_DIALECT_NONE] = "ODBC or an XA switch"};
    troth_dialect dialect = TROTH_DIALECT_NONE;
    (void)troth_config_dialect(monitor->config, name, &dialect, NULL);
    buffer_add_text(out, "<tr><td>");
    add_text(out, name);
    buffer_printf(out, "</td><td>%s</td><td>%s</td></tr>\n", kinds[dialect],
                  !monitor->store_up ? "not checked"
                  : has_problem(monitor->report, name)
                      ? "<a class=\"bad\" href=\"#problem\">has a problem</a>"
                      : "<span class=\"good\">up</span>");
}

static void add_resources(struct buffer *out, const struct monitor *monitor)
{
    const char *name;
    buffer_add_text(out, "<section id=\"resources\"><h2>Resources</h2><p>Decisions are kept in <code>");
    add_text(out, troth_config_store(monitor->config));
    buffer_add_text(out, "</code>.</p>\n<table><tr><th>Resource</th><th>Kind</th><th>State</th></tr>\n");
    for (size_t i = 0; (name = troth_config_resource(monitor->config, i)) != NULL; i++)
        add_resource(out, monitor, name);
    buffer_add_text(out, "</table></section>\n");
}

/* NULL if there is none. */
static const char *trouble_of(const struct monitor *monitor)
{
    if (monitor_is_stale(monitor))
        return "this report is out of date";
    if (!monitor->store_up)
        return "the decision store cannot be read";
    return json_flag(monitor->report, "needs_attention") ? "something needs attention" : NULL;
}

bool render_page(struct buffer *out, const struct monitor *monitor)
{
    char taken_at[TIME_SIZE];
    char age[AGE_SIZE];
    const char *trouble = trouble_of(monitor);
    const char *headline = trouble != NULL ? trouble : "nothing is in doubt";
    buffer_printf(out,
                  "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">"
                  "<meta http-equiv=\"refresh\" content=\"%" PRId64 "\">\n"
                  "<style>%s</style><title>",
                  GREATER(monitor->interval_ms / 1000, LEAST_REFRESH_S), style);
    add_text(out, troth_config_name(monitor->config));
    buffer_printf(out, ": %s - Troth</title></head>\n<body><h1>", headline);
    add_text(out, troth_config_name(monitor->config));
    buffer_printf(out,
                  ": <span class=\"%s\">%s</span></h1>\n"
                  "<p>Troth's report as of %s, %s ago. <a href=\"metrics\">Metrics</a></p>\n",
                  trouble != NULL ? "bad" : "good", headline, time_text(monitor->taken_at, taken_at),
                  age_text((os_now_ms() - monitor->taken_ms) / 1000, age));
    add_resources(out, monitor);
    for (const struct topic *topic = topics; topic->name != NULL; topic++)
        add_section(out, topic, monitor->report);
    buffer_add_text(out, "</body></html>\n");
    return true;
}
