#include "tests/odbc/through_odbc.h"

const char *odbc_driver_name(enum server server)
{
    return server == ORDERS ? "PostgreSQL Unicode" : "MariaDB Unicode";
}

/* Debian registers psqlODBC with its log turned on. */
const char *odbc_url(enum server server)
{
    return text("odbc:DRIVER={%s};SERVER=127.0.0.1;PORT=%d;DATABASE=%s;UID=troth;PWD=%s;CommLog=0;",
                odbc_driver_name(server), server_port(server), server_name(server), sandbox_password());
}

void odbc_open(struct bank *bank, const char *troth_lines, const char *orders_settings,
               const char *billing_settings)
{
    bank_configure(bank, troth_lines,
                   text("[resource orders]\nurl = %s%s\n[resource billing]\nurl = %s%s\n", odbc_url(ORDERS),
                        orders_settings, odbc_url(BILLING), billing_settings));
    bank_open(bank);
}

SQLCHAR *odbc_text(const char *sql)
{
    union {
        const char *given;
        SQLCHAR *taken;
    } copy = {text("%s", sql)};
    return copy.taken;
}

bool odbc_execute(SQLHDBC handle, const char *sql)
{
    SQLHSTMT statement;
    if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, handle, &statement)))
        return false;
    SQLRETURN status = SQLExecDirect(statement, odbc_text(sql), SQL_NTS);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    return SQL_SUCCEEDED(status) || status == SQL_NO_DATA;
}

static bool run_in_session(troth_session *session, enum server server, const char *sql)
{
    return odbc_execute(troth_odbc(session, server_name(server)), sql);
}

static bool run_under_monitor(int rmid, const char *sql)
{
    return odbc_execute(troth_odbc_xa_conn(rmid), sql);
}

__attribute__((constructor)) static void use_odbc(void)
{
    bank_drivers = (struct bank_drivers){odbc_url, run_in_session, .take_batches = false};
    EACH_SERVER (server)
        subjects[server] =
            (struct subject){&troth_odbc_switch, server, run_under_monitor, troth_odbc_xa_error};
}
