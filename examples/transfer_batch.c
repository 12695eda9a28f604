/* The same transfer as a batch: two round trips, and refused if the money is not there. */
#include <stdio.h>
#include <stdlib.h>
#include <troth/troth.h>

int main(int argc, char **argv)
{
    long amount = argc > 1 ? strtol(argv[1], NULL, 10) : 100;
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_batch *batch = NULL;
    troth_error err;

    troth_result result = troth_batch_new(&batch, &err);
    size_t debit = troth_batch_add(
        batch, "orders",
        "UPDATE accounts SET balance = balance - $1 WHERE id = 1 AND balance >= $1 RETURNING balance", 1);
    size_t credit =
        troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance + ? WHERE id = 1", 1);
    troth_batch_int(batch, debit, 1, amount);
    troth_batch_int(batch, credit, 1, amount);

    if (result == TROTH_OK)
        result = troth_open(NULL, &tm, &err); /* Reads the file that $TROTH_CONFIG names. */
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &err);
    if (result == TROTH_OK)
        result = troth_batch_commit(session, batch, NULL, &err);

    if (result == TROTH_OK)
        printf("moved %ld, leaving %s\n", amount, troth_batch_value(batch, debit, 0, 0, NULL));
    else if (troth_batch_failed(batch, debit) && troth_batch_rows(batch, debit) == 0)
        fprintf(stderr, "transfer_batch: the account holds less than %ld\n", amount);
    else
        fprintf(stderr, "transfer_batch: %s\n", err.message);
    troth_batch_free(batch);
    troth_close(tm);
    return result == TROTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
