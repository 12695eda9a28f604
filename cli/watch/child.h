/* child.h - running a shell command for a bounded time, with nothing of ours but what it is given. */
#ifndef TROTH_CLI_WATCH_CHILD_H
#define TROTH_CLI_WATCH_CHILD_H

#include "xa/base/fault.h"

#include <jansson.h>
#include <stdatomic.h>
#include <stdint.h>

struct variable {
    const char *name;
    const char *value;
};

struct child {
    const char *command;
    const struct variable *variables; /* Added to our environment. Ends with a NULL name. */
    const json_t *input;
    int64_t timeout_ms;
    const atomic_bool *stopping;
};

/* Whether it exited with 0 in time. If it overruns, it is killed with all that it started. */
bool child_run(const struct child *child, struct fault *fault);

#endif
