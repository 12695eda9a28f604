#include "tm/txn/last_resource.h"

#include "tm/resource/batch.h"

static struct rm_statement *decision_statement(const struct connection *connection)
{
    return &((struct statement *)connection->decision->statements.items)->work;
}

static bool add_decision(struct txn *txn, struct connection *connection)
{
    struct store *store = txn->tm->store;
    struct participant participants[TROTH_MAX_RESOURCES];
    struct decision decision = txn_decision(txn, participants);
    if ((connection->decision == NULL && troth_batch_new(&connection->decision, NULL) != TROTH_OK) ||
        !store->ops->draft(store, rm_server(connection->rm), &decision, connection->decision) ||
        batch_check(connection->decision, NULL) != TROTH_OK)
        return false;
    decision_statement(connection)->as_login = true;
    return rm_work_add(&connection->work, decision_statement(connection));
}

void last_resource_choose(struct txn *txn)
{
    const troth_tm *tm = txn->tm;
    if (tm->store_resource == NULL)
        return;
    struct branch *branch = &txn->branches[tm->store_resource - tm->resources];
    txn->last_resource = branch; /* The decision must not list it. */
    if (!branch_is_writer(branch) || !add_decision(txn, branch->connection))
        txn->last_resource = NULL;
}

void last_resource_send(struct txn *txn, const struct batch_run *run, int64_t deadline_ms)
{
    struct branch *branch = txn->last_resource;
    if (branch->connection->work.statements.count > 1) {
        statements_send(run, branch, RM_WORK);
        return;
    }
    (void)branch_call(branch, (struct rm_call){.verb = RM_START, .flags = TMJOIN}); /* It was ended. */
    branch_send(branch, (struct rm_call){.verb = RM_WORK,
                                         .deadline_ms = deadline_ms,
                                         .work = &branch->connection->work,
                                         .role = WORK_TAIL});
}

void last_resource_check(struct txn *txn, struct batch_run *run)
{
    struct store *store = txn->tm->store;
    struct branch *branch = txn->last_resource;
    struct rm_work *work = &branch->connection->work;
    const struct rm_statement *decision = decision_statement(branch->connection);
    struct fault fault;
    work->statements.count--;
    if (branch->code == XAER_RMERR && work->failed == decision) {
        const struct fault *cause = branch_fault(branch);
        fault_reword(&fault, cause,
                     "cannot record the decision, for which `troth init` creates the tables: %s",
                     cause->text);
        fault.kind = work->stale ? FAULT_CONFLICT : fault.kind;
        txn_set_cause(txn, branch, XA_RBOTHER, &fault);
        work->failed = NULL;
    }
    statements_check(txn, run, branch);
    if (branch->code == XA_OK && decision->row_count != 1) { /* The owner's lease is gone. */
        store->ops->renounce(store, txn->gtrid.txid.owner);
        txn_refuse(txn, XA_RBOTHER, FAULT_TRANSIENT, CLAIM_LOST);
    }
}
