/*
 * export.c - finds the connection that an XA call is about, and hands the call to the state machine.
 *
 * A lost connection is replaced at the next call, without waiting for another xa_open. The standard's
 * answer there, XAER_PROTO, is one that some monitors take for "committed".
 */
#include "xa/export.h"

#include "xa/base/os.h"
#include "xa/pool.h"
#include "xa/trace.h"
#include "xa/url.h"
#include "xa/xid.h"

#include <dlfcn.h>

enum { CONNECT_TIMEOUT_MS = 5000, CALL_TIMEOUT_MS = 30000 };

static _Thread_local struct fault last_fault;

const char *export_error(void)
{
    return last_fault.text;
}

static int refuse(int code, const char *reason)
{
    fault_set(&last_fault, FAULT_PERMANENT, "%s", reason);
    return code;
}

static int traced(const char *call, int rmid, const XID *xid, int code)
{
    if (code != XA_OK)
        trace_call(call, rmid, xid, code, last_fault.text);
    return code;
}

static int check_flags(long flags, long allowed)
{
    if ((flags & TMASYNC) != 0)
        return refuse(XAER_ASYNC, "asynchronous calls are not supported");
    return (flags & ~allowed) == 0 ? XA_OK : refuse(XAER_INVAL, "these flags are not valid for this call");
}

static int refuse_unopened(void)
{
    return refuse(XAER_PROTO, "this thread has not called xa_open for this rmid");
}

static bool connect_member(struct member *member)
{
    if (rm_open(member->rm, (struct rm_fence){os_random(), 1}, CONNECT_TIMEOUT_MS))
        return true;
    last_fault = *rm_fault(member->rm);
    return false;
}

static int connect_current(struct opening *opening)
{
    if (opening->associated)
        return XA_OK;
    struct member *member = pool_borrow_free(opening, false, &last_fault);
    if (member == NULL)
        return XAER_INVAL;
    bool connected = connect_member(member);
    pool_make_current(opening, member);
    pool_return(member, NULL);
    return connected ? XA_OK : XAER_RMERR;
}

static int open_rmid(const struct rm_driver *driver, enum export_style style, const char *open_string,
                     int rmid, long flags)
{
    int code = check_flags(flags, TMNOFLAGS);
    if (code != XA_OK)
        return code;
    struct opening *opening = pool_opening(rmid);
    if (opening != NULL)
        return connect_current(opening);

    struct buffer url = {0};
    if (url_from_open_string(&url, open_string == NULL ? "" : open_string, &last_fault))
        opening = pool_open(driver, rmid, url.data, &last_fault);
    buffer_release(&url);
    if (opening == NULL)
        return XAER_RMERR;
    opening->sharing = style == EXPORT_PLAIN ? RM_ATTACHED : RM_DETACHED;
    opening->registers = style == EXPORT_DYNAMIC;
    code = connect_current(opening);
    if (code != XA_OK)
        pool_close(opening);
    return code;
}

int export_open(const struct rm_driver *driver, enum export_style style, const char *open_string, int rmid,
                long flags)
{
    return traced("xa_open", rmid, NULL, open_rmid(driver, style, open_string, rmid, flags));
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the standard's signature. */
int export_close(char *close_string, int rmid, long flags)
{
    (void)close_string;
    int code = check_flags(flags, TMNOFLAGS);
    struct opening *opening = pool_opening(rmid);
    if (code != XA_OK || opening == NULL)
        return code;
    if (opening->associated)
        return refuse(XAER_PROTO, "this thread is still working on a branch; call xa_end first");
    pool_close(opening);
    return XA_OK;
}

/* A connection that died while idle is replaced, and the call repeated, where repeating it is harmless. */
static int call_member(struct member *member, struct rm_call *call)
{
    bool repeatable =
        rm_state(member->rm) == RM_READY && (call->verb == RM_START || call->verb == RM_PREPARE);
    if (rm_state(member->rm) == RM_READY && rm_is_broken(member->rm))
        rm_close(member->rm);
    if (!connect_member(member))
        return XAER_RMFAIL;
    call->deadline_ms = os_now_ms() + CALL_TIMEOUT_MS;
    int code = rm_call(member->rm, call);
    if (code == XAER_RMFAIL && repeatable && connect_member(member)) {
        call->deadline_ms = os_now_ms() + CALL_TIMEOUT_MS;
        code = rm_call(member->rm, call);
    }
    if (code != XA_OK)
        last_fault = *rm_fault(member->rm);
    return code;
}

/* Only the thread that started a branch may suspend, resume or end it. */
static int check_association(const struct opening *opening, const struct member *carrier,
                             const struct rm_call *call)
{
    if (call->verb == RM_START && opening->associated)
        return refuse(XAER_PROTO, "this thread is already working on a branch; call xa_end first");
    if (carrier == NULL || carrier->opening == opening)
        return XA_OK;
    if (call->verb == RM_START && (call->flags & (TMJOIN | TMRESUME)) == 0)
        return refuse(XAER_DUPID, "a branch with this XID exists already");
    bool is_at_work = rm_state(carrier->rm) == RM_ACTIVE || rm_state(carrier->rm) == RM_JOINED;
    if (is_at_work && call->verb == RM_START && opening->sharing == RM_DETACHED)
        return refuse(XAER_RMERR,
                      "cannot join a branch that another thread is working on; it must suspend first");
    if ((call->verb == RM_END || (call->flags & TMRESUME) != 0) &&
        (carrier->suspender != opening || is_at_work))
        return refuse(XAER_PROTO, "the branch belongs to another thread, and cannot migrate");
    return XA_OK;
}

/* Its thread may be in the middle of a statement, so the branch is ended on the server, as from afar. */
static bool must_roll_back_from_afar(const struct opening *opening, const struct member *carrier,
                                     enum rm_verb verb)
{
    return verb == RM_ROLLBACK && opening->sharing == RM_DETACHED && carrier != NULL &&
           carrier->opening != opening &&
           (rm_state(carrier->rm) == RM_ACTIVE || rm_state(carrier->rm) == RM_JOINED);
}

static void note_association(struct opening *opening, struct member *member, const struct rm_call *call,
                             int code)
{
    if (call->verb == RM_START && code == XA_OK)
        pool_make_current(opening, member);
    if (call->verb == RM_END && call->flags == TMSUSPEND && code == XA_OK)
        member->suspender = opening;
    if (member == opening->current)
        opening->associated = rm_state(member->rm) == RM_ACTIVE || rm_state(member->rm) == RM_JOINED;
}

static int call_switch(enum rm_verb verb, const XID *xid, int rmid, long flags)
{
    struct rm_call call = {.verb = verb, .xid = xid, .flags = flags};
    struct opening *opening = pool_opening(rmid);
    if ((flags & TMASYNC) != 0)
        return check_flags(flags, TMNOFLAGS);
    if (opening == NULL)
        return refuse_unopened();
    if (!xid_is_valid(xid))
        return refuse(XAER_INVAL, "the XID is null, or its format or lengths are out of range");

    struct member *member = pool_borrow_carrier(opening, xid);
    if (must_roll_back_from_afar(opening, member, verb)) {
        pool_return(member, xid);
        member = NULL;
    }
    int code = check_association(opening, member, &call);
    /* The application may have a local transaction open on its current connection. */
    bool spare = verb != RM_START || (flags & (TMJOIN | TMRESUME)) != 0;
    if (code == XA_OK && member == NULL && (member = pool_borrow_free(opening, spare, &last_fault)) == NULL)
        code = XAER_RMFAIL;
    if (code == XA_OK)
        code = call_member(member, &call);
    if (member != NULL) {
        note_association(opening, member, &call, code);
        pool_return(member, xid);
    }
    return code;
}

int export_start(XID *xid, int rmid, long flags)
{
    int code = call_switch(RM_START, xid, rmid, flags);
    /* Joining an invented XID is how monitors check on a resource. */
    return code == XAER_NOTA && flags == TMJOIN ? code : traced("xa_start", rmid, xid, code);
}

int export_end(XID *xid, int rmid, long flags)
{
    int code = call_switch(RM_END, xid, rmid, flags);
    if (code == XA_RBROLLBACK && flags == TMFAIL)
        return code;
    return traced("xa_end", rmid, xid, xa_is_heuristic(code) ? XA_RBPROTO : code);
}

int export_rollback(XID *xid, int rmid, long flags)
{
    /* xa_rollback may not answer XA_RETRY; monitors repeat it after XAER_RMFAIL. */
    int code = call_switch(RM_ROLLBACK, xid, rmid, flags);
    return traced("xa_rollback", rmid, xid, code == XA_RETRY ? XAER_RMFAIL : code);
}

int export_prepare(XID *xid, int rmid, long flags)
{
    int code = call_switch(RM_PREPARE, xid, rmid, flags);
    return traced("xa_prepare", rmid, xid, xa_is_heuristic(code) ? XAER_RMERR : code);
}

int export_commit(XID *xid, int rmid, long flags)
{
    int code = call_switch(RM_COMMIT, xid, rmid, flags);
    if ((flags & TMONEPHASE) != 0 && code == XA_RETRY)
        code = XAER_RMFAIL;
    return traced("xa_commit", rmid, xid, code);
}

int export_forget(XID *xid, int rmid, long flags)
{
    return call_switch(RM_FORGET, xid, rmid, flags);
}

static int start_scan(struct opening *opening)
{
    struct member *member = pool_borrow_free(opening, true, &last_fault);
    if (member == NULL)
        return XAER_RMERR;
    int code = XAER_RMFAIL;
    for (int attempt = 0; attempt < 2 && code == XAER_RMFAIL && connect_member(member); attempt++)
        code = rm_scan(member->rm, &opening->scan, os_now_ms() + CALL_TIMEOUT_MS);
    if (code != XA_OK)
        last_fault = *rm_fault(member->rm);
    pool_return(member, NULL);
    opening->scanning = code == XA_OK;
    opening->scan_position = 0;
    return code;
}

int export_recover(XID *xids, long count, int rmid, long flags)
{
    struct opening *opening = pool_opening(rmid);
    if (opening == NULL)
        return refuse_unopened();
    if ((flags & ~(TMSTARTRSCAN | TMENDRSCAN)) != 0 || count < 0 || (xids == NULL && count > 0))
        return refuse(XAER_INVAL,
                      "xa_recover needs room for `count` XIDs, and takes only the two scan flags");
    int code = (flags & TMSTARTRSCAN) != 0 ? start_scan(opening) : XA_OK;
    if (code != XA_OK)
        return traced("xa_recover", rmid, NULL, code);
    if (!opening->scanning)
        return refuse(XAER_INVAL, "no scan is open; pass TMSTARTRSCAN");

    const XID *found = opening->scan.xids.items;
    int given = 0;
    while (given < count && opening->scan_position < opening->scan.xids.count)
        xids[given++] = found[opening->scan_position++];
    opening->scanning = (flags & TMENDRSCAN) == 0;
    return given;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the standard's signature. */
int export_complete(int *handle, int *result, int rmid, long flags)
{
    (void)handle, (void)result, (void)rmid, (void)flags;
    return refuse(XAER_PROTO, "no asynchronous call is in progress");
}

/* The monitor's own, which a library cannot be linked against. */
static bool register_with_monitor(int rmid)
{
    int (*enter)(int, XID *, long) = NULL;
    int (*leave)(int, long) = NULL;
    *(void **)&enter = dlsym(RTLD_DEFAULT, "ax_reg");
    *(void **)&leave = dlsym(RTLD_DEFAULT, "ax_unreg");
    XID xid = {.formatID = -1};
    int answer = enter == NULL || leave == NULL ? TMER_TMERR : enter(rmid, &xid, TMNOFLAGS);
    if (answer < TM_OK)
        return traced("ax_reg", rmid, NULL, refuse(XAER_PROTO, "the monitor has no ax_reg, or refused it")) ==
               XA_OK;
    /* Outside a transaction each statement commits by itself, so there is no local work to keep open. */
    if (xid.formatID == -1)
        return leave(rmid, TMNOFLAGS) == TM_OK;
    long flags = answer == TM_RESUME ? TMRESUME : TMJOIN;
    return traced("ax_reg", rmid, &xid,
                  call_switch(RM_START, &xid, rmid, answer == TM_OK ? TMNOFLAGS : flags)) == XA_OK;
}

void *export_handle(int rmid)
{
    struct opening *opening = pool_opening(rmid);
    if (opening == NULL || (opening->registers && !opening->associated && !register_with_monitor(rmid)))
        return NULL;
    /* Outside a branch, it must not be a connection that another, unfinished branch is on. */
    if (connect_current(opening) == XAER_INVAL)
        return NULL;
    const struct member *current = opening->current;
    return current == NULL ? NULL : rm_handle(current->rm);
}
