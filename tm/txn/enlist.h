/* enlist.h - starting a transaction's branches. Any failure here makes the transaction rollback-only. */
#ifndef TROTH_TM_TXN_ENLIST_H
#define TROTH_TM_TXN_ENLIST_H

#include "tm/txn/txn.h"

/* Send the branch's start, unless it is enlisted already. The second waits for the answer. */
void txn_enlist(struct txn *txn, struct branch *branch);
void txn_await_start(struct txn *txn, struct branch *branch);
/* Have the branch started, or else ready for its statements to start it in the same round trip. */
void txn_enlist_for_work(struct txn *txn, struct branch *branch);
/* Take back a withheld handle. False if the application used it meanwhile. */
bool txn_restore_handle(struct txn *txn, struct branch *branch);

#endif
