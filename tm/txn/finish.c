/*
 * finish.c - the second phase: tell every branch the outcome, and account for what each then did.
 *
 * A branch is finished here only when its own connection says so. Any other is handed to recovery, and its
 * decision stays in the store until recovery has seen it through.
 */
#include "tm/api/housekeeping.h"
#include "tm/base/error.h"
#include "tm/txn/session.h"

#include <string.h>

enum { FINISH_ATTEMPTS = 3, FINISH_PAUSE_MS = 10 };

static bool carries_branch(const struct branch *branch)
{
    return branch->exposed && rm_state(branch->rm) > RM_READY;
}

/* Readers commit only now: an early commit would give up their locks and publish their NOTIFYs. */
void txn_send_commits(troth_session *session)
{
    int64_t deadline_ms = manager_server_deadline(session->tm);
    BRANCH_EACH (branch, session) {
        if (carries_branch(branch))
            branch_send(branch, RM_COMMIT, branch->mode.read_only ? TMONEPHASE : TMNOFLAGS, deadline_ms);
    }
}

struct decision txn_decision(troth_session *session, struct participant participants[TROTH_MAX_RESOURCES])
{
    size_t count = 0;
    BRANCH_EACH (branch, session) {
        if (!branch->exposed || branch->mode.read_only || branch == session->site ||
            (branch->completion == COMPLETION_NONE && branch->code == XA_RDONLY))
            continue;
        bool finished = branch->completion != COMPLETION_NONE && branch->completion != COMPLETION_PENDING;
        participants[count] = (struct participant){.state = finished ? PARTICIPANT_DONE : PARTICIPANT_OPEN,
                                                   .server = rm_server(branch->rm)};
        memcpy(participants[count++].name, branch->resource->config->name, TROTH_NAME_SIZE);
    }
    return (struct decision){session->gtrid.txid, {participants, count, count}};
}

/* MariaDB keeps a prepared branch with its connection, so the place to try again is that one. */
static void retry_commits(troth_session *session)
{
    for (int attempt = 1; attempt < FINISH_ATTEMPTS; attempt++) {
        bool any_left = false;
        BRANCH_EACH (branch, session)
            any_left |= carries_branch(branch);
        if (!any_left)
            return;
        os_sleep_ms(FINISH_PAUSE_MS);
        txn_send_commits(session);
        txn_collect(session);
    }
}

enum verdict txn_collect_commits(troth_session *session)
{
    struct store *store = session->tm->store;
    txn_collect(session);
    retry_commits(session);
    BRANCH_EACH (branch, session) {
        if (!branch->exposed || branch->mode.read_only || branch->code == XA_RDONLY ||
            branch == session->site)
            continue;
        branch->completion = completion_of(branch->code, COMPLETION_COMMITTED);
        if (branch->completion == COMPLETION_VANISHED && !store->ops->holds(store, session->gtrid.txid.owner))
            branch->completion = COMPLETION_PENDING; /* Recovery may simply have got there first. */
    }
    return txn_conclude(session, COMPLETION_COMMITTED);
}

enum verdict txn_abort(troth_session *session)
{
    int64_t deadline_ms = manager_server_deadline(session->tm);
    uint64_t asked = 0;
    BRANCH_EACH (branch, session) {
        if (!carries_branch(branch))
            continue;
        if (rm_state(branch->rm) == RM_ACTIVE) /* Its work never got sent. */
            (void)rm_call(branch->rm,
                          &(struct rm_call){.verb = RM_END, .xid = &branch->xid, .flags = TMFAIL});
        branch_send(branch, RM_ROLLBACK, TMNOFLAGS, deadline_ms);
        asked |= (uint64_t)1 << (branch - session->branches);
    }
    txn_collect(session);
    BRANCH_EACH (branch, session) {
        if ((asked >> (branch - session->branches) & 1) == 0)
            continue;
        branch->completion = completion_of(branch->code, COMPLETION_ROLLED_BACK);
        if (xa_is_rollback(branch->code))
            txn_doom(session, branch, branch->code, rm_fault(branch->rm));
    }
    return txn_conclude(session, COMPLETION_ROLLED_BACK);
}

static void explain_heuristic(troth_session *session, const struct branch *culprit, enum completion intended)
{
    static const char *const completions[COMPLETION_COUNT] = {
        [COMPLETION_COMMITTED] = "committed",
        [COMPLETION_ROLLED_BACK] = "rolled back",
        [COMPLETION_VANISHED] = "was finished by someone else, who may have rolled it back",
        [COMPLETION_MIXED] = "may have kept part of its work",
        [COMPLETION_HAZARD] = "cannot say what it did",
    };
    const char *name = culprit->resource->config->name;
    error_set(&session->doom, TROTH_MIXED, "resource \"%s\" %s, while the transaction was to %s: %s", name,
              completions[culprit->completion], intended == COMPLETION_COMMITTED ? "commit" : "roll back",
              rm_fault(culprit->rm)->text);
    memcpy(session->doom.resource, name, TROTH_NAME_SIZE);
}

static int branch_forget(troth_session *session, struct branch *branch)
{
    return rm_call(branch->rm, &(struct rm_call){.verb = RM_FORGET,
                                                 .xid = &branch->xid,
                                                 .deadline_ms = manager_server_deadline(session->tm)});
}

/* A resource may forget a heuristic outcome only once we cannot. */
static void record_heuristics(troth_session *session, enum completion intended)
{
    const struct branch *culprit = NULL;
    BRANCH_EACH (branch, session) {
        if (culprit == NULL && completion_is_heuristic(branch->completion, intended))
            culprit = branch;
    }
    if (culprit != NULL)
        explain_heuristic(session, culprit, intended);
    bool recorded =
        culprit == NULL || manager_record_mixed(session->tm, session->gtrid.txid, session->doom.message);

    BRANCH_EACH (branch, session) {
        if (!branch->exposed || !xa_is_heuristic(branch->code))
            continue;
        /* While the resource still lists the branch, recovery needs the decision to judge it by. */
        int code = recorded ? branch_forget(session, branch) : XAER_RMFAIL;
        if (code != XA_OK && code != XAER_NOTA)
            branch->completion = COMPLETION_PENDING;
    }
}

static void record_ending(troth_session *session, enum completion intended)
{
    struct store *store = session->tm->store;
    if (session->decided) {
        struct participant participants[TROTH_MAX_RESOURCES];
        struct decision decision = txn_decision(session, participants);
        store->ops->progress(store, &decision);
    } else if (intended == COMPLETION_ROLLED_BACK && session->asked_to_prepare != 0) {
        manager_add_rollback(session->tm, (struct rollback){session->gtrid.txid, session->asked_to_prepare});
    } else { /* It has no branch that could come back, so it need not break a span. */
        store->ops->close_gap(store, session->gtrid.txid, SPAN_COMMITTED);
    }
}

enum verdict txn_conclude(troth_session *session, enum completion intended)
{
    bool seen[COMPLETION_COUNT] = {false};
    BRANCH_EACH (branch, session)
        seen[branch->completion] = true;
    record_heuristics(session, intended);
    record_ending(session, intended);
    txn_leave(session);
    return verdict_of(seen, intended);
}

void txn_leave(troth_session *session)
{
    bool left_something = false;
    BRANCH_EACH (branch, session) {
        if (carries_branch(branch))
            rm_close(branch->rm);
        /* Before the transaction stops being in flight, so that recovery never acts ahead of the fence. */
        if (branch->exposed && rm_state(branch->rm) == RM_CLOSED)
            housekeeping_ask(session->tm,
                             &(struct orphan){branch->resource, branch->fence, session->gtrid.txid});
        left_something |= branch->completion == COMPLETION_PENDING ||
                          (branch->exposed && rm_state(branch->rm) == RM_CLOSED);
    }
    os_lock(&session->lock);
    session->state = TXN_NONE;
    BRANCH_EACH (branch, session)
        branch->exposed = false;
    os_unlock(&session->lock);
    guests_leave(session);
    session->decided = false;
    session->asked_to_prepare = 0;
    session->site = NULL;
    if (left_something)
        housekeeping_ask(session->tm, NULL);
}
