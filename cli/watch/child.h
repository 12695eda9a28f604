/* child.h - runs the hook's shell command for a bounded time, without our files or signal settings. */
#ifndef TROTH_CLI_WATCH_CHILD_H
#define TROTH_CLI_WATCH_CHILD_H

#include "xa/base/fault.h"

#include <jansson.h>
#include <stdint.h>

struct child {
    const char *command;
    char *reasons; /* Its $TROTH_REASONS. */
    char *summary; /* Its $TROTH_SUMMARY. */
    const json_t *input;
    int64_t timeout_ms;
};

/* Whether it exited with 0 in time. If it overruns, or the service stops, its process group is killed. */
bool child_run(const struct child *child, struct fault *fault);

#endif
