/* statements.c - sends a branch its share of a batch, and checks what came back. */
#include "tm/resource/batch.h"
#include "tm/txn/session.h"

#include <inttypes.h>
#include <string.h>

enum { SHOWN_SQL = 48 };

void work_send(troth_session *session, struct branch *branch, enum rm_verb verb)
{
    struct rm_call call = {
        verb,          &branch->xid,      TMNOFLAGS, branch->mode, session->work_deadline_ms,
        &branch->work, session->work_role};
    rm_send(branch->rm, &call);
    branch->waiting = true;
}

static void blame(troth_session *session, const struct branch *branch, const struct statement *statement,
                  const struct fault *cause)
{
    struct fault fault;
    fault_set(&fault, cause->kind, "statement %zu (%.*s%s): %s", batch_number_of(session->batch, statement),
              SHOWN_SQL, statement->work.sql, strlen(statement->work.sql) > SHOWN_SQL ? "..." : "",
              cause->text);
    if (!session->doomed) {
        session->batch->failed = statement;
        memcpy(session->batch->sqlstate, branch->work.sqlstate, sizeof branch->work.sqlstate);
    }
    txn_doom(session, branch, XA_RBROLLBACK, &fault);
}

/* Before anything decides: MySQL prepares and commits a branch whatever became of its statements. */
static void check_counts(troth_session *session, const struct branch *branch)
{
    ARRAY_EACH (struct rm_statement *const, work, &branch->work.statements) {
        const struct statement *statement = (const struct statement *)*work;
        struct fault fault;
        if (statement->expected_rows == TROTH_ANY_ROWS ||
            statement->expected_rows == statement->work.row_count)
            continue;
        fault_set(&fault, FAULT_PERMANENT, "its row count was %" PRId64 ", not %" PRId64,
                  statement->work.row_count, statement->expected_rows);
        blame(session, branch, statement, &fault);
        return;
    }
}

void work_check(troth_session *session, struct branch *branch)
{
    if (branch->code == XA_OK)
        check_counts(session, branch);
    else if (branch->code == XAER_RMERR && branch->work.failed != NULL)
        blame(session, branch, (const struct statement *)branch->work.failed, rm_fault(branch->rm));
    else if (branch->code == XAER_RMFAIL && txn_has_expired(session))
        txn_doom_as_expired(session);
    else
        txn_doom(session, branch, branch->code, rm_fault(branch->rm));
    if (branch->code == XA_HEURMIX)
        branch->completion = COMPLETION_MIXED;
    session->work_was_stale |= branch->code == XAER_RMERR && branch->work.stale;
    branch->work.statements.count = 0;
}
