#include "cli/commands.h"
#include "cli/output.h"

static void add_write_off(void *findings, const troth_finding *finding)
{
    json_add(findings,
             json_pack("{s:o, s:o}", "id", json_text(finding->id), "message", json_text(finding->message)));
}

/* Ask before any transaction is written off, and add the id of each to `ids`. */
static troth_result announce(struct call *call, const char *resource, json_t *ids)
{
    json_t *findings = json_array();
    troth_result result = troth_adopt_check(call->config, resource, add_write_off, findings, &call->err);
    JSON_EACH (finding, findings) {
        json_add(ids, json_text(json_member(finding, "id")));
        say(call->prompt, TONE_PLAIN, "%s: %s\n", json_member(finding, "id"),
            json_member(finding, "message"));
    }
    json_decref(findings);
    if (json_was_lost())
        return call_fail(call, TROTH_ESYSTEM, "out of memory");
    if (result != TROTH_OK || json_array_size(ids) == 0)
        return result;
    say(call->prompt, TONE_WARNING,
        "\nThis will write off each transaction above, and record it as a heuristic outcome. If the old\n"
        "server still exists, point the resource back at it, run `troth recover`, and move the data "
        "again.\n");
    return call_confirm(call);
}

static troth_result run(struct call *call)
{
    const char *resource = call_option(call, "resource");
    json_t *ids = json_array();
    size_t adopted = 0;
    troth_result result = announce(call, resource, ids);
    if (result == TROTH_OK)
        result = troth_adopt(call->config, resource, &adopted, &call->err);
    if (result != TROTH_OK) {
        json_decref(ids);
        return result;
    }
    say(call->out, TONE_PLAIN,
        adopted > 0 ? "Adopted. Now run `troth recover`.\n" : "There was nothing to adopt.\n");
    if (json_array_size(ids) > 0)
        say(call->out, TONE_PLAIN,
            "Written off: %zu. Put the data of each right, then run `troth forget ID`.\n",
            json_array_size(ids));
    return deliver(call, result, json_pack("{s:I, s:o}", "adopted", (json_int_t)adopted, "written_off", ids),
                   NULL);
}

const struct command adopt_command = {
    .name = "adopt",
    .summary = "accept a decision store, or a server, that was moved on purpose",
    .details =
        "Recovery trusts only the very store and servers that a process used. This gives your word that a\n"
        "copied or damaged store is the only one and the latest; if it is not, recovery may then roll back\n"
        "half of a committed transaction. With --resource, it first lists the transactions whose part there\n"
        "may be missing, and asks before it writes them off.\n",
    .examples = "  troth adopt && troth recover\n"
                "  troth adopt --resource billing    # its data moved to the server now in its url\n",
    .options = {{"resource", "NAME",
                 "accept that this resource moved, or if it was dropped, is gone for good"},
                {"yes", NULL, "do not ask"}},
    .run = run,
};
