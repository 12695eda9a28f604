/* saga.c - troth saga list, show, retry and abort. */
#include "cli/commands.h"
#include "cli/patterns/resources.h"
#include "cli/patterns/runs.h"
#include "cli/report.h"
#include "cli/view.h"

static void print_list(const json_t *report)
{
    view_capped_list(report, "runs",
                     (const char *[]){"resource", "name", "pattern", "state", "parked", "step", "attempts",
                                      "age_s", "key", NULL});
}

static troth_result read_search(struct call *call, struct run_search *search)
{
    bool all = call_option(call, "all") != NULL;
    bool parked = call_option(call, "parked") != NULL;
    search->filter = all ? TROTH_SAGA_LIST_ALL : parked ? TROTH_SAGA_LIST_PARKED : TROTH_SAGA_LIST_UNFINISHED;
    search->limit = USUAL_LIMIT;
    if (all && parked)
        return call_fail(call, TROTH_EUSAGE, "give --all or --parked, not both");
    return read_count(call, "limit", HIGHEST_LIMIT, &search->limit) ? check_resource_choice(call)
                                                                    : TROTH_EUSAGE;
}

static troth_result run_list(struct call *call)
{
    struct run_search search = {0};
    troth_result result = read_search(call, &search);
    if (result != TROTH_OK)
        return result;
    json_t *problems = json_array();
    search.runs = json_array();
    result = visit_pattern_resources(call->config, call_option(call, "resource"), list_runs, &search,
                                     problems, NULL);
    (void)sort_by_age(search.runs); /* Without memory, they stay in each resource's order. */
    troth_result delivered = deliver(call,
                                     json_pack("{s:I, s:o, s:o}", "total", (json_int_t)search.total, "runs",
                                               search.runs, "problems", problems),
                                     print_list);
    return result != TROTH_OK && delivered == TROTH_OK ? TROTH_EUNSETTLED : delivered;
}

/* The one run that the operands name. A resource that cannot be read may hold another, so that is a failure.
 */
static troth_result find(struct call *call, json_t **run)
{
    *run = NULL;
    troth_result result = check_resource_choice(call);
    if (result != TROTH_OK)
        return result;
    struct run_search search = {.name = call->operands[0], .key = call->operands[1], .runs = json_array()};
    result = visit_pattern_resources(call->config, call_option(call, "resource"), find_run, &search, NULL,
                                     &call->err);
    if (result == TROTH_OK && json_array_size(search.runs) == 0)
        result = call_fail(call, TROTH_EUSAGE,
                           "saga %s has no run with that key; see `troth saga list --all`", search.name);
    else if (result == TROTH_OK && json_array_size(search.runs) > 1)
        result = call_fail(call, TROTH_EUSAGE, "both %s and %s have such a run; choose with --resource",
                           json_member(json_array_get(search.runs, 0), "resource"),
                           json_member(json_array_get(search.runs, 1), "resource"));
    else if (result == TROTH_OK)
        *run = json_incref(json_array_get(search.runs, 0));
    json_decref(search.runs);
    return result;
}

static void print_choices(const json_t *run)
{
    const char *operands = json_member(run, "operands");
    say(stdout, TONE_STRONG, "\nNext, one of these:\n");
    say(stdout, TONE_PLAIN, "  %s    # once the error's cause is gone\n", json_member(run, "next"));
    if (member_is(run, "state", "acting"))
        say(stdout, TONE_PLAIN, "  troth saga abort %s    # to undo its steps\n", operands);
    say(stdout, TONE_PLAIN, "  troth saga abort --abandon %s    # and then put the data right yourself\n",
        operands);
}

static void print_in_full(const json_t *run)
{
    const json_t *step;
    size_t i;
    view_run(stdout, run);
    view_member(stdout, "  payload:  ", run, "payload");
    json_array_foreach(json_object_get(run, "steps"), i, step)
    {
        say(stdout, TONE_PLAIN, "  step %zu:%*s%s\n", i + 1, i < 9 ? 3 : 2, "", json_member(step, "name"));
        view_member(stdout, "    result: ", step, "result");
    }
    if (json_is_true(json_object_get(run, "parked")))
        print_choices(run);
}

static troth_result run_show(struct call *call)
{
    json_t *run;
    troth_result result = find(call, &run);
    return deliver_with(result, call, run, print_in_full);
}

static const struct {
    const char *word;
    const char *warning; /* NULL if nobody need be asked. */
    const char *outcome;
} steerings[] = {
    [TROTH_STEER_RETRY] = {"retry", NULL,
                           "The run is due now. A worker of the application will go on with it."},
    [TROTH_STEER_ABORT] = {"abort", "This will UNDO the steps that it has taken. It cannot be taken back.",
                           "The run is aborted. A worker of the application will undo its steps."},
    [TROTH_STEER_ABANDON] = {"abandon",
                             "This will END it where it stands: no step will be done, confirmed or undone.",
                             "The run is abandoned. No worker will take it again."},
};

struct steering_order {
    const struct call *call;
    troth_steering steering;
};

static troth_result steer_there(void *context, troth_session *session, const char *resource, troth_error *err)
{
    const struct steering_order *order = context;
    char *const *operands = order->call->operands;
    return troth_saga_steer(session, resource, operands[0], operands[1], order->steering, err);
}

static troth_result steer(struct call *call, troth_steering steering)
{
    json_t *run;
    troth_result result = find(call, &run);
    if (result == TROTH_OK && steerings[steering].warning != NULL)
        result = view_and_confirm(call, view_run, run, steerings[steering].warning);
    if (result == TROTH_OK)
        result = visit_pattern_resources(call->config, json_member(run, "resource"), steer_there,
                                         &(struct steering_order){call, steering}, NULL, &call->err);
    if (result == TROTH_OK)
        result = deliver(call,
                         json_pack("{s:s, s:s, s:s, s:s, s:s}", "resource", json_member(run, "resource"),
                                   "name", json_member(run, "name"), "key", json_member(run, "key"), "action",
                                   steerings[steering].word, "message", steerings[steering].outcome),
                         view_outcome);
    json_decref(run);
    return result;
}

static troth_result run_retry(struct call *call)
{
    return steer(call, TROTH_STEER_RETRY);
}

static troth_result run_abort(struct call *call)
{
    return steer(call, call_option(call, "abandon") != NULL ? TROTH_STEER_ABANDON : TROTH_STEER_ABORT);
}

#define OF_ONE_RUN .operands = "NAME KEY", .least_operands = 2, .most_operands = 2

const struct command saga_list_command = {
    .name = "saga list",
    .summary = "list the unfinished runs of sagas and TCC",
    .details = "It changes nothing, and puts the oldest first. A parked run is waiting for a person.\n"
               "One that no worker has taken for five minutes counts as parked.\n",
    .examples = "  troth saga list\n"
                "  troth saga list --parked --json | jq -r '.runs[].error'\n",
    .options = {{"parked", NULL, "list only those that are parked"},
                {"all", NULL, "list finished ones too"},
                LIMIT_OPTION,
                RESOURCE_OPTION},
    .run = run_list,
};

const struct command saga_show_command = {
    .name = "saga show",
    OF_ONE_RUN,
    .summary = "explain one run: its step, last error, payload and results",
    .details = "NAME is the definition's, and KEY is what the run was started with. It changes nothing.\n",
    .examples = "  troth saga show checkout order-1042\n"
                "  troth saga show checkout order-1042 --json | jq -r .payload\n",
    .options = {RESOURCE_OPTION},
    .run = run_show,
};

const struct command saga_retry_command = {
    .name = "saga retry",
    OF_ONE_RUN,
    .summary = "give a parked run its attempts again",
    .details =
        "Put right what `troth saga show` reports first. A worker of the application then takes the run\n"
        "on from where it stopped. A forward saga loses its deadline.\n",
    .examples = "  troth saga retry checkout order-1042\n",
    .options = {RESOURCE_OPTION},
    .run = run_retry,
};

const struct command saga_abort_command = {
    .name = "saga abort",
    OF_ONE_RUN,
    .summary = "have a run undone, or give up a parked one",
    .details =
        "A worker of the application compensates the run's steps, or cancels its tries. That is refused\n"
        "once it is confirming, undoing or finished. With --abandon nothing more is run, so whatever its\n"
        "steps did or reserved is yours to put right.\n",
    .examples = "  troth saga abort checkout order-1042\n"
                "  troth saga abort checkout order-1042 --abandon --yes\n",
    .options = {{"abandon", NULL, "end a parked run where it stands, and undo nothing"},
                {"yes", NULL, "do not ask"},
                RESOURCE_OPTION},
    .run = run_abort,
};
