#include "tm/base/callbacks.h"

#include "xa/base/unwind.h"

struct report {
    enum { FINDING, CHECK, TRANSACTION, PROBLEM, DETAIL, RECORD } kind;
    union {
        troth_finding_fn *on_finding;
        troth_check_fn *on_check;
    };
    void *context; /* The function's own, or else the observer. */
    const void *subject;
    const char *message;
    bool goes_on;
};

static void call(void *argument)
{
    struct report *report = argument;
    const troth_observer *observer = report->context;
    switch (report->kind) {
    case FINDING:
        report->on_finding(report->context, report->subject);
        break;
    case CHECK:
        report->goes_on = report->on_check(report->context, report->subject);
        break;
    case TRANSACTION:
        observer->transaction(observer->context, report->subject);
        break;
    case PROBLEM:
        observer->problem(observer->context, report->subject, report->message);
        break;
    case DETAIL:
        observer->detail(observer->context, report->subject);
        break;
    case RECORD:
        observer->record(observer->context, report->subject);
        break;
    }
}

static bool deliver(struct report report)
{
    return unwind_catch(call, &report, UNWIND_RETHROW) && report.goes_on;
}

void report_finding(troth_finding_fn *report, void *context, const troth_finding *finding)
{
    (void)deliver((struct report){FINDING, .on_finding = report, .context = context, .subject = finding});
}

bool report_check(troth_check_fn *report, void *context, const troth_check *check)
{
    return deliver((struct report){CHECK, .on_check = report, .context = context, .subject = check});
}

static void pass_transaction(void *observer, const troth_transaction *transaction)
{
    (void)deliver((struct report){TRANSACTION, .context = observer, .subject = transaction});
}

static void pass_problem(void *observer, const char *resource, const char *message)
{
    (void)deliver((struct report){PROBLEM, .context = observer, .subject = resource, .message = message});
}

static void pass_detail(void *observer, const troth_detail *detail)
{
    (void)deliver((struct report){DETAIL, .context = observer, .subject = detail});
}

static void pass_record(void *observer, const troth_record *record)
{
    (void)deliver((struct report){RECORD, .context = observer, .subject = record});
}

troth_observer report_to(const troth_observer *observer)
{
    return (troth_observer){
        .context = (void *)(uintptr_t)observer, /* NOLINT(performance-no-int-to-ptr): it is only read. */
        .transaction = observer->transaction == NULL ? NULL : pass_transaction,
        .problem = observer->problem == NULL ? NULL : pass_problem,
        .detail = observer->detail == NULL ? NULL : pass_detail,
        .record = observer->record == NULL ? NULL : pass_record,
    };
}
