/* watch.c - an application that does nothing but what every application does, and can say how things stand.
 */
#include "cli/commands.h"
#include "cli/watch/http.h"
#include "cli/watch/log.h"
#include "cli/watch/service.h"

#include <errno.h>
#include <string.h>

static troth_result settle_until_stopped(struct call *call)
{
    troth_tm *tm;
    troth_result result = service_open(call, &tm);
    if (tm == NULL)
        return result;
    log_line(TROTH_LOG_INFO, "watching for what dead processes leave");
    service_await_stop();
    troth_close(tm);
    return TROTH_OK;
}

static troth_result read_options(struct call *call, int64_t *interval_ms, struct hook *hook)
{
    *hook = (struct hook){.command = call_option(call, "hook")};
    if (hook->command != NULL && *hook->command == '\0')
        return call_fail(call, TROTH_EUSAGE, "--hook is empty; give it a shell command");
    bool valid = read_time(call, "interval", "10s", interval_ms) &&
                 read_time(call, "hook-after", "1m", &hook->patience_ms) &&
                 read_time(call, "hook-timeout", "30s", &hook->timeout_ms);
    return valid ? TROTH_OK : TROTH_EUSAGE;
}

static troth_result run(struct call *call)
{
    const char *address = call_option(call, "listen");
    struct http *http = NULL;
    struct monitor *monitor = NULL;
    struct hook hook;
    int64_t interval_ms = 0;
    service_start(call);

    troth_result result = read_options(call, &interval_ms, &hook);
    if (result == TROTH_OK && address != NULL)
        result = http_open(call, address, &http);
    if (result == TROTH_OK && (http != NULL || hook.command != NULL) &&
        (monitor = monitor_start(call->config, interval_ms, hook.command == NULL ? NULL : &hook)) == NULL)
        result = call_fail(call, TROTH_ESYSTEM, "cannot start a thread: %s", strerror(errno));
    if (result == TROTH_OK && http != NULL)
        result = http_serve(call, http, monitor);
    if (result == TROTH_OK)
        result = settle_until_stopped(call);

    http_close(http);
    monitor_stop(monitor);
    json_decref(hook.known);
    return result;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "keep settling what dead processes leave; serve metrics and a status page",
    .details = "It runs until SIGINT or SIGTERM. Any number may run at once.\n"
               "With --listen it serves a page at /, Prometheus metrics at /metrics, and /healthz.\n"
               "The hook runs once for each thing that needs a person, and again if it fails. It gets the\n"
               "report of `troth status --json` on standard input, $TROTH_REASONS and $TROTH_SUMMARY.\n"
               "With --json, the log is lines of JSON on standard output.\n",
    .examples = "  troth watch\n"
                "  troth watch --listen 9464\n"
                "  troth watch --hook 'mail -s \"Troth: $TROTH_SUMMARY\" root'\n",
    .options =
        {
            {"listen", "ADDRESS", "serve HTTP on this port of loopback, or on HOST:PORT"},
            {"interval", "TIME", "pause this long between reports (10s)"},
            {"hook", "COMMAND", "run this shell command when something needs a person"},
            {"hook-after", "TIME", "how long a problem, doubt or backlog must last to need one (1m)"},
            {"hook-timeout", "TIME", "kill a hook that takes longer (30s)"},
        },
    .run = run,
};
