#include "cli/commands.h"
#include "cli/report.h"
#include "cli/view.h"

static void print(const json_t *report)
{
    view_list(report, "owners", "Owners: processes that have used this store",
              (const char *[]){"id", "state", "at", "host", "pid", "detail", NULL});
    view_list(report, "decisions", "Decisions that are still kept",
              (const char *[]){"id", "state", "label", "detail", NULL});
    view_list(report, "outcomes", "Outcomes of what recovery settled",
              (const char *[]){"id", "state", "at", "label", "detail", NULL});
    view_list(report, "moves", "Moves: uses of `troth adopt --resource`",
              (const char *[]){"id", "state", "at", "detail", NULL});
    view_audit(report);
    view_problems(report);
    printf("Owners: %zu. Decisions: %zu.\n", json_count(report, "owners"), json_count(report, "decisions"));
}

static troth_result run(struct call *call)
{
    json_t *report;
    troth_result result = log_gather(call->config, &report, &call->err);
    /* A store that could not be read must not look like an empty one. */
    bool was_read = result == TROTH_OK || result == TROTH_EUNSETTLED;
    return deliver(call, result, report, was_read ? print : NULL);
}

const struct command log_command = {
    .name = "log",
    .summary = "print the decision store",
    .details = "It changes nothing. Of a damaged store it prints what can still be read.\n",
    .examples = "  troth log\n"
                "  troth log --json | jq .audit\n",
    .run = run,
};
