/* superior.c - a transaction's guests: the tokens that it gives out, and the receipts that it must get back.
 */
#include "tm/base/error.h"
#include "tm/base/ticket.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

#include <string.h>

troth_result guests_check_store(const troth_session *session, troth_error *err)
{
    if (session->tm->store->votes != NULL)
        return TROTH_OK;
    return error_set(
        err, TROTH_ECONFIG,
        "a transaction across processes needs a decision store that they share; set `decisions` to "
        "resource:NAME or etcd://HOST:2379 in each, and run `troth init`");
}

static uint32_t time_left_ms(const troth_session *session)
{
    int64_t left = session->deadline_ms - os_now_ms();
    return left >= TICKET_ENDLESS ? TICKET_ENDLESS : (uint32_t)GREATER(left, 1);
}

static troth_result invite(troth_session *session, troth_error *err)
{
    struct store *store = session->tm->store;
    struct fault fault;
    troth_result result = guests_check_store(session, err);
    if (result != TROTH_OK)
        return result;
    if (session->guests.token_count == TROTH_MAX_GUESTS)
        return error_set(err, TROTH_EUSAGE, "a transaction can have at most %d guests", TROTH_MAX_GUESTS);
    session->guests.in_store = true;
    if (session->guests.token_count == 0 && !store->votes->invite(store, session->gtrid.txid, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    return TROTH_OK;
}

troth_result troth_export(troth_session *session, char token[TROTH_TOKEN_SIZE], troth_error *err)
{
    HOLD_CANCELLATION;
    troth_error failure;
    token[0] = '\0';
    troth_result result = native_check_open(session, err);
    if (result != TROTH_OK)
        return result;
    if (invite(session, &failure) != TROTH_OK) {
        txn_doom_with(session, &failure); /* Or it could commit without the guest's part. */
        return error_copy(err, &failure);
    }
    struct ticket ticket = {session->gtrid.txid, session->guests.token_count++, time_left_ms(session)};
    ticket_to_text(TICKET_TOKEN, &ticket, token);
    return TROTH_OK;
}

static troth_result count_vote(troth_session *session, const struct vote *vote, troth_error *err)
{
    struct guests *guests = &session->guests;
    if (txid_compare(vote->host, session->gtrid.txid) != 0 || vote->token >= guests->token_count)
        return error_set(err, TROTH_EUSAGE, "the receipt is for another transaction's token");
    if (guests->receipts[vote->token].owner != 0)
        return error_set(
            err, TROTH_EUSAGE,
            "another process's receipt for that token was accepted first, so this one's work will "
            "be rolled back; export a token for each guest");
    if (guests->decisions.decisions.count + vote->decisions.decisions.count > TROTH_MAX_GUESTS)
        return error_set(err, TROTH_EUSAGE, "a transaction can have at most %d guests, theirs included",
                         TROTH_MAX_GUESTS);
    if (!state_merge(&guests->decisions, &vote->decisions)) {
        troth_error failure;
        error_no_memory(&failure);
        txn_doom_with(session, &failure); /* Some of them may have gone in. */
        return error_copy(err, &failure);
    }
    guests->receipts[vote->token] = vote->guest;
    return TROTH_OK;
}

troth_result troth_accept(troth_session *session, const char *receipt, troth_error *err)
{
    HOLD_CANCELLATION;
    struct ticket ticket;
    troth_result result = native_check_open(session, err);
    if (result == TROTH_OK)
        result = ticket_from_text(TICKET_RECEIPT, &ticket, receipt, err);
    if (result != TROTH_OK)
        return result;
    if (ticket.number >= session->guests.token_count)
        return error_set(err, TROTH_EUSAGE, "the receipt is for another transaction's token");
    if (txid_compare(session->guests.receipts[ticket.number], ticket.txid) == 0)
        return TROTH_OK;

    struct store *store = session->tm->store;
    struct vote vote = {.guest = ticket.txid};
    struct fault fault;
    enum lookup lookup = store->votes->find_vote(store, &vote, &fault);
    if (lookup == LOOKUP_MISSING)
        fault_set(
            &fault, FAULT_TRANSIENT,
            "the process that gave this receipt has since died or run out of time, and its work is rolled "
            "back; send the token again, or roll back");
    result = lookup == LOOKUP_FOUND
                 ? count_vote(session, &vote, err)
                 : error_from_fault(err, lookup == LOOKUP_MISSING ? TROTH_ROLLED_BACK : TROTH_ESTORE, NULL,
                                    &fault);
    state_release(&vote.decisions);
    return result;
}

void guests_check_receipts(troth_session *session)
{
    unsigned missing = 0;
    struct fault fault;
    for (unsigned i = 0; i < session->guests.token_count; i++)
        missing += session->guests.receipts[i].owner == 0;
    if (missing == 0)
        return;
    fault_set(&fault, FAULT_TRANSIENT,
              "%u of the %u tokens that were exported had no receipt; pass each guest's to troth_accept()",
              missing, session->guests.token_count);
    txn_doom(session, NULL, XA_RBROLLBACK, &fault);
}

enum store_write guests_decide(troth_session *session, const struct decision *own, struct fault *fault)
{
    struct store *store = session->tm->store;
    if (state_put_decision(&session->guests.decisions, own))
        return store->votes->decide_all(store, own->key, &session->guests.decisions, fault);
    fault_no_memory(fault);
    return STORE_REFUSED;
}

void guests_leave(troth_session *session)
{
    struct store *store = session->tm->store;
    if (!session->guests.in_store && !session->guests.has_host)
        return;
    if (session->guests.in_store && !session->decided)
        store->votes->dismiss(store, session->gtrid.txid);
    state_release(&session->guests.decisions);
    memset(&session->guests, 0, sizeof session->guests);
}
