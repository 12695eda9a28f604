/* `troth inbox`, and inboxes in status and watch, with a real broker. */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/loopback.h"

#include <stdio.h>
#include <troth/patterns.h>
#include <unistd.h>

#define TROTH "'" BUILD_DIRECTORY "/troth'"
#define EXCHANGE "letters"

enum { PATIENCE_MS = 30000, MANY = 40 };

/* Both get every message. The second is classic, needs quoting, and has dead letters under another name. */
static const char *const queues[] = {[ORDERS] = "letters-a", [BILLING] = "letters \"b\""};
static const char *const dead_queues[] = {[ORDERS] = "letters-a.dead", [BILLING] = "letters-failed"};

static struct consumer {
    troth_inbox *inbox;
    troth_answer answer_to_bad; /* For a message whose id starts with "bad". */
    char done[4096];            /* Each that it handled, in order. */
} consumers[2];
static troth_relay *relay;
static pid_t watcher;

static troth_answer handle(troth_session *session, const troth_message *message, void *context)
{
    struct consumer *consumer = context;
    size_t used = strlen(consumer->done);
    (void)session;
    if (strncmp(message->id, "bad", 3) == 0 && consumer->answer_to_bad != TROTH_DONE)
        return consumer->answer_to_bad;
    bool is_whole = strcmp(message->exchange, EXCHANGE) == 0 &&
                    strcmp(message->routing_key, "order.placed") == 0 && message->header_count == 1 &&
                    strcmp(message->body, message->id) == 0;
    snprintf(consumer->done + used, sizeof consumer->done - used, "%s%s%s ", message->id,
             message->sequence != 0 ? text("[%s]", message->ordering_key) : "", is_whole ? "" : "(changed)");
    return TROTH_DONE;
}

static void configure(struct bank *bank, const char *broker)
{
    bank_configure_patterns(bank, text("broker = %s\n", broker));
}

/* Once for the whole program, since making the tables takes longer than most tests. */
static int drop_tables(void **state)
{
    (void)state;
    bank_drop_store_tables();
    return 0;
}

static void empty_tables(void)
{
    static const char *const tables[] = {"outbox",      "inbox",       "inbox_order", "inbox_queues",
                                         "inbox_lanes", "inbox_drops", "inboxes"};
    EACH_SERVER (server) {
        for (size_t i = 0; i < sizeof tables / sizeof tables[0]; i++)
            server_run(server, text("DELETE FROM troth_%s", tables[i]));
    }
}

static void open_inbox(struct bank *bank, enum server server)
{
    struct consumer *consumer = &consumers[server];
    troth_inbox_options options = {.resource = server_name(server),
                                   .queue = queues[server],
                                   .handle = handle,
                                   .context = consumer,
                                   .retries = {.first_pause_ms = 3600000, .longest_pause_ms = 3600000},
                                   .dead_letter_exchange = dead_queues[server]};
    *consumer = (struct consumer){.answer_to_bad = TROTH_REFUSED};
    assert_ok(troth_inbox_open(bank->tm, &options, &consumer->inbox, &bank->err));
}

static int set_up(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    configure(bank, broker_url());
    assert_int_equal(bank_troth(bank, "init"), 0);
    empty_tables();
    bank_open(bank);
    assert_ok(troth_relay_open(bank->tm, "orders", NULL, &relay, &bank->err));
    broker_declare(queues[BILLING], NULL, NULL);
    broker_declare(dead_queues[BILLING], NULL, NULL);
    EACH_SERVER (server) {
        open_inbox(bank, server);
        assert_ok(troth_inbox_declare(consumers[server].inbox, &(troth_binding){EXCHANGE, "#", NULL}, 1,
                                      &bank->err));
        for (struct fetched old;
             broker_fetch(queues[server], &old, 1) + broker_fetch(dead_queues[server], &old, 1) > 0;)
            continue;
    }
    return 0;
}

static int tear_down(void **state)
{
    if (watcher != 0)
        child_dismiss(&watcher, SIGTERM);
    troth_relay_close(relay);
    EACH_SERVER (server)
        troth_inbox_close(consumers[server].inbox);
    return bank_tear_down(state);
}
#define inbox_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void publish_with_body(struct bank *bank, const char *id, const char *key, const char *body)
{
    troth_message message = {.exchange = EXCHANGE,
                             .routing_key = "order.placed",
                             .headers = &(troth_header){"tenant", "7"},
                             .header_count = 1,
                             .body = body,
                             .size = strlen(body),
                             .ordering_key = key,
                             .id = id};
    size_t published = 0;
    bank_begin(bank, NULL);
    assert_ok(troth_outbox_send(bank->session, "orders", &message, &bank->err));
    assert_commit(bank, TROTH_OK);
    assert_eventually(troth_relay_work(relay, bank->session, 100, &published, NULL) == TROTH_OK &&
                          published == 1,
                      PATIENCE_MS);
}

static void publish(struct bank *bank, const char *id, const char *key)
{
    publish_with_body(bank, id, key, id);
}

/* Always true, so that it can come before a condition that waits for the inboxes. */
static bool work(struct bank *bank)
{
    for (bool any = true; any;) {
        any = false;
        EACH_SERVER (server) {
            bool worked;
            assert_ok(troth_inbox_work(consumers[server].inbox, bank->session, 10, &worked, &bank->err));
            any |= worked;
        }
    }
    return true;
}

static bool both_have_done(const char *ids)
{
    return strcmp(consumers[ORDERS].done, ids) == 0 && strcmp(consumers[BILLING].done, ids) == 0;
}

static void await_dead_letters(struct bank *bank, int count)
{
    assert_eventually(work(bank) && broker_count(dead_queues[ORDERS]) == count &&
                          broker_count(dead_queues[BILLING]) == count,
                      PATIENCE_MS);
}

static void answer_to_bad(troth_answer answer)
{
    consumers[ORDERS].answer_to_bad = consumers[BILLING].answer_to_bad = answer;
}

static bool says(struct bank *bank, const char *arguments, const char *part)
{
    bank_troth(bank, arguments);
    return strstr(bank->shell.output, part) != NULL;
}

static void test_dead_letters_keep_their_order_and_are_replayed_only_to_their_own_queue(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; i < MANY; i++)
        publish(bank, text("bad-%d", i), NULL);
    await_dead_letters(bank, MANY);
    bank_run(bank, "printf 'bad-7 '; " TROTH " inbox list --queue letters-a | grep -o 'bad-[0-9]*' |"
                   " grep -vxE 'bad-(7|20)' | tr '\\n' ' '");
    char rest[MANY * 8];
    snprintf(rest, sizeof rest, "%.*s", (int)sizeof rest - 1, bank->shell.output);
    assert_troth(bank, "status", 1, "Dead letters, which are waiting for a person: 40.");
    assert_contains(bank->shell.output,
                    "Next: run `troth inbox list --dead --resource orders --queue letters-a`.");
    assert_troth(bank, "inbox list", 0,
                 "the handler refused it: the work function asked for a rollback, and gave no reason");
    assert_troth(bank, "inbox list --dead --limit 3", 0, "... and 74 more");
    bank_run(bank, "for i in 1 2 3; do " TROTH " inbox list --resource orders >list-$i & done; wait;"
                   " cmp list-1 list-2 && cmp list-2 list-3");

    answer_to_bad(TROTH_DONE);
    assert_troth(bank, "inbox replay bad-7", 2, "choose with --resource");
    assert_troth(bank, "inbox list --queue leters-a", 2, "no inbox there has that queue");
    assert_troth(bank, "inbox replay --all --queue letters-a --resource billing", 2,
                 "no inbox there has that queue");
    assert_troth(bank, "inbox replay good --queue letters-a", 2, "no dead letter has that id");
    assert_troth(bank, "inbox replay bad-7 --queue letters-a", 0, "is sent back");
    assert_troth(bank, "inbox drop bad-20 --queue letters-a </dev/null", 2, "add --yes");
    assert_troth(bank, "inbox drop bad-20 --queue letters-a --yes", 0, "is dropped");
    assert_troth(bank, "log --json", 0,
                 "\"id\": \"bad-20\",\n      \"label\": null,\n      \"state\": \"drop\"");
    assert_troth(bank, "inbox replay --all --resource orders", 0, "38 dead letters sent back");
    assert_eventually(work(bank) && strlen(consumers[ORDERS].done) >= strlen(rest), PATIENCE_MS);
    assert_string_equal(consumers[ORDERS].done, rest);
    assert_string_equal(consumers[BILLING].done, "");
    assert_int_equal(broker_count(dead_queues[ORDERS]), 0);
    assert_int_equal(broker_count(dead_queues[BILLING]), MANY);
}

static void test_a_replayed_dead_letter_counts_as_the_same_message(void **state)
{
    struct bank *bank = *state;
    publish(bank, "bad", NULL);
    await_dead_letters(bank, 1);
    assert_troth(bank, "inbox replay --all", 0, "2 dead letters");
    await_dead_letters(bank, 1);
    assert_troth(bank, "inbox list --json", 0, "\"routing_key\": \"order.placed\"");

    answer_to_bad(TROTH_DONE);
    publish(bank, "bad", NULL);
    assert_eventually(work(bank) && both_have_done("bad "), PATIENCE_MS);
    assert_troth(bank, "inbox replay --all", 0, "2 dead letters");
    publish(bank, "last", NULL);
    assert_eventually(work(bank) && both_have_done("bad last "), PATIENCE_MS);
    assert_troth(bank, "status", 0, "Nothing is in doubt");
}

static void test_a_keyed_dead_letter_holds_its_key_until_it_is_replayed_or_dropped(void **state)
{
    struct bank *bank = *state;
    publish(bank, "bad-1", "one");
    publish(bank, "after-1", "one");
    publish(bank, "bad-2", "two");
    publish(bank, "after-2", "two");
    publish(bank, "bad-3", "three");
    publish(bank, "after-3", "three");
    await_dead_letters(bank, 3);
    assert_eventually(work(bank) && says(bank, "status", "orders has 0 retrying and 3 held") &&
                          strstr(bank->shell.output, "billing has 0 retrying and 3 held") != NULL,
                      PATIENCE_MS);
    assert_troth(bank, "inbox list --dead --json", 0, "\"total\": 6");
    assert_troth(bank, "inbox retry after-1 --resource orders", 2, "is held behind");

    answer_to_bad(TROTH_DONE);
    EACH_SERVER (server)
        assert_troth(bank, text("inbox replay bad-2 --resource %s", server_name(server)), 0, "is sent back");
    assert_eventually(work(bank) && both_have_done("bad-2[two] after-2[two] "), PATIENCE_MS);
    EACH_SERVER (server)
        assert_troth(bank, text("inbox drop bad-1 --yes --resource %s", server_name(server)), 0,
                     "is dropped");
    assert_eventually(work(bank) && both_have_done("bad-2[two] after-2[two] after-1[one] "), PATIENCE_MS);
    assert_troth(bank, "log", 0, "ordering key \"one\": the handler refused it");
    await_dead_letters(bank, 1);

    /* The key is not left held if someone deletes the broker's copy. */
    assert_int_equal(broker_fetch(dead_queues[ORDERS], &(struct fetched){0}, 1), 1);
    assert_troth(bank, "status --json", 1, "\"dead_letters_total\": 2");
    assert_troth(bank, "inbox replay --all", 0, "2 dead letters");
    assert_eventually(work(bank) &&
                          both_have_done("bad-2[two] after-2[two] after-1[one] bad-3[three] after-3[three] "),
                      PATIENCE_MS);

    /* A different message with a used id holds its key under a name of its own, and is listed once. */
    publish_with_body(bank, "after-3", "three", "different");
    await_dead_letters(bank, 1);
    assert_eventually(work(bank) && says(bank, "inbox list --dead --json", "\"total\": 2"), PATIENCE_MS);
    assert_troth(bank, "inbox replay --all", 0, "2 dead letters");
    assert_eventually(work(bank) && strstr(consumers[ORDERS].done, "(changed)") != NULL &&
                          strstr(consumers[BILLING].done, "(changed)") != NULL,
                      PATIENCE_MS);
    assert_troth(bank, "status", 0, "Nothing is in doubt");
}

/* One replay dies while it waits for a keyed dead letter's row, and one once it has sent another back. */
static void test_a_replay_that_is_killed_loses_and_doubles_nothing(void **state)
{
    struct bank *bank = *state;
    publish(bank, "bad-a", "a");
    publish(bank, "bad-b", "b");
    publish(bank, "after-b", "b");
    for (int i = 0; i < MANY; i++)
        publish(bank, text("bad-%d", i), NULL);
    await_dead_letters(bank, MANY + 2);
    assert_eventually(work(bank) && says(bank, "status", "orders has 0 retrying and 1 held"), PATIENCE_MS);
    const char *dead_rows = "SELECT count(*) FROM troth_inbox WHERE hopeless = 3";
    assert_eventually(work(bank) && server_number(ORDERS, dead_rows) == 2, PATIENCE_MS);

    bank_begin(bank, NULL);
    assert_true(
        session_run(bank->session, ORDERS, "UPDATE troth_inbox SET epoch = epoch WHERE id = 'bad-b'"));
    pid_t replay = child_start("exec " TROTH " inbox replay --all --resource orders");
    assert_eventually(server_number(ORDERS, dead_rows) == 1, PATIENCE_MS);
    assert_int_equal(child_kill(replay), SIGKILL);
    assert_commit(bank, TROTH_OK);

    troth_inbox_close(consumers[ORDERS].inbox); /* So that what is sent back stays in the queue. */
    consumers[ORDERS].inbox = NULL;
    replay = child_start("exec " TROTH " inbox replay --all --resource orders >/dev/null");
    assert_eventually(broker_count(queues[ORDERS]) > 1, PATIENCE_MS);
    child_kill(replay);
    assert_eventually(bank_troth(bank, "inbox replay --all --resource orders") == 0 &&
                          says(bank, "inbox list --dead --resource orders --json", "\"total\": 0"),
                      PATIENCE_MS);

    open_inbox(bank, ORDERS);
    consumers[ORDERS].answer_to_bad = TROTH_DONE;
    publish(bank, "last", "b");
    char *done = consumers[ORDERS].done;
    assert_eventually(work(bank) && strstr(done, "last") != NULL && strstr(done, "bad-a") != NULL &&
                          server_number(ORDERS, "SELECT count(expires_at) FROM troth_inbox") == MANY + 4,
                      PATIENCE_MS);
    int handled = 0;
    for (const char *at = done; *at != '\0'; at++)
        handled += *at == ' ';
    assert_int_equal(handled, MANY + 4);
    assert_null(strstr(done, "(changed)"));
    assert_true(strstr(done, "bad-b") < strstr(done, "after-b"));
    assert_int_equal(broker_count(dead_queues[ORDERS]), 0);
}

static void test_a_dead_letter_that_its_queue_refuses_stays(void **state)
{
    struct bank *bank = *state;
    publish(bank, "bad", NULL);
    await_dead_letters(bank, 1);
    broker_delete_queue(queues[ORDERS]);
    assert_troth(bank, "inbox replay bad --resource orders", 3, "did not take message bad");
    assert_eventually(broker_count(dead_queues[ORDERS]) == 1, PATIENCE_MS);
}

static bool has_logged(struct bank *bank, const char *part)
{
    shell_run(&bank->shell, "cat '%s/log'", bank->directory);
    return strstr(bank->shell.output, part) != NULL;
}

static void test_watch_tells_of_retries_and_dead_letters(void **state)
{
    struct bank *bank = *state;
    publish(bank, "bad-1", NULL);
    await_dead_letters(bank, 1);
    answer_to_bad(TROTH_AGAIN);
    publish(bank, "bad-2", NULL);
    assert_eventually(work(bank) && says(bank, "status", "orders has 1 retrying") &&
                          says(bank, "status", "billing has 1 retrying"),
                      PATIENCE_MS);
    watcher = child_start("cd '%s' && exec " TROTH " watch --listen 0 --interval 50ms --hook-after 200ms"
                          " --hook 'echo \"[$TROTH_SUMMARY]\"' >log 2>&1",
                          bank->directory);
    assert_eventually(has_logged(bank, "[Dead letters: 2 new") && has_logged(bank, "with retries: 2 new]"),
                      PATIENCE_MS);
    bank_run(bank,
             "url=$(grep -o 'http://[0-9.:]*' log); curl -sS --noproxy '*' -m 20 \"$url/metrics\" \"$url/\"");
    assert_contains(bank->shell.output,
                    "\ntroth_inbox_retrying{resource=\"orders\",queue=\"letters-a\"} 1\n");
    assert_contains(bank->shell.output,
                    "\ntroth_inbox_dead_letters{resource=\"billing\",queue=\"letters \\\"b\\\"\"} 1\n");
    assert_contains(bank->shell.output, "Dead letters (2)");
    assert_contains(bank->shell.output, "Inboxes with retries (2)");

    broker_publish(queues[ORDERS], NULL, "no id");
    assert_eventually(work(bank) && has_logged(bank, "[Dead letters: 1 new]"), PATIENCE_MS);
    assert_troth(bank, "inbox drop '' --yes", 0, "no message_id");

    answer_to_bad(TROTH_DONE);
    assert_troth(bank, "inbox retry bad-2 --resource billing", 0, "is due now");
    assert_troth(bank, "inbox retry --all --queue letters-a", 0, "1 message made due");
    assert_eventually(work(bank) && both_have_done("bad-2 "), PATIENCE_MS);
}

static void test_a_silent_broker_hides_nothing_else(void **state)
{
    struct bank *bank = *state;
    answer_to_bad(TROTH_AGAIN);
    publish(bank, "bad", NULL);
    assert_eventually(work(bank) && says(bank, "status", "orders has 1 retrying"), PATIENCE_MS);
    server_run(BILLING, "DELETE FROM troth_inbox"); /* So that only one resource waits for the broker. */
    server_run(BILLING, "DELETE FROM troth_inboxes");

    int port;
    int silent = loopback_listen(&port);
    configure(bank, text("amqp://troth:%s@127.0.0.1:%d", sandbox_password(), port));
    assert_troth(bank, "status", 1, "problem with the broker: ");
    assert_contains(bank->shell.output, "orders has 1 retrying and 0 held.");
    close(silent);
    assert_troth(bank, "status --json", 1, "\"dead_letters\": null");
    assert_troth(bank, "inbox list", 1, "retrying");
    assert_troth(bank, "inbox retry bad", 0, "is due now");

    bank_configure_patterns(bank, "");
    assert_int_equal(bank_troth(bank, "status"), 0);
    assert_string_equal(bank->shell.output, "Nothing is in doubt.\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        inbox_test(test_dead_letters_keep_their_order_and_are_replayed_only_to_their_own_queue),
        inbox_test(test_a_replayed_dead_letter_counts_as_the_same_message),
        inbox_test(test_a_keyed_dead_letter_holds_its_key_until_it_is_replayed_or_dropped),
        inbox_test(test_a_replay_that_is_killed_loses_and_doubles_nothing),
        inbox_test(test_watch_tells_of_retries_and_dead_letters),
        inbox_test(test_a_silent_broker_hides_nothing_else),
        inbox_test(test_a_dead_letter_that_its_queue_refuses_stays),
    };
    broker_up();
    return cmocka_run_group_tests(tests, drop_tables, drop_tables);
}
