/*
 * A payment service that is unreliable on purpose. Its callers repeat themselves, and the barrier sees to it
 * that each charge and each refund happens once.
 */
#include "booking.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct payment {
    troth_barrier_call call;
    char booking[3 * TROTH_MAX_KEY + 1]; /* It arrives percent-encoded. */
    char price[16];
};

static unsigned requests; /* One thread serves them all. */

static troth_answer charge(troth_session *session, void *context)
{
    struct payment *payment = context;
    char receipt[32];
    if (strtol(payment->price, NULL, 10) > CARD_LIMIT)
        return TROTH_REFUSED;
    snprintf(receipt, sizeof receipt, "R%d-%u", (int)getpid(), requests);
    /* The barrier keeps the receipt, for a duplicate of this call and for its refund. */
    if (troth_barrier_set_result(session, &payment->call, receipt, strlen(receipt), NULL) != TROTH_OK)
        return TROTH_AGAIN;
    return change_row(session, "billing", "INSERT INTO payments (booking, receipt, amount) VALUES (?, ?, ?)",
                      (const char *[]){payment->booking, receipt, payment->price, NULL}, NULL);
}

static troth_answer refund(troth_session *session, void *context)
{
    const struct payment *payment = context;
    return change_row(session, "billing",
                      "INSERT INTO payments (booking, receipt, amount) VALUES (?, ?, -CAST(? AS signed))",
                      (const char *[]){payment->booking, payment->call.result, payment->price, NULL}, NULL);
}

/* Returns the HTTP status. */
static unsigned pay(troth_tm *tm, struct payment *payment)
{
    troth_session *session;
    troth_error err;
    troth_answer answer = TROTH_AGAIN;
    if (troth_session_borrow(tm, 1000, &session, &err) == TROTH_OK) {
        troth_task_fn *work = payment->call.phase == TROTH_PHASE_UNDO ? refund : charge;
        answer = troth_barrier_serve(session, &payment->call, NULL, work, payment, &err);
        troth_session_close(session);
    }
    if (answer == TROTH_AGAIN)
        fprintf(stderr, "booking: %s\n", err.message);
    return answer == TROTH_DONE ? 200 : answer == TROTH_REFUSED ? 402 : 503;
}

/* ---- HTTP ---- */

static enum MHD_Result reply(struct MHD_Connection *client, unsigned status, char *body, size_t size)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_COPY);
    enum MHD_Result result = MHD_queue_response(client, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result answer_unreliably(troth_tm *tm, struct MHD_Connection *client, struct payment *payment)
{
    enum { OVERLOADED = 1, STILL_WORKING = 3, REPLY_LOST = 5, CYCLE = 7 };
    payment->call.resource = "billing";
    payment->call.id = MHD_lookup_connection_value(client, MHD_HEADER_KIND, "Troth-Id");
    const char *key = MHD_lookup_connection_value(client, MHD_HEADER_KIND, "Troth-Key");
    const char *phase = MHD_lookup_connection_value(client, MHD_HEADER_KIND, "Troth-Phase");
    if (payment->call.id == NULL || key == NULL || !troth_phase_parse(phase, &payment->call.phase))
        return reply(client, 400, NULL, 0);
    snprintf(payment->booking, sizeof payment->booking, "%s", key);
    MHD_http_unescape(payment->booking);

    unsigned turn = ++requests % CYCLE;
    if (turn == OVERLOADED || turn == STILL_WORKING)
        return reply(client, turn == OVERLOADED ? 503 : 202, NULL, 0);
    unsigned status = pay(tm, payment);
    if (turn == REPLY_LOST)
        return MHD_NO; /* The money has moved, and the connection closes with no reply. */
    return reply(client, status, payment->call.result, payment->call.result_size);
}

/* This is called for the headers, then for each piece of the body, and then once more. */
static enum MHD_Result on_request(void *tm, struct MHD_Connection *client, const char *path,
                                  const char *method, const char *version, const char *body, size_t *size,
                                  void **state)
{
    (void)path, (void)method, (void)version;
    struct payment *payment = *state;
    if (payment == NULL) {
        *state = calloc(1, sizeof *payment);
        return *state != NULL ? MHD_YES : MHD_NO;
    }
    if (*size == 0)
        return answer_unreliably(tm, client, payment);
    if (strlen(payment->price) + *size >= sizeof payment->price)
        return MHD_NO;
    strncat(payment->price, body, *size);
    *size = 0;
    return MHD_YES;
}

static void on_end(void *unused, struct MHD_Connection *client, void **state,
                   enum MHD_RequestTerminationCode why)
{
    (void)unused, (void)client, (void)why;
    struct payment *payment = *state;
    if (payment != NULL)
        free(payment->call.result);
    free(payment);
}

void serve_payments(troth_tm *tm, int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD, (uint16_t)port, NULL, NULL, on_request, tm,
                         MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL,
                         MHD_OPTION_END) == NULL)
        return;
    for (;;)
        pause();
}
