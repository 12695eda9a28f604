/*
 * batch_run.c - runs a batch: which statements go when, and when to try again.
 *
 * Two batches that each go to every database at once can take their first locks on different ones, and then
 * wait for each other where no server can see it. So such a flight gets only a short time. If it runs out,
 * the batch is rolled back and run again one resource at a time, and others like it do the same for a while.
 */
#include "tm/api/housekeeping.h"
#include "tm/base/error.h"
#include "tm/resource/batch.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

#include <string.h>

enum {
    PATIENCE_MS = 500, /* And 1 ms for each statement. */
    FIRST_ORDERED_MS = 30 * 1000,
    LONGEST_ORDERED_MS = 3600 * 1000,
};

/* The branches that have statements, in the order of their first. */
struct route {
    struct branch *branches[TROTH_MAX_RESOURCES];
    size_t count;
    uint64_t shape; /* Stands for the batch's statements. */
};

static void drop_work(troth_session *session)
{
    BRANCH_EACH (branch, session)
        branch->work.statements.count = 0;
}

static troth_result deal(troth_session *session, troth_batch *batch, struct route *route, troth_error *err)
{
    troth_result result = batch_check(batch, err);
    route->count = route->shape = 0;
    session->work_was_stale = false;
    if (result != TROTH_OK)
        return result;
    ARRAY_EACH (struct statement, statement, &batch->statements) {
        struct branch *branch = session_branch(session, statement->resource);
        if (branch == NULL || branch->resource->xa_switch != NULL)
            return error_set(err, TROTH_EUSAGE,
                             "statement %zu: the configuration has no [resource %s] with a url",
                             batch_number_of(batch, statement), statement->resource);
        if (branch->resource->driver->cannot_run_work)
            return error_set(err, TROTH_EUSAGE,
                             "statement %zu: batches do not run through %s; use the handle of resource "
                             "\"%s\", or give it a postgresql:// or mysql:// url",
                             batch_number_of(batch, statement), branch->resource->driver->kind,
                             statement->resource);
        struct rm_statement **work = array_push(&branch->work.statements, sizeof(struct rm_statement *));
        if (work == NULL)
            return error_no_memory(err);
        *work = &statement->work;
        if (branch->work.statements.count == 1) {
            route->branches[route->count++] = branch;
            route->shape = route->shape * 31 + statement->work.sql_hash;
        }
    }
    session->batch = batch;
    return TROTH_OK;
}

static void run_together(troth_session *session, struct branch *const *branches, size_t count)
{
    if (session->doomed || count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        work_send(session, branches[i], RM_WORK);
    txn_collect(session);
    for (size_t i = 0; i < count; i++)
        work_check(session, branches[i]);
}

/* Run all but what can travel with a prepare. */
static void run_ahead(troth_session *session, const struct route *route, bool ordered)
{
    struct branch *ahead[TROTH_MAX_RESOURCES];
    size_t count = 0;
    for (size_t i = 0; i < route->count && !session->doomed; i++)
        txn_enlist_for_work(session, route->branches[i]);
    bool prepares = session->work_role != WORK_PART && txn_writer_count(session) > 1;
    for (size_t i = 0; i < route->count; i++) {
        if (!prepares || route->branches[i]->mode.read_only || (ordered && i + 1 < route->count))
            ahead[count++] = route->branches[i];
    }
    for (size_t i = 0; i < count; i += ordered ? 1 : count)
        run_together(session, ahead + i, ordered ? 1 : count);
}

/* After a mistake the transaction must not go on as if the batch had run. */
static troth_result run_in_open(troth_session *session, troth_batch *batch, enum work_role role,
                                troth_error *err)
{
    struct route route;
    troth_error mistake;
    session->used_by = thread_id();
    if (deal(session, batch, &route, &mistake) == TROTH_OK) {
        session->work_role = role;
        session->work_deadline_ms = session->deadline_ms;
        run_ahead(session, &route, true);
    } else {
        txn_doom_with(session, &mistake);
    }
    if (role == WORK_PART && !session->doomed)
        return TROTH_OK;
    if (role == WORK_PART)
        txn_fail(session);
    else
        (void)txn_end(session, END_COMMIT);
    drop_work(session);
    if (session->verdict == VERDICT_ROLLED_BACK && session->work_was_stale)
        session->doom.retry = TROTH_RETRY_NOW;
    return native_report(session, session->verdict, err);
}

/* The batch must not go on showing the results of its last run. */
static troth_result refuse_after_failure(const troth_session *session, troth_batch *batch, troth_error *err)
{
    (void)batch_check(batch, NULL);
    return error_copy(err, &session->doom);
}

static struct contention *contention_of(troth_tm *tm, const struct route *route)
{
    return &tm->contentions[route->shape % COUNT_OF(tm->contentions)];
}

/* Each relapse doubles the time, so that lasting contention costs ever fewer stalls. */
static void note_contention(struct contention *contention)
{
    int64_t now = os_now_ms();
    int64_t last_ms = contention->period_ms;
    if (now < contention->ordered_until_ms)
        return;
    bool relapsed = last_ms > 0 && now < contention->ordered_until_ms + last_ms;
    contention->period_ms = relapsed ? LESSER(2 * last_ms, LONGEST_ORDERED_MS) : FIRST_ORDERED_MS;
    contention->ordered_until_ms = now + contention->period_ms;
}

/* `*impatient` becomes true if it rolled back only because a flight to all at once took too long. */
static troth_result run_whole(troth_session *session, troth_batch *batch, const troth_options *options,
                              bool *impatient, troth_error *err)
{
    struct route route;
    bool was_impatient = *impatient;
    *impatient = false;
    troth_result result = deal(session, batch, &route, err);
    if (result == TROTH_OK)
        result = txn_begin(session, options, err);
    if (result != TROTH_OK)
        return result;

    struct contention *contention = contention_of(session->tm, &route);
    int64_t patience_ms = PATIENCE_MS + (int64_t)batch->statements.count;
    bool ordered =
        batch->keeps_order || was_impatient || route.count < 2 || os_now_ms() < contention->ordered_until_ms;
    for (size_t i = 0; i < route.count && !session->doomed; i++)
        txn_enlist_for_work(session, route.branches[i]);
    int64_t patient_until_ms = os_now_ms() + patience_ms;
    session->work_role = WORK_WHOLE;
    session->work_deadline_ms =
        ordered ? session->deadline_ms : LESSER(patient_until_ms, session->deadline_ms);
    run_ahead(session, &route, ordered);
    result = troth_commit(session, err);

    *impatient = result == TROTH_ROLLED_BACK && !ordered && session->doom_code == XAER_RMFAIL &&
                 os_now_ms() >= session->work_deadline_ms;
    if (*impatient)
        note_contention(contention);
    return result;
}

troth_result troth_batch_commit(troth_session *session, troth_batch *batch, const troth_options *options,
                                troth_error *err)
{
    if (!troth_in_transaction(session))
        pthread_testcancel();
    HOLD_CANCELLATION;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return result;
    txn_catch_up(session);
    if (session->failed) {
        (void)batch_check(batch, NULL);
        return troth_commit(session, err);
    }
    if (session->open && options != NULL)
        return error_set(err, TROTH_EUSAGE, "a transaction is open, so its options are set; pass NULL");
    if (session->open)
        return run_in_open(session, batch, WORK_TAIL, err);

    troth_error last;
    bool impatient = false;
    bool was_stale = false;
    for (unsigned attempt = 1;; attempt++) {
        result =
            run_whole(session, batch, options == NULL ? &(troth_options){0} : options, &impatient, &last);
        drop_work(session);
        if (result == TROTH_OK)
            return result;
        bool newly_stale = result == TROTH_ROLLED_BACK && session->work_was_stale && !was_stale;
        was_stale |= newly_stale;
        if (!impatient && !newly_stale && !native_wait_to_retry(&last, attempt))
            return error_copy(err, &last);
    }
}

troth_result troth_batch_run(troth_session *session, troth_batch *batch, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = native_check_begun(session, err);
    if (result != TROTH_OK)
        return result;
    return session->failed ? refuse_after_failure(session, batch, err)
                           : run_in_open(session, batch, WORK_PART, err);
}

static troth_result run_outside(troth_session *session, struct branch *branch, troth_error *err)
{
    const char *name = branch->resource->config->name;
    troth_batch *batch = session->batch;
    struct fault fault;
    if (!branch_connect_outside(session, branch, &fault))
        return error_from_fault(err, TROTH_ERESOURCE, name, &fault);
    int code = rm_run(branch->rm, &branch->work, manager_server_deadline(session->tm));
    /* A lone statement that failed did nothing, so it can be prepared afresh and run again. */
    if (code == XAER_RMERR && branch->work.stale && branch->work.statements.count == 1)
        code = rm_run(branch->rm, &branch->work, manager_server_deadline(session->tm));
    if (code == XA_OK)
        return TROTH_OK;
    if (code == XAER_RMFAIL && !session->tm->passive) /* Its session may be waiting for a lock. */
        housekeeping_ask(session->tm, &(struct orphan){branch->resource, rm_own_fence(branch->rm), {0, 0}});
    batch->failed = (const struct statement *)branch->work.failed;
    memcpy(batch->sqlstate, branch->work.sqlstate, sizeof batch->sqlstate);
    fault = *rm_fault(branch->rm);
    fault.kind = code == XAER_RMERR && branch->work.stale ? FAULT_CONFLICT : fault.kind;
    return error_from_fault(err, code == XAER_RMFAIL ? TROTH_IN_DOUBT : TROTH_ERESOURCE, name, &fault);
}

troth_result troth_batch_autocommit(troth_session *session, troth_batch *batch, troth_error *err)
{
    CANCELLATION_POINT;
    struct route route;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return result;
    if (session->failed)
        return refuse_after_failure(session, batch, err);
    if (session->open)
        return error_set(err, TROTH_EUSAGE, "a transaction is open; use troth_batch_run() in it");
    txn_catch_up(session);
    result = deal(session, batch, &route, err);
    if (result == TROTH_OK && route.count > 1)
        result = error_set(err, TROTH_EUSAGE, "statements for several resources need troth_batch_commit()");
    if (result == TROTH_OK && route.count == 1)
        result = run_outside(session, route.branches[0], err);
    drop_work(session);
    return result;
}
