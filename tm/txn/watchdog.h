/* watchdog.h - frees the locks of transactions that their threads have left too long. */
#ifndef TROTH_TM_TXN_WATCHDOG_H
#define TROTH_TM_TXN_WATCHDOG_H

#include "tm/manager/manager.h"

/* Look at every transaction in flight. It needs the manager's lock, and never waits. */
void watchdog_look(troth_tm *tm);

#endif
