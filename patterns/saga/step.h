/* step.h - one attempt at one action. */
#ifndef TROTH_PATTERNS_SAGA_STEP_H
#define TROTH_PATTERNS_SAGA_STEP_H

#include "patterns/post.h"
#include "patterns/saga/runs.h"

struct troth_step {
    const struct run *run;
    char id[ID_SIZE];
    bool has_result;
    struct buffer result;
    struct fault why;
    bool is_outage; /* With TROTH_AGAIN: it is a server that failed, and not the step. */
};

void step_init(troth_step *step, const struct run *run);
/* A `transact` needs its transaction open on `session`. */
troth_answer step_attempt(troth_step *step, troth_session *session, struct poster *poster);
/* http_step.c. The attempt at an action that has a `url`. */
troth_answer http_step_attempt(troth_step *step, const troth_action *action, struct poster *poster);
/* The time that the attempt may take. */
int64_t step_timeout_ms(const struct run *run);

#endif
