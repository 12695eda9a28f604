/* watch.c - troth watch: keeps a manager open so that it recovers, beside a monitor and a web server. */
#include "cli/commands.h"
#include "cli/service.h"
#include "cli/watch/http.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static troth_result start_monitor(struct call *call, struct monitor *monitor)
{
    bool is_wanted = call_option(call, "listen") != NULL || monitor->hook.command != NULL;
    int errnum = is_wanted ? monitor_start(monitor) : 0;
    return errnum == 0 ? TROTH_OK
                       : call_fail(call, TROTH_ESYSTEM, "cannot start a thread: %s", strerror(errnum));
}

/* Opening creates a missing directory, as on a first install. A report before that would be a false alarm. */
static troth_result settle_until_stopped(struct call *call, struct monitor *monitor)
{
    const char *store = troth_config_store(call->config);
    bool is_new = store[0] == '/' && access(store, F_OK) != 0 && errno == ENOENT;
    troth_tm *tm = NULL;
    if (is_new)
        log_line(TROTH_LOG_WARNING,
                 "creating the decisions directory %s; if the application has run before, check that path",
                 store);
    troth_result result = is_new ? TROTH_OK : start_monitor(call, monitor);
    if (result == TROTH_OK)
        result = service_open(call, &tm);
    if (tm == NULL)
        return result;
    if (!is_new || (result = start_monitor(call, monitor)) == TROTH_OK) {
        log_line(TROTH_LOG_INFO, "watching for what dead processes leave");
        service_await_stop();
    }
    troth_close(tm);
    return result;
}

static troth_result read_options(struct call *call, int64_t *interval_ms, struct hook *hook)
{
    hook->command = call_option(call, "hook");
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
    struct monitor monitor = {.config = call->config};
    os_lock_init(&monitor.lock);
    service_start(call);

    troth_result result = read_options(call, &monitor.interval_ms, &monitor.hook);
    if (result == TROTH_OK && address != NULL)
        result = http_start(call, address, &monitor);
    if (result == TROTH_OK)
        result = settle_until_stopped(call, &monitor);

    http_stop();
    monitor_stop(&monitor);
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
