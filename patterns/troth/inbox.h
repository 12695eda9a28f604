/*
 * troth/inbox.h - consume a RabbitMQ queue so that each message takes effect once. <troth/patterns.h>
 * includes this.
 *
 * Threads:  an inbox is used by one thread at a time. Open several, anywhere, to share a queue.
 * Fork:     a child must open its own. One that it inherited fails, and closing that does nothing.
 */
#ifndef TROTH_INBOX_H
#define TROTH_INBOX_H

#include <troth/patterns.h>
#include <troth/setup.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct troth_inbox troth_inbox;
struct troth_message;

#define TROTH_MAX_QUEUE 250 /* Bytes in a queue's name. */

/**
 * The handler is called in an open transaction, which it must not end. It may run again, so it must have no
 * effect outside that transaction. The message is valid until the handler returns. Its id, exchange and
 * routing key are never NULL, and a NUL follows its body. Messages with one ordering key come in order, and
 * each only after the one before it has taken effect or been dropped.
 *
 * @retval TROTH_DONE     Commit.
 * @retval TROTH_AGAIN    Roll back, and try again after a pause.
 * @retval TROTH_REFUSED  Roll back, and dead-letter it at once. It goes on holding its ordering key.
 */
typedef troth_answer troth_handler_fn(troth_session *session, const struct troth_message *message,
                                      void *context);

/** `resource`, `queue` and `handle` are required. Zero is the default for the rest. */
typedef struct troth_inbox_options {
    unsigned version;     /**< Leave 0. It lets later releases add fields. */
    const char *resource; /**< Holds the ids. One that the handler writes to costs least. */
    const char *queue;
    troth_handler_fn *handle;
    void *context;
    /** For the handler's transaction. Its lists of names must outlast the inbox. */
    troth_options transaction;
    troth_backoff retries;            /**< After the last attempt, the message is dead-lettered. */
    const char *dead_letter_exchange; /**< Default: the queue's name and ".dead". */
    /**
     * How long an id is remembered. A message whose timestamp is older is dead-lettered. Default: 30, and for
     * good if the message has no timestamp.
     */
    unsigned keep_days;
} troth_inbox_options;

/**
 * Open an inbox on the configuration's `broker`. It touches no server, and the options are copied.
 *
 * Ownership: release `*out` with troth_inbox_close(), before the manager. On failure it is NULL.
 */
troth_result troth_inbox_open(troth_tm *tm, const troth_inbox_options *options, troth_inbox **out,
                              troth_error *err);

void troth_inbox_close(troth_inbox *inbox);

typedef struct troth_binding {
    const char *exchange;
    const char *routing_key; /**< For a topic exchange, a pattern such as "order.*". */
    const char *type;        /**< Of the exchange. NULL means "topic". */
} troth_binding;

/**
 * Declare the queue, each binding with its exchange, and the dead-letter exchange with a queue of the same
 * name. The queues are quorum queues that drop nothing; a durable one that exists is left as it is. Safe to
 * repeat. If it creates a queue it takes 1.5 s, because the broker needs that long to save one.
 *
 * @retval TROTH_ERESOURCE  The broker is unreachable, or has an exchange with other settings, or a queue that
 *                          is not durable.
 */
troth_result troth_inbox_declare(troth_inbox *inbox, const troth_binding *bindings, size_t count,
                                 troth_error *err);

/**
 * Deal with one message, waiting up to `wait_ms` for it. Call it in a loop, outside a transaction. A
 * handler's failure is not an error. After an error nothing is lost: log it, pause, and call again.
 *
 * @param worked  Receives whether there was a message; may be NULL.
 */
troth_result troth_inbox_work(troth_inbox *inbox, troth_session *session, int64_t wait_ms, bool *worked,
                              troth_error *err);

/**
 * Report whether each queue that has ids in `resource`, and its dead-letter queue, can lose messages. It
 * changes nothing, and works on a passive manager.
 *
 * @param report  May be NULL.
 * @retval TROTH_EUNSETTLED  There was a TROTH_GRADE_PROBLEM, or `report` stopped it.
 */
troth_result troth_inbox_diagnose(troth_session *session, const char *resource, troth_check_fn *report,
                                  void *context, troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
