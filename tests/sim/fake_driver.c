/* fake_driver.c - the driver, and the loader, for URLs that are just a fake server's number. */
#include "tests/sim/fake_map.h"
#include "tests/sim/fake_server.h"
#include "tm/base/txid.h"
#include "tm/resource/loader.h"

#include <stdlib.h>
#include <string.h>

struct fake_conn {
    struct rm_conn base;
    unsigned server;
    struct fake_session *session;
    int64_t deadline_ms;
    struct rm_work *work;
    bool withheld;
    bool write_failed;
};

static struct fake_conn *own(struct rm_conn *conn)
{
    return (struct fake_conn *)conn;
}

static int fail(struct rm_conn *conn, int code)
{
    conn->fault.kind = FAULT_TRANSIENT;
    conn->fault.text[0] = code == XA_OK ? '\0' : '!';
    conn->fault.text[1] = '\0';
    return code;
}

static bool init(struct rm_conn *conn, const struct rm_target *target, struct fault *fault)
{
    (void)fault;
    own(conn)->server = (unsigned)(target->url[0] - '0');
    return true;
}

static void cut(struct rm_conn *conn)
{
    if (own(conn)->session != NULL)
        session_hang_up(own(conn)->session, false);
}

static void disconnect(struct rm_conn *conn)
{
    cut(conn);
    own(conn)->session = NULL;
    conn->connected = false;
}

static bool connect(struct rm_conn *conn, struct rm_fence fence, int64_t timeout_ms)
{
    (void)timeout_ms;
    if (sim_one_in(4))
        os_sleep_ms(sim_below(10));
    own(conn)->session = server_connect(own(conn)->server, fence);
    if (own(conn)->withheld)
        sim_violate("a withheld connection was used");
    conn->connected = own(conn)->session != NULL;
    conn->server = own(conn)->server + 1;
    fail(conn, conn->connected ? XA_OK : XAER_RMFAIL);
    return conn->connected;
}

static bool is_broken(struct rm_conn *conn)
{
    return own(conn)->session != NULL && own(conn)->session->client_gone;
}

static int check(struct rm_conn *conn)
{
    return fail(conn, own(conn)->write_failed ? XA_RBCOMMFAIL : XA_OK);
}

/* The first of the application's statements, or the one that a registry drafted. */
static struct rm_statement *statement_in(const struct rm_work *work, bool drafted)
{
    if (work == NULL)
        return NULL;
    ARRAY_EACH (struct rm_statement *const, statement, &work->statements) {
        if ((strncmp((*statement)->sql, DRAFT_SQL, strlen(DRAFT_SQL)) == 0) == drafted)
            return *statement;
    }
    return NULL;
}

static int draft_of(const struct rm_request *request)
{
    const struct rm_statement *drafted = statement_in(request->work, true);
    return drafted == NULL ? NO_DRAFT : (int)strtol(drafted->sql + strlen(DRAFT_SQL), NULL, 10);
}

/* A batch may be run again under a new id, so its transfer is known only from the XID. */
static int transfer_of(const struct rm_request *request)
{
    struct gtrid gtrid;
    char id[TROTH_ID_SIZE];
    if (statement_in(request->work, false) == NULL || request->mode.read_only)
        return NO_TRANSFER;
    gtrid_from_xid(&gtrid, request->xid);
    txid_to_text(gtrid.txid, id);
    unsigned transfer = oracle_transfer(id);
    oracle_wrote(transfer);
    ARRAY_EACH (struct rm_statement *const, statement, &request->work->statements) {
        if (strncmp((*statement)->sql, MEMBER_SQL, strlen(MEMBER_SQL)) == 0)
            oracle_member_ran((unsigned)strtoul((*statement)->sql + strlen(MEMBER_SQL), NULL, 10), transfer);
    }
    return (int)transfer;
}

static void send(struct rm_conn *conn, const struct rm_request *request)
{
    sim_point("before a send");
    sim_trace("sends step %d to server %u", (int)request->step, own(conn)->server);
    own(conn)->deadline_ms = request->deadline_ms;
    own(conn)->write_failed = false;
    own(conn)->work = request->work;
    session_send(own(conn)->session, request, transfer_of(request), draft_of(request));
    sim_point("after a send");
}

static void report_rows(const struct fake_session *session, struct rm_work *work)
{
    struct rm_statement *written = statement_in(work, false);
    struct rm_statement *drafted = statement_in(work, true);
    ARRAY_EACH (struct rm_statement *const, statement, &work->statements)
        (*statement)->row_count = session->transfer == NO_TRANSFER ? 1 : session->row_count;
    if (drafted != NULL)
        drafted->row_count = session->drafted_count;
    work->failed = session->drafted_count < 0 ? drafted : written;
}

static int collect(struct rm_conn *conn)
{
    struct fake_session *session = own(conn)->session;
    while (!session->answered && !session->client_gone && os_now_ms() < own(conn)->deadline_ms)
        fiber_wait(session, own(conn)->deadline_ms);
    sim_point("before reading a reply");
    bool lost = !session->answered || (session->client_gone && sim_one_in(2));
    if (own(conn)->work != NULL)
        report_rows(session, own(conn)->work);
    return fail(conn, lost ? XAER_RMFAIL : session->answer);
}

static bool can_ask(struct rm_conn *conn, int64_t deadline_ms)
{
    const struct fake_session *session = own(conn)->session;
    sim_point("before a query");
    if (session->black_holed)
        fiber_wait(NULL, deadline_ms);
    return session->alive && !session->client_gone && !session->black_holed;
}

/* The answer may be stale by the time that it is read. */
static int answer_slowly(struct rm_conn *conn, int code)
{
    if (sim_one_in(8))
        os_sleep_ms(sim_below(40));
    return fail(conn, code);
}

static int scan(struct rm_conn *conn, struct rm_scan *found, int64_t deadline_ms)
{
    int code = can_ask(conn, deadline_ms) ? server_scan(own(conn)->server, found) : XAER_RMFAIL;
    sim_trace("scans server %u: %d, %zu branches", own(conn)->server, code, found->xids.count);
    return answer_slowly(conn, code);
}

static int fence(struct rm_conn *conn, struct rm_fence wanted, bool end_them, int64_t deadline_ms)
{
    int code = can_ask(conn, deadline_ms) ? server_fence(own(conn)->session, wanted, end_them) : XAER_RMFAIL;
    sim_trace("fences on server %u: %d", own(conn)->server, code);
    return answer_slowly(conn, code);
}

static int flush(struct rm_conn *conn, enum rm_flush scope, int64_t deadline_ms)
{
    int code = can_ask(conn, deadline_ms) ? server_flush(own(conn)->server, scope) : XAER_RMFAIL;
    sim_trace("flushes server %u: %d", own(conn)->server, code);
    return answer_slowly(conn, code);
}

static void *handle(struct rm_conn *conn)
{
    return conn;
}

static void withhold(struct rm_conn *conn)
{
    own(conn)->withheld = true;
}

static int restore(struct rm_conn *conn)
{
    own(conn)->withheld = false;
    return XA_OK;
}

const struct rm_driver fake_driver = {
    .abi = RM_DRIVER_ABI,
    .kind = "fake",
    .conn_size = sizeof(struct fake_conn),
    .init = init,
    .release = cut,
    .connect = connect,
    .disconnect = disconnect,
    .cut = cut,
    .is_broken = is_broken,
    .check = check,
    .send = send,
    .collect = collect,
    .scan = scan,
    .fence = fence,
    .flush = flush,
    .handle = handle,
    .withhold = withhold,
    .restore = restore,
};

void fake_write(void *handle_of_conn, unsigned transfer)
{
    struct fake_conn *conn = handle_of_conn;
    if (conn != NULL && conn->session != NULL && !conn->withheld)
        conn->write_failed = !session_write(conn->session, transfer);
}

const struct rm_driver *loader_driver(const char *url, struct fault *fault)
{
    (void)url, (void)fault;
    return &fake_driver;
}

const struct rm_driver *loader_vendor(const char *location, const struct xa_switch_t **xa_switch,
                                      struct fault *fault)
{
    (void)location, (void)xa_switch;
    fault_set(fault, FAULT_PERMANENT, "the simulator has no vendors");
    return NULL;
}
