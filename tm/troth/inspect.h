/*
 * troth/inspect.h - transactions and the decision store, as an operator sees them. <troth/troth.h> includes
 * this.
 *
 * Nothing here changes anything, and any thread may call it. What a callback is given lasts until it returns.
 * Strings are never NULL. They may hold another application's bytes, so escape them before printing.
 */
#ifndef TROTH_INSPECT_H
#define TROTH_INSPECT_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

/** In rising order of urgency. */
typedef enum troth_standing {
    TROTH_STANDING_FINISHED, /**< No resource that answered has it prepared. Only from troth_show(). */
    TROTH_STANDING_FOREIGN,
    TROTH_STANDING_IN_PROGRESS,
    TROTH_STANDING_IN_DOUBT,
    TROTH_STANDING_UNPROVABLE,
    TROTH_STANDING_HEURISTIC
} troth_standing;

typedef enum troth_branch_state {
    TROTH_BRANCH_ABSENT,   /**< Not prepared: it took no part, is still at work, or has ended either way. */
    TROTH_BRANCH_FINISHED, /**< It took part in a decision to commit, and is no longer prepared. */
    TROTH_BRANCH_PREPARED,
    TROTH_BRANCH_UNREACHABLE
} troth_branch_state;

typedef struct troth_branch {
    const char *resource;
    troth_branch_state state;
    const char *xid; /**< As troth_resolve() takes it; "" unless it is prepared. */
    const char *message;
} troth_branch;

typedef struct troth_transaction {
    const char *id; /**< For a foreign one, its XID, or the name that it was prepared under. */
    troth_standing standing;
    troth_outcome decision;
    int64_t began_at;    /**< In Unix seconds; 0 if not known. */
    uint32_t process_id; /**< Of its owner; 0 if that is not known, and then neither are the next two. */
    const char *host;
    bool alive;
    const troth_branch *branches;
    size_t branch_count;
    const char *message; /**< Why it is in this state, and the next step. */
    const char *label;   /**< From troth_label_next(); "" if it had none, or none is known. */
    int64_t recorded_at; /**< When its outcome was recorded, in Unix seconds; 0 if none was. */
    /**
     * For each of `branches`, what became of its work, if it had any. That of a prepared branch is
     * TROTH_OUTCOME_PENDING.
     */
    const troth_outcome *outcomes;
} troth_transaction;

/** A session that waits for a branch's locks. */
typedef struct troth_waiter {
    int64_t session; /**< The server's own number for it. */
    const char *user;
    int64_t waited_s;
    bool certain; /**< If not, the server says only that it waits for some prepared branch. */
} troth_waiter;

typedef struct troth_detail {
    const char *resource;
    const char *spelling; /**< The XID as this server's SQL takes it. */
    const troth_waiter *waiters;
    size_t waiter_count;
    const char *obstacle; /**< Why the waiters are not known, or "". */
    /** The tables in which it has written or locked rows. There are none if the server does not say. */
    const char *const *tables;
    size_t table_count;
    bool tables_are_certain; /**< If not, the server says only that some prepared branch has locked them. */
} troth_detail;

typedef enum troth_record_kind {
    TROTH_RECORD_OWNER,
    TROTH_RECORD_DECISION,
    TROTH_RECORD_OUTCOME,
    TROTH_RECORD_MOVE,
    TROTH_RECORD_AUDIT
} troth_record_kind;

/** One entry of the decision store. What does not apply to its kind is 0 or "". */
typedef struct troth_record {
    troth_record_kind kind;
    const char *id;    /**< A transaction's, or for an owner or a move, the part before the dash. */
    const char *state; /**< One word; the command's manual lists them. */
    int64_t at;        /**< In Unix seconds. */
    const char *host;
    uint32_t process_id;
    const char *user;
    const char *detail; /**< For people. */
    const char *label;  /**< The transaction's. */
} troth_record;

/** Each callback may be NULL. */
typedef struct troth_observer {
    void *context;
    void (*transaction)(void *context, const troth_transaction *transaction);
    /** Something could not be examined. `resource` is "" for the store. */
    void (*problem)(void *context, const char *resource, const char *message);
    void (*detail)(void *context, const troth_detail *detail);
    void (*record)(void *context, const troth_record *record);
} troth_observer;

/**
 * Report each unfinished transaction to `observer`, whether it is this application's or foreign.
 *
 * @retval TROTH_OK          Nothing of ours is left but the work of running processes.
 * @retval TROTH_EUNSETTLED  Something needs attention.
 * @retval TROTH_ESTORE      The store cannot be read, or does not exist. The prepared branches were still
 *                           reported.
 */
troth_result troth_inspect(const troth_config *config, const troth_observer *observer, troth_error *err);

/**
 * Report one transaction, finished or not, then a detail for each prepared branch, then its audit records.
 *
 * @param id  A transaction's id, or a prepared branch's XID.
 * @return    TROTH_OK whatever its standing; TROTH_EUSAGE if `id` is neither; TROTH_ESTORE as above.
 */
troth_result troth_show(const troth_config *config, const char *id, const troth_observer *observer,
                        troth_error *err);

/**
 * Report each record in the decision store.
 *
 * @retval TROTH_EUNSETTLED  Part of it is damaged or copied. The rest was still reported.
 */
troth_result troth_dump(const troth_config *config, const troth_observer *observer, troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
