/* resources.h - the resources that hold the patterns' tables, for every command that looks into them. */
#ifndef TROTH_CLI_PATTERNS_RESOURCES_H
#define TROTH_CLI_PATTERNS_RESOURCES_H

#include "cli/command.h"
#include "cli/json.h"

#include <troth/patterns.h>

/* The next resource from `*index` on that has `patterns = true`, and is `only` if that is given; or NULL. */
const char *next_pattern_resource(const troth_config *config, const char *only, size_t *index);

typedef troth_result resource_fn(void *context, troth_session *session, const char *resource,
                                 troth_error *err);

/*
 * Visit each resource that has `patterns = true`, or `only` that one, on a passive manager. A failure does
 * not stop the rest: it is added to `problems`, unless they name that resource already. Returns the first
 * failure.
 */
troth_result visit_pattern_resources(const troth_config *config, const char *only, resource_fn *visit,
                                     void *context, json_t *problems, troth_error *err);

/* Visit one resource on a manager that can begin transactions, and so needs the decision store. */
troth_result visit_to_transact(const troth_config *config, const char *resource, resource_fn *visit,
                               void *context, troth_error *err);

bool has_rabbitmq(const troth_config *config); /* Without it there is no inbox. */

json_t *problem_report(const char *resource, const char *message);

/* Whether the configuration and --resource leave anything to visit. */
troth_result check_resource_choice(struct call *call);

#endif
