/*
 * troth/outbox.h - a message that is published if and only if its transaction commits. It waits in a table
 * until a relay has the destination's confirm, so it arrives at least once. <troth/patterns.h> includes this.
 */
#ifndef TROTH_OUTBOX_H
#define TROTH_OUTBOX_H

#include <troth/patterns.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Sending ---- */

/**
 * Add a message to the outbox in `resource`, in the open transaction. Other senders with its ordering key
 * wait until the transaction ends. After a failure the transaction is over or cannot commit.
 *
 * @retval TROTH_EUSAGE  No transaction is open, or the message is past a limit.
 */
troth_result troth_outbox_send(troth_session *session, const char *resource, const troth_message *message,
                               troth_error *err);

/** Run one statement. Return how many rows it changed, or else -1 with the client's message in `*why`. */
typedef int64_t troth_execute_fn(void *connection, const char *sql, const char **why);

/**
 * As troth_outbox_send(), but in a plain transaction on the application's own connection. After a failure
 * that transaction cannot commit, and the caller must end it. <troth/outbox_pq.h> and <troth/outbox_mysql.h>
 * supply `execute` for those clients.
 */
troth_result troth_outbox_send_on(void *connection, troth_dialect dialect, troth_execute_fn *execute,
                                  const troth_message *message, troth_error *err);

/* ---- Sending when the work is in a resource that does not hold the outbox ---- */

typedef struct troth_staging {
    unsigned version;       /**< Leave 0. It lets later releases add fields. */
    const char *outbox;     /**< The resource that holds the outbox. */
    const char *resource;   /**< The resource that holds the work and its barrier. */
    int64_t check_after_ms; /**< A relay settles the message after this long. Default 10 s. */
} troth_staging;

/**
 * Outside a transaction, store a message that is not to be published yet. Then do the work under the barrier,
 * with `id` and TROTH_PHASE_ACTION, and call troth_outbox_settle().
 */
troth_result troth_outbox_stage(troth_session *session, const troth_staging *staging,
                                const troth_message *message, char id[TROTH_BARRIER_ID_SIZE],
                                troth_error *err);

/**
 * Outside a transaction, ask the barrier whether the work committed. If it did, release the message. If not,
 * make sure that it never can, and drop the message. Safe to repeat. A relay does this if the sender dies.
 *
 * @param released  Receives whether the message was released; may be NULL.
 */
troth_result troth_outbox_settle(troth_session *session, const troth_staging *staging, const char *id,
                                 bool *released, troth_error *err);

/**
 * Stage, run `work` as troth_barrier_run() does, and settle.
 *
 * @retval TROTH_OK           The work committed, and the message will be published.
 * @retval TROTH_ROLLED_BACK  The work did not commit and never will, and the message will not be published.
 * @retval TROTH_IN_DOUBT     A relay will publish the message only if the work committed. Do not repeat it.
 * @return Anything else if it could not be staged. `work` was not called.
 */
troth_result troth_outbox_send_with(troth_session *session, const troth_staging *staging,
                                    const troth_message *message, troth_task_fn *work, void *context,
                                    troth_error *err);

/* ---- The relay. One thread uses it at a time. Any number, in any processes, may share an outbox. ---- */

typedef struct troth_relay troth_relay;

/** Zero is the default for every field. */
typedef struct troth_relay_options {
    unsigned version;      /**< Leave 0. It lets later releases add fields. */
    const char *url;       /**< amqp[s]:// or http[s]://. Default: the configuration's `broker`. */
    troth_backoff retries; /**< For a message that the destination does not take. */
    /** For one round of sending. A dead relay's work is taken over a second after this. Default 3 s. */
    int64_t timeout_ms;
} troth_relay_options;

/**
 * Open a relay for the outbox in `resource`. It touches no server. Release `*out` with troth_relay_close(),
 * before closing `tm`. On failure it is NULL.
 *
 * @param options  May be NULL.
 */
troth_result troth_relay_open(troth_tm *tm, const char *resource, const troth_relay_options *options,
                              troth_relay **out, troth_error *err);
void troth_relay_close(troth_relay *relay);

/**
 * Wait up to `wait_ms` for something to do, and do one round of it, outside a transaction. Call it in a loop.
 * After a failure, report it, pause, and go on: nothing is lost.
 *
 * @param published  Receives how many messages were confirmed, also after a failure; may be NULL.
 * @retval TROTH_ERESOURCE  The destination or a database is down, blocked or slow.
 */
troth_result troth_relay_work(troth_relay *relay, troth_session *session, int64_t wait_ms, size_t *published,
                              troth_error *err);

/* ---- Inspecting an outbox, and handling parked messages. These work on a passive manager. ---- */

typedef struct troth_outbox_summary {
    int64_t backlog;       /**< Committed and not yet confirmed, parked and delayed ones included. */
    int64_t oldest_age_ms; /**< The longest that one of those has waited beyond its delay, or 0. */
    int64_t parked;
    int64_t staged; /**< Not part of the backlog. */
} troth_outbox_summary;

troth_result troth_outbox_summarize(troth_session *session, const char *resource,
                                    troth_outbox_summary *summary, troth_error *err);

typedef enum troth_outbox_state {
    TROTH_OUTBOX_WAITING = 0, /**< For a relay, its delay, or its next attempt. */
    TROTH_OUTBOX_HELD = 1,    /**< Behind an earlier message with its ordering key. */
    TROTH_OUTBOX_PARKED = 2,
    TROTH_OUTBOX_STAGED = 3
} troth_outbox_state;

/** The strings last until the callback returns, may hold any bytes, and are "" where there is none. */
typedef struct troth_outbox_info {
    const char *id;
    const char *exchange;
    const char *routing_key;
    const char *ordering_key;
    troth_outbox_state state;
    unsigned attempts; /**< How many have failed. */
    size_t size;       /**< Of the body. */
    int64_t age_ms;
    int64_t due_in_ms; /**< Until a relay may next take it, or -1 if it is held or parked. */
    const char *error; /**< The last failure. */
} troth_outbox_info;

typedef void troth_outbox_fn(void *context, const troth_outbox_info *message);

typedef enum troth_outbox_filter { TROTH_OUTBOX_LIST_ALL = 0, TROTH_OUTBOX_LIST_PARKED } troth_outbox_filter;

/** Report at most `limit` messages, oldest first. `total`, which may be NULL, receives how many there are. */
troth_result troth_outbox_list(troth_session *session, const char *resource, troth_outbox_filter filter,
                               size_t limit, troth_outbox_fn *report, void *context, size_t *total,
                               troth_error *err);

/**
 * Give a parked message a new set of attempts, or drop it for good so that the messages behind it go on.
 *
 * @retval TROTH_EUSAGE  No parked message has this id.
 */
troth_result troth_outbox_retry(troth_session *session, const char *resource, const char *id,
                                troth_error *err);
troth_result troth_outbox_drop(troth_session *session, const char *resource, const char *id,
                               troth_error *err);

/** Retry the `limit` oldest parked messages. `count`, which may be NULL, receives how many that was. */
troth_result troth_outbox_retry_all(troth_session *session, const char *resource, size_t limit, size_t *count,
                                    troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
