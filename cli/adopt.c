#include "cli/commands.h"
#include "cli/output.h"

static void print(const json_t *report)
{
    bool any = json_integer_value(json_object_get(report, "adopted")) > 0;
    fputs(any ? "Adopted. Now run `troth recover`.\n" : "There was nothing to adopt.\n", stdout);
}

static troth_result run(struct call *call)
{
    size_t adopted = 0;
    troth_result result = troth_adopt(call->config, call_option(call, "resource"), &adopted, &call->err);
    return result != TROTH_OK ? result
                              : deliver(call, json_pack("{s:I}", "adopted", (json_int_t)adopted), print);
}

const struct command adopt_command = {
    .name = "adopt",
    .summary = "vouch for a decision store, or a server, that was moved on purpose",
    .details =
        "Recovery trusts only the very store and servers that a process used. This gives your word that a\n"
        "copied or damaged store is the only one and the latest; if it is not, recovery may then roll back\n"
        "half of a committed transaction.\n",
    .examples = "  troth adopt && troth recover\n"
                "  troth adopt --resource billing    # its data moved to the server now in its url\n",
    .options = {{"resource", "NAME",
                 "vouch that this resource moved, or if it was dropped, is gone for good"}},
    .run = run,
};
