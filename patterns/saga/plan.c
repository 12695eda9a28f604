#include "patterns/saga/plan.h"

#include "patterns/post.h"
#include "patterns/retries.h"
#include "patterns/saga/request.h"
#include "tm/base/error.h"

#include <string.h>

enum { TCC_DEADLINE_MS = 60000, STEP_TIMEOUT_MS = 30000, KEEP_DAYS = 7 };

bool is_name(const char *text)
{
    size_t length = text == NULL ? 0 : strspn(text, NAME_CHARACTERS);
    return length > 0 && length < TROTH_NAME_SIZE && text[length] == '\0';
}

size_t plan_step_named(const struct plan *plan, const char *name)
{
    for (size_t step = 0; name != NULL && step < plan->saga.step_count; step++) {
        if (plan->saga.steps[step].name != NULL && strcmp(plan->saga.steps[step].name, name) == 0)
            return step;
    }
    return plan->saga.step_count;
}

const char *const wait_marks[] = {[TROTH_WAIT_NONE] = "", [TROTH_WAIT_SIGNAL] = "?", [TROTH_WAIT_TIME] = "@"};

bool steps_next(const char **steps, struct listed_step *step)
{
    size_t length = strspn(*steps, NAME_CHARACTERS);
    const char *after = *steps + length;
    line_format(step->name, sizeof step->name, "%.*s", (int)length, *steps);
    step->waits_for = *after == *wait_marks[TROTH_WAIT_SIGNAL] ? TROTH_WAIT_SIGNAL
                      : *after == *wait_marks[TROTH_WAIT_TIME] ? TROTH_WAIT_TIME
                                                               : TROTH_WAIT_NONE;
    after += strlen(wait_marks[step->waits_for]);
    *steps = after + (*after == ' ');
    return length > 0;
}

bool steps_find(const char *steps, const char *name, size_t *index, troth_wait_kind *waits_for)
{
    struct listed_step step;
    for (*index = 0; steps_next(&steps, &step); ++*index) {
        *waits_for = step.waits_for;
        if (strcmp(step.name, name) == 0)
            return true;
    }
    return false;
}

static int time_count(const troth_wait *wait)
{
    return (wait->for_ms != 0) + (wait->until_unix_ms != 0) + (wait->until != NULL);
}

troth_wait_kind plan_wait_kind(const struct plan *plan, size_t step)
{
    const troth_wait *wait = &plan->options[step]->wait;
    if (wait->signal)
        return TROTH_WAIT_SIGNAL;
    return time_count(wait) > 0 ? TROTH_WAIT_TIME : TROTH_WAIT_NONE;
}

bool plan_waits(const struct plan *plan, struct position at)
{
    return at.state == TROTH_SAGA_ACTING && plan_wait_kind(plan, at.step) != TROTH_WAIT_NONE;
}

static int kind_count(const troth_action *action)
{
    return (action->transact != NULL) + (action->call != NULL) + (action->url != NULL);
}

static troth_result check_wait(const struct plan *plan, size_t index, troth_error *err)
{
    const troth_wait *wait = &plan->options[index]->wait;
    if (time_count(wait) > 1)
        return error_set(err, TROTH_EUSAGE, "give its wait only one of for_ms, until_unix_ms and until");
    if (wait->for_ms < 0 || wait->for_ms > LONGEST_TIME_MS || wait->until_unix_ms < 0)
        return error_set(err, TROTH_EUSAGE, "its wait's time must be positive, and for_ms at most ten years");
    if (wait->optional && (!wait->signal || time_count(wait) == 0))
        return error_set(err, TROTH_EUSAGE, "an optional wait needs both a signal and a time");
    if (plan_wait_kind(plan, index) != TROTH_WAIT_NONE && kind_count(&plan->saga.steps[index].action) > 0)
        return error_set(err, TROTH_EUSAGE, "a step that waits has no action; put that in the next step");
    return TROTH_OK;
}

static troth_result check_step(struct plan *plan, size_t index, troth_error *err)
{
    const troth_step_definition *step = &plan->saga.steps[index];
    const troth_action *actions[] = {&step->action, &step->undo, &step->confirm};
    const troth_step_options *options = plan->options[index];
    const troth_http_options *http[] = {options->action_http, options->undo_http, options->confirm_http};
    if (!is_name(step->name))
        return error_set(err, TROTH_EUSAGE, "it needs a name of 1 to 40 letters, digits, _, - or .");
    for (size_t earlier = 0; earlier < index; earlier++) {
        if (strcmp(plan->saga.steps[earlier].name, step->name) == 0)
            return error_set(err, TROTH_EUSAGE, "step %zu has the same name", earlier);
    }
    if (plan->saga.pattern != TROTH_PATTERN_TCC && kind_count(&step->confirm) > 0)
        return error_set(err, TROTH_EUSAGE, "only TCC confirms; set the pattern to TROTH_PATTERN_TCC");
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (kind_count(actions[i]) > 1)
            return error_set(err, TROTH_EUSAGE, "give only one of transact, call and url");
        if (actions[i]->url != NULL && (post_check_url(actions[i]->url, err) != TROTH_OK ||
                                        post_check_content_type(plan->saga.content_type, err) != TROTH_OK))
            return TROTH_EUSAGE;
        if (http[i] != NULL && actions[i]->url == NULL)
            return error_set(err, TROTH_EUSAGE,
                             "it has HTTP options for a phase with no url; move or remove them");
        if (request_check_options(http[i], err) != TROTH_OK)
            return TROTH_EUSAGE;
        plan->posts |= actions[i]->url != NULL;
    }
    buffer_printf(&plan->steps, "%s%s%s", index == 0 ? "" : " ", step->name,
                  wait_marks[plan_wait_kind(plan, index)]);
    return check_wait(plan, index, err);
}

/* Give each step the options that name it. */
static troth_result match_options(struct plan *plan, troth_error *err)
{
    static const troth_step_options defaults = {0};
    const troth_saga *saga = &plan->saga;
    if (saga->options == NULL ? saga->option_count > 0 : saga->option_count == 0)
        return error_set(err, TROTH_EUSAGE, "give both options and option_count, or neither");
    for (size_t step = 0; step < saga->step_count; step++)
        plan->options[step] = &defaults;
    for (size_t i = 0; i < saga->option_count; i++) {
        size_t step = plan_step_named(plan, saga->options[i].step);
        if (step == saga->step_count)
            return error_set(err, TROTH_EUSAGE, "options[%zu] must give the name of one of its steps", i);
        if (plan->options[step] != &defaults)
            return error_set(err, TROTH_EUSAGE, "step %s has two sets of options; merge them",
                             saga->steps[step].name);
        plan->options[step] = &saga->options[i];
    }
    return TROTH_OK;
}

static troth_result check_settings(const troth_saga *saga, troth_error *err)
{
    const int64_t times[] = {saga->deadline_ms == TROTH_NO_TIMEOUT ? 0 : saga->deadline_ms,
                             saga->step_timeout_ms, saga->keep_ms};
    if (saga->steps == NULL || saga->step_count == 0 || saga->step_count > TROTH_MAX_STEPS)
        return error_set(err, TROTH_EUSAGE, "it needs from 1 to %d steps", TROTH_MAX_STEPS);
    if ((unsigned)saga->pattern > TROTH_PATTERN_TCC || (unsigned)saga->isolation > TROTH_SERIALIZABLE)
        return error_set(err, TROTH_EUSAGE, "its pattern or isolation is out of range");
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        if (times[i] < 0 || times[i] > LONGEST_TIME_MS)
            return error_set(err, TROTH_EUSAGE,
                             "each of its times must be from 1 ms to ten years, or 0 for the default");
    }
    return retries_check(saga->retries, err);
}

static void fill_in_defaults(troth_saga *saga)
{
    if (saga->deadline_ms == 0)
        saga->deadline_ms = saga->pattern == TROTH_PATTERN_TCC ? TCC_DEADLINE_MS : TROTH_NO_TIMEOUT;
    saga->step_timeout_ms = saga->step_timeout_ms != 0 ? saga->step_timeout_ms : STEP_TIMEOUT_MS;
    saga->keep_ms = saga->keep_ms != 0 ? saga->keep_ms : KEEP_DAYS * DAY_MS;
    saga->retries = retries_completed(saga->retries);
    saga->content_type = saga->content_type != NULL ? saga->content_type : "application/json";
}

troth_result plan_make(struct plan *plan, const troth_saga *saga, troth_error *err)
{
    troth_error cause;
    *plan = (struct plan){.saga = *saga};
    if (!is_name(saga->name))
        return error_set(err, TROTH_EUSAGE, "a saga needs a name of 1 to 40 letters, digits, _, - or .");
    if (check_settings(saga, &cause) != TROTH_OK || match_options(plan, &cause) != TROTH_OK)
        return error_set(err, TROTH_EUSAGE, "saga %s: %s", saga->name, cause.message);
    fill_in_defaults(&plan->saga);
    for (size_t i = 0; i < saga->step_count; i++) {
        if (check_step(plan, i, &cause) != TROTH_OK)
            return error_set(err, TROTH_EUSAGE, "saga %s, step %zu: %s", saga->name, i, cause.message);
    }
    line_format(plan->queue, sizeof plan->queue, "%s:%u", saga->name, saga->version);
    return plan->steps.failed ? error_no_memory(err) : TROTH_OK;
}

void plan_release(struct plan *plan)
{
    buffer_release(&plan->steps);
}

bool has_ended(troth_saga_state state)
{
    return state >= TROTH_SAGA_DONE;
}

const troth_action *plan_action(const struct plan *plan, struct position at)
{
    const troth_step_definition *step = &plan->saga.steps[at.step];
    if (at.state == TROTH_SAGA_ACTING)
        return &step->action;
    return at.state == TROTH_SAGA_UNDOING ? &step->undo : &step->confirm;
}

const troth_http_options *plan_http(const struct plan *plan, struct position at)
{
    const troth_step_options *options = plan->options[at.step];
    if (at.state == TROTH_SAGA_ACTING)
        return options->action_http;
    return at.state == TROTH_SAGA_UNDOING ? options->undo_http : options->confirm_http;
}

static struct position next_of(const struct plan *plan, struct position at)
{
    if (at.state == TROTH_SAGA_UNDOING)
        return at.step == 0 ? (struct position){TROTH_SAGA_UNDONE, 0}
                            : (struct position){at.state, at.step - 1};
    if (at.step + 1 < plan->saga.step_count)
        return (struct position){at.state, at.step + 1};
    bool confirms = at.state == TROTH_SAGA_ACTING && plan->saga.pattern == TROTH_PATTERN_TCC;
    return confirms ? (struct position){TROTH_SAGA_CONFIRMING, 0}
                    : (struct position){TROTH_SAGA_DONE, at.step};
}

static struct position first_with_work(const struct plan *plan, struct position at)
{
    while (!has_ended(at.state) && kind_count(plan_action(plan, at)) == 0 && !plan_waits(plan, at))
        at = next_of(plan, at);
    return at;
}

struct position plan_after(const struct plan *plan, struct position done)
{
    return first_with_work(plan, next_of(plan, done));
}

struct position plan_retreat(const struct plan *plan, size_t step, bool touched)
{
    struct position at = {TROTH_SAGA_UNDOING, step};
    return first_with_work(plan, touched ? at : next_of(plan, at));
}
