#include "tm/txn/batch_run.h"

#include "tm/base/error.h"
#include "tm/manager/cleanup.h"
#include "tm/resource/batch.h"
#include "tm/txn/enlist.h"
#include "xa/base/unwind.h"

#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 500 }; /* And 1 ms for each statement. */

void batch_run_enlist(struct txn *txn, const struct batch_run *run)
{
    for (size_t i = 0; i < run->route_count && !txn_is_rollback_only(txn); i++)
        txn_enlist_for_work(txn, run->route[i]);
}

static void run_together(struct txn *txn, struct batch_run *run, struct branch *const *branches, size_t count)
{
    if (txn_is_rollback_only(txn))
        return;
    for (size_t i = 0; i < count; i++)
        statements_send(run, branches[i], RM_WORK);
    txn_collect(txn);
    for (size_t i = 0; i < count; i++)
        statements_check(txn, run, branches[i]);
}

/* Run all the statements but those that can travel with a prepare. */
static void run_ahead(struct txn *txn, struct batch_run *run)
{
    bool ordered = run->order != ORDER_NONE;
    struct branch *ahead[TROTH_MAX_RESOURCES];
    size_t count = 0;
    bool prepares = run->role != WORK_PART && txn_writer_count(txn) > 1;
    for (size_t i = 0; i < run->route_count; i++) {
        if (!prepares || run->route[i]->mode.read_only || (ordered && i + 1 < run->route_count))
            ahead[count++] = run->route[i];
    }
    size_t at_once = ordered ? 1 : count;
    for (size_t i = 0; i < count; i += at_once)
        run_together(txn, run, ahead + i, at_once);
}

troth_result batch_run_inside(troth_session *session, struct batch_run run, enum work_role role,
                              troth_error *err)
{
    struct txn *txn = &session->txn;
    troth_error mistake;
    txn->lifetime.used_by = thread_id();
    run.role = role;
    run.order = ORDER_ADDED;
    run.deadline_ms = txn->lifetime.deadline_ms;
    if (statements_deal(txn, &run, &mistake) != TROTH_OK) /* It must not go on as if the batch had run. */
        txn_blame_error(txn, &mistake);
    batch_run_enlist(txn, &run);
    run_ahead(txn, &run);
    if (role == WORK_PART && !txn_is_rollback_only(txn))
        return TROTH_OK;
    if (role == WORK_PART)
        session_fail(session);
    else
        txn_commit(txn, &run, RETURN_WHEN_COMPLETED);
    statements_release(txn);
    if (txn->verdict == VERDICT_ROLLED_BACK && run.was_stale)
        txn->error.retry = TROTH_RETRY_NOW;
    return txn_report(txn, err);
}

/* Other applications may name the resources differently, so the servers' identities come before the names. */
static int compare_branches(const void *first, const void *second)
{
    const struct branch *a = *(struct branch *const *)first;
    const struct branch *b = *(struct branch *const *)second;
    int order = txid_compare((struct txid){a->connection->resource->dialect, rm_server(a->connection->rm)},
                             (struct txid){b->connection->resource->dialect, rm_server(b->connection->rm)});
    return order != 0 ? order : strcmp(branch_name(a), branch_name(b));
}

void batch_run_commit(struct txn *txn, struct batch_run *run, int64_t patient_until_ms)
{
    if (run->order == ORDER_SHARED && !txn_is_rollback_only(txn))
        qsort((void *)run->route, run->route_count, sizeof(struct branch *), compare_branches);
    run->role = WORK_WHOLE;
    run->deadline_ms = LESSER(patient_until_ms, txn->lifetime.deadline_ms);
    run_ahead(txn, run);
    txn_commit(txn, run, RETURN_WHEN_COMPLETED);
}

/* Note which resource the batch names first. Returns whether another batch has named the two the other way.
 */
static bool is_ever_reversed(struct txn *txn, const struct batch_run *run)
{
    size_t first = (size_t)(run->route[0] - txn->branches);
    size_t second = (size_t)(run->route[1] - txn->branches);
    _Atomic uint64_t *named_before = txn->tm->named_before;
    if ((named_before[first] >> second & 1) == 0)
        named_before[first] |= (uint64_t)1 << second;
    return (named_before[second] >> first & 1) != 0;
}

static enum batch_order choose_order(struct txn *txn, const struct batch_run *run,
                                     const struct batch_contention *contention)
{
    if (run->route_count < 2)
        return ORDER_ADDED;
    if (run->order == ORDER_SHARED || contention_lasts(&contention->in_added_order))
        return ORDER_SHARED;
    bool is_reversed = is_ever_reversed(txn, run); /* Then the added order would only deadlock again. */
    if (run->members[0]->keeps_order)
        return ORDER_ADDED;
    if (!contention_lasts(&contention->at_once))
        return ORDER_NONE;
    return is_reversed ? ORDER_SHARED : ORDER_ADDED;
}

/* Returns whether it rolled back only because a round trip to all resources at once took too long. */
static bool run_and_commit(struct txn *txn, struct batch_run *run)
{
    struct batch_contention *contention = &txn->tm->contentions[run->shape % COUNT_OF(txn->tm->contentions)];
    int64_t patience_ms = PATIENCE_MS + (int64_t)run->members[0]->statements.count;
    run->order = choose_order(txn, run, contention);
    batch_run_enlist(txn, run);
    batch_run_commit(txn, run, run->order == ORDER_NONE ? os_now_ms() + patience_ms : NO_DEADLINE);
    bool stalled = txn->verdict == VERDICT_ROLLED_BACK && run->order == ORDER_NONE &&
                   txn->abort_code == XAER_RMFAIL && os_now_ms() >= run->deadline_ms && !txn_has_expired(txn);
    if (stalled || txn->victim.is_chosen)
        contention_note(run->order == ORDER_NONE ? &contention->at_once : &contention->in_added_order);
    return stalled;
}

/* A try that failed only for how Troth chose to send it is not one of the caller's. */
troth_result batch_run_whole(troth_session *session, struct batch_run run, const struct txn_options *options,
                             troth_error *err)
{
    struct txn *txn = &session->txn;
    struct retries retries = {.options = *options};
    troth_error last;
    for (bool was_stale = false;;) {
        struct batch_run this = run;
        bool began = statements_deal(txn, &this, &last) == TROTH_OK &&
                     session_begin(session, &retries.options, &last) == TROTH_OK;
        bool stalled = began && run_and_commit(txn, &this);
        statements_release(txn);
        if (began && txn_report(txn, &last) == TROTH_OK)
            return TROTH_OK;
        bool newly_stale = last.code == TROTH_ROLLED_BACK && this.was_stale && !was_stale;
        was_stale |= newly_stale;
        if (!stalled && !newly_stale && !retries_go_on(&retries, txn, &last))
            return error_copy(err, &last);
    }
}

static troth_result autocommit(troth_tm *tm, struct connection *connection, troth_error *err)
{
    const char *name = connection->resource->config->name;
    struct rm_work *work = &connection->work;
    struct fault fault;
    if (!connection_open_outside(connection, &fault))
        return error_from_fault(err, TROTH_ERESOURCE, name, &fault);
    int code = rm_run(connection->rm, work, manager_server_deadline(tm));
    /* A lone statement that failed did nothing, so it can be prepared afresh and run again. */
    if (code == XAER_RMERR && work->stale && work->statements.count == 1)
        code = rm_run(connection->rm, work, manager_server_deadline(tm));
    if (code == XA_OK)
        return TROTH_OK;
    if (code == XAER_RMFAIL && !tm->passive) { /* Its server session may be waiting for a lock. */
        os_lock(&tm->lock);
        cleanup_add_orphan(tm, (struct orphan){connection->resource, rm_own_fence(connection->rm), {0, 0}});
        os_unlock(&tm->lock);
    }
    fault = *rm_fault(connection->rm);
    fault.kind = code == XAER_RMERR && work->stale ? FAULT_CONFLICT : fault.kind;
    troth_result result =
        error_from_fault(err, code == XAER_RMFAIL ? TROTH_IN_DOUBT : TROTH_ERESOURCE, name, &fault);
    if (work->failed != NULL)
        batch_set_failed((const struct statement *)work->failed, work->sqlstate, err);
    return result;
}

troth_result batch_run_outside(troth_session *session, struct batch_run run, troth_error *err)
{
    troth_result result = statements_deal(&session->txn, &run, err);
    if (result == TROTH_OK && run.route_count > 1)
        result = error_set(err, TROTH_EUSAGE, "statements for several resources need troth_batch_commit()");
    if (result == TROTH_OK && run.route_count == 1)
        result = autocommit(session->tm, run.route[0]->connection, err);
    statements_release(&session->txn);
    return result;
}
