/* http_step.h - an action, undo or confirm that has a `url`. */
#ifndef TROTH_PATTERNS_SAGA_HTTP_STEP_H
#define TROTH_PATTERNS_SAGA_HTTP_STEP_H

#include "patterns/saga/step.h"

troth_answer http_step_attempt(troth_step *step, const troth_action *action, struct poster *poster);

#endif
