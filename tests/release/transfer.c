/* For scripts/release: examples/transfer.c on one driver, which WITH_PQ, WITH_MYSQL or WITH_ODBC chooses. */
#include <stdio.h>
#include <stdlib.h>
#include <troth/troth.h>

#if defined WITH_MYSQL
#include <troth/mysql.h>

static bool execute(troth_session *session, const char *resource, char *sql)
{
    return mysql_query(troth_mysql(session, resource), sql) == 0;
}
#elif defined WITH_ODBC
#include <troth/odbc.h>

static bool execute(troth_session *session, const char *resource, char *sql)
{
    SQLHSTMT statement = NULL;
    SQLAllocHandle(SQL_HANDLE_STMT, troth_odbc(session, resource), &statement);
    SQLRETURN status = SQLExecDirect(statement, (SQLCHAR *)sql, SQL_NTS);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    return SQL_SUCCEEDED(status);
}
#else
#include <troth/pq.h>

static bool execute(troth_session *session, const char *resource, char *sql)
{
    PGresult *reply = PQexec(troth_pq(session, resource), sql);
    bool ran = PQresultStatus(reply) == PGRES_COMMAND_OK;
    PQclear(reply);
    return ran;
}
#endif

static bool add(troth_session *session, const char *resource, long amount)
{
    char sql[128];
    (void)snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance + %ld WHERE id = 1", amount);
    return execute(session, resource, sql);
}

static bool transfer(troth_session *session, void *context)
{
    long amount = *(const long *)context;
    return add(session, "orders", -amount) && add(session, "billing", amount);
}

int main(int argc, char **argv)
{
    long amount = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_error err;

    bool moved = troth_open(NULL, &tm, &err) == TROTH_OK &&
                 troth_session_open(tm, &session, &err) == TROTH_OK &&
                 troth_run(session, NULL, transfer, &amount, &err) == TROTH_OK;
    if (!moved)
        (void)fprintf(stderr, "transfer: %s\n", err.message);
    troth_close(tm);
    return moved ? EXIT_SUCCESS : EXIT_FAILURE;
}
