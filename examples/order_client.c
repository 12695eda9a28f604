/*
 * One of two services in one transaction. It has only the orders database: it debits an account there, and
 * has billing_service.c, on the socket that its second argument names, credit one.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <troth/pq.h>
#include <troth/troth.h>
#include <unistd.h>

static bool call_billing(const char *path, long amount, const char *token, char *reply, size_t size)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int billing = socket(AF_UNIX, SOCK_STREAM, 0);
    bool answered = connect(billing, (struct sockaddr *)&address, sizeof address) == 0 &&
                    dprintf(billing, "%ld %s\n", amount, token) > 0 &&
                    recv(billing, reply, size - 1, MSG_WAITALL) > 0;
    close(billing);
    return answered;
}

static troth_result transfer(troth_session *session, long amount, const char *path, troth_error *err)
{
    char token[TROTH_TOKEN_SIZE], sql[128], reply[1200] = "";
    troth_result result = troth_begin(session, NULL, err);
    if (result != TROTH_OK)
        return result;

    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance - %ld WHERE id = 1", amount);
    PGresult *debit = PQexec(troth_pq(session, "orders"), sql);
    bool debited = strcmp(PQcmdTuples(debit), "1") == 0;
    PQclear(debit);
    if (!debited)
        troth_set_rollback_only(session, "no account was debited");
    else if (troth_export(session, token, err) != TROTH_OK ||
             !call_billing(path, amount, token, reply, sizeof reply))
        troth_set_rollback_only(session, "billing could not be asked");
    else if (troth_accept(session, reply, err) != TROTH_OK)
        troth_set_rollback_only(session, reply);
    return troth_commit(session, err); /* Without the receipt, it would roll back in any case. */
}

int main(int argc, char **argv)
{
    long amount = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_error err;

    troth_result result = troth_open(NULL, &tm, &err);
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &err);
    if (result == TROTH_OK)
        result = transfer(session, amount, argc > 2 ? argv[2] : "billing.sock", &err);

    if (result == TROTH_OK)
        printf("moved %ld in transaction %s\n", amount, troth_id(session));
    else
        fprintf(stderr, "order_client: %s\n", err.message);
    troth_close(tm);
    return result == TROTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
