/* troth/pq.h - PostgreSQL, through libpq. */
#ifndef TROTH_PQ_H
#define TROTH_PQ_H

#include <libpq-fe.h>
#include <xa.h>

#ifdef __cplusplus
extern "C" {
#endif

struct troth_error;
struct troth_session;

/**
 * The session's connection to a PostgreSQL resource. Inside a transaction, this call makes the resource
 * take part; outside one, statements autocommit as usual.
 *
 * Never NULL. If the resource cannot take part, the transaction becomes rollback-only, every call on the
 * handle fails, and troth_commit() says why.
 *
 * Ownership: the session's. Do not close or reset it, and do not run COMMIT or ROLLBACK on it inside a
 *            transaction. Its address is the same after a reconnect.
 */
PGconn *troth_pq(struct troth_session *session, const char *resource);

/**
 * Have the resource use a connection that the application opened, such as ECPG's from ECPGget_PGconn(). It
 * must be idle and lead to the database of the resource's URL, which recovery still uses. From then on it
 * takes part in every transaction of the session.
 *
 * Ownership: the application's, to close after the session. Troth resets it if it breaks.
 *
 * @return A troth_result; 0 is success. -1 if `session` is NULL, and then `err` is not written.
 */
int troth_pq_adopt(struct troth_session *session, const char *resource, PGconn *connection,
                   struct troth_error *err);

/* For other transaction managers. The open string is a URL, or `file:PATH` holding one. */

/**
 * Lets every process of this user on this host join a branch, and finish it. Prefer it under a monitor. The
 * thread's handle stays the same, even if the monitor closes and reopens the switch.
 */
extern struct xa_switch_t troth_pq_join_switch;
/** Prepares in xa_prepare, which must be called in the process that did the work. */
extern struct xa_switch_t troth_pq_switch;
/** Prepares in xa_end, so that any process can finish the branch. */
extern struct xa_switch_t troth_pq_tms_switch;
/** Prepares in xa_end too, but joins a transaction through ax_reg when its connection is fetched. */
extern struct xa_switch_t troth_pq_tms_dynamic_switch;

/** The calling thread's connection under such a manager; fetch it after each xa_start. Never NULL. */
PGconn *troth_pq_xa_conn(int rmid);

/** Why the calling thread's last call to the switch failed. */
const char *troth_pq_xa_error(void);

#ifdef __cplusplus
}
#endif

#endif
