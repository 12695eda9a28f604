/* dialect.h - a dialect knows a server: what to send, and what each error means. */
#ifndef TROTH_DRIVERS_DIALECT_H
#define TROTH_DRIVERS_DIALECT_H

#include "drivers/pipeline.h"

struct question {
    const char *check;
    enum diagnostic_grade grade; /* Of each row. A read-only target is asked only the DIAGNOSTIC_FINE ones. */
    const char *if_none;         /* What to say if there is no row, or NULL. */
    const char *sql;             /* Its columns are a message and a fix. */
    bool (*applies)(const struct sql_conn *conn); /* Optional. */
};

struct dialect {
    /* Check the server, learn its identity, and take the fence. */
    bool (*set_up)(struct sql_conn *conn);
    const struct question *questions; /* What `troth doctor` asks after that. The last has a NULL `check`. */
    /* Set the connection's fault to `what` and the error, and return the XA_RB* code that it stands for. */
    int (*explain)(struct sql_conn *conn, const char *what, const struct reply *error);
    void (*add_statement)(struct sql_conn *conn, struct rm_statement *statement);
    /* Whether an outdated prepared statement may be the only cause, so that another try may succeed. */
    bool (*is_stale)(struct sql_conn *conn, const struct item *failed);
    /* Optional: undo what would surprise an application that uses the handle. */
    int (*hand_over)(struct sql_conn *conn);
    /* As `fence`, for the session that holds a detached branch's lock. */
    int (*find_holder)(struct sql_conn *conn, uint64_t key, bool end_it);
    bool prepare_frees_lock; /* A session holds that lock no longer once its branch is prepared. */
    /*
     * XA_OK if one cheap round trip shows that the request's branch is durably prepared and has no holder.
     * XA_RETRY if it does not.
     */
    int (*verify_quickly)(struct sql_conn *conn);
    /* Optional: XA_OK if a branch that the server calls finished or unknown really is. */
    int (*confirm)(struct sql_conn *conn, uint64_t key);
    /* Optional: XA_OK if the statements that just ran outside a branch will last, or else XAER_RMFAIL. */
    int (*confirm_run)(struct sql_conn *conn);
    /* Either start a pipeline and return RM_AGAIN, or answer at once. */
    int (*send)(struct sql_conn *conn);
    /* Judge the pipeline that has been answered; RM_AGAIN if that starts another. */
    int (*judge)(struct sql_conn *conn);
    int (*scan)(struct sql_conn *conn, struct rm_scan *scan);
    int (*fence)(struct sql_conn *conn, struct rm_fence fence, bool end_them);
    int (*flush)(struct sql_conn *conn, enum rm_flush scope);
    int (*read_waits)(struct sql_conn *conn, const struct array *posts, int64_t pause_ms,
                      struct rm_waits *waits);
    int (*interrupt)(struct sql_conn *conn, struct rm_fence fence);
};

/* diagnostics.c */
bool sql_diagnose(struct sql_conn *conn); /* Ask the dialect's questions. False if the connection was lost. */
void sql_tell(struct sql_conn *conn, enum diagnostic_grade grade, const char *check, const char *message,
              const char *fix);
/* Report a setting that rules the server out. True if set-up goes on, as it does only for diagnostics. */
PRINTF_LIKE(4, 5)
bool sql_unfit(struct sql_conn *conn, enum fault_kind kind, const char *fix, const char *format, ...);

/* foreign.c */
uint64_t sql_branch_key(const XID *xid);
int sql_send_foreign(struct sql_conn *conn); /* The dialect's `send`, for another transaction manager. */
/* Whether the request's branch is listed: XA_OK, XAER_NOTA or XAER_RMFAIL. */
int sql_find_prepared(struct sql_conn *conn);

/* visits.c */
uint64_t sql_transaction_key(const XID *xid);  /* The same for the branches of one global transaction. */
bool sql_gtrid_names_resource(const XID *xid); /* Then that key also differs between resources. */
int sql_refuse_visit(struct sql_conn *conn, int code);

/* statements.c */
#define STATEMENT_FAILED "a statement failed"
void sql_add_work(struct sql_conn *conn);
int sql_fail_work(struct sql_conn *conn); /* Tell the request's work why it failed. Returns XAER_RMERR. */

/* dialect.c */
/* Add to a scan the branch in each row of the last reply. `read_xid` is false for a row that has no XID. */
int sql_add_found(struct sql_conn *conn, struct rm_scan *scan,
                  bool (*read_xid)(XID *xid, const struct rows *rows, size_t row));
bool sql_state_is_in(const char *sqlstate, const char *const *prefixes); /* The list ends with NULL. */
const char *sql_isolation_name(enum rm_isolation isolation);
uint64_t sql_identity(const char *kind, const char *first, const char *second);

#endif
