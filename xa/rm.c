/*
 * rm.c - the resource state machine that every driver runs under.
 *
 * xa_end sends nothing: the server sees the branch end together with its prepare, commit or rollback.
 * That saves a round trip and makes suspend, resume and join purely local.
 */
#include "xa/rm.h"

#include "xa/xid.h"

#include <assert.h>
#include <stdlib.h>

enum event {
    ON_START,
    ON_JOIN,
    ON_RESUME,
    ON_SUSPEND,
    ON_END,
    ON_FAIL,
    ON_LEAVE,
    ON_LEAVE_FAILED,
    ON_PREPARE,
    ON_COMMIT,
    ON_COMMIT_ONE_PHASE,
    ON_ROLLBACK,
    ON_FORGET,
    ON_WORK,
    ON_WORK_AND_PREPARE,
    EVENT_COUNT,
    BAD_FLAGS = EVENT_COUNT,
};

/* A legal move may take a step on the server. If it takes none, or the step succeeds, its answer is fixed. */
struct move {
    bool legal;
    enum rm_step step;
    int answer;
    enum rm_state next; /* Where the step's success, or the fixed answer, leads. */
};

/* clang-format off */
#define TAKE(step, next) {true, step, XA_OK, next}
#define ANSWER(code, next) {true, STEP_NONE, code, next}
#define ABORT {true, STEP_ABORT, XA_RBROLLBACK, RM_READY}

/* A move that is not listed is XAER_PROTO. In RM_READY the XID is one that this connection does not carry. */
static const struct move moves[RM_STATE_COUNT][EVENT_COUNT] = {
    [RM_READY] = {
        [ON_START]            = TAKE(STEP_BEGIN, RM_ACTIVE),
        [ON_JOIN]             = ANSWER(XAER_NOTA, RM_READY),
        [ON_RESUME]           = ANSWER(XAER_NOTA, RM_READY),
        [ON_SUSPEND]          = ANSWER(XAER_NOTA, RM_READY),
        [ON_END]              = ANSWER(XAER_NOTA, RM_READY),
        [ON_FAIL]             = ANSWER(XAER_NOTA, RM_READY),
        [ON_PREPARE]          = ANSWER(XAER_NOTA, RM_READY),
        [ON_COMMIT]           = TAKE(STEP_COMMIT_OTHER, RM_READY),
        [ON_COMMIT_ONE_PHASE] = ANSWER(XAER_NOTA, RM_READY),
        [ON_ROLLBACK]         = TAKE(STEP_ROLLBACK_OTHER, RM_READY),
        [ON_FORGET]           = TAKE(STEP_FORGET, RM_READY),
        [ON_WORK]             = TAKE(STEP_WORK, RM_ACTIVE),
        [ON_WORK_AND_PREPARE] = TAKE(STEP_PREPARE, RM_PREPARED),
    },
    [RM_ACTIVE] = {
        [ON_WORK]             = TAKE(STEP_WORK, RM_ACTIVE),
        [ON_WORK_AND_PREPARE] = TAKE(STEP_PREPARE, RM_PREPARED),
        [ON_SUSPEND]          = ANSWER(XA_OK, RM_SUSPENDED),
        [ON_END]              = ANSWER(XA_OK, RM_ENDED),
        [ON_FAIL]             = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
    },
    [RM_SUSPENDED] = {
        [ON_START]            = ANSWER(XAER_DUPID, RM_SUSPENDED),
        [ON_RESUME]           = ANSWER(XA_OK, RM_ACTIVE),
        [ON_END]              = ANSWER(XA_OK, RM_ENDED),
        [ON_FAIL]             = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
    },
    [RM_ENDED] = {
        [ON_START]            = ANSWER(XAER_DUPID, RM_ENDED),
        [ON_JOIN]             = ANSWER(XA_OK, RM_ACTIVE),
        [ON_PREPARE]          = TAKE(STEP_PREPARE, RM_PREPARED),
        [ON_COMMIT_ONE_PHASE] = TAKE(STEP_COMMIT_ONE_PHASE, RM_READY),
        [ON_ROLLBACK]         = TAKE(STEP_ABORT, RM_READY),
    },
    [RM_ROLLBACK_ONLY] = {
        [ON_START]            = ANSWER(XAER_DUPID, RM_ROLLBACK_ONLY),
        [ON_JOIN]             = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
        [ON_ROLLBACK]         = TAKE(STEP_ABORT, RM_READY),
    },
    [RM_PREPARED] = {
        [ON_START]            = ANSWER(XAER_DUPID, RM_PREPARED),
        [ON_COMMIT]           = TAKE(STEP_COMMIT, RM_READY),
        [ON_ROLLBACK]         = TAKE(STEP_ROLLBACK, RM_READY),
    },
};

/* What differs when any process may finish a branch: it is prepared as it ends, and its connection is free. */
static const struct move detached_moves[RM_STATE_COUNT][EVENT_COUNT] = {
    [RM_READY] = {
        [ON_JOIN]             = TAKE(STEP_JOIN_OTHER, RM_READY),
        [ON_PREPARE]          = TAKE(STEP_VERIFY, RM_READY),
        [ON_COMMIT_ONE_PHASE] = TAKE(STEP_COMMIT_OTHER, RM_READY),
    },
    [RM_ACTIVE] = {
        [ON_END]              = TAKE(STEP_PREPARE, RM_READY),
        [ON_FAIL]             = ABORT,
        [ON_LEAVE]            = ANSWER(XA_OK, RM_SUSPENDED),
        [ON_LEAVE_FAILED]     = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
    },
    [RM_SUSPENDED] = {
        [ON_JOIN]             = ANSWER(XA_OK, RM_ACTIVE),
        [ON_END]              = TAKE(STEP_PREPARE, RM_READY),
        [ON_FAIL]             = ABORT,
        [ON_LEAVE]            = ANSWER(XA_OK, RM_SUSPENDED),
        [ON_LEAVE_FAILED]     = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
        [ON_ROLLBACK]         = TAKE(STEP_ABORT, RM_READY),
    },
    [RM_ROLLBACK_ONLY] = {
        [ON_RESUME]           = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
        [ON_END]              = ABORT,
        [ON_FAIL]             = ABORT,
        [ON_LEAVE]            = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
        [ON_LEAVE_FAILED]     = ANSWER(XA_RBROLLBACK, RM_ROLLBACK_ONLY),
        [ON_PREPARE]          = ABORT,
    },
};

static const struct {
    enum rm_verb verb;
    enum event event;
    long flags;
} events[] = {
    {RM_START, ON_START, TMNOFLAGS},    {RM_START, ON_JOIN, TMJOIN},  {RM_START, ON_RESUME, TMRESUME},
    {RM_END, ON_END, TMSUCCESS},        {RM_END, ON_FAIL, TMFAIL},    {RM_END, ON_SUSPEND, TMSUSPEND},
    {RM_LEAVE, ON_LEAVE, TMSUCCESS},    {RM_LEAVE, ON_LEAVE_FAILED, TMFAIL},
    {RM_PREPARE, ON_PREPARE, TMNOFLAGS},
    {RM_COMMIT, ON_COMMIT, TMNOFLAGS},  {RM_COMMIT, ON_COMMIT_ONE_PHASE, TMONEPHASE},
    {RM_ROLLBACK, ON_ROLLBACK, TMNOFLAGS},
    {RM_FORGET, ON_FORGET, TMNOFLAGS},
    {RM_WORK, ON_WORK, TMNOFLAGS},      {RM_WORK_AND_PREPARE, ON_WORK_AND_PREPARE, TMNOFLAGS},
};
/* clang-format on */

struct rm {
    const struct rm_driver *driver;
    bool detaches;
    struct rm_fence fence;
    enum rm_state state;
    XID xid;
    const struct move *under_way; /* NULL when `answer` is ready. */
    int answer;
    _Alignas(max_align_t) struct rm_conn conn[]; /* One, of the driver's own size. */
};

struct rm *rm_create(const struct rm_driver *driver, const struct rm_target *target, struct fault *fault)
{
    assert(driver->conn_size >= sizeof(struct rm_conn));
    struct rm *rm = calloc(1, sizeof *rm + driver->conn_size);
    if (rm == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    rm->driver = driver;
    rm->detaches = target->sharing == RM_DETACHED;
    if (driver->init(rm->conn, target, fault))
        return rm;
    rm_destroy(rm);
    return NULL;
}

void rm_destroy(struct rm *rm)
{
    if (rm != NULL)
        rm->driver->release(rm->conn);
    free(rm);
}

bool rm_open(struct rm *rm, struct rm_fence fence, int64_t timeout_ms)
{
    if (rm->state != RM_CLOSED)
        return true;
    if (!rm->driver->connect(rm->conn, fence, timeout_ms))
        return false;
    rm->fence = fence;
    rm->state = RM_READY;
    return true;
}

void rm_close(struct rm *rm)
{
    if (rm->conn->connected)
        rm->driver->disconnect(rm->conn);
    rm->state = RM_CLOSED;
    rm->under_way = NULL;
    rm->answer = XAER_RMFAIL;
}

void rm_cut(struct rm *rm)
{
    if (rm->driver->cut != NULL)
        rm->driver->cut(rm->conn);
}

bool rm_is_broken(struct rm *rm)
{
    return rm->driver->is_broken != NULL && rm->driver->is_broken(rm->conn);
}

bool rm_is_idle(struct rm *rm)
{
    return rm->state == RM_READY && (rm->driver->is_idle == NULL || rm->driver->is_idle(rm->conn));
}

static enum event event_of(const struct rm_call *call)
{
    bool may_not_wait = call->verb == RM_START || call->verb == RM_COMMIT;
    long flags = may_not_wait ? call->flags & ~TMNOWAIT : call->flags;
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        if (events[i].verb == call->verb && events[i].flags == flags)
            return events[i].event;
    }
    return BAD_FLAGS;
}

static const struct move *move_for(const struct rm *rm, enum event event)
{
    const struct move *special = &detached_moves[rm->state][event];
    return rm->detaches && special->legal ? special : &moves[rm->state][event];
}

static int refuse(struct rm *rm, int code, const char *reason)
{
    return fault_refuse(&rm->conn->fault, code, reason);
}

static int admit(struct rm *rm, const struct rm_call *call, enum event event)
{
    if (event == BAD_FLAGS)
        return refuse(rm, XAER_INVAL, "these flags are not valid for this call");
    if (!xid_is_valid(call->xid))
        return refuse(rm, XAER_INVAL, "the XID is null, or its format or lengths are out of range");
    if (rm->state == RM_CLOSED)
        return XAER_RMFAIL; /* The fault still says why it closed. */
    if (rm->state != RM_READY && !rm_carries(rm, call->xid))
        return refuse(rm, call->verb == RM_END ? XAER_NOTA : XAER_PROTO, "another branch is in progress");
    if (!move_for(rm, event)->legal)
        return refuse(rm, XAER_PROTO, "this call is not legal in the branch's present state");
    return XA_OK;
}

static int move_locally(struct rm *rm, const struct move *move, enum rm_verb verb)
{
    rm->state = move->next;
    if (move->answer == XAER_NOTA)
        return refuse(rm, XAER_NOTA, "this process has no such branch in progress");
    if (move->answer == XAER_DUPID)
        return refuse(rm, XAER_DUPID, "a branch with this XID exists already");
    bool ends = verb == RM_END || verb == RM_LEAVE;
    if (ends) {
        rm->conn->fault.text[0] = '\0';
        int verdict = rm->driver->check == NULL ? XA_OK : rm->driver->check(rm->conn);
        if (verdict != XA_OK) {
            rm->state = RM_ROLLBACK_ONLY;
            return verdict;
        }
    }
    if (move->answer == XA_OK)
        return XA_OK;
    return refuse(rm, move->answer,
                  ends ? "the branch was ended as failed" : "the branch can only roll back");
}

static void clear_failure(struct rm_work *work)
{
    work->failed = NULL;
    work->stale = false;
    work->sqlstate[0] = '\0';
}

void rm_send(struct rm *rm, const struct rm_call *call)
{
    enum event event = event_of(call);
    rm->under_way = NULL;
    rm->answer = admit(rm, call, event);
    if (rm->answer != XA_OK)
        return;

    const struct move *move = move_for(rm, event);
    if (move->step == STEP_NONE) {
        rm->answer = move_locally(rm, move, call->verb);
        return;
    }
    if (call->work != NULL)
        clear_failure(call->work);
    rm->under_way = move;
    rm->xid = *call->xid;
    bool begins = rm->state == RM_READY && move->next != RM_READY;
    rm->driver->send(rm->conn, &(struct rm_request){move->step, &rm->xid, call->mode, call->deadline_ms,
                                                    call->work, call->role, begins});
}

static int close_if_lost(struct rm *rm, int code)
{
    if (code == XAER_RMFAIL || !rm->conn->connected)
        rm_close(rm);
    return code;
}

int rm_collect(struct rm *rm)
{
    if (rm->under_way == NULL)
        return rm->answer;
    int code = rm->driver->collect(rm->conn);
    if (code == RM_AGAIN)
        return code;

    if (code == XA_OK)
        rm->state = rm->under_way->next;
    else if (code == XAER_RMERR && (rm->under_way->step == STEP_PREPARE || rm->under_way->step == STEP_WORK))
        rm->state = RM_ROLLBACK_ONLY; /* It may or may not be prepared. */
    else if (code != XA_RETRY)
        rm->state = RM_READY;
    if (code == XA_OK && rm->under_way->answer != XA_OK)
        code = refuse(rm, rm->under_way->answer, "the branch was ended as failed");
    rm->under_way = NULL;
    rm->answer = close_if_lost(rm, code);
    return code;
}

int rm_await(struct rm *rm)
{
    int code;
    while ((code = rm_collect(rm)) == RM_AGAIN)
        continue;
    return code;
}

int rm_call(struct rm *rm, const struct rm_call *call)
{
    rm_send(rm, call);
    return rm_await(rm);
}

static int refuse_unready(const struct rm *rm)
{
    return rm->state == RM_CLOSED ? XAER_RMFAIL : XAER_PROTO;
}

int rm_scan(struct rm *rm, struct rm_scan *scan, int64_t deadline_ms)
{
    scan->xids.count = scan->malformed.count = 0;
    scan->unnamed_count = 0;
    scan->run = 0;
    if (rm->state != RM_READY)
        return refuse_unready(rm);
    return close_if_lost(rm, rm->driver->scan(rm->conn, scan, deadline_ms));
}

bool rm_scan_add(struct rm_scan *scan, const XID *xid)
{
    return array_append(&scan->xids, xid, sizeof *xid);
}

void rm_scan_release(struct rm_scan *scan)
{
    array_release(&scan->xids);
    array_release(&scan->malformed);
}

bool rm_scan_has(const struct rm_scan *scan, const XID *xid)
{
    ARRAY_EACH (const XID, listed, &scan->xids) {
        if (xid_equal(listed, xid))
            return true;
    }
    return false;
}

int rm_fence(struct rm *rm, struct rm_fence fence, bool end_them, int64_t deadline_ms)
{
    if (rm->state != RM_READY)
        return refuse_unready(rm);
    return rm->driver->fence == NULL
               ? XA_OK
               : close_if_lost(rm, rm->driver->fence(rm->conn, fence, end_them, deadline_ms));
}

int rm_flush(struct rm *rm, enum rm_flush scope, int64_t deadline_ms)
{
    if (rm->state != RM_READY)
        return refuse_unready(rm);
    return rm->driver->flush == NULL ? XA_OK
                                     : close_if_lost(rm, rm->driver->flush(rm->conn, scope, deadline_ms));
}

int rm_run(struct rm *rm, struct rm_work *work, int64_t deadline_ms)
{
    clear_failure(work);
    if (rm->state != RM_READY)
        return refuse_unready(rm);
    if (rm->driver->cannot_run_work || rm->driver->run == NULL)
        return refuse(rm, XAER_INVAL, "this kind of resource cannot run statements for Troth");
    if (work->statements.count == 0)
        return XA_OK;
    return close_if_lost(rm, rm->driver->run(rm->conn, work, deadline_ms));
}

struct rm_activity rm_activity(struct rm *rm)
{
    return rm->driver->activity == NULL ? (struct rm_activity){0} : rm->driver->activity(rm->conn);
}

int rm_read_waits(struct rm *rm, const struct array *posts, int64_t pause_ms, struct rm_waits *waits,
                  int64_t deadline_ms)
{
    if (rm->state != RM_READY)
        return refuse_unready(rm);
    return close_if_lost(rm, rm->driver->read_waits(rm->conn, posts, pause_ms, waits, deadline_ms));
}

int rm_interrupt(struct rm *rm, struct rm_fence fence, int64_t deadline_ms)
{
    if (rm->state != RM_READY)
        return refuse_unready(rm);
    return close_if_lost(rm, rm->driver->interrupt(rm->conn, fence, deadline_ms));
}

struct rm_conn *rm_conn(struct rm *rm)
{
    return rm->conn;
}

void *rm_handle(struct rm *rm)
{
    return rm->driver->handle == NULL ? NULL : rm->driver->handle(rm->conn);
}

bool rm_adopt(struct rm *rm, void *handle)
{
    return rm->driver->adopt(rm->conn, handle);
}

void rm_lend(struct rm *rm, int64_t deadline_ms)
{
    if (rm->driver->lend != NULL)
        rm->driver->lend(rm->conn, deadline_ms);
    if (!rm->conn->connected)
        rm_close(rm);
}

void rm_withhold(struct rm *rm)
{
    if (rm->driver->withhold != NULL)
        rm->driver->withhold(rm->conn);
}

int rm_restore(struct rm *rm)
{
    return rm->driver->restore == NULL ? XA_OK : rm->driver->restore(rm->conn);
}

enum rm_state rm_state(const struct rm *rm)
{
    return rm->state;
}

bool rm_is_open(const struct rm *rm)
{
    return rm != NULL && rm->state != RM_CLOSED;
}

bool rm_carries(const struct rm *rm, const XID *xid)
{
    return rm->state > RM_READY && xid_equal(&rm->xid, xid);
}

struct rm_fence rm_own_fence(const struct rm *rm)
{
    return rm->fence;
}

uint64_t rm_server(const struct rm *rm)
{
    return rm->conn->server;
}

bool rm_is_pooled(const struct rm *rm)
{
    return rm->conn->is_pooled;
}

const struct fault *rm_fault(const struct rm *rm)
{
    return &rm->conn->fault;
}

bool rm_take_warning(struct rm *rm, struct fault *warning)
{
    if (rm->conn->warning[0] == '\0')
        return false;
    fault_set(warning, FAULT_PERMANENT, "%s", rm->conn->warning);
    rm->conn->warning[0] = '\0';
    return true;
}
