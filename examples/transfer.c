/* Move money from an account in PostgreSQL to one in MySQL: both change, or neither does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <troth/mysql.h>
#include <troth/pq.h>
#include <troth/troth.h>

static bool transfer(troth_session *session, void *context)
{
    long amount = *(const long *)context;
    char sql[128];

    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance - %ld WHERE id = 1", amount);
    PGresult *debit = PQexec(troth_pq(session, "orders"), sql);
    bool debited = strcmp(PQcmdTuples(debit), "1") == 0; /* A missing account is no error to the server. */
    PQclear(debit);

    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance + %ld WHERE id = 1", amount);
    MYSQL *billing = troth_mysql(session, "billing");
    return debited && mysql_query(billing, sql) == 0 && mysql_affected_rows(billing) == 1;
}

int main(int argc, char **argv)
{
    long amount = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_error err;

    troth_result result = troth_open(NULL, &tm, &err); /* Reads the file that $TROTH_CONFIG names. */
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &err);
    if (result == TROTH_OK)
        result = troth_run(session, NULL, transfer, &amount, &err);

    if (result == TROTH_OK)
        printf("moved %ld in transaction %s\n", amount, troth_id(session));
    else
        fprintf(stderr, "transfer: %s\n", err.message);
    troth_close(tm);
    return result == TROTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
