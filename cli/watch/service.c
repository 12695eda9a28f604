#include "cli/watch/service.h"

#include "cli/watch/log.h"
#include "xa/base/duration.h"

#include <signal.h>
#include <string.h>
#include <time.h>

static sigset_t stop;

void service_start(struct call *call)
{
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN); /* The work must outlive whoever reads the log. */
    signal(SIGCHLD, SIG_DFL); /* If it came to us ignored, a hook's status would be lost. */
    log_start(call);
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

bool read_time(struct call *call, const char *option, const char *otherwise, int64_t *ms)
{
    const char *text = call_option(call, option);
    *ms = duration_ms_of(text != NULL ? text : otherwise);
    if (*ms == 0)
        (void)call_fail(call, TROTH_EUSAGE, "--%s takes a time such as 500ms, 30s or 5m", option);
    return *ms != 0;
}
