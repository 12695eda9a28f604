#include "xa/join/branch.h"

#include "xa/base/os.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

enum { LINGER_MS = 30000 };

int branch_begin(struct branch *branch, const XID *xid, const char *name, struct fault *fault)
{
    struct join_session *session = &branch->session;
    int code = XAER_RMFAIL;
    for (int left = 2; left > 0 && code == XAER_RMFAIL && session_connect(session, fault); left--)
        code = session_call(session, RM_START, xid, TMNOFLAGS, fault);
    if (code != XA_OK)
        return code;
    session->driver->describe(rm_conn(session->rm), &session->state);
    branch->xid = *xid;
    (void)snprintf(branch->name, sizeof branch->name, "%s", name);
    branch->phase = BRANCH_OPEN;
    branch->expiry_ms = NO_DEADLINE;
    branch->needs_reset = true;
    branch->suspenders.count = 0;
    return XA_OK;
}

/* The owner keeps the visitor's end of a relay too, so that closing it is not taken for a lost client. */
int branch_lend(struct branch *branch)
{
    int pair[2];
    if (branch->session.stream.tls == NULL)
        return branch->session.stream.socket;
    if (branch->relay.is_running)
        return branch->relay_end;
    if (!channel_pair(SOCK_STREAM, pair))
        return -1;
    relay_start(&branch->relay, pair[0], branch->session.stream);
    (void)fcntl(pair[1], F_SETFL, branch->relay.server_flags); /* As the client library expects it. */
    return branch->relay_end = pair[1];
}

static void take_back(struct branch *branch)
{
    relay_stop(&branch->relay);
    channel_close(&branch->relay_end);
    channel_close(&branch->turn);
}

void branch_clean_up(struct branch *branch)
{
    struct join_session *session = &branch->session;
    take_back(branch);
    if (branch->needs_reset &&
        (rm_state(session->rm) != RM_READY ||
         !session->driver->reset(rm_conn(session->rm), &session->state, os_now_ms() + JOIN_CONNECT_MS)))
        rm_close(session->rm);
    branch->needs_reset = false;
}

static void enter_phase(struct branch *branch, enum branch_phase phase)
{
    branch->phase = phase;
    branch->expiry_ms = os_now_ms() + LINGER_MS;
}

static int call(struct branch *branch, enum rm_verb verb, long flags, struct fault *fault)
{
    return session_call(&branch->session, verb, &branch->xid, flags, fault);
}

static int end(struct branch *branch, long flags, struct fault *fault)
{
    take_back(branch);
    branch->session.driver->absorb(rm_conn(branch->session.rm), &branch->session.state);
    return call(branch, RM_END, flags, fault);
}

static void keep_until_forgotten(struct branch *branch)
{
    char name[JOIN_NAME_SIZE + sizeof HEURISTIC_SUFFIX];
    (void)snprintf(name, sizeof name, "%s" HEURISTIC_SUFFIX, branch->name);
    branch->heuristic_socket = channel_listen(name, SOCK_SEQPACKET);
    branch->expiry_ms = NO_DEADLINE;
    rm_close(branch->session.rm);
}

/* Undo the branch at once, which frees its locks. A session that is out of step is closed instead. */
static void fail(struct branch *branch, int verdict, const struct fault *why, bool in_step)
{
    struct fault fault;
    branch->verdict = verdict;
    branch->fault = *why;
    if (in_step && branch->turn < 0 && rm_state(branch->session.rm) == RM_ACTIVE)
        (void)end(branch, TMFAIL, &fault);
    int code = rm_state(branch->session.rm) == RM_ROLLBACK_ONLY ? call(branch, RM_ROLLBACK, TMNOFLAGS, &fault)
                                                                : XA_OK;
    if (xa_is_heuristic(code)) {
        branch->verdict = code;
        branch->fault = fault;
    }
    branch_clean_up(branch);
    enter_phase(branch, BRANCH_FAILED);
    if (xa_is_heuristic(branch->verdict))
        keep_until_forgotten(branch);
}

static void fail_because(struct branch *branch, int verdict, const char *reason, bool in_step)
{
    struct fault why;
    fail(branch, fault_refuse(&why, verdict, reason), &why, in_step);
}

void branch_lose_session(struct branch *branch)
{
    if (branch->phase == BRANCH_PREPARED)
        branch->phase = BRANCH_OVER;
    else
        fail_because(branch, XA_RBCOMMFAIL, "the branch's connection was lost", false);
}

void branch_hear_visitor(struct branch *branch)
{
    struct message report;
    enum receipt receipt = branch->turn < 0 ? NOT_YET : channel_receive(branch->turn, &report, NULL);
    if (receipt == HUNG_UP)
        fail_because(branch, XA_RBOTHER, "a thread or process ended while it worked on the branch", false);
    if (receipt != RECEIVED)
        return;

    bool in_step = report.end == VISIT_IN_STEP &&
                   (!branch->relay.is_running || relay_drain(&branch->relay, os_now_ms() + JOIN_PATIENCE_MS));
    take_back(branch);
    if (in_step)
        branch->session.state = report.state;
    if (report.code != XA_OK)
        fail(branch, report.end == VISIT_ESCAPED ? XA_HEURMIX : report.code, &report.fault, in_step);
    else if (!in_step)
        branch_lose_session(branch);
    else if (report.flags == TMSUSPEND &&
             !array_append(&branch->suspenders, &branch->visitor, sizeof branch->visitor))
        fail_because(branch, XA_RBTRANSIENT, "out of memory", true);
}

/* A resumed association may have migrated, and is then any that is suspended. */
static bool end_suspension(struct branch *branch, uint64_t visitor, bool may_be_anothers)
{
    const void *found = array_find(&branch->suspenders, &visitor, sizeof visitor, sizeof visitor);
    if (found == NULL && may_be_anothers && branch->suspenders.count > 0)
        found = branch->suspenders.items;
    if (found != NULL)
        array_remove(&branch->suspenders, found, sizeof visitor);
    return found != NULL;
}

/* The suspension lasts until now, so that the work of a caller that has gone meanwhile cannot be prepared. */
void branch_begin_turn(struct branch *branch, int channel, const struct message *request)
{
    branch->turn = channel;
    branch->visitor = request->visitor;
    (void)end_suspension(branch, request->visitor, (request->flags & TMRESUME) != 0);
}

static int refuse_now(struct message *message)
{
    return fault_refuse(&message->fault, XAER_PROTO, "this call is not legal in the branch's present state");
}

static int answer_failed(struct branch *branch, struct message *message)
{
    bool is_heuristic = xa_is_heuristic(branch->verdict);
    message->fault = branch->fault;
    if (message->verb == RM_START || message->verb == RM_END)
        return is_heuristic ? XA_RBPROTO : branch->verdict;
    if (is_heuristic && message->verb != RM_FORGET)
        return branch->verdict;
    if (!is_heuristic && (message->verb == RM_FORGET || (message->verb == RM_COMMIT && message->flags == 0)))
        return refuse_now(message);
    branch->phase = BRANCH_OVER;
    channel_close(&branch->heuristic_socket);
    message->was_cut = !rm_is_open(branch->session.rm);
    return message->verb == RM_ROLLBACK || message->verb == RM_FORGET ? XA_OK : branch->verdict;
}

/* Take a step on the server, and move to the phase in which that has left the branch. */
static int take_step(struct branch *branch, enum rm_verb verb, long flags, struct fault *fault)
{
    int code = call(branch, verb, flags, fault);
    if (xa_is_heuristic(code))
        fail(branch, code, fault, false);
    else
        enter_phase(branch, rm_state(branch->session.rm) == RM_PREPARED ? BRANCH_PREPARED : BRANCH_OVER);
    return code;
}

/*
 * A reader commits as it votes, because a serializable one that rolled back would stop protecting what it
 * read. It is prepared first, since only that shows a pg_notify(), which the commit would deliver ahead of
 * the decision.
 */
static int vote(struct branch *branch, enum branch_work work, struct fault *fault)
{
    int code = work == RAN_NOTHING ? XA_OK : take_step(branch, RM_PREPARE, TMNOFLAGS, fault);
    if (code != XA_OK || work == MAY_HAVE_WRITTEN)
        return code;
    code = take_step(branch, RM_COMMIT, work == RAN_NOTHING ? TMONEPHASE : TMNOFLAGS, fault);
    return code == XA_OK ? XA_RDONLY : branch->phase == BRANCH_PREPARED ? XA_OK : code;
}

static int prepare_or_commit(struct branch *branch, struct message *message)
{
    struct join_session *session = &branch->session;
    if (branch->turn >= 0 || branch->suspenders.count > 0)
        return fault_refuse(&message->fault, XAER_PROTO,
                            "a thread is still working on the branch, or has suspended it and not ended it");
    int code = end(branch, TMSUCCESS, &message->fault);
    if (code != XA_OK) {
        fail(branch, code, &message->fault, true);
        return answer_failed(branch, message);
    }
    if (message->verb == RM_COMMIT)
        return take_step(branch, RM_COMMIT, TMONEPHASE, &message->fault);
    int64_t deadline_ms = os_now_ms() + JOIN_CALL_MS;
    return vote(branch, session->driver->find_work(rm_conn(session->rm), &session->state, deadline_ms),
                &message->fault);
}

static int answer_open(struct branch *branch, struct message *message)
{
    switch (message->verb) {
    case RM_START:
        if (branch->turn >= 0)
            return fault_refuse(&message->fault, XA_RETRY, "another thread is working on the branch");
        return XA_OK;
    case RM_END:
        if (message->flags == TMSUSPEND || !end_suspension(branch, message->visitor, false))
            return fault_refuse(&message->fault, XAER_PROTO, "this thread is not working on the branch");
        if (message->flags == TMSUCCESS)
            return XA_OK;
        fail_because(branch, XA_RBROLLBACK, "the branch was ended as failed", true);
        return answer_failed(branch, message);
    case RM_ROLLBACK:
        fail_because(branch, XA_RBROLLBACK, "the branch was rolled back", true);
        return answer_failed(branch, message);
    case RM_PREPARE:
    case RM_COMMIT:
        if (message->verb == RM_PREPARE || message->flags == TMONEPHASE)
            return prepare_or_commit(branch, message);
        return refuse_now(message);
    default:
        return refuse_now(message);
    }
}

/* A monitor repeats a prepare whose answer it did not get, and some take XAER_PROTO there for "read-only". */
static int answer_prepared(struct branch *branch, struct message *message)
{
    if (message->verb == RM_PREPARE)
        return XA_OK;
    if ((message->verb != RM_COMMIT && message->verb != RM_ROLLBACK) || message->flags != TMNOFLAGS)
        return refuse_now(message);
    return take_step(branch, message->verb, TMNOFLAGS, &message->fault);
}

void branch_answer(struct branch *branch, struct message *message)
{
    if (message->kind == REQUEST_XID) {
        message->xid = branch->xid;
        return;
    }
    if (message->kind == REQUEST_CANCEL) {
        if (branch->turn >= 0 && branch->visitor == message->visitor)
            branch->session.driver->cancel(rm_conn(branch->session.rm));
        return;
    }
    message->code = branch->phase == BRANCH_OPEN       ? answer_open(branch, message)
                    : branch->phase == BRANCH_PREPARED ? answer_prepared(branch, message)
                                                       : answer_failed(branch, message);
}
