/*
 * rm.h - one connection to a resource manager, spoken to in XA's verbs, flags and codes.
 *
 * A connection carries at most one branch. Each call is split into send and collect, so that a phase
 * can reach every database at once. One thread uses a connection at a time, except for rm_cut(),
 * rm_is_broken() and rm_activity().
 */
#ifndef TROTH_XA_RM_H
#define TROTH_XA_RM_H

#include "xa/driver.h"

enum rm_state {
    RM_CLOSED,
    RM_READY, /* Connected, with no branch. */
    RM_ACTIVE,
    RM_SUSPENDED,
    RM_ENDED,
    RM_ROLLBACK_ONLY,
    RM_PREPARED,
    RM_STATE_COUNT,
};

enum rm_verb {
    RM_START,
    RM_END,
    RM_PREPARE,
    RM_COMMIT,
    RM_ROLLBACK,
    RM_FORGET,
    RM_LEAVE, /* As RM_END, for a detached branch that another thread still has suspended. */
    /* These two are not XA's. Each starts the branch if there is none, in the same round trip. */
    RM_WORK,
    RM_WORK_AND_PREPARE,
};

struct rm_call {
    enum rm_verb verb;
    const XID *xid;
    long flags;
    struct rm_mode mode; /* For a call that starts the branch. */
    int64_t deadline_ms;
    struct rm_work *work;
    enum work_role role;
};

/* After this answer, a service may go on as if it were in its branch, and its statements would autocommit. */
static inline bool rm_call_loses_branch(const struct rm_call *call, int code)
{
    long flag = call->verb == RM_END ? TMSUSPEND : call->verb == RM_START ? TMRESUME : 0;
    return (call->flags & flag) != 0 && code != XA_OK && code != XAER_OUTSIDE;
}

struct rm;

struct rm *rm_create(const struct rm_driver *driver, const struct rm_target *target, struct fault *fault);
void rm_destroy(struct rm *rm);

bool rm_open(struct rm *rm, struct rm_fence fence, int64_t timeout_ms);
/* The server rolls back an unprepared branch, and lets others finish a prepared one. */
void rm_close(struct rm *rm);
void rm_cut(struct rm *rm);
bool rm_is_broken(struct rm *rm);
/* It is open, and has no branch, local transaction or unread result. This sends nothing. */
bool rm_is_idle(struct rm *rm);

void rm_send(struct rm *rm, const struct rm_call *call);
int rm_collect(struct rm *rm); /* An XA code, or RM_AGAIN. XAER_RMFAIL leaves the connection closed. */
int rm_await(struct rm *rm);   /* Collect until there is an XA code. */
int rm_call(struct rm *rm, const struct rm_call *call);

/* These need a connection with no branch. rm_scan replaces the contents of `scan`. */
int rm_scan(struct rm *rm, struct rm_scan *scan, int64_t deadline_ms);
int rm_fence(struct rm *rm, struct rm_fence fence, bool end_them, int64_t deadline_ms);
/*
 * XA_OK once what the server had done before this call is as durable as it promises, which with a
 * synchronous standby means acknowledged there. Until then, a failover can bring back a finished branch.
 */
int rm_flush(struct rm *rm, enum rm_flush scope, int64_t deadline_ms);
/*
 * Run statements outside any branch, in order and in autocommit. XAER_RMERR: `work` says which failed.
 * PostgreSQL then undoes them all, whereas MySQL keeps the earlier ones and may run the later.
 * XAER_RMFAIL: any of them may have run. XAER_OUTSIDE: the application has left the connection busy.
 */
int rm_run(struct rm *rm, struct rm_work *work, int64_t deadline_ms);

/* Of the branch that it carries. Any thread may ask. One whose driver cannot tell is never busy. */
struct rm_activity rm_activity(struct rm *rm);
/* Show `posts` to other processes for about `pause_ms`, and then fill in `waits`, which is empty. */
int rm_read_waits(struct rm *rm, const struct array *posts, int64_t pause_ms, struct rm_waits *waits,
                  int64_t deadline_ms);
/* Make the statement that another session is running fail. It cannot strike a statement that is sent
 * afterwards. */
int rm_interrupt(struct rm *rm, struct rm_fence fence, int64_t deadline_ms);

struct rm_conn *rm_conn(struct rm *rm); /* For the driver's own functions. */
void *rm_handle(struct rm *rm);
bool rm_adopt(struct rm *rm, void *handle); /* Before it is first opened. */
void rm_lend(struct rm *rm, int64_t deadline_ms);
/* No other call may come between these two, but those that any thread may make. */
void rm_withhold(struct rm *rm);
int rm_restore(struct rm *rm);

enum rm_state rm_state(const struct rm *rm);
bool rm_is_open(const struct rm *rm); /* It may be NULL. */
bool rm_carries(const struct rm *rm, const XID *xid);
struct rm_fence rm_own_fence(const struct rm *rm);
uint64_t rm_server(const struct rm *rm);
bool rm_is_pooled(const struct rm *rm); /* Its server session may change between transactions. */
const struct fault *rm_fault(const struct rm *rm);
/* Move a pending warning into `warning`. False if there is none. */
bool rm_take_warning(struct rm *rm, struct fault *warning);

#endif
