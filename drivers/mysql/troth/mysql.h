/* troth/mysql.h - MySQL and MariaDB, through the client library that Troth was built with. */
#ifndef TROTH_MYSQL_H
#define TROTH_MYSQL_H

#include <mysql.h>
#include <xa.h>

#ifdef __cplusplus
extern "C" {
#endif

struct troth_session;

/**
 * The session's connection to a MySQL or MariaDB resource. Inside a transaction, this call makes the
 * resource take part; outside one, statements autocommit as usual.
 *
 * Never NULL. If the resource cannot take part, the transaction is doomed, every call on the handle fails,
 * and troth_commit() says why.
 *
 * Check every statement's result: unlike PostgreSQL, these servers undo only the statement that failed.
 * Troth sees only the last one's error, and rolls back for any but a duplicate key. To commit after handling
 * such an error, run another statement first; `DO 0` will do.
 *
 * Ownership: the session's. Do not close or reset it, or change its user. Its address is the same after a
 *            reconnect.
 */
MYSQL *troth_mysql(struct troth_session *session, const char *resource);

/* For other transaction managers. The open string is a URL, or `file:PATH` holding one. */

/** Prepares in xa_prepare, which must be called in the process that did the work. */
extern struct xa_switch_t troth_mysql_switch;
/** Prepares in xa_end, so that any process can finish the branch. */
extern struct xa_switch_t troth_mysql_tms_switch;
/** As the last, but it joins a transaction through ax_reg when its connection is fetched. */
extern struct xa_switch_t troth_mysql_tms_dynamic_switch;

/** The calling thread's connection under such a manager; fetch it after each xa_start. Never NULL. */
MYSQL *troth_mysql_xa_conn(int rmid);

/** Why the calling thread's last call to the switch failed. */
const char *troth_mysql_xa_error(void);

#ifdef __cplusplus
}
#endif

#endif
