/* http.h - serving the monitor's latest report. No request changes anything. */
#ifndef TROTH_CLI_WATCH_HTTP_H
#define TROTH_CLI_WATCH_HTTP_H

#include "cli/command.h"
#include "cli/watch/monitor.h"

struct http;

/* Take the address. Requests wait until http_serve(). On failure `*out` is NULL. */
troth_result http_open(struct call *call, const char *address, struct http **out);
troth_result http_serve(struct call *call, struct http *http, struct monitor *monitor);
void http_close(struct http *http); /* Takes NULL. */

#endif
