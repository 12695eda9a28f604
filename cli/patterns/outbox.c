/* outbox.c - troth outbox list, retry and drop. */
#include "cli/commands.h"
#include "cli/patterns/items.h"

static troth_result run_list(struct call *call)
{
    return items_list(call, &message_kind);
}

static troth_result retry(void *call, troth_session *session, const char *resource, troth_error *err)
{
    return troth_outbox_retry(session, resource, ((struct call *)call)->operands[0], err);
}

static troth_result drop(void *call, troth_session *session, const char *resource, troth_error *err)
{
    return troth_outbox_drop(session, resource, ((struct call *)call)->operands[0], err);
}

static troth_result retry_all(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct bulk *bulk = context;
    size_t count;
    troth_result result = troth_outbox_retry_all(session, resource, bulk->limit, &count, err);
    bulk->count += count;
    return result;
}

static troth_result run_retry(struct call *call)
{
    if (call_option(call, "all") != NULL)
        return items_act(call, &message_kind,
                         &(struct action){"retry", NULL, "made due, for a relay to publish.", retry_all});
    return item_act(
        call, &message_kind,
        &(struct action){"retry", NULL, "The message is due now. A relay will publish it.", retry});
}

static troth_result run_drop(struct call *call)
{
    return item_act(call, &message_kind,
                    &(struct action){"drop", "This will DELETE it unpublished. It cannot be taken back.",
                                     "The message is dropped. Any that it held up will go on.", drop});
}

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
    .operands = "ID",
    .summary = "give a parked message its attempts again",
    .details =
        "Put right the error that `troth outbox list --parked` reports first. A relay then publishes it.\n",
    .examples = "  troth outbox retry order-1042-placed\n"
                "  troth outbox retry --all --resource orders\n",
    .options = {{"all", NULL, "retry every parked message, and take no ID"},
                {"parked", NULL, "accepted as for `outbox list`; only parked ones are ever retried"},
                {"limit", "N", "with --all, retry only the oldest N of each resource"},
                RESOURCE_OPTION},
    .run = run_retry,
};

const struct command outbox_drop_command = {
    .name = "outbox drop",
    .operands = "ID",
    .summary = "delete a parked message, so that those behind it go on",
    .details = "Its transaction stays committed, and nobody will hear of it: that is yours to put right.\n",
    .examples = "  troth outbox drop order-1042-placed\n"
                "  troth outbox drop order-1042-placed --yes\n",
    .options = {{"yes", NULL, "do not ask"}, RESOURCE_OPTION},
    .run = run_drop,
};
