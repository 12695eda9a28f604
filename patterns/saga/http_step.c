/* http_step.c - an action, undo or confirm that has a `url`. */
#include "patterns/barrier/phase.h"
#include "patterns/saga/request.h"
#include "patterns/saga/step.h"
#include "xa/base/unwind.h"

enum { HEADER_NAME_SIZE = sizeof "Troth-Omitted-" + TROTH_NAME_SIZE };

/* Servers limit a request's headers, so results that are over a budget are only named. */
static size_t add_results(const struct run *run, char names[][HEADER_NAME_SIZE], struct post_header *headers)
{
    enum { RESULTS_BUDGET = 2048 };
    size_t count = 0;
    size_t left = RESULTS_BUDGET;
    for (size_t i = 0; i < run->plan->saga.step_count; i++) {
        size_t size;
        const char *result = results_find(run->results.data, run->results.size, i, &size);
        if (result == NULL)
            continue;
        bool fits = size <= left;
        line_format(names[i], sizeof names[i], "Troth-%s-%s", fits ? "Result" : "Omitted",
                    run->plan->saga.steps[i].name);
        headers[count++] =
            fits ? (struct post_header){names[i], result, size, false} : post_header_of(names[i], "1");
        left -= fits ? size : 0;
    }
    return count;
}

static troth_answer send_request(troth_step *step, const char *url, const troth_http_options *options,
                                 const troth_request *request, struct poster *poster)
{
    static const troth_phase phases[] = {[TROTH_SAGA_ACTING] = TROTH_PHASE_ACTION,
                                         [TROTH_SAGA_CONFIRMING] = TROTH_PHASE_CONFIRM,
                                         [TROTH_SAGA_UNDOING] = TROTH_PHASE_UNDO};
    const struct run *run = step->run;
    const troth_saga *saga = &run->plan->saga;
    const char *phase = phase_names[phases[run->at.state]];
    char idempotency_key[ID_SIZE + 16];
    line_format(idempotency_key, sizeof idempotency_key, "%s-%s", step->id, phase);
    enum { FIXED_HEADERS = 6 };
    char names[TROTH_MAX_STEPS][HEADER_NAME_SIZE];
    struct post_header headers[FIXED_HEADERS + TROTH_MAX_STEPS + TROTH_MAX_HEADERS] = {
        post_header_of("Idempotency-Key", idempotency_key),
        post_header_of("Troth-Id", step->id),
        post_header_of("Troth-Phase", phase),
        post_header_of("Troth-Saga", saga->name),
        post_header_of("Troth-Step", saga->steps[run->at.step].name),
        post_header_of("Troth-Key", run->key),
    };
    size_t count = FIXED_HEADERS + add_results(run, names, headers + FIXED_HEADERS);
    for (size_t i = 0; i < request->header_count; i++) {
        const struct request_header *own = &request->headers[i];
        headers[count++] = (struct post_header){own->name.data, own->value.data, own->value.size, true};
    }
    const struct buffer *body = request->has_body ? &request->body : &run->payload;
    struct post post = {.url = url,
                        .content_type =
                            options->content_type != NULL ? options->content_type : saga->content_type,
                        .headers = headers,
                        .header_count = count,
                        .body = body->data,
                        .size = body->size,
                        .is_body_secret = request->has_body,
                        .timeout_ms = step_timeout_ms(run),
                        .refusing = options->refusing,
                        .done = options->done,
                        .awaits_completion = true};
    struct buffer *reply = run->at.state == TROTH_SAGA_ACTING ? &step->result : NULL;
    enum post_outcome outcome = poster_send(poster, &post, reply, &step->why);
    step->has_result = step->result.size > 0;
    step->is_outage = outcome == POST_UNAVAILABLE;
    return outcome == POST_DONE ? TROTH_DONE : outcome == POST_REFUSED ? TROTH_REFUSED : TROTH_AGAIN;
}

/* The reply is the step's result, so one that the function leaves is dropped. */
static void drop_result(troth_step **step)
{
    buffer_release(&(*step)->result);
}

static troth_answer prepare(troth_step *step, const troth_http_options *options, troth_request *request,
                            void *context)
{
    ON_LEAVING(drop_result) troth_step *prepared = step;
    ALLOW_CANCELLATION;
    return options->prepare(prepared, request, context);
}

troth_answer http_step_attempt(troth_step *step, const troth_action *action, struct poster *poster)
{
    static const troth_http_options defaults = {0};
    const troth_http_options *given = plan_http(step->run->plan, step->run->at);
    const troth_http_options *options = given != NULL ? given : &defaults;
    ON_LEAVING(request_release) troth_request request = {0};
    request_init(&request, options);
    troth_answer answer =
        options->prepare == NULL ? TROTH_DONE : prepare(step, options, &request, action->context);
    if (answer != TROTH_DONE)
        return answer;
    if (request.failed)
        return troth_step_explain(step, TROTH_AGAIN, request.why.text);
    return send_request(step, action->url, options, &request, poster);
}
