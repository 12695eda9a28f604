/* outbox.c - troth outbox list, retry and drop. */
#include "cli/commands.h"
#include "cli/patterns/messages.h"
#include "cli/patterns/resources.h"
#include "cli/report.h"
#include "cli/view.h"

static void print_list(const json_t *report)
{
    view_capped_list(report, "messages",
                     (const char *[]){"resource", "id", "state", "attempts", "age_s", "exchange",
                                      "routing_key", "ordering_key", "error", NULL});
}

static troth_result run_list(struct call *call)
{
    struct message_search search = {.filter = call_option(call, "parked") != NULL ? TROTH_OUTBOX_LIST_PARKED
                                                                                  : TROTH_OUTBOX_LIST_ALL,
                                    .limit = USUAL_LIMIT};
    troth_result result =
        read_count(call, "limit", HIGHEST_LIMIT, &search.limit) ? check_resource_choice(call) : TROTH_EUSAGE;
    if (result != TROTH_OK)
        return result;
    json_t *problems = json_array();
    search.messages = json_array();
    result = visit_pattern_resources(call->config, call_option(call, "resource"), list_messages, &search,
                                     problems, NULL);
    troth_result delivered = deliver(call,
                                     json_pack("{s:I, s:o, s:o}", "total", (json_int_t)search.total,
                                               "messages", search.messages, "problems", problems),
                                     print_list);
    return result != TROTH_OK && delivered == TROTH_OK ? TROTH_EUNSETTLED : delivered;
}

/* The parked message that the operand names. A resource that cannot be read may hold another. */
static troth_result find(struct call *call, json_t **message)
{
    *message = NULL;
    troth_result result = check_resource_choice(call);
    if (result != TROTH_OK)
        return result;
    struct message_search search = {.filter = TROTH_OUTBOX_LIST_PARKED,
                                    .limit = HIGHEST_LIMIT,
                                    .id = call->operands[0],
                                    .messages = json_array()};
    result = visit_pattern_resources(call->config, call_option(call, "resource"), list_messages, &search,
                                     NULL, &call->err);
    json_t *first = json_array_get(search.messages, 0);
    const char *last_home =
        json_member(json_array_get(search.messages, json_array_size(search.messages) - 1), "resource");
    if (result == TROTH_OK && first == NULL)
        result =
            call_fail(call, TROTH_EUSAGE, "no parked message has that id; see `troth outbox list --parked`");
    else if (result == TROTH_OK && !member_is(first, "resource", last_home))
        result = call_fail(call, TROTH_EUSAGE, "both %s and %s have such a message; choose with --resource",
                           json_member(first, "resource"), last_home);
    else if (result == TROTH_OK)
        *message = json_incref(first);
    json_decref(search.messages);
    return result;
}

struct action {
    const char *word;
    const char *warning; /* NULL if nobody need be asked. */
    const char *outcome;
    resource_fn *take; /* Its context is the id. */
};

static troth_result retry_there(void *id, troth_session *session, const char *resource, troth_error *err)
{
    return troth_outbox_retry(session, resource, id, err);
}

static troth_result drop_there(void *id, troth_session *session, const char *resource, troth_error *err)
{
    return troth_outbox_drop(session, resource, id, err);
}

static troth_result act(struct call *call, const struct action *action)
{
    json_t *message;
    troth_result result = find(call, &message);
    if (result == TROTH_OK && action->warning != NULL)
        result = view_and_confirm(call, view_message, message, action->warning);
    if (result == TROTH_OK)
        result = visit_pattern_resources(call->config, json_member(message, "resource"), action->take,
                                         call->operands[0], NULL, &call->err);
    if (result == TROTH_OK)
        result =
            deliver(call,
                    json_pack("{s:s, s:s, s:s, s:s}", "resource", json_member(message, "resource"), "id",
                              json_member(message, "id"), "action", action->word, "message", action->outcome),
                    view_outcome);
    json_decref(message);
    return result;
}

static troth_result run_retry(struct call *call)
{
    return act(call, &(struct action){"retry", NULL, "The message is due now. A relay will publish it.",
                                      retry_there});
}

static troth_result run_drop(struct call *call)
{
    return act(call, &(struct action){"drop", "This will DELETE it unpublished. It cannot be taken back.",
                                      "The message is dropped. Any that it held up will go on.", drop_there});
}

#define OF_ONE_MESSAGE .operands = "ID", .least_operands = 1, .most_operands = 1

const struct command outbox_list_command = {
    .name = "outbox list",
    .summary = "list the messages that are not yet published",
    .details = "It changes nothing, and puts each outbox's oldest first. A parked message is waiting for a\n"
               "person, and holds up the later ones with its ordering key.\n",
    .examples = "  troth outbox list\n"
                "  troth outbox list --parked --json | jq -r '.messages[].error'\n",
    .options = {{"parked", NULL, "list only those that are parked"}, LIMIT_OPTION, RESOURCE_OPTION},
    .run = run_list,
};

const struct command outbox_retry_command = {
    .name = "outbox retry",
    OF_ONE_MESSAGE,
    .summary = "give a parked message its attempts again",
    .details =
        "Put right the error that `troth outbox list --parked` reports first. A relay then publishes it.\n",
    .examples = "  troth outbox retry order-1042-placed\n",
    .options = {RESOURCE_OPTION},
    .run = run_retry,
};

const struct command outbox_drop_command = {
    .name = "outbox drop",
    OF_ONE_MESSAGE,
    .summary = "delete a parked message, so that those behind it go on",
    .details = "Its transaction stays committed, and nobody will hear of it: that is yours to put right.\n",
    .examples = "  troth outbox drop order-1042-placed\n"
                "  troth outbox drop order-1042-placed --yes\n",
    .options = {{"yes", NULL, "do not ask"}, RESOURCE_OPTION},
    .run = run_drop,
};
