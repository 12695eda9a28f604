#include "tm/txn/subordinate.h"

#include "tm/txn/commit.h"

enum { LONGEST_POLL_MS = 50, RETRY_PAUSE_MS = 100 };

static void wait_for_superior(const struct txn *txn)
{
    struct store *store = txn->tm->store;
    struct fault unused;
    /* The pause grows with the wait, so it adds about a quarter at most. */
    for (int64_t since_ms = os_now_ms(); !txn_has_expired(txn);) {
        os_sleep_ms(LESSER(1 + (os_now_ms() - since_ms) / 4, LONGEST_POLL_MS));
        if (store->votes->find_invitation(store, txn->superior.txid, NULL, &unused) == LOOKUP_MISSING)
            return;
    }
}

/* Withdraw the vote, unless the root has taken it. */
static enum store_write learn_decision(struct txn *txn, struct fault *fault)
{
    struct store *store = txn->tm->store;
    int64_t give_up_ms = manager_server_deadline(txn->tm);
    enum vote_state state;
    while ((state = store->votes->conclude(store, txn->gtrid.txid, fault)) == VOTE_UNKNOWN &&
           os_now_ms() < give_up_ms)
        os_sleep_ms(RETRY_PAUSE_MS);
    if (state == VOTE_TAKEN)
        return STORE_DURABLE;
    if (state != VOTE_WITHDRAWN) { /* Once our claim is gone, recovery can find out. */
        store->ops->renounce(store, txn->gtrid.txid.owner);
        return STORE_IN_DOUBT;
    }
    if (txn_has_expired(txn))
        txn_blame_expiry(txn);
    fault_set(fault, FAULT_PERMANENT,
              "the transaction that this one joined was rolled back, or ended without it");
    return STORE_REFUSED;
}

static void *follow_superior(void *txn)
{
    struct fault fault;
    wait_for_superior(txn);
    txn_complete(txn, learn_decision(txn, &fault), &fault);
    return NULL;
}

static bool cast_vote(struct txn *txn, struct fault *fault)
{
    struct store *store = txn->tm->store;
    struct log_state *decisions = &txn->subordinates.decisions;
    struct participant participants[TROTH_MAX_RESOURCES];
    struct decision own = txn_decision(txn, participants);
    if (!state_put_decision(decisions, &own))
        return fault_no_memory(fault);
    txn->has_entries = true;
    return store->votes->cast(
        store, &(struct vote){own.key, txn->superior.txid, txn->superior.token, *decisions}, fault);
}

/* XA ties such a branch to its thread, and nothing would keep the application off such a handle. */
static void check_can_follow(struct txn *txn)
{
    struct fault fault;
    fault_set(&fault, FAULT_PERMANENT,
              "a joined transaction is finished in the background, which a vendor's switch, an ODBC handle "
              "or an adopted connection does not allow; make this process the root");
    BRANCH_EACH (branch, txn) {
        if (branch->connection->always_enlists)
            txn_set_cause(txn, branch, XAER_INVAL, &fault);
    }
}

bool subordinate_vote(struct txn *txn, struct os_thread *follower)
{
    struct fault fault;
    check_can_follow(txn);
    if (!txn_prepare(txn))
        return false;
    if (cast_vote(txn, &fault)) {
        int errnum = os_thread_start(follower, follow_superior, txn);
        txn->superior.has_our_vote = errnum == 0 || fault_errno(&fault, errnum, "cannot start a thread");
    }
    /* A vote for which no receipt is given cannot be taken, so rolling back stays safe. */
    if (!txn->superior.has_our_vote)
        txn_complete(txn, STORE_REFUSED, &fault);
    return txn->superior.has_our_vote;
}
