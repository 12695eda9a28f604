/*
 * subordinate.c - a transaction that is part of another process's.
 *
 * Once it has voted, a thread takes over its session until the root has decided, since the application may
 * well have nothing more to say to Troth, and the locks must go all the same.
 */
#include "tm/base/error.h"
#include "tm/base/ticket.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

enum { LONGEST_POLL_MS = 50, RETRY_PAUSE_MS = 100 };

static troth_result check_may_join(troth_session *session, struct txid host, troth_error *err)
{
    struct store *store = session->tm->store;
    struct fault fault;
    troth_result result = guests_check_store(session, err);
    if (result != TROTH_OK)
        return result;
    enum lookup lookup = store->votes->find_invitation(store, host, &fault);
    if (lookup == LOOKUP_MISSING)
        return error_set(err, TROTH_ROLLED_BACK,
                         "the token's transaction is over, or else its process uses another decision store");
    return lookup == LOOKUP_FOUND ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

/* To wait for that part to end would be to wait for a host that is waiting for us. */
static bool is_following(troth_session *session, struct txid host)
{
    os_lock(&session->lock);
    bool following =
        session->awaitable && session->state != TXN_NONE && txid_compare(session->awaited, host) == 0;
    os_unlock(&session->lock);
    return following;
}

troth_result troth_join(troth_session *session, const char *token, const troth_options *options,
                        troth_error *err)
{
    CANCELLATION_POINT;
    struct ticket ticket;
    troth_options own = options == NULL ? (troth_options){0} : *options;
    troth_result result = session_check(session, err);
    if (result == TROTH_OK)
        result = ticket_from_text(TICKET_TOKEN, &ticket, token, err);
    if (result != TROTH_OK)
        return result;
    if (is_following(session, ticket.txid))
        return error_set(err, TROTH_EUSAGE,
                         "this session has already prepared a part of that transaction; use its receipt, or "
                         "another session for another part");
    txn_catch_up(session);
    if ((result = check_may_join(session, ticket.txid, err)) != TROTH_OK)
        return result;
    /* If the host has a deadline, that is the default, so that the guest does not give up first. */
    bool unlimited = own.timeout_ms == 0 || own.timeout_ms == TROTH_NO_TIMEOUT;
    if (ticket.time_left_ms != TICKET_ENDLESS && (unlimited || own.timeout_ms > ticket.time_left_ms))
        own.timeout_ms = GREATER(ticket.time_left_ms, 1U);
    if ((result = troth_begin(session, &own, err)) != TROTH_OK)
        return result;
    session->guests.has_host = true;
    session->guests.host = ticket.txid;
    session->guests.host_token = ticket.number;
    return TROTH_OK;
}

static void wait_for_host(troth_session *session)
{
    struct store *store = session->tm->store;
    struct fault unused;
    /* The pause grows with the wait, so it adds about a quarter at most. */
    for (int64_t since_ms = os_now_ms(); !txn_has_expired(session);) {
        os_sleep_ms(LESSER(1 + (os_now_ms() - since_ms) / 4, LONGEST_POLL_MS));
        if (store->votes->find_invitation(store, session->guests.host, &unused) == LOOKUP_MISSING)
            return;
    }
}

static enum vote_state learn_fate(troth_session *session, struct fault *fault)
{
    struct store *store = session->tm->store;
    int64_t give_up_ms = manager_server_deadline(session->tm);
    for (;; os_sleep_ms(RETRY_PAUSE_MS)) {
        enum vote_state state = store->votes->conclude(store, session->gtrid.txid, fault);
        if (fate != VOTE_UNKNOWN || os_now_ms() >= give_up_ms)
            return fate;
    }
}

static enum verdict follow(troth_session *session, enum vote_state state, struct fault *fault)
{
    struct store *store = session->tm->store;
    if (fate == VOTE_TAKEN) {
        session->decided = true;
        txn_send_commits(session);
        return txn_collect_commits(session);
    }
    if (fate != VOTE_WITHDRAWN) {
        store->ops->renounce(store, session->gtrid.txid.owner);
        return txn_leave_in_doubt(session, fault);
    }
    if (txn_has_expired(session))
        txn_doom_as_expired(session);
    fault_set(fault, FAULT_PERMANENT,
              "the transaction that this one joined was rolled back, or ended without it");
    txn_doom(session, NULL, XA_RBROLLBACK, fault);
    return txn_abort(session);
}

static void *follow_host(void *argument)
{
    troth_session *session = argument;
    struct fault fault;
    wait_for_host(session);
    enum vote_state state = learn_fate(session, &fault);
    txn_take_back_handles(session);
    session->followed = stats_count_end(session, follow(session, fate, &fault));
    return NULL;
}

static bool cast_vote(troth_session *session, struct fault *fault)
{
    struct store *store = session->tm->store;
    struct guests *guests = &session->guests;
    struct participant participants[TROTH_MAX_RESOURCES];
    struct decision own = txn_decision(session, participants);
    if (!state_put_decision(&guests->decisions, &own))
        return fault_no_memory(fault);
    guests->in_store = true;
    return store->votes->cast(
        store, &(struct vote){own.key, guests->host, guests->host_token, guests->decisions}, fault);
}

static bool start_following(troth_session *session, struct fault *fault)
{
    BRANCH_EACH (branch, session)
        branch_withhold(branch);
    int errnum = os_thread_start(&session->follower, follow_host, session);
    if (errnum == 0)
        return true;
    txn_take_back_handles(session);
    return fault_errno(fault, errnum, "cannot start a thread");
}

/* XA ties such a branch to its thread, and nothing would keep the application off such a handle. */
static void check_can_follow(troth_session *session)
{
    struct fault fault;
    fault_set(
        &fault, FAULT_PERMANENT,
        "a joined transaction is finished in the background, which a vendor's switch, an ODBC handle or "
        "an adopted connection does not allow; make this process the root");
    BRANCH_EACH (branch, session) {
        if (branch->always_enlists)
            txn_doom(session, branch, XAER_INVAL, &fault);
    }
}

troth_result troth_prepare(troth_session *session, char receipt[TROTH_TOKEN_SIZE], troth_error *err)
{
    HOLD_CANCELLATION;
    struct fault fault;
    receipt[0] = '\0';
    troth_result result = native_check_begun(session, err);
    if (result == TROTH_OK && session->failed)
        return troth_commit(session, err);
    if (result != TROTH_OK)
        return result;
    if (!session->guests.has_host)
        return error_set(err, TROTH_EUSAGE,
                         "the transaction was not begun by troth_join(); call troth_commit()");
    struct ticket ticket = {session->gtrid.txid, session->guests.host_token, 0};
    session->awaited = session->guests.host;
    check_can_follow(session);
    txn_prepare(session);
    /* A vote for which no receipt is given cannot be taken, so rolling back stays safe. */
    if (!session->doomed && cast_vote(session, &fault) && start_following(session, &fault)) {
        session->awaitable = true;
        ticket_to_text(TICKET_RECEIPT, &ticket, receipt);
        return TROTH_OK;
    }
    if (!session->doomed)
        txn_doom(session, NULL, XA_RBOTHER, &fault);
    return native_report(session, stats_count_end(session, txn_abort(session)), err);
}

troth_result troth_await(troth_session *session, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return result;
    if (!session->awaitable)
        return error_set(err, TROTH_EUSAGE,
                         "the session's last transaction did not end with troth_prepare()");
    txn_catch_up(session);
    return native_report(session, session->followed, err);
}
