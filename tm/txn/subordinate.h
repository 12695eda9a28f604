/*
 * subordinate.h - a transaction that is part of another process's.
 *
 * Once it has voted, a thread takes it over until the root has decided, since the application may well have
 * nothing more to say to Troth, and the locks must go all the same.
 */
#ifndef TROTH_TM_TXN_SUBORDINATE_H
#define TROTH_TM_TXN_SUBORDINATE_H

#include "tm/txn/txn.h"

/* Prepare, leave a vote in the store, and start that thread. False if it has rolled back instead. */
bool subordinate_vote(struct txn *txn, struct os_thread *follower);

#endif
