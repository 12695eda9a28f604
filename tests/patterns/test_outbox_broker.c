/* The relay on a real RabbitMQ, from an outbox on each server. */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"

#include <stdlib.h>
#include <troth/patterns.h>

enum { KEYS = 50, COUNT = 500, PATIENCE_MS = 30000 };

static struct bank *bank;
static troth_relay *relays[2];

#define assert_ok(call) assert_result(call, TROTH_OK, &bank->err)

static int set_up(void **state)
{
    bank_set_up(state);
    bank = *state;
    broker_up();
    bank_drop_store_tables();
    bank_configure(bank, text("broker = %s", broker_url()),
                   text("[resource orders]\nurl = %s\npatterns = true\n"
                        "[resource billing]\nurl = %s\npatterns = true\n",
                        server_url(ORDERS), server_url(BILLING)));
    bank_open(bank);
    assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));
    for (enum server server = ORDERS; server <= BILLING; server++)
        assert_ok(troth_relay_open(bank->tm, server_name(server),
                                   &(troth_relay_options){.retries = {2, 1, 1}}, &relays[server],
                                   &bank->err));
    return 0;
}

static int tear_down(void **state)
{
    troth_relay_close(relays[ORDERS]);
    troth_relay_close(relays[BILLING]);
    broker_down();
    return bank_tear_down(state);
}

static troth_outbox_summary after_a_round(enum server server)
{
    troth_outbox_summary summary;
    (void)troth_relay_work(relays[server], bank->session, 0, NULL, NULL);
    assert_ok(troth_outbox_summarize(bank->session, server_name(server), &summary, &bank->err));
    return summary;
}

static void add(enum server server, const char *routing_key, const char *key, const char *id)
{
    troth_message message = {.exchange = "outbox",
                             .routing_key = routing_key,
                             .ordering_key = key,
                             .id = id,
                             .headers = &(troth_header){"colour", "red"},
                             .header_count = 1,
                             .body = "hi",
                             .size = 2};
    assert_ok(troth_outbox_send(bank->session, server_name(server), &message, &bank->err));
}

static void relay_past_an_unroutable_message(enum server server)
{
    static struct fetched fetched[2 * COUNT];
    long next[KEYS] = {0};
    broker_declare("outbox.events", "outbox", "event");
    bank_begin(bank, NULL);
    add(server, server_name(server), "stuck", "unroutable");
    add(server, server_name(server), "stuck", "behind");
    for (int i = 0; i < COUNT; i++)
        add(server, "event", text("key%d", i % KEYS), text("%d", i));
    assert_commit(bank, TROTH_OK);

    assert_eventually(after_a_round(server).backlog == 2 && after_a_round(server).parked == 1, PATIENCE_MS);

    size_t count = broker_fetch("outbox.events", fetched, sizeof fetched / sizeof fetched[0]);
    for (size_t i = 0; i < count; i++) {
        long number = strtol(fetched[i].id, NULL, 10);
        assert_true(number / KEYS <= next[number % KEYS]);
        next[number % KEYS] += number / KEYS == next[number % KEYS];
    }
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(next[key], COUNT / KEYS);
    assert_true(fetched[0].persistent);
    assert_contains(fetched[0].headers, "colour=red");
    assert_string_equal(fetched[0].body, "hi");

    const char *queue = server == ORDERS ? "outbox.orders" : "outbox.billing";
    broker_declare(queue, "outbox", server_name(server));
    assert_ok(troth_outbox_retry(bank->session, server_name(server), "unroutable", &bank->err));
    assert_eventually(after_a_round(server).backlog == 0, PATIENCE_MS);
    assert_true(broker_fetch(queue, fetched, COUNT) >= 2);
    assert_string_equal(fetched[0].id, "unroutable");
}

static void test_an_unroutable_message_is_kept_and_the_rest_arrive_in_order(void **state)
{
    (void)state;
    relay_past_an_unroutable_message(ORDERS);
    relay_past_an_unroutable_message(BILLING);
}

static void test_a_dead_broker_uses_up_no_attempts(void **state)
{
    (void)state;
    broker_kill();
    for (enum server server = ORDERS; server <= BILLING; server++) {
        bank_begin(bank, NULL);
        add(server, "event", "k", NULL);
        assert_commit(bank, TROTH_OK);
        for (int i = 0; i < 3; i++)
            assert_int_equal(troth_relay_work(relays[server], bank->session, 0, NULL, NULL), TROTH_ERESOURCE);
        assert_int_equal(server_number(server, "SELECT count(*) FROM troth_outbox WHERE attempts = 0"), 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_unroutable_message_is_kept_and_the_rest_arrive_in_order),
        cmocka_unit_test(test_a_dead_broker_uses_up_no_attempts),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
