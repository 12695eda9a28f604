#include "cli/watch/topics.h"

#include "cli/output.h"

#include <string.h>

static const struct column transaction_columns[] = {
    {"id", "Transaction"},    {"age_s", "Age"},       {"owner", "Owner"}, {"decision", "Decision"},
    {"branches", "Branches"}, {"next", "What to do"}, {NULL, NULL}};
static const struct column problem_columns[] = {
    {"resource", "Resource"}, {"message", "Problem"}, {NULL, NULL}};
static const struct column foreign_columns[] = {{"id", "XID"}, {"resource", "Resource"}, {NULL, NULL}};
static const struct column run_columns[] = {{"name", "Saga"},
                                            {"key", "Key"},
                                            {"age_s", "Age"},
                                            {"state", "State"},
                                            {"step", "Step"},
                                            {"error", "Error"},
                                            {"next", "Once that is put right"},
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

#define OF_TRANSACTIONS .identity = "id", .has_ages = true, .columns = transaction_columns

const struct topic topics[] = {
    {
        .name = "heuristic",
        .member = "transactions",
        .state = "heuristic",
        .metric = "heuristic_transactions",
        .title = "Heuristic outcomes",
        .meaning = "Transactions that may have been applied only in part.",
        .urgency = URGENCY_AT_ONCE,
        OF_TRANSACTIONS,
    },
    {
        .name = "unprovable",
        .member = "unprovable",
        .metric = "unprovable_transactions",
        .title = "Unprovable",
        .meaning = "Transactions that the decision store cannot speak for. They hold their locks.",
        .urgency = URGENCY_AT_ONCE,
        .has_branches = true,
        OF_TRANSACTIONS,
    },
    {
        .name = "parked_runs",
        .member = "parked_runs",
        .total = "parked_runs_total",
        .lister = "troth saga list --parked",
        .identity = "operands",
        .metric = "parked_runs",
        .title = "Parked runs",
        .meaning = "Runs of sagas and TCC that are waiting for a person.",
        .urgency = URGENCY_AT_ONCE,
        .has_ages = true,
        .columns = run_columns,
    },
    {
        .name = "parked_messages",
        .member = "parked_messages",
        .total = "parked_messages_total",
        .lister = "troth outbox list --parked",
        .identity = "operands",
        .metric = "parked_messages",
        .title = "Parked messages",
        .meaning = "Messages that are waiting for a person. Each holds up its ordering key.",
        .urgency = URGENCY_AT_ONCE,
        .has_ages = true,
        .columns = message_columns,
    },
    {
        .name = "problem",
        .member = "problems",
        .identity = "resource",
        .metric = "problems",
        .title = "Problems",
        .meaning = "Things that keep Troth from seeing or settling everything.",
        .urgency = URGENCY_IF_IT_LASTS,
        .is_about_reach = true,
        .columns = problem_columns,
    },
    {
        .name = "in_doubt",
        .member = "transactions",
        .state = "in_doubt",
        .metric = "in_doubt_transactions",
        .title = "In doubt",
        .meaning = "Transactions that are waiting for recovery to settle them.",
        .urgency = URGENCY_IF_IT_LASTS,
        .has_branches = true,
        OF_TRANSACTIONS,
    },
    {
        .name = "in_progress",
        .member = "transactions",
        .state = "in_progress",
        .metric = "in_progress_transactions",
        .title = "In progress",
        .meaning = "Prepared transactions whose owner is alive.",
        .urgency = URGENCY_IF_IT_LASTS, /* A stopped process keeps its locks, and recovery may not step in. */
        OF_TRANSACTIONS,
    },
    {
        .name = "backlog",
        .member = "outboxes",
        .state = "waiting",
        .identity = "resource",
        .title = "Backlogs",
        .meaning = "Outboxes with messages that are committed and not yet published.",
        .urgency = URGENCY_IF_OLD,
        .columns = outbox_columns,
    },
    {
        .name = "foreign",
        .member = "foreign",
        .identity = "id",
        .metric = "foreign_branches",
        .title = "Foreign branches",
        .meaning = "Branches that someone else prepared, which Troth leaves alone.",
        .columns = foreign_columns,
    },
    {.name = NULL},
};

json_t *topic_next(const struct topic *topic, const json_t *report, size_t *index)
{
    const json_t *items = json_object_get(report, topic->member);
    while (*index < json_array_size(items)) {
        json_t *item = json_array_get(items, (*index)++);
        if (topic->state == NULL || strcmp(json_member(item, "state"), topic->state) == 0)
            return item;
    }
    return NULL;
}

size_t topic_count(const struct topic *topic, const json_t *report)
{
    if (topic->total != NULL)
        return (size_t)json_integer_value(json_object_get(report, topic->total));
    size_t count = 0;
    for (size_t index = 0; topic_next(topic, report, &index) != NULL;)
        count++;
    return count;
}
