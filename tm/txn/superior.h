/* superior.h - a transaction that others join: the tokens that it gives out, and the receipts that it gets.
 */
#ifndef TROTH_TM_TXN_SUPERIOR_H
#define TROTH_TM_TXN_SUPERIOR_H

#include "tm/base/ticket.h"
#include "tm/txn/txn.h"

/* Fails unless other processes can reach the decision store. */
troth_result check_store_is_shared(const troth_tm *tm, troth_error *err);
troth_result superior_export(struct txn *txn, struct ticket *token, troth_error *err);
troth_result superior_accept(struct txn *txn, const struct ticket *receipt, troth_error *err);

#endif
