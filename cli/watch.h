/* watch.h - `troth watch`: an application that does nothing but what every application does. */
#ifndef TROTH_CLI_WATCH_H
#define TROTH_CLI_WATCH_H

#include <troth/troth.h>

/* Returns once SIGINT or SIGTERM has come, or at once for a fault that waiting cannot mend. */
troth_result watch(troth_config *config, troth_error *err);

#endif
