/*
 * troth/troth.h - one write across several databases: all of it happens or none, whatever crashes.
 *
 * Threads:  a troth_tm is shared by the whole process. A troth_session is used by one thread at a time.
 * Fork:     a child must open its own. Handles that it inherited fail with TROTH_EUSAGE, and closing them
 *           does nothing.
 * Unwinding: no call is cancelled part way. A C++ exception, a cancellation or pthread_exit() that passes
 *           through one rolls its transaction back; see "Exceptions and cancellation" in the manual.
 * Errors:   every `err` may be NULL. It is written only when a call does not return TROTH_OK.
 * Output:   the library prints nothing; see troth_config_on_log().
 */
#ifndef TROTH_TROTH_H
#define TROTH_TROTH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct troth_config troth_config;
typedef struct troth_tm troth_tm;
typedef struct troth_session troth_session;

#define TROTH_MAX_RESOURCES 64
#define TROTH_NAME_SIZE 41 /* The name of an application or a resource, with its terminator. */
#define TROTH_ID_SIZE 40   /* A transaction's id, with its terminator. */
#define TROTH_MAX_LABEL 36 /* The bytes in a transaction's label, without a terminator. */

typedef enum troth_result {
    TROTH_OK = 0,      /**< Done. From troth_commit(): committed, durably. */
    TROTH_ROLLED_BACK, /**< Nothing happened anywhere. */
    TROTH_IN_DOUBT,    /**< It may have committed. Do not run it again; see troth_lookup(). */
    TROTH_MIXED,      /**< Atomicity was broken behind Troth's back. Recorded until an operator forgets it. */
    TROTH_EUSAGE,     /**< The call makes no sense here. Nothing changed. */
    TROTH_ECONFIG,    /**< The configuration is wrong. */
    TROTH_ERESOURCE,  /**< A database is unreachable or unfit. */
    TROTH_ESTORE,     /**< The decision store cannot be used. */
    TROTH_ESYSTEM,    /**< Memory, descriptors or threads ran out. */
    TROTH_EUNSETTLED, /**< From an operator's call, such as troth_recover(): something needs attention. */
    TROTH_EFULL       /**< A queue has no room, or the pool has no free session. Nothing changed. */
} troth_result;

typedef enum troth_retry {
    TROTH_RETRY_NEVER = 0, /**< It would fail the same way, or must not be repeated. */
    TROTH_RETRY_LATER,     /**< A server or the disk was unavailable, or time ran out. */
    TROTH_RETRY_NOW        /**< A deadlock or a serialization failure. */
} troth_retry;

/** What went wrong, in terms that are the same on every server. Later releases may add more. */
typedef enum troth_cause {
    TROTH_CAUSE_OTHER = 0,
    TROTH_CAUSE_DUPLICATE_KEY,
    TROTH_CAUSE_FOREIGN_KEY,
    TROTH_CAUSE_CHECK,
    TROTH_CAUSE_NOT_NULL,
    TROTH_CAUSE_WRONG_COUNT,   /**< A statement of a batch did not match the rows that it should. */
    TROTH_CAUSE_DEADLOCK,      /**< On one server, or across several. */
    TROTH_CAUSE_SERIALIZATION, /**< Another transaction changed what this one had read. */
    TROTH_CAUSE_LOCK_TIMEOUT,  /**< The server gave up waiting for a lock, or NOWAIT found one taken. */
    TROTH_CAUSE_TIMEOUT,       /**< Time ran out, or the server interrupted a statement. */
    TROTH_CAUSE_UNREACHABLE,   /**< A server is down or full, or its connection was lost. */
    TROTH_CAUSE_CANCELLED      /**< The application cancelled it. */
} troth_cause;

#define TROTH_NO_STATEMENT (-1)

typedef struct troth_error {
    troth_result code;
    troth_retry retry;
    char resource[TROTH_NAME_SIZE]; /**< The resource at fault, or "". */
    char message[992];              /**< One line: the cause and the next step. Never holds a password. */
    char sqlstate[6];               /**< The server's, or "". */
    troth_cause cause;
    uint32_t number;      /**< MySQL's or MariaDB's error number, or 0. PostgreSQL has none. */
    int32_t statement;    /**< The number of the batch's statement that failed, or TROTH_NO_STATEMENT. */
    uint32_t reserved[4]; /**< Later releases put fields here, so the size never changes. */
} troth_error;

const char *troth_version(void);

/* ---- Configuration ---- */

/** Start an empty configuration. Release it with troth_config_free(). */
troth_result troth_config_new(troth_config **out, troth_error *err);

/** Read an INI file; a NULL `path` means $TROTH_CONFIG. On failure `*out` is NULL. */
troth_result troth_config_load(const char *path, troth_config **out, troth_error *err);

/**
 * Set one key as the file would, but with no quoting and no ${VAR}.
 * @param section  "troth", or "resource NAME".
 */
troth_result troth_config_set(troth_config *config, const char *section, const char *key, const char *value,
                              troth_error *err);

void troth_config_free(troth_config *config);

/** The application's `name`, or "" if it has not been set. */
const char *troth_config_name(const troth_config *config);

/** The name of the `index`th resource, or NULL past the last. */
const char *troth_config_resource(const troth_config *config, size_t index);

typedef enum troth_dialect {
    TROTH_DIALECT_POSTGRESQL = 0,
    TROTH_DIALECT_MYSQL, /**< MariaDB too. */
    TROTH_DIALECT_NONE   /**< It is reached through ODBC or a vendor's switch. */
} troth_dialect;

/** The SQL that the resource speaks, going by its URL. */
troth_result troth_config_dialect(const troth_config *config, const char *resource, troth_dialect *dialect,
                                  troth_error *err);

/** Whether the resource has `patterns = true`, and so holds the tables of libtroth-patterns. */
bool troth_config_has_patterns(const troth_config *config, const char *resource);

/** The `broker` URL, which may hold a password, or NULL. */
const char *troth_config_broker(const troth_config *config);

/** Where decisions are kept, fit to print: a directory's path, "resource:NAME", or "etcd". */
const char *troth_config_store(const troth_config *config);

typedef enum troth_log_level { TROTH_LOG_INFO, TROTH_LOG_WARNING, TROTH_LOG_ERROR } troth_log_level;

/**
 * Called from any thread, Troth's own included, and from several at once. It must not call Troth. An
 * exception that it throws is discarded.
 */
typedef void troth_log_fn(void *context, troth_log_level level, const char *message);
void troth_config_on_log(troth_config *config, troth_log_fn *log, void *context);

/**
 * Called outside any transaction for each new connection of a session, reconnects included, on the session's
 * thread. For the connections that run merged and submitted batches, it is called on one of Troth's threads.
 * It is the place for SET and PREPARE. `handle` is the PGconn or MYSQL, for this call only. Returning false,
 * or throwing an exception, fails the connection.
 */
typedef bool troth_connect_fn(void *context, const char *resource, void *handle);
void troth_config_on_connect(troth_config *config, troth_connect_fn *connect, void *context);

#define TROTH_PASSWORD_OF_ETCD ":etcd"
#define TROTH_PASSWORD_OF_BROKER ":broker"

/**
 * Called before each login, from any thread, Troth's own included, and from several at once. Write the
 * password and its NUL to `password`, or leave that empty to use what the URL gives. Returning false, or
 * throwing an exception, fails that attempt as if the server were down. It must not call Troth, and should
 * return quickly, since no timeout can end it.
 *
 * @param name  A resource's, TROTH_PASSWORD_OF_ETCD or TROTH_PASSWORD_OF_BROKER.
 * @param size  Of `password`. Troth gives 16 KiB.
 */
typedef bool troth_password_fn(void *context, const char *name, char *password, size_t size);
void troth_config_on_password(troth_config *config, troth_password_fn *fetch, void *context);

/** Call that callback, and return what it returns. If there is none, `password` is made empty. */
bool troth_config_password(const troth_config *config, const char *name, char *password, size_t size);

/* ---- The manager and its sessions ---- */

/**
 * Open a transaction manager, once per process, and recover what dead processes left.
 *
 * A database that is merely down does not fail the call, unless it holds the decisions: it is logged, and
 * tried again when it is needed.
 *
 * Ownership: release `*out` with troth_close(). On failure it is NULL.
 *
 * @param path  The configuration file; NULL means $TROTH_CONFIG.
 * @retval TROTH_ECONFIG    The configuration is wrong; `err` names the file and line.
 * @retval TROTH_ERESOURCE  A database refused us, or has a setting that would lose data.
 * @retval TROTH_ESTORE     The decision store cannot be reached or written, is in memory, or is from a newer
 *                          release. `err->retry` says whether to try again.
 */
troth_result troth_open(const char *path, troth_tm **out, troth_error *err);

/** As troth_open(). The configuration is copied. */
troth_result troth_open_config(const troth_config *config, troth_tm **out, troth_error *err);

/**
 * Open a manager for a tool that only looks, or runs single statements. It does not register in the
 * decision store, recovers nothing, and cannot begin a transaction.
 */
troth_result troth_open_passive(const troth_config *config, troth_tm **out, troth_error *err);

/** The manager's own copy of its configuration, which lasts until troth_close(). */
const troth_config *troth_tm_config(const troth_tm *tm);

/**
 * Close the manager and any sessions that are still open, so no other thread may be using one. A driver's
 * timer thread outlives this by up to 0.1 s, so valgrind may count its memory as "possibly lost".
 */
void troth_close(troth_tm *tm);

/** Open a session, once per thread. It connects to each resource when it first needs it. */
troth_result troth_session_open(troth_tm *tm, troth_session **out, troth_error *err);

/**
 * Borrow a session from the manager's pool, which has at most `pool_size`. troth_session_close() gives it
 * back, with its connections. Threads that must wait are served in the order in which they came.
 *
 * @param wait_ms  How long to wait if every session is in use.
 * @retval TROTH_EFULL   None came back in time.
 * @retval TROTH_EUSAGE  The manager is passive, or has a vendor's switch, which ties a session to a thread.
 */
troth_result troth_session_borrow(troth_tm *tm, int64_t wait_ms, troth_session **out, troth_error *err);

/** The session's manager. The threads of a TX program share one, until the last of them closes. */
troth_tm *troth_session_tm(const troth_session *session);

/** Close the session, or give back a borrowed one. A transaction that is still open is rolled back. */
void troth_session_close(troth_session *session);

/* ---- Transactions ---- */

typedef enum troth_isolation {
    TROTH_ISOLATION_DEFAULT = 0, /**< Each server's own. */
    TROTH_READ_COMMITTED,
    TROTH_REPEATABLE_READ,
    TROTH_SERIALIZABLE
} troth_isolation;

#define TROTH_NO_TIMEOUT (-1)

/** Zero is the default for every field. Each list of names ends with NULL. */
typedef struct troth_options {
    unsigned version; /**< Leave 0. It lets later releases add fields. */
    /** Start these now, all at once, instead of one by one at first use. */
    const char *const *start;
    /** The servers refuse writes to these, and they need no prepare. */
    const char *const *read_only;
    troth_isolation isolation;
    /** After this long the transaction is rolled back. 0: the configured `timeout`, or else 60 s. */
    int64_t timeout_ms;
} troth_options;

/**
 * Give the session's next transaction a label, such as an order number, by which an operator can find its
 * data after a crash. The next call that begins a transaction uses the label up, even if it fails, and gives
 * it to each of its tries.
 *
 * @param label  At most TROTH_MAX_LABEL bytes, with no control character. It is copied. NULL or "" means
 * none.
 * @retval TROTH_EUSAGE  The label is not like that, or a transaction is open, other than in TX's chained
 *                       mode. The next transaction then has no label.
 */
troth_result troth_label_next(troth_session *session, const char *label, troth_error *err);

/**
 * Begin a transaction. A resource takes part from the moment that its handle is fetched, with troth_pq()
 * or troth_mysql(); until then, a handle kept from earlier refuses statements. If troth_batch_run() has
 * left a failed transaction on the session, this replaces it.
 *
 * @param options  May be NULL.
 */
troth_result troth_begin(troth_session *session, const troth_options *options, troth_error *err);

/**
 * Commit. The transaction is over whatever the result, which answers "may I run it again?"
 *
 * @retval TROTH_OK           Committed. If a database went down meanwhile, Troth finishes it when it is
 *                            back; see troth_pending().
 * @retval TROTH_ROLLED_BACK  Nothing happened. `err` names the resource and cause, and says whether to retry.
 * @retval TROTH_IN_DOUBT     The reply to the deciding write was lost. Do not repeat it.
 * @retval TROTH_MIXED        Part of it may have happened. Do not repeat it.
 */
troth_result troth_commit(troth_session *session, troth_error *err);

/** Roll back. Returns TROTH_OK, or TROTH_MIXED if something could not be undone. */
troth_result troth_rollback(troth_session *session, troth_error *err);

/**
 * Roll back, if a transaction is open, from a destructor or a cancellation's cleanup handler. A cancelled
 * thread may have been in the middle of a statement, so unless an exception is under way, the connections are
 * replaced.
 */
void troth_abandon(troth_session *session);

/**
 * From any thread, make the session's transaction roll back, and interrupt whatever it is waiting for.
 * troth_run() and a batch then stop trying. It does nothing once the commit has begun to decide, nor to a
 * transaction that a later call begins, so the result that the session's own thread gets is the true one.
 *
 * It waits for no server, but is not for signal handlers. The session must stay open until it returns.
 */
void troth_cancel(troth_session *session);

/** Whether a transaction has begun that its caller has not ended, even if it has failed. */
bool troth_in_transaction(const troth_session *session);

/**
 * Make troth_commit() roll back. Its error starts with `reason`, which may be NULL. If a statement failed or
 * time ran out, the error goes on to say so, and that sets its `resource` and `retry`. If the transaction was
 * already rollback-only, as when a resource could not be reached, the error gives that earlier cause instead.
 */
void troth_set_rollback_only(troth_session *session, const char *reason);

/** The id of the current transaction, or else of the last; "" before the first. Valid until the next. */
const char *troth_id(troth_session *session);

/** After a commit, the name of the `index`th resource that does not show the write yet, or NULL. */
const char *troth_pending(const troth_session *session, size_t index);

/** The work of a transaction. Return false to roll back. It may run again, so it must do nothing else. */
typedef bool troth_work_fn(troth_session *session, void *context);

/**
 * Begin, call `work`, and commit. After a deadlock or a serialization failure, do it all again under a new
 * id, as troth_limit_retries() allows. Returns what troth_commit() would.
 *
 * When `work` gives up, `err` has the reason that it gave to troth_set_rollback_only(), and the database's
 * error if there was one. An exception or a cancellation in `work` rolls back, and then goes on unwinding.
 *
 * If `work` ends the transaction itself, the result is that transaction's. If it then leaves another open,
 * that one is committed only if the first was.
 */
troth_result troth_run(troth_session *session, const troth_options *options, troth_work_fn *work,
                       void *context, troth_error *err);

/**
 * Limit each later troth_run() and troth_batch_commit() of a whole transaction on this session.
 *
 * @param tries     How often it runs at most. 0 means 20 times, not counting the times that it gave way in a
 * deadlock across databases, which cannot go on for ever.
 * @param total_ms  How long all the tries may take together. 0 means that only each one's own timeout
 * applies.
 */
void troth_limit_retries(troth_session *session, unsigned tries, int64_t total_ms);

typedef enum troth_outcome {
    TROTH_OUTCOME_UNKNOWN = 0, /**< No record is left. This never means "rolled back". */
    TROTH_OUTCOME_PENDING,     /**< Not decided or not settled yet; ask again. */
    TROTH_OUTCOME_COMMITTED,
    TROTH_OUTCOME_ROLLED_BACK,
    TROTH_OUTCOME_MIXED
} troth_outcome;

/**
 * Find out what became of a transaction that was in doubt, or whose process died. What recovery settled is
 * remembered for 24 hours. A transaction may leave no record if its own process finished every branch, even
 * just before dying, or died before anything was prepared.
 */
troth_result troth_lookup(troth_tm *tm, const char *id, troth_outcome *outcome, troth_error *err);

/* ---- For programs that use the TX calls ---- */

/** The calling thread's session, for troth_pq() and troth_mysql(). NULL before tx_open(). */
troth_session *troth_tx_session(void);

/** Why the calling thread's last TX call failed. Never NULL. */
const troth_error *troth_tx_error(void);

/** Use a copy of `config` instead of $TROTH_CONFIG. Call it while no thread has TX open. */
troth_result troth_tx_configure(const troth_config *config, troth_error *err);

#ifdef __cplusplus
}
#endif

#include <troth/batch.h>
#include <troth/inspect.h>
#include <troth/join.h>
#include <troth/queue.h>
#include <troth/recovery.h>
#include <troth/setup.h>
#include <troth/stats.h>
#include <troth/trace.h>

#endif
