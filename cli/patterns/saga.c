/* saga.c - troth saga list, show, signal, retry, skip and abort. */
#include "cli/commands.h"
#include "cli/patterns/items.h"

#include <string.h>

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
    if (member_is(run, "state", "undoing"))
        say(stdout, TONE_PLAIN, "  troth saga skip --reason TEXT %s %s    # to go on without this undo\n",
            operands, json_member(run, "step"));
    say(stdout, TONE_PLAIN, "  troth saga abort --abandon %s    # and then put the data right yourself\n",
        operands);
}

static void print_step(const json_t *step, size_t index)
{
    const json_t *skip = json_object_get(step, "undo_skipped");
    say(stdout, TONE_PLAIN, "  step %zu:%*s%s", index + 1, index < 9 ? 3 : 2, "", json_member(step, "name"));
    if (json_flag(step, "signalled"))
        say(stdout, TONE_PLAIN, " (its signal has come)");
    else if (!member_is(step, "waits_for", ""))
        say(stdout, TONE_PLAIN, " (waits for a %s)", json_member(step, "waits_for"));
    say(stdout, TONE_PLAIN, "\n");
    view_member(stdout, "    result: ", step, "result");
    if (skip == NULL)
        return;
    say(stdout, TONE_WARNING, "    its undo was skipped at %s\n", json_member(skip, "at"));
    view_member(stdout, "    by:     ", skip, "user");
    view_member(stdout, "    reason: ", skip, "reason");
    view_member(stdout, "    error:  ", skip, "error");
}

static void print_in_full(const json_t *run)
{
    run_kind.view(stdout, run);
    view_member(stdout, "  payload:  ", run, "payload");
    JSON_EACH (step, json_object_get(run, "steps"))
        print_step(step, step_index);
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

static troth_result retry_all(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct bulk *bulk = context;
    size_t count;
    troth_result result = troth_saga_retry_all(session, resource, bulk->limit, &count, err);
    bulk->count += count;
    return result;
}

static troth_result run_retry(struct call *call)
{
    if (call_option(call, "all") != NULL)
        return items_act(call, &run_kind,
                         &(struct action){"retry", NULL, "made due, for a worker to go on with.", retry_all});
    return item_act(call, &run_kind,
                    &(struct action){"retry", NULL,
                                     "The run is due now. A worker of the application will go on with it.",
                                     retry});
}

typedef const char *obstacle_fn(const struct call *call, const json_t *run); /* NULL if there is none. */

/* The library checks again under the run's lock. This spares a warning and a question that lead nowhere. */
static troth_result act_unless(struct call *call, obstacle_fn *find_obstacle, const struct action *action)
{
    json_t *run;
    troth_result result = item_find(call, &run_kind, &run);
    const char *obstacle = result == TROTH_OK ? find_obstacle(call, run) : NULL;
    if (obstacle != NULL)
        result = call_fail(call, TROTH_EUSAGE, "%s; see `troth saga show %s`", obstacle,
                           json_member(run, "operands"));
    else if (result == TROTH_OK)
        result = item_act_on(call, &run_kind, run, action);
    json_decref(run);
    return result;
}

static const char *abort_obstacle(const struct call *call, const json_t *run)
{
    if (call_option(call, "abandon") != NULL)
        return json_flag(run, "parked") ? NULL : "only a run that is parked can be abandoned";
    return member_is(run, "state", "acting") ? NULL : "only a run that is still acting can be aborted";
}

static troth_result run_abort(struct call *call)
{
    static const struct action aborting = {
        "abort", "This will UNDO the steps that it has taken. It cannot be taken back.",
        "The run is aborted. A worker of the application will undo its steps.", give_up};
    static const struct action abandoning = {
        "abandon", "This will END it where it stands: no step will be done, confirmed or undone.",
        "The run is abandoned. No worker will take it again.", give_up};
    return act_unless(call, abort_obstacle, call_option(call, "abandon") != NULL ? &abandoning : &aborting);
}

static troth_result skip_undo(void *context, troth_session *session, const char *resource, troth_error *err)
{
    const struct call *call = context;
    char user[USER_SIZE];
    name_user(user);
    return troth_saga_skip(session, resource, call->operands[0], call->operands[1], call->operands[2], user,
                           call_option(call, "reason"), err);
}

/* item_act() gives a passive manager's session, and a skip must commit together with its record. */
static troth_result skip(void *call, troth_session *passive, const char *resource, troth_error *err)
{
    (void)passive;
    return visit_to_transact(((struct call *)call)->config, resource, skip_undo, call, err);
}

static const char *skip_obstacle(const struct call *call, const json_t *run)
{
    if (!member_is(run, "state", "undoing") || member_is(run, "error", ""))
        return "that run is not at a failed undo";
    return member_is(run, "step", call->operands[2]) ? NULL : "the undo that failed is another step's";
}

static troth_result run_skip(struct call *call)
{
    static const struct action skipping = {
        "skip",
        "This step will NOT be undone, so what it did is yours to put right. It cannot be taken back.",
        "The undo is skipped. A worker of the application will undo any earlier steps.", skip};
    if (call_option(call, "reason") == NULL)
        return call_fail(call, TROTH_EUSAGE, "say why with --reason TEXT, which is kept with the run");
    return act_unless(call, skip_obstacle, &skipping);
}

struct sending {
    const struct call *call;
    troth_signal_outcome outcome;
};

static troth_result send_signal(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct sending *sending = context;
    char *const *operands = sending->call->operands;
    const char *payload = call_option(sending->call, "payload");
    return troth_saga_signal(session, resource, operands[0], operands[1], operands[2], payload,
                             payload == NULL ? 0 : strlen(payload), &sending->outcome, err);
}

static troth_result report_signal(struct call *call, const json_t *run, troth_signal_outcome outcome)
{
    static const struct {
        const char *word;
        const char *message;
    } outcomes[] = {
        [TROTH_SIGNAL_ACCEPTED] = {"accepted", "The signal is stored. The run takes it at that step."},
        [TROTH_SIGNAL_DUPLICATE] = {"duplicate", "The run has had this signal already. Nothing changed."},
        [TROTH_SIGNAL_CONFLICT] = {"conflict",
                                   "The run has had this signal with another payload, which stands."},
        [TROTH_SIGNAL_TOO_LATE] = {"too_late",
                                   "The signal came too late; `troth saga show` says what happened."},
    };
    bool has_it = outcome == TROTH_SIGNAL_ACCEPTED || outcome == TROTH_SIGNAL_DUPLICATE;
    say(call->out, has_it ? TONE_PLAIN : TONE_BAD, "%s\n", outcomes[outcome].message);
    return deliver(call, has_it ? TROTH_OK : TROTH_EUNSETTLED,
                   json_pack("{s:s, s:s, s:s, s:s, s:s, s:s}", "resource", json_member(run, "resource"),
                             "name", json_member(run, "name"), "key", json_member(run, "key"), "action",
                             "signal", "outcome", outcomes[outcome].word, "message",
                             outcomes[outcome].message),
                   NULL);
}

static troth_result run_signal(struct call *call)
{
    struct sending sending = {.call = call};
    json_t *run;
    troth_result result = item_find(call, &run_kind, &run);
    if (result == TROTH_OK)
        result =
            visit_to_transact(call->config, json_member(run, "resource"), send_signal, &sending, &call->err);
    if (result == TROTH_OK)
        result = report_signal(call, run, sending.outcome);
    json_decref(run);
    return result;
}

const struct command saga_list_command = {
    .name = "saga list",
    .summary = "list the unfinished runs of sagas and TCC",
    .details = "It changes nothing, and puts the oldest first. A parked run needs a person, unless\n"
               "it is only waiting out an outage. One that no worker has taken for five minutes counts as\n"
               "parked. One that waits for a signal or a time does not.\n",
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

const struct command saga_signal_command = {
    .name = "saga signal",
    .operands = "NAME KEY STEP",
    .summary = "send a run the signal that one of its steps waits for",
    .details =
        "It may come before the run reaches that step, and is safe to repeat. The exit status is 1 if it\n"
        "came too late, or if the run has had that signal with another payload.\n",
    .examples = "  troth saga signal booking trip-17 approval\n"
                "  troth saga signal booking trip-17 approval --payload '{\"approved\": true}'\n",
    .options = {{"payload", "TEXT", "what later steps read as that step's result"}, RESOURCE_OPTION},
    .run = run_signal,
};

const struct command saga_retry_command = {
    .name = "saga retry",
    .operands = "NAME KEY",
    .summary = "give a parked run its attempts again",
    .details =
        "Put right what `troth saga show` reports first. A worker of the application then takes the run\n"
        "on from where it stopped. A forward saga loses its deadline. --all leaves out a run whose step\n"
        "may have committed in part.\n",
    .examples = "  troth saga retry checkout order-1042\n"
                "  troth saga retry --all --resource orders\n",
    .options = {{"all", NULL, "retry every parked run, and take no NAME or KEY"},
                {"parked", NULL, "accepted as for `saga list`; only parked ones are ever retried"},
                {"limit", "N", "with --all, retry only the oldest N of each resource"},
                RESOURCE_OPTION},
    .run = run_retry,
};

const struct command saga_skip_command = {
    .name = "saga skip",
    .operands = "NAME KEY STEP",
    .summary = "go on undoing a run without the undo that failed",
    .details =
        "What that step did is yours to put right. `troth saga show` says who skipped it, when and why.\n",
    .examples = "  troth saga skip checkout order-1042 pay --reason 'refunded by hand'\n",
    .options = {{"reason", "TEXT", "why, for the record; required"},
                {"yes", NULL, "do not ask"},
                RESOURCE_OPTION},
    .run = run_skip,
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
