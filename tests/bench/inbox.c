/*
 * The inbox's contenders, on $TROTH_CONFIG. It fills a new quorum queue, times its consumers once they have
 * warmed up, and prints one JSON object. Each message records its id and updates one account.
 *
 * inbox inbox RESOURCE CONSUMERS KEYS SECONDS        inboxes; with 0 keys, the messages have none
 * inbox bare RESOURCE CONSUMERS KEYS SECONDS PORT    rabbitmq-c and the database's client library alone
 */
#include "patterns/amqp/library.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <troth/mysql.h>
#include <troth/patterns.h>
#include <troth/pq.h>
#include <unistd.h>

enum {
    CHANNEL = 1,
    BODY_SIZE = 256,
    WARM_UP = 150,     /* For each consumer. */
    READ_AHEAD = 2000, /* The timing ends before these, so that the broker is at work all through it. */
    ACCOUNTS = 10000,
    PREFETCH = 16, /* As an inbox has. */
    MOST_CONSUMERS = 16,
    WAIT_MS = 20,
    POLL_US = 10000,
    SQL_SIZE = 256
};

static char queue[32];
static const char *resource;
static const char *port;
static troth_tm *tm;
static int filled;
static atomic_int handled;
static atomic_int working; /* Consumers that have handled a message. */
static atomic_bool is_over;

static void insist(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "inbox: cannot %s\n", what);
    _exit(EXIT_FAILURE);
}

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void count_one(void)
{
    static _Thread_local bool has_worked;
    working += !has_worked;
    has_worked = true;
    handled++;
}

/* Start once that many consumers are at work, since inboxes take a moment to share out an ordered queue. */
static double measure_rate(long consumers, double seconds)
{
    while (working < consumers && handled < filled / 2)
        usleep(POLL_US);
    for (long warm = handled + WARM_UP * consumers; handled < warm && handled < filled * 3 / 4;)
        usleep(POLL_US);
    int first = handled;
    double began_s = now_s();
    do
        usleep(POLL_US);
    while (now_s() < began_s + seconds && handled < filled - READ_AHEAD);
    return (handled - first) / (now_s() - began_s);
}

static amqp_connection_state_t connect_to_broker(void)
{
    char url[1024];
    struct amqp_connection_info at;
    amqp_connection_state_t conn = amqp_new_connection();
    snprintf(url, sizeof url, "%s", troth_config_broker(troth_tm_config(tm)));
    insist(amqp_parse_url(url, &at) == 0 &&
               amqp_socket_open(amqp_tcp_socket_new(conn), at.host, at.port) == 0 &&
               amqp_login(conn, at.vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN, at.user,
                          at.password)
                       .reply_type == AMQP_RESPONSE_NORMAL &&
               amqp_channel_open(conn, CHANNEL) != NULL,
           "reach the broker");
    return conn;
}

static void disconnect(amqp_connection_state_t conn)
{
    amqp_connection_close(conn, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(conn);
}

/* With the properties that a relay gives. The body starts with an account's number. */
static void publish(amqp_connection_state_t conn, int number, int keys)
{
    char id[48];
    char key[16];
    char body[BODY_SIZE] = "";
    snprintf(id, sizeof id, "%043d", number);
    snprintf(key, sizeof key, "%d", keys == 0 ? 0 : number % keys);
    snprintf(body, sizeof body, "%d", 1 + number % ACCOUNTS);
    amqp_table_entry_t headers[] = {
        {bytes_of("troth-ordering-key"), text_field(bytes_of(key))},
        {bytes_of("troth-sequence"), {.kind = AMQP_FIELD_KIND_I64, .value.i64 = number}},
        {bytes_of("troth-outbox"), text_field(bytes_of(resource))}};
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG |
                                                    AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_TIMESTAMP_FLAG |
                                                    (keys == 0 ? 0 : AMQP_BASIC_HEADERS_FLAG),
                                          .delivery_mode = AMQP_DELIVERY_PERSISTENT,
                                          .message_id = bytes_of(id),
                                          .timestamp = (uint64_t)time(NULL),
                                          .headers = {sizeof headers / sizeof headers[0], headers}};
    insist(amqp_basic_publish(conn, CHANNEL, amqp_empty_bytes, bytes_of(queue), true, false, &properties,
                              bytes_at(body, sizeof body)) == 0,
           "publish");
}

static void fill_queue(amqp_connection_state_t conn, int keys)
{
    amqp_table_entry_t type = {bytes_of("x-queue-type"), text_field(bytes_of("quorum"))};
    insist(amqp_queue_declare(conn, CHANNEL, bytes_of(queue), false, true, false, false,
                              (amqp_table_t){1, &type}) != NULL &&
               amqp_confirm_select(conn, CHANNEL) != NULL,
           "declare the queue");
    for (int number = 1; number <= filled; number++)
        publish(conn, number, keys);
    for (uint64_t confirmed = 0; confirmed < (uint64_t)filled;) {
        amqp_method_t confirm;
        insist(amqp_simple_wait_method(conn, CHANNEL, AMQP_BASIC_ACK_METHOD, &confirm) == 0, "get a confirm");
        confirmed = ((const amqp_basic_ack_t *)confirm.decoded)->delivery_tag;
    }
}

/* One of the two is set. */
struct database {
    PGconn *pq;
    MYSQL *mysql;
};

static bool is_postgresql(void)
{
    return strcmp(resource, "orders") == 0;
}

static void run(struct database database, const char *sql)
{
    if (database.pq != NULL) {
        PGresult *result = PQexec(database.pq, sql);
        insist(PQresultStatus(result) == PGRES_COMMAND_OK, sql);
        PQclear(result);
        return;
    }
    insist(mysql_query(database.mysql, sql) == 0, sql);
    while (mysql_more_results(database.mysql))
        insist(mysql_next_result(database.mysql) == 0, sql);
}

static void take_effect(struct database database, const char *body)
{
    char sql[SQL_SIZE];
    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance + 1 WHERE id = %ld",
             strtol(body, NULL, 10));
    run(database, sql);
    count_one();
}

static troth_answer handle(troth_session *session, const troth_message *message, void *unused)
{
    (void)unused;
    take_effect(is_postgresql() ? (struct database){.pq = troth_pq(session, resource)}
                                : (struct database){.mysql = troth_mysql(session, resource)},
                message->body);
    return TROTH_DONE;
}

static void *consume_with_inbox(void *unused)
{
    troth_session *session;
    troth_inbox *inbox;
    troth_error err;
    troth_inbox_options options = {.resource = resource, .queue = queue, .handle = handle};
    insist(troth_session_open(tm, &session, &err) == TROTH_OK &&
               troth_inbox_open(tm, &options, &inbox, &err) == TROTH_OK,
           "open an inbox");
    while (!is_over)
        insist(troth_inbox_work(inbox, session, WAIT_MS, NULL, &err) == TROTH_OK, err.message);
    troth_inbox_close(inbox);
    troth_session_close(session);
    return unused;
}

static struct database connect_to_database(void)
{
    const char *password = getenv("BENCH_PASSWORD");
    if (is_postgresql())
        return (struct database){
            .pq = PQsetdbLogin("127.0.0.1", port, NULL, NULL, resource, "troth", password)};
    MYSQL *mysql = mysql_real_connect(mysql_init(NULL), "127.0.0.1", "troth", password, resource,
                                      (unsigned)strtoul(port, NULL, 10), NULL, CLIENT_MULTI_STATEMENTS);
    insist(mysql != NULL, "reach the database");
    return (struct database){.mysql = mysql};
}

/* It takes three round trips to the database, as an inbox does. */
static void handle_bare(struct database database, const amqp_message_t *message)
{
    char sql[SQL_SIZE];
    amqp_bytes_t id = message->properties.message_id;
    snprintf(sql, sizeof sql,
             "BEGIN; INSERT INTO troth_inbox (queue, id, expires_at, message)"
             " VALUES ('%s', '%.*s', 9000000000000, '0123456789abcdef')",
             queue, (int)id.len, (const char *)id.bytes);
    run(database, sql);
    take_effect(database, message->body.bytes);
    run(database, "COMMIT");
}

static void *consume_bare(void *unused)
{
    struct database database = connect_to_database();
    amqp_connection_state_t conn = connect_to_broker();
    insist(amqp_basic_qos(conn, CHANNEL, 0, PREFETCH, false) != NULL &&
               amqp_basic_consume(conn, CHANNEL, bytes_of(queue), amqp_empty_bytes, false, false, false,
                                  amqp_empty_table) != NULL,
           "consume");
    while (!is_over) {
        amqp_envelope_t envelope;
        amqp_maybe_release_buffers(conn);
        if (amqp_consume_message(conn, &envelope, &(struct timeval){.tv_usec = WAIT_MS * 1000L}, 0)
                .reply_type != AMQP_RESPONSE_NORMAL)
            continue;
        handle_bare(database, &envelope.message);
        insist(amqp_basic_ack(conn, CHANNEL, envelope.delivery_tag, false) == 0, "acknowledge");
        amqp_destroy_envelope(&envelope);
    }
    disconnect(conn);
    PQfinish(database.pq);
    mysql_close(database.mysql);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t threads[MOST_CONSUMERS];
    troth_error err;
    insist(argc >= 6, "tell what to do; scripts/bench runs this");
    long consumers = strtol(argv[3], NULL, 10);
    resource = argv[2];
    port = argv[6];
    int keys = (int)strtol(argv[4], NULL, 10);
    double seconds = strtod(argv[5], NULL);
    long side_by_side = keys == 1 ? 1 : consumers;
    filled = READ_AHEAD + (int)(side_by_side == 1 ? WARM_UP + 3000 * seconds : 2000 + 7000 * seconds);
    snprintf(queue, sizeof queue, "bench.%d", (int)getpid());
    insist(consumers <= MOST_CONSUMERS && mysql_library_init(0, NULL, NULL) == 0, "start the consumers");
    insist(troth_open(NULL, &tm, &err) == TROTH_OK, err.message);
    amqp_connection_state_t conn = connect_to_broker();
    fill_queue(conn, keys);
    for (long i = 0; i < consumers; i++)
        insist(pthread_create(&threads[i], NULL,
                              strcmp(argv[1], "bare") == 0 ? consume_bare : consume_with_inbox, NULL) == 0,
               "start a thread");
    printf("{\"rate\": %.1f}\n", measure_rate(side_by_side, seconds));
    is_over = true;
    for (long i = 0; i < consumers; i++)
        pthread_join(threads[i], NULL);
    amqp_queue_delete(conn, CHANNEL, bytes_of(queue), false, false);
    disconnect(conn);
    troth_close(tm);
    return EXIT_SUCCESS;
}
