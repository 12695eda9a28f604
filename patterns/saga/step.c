#include "patterns/saga/step.h"

#include "xa/base/os.h"
#include "xa/base/unwind.h"

#include <string.h>

void step_init(troth_step *step, const struct run *run)
{
    *step = (troth_step){.run = run};
    line_format(step->id, sizeof step->id, "%s-%zu", run->id, run->at.step);
}

const char *troth_step_key(const troth_step *step)
{
    return step->run->key;
}

const char *troth_step_payload(const troth_step *step, size_t *size)
{
    if (size != NULL)
        *size = step->run->payload.size;
    return step->run->payload.data;
}

const char *troth_step_id(const troth_step *step)
{
    return step->id;
}

const char *troth_step_result(const troth_step *step, const char *name, size_t *size)
{
    const struct run *run = step->run;
    size_t index = plan_step_named(run->plan, name);
    size_t unused;
    return results_find(run->results.data, run->results.size, index, size == NULL ? &unused : size);
}

void troth_step_set_result(troth_step *step, const void *bytes, size_t size)
{
    step->has_result = true;
    buffer_clear(&step->result);
    if (size > TROTH_MAX_PAYLOAD)
        step->result.failed = true;
    else
        buffer_add(&step->result, bytes, size);
}

troth_answer troth_step_explain(troth_step *step, troth_answer answer, const char *why)
{
    fault_set(&step->why, FAULT_PERMANENT, "%s", why == NULL ? "" : why);
    return answer;
}

troth_answer troth_step_outage(troth_step *step, const char *why)
{
    step->is_outage = true;
    return troth_step_explain(step, TROTH_AGAIN, why);
}

int64_t step_timeout_ms(const struct run *run)
{
    int64_t timeout_ms = run->plan->saga.step_timeout_ms;
    return run->at.state == TROTH_SAGA_ACTING ? LESSER(timeout_ms, GREATER(run->deadline_ms - os_now_ms(), 1))
                                              : timeout_ms;
}

struct step_call {
    troth_step *step;
    troth_session *session;
    bool returned;
};

/* The run is left as if its worker had died, so it is taken up again when its lease runs out. */
static void leave_step(const struct step_call *call)
{
    if (call->returned)
        return;
    troth_abandon(call->session);
    buffer_release(&call->step->result);
}

static troth_answer call_step(troth_step *step, troth_session *session, const troth_action *action)
{
    ON_LEAVING(leave_step) struct step_call call = {step, session, false};
    ALLOW_CANCELLATION;
    troth_answer answer = action->transact != NULL ? action->transact(step, session, action->context)
                                                   : action->call(step, action->context);
    call.returned = true;
    return answer;
}

troth_answer step_attempt(troth_step *step, troth_session *session, struct poster *poster)
{
    const troth_action *action = plan_action(step->run->plan, step->run->at);
    troth_answer answer = TROTH_DONE;
    if (action->transact != NULL || action->call != NULL)
        answer = call_step(step, session, action);
    else if (action->url != NULL)
        answer = http_step_attempt(step, action, poster);
    if (step->why.text[0] == '\0')
        troth_step_explain(step, answer,
                           answer == TROTH_REFUSED ? "it was refused" : "it asked to be tried again");
    return answer == TROTH_DONE || answer == TROTH_REFUSED ? answer : TROTH_AGAIN;
}
