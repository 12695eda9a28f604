/* loader.h - finds the driver for a URL. The simulator links its own version. */
#ifndef TROTH_TM_RESOURCE_LOADER_H
#define TROTH_TM_RESOURCE_LOADER_H

#include "tm/store/shared/registry.h"
#include "xa/driver.h"

/* Whether some driver serves the URL's scheme. Loads nothing. */
bool loader_check_url(const char *url, struct fault *fault);
/* A driver stays loaded for the life of the process. */
const struct rm_driver *loader_driver(const char *url, struct fault *fault);
struct registry *loader_etcd(const char *url, struct fault *fault);

/* Load LIBRARY:SYMBOL, and return the driver that speaks to such a switch. */
const struct rm_driver *loader_vendor(const char *location, const struct xa_switch_t **xa_switch,
                                      struct fault *fault);

#endif
