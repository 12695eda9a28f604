/* The same transfer through the X/Open TX calls. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <troth/mysql.h>
#include <troth/pq.h>
#include <troth/troth.h>
#include <tx.h>

static bool transfer(PGconn *orders, MYSQL *billing, long amount)
{
    char sql[128];

    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance - %ld WHERE id = 1", amount);
    PGresult *debit = PQexec(orders, sql);
    bool debited = strcmp(PQcmdTuples(debit), "1") == 0; /* A missing account is no error to the server. */
    PQclear(debit);

    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance + %ld WHERE id = 1", amount);
    return debited && mysql_query(billing, sql) == 0 && mysql_affected_rows(billing) == 1;
}

int main(int argc, char **argv)
{
    long amount = argc > 1 ? strtol(argv[1], NULL, 10) : 100;

    int code = tx_open(); /* Reads the file that $TROTH_CONFIG names. */
    if (code == TX_OK)
        code = tx_begin();
    if (code == TX_OK) {
        troth_session *session = troth_tx_session();
        if (!transfer(troth_pq(session, "orders"), troth_mysql(session, "billing"), amount))
            troth_set_rollback_only(session, "an UPDATE failed");
        code = tx_commit();
    }

    if (code == TX_OK)
        printf("moved %ld\n", amount);
    else
        fprintf(stderr, "transfer_tx: code %d: %s\n", code, troth_tx_error()->message);
    tx_close();
    return code == TX_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
