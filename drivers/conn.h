/* conn.h - the part of a SQL connection that every link and dialect shares, and its usual failures. */
#ifndef TROTH_DRIVERS_CONN_H
#define TROTH_DRIVERS_CONN_H

#include "drivers/link.h"
#include "xa/base/wire.h"
#include "xa/driver.h"

struct pipeline {
    uint64_t number;
    struct buffer text; /* Each item's ends in a NUL. */
    struct array items;
    struct item spare_item; /* Stands in when memory has run out. */
    size_t sent_count;
    size_t answered_count;
    size_t failed_at;   /* Index of the first item that failed, if one did. */
    struct reply reply; /* To that item, or else to the last. */
    struct rows rows;   /* Of the last item that returned any for us. */
    size_t work_from;   /* The application's statements are the items from here up to `work_to`. */
    size_t work_to;
    bool wait_cut_short; /* The server warned that it stopped waiting for its synchronous standby. */
};

enum own_request { OWN_NONE, OWN_PLAIN, OWN_MAY_WAIT }; /* What Troth has sent, and not yet collected. */

/* The start of every link's connection. */
struct sql_conn {
    struct rm_conn base;
    const struct link *link;
    const struct dialect *dialect;
    void *session; /* What the dialect remembers about the session. The link holds it. */
    struct password password;
    struct wire wire;
    struct pipeline pipeline;
    struct cache cache;
    struct rm_fence fence;
    bool lent;           /* The application has had the handle. */
    bool fence_in_doubt; /* The application may have dropped it since the last branch. */
    bool has_standby;    /* Commits blocked for a synchronous standby, when last asked. */
    bool read_only_target;
    enum rm_sharing sharing;
    bool allows_one_visit;
    struct rm_diagnostics *diagnostics;

    int64_t deadline_ms; /* Of the call under way. It bounds every wait for the server. */
    struct rm_request request;
    int answer; /* RM_AGAIN while a pipeline awaits replies. */
    bool read_only_branch;
    bool work_failed;
    uint64_t verified_key; /* Of the branch that was last seen to be prepared and have no holder, or 0. */

    /* Any thread may read these. See struct rm_activity. */
    _Atomic enum own_request own_request;
    atomic_bool has_worked;
    atomic_uint progress;
};

/* What the application did with a handle that was withheld. */
enum misuse { MISUSE_NONE, MISUSE_REFUSED, MISUSE_RAN };

#define UNACKNOWLEDGED "synchronous replication has not acknowledged the write; check the standby"

/* Only the connection's own thread writes it, so this needs no locked instruction. */
static inline void sql_note_progress(struct sql_conn *conn)
{
    atomic_store_explicit(&conn->progress, atomic_load_explicit(&conn->progress, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

/* Whether each branch takes a lock named by its XID, by which other processes can find its session. */
static inline bool sql_locks_branches(const struct sql_conn *conn)
{
    return conn->sharing == RM_DETACHED || conn->sharing == RM_JOINABLE;
}

void sql_disconnect(struct rm_conn *base);
unsigned sql_whole_seconds(int64_t duration_ms); /* Rounded up. */

/* Add to the connection's fault its cause, and the codes of `error` unless that is NULL or no error. */
void sql_add_detail(struct sql_conn *conn, enum fault_cause cause, const struct reply *error);

/* Each of these sets the connection's fault, and returns an XA code: this one `code`. */
PRINTF_LIKE(4, 5)
int sql_fail(struct sql_conn *conn, int code, enum fault_kind kind, const char *format, ...);
int sql_lost(struct sql_conn *conn);              /* XAER_RMFAIL, for a pipeline whose reply is REPLY_LOST. */
int sql_escaped(struct sql_conn *conn, int code); /* The application ended the branch itself. */
int sql_no_memory(struct sql_conn *conn);         /* XAER_RMERR */
int sql_not_prepared(struct sql_conn *conn);      /* XAER_NOTA */
int sql_local_transaction(struct sql_conn *conn); /* XAER_OUTSIDE */
int sql_misused(struct sql_conn *conn, enum misuse misuse); /* The answer of rm_driver's `restore`. */

#endif
