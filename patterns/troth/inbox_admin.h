/*
 * troth/inbox_admin.h - what `troth inbox` does: look at the inboxes' retries and dead letters, act on them,
 * and back up their queues. <troth/patterns.h> includes this.
 *
 * A resource knows each queue for which an inbox with that `resource` has declared or worked. Call these
 * outside a transaction. All but troth_inbox_steer() work on a passive manager.
 */
#ifndef TROTH_INBOX_ADMIN_H
#define TROTH_INBOX_ADMIN_H

#include <stdio.h>
#include <troth/patterns.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The strings last until the callback returns. */
typedef struct troth_inbox_summary {
    const char *queue;
    int64_t retrying;
    int64_t held;         /**< Behind an earlier message with their ordering key. */
    int64_t dead_letters; /**< With those of other queues that share its dead-letter queue. */
    int64_t queued;       /**< Waiting for a first attempt, less those that a consumer holds. */
    const char *dead_letter_queue;
    /** If not "", `queued` is unknown, and `dead_letters` has only those that hold an ordering key. */
    const char *broker_error;
} troth_inbox_summary;

typedef void troth_inbox_summary_fn(void *context, const troth_inbox_summary *inbox);

/** Report each queue. It reads no message, and waits at most 3 s for the broker, whose failure is no error.
 */
troth_result troth_inbox_summarize(troth_session *session, const char *resource,
                                   troth_inbox_summary_fn *report, void *context, troth_error *err);

typedef enum troth_inbox_state {
    TROTH_INBOX_RETRYING = 0,
    TROTH_INBOX_HELD,
    TROTH_INBOX_DEAD
} troth_inbox_state;

/** The strings last until the callback returns, may hold any bytes, and are "" where there is none. */
typedef struct troth_inbox_info {
    const char *queue;
    const char *id;
    const char *exchange;
    const char *routing_key;
    const char *ordering_key;
    troth_inbox_state state;
    unsigned attempts; /**< 0 for a dead letter. */
    size_t size;       /**< Of the body. */
    int64_t due_in_ms; /**< Until an inbox may next take it, or -1 if it is held or dead. */
    const char *error; /**< The last failure. */
} troth_inbox_info;

typedef void troth_inbox_fn(void *context, const troth_inbox_info *message);

typedef enum troth_inbox_filter {
    TROTH_INBOX_LIST_ALL = 0,
    TROTH_INBOX_LIST_DEAD,
    TROTH_INBOX_LIST_WAITING /**< Retrying or held. It needs no broker. */
} troth_inbox_filter;

/** Which messages a call is about. Zero selects them all. */
typedef struct troth_inbox_selection {
    unsigned version; /**< Leave 0. It lets later releases add fields. */
    const char *queue;
    const char *id; /**< "" selects the dead letters that have none. */
    size_t limit;   /**< Only this many of them, in the order of a list. */
} troth_inbox_selection;

/**
 * Report each queue's dead letters, and then its waiting messages. Those in the broker stay there, in order.
 *
 * @param total  Receives how many there are without the limit; may be NULL.
 * @retval TROTH_ERESOURCE  Also if a dead-letter queue cannot be read. The rest was still reported.
 */
troth_result troth_inbox_list(troth_session *session, const char *resource,
                              const troth_inbox_selection *selection, troth_inbox_filter filter,
                              troth_inbox_fn *report, void *context, size_t *total, troth_error *err);

typedef enum troth_inbox_steering {
    TROTH_INBOX_RETRY,  /**< End the pause of each retrying message. */
    TROTH_INBOX_REPLAY, /**< Give each dead letter new attempts, as the same message in the same queue. */
    TROTH_INBOX_DROP    /**< Record and delete each dead letter, so that those behind it go on. */
} troth_inbox_steering;

/**
 * Act on the selected messages. After a failure or a crash nothing is lost, and it is safe to repeat.
 *
 * @param user   The person responsible, for the audit record of a drop.
 * @param count  Receives how many it acted on, also after a failure; may be NULL.
 */
troth_result troth_inbox_steer(troth_session *session, const char *resource,
                               const troth_inbox_selection *selection, troth_inbox_steering steering,
                               const char *user, size_t *count, troth_error *err);

struct troth_record;
typedef void troth_inbox_audit_fn(void *context, const struct troth_record *drop);

/** Report the audit record of each drop, oldest first, as troth_dump() reports its own. */
troth_result troth_inbox_audit(troth_session *session, const char *resource, troth_inbox_audit_fn *report,
                               void *context, troth_error *err);

/**
 * Copy to `file` what is in the queues and dead-letter queues of every resource's inboxes. Their consumers
 * and relays must be stopped. `count`, which may be NULL, receives the number of messages.
 */
troth_result troth_inbox_save(troth_session *session, FILE *file, size_t *count, troth_error *err);

/**
 * Delete all that is in the queues that `file` names, and put its messages there. Safe to repeat.
 *
 * @retval TROTH_EUSAGE  The file is damaged or cannot be read from its start. Nothing was changed.
 */
troth_result troth_inbox_restore(const troth_config *config, FILE *file, size_t *count, troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
