/* log.h - what a service has to say: lines for people on standard error, or of JSON on standard output. */
#ifndef TROTH_CLI_WATCH_LOG_H
#define TROTH_CLI_WATCH_LOG_H

#include "cli/command.h"
#include "xa/base/macros.h"

/* Take the form that `call` asks for, and the library's messages too. Before any thread starts. */
void log_start(struct call *call);
PRINTF_LIKE(2, 3) void log_line(troth_log_level level, const char *format, ...);

#endif
