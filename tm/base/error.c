#include "tm/base/error.h"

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
    return code;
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
