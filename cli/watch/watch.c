/* watch.c - an application that does nothing but what every application does. */
#include "cli/commands.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static void print_log(void *context, troth_level level, const char *message)
{
    static const char *const labels[] = {
        [TROTH_LOG_INFO] = "", [TROTH_LOG_WARNING] = "warning: ", [TROTH_LOG_ERROR] = "error: "};
    (void)context;
    fprintf(stderr, "troth: %s%s\n", labels[level], message);
}

/* A watcher may well start before its store does. `*tm` stays NULL if a signal comes first. */
static troth_result open_patiently(const troth_config *config, const sigset_t *stop, troth_tm **tm,
                                   troth_error *err)
{
    for (troth_error told = {0};; told = *err) {
        troth_result result = troth_open_config(config, tm, err);
        if (result == TROTH_OK || err->retry == TROTH_RETRY_NEVER)
            return result;
        if (strcmp(told.message, err->message) != 0)
            print_log(NULL, TROTH_LOG_WARNING, err->message);
        if (sigtimedwait(stop, NULL, &(struct timespec){.tv_sec = 1}) > 0)
            return TROTH_OK;
    }
}

static troth_result run(struct call *call)
{
    troth_tm *tm;
    sigset_t stop;
    int received;
    sigemptyset(&stop);
    sigaddset(&stop, SIGINT);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    troth_config_on_log(call->config, print_log, NULL);
    troth_result result = open_patiently(call->config, &stop, &tm, &call->err);
    if (tm == NULL)
        return result;
    print_log(NULL, TROTH_LOG_INFO, "watching for what dead processes leave");
    sigwait(&stop, &received);
    troth_close(tm);
    return TROTH_OK;
}

const struct command watch_command = {
    .name = "watch",
    .summary = "keep settling what dead processes leave",
    .details = "It runs until SIGINT or SIGTERM. Any number may run at once.\n",
    .examples = "  troth watch\n",
    .run = run,
};
