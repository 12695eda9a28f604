/* watch.c - an application that does nothing but what every application does, and can say how things stand.
 */
#include "cli/commands.h"
#include "cli/watch/http.h"
#include "cli/watch/log.h"
#include "xa/base/duration.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <time.h>

/* A watcher may well start before its store does. `*tm` stays NULL if a signal comes first. */
static troth_result open_patiently(const troth_config *config, const sigset_t *stop, troth_tm **tm,
                                   troth_error *err)
{
    for (troth_error told = {0};; told = *err) {
        troth_result result = troth_open_config(config, tm, err);
        if (result == TROTH_OK || err->retry == TROTH_RETRY_NEVER)
            return result;
        if (strcmp(told.message, err->message) != 0)
            log_line(TROTH_LOG_WARNING, "%s", err->message);
        if (sigtimedwait(stop, NULL, &(struct timespec){.tv_sec = 1}) > 0)
            return TROTH_OK;
    }
}

static troth_result settle_until(struct call *call, const sigset_t *stop)
{
    troth_tm *tm;
    int received;
    troth_result result = open_patiently(call->config, stop, &tm, &call->err);
    if (tm == NULL)
        return result;
    log_line(TROTH_LOG_INFO, "watching for what dead processes leave");
    sigwait(stop, &received);
    troth_close(tm);
    return TROTH_OK;
}

static void take_signals(sigset_t *stop)
{
    sigemptyset(stop);
    sigaddset(stop, SIGINT);
    sigaddset(stop, SIGTERM);
    sigprocmask(SIG_BLOCK, stop, NULL);
    signal(SIGPIPE, SIG_IGN); /* Recovery must outlive whoever reads the log. */
    signal(SIGCHLD, SIG_DFL); /* If it came to us ignored, the hook's status would be lost. */
}

static bool read_time(struct call *call, const char *option, const char *otherwise, int64_t *ms)
{
    const char *text = call_option(call, option);
    *ms = duration_ms_of(text != NULL ? text : otherwise);
    if (*ms == 0)
        (void)call_fail(call, TROTH_EUSAGE, "--%s takes a time such as 500ms, 30s or 5m", option);
    return *ms != 0;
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
    sigset_t stop;
    take_signals(&stop);
    log_start(call);

    troth_result result = read_options(call, &interval_ms, &hook);
    if (result == TROTH_OK && address != NULL)
        result = http_open(call, address, &http);
    if (result == TROTH_OK && (http != NULL || hook.command != NULL) &&
        (monitor = monitor_start(call->config, interval_ms, hook.command == NULL ? NULL : &hook)) == NULL)
        result = call_fail(call, TROTH_ESYSTEM, "cannot start a thread: %s", strerror(errno));
    if (result == TROTH_OK && http != NULL)
        result = http_serve(call, http, monitor);
    if (result == TROTH_OK)
        result = settle_until(call, &stop);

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
            {"hook-after", "TIME", "how long a problem or a doubt must last to need one (1m)"},
            {"hook-timeout", "TIME", "kill a hook that takes longer (30s)"},
        },
    .run = run,
};
