#include "tm/txn/release.h"

#include "tm/base/error.h"
#include "tm/manager/cleanup.h"

#include <string.h>

bool txn_record_mixed(struct txn *txn, enum completion intended)
{
    static const troth_outcome outcomes[COMPLETION_COUNT] = {[COMPLETION_COMMITTED] = TROTH_OUTCOME_COMMITTED,
                                                             [COMPLETION_ROLLED_BACK] =
                                                                 TROTH_OUTCOME_ROLLED_BACK,
                                                             [COMPLETION_MIXED] = TROTH_OUTCOME_MIXED};
    struct branch_end ends[TROTH_MAX_RESOURCES];
    size_t count = 0;
    BRANCH_EACH (branch, txn) {
        ends[count].outcome =
            outcomes[branch->completion == COMPLETION_PENDING ? intended : branch->completion];
        memcpy(ends[count].resource, branch_name(branch), TROTH_NAME_SIZE);
        count += ends[count].outcome != TROTH_OUTCOME_UNKNOWN;
    }
    return cleanup_record_mixed(txn->tm, (struct outcome){.key = txn->gtrid.txid,
                                                          .text = txn->error.message,
                                                          .label = txn->gtrid.label,
                                                          .ends = {ends, count, count}});
}

static bool record_mixed(struct txn *txn, const struct branch *culprit, enum completion intended)
{
    static const char *const deeds[COMPLETION_COUNT] = {
        [COMPLETION_COMMITTED] = "committed",
        [COMPLETION_ROLLED_BACK] = "rolled back",
        [COMPLETION_VANISHED] = "was finished by someone else, who may have rolled it back",
        [COMPLETION_MIXED] = "may have kept part of its work",
        [COMPLETION_HAZARD] = "cannot say what it did",
    };
    error_set(&txn->error, TROTH_MIXED, "resource \"%s\" %s, while the transaction was to %s: %s",
              branch_name(culprit), deeds[culprit->completion],
              intended == COMPLETION_COMMITTED ? "commit" : "roll back", branch_fault(culprit)->text);
    memcpy(txn->error.resource, branch_name(culprit), TROTH_NAME_SIZE);
    return txn_record_mixed(txn, intended);
}

/* A resource may forget a heuristic outcome only once the store has it. */
static void record_heuristics(struct txn *txn, enum completion intended)
{
    struct rm_call forget = {.verb = RM_FORGET};
    bool recorded = true;
    BRANCH_EACH (branch, txn) {
        if (completion_is_heuristic(branch->completion, intended)) {
            recorded = record_mixed(txn, branch, intended);
            break;
        }
    }
    BRANCH_EACH (branch, txn) {
        if (!branch_is_started(branch) || !xa_is_heuristic(branch->code))
            continue;
        forget.deadline_ms = manager_server_deadline(txn->tm);
        int code = recorded ? branch_call(branch, forget) : XAER_RMFAIL;
        /* While the resource still lists the branch, recovery needs the decision to judge it by. */
        if (code != XA_OK && code != XAER_NOTA)
            branch->completion = COMPLETION_PENDING;
    }
}

static void record_ending(struct txn *txn)
{
    struct store *store = txn->tm->store;
    struct rollback rollback = {.txid = txn->gtrid.txid};
    BRANCH_EACH (branch, txn)
        rollback.resources |= (uint64_t)(branch->phase == BRANCH_PREPARING) << (branch - txn->branches);
    if (txn->phase == TXN_DECIDED) {
        struct participant participants[TROTH_MAX_RESOURCES];
        struct decision decision = txn_decision(txn, participants);
        store->ops->progress(store, &decision);
    } else if (txn->phase == TXN_ABORTING && rollback.resources != 0) {
        cleanup_add_rollback(txn->tm, rollback);
    } else { /* It has no branch that could come back, so it need not break a span of the history. */
        store->ops->close_gap(store, txn->gtrid.txid, SPAN_COMMITTED);
    }
}

enum verdict txn_conclude(struct txn *txn)
{
    enum completion intended = txn->phase == TXN_ABORTING ? COMPLETION_ROLLED_BACK : COMPLETION_COMMITTED;
    bool seen[COMPLETION_COUNT] = {false};
    BRANCH_EACH (branch, txn)
        seen[branch->completion] = true;
    record_heuristics(txn, intended);
    record_ending(txn);
    txn_release(txn);
    return verdict_of(seen, intended);
}

void txn_release(struct txn *txn)
{
    troth_tm *tm = txn->tm;
    bool must_dismiss = txn->has_entries && txn->phase != TXN_DECIDED; /* A decision replaces them. */
    BRANCH_EACH (branch, txn) {
        if (branch_is_carried(branch))
            rm_close(branch->connection->rm);
    }
    /* Orphans are queued under the same lock, so that recovery never acts on a branch ahead of its fence. */
    os_lock(&tm->lock);
    BRANCH_EACH (branch, txn) {
        if (branch->completion == COMPLETION_PENDING)
            cleanup_ask(tm);
        if (!branch_is_started(branch))
            continue;
        if (!rm_is_open(branch->connection->rm))
            cleanup_add_orphan(tm,
                               (struct orphan){branch->connection->resource, branch->fence, txn->gtrid.txid});
        branch_move(branch, BRANCH_RELEASED);
    }
    manager_leave(&txn->entry);
    txn_move(txn, TXN_ENDED);
    os_unlock(&tm->lock);
    if (must_dismiss)
        tm->store->votes->dismiss(tm->store, txn->gtrid.txid);
    state_release(&txn->subordinates.decisions);
}
