/*
 * callbacks.h - calling the functions that an operator's call reports to.
 *
 * One that throws, or ends its thread, hears no more. The call runs to its end, so that it leaves nothing
 * locked or half settled, and the unwinding then goes on from there.
 */
#ifndef TROTH_TM_BASE_CALLBACKS_H
#define TROTH_TM_BASE_CALLBACKS_H

#include "tm/base/api.h"

void report_finding(troth_finding_fn *report, void *context, const troth_finding *finding);
bool report_check(troth_check_fn *report, void *context, const troth_check *check);
/* An observer that passes everything on to `observer` in that way. */
troth_observer report_to(const troth_observer *observer);

#endif
