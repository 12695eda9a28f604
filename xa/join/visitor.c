#include "xa/join/visitor.h"

#include "xa/join/branch.h"
#include "xa/join/owner.h"
#include "xa/join/proxy.h"
#include "xa/xid.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xxhash.h>

struct visitor {
    const struct join_driver *driver;
    struct buffer url;
    uint64_t server; /* Its identity, as last seen. */
    struct proxy proxy;
    bool is_withheld;
    struct join_session direct; /* For the calls that no owner answers. */
    XID xid;
    struct turn turn; /* In that branch. Its channel is -1 while there is none. */
    int vote_channel; /* To the owner of the branch that it has just prepared, or -1. */
    XID voted;
};

enum reach { OWNER_ANSWERED, OWNER_ABSENT, OWNER_HUNG_UP, OWNER_SILENT };

/* Some monitors give every resource the same XID, so each branch's name starts with its server's. */
static size_t name_server(char name[JOIN_NAME_SIZE], uint64_t server)
{
    return (size_t)snprintf(name, JOIN_NAME_SIZE, "@troth/%u/%016" PRIx64 "/", geteuid(), server);
}

static void name_branch(char name[JOIN_NAME_SIZE], const struct visitor *visitor, const XID *xid)
{
    char text[XID_TEXT_SIZE];
    xid_to_text(xid, text);
    XXH128_hash_t hash = XXH3_128bits(text, strlen(text));
    size_t length = name_server(name, visitor->server);
    (void)snprintf(name + length, JOIN_NAME_SIZE - length, "%016" PRIx64 "%016" PRIx64, (uint64_t)hash.high64,
                   (uint64_t)hash.low64);
}

static void drop_turn(struct turn *turn)
{
    channel_close(&turn->channel);
    channel_close(&turn->socket);
}

static void stop_withholding(struct visitor *visitor)
{
    if (visitor->is_withheld && visitor->driver->driver->restore(visitor->proxy.conn) != XA_OK)
        proxy_disconnect(&visitor->proxy);
    visitor->is_withheld = false;
}

static bool connect_handle(struct visitor *visitor, struct fault *fault)
{
    if (visitor_is_working(visitor))
        return true;
    stop_withholding(visitor);
    if (!proxy_connect(&visitor->proxy, fault))
        return false;
    visitor->server = rm_server(visitor->proxy.local.rm);
    return true;
}

/* A call that waits for nothing but the disk is not left long with an owner that may be frozen. */
static int64_t patience_for(const struct rm_call *call)
{
    bool may_wait = call->verb == RM_START ? (call->flags & TMNOWAIT) == 0
                                           : call->verb == RM_PREPARE || call->flags == TMONEPHASE;
    return may_wait ? JOIN_CALL_MS : JOIN_PATIENCE_MS;
}

/* The thread that prepares a branch usually commits it next, and then need not connect again. */
static int connect_to_owner(struct visitor *visitor, const XID *xid)
{
    char name[JOIN_NAME_SIZE];
    int kept = visitor->vote_channel;
    visitor->vote_channel = -1;
    if (kept >= 0 && xid_equal(xid, &visitor->voted) && !channel_wait(kept, POLLRDHUP, 0))
        return kept;
    channel_close(&kept);
    name_branch(name, visitor, xid);
    return channel_connect(name);
}

/* If the owner grants a turn, the visitor has it afterwards. */
static enum reach ask_owner(struct visitor *visitor, const struct rm_call *call, struct message *reply)
{
    struct turn turn = {.channel = connect_to_owner(visitor, call->xid), .socket = -1};
    if (turn.channel < 0)
        return errno == ECONNREFUSED || errno == EACCES ? OWNER_ABSENT : OWNER_SILENT;
    *reply = (struct message){.verb = call->verb, .flags = call->flags, .visitor = visitor->proxy.id};
    enum receipt receipt = channel_ask(turn.channel, reply, &turn.socket, os_now_ms() + patience_for(call));
    if (receipt == RECEIVED && call->verb == RM_START && reply->code == XA_OK) {
        turn.state = reply->state;
        visitor->turn = turn;
    } else if (receipt == RECEIVED && call->verb == RM_PREPARE && reply->code == XA_OK) {
        visitor->vote_channel = turn.channel;
        visitor->voted = *call->xid;
    } else {
        drop_turn(&turn);
    }
    return receipt == RECEIVED ? OWNER_ANSWERED : receipt == HUNG_UP ? OWNER_HUNG_UP : OWNER_SILENT;
}

/* Say why a branch that needs its owner has none here. A prepared one's vote may never have been given. */
static int explain_absence(struct visitor *visitor, const struct rm_call *call, struct fault *fault)
{
    int code = session_call(&visitor->direct, RM_PREPARE, call->xid, TMNOFLAGS, fault);
    if (code == XAER_PROTO)
        return fault_refuse(fault, XAER_RMERR,
                            "the branch belongs to another host or user, or its process has just ended; run "
                            "all the processes that share a resource on one host, as one user");
    if (code == XA_OK)
        return fault_refuse(fault, call->verb == RM_PREPARE ? XAER_RMERR : XAER_PROTO,
                            "the branch is already prepared, and its process has let go of it");
    if (code == XAER_NOTA)
        return fault_refuse(
            fault, XAER_NOTA,
            "there is no such branch; if it was begun, it has been rolled back, as it is when "
            "the process that began it ends");
    return code;
}

static int ask_server(struct visitor *visitor, const struct rm_call *call, struct fault *fault)
{
    bool finishes = call->verb == RM_ROLLBACK || (call->verb == RM_COMMIT && call->flags == TMNOFLAGS);
    if (!finishes && call->verb != RM_FORGET)
        return explain_absence(visitor, call, fault);
    if (finishes)
        visitor->driver->evict(rm_conn(visitor->direct.rm), call->xid, os_now_ms() + JOIN_CALL_MS);
    return session_call(&visitor->direct, call->verb, call->xid, TMNOFLAGS, fault);
}

static int route(struct visitor *visitor, const struct rm_call *call, struct fault *fault)
{
    struct message reply;
    enum reach reach = ask_owner(visitor, call, &reply);
    /* After a failover, the other processes may already know the server by a new identity. */
    if (reach == OWNER_ABSENT) {
        if (!session_connect(&visitor->direct, fault))
            return XAER_RMFAIL;
        uint64_t known = visitor->server;
        visitor->server = rm_server(visitor->direct.rm);
        reach = visitor->server == known ? OWNER_ABSENT : ask_owner(visitor, call, &reply);
    }
    bool was_cut = reach == OWNER_ANSWERED && reply.was_cut && call->verb == RM_ROLLBACK;
    if (reach == OWNER_ANSWERED && !was_cut) {
        if (reply.code != XA_OK)
            *fault = reply.fault;
        return reply.code;
    }
    if (reach != OWNER_ABSENT && call->flags == TMONEPHASE)
        return fault_refuse(fault, XAER_RMFAIL,
                            "the branch's process did not answer, so whether it committed is not known");
    if (reach == OWNER_SILENT && call->verb != RM_COMMIT && call->verb != RM_ROLLBACK)
        return fault_refuse(fault, XAER_RMERR,
                            "the branch's process did not answer in time; it is frozen or waiting for the "
                            "server, or another thread has not ended its work on the branch");
    int code = session_connect(&visitor->direct, fault) ? ask_server(visitor, call, fault) : XAER_RMFAIL;
    return was_cut && code == XAER_NOTA ? XA_OK : code;
}

/* Report to the owner, and lead the handle back to its local session. */
static int end_turn(struct visitor *visitor, struct message *report, struct fault *fault)
{
    struct proxy *proxy = &visitor->proxy;
    struct fault unused;
    if (!channel_send(visitor->turn.channel, report, -1)) {
        report->end = VISIT_OUT_OF_STEP;
        if (report->code == XA_OK)
            report->code = fault_refuse(&report->fault, XA_RBCOMMFAIL,
                                        "the branch was rolled back, or the process that began it has ended");
    }
    if (report->end != VISIT_IN_STEP)
        shutdown(visitor->turn.socket, SHUT_RDWR);
    drop_turn(&visitor->turn);
    proxy_note_branch(proxy, "");
    if (report->end != VISIT_IN_STEP ||
        !visitor->driver->enter(proxy->conn, proxy->local_socket, &proxy->local.state, false,
                                os_now_ms() + JOIN_CALL_MS)) {
        proxy_disconnect(proxy);
        (void)connect_handle(visitor, &unused);
    }
    if (report->code != XA_OK)
        *fault = report->fault;
    return report->code;
}

static int end_visit(struct visitor *visitor, long flags, struct fault *fault)
{
    struct rm_conn *conn = visitor->proxy.conn;
    struct message report = {.verb = RM_END, .flags = flags, .state = visitor->turn.state};
    report.code = visitor->driver->check_visit(conn, &report.end);
    report.fault = conn->fault;
    if (report.end == VISIT_IN_STEP &&
        visitor->driver->leave(conn, &report.state, os_now_ms() + JOIN_CALL_MS) != XA_OK) {
        report.end = VISIT_OUT_OF_STEP;
        report.code = XA_RBCOMMFAIL;
        report.fault = conn->fault;
    }
    if (report.code == XA_OK && flags == TMFAIL)
        report.code = fault_refuse(&report.fault, XA_RBROLLBACK, "the branch was ended as failed");
    return end_turn(visitor, &report, fault);
}

static int leave_local_session(struct visitor *visitor, struct fault *fault)
{
    struct proxy *proxy = &visitor->proxy;
    if (!connect_handle(visitor, fault))
        return XAER_RMFAIL;
    int code = visitor->driver->check_idle(proxy->conn);
    if (code == XA_OK)
        code = visitor->driver->leave(proxy->conn, &proxy->local.state, os_now_ms() + JOIN_CALL_MS);
    if (code != XA_OK)
        *fault = proxy->conn->fault;
    return code;
}

static int start_visit(struct visitor *visitor, const struct rm_call *call, struct fault *fault)
{
    char name[JOIN_NAME_SIZE];
    struct proxy *proxy = &visitor->proxy;
    struct turn *turn = &visitor->turn;
    int code = leave_local_session(visitor, fault);
    if (code == XAER_RMFAIL &&
        proxy->conn->connected) /* Its idle session has only now turned out to be lost. */
        code = leave_local_session(visitor, fault);
    if (code != XA_OK)
        return code;
    name_branch(name, visitor, call->xid);
    struct branch_start start = {visitor->driver, visitor->url.data, proxy->id, call->xid, name};
    bool is_new = (call->flags & (TMJOIN | TMRESUME)) == 0;
    code = is_new ? owner_start_branch(&start, turn, fault) : route(visitor, call, fault);
    if (code != XA_OK)
        return code;
    visitor->xid = *call->xid;
    proxy_note_branch(proxy, name);
    if (visitor->driver->enter(proxy->conn, turn->socket, &turn->state, true, os_now_ms() + JOIN_CALL_MS))
        return XA_OK;
    struct message report = {.code = XA_RBOTHER, .fault = proxy->conn->fault, .end = VISIT_OUT_OF_STEP};
    return end_turn(visitor, &report, fault);
}

/* Drop the flags that change nothing here. False if the rest are not valid. */
static bool simplify_flags(struct rm_call *call)
{
    if (call->verb == RM_COMMIT)
        call->flags &= ~TMNOWAIT;
    if (call->verb == RM_END && call->flags == (TMSUSPEND | TMMIGRATE))
        call->flags = TMSUSPEND;
    long flags = call->verb == RM_START ? call->flags & ~TMNOWAIT : call->flags;
    if (call->verb == RM_END)
        return flags == TMSUCCESS || flags == TMFAIL || flags == TMSUSPEND;
    return flags == TMNOFLAGS || (call->verb == RM_START && (flags == TMJOIN || flags == TMRESUME)) ||
           (call->verb == RM_COMMIT && flags == TMONEPHASE);
}

int visitor_call(struct visitor *visitor, struct rm_call call, struct fault *fault)
{
    if (!simplify_flags(&call))
        return fault_refuse(fault, XAER_INVAL, "these flags are not valid for this call");
    bool is_working = visitor_is_working(visitor);
    bool ends_visit = is_working && call.verb == RM_END && xid_equal(call.xid, &visitor->xid);
    if (is_working && !ends_visit && (call.verb == RM_START || xid_equal(call.xid, &visitor->xid)))
        return fault_refuse(fault, XAER_PROTO,
                            "this thread is already working on a branch; call xa_end first");
    if (visitor->is_withheld)
        (void)connect_handle(visitor, fault);
    int code = ends_visit              ? end_visit(visitor, call.flags, fault)
               : call.verb == RM_START ? start_visit(visitor, &call, fault)
                                       : route(visitor, &call, fault);
    if (rm_call_loses_branch(&call, code) && !visitor_is_working(visitor)) {
        visitor->driver->driver->withhold(visitor->proxy.conn);
        visitor->is_withheld = true;
    }
    return code;
}

/* Only their owners know of these. One that is frozen is left for a later scan. */
static bool add_heuristics(uint64_t server, struct rm_scan *scan)
{
    char prefix[JOIN_NAME_SIZE];
    struct array names = {0};
    (void)name_server(prefix, server);
    bool added = channel_list(prefix, HEURISTIC_SUFFIX, &names);
    for (size_t i = 0; added && i < names.count; i++) {
        struct message reply = {.kind = REQUEST_XID};
        int channel = channel_connect((const char *)names.items + i * JOIN_NAME_SIZE);
        if (channel >= 0 && channel_ask(channel, &reply, NULL, os_now_ms() + JOIN_PATIENCE_MS) == RECEIVED &&
            !rm_scan_has(scan, &reply.xid))
            added = rm_scan_add(scan, &reply.xid);
        channel_close(&channel);
    }
    array_release(&names);
    return added;
}

int visitor_scan(struct visitor *visitor, struct rm_scan *scan, struct fault *fault)
{
    int code = XAER_RMFAIL;
    for (int left = 2; left > 0 && code == XAER_RMFAIL && session_connect(&visitor->direct, fault); left--) {
        code = rm_scan(visitor->direct.rm, scan, os_now_ms() + JOIN_CALL_MS);
        if (code != XA_OK)
            *fault = *rm_fault(visitor->direct.rm);
    }
    if (code == XA_OK && !add_heuristics(rm_server(visitor->direct.rm), scan))
        return fault_refuse(fault, XAER_RMERR, "out of memory");
    return code;
}

bool visitor_is_working(const struct visitor *visitor)
{
    return visitor->turn.channel >= 0;
}

/* A broken connection is not replaced here: the application may be in a local transaction on it. */
bool visitor_lend(struct visitor *visitor, struct fault *fault)
{
    return visitor->is_withheld || visitor->proxy.conn->connected || connect_handle(visitor, fault);
}

void *visitor_handle(struct visitor *visitor)
{
    return visitor->driver->driver->handle(visitor->proxy.conn);
}

struct visitor *visitor_open(const struct join_driver *driver, const char *url, struct visitor *closed,
                             struct fault *fault)
{
    if (closed != NULL && closed->driver == driver && strcmp(closed->url.data, url) == 0)
        return closed;
    visitor_destroy(closed);
    struct visitor *visitor = calloc(1, sizeof *visitor);
    if (visitor == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    visitor->driver = driver;
    visitor->turn.channel = visitor->turn.socket = visitor->vote_channel = -1;
    buffer_add_text(&visitor->url, url);
    if (proxy_create(&visitor->proxy, driver, url, fault) &&
        session_create(&visitor->direct, driver, url, RM_DETACHED, fault) &&
        (!visitor->url.failed || fault_no_memory(fault)))
        return visitor;
    visitor_destroy(visitor);
    return NULL;
}

/* It stays withheld if it was, since a monitor may reopen in the middle of the service that lost its branch.
 */
void visitor_close(struct visitor *visitor)
{
    if (visitor->is_withheld)
        (void)visitor->driver->driver->restore(visitor->proxy.conn);
    proxy_disconnect(&visitor->proxy);
    drop_turn(&visitor->turn); /* Its owner then rolls the branch back, since that work is incomplete. */
    channel_close(&visitor->vote_channel);
    owner_dismiss_all(visitor->proxy.id);
    rm_close(visitor->direct.rm);
}

void visitor_destroy(struct visitor *visitor)
{
    if (visitor == NULL)
        return;
    proxy_destroy(&visitor->proxy);
    rm_destroy(visitor->direct.rm);
    buffer_release(&visitor->url);
    free(visitor);
}
