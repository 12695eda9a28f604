/*
 * An HTTP service that moves money from an account in orders to one in billing. A client that gets no answer,
 * or a 503, sends the same request again, and the money still moves once.
 *
 *     curl -X POST -H 'Idempotency-Key: 7f3a' 'http://127.0.0.1:8080/transfers?from=1&to=2&amount=10'
 *
 * Besides the accounts, orders needs this table:
 *
 *     CREATE TABLE transfers (key text PRIMARY KEY, source bigint, target bigint, amount bigint)
 */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <troth/troth.h>

enum { REQUEST_MS = 3000, LONGEST_KEY = 200, MOST_CLIENTS = 1000, CLIENT_IDLE_S = 30 };
enum { CLAIM_KEY, DEBIT, CREDIT }; /* The statements of a transfer. */

struct transfer {
    const char *key;
    int64_t from, to, amount;
    int64_t deadline_ms; /* It covers the wait for a session, every statement and every retry. */
};

struct answer {
    unsigned status;
    const char *text;
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Repeating the request is safe whatever went wrong, even if it is in doubt, because of its key. */
static struct answer failed(const troth_error *err)
{
    fprintf(stderr, "wallet_service: %s\n", err->message);
    if (err->retry != TROTH_RETRY_NEVER || err->code == TROTH_IN_DOUBT)
        return (struct answer){503, "send the same request again\n"};
    return (struct answer){500, "the service's log has the cause\n"};
}

static troth_result commit(troth_session *session, troth_batch *batch, const struct transfer *transfer,
                           troth_error *err)
{
    int64_t left_ms = transfer->deadline_ms - now_ms();
    troth_limit_retries(session, 0, left_ms > 0 ? left_ms : 1);
    return troth_batch_commit(session, batch, NULL, err);
}

static void add_with_request(troth_batch *batch, const char *sql, int64_t rows,
                             const struct transfer *transfer)
{
    size_t statement = troth_batch_add(batch, "orders", sql, rows);
    troth_batch_text(batch, statement, 1, transfer->key);
    troth_batch_int(batch, statement, 2, transfer->from);
    troth_batch_int(batch, statement, 3, transfer->to);
    troth_batch_int(batch, statement, 4, transfer->amount);
}

/* The key commits with the money, so it is there exactly if the money has moved. */
static void add_transfer(troth_batch *batch, const struct transfer *transfer)
{
    add_with_request(batch, "INSERT INTO transfers VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING", 1,
                     transfer);
    troth_batch_add(batch, "orders",
                    "UPDATE accounts SET balance = balance - $1 WHERE id = $2 AND balance >= $1", 1);
    troth_batch_int(batch, DEBIT, 1, transfer->amount);
    troth_batch_int(batch, DEBIT, 2, transfer->from);
    troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance + ? WHERE id = ?", 1);
    troth_batch_int(batch, CREDIT, 1, transfer->amount);
    troth_batch_int(batch, CREDIT, 2, transfer->to);
    troth_batch_allow_merge(batch);
}

static struct answer answer_repeat(troth_session *session, troth_batch *batch,
                                   const struct transfer *transfer)
{
    troth_error err;
    troth_batch_clear(batch);
    add_with_request(batch, "SELECT 1 FROM transfers WHERE (key, source, target, amount) = ($1, $2, $3, $4)",
                     TROTH_ANY_ROWS, transfer);
    if (commit(session, batch, transfer, &err) != TROTH_OK)
        return failed(&err);
    if (troth_batch_rows(batch, 0) == 0)
        return (struct answer){422, "that key belongs to another transfer\n"};
    return (struct answer){200, "moved already\n"};
}

static struct answer move_money(troth_session *session, troth_batch *batch, const struct transfer *transfer)
{
    troth_error err;
    add_transfer(batch, transfer);
    if (commit(session, batch, transfer, &err) == TROTH_OK)
        return (struct answer){201, "moved\n"};
    if (err.code != TROTH_ROLLED_BACK || err.retry != TROTH_RETRY_NEVER)
        return failed(&err);
    if (troth_batch_rows(batch, CLAIM_KEY) == 0)
        return answer_repeat(session, batch, transfer);
    if (troth_batch_rows(batch, DEBIT) == 0 || troth_batch_rows(batch, CREDIT) == 0)
        return (struct answer){409, "an account is missing, or the money is not there\n"};
    return failed(&err);
}

static struct answer serve(troth_tm *tm, const struct transfer *transfer)
{
    troth_session *session;
    troth_batch *batch = NULL;
    troth_error err;
    bool is_ready = troth_session_borrow(tm, REQUEST_MS, &session, &err) == TROTH_OK &&
                    troth_batch_new(&batch, &err) == TROTH_OK;
    struct answer answer = is_ready ? move_money(session, batch, transfer) : failed(&err);
    troth_batch_free(batch);
    troth_session_close(session); /* It goes back to the pool. */
    return answer;
}

/* ---- HTTP ---- */

/* 0 unless `text` is a positive number of at most 18 digits. */
static int64_t number_of(const char *text)
{
    bool is_number = text != NULL && strlen(text) <= 18 && text[strspn(text, "0123456789")] == '\0';
    return is_number ? strtoll(text, NULL, 10) : 0;
}

static struct answer route(troth_tm *tm, struct MHD_Connection *client, const char *method, const char *path)
{
    struct transfer transfer = {
        .key = MHD_lookup_connection_value(client, MHD_HEADER_KIND, "Idempotency-Key"),
        .from = number_of(MHD_lookup_connection_value(client, MHD_GET_ARGUMENT_KIND, "from")),
        .to = number_of(MHD_lookup_connection_value(client, MHD_GET_ARGUMENT_KIND, "to")),
        .amount = number_of(MHD_lookup_connection_value(client, MHD_GET_ARGUMENT_KIND, "amount")),
        .deadline_ms = now_ms() + REQUEST_MS,
    };
    if (strcmp(method, "POST") != 0 || strcmp(path, "/transfers") != 0)
        return (struct answer){404, "there is only POST /transfers\n"};
    bool has_key = transfer.key != NULL && transfer.key[0] != '\0' && strlen(transfer.key) <= LONGEST_KEY;
    if (!has_key || transfer.from == 0 || transfer.to == 0 || transfer.amount == 0)
        return (struct answer){
            400, "give an Idempotency-Key header, and from, to and amount as positive numbers\n"};
    return serve(tm, &transfer);
}

static enum MHD_Result
on_request(void *tm, struct MHD_Connection *client, const char *path, const char *method, const char *version,
           const char *body, size_t *body_size, /* NOLINT(readability-non-const-parameter): MHD's type. */
           void **state)
{
    (void)version, (void)body, (void)body_size, (void)state;
    struct answer answer = route(tm, client, method, path);
    char text[128];
    snprintf(text, sizeof text, "%s", answer.text);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY);
    enum MHD_Result result = MHD_queue_response(client, answer.status, response);
    MHD_destroy_response(response);
    return result;
}

/* Serve on loopback, with a thread for each client, until SIGINT or SIGTERM. */
static bool listen_until_stopped(troth_tm *tm, uint16_t port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    sigset_t stops;
    int stop;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    struct MHD_Daemon *server = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ERROR_LOG, port, NULL, NULL,
        on_request, tm, MHD_OPTION_SOCK_ADDR, &address, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CLIENTS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)CLIENT_IDLE_S, MHD_OPTION_END);
    if (server == NULL)
        return false;
    sigwait(&stops, &stop);
    MHD_stop_daemon(server); /* It joins the threads, so no session is in use afterwards. */
    return true;
}

int main(int argc, char **argv)
{
    troth_tm *tm;
    troth_error err;
    int64_t port = argc > 1 ? number_of(argv[1]) : 8080;
    if (port == 0 || port > UINT16_MAX) {
        fprintf(stderr, "usage: wallet_service [PORT]\n");
        return EXIT_FAILURE;
    }
    if (troth_open(NULL, &tm, &err) != TROTH_OK) { /* It recovers whatever a killed instance left. */
        fprintf(stderr, "wallet_service: %s\n", err.message);
        return EXIT_FAILURE;
    }
    bool served = listen_until_stopped(tm, (uint16_t)port);
    troth_close(tm);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
