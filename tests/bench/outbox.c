/*
 * The outbox's contenders, on $TROTH_CONFIG. Each empties the queue "bench" first, and prints one JSON
 * object.
 *
 * outbox bare COUNT               publish with rabbitmq-c alone
 * outbox drain RESOURCE COUNT     relay a backlog of that many
 * outbox send RESOURCE            add one message, for the caller to copy
 * outbox latency RESOURCE [OTHER] from commit to arrival, by the caller's relay; with OTHER, in two phases
 */
#include "patterns/amqp/library.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <troth/patterns.h>
#include <unistd.h>

enum {
    CHANNEL = 1,
    BODY_SIZE = 256,
    IN_FLIGHT = 2000 /* As the relay has. */,
    SAMPLES = 40,
    PATIENCE_S = 30
};

static const char queue[] = "bench";
static char body[BODY_SIZE];
static const troth_message message = {.routing_key = queue, .body = body, .size = BODY_SIZE};

static troth_error err;
static troth_tm *tm;
static troth_session *session;
static amqp_connection_state_t conn;

static void insist(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "outbox: cannot %s. %s\n", what, err.message);
    exit(EXIT_FAILURE);
}

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static size_t declare_queue(void)
{
    const amqp_queue_declare_ok_t *declared = amqp_queue_declare(conn, CHANNEL, amqp_cstring_bytes(queue),
                                                                 false, true, false, false, amqp_empty_table);
    insist(declared != NULL, "declare the queue");
    return declared->message_count;
}

static void connect_to_broker(void)
{
    char url[1024];
    struct amqp_connection_info at;
    snprintf(url, sizeof url, "%s", troth_config_broker(troth_tm_config(tm)));
    conn = amqp_new_connection();
    insist(amqp_parse_url(url, &at) == 0 &&
               amqp_socket_open(amqp_tcp_socket_new(conn), at.host, at.port) == 0 &&
               amqp_login(conn, at.vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, at.user,
                          at.password)
                       .reply_type == AMQP_RESPONSE_NORMAL &&
               amqp_channel_open(conn, CHANNEL) != NULL,
           "reach the broker");
    insist(amqp_queue_delete(conn, CHANNEL, amqp_cstring_bytes(queue), false, false) != NULL,
           "empty the queue");
    declare_queue();
}

static void print_rate(size_t count, double began_ms)
{
    printf("{\"rate\": %.1f}\n", (double)count * 1e3 / (now_ms() - began_ms));
    insist(declare_queue() == count, "find every message in the queue");
}

static void publish(size_t number)
{
    char id[48];
    snprintf(id, sizeof id, "%032zu", number);
    amqp_basic_properties_t properties = {._flags =
                                              AMQP_BASIC_DELIVERY_MODE_FLAG | AMQP_BASIC_MESSAGE_ID_FLAG,
                                          .delivery_mode = AMQP_DELIVERY_PERSISTENT,
                                          .message_id = amqp_cstring_bytes(id)};
    insist(amqp_basic_publish(conn, CHANNEL, amqp_empty_bytes, amqp_cstring_bytes(queue), true, false,
                              &properties, (amqp_bytes_t){BODY_SIZE, body}) == 0,
           "publish");
}

/* Its window slides, so it never stands still for a whole round. One queue confirms in order. */
static void run_bare(size_t count)
{
    insist(amqp_confirm_select(conn, CHANNEL) != NULL, "ask for confirms");
    double began_ms = now_ms();
    for (size_t sent = 0, confirmed = 0; confirmed < count;) {
        amqp_method_t confirm;
        while (sent < count && sent - confirmed < IN_FLIGHT)
            publish(sent++);
        amqp_maybe_release_buffers(conn);
        insist(amqp_simple_wait_method(conn, CHANNEL, AMQP_BASIC_ACK_METHOD, &confirm) == 0, "get a confirm");
        confirmed = ((const amqp_basic_ack_t *)confirm.decoded)->delivery_tag;
    }
    print_rate(count, began_ms);
}

static void run_drain(const char *resource, size_t count)
{
    troth_relay *relay;
    insist(troth_relay_open(tm, resource, NULL, &relay, &err) == TROTH_OK, "open a relay");
    double began_ms = now_ms();
    for (size_t total = 0, published; total < count; total += published)
        insist(troth_relay_work(relay, session, 100, &published, &err) == TROTH_OK, "relay");
    print_rate(count, began_ms);
    troth_relay_close(relay);
}

static void send_one(const char *resource, const char *other)
{
    troth_batch *batch;
    insist(troth_batch_new(&batch, &err) == TROTH_OK, "make a batch");
    troth_batch_add(batch, other != NULL ? other : resource,
                    "UPDATE accounts SET balance = balance + 1 WHERE id = 1", 1);
    insist(troth_begin(session, NULL, &err) == TROTH_OK &&
               troth_batch_run(session, batch, &err) == TROTH_OK &&
               troth_outbox_send(session, resource, &message, &err) == TROTH_OK &&
               troth_commit(session, &err) == TROTH_OK,
           "send");
    troth_batch_free(batch);
}

static void run_latency(const char *resource, const char *other)
{
    insist(amqp_basic_consume(conn, CHANNEL, amqp_cstring_bytes(queue), amqp_empty_bytes, false, true, false,
                              amqp_empty_table) != NULL,
           "consume");
    printf("{\"ms\": [");
    for (int sample = -1; sample < SAMPLES; sample++) { /* The first is for the relay to connect. */
        amqp_envelope_t envelope;
        usleep((useconds_t)(20000 + (sample + 1) * 37 % 100 * 1000)); /* Out of step with any polling. */
        send_one(resource, other);
        double committed_ms = now_ms();
        insist(amqp_consume_message(conn, &envelope, &(struct timeval){.tv_sec = PATIENCE_S}, 0).reply_type ==
                   AMQP_RESPONSE_NORMAL,
               "receive");
        if (sample >= 0)
            printf("%s%.3f", sample > 0 ? ", " : "", now_ms() - committed_ms);
        amqp_destroy_envelope(&envelope);
    }
    printf("]}\n");
}

int main(int argc, char **argv)
{
    insist(argc >= 3, "tell what to do; scripts/bench runs this");
    insist(troth_open(NULL, &tm, &err) == TROTH_OK && troth_session_open(tm, &session, &err) == TROTH_OK,
           "open Troth");
    connect_to_broker();
    if (strcmp(argv[1], "bare") == 0) {
        run_bare(strtoul(argv[2], NULL, 10));
    } else if (strcmp(argv[1], "drain") == 0 && argc == 4) {
        run_drain(argv[2], strtoul(argv[3], NULL, 10));
    } else if (strcmp(argv[1], "latency") == 0) {
        run_latency(argv[2], argv[3]);
    } else {
        send_one(argv[2], NULL);
        puts("{}");
    }
    amqp_connection_close(conn, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(conn);
    troth_close(tm);
    return EXIT_SUCCESS;
}
