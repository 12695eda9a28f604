/*
 * release.h - the last step of every transaction: accounting for its branches, and letting go of them.
 *
 * A branch counts as finished here only when its own connection said so. Any other is handed to recovery, and
 * its decision stays in the store until recovery has seen it through.
 */
#ifndef TROTH_TM_TXN_RELEASE_H
#define TROTH_TM_TXN_RELEASE_H

#include "tm/txn/txn.h"

/* Record in the store what the branches did, release the transaction, and return what that adds up to. */
enum verdict txn_conclude(struct txn *txn);
/* Only release it, as when its outcome is not known. */
void txn_release(struct txn *txn);
/* Record its error as a heuristic outcome, with what became of each branch. False if that is not yet durable.
 */
bool txn_record_mixed(struct txn *txn, enum completion intended);

#endif
