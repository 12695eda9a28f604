#include "cli/commands.h"
#include "cli/findings.h"

static troth_result run(struct call *call)
{
    struct tally tally = {0};
    troth_result result = troth_recover(call->config, print_finding, &tally, &call->err);
    print_summary(&tally, result);
    return result;
}

const struct command recover_command = {
    .name = "recover",
    .summary = "commit or roll back what dead processes left",
    .details = "It is safe at any time.\n",
    .examples = "  troth recover\n",
    .run = run,
};
