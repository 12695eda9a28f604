/* inbox.c - troth inbox list, retry, replay and drop. */
#include "cli/commands.h"
#include "cli/patterns/items.h"

#include <string.h>

#define QUEUE_OPTION                                       \
    {                                                      \
        "queue", "NAME", "look only at that queue's inbox" \
    }
#define BULK_LIMIT_OPTION                                                  \
    {                                                                      \
        "limit", "N", "with --all, take only the first N of each resource" \
    }

struct wanted_queue {
    const char *name;
    bool is_known;
};

static void compare_queue(void *context, const troth_inbox_summary *inbox)
{
    struct wanted_queue *wanted = context;
    wanted->is_known |= strcmp(inbox->queue, wanted->name) == 0;
}

static troth_result look_for_queue(void *wanted, troth_session *session, const char *resource,
                                   troth_error *err)
{
    return troth_inbox_summarize(session, resource, compare_queue, wanted, err);
}

/* A mistyped queue would look like an empty one. Any other trouble is left for the command to report. */
static bool is_queue_unknown(struct call *call)
{
    struct wanted_queue wanted = {.name = call_option(call, "queue")};
    if (wanted.name == NULL || check_resource_choice(call) != TROTH_OK)
        return false;
    return visit_pattern_resources(call->config, call_option(call, "resource"), look_for_queue, &wanted, NULL,
                                   NULL) == TROTH_OK &&
           !wanted.is_known;
}

static troth_result fail_for_queue(struct call *call)
{
    return call_fail(call, TROTH_EUSAGE,
                     "no inbox there has that queue; `troth status --json` lists the inboxes");
}

static troth_result run_list(struct call *call)
{
    if (is_queue_unknown(call))
        return fail_for_queue(call);
    if (call_option(call, "dead") != NULL && call_option(call, "waiting") != NULL)
        return call_fail(call, TROTH_EUSAGE, "give --dead or --waiting, not both");
    return items_list(call, &letter_kind);
}

struct order {
    struct bulk *bulk;
    troth_inbox_steering steering;
};

static troth_result carry_out(void *context, troth_session *session, const char *resource, troth_error *err)
{
    const struct order *order = context;
    const struct call *call = order->bulk->call;
    troth_inbox_selection selection = {
        .queue = call_option(call, "queue"), .id = call->operands[0], .limit = order->bulk->limit};
    char user[USER_SIZE];
    size_t count;
    name_user(user);
    troth_result result =
        troth_inbox_steer(session, resource, &selection, order->steering, user, &count, err);
    order->bulk->count += count;
    return result;
}

/* The session that an action is given is passive, and steering needs transactions. */
static troth_result steer(struct bulk *bulk, const char *resource, troth_inbox_steering steering,
                          troth_error *err)
{
    return visit_to_transact(bulk->call->config, resource, carry_out, &(struct order){bulk, steering}, err);
}

static troth_result steer_one(struct call *call, const char *resource, troth_inbox_steering steering,
                              troth_error *err)
{
    struct bulk bulk = {.call = call, .limit = 1};
    troth_result result = steer(&bulk, resource, steering, err);
    if (result != TROTH_OK || bulk.count > 0)
        return result;
    *err = (troth_error){.code = TROTH_EUSAGE,
                         .message = "nothing was changed: the message is held behind an earlier one with its "
                                    "ordering key, or has just moved on; see `troth inbox list`"};
    return err->code;
}

static troth_result retry(void *call, troth_session *session, const char *resource, troth_error *err)
{
    (void)session;
    return steer_one(call, resource, TROTH_INBOX_RETRY, err);
}

static troth_result retry_all(void *bulk, troth_session *session, const char *resource, troth_error *err)
{
    (void)session;
    return steer(bulk, resource, TROTH_INBOX_RETRY, err);
}

static troth_result replay(void *call, troth_session *session, const char *resource, troth_error *err)
{
    (void)session;
    return steer_one(call, resource, TROTH_INBOX_REPLAY, err);
}

static troth_result replay_all(void *bulk, troth_session *session, const char *resource, troth_error *err)
{
    (void)session;
    return steer(bulk, resource, TROTH_INBOX_REPLAY, err);
}

static troth_result drop(void *call, troth_session *session, const char *resource, troth_error *err)
{
    (void)session;
    return steer_one(call, resource, TROTH_INBOX_DROP, err);
}

static troth_result run_retry(struct call *call)
{
    if (is_queue_unknown(call))
        return fail_for_queue(call);
    if (call_option(call, "all") != NULL)
        return items_act(call, &letter_kind,
                         &(struct action){"retry", NULL, "made due, for an inbox to handle.", retry_all});
    return item_act(
        call, &letter_kind,
        &(struct action){"retry", NULL, "The message is due now. An inbox will handle it.", retry});
}

static troth_result run_replay(struct call *call)
{
    if (is_queue_unknown(call))
        return fail_for_queue(call);
    if (call_option(call, "all") != NULL)
        return items_act(call, &dead_letter_kind,
                         &(struct action){"replay", NULL, "sent back, for an inbox to handle.", replay_all});
    return item_act(
        call, &dead_letter_kind,
        &(struct action){"replay", NULL, "The dead letter is sent back. An inbox will handle it.", replay});
}

static troth_result run_drop(struct call *call)
{
    if (is_queue_unknown(call))
        return fail_for_queue(call);
    return item_act(
        call, &dead_letter_kind,
        &(struct action){"drop", "This will DELETE it unhandled. It cannot be taken back.",
                         "The dead letter is dropped. Any that it held up will go on, and the audit "
                         "record is in `troth log`.",
                         drop});
}

const struct command inbox_list_command = {
    .name = "inbox list",
    .summary = "list the inboxes' dead letters, retries and held messages",
    .details = "It leaves each where it is. A dead letter is waiting for a person, and holds up the later\n"
               "messages with its ordering key.\n",
    .examples = "  troth inbox list\n"
                "  troth inbox list --dead --queue stock --json | jq -r '.messages[].error'\n",
    .options = {{"dead", NULL, "list only dead letters"},
                {"waiting", NULL, "list only retrying and held messages, which needs no broker"},
                LIMIT_OPTION,
                QUEUE_OPTION,
                RESOURCE_OPTION},
    .run = run_list,
};

const struct command inbox_retry_command = {
    .name = "inbox retry",
    .operands = "ID",
    .summary = "end the pause before a message's next attempt",
    .details = "An inbox of the application then handles it. For a dead letter, use `troth inbox replay`.\n",
    .examples = "  troth inbox retry order-1042-placed\n"
                "  troth inbox retry --all --queue stock\n",
    .options = {{"all", NULL, "retry every retrying message, and take no ID"},
                BULK_LIMIT_OPTION,
                QUEUE_OPTION,
                RESOURCE_OPTION},
    .run = run_retry,
};

const struct command inbox_replay_command = {
    .name = "inbox replay",
    .operands = "ID",
    .summary = "give a dead letter its attempts again",
    .details =
        "Put right the error that `troth inbox list --dead` reports first. The message goes only to the\n"
        "inbox that it came from, and the handler sees it as it did before.\n",
    .examples = "  troth inbox replay order-1042-placed\n"
                "  troth inbox replay --all --queue stock\n",
    .options = {{"all", NULL, "replay every dead letter, and take no ID"},
                BULK_LIMIT_OPTION,
                QUEUE_OPTION,
                RESOURCE_OPTION},
    .run = run_replay,
};

const struct command inbox_drop_command = {
    .name = "inbox drop",
    .operands = "ID",
    .summary = "delete a dead letter, so that those behind it go on",
    .details =
        "Its sender's transaction stays committed, and the message never takes effect: that is yours to\n"
        "put right. `troth log` shows who dropped it.\n",
    .examples = "  troth inbox drop order-1042-placed\n"
                "  troth inbox drop order-1042-placed --queue stock --yes\n",
    .options = {{"yes", NULL, "do not ask"}, QUEUE_OPTION, RESOURCE_OPTION},
    .run = run_drop,
};
