/* troth/mysql.h - MySQL and MariaDB, through the client library that Troth was built with. */
#ifndef TROTH_MYSQL_H
#define TROTH_MYSQL_H

#include <mysql.h>
#include <stdbool.h>
#include <xa.h>

#ifdef __cplusplus
extern "C" {
#endif

struct troth_session;

/**
 * The session's connection to a MySQL or MariaDB resource. Inside a transaction, this call makes the
 * resource take part; outside one, statements autocommit as usual.
 *
 * Never NULL. If the resource cannot take part, the transaction becomes rollback-only, every call on the
 * handle fails, and troth_commit() says why.
 *
 * A statement that fails makes the transaction roll back, wherever it stands and whatever its error, a
 * duplicate key included. To go on after one, roll back to a savepoint that was set before it, or call
 * troth_mysql_error_handled().
 *
 * Ownership: the session's. Do not close or reset it, or change its user. Its address is the same after a
 *            reconnect.
 */
MYSQL *troth_mysql(struct troth_session *session, const char *resource);

/**
 * Say that the program has dealt with the latest failure on this handle, so that the rest of the
 * transaction may commit without it. It clears mysql_errno(), sends nothing, and works under any manager.
 *
 * Returns false, and changes nothing, if the handle is not Troth's or the transaction can no longer commit.
 * That is so after an earlier failure that was not handled, a deadlock, a lost connection or a failed batch.
 * Whatever it returns, a transaction that the server has undone does not commit.
 */
bool troth_mysql_error_handled(MYSQL *handle);

/* For other transaction managers. The open string is a URL, or `file:PATH` holding one. */

/**
 * Lets every process of this user on this host join a branch, and finish it. Prefer it under a monitor. The
 * thread's handle stays the same, even if the monitor closes and reopens the switch.
 */
extern struct xa_switch_t troth_mysql_join_switch;
/** Prepares in xa_prepare, which must be called in the process that did the work. */
extern struct xa_switch_t troth_mysql_switch;
/** Prepares in xa_end, so that any process can finish the branch. */
extern struct xa_switch_t troth_mysql_tms_switch;
/** Prepares in xa_end too, but joins a transaction through ax_reg when its connection is fetched. */
extern struct xa_switch_t troth_mysql_tms_dynamic_switch;

/** The calling thread's connection under such a manager; fetch it after each xa_start. Never NULL. */
MYSQL *troth_mysql_xa_conn(int rmid);

/** Why the calling thread's last call to the switch failed. */
const char *troth_mysql_xa_error(void);

#ifdef __cplusplus
}
#endif

#endif
