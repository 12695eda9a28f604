#include "patterns/saga/http_step.h"

#include "patterns/barrier/phase.h"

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
            fits ? (struct post_header){names[i], result, size} : post_header_of(names[i], "1");
        left -= fits ? size : 0;
    }
    return count;
}

troth_answer http_step_attempt(troth_step *step, const troth_action *action, struct poster *poster)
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
    struct post_header headers[FIXED_HEADERS + TROTH_MAX_STEPS] = {
        post_header_of("Idempotency-Key", idempotency_key),
        post_header_of("Troth-Id", step->id),
        post_header_of("Troth-Phase", phase),
        post_header_of("Troth-Saga", saga->name),
        post_header_of("Troth-Step", saga->steps[run->at.step].name),
        post_header_of("Troth-Key", run->key),
    };
    struct post request = {.url = action->url,
                           .content_type = saga->content_type,
                           .headers = headers,
                           .header_count = FIXED_HEADERS + add_results(run, names, headers + FIXED_HEADERS),
                           .body = run->payload.data,
                           .size = run->payload.size,
                           .timeout_ms = step_timeout_ms(run)};
    struct buffer *reply = run->at.state == TROTH_SAGA_ACTING ? &step->result : NULL;
    enum post_outcome outcome = poster_send(poster, &request, reply, &step->why);
    step->has_result = step->result.size > 0;
    step->is_outage = outcome == POST_UNAVAILABLE;
    return outcome == POST_DONE ? TROTH_DONE : outcome == POST_REFUSED ? TROTH_REFUSED : TROTH_AGAIN;
}
