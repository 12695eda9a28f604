/*
 * pool.h - the sessions that a manager lends through troth_session_borrow().
 *
 * Invariant: a session in the pool has no transaction, and each of its connections is idle or closed.
 */
#ifndef TROTH_TM_API_POOL_H
#define TROTH_TM_API_POOL_H

#include "tm/manager/manager.h"

struct pool *pool_create(troth_tm *tm); /* NULL when memory ran out. */
/* Stop closing idle connections. False if the thread that does so is still busy at the deadline. */
bool pool_stop(struct pool *pool, int64_t deadline_ms);
/* Its sessions stay on the manager's list, for troth_close() to close. It may be NULL. */
void pool_destroy(struct pool *pool);

void pool_give_back(struct pool *pool, troth_session *session);

#endif
