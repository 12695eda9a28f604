#include "drivers/mysql/errors.h"

#include <string.h>

/* The kind and the cause are those of the like error on PostgreSQL. The last row is for all other numbers. */
static const struct meaning {
    unsigned number;
    int code;
    enum fault_kind kind;
    enum fault_cause cause;
    bool proves_rollback;
} meanings[] = {
    {DEADLOCK, XA_RBDEADLOCK, FAULT_CONFLICT, CAUSE_DEADLOCK, true},
    {ROLLED_BACK_DEADLOCK, XA_RBDEADLOCK, FAULT_CONFLICT, CAUSE_DEADLOCK, true},
    {USER_LOCK_DEADLOCK, XA_RBDEADLOCK, FAULT_CONFLICT, CAUSE_DEADLOCK, false},
    {SNAPSHOT_CONFLICT, XA_RBTRANSIENT, FAULT_CONFLICT, CAUSE_SERIALIZATION, true},
    {CERTIFICATION_FAILED, XA_RBTRANSIENT, FAULT_CONFLICT, CAUSE_SERIALIZATION, false},
    {LOCK_WAIT_TIMEOUT, XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_LOCK_TIMEOUT, true},
    {LOCK_NOT_FREE, XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_LOCK_TIMEOUT, false},
    {ROLLED_BACK_TIMEOUT, XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_TIMEOUT, true},
    {STATEMENT_TIMEOUT, XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_TIMEOUT, false},
    {MARIADB_STATEMENT_TIMEOUT, XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_TIMEOUT, false},
    {INTERRUPTED, XA_RBTIMEOUT, FAULT_TRANSIENT, CAUSE_TIMEOUT, false},
    {ROLLED_BACK, XA_RBROLLBACK, FAULT_TRANSIENT, CAUSE_OTHER, true},
    {SERVER_READ_ONLY, XA_RBOTHER, FAULT_TRANSIENT, CAUSE_OTHER, true},
    {CONNECTION_KILLED, XA_RBCOMMFAIL, FAULT_TRANSIENT, CAUSE_UNREACHABLE, false},
    {SERVER_SHUTDOWN, XA_RBCOMMFAIL, FAULT_TRANSIENT, CAUSE_UNREACHABLE, false},
    {READ_ONLY_MODE, XA_RBOTHER, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {DISK_FULL, XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {TABLE_FULL, XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {LOCK_TABLE_FULL, XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {OUT_OF_MEMORY, XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {OUT_OF_RESOURCES, XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {TOO_MANY_STATEMENTS, XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {TOO_MANY_TRANSACTIONS, XA_RBTRANSIENT, FAULT_TRANSIENT, CAUSE_OTHER, false},
    {DUPLICATE_ENTRY, XA_RBOTHER, FAULT_PERMANENT, CAUSE_DUPLICATE_KEY, false},
    {DUPLICATE_KEY, XA_RBOTHER, FAULT_PERMANENT, CAUSE_DUPLICATE_KEY, false},
    {DUPLICATE_UNIQUE, XA_RBOTHER, FAULT_PERMANENT, CAUSE_DUPLICATE_KEY, false},
    {DUPLICATE_IN_NAMED_KEY, XA_RBOTHER, FAULT_PERMANENT, CAUSE_DUPLICATE_KEY, false},
    {DUPLICATE_IN_CHILD, XA_RBOTHER, FAULT_PERMANENT, CAUSE_DUPLICATE_KEY, false},
    {DUPLICATE_IN_UNNAMED_CHILD, XA_RBOTHER, FAULT_PERMANENT, CAUSE_DUPLICATE_KEY, false},
    {NO_PARENT, XA_RBOTHER, FAULT_PERMANENT, CAUSE_FOREIGN_KEY, false},
    {NO_PARENT_UNNAMED, XA_RBOTHER, FAULT_PERMANENT, CAUSE_FOREIGN_KEY, false},
    {HAS_CHILD, XA_RBOTHER, FAULT_PERMANENT, CAUSE_FOREIGN_KEY, false},
    {HAS_CHILD_UNNAMED, XA_RBOTHER, FAULT_PERMANENT, CAUSE_FOREIGN_KEY, false},
    {CHECK_FAILED, XA_RBOTHER, FAULT_PERMANENT, CAUSE_CHECK, false},
    {MARIADB_CHECK_FAILED, XA_RBOTHER, FAULT_PERMANENT, CAUSE_CHECK, false},
    {NULL_REFUSED, XA_RBOTHER, FAULT_PERMANENT, CAUSE_NOT_NULL, false},
    {NO_DEFAULT, XA_RBOTHER, FAULT_PERMANENT, CAUSE_NOT_NULL, false},
    {0, XA_RBOTHER, FAULT_PERMANENT, CAUSE_OTHER, false},
};

static const struct meaning *meaning_of(unsigned number)
{
    const struct meaning *meaning = meanings;
    while (meaning->number != number && meaning->number != 0)
        meaning++;
    return meaning;
}

bool mysql_error_proves_rollback(unsigned number)
{
    return meaning_of(number)->proves_rollback;
}

bool mysql_error_loses_connection(unsigned number)
{
    bool is_the_clients = (number >= 2000 && number < 3000) || (number >= 5000 && number < 6000);
    return number == 0 || is_the_clients || number == SERVER_SHUTDOWN || number == CONNECTION_KILLED ||
           number == CLIENT_TIMED_OUT;
}

bool mysql_error_is_a_shortage(unsigned number)
{
    return number == TOO_MANY_CONNECTIONS || number == TOO_MANY_USER_CONNECTIONS ||
           number == USER_LIMIT_REACHED || number == CANNOT_START_THREAD || number == OUT_OF_RESOURCES;
}

bool mysql_error_undoes_branch(unsigned number)
{
    return number == DEADLOCK || number == SNAPSHOT_CONFLICT;
}

/* The server names the branch's state in English, whatever the language of the message. */
static bool is_refused_in(const struct reply *error, const char *state)
{
    return error->number == WRONG_STATE && strstr(error->message, state) != NULL;
}

int mysql_explain(struct sql_conn *conn, const char *what, const struct reply *error)
{
    static const char tried_to_end[] =
        "; the statement, or a procedure that it called, tried to end the transaction with COMMIT, ROLLBACK, "
        "BEGIN, or something that commits implicitly, such as CREATE or TRUNCATE; take that out";
    /* MariaDB says this when it has already undone the branch, which it does only after a conflict. */
    if (is_refused_in(error, "ROLLBACK ONLY")) {
        sql_fail(conn, XA_RBDEADLOCK, FAULT_CONFLICT,
                 "the server rolled the transaction back, after a deadlock or a like conflict");
        sql_add_detail(conn, CAUSE_DEADLOCK, error);
        return XA_RBDEADLOCK;
    }
    bool means_another =
        error->number == MARIADB_CHECK_FAILED && strcmp(error->sqlstate, "23000") != 0; /* As on MySQL. */
    const struct meaning *meaning = meaning_of(means_another ? 0 : error->number);
    sql_fail(conn, meaning->code, meaning->kind, "%s: %s (error %u)%s", what, error->message, error->number,
             is_refused_in(error, "ACTIVE") ? tried_to_end : "");
    sql_add_detail(conn, meaning->cause, error);
    return meaning->code;
}
