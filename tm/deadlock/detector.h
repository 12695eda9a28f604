/*
 * detector.h - breaks deadlocks that span servers, which no server can see.
 *
 * A transaction is *stuck* when a statement of one branch has had no reply for a while, and another branch
 * may hold locks. Only then does anything reach a server: a thread for each resource posts the stuck
 * transactions there, and reads who waits for whom. Every process picks the same victim (graph.h), and ends
 * only its own.
 *
 * Servers are read at different moments, so a cycle counts only when it is seen again in newer readings. A
 * mistake costs a rollback and never atomicity: no transaction is chosen once it has begun to decide
 * (tm/txn/victim.h).
 */
#ifndef TROTH_TM_DEADLOCK_DETECTOR_H
#define TROTH_TM_DEADLOCK_DETECTOR_H

#include "tm/manager/manager.h"

struct detector *
detector_create(troth_tm *tm); /* NULL when memory ran out. It starts threads only as they are needed. */
/* Call it with the manager's lock whenever that is woken. It never waits, and returns when to call it again.
 */
int64_t detector_look(struct detector *detector);
void detector_destroy(struct detector *detector); /* It takes NULL. */

#endif
