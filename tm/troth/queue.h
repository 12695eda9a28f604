/*
 * troth/queue.h - commit batches without blocking, for an event loop. <troth/troth.h> includes this.
 *
 *     troth_queue_submit(queue, batch, NULL, request, &err);
 *     ...                                       when troth_queue_fd() is readable:
 *     while (troth_queue_next(queue, &completion))
 *         answer(completion.context, completion.result);
 *
 * Troth's own threads run the batches, on connections that the manager keeps. Those that allow it are merged,
 * so hundreds can be in flight on a few connections. The others run four at a time.
 *
 * Order:    batches that are in flight together may run in any order.
 * Threads:  one thread uses a queue at a time. A manager may have several.
 */
#ifndef TROTH_QUEUE_H
#define TROTH_QUEUE_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct troth_queue troth_queue;

#define TROTH_MAX_QUEUED 1000000

typedef struct troth_completion {
    struct troth_batch
        *batch; /**< It has its rows and counts, and is yours again. NULL if you freed it meanwhile. */
    void *context;
    troth_result result;    /**< As from troth_batch_commit(). */
    bool pending;           /**< It is committed, but a resource that went down does not show it yet. */
    char id[TROTH_ID_SIZE]; /**< For troth_lookup(); "" if no transaction was begun for it. */
    troth_error error;      /**< Unless the result is TROTH_OK. */
} troth_completion;

/**
 * Open a queue. Release `*out` with troth_queue_close(), before or after its manager.
 *
 * @param capacity  How many batches it holds, from their submission until their completions are taken. 0
 * means 1,024.
 */
troth_result troth_queue_open(troth_tm *tm, size_t capacity, troth_queue **out, troth_error *err);

/** A descriptor that is readable while there is a completion to take. Only poll it; do not read or close it.
 */
int troth_queue_fd(const troth_queue *queue);

/**
 * Start to commit a batch, as a transaction of its own would. After TROTH_OK it gets exactly one completion,
 * and until that is taken the batch is Troth's: do not read it. A change to it has no effect, and makes it
 * refuse to run again until it is cleared.
 *
 * @param options  May be NULL, and is copied. The timeout runs from now.
 * @retval TROTH_EFULL   The queue is full. Take a completion first.
 * @retval TROTH_EUSAGE  The batch or the options have a mistake, or the batch is already in a queue. An
 *                       unknown resource is reported in the completion.
 */
troth_result troth_queue_submit(troth_queue *queue, struct troth_batch *batch, const troth_options *options,
                                void *context, troth_error *err);

/** Cancel a batch that has not been sent. If this returns true, its completion says TROTH_ROLLED_BACK. */
bool troth_queue_cancel(troth_queue *queue, struct troth_batch *batch);

/** Take the next completion. False, without waiting, if there is none. */
bool troth_queue_next(troth_queue *queue, troth_completion *completion);

typedef void troth_completion_fn(void *context, const troth_completion *completion);

/**
 * Cancel the batches that have not been sent, wait for the others, and give `report` every completion that
 * has not been taken. `report` may be NULL.
 */
void troth_queue_close(troth_queue *queue, troth_completion_fn *report, void *context);

#ifdef __cplusplus
}
#endif

#endif
