/* service.h - what the commands that run until SIGINT or SIGTERM have in common. */
#ifndef TROTH_CLI_WATCH_SERVICE_H
#define TROTH_CLI_WATCH_SERVICE_H

#include "cli/command.h"

/* Hold back the signals that stop it, and start the log. Before any thread starts. */
void service_start(struct call *call);
/* A service may well start before its store does. `*tm` stays NULL if a signal comes first. */
troth_result service_open(struct call *call, troth_tm **tm);
void service_await_stop(void);

/* An option that is a time. False, with `call->err`, if it is not one. */
bool read_time(struct call *call, const char *option, const char *otherwise, int64_t *ms);

#endif
