/* hook.h - telling a person, once, of each thing that needs one. */
#ifndef TROTH_CLI_WATCH_HOOK_H
#define TROTH_CLI_WATCH_HOOK_H

#include <jansson.h>
#include <stdint.h>

struct hook {
    const char *command;
    int64_t patience_ms; /* How long something that may pass by itself must last. */
    int64_t timeout_ms;
    json_t *known; /* By topic and identity: when each was first seen, or true once it has been told. */
};

/* Run the command if `report` has news. It is killed at its timeout, or when the service stops. */
void hook_consider(struct hook *hook, const json_t *report);

#endif
