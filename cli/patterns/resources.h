/* resources.h - the resources that hold the patterns' tables, for every command that looks into them. */
#ifndef TROTH_CLI_PATTERNS_RESOURCES_H
#define TROTH_CLI_PATTERNS_RESOURCES_H

#include "cli/command.h"

#include <jansson.h>

#define RESOURCE_OPTION                                                                  \
    {                                                                                    \
        "resource", "NAME", "look only there, not in each resource with patterns = true" \
    }

enum { USUAL_LIMIT = 100, HIGHEST_LIMIT = 100000 };
#define LIMIT_OPTION                                                    \
    {                                                                   \
        "limit", "N", "list at most this many from each resource (100)" \
    }

/* Whether it has `patterns = true`, and is the `only` one unless that is NULL. */
bool is_chosen_resource(const troth_config *config, const char *only, const char *resource);

typedef troth_result resource_fn(void *context, troth_session *session, const char *resource,
                                 troth_error *err);

/*
 * Visit each resource that has `patterns = true`, or `only` that one, on a passive manager. A failure does
 * not stop the rest: it is added to `problems`, unless they name that resource already. Returns the first
 * failure.
 */
troth_result visit_pattern_resources(const troth_config *config, const char *only, resource_fn *visit,
                                     void *context, json_t *problems, troth_error *err);

/* Whether the configuration and --resource leave anything to visit. */
troth_result check_resource_choice(struct call *call);

#endif
