/*
 * driver.h - what a driver provides to the resource state machine (rm.h).
 *
 * A driver moves one connection through single steps and reports each in XA's codes. It keeps no
 * protocol state and is never asked for a step that is illegal where the connection stands.
 */
#ifndef TROTH_XA_DRIVER_H
#define TROTH_XA_DRIVER_H

#include "xa/base/array.h"
#include "xa/base/buffer.h"
#include "xa/base/fault.h"
#include "xa/diagnostics.h"
#include "xa/password.h"
#include "xa/waits.h"
#include "xa/work.h"

#include <stdint.h>
#include <xa.h>

/* The manager loads drivers at run time and refuses one built for another value. */
enum { RM_DRIVER_ABI = 5 };

/* From collect: the step took another round trip, which is now under way. Collect again. */
enum { RM_AGAIN = 1000 };

enum rm_step {
    STEP_NONE,
    STEP_BEGIN,
    STEP_PREPARE,          /* End and prepare. XA_RB* means that the branch is gone. */
    STEP_COMMIT_ONE_PHASE, /* End and commit. XAER_RMFAIL means that the outcome is unknown. */
    STEP_ABORT,            /* End and roll back a branch that is not prepared. */
    STEP_COMMIT,           /* Finish the branch that this connection prepared. */
    STEP_ROLLBACK,
    STEP_COMMIT_OTHER, /* Finish a branch that another connection prepared. */
    STEP_ROLLBACK_OTHER,
    STEP_FORGET,
    STEP_VERIFY, /* Say whether the branch is prepared: XA_OK, XAER_PROTO if it is active, or XAER_NOTA. */
    STEP_JOIN_OTHER, /* Explain why a branch of another connection cannot be joined. */
    STEP_WORK,       /* Run statements in the branch. */
};

enum rm_isolation {
    RM_ISOLATION_DEFAULT,
    RM_READ_COMMITTED,
    RM_REPEATABLE_READ,
    RM_SERIALIZABLE,
};

struct rm_mode {
    bool read_only;
    enum rm_isolation isolation;
};

enum work_role {
    WORK_PART,  /* The application may use the branch afterwards. */
    WORK_TAIL,  /* It is the last that the branch does. */
    WORK_WHOLE, /* It is all that the transaction does, and can be run again from the start. */
};

struct rm_request {
    enum rm_step step;
    const XID *xid; /* Valid until the step is collected. */
    struct rm_mode mode;
    int64_t deadline_ms;
    /* For STEP_WORK, or to run ahead of STEP_PREPARE. XAER_RMERR leaves a branch that must be aborted. */
    struct rm_work *work;
    enum work_role role;
    bool begins; /* The branch must first be begun: it is STEP_BEGIN, or work with no branch yet. */
};

/* The name that a connection has on its server, by which another connection can find and end it. */
struct rm_fence {
    uint64_t owner;
    uint32_t connection; /* When searching, 0 means all of the owner's. */
};

/* Who may finish a connection's branches. */
enum rm_sharing {
    RM_PRIVATE,  /* Troth's own manager, which fences and keeps its decisions as each server needs. */
    RM_ATTACHED, /* Another manager, which treats XA_OK as final. */
    RM_DETACHED, /* Another manager, from any process. A branch is prepared as it ends. */
    RM_JOINABLE, /* The same, but through this connection while it lasts. See xa/join/. */
};

enum rm_flush {
    RM_FLUSH_COMMITS,
    RM_FLUSH_ALL, /* Rollbacks too, which MariaDB syncs only with a later write, or after a second. */
};

struct rm_vendor {
    const struct xa_switch_t *xa_switch;
    const char *name; /* These outlive the connection. */
    const char *open_string;
    const char *close_string;
};

struct rm_target {
    const char *url;
    struct password_callback password_callback;
    bool read_only; /* Nothing will be prepared here, so the server's durability is not checked. */
    enum rm_sharing sharing;
    bool allows_one_visit; /* Refuse a second branch of a global transaction. */
    struct rm_vendor vendor;
    struct rm_diagnostics *diagnostics; /* If set, connecting reports flaws to it instead of failing. */
};

/* The start of every driver's connection. */
struct rm_conn {
    bool connected;
    bool is_pooled;     /* A pooler may give each transaction another server session. */
    uint64_t server;    /* Identity of the server and database, once connected. */
    struct fault fault; /* Why the last call did not give XA_OK. */
    char warning[256];  /* Something to tell the operator. Whoever reports it empties it. */
};

struct rm_scan {
    struct array xids;      /* Of XID: every prepared branch. */
    struct array malformed; /* Of XID: entries whose format or lengths are out of range. */
    size_t unnamed_count;   /* Prepared transactions whose names are not XIDs. */
    /*
     * Non-zero on a server that can acknowledge STEP_COMMIT_OTHER, hide the branch, and bring it back
     * prepared when it restarts. The value names the server's current run.
     */
    uint64_t run;
};

bool rm_scan_add(struct rm_scan *scan, const XID *xid); /* False when memory ran out. */
void rm_scan_release(struct rm_scan *scan);
bool rm_scan_has(const struct rm_scan *scan, const XID *xid);

/*
 * The server's own SQL for what an operator wants and XA has no verb for. Each function adds to `sql`.
 * `name` is an XID's text, or else the name of a prepared transaction that is not an XID.
 */
struct rm_catalog {
    void (*spell)(struct buffer *sql, const char *name); /* As the server's statements take it. */
    /* Its rows are the session, user and seconds waited of each that waits for the branch's locks. */
    void (*list_waiters)(struct buffer *sql, const char *name);
    /* Its rows are the name of each table in which the branch has written or locked rows. */
    void (*list_tables)(struct buffer *sql, const char *name);
    bool knows_holder; /* Otherwise those two are about every prepared branch. */

    const char *list_names; /* It has a row for each prepared transaction. */
    /* Add a row's name, which is never empty. False if the row has none. */
    bool (*add_name)(struct buffer *name, const struct rows *rows, size_t row);
    void (*finish_named)(struct buffer *sql, const char *name, bool commit);
};

/* Embedded SQL, whose library finds its connection by itself. Each call concerns the calling thread. */
struct rm_embedding {
    const bool *needs_xa_start; /* No switch may register dynamically. */
    bool (*open)(int rmid, struct buffer *url,
                 struct fault *fault); /* Takes its own parameters out of `url`. */
    bool (*is_used)(int rmid);         /* The rest are called only if it is. */
    void (*close)(int rmid);
    bool (*enter)(int rmid, struct fault *fault); /* See embed.h. */
    void (*attach)(int rmid, void *handle);
    void (*detach)(int rmid); /* Statements fail until the next attach. */
};

struct rm_driver {
    unsigned abi;
    const char *kind;
    bool cannot_withhold; /* Once the application has the handle, it must be in every transaction. */
    bool cannot_run_work;
    const struct rm_catalog *catalog;     /* Optional. */
    const struct rm_embedding *embedding; /* Optional, and only for exported switches. */
    size_t conn_size; /* Of the driver's connection, which starts with a struct rm_conn. */

    /* `conn` arrives zeroed. It is released even if this fails. */
    bool (*init)(struct rm_conn *conn, const struct rm_target *target, struct fault *fault);
    void (*release)(struct rm_conn *conn);

    /* A permanent fault means that the server answered and is unfit, or refused us. */
    bool (*connect)(struct rm_conn *conn, struct rm_fence fence, int64_t timeout_ms);
    void (*disconnect)(struct rm_conn *conn);
    /* Optional. Any thread may call these two, whatever the connection is doing. */
    void (*cut)(struct rm_conn *conn);
    bool (*is_broken)(struct rm_conn *conn);
    /* Optional. See rm_is_idle. */
    bool (*is_idle)(struct rm_conn *conn);

    /*
     * Optional. XA_RB* if what is known without a round trip shows that the branch cannot commit. With XA_OK,
     * the fault describes an error of the application's that the branch survived, or is empty.
     */
    int (*check)(struct rm_conn *conn);
    void (*send)(struct rm_conn *conn, const struct rm_request *request);
    int (*collect)(struct rm_conn *conn);

    int (*scan)(struct rm_conn *conn, struct rm_scan *scan, int64_t deadline_ms);
    /* Optional. XA_RETRY while any session has `fence`, or else XA_OK. `end_them` tells those to end. */
    int (*fence)(struct rm_conn *conn, struct rm_fence fence, bool end_them, int64_t deadline_ms);
    /* Optional. See rm_flush. */
    int (*flush)(struct rm_conn *conn, enum rm_flush scope, int64_t deadline_ms);
    /* Optional, all three or none. Any thread may call the first. See the calls of the same names in rm.h. */
    struct rm_activity (*activity)(struct rm_conn *conn);
    int (*read_waits)(struct rm_conn *conn, const struct array *posts, int64_t pause_ms,
                      struct rm_waits *waits, int64_t deadline_ms);
    int (*interrupt)(struct rm_conn *conn, struct rm_fence fence, int64_t deadline_ms);
    /* See rm_run. Optional with `cannot_run_work`. */
    int (*run)(struct rm_conn *conn, struct rm_work *work, int64_t deadline_ms);

    /* Optional. The client library's own handle, whose address outlives reconnects. */
    void *(*handle)(struct rm_conn *conn);
    /* Optional. Use the application's own connection from the next connect on, and never close it. */
    bool (*adopt)(struct rm_conn *conn, void *handle);
    /* Optional. The application is about to get the handle, and may then use it between transactions. */
    void (*lend)(struct rm_conn *conn, int64_t deadline_ms);
    /* Optional. Make statements on the handle fail, connected or not, so that none runs outside a branch. */
    void (*withhold)(struct rm_conn *conn);
    /* Undo that. XA_RBPROTO if a statement was refused meanwhile, XA_HEURMIX if one ran all the same. */
    int (*restore)(struct rm_conn *conn);
};

/*
 * The start of a troth_session. Through it a driver's accessor, such as troth_pq(), reaches the manager
 * without linking to it. NULL asks the driver for a handle on which every call fails.
 */
struct troth_error;
struct troth_session;
struct rm_lender {
    void *(*handle)(struct troth_session *session, const char *resource, const struct rm_driver *driver);
    int (*adopt)(struct troth_session *session, const char *resource, const struct rm_driver *driver,
                 void *handle, struct troth_error *err);
};

static inline void *rm_borrow_handle(struct troth_session *session, const char *resource,
                                     const struct rm_driver *driver)
{
    return session == NULL ? NULL : ((struct rm_lender *)session)->handle(session, resource, driver);
}

static inline bool xa_is_rollback(int code)
{
    return code >= XA_RBBASE && code <= XA_RBEND;
}

static inline bool xa_is_heuristic(int code)
{
    return code >= XA_HEURMIX && code <= XA_HEURHAZ;
}

#endif
