#include "cli/patterns/resources.h"

#include "cli/report.h"

#include <string.h>

bool is_chosen_resource(const troth_config *config, const char *only, const char *resource)
{
    return troth_config_has_patterns(config, resource) && (only == NULL || strcmp(only, resource) == 0);
}

static troth_result visit_one(const troth_config *config, const char *resource, resource_fn *visit,
                              void *context, troth_error *err)
{
    troth_tm *tm;
    troth_session *session;
    troth_result result = troth_open_passive(config, &tm, err);
    if (result == TROTH_OK && (result = troth_session_open(tm, &session, err)) == TROTH_OK)
        result = visit(context, session, resource, err);
    troth_close(tm);
    return result;
}

troth_result visit_pattern_resources(const troth_config *config, const char *only, resource_fn *visit,
                                     void *context, json_t *problems, troth_error *err)
{
    troth_result first = TROTH_OK;
    const char *resource;
    for (size_t i = 0; (resource = troth_config_resource(config, i)) != NULL; i++) {
        troth_error failure;
        troth_result result = is_chosen_resource(config, only, resource)
                                  ? visit_one(config, resource, visit, context, &failure)
                                  : TROTH_OK;
        if (result == TROTH_OK)
            continue;
        if (problems != NULL && !has_problem(problems, resource))
            json_array_append_new(problems, problem_report(resource, failure.message));
        if (first == TROTH_OK && err != NULL)
            *err = failure;
        first = first == TROTH_OK ? result : first;
    }
    return first;
}

troth_result check_resource_choice(struct call *call)
{
    const char *only = call_option(call, "resource");
    const char *resource;
    for (size_t i = 0; (resource = troth_config_resource(call->config, i)) != NULL; i++) {
        if (is_chosen_resource(call->config, only, resource))
            return TROTH_OK;
    }
    return call_fail(call, TROTH_ECONFIG,
                     "no resource %s%s%shas `patterns = true`; use the application's configuration",
                     only == NULL ? "" : "named ", only == NULL ? "" : only, only == NULL ? "" : " ");
}
