/* watchdog.h - frees the locks of transactions that their threads have left too long. */
#ifndef TROTH_TM_TXN_WATCHDOG_H
#define TROTH_TM_TXN_WATCHDOG_H

#include "tm/txn/txn.h"

/* Look at every transaction in flight. It needs the manager's lock, and never waits. */
void watchdog_look(troth_tm *tm);

/*
 * Make a transaction roll back, if it is in flight and has not begun to decide. Any thread may call this. It
 * takes the manager's lock.
 */
void watchdog_cancel(troth_tm *tm, struct txn *txn);

#endif
