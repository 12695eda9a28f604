/*
 * sql.h - what the SQL drivers share. Each is a link and a dialect:
 *
 *   a link     knows a client library: how to connect, send and wait;
 *   a dialect  knows a server: what to send, and what each error means.
 */
#ifndef TROTH_DRIVERS_SQL_H
#define TROTH_DRIVERS_SQL_H

#include "drivers/wire.h"
#include "xa/driver.h"
#include "xa/rows.h"

enum reply_status {
    REPLY_OK,
    REPLY_ERROR, /* The server refused; the connection is still in step. */
    REPLY_LOST,  /* The server may or may not have run the statement. */
};

struct reply {
    enum reply_status status;
    unsigned number; /* MySQL's error number. */
    char sqlstate[6];
    char tag[24]; /* PostgreSQL's command tag. */
    bool warned;
    char message[512];
};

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

struct sql_conn;

struct link {
    bool pipelines; /* A statement may be sent before the last one is answered. */
    bool (*connect)(struct sql_conn *conn, int64_t timeout_ms);
    /* The wire is already cut. The handle stays, and every call on it fails. */
    void (*disconnect)(struct sql_conn *conn);
    void (*destroy)(struct sql_conn *conn);

    bool (*send)(struct sql_conn *conn, const char *sql, size_t size);
    void (*receive)(struct sql_conn *conn, struct reply *reply, struct rows *rows);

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
    /* Say in the connection's fault what the application's error means for its branch. */
    int (*explain)(struct sql_conn *conn, const struct reply *error);
    /* Either start a flight and return RM_AGAIN, or answer at once. */
    int (*send)(struct sql_conn *conn);
    /* Judge the flight that has landed; RM_AGAIN if that starts another. */
    int (*judge)(struct sql_conn *conn);
    int (*scan)(struct sql_conn *conn, struct rm_scan *scan, int64_t deadline_ms);
    int (*fence)(struct sql_conn *conn, struct rm_fence fence, bool end_them, int64_t deadline_ms);
};

/* Statements that travel together where the link allows, and otherwise one after another. */
struct flight {
    struct buffer text; /* Each statement ends in a NUL. */
    size_t sent_size;
    size_t count;
    size_t sent_count;
    size_t answered_count;
    size_t failed_at;   /* Index of the first statement that failed, if one did. */
    struct reply reply; /* To that statement, or else to the last. */
    struct rows rows;   /* Of the last statement that returned any. */
    int64_t deadline_ms;
};

/* The start of every link's connection. */
struct sql_conn {
    struct rm_conn base;
    const struct link *link;
    const struct dialect *dialect;
    struct wire wire;
    struct flight flight;
    struct rm_fence fence;
    bool fence_in_doubt; /* The application may have dropped it since the last branch. */
    bool read_only_target;

    struct rm_request request;
    int answer;  /* RM_AGAIN while a flight is out. */
    int verdict; /* Why the branch is being rolled back, or XA_OK. */
    bool read_only_branch;

    /* What the dialects remember about the session. */
    char fenced_name[64];   /* PostgreSQL: the application_name that is the fence. */
    bool read_only_default; /* PostgreSQL: default_transaction_read_only outside the branch. */
    bool settings_touched;  /* PostgreSQL: the application has run SET, RESET or DISCARD. */
    bool is_mariadb;
    bool cleaning_up;        /* MySQL: the flight that is out is the XA ROLLBACK that clears the XID. */
    bool end_failed;         /* MySQL: before that, XA END was refused. */
    bool may_have_committed; /* MySQL: before that, a one-phase commit failed in an unknown way. */
};

void sql_init(struct sql_conn *conn, const struct link *link, const struct dialect *dialect,
              const struct rm_target *target);

/* Building and running flights, for dialects. */
struct buffer *flight_start(struct sql_conn *conn);
struct buffer *flight_next_statement(struct sql_conn *conn);
int flight_send(struct sql_conn *conn, int64_t deadline_ms); /* Always RM_AGAIN. */
bool flight_collect(struct sql_conn *conn);                  /* False while more is to come. */
/* Run one statement to its end. On failure the connection's fault starts with `purpose`. */
PRINTF_LIKE(4, 5)
int flight_query(struct sql_conn *conn, int64_t deadline_ms, const char *purpose, const char *format, ...);

/* Set the connection's fault and return `code`. */
PRINTF_LIKE(4, 5)
int sql_fail(struct sql_conn *conn, int code, enum fault_kind kind, const char *format, ...);
/* Explain a flight whose reply is REPLY_LOST. Returns XAER_RMFAIL. */
int sql_lost(struct sql_conn *conn);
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
void *sql_handle(struct rm_conn *base);
void sql_withhold(struct rm_conn *base);
int sql_restore(struct rm_conn *base);

#define SQL_DRIVER(kind_name, create_function)                                                             \
    {                                                                                                      \
        .abi = RM_DRIVER_ABI, .kind = (kind_name), .create = (create_function), .destroy = sql_destroy,    \
        .connect = sql_connect, .disconnect = sql_disconnect, .cut = sql_cut, .check = sql_check,          \
        .send = sql_send, .collect = sql_collect, .scan = sql_scan, .fence = sql_fence,                    \
        .is_broken = sql_is_broken, .handle = sql_handle, .withhold = sql_withhold, .restore = sql_restore \
    }

#endif
