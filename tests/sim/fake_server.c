#include "tests/sim/fake_server.h"

#include "tests/sim/fake_map.h"
#include "tm/base/txid.h"
#include "xa/xid.h"

#include <stdlib.h>

enum { POSTGRESQL = 0, MARIADB = 1, MOST_SESSIONS = 4096, MOST_BRANCHES = 1024, KEEPALIVE_MS = 4000 };

enum branch_state {
    BRANCH_ACTIVE,
    BRANCH_PREPARED,
    BRANCH_HIDDEN,    /* Acknowledged as finished, yet prepared again after a restart. */
    BRANCH_UNFLUSHED, /* Rolled back, yet prepared again after a crash. */
    BRANCH_FINISHED,
};

struct fake_branch {
    XID xid;
    int64_t fragile_until_ms; /* Detaching, or with its rollback not flushed. */
    unsigned server;
    enum branch_state state;
    int process;
    int transfer;
    int draft;
    bool foreign;
    bool attached;
    bool committed;
    bool in_backup;
    bool was_restored; /* Its transaction had ended, so if a failover brings it back, the history commits it
                          again. */
    bool hid_a_rollback;
    bool standby_lacks_prepare;
    bool standby_lacks_finish;
};

static struct {
    int64_t down_until_ms;
    uint64_t run;
} servers[SERVER_COUNT];
static struct fake_session sessions[MOST_SESSIONS];
static struct fake_branch branches[MOST_BRANCHES];
static size_t session_count, branch_count;
static struct fake_session *live[MOST_SESSIONS];
static size_t live_count;
static int64_t next_event_ms;
static int64_t stalled_until_ms;
static bool revived;

void servers_reset(void)
{
    session_count = branch_count = live_count = 0;
    next_event_ms = NO_DEADLINE;
    stalled_until_ms = 0;
    revived = false;
    for (unsigned i = 0; i < SERVER_COUNT; i++) {
        servers[i].down_until_ms = 0;
        servers[i].run = 1;
    }
}

static int64_t schedule(int64_t delay_ms)
{
    next_event_ms = LESSER(next_event_ms, os_now_ms() + delay_ms);
    return os_now_ms() + delay_ms;
}

static struct fake_branch *find_branch(unsigned server, const XID *xid, enum branch_state state)
{
    for (size_t i = branch_count; i-- > 0;) {
        if (branches[i].server == server && branches[i].state == state && xid_equal(&branches[i].xid, xid))
            return &branches[i];
    }
    return NULL;
}

static struct fake_branch *add_branch(unsigned server, const XID *xid)
{
    if (branch_count == MOST_BRANCHES)
        abort();
    branches[branch_count] =
        (struct fake_branch){.server = server, .xid = *xid, .transfer = NO_TRANSFER, .draft = NO_DRAFT};
    return &branches[branch_count++];
}

static void catch_up(void)
{
    stalled_until_ms = 0;
    for (size_t i = 0; i < branch_count; i++)
        branches[i].standby_lacks_prepare = branches[i].standby_lacks_finish = false;
}

static bool is_stalled(unsigned server)
{
    if (stalled_until_ms != 0 && os_now_ms() >= stalled_until_ms)
        catch_up();
    return server == POSTGRESQL && stalled_until_ms != 0;
}

/* The step has happened on the primary all the same. */
static int await_standby(unsigned server, bool *lacks)
{
    *lacks = is_stalled(server);
    sightings.cut_waits += *lacks;
    return *lacks ? XAER_RMFAIL : XA_OK;
}

static void finish(struct fake_branch *branch, bool commit)
{
    bool may_return = !commit && branch->server == MARIADB && branch->state == BRANCH_PREPARED;
    branch->state = may_return ? BRANCH_UNFLUSHED : BRANCH_FINISHED;
    branch->fragile_until_ms = os_now_ms() + 1000;
    branch->attached = false;
    branch->committed = commit;
    if (branch->draft != NO_DRAFT)
        draft_end(branch->draft, commit);
    if (branch->transfer != NO_TRANSFER)
        oracle_finished((unsigned)branch->transfer, commit ? WRITE_COMMITTED : WRITE_UNDONE);
}

static int finish_prepared(struct fake_session *session, bool commit, bool own)
{
    struct fake_branch *branch = find_branch(session->server, &session->xid, BRANCH_PREPARED);
    if (sim_one_in(64))
        return XA_RETRY;
    session->branch = NULL;
    if (branch == NULL)
        return XAER_NOTA;
    if (branch->attached && !own)
        return XA_RETRY;
    sightings.recovered += !own;
    if (!own && os_now_ms() < branch->fragile_until_ms) {
        sightings.false_oks++;
        branch->state = BRANCH_HIDDEN;
        branch->hid_a_rollback = !commit;
    } else {
        sightings.restored_commits += commit && branch->committed;
        finish(branch, commit);
    }
    return await_standby(session->server, &branch->standby_lacks_finish);
}

static int end_branch(struct fake_session *session)
{
    struct fake_branch *branch = session->branch;
    bool refuses = session->step != STEP_ABORT && sim_one_in(24);
    if (session->step == STEP_PREPARE && !refuses) {
        sightings.late_prepares += session->client_gone;
        branch->state = BRANCH_PREPARED;
        branch->attached = session->server == MARIADB;
        return await_standby(session->server, &branch->standby_lacks_prepare);
    }
    if (session->step == STEP_COMMIT_ONE_PHASE && session->server == POSTGRESQL)
        catch_up(); /* Losing such a commit would be the same as never receiving it. */
    session->branch = NULL;
    finish(branch, session->step == STEP_COMMIT_ONE_PHASE && !refuses);
    return refuses ? XA_RBINTEGRITY : XA_OK;
}

/* Like MySQL, it goes on to prepare behind a statement that failed. */
static int run_work(struct fake_session *session)
{
    bool fails = sim_one_in(32);
    session->row_count = !fails && !sim_one_in(32);
    if (session->row_count == 1)
        session->branch->transfer = session->transfer;
    if (session->step != STEP_PREPARE)
        return fails ? XAER_RMERR : XA_OK;
    int code = end_branch(session);
    return fails && code == XA_OK ? XAER_RMERR : code;
}

static int run_draft(struct fake_session *session)
{
    session->drafted_count = sim_one_in(32) ? -1 : draft_take_lease(session->draft);
    if (session->drafted_count == 1)
        session->branch->draft = session->draft;
    return session->drafted_count < 0 ? XAER_RMERR : XA_OK;
}

static int run_step(struct fake_session *session)
{
    if (session->begins) {
        if (session->server != POSTGRESQL &&
            find_branch(session->server, &session->xid, BRANCH_ACTIVE) != NULL)
            return XAER_DUPID; /* A start that was retried on a new connection. */
        session->branch = add_branch(session->server, &session->xid);
        session->branch->process = session->process;
    }
    if (session->transfer != NO_TRANSFER) {
        int code = run_work(session);
        if (code != XA_OK || session->draft == NO_DRAFT)
            return code;
    }
    if (session->draft != NO_DRAFT)
        return run_draft(session);
    switch (session->step) {
    case STEP_BEGIN:
    case STEP_WORK:
        return XA_OK;
    case STEP_PREPARE:
    case STEP_COMMIT_ONE_PHASE:
    case STEP_ABORT:
        return end_branch(session);
    case STEP_COMMIT:
    case STEP_ROLLBACK:
        return finish_prepared(session, session->step == STEP_COMMIT, true);
    case STEP_COMMIT_OTHER:
    case STEP_ROLLBACK_OTHER:
        return finish_prepared(session, session->step == STEP_COMMIT_OTHER, false);
    default:
        return XAER_NOTA;
    }
}

static void end_session(struct fake_session *session)
{
    struct fake_branch *branch = session->branch;
    if (branch != NULL && branch->state == BRANCH_ACTIVE) {
        finish(branch, false);
    } else if (branch != NULL && branch->attached) {
        branch->attached = false;
        branch->fragile_until_ms = os_now_ms() + (sim_one_in(2) ? 400 : 0);
    }
    session->alive = false;
    session->step = STEP_NONE;
    session->client_gone |= !session->black_holed;
    fiber_wake(session);
}

/* A session that is told to end first completes the statement that it is running. */
static int64_t advance_session(struct fake_session *session, int64_t now_ms)
{
    if (session->step != STEP_NONE && session->runs_at_ms <= now_ms) {
        session->answer = run_step(session);
        sim_trace("(server %u ran step %d of process %d: %d)", session->server, (int)session->step,
                  session->process, session->answer);
        session->step = STEP_NONE;
        session->answered = !session->black_holed;
        fiber_wake(session);
    }
    if (session->step != STEP_NONE)
        return session->runs_at_ms;
    if (session->ends_at_ms <= now_ms)
        end_session(session);
    return session->alive ? session->ends_at_ms : NO_DEADLINE;
}

int64_t servers_advance(int64_t now_ms)
{
    if (now_ms < next_event_ms)
        return next_event_ms;
    size_t kept = 0;
    next_event_ms = NO_DEADLINE;
    for (size_t i = 0; i < live_count; i++) {
        int64_t next_ms = live[i]->alive ? advance_session(live[i], now_ms) : NO_DEADLINE;
        next_event_ms = LESSER(next_event_ms, next_ms);
        if (live[i]->alive)
            live[kept++] = live[i];
    }
    live_count = kept;
    return next_event_ms;
}

bool server_is_down(unsigned server)
{
    return os_now_ms() < servers[server].down_until_ms;
}

struct fake_session *server_connect(unsigned server, struct rm_fence fence)
{
    if (server_is_down(server) || session_count == MOST_SESSIONS)
        return NULL;
    struct fake_session *session = &sessions[session_count++];
    *session =
        (struct fake_session){server, process_current(), fence, .alive = true, .ends_at_ms = NO_DEADLINE};
    return live[live_count++] = session;
}

static void end_within(struct fake_session *session, int64_t delay_ms)
{
    int64_t at_ms = schedule(delay_ms);
    session->ends_at_ms = LESSER(session->ends_at_ms, at_ms);
}

void session_hang_up(struct fake_session *session, bool silently)
{
    /* What was sent may be lost on the way, or be slow to run. */
    if (!session->client_gone && session->step != STEP_NONE && sim_one_in(2)) {
        session->runs_at_ms = schedule(sim_below(400));
        session->step = sim_one_in(3) ? STEP_NONE : session->step;
    }
    session->client_gone = true;
    end_within(session, silently || session->black_holed ? KEEPALIVE_MS : 0);
    fiber_wake(session);
}

void session_send(struct fake_session *session, const struct rm_request *request, int transfer, int draft)
{
    session->drafted_count = 0;
    session->answered = false;
    if (!session->alive || session->client_gone || (session->black_holed && sim_one_in(2)))
        return;
    session->step = request->step;
    session->xid = *request->xid;
    session->begins = request->begins;
    session->transfer = transfer;
    session->draft = draft;
    session->runs_at_ms = schedule(sim_one_in(64) ? sim_below(1500) : 1U + sim_one_in(2));
}

bool session_write(struct fake_session *session, unsigned transfer)
{
    if (!session->alive || session->client_gone || session->black_holed)
        return false;
    if (session->branch == NULL || session->branch->state != BRANCH_ACTIVE)
        sim_violate("a statement of transaction %s autocommitted", oracle_id(transfer));
    else
        session->branch->transfer = (int)transfer;
    return true;
}

void servers_release(int process, bool silently)
{
    for (size_t i = 0; i < live_count; i++) {
        if (live[i]->process == process && !live[i]->client_gone)
            session_hang_up(live[i], silently);
    }
}

void servers_black_hole(int process)
{
    unsigned server = sim_below(SERVER_COUNT);
    for (size_t i = 0; i < live_count; i++)
        live[i]->black_holed |= live[i]->process == process && live[i]->server == server;
}

void server_crash(unsigned server, int64_t down_ms)
{
    sim_trace("(server %u crashes)", server);
    registry_see_crash(server);
    for (size_t i = 0; i < live_count; i++) {
        if (live[i]->server == server && live[i]->alive)
            end_session(live[i]);
    }
    for (struct fake_branch *branch = branches; branch < branches + branch_count; branch++) {
        if (branch->server != server)
            continue;
        bool returns = branch->state == BRANCH_UNFLUSHED && os_now_ms() < branch->fragile_until_ms;
        sightings.returned_rollbacks += returns;
        revived |= branch->state == BRANCH_HIDDEN && branch->hid_a_rollback;
        if (returns || branch->state == BRANCH_HIDDEN)
            branch->state = BRANCH_PREPARED;
        branch->fragile_until_ms = 0;
    }
    servers[server].down_until_ms = os_now_ms() + down_ms;
    servers[server].run++;
}

static void prepare_again(struct fake_branch *branch)
{
    if (branch->state == BRANCH_FINISHED && branch->committed && branch->transfer != NO_TRANSFER)
        oracle_uncommit((unsigned)branch->transfer);
    branch->state = BRANCH_PREPARED;
    branch->fragile_until_ms = 0;
}

void standby_stall(int64_t duration_ms)
{
    (void)is_stalled(POSTGRESQL);
    stalled_until_ms = os_now_ms() + duration_ms + 1;
}

bool standby_lacks_a_commit(void)
{
    for (size_t i = 0; is_stalled(POSTGRESQL) && i < branch_count; i++) {
        if (branches[i].standby_lacks_finish && branches[i].committed && !branches[i].was_restored)
            return true;
    }
    return false;
}

void standby_promote(void)
{
    sim_trace("(the standby is promoted)");
    server_crash(POSTGRESQL, 0);
    for (struct fake_branch *branch = branches; is_stalled(POSTGRESQL) && branch < branches + branch_count;
         branch++) {
        sightings.lost_in_failover += branch->standby_lacks_finish;
        if (branch->standby_lacks_finish)
            prepare_again(branch);
        if (branch->standby_lacks_prepare)
            finish(branch, false);
        branch->in_backup &= !branch->standby_lacks_prepare;
    }
    catch_up();
}

void server_back_up(unsigned server)
{
    for (size_t i = 0; i < branch_count; i++)
        branches[i].in_backup = branches[i].server == server && branches[i].state == BRANCH_PREPARED;
}

void servers_restore_backup(void)
{
    for (struct fake_branch *branch = branches; branch < branches + branch_count; branch++) {
        if (!branch->in_backup || branch->state == BRANCH_PREPARED)
            continue;
        sim_trace("(a backup brings back a branch)");
        server_crash(branch->server, 0);
        prepare_again(branch);
        branch->standby_lacks_finish = false;
        revived = branch->was_restored = true;
    }
}

bool servers_revived_a_branch(void)
{
    return revived;
}

int server_flush(unsigned server, enum rm_flush scope)
{
    if (scope == RM_FLUSH_ALL && server == MARIADB && sim_one_in(2))
        return XA_RETRY;
    for (size_t i = 0; scope == RM_FLUSH_ALL && i < branch_count; i++) {
        if (branches[i].server == server && branches[i].state == BRANCH_UNFLUSHED)
            branches[i].state = BRANCH_FINISHED;
    }
    return is_stalled(server) ? XA_RETRY : XA_OK;
}

int server_scan(unsigned server, struct rm_scan *scan)
{
    scan->run = server == MARIADB ? servers[server].run : 0;
    for (size_t i = 0; i < branch_count; i++) {
        if (branches[i].server == server && branches[i].state == BRANCH_PREPARED &&
            !rm_scan_add(scan, &branches[i].xid))
            return XAER_RMERR;
    }
    return XA_OK;
}

int server_fence(const struct fake_session *asker, struct rm_fence fence, bool end_them)
{
    int code = XA_OK;
    for (size_t i = 0; i < live_count; i++) {
        struct fake_session *session = live[i];
        if (!session->alive || session == asker || session->server != asker->server ||
            session->fence.owner != fence.owner ||
            (fence.connection != 0 && session->fence.connection != fence.connection))
            continue;
        code = XA_RETRY;
        if (end_them)
            end_within(session, sim_below(10));
    }
    return code;
}

void server_end_owner(unsigned server, uint64_t owner)
{
    (void)server_fence(&(struct fake_session){.server = server}, (struct rm_fence){owner, 0}, true);
}

/* Another tool's, and another Troth application's. */
void servers_add_foreign_branches(void)
{
    XID xids[2];
    xid_set(&xids[0], 7, "other", 5, "tool", 4);
    gtrid_to_xid(&(struct gtrid){.application = name_hash("other"), .txid = {2, 1}}, "r1", &xids[1]);
    for (unsigned i = 0; i < 2; i++) {
        struct fake_branch *branch = add_branch(i, &xids[i]);
        branch->state = BRANCH_PREPARED;
        branch->foreign = true;
    }
}

static bool any_branch(bool foreign, enum branch_state state, bool in_state)
{
    for (size_t i = 0; i < branch_count; i++) {
        if (branches[i].foreign == foreign && (branches[i].state == state) == in_state)
            return true;
    }
    return false;
}

bool servers_keep_foreign_branches(void)
{
    return !any_branch(true, BRANCH_PREPARED, false);
}

bool servers_hold_locks_of_the_dead(void)
{
    for (size_t i = 0; i < branch_count; i++) {
        if (branches[i].state == BRANCH_PREPARED && !process_is_alive(branches[i].process))
            return true;
    }
    return false;
}

bool servers_hold_locks(void)
{
    for (size_t i = 0; i < live_count; i++) {
        if (live[i]->alive && live[i]->step == STEP_PREPARE)
            return true;
    }
    return any_branch(false, BRANCH_PREPARED, true);
}
