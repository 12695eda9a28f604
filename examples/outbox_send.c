/* outbox_send AMOUNT: debit an account in "orders", and tell billing by a message in the same transaction. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <troth/patterns.h>

static troth_result debit(troth_session *session, const char *amount, troth_error *err)
{
    static const char sql[] = "UPDATE accounts SET balance = balance - $1 WHERE id = 1 AND balance >= $1";
    troth_message message = {
        .exchange = "bank", .routing_key = "account.debited", .body = amount, .size = strlen(amount)};
    troth_batch *batch;
    troth_result result = troth_batch_new(&batch, err);
    troth_batch_int(batch, troth_batch_add(batch, "orders", sql, 1), 1, strtol(amount, NULL, 10));
    if (result == TROTH_OK)
        result = troth_begin(session, NULL, err);
    if (result == TROTH_OK)
        result = troth_outbox_send(session, "orders", &message, err);
    if (result == TROTH_OK) /* If no row matches, this rolls back, and the message goes with it. */
        result = troth_batch_commit(session, batch, NULL, err);
    troth_batch_free(batch);
    return result;
}

int main(int argc, char **argv)
{
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_error err;
    if (argc != 2 || argv[1][strspn(argv[1], "0123456789")] != '\0' || strtol(argv[1], NULL, 10) < 1) {
        fprintf(stderr, "usage: outbox_send AMOUNT\n");
        return 2;
    }
    troth_result result = troth_open(NULL, &tm, &err); /* Reads the file that $TROTH_CONFIG names. */
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &err);
    if (result == TROTH_OK)
        result = debit(session, argv[1], &err);
    puts(result == TROTH_OK ? "committed, with its message" : err.message);
    troth_close(tm);
    return result == TROTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
