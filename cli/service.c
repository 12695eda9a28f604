#include "cli/service.h"
#include "cli/output.h"
#include "xa/base/os.h"

#include <signal.h>
#include <string.h>
#include <time.h>

atomic_bool service_stopping;
static sigset_t stop;
static bool as_json;

static void print_json(const char *level, const char *message)
{
    char now[TIME_SIZE];
    json_t *line = json_pack("{ss ss so}", "time", time_text(os_unix_time(), now), "level", level, "message",
                             json_text(message));
    flockfile(stdout);
    if (json_dumpf(line, stdout, JSON_COMPACT | JSON_ENSURE_ASCII) == 0)
        putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
    json_decref(line);
}

static void print_message(void *context, troth_log_level level, const char *message)
{
    static const char *const names[] = {
        [TROTH_LOG_INFO] = "info", [TROTH_LOG_WARNING] = "warning", [TROTH_LOG_ERROR] = "error"};
    (void)context;
    if (as_json)
        print_json(names[level], message);
    else if (level == TROTH_LOG_INFO)
        say(stderr, TONE_PLAIN, "troth: %s\n", message);
    else
        say(stderr, TONE_PLAIN, "troth: %s: %s\n", names[level], message);
}

void log_line(troth_log_level level, const char *format, ...)
{
    struct buffer message = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&message, format, args);
    va_end(args);
    print_message(NULL, level, message.failed ? "out of memory" : message.data);
    buffer_release(&message);
}

void service_start(struct call *call)
{
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN); /* The work must outlive whoever reads the log. */
    signal(SIGCHLD, SIG_DFL); /* If it came to us ignored, a hook's status would be lost. */
    as_json = call->json;
    troth_config_on_log(call->config, print_message, NULL);
}

troth_result service_open(struct call *call, troth_tm **tm)
{
    for (troth_error told = {0};; told = call->err) {
        troth_result result = troth_open_config(call->config, tm, &call->err);
        if (result == TROTH_OK || call->err.retry == TROTH_RETRY_NEVER)
            return result;
        if (strcmp(told.message, call->err.message) != 0)
            log_line(TROTH_LOG_WARNING, "%s", call->err.message);
        if (sigtimedwait(&stop, NULL, &(struct timespec){.tv_sec = 1}) > 0)
            return TROTH_OK;
    }
}

void service_await_stop(void)
{
    int received;
    sigwait(&stop, &received);
}
