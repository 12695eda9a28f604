/* failure.h - fills in a caller's troth_error. Each function accepts a NULL `err`, and returns the code. */
#ifndef TROTH_PATTERNS_FAILURE_H
#define TROTH_PATTERNS_FAILURE_H

#include "patterns/api.h"
#include "xa/base/fault.h"

PRINTF_LIKE(3, 4) troth_result fail(troth_error *err, troth_result code, const char *format, ...);
troth_result fail_for_memory(troth_error *err);
troth_result fail_by_fault(troth_error *err, const struct fault *fault); /* Of a server: TROTH_ERESOURCE. */
/* Unless `result` is TROTH_OK, copy `failure` to `err`. */
troth_result pass_on(troth_result result, const troth_error *failure, troth_error *err);

#endif
