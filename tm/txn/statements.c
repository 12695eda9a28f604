#include "tm/txn/statements.h"

#include "tm/base/error.h"
#include "tm/resource/batch.h"

#include <inttypes.h>
#include <string.h>

enum { SHOWN_SQL = 48 };

static troth_result deal_one(struct txn *txn, struct batch_run *run, struct statement *statement,
                             troth_error *err)
{
    struct branch *branch = txn_branch(txn, statement->resource);
    const struct resource *resource = branch == NULL ? NULL : branch->connection->resource;
    if (resource == NULL || resource->xa_switch != NULL)
        return error_set(err, TROTH_EUSAGE,
                         "statement %zu: the configuration has no [resource %s] with a url",
                         batch_number_of(statement), statement->resource);
    if (resource->driver->cannot_run_work)
        return error_set(err, TROTH_EUSAGE,
                         "statement %zu: batches do not run through %s; use the handle of resource "
                         "\"%s\", or give it a postgresql:// or mysql:// url",
                         batch_number_of(statement), resource->driver->kind, statement->resource);
    if (!branch_has_work(branch)) {
        run->route[run->route_count++] = branch;
        branch->connection->work.statement_limit_ms = run->statement_limit_ms;
        run->shape = run->shape * 31 + statement->work.sql_hash;
    }
    branch->connection->is_altered |= statement->scope == SCOPE_SESSION;
    return rm_work_add(&branch->connection->work, &statement->work) ? TROTH_OK : error_no_memory(err);
}

troth_result statements_deal(struct txn *txn, struct batch_run *run, troth_error *err)
{
    troth_result result = TROTH_OK;
    for (size_t i = 0; i < run->member_count; i++) {
        if (result != TROTH_OK || (result = batch_check(run->members[i], err)) != TROTH_OK)
            break;
        ARRAY_EACH (struct statement, statement, &run->members[i]->statements)
            result = result == TROTH_OK ? deal_one(txn, run, statement, err) : result;
    }
    return result;
}

void statements_release(struct txn *txn)
{
    BRANCH_EACH (branch, txn) {
        branch->connection->work.statements.count = 0;
        branch->connection->work.statement_limit_ms = 0;
    }
}

void statements_send(const struct batch_run *run, struct branch *branch, enum rm_verb verb)
{
    branch_send(branch, (struct rm_call){.verb = verb,
                                         .deadline_ms = run->deadline_ms,
                                         .work = &branch->connection->work,
                                         .role = run->role});
}

static void blame(struct txn *txn, const struct branch *branch, const struct statement *statement,
                  const struct fault *cause)
{
    struct fault fault;
    fault_reword(&fault, cause, "statement %zu (%.*s%s): %s", batch_number_of(statement), SHOWN_SQL,
                 statement->work.sql, strlen(statement->work.sql) > SHOWN_SQL ? "..." : "", cause->text);
    bool is_first = !txn_is_rollback_only(txn);
    txn_set_cause(txn, branch, XA_RBROLLBACK, &fault);
    if (is_first)
        batch_set_failed(statement, branch->connection->work.sqlstate, &txn->error);
}

/* This comes before anything decides, since MySQL prepares a branch whatever became of its statements. */
static void check_counts(struct txn *txn, const struct branch *branch)
{
    const struct statement *wrong = batch_find_miscount(&branch->connection->work);
    struct fault fault;
    if (wrong == NULL)
        return;
    fault_set(&fault, FAULT_PERMANENT, "its row count was %" PRId64 ", not %" PRId64, wrong->work.row_count,
              wrong->expected_rows);
    fault.detail.cause = CAUSE_WRONG_COUNT;
    blame(txn, branch, wrong, &fault);
}

void statements_check(struct txn *txn, struct batch_run *run, struct branch *branch)
{
    struct rm_work *work = &branch->connection->work;
    if (branch->code == XA_OK)
        check_counts(txn, branch);
    else if (branch->code == XAER_RMERR && work->failed != NULL)
        blame(txn, branch, (const struct statement *)work->failed, branch_fault(branch));
    else if (branch->code == XAER_RMFAIL && txn_has_expired(txn))
        txn_blame_expiry(txn);
    else
        txn_blame(txn, branch);
    if (branch->code == XA_HEURMIX)
        branch->completion = COMPLETION_MIXED;
    if (run != NULL && branch->code == XAER_RMERR && work->stale)
        run->was_stale = true;
    bool was_last = run != NULL && branch_has_work(branch) && ++run->checked_count == run->route_count;
    work->statements.count = 0;
    if (was_last && run->on_checked != NULL && !txn_is_rollback_only(txn))
        run->on_checked(txn, run->context);
}
