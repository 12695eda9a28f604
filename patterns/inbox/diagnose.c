/* diagnose.c - tells which of the queues that inboxes have consumed can lose messages. */
#include "patterns/amqp/topology.h"
#include "patterns/inbox/receipts.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#define REPLACE_IT "stop its publishers, let it empty, delete it, and call troth_inbox_declare() again"

static const struct {
    troth_grade grade;
    const char *message;
    const char *fix;
} verdicts[] = {
    [QUEUE_AS_DECLARED] = {TROTH_GRADE_OK, "syncs each message before confirming it, and drops none", ""},
    [QUEUE_CLASSIC] =
        {TROTH_GRADE_PROBLEM,
         "is a classic queue, so a power cut or the loss of its node can lose confirmed messages",
         REPLACE_IT},
    [QUEUE_LIMITED] = {TROTH_GRADE_PROBLEM,
                       "drops a message after 20 deliveries unless a policy says otherwise, and a consumer's "
                       "crash counts against each message that it held",
                       REPLACE_IT},
    [QUEUE_UNLIMITED] = {TROTH_GRADE_NOTE,
                         "will drop a message after 20 deliveries once the broker is RabbitMQ 4",
                         "before that upgrade, " REPLACE_IT},
    [QUEUE_UNKNOWN] = {TROTH_GRADE_NOTE,
                       "may lose messages, for it cannot be shown to be as Troth declares it: ",
                       "see that it is a quorum queue that dead-letters at least once, or " REPLACE_IT},
};

struct diagnosis {
    struct broker broker;
    const char *resource;
    troth_check_fn *report;
    void *context;
    bool has_problem;
    bool stopped;
};

static troth_result examine(struct diagnosis *diagnosis, const char *queue, struct queue_finding *finding,
                            troth_error *err)
{
    char message[1536];
    troth_result result = topology_examine(diagnosis->broker, queue, finding, err);
    if (result != TROTH_OK || finding->kind == QUEUE_MISSING)
        return result;
    line_format(message, sizeof message, "\"%s\" %s%s", queue, verdicts[finding->kind].message,
                finding->kind == QUEUE_UNKNOWN ? finding->difference.text : "");
    troth_check check = {verdicts[finding->kind].grade, diagnosis->resource, "queue", message,
                         verdicts[finding->kind].fix};
    diagnosis->has_problem |= check.grade == TROTH_GRADE_PROBLEM;
    diagnosis->stopped = diagnosis->report != NULL && !diagnosis->report(diagnosis->context, &check);
    return TROTH_OK;
}

static troth_result examine_with_dead_letters(struct diagnosis *diagnosis, const char *queue,
                                              troth_error *err)
{
    struct queue_finding work = {0};
    line_format(work.dead_letters, sizeof work.dead_letters, "%s" DEAD_SUFFIX, queue);
    troth_result result = examine(diagnosis, queue, &work, err);
    if (result != TROTH_OK || diagnosis->stopped || work.dead_letters[0] == '\0')
        return result;
    return examine(diagnosis, work.dead_letters, &(struct queue_finding){0}, err);
}

troth_result troth_inbox_diagnose(troth_session *session, const char *resource, troth_check_fn *report,
                                  void *context, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    struct diagnosis diagnosis = {.resource = resource, .report = report, .context = context};
    troth_result result = schema_open(&db, session, resource, &inbox_schema, err);
    if (result == TROTH_OK)
        diagnosis.broker = configured_broker(troth_tm_config(troth_session_tm(session)));
    char queue[TROTH_MAX_QUEUE + 1] = "";
    while (result == TROTH_OK && !diagnosis.stopped &&
           (result = receipts_next_queue(&db, queue, err)) == TROTH_OK && queue[0] != '\0')
        result = examine_with_dead_letters(&diagnosis, queue, err);
    if (result == TROTH_OK && diagnosis.stopped)
        return error_set(err, TROTH_EUNSETTLED, "stopped before every queue was examined");
    if (result == TROTH_OK && diagnosis.has_problem)
        return error_set(err, TROTH_EUNSETTLED, "a queue can lose messages; `troth doctor` says which");
    return result;
}
