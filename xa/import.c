#include "xa/import.h"

#include "xa/base/os.h"
#include "xa/xid.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { MOST_RMIDS = 255, SCAN_CHUNK = 64, MOST_SCANNED = 1000000 };

struct vendor_conn {
    struct rm_conn base;
    struct rm_vendor vendor;
    char open_string[MAXINFOSIZE];
    char close_string[MAXINFOSIZE];
    int rmid;
    const struct use *opened_in; /* Stands for the thread. */
    struct rm_request request;
    XID xid;
    bool associated; /* The resource expects an xa_end. */
    bool joined;     /* It knows of the branch. */
};

/* XA's state belongs to a thread and an rmid. */
static _Thread_local struct use {
    unsigned open_count;
    struct vendor_conn *awaited; /* Its branch is open to dynamic registration. */
    bool working_locally;
    bool failed; /* XAER_RMFAIL has closed it. */
} uses[MOST_RMIDS + 1];

/* A resource keeps its rmid for the life of the process, whichever manager opens it. */
static int rmid_of(uint64_t key)
{
    static _Atomic uint64_t keys[MOST_RMIDS + 1];
    for (int rmid = 1; rmid <= MOST_RMIDS; rmid++) {
        uint64_t known = 0;
        if (atomic_compare_exchange_strong(&keys[rmid], &known, key) || known == key)
            return rmid;
    }
    return 0;
}

static struct vendor_conn *own(struct rm_conn *conn)
{
    return (struct vendor_conn *)conn;
}

static int answer(struct vendor_conn *conn, const char *call, int code)
{
    enum fault_kind kind = code == XAER_RMFAIL || code == XA_RETRY ? FAULT_TRANSIENT : FAULT_PERMANENT;
    if (code != XA_OK)
        fault_set(&conn->base.fault, code == XA_RBDEADLOCK || code == XA_RBTRANSIENT ? FAULT_CONFLICT : kind,
                  "%s of the switch \"%.*s\" returned %s", call, RMNAMESZ, conn->vendor.xa_switch->name,
                  xa_code_name(code));
    return code;
}

static struct rm_conn *create(const struct rm_target *target, struct fault *fault)
{
    struct vendor_conn *conn = calloc(1, sizeof *conn);
    if (conn == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    const struct rm_vendor *vendor = &target->vendor;
    conn->vendor = *vendor;
    uint64_t kind = XXH3_64bits(vendor->xa_switch->name, strnlen(vendor->xa_switch->name, RMNAMESZ));
    conn->base.server = XXH3_64bits_withSeed(vendor->open_string, strlen(vendor->open_string), kind);
    conn->rmid = rmid_of(XXH3_64bits_withSeed(vendor->name, strlen(vendor->name), conn->base.server) | 1);
    if (conn->rmid != 0)
        return &conn->base;
    free(conn);
    fault_set(fault, FAULT_PERMANENT, "a process can use at most %d vendors' resources", MOST_RMIDS);
    return NULL;
}

/* A session may move to another thread between transactions, and each thread must open for itself. */
static int open_here(struct vendor_conn *conn)
{
    struct use *use = &uses[conn->rmid];
    if (conn->opened_in == use)
        return XA_OK;
    /* A switch may write to its strings. */
    (void)snprintf(conn->open_string, sizeof conn->open_string, "%s", conn->vendor.open_string);
    int code = use->open_count > 0 && !use->failed
                   ? XA_OK
                   : conn->vendor.xa_switch->xa_open_entry(conn->open_string, conn->rmid, TMNOFLAGS);
    if (code == XA_OK) {
        use->open_count++;
        use->failed = false;
        conn->opened_in = use;
    }
    return answer(conn, "xa_open", code);
}

static bool connect(struct rm_conn *base, struct rm_fence fence, int64_t timeout_ms)
{
    (void)fence, (void)timeout_ms;
    int code = open_here(own(base));
    base->connected = code == XA_OK;
    base->fault.kind = code == XAER_INVAL ? FAULT_PERMANENT : FAULT_TRANSIENT;
    return base->connected;
}

static void disconnect(struct rm_conn *base)
{
    struct vendor_conn *conn = own(base);
    struct use *use = &uses[conn->rmid];
    (void)snprintf(conn->close_string, sizeof conn->close_string, "%s", conn->vendor.close_string);
    if (conn->opened_in == use && --use->open_count == 0)
        (void)conn->vendor.xa_switch->xa_close_entry(conn->close_string, conn->rmid, TMNOFLAGS);
    if (use->awaited == conn)
        use->awaited = NULL;
    conn->opened_in = NULL;
    base->connected = false;
}

static void destroy(struct rm_conn *base)
{
    disconnect(base);
    free(base);
}

/* Each call gets its own copy of the XID, since some switches match on its padding. */
static int call(struct vendor_conn *conn, const char *name, int (*entry)(XID *, int, long), long flags)
{
    XID xid = conn->xid;
    int code = entry(&xid, conn->rmid, flags);
    uses[conn->rmid].failed |= code == XAER_RMFAIL;
    return answer(conn, name, code);
}

static int begin(struct vendor_conn *conn)
{
    const struct xa_switch_t *entries = conn->vendor.xa_switch;
    struct use *use = &uses[conn->rmid];
    conn->associated = conn->joined = false;
    if ((entries->flags & TMREGISTER) != 0 && use->working_locally) {
        fault_set(&conn->base.fault, FAULT_PERMANENT,
                  "work outside the transaction is still open; finish it first");
        return XAER_OUTSIDE;
    }
    if ((entries->flags & TMREGISTER) != 0) {
        use->awaited = conn;
        return XA_OK;
    }
    int code = call(conn, "xa_start", entries->xa_start_entry, TMNOFLAGS);
    conn->associated = conn->joined = code == XA_OK;
    if (xa_is_rollback(code))
        (void)entries->xa_rollback_entry(&conn->xid, conn->rmid, TMNOFLAGS);
    return code;
}

static int end(struct vendor_conn *conn)
{
    bool was_associated = conn->associated;
    uses[conn->rmid].awaited = NULL;
    conn->associated = false;
    return was_associated ? call(conn, "xa_end", conn->vendor.xa_switch->xa_end_entry, TMSUCCESS) : XA_OK;
}

/* Roll back after `cause`, which stays the explanation unless the rollback has a worse one. */
static int undo(struct vendor_conn *conn, int cause)
{
    struct fault explanation = conn->base.fault;
    int code = call(conn, "xa_rollback", conn->vendor.xa_switch->xa_rollback_entry, TMNOFLAGS);
    if (xa_is_heuristic(code) || code == XAER_RMFAIL)
        return code;
    conn->base.fault = explanation;
    return xa_is_rollback(cause) ? cause : XA_RBOTHER;
}

static int end_branch(struct vendor_conn *conn)
{
    const struct xa_switch_t *entries = conn->vendor.xa_switch;
    enum rm_step step = conn->request.step;
    int code = end(conn);
    if (!conn->joined)
        return step == STEP_PREPARE ? XA_RDONLY : XA_OK;
    if (code == XAER_RMFAIL)
        return XA_RBCOMMFAIL;
    if (code != XA_OK)
        return undo(conn, code);
    if (step == STEP_ABORT)
        return call(conn, "xa_rollback", entries->xa_rollback_entry, TMNOFLAGS);
    if (step == STEP_COMMIT_ONE_PHASE)
        return call(conn, "xa_commit", entries->xa_commit_entry, TMONEPHASE);
    code = call(conn, "xa_prepare", entries->xa_prepare_entry, TMNOFLAGS);
    return code < 0 && code != XAER_RMFAIL && code != XAER_NOTA ? undo(conn, code) : code;
}

static int take_step(struct vendor_conn *conn)
{
    const struct xa_switch_t *entries = conn->vendor.xa_switch;
    switch (conn->request.step) {
    case STEP_BEGIN:
        return begin(conn);
    case STEP_COMMIT:
    case STEP_COMMIT_OTHER:
        return call(conn, "xa_commit", entries->xa_commit_entry, TMNOFLAGS);
    case STEP_ROLLBACK:
    case STEP_ROLLBACK_OTHER:
        return call(conn, "xa_rollback", entries->xa_rollback_entry, TMNOFLAGS);
    case STEP_FORGET:
        return call(conn, "xa_forget", entries->xa_forget_entry, TMNOFLAGS);
    default:
        return end_branch(conn);
    }
}

/* The call is made at collect, by when the other resources' steps are on their way. */
static void send(struct rm_conn *base, const struct rm_request *request)
{
    const XID *xid = request->xid;
    own(base)->request = *request;
    xid_set(&own(base)->xid, xid->formatID, xid->data, (size_t)xid->gtrid_length,
            xid->data + xid->gtrid_length, (size_t)xid->bqual_length);
}

static int collect(struct rm_conn *base)
{
    struct vendor_conn *conn = own(base);
    int code = open_here(conn) == XA_OK ? take_step(conn) : XAER_RMFAIL;
    if (uses[conn->rmid].failed)
        disconnect(base);
    return code;
}

static bool add_scanned(struct rm_scan *found, const XID *xid)
{
    if (xid_is_valid(xid))
        return rm_scan_add(found, xid);
    XID *malformed = array_push(&found->malformed, sizeof *malformed);
    if (malformed != NULL)
        *malformed = *xid;
    return malformed != NULL;
}

static int scan(struct rm_conn *base, struct rm_scan *found, int64_t deadline_ms)
{
    struct vendor_conn *conn = own(base);
    XID chunk[SCAN_CHUNK];
    int count = open_here(conn) == XA_OK ? SCAN_CHUNK : XAER_RMFAIL;
    (void)deadline_ms;
    for (int scanned = 0; count == SCAN_CHUNK; scanned += count) {
        memset(chunk, 0, sizeof chunk);
        count = conn->vendor.xa_switch->xa_recover_entry(chunk, SCAN_CHUNK, conn->rmid,
                                                         scanned == 0 ? TMSTARTRSCAN : TMNOFLAGS);
        for (int i = 0; i < count; i++) {
            if (count > SCAN_CHUNK || scanned > MOST_SCANNED || !add_scanned(found, &chunk[i]))
                count = XAER_RMERR;
        }
    }
    if (count >= 0)
        (void)conn->vendor.xa_switch->xa_recover_entry(chunk, 0, conn->rmid, TMENDRSCAN);
    uses[conn->rmid].failed |= count == XAER_RMFAIL;
    return answer(conn, "xa_recover", LESSER(count, XA_OK));
}

static int nothing_to_say(struct rm_conn *base)
{
    base->fault.text[0] = '\0';
    return XA_OK;
}

static void nothing_to_do(struct rm_conn *base)
{
    (void)base;
}

static bool never_broken(struct rm_conn *base)
{
    (void)base;
    return false;
}

static int no_fence(struct rm_conn *base, struct rm_fence fence, bool end_them, int64_t deadline_ms)
{
    (void)base, (void)fence, (void)end_them, (void)deadline_ms;
    return XA_OK;
}

static void *no_handle(struct rm_conn *base)
{
    (void)base;
    return NULL;
}

const struct rm_driver import_driver = {
    .abi = RM_DRIVER_ABI,
    .kind = "vendor's",
    .create = create,
    .destroy = destroy,
    .connect = connect,
    .disconnect = disconnect,
    .cut = nothing_to_do,
    .is_broken = never_broken,
    .check = nothing_to_say,
    .send = send,
    .collect = collect,
    .scan = scan,
    .fence = no_fence,
    .handle = no_handle,
    .withhold = nothing_to_do,
    .restore = nothing_to_say,
};

__attribute__((visibility("default"))) int ax_reg(int rmid, XID *xid, long flags)
{
    if (rmid < 1 || rmid > MOST_RMIDS || xid == NULL || flags != TMNOFLAGS)
        return TMER_INVAL;
    struct use *use = &uses[rmid];
    if (use->open_count == 0 || use->working_locally || (use->awaited != NULL && use->awaited->joined))
        return TMER_PROTO;
    *xid = use->awaited == NULL ? (XID){.formatID = -1} : use->awaited->xid;
    if (use->awaited != NULL)
        use->awaited->associated = use->awaited->joined = true;
    use->working_locally = use->awaited == NULL;
    return TM_OK;
}

__attribute__((visibility("default"))) int ax_unreg(int rmid, long flags)
{
    if (rmid < 1 || rmid > MOST_RMIDS || flags != TMNOFLAGS)
        return TMER_INVAL;
    bool was_working_locally = uses[rmid].working_locally;
    uses[rmid].working_locally = false;
    return was_working_locally ? TM_OK : TMER_PROTO;
}

/* A forked child has opened nothing. */
static void forget_uses(void)
{
    memset(uses, 0, sizeof uses);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_uses);
}
