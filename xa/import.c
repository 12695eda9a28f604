#include "xa/import.h"

#include "xa/control.h"
#include "xa/xid.h"

#include <regex.h>
#include <string.h>
#include <xxhash.h>

enum { SCAN_CHUNK = 64, MOST_SCANNED = 100000 };

struct vendor_conn {
    struct rm_conn base;
    struct rm_vendor vendor;
    int rmid;
    uint64_t thread; /* The thread whose `user_count` includes this connection, or 0. */
    enum rm_step step;
    XID xid;
};

static struct vendor_conn *own(struct rm_conn *conn)
{
    return (struct vendor_conn *)conn;
}

static int answer(struct vendor_conn *conn, const char *call, int code)
{
    enum fault_kind kind = code == XAER_RMFAIL || code == XA_RETRY ? FAULT_TRANSIENT : FAULT_PERMANENT;
    if (code == XAER_RMFAIL)
        control_of(conn->rmid)->is_open = false;
    if (code != XA_OK)
        fault_set(&conn->base.fault, code == XA_RBDEADLOCK || code == XA_RBTRANSIENT ? FAULT_CONFLICT : kind,
                  "%s of the switch \"%.*s\" returned %s", call, RMNAMESZ, conn->vendor.xa_switch->name,
                  xa_code_name(code));
    return code;
}

/* These say which answers TX takes for less than fatal. Every entry may answer XA_OK or XAER_RMERR. */
static bool is_usual(int code)
{
    return code == XA_OK || code == XAER_RMERR;
}

static bool is_usual_at_start(int code)
{
    return is_usual(code) || code == XA_RETRY || code == XAER_DUPID || code == XAER_OUTSIDE;
}

static bool is_usual_at_end(int code)
{
    return is_usual(code) || code == XAER_NOTA || xa_is_rollback(code);
}

static bool is_usual_outcome(int code)
{
    return is_usual_at_end(code) || xa_is_heuristic(code);
}

static int note_fatal_unless(struct vendor_conn *conn, int code, bool is_survivable)
{
    if (!is_survivable)
        control_note_failure(FAILURE_IN_USE, FAILURE_FATAL, &conn->base.fault);
    return code;
}

/* The ways in which open strings give a password. */
static const char password_forms[] = "(pw|pwd|pass|passwd|password|secret) *= *[^,;+& ]*"
                                     "|Acc=P/[^+@]*"
                                     "|(^| )-P[^ ]+"
                                     "|://[^:/@]*:[^@]*@";

/*
 * Decision stores keep this hash, so it must never change. If it covered the password, whoever reads the
 * store could guess that from it.
 */
static bool identify(const struct rm_vendor *vendor, uint64_t *server)
{
    regex_t forms;
    regmatch_t found;
    if (regcomp(&forms, password_forms, REG_EXTENDED | REG_ICASE) != 0)
        return false;
    const char *rest = vendor->open_string;
    int code;
    *server = XXH3_64bits(vendor->xa_switch->name, strnlen(vendor->xa_switch->name, RMNAMESZ));
    for (; (code = regexec(&forms, rest, 1, &found, 0)) == 0; rest += found.rm_eo)
        *server = XXH3_64bits_withSeed(rest, (size_t)found.rm_so, *server);
    *server = XXH3_64bits_withSeed(rest, strlen(rest), *server);
    regfree(&forms);
    return code == REG_NOMATCH;
}

static bool init(struct rm_conn *base, const struct rm_target *target, struct fault *fault)
{
    const struct rm_vendor *vendor = &target->vendor;
    struct vendor_conn *conn = own(base);
    if (!identify(vendor, &base->server))
        return fault_no_memory(fault);
    conn->vendor = *vendor;
    uint64_t login = XXH3_64bits_withSeed(vendor->open_string, strlen(vendor->open_string), base->server);
    conn->rmid = control_rmid(XXH3_64bits_withSeed(vendor->name, strlen(vendor->name), login));
    return conn->rmid != 0 ||
           fault_set(fault, FAULT_PERMANENT, "a process can use at most %d vendors' resources", MOST_RMIDS);
}

/* A session may move to another thread between transactions, and each thread must open for itself. */
static bool open_here(struct vendor_conn *conn)
{
    int code = answer(conn, "xa_open", control_open(&conn->vendor, conn->rmid));
    if (code != XA_OK) {
        fault_set(&conn->base.fault,
                  is_usual(code) || code == XAER_RMFAIL ? FAULT_TRANSIENT : FAULT_PERMANENT,
                  "%s; check that the resource is running, and its `open` string", conn->base.fault.text);
        (void)note_fatal_unless(conn, code, is_usual(code));
        return false;
    }
    struct control *control = control_of(conn->rmid);
    control->user_count += conn->thread != control->thread;
    conn->thread = control->thread;
    return true;
}

static bool connect(struct rm_conn *base, struct rm_fence fence, int64_t timeout_ms)
{
    (void)fence, (void)timeout_ms;
    base->connected = open_here(own(base));
    return base->connected;
}

/* The connection's fault is kept, since it may say why the resource is being closed. */
static void close_here(struct vendor_conn *conn)
{
    struct fault cause = conn->base.fault;
    int code = answer(conn, "xa_close", control_close(&conn->vendor, conn->rmid));
    if (code != XA_OK)
        control_note_failure(FAILURE_IN_CLOSING, is_usual(code) ? FAILURE_TRANSIENT : FAILURE_FATAL,
                             &conn->base.fault);
    conn->base.fault = cause;
}

static void disconnect(struct rm_conn *base)
{
    struct vendor_conn *conn = own(base);
    struct control *control = control_of(conn->rmid);
    if (conn->thread == control->thread && --control->user_count == 0)
        close_here(conn);
    conn->thread = 0;
    base->connected = false;
}

/* Each call gets its own copy of the XID, since some switches match on its padding. */
static int call(struct vendor_conn *conn, const char *name, int (*entry)(XID *, int, long), long flags)
{
    XID xid = conn->xid;
    return answer(conn, name, entry(&xid, conn->rmid, flags));
}

static int commit(struct vendor_conn *conn, long flags)
{
    int code = call(conn, "xa_commit", conn->vendor.xa_switch->xa_commit_entry, flags);
    bool has_vanished = code == XAER_NOTA && flags != TMONEPHASE;
    return note_fatal_unless(conn, code, (is_usual_outcome(code) && !has_vanished) || code == XA_RETRY);
}

static int roll_back(struct vendor_conn *conn)
{
    int code = call(conn, "xa_rollback", conn->vendor.xa_switch->xa_rollback_entry, TMNOFLAGS);
    return note_fatal_unless(conn, code, is_usual_outcome(code));
}

/* Roll back after a failure, which stays the explanation unless the rollback has a worse one. */
static int undo(struct vendor_conn *conn)
{
    struct fault explanation = conn->base.fault;
    int code = roll_back(conn);
    if (!xa_is_heuristic(code))
        conn->base.fault = explanation;
    return code;
}

static int begin(struct vendor_conn *conn)
{
    const struct xa_switch_t *entries = conn->vendor.xa_switch;
    struct control *control = control_of(conn->rmid);
    bool registers_itself = (entries->flags & TMREGISTER) != 0;
    if (control->in_branch)
        return fault_refuse(
            &conn->base.fault, XAER_PROTO,
            "another session's transaction is open on this thread, and XA allows only one; end it first");
    if (control->working_locally)
        return fault_refuse(&conn->base.fault, XAER_OUTSIDE,
                            "work outside the transaction is still open; finish it first");
    int code = registers_itself ? XA_OK : call(conn, "xa_start", entries->xa_start_entry, TMNOFLAGS);
    if (xa_is_rollback(note_fatal_unless(conn, code, is_usual_at_start(code))))
        (void)undo(conn);
    control->xid = conn->xid;
    control->in_branch = code == XA_OK;
    control->associated = code == XA_OK && !registers_itself;
    return code;
}

static int prepare(struct vendor_conn *conn)
{
    int code = call(conn, "xa_prepare", conn->vendor.xa_switch->xa_prepare_entry, TMNOFLAGS);
    (void)note_fatal_unless(conn, code, is_usual_outcome(code) || code == XA_RDONLY);
    if (code == XA_OK || code == XA_RDONLY || code == XAER_RMFAIL || code == XAER_NOTA ||
        xa_is_rollback(code) || xa_is_heuristic(code))
        return code;
    code = undo(conn);
    if (code == XA_OK || code == XAER_NOTA || xa_is_rollback(code))
        return XA_RBOTHER;
    return xa_is_heuristic(code) ? code : XAER_RMFAIL; /* It may be prepared, so recovery must look. */
}

static int commit_one_phase(struct vendor_conn *conn)
{
    int code = commit(conn, TMONEPHASE);
    /* A refused call leaves the branch as it was, holding locks where no scan will find it. */
    bool refused = code == XAER_PROTO || code == XAER_INVAL || code == XA_RETRY;
    return refused && undo(conn) == XA_OK ? XA_RBOTHER : code;
}

/* Nothing was prepared, so the branch can never commit, whether or not the resource hears of that. */
static int abandon(struct vendor_conn *conn, int cause)
{
    if (cause == XAER_RMFAIL)
        return XA_RBCOMMFAIL;
    int code = undo(conn);
    if (xa_is_heuristic(code))
        return code;
    return xa_is_rollback(cause) ? cause : XA_RBOTHER;
}

static int end_branch(struct vendor_conn *conn)
{
    struct control *control = control_of(conn->rmid);
    bool was_associated = control->associated;
    control->in_branch = control->associated = false;
    if (!was_associated)
        return conn->step == STEP_PREPARE ? XA_RDONLY : XA_OK;
    int code = control->is_open ? call(conn, "xa_end", conn->vendor.xa_switch->xa_end_entry, TMSUCCESS)
                                : fault_refuse(&conn->base.fault, XAER_RMFAIL,
                                               "the resource failed during the transaction");
    if (code != XA_OK)
        return abandon(conn, note_fatal_unless(conn, code, is_usual_at_end(code)));
    if (conn->step == STEP_ABORT)
        return roll_back(conn);
    return conn->step == STEP_PREPARE ? prepare(conn) : commit_one_phase(conn);
}

static int finish_prepared(struct vendor_conn *conn)
{
    bool commits = conn->step == STEP_COMMIT || conn->step == STEP_COMMIT_OTHER;
    int code = commits ? commit(conn, TMNOFLAGS) : roll_back(conn);
    if (code == XAER_PROTO || code == XAER_INVAL)
        fault_set(&conn->base.fault, FAULT_PERMANENT,
                  "%s; the branch is stuck, so %s with the resource's own tools", conn->base.fault.text,
                  commits ? "commit it" : "roll it back");
    return code;
}

static int take_step(struct vendor_conn *conn)
{
    const struct control *control = control_of(conn->rmid);
    enum rm_step step = conn->step;
    bool ends = step == STEP_PREPARE || step == STEP_COMMIT_ONE_PHASE || step == STEP_ABORT;
    if (ends && control->in_branch && xid_equal(&control->xid, &conn->xid))
        return end_branch(conn);
    if (ends)
        return fault_refuse(
            &conn->base.fault, XA_RBPROTO,
            "the transaction began on another thread, and what was done here on this one was outside "
            "it; keep each transaction on one thread");
    if (!open_here(conn))
        return XAER_RMFAIL;
    if (step == STEP_FORGET)
        return call(conn, "xa_forget", conn->vendor.xa_switch->xa_forget_entry, TMNOFLAGS);
    return step == STEP_BEGIN ? begin(conn) : finish_prepared(conn);
}

/* The switch blocks, so it is called in collect(), after the other resources' steps have been sent. */
static void send(struct rm_conn *base, const struct rm_request *request)
{
    const XID *xid = request->xid;
    own(base)->step = request->step;
    xid_set(&own(base)->xid, xid->formatID, xid->data, (size_t)xid->gtrid_length,
            xid->data + xid->gtrid_length, (size_t)xid->bqual_length);
}

static int collect(struct rm_conn *base)
{
    struct vendor_conn *conn = own(base);
    int code = take_step(conn);
    if (!control_of(conn->rmid)->is_open)
        disconnect(base);
    return code;
}

/* Returns how many entries it added, or an error. */
static int scan_chunk(struct vendor_conn *conn, struct rm_scan *found, long flags)
{
    XID chunk[SCAN_CHUNK] = {0};
    int count = conn->vendor.xa_switch->xa_recover_entry(chunk, SCAN_CHUNK, conn->rmid, flags);
    if (count < 0)
        return answer(conn, "xa_recover", count);
    if (count > SCAN_CHUNK || found->xids.count + found->malformed.count > MOST_SCANNED)
        return fault_refuse(&conn->base.fault, XAER_RMERR,
                            "the switch's xa_recover overran its array, or its list never ends");
    for (int i = 0; i < count; i++) {
        if (!array_append(xid_is_valid(&chunk[i]) ? &found->xids : &found->malformed, &chunk[i],
                          sizeof(XID))) {
            fault_no_memory(&conn->base.fault);
            return XAER_RMERR;
        }
    }
    return count;
}

static int scan(struct rm_conn *base, struct rm_scan *found, int64_t deadline_ms)
{
    struct vendor_conn *conn = own(base);
    (void)deadline_ms;
    if (!open_here(conn))
        return XAER_RMFAIL;
    int count = scan_chunk(conn, found, TMSTARTRSCAN);
    while (count == SCAN_CHUNK)
        count = scan_chunk(conn, found, TMNOFLAGS);
    if (count != XAER_RMFAIL)
        (void)conn->vendor.xa_switch->xa_recover_entry(&(XID){0}, 0, conn->rmid, TMENDRSCAN);
    return LESSER(count, XA_OK);
}

const struct rm_driver import_driver = {
    .abi = RM_DRIVER_ABI,
    .kind = "vendor's",
    .conn_size = sizeof(struct vendor_conn),
    .init = init,
    .release = disconnect,
    .connect = connect,
    .disconnect = disconnect,
    .send = send,
    .collect = collect,
    .scan = scan,
};
