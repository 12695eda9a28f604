/* saga.c - troth saga list, show, retry and abort. */
#include "cli/commands.h"
#include "cli/patterns/items.h"

static troth_result run_list(struct call *call)
{
    return items_list(call, &run_kind);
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
    run_kind.view(stdout, run);
    view_member(stdout, "  payload:  ", run, "payload");
    JSON_EACH (step, json_object_get(run, "steps")) {
        say(stdout, TONE_PLAIN, "  step %zu:%*s%s\n", step_index + 1, step_index < 9 ? 3 : 2, "",
            json_member(step, "name"));
        view_member(stdout, "    result: ", step, "result");
    }
    if (json_flag(run, "parked"))
        print_choices(run);
}

static troth_result run_show(struct call *call)
{
    json_t *run;
    troth_result result = item_find(call, &run_kind, &run);
    return deliver(call, result, run, print_in_full);
}

static troth_result retry(void *call, troth_session *session, const char *resource, troth_error *err)
{
    char *const *operands = ((struct call *)call)->operands;
    return troth_saga_steer(session, resource, operands[0], operands[1], TROTH_STEER_RETRY, err);
}

static troth_result give_up(void *call, troth_session *session, const char *resource, troth_error *err)
{
    char *const *operands = ((struct call *)call)->operands;
    troth_steering steering = call_option(call, "abandon") != NULL ? TROTH_STEER_ABANDON : TROTH_STEER_ABORT;
    return troth_saga_steer(session, resource, operands[0], operands[1], steering, err);
}

static troth_result run_retry(struct call *call)
{
    return item_act(call, &run_kind,
                    &(struct action){"retry", NULL,
                                     "The run is due now. A worker of the application will go on with it.",
                                     retry});
}

static troth_result run_abort(struct call *call)
{
    static const struct action aborting = {
        "abort", "This will UNDO the steps that it has taken. It cannot be taken back.",
        "The run is aborted. A worker of the application will undo its steps.", give_up};
    static const struct action abandoning = {
        "abandon", "This will END it where it stands: no step will be done, confirmed or undone.",
        "The run is abandoned. No worker will take it again.", give_up};
    return item_act(call, &run_kind, call_option(call, "abandon") != NULL ? &abandoning : &aborting);
}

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
    .operands = "NAME KEY",
    .summary = "explain one run: its step, last error, payload and results",
    .details = "NAME is the definition's, and KEY is what the run was started with. It changes nothing.\n",
    .examples = "  troth saga show checkout order-1042\n"
                "  troth saga show checkout order-1042 --json | jq -r .payload\n",
    .options = {RESOURCE_OPTION},
    .run = run_show,
};

const struct command saga_retry_command = {
    .name = "saga retry",
    .operands = "NAME KEY",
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
    .operands = "NAME KEY",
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
