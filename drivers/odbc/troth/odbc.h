/* troth/odbc.h - PostgreSQL and MariaDB, through unixODBC. */
#ifndef TROTH_ODBC_H
#define TROTH_ODBC_H

#include <sql.h>
#include <sqlext.h>
#include <xa.h>

#ifdef __cplusplus
extern "C" {
#endif

struct troth_session;

/**
 * The session's connection to an ODBC resource. Once it has been fetched, the resource takes part in every
 * transaction of the session; outside one, statements autocommit as usual.
 *
 * Never NULL. If the resource cannot take part, the transaction becomes rollback-only, every call on the
 * handle fails, and troth_commit() says why.
 *
 * A statement that fails makes the transaction roll back. To go on instead, roll back to a savepoint.
 *
 * Ownership: the session's. Do not disconnect or free it. Inside a transaction, do not call SQLEndTran or
 *            change SQL_ATTR_AUTOCOMMIT. Its address is the same after a reconnect, but ODBC frees its
 *            statement handles then. So free yours before the transaction ends, or make them in the
 *            on-connect callback.
 */
SQLHDBC troth_odbc(struct troth_session *session, const char *resource);

/* For other transaction managers. The open string is a URL, or `file:PATH` holding one. */

/** Prepares in xa_prepare, which must be called in the process that did the work. */
extern struct xa_switch_t troth_odbc_switch;
/** Prepares in xa_end, so that any process can finish the branch. */
extern struct xa_switch_t troth_odbc_tms_switch;
/** Prepares in xa_end too, but joins a transaction through ax_reg when its connection is fetched. */
extern struct xa_switch_t troth_odbc_tms_dynamic_switch;

/** The calling thread's connection under such a manager; fetch it after each xa_start. Never NULL. */
SQLHDBC troth_odbc_xa_conn(int rmid);

/** Why the calling thread's last call to the switch failed. */
const char *troth_odbc_xa_error(void);

#ifdef __cplusplus
}
#endif

#endif
