/* no_http.c - takes the place of http.c where there is no libmicrohttpd. */
#include "cli/watch/http.h"

troth_result http_start(struct call *call, const char *address, struct monitor *monitor)
{
    (void)address, (void)monitor;
    return call_fail(call, TROTH_EUSAGE,
                     "this troth was built without --listen; install libmicrohttpd-dev, then configure and "
                     "build it again");
}

void http_stop(void)
{
}
