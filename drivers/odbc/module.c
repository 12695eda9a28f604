/* module.c - what libtroth-odbc exports. */
#pragma GCC visibility push(default)
#include <troth/odbc.h>
#pragma GCC visibility pop

#include "drivers/module.h"
#include "drivers/odbc/connection.h"

#include <pthread.h>

DEFINE_SWITCHES(odbc)
DEFINE_ENTRY_POINT(ndrx_get_xa_switch, troth_odbc_tms_switch)

/* Never connected, so every statement on it fails. unixODBC lets threads share it. */
static struct odbc_handles dead;

static void open_dead_handle(void)
{
    (void)odbc_handles_open(&dead);
}

static SQLHDBC or_dead_handle(SQLHDBC handle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (handle != SQL_NULL_HDBC)
        return handle;
    pthread_once(&once, open_dead_handle);
    return dead.connection;
}

SQLHDBC troth_odbc(struct troth_session *session, const char *resource)
{
    return or_dead_handle(rm_borrow_handle(session, resource, &troth_odbc_driver));
}

SQLHDBC troth_odbc_xa_conn(int rmid)
{
    return or_dead_handle(export_handle(rmid));
}
