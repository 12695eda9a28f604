/*
 * callbacks.h - calls the application's functions that an operator's call reports to. Each may be NULL.
 *
 * If a callback throws an exception or ends its thread, no more callbacks are made. The operator's call still
 * runs to its end, so that it leaves nothing locked or half settled, and the unwinding resumes afterwards.
 */
#ifndef TROTH_TM_BASE_CALLBACKS_H
#define TROTH_TM_BASE_CALLBACKS_H

#include "tm/base/api.h"

void report_finding(troth_finding_fn *report, void *context, const troth_finding *finding);
/* Returns whether to go on to the next check. */
bool report_check(troth_check_fn *report, void *context, const troth_check *check);

/* An observer, and one thing to tell it. */
struct observation {
    const troth_observer *observer;
    const troth_transaction *transaction;
    const troth_detail *detail;
    const troth_record *record;
    const char *problem;
    const char *resource; /* That has the problem, or "" for the store. */
};

void report_observation(struct observation observation);

#endif
