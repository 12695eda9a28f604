/* error.h - fills in a caller's troth_error. Each function accepts a NULL `err`, and returns the code. */
#ifndef TROTH_TM_BASE_ERROR_H
#define TROTH_TM_BASE_ERROR_H

#include "tm/base/api.h"
#include "xa/base/fault.h"

PRINTF_LIKE(3, 4) troth_result error_set(troth_error *err, troth_result code, const char *format, ...);
void error_set_detail(troth_error *err, const struct fault_detail *detail); /* After error_set(). */
/* `resource` may be NULL. */
troth_result error_from_fault(troth_error *err, troth_result code, const char *resource,
                              const struct fault *fault);
/* TROTH_ECONFIG, unless the fault is a shortage that may pass. */
troth_result error_from_config_fault(troth_error *err, const char *resource, const struct fault *fault);
troth_result error_no_memory(troth_error *err);
troth_result error_copy(troth_error *err, const troth_error *from);
/* Copy `failure` to `err` unless `result` is TROTH_OK. */
troth_result error_pass_on(troth_result result, const troth_error *failure, troth_error *err);

#endif
