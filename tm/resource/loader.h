/* loader.h - finds the driver for a URL. The simulator links its own version. */
#ifndef TROTH_TM_RESOURCE_LOADER_H
#define TROTH_TM_RESOURCE_LOADER_H

#include "xa/driver.h"

/* Load troth_MODULE_KIND from libtroth-MODULE. It must start with `abi`, the version of its interface. */
const void *loader_export(const char *module, const char *needs, const char *kind, unsigned abi,
                          struct fault *fault);
/* A driver stays loaded for the life of the process. */
const struct rm_driver *loader_driver(const char *url, struct fault *fault);

/* Load LIBRARY:SYMBOL, and return the driver that speaks to such a switch. */
const struct rm_driver *loader_vendor(const char *location, const struct xa_switch_t **xa_switch,
                                      struct fault *fault);

#endif
