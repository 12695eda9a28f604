#include "cli/topics.h"

#include <assert.h>
#include <string.h>

static const struct column transaction_columns[] = {
    {"id", "Transaction"},    {"label", "Label"},       {"age_s", "Age"},       {"owner", "Owner"},
    {"decision", "Decision"}, {"branches", "Branches"}, {"next", "What to do"}, {NULL, NULL}};
static const struct column problem_columns[] = {
    {"resource", "Resource"}, {"message", "Problem"}, {NULL, NULL}};
static const struct column foreign_columns[] = {{"id", "XID"}, {"resource", "Resource"}, {NULL, NULL}};
static const struct column run_columns[] = {
    {"name", "Saga"}, {"key", "Key"},         {"age_s", "Age"},   {"state", "State"},
    {"step", "Step"}, {"due_in_s", "Due in"}, {"error", "Error"}, {"next", "Once that is put right"},
    {NULL, NULL}};
static const struct column message_columns[] = {{"id", "Message"},
                                                {"resource", "Outbox"},
                                                {"age_s", "Age"},
                                                {"exchange", "Exchange"},
                                                {"routing_key", "Routing key"},
                                                {"error", "Error"},
                                                {"next", "Once that is put right"},
                                                {NULL, NULL}};
static const struct column outbox_columns[] = {
    {"resource", "Outbox"}, {"backlog", "Messages"}, {"age_s", "Oldest"}, {"parked", "Parked"}, {NULL, NULL}};
static const struct column inbox_columns[] = {{"queue", "Queue"},
                                              {"resource", "Resource"},
                                              {"dead_letters", "Dead letters"},
                                              {"retrying", "Retrying"},
                                              {"held", "Held"},
                                              {"queued", "In the queue"},
                                              {NULL, NULL}};
static const struct column wait_columns[] = {{"name", "Saga"},  {"resource", "Resource"},
                                             {"step", "Step"},  {"waits_for", "Waiting for"},
                                             {"count", "Runs"}, {NULL, NULL}};

#define TRANSACTIONS(word) \
    .name = (word), .metric = word "_transactions", .has_ages = true, .columns = transaction_columns
#define PARKED(word) \
    .name = (word), .metric = (word), .total = word "_total", .has_ages = true, .urgency = URGENCY_AT_ONCE
#define INBOXES(count) .member = "inboxes", .having = (count), .columns = inbox_columns

const struct topic topics[] = {
    {
        TRANSACTIONS("heuristic"),
        .member = "transactions",
        .state = "heuristic",
        .title = "Heuristic outcomes",
        .meaning = "Transactions that may have been applied only in part.",
        .urgency = URGENCY_AT_ONCE,
    },
    {
        TRANSACTIONS("unprovable"),
        .title = "Unprovable",
        .meaning = "Transactions that the decision store cannot speak for. They hold their locks.",
        .urgency = URGENCY_AT_ONCE,
        .has_branches = true,
    },
    {
        PARKED("parked_runs"),
        .lister = "troth saga list --parked",
        .title = "Parked runs",
        .meaning = "Runs of sagas and TCC that are stuck. Each needs a person, unless it is due to go on.",
        .columns = run_columns,
    },
    {
        PARKED("parked_messages"),
        .lister = "troth outbox list --parked",
        .title = "Parked messages",
        .meaning = "Messages that are waiting for a person. Each holds up its ordering key.",
        .columns = message_columns,
    },
    {
        INBOXES("dead_letters"),
        .name = "dead_letters",
        .total = "dead_letters_total",
        .title = "Dead letters",
        .meaning = "Messages that an inbox gave up on, which are waiting for a person. See troth inbox list.",
        .urgency = URGENCY_AT_ONCE,
    },
    {
        .name = "problem",
        .member = "problems",
        .metric = "problems",
        .title = "Problems",
        .meaning = "Things that keep Troth from seeing or settling everything.",
        .urgency = URGENCY_IF_IT_LASTS,
        .columns = problem_columns,
    },
    {
        TRANSACTIONS("in_doubt"),
        .member = "transactions",
        .state = "in_doubt",
        .title = "In doubt",
        .meaning = "Transactions that are waiting for recovery to settle them.",
        .urgency = URGENCY_IF_IT_LASTS,
        .has_branches = true,
    },
    {
        TRANSACTIONS("in_progress"), .member = "transactions", .state = "in_progress", .title = "In progress",
        .meaning = "Prepared transactions whose owner is alive.",
        .urgency = URGENCY_IF_IT_LASTS, /* A stopped process keeps its locks, and recovery may not step in. */
    },
    {
        .name = "backlog",
        .member = "outboxes",
        .state = "waiting",
        .title = "Backlogs",
        .meaning = "Outboxes with messages that are committed and not yet published.",
        .urgency = URGENCY_IF_OLD,
        .columns = outbox_columns,
    },
    {
        INBOXES("retrying"),
        .name = "inbox_retries",
        .title = "Inboxes with retries",
        .meaning = "Inboxes with messages that have failed, and will be tried again.",
        .urgency = URGENCY_IF_IT_LASTS,
    },
    {
        INBOXES("held"),
        .name = "inbox_held",
        .title = "Inboxes with held messages",
        .meaning = "Inboxes with messages that wait behind an earlier one with their ordering key.",
        .urgency = URGENCY_IF_IT_LASTS,
    },
    {
        .name = "waiting_runs",
        .title = "Steps at which runs wait",
        .meaning = "These runs wait for a signal or a time, and need no attention. Counting stops at 1,000.",
        .columns = wait_columns,
    },
    {
        .name = "foreign",
        .metric = "foreign_branches",
        .title = "Foreign branches",
        .meaning = "Branches that someone else prepared, which Troth leaves alone.",
        .columns = foreign_columns,
    },
    {.name = NULL},
};

const struct topic *topic_named(const char *name)
{
    const struct topic *topic = topics;
    while (topic->name != NULL && strcmp(topic->name, name) != 0)
        topic++;
    assert(topic->name != NULL);
    return topic;
}

json_t *topic_next(const struct topic *topic, const json_t *report, size_t *index)
{
    const json_t *items = json_object_get(report, topic->member != NULL ? topic->member : topic->name);
    while (*index < json_array_size(items)) {
        json_t *item = json_array_get(items, (*index)++);
        if ((topic->state == NULL || member_is(item, "state", topic->state)) &&
            (topic->having == NULL || json_number(item, topic->having) > 0))
            return item;
    }
    return NULL;
}

size_t topic_count(const struct topic *topic, const json_t *report)
{
    if (topic->total != NULL)
        return (size_t)json_number(report, topic->total);
    size_t count = 0;
    for (size_t index = 0; topic_next(topic, report, &index) != NULL;)
        count++;
    return count;
}

const char *topic_lister(const struct topic *topic)
{
    return topic->lister != NULL ? topic->lister : "troth status --all";
}

bool has_problem(const json_t *report, const char *resource)
{
    return json_find(json_object_get(report, "problems"), "resource", resource) != NULL;
}

const char *item_identity(const json_t *item)
{
    if (json_object_get(item, "operands") != NULL)
        return json_member(item, "operands");
    return json_member(item, json_object_get(item, "id") != NULL ? "id" : "resource");
}
