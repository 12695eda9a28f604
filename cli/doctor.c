#include "cli/commands.h"
#include "cli/output.h"
#include "cli/patterns/resources.h"

#include <signal.h>
#include <string.h>

static volatile sig_atomic_t interrupted;

static const char *const grade_names[] = {
    [TROTH_GRADE_OK] = "ok", [TROTH_GRADE_NOTE] = "note", [TROTH_GRADE_PROBLEM] = "problem"};

static void note_interruption(int number)
{
    interrupted = number;
}

/* Let a trial transaction end first. The same signal again ends the process at once. */
static void defer_signals(void)
{
    struct sigaction action = {.sa_handler = note_interruption, .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
}

static bool collect(void *checks, const troth_check *check)
{
    json_add(checks, json_pack("{s:s, s:o, s:s, s:o, s:o}", "grade", grade_names[check->grade], "resource",
                               json_text_or_null(check->resource), "check", check->name, "message",
                               json_text(check->message), "fix", json_text_or_null(check->fix)));
    return interrupted == 0;
}

static troth_result check_queues(void *checks, troth_session *session, const char *resource, troth_error *err)
{
    troth_result result = troth_inbox_diagnose(session, resource, collect, checks, err);
    if (result != TROTH_OK && result != TROTH_EUNSETTLED)
        collect(checks, &(troth_check){TROTH_GRADE_PROBLEM, resource, "queue", err->message,
                                       "check that the broker is up, and its URL in the configuration"});
    return result;
}

static troth_result check_patterns(void *checks, troth_session *session, const char *resource,
                                   troth_error *err)
{
    troth_result result = troth_patterns_check(session, resource, err);
    if (result == TROTH_OK) /* That looks at no column, so try a real read too. */
        result = troth_saga_list(session, resource, TROTH_SAGA_LIST_PARKED, 0, NULL, NULL, NULL, err);
    troth_check check = {TROTH_GRADE_OK, resource, "patterns", "their tables can be read", ""};
    if (result != TROTH_OK)
        check =
            (troth_check){TROTH_GRADE_PROBLEM, resource, "patterns", err->message,
                          "once it can be reached, run `troth init`, or give `troth init --sql` to a DBA, "
                          "and grant the rights that it lists"};
    collect(checks, &check);
    bool has_broker = troth_config_broker(troth_tm_config(troth_session_tm(session))) != NULL;
    return result == TROTH_OK && has_broker ? check_queues(checks, session, resource, err) : result;
}

static enum tone tone_of(const char *grade)
{
    if (strcmp(grade, grade_names[TROTH_GRADE_PROBLEM]) == 0)
        return TONE_BAD;
    return strcmp(grade, grade_names[TROTH_GRADE_NOTE]) == 0 ? TONE_WARNING : TONE_GOOD;
}

static void print(const json_t *report)
{
    JSON_EACH (check, json_object_get(report, "checks")) {
        const char *resource = json_member(check, "resource");
        say(stdout, tone_of(json_member(check, "grade")), "%-9s", json_member(check, "grade"));
        say(stdout, TONE_PLAIN, "%s%s%s: %s\n", resource, resource[0] == '\0' ? "" : " ",
            json_member(check, "check"), json_member(check, "message"));
        if (json_member(check, "fix")[0] != '\0')
            say(stdout, TONE_STRONG, "%9sfix: %s\n", "", json_member(check, "fix"));
    }
    if (json_flag(report, "healthy"))
        say(stdout, TONE_GOOD, "Nothing needs attention.\n");
}

static troth_result run(struct call *call)
{
    json_t *checks = json_array();
    defer_signals();
    troth_result result = troth_diagnose(call->config, collect, checks, &call->err);
    if (result != TROTH_OK && result != TROTH_EUNSETTLED) {
        json_decref(checks);
        return result;
    }
    if (interrupted == 0 &&
        visit_pattern_resources(call->config, NULL, check_patterns, checks, NULL, NULL) != TROTH_OK)
        result = call_fail(call, TROTH_EUNSETTLED, "something needs attention; see each problem's fix above");
    return deliver(call, result, json_pack("{s:b, s:o}", "healthy", result == TROTH_OK, "checks", checks),
                   print);
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check the servers and the decision store, and say how to fix them",
    .details =
        "Checks connections, versions, settings, privileges, tables, queues, replication and the store,\n"
        "and then prepares and rolls back an empty transaction on each writable resource. It changes no\n"
        "data. Run it as the application's user. The exit status is 1 if anything needs attention.\n",
    .examples = "  troth -c shop.ini doctor\n"
                "  troth doctor --json | jq -r '.checks[] | select(.grade == \"problem\") | .fix'\n",
    .run = run,
};
