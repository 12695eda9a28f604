#include "drivers/mysql/errors.h"

#include <string.h>

/* Each of these proves a rollback. */
static const struct meaning {
    unsigned number;
    int code;
    enum fault_kind kind;
} meanings[] = {
    {DEADLOCK, XA_RBDEADLOCK, FAULT_CONFLICT},
    {ROLLED_BACK_DEADLOCK, XA_RBDEADLOCK, FAULT_CONFLICT},
    {SNAPSHOT_CONFLICT, XA_RBTRANSIENT, FAULT_CONFLICT},
    {LOCK_WAIT_TIMEOUT, XA_RBTIMEOUT, FAULT_TRANSIENT},
    {ROLLED_BACK_TIMEOUT, XA_RBTIMEOUT, FAULT_TRANSIENT},
    {SERVER_READ_ONLY, XA_RBOTHER, FAULT_TRANSIENT},
    {ROLLED_BACK, XA_RBROLLBACK, FAULT_TRANSIENT},
};

static const struct meaning *meaning_of(unsigned number)
{
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (meanings[i].number == number)
            return &meanings[i];
    }
    return NULL;
}

bool mysql_error_proves_rollback(unsigned number)
{
    return meaning_of(number) != NULL;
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

int mysql_explain(struct sql_conn *conn, const char *what, const struct reply *error)
{
    const struct meaning *meaning = meaning_of(error->number);
    /* MariaDB says this when it has already undone the branch, which it does only after a conflict. */
    if (error->number == WRONG_STATE && strstr(error->message, "ROLLBACK ONLY") != NULL)
        return sql_fail(conn, XA_RBDEADLOCK, FAULT_CONFLICT,
                        "the server rolled the transaction back, after a deadlock or a like conflict");
    return sql_fail(conn, meaning ? meaning->code : XA_RBOTHER, meaning ? meaning->kind : FAULT_PERMANENT,
                    "%s: %s (error %u)", what, error->message, error->number);
}
