#include "xa/join/owner.h"

#include "xa/base/os.h"
#include "xa/join/branch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Further callers wait in the listener's backlog. */
enum { MOST_CALLERS = 64, IDLE_MS = 60000 };
enum { MOST_FAILURES_KEPT = 32 }; /* For each visitor. */
enum { WATCH_RELAY, WATCH_LISTENER = 2, WATCH_TURN, WATCH_SESSION, WATCH_CALLERS };

struct caller {
    int channel;
    bool has_asked;
    struct message request;
};

struct owner {
    struct owner *next;
    uint64_t starter; /* The visitor whose branches it keeps, or 0 once that has gone. */
    bool is_busy;     /* The lock guards these four. */
    bool has_failed;
    int wake;
    int listener;
    struct array callers; /* In the order of their arrival. */
    struct branch branch;
};

static struct os_lock lock;
static struct owner *owners;

static struct caller *caller_at(const struct owner *owner, size_t index)
{
    return (struct caller *)owner->callers.items + index;
}

static void drop_caller(struct owner *owner, size_t index)
{
    struct caller *caller = caller_at(owner, index);
    channel_close(&caller->channel);
    memmove(caller, caller + 1, (--owner->callers.count - index) * sizeof *caller);
}

static void grant_turn(struct branch *branch, struct caller *caller, struct message *reply)
{
    int socket = branch_lend(branch);
    if (socket < 0) {
        reply->code = XAER_RMERR;
        fault_errno(&reply->fault, errno, "the branch's process cannot lend its session");
    }
    reply->state = branch->session.state;
    if (!channel_send(caller->channel, reply, socket) || socket < 0)
        return;
    branch_begin_turn(branch, caller->channel, reply);
    caller->channel = -1;
}

/* False if the caller has yet to ask, must wait for its turn, or has prepared and may ask again. */
static bool answer(struct owner *owner, struct caller *caller)
{
    struct branch *branch = &owner->branch;
    enum receipt receipt =
        caller->has_asked ? RECEIVED : channel_receive(caller->channel, &caller->request, NULL);
    if (receipt != RECEIVED)
        return receipt == HUNG_UP;
    caller->has_asked = true;
    branch_hear_visitor(branch); /* A visit that ended before the request was made must count as ended. */

    struct message reply = caller->request;
    branch_answer(branch, &reply);
    bool starts = reply.kind == REQUEST_CALL && reply.verb == RM_START;
    if (starts && reply.code == XA_RETRY && (reply.flags & TMNOWAIT) == 0)
        return channel_wait(caller->channel, POLLRDHUP, 0);
    if (branch->phase == BRANCH_OVER)
        channel_close(&owner->listener);
    /* An xa_rollback may follow a failure, and would end a session that still seemed to hold the branch. */
    if (branch->phase == BRANCH_OVER && reply.code != XA_OK && reply.code != XA_RDONLY)
        branch_clean_up(branch);
    if (starts && reply.code == XA_OK)
        grant_turn(branch, caller, &reply);
    else
        (void)channel_send(caller->channel, &reply, -1);
    caller->has_asked = false;
    return reply.kind != REQUEST_CALL || reply.verb != RM_PREPARE || reply.code != XA_OK;
}

/* Answering one caller can end the turn that an earlier one waits for, so each answer starts a new round. */
static void answer_callers(struct owner *owner)
{
    for (size_t i = 0; i < owner->callers.count && owner->branch.phase != BRANCH_OVER;) {
        int turn = owner->branch.turn;
        bool is_done = answer(owner, caller_at(owner, i));
        if (is_done)
            drop_caller(owner, i);
        i = is_done || turn != owner->branch.turn ? 0 : i + 1;
    }
}

static void accept_caller(struct owner *owner)
{
    struct caller caller = {.channel = channel_accept(owner->listener)};
    if (caller.channel < 0 && (errno == EMFILE || errno == ENFILE))
        os_sleep_ms(10); /* The listener stays readable. */
    if (caller.channel >= 0 && !array_append(&owner->callers, &caller, sizeof caller))
        channel_close(&caller.channel);
}

static void await_events(const struct owner *owner, struct pollfd *watched)
{
    const struct branch *branch = &owner->branch;
    bool has_room = owner->callers.count < MOST_CALLERS;
    bool session_is_idle = branch->turn < 0 && branch->phase != BRANCH_FAILED;
    relay_watch(&branch->relay, &watched[WATCH_RELAY]);
    watched[WATCH_LISTENER] = (struct pollfd){has_room ? owner->listener : -1, POLLIN, 0};
    watched[WATCH_TURN] = (struct pollfd){branch->turn, POLLIN, 0};
    watched[WATCH_SESSION] =
        (struct pollfd){session_is_idle ? branch->session.stream.socket : -1, POLLRDHUP, 0};
    for (size_t i = 0; i < owner->callers.count; i++)
        watched[WATCH_CALLERS + i] = (struct pollfd){caller_at(owner, i)->channel, POLLIN, 0};
    int64_t left_ms = branch->expiry_ms - os_now_ms();
    (void)poll(watched, WATCH_CALLERS + owner->callers.count, (int)GREATER(0, LESSER(left_ms, IDLE_MS)));
}

/* Some monitors never roll back a branch whose xa_end has failed, so such branches must not pile up. */
static void note_failure(struct owner *owner)
{
    size_t earlier_count = 0;
    os_lock(&lock);
    for (const struct owner *other = owners; other != NULL; other = other->next)
        earlier_count += other->starter == owner->starter && other->has_failed;
    owner->has_failed = true;
    os_unlock(&lock);
    if (earlier_count > 0)
        rm_close(owner->branch.session.rm);
    if (earlier_count >= MOST_FAILURES_KEPT && !xa_is_heuristic(owner->branch.verdict))
        owner->branch.phase = BRANCH_OVER;
}

static void keep_branch(struct owner *owner)
{
    struct branch *branch = &owner->branch;
    while (branch->phase != BRANCH_OVER && os_now_ms() < branch->expiry_ms) {
        struct pollfd watched[WATCH_CALLERS + MOST_CALLERS];
        await_events(owner, watched);
        bool has_bytes = (watched[WATCH_RELAY].revents | watched[WATCH_RELAY + 1].revents) != 0;
        /* The turn goes on after a loss, since only its visitor knows whether work escaped. */
        if (has_bytes && !relay_copy(&branch->relay)) {
            relay_stop(&branch->relay);
            rm_cut(branch->session.rm);
        }
        if (watched[WATCH_SESSION].revents != 0)
            branch_lose_session(branch);
        if (watched[WATCH_TURN].revents != 0)
            branch_hear_visitor(branch);
        if (watched[WATCH_LISTENER].revents != 0)
            accept_caller(owner);
        answer_callers(owner);
        if (branch->phase == BRANCH_FAILED && !owner->has_failed)
            note_failure(owner);
    }
    channel_close(&owner->listener);
    while (owner->callers.count > 0)
        drop_caller(owner, 0);
    branch_clean_up(branch);
    branch->phase = BRANCH_OVER;
}

static void destroy(struct owner *owner)
{
    rm_destroy(owner->branch.session.rm);
    array_release(&owner->branch.suspenders);
    array_release(&owner->callers);
    if (owner->wake >= 0)
        os_event_close(owner->wake);
    free(owner);
}

static void set_idle(struct owner *owner)
{
    os_lock(&lock);
    owner->is_busy = owner->has_failed = false;
    if (owner->starter == 0)
        os_event_set(owner->wake);
    os_unlock(&lock);
}

/* False if it has left the list instead. A busy owner is woken only when its branch has begun. */
static bool await_branch(struct owner *owner)
{
    for (;;) {
        bool was_woken = channel_wait(owner->wake, POLLIN, os_now_ms() + IDLE_MS);
        if (was_woken)
            os_event_clear(owner->wake);
        os_lock(&lock);
        bool is_busy = owner->is_busy;
        struct owner **link = &owners;
        while (!is_busy && *link != owner)
            link = &(*link)->next;
        if (!is_busy)
            *link = owner->next;
        os_unlock(&lock);
        if (!is_busy || was_woken)
            return is_busy;
    }
}

static void *run(void *argument)
{
    struct owner *owner = argument;
    while (await_branch(owner)) {
        keep_branch(owner);
        set_idle(owner);
    }
    destroy(owner);
    return NULL;
}

static struct owner *create(const struct branch_start *start, struct fault *fault)
{
    struct owner *owner = calloc(1, sizeof *owner);
    if (owner == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    owner->starter = start->visitor;
    owner->is_busy = true;
    owner->branch.turn = owner->branch.relay_end = owner->branch.heuristic_socket = -1;
    owner->wake = os_event_open();
    int errnum = owner->wake < 0 ? errno : 0;
    struct os_thread thread = {0};
    if (errnum == 0 && session_create(&owner->branch.session, start->driver, start->url, RM_JOINABLE, fault))
        errnum = os_thread_start(&thread, run, owner);
    if (errnum != 0)
        fault_errno(fault, errnum, "cannot start a thread for the branch");
    if (!thread.started) {
        destroy(owner);
        return NULL;
    }
    pthread_detach(thread.id);
    os_lock(&lock);
    owner->next = owners;
    owners = owner;
    os_unlock(&lock);
    return owner;
}

static struct owner *take_idle(uint64_t visitor)
{
    os_lock(&lock);
    struct owner *owner = owners;
    while (owner != NULL && (owner->starter != visitor || owner->is_busy))
        owner = owner->next;
    if (owner != NULL)
        owner->is_busy = true;
    os_unlock(&lock);
    return owner;
}

static int refuse_name(const char *name, int errnum, struct fault *fault)
{
    if (errnum != EADDRINUSE) {
        fault_errno(fault, errnum, "cannot listen for the processes that will join the branch");
        return XAER_RMERR;
    }
    int channel = channel_connect(name);
    if (channel < 0 && errno == EACCES)
        return fault_refuse(fault, XAER_RMERR,
                            "another user's process has taken the branch's socket; end it");
    channel_close(&channel);
    return fault_refuse(fault, XAER_DUPID, "a branch with this XID exists already");
}

static int take_first_turn(struct branch *branch, uint64_t visitor, struct turn *turn, struct fault *fault)
{
    int pair[2];
    int socket = branch_lend(branch);
    if (socket < 0 || (turn->socket = channel_copy(socket)) < 0 || !channel_pair(SOCK_SEQPACKET, pair)) {
        fault_errno(fault, errno, "cannot lend the branch's session");
        channel_close(&turn->socket);
        branch_clean_up(branch);
        return XAER_RMERR;
    }
    branch->turn = pair[0];
    branch->visitor = visitor;
    turn->channel = pair[1];
    turn->state = branch->session.state;
    return XA_OK;
}

/* The caller's own thread begins the branch, which spares it a wait for the owner's. */
int owner_start_branch(const struct branch_start *start, struct turn *turn, struct fault *fault)
{
    int listener = channel_listen(start->name, SOCK_SEQPACKET);
    if (listener < 0)
        return refuse_name(start->name, errno, fault);
    struct owner *owner = take_idle(start->visitor);
    if (owner == NULL)
        owner = create(start, fault);
    int code = owner == NULL ? XAER_RMERR : branch_begin(&owner->branch, start->xid, start->name, fault);
    if (code == XA_OK)
        code = take_first_turn(&owner->branch, start->visitor, turn, fault);
    if (code == XA_OK) {
        owner->listener = listener;
        os_lock(&lock);
        os_event_set(owner->wake);
        os_unlock(&lock);
        return XA_OK;
    }
    channel_close(&listener);
    if (owner != NULL)
        set_idle(owner);
    return code;
}

void owner_dismiss_all(uint64_t visitor)
{
    os_lock(&lock);
    for (struct owner *owner = owners; owner != NULL; owner = owner->next) {
        if (owner->starter != visitor)
            continue;
        owner->starter = 0;
        if (!owner->is_busy)
            os_event_set(owner->wake);
    }
    os_unlock(&lock);
}

/* A forked child has none of the threads. */
static void start_empty(void)
{
    os_lock_init(&lock);
    owners = NULL;
}

__attribute__((constructor)) static void set_up(void)
{
    start_empty();
    pthread_atfork(NULL, NULL, start_empty);
}
