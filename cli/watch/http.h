/* http.h - serving the monitor's latest report. No request changes anything. */
#ifndef TROTH_CLI_WATCH_HTTP_H
#define TROTH_CLI_WATCH_HTTP_H

#include "cli/command.h"
#include "cli/watch/monitor.h"

/* A process has one server. It answers that it is unavailable until the monitor has a report. */
troth_result http_start(struct call *call, const char *address, struct monitor *monitor);
void http_stop(void); /* It need not have been started. */

#endif
