#include "tm/base/callbacks.h"

#include "xa/base/unwind.h"

/* One call of a callback, in the form that unwind_catch() takes. */
struct callback {
    troth_finding_fn *on_finding;
    troth_check_fn *on_check;
    void *context;
    const void *subject;
    bool goes_on;
};

static void call_function(void *argument)
{
    struct callback *callback = argument;
    if (callback->on_finding != NULL)
        callback->on_finding(callback->context, callback->subject);
    if (callback->on_check != NULL)
        callback->goes_on = callback->on_check(callback->context, callback->subject);
}

void report_finding(troth_finding_fn *report, void *context, const troth_finding *finding)
{
    struct callback callback = {.on_finding = report, .context = context, .subject = finding};
    (void)unwind_catch(call_function, &callback, UNWIND_RETHROW);
}

bool report_check(troth_check_fn *report, void *context, const troth_check *check)
{
    struct callback callback = {.on_check = report, .context = context, .subject = check, .goes_on = true};
    return unwind_catch(call_function, &callback, UNWIND_RETHROW) && callback.goes_on;
}

static void call_observer(void *argument)
{
    const struct observation *seen = argument;
    const troth_observer *observer = seen->observer;
    if (seen->transaction != NULL && observer->transaction != NULL)
        observer->transaction(observer->context, seen->transaction);
    if (seen->problem != NULL && observer->problem != NULL)
        observer->problem(observer->context, seen->resource, seen->problem);
    if (seen->detail != NULL && observer->detail != NULL)
        observer->detail(observer->context, seen->detail);
    if (seen->record != NULL && observer->record != NULL)
        observer->record(observer->context, seen->record);
}

void report_observation(struct observation observation)
{
    (void)unwind_catch(call_observer, &observation, UNWIND_RETHROW);
}
