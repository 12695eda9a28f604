#include "cli/commands.h"
#include "cli/output.h"

static troth_result run(struct call *call)
{
    troth_result result = troth_forget(call->config, call->operands[0], &call->err);
    if (result != TROTH_OK)
        return result;
    say(call->out, TONE_PLAIN, "Forgot the heuristic outcome of %s.\n", call->operands[0]);
    return deliver(call, result, json_pack("{s:o}", "forgotten", json_text(call->operands[0])), NULL);
}

const struct command forget_command = {
    .name = "forget",
    .operands = "ID",
    .summary = "stop reporting a heuristic outcome whose data was put right",
    .details = "It changes no data. Look at the transaction's rows on every resource first.\n",
    .examples = "  troth forget 7f3a09c2d41e88b5-192\n",
    .run = run,
};
