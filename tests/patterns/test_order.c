/* Messages with one ordering key take effect in order, from a real outbox through a real broker. */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <troth/patterns.h>
#include <unistd.h>

enum { PATIENT_MS = 60000, MOST_WORKERS = 8 };

/* What the handlers of a test share, across processes. A message's body is its number. */
struct plot {
    enum server server;
    char queue[32];
    char dead[40];
    atomic_int odd_one; /* The number that gets `answer`, or `signal`, `times` times. */
    atomic_int times;
    troth_answer answer;
    int signal;
    atomic_int signalled; /* The process that raised it. */
    int company;          /* Each handler waits until this many have run at once. */
    atomic_int running;
    atomic_int has_had_company;
    atomic_int started; /* Workers that have had a call without an error. */
};

static struct bank *bank;
static struct plot *plot;
static troth_inbox *inbox;

static int set_up(void **state)
{
    broker_up();
    bank_set_up(state);
    bank = *state;
    bank_drop_store_tables();
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
    bank_open(bank);
    plot = shared_memory(sizeof *plot);
    EACH_SERVER (server) {
        server_run(server, "DROP TABLE IF EXISTS effects");
        server_run(server, "CREATE TABLE effects (place serial, k varchar(20), number int, seq bigint)");
    }
    return (int)troth_patterns_init(troth_tm_config(bank->tm), NULL);
}

static int tear_down(void **state)
{
    bank_close(*state);
    bank_drop_store_tables();
    return bank_tear_down(state);
}

static void await_company(void)
{
    int64_t give_up_ms = test_now_ms() + PATIENT_MS;
    if (++plot->running >= plot->company)
        plot->has_had_company = true;
    while (!plot->has_had_company && test_now_ms() < give_up_ms)
        usleep(2000);
    plot->running--;
}

static troth_answer handle(troth_session *session, const troth_message *message, void *context)
{
    (void)context;
    int number = (int)strtol(message->body, NULL, 10);
    char sql[128];
    snprintf(sql, sizeof sql, "INSERT INTO effects (k, number, seq) VALUES ('%s', %d, %llu)",
             message->ordering_key == NULL ? "none" : message->ordering_key, number,
             (unsigned long long)message->sequence);
    await_company();
    if (message->header_count > 0 || !session_run(session, plot->server, sql))
        return TROTH_AGAIN;
    if (number != plot->odd_one || plot->times-- <= 0)
        return TROTH_DONE;
    plot->signalled = getpid();
    if (plot->signal != 0)
        raise(plot->signal);
    return plot->answer;
}

static troth_inbox *open_inbox(troth_tm *tm)
{
    troth_inbox *opened;
    troth_inbox_options options = {.resource = server_name(plot->server),
                                   .queue = plot->queue,
                                   .handle = handle,
                                   .retries = {.attempts = 1000, .first_pause_ms = 20}};
    assert_int_equal(troth_inbox_open(tm, &options, &opened, NULL), TROTH_OK);
    return opened;
}

/* The broker outlives this program, and each queue that is left would slow its restarts. */
static int close_inbox(void **state)
{
    (void)state;
    if (inbox == NULL)
        return 0;
    troth_inbox_close(inbox);
    inbox = NULL;
    broker_delete_queue(plot->queue);
    broker_delete_queue(plot->dead);
    return 0;
}

/* Given an argument, the queue exists beforehand with that alone, as an operator may have declared it. */
static void begin_with(enum server server, const char *argument, const char *value)
{
    static int serial;
    close_inbox(NULL);
    *plot = (struct plot){.server = server};
    snprintf(plot->queue, sizeof plot->queue, "o%d-%d", (int)getpid(), ++serial);
    snprintf(plot->dead, sizeof plot->dead, "%s.dead", plot->queue);
    server_run(server, "DELETE FROM effects");
    if (argument != NULL)
        broker_declare_with(plot->queue, argument, value);
    broker_declare(plot->dead, NULL, NULL);
    inbox = open_inbox(bank->tm);
    assert_ok(troth_inbox_declare(inbox, NULL, 0, &bank->err));
}

static void begin(enum server server)
{
    begin_with(server, "x-queue-type", "quorum");
}

static void single_out(int number, troth_answer answer, int times)
{
    plot->odd_one = number;
    plot->answer = answer;
    plot->times = times;
}

/* Send and relay the numbers from `first` to `last`, dealt in turn to `keys` keys, or with none if that is 0.
 */
static void send_to(const char *queue, int first, int last, int keys)
{
    const char *resource = server_name(plot->server);
    troth_relay *relay;
    bank_begin(bank, NULL);
    for (int number = first; number <= last; number++) {
        const char *body = text("%d", number);
        troth_message message = {.routing_key = queue,
                                 .ordering_key = keys == 0 ? NULL : text("k%d", number % keys),
                                 .body = body,
                                 .size = strlen(body)};
        assert_ok(troth_outbox_send(bank->session, resource, &message, &bank->err));
    }
    assert_commit(bank, TROTH_OK);
    assert_ok(troth_relay_open(bank->tm, resource, NULL, &relay, &bank->err));
    assert_eventually((troth_relay_work(relay, bank->session, 0, NULL, NULL),
                       server_number(plot->server, "SELECT count(*) FROM troth_outbox") == 0),
                      PATIENT_MS);
    troth_relay_close(relay);
}

/* Publish as a relay does, but with a chosen id and sequence. */
static void publish_as(const char *id, const char *key, int number)
{
    amqp_table_entry_t headers[] = {
        {bytes_of("troth-ordering-key"), text_field(bytes_of(key))},
        {bytes_of("troth-sequence"), {.kind = AMQP_FIELD_KIND_I64, .value.i64 = number}}};
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_HEADERS_FLAG,
                                          .message_id = bytes_of(id),
                                          .headers = {2, headers}};
    broker_publish_with(plot->queue, &properties, text("%d", number));
}

static void publish(const char *key, int number)
{
    publish_as(text("%d", number), key, number);
}

static void work(void)
{
    bool worked = true;
    for (int i = 0; i < 200 && worked; i++)
        assert_ok(troth_inbox_work(inbox, bank->session, 10, &worked, &bank->err));
}

#define work_until(condition) assert_eventually((work(), condition), PATIENT_MS)

static long long effects(const char *condition)
{
    return server_number(plot->server, text("SELECT count(*) FROM effects WHERE %s", condition));
}

static long long rows(const char *table, const char *condition)
{
    return server_number(plot->server, text("SELECT count(*) FROM troth_inbox%s WHERE queue = '%s' AND %s",
                                            table, plot->queue, condition));
}

#define ALL "1 = 1"
#define HELD "expires_at IS NULL AND due_at IS NULL AND hopeless < 3"
#define DEAD "hopeless = 3"

/* That many took effect, once each and in the order of each key, and nothing is left waiting. */
static void assert_in_order(int count)
{
    work_until(effects(ALL) >= count && rows("_order", ALL) + rows("_lanes", ALL) == 0);
    assert_int_equal(effects(ALL), count);
    assert_int_equal(server_number(plot->server, "SELECT count(DISTINCT number) FROM effects"), count);
    assert_int_equal(
        server_number(plot->server,
                      "SELECT count(*) FROM (SELECT number - lag(number) OVER w AS step,"
                      " seq - lag(seq) OVER w AS rise FROM effects WHERE k <> 'none'"
                      " WINDOW w AS (PARTITION BY k ORDER BY place)) s WHERE step <= 0 OR rise <= 0"),
        0);
    assert_int_equal(rows("", "(due_at IS NOT NULL OR expires_at IS NULL)"), 0);
}

static pid_t start_worker(void)
{
    pid_t child = child_fork();
    if (child != 0)
        return child;
    troth_tm *tm;
    troth_session *session;
    assert_int_equal(troth_open(NULL, &tm, NULL), TROTH_OK);
    assert_int_equal(troth_session_open(tm, &session, NULL), TROTH_OK);
    troth_inbox *own = open_inbox(tm);
    for (bool has_started = false;;) {
        if (troth_inbox_work(own, session, 100, NULL, NULL) == TROTH_OK && !has_started) {
            has_started = true;
            plot->started++;
        }
    }
}

static void start_workers(pid_t *workers, int count)
{
    for (int i = 0; i < count; i++)
        workers[i] = start_worker();
    assert_eventually(plot->started == count, PATIENT_MS);
}

static void kill_workers(const pid_t *workers, int count)
{
    for (int i = 0; i < count; i++)
        child_kill(workers[i]);
}

static void test_a_retry_holds_its_own_key_and_no_other(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        begin(server);
        single_out(5, TROTH_AGAIN, 1000);
        send_to(plot->queue, 1, 60, 2);

        work_until(effects("k = 'k0'") == 30 && rows("", HELD) == 27);
        assert_int_equal(effects("k = 'k1'"), 2);

        plot->times = 0;
        server_run(server, "UPDATE troth_inbox SET due_at = 0 WHERE due_at IS NOT NULL");
        assert_in_order(60);
    }
}

/* The other queue gets the key's first messages, as if ours were bound late, and some of the rest. */
static void test_a_queue_may_miss_some_of_a_keys_messages(void **state)
{
    (void)state;
    struct fetched other;
    begin(ORDERS);
    broker_declare("elsewhere", NULL, NULL);
    for (int first = 1; first < 12; first += 4) {
        send_to("elsewhere", first, first + 1, 1);
        send_to(plot->queue, first + 2, first + 3, 1);
    }

    assert_in_order(6);

    assert_int_equal(broker_fetch("elsewhere", &other, 1), 1);
    assert_contains(other.headers, "troth-ordering-key=k0");
    assert_contains(other.headers, "troth-outbox=orders");
    assert_int_equal(other.header_count, 3); /* The sequence is a number. */
}

static void test_repeats_and_messages_from_an_older_relay_keep_the_order(void **state)
{
    (void)state;
    static const int numbers[] = {1, 2, 3, 2, 3, 4};
    EACH_SERVER (server) {
        begin(server);
        single_out(2, TROTH_AGAIN, 2);
        broker_publish(plot->queue, "1", "1"); /* Without the headers that its repeat has. */
        for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++)
            publish("k", numbers[i]);

        assert_in_order(4);
        assert_int_equal(broker_count(plot->dead), 0);
    }
}

static void test_a_dead_letter_holds_its_key_until_it_is_sent_back(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        begin(server);
        single_out(2, TROTH_REFUSED, 1);
        for (int number = 1; number <= 3; number++)
            publish("k", number);
        work_until(rows("", DEAD) == 1);
        publish("k", 4);
        publish("other", 5);
        work_until(effects("number = 5") == 1 && rows("", HELD) == 2);
        assert_int_equal(effects(ALL), 2);
        assert_int_equal(broker_count(plot->dead), 1);

        publish("k", 2);

        assert_in_order(5);
    }
}

static void test_a_message_with_a_used_id_holds_its_key_and_replaces_no_dead_letter(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        begin(server);
        single_out(4, TROTH_REFUSED, 1);
        publish_as("a", "a", 1);
        publish_as("a", "a", 2);
        publish_as("a", "a", 2);
        publish("a", 3);
        publish_as("b", "b", 4);
        work_until(rows("", DEAD) == 2);
        publish_as("b", "b", 5);

        work_until(rows("", HELD) == 2);
        assert_int_equal(effects(ALL), 1);
        assert_int_equal(broker_count(plot->dead), 2);
    }
}

/* The inbox dies, in effect, between the commit of a retry and making the next message due. */
static void test_a_turn_is_passed_on_by_another_inbox(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        begin(server);
        single_out(1, TROTH_REFUSED, 1);
        publish("k", 1);
        publish("k", 2);
        work_until(rows("", DEAD) == 1 && rows("", HELD) == 1);

        server_run(server, text("UPDATE troth_inbox SET expires_at = 9000000000000, due_at = 0, hopeless = 0,"
                                " message = NULL WHERE queue = '%s' AND " DEAD,
                                plot->queue));

        assert_in_order(1);
    }
}

static void hold_backlog(enum server server, int count)
{
    begin(server);
    single_out(1, TROTH_REFUSED, 1);
    broker_publish_series(plot->queue, "k", 1, count + 1);
    publish("other", count + 2);
    work_until(effects(ALL) == 1 && rows("", DEAD) == 1);
    assert_int_equal(rows("", HELD), count);
}

static void test_a_backlog_waits_in_the_database_and_then_takes_effect(void **state)
{
    (void)state;
    enum { BACKLOG = 60 };
    EACH_SERVER (server) {
        hold_backlog(server, BACKLOG);
        publish("k", 1);
        assert_in_order(BACKLOG + 2);
    }
}

static void test_other_keys_pass_more_held_messages_than_a_reader_takes_at_once(void **state)
{
    (void)state;
    hold_backlog(ORDERS, 1100);
}

/* A quorum queue redelivers all of one consumer's messages, and then all of the next one's. */
static void test_messages_that_were_given_back_out_of_order_are_sorted(void **state)
{
    (void)state;
    static const char *const types[] = {"quorum", "classic"};
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
        begin_with(ORDERS, "x-queue-type", types[i]);
        pid_t workers[2];
        start_workers(workers, 2);
        for (int w = 0; w < 2; w++) {
            kill(workers[w], SIGSTOP);
            child_await_signal(workers[w], SIGSTOP);
        }
        send_to(plot->queue, 1, 40, 1); /* The broker deals the first 32 to the two in turn. */
        work_until(rows("_queues", ALL) == 1);
        work(); /* It waits for the two. */
        assert_int_equal(effects(ALL), 0);

        kill_workers(workers, 2);

        assert_in_order(40);
    }
}

/* A backup gives back the whole queue. What a consumer gives back after that goes behind all of it. */
static void test_order_lasts_through_a_backup_of_a_long_queue_and_a_crash(void **state)
{
    (void)state;
    enum { QUEUED = 4200 };
    size_t saved;
    begin_with(ORDERS, NULL, NULL);
    broker_publish_series(plot->queue, "k", 1, QUEUED);
    FILE *file = tmpfile();
    assert_ok(troth_inbox_save(bank->session, file, &saved, &bank->err));
    fclose(file);
    assert_int_equal(saved, QUEUED);
    assert_eventually(broker_count(plot->queue) == QUEUED, PATIENT_MS);
    broker_abandon_one(plot->queue);

    assert_eventually(troth_inbox_work(inbox, bank->session, 10, NULL, NULL) == TROTH_OK && effects(ALL) == 3,
                      PATIENT_MS);

    assert_int_equal(effects("number <= 3"), 3);
}

static void test_a_frozen_reader_is_replaced_and_does_no_harm_when_it_wakes(void **state)
{
    (void)state;
    begin(BILLING);
    send_to(plot->queue, 1, 1, 3);
    bank_configure_patterns(bank, text("broker = %s?heartbeat=1\n", broker_url()));
    pid_t reader = start_worker();
    assert_eventually(effects(ALL) == 1, PATIENT_MS);
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
    kill(reader, SIGSTOP);
    child_await_signal(reader, SIGSTOP);
    send_to(plot->queue, 2, 60, 3);

    work_until(effects(ALL) > 1);
    kill(reader, SIGCONT);
    send_to(plot->queue, 61, 90, 3);

    assert_in_order(90);
    child_kill(reader);
}

static void test_order_lasts_through_retries_and_kills_of_several_inboxes(void **state)
{
    (void)state;
    enum { WORKERS = 3, ROUNDS = 2, EACH = 100, TOTAL = ROUNDS * EACH };
    EACH_SERVER (server) {
        pid_t workers[WORKERS];
        begin(server);
        start_workers(workers, WORKERS);
        for (int round = 0; round < ROUNDS; round++) {
            plot->signalled = 0;
            plot->signal = round == 0 ? 0 : SIGKILL;
            single_out(round * EACH + EACH / 2, TROTH_AGAIN, 1);
            send_to(plot->queue, round * EACH + 1, (round + 1) * EACH, 7);
            assert_eventually(plot->signalled != 0, PATIENT_MS);
            for (int i = 0; i < WORKERS; i++) {
                if (workers[i] != plot->signalled)
                    continue;
                child_kill(workers[i]);
                workers[i] = start_worker();
            }
        }
        assert_eventually(effects(ALL) >= TOTAL, PATIENT_MS);
        assert_in_order(TOTAL);
        kill_workers(workers, WORKERS);
    }
}

static void test_eight_inboxes_share_a_queue_without_keys(void **state)
{
    (void)state;
    pid_t workers[MOST_WORKERS];
    begin(ORDERS);
    plot->company = MOST_WORKERS;
    start_workers(workers, MOST_WORKERS);

    send_to(plot->queue, 1, 200, 0);

    assert_eventually(effects(ALL) == 200, PATIENT_MS);
    assert_true(plot->has_had_company);
    assert_int_equal(rows("_queues", ALL), 0);
    kill_workers(workers, MOST_WORKERS);
}

/* The reader, which is this process, does not work while the messages arrive, so that it finds many at once.
 */
static void test_different_keys_are_handled_side_by_side(void **state)
{
    (void)state;
    enum { WORKERS = 3 };
    EACH_SERVER (server) {
        pid_t workers[WORKERS];
        begin(server);
        publish("first", 1);
        work_until(effects(ALL) == 1);
        start_workers(workers, WORKERS);
        assert_eventually(rows("_queues", "standby_at > 0") == 1, PATIENT_MS);
        plot->has_had_company = false;
        plot->company = WORKERS + 1;

        send_to(plot->queue, 2, 200, 50);

        assert_in_order(200);
        assert_true(plot->has_had_company);
        kill_workers(workers, WORKERS);
    }
}

#define order_test(function) cmocka_unit_test_teardown(function, close_inbox)

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, since it saves every queue. */
        order_test(test_order_lasts_through_a_backup_of_a_long_queue_and_a_crash),
        order_test(test_a_retry_holds_its_own_key_and_no_other),
        order_test(test_a_queue_may_miss_some_of_a_keys_messages),
        order_test(test_repeats_and_messages_from_an_older_relay_keep_the_order),
        order_test(test_a_dead_letter_holds_its_key_until_it_is_sent_back),
        order_test(test_a_message_with_a_used_id_holds_its_key_and_replaces_no_dead_letter),
        order_test(test_a_turn_is_passed_on_by_another_inbox),
        order_test(test_a_backlog_waits_in_the_database_and_then_takes_effect),
        order_test(test_other_keys_pass_more_held_messages_than_a_reader_takes_at_once),
        order_test(test_messages_that_were_given_back_out_of_order_are_sorted),
        order_test(test_a_frozen_reader_is_replaced_and_does_no_harm_when_it_wakes),
        order_test(test_order_lasts_through_retries_and_kills_of_several_inboxes),
        order_test(test_eight_inboxes_share_a_queue_without_keys),
        order_test(test_different_keys_are_handled_side_by_side),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
