#include "patterns/failure.h"

troth_result fail(troth_error *err, troth_result code, const char *format, ...)
{
    troth_error failure = {.code = code,
                           .retry = code == TROTH_ESYSTEM ? TROTH_RETRY_LATER : TROTH_RETRY_NEVER};
    va_list args;
    va_start(args, format);
    line_vformat(failure.message, sizeof failure.message, format, args);
    va_end(args);
    if (err != NULL)
        *err = failure;
    return code;
}

troth_result fail_for_memory(troth_error *err)
{
    return fail(err, TROTH_ESYSTEM, "out of memory");
}

troth_result fail_by_fault(troth_error *err, const struct fault *fault)
{
    fail(err, TROTH_ERESOURCE, "%s", fault->text);
    if (err != NULL && fault->kind != FAULT_PERMANENT)
        err->retry = TROTH_RETRY_LATER;
    return TROTH_ERESOURCE;
}

troth_result pass_on(troth_result result, const troth_error *failure, troth_error *err)
{
    if (result != TROTH_OK && err != NULL)
        *err = *failure;
    return result;
}
