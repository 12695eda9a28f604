/* service.h - what the commands that run until SIGINT or SIGTERM have in common. */
#ifndef TROTH_CLI_SERVICE_H
#define TROTH_CLI_SERVICE_H

#include "cli/command.h"
#include "xa/base/macros.h"

#include <stdatomic.h>

extern atomic_bool service_stopping; /* The main thread sets it to make the others end. */

/* Block the signals that stop the service, and start its log. Call it before any thread starts. */
void service_start(struct call *call);
/* Open the manager, retrying while the store is down. `*tm` stays NULL if a signal to stop comes first. */
troth_result service_open(struct call *call, troth_tm **tm);
void service_await_stop(void);

/* Log a line for people on standard error, or with --json a line of JSON on standard output. */
PRINTF_LIKE(2, 3) void log_line(troth_log_level level, const char *format, ...);

#endif
