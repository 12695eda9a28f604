/* export.c - the entries of an exported switch: their arguments, their codes, and their trace. */
#include "xa/export.h"

#include "xa/base/unwind.h"
#include "xa/embed.h"
#include "xa/route.h"
#include "xa/trace.h"
#include "xa/url.h"
#include "xa/xid.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local struct fault last_fault;
static _Thread_local bool an_open_has_failed;

const char *export_error(void)
{
    return last_fault.text;
}

bool export_endurox_joins(void)
{
    const char *flags = getenv("NDRX_XA_FLAGS");
    return flags == NULL || strstr(flags, "NOJOIN") == NULL;
}

static int traced(const char *call, int rmid, const XID *xid, int code)
{
    HOLD_CANCELLATION;
    if (code != XA_OK)
        trace_call(call, rmid, xid, code, last_fault.text);
    return code;
}

static int check_flags(long flags, long allowed)
{
    if ((flags & TMASYNC) != 0)
        return fault_refuse(&last_fault, XAER_ASYNC, "asynchronous calls are not supported");
    return (flags & ~allowed) == 0
               ? XA_OK
               : fault_refuse(&last_fault, XAER_INVAL, "these flags are not valid for this call");
}

static int refuse_unopened(void)
{
    return fault_refuse(&last_fault, XAER_PROTO, "this thread has not called xa_open for this rmid");
}

static int connect_opening(struct opening *opening)
{
    embed_detach(opening);
    int code = route_connect(opening, &last_fault);
    if (code == XA_OK && !embed_enter(opening, &last_fault))
        code = XAER_RMERR;
    if (code == XA_OK)
        embed_attach(opening);
    return code;
}

static void close_opening(struct opening *opening)
{
    embed_close(opening);
    pool_close(opening);
}

static bool add_visitor(struct opening *opening, const struct join_driver *joins)
{
    if (joins != NULL)
        opening->visitor =
            visitor_open(joins, opening->url.data, pool_take_closed_visitor(opening->rmid), &last_fault);
    return joins == NULL || opening->visitor != NULL;
}

static int open_rmid(const struct rm_driver *driver, const struct join_driver *joins, enum export_style style,
                     const char *open_string, int rmid, long flags)
{
    int code = check_flags(flags, TMNOFLAGS);
    if (code != XA_OK)
        return code;
    struct opening *opening = pool_opening(rmid);
    if (opening != NULL)
        return connect_opening(opening);

    struct opening given = {.rmid = rmid,
                            .driver = driver,
                            .sharing = style == EXPORT_PLAIN ? RM_ATTACHED : RM_DETACHED,
                            .registers = style == EXPORT_DYNAMIC};
    if (url_from_open_string(&given.url, open_string == NULL ? "" : open_string, &last_fault) &&
        (opening = pool_open(&given)) == NULL)
        fault_no_memory(&last_fault);
    if (opening == NULL) {
        buffer_release(&given.url);
        return XAER_RMERR;
    }
    if (!pool_read_parameters(opening, &last_fault))
        code = XAER_INVAL;
    else
        code = embed_open(opening, &last_fault) && add_visitor(opening, joins) ? connect_opening(opening)
                                                                               : XAER_RMERR;
    if (code != XA_OK)
        close_opening(opening);
    return code;
}

int export_open(const struct rm_driver *driver, const struct join_driver *joins, enum export_style style,
                const char *open_string, int rmid, long flags)
{
    HOLD_CANCELLATION;
    int code = open_rmid(driver, joins, style, open_string, rmid, flags);
    an_open_has_failed |= code != XA_OK;
    return traced("xa_open", rmid, NULL, code);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the standard's signature. */
int export_close(char *close_string, int rmid, long flags)
{
    HOLD_CANCELLATION;
    (void)close_string;
    int code = check_flags(flags, TMNOFLAGS);
    struct opening *opening = pool_opening(rmid);
    if (code != XA_OK || opening == NULL)
        return code;
    if (opening->working != NULL || (opening->visitor != NULL && visitor_is_working(opening->visitor)))
        return traced("xa_close", rmid, NULL,
                      fault_refuse(&last_fault, XAER_PROTO,
                                   "this thread is still working on a branch; call xa_end first"));
    close_opening(opening);
    return XA_OK;
}

static int call_switch(enum rm_verb verb, const XID *xid, int rmid, long flags)
{
    HOLD_CANCELLATION;
    struct opening *opening = pool_opening(rmid);
    if ((flags & TMASYNC) != 0)
        return check_flags(flags, TMNOFLAGS);
    /* A monitor that could not reopen must try again later, and some take XAER_PROTO for "finished". */
    if (opening == NULL && an_open_has_failed && (verb == RM_COMMIT || verb == RM_ROLLBACK))
        return fault_refuse(&last_fault, XAER_RMFAIL,
                            "this rmid is not open on this thread, where an xa_open has failed");
    if (opening == NULL)
        return refuse_unopened();
    if (!xid_is_valid(xid))
        return fault_refuse(&last_fault, XAER_INVAL,
                            "the XID is null, or its format or lengths are out of range");
    if (verb == RM_START && (flags & TMRESUME) == 0 && !embed_enter(opening, &last_fault))
        return XAER_RMFAIL;
    embed_detach(opening);
    int code = route_call(opening, (struct rm_call){.verb = verb, .xid = xid, .flags = flags}, &last_fault);
    embed_attach(opening);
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
    if (code == XA_RDONLY)
        return code;
    return traced("xa_prepare", rmid, xid, xa_is_heuristic(code) ? XAER_RMERR : code);
}

int export_commit(XID *xid, int rmid, long flags)
{
    int code = call_switch(RM_COMMIT, xid, rmid, flags);
    if ((flags & TMONEPHASE) != 0 && code == XA_RETRY)
        code = XAER_RMFAIL;
    /* Some monitors take XAER_NOTA for success. XA_RB* could be untrue too, since others repeat the call. */
    if ((flags & TMONEPHASE) != 0 && code == XAER_NOTA)
        code = fault_refuse(&last_fault, XA_HEURHAZ,
                            "there is no such branch here, so this call committed nothing; if an earlier "
                            "xa_commit went unanswered, look at its data");
    return traced("xa_commit", rmid, xid, code);
}

int export_forget(XID *xid, int rmid, long flags)
{
    return call_switch(RM_FORGET, xid, rmid, flags);
}

static int recover(XID *xids, long count, int rmid, long flags)
{
    HOLD_CANCELLATION;
    struct opening *opening = pool_opening(rmid);
    if (opening == NULL)
        return refuse_unopened();
    if ((flags & ~(TMSTARTRSCAN | TMENDRSCAN)) != 0 || count < 0 || (xids == NULL && count > 0))
        return fault_refuse(&last_fault, XAER_INVAL,
                            "xa_recover needs room for `count` XIDs, and takes only the two scan flags");
    if ((flags & TMSTARTRSCAN) != 0) {
        int code = route_scan(opening, &last_fault);
        opening->scanning = code == XA_OK;
        opening->scan_position = 0;
        if (code != XA_OK)
            return code;
    }
    if (!opening->scanning)
        return fault_refuse(&last_fault, XAER_INVAL, "no scan is open; pass TMSTARTRSCAN");

    const XID *found = opening->scan.xids.items;
    int given = 0;
    while (given < count && opening->scan_position < opening->scan.xids.count)
        xids[given++] = found[opening->scan_position++];
    opening->scanning = (flags & TMENDRSCAN) == 0;
    return given;
}

int export_recover(XID *xids, long count, int rmid, long flags)
{
    int result = recover(xids, count, rmid, flags);
    return result < 0 ? traced("xa_recover", rmid, NULL, result) : result;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the standard's signature. */
int export_complete(int *handle, int *result, int rmid, long flags)
{
    (void)handle, (void)result, (void)rmid, (void)flags;
    return fault_refuse(&last_fault, XAER_PROTO, "no asynchronous call is in progress");
}

/* ax_reg and ax_unreg are looked up at run time, because the monitor's program defines them. */
static bool register_with_monitor(int rmid)
{
    int (*enter)(int, XID *, long) = NULL;
    int (*leave)(int, long) = NULL;
    *(void **)&enter = dlsym(RTLD_DEFAULT, "ax_reg");
    *(void **)&leave = dlsym(RTLD_DEFAULT, "ax_unreg");
    XID xid = {.formatID = -1};
    int answer = enter == NULL || leave == NULL ? TMER_TMERR : enter(rmid, &xid, TMNOFLAGS);
    if (answer < TM_OK)
        return traced("ax_reg", rmid, NULL,
                      fault_refuse(&last_fault, XAER_PROTO, "the monitor has no ax_reg, or refused it")) ==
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
    HOLD_CANCELLATION;
    struct opening *opening = rmid == ONLY_RMID ? pool_only_opening() : pool_opening(rmid);
    if (opening == NULL ||
        (opening->registers && opening->working == NULL && !register_with_monitor(opening->rmid)))
        return NULL;
    if (opening->working != NULL)
        return rm_handle(opening->working->rm);
    if (opening->has_lost_branch)
        return NULL;
    if (opening->visitor != NULL) {
        (void)route_connect(opening, &last_fault);
        return visitor_handle(opening->visitor);
    }
    /* Outside a branch, it must not be a connection that another, unfinished branch is on. */
    return route_connect(opening, &last_fault) == XAER_INVAL ? NULL : rm_handle(opening->current->rm);
}
