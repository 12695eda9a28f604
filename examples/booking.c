/* The commands of the booking example. booking.h says how the parts fit. */
#include "booking.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: booking declare                 create the queues, once, before `troth relay` first runs\n"
    "       booking payments                be the payment service, on $PAYMENTS_PORT or 8080\n"
    "       booking emails|history          be that inbox\n"
    "       booking work                    be a worker; an approval has $APPROVAL_MS, or two days\n"
    "       booking place BOOKING PRICE     start a booking\n"
    "Approve one with: troth saga signal booking BOOKING approval --payload yes\n";

/* `otherwise` unless `text` is a positive number of at most nine digits. */
static int number_of(const char *text, int otherwise)
{
    bool is_number = text != NULL && strlen(text) <= 9 && text[strspn(text, "0123456789")] == '\0';
    int number = is_number ? (int)strtol(text, NULL, 10) : 0;
    return number > 0 ? number : otherwise;
}

static _Noreturn void work(troth_engine *engine, troth_session *session)
{
    for (troth_error err;;) {
        if (troth_engine_work(engine, session, 1000, NULL, &err) != TROTH_OK)
            log_and_pause(&err);
    }
}

/* Returns what went wrong, or NULL. */
static const char *run(troth_tm *tm, char **words, troth_error *err)
{
    troth_session *session;
    troth_engine *engine;
    int port = number_of(getenv("PAYMENTS_PORT"), 8080);
    if (strcmp(words[0], "declare") == 0)
        return declare_inboxes(tm, err) == TROTH_OK ? NULL : err->message;
    if (strcmp(words[0], "payments") == 0) {
        serve_payments(tm, port);
        return "cannot listen; set PAYMENTS_PORT to a free port";
    }
    if (troth_session_open(tm, &session, err) != TROTH_OK)
        return err->message;
    if (strcmp(words[0], "emails") == 0 || strcmp(words[0], "history") == 0) {
        serve_inbox(tm, session, words[0], err);
        return err->message;
    }

    const troth_saga *booking = define_booking(port, number_of(getenv("APPROVAL_MS"), 48 * 3600 * 1000));
    if (troth_engine_open(tm, "orders", (const troth_saga *[]){booking, NULL}, &engine, err) != TROTH_OK)
        return err->message;
    if (strcmp(words[0], "work") == 0)
        work(engine, session);
    troth_result result =
        troth_saga_start(engine, session, "booking", words[1], words[2], strlen(words[2]), err);
    troth_engine_close(engine);
    return result == TROTH_OK ? NULL : err->message;
}

static bool is_command(int count, char **words)
{
    static const char *const plain[] = {"declare", "payments", "emails", "history", "work"};
    for (size_t i = 0; count == 1 && i < sizeof plain / sizeof plain[0]; i++) {
        if (strcmp(words[0], plain[i]) == 0)
            return true;
    }
    return count == 3 && strcmp(words[0], "place") == 0 && number_of(words[2], 0) > 0;
}

int main(int argc, char **argv)
{
    troth_tm *tm = NULL;
    troth_error err;
    if (!is_command(argc - 1, argv + 1)) {
        fputs(usage, stderr);
        return 2;
    }
    /* Reads the file that $TROTH_CONFIG names, and recovers whatever a killed process left. */
    const char *failure = troth_open(NULL, &tm, &err) == TROTH_OK ? run(tm, argv + 1, &err) : err.message;
    if (failure != NULL)
        fprintf(stderr, "booking: %s\n", failure);
    troth_close(tm);
    return failure == NULL ? EXIT_SUCCESS : EXIT_FAILURE;
}
