#include "tm/txn/superior.h"

#include "tm/base/error.h"

troth_result check_store_is_shared(const troth_tm *tm, troth_error *err)
{
    if (tm->store->votes != NULL)
        return TROTH_OK;
    return error_set(err, TROTH_ECONFIG,
                     "a transaction across processes needs a decision store that they share; set `decisions` "
                     "to resource:NAME or etcd://HOST:2379 in each, and run `troth init`");
}

static troth_result invite(struct txn *txn, troth_error *err)
{
    struct store *store = txn->tm->store;
    struct fault fault;
    troth_result result = check_store_is_shared(txn->tm, err);
    if (result != TROTH_OK)
        return result;
    if (txn->subordinates.token_count == TROTH_MAX_GUESTS)
        return error_set(err, TROTH_EUSAGE, "a transaction can have at most %d subordinates",
                         TROTH_MAX_GUESTS);
    txn->has_entries = true;
    if (txn->subordinates.token_count == 0 &&
        !store->votes->invite(store, txn->gtrid.txid, &txn->gtrid.label, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    return TROTH_OK;
}

troth_result superior_export(struct txn *txn, struct ticket *token, troth_error *err)
{
    troth_error failure;
    if (invite(txn, &failure) != TROTH_OK) {
        txn_blame_error(txn, &failure); /* Otherwise it could commit without the subordinate's part. */
        return error_copy(err, &failure);
    }
    int64_t left_ms = txn->lifetime.deadline_ms - os_now_ms();
    *token = (struct ticket){txn->gtrid.txid, txn->subordinates.token_count++,
                             (uint32_t)LESSER(GREATER(left_ms, 1), TICKET_ENDLESS)};
    return TROTH_OK;
}

static troth_result refuse_stranger(troth_error *err)
{
    return error_set(err, TROTH_EUSAGE, "the receipt is for another transaction's token");
}

static troth_result count_vote(struct txn *txn, const struct vote *vote, troth_error *err)
{
    struct subordinates *subordinates = &txn->subordinates;
    if (txid_compare(vote->superior, txn->gtrid.txid) != 0 || vote->token >= subordinates->token_count)
        return refuse_stranger(err);
    if (subordinates->receipts[vote->token].owner != 0)
        return error_set(err, TROTH_EUSAGE,
                         "another process's receipt for that token was accepted first, so this one's work "
                         "will be rolled back; export a token for each subordinate");
    if (subordinates->decisions.decisions.count + vote->decisions.decisions.count > TROTH_MAX_GUESTS)
        return error_set(err, TROTH_EUSAGE, "a transaction can have at most %d subordinates, theirs included",
                         TROTH_MAX_GUESTS);
    if (!state_merge(&subordinates->decisions, &vote->decisions)) {
        troth_error failure;
        error_no_memory(&failure);
        txn_blame_error(txn, &failure); /* Some of them may have gone in. */
        return error_copy(err, &failure);
    }
    subordinates->receipts[vote->token] = vote->subordinate;
    return TROTH_OK;
}

troth_result superior_accept(struct txn *txn, const struct ticket *receipt, troth_error *err)
{
    if (receipt->number >= txn->subordinates.token_count)
        return refuse_stranger(err);
    if (txid_compare(txn->subordinates.receipts[receipt->number], receipt->txid) == 0)
        return TROTH_OK;

    struct store *store = txn->tm->store;
    struct vote vote = {.subordinate = receipt->txid};
    struct fault fault;
    enum lookup lookup = store->votes->find_vote(store, &vote, &fault);
    if (lookup == LOOKUP_MISSING)
        fault_set(&fault, FAULT_TRANSIENT,
                  "the process that gave this receipt has since died or run out of time, and its work is "
                  "rolled back; send the token again, or roll back");
    troth_result failure = lookup == LOOKUP_MISSING ? TROTH_ROLLED_BACK : TROTH_ESTORE;
    troth_result result =
        lookup == LOOKUP_FOUND ? count_vote(txn, &vote, err) : error_from_fault(err, failure, NULL, &fault);
    state_release(&vote.decisions);
    return result;
}
