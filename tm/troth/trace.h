/* troth/trace.h - the timing of each phase of each transaction. <troth/troth.h> includes this. */
#ifndef TROTH_TRACE_H
#define TROTH_TRACE_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum troth_span_kind {
    TROTH_SPAN_TRANSACTION = 0, /**< From its begin to its result. It is reported after its parts. */
    TROTH_SPAN_CONNECT,         /**< The transaction needed a new connection. */
    TROTH_SPAN_START,           /**< Starting a branch for a handle. */
    TROTH_SPAN_WORK,            /**< A batch's statements, or the row of a table store's decision. */
    TROTH_SPAN_PREPARE,         /**< It includes a batch's statements if they were sent along with it. */
    TROTH_SPAN_DECIDE,          /**< The durable write of the decision. */
    TROTH_SPAN_COMMIT,
    TROTH_SPAN_ROLLBACK
} troth_span_kind;

/** It lasts only for the call, and so do its strings. Later releases may add kinds, and fields at the end. */
typedef struct troth_span {
    troth_span_kind kind;
    const char *name;     /**< The kind as a word, such as "prepare". */
    const char *id;       /**< The transaction's, as from troth_id(). */
    const char *resource; /**< "" for the transaction and the decision. */
    int64_t start_us;     /**< Since the Unix epoch. */
    int64_t duration_us;  /**< Until Troth had read the reply. */
    const char *failure;  /**< NULL if it succeeded. Never holds a password. */
} troth_span;

/**
 * Called as each phase ends, on the thread that ran it. That is one of Troth's for merged and submitted
 * batches, and for a subordinate's second phase. The transaction may hold locks meanwhile, so the callback
 * should be quick. It must not call Troth. An exception that it throws is discarded.
 */
typedef void troth_trace_fn(void *context, const troth_span *span);
void troth_config_on_trace(struct troth_config *config, troth_trace_fn *trace, void *context);

#ifdef __cplusplus
}
#endif

#endif
