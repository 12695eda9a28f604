/* `troth relay` and `troth outbox`, and outboxes in status, doctor and watch, with a real broker. */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"

#include <signal.h>
#include <troth/patterns.h>
#include <unistd.h>

#define TROTH "'" BUILD_DIRECTORY "/troth'"

enum { PATIENCE_MS = 30000 };

static const char odd_id[] = "-a'b $(touch taken) <b>\n\033[2J";

static pid_t service;

static int set_up(void **state)
{
    bank_set_up(state);
    bank_drop_store_tables();
    broker_up();
    bank_configure_patterns(*state, text("broker = %s\n", broker_url()));
    assert_int_equal(bank_troth(*state, "init"), 0);
    bank_open(*state);
    return 0;
}

static void start_service(struct bank *bank, const char *arguments)
{
    service = child_start("cd '%s' && exec " TROTH " %s >log 2>&1", bank->directory, arguments);
}

static int tear_down(void **state)
{
    if (service != 0)
        child_dismiss(&service, SIGTERM);
    bank_close(*state);
    bank_drop_store_tables();
    return bank_tear_down(state);
}
#define command_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static bool has_logged(struct bank *bank, const char *part)
{
    shell_run(&bank->shell, "cat '%s/log'", bank->directory);
    return strstr(bank->shell.output, part) != NULL;
}

static bool says(struct bank *bank, const char *arguments, int status, const char *part)
{
    return bank_troth(bank, arguments) == status && strstr(bank->shell.output, part) != NULL &&
           strchr(bank->shell.output, '\033') == NULL;
}

/* Until the queue is declared, it is unroutable. */
static void send_to(struct bank *bank, enum server server, const char *queue, const char *id)
{
    troth_message message = {.routing_key = queue, .ordering_key = "key", .id = id};
    bank_begin(bank, NULL);
    assert_result(troth_outbox_send(bank->session, server_name(server), &message, &bank->err), TROTH_OK,
                  &bank->err);
    assert_commit(bank, TROTH_OK);
}

static void test_a_parked_message_is_retried_or_dropped_and_frees_its_key(void **state)
{
    struct bank *bank = *state;
    broker_declare("command-open", NULL, NULL);
    EACH_SERVER (server) {
        send_to(bank, server, server == ORDERS ? "command-late" : "command-never", "first");
        send_to(bank, server, "command-open", "second");
    }
    assert_troth(bank, "status", 0, "The outbox in billing has a backlog of 2");
    start_service(bank, "relay --attempts 1");
    assert_eventually(says(bank, "status", 1, "waiting for a person (2)"), PATIENCE_MS);
    assert_contains(bank->shell.output, "then run `troth outbox retry --resource ");
    assert_troth(bank, "outbox list --limit 1", 0, "... and 2 more");
    assert_troth(bank, "outbox list --json", 0, "\"state\": \"held\"");
    assert_troth(bank, "outbox retry first", 2, "choose with --resource");
    assert_troth(bank, "outbox drop second --yes", 2, "no parked message");
    assert_troth(bank, "outbox drop first --resource billing </dev/null", 2, "add --yes");
    assert_int_equal(broker_count("command-open"), 0);

    broker_declare("command-late", NULL, NULL);
    assert_troth(bank, "outbox drop first --resource billing --yes", 0, "is dropped");
    assert_troth(bank, "outbox retry first --json", 0, "\"resource\": \"orders\"");
    assert_eventually(says(bank, "outbox list", 0, "no such messages"), PATIENCE_MS);
    assert_troth(bank, "status", 0, "Nothing is in doubt");
    assert_int_equal(broker_count("command-open"), 2);
    assert_int_equal(broker_count("command-late"), 1);
    child_dismiss(&service, SIGINT);
    assert_true(has_logged(bank, "published 2 from the outbox in orders"));
}

static void test_parked_messages_are_retried_in_bulk(void **state)
{
    struct bank *bank = *state;
    bank_begin(bank, NULL);
    for (int i = 0; i < 2 * 130; i++) {
        troth_message message = {.routing_key = "command-bulk", .id = text("bulk-%d", i / 2)};
        assert_ok(troth_outbox_send(bank->session, i % 2 == 0 ? "orders" : "billing", &message, &bank->err));
    }
    assert_commit(bank, TROTH_OK);
    start_service(bank, "relay --attempts 1");
    assert_eventually(says(bank, "outbox list --parked --limit 1", 0, "and 258 more"), PATIENCE_MS);
    assert_troth(bank, "outbox retry --all bulk-0", 2, "wrong arguments");

    broker_declare("command-bulk", NULL, NULL);
    assert_troth(bank, "outbox retry --all --resource billing --limit 1", 0, "1 message made due");
    struct fetched first;
    assert_eventually(broker_fetch("command-bulk", &first, 1) == 1, PATIENCE_MS);
    assert_string_equal(first.id, "bulk-0");
    assert_troth(bank, "outbox retry --all --json", 0, "\"count\": 259");
    assert_eventually(broker_count("command-bulk") == 259, PATIENCE_MS);
    assert_troth(bank, "outbox retry --all", 0, "0 messages");
}

static void test_watch_tells_of_a_parked_message_and_an_old_backlog(void **state)
{
    struct bank *bank = *state;
    send_to(bank, ORDERS, "command-never", odd_id);
    send_to(bank, BILLING, "command-never", "unrelayed");
    start_service(bank, "relay --attempts 1 --resource orders");
    assert_eventually(says(bank, "status", 1, "waiting for a person (1)"), PATIENCE_MS);
    child_dismiss(&service, SIGTERM);

    start_service(bank,
                  "watch --listen 0 --interval 50ms --hook-after 1s --hook 'echo \"[$TROTH_REASONS]\"'");
    assert_eventually(has_logged(bank, "[parked_messages") && has_logged(bank, "backlog]"), PATIENCE_MS);
    shell_run(
        &bank->shell,
        "url=$(grep -o 'http://[0-9.:]*' '%s/log'); curl -sS --noproxy '*' -m 20 \"$url/metrics\" \"$url/\"",
        bank->directory);
    assert_contains(bank->shell.output, "\ntroth_parked_messages 1\n");
    assert_contains(bank->shell.output, "\ntroth_outbox_backlog{resource=\"billing\"} 1\n");
    assert_contains(bank->shell.output, "\ntroth_outbox_oldest_age_seconds{resource=\"orders\"} ");
    assert_contains(bank->shell.output, "Parked messages (1)");
    assert_contains(bank->shell.output, "Backlogs (2)");
    assert_null(strstr(bank->shell.output, "<b>"));

    shell_run(&bank->shell,
              "cd '%s' && bash -c \"$(" TROTH
              " status | sed -n 's/^Next:.*`troth\\(.*\\)`.$/\"$0\"\\1/p')\" " TROTH " && ls",
              bank->directory);
    assert_contains(bank->shell.output, "The message is due now");
    assert_null(strstr(bank->shell.output, "taken"));
}

static void test_the_relay_waits_out_a_trouble_and_says_when_it_is_over(void **state)
{
    struct bank *bank = *state;
    broker_declare("command-waited", NULL, NULL);
    bank_drop_store_tables();
    start_service(bank, "relay --json");
    assert_eventually(has_logged(bank, "\"warning\",\"message\":\"the outbox in billing is waiting"),
                      PATIENCE_MS);
    assert_int_equal(bank_troth(bank, "init"), 0);
    send_to(bank, BILLING, "command-waited", NULL);
    assert_eventually(has_logged(bank, "the outbox in billing is moving again"), PATIENCE_MS);
    assert_int_equal(broker_count("command-waited"), 1);
}

static void test_wrong_usage_and_missing_tables_are_named(void **state)
{
    struct bank *bank = *state;
    assert_troth(bank, "relay --attempts 0", 2, "--attempts takes a number");
    assert_troth(bank, "relay --timeout soon", 2, "--timeout takes a time");
    assert_troth(bank, "relay --resource nowhere", 2, "no resource named nowhere");
    bank_configure_patterns(bank, "");
    assert_troth(bank, "relay", 2, "broker");
    server_run(BILLING, "DELETE FROM troth_formats WHERE name = 'outbox'");
    assert_troth(bank, "doctor", 1, "lacks troth_outbox");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        command_test(test_a_parked_message_is_retried_or_dropped_and_frees_its_key),
        command_test(test_parked_messages_are_retried_in_bulk),
        command_test(test_watch_tells_of_a_parked_message_and_an_old_backlog),
        command_test(test_the_relay_waits_out_a_trouble_and_says_when_it_is_over),
        command_test(test_wrong_usage_and_missing_tables_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
