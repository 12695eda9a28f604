/*
 * route.c - keeps track of which threads are associated with which branch.
 *
 * One thread at a time works on a branch, while any number may have it suspended. A detached branch is
 * prepared only when the last of them ends it.
 *
 * A lost connection is replaced at the next call, without waiting for another xa_open. The standard's
 * answer there, XAER_PROTO, is one that some monitors take for "committed".
 */
#include "xa/route.h"

#include "xa/base/os.h"

enum { CONNECT_TIMEOUT_MS = 5000, CALL_TIMEOUT_MS = 30000 };

static bool connect_member(struct member *member)
{
    if (rm_state(member->rm) == RM_READY && rm_is_broken(member->rm))
        rm_close(member->rm);
    return rm_open(member->rm, (struct rm_fence){os_random(), 1}, CONNECT_TIMEOUT_MS);
}

static int explained(const struct member *member, int code, struct fault *fault)
{
    if (code != XA_OK)
        *fault = *rm_fault(member->rm);
    return code;
}

/* A broken connection is not replaced here: the application may be in a local transaction on it. */
int route_connect(struct opening *opening, struct fault *fault)
{
    if (opening->visitor != NULL)
        return visitor_lend(opening->visitor, fault) ? XA_OK : XAER_RMERR;
    if (opening->working != NULL)
        return XA_OK;
    struct member *member = pool_borrow_free(opening, false, fault);
    if (member == NULL)
        return XAER_INVAL;
    bool connected = rm_state(member->rm) != RM_CLOSED || connect_member(member);
    int code = explained(member, connected ? XA_OK : XAER_RMERR, fault);
    pool_return(member, NULL);
    return code;
}

void *route_idle_handle(struct opening *opening)
{
    if (opening->visitor != NULL)
        return visitor_handle(opening->visitor);
    struct fault unused;
    struct member *member = pool_borrow_idle(opening, &unused);
    if (member == NULL)
        return NULL;
    if (rm_state(member->rm) == RM_CLOSED)
        (void)connect_member(member);
    void *handle = rm_handle(member->rm);
    pool_return(member, NULL);
    return handle;
}

int route_scan(struct opening *opening, struct fault *fault)
{
    if (opening->visitor != NULL)
        return visitor_scan(opening->visitor, &opening->scan, fault);
    struct member *member = pool_borrow_free(opening, true, fault);
    if (member == NULL)
        return XAER_RMERR;
    int code = XAER_RMFAIL;
    for (int attempt = 0; attempt < 2 && code == XAER_RMFAIL && connect_member(member); attempt++)
        code = rm_scan(member->rm, &opening->scan, os_now_ms() + CALL_TIMEOUT_MS);
    explained(member, code, fault);
    pool_return(member, NULL);
    if (code == XA_OK && !pool_add_heuristics_to_scan(opening->rmid, &opening->scan))
        return fault_refuse(fault, XAER_RMERR, "out of memory");
    return code;
}

/* A call that finds an idle connection dead is repeated on a new one, where repeating it is harmless. */
static int call_member(struct member *member, struct rm_call call)
{
    bool repeatable = rm_state(member->rm) == RM_READY && (call.verb == RM_START || call.verb == RM_PREPARE);
    int code = XAER_RMFAIL;
    for (int left = repeatable ? 2 : 1; left > 0 && code == XAER_RMFAIL && connect_member(member); left--) {
        call.deadline_ms = os_now_ms() + CALL_TIMEOUT_MS;
        code = rm_call(member->rm, &call);
    }
    return code;
}

static bool starts_with(const struct rm_call *call, long flags)
{
    return call->verb == RM_START && (call->flags & flags) != 0;
}

static bool starts_anew(const struct rm_call *call)
{
    return call->verb == RM_START && !starts_with(call, TMJOIN | TMRESUME);
}

static int check_association(const struct opening *opening, const struct member *carrier,
                             const struct rm_call *call, struct fault *fault)
{
    if (call->verb == RM_START && opening->working != NULL)
        return fault_refuse(fault, XAER_PROTO,
                            "this thread is already working on a branch; call xa_end first");
    if (carrier == NULL || carrier->worker == opening)
        return XA_OK;
    if (carrier->worker != NULL && starts_anew(call))
        return fault_refuse(fault, XAER_DUPID, "a branch with this XID exists already");
    if (carrier->worker != NULL && starts_with(call, TMJOIN) && opening->sharing == RM_DETACHED)
        return fault_refuse(fault, XAER_RMERR,
                            "cannot join a branch that another thread is working on; it must suspend first");
    if (call->verb != RM_END && !starts_with(call, TMRESUME))
        return XA_OK;
    if (carrier->worker != NULL)
        return fault_refuse(fault, XAER_PROTO, "another thread is working on the branch");
    return pool_has_suspender(carrier, opening)
               ? XA_OK
               : fault_refuse(fault, XAER_PROTO,
                              "this thread has not suspended the branch, and it cannot migrate");
}

static bool leaves_others(const struct opening *opening, const struct member *member,
                          const struct rm_call *call)
{
    size_t own_count = member->worker == opening ? 0 : 1;
    return call->verb == RM_END && call->flags != TMSUSPEND && member->suspenders.count > own_count;
}

static void note_association(struct opening *opening, struct member *member, const struct rm_call *call,
                             int code)
{
    bool was_working = member->worker == opening;
    if (code >= XA_OK && !was_working && (call->verb == RM_END || starts_with(call, TMRESUME)))
        pool_remove_suspender(member, opening);
    if (code == XA_OK && call->flags == TMSUSPEND && !pool_add_suspender(member, opening))
        rm_close(member->rm); /* Roll back, since nobody could resume it. */

    if (code == XA_OK && call->verb == RM_START) {
        member->worker = opening;
        opening->working = member;
    } else if (was_working && rm_state(member->rm) != RM_ACTIVE) {
        member->worker = NULL;
        opening->working = NULL;
    }
}

static int call_associated(struct opening *opening, struct member *member, const struct rm_call *call,
                           struct fault *fault)
{
    struct rm_call sent = *call;
    if (leaves_others(opening, member, call))
        sent.verb = RM_LEAVE;
    int code = explained(member, call_member(member, sent), fault);
    note_association(opening, member, call, code);
    /* xa_prepare cannot report a heuristic outcome, so keep it for xa_rollback. The trace has it too. */
    if (call->verb == RM_PREPARE && xa_is_heuristic(code))
        (void)pool_add_heuristic(&(struct heuristic){opening->rmid, *call->xid, code, *fault});
    /* Roll back now to free the connection, since the xa_rollback may go to another process. */
    if (opening->sharing == RM_DETACHED && rm_state(member->rm) == RM_ROLLBACK_ONLY &&
        member->suspenders.count == 0)
        (void)call_member(member, (struct rm_call){.verb = RM_ROLLBACK, .xid = call->xid});
    if (call->verb == RM_END && rm_call_loses_branch(call, code) && rm_state(member->rm) == RM_READY)
        rm_close(member->rm); /* The service may have kept its handle. */
    return code;
}

static int answer_from_heuristic(const struct heuristic *heuristic, const struct rm_call *call,
                                 struct fault *fault)
{
    if (starts_anew(call))
        return fault_refuse(fault, XAER_DUPID, "a branch with this XID exists already");
    if (call->verb != RM_ROLLBACK && call->verb != RM_COMMIT && call->verb != RM_FORGET)
        return fault_refuse(fault, XAER_PROTO,
                            "the branch has ended heuristically; call xa_rollback, then xa_forget");
    if (call->flags != TMNOFLAGS)
        return fault_refuse(fault, XAER_INVAL, "these flags are not valid for this call");
    if (call->verb == RM_FORGET) {
        pool_remove_heuristic(heuristic->rmid, call->xid);
        return XA_OK;
    }
    *fault = heuristic->fault;
    return heuristic->code;
}

static int call_pool(struct opening *opening, struct rm_call call, struct fault *fault)
{
    struct heuristic heuristic;
    if (pool_find_heuristic(opening->rmid, call.xid, &heuristic))
        return answer_from_heuristic(&heuristic, &call, fault);

    struct member *member = pool_borrow_carrier(opening, call.xid);
    /* Its thread may be in the middle of a statement, so end the branch through another connection. */
    if (call.verb == RM_ROLLBACK && opening->sharing == RM_DETACHED && member != NULL &&
        member->worker != NULL && member->worker != opening) {
        pool_return(member, NULL);
        member = NULL;
    }
    int code = check_association(opening, member, &call, fault);
    /* The application may have a local transaction open on its current connection. */
    if (code == XA_OK && member == NULL &&
        (member = pool_borrow_free(opening, !starts_anew(&call), fault)) == NULL)
        code = XAER_RMFAIL;
    if (code == XA_OK)
        code = call_associated(opening, member, &call, fault);
    if (member != NULL)
        pool_return(member, call.xid);
    return code;
}

int route_call(struct opening *opening, struct rm_call call, struct fault *fault)
{
    if (opening->visitor != NULL)
        return visitor_call(opening->visitor, call, fault);
    int code = call_pool(opening, call, fault);
    opening->has_lost_branch = rm_call_loses_branch(&call, code);
    return code;
}
