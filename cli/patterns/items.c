#include "cli/patterns/items.h"

enum { USUAL_LIMIT = 100, HIGHEST_LIMIT = 100000 };

static void print_list(const json_t *report, const struct item_kind *kind)
{
    size_t count = json_count(report, kind->plural);
    size_t total = (size_t)json_number(report, "total");
    if (count > 0)
        print_table(json_object_get(report, kind->plural), kind->columns);
    else if (json_count(report, "problems") == 0)
        printf("There are no such %s.\n", kind->plural);
    if (total > count)
        printf("... and %zu more; raise --limit to see them.\n", total - count);
    view_problems(report);
}

troth_result items_list(struct call *call, const struct item_kind *kind)
{
    struct search search = {.call = call,
                            .only_parked = call_option(call, "parked") != NULL,
                            .finished_too = call_option(call, "all") != NULL,
                            .limit = USUAL_LIMIT};
    if (search.only_parked && search.finished_too)
        return call_fail(call, TROTH_EUSAGE, "give --all or --parked, not both");
    troth_result result =
        read_count(call, "limit", HIGHEST_LIMIT, &search.limit) ? check_resource_choice(call) : TROTH_EUSAGE;
    if (result != TROTH_OK)
        return result;
    json_t *problems = json_array();
    search.items = json_array();
    if (visit_pattern_resources(call->config, call_option(call, "resource"), kind->list, &search, problems,
                                NULL) != TROTH_OK)
        result = TROTH_EUNSETTLED;
    json_t *report = json_pack("{s:I, s:o, s:o}", "total", (json_int_t)search.total, kind->plural,
                               search.items, "problems", problems);
    if (!call->json && report != NULL)
        print_list(report, kind);
    return deliver(call, result, report, NULL);
}

/* A resource that cannot be read may hold a second item with that name, so that is a failure too. */
troth_result item_find(struct call *call, const struct item_kind *kind, json_t **item)
{
    struct search search = {.call = call,
                            .only_parked = true,
                            .limit = HIGHEST_LIMIT,
                            .operands = call->operands,
                            .items = json_array()};
    troth_result result = check_resource_choice(call);
    if (result == TROTH_OK)
        result = visit_pattern_resources(call->config, call_option(call, "resource"), kind->find, &search,
                                         NULL, &call->err);
    json_t *first = json_array_get(search.items, 0);
    const json_t *last = json_array_get(search.items, json_array_size(search.items) - 1);
    if (json_was_lost())
        result = call_fail(call, TROTH_ESYSTEM, "out of memory");
    else if (result == TROTH_OK && first == NULL)
        result = kind->fail_to_find(call);
    else if (result == TROTH_OK && !member_is(first, "resource", json_member(last, "resource")))
        result = call_fail(call, TROTH_EUSAGE, "both %s and %s have such a %s; choose with --resource",
                           json_member(first, "resource"), json_member(last, "resource"), kind->noun);
    else if (result == TROTH_OK && !member_is(first, "queue", json_member(last, "queue")))
        result = call_fail(call, TROTH_EUSAGE, "both queues %s and %s have such a %s; choose with --queue",
                           json_member(first, "queue"), json_member(last, "queue"), kind->noun);
    *item = result == TROTH_OK ? json_incref(first) : NULL;
    json_decref(search.items);
    return result;
}

static json_t *action_report(const struct item_kind *kind, const json_t *item, const struct action *action)
{
    json_t *report = json_pack("{s:s}", "resource", json_member(item, "resource"));
    for (const char *const *name = kind->names; *name != NULL; name++)
        json_set(report, *name, json_string(json_member(item, *name)));
    json_set(report, "action", json_string(action->word));
    json_set(report, "message", json_string(action->outcome));
    return report;
}

troth_result item_act_on(struct call *call, const struct item_kind *kind, const json_t *item,
                         const struct action *action)
{
    troth_result result = TROTH_OK;
    if (action->warning != NULL) {
        kind->view(call->prompt, item);
        say(call->prompt, TONE_WARNING, "\n%s\n", action->warning);
        result = call_confirm(call);
    }
    if (result == TROTH_OK)
        result = visit_pattern_resources(call->config, json_member(item, "resource"), action->take, call,
                                         NULL, &call->err);
    if (result == TROTH_OK) {
        say(call->out, TONE_PLAIN, "%s\n", action->outcome);
        result = deliver(call, result, action_report(kind, item, action), NULL);
    }
    return result;
}

troth_result item_act(struct call *call, const struct item_kind *kind, const struct action *action)
{
    json_t *item;
    troth_result result = item_find(call, kind, &item);
    if (result == TROTH_OK)
        result = item_act_on(call, kind, item, action);
    json_decref(item);
    return result;
}

troth_result items_act(struct call *call, const struct item_kind *kind, const struct action *action)
{
    struct bulk bulk = {.call = call, .limit = SIZE_MAX};
    troth_result result =
        read_count(call, "limit", INT32_MAX, &bulk.limit) ? check_resource_choice(call) : TROTH_EUSAGE;
    if (result != TROTH_OK)
        return result;
    json_t *problems = json_array();
    if (visit_pattern_resources(call->config, call_option(call, "resource"), action->take, &bulk, problems,
                                NULL) != TROTH_OK)
        result = TROTH_EUNSETTLED;
    say(call->out, TONE_PLAIN, "%zu %s %s\n", bulk.count, bulk.count == 1 ? kind->noun : kind->plural,
        action->outcome);
    return deliver(call, result,
                   json_pack("{s:s, s:I, s:o}", "action", action->word, "count", (json_int_t)bulk.count,
                             "problems", problems),
                   view_problems);
}
