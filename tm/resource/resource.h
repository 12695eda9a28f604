/* resource.h - one configured resource manager, with its driver, and how to connect to it. */
#ifndef TROTH_TM_RESOURCE_RESOURCE_H
#define TROTH_TM_RESOURCE_RESOURCE_H

#include "tm/config/config.h"
#include "tm/resource/reserve.h"

struct resource {
    troth_tm *tm;
    const struct resource_config *config;
    struct password_callback password_callback;
    int64_t connect_timeout_ms;
    const struct rm_driver *driver;
    troth_dialect dialect;
    const struct xa_switch_t *xa_switch; /* A vendor's, or NULL. */
    _Atomic uint64_t server;             /* The one that its newest connection reached. */
    _Atomic bool urls_agree;             /* Its url and direct_url have been seen to reach one database. */
    struct reserve reserve;
    struct os_thread reaper; /* Started when the resource first has an orphaned session, or is not reached. */
};

/* Load the driver for `resource->config`, and let it check the URL. It connects to nothing. */
bool resource_load(struct resource *resource, struct fault *fault);
void resource_release(struct resource *resource); /* Whether or not it was loaded. */
struct rm_target resource_target(const struct resource *resource);
struct rm *resource_create_rm(const struct resource *resource, struct fault *fault);
/* For Troth's own work, which goes around a pooler if there is a direct_url. */
struct rm *resource_create_direct_rm(const struct resource *resource, struct fault *fault);
/* Create `*rm` if it is NULL, and connect it under a new fence of `owner` if it is closed. */
bool resource_connect(struct resource *resource, struct rm **rm, uint64_t owner, struct fault *fault);
/* The same for Troth's own work. */
bool resource_connect_directly(struct resource *resource, struct rm **rm, uint64_t owner,
                               struct fault *fault);
/*
 * The same for work that starts no branch, under a fence of no owner's. It replaces a connection that is
 * broken, or that a switchover has left on the former server.
 */
bool resource_reconnect(struct resource *resource, struct rm **rm, struct fault *fault);

#endif
