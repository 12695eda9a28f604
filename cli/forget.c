#include "cli/commands.h"
#include "cli/output.h"

static void print(const json_t *report)
{
    say(stdout, TONE_PLAIN, "Forgot the heuristic outcome of %s.\n", json_member(report, "forgotten"));
}

static troth_result run(struct call *call)
{
    troth_result result = troth_forget(call->config, call->operands[0], &call->err);
    return result != TROTH_OK
               ? result
               : deliver(call, json_pack("{s:o}", "forgotten", json_text(call->operands[0])), print);
}

const struct command forget_command = {
    .name = "forget",
    .operands = "ID",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "stop reporting a heuristic outcome whose data was put right",
    .details = "It changes no data. Look at the transaction's rows on every resource first.\n",
    .examples = "  troth forget 7f3a09c2d41e88b5-192\n",
    .run = run,
};
