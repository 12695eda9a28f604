#include "cli/patterns/resources.h"

#include <string.h>
#include <strings.h>

const char *next_pattern_resource(const troth_config *config, const char *only, size_t *index)
{
    const char *resource;
    while ((resource = troth_config_resource(config, (*index)++)) != NULL) {
        if (troth_config_has_patterns(config, resource) && (only == NULL || strcmp(only, resource) == 0))
            break;
    }
    return resource;
}

typedef troth_result open_fn(const troth_config *config, troth_tm **out, troth_error *err);

static troth_result visit_one(open_fn *open_manager, const troth_config *config, const char *resource,
                              resource_fn *visit, void *context, troth_error *err)
{
    troth_tm *tm;
    troth_session *session;
    troth_result result = open_manager(config, &tm, err);
    if (result == TROTH_OK && (result = troth_session_open(tm, &session, err)) == TROTH_OK)
        result = visit(context, session, resource, err);
    troth_close(tm);
    return result;
}

troth_result visit_to_transact(const troth_config *config, const char *resource, resource_fn *visit,
                               void *context, troth_error *err)
{
    return visit_one(troth_open_config, config, resource, visit, context, err);
}

bool has_rabbitmq(const troth_config *config)
{
    const char *broker = troth_config_broker(config);
    return broker != NULL && strncasecmp(broker, "amqp", strlen("amqp")) == 0;
}

json_t *problem_report(const char *resource, const char *message)
{
    return json_pack("{s:o, s:o}", "resource", json_text(resource), "message", json_text(message));
}

troth_result visit_pattern_resources(const troth_config *config, const char *only, resource_fn *visit,
                                     void *context, json_t *problems, troth_error *err)
{
    troth_result first = TROTH_OK;
    const char *resource;
    for (size_t index = 0; (resource = next_pattern_resource(config, only, &index)) != NULL;) {
        troth_error failure;
        troth_result result = visit_one(troth_open_passive, config, resource, visit, context, &failure);
        if (result == TROTH_OK)
            continue;
        if (problems != NULL && json_find(problems, "resource", resource) == NULL)
            json_add(problems, problem_report(resource, failure.message));
        if (first == TROTH_OK && err != NULL)
            *err = failure;
        first = first == TROTH_OK ? result : first;
    }
    return first;
}

troth_result check_resource_choice(struct call *call)
{
    const char *only = call_option(call, "resource");
    if (next_pattern_resource(call->config, only, &(size_t){0}) != NULL)
        return TROTH_OK;
    return call_fail(call, TROTH_ECONFIG,
                     "no resource %s%s%shas `patterns = true`; use the application's configuration",
                     only == NULL ? "" : "named ", only == NULL ? "" : only, only == NULL ? "" : " ");
}
