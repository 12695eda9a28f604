/* route.h - takes a thread's XA call to the connection that it is about. `fault` explains a failure. */
#ifndef TROTH_XA_ROUTE_H
#define TROTH_XA_ROUTE_H

#include "xa/pool.h"

/* Give the thread a current connection: XAER_INVAL if none can be made, XAER_RMERR if it cannot connect. */
int route_connect(struct opening *opening, struct fault *fault);
int route_call(struct opening *opening, struct rm_call call, struct fault *fault);
/* Fill the opening's scan. */
int route_scan(struct opening *opening, struct fault *fault);
/* A handle for work outside any branch, or NULL. Unlike route_connect, it keeps the current connection. */
void *route_idle_handle(struct opening *opening);

#endif
