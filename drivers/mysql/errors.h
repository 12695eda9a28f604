/* errors.h - the error numbers of MySQL and MariaDB, and what they mean. */
#ifndef TROTH_DRIVERS_MYSQL_ERRORS_H
#define TROTH_DRIVERS_MYSQL_ERRORS_H

#include "drivers/dialect.h"

/* Not from the client library's header, which the ODBC driver is built without. */
enum {
    SNAPSHOT_CONFLICT = 1020,
    DISK_FULL = 1021,
    DUPLICATE_KEY = 1022,
    OUT_OF_MEMORY = 1037,
    TOO_MANY_CONNECTIONS = 1040,
    OUT_OF_RESOURCES = 1041,
    NULL_REFUSED = 1048,
    SERVER_SHUTDOWN = 1053,
    DUPLICATE_ENTRY = 1062,
    NO_SUCH_SESSION = 1094,
    TABLE_FULL = 1114,
    CANNOT_START_THREAD = 1135,
    NO_SUCH_TABLE = 1146,
    DUPLICATE_UNIQUE = 1169,
    TOO_MANY_USER_CONNECTIONS = 1203,
    LOCK_WAIT_TIMEOUT = 1205,
    LOCK_TABLE_FULL = 1206,
    DEADLOCK = 1213,
    NO_PARENT_UNNAMED = 1216,
    HAS_CHILD_UNNAMED = 1217,
    USER_LIMIT_REACHED = 1226,
    UNKNOWN_STATEMENT = 1243,
    SERVER_READ_ONLY = 1290,
    INTERRUPTED = 1317,
    NO_DEFAULT = 1364,
    UNKNOWN_XID = 1397,
    WRONG_STATE = 1399, /* The server calls it XAER_RMFAIL, though nothing has failed. */
    WORK_OUTSIDE = 1400,
    XA_RECOVER_FAILED = 1401,
    ROLLED_BACK = 1402,
    DUPLICATE_XID = 1440,
    HAS_CHILD = 1451,
    NO_PARENT = 1452,
    TOO_MANY_STATEMENTS = 1461,
    TRANSACTION_IN_PROGRESS = 1568,
    DUPLICATE_IN_NAMED_KEY = 1586,
    ROLLED_BACK_TIMEOUT = 1613,
    ROLLED_BACK_DEADLOCK = 1614,
    NEEDS_PREPARING_AGAIN = 1615,
    TOO_MANY_TRANSACTIONS = 1637,
    DUPLICATE_IN_CHILD = 1761,
    DUPLICATE_IN_UNNAMED_CHILD = 1762,
    READ_ONLY_MODE = 1836,
    CONNECTION_KILLED = 1927,
    MARIADB_STATEMENT_TIMEOUT = 1969,
    STATEMENT_TIMEOUT = 3024,
    USER_LOCK_DEADLOCK = 3058,
    CERTIFICATION_FAILED = 3101,
    LOCK_NOT_FREE = 3572,
    CHECK_FAILED = 3819,
    MARIADB_CHECK_FAILED = 4025,
    CLIENT_TIMED_OUT = 4031,
};

/* Whether this error leaves it unknown what the server did. 0 stands for one without a number. */
bool mysql_error_loses_connection(unsigned number);
/* Whether a login failed only for lack of room. */
bool mysql_error_is_a_shortage(unsigned number);
/* Whether a statement with this error always takes its whole branch with it. */
bool mysql_error_undoes_branch(unsigned number);
/* Whether this error from ending a branch proves that it did not commit. */
bool mysql_error_proves_rollback(unsigned number);

/* Set the connection's fault to `what` and the error, and return the XA_RB* code that it stands for. */
int mysql_explain(struct sql_conn *conn, const char *what, const struct reply *error);

#endif
