/* join.c - the calls by which one transaction spans processes. */
#include "tm/base/error.h"
#include "tm/txn/session.h"
#include "tm/txn/subordinate.h"
#include "tm/txn/superior.h"
#include "xa/base/unwind.h"

troth_result troth_export(troth_session *session, char token[TROTH_TOKEN_SIZE], troth_error *err)
{
    HOLD_CANCELLATION;
    struct ticket ticket;
    token[0] = '\0';
    troth_result result = session_check_open(session, err);
    if (result == TROTH_OK && (result = superior_export(&session->txn, &ticket, err)) == TROTH_OK)
        ticket_to_text(TICKET_TOKEN, &ticket, token);
    return result;
}

troth_result troth_accept(troth_session *session, const char *receipt, troth_error *err)
{
    HOLD_CANCELLATION;
    struct ticket ticket;
    troth_result result = session_check_open(session, err);
    if (result == TROTH_OK)
        result = ticket_from_text(TICKET_RECEIPT, &ticket, receipt, err);
    return result != TROTH_OK ? result : superior_accept(&session->txn, &ticket, err);
}

static troth_result check_may_join(troth_session *session, struct txid superior, struct label *label,
                                   troth_error *err)
{
    const struct txn *last = &session->txn;
    struct store *store = session->tm->store;
    struct fault fault;
    /* To wait for that part to end would be to wait for a superior that is waiting for us. */
    if (last->superior.has_our_vote && last->phase != TXN_ENDED &&
        txid_compare(last->superior.txid, superior) == 0)
        return error_set(err, TROTH_EUSAGE,
                         "this session has already prepared a part of that transaction; use its receipt, or "
                         "another session for another part");
    session_catch_up(session);
    troth_result result = check_store_is_shared(session->tm, err);
    if (result != TROTH_OK)
        return result;
    enum lookup lookup = store->votes->find_invitation(store, superior, label, &fault);
    if (lookup == LOOKUP_MISSING)
        return error_set(err, TROTH_ROLLED_BACK,
                         "the token's transaction is over, or else its process uses another decision store");
    return lookup == LOOKUP_FOUND ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

troth_result troth_join(troth_session *session, const char *token, const troth_options *options,
                        troth_error *err)
{
    CANCELLATION_POINT;
    struct ticket ticket;
    troth_options own = options == NULL ? (troth_options){0} : *options;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return result;
    struct label label = session_take_label(session);
    struct label *inherited = label.text[0] == '\0' ? &label : NULL;
    if ((result = ticket_from_text(TICKET_TOKEN, &ticket, token, err)) != TROTH_OK ||
        (result = check_may_join(session, ticket.txid, inherited, err)) != TROTH_OK)
        return result;
    session->next_label = label;
    /* The superior's deadline is the default, so that the subordinate does not give up first. */
    bool unlimited = own.timeout_ms == 0 || own.timeout_ms == TROTH_NO_TIMEOUT;
    if (ticket.time_left_ms != TICKET_ENDLESS && (unlimited || own.timeout_ms > ticket.time_left_ms))
        own.timeout_ms = GREATER(ticket.time_left_ms, 1U);
    if ((result = troth_begin(session, &own, err)) == TROTH_OK)
        session->txn.superior = (struct superior){.txid = ticket.txid, .token = ticket.number};
    return result;
}

troth_result troth_prepare(troth_session *session, char receipt[TROTH_TOKEN_SIZE], troth_error *err)
{
    HOLD_CANCELLATION;
    receipt[0] = '\0';
    troth_result result = session_check_begun(session, err);
    if (result != TROTH_OK || session->failed)
        return result != TROTH_OK ? result : troth_commit(session, err);
    struct txn *txn = &session->txn;
    if (txn->superior.txid.owner == 0)
        return error_set(err, TROTH_EUSAGE,
                         "the transaction was not begun by troth_join(); call troth_commit()");
    if (!subordinate_vote(txn, &session->follower))
        return txn_report(txn, err);
    ticket_to_text(TICKET_RECEIPT, &(struct ticket){txn->gtrid.txid, txn->superior.token, 0}, receipt);
    return TROTH_OK;
}

troth_result troth_await(troth_session *session, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return result;
    if (!session->txn.superior.has_our_vote)
        return error_set(err, TROTH_EUSAGE,
                         "the session's last transaction did not end with troth_prepare()");
    session_catch_up(session);
    return txn_report(&session->txn, err);
}
