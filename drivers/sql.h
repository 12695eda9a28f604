/*
 * sql.h - what the SQL drivers share. Each is a link and a dialect:
 *
 *   a link     knows a client library: how to connect, send and wait;
 *   a dialect  knows a server: what to send, and what each error means.
 */
#ifndef TROTH_DRIVERS_SQL_H
#define TROTH_DRIVERS_SQL_H

#include "drivers/pipeline.h"
#include "xa/base/wire.h"
#include "xa/driver.h"

/* Where a connection stands after the application has had it. */
enum link_state {
    LINK_IDLE,
    LINK_IN_TRANSACTION,
    LINK_FAILED,      /* In a transaction that can only roll back. */
    LINK_BUSY,        /* A result was left unread. */
    LINK_LOST,        /* The connection is gone, and its transaction with it. */
    LINK_ROLLED_BACK, /* The application rolled the branch back itself, and ran nothing afterwards. */
    LINK_ESCAPED,     /* Work that was meant for the branch may have been committed outside it. */
};

/* What the application did with a handle that was withheld. */
enum misuse { MISUSE_NONE, MISUSE_REFUSED, MISUSE_RAN };

/* One item of a pipeline, on its way to the link. A window's items are sent before any reply is read. */
struct parcel {
    const struct item *item;
    const char *text;
    size_t size;
    bool opens_window;
    bool closes_window;
};

struct link {
    size_t window_items; /* How much may be sent before the first of it is answered. */
    size_t window_bytes;
    /* It goes through a layer that hides command tags and the application's statements. */
    bool is_indirect;
    bool (*connect)(struct sql_conn *conn, int64_t timeout_ms);
    /* The wire is already cut. The handle stays, and every call on it fails. */
    void (*disconnect)(struct sql_conn *conn);
    void (*destroy)(struct sql_conn *conn);

    bool (*send)(struct sql_conn *conn, const struct parcel *parcel);
    void (*receive)(struct sql_conn *conn, struct reply *reply, struct rows *rows, bool closes_window);
    const char *(*charset)(struct sql_conn *conn); /* For the MySQL dialect. */

    /* From `true` until `false`, the application's statements belong to a branch. */
    void (*watch)(struct sql_conn *conn, bool in_branch);
    /* Also gives the application's last error in the branch, if it is known. */
    enum link_state (*inspect)(struct sql_conn *conn, struct reply *last_error);

    void *(*handle)(struct sql_conn *conn);
    void (*withhold)(struct sql_conn *conn);
    enum misuse (*restore)(struct sql_conn *conn);
};

struct dialect {
    /* Check the server, learn its identity, and take the fence. */
    bool (*set_up)(struct sql_conn *conn, int64_t deadline_ms);
    /* After that, ask what only a diagnostic connection has time for. False if the connection was lost. */
    bool (*examine)(struct sql_conn *conn, int64_t deadline_ms);
    /* Say in the connection's fault what the application's error means for its branch. */
    int (*explain)(struct sql_conn *conn, const struct reply *error);
    void (*add_statement)(struct sql_conn *conn, struct rm_statement *statement);
    bool (*may_be_stale)(const struct reply *error);
    /* Optional: undo what would surprise an application that uses the handle. */
    int (*hand_over)(struct sql_conn *conn, int64_t deadline_ms);
    /* As `fence`, for the session that holds a detached branch's lock. */
    int (*find_holder)(struct sql_conn *conn, uint64_t key, bool end_it, int64_t deadline_ms);
    /* Optional: XA_OK if a branch that the server calls finished or unknown really is. */
    int (*confirm)(struct sql_conn *conn, uint64_t key, int64_t deadline_ms);
    /* Optional: XA_OK if the statements that just ran outside a branch will last, or else XAER_RMFAIL. */
    int (*confirm_run)(struct sql_conn *conn);
    /* Either start a pipeline and return RM_AGAIN, or answer at once. */
    int (*send)(struct sql_conn *conn);
    /* Judge the pipeline that has landed; RM_AGAIN if that starts another. */
    int (*judge)(struct sql_conn *conn);
    int (*scan)(struct sql_conn *conn, struct rm_scan *scan, int64_t deadline_ms);
    int (*fence)(struct sql_conn *conn, struct rm_fence fence, bool end_them, int64_t deadline_ms);
    int (*flush)(struct sql_conn *conn, int64_t deadline_ms);
    int (*flush_rollbacks)(struct sql_conn *conn, int64_t deadline_ms); /* If `flush` leaves those out. */
};

/* The start of every link's connection. */
struct sql_conn {
    struct rm_conn base;
    const struct link *link;
    const struct dialect *dialect;
    struct wire wire;
    struct pipeline pipeline;
    struct cache cache;
    struct rm_fence fence;
    bool lent;
    bool fence_in_doubt; /* The application may have dropped it since the last branch. */
    bool read_only_target;
    enum rm_sharing sharing;
    struct rm_diagnostics *diagnostics;

    struct rm_request request;
    int answer;  /* RM_AGAIN while a pipeline is out. */
    int verdict; /* Why the branch is being rolled back, or XA_OK. */
    bool read_only_branch;
    bool work_failed;

    /* What the dialects remember about the session. */
    char fenced_name[64];    /* PostgreSQL: the application_name that is the fence. */
    bool read_only_default;  /* PostgreSQL: default_transaction_read_only outside the branch. */
    char commit_level[16];   /* PostgreSQL: the synchronous_commit that the session began with. */
    bool settings_touched;   /* PostgreSQL: the application has run SET, RESET or DISCARD. */
    long greeted_pid;        /* PostgreSQL: the process id given at login, or 0 if the link cannot tell. */
    bool has_standby;        /* PostgreSQL: commits waited for a synchronous standby, when last asked. */
    bool assumes_owner;      /* PostgreSQL: a branch has belonged to another role than the session's. */
    char other_encoding[24]; /* PostgreSQL: the client_encoding, or empty if it passes UTF-8 as it is. */
    bool is_mariadb;
    size_t longest_packet; /* MySQL */
    bool autocommit_off;   /* MySQL */
    char mark_table[300];
    bool cleaning_up;        /* MySQL: the pipeline that is out is the XA ROLLBACK that clears the XID. */
    bool end_failed;         /* MySQL: before that, XA END was refused. */
    bool may_have_committed; /* MySQL: before that, a one-phase commit failed in an unknown way. */

    int64_t began_ms;              /* MySQL */
    bool has_binlog;               /* MySQL */
    bool semi_sync;                /* MySQL: commits are meant to wait for a replica. */
    int64_t semi_sync_read_ms;     /* MySQL: when that was last read. */
    bool has_replica;              /* MySQL: one was acknowledging, when last asked. */
    uint64_t unacknowledged_count; /* MySQL: of the server's writes, when last asked. */
    unsigned checks_off;           /* MariaDB: a bit each for unique_checks and foreign_key_checks. */
    unsigned checks_were_off;      /* MariaDB: the same, at any time in the branch. */
    bool checks_unknown;           /* MariaDB: they may have changed without a report. */
    bool may_have_erred;           /* MariaDB: the branch may have met an error, even a hidden one. */
};

void sql_init(struct sql_conn *conn, const struct link *link, const struct dialect *dialect,
              const struct rm_target *target);

/* diagnostics.c */
struct question {
    const char *check;
    enum diagnostic_grade grade; /* Of each row. */
    const char *if_none;         /* What to say if there is no row, or NULL. */
    const char *sql;             /* Its columns are a message and a fix. */
};
void sql_tell(struct sql_conn *conn, enum diagnostic_grade grade, const char *check, const char *message,
              const char *fix);
/* Report a setting that rules the server out. Returns whether to go on, as only a diagnostic connection does.
 */
PRINTF_LIKE(4, 5)
bool sql_unfit(struct sql_conn *conn, enum fault_kind kind, const char *fix, const char *format, ...);
/* These are false if the connection was lost. The list ends with a NULL `check`. */
bool sql_ask(struct sql_conn *conn, const struct question *question, int64_t deadline_ms);
bool sql_ask_all(struct sql_conn *conn, const struct question *questions, int64_t deadline_ms);

/* shared.c */
uint64_t sql_branch_key(const XID *xid);
bool sql_is_shared_step(const struct sql_conn *conn);
int sql_take_shared_step(struct sql_conn *conn);
/* Whether the request's branch is listed: XA_OK, XAER_NOTA or XAER_RMFAIL. */
int sql_find_prepared(struct sql_conn *conn);

/* work.c */
#define PREPARED_NAME_FORMAT "troth_%u"
void sql_add_work(struct sql_conn *conn);
void sql_blame_statement(struct sql_conn *conn); /* Tell the request's work why its pipeline failed. */
int sql_fail_work(struct sql_conn *conn);

#define UNACKNOWLEDGED "synchronous replication has not acknowledged the write; check the standby"

/* failure.c: each sets the connection's fault. This one returns `code`. */
PRINTF_LIKE(4, 5)
int sql_fail(struct sql_conn *conn, int code, enum fault_kind kind, const char *format, ...);
/* Explain a pipeline whose reply is REPLY_LOST. Returns XAER_RMFAIL. */
int sql_lost(struct sql_conn *conn);
/* Say that the application ended the branch itself, and return `code`. */
int sql_escaped(struct sql_conn *conn, int code);
int sql_not_prepared(struct sql_conn *conn);      /* Explains and returns XAER_NOTA. */
int sql_local_transaction(struct sql_conn *conn); /* Explains and returns XAER_OUTSIDE. */

/* Add a branch to a scan, or with NULL count one that has no XID. */
int sql_add_found(struct sql_conn *conn, struct rm_scan *scan, const XID *xid);
unsigned sql_whole_seconds(int64_t duration_ms); /* Rounded up. */
const char *sql_isolation_name(enum rm_isolation isolation);
uint64_t sql_identity(const char *kind, const char *first, const char *second);

/* The rm_driver operations. */
void sql_destroy(struct rm_conn *base);
bool sql_connect(struct rm_conn *base, struct rm_fence fence, int64_t timeout_ms);
void sql_disconnect(struct rm_conn *base);
void sql_cut(struct rm_conn *base);
bool sql_is_broken(struct rm_conn *base);
int sql_check(struct rm_conn *base);
void sql_send(struct rm_conn *base, const struct rm_request *request);
int sql_collect(struct rm_conn *base);
int sql_scan(struct rm_conn *base, struct rm_scan *scan, int64_t deadline_ms);
int sql_fence(struct rm_conn *base, struct rm_fence fence, bool end_them, int64_t deadline_ms);
int sql_flush(struct rm_conn *base, enum rm_flush scope, int64_t deadline_ms);
int sql_run(struct rm_conn *base, struct rm_work *work, int64_t deadline_ms);
void *sql_handle(struct rm_conn *base);
void sql_lend(struct rm_conn *base, int64_t deadline_ms);
void sql_withhold(struct rm_conn *base);
int sql_restore(struct rm_conn *base);

/* The members of an rm_driver's initializer. */
#define SQL_DRIVER(kind_name, create_function)                                                            \
    .abi = RM_DRIVER_ABI, .kind = (kind_name), .create = (create_function), .destroy = sql_destroy,       \
    .connect = sql_connect, .disconnect = sql_disconnect, .cut = sql_cut, .is_broken = sql_is_broken,     \
    .check = sql_check, .send = sql_send, .collect = sql_collect, .scan = sql_scan, .fence = sql_fence,   \
    .flush = sql_flush, .run = sql_run, .handle = sql_handle, .lend = sql_lend, .withhold = sql_withhold, \
    .restore = sql_restore

#endif
