/* messages.c - an outbox with messages in each state, and an inbox with one done and one waiting, on both
 * servers. */
#include "tests/formats/formats.h"
#include "tests/messages/broker.h"
#include "tests/support/endpoint.h"

#include <pthread.h>
#include <stdio.h>

#define EXCHANGE "samples"
#define KEY "customer-7"

static const char body[] = "{\"total\": 10}\0'\\\xff";
static const troth_header headers[] = {{"colour", "red"}, {"empty", ""}, {"last", "z"}};

static struct bank *bank;
static enum server home;
static bool is_capturing; /* Then the endpoint fails, and so does the handler of "waiting". */

/* The ids that the endpoint took whole, each followed by a space; "!" stands for a message that was not
 * whole. */
static struct {
    pthread_mutex_t mutex;
    char ids[256];
} taken = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* An id that starts with "keyed" has the ordering key. */
static troth_message message_named(const char *id)
{
    return (troth_message){.exchange = EXCHANGE,
                           .routing_key = server_name(home),
                           .headers = headers,
                           .header_count = 3,
                           .content_type = "text/x-sample",
                           .body = body,
                           .size = sizeof body,
                           .ordering_key = strncmp(id, "keyed", 5) == 0 ? KEY : NULL,
                           .delay_ms = strcmp(id, "delayed") == 0 ? 60000 : 0,
                           .id = id};
}

static bool has_header(const struct http_request *request, const char *name, const char *value)
{
    return strcmp(http_header(request, name), value == NULL ? "" : value) == 0;
}

static struct http_reply take(const struct http_request *request)
{
    troth_message sent = message_named(http_header(request, "Idempotency-Key"));
    bool is_whole = request->size == sizeof body && memcmp(request->body, body, sizeof body) == 0 &&
                    has_header(request, "Troth-Exchange", sent.exchange) &&
                    has_header(request, "Troth-Routing-Key", sent.routing_key) &&
                    has_header(request, "Troth-Ordering-Key", sent.ordering_key) &&
                    has_header(request, "Content-Type", sent.content_type);
    for (size_t i = 0; i < sent.header_count; i++)
        is_whole &= has_header(request, text("Troth-Header-%s", headers[i].name), headers[i].value);
    pthread_mutex_lock(&taken.mutex);
    size_t used = strlen(taken.ids);
    snprintf(taken.ids + used, sizeof taken.ids - used, "%s ", is_whole ? sent.id : "!");
    pthread_mutex_unlock(&taken.mutex);
    return (struct http_reply){.status = is_capturing ? 500 : 200};
}

static troth_answer handle(troth_session *session, const troth_message *message, void *unused)
{
    (void)unused;
    if (strcmp(message->id, "waiting") != 0)
        return take_effect(session, home, message->id);
    assert_string_equal(message->exchange, EXCHANGE);
    assert_string_equal(message->routing_key, server_name(home));
    assert_string_equal(message->content_type, "text/x-sample");
    assert_int_equal(message->header_count, 3);
    for (size_t i = 0; i < message->header_count; i++) {
        assert_string_equal(message->headers[i].name, headers[i].name);
        assert_string_equal(message->headers[i].value, headers[i].value);
    }
    assert_int_equal(message->size, sizeof body);
    assert_memory_equal(message->body, body, sizeof body);
    return is_capturing ? TROTH_AGAIN : take_effect(session, home, message->id);
}

static troth_result send_message(const char *id)
{
    troth_message message = message_named(id);
    bank_begin(bank, NULL);
    troth_result result = troth_outbox_send(bank->session, server_name(home), &message, &bank->err);
    assert_int_equal(troth_commit(bank->session, NULL) == TROTH_OK, result == TROTH_OK);
    return result;
}

static troth_result stage(const char *id, char barrier_id[TROTH_BARRIER_ID_SIZE])
{
    troth_message message = message_named(id);
    troth_staging staging = {.outbox = server_name(home), .resource = server_name(other_server(home))};
    return troth_outbox_stage(bank->session, &staging, &message, barrier_id, &bank->err);
}

static troth_relay *open_relay(const char *url)
{
    troth_relay *relay;
    troth_relay_options options = {.url = url, .retries.attempts = 1, .timeout_ms = PATIENCE_MS};
    assert_ok(troth_relay_open(bank->tm, server_name(home), &options, &relay, &bank->err));
    return relay;
}

static bool is_left(troth_relay *relay, int64_t backlog, int64_t parked)
{
    troth_outbox_summary summary;
    assert_ok(troth_relay_work(relay, bank->session, 0, NULL, &bank->err));
    assert_ok(troth_outbox_summarize(bank->session, server_name(home), &summary, &bank->err));
    return summary.backlog == backlog && summary.parked == parked && summary.staged == 0;
}

static void relay_until_left(const char *url, int64_t backlog, int64_t parked)
{
    troth_relay *relay = open_relay(url);
    assert_eventually(is_left(relay, backlog, parked), PATIENCE_MS);
    troth_relay_close(relay);
}

/* Returns the ids that it took, as a text(). */
static const char *post_until_left(int64_t backlog, int64_t parked)
{
    taken.ids[0] = '\0';
    relay_until_left(text("http://127.0.0.1:%d/", endpoint_start(take, NULL)), backlog, parked);
    endpoint_stop();
    return text("%s", taken.ids);
}

static troth_inbox *open_inbox(void)
{
    troth_inbox *inbox;
    troth_inbox_options options = {.resource = server_name(home),
                                   .queue = server_name(home),
                                   .handle = handle,
                                   .retries = {9, 60000, 60000},
                                   .keep_days = CENTURY_DAYS};
    assert_ok(troth_inbox_open(bank->tm, &options, &inbox, &bank->err));
    return inbox;
}

static void consume(int count)
{
    troth_inbox *inbox = open_inbox();
    for (bool worked; count > 0; count--) {
        assert_ok(troth_inbox_work(inbox, bank->session, PATIENCE_MS, &worked, &bank->err));
        assert_true(worked);
    }
    troth_inbox_close(inbox);
}

static troth_answer do_nothing(troth_session *session, void *unused)
{
    (void)session, (void)unused;
    return TROTH_DONE;
}

static void fill_inbox(void)
{
    broker_declare(server_name(home), EXCHANGE, server_name(home));
    assert_ok(send_message("done"));
    assert_ok(send_message("waiting"));
    relay_until_left(NULL, 0, 0);
    consume(2);
}

static void fill_outbox(void)
{
    char id[TROTH_BARRIER_ID_SIZE];
    assert_ok(send_message("keyed-parked"));
    assert_ok(send_message("keyed-held"));
    post_until_left(2, 1);
    assert_ok(send_message("fresh"));
    assert_ok(send_message("delayed"));
    assert_ok(stage("never-worked", id));
    assert_ok(stage("keyed-staged", id));
    assert_int_equal(troth_barrier_run(bank->session, server_name(other_server(home)), id, TROTH_PHASE_ACTION,
                                       NULL, do_nothing, NULL, &bank->err),
                     TROTH_DONE);
}

static void configure(void **state)
{
    bank = *state;
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
}

static void capture_messages(void **state)
{
    configure(state);
    patterns_create(bank);
    for (home = ORDERS; home <= BILLING; home++) {
        fill_inbox();
        fill_outbox();
    }
    sample_save(bank, "messages", "");
}

static void load(void **state)
{
    configure(state);
    patterns_load(bank, "messages");
}

static void test_the_relay_sends_each_message_whole_and_in_its_keys_order(void **state)
{
    load(state);
    for (home = ORDERS; home <= BILLING; home++) {
        const char *ids = post_until_left(3, 1);
        assert_true(strcmp(ids, "fresh delayed ") == 0 || strcmp(ids, "delayed fresh ") == 0);

        assert_ok(send_message("keyed-later"));
        assert_ok(troth_outbox_retry(bank->session, server_name(home), "keyed-parked", &bank->err));

        assert_string_equal(post_until_left(0, 0), "keyed-parked keyed-held keyed-staged keyed-later ");
    }
}

/* Otherwise senders of two releases would not wait for each other, and their relays would not keep order. */
static void test_a_key_keeps_its_lane_and_its_lock(void **state)
{
    char id[TROTH_BARRIER_ID_SIZE];
    load(state);
    for (home = ORDERS; home <= BILLING; home++) {
        assert_ok(stage("keyed-later", id));

        assert_int_equal(server_number(home, "SELECT count(*) FROM troth_staged WHERE ordering_key = '" KEY
                                             "' GROUP BY lane, stripe"),
                         2);
    }
}

static void test_the_inbox_knows_a_duplicate_and_retries_what_waited(void **state)
{
    load(state);
    for (home = ORDERS; home <= BILLING; home++) {
        broker_declare(server_name(home), EXCHANGE, server_name(home));
        post_until_left(3, 1); /* So that the broker gets only the duplicate. */
        assert_ok(send_message("done"));
        relay_until_left(NULL, 3, 1);
        broker_publish(server_name(home), "new", "");

        consume(3);

        assert_effects(home, "done new waiting");
    }
}

static void test_a_newer_outbox_or_inbox_is_left_alone(void **state)
{
    char id[TROTH_BARRIER_ID_SIZE];
    load(state);
    for (home = ORDERS; home <= BILLING; home++) {
        const char *name = server_name(home);
        troth_staging staging = {.outbox = name, .resource = server_name(other_server(home))};
        troth_relay *relay = open_relay(NULL);
        troth_inbox *inbox = open_inbox();
        make_newer(home, "outbox");
        make_newer(home, "inbox");

        assert_too_new(bank, send_message("new"));
        assert_too_new(bank, stage("new", id));
        const char *staged = sandbox_run("sql %s 'SELECT barrier_id FROM troth_staged'", name);
        assert_too_new(bank, troth_outbox_settle(bank->session, &staging, staged, NULL, &bank->err));
        assert_too_new(bank, troth_relay_work(relay, bank->session, 0, NULL, &bank->err));
        assert_too_new(bank, troth_outbox_drop(bank->session, name, "keyed-parked", &bank->err));
        assert_too_new(bank, troth_inbox_work(inbox, bank->session, 0, NULL, &bank->err));

        troth_relay_close(relay);
        troth_inbox_close(inbox);
        assert_int_equal(server_number(home, "SELECT count(*) FROM troth_outbox"), 4);
        assert_int_equal(server_number(home, "SELECT count(*) FROM troth_staged"), 2);
        assert_effects(home, "done");
    }
}

static int start_broker(void **state)
{
    (void)state;
    broker_up();
    return 0;
}

int run_messages(bool capture)
{
    const struct CMUnitTest captures[] = {sample_test(capture_messages)};
    const struct CMUnitTest tests[] = {
        sample_test(test_the_relay_sends_each_message_whole_and_in_its_keys_order),
        sample_test(test_a_key_keeps_its_lane_and_its_lock),
        sample_test(test_the_inbox_knows_a_duplicate_and_retries_what_waited),
        sample_test(test_a_newer_outbox_or_inbox_is_left_alone),
    };
    is_capturing = capture;
    return capture ? cmocka_run_group_tests(captures, start_broker, NULL)
                   : cmocka_run_group_tests(tests, start_broker, NULL);
}
