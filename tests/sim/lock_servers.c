#include "tests/sim/lock_servers.h"

#include <inttypes.h>
#include <stdlib.h>

/* Server 0 shows a prepared holder by its XID, as PostgreSQL does. Server 1 is read as seldom as InnoDB. */
enum { POSTGRESQL = 0, INNODB = 1, READING_PERIOD_MS = 140, POSTING_LEAD_MS = 20 };
enum { LEAST_SHOWN_MS = 10, SHORT_PAUSE_MS = 20 };
enum { MOST_SESSIONS = 512, MOST_OWN_POSTS = 8, BREAK_MS = 500, NO_ROW = -1 };

struct lock_session {
    struct client *client;
    size_t post_count;
    struct rm_fence fence;
    XID xid;
    struct rm_post posts[MOST_OWN_POSTS];
    unsigned server;
    struct rm_activity activity;
    int wanted_row;
    int deferred_row;
    bool is_gone;
    bool is_prepared;
    bool has_failed;
};

struct lock_conn {
    struct rm_conn base;
    unsigned server;
    struct lock_session *session;
    enum rm_step step;
    int64_t reading_due_until_ms;
};

struct cycle_counts cycle_counts;
static struct lock_session sessions[MOST_SESSIONS];
static size_t session_count;
static struct lock_session *holders[SERVER_COUNT][ROW_COUNT];
static unsigned hiding;

#define SESSION_EACH(each, on)                                                                 \
    for (struct lock_session * (each) = sessions; (each) < sessions + session_count; (each)++) \
        if ((each)->server == (on) && !(each)->is_gone)

void lock_servers_reset(unsigned hiding_servers)
{
    session_count = 0;
    hiding = hiding_servers;
    for (unsigned i = 0; i < SERVER_COUNT * ROW_COUNT; i++)
        holders[i / ROW_COUNT][i % ROW_COUNT] = NULL;
}

static uint64_t number_of(const struct lock_session *session)
{
    return (uint64_t)(session - sessions) + 1;
}

static void travel(void)
{
    os_sleep_ms(sim_below(3));
}

/* ---- The true cycles. ---- */

static struct lock_session *blocker_of(const struct lock_session *waiter)
{
    return holders[waiter->server][waiter->wanted_row];
}

static bool is_in_cycle(const struct client *client)
{
    const struct client *each = client;
    for (size_t i = 0; i < session_count && each->waiting != NULL; i++) {
        if ((each = blocker_of(each->waiting)->client) == client)
            return true;
    }
    return false;
}

static void mark_cycle(struct client *client, int64_t since_ms)
{
    for (; client->in_cycle_since_ms != since_ms; client = blocker_of(client->waiting)->client)
        client->in_cycle_since_ms = since_ms;
}

/*
 * Returns false if the cycle is left to its server. That is so if it never crosses between branches, or if
 * the server hides its waits and it crosses only once, which looks like any slow statement.
 */
static bool note_cycle(struct client *client)
{
    unsigned crossing_count = 0;
    bool has_stranger = false;
    bool has_prepared = false;
    bool has_one_server = true;
    const struct client *each = client;
    do {
        const struct lock_session *holder = blocker_of(each->waiting);
        each = holder->client;
        crossing_count += each->waiting != holder;
        has_stranger |= each->txn == NULL;
        has_prepared |= holder->is_prepared;
        has_one_server &= holder->server == client->waiting->server;
    } while (each != client);
    if (crossing_count == 0 || (crossing_count == 1 && (hiding & BIT(client->waiting->server)) != 0))
        return false;
    sim_trace("closes a cycle");
    mark_cycle(client, os_now_ms());
    cycle_counts.all++;
    cycle_counts.through_strangers += has_stranger;
    cycle_counts.through_prepared += has_prepared;
    cycle_counts.on_one_server += has_one_server;
    cycle_counts.with_hidden_waits += hiding != 0;
    return true;
}

static void end_wait(struct lock_session *session)
{
    struct client *client = session->client;
    if (client->in_cycle_since_ms != 0 && os_now_ms() - client->in_cycle_since_ms > BREAK_MS)
        sim_violate("a cycle lasted %" PRId64 " ms", os_now_ms() - client->in_cycle_since_ms);
    mark_cycle(client, 0);
    client->waiting = NULL;
    session->wanted_row = NO_ROW;
    fiber_wake(session);
}

/* The first victim breaks its cycle, so a second one is in none. */
static void judge_victim(struct client *client)
{
    const struct txn *txn = client->txn;
    if (!txn->victim.is_chosen || txn->phase > TXN_PREPARING)
        sim_violate("an interruption reached a later transaction, or one that is ending");
    if (hiding == 0 && client->in_cycle_since_ms == 0 && client->victim_sequence != txn->entry.txid.sequence)
        sim_violate("a victim was in no cycle: %s", txn->victim.cause.text);
    client->victim_sequence = txn->entry.txid.sequence;
}

/* ---- Row locks. ---- */

struct lock_session *lock_connect(unsigned server)
{
    if (session_count == MOST_SESSIONS)
        abort();
    sessions[session_count] =
        (struct lock_session){.server = server, .wanted_row = NO_ROW, .deferred_row = NO_ROW};
    return &sessions[session_count++];
}

static void fail_statement(struct lock_session *session)
{
    session->has_failed = true;
    if (session->wanted_row != NO_ROW)
        end_wait(session);
}

static void ask_for(struct lock_session *session, unsigned row)
{
    struct lock_session **holder = &holders[session->server][row];
    sim_trace("session %" PRIu64 " asks for row %u on server %u, held by %" PRIu64, number_of(session), row,
              session->server, *holder == NULL ? 0 : number_of(*holder));
    session->activity.is_busy = true;
    session->activity.progress++;
    /* The MySQL driver notes a statement as it is sent, and the PostgreSQL one at its result. */
    session->activity.has_worked |= session->server != POSTGRESQL;
    if (*holder == NULL || *holder == session) {
        *holder = session;
        return;
    }
    session->wanted_row = (int)row;
    session->client->waiting = session;
    if (is_in_cycle(session->client) && !note_cycle(session->client))
        fail_statement(session);
}

static bool await_row(struct lock_session *session)
{
    int64_t since_ms = os_now_ms();
    while (session->wanted_row != NO_ROW)
        fiber_wait(session, NO_DEADLINE);
    cycle_counts.long_waits += hiding == 0 && os_now_ms() - since_ms > BREAK_MS;
    travel();
    session->activity.is_busy = false;
    session->activity.has_worked = true;
    return !session->has_failed;
}

bool lock_take(struct lock_session *session, struct client *client, unsigned row)
{
    session->client = client;
    ask_for(session, row);
    return await_row(session);
}

void lock_take_at_prepare(struct lock_session *session, struct client *client, unsigned row)
{
    session->client = client;
    session->deferred_row = (int)row;
    session->activity.has_worked = true;
}

void lock_prepare(struct lock_session *session)
{
    session->is_prepared = true;
}

static void pass_on(unsigned server, unsigned row)
{
    struct lock_session *next = NULL;
    unsigned waiter_count = 0;
    SESSION_EACH(each, server)
    {
        if (each->wanted_row == (int)row && sim_below(++waiter_count) == 0)
            next = each;
    }
    if (next != NULL)
        end_wait(next);
    holders[server][row] = next;
}

void lock_release_all(struct lock_session *session)
{
    sim_trace("session %" PRIu64 " lets go", number_of(session));
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        if (holders[session->server][row] == session)
            pass_on(session->server, row);
    }
    session->is_prepared = session->has_failed = session->activity.has_worked = false;
    session->deferred_row = NO_ROW;
}

/* ---- The driver. ---- */

static struct lock_conn *own(struct rm_conn *conn)
{
    return (struct lock_conn *)conn;
}

static bool init(struct rm_conn *conn, const struct rm_target *target, struct fault *fault)
{
    (void)fault;
    own(conn)->server = (unsigned)(target->url[0] - '0');
    return true;
}

static bool connect(struct rm_conn *conn, struct rm_fence fence, int64_t timeout_ms)
{
    (void)timeout_ms;
    os_sleep_ms(sim_below(10));
    own(conn)->session = lock_connect(own(conn)->server);
    own(conn)->session->fence = fence;
    conn->server = own(conn)->server + SERVER_COUNT + 2;
    return conn->connected = true;
}

static void cut(struct rm_conn *conn)
{
    struct lock_session *session = own(conn)->session;
    if (session == NULL)
        return;
    if (session->wanted_row != NO_ROW)
        sim_violate("a wait lasted until its transaction's timeout");
    fail_statement(session);
    session->is_gone = true;
}

static void disconnect(struct rm_conn *conn)
{
    cut(conn);
    if (own(conn)->session != NULL)
        lock_release_all(own(conn)->session);
    own(conn)->session = NULL;
    conn->connected = false;
}

static int check(struct rm_conn *conn)
{
    conn->fault = (struct fault){0};
    if (!own(conn)->session->has_failed)
        return XA_OK;
    fault_set(&conn->fault, FAULT_CONFLICT, "a statement failed");
    return XA_RBROLLBACK;
}

static void send(struct rm_conn *conn, const struct rm_request *request)
{
    struct lock_session *session = own(conn)->session;
    own(conn)->step = request->step;
    session->xid = *request->xid;
    if (request->step == STEP_PREPARE && session->deferred_row != NO_ROW)
        ask_for(session, (unsigned)session->deferred_row);
    else if (request->step == STEP_PREPARE)
        lock_prepare(session);
}

static int collect(struct rm_conn *conn)
{
    struct lock_session *session = own(conn)->session;
    int code = XA_OK;
    if (session->activity.is_busy && await_row(session))
        lock_prepare(session);
    travel();
    if (own(conn)->step == STEP_PREPARE)
        code = check(conn);
    if (code != XA_OK || (own(conn)->step != STEP_BEGIN && own(conn)->step != STEP_PREPARE))
        lock_release_all(session);
    return code;
}

static int scan(struct rm_conn *conn, struct rm_scan *found, int64_t deadline_ms)
{
    (void)conn, (void)found, (void)deadline_ms;
    return XA_OK;
}

static void *handle(struct rm_conn *conn)
{
    return own(conn)->session;
}

static struct rm_activity activity(struct rm_conn *conn)
{
    return own(conn)->session->activity;
}

static struct lock_session *find_session(unsigned server, struct rm_fence fence)
{
    SESSION_EACH(each, server)
    {
        if (each->fence.owner == fence.owner && each->fence.connection == fence.connection)
            return each;
    }
    return NULL;
}

static void post_all(struct lock_session *scout, const struct array *posts)
{
    ARRAY_EACH (const struct rm_post, post, posts) {
        const struct lock_session *branch =
            find_session(scout->server, (struct rm_fence){post->owner, post->connection});
        if (branch == NULL)
            continue;
        if (scout->post_count == MOST_OWN_POSTS)
            abort();
        scout->posts[scout->post_count] = *post;
        scout->posts[scout->post_count++].session = number_of(branch);
    }
}

static void list_waits(unsigned server, struct rm_waits *waits)
{
    SESSION_EACH(each, server)
    {
        const struct lock_session *holder = each->wanted_row == NO_ROW ? NULL : blocker_of(each);
        struct rm_wait wait = {.waiter = number_of(each)};
        bool is_hidden = (hiding & BIT(server)) != 0;
        if (is_hidden ? !each->activity.is_busy : holder == NULL)
            continue;
        if (!is_hidden && holder->is_prepared && server == POSTGRESQL) {
            (void)array_append(&waits->prepared, &holder->xid, sizeof holder->xid);
            wait.prepared = waits->prepared.count;
        } else if (!is_hidden) {
            wait.holder = number_of(holder);
        }
        (void)array_append(&waits->waits, &wait, sizeof wait);
    }
}

static int read_waits(struct rm_conn *conn, const struct array *posts, int64_t pause_ms,
                      struct rm_waits *waits, int64_t deadline_ms)
{
    struct lock_session *scout = own(conn)->session;
    bool is_periodic = scout->server == INNODB && (hiding & BIT(INNODB)) == 0;
    (void)deadline_ms;
    travel();
    if (scout->is_gone)
        return XAER_RMFAIL;
    if (is_periodic && os_now_ms() >= own(conn)->reading_due_until_ms) {
        os_sleep_ms(GREATER(READING_PERIOD_MS - os_now_ms() % READING_PERIOD_MS - POSTING_LEAD_MS, 0));
        own(conn)->reading_due_until_ms = os_now_ms() + POSTING_LEAD_MS;
        return RM_NOT_DUE;
    }
    own(conn)->reading_due_until_ms = 0;
    post_all(scout, posts);
    os_sleep_ms(is_periodic ? READING_PERIOD_MS - os_now_ms() % READING_PERIOD_MS : pause_ms);
    list_waits(scout->server, waits);
    if (is_periodic)
        os_sleep_ms(GREATER((pause_ms - SHORT_PAUSE_MS) / 2, 1));
    SESSION_EACH(each, scout->server)
    {
        for (size_t i = 0; i < each->post_count; i++)
            (void)array_append(&waits->posts, &each->posts[i], sizeof each->posts[i]);
    }
    sim_trace("reads %zu waits and %zu posts on server %u", waits->waits.count, waits->posts.count,
              scout->server);
    if (is_periodic)
        os_sleep_ms(LEAST_SHOWN_MS);
    scout->post_count = 0;
    travel();
    return XA_OK;
}

static int interrupt(struct rm_conn *conn, struct rm_fence fence, int64_t deadline_ms)
{
    (void)deadline_ms;
    travel();
    struct lock_session *session = find_session(own(conn)->server, fence);
    sim_trace("interrupts session %" PRIu64, number_of(session));
    judge_victim(session->client);
    if (session->wanted_row != NO_ROW)
        fail_statement(session);
    travel();
    return XA_OK;
}

const struct rm_driver lock_driver = {
    .abi = RM_DRIVER_ABI,
    .kind = "locks",
    .cannot_run_work = true,
    .conn_size = sizeof(struct lock_conn),
    .init = init,
    .release = disconnect,
    .connect = connect,
    .disconnect = disconnect,
    .cut = cut,
    .check = check,
    .send = send,
    .collect = collect,
    .scan = scan,
    .activity = activity,
    .read_waits = read_waits,
    .interrupt = interrupt,
    .handle = handle,
};
