/* troth/recovery.h - what the troth command does about unfinished work. <troth/troth.h> includes this. */
#ifndef TROTH_RECOVERY_H
#define TROTH_RECOVERY_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum troth_finding_kind {
    TROTH_FOUND_COMMITTED,   /**< This call committed the branch. */
    TROTH_FOUND_ROLLED_BACK, /**< This call rolled the branch back. */
    TROTH_FOUND_LIVE,        /**< Its process is running, and will finish it. */
    TROTH_FOUND_FOREIGN,     /**< Someone else's; never touched. */
    TROTH_FOUND_IN_DOUBT,    /**< This application's. Its outcome is known, but it is not finished. */
    TROTH_FOUND_UNPROVABLE,  /**< This application's, but this store cannot say what was decided. */
    TROTH_FOUND_HEURISTIC,   /**< A mixed outcome that nobody has forgotten yet. */
    TROTH_FOUND_PROBLEM      /**< A resource or a part of the store could not be examined. */
} troth_finding_kind;

/** The strings last until the callback returns. They are never NULL, and are safe to print. */
typedef struct troth_finding {
    troth_finding_kind kind;
    const char *id; /**< The transaction's id; for a foreign branch, its XID. */
    const char *resource;
    troth_outcome decision;
    const char *message; /**< The cause and the next step. */
    const char *xid;     /**< Of the branch, if it was seen prepared and still is; otherwise "". */
    const char *label;   /**< The transaction's, or "". */
} troth_finding;

typedef void troth_finding_fn(void *context, const troth_finding *finding);

/**
 * Settle what dead processes left. Safe at any moment: beside live traffic, twice at once, or killed halfway.
 *
 * @param report  May be NULL.
 * @retval TROTH_OK          Nothing of ours is left but the work of running processes.
 * @retval TROTH_EUNSETTLED  Something was found in doubt, unprovable or heuristic, or there was a problem.
 */
troth_result troth_recover(const troth_config *config, troth_finding_fn *report, void *context,
                           troth_error *err);

/** As troth_recover(), but it only looks, and a store that does not exist is TROTH_ESTORE. */
troth_result troth_recover_check(const troth_config *config, troth_finding_fn *report, void *context,
                                 troth_error *err);

/**
 * Tell Troth that a decision store or a server was moved on purpose, which recovery cannot prove by itself.
 *
 * A NULL `resource` says that this copied or damaged decision store is the only one, and the latest.
 *
 * A name says that the server now configured under that name holds the data of the earlier one. If the name
 * is no longer configured, it says that the server is gone for good. A decided transaction may then have a
 * branch that is neither known to have committed nor prepared on the new server. Such a transaction is
 * written off, which gives it a heuristic outcome.
 *
 * @param adopted  Receives how many files or records were accepted; may be NULL.
 */
troth_result troth_adopt(const troth_config *config, const char *resource, size_t *adopted, troth_error *err);

/** Whether troth_adopt() would go ahead now. It changes nothing, and reports what would be written off. */
troth_result troth_adopt_check(const troth_config *config, const char *resource, troth_finding_fn *report,
                               void *context, troth_error *err);

/**
 * Revoke every process on `host`, because a failure detector says that the host has gone. Then call
 * troth_recover(), which settles their transactions. It needs a table or etcd for the decisions.
 *
 * It is safe to be wrong, and to call this from many hosts at once. A process that was still running loses
 * only its open transactions.
 *
 * @param host     The `host` of their configuration, or else their system's name. Case does not matter, and
 *                 "web1" matches "web1.example.com".
 * @param evicted  Receives how many processes were revoked; may be NULL.
 */
troth_result troth_evict(const troth_config *config, const char *host, size_t *evicted, troth_error *err);

typedef struct troth_resolution {
    const char *id;   /**< An unprovable transaction's id, or a foreign branch's XID. */
    bool commit;      /**< Otherwise roll back. */
    const char *user; /**< The person responsible, for the audit record. */
} troth_resolution;

/**
 * Commit or roll back, on an operator's order, what recovery will not touch. It first stores an audit record,
 * which binds later calls to the same direction. A call that was killed halfway can therefore be repeated.
 *
 * @param finished  Receives how many branches it finished; may be NULL.
 * @retval TROTH_EUSAGE     Refused, with no branch touched: it goes against a decision or an earlier call,
 *                          the owner is alive, or recovery can settle it.
 * @retval TROTH_ERESOURCE  A resource that may hold a branch is out of reach, or would not finish it.
 */
troth_result troth_resolve(const troth_config *config, const troth_resolution *resolution, size_t *finished,
                           troth_error *err);

/** Whether troth_resolve() would go ahead now, and how many branches are `prepared`. It changes nothing. */
troth_result troth_resolve_check(const troth_config *config, const troth_resolution *resolution,
                                 size_t *prepared, troth_error *err);

/** Stop reporting a heuristic outcome, once its data has been put right. */
troth_result troth_forget(const troth_config *config, const char *id, troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
