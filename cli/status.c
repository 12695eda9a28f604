#include "cli/commands.h"
#include "cli/findings.h"

static troth_result run(struct call *call)
{
    struct tally tally = {0};
    troth_result result = troth_status(call->config, print_finding, &tally, &call->err);
    print_summary(&tally, result);
    return result;
}

const struct command status_command = {
    .name = "status",
    .summary = "list what is unfinished, and what to do about it",
    .details = "It changes nothing.\n",
    .examples = "  troth status\n",
    .run = run,
};
