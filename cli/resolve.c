#include "cli/commands.h"
#include "cli/report.h"
#include "cli/view.h"

static troth_result announce(struct call *call, const troth_resolution *resolution)
{
    json_t *report;
    troth_result result = show_gather(call->config, resolution->id, &report, &call->err);
    /* A directory that is lost does not stop a resolution, but its path may only be mistyped. */
    if (result == TROTH_ESTORE && report != NULL && !member_is(report, "id", "")) {
        say(call->prompt, TONE_WARNING, "Warning: %s.\n\n", call->err.message);
        call->err = (troth_error){0};
        result = TROTH_OK;
    }
    if (result == TROTH_OK) {
        view_transaction(call->prompt, report, json_flag(report, "unprovable"));
        say(call->prompt, TONE_WARNING, "\nThis will %s each prepared branch above. It cannot be undone.\n",
            resolution->commit ? "COMMIT" : "ROLL BACK");
        if (json_find(json_object_get(report, "branches"), "state", "absent") != NULL &&
            member_is(report, "decision", "unknown"))
            say(call->prompt, TONE_WARNING,
                "Where nothing is prepared, its part may already have %s. Check the data there first.\n",
                resolution->commit ? "been rolled back" : "committed");
    }
    json_decref(report);
    return result;
}

static troth_result run(struct call *call)
{
    char user[USER_SIZE];
    size_t count = 0;
    troth_resolution resolution = {call->operands[0], call_option(call, "commit") != NULL, user};
    if (resolution.commit == (call_option(call, "rollback") != NULL))
        return call_fail(call, TROTH_EUSAGE,
                         "give either --commit or --rollback; `troth show` helps to choose");
    name_user(user);
    troth_result result = troth_resolve_check(call->config, &resolution, &count, &call->err);
    if (result == TROTH_OK && count > 0 && (result = announce(call, &resolution)) == TROTH_OK &&
        (result = call_confirm(call)) == TROTH_OK)
        result = troth_resolve(call->config, &resolution, &count, &call->err);
    if (result != TROTH_OK)
        return result;
    if (count == 0)
        say(call->out, TONE_PLAIN, "It is already resolved that way, and nothing of it is prepared.\n");
    else
        say(call->out, TONE_PLAIN, "Branches %s: %zu. The audit record is in `troth log`.\n",
            resolution.commit ? "committed" : "rolled back", count);
    return deliver(call, result,
                   json_pack("{s:o, s:s, s:I}", "id", json_text(resolution.id), "decision",
                             resolution.commit ? "commit" : "rollback", "branches", (json_int_t)count),
                   NULL);
}

const struct command resolve_command = {
    .name = "resolve",
    .operands = "ID",
    .summary = "commit or roll back, on your word, what recovery cannot prove",
    .details =
        "ID is an unprovable transaction or a foreign branch, as `troth status` prints it. The wrong choice\n"
        "leaves a transaction half committed, so read `troth show ID` first. It refuses to go against a\n"
        "known decision or a running process, leaves an audit record, and is safe to repeat.\n",
    .examples = "  troth resolve 7f3a09c2d41e88b5-192 --commit\n"
                "  troth resolve 1_Z3RyaWQ=_YnF1YWw= --rollback --yes\n",
    .options = {{"commit", NULL, "commit its prepared branches"},
                {"rollback", NULL, "roll them back"},
                {"yes", NULL, "do not ask"}},
    .run = run,
};
