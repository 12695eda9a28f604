/* queue.c - commits that do not block: it hands batches to the merger, and keeps their completions. */
#include "tm/api/queue.h"

#include "tm/base/error.h"
#include "tm/merge/merger.h"
#include "tm/resource/batch.h"
#include "xa/base/unwind.h"

#include <errno.h>
#include <stdlib.h>

enum { USUAL_CAPACITY = 1024 };

struct queued {
    struct submission submission; /* First, so that its report leads here. */
    troth_queue *queue;
    void *context;
    TAILQ_ENTRY(queued) in_queue;
    STAILQ_ENTRY(queued) in_completed;
};

struct troth_queue {
    troth_tm *tm; /* NULL once that has closed. */
    LIST_ENTRY(troth_queue) link;
    unsigned fork_count;
    size_t capacity;
    size_t count;
    TAILQ_HEAD(, queued) all; /* Until their completions are taken. */
    bool is_closing;

    struct os_lock lock; /* Guards the rest, which the merger's threads use too. */
    STAILQ_HEAD(, queued) completed;
    int event; /* It is set exactly while that list is not empty. */
};

static bool is_usable(const troth_queue *queue)
{
    return queue != NULL && queue->fork_count == os_fork_count();
}

troth_result troth_queue_open(troth_tm *tm, size_t capacity, troth_queue **out, troth_error *err)
{
    struct fault fault;
    *out = NULL;
    troth_result result = manager_check(tm, err);
    if (result != TROTH_OK)
        return result;
    if (tm->merger == NULL)
        return error_set(err, TROTH_EUSAGE, "a passive manager cannot have a queue; use troth_open()");
    if (capacity > TROTH_MAX_QUEUED)
        return error_set(err, TROTH_EUSAGE, "a queue holds at most %d batches", TROTH_MAX_QUEUED);
    troth_queue *queue = calloc(1, sizeof *queue);
    if (queue == NULL || (queue->event = os_event_open()) < 0) {
        fault_errno(&fault, queue == NULL ? ENOMEM : errno, "cannot open a queue");
        free(queue);
        return error_from_fault(err, TROTH_ESYSTEM, NULL, &fault);
    }
    queue->tm = tm;
    queue->fork_count = tm->fork_count;
    queue->capacity = capacity == 0 ? USUAL_CAPACITY : capacity;
    TAILQ_INIT(&queue->all);
    STAILQ_INIT(&queue->completed);
    os_lock_init(&queue->lock);
    os_lock(&tm->lock);
    LIST_INSERT_HEAD(&tm->queues, queue, link);
    os_unlock(&tm->lock);
    *out = queue;
    return TROTH_OK;
}

int troth_queue_fd(const troth_queue *queue)
{
    return is_usable(queue) ? queue->event : -1;
}

static void complete(struct submission *submission)
{
    struct queued *queued = (struct queued *)submission;
    troth_queue *queue = queued->queue;
    os_lock(&queue->lock);
    if (STAILQ_EMPTY(&queue->completed)) {
        os_event_set(queue->event);
        os_wake_all(&queue->lock);
    }
    STAILQ_INSERT_TAIL(&queue->completed, queued, in_completed);
    os_unlock(&queue->lock);
}

static troth_result check_may_submit(const troth_queue *queue, const troth_batch *batch, troth_error *err)
{
    if (!is_usable(queue))
        return error_set(err, TROTH_EUSAGE,
                         "the queue is NULL, or was opened before fork(); call troth_queue_open()");
    if (queue->tm == NULL || queue->is_closing)
        return error_set(err, TROTH_EUSAGE, "the queue%s takes no more batches",
                         queue->is_closing ? " is closing, so it" : "'s manager is closed, so it");
    if (queue->count < queue->capacity)
        return batch_check_is_callers(batch, err);
    struct fault fault;
    fault_set(
        &fault, FAULT_TRANSIENT,
        "the queue is full, with %zu batches; submit again after troth_queue_next() has given a completion",
        queue->count);
    return error_from_fault(err, TROTH_EFULL, NULL, &fault);
}

troth_result troth_queue_submit(troth_queue *queue, troth_batch *batch, const troth_options *options,
                                void *context, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = check_may_submit(queue, batch, err);
    if (result != TROTH_OK)
        return result;
    struct queued *queued = malloc(sizeof *queued);
    if (queued == NULL)
        return error_no_memory(err);
    result = submission_init(&queued->submission, queue->tm, batch, options, err);
    queued->submission.options.start =
        0; /* A batch starts what it uses, and a vendor's switch is tied to a thread. */
    queued->submission.report = complete;
    queued->queue = queue;
    queued->context = context;
    if (result != TROTH_OK ||
        (result = merger_submit(queue->tm->merger, &queued->submission, err)) != TROTH_OK) {
        free(queued);
        return result;
    }
    batch->queued = queued;
    queue->count++;
    TAILQ_INSERT_TAIL(&queue->all, queued, in_queue);
    return TROTH_OK;
}

bool troth_queue_cancel(troth_queue *queue, troth_batch *batch)
{
    HOLD_CANCELLATION;
    bool is_here =
        is_usable(queue) && batch != NULL && batch->queued != NULL && batch->queued->queue == queue;
    return is_here && queue->tm != NULL && merger_cancel(queue->tm->merger, &batch->queued->submission);
}

/* What the application did to the batch meanwhile was ignored, so running it again would repeat the old
 * values. */
static troth_batch *give_back(troth_batch *batch)
{
    batch->queued = NULL;
    if (batch->was_freed) {
        troth_batch_free(batch);
        return NULL;
    }
    if (batch->was_touched)
        error_set(&batch->mistake, TROTH_EUSAGE,
                  "the batch was changed while it was in a queue, which had no effect; clear it, and use one "
                  "batch for each submission");
    batch->was_touched = false;
    return batch;
}

static void describe(const struct queued *queued, troth_completion *completion)
{
    const struct ending *ending = &queued->submission.ending;
    completion->batch = give_back(queued->submission.batch);
    completion->context = queued->context;
    completion->result = ending->error.code;
    completion->error = ending->error;
    completion->pending = ending->error.code == TROTH_OK && ending->pending != 0;
    completion->id[0] = '\0';
    if (ending->txid.owner != 0)
        txid_to_text(ending->txid, completion->id);
}

bool troth_queue_next(troth_queue *queue, troth_completion *completion)
{
    HOLD_CANCELLATION;
    if (!is_usable(queue))
        return false;
    os_lock(&queue->lock);
    struct queued *queued = STAILQ_FIRST(&queue->completed);
    if (queued != NULL) {
        STAILQ_REMOVE_HEAD(&queue->completed, in_completed);
        if (STAILQ_EMPTY(&queue->completed))
            os_event_clear(queue->event);
    }
    os_unlock(&queue->lock);
    if (queued == NULL)
        return false;
    describe(queued, completion);
    TAILQ_REMOVE(&queue->all, queued, in_queue);
    queue->count--;
    free(queued);
    return true;
}

struct report_call {
    troth_completion_fn *report;
    void *context;
    troth_completion completion;
};

static void call_report(void *argument)
{
    struct report_call *call = argument;
    call->report(call->context, &call->completion);
}

static void await_completion(troth_queue *queue)
{
    os_lock(&queue->lock);
    while (STAILQ_EMPTY(&queue->completed)) /* Each batch has a timeout of its own. */
        os_wait(&queue->lock, NO_DEADLINE);
    os_unlock(&queue->lock);
}

void troth_queue_close(troth_queue *queue, troth_completion_fn *report, void *context)
{
    HOLD_CANCELLATION;
    struct report_call call = {.report = report, .context = context};
    struct queued *queued;
    if (!is_usable(queue) || queue->is_closing)
        return;
    queue->is_closing = true;
    TAILQ_FOREACH (queued, &queue->all, in_queue)
        (void)troth_queue_cancel(queue, queued->submission.batch);
    while (queue->count > 0) {
        await_completion(queue);
        if (troth_queue_next(queue, &call.completion) && report != NULL)
            (void)unwind_catch(call_report, &call, UNWIND_RETHROW);
    }
    if (queue->tm != NULL) {
        os_lock(&queue->tm->lock);
        LIST_REMOVE(queue, link);
        os_unlock(&queue->tm->lock);
    }
    os_event_close(queue->event);
    os_lock_destroy(&queue->lock);
    free(queue);
}

void queues_detach(troth_tm *tm)
{
    troth_queue *queue;
    LIST_FOREACH (queue, &tm->queues, link)
        queue->tm = NULL;
}
