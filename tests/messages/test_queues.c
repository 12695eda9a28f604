/* The queues that an inbox declares lose nothing, and `troth doctor` tells of the others. */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/loopback.h"
#include "tests/support/sandbox.h"

#include <stdio.h>
#include <troth/patterns.h>
#include <unistd.h>

enum { PATIENCE_MS = 30000, DEFAULT_DELIVERY_LIMIT = 20 };

static struct bank *bank;
static troth_inbox *inbox;
static size_t headers_seen;

static int set_up(void **state)
{
    broker_up();
    bank_set_up(state);
    bank = *state;
    bank_drop_store_tables();
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
    assert_int_equal(bank_troth(bank, "init"), 0);
    bank_open(bank);
    return 0;
}

static int tear_down(void **state)
{
    bank_close(bank);
    bank_drop_store_tables();
    return bank_tear_down(state);
}

/* So that the next test's doctor sees only that test's queues. */
static int forget_queues(void **state)
{
    (void)state;
    troth_inbox_close(inbox);
    inbox = NULL;
    EACH_SERVER (server) {
        server_run(server, "DELETE FROM troth_inbox");
        server_run(server, "DELETE FROM troth_inboxes");
    }
    return 0;
}

static troth_answer take(troth_session *session, const troth_message *message, void *unused)
{
    (void)session, (void)unused;
    headers_seen = message->header_count;
    return TROTH_DONE;
}

static void declare(enum server server, const char *queue, const char *dead_letters)
{
    troth_inbox_options options = {.resource = server_name(server),
                                   .queue = queue,
                                   .handle = take,
                                   .dead_letter_exchange = dead_letters};
    troth_inbox_close(inbox);
    assert_ok(troth_inbox_open(bank->tm, &options, &inbox, &bank->err));
    for (int i = 0; i < 2; i++)
        assert_ok(troth_inbox_declare(inbox, &(troth_binding){"events", "#", NULL}, 1, &bank->err));
}

static void consume_one(void)
{
    bool worked;
    assert_ok(troth_inbox_work(inbox, bank->session, PATIENCE_MS, &worked, &bank->err));
    assert_true(worked);
}

static void declare_and_use(enum server server, const char *queue, const char *dead_letters)
{
    declare(server, queue, dead_letters);
    broker_publish(queue, "1", "");
    consume_one();
}

/* Later tests use this queue too, since each new one takes over a second to declare. */
static void test_declared_queues_are_of_the_type_that_syncs_before_it_confirms(void **state)
{
    (void)state;
    declare(ORDERS, "typed", NULL);
    assert_string_equal(sandbox_run("rabbitmq ctl -s list_queues name type | grep ^typed | sort | xargs"),
                        "typed quorum typed.dead quorum");
}

static void test_an_inbox_without_its_queue_says_how_to_make_it(void **state)
{
    (void)state;
    bool worked;
    troth_inbox_options options = {.resource = "orders", .queue = "undeclared", .handle = take};
    troth_inbox_close(inbox);
    assert_ok(troth_inbox_open(bank->tm, &options, &inbox, &bank->err));
    assert_int_equal(troth_inbox_work(inbox, bank->session, 100, &worked, &bank->err), TROTH_ERESOURCE);
    assert_contains(bank->err.message, "create it with troth_inbox_declare()");
}

static void test_consumers_that_keep_crashing_cost_no_message(void **state)
{
    (void)state;
    struct fetched dead;
    declare(ORDERS, "typed", NULL);
    broker_publish("typed", "3", "");
    broker_publish("typed.dead", "2", "");

    for (int i = 0; i < DEFAULT_DELIVERY_LIMIT + 5; i++) {
        broker_abandon_one("typed");
        broker_abandon_one("typed.dead");
    }

    consume_one();
    assert_int_equal(headers_seen, 0); /* The broker's count of deliveries is not the sender's. */
    assert_eventually(broker_fetch("typed.dead", &dead, 1) == 1, PATIENCE_MS);
    assert_string_equal(dead.id, "2");
}

static void test_what_the_broker_gives_up_goes_to_the_dead_letters(void **state)
{
    (void)state;
    struct fetched dead;
    amqp_basic_properties_t brief = {._flags = AMQP_BASIC_EXPIRATION_FLAG,
                                     .expiration = amqp_cstring_bytes("1")};
    sandbox_run("rabbitmq ctl set_policy limited '^limited$' '{\"delivery-limit\": 1}'");
    declare(ORDERS, "limited", NULL);

    broker_publish("limited", "1", "over the limit");
    broker_abandon_one("limited");
    broker_abandon_one("limited");
    assert_eventually(broker_fetch("limited.dead", &dead, 1) == 1, PATIENCE_MS);
    assert_string_equal(dead.body, "over the limit");

    broker_publish_with("limited", &brief, "expired");
    assert_eventually(broker_fetch("limited.dead", &dead, 1) == 1, PATIENCE_MS);
    assert_string_equal(dead.body, "expired");
}

static void test_doctor_is_content_with_declared_queues(void **state)
{
    (void)state;
    declare_and_use(ORDERS, "typed", NULL);
    declare_and_use(ORDERS, "good'too", "grave'yard");
    declare_and_use(BILLING, "good too", NULL);
    assert_troth(bank, "doctor", 0, "ok       orders queue: \"typed\" ");
    assert_contains(bank->shell.output, "ok       orders queue: \"typed.dead\" ");
    assert_contains(bank->shell.output, "ok       orders queue: \"good'too\" ");
    assert_contains(bank->shell.output, "ok       orders queue: \"grave'yard\" ");
    assert_contains(bank->shell.output, "ok       billing queue: \"good too\" ");
}

static void test_a_classic_queue_goes_on_working_and_doctor_tells_of_it(void **state)
{
    (void)state;
    broker_declare_with("old", NULL, NULL);
    broker_declare_with("old.dead", "x-queue-type", "classic");
    broker_publish("old", "1", "");

    declare(BILLING, "old", NULL);
    consume_one();

    assert_troth(bank, "doctor", 1, "problem  billing queue: \"old\" is a classic queue");
    assert_contains(bank->shell.output, "problem  billing queue: \"old.dead\" is a classic queue");
    assert_contains(bank->shell.output, "troth_inbox_declare()");
}

static void test_doctor_tells_of_the_default_delivery_limit(void **state)
{
    (void)state;
    bool has_limit = broker_major_version() >= 4;
    if (has_limit) /* What a declaration without arguments gives from now on. */
        sandbox_run("rabbitmq ctl update_vhost_metadata / --default-queue-type quorum");
    broker_declare_with("plain", has_limit ? NULL : "x-queue-type", "quorum");

    declare_and_use(ORDERS, "plain", NULL);

    assert_troth(bank, "doctor", has_limit, "after 20 deliveries");
    assert_contains(bank->shell.output, "ok       orders queue: \"plain.dead\" ");
    if (has_limit)
        sandbox_run("rabbitmq ctl update_vhost_metadata / --default-queue-type classic");
}

static void test_doctor_shows_how_another_queue_differs_and_creates_none(void **state)
{
    (void)state;
    broker_declare_with("other", "x-overflow", "drop-head");
    declare_and_use(ORDERS, "other", NULL);
    server_run(ORDERS, "INSERT INTO troth_inbox (queue, id, expires_at) VALUES ('gone', '1', 9000000000000)");

    assert_troth(bank, "doctor", 0, "note     orders queue: \"other\" may lose messages");

    assert_contains(bank->shell.output, "inequivalent arg");
    assert_null(strstr(sandbox_run("rabbitmq ctl -s list_queues name | paste -s"), "gone"));

    int port;
    int refusing = loopback_bind(&port);
    bank_configure_patterns(bank, text("broker = amqp://troth:%s@127.0.0.1:%d\n", sandbox_password(), port));
    assert_troth(bank, "doctor", 1, "is unavailable");
    close(refusing);
}

#define TEST(name) cmocka_unit_test_teardown(name, forget_queues)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_declared_queues_are_of_the_type_that_syncs_before_it_confirms),
        TEST(test_what_the_broker_gives_up_goes_to_the_dead_letters),
        TEST(test_doctor_is_content_with_declared_queues),
        TEST(test_a_classic_queue_goes_on_working_and_doctor_tells_of_it),
        TEST(test_doctor_tells_of_the_default_delivery_limit),
        TEST(test_consumers_that_keep_crashing_cost_no_message),
        TEST(test_an_inbox_without_its_queue_says_how_to_make_it),
        /* Last: it changes the broker's address. */
        TEST(test_doctor_shows_how_another_queue_differs_and_creates_none),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
