#include "tm/base/error.h"

#include <string.h>

_Static_assert(sizeof(troth_error) == 1076 && offsetof(troth_error, message) == 49,
               "programs that were built against 1.0 allocate and read this layout");

troth_result error_set(troth_error *err, troth_result code, const char *format, ...)
{
    if (err == NULL)
        return code;
    va_list args;
    va_start(args, format);
    line_vformat(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = code;
    err->retry = TROTH_RETRY_NEVER;
    err->resource[0] = '\0';
    err->statement = TROTH_NO_STATEMENT;
    memset(err->reserved, 0, sizeof err->reserved);
    error_set_detail(err, &(struct fault_detail){0});
    return code;
}

void error_set_detail(troth_error *err, const struct fault_detail *detail)
{
    static const troth_cause causes[] = {
        [CAUSE_OTHER] = TROTH_CAUSE_OTHER,
        [CAUSE_DUPLICATE_KEY] = TROTH_CAUSE_DUPLICATE_KEY,
        [CAUSE_FOREIGN_KEY] = TROTH_CAUSE_FOREIGN_KEY,
        [CAUSE_CHECK] = TROTH_CAUSE_CHECK,
        [CAUSE_NOT_NULL] = TROTH_CAUSE_NOT_NULL,
        [CAUSE_WRONG_COUNT] = TROTH_CAUSE_WRONG_COUNT,
        [CAUSE_DEADLOCK] = TROTH_CAUSE_DEADLOCK,
        [CAUSE_SERIALIZATION] = TROTH_CAUSE_SERIALIZATION,
        [CAUSE_LOCK_TIMEOUT] = TROTH_CAUSE_LOCK_TIMEOUT,
        [CAUSE_TIMEOUT] = TROTH_CAUSE_TIMEOUT,
        [CAUSE_UNREACHABLE] = TROTH_CAUSE_UNREACHABLE,
        [CAUSE_CANCELLED] = TROTH_CAUSE_CANCELLED,
    };
    if (err == NULL)
        return;
    err->cause = causes[detail->cause];
    err->number = detail->number;
    memcpy(err->sqlstate, detail->sqlstate, sizeof err->sqlstate);
}

troth_result error_from_fault(troth_error *err, troth_result code, const char *resource,
                              const struct fault *fault)
{
    static const troth_retry retries[] = {
        [FAULT_PERMANENT] = TROTH_RETRY_NEVER,
        [FAULT_TRANSIENT] = TROTH_RETRY_LATER,
        [FAULT_CONFLICT] = TROTH_RETRY_NOW,
    };
    if (err == NULL)
        return code;
    if (resource == NULL) {
        error_set(err, code, "%s", fault->text);
    } else {
        error_set(err, code, "resource \"%s\": %s", resource, fault->text);
        line_format(err->resource, sizeof err->resource, "%s", resource);
    }
    err->retry = retries[fault->kind];
    error_set_detail(err, &fault->detail);
    return code;
}

troth_result error_from_config_fault(troth_error *err, const char *resource, const struct fault *fault)
{
    return error_from_fault(err, fault->kind == FAULT_PERMANENT ? TROTH_ECONFIG : TROTH_ESYSTEM, resource,
                            fault);
}

troth_result error_no_memory(troth_error *err)
{
    struct fault fault;
    fault_no_memory(&fault);
    return error_from_fault(err, TROTH_ESYSTEM, NULL, &fault);
}

troth_result error_copy(troth_error *err, const troth_error *from)
{
    if (err != NULL && err != from)
        *err = *from;
    return from->code;
}

troth_result error_pass_on(troth_result result, const troth_error *failure, troth_error *err)
{
    if (result != TROTH_OK)
        error_copy(err, failure);
    return result;
}
