#include "cli/recover.h"

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/report.h"

#include <time.h>
#include <unistd.h>

struct work {
    json_t *findings;
    bool dry_run;
    bool shows_progress;
    size_t committed;
    size_t rolled_back;
    time_t shown_at;
};

static void show_progress(struct work *work)
{
    if (!work->shows_progress || work->shown_at == time(NULL))
        return;
    work->shown_at = time(NULL);
    fprintf(stderr, "\rRecovering: %zu branches so far", work->committed + work->rolled_back);
}

static void add_finding(void *context, const troth_finding *finding)
{
    static const char *const kinds[] = {
        [TROTH_FOUND_COMMITTED] = "committed", [TROTH_FOUND_ROLLED_BACK] = "rolled back",
        [TROTH_FOUND_LIVE] = "in progress",    [TROTH_FOUND_FOREIGN] = "foreign",
        [TROTH_FOUND_IN_DOUBT] = "in doubt",   [TROTH_FOUND_UNPROVABLE] = "unprovable",
        [TROTH_FOUND_HEURISTIC] = "heuristic", [TROTH_FOUND_PROBLEM] = "problem",
    };
    struct work *work = context;
    bool settles = work->dry_run ? finding->kind == TROTH_FOUND_IN_DOUBT && finding->xid[0] != '\0'
                                 : finding->kind <= TROTH_FOUND_ROLLED_BACK;
    work->committed += settles && finding->decision == TROTH_OUTCOME_COMMITTED;
    work->rolled_back += settles && finding->decision == TROTH_OUTCOME_ROLLED_BACK;
    json_t *item = json_pack("{s:s, s:o, s:o, s:o, s:s, s:o}", "kind", kinds[finding->kind], "id",
                             json_text(finding->id), "label", json_text_or_null(finding->label), "resource",
                             json_text(finding->resource), "decision", decision_word(finding->decision),
                             "message", json_text(finding->message));
    json_add(work->findings, item);
    show_progress(work);
}

static void print(const json_t *report)
{
    JSON_EACH (finding, json_object_get(report, "findings")) {
        const char *id = json_member(finding, "id");
        const char *resource = json_member(finding, "resource");
        say(stdout, TONE_PLAIN, "%-12s %s", json_member(finding, "kind"), id);
        if (!member_is(finding, "label", ""))
            say(stdout, TONE_PLAIN, " (label \"%s\")", json_member(finding, "label"));
        say(stdout, TONE_PLAIN, "%s%s%s%s\n", *id && *resource ? " on " : "", resource,
            *id || *resource ? ": " : "", json_member(finding, "message"));
    }
    json_int_t committed = json_number(report, "committed");
    json_int_t rolled_back = json_number(report, "rolled_back");
    if (json_flag(report, "dry_run"))
        printf("Nothing was changed. Branches that it would settle: %lld committed, %lld rolled back.\n",
               committed, rolled_back);
    else if (committed + rolled_back > 0)
        printf("Branches settled: %lld committed, %lld rolled back.\n", committed, rolled_back);
    if (!json_flag(report, "needs_attention"))
        say(stdout, TONE_GOOD, "Nothing is in doubt.\n");
}

troth_result recover_and_report(struct call *call, json_t *more)
{
    struct work work = {.findings = json_array(), .dry_run = call_option(call, "dry-run") != NULL};
    work.shows_progress = !work.dry_run && isatty(STDERR_FILENO);
    show_progress(&work);
    troth_result result =
        (work.dry_run ? troth_recover_check : troth_recover)(call->config, add_finding, &work, &call->err);
    if (work.shows_progress)
        fprintf(stderr, "\r%50s\r", "");
    json_t *report = json_pack("{s:b, s:b, s:I, s:I, s:o}", "needs_attention", result != TROTH_OK, "dry_run",
                               work.dry_run, "committed", (json_int_t)work.committed, "rolled_back",
                               (json_int_t)work.rolled_back, "findings", work.findings);
    if (more != NULL)
        (void)json_object_update_new(report, more);
    if (deliver(call, TROTH_OK, report, print) != TROTH_OK)
        return call_fail(call, TROTH_ESYSTEM, "out of memory, so the report is incomplete; run it again");
    return result;
}

static troth_result run(struct call *call)
{
    return recover_and_report(call, NULL);
}

const struct command recover_command = {
    .name = "recover",
    .summary = "commit or roll back what dead processes left",
    .details = "It is safe at any time: beside live traffic, twice at once, or killed halfway. It settles\n"
               "only what the decision store proves.\n",
    .examples = "  troth recover --dry-run\n"
                "  troth recover\n",
    .options = {{"dry-run", NULL, "say what it would do, and change nothing"}},
    .run = run,
};
