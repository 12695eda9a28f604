/* no_http.c - takes the place of http.c where there is no libmicrohttpd. */
#include "cli/watch/http.h"

static troth_result refuse(struct call *call)
{
    return call_fail(call, TROTH_EUSAGE,
                     "this troth was built without --listen; install libmicrohttpd-dev, then configure and "
                     "build it again");
}

troth_result http_open(struct call *call, const char *address, struct http **out)
{
    (void)address;
    *out = NULL;
    return refuse(call);
}

troth_result http_serve(struct call *call, struct http *http, struct monitor *monitor)
{
    (void)http, (void)monitor;
    return refuse(call);
}

void http_close(struct http *http)
{
    (void)http;
}
