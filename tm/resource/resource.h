/* resource.h - one configured resource manager, with its driver, and how to connect to it. */
#ifndef TROTH_TM_RESOURCE_RESOURCE_H
#define TROTH_TM_RESOURCE_RESOURCE_H

#include "tm/config/config.h"
#include "xa/base/os.h"
#include "xa/rm.h"

struct resource {
    troth_tm *tm;
    const struct resource_config *config;
    int64_t connect_timeout_ms;
    const struct rm_driver *driver;
    troth_dialect dialect;
    const struct xa_switch_t *xa_switch; /* A vendor's, or NULL. */
    struct rm *spare;        /* The connection that recovery made at open, for the first session to take. */
    struct os_thread reaper; /* Started when the resource first has an orphaned session. */
};

/* Load the driver for `resource->config`, and let it check the URL. It connects to nothing. */
bool resource_load(struct resource *resource, struct fault *fault);
struct rm_target resource_target(const struct resource *resource);
struct rm *resource_create_rm(const struct resource *resource, struct fault *fault);
/* Create `*rm` if it is NULL, and connect it under a new fence of `owner` if it is closed. */
bool resource_connect(const struct resource *resource, struct rm **rm, uint64_t owner, struct fault *fault);

#endif
