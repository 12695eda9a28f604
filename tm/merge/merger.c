#include "tm/merge/merger.h"

#include "tm/base/error.h"
#include "tm/merge/lanes.h"

#include <stdlib.h>

enum { MOST_WORKERS = 32, SHORTAGE_MS = 2000, LOOK_AGAIN_MS = 10, LANE_KEPT_MS = 60 * 1000 };

struct merger {
    troth_tm *tm;

    struct os_lock lock; /* Guards the rest. The manager's lock is never taken under it. */
    struct lanes lanes;
    struct os_thread workers[MOST_WORKERS];
    size_t worker_count;
    size_t idle_count;
    size_t watching_count;                       /* Idle workers that will look again by themselves. */
    troth_session *spare_sessions[MOST_WORKERS]; /* The last is used first, so that few ever connect. */
    size_t spare_count;
    size_t session_count;
    int64_t short_until_ms; /* A server has refused a connection, so until then the sessions that exist must
                               do. */
    bool stopping;
};

static void *work(void *argument);

/* While anything waits, keep a worker idle to start it, even when a running group is stuck. Returns an errno.
 */
static int call_worker(struct merger *merger, bool may_start)
{
    if (merger->lanes.waiting_count == 0)
        return 0;
    if (merger->idle_count > 0 && (may_start || merger->watching_count == 0))
        os_wake_all(&merger->lock);
    if (merger->idle_count > 0 || merger->worker_count == MOST_WORKERS || merger->stopping)
        return 0;
    int errnum = os_thread_start(&merger->workers[merger->worker_count], work, merger);
    merger->worker_count += errnum == 0;
    merger->idle_count += errnum == 0;
    return errnum;
}

static void dispatch(struct merger *merger)
{
    (void)call_worker(merger, lanes_next(&merger->lanes) != NULL);
}

/* It needs the lock. */
static bool enqueue(struct merger *merger, struct lane *lane, struct submission *submission,
                    struct fault *fault)
{
    if (lane == NULL)
        return fault_no_memory(fault);
    lanes_add(&merger->lanes, lane, submission);
    int errnum = call_worker(merger, lanes_admit(&merger->lanes, lane, lane->waiting_count));
    if (merger->worker_count > 0)
        return true;
    lanes_remove(&merger->lanes, submission);
    return fault_errno(fault, errnum, "cannot start a thread");
}

static void on_locked(struct group *group)
{
    struct job *job = (struct job *)group;
    os_lock(&job->merger->lock);
    job->locked_us = GREATER(os_now_us(), 1);
    dispatch(job->merger);
    os_unlock(&job->merger->lock);
}

static void on_left(struct group *group, struct submission *member)
{
    struct merger *merger = ((struct job *)group)->merger;
    struct fault unused; /* Its lane exists, and so does this worker. */
    if (member->state == SUBMISSION_ENDED || (member->state != SUBMISSION_MERGES && member->has_thread)) {
        member->report(member);
        return;
    }
    os_lock(&merger->lock);
    (void)enqueue(merger, lanes_find(&merger->lanes, member), member, &unused);
    os_unlock(&merger->lock);
}

/* The next job may be anyone's, so it must not inherit what a statement has set. */
static void close_altered_connections(troth_session *session)
{
    BRANCH_EACH (branch, &session->txn) {
        if (branch->connection->is_altered)
            connection_close(branch->connection);
    }
}

static void run_job(struct job *job, troth_session *session)
{
    struct submission *first = job->group.members[0];
    if (first->state == SUBMISSION_MERGES || session == NULL) {
        group_run(&job->group, session);
    } else {
        submission_run_alone(first, session, NULL, NULL);
        first->report(first);
    }
    if (session != NULL)
        close_altered_connections(session);
}

/* NULL if it could not connect to the resources that the submission needs. */
static troth_session *connect_session(troth_tm *tm, const struct submission *submission)
{
    struct fault unused;
    troth_session *session = session_create(tm);
    if (session == NULL)
        return NULL;
    BRANCH_EACH (branch, &session->txn) {
        if ((submission->key.resources & txn_bit_of(&session->txn, branch)) != 0 &&
            !connection_open_outside(branch->connection, &unused)) {
            session_destroy(session);
            return NULL;
        }
    }
    return session;
}

/* Rather than fail for want of another connection, the job's members wait for one that works. It needs the
 * lock. */
static void put_back(struct merger *merger, struct job *job)
{
    merger->short_until_ms = os_now_ms() + SHORTAGE_MS;
    for (size_t i = 0; i < job->group.count; i++)
        lanes_add(&merger->lanes, job->lane, job->group.members[i]);
}

/* It needs the lock, and lets go of it meanwhile. */
static void serve(struct merger *merger, struct lane *lane)
{
    struct job job = {.merger = merger, .group = {.on_locked = on_locked, .on_left = on_left}};
    troth_session *session = merger->spare_count > 0 ? merger->spare_sessions[--merger->spare_count] : NULL;
    bool is_extra = session == NULL && merger->session_count++ > 0;
    lanes_start(&merger->lanes, lane, &job);
    merger->idle_count--;
    dispatch(merger);
    os_unlock(&merger->lock);
    if (session == NULL)
        session = is_extra ? connect_session(merger->tm, job.group.members[0]) : session_create(merger->tm);
    if (session != NULL || !is_extra)
        run_job(&job, session);
    os_lock(&merger->lock);
    if (session != NULL)
        merger->spare_sessions[merger->spare_count++] = session;
    else if (is_extra)
        put_back(merger, &job);
    merger->session_count -= session == NULL;
    lanes_finish(&job);
    merger->idle_count++;
    if (merger->stopping)
        os_wake_all(&merger->lock);
}

static bool has_session(const struct merger *merger)
{
    return merger->spare_count > 0 || merger->session_count == 0 || os_now_ms() >= merger->short_until_ms;
}

static void *work(void *argument)
{
    struct merger *merger = argument;
    os_lock(&merger->lock);
    for (struct lane *lane; !merger->stopping || merger->lanes.waiting_count > 0;) {
        bool watches = merger->lanes.waiting_count > 0;
        if (has_session(merger) && (lane = lanes_next(&merger->lanes)) != NULL) {
            serve(merger, lane);
            continue;
        }
        merger->watching_count += watches;
        os_wait(&merger->lock, watches ? os_now_ms() + LOOK_AGAIN_MS : NO_DEADLINE);
        merger->watching_count -= watches;
    }
    merger->idle_count--;
    os_unlock(&merger->lock);
    return NULL;
}

struct merger *merger_create(troth_tm *tm)
{
    struct merger *merger = calloc(1, sizeof *merger);
    if (merger == NULL)
        return NULL;
    merger->tm = tm;
    os_lock_init(&merger->lock);
    lanes_init(&merger->lanes);
    return merger;
}

/* It needs the lock. */
static void withdraw(struct merger *merger, struct submission *submission, enum withdrawal why)
{
    lanes_remove(&merger->lanes, submission);
    submission_withdraw(submission, merger->tm, why);
    submission->report(submission);
}

static void withdraw_all(struct merger *merger, enum withdrawal why)
{
    struct lane *lane;
    int64_t now_ms = os_now_ms();
    TAILQ_FOREACH (lane, &merger->lanes.all, link) {
        for (struct submission *each = TAILQ_FIRST(&lane->waiting), *next; each != NULL; each = next) {
            next = TAILQ_NEXT(each, link);
            if (why == WITHDRAWN_CANCELLED || submission_has_expired(each, now_ms))
                withdraw(merger, each, why);
        }
    }
}

bool merger_stop(struct merger *merger, int64_t deadline_ms)
{
    os_lock(&merger->lock);
    withdraw_all(merger, WITHDRAWN_CANCELLED);
    merger->stopping = true;
    os_wake_all(&merger->lock);
    while (merger->spare_count < merger->session_count && os_now_ms() < deadline_ms)
        os_wait(&merger->lock, deadline_ms);
    bool is_idle = merger->spare_count == merger->session_count;
    os_unlock(&merger->lock);
    return is_idle;
}

void merger_destroy(struct merger *merger)
{
    if (merger == NULL)
        return;
    (void)merger_stop(merger, 0);
    for (size_t i = 0; i < merger->worker_count; i++)
        os_thread_join(&merger->workers[i]);
    while (merger->spare_count > 0)
        session_destroy(merger->spare_sessions[--merger->spare_count]);
    lanes_prune(&merger->lanes, NO_DEADLINE);
    os_lock_destroy(&merger->lock);
    free(merger);
}

troth_result merger_submit(struct merger *merger, struct submission *submission, troth_error *err)
{
    struct fault fault;
    os_lock(&merger->lock);
    bool waits = enqueue(merger, lanes_find(&merger->lanes, submission), submission, &fault);
    os_unlock(&merger->lock);
    return waits ? TROTH_OK : error_from_fault(err, TROTH_ESYSTEM, NULL, &fault);
}

bool merger_cancel(struct merger *merger, struct submission *submission)
{
    os_lock(&merger->lock);
    bool waits = submission->lane != NULL;
    if (waits)
        withdraw(merger, submission, WITHDRAWN_CANCELLED);
    os_unlock(&merger->lock);
    return waits;
}

void merger_expire(struct merger *merger)
{
    os_lock(&merger->lock);
    withdraw_all(merger, WITHDRAWN_EXPIRED);
    lanes_prune(&merger->lanes, os_now_ms() - LANE_KEPT_MS);
    os_unlock(&merger->lock);
}

static void on_checked_alone(struct txn *txn, void *group)
{
    (void)txn;
    on_locked(group);
}

/* It counts as a job, so that the callers who come meanwhile gather. It needs the lock, and releases it. */
static void lead(struct merger *merger, struct lane *lane, struct submission *submission,
                 troth_session *session)
{
    struct job job;
    job.merger = merger;
    lanes_start(&merger->lanes, lane, &job);
    os_unlock(&merger->lock);
    submission_run_alone(submission, session, on_checked_alone, &job.group);
    os_lock(&merger->lock);
    lanes_finish(&job);
    dispatch(merger);
    os_unlock(&merger->lock);
}

enum merger_answer merger_offer(struct merger *merger, struct submission *submission, troth_session *session)
{
    struct fault unused;
    os_lock(&merger->lock);
    struct lane *lane = lanes_find(&merger->lanes, submission);
    if (lane != NULL && lanes_is_quiet(&merger->lanes, lane)) {
        lead(merger, lane, submission, session);
        return MERGER_RAN_IT;
    }
    bool waits = enqueue(merger, lane, submission, &unused);
    os_unlock(&merger->lock);
    return waits ? MERGER_HAS_IT : MERGER_DECLINED;
}
