/* outbox_receive: credit an account in "billing" once for each message of outbox_send, until it is killed. */
#include <stdio.h>
#include <stdlib.h>
#include <troth/patterns.h>
#include <unistd.h>

/* It runs in one transaction with the message's id, so a redelivery never gets here. */
static troth_answer credit(troth_session *session, const troth_message *message, void *batch)
{
    long amount = strtol(message->body, NULL, 10);
    if (amount < 1)
        return TROTH_REFUSED;
    troth_batch_int(batch, 0, 1, amount);
    return troth_batch_run(session, batch, NULL) == TROTH_OK ? TROTH_DONE : TROTH_AGAIN;
}

int main(void)
{
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_inbox *inbox = NULL;
    troth_batch *batch;
    troth_error err;
    troth_result result = troth_batch_new(&batch, &err);
    troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance + ? WHERE id = 1", 1);
    troth_inbox_options options = {
        .resource = "billing", .queue = "credits", .handle = credit, .context = batch};

    if (result == TROTH_OK)
        result = troth_open(NULL, &tm, &err);
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &err);
    if (result == TROTH_OK)
        result = troth_inbox_open(tm, &options, &inbox, &err);
    if (result == TROTH_OK)
        result = troth_inbox_declare(
            inbox, &(troth_binding){.exchange = "bank", .routing_key = "account.debited"}, 1, &err);
    while (result == TROTH_OK) {
        result = troth_inbox_work(inbox, session, 1000, NULL, &err);
        if (result != TROTH_OK && err.retry != TROTH_RETRY_NEVER) {
            fprintf(stderr, "outbox_receive: %s\n", err.message); /* Nothing is lost, so go on. */
            sleep(1);
            result = TROTH_OK;
        }
    }
    fprintf(stderr, "outbox_receive: %s\n", err.message);
    troth_inbox_close(inbox);
    troth_batch_free(batch);
    troth_close(tm);
    return EXIT_FAILURE;
}
