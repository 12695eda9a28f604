#include "cli/commands.h"
#include "cli/report.h"
#include "cli/view.h"

static bool is_prepared_everywhere(const json_t *report)
{
    JSON_EACH (branch, json_object_get(report, "branches")) {
        if (!member_is(branch, "state", "prepared"))
            return false;
    }
    return true;
}

/* With every branch prepared there is no data to go by, yet the application may have reported success. */
static void print_choice(const json_t *report)
{
    const char *id = json_member(report, "id");
    if (is_prepared_everywhere(report))
        say(stdout, TONE_PLAIN,
            "If its decision is lost for good: it is prepared on every resource here, so either way is "
            "atomic,\n"
            "unless another program joined it. Then go by that program's data.\n"
            "If the application may have reported success: troth resolve %s --commit\n"
            "If it did not:                                troth resolve %s --rollback\n",
            id, id);
    else
        say(stdout, TONE_PLAIN,
            "If its decision is lost for good, look at its data on each resource where it is not prepared.\n"
            "If any part of it is committed: troth resolve %s --commit\n"
            "If none is:                     troth resolve %s --rollback\n",
            id, id);
}

static void print(const json_t *report)
{
    bool unprovable = json_flag(report, "unprovable");
    view_transaction(stdout, report, unprovable);
    putchar('\n');
    view_member(stdout, "The decision store is ", report, "store");
    putchar('\n');
    view_list(report, "xids", "Prepared as", (const char *[]){"resource", "xid", NULL});
    view_list(report, "tables", "Tables that it has locked",
              (const char *[]){"resource", "table", "certain", NULL});
    view_list(report, "blocking", "Sessions that wait for it",
              (const char *[]){"resource", "session", "user", "waited_s", "certain", NULL});
    JSON_EACH (xid, json_object_get(report, "xids")) {
        if (json_find(json_object_get(report, "tables"), "resource", json_member(xid, "resource")) == NULL)
            say(stdout, TONE_PLAIN, "The server of %s does not say which tables it has locked.\n",
                json_member(xid, "resource"));
        if (!member_is(xid, "blocking_unknown", ""))
            say(stdout, TONE_PLAIN, "Who waits on %s is not known: %s\n", json_member(xid, "resource"),
                json_member(xid, "blocking_unknown"));
    }
    view_audit(report);
    view_problems(report);
    if (unprovable && member_is(report, "decision", "unknown"))
        print_choice(report);
}

static troth_result run(struct call *call)
{
    json_t *report;
    troth_result result = show_gather(call->config, call->operands[0], &report, &call->err);
    return deliver(call, result, report, print);
}

const struct command show_command = {
    .name = "show",
    .operands = "ID",
    .summary = "explain one transaction, and whom it is blocking",
    .details = "ID is as `troth status` prints it. What recovery settled is remembered for 24 hours.\n"
               "It changes nothing.\n",
    .examples = "  troth show 7f3a09c2d41e88b5-192\n",
    .run = run,
};
