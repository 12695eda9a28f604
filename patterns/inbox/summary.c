/* summary.c - counts each inbox's messages. It reads none, because each read changes a queue. */
#include "patterns/amqp/browser.h"
#include "patterns/inbox/queues.h"
#include "patterns/inbox/survey.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

enum { PATIENCE_MS = 3000 };

struct counter {
    struct link link;
    int64_t patience_ms; /* What is left for the broker. */
    troth_error failure; /* After one, the broker is not asked again. */
};

static void counter_release(struct counter *counter)
{
    link_release(&counter->link);
}

static troth_result count_rows(struct db *db, troth_inbox_summary *summary, troth_error *err)
{
    db_add(db, 1,
           "SELECT count(due_at), count(CASE WHEN " IS_DEAD " THEN 1 END), count(*)"
           " FROM troth_inbox {index troth_inbox_expiry} WHERE expires_at IS NULL AND queue = ?");
    db_text(db, summary->queue);
    db_add(db, 1, "SELECT sum(message_count) FROM troth_inbox_lanes WHERE queue = ?");
    db_text(db, summary->queue);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK)
        return result;
    summary->queued = db_number(db, 1, 0, 0);
    summary->retrying = db_number(db, 0, 0, 0);
    summary->dead_letters = db_number(db, 0, 0, 1);
    summary->held = db_number(db, 0, 0, 2) - summary->retrying - summary->dead_letters;
    return TROTH_OK;
}

/* Returns false if the broker has neither queue. A dead letter that has a row is in its queue too. */
static bool count_messages(struct counter *counter, troth_inbox_summary *summary)
{
    struct link *link = &counter->link;
    struct queue_depth work;
    struct queue_depth dead;
    if (counter->failure.code != TROTH_OK)
        return true;
    int64_t began_ms = os_now_ms();
    int64_t deadline_ms = began_ms + counter->patience_ms;
    bool ok = queue_measure(link, summary->queue, deadline_ms, &work) &&
              queue_measure(link, summary->dead_letter_queue, deadline_ms, &dead);
    counter->patience_ms -= os_now_ms() - began_ms;
    if (!ok) {
        (void)error_from_fault(&counter->failure, TROTH_ERESOURCE, NULL, &link->fault);
        return true;
    }
    summary->queued += work.messages;
    summary->dead_letters = GREATER(summary->dead_letters, dead.messages);
    return work.exists || dead.exists;
}

troth_result troth_inbox_summarize(troth_session *session, const char *resource,
                                   troth_inbox_summary_fn *report, void *context, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    ON_LEAVING(counter_release) struct counter counter = {.patience_ms = PATIENCE_MS};
    struct inbox_queue queue = {0};
    if (report == NULL)
        return error_set(err, TROTH_EUSAGE, "a summary needs a function to report to");
    troth_result result = schema_open(&db, session, resource, &inbox_schema, err);
    if (result == TROTH_OK)
        (void)link_init(&counter.link, configured_broker(troth_tm_config(troth_session_tm(session))),
                        &counter.failure);
    while (result == TROTH_OK && (result = queues_next(&db, NULL, &queue, err)) == TROTH_OK &&
           queue.name[0] != '\0') {
        troth_inbox_summary summary = {.queue = queue.name,
                                       .dead_letter_queue = queue.dead_letters,
                                       .broker_error = counter.failure.message};
        if ((result = count_rows(&db, &summary, err)) == TROTH_OK &&
            (count_messages(&counter, &summary) ||
             summary.retrying + summary.held + summary.dead_letters > 0))
            report(context, &summary);
    }
    return result;
}
