/*
 * One of two services in one transaction; order_client.c is the other. It has only the billing database, and
 * credits an account as part of its caller's transaction. A request is one line, "AMOUNT TOKEN", on the Unix
 * socket that its argument names. The reply is a receipt, or the reason that there is none.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <troth/mysql.h>
#include <troth/troth.h>
#include <unistd.h>

static troth_result credit(troth_session *session, const char *request, char *receipt, troth_error *err)
{
    char *token, sql[128];
    long amount = strtol(request, &token, 10);
    troth_result result = troth_join(session, token, NULL, err);
    if (result != TROTH_OK)
        return result;

    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance + %ld WHERE id = 1", amount);
    MYSQL *billing = troth_mysql(session, "billing");
    if (mysql_query(billing, sql) != 0 || mysql_affected_rows(billing) != 1)
        troth_set_rollback_only(session, "no account was credited"); /* Troth adds the server's error. */
    return troth_prepare(session, receipt, err); /* Troth does the rest, once the caller has decided. */
}

static void serve(troth_session *session, FILE *caller)
{
    char request[256], receipt[TROTH_TOKEN_SIZE], reply[1200];
    troth_error err;
    if (fgets(request, sizeof request, caller) != NULL) {
        bool prepared = credit(session, request, receipt, &err) == TROTH_OK;
        int size = snprintf(reply, sizeof reply, "%s\n", prepared ? receipt : err.message);
        send(fileno(caller), reply, (size_t)size, MSG_NOSIGNAL);
    }
    fclose(caller);
}

int main(int argc, char **argv)
{
    troth_tm *tm;
    troth_session *session;
    troth_error err;
    if (troth_open(NULL, &tm, &err) != TROTH_OK || troth_session_open(tm, &session, &err) != TROTH_OK)
        return fprintf(stderr, "billing_service: %s\n", err.message), EXIT_FAILURE;

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argc > 1 ? argv[1] : "billing.sock");
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, 16) != 0)
        return perror(address.sun_path), EXIT_FAILURE;
    for (FILE *caller; (caller = fdopen(accept(listener, NULL, NULL), "r")) != NULL;)
        serve(session, caller);
    return EXIT_FAILURE;
}
