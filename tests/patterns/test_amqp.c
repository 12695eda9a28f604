/* RabbitMQ as a destination, against a real broker. */
#include "patterns/amqp/library.h"
#include "patterns/destination.h"
#include "tests/messages/broker.h"
#include "tests/support/child.h"
#include "tests/support/loopback.h"
#include "tests/support/testing.h"
#include "xa/base/os.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PATIENT_MS = 30000, MANY = 600, LATE_MS = 5000 };

static struct fault trouble;
static char filler[1000];

static int set_up(void **state)
{
    (void)state;
    broker_up();
    if (strstr(broker_tls_url(), "amqps:") == NULL) { /* Someone had started one without TLS. */
        broker_down();
        broker_up();
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    broker_down();
    return 0;
}

static struct destination *create(const char *url)
{
    struct destination *destination;
    troth_error err;
    assert_result(amqp_destination_create((struct broker){.url = url}, &destination, &err), TROTH_OK, &err);
    return destination;
}

static struct delivery addressed(const char *exchange, const char *key, const char *id)
{
    return (struct delivery){.message = {.exchange = exchange, .routing_key = key, .id = id}};
}

static bool deliver(struct destination *to, struct delivery *deliveries, size_t count, int64_t limit_ms)
{
    int64_t deadline_ms = os_now_ms() + limit_ms;
    bool ok = to->deliver(to, deliveries, count, deadline_ms, &trouble);
    assert_true(os_now_ms() < deadline_ms + LATE_MS);
    return ok;
}

static void assert_delivers(struct destination *to)
{
    struct delivery one = addressed(NULL, "q", "one");
    if (!deliver(to, &one, 1, PATIENT_MS))
        fail_msg("%s", trouble.text);
    assert_int_equal(one.fate, DELIVERY_CONFIRMED);
}

static void assert_unavailable(const char *url, int64_t limit_ms, const char *why)
{
    struct destination *to = create(url);
    struct delivery one = addressed(NULL, "q", "one");
    assert_false(deliver(to, &one, 1, limit_ms));
    assert_int_equal(one.fate, DELIVERY_UNKNOWN);
    assert_contains(trouble.text, why);
    assert_null(strstr(trouble.text, "secret"));
    to->destroy(to);
}

static const char *replaced(const char *whole, const char *part, const char *by)
{
    const char *at = strstr(whole, part);
    assert_non_null(at);
    return text("%.*s%s%s", (int)(at - whole), whole, by, at + strlen(part));
}

static void test_a_message_arrives_whole_and_persistent(void **state)
{
    (void)state;
    struct fetched got;
    struct destination *to = create(text("%s/", broker_url()));
    struct delivery one = addressed("x", "a.b", "id-1");
    one.message.headers = &(troth_header){"colour", "red"};
    one.message.header_count = 1;
    one.message.content_type = "text/plain";
    one.message.body = "a\0b";
    one.message.size = 3;
    broker_declare("q", "x", "a.*");
    assert_true(deliver(to, &one, 1, PATIENT_MS));
    assert_int_equal(broker_fetch("q", &got, 1), 1);
    assert_true(got.persistent);
    assert_string_equal(text("%s %s %s %s", got.id, got.routing_key, got.content_type, got.headers),
                        "id-1 a.b text/plain colour=red\n");
    assert_int_equal(got.size, 3);
    assert_memory_equal(got.body, "a\0b", 3);
    to->destroy(to);
}

static void test_only_the_unroutable_and_misaddressed_fail(void **state)
{
    (void)state;
    static struct delivery many[MANY];
    static char ids[MANY][12];
    struct destination *to = create(broker_url());
    broker_declare("q", "x", "a.*");
    for (int i = 0; i < MANY; i++) {
        snprintf(ids[i], sizeof ids[i], "%d", i / 2); /* Even an id that is shared confuses nothing. */
        many[i] = addressed(i % 3 == 2 ? "missing" : "x", i % 3 == 1 ? "nowhere" : "a.b", ids[i]);
        many[i].message.body = filler;
        many[i].message.size = sizeof filler;
    }
    assert_true(deliver(to, many, MANY, PATIENT_MS));
    for (int i = 0; i < MANY; i++) {
        assert_int_equal(many[i].fate, i % 3 == 0 ? DELIVERY_CONFIRMED : DELIVERY_FAILED);
        if (i % 3 != 0)
            assert_contains(many[i].why, i % 3 == 1 ? "unroutable" : "no exchange 'missing'");
    }
    assert_int_equal(broker_count("q"), MANY / 3);
    to->destroy(to);
}

static void test_an_exchange_that_vanishes_fails_only_its_own(void **state)
{
    (void)state;
    struct destination *to = create(broker_url());
    struct delivery three[] = {addressed("", "q", "1"), addressed("brief", "a", "2"),
                               addressed("", "q", "3")};
    broker_declare("q", "brief", "#");
    assert_true(deliver(to, three, 3, PATIENT_MS));
    broker_delete_exchange("brief");
    assert_true(deliver(to, three, 3, PATIENT_MS));
    assert_int_equal(three[0].fate, DELIVERY_CONFIRMED);
    assert_int_equal(three[1].fate, DELIVERY_FAILED);
    assert_int_equal(three[2].fate, DELIVERY_CONFIRMED);
    to->destroy(to);
}

static void assert_only_the_middle_fails(struct destination *to, struct delivery middle, const char *why)
{
    struct delivery three[] = {addressed("", "q", "1"), middle, addressed("", "q", "3")};
    if (!deliver(to, three, 3, PATIENT_MS))
        fail_msg("%s", trouble.text);
    assert_int_equal(three[0].fate, DELIVERY_CONFIRMED);
    assert_int_equal(three[1].fate, DELIVERY_FAILED);
    assert_contains(three[1].why, why);
    assert_int_equal(three[2].fate, DELIVERY_CONFIRMED);
}

static void test_a_message_that_the_broker_cannot_take_is_no_outage(void **state)
{
    (void)state;
    static char
        wide[AMQP_DEFAULT_FRAME_SIZE]; /* As TROTH_MAX_HEADER_BYTES is to a broker with a small frame_max. */
    struct destination *to = create(broker_url());
    struct delivery odd = addressed("", "q", "2");
    broker_declare("q", NULL, NULL);
    memset(wide, 'x', sizeof wide - 1);
    odd.message.header_count = 1;
    odd.message.headers = &(troth_header){"wide", wide};
    assert_only_the_middle_fails(to, odd, "frame_max");
    odd.message.headers = &(troth_header){"CC", "not an array"};
    assert_only_the_middle_fails(to, odd, "PRECONDITION_FAILED");
    assert_only_the_middle_fails(to, addressed("", "\xff", "2"), "unroutable");
    assert_only_the_middle_fails(to, addressed("\xff", "q", "2"), "UTF-8");
    to->destroy(to);
}

static void test_tls_checks_the_authority_and_the_host(void **state)
{
    (void)state;
    struct destination *to = create(broker_tls_url());
    broker_declare("q", NULL, NULL);
    assert_delivers(to);
    to->destroy(to);
    assert_unavailable(replaced(broker_tls_url(), "ca.pem", "client.pem"), PATIENT_MS, "not trusted");
    assert_unavailable(replaced(broker_tls_url(), "localhost", "127.0.0.1"), PATIENT_MS, "another host");
    assert_unavailable(replaced(broker_tls_url(), "ca.pem", "absent.pem"), PATIENT_MS, "cannot read");
    assert_unavailable(replaced(broker_tls_url(), "client.key", "server.key"), PATIENT_MS, "cannot use");
}

static void test_no_error_shows_a_password(void **state)
{
    (void)state;
    static const char *const urls[] = {"amqp://u:secret@h:port", "amqp://u:secret@h?password=secret",
                                       "amqps://u:secret@h",     "amqp://u:secret@h?cacert=x",
                                       "amqp://u:secret",        "amqp://u:secret@h?heartbeat=0"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct destination *to;
        troth_error err;
        assert_int_equal(amqp_destination_create((struct broker){.url = urls[i]}, &to, &err), TROTH_ECONFIG);
        assert_null(strstr(err.message, "secret"));
    }
    assert_unavailable(replaced(broker_url(), "troth:", "troth:a@b/secret"), PATIENT_MS, "ACCESS_REFUSED");
}

static void test_a_password_file_is_read_for_each_login(void **state)
{
    (void)state;
    char directory[SCRATCH_PATH_SIZE];
    char password[64];
    scratch_create(directory);
    assert_int_equal(sscanf(broker_url(), "amqp://troth:%63[^@]", password), 1);
    write_file(text("%s/password", directory), "stale \n");
    struct destination *to =
        create(text("amqp://troth%s?password_file=%s/password", strchr(broker_url(), '@'), directory));
    struct delivery one = addressed(NULL, "q", "one");
    assert_false(deliver(to, &one, 1, PATIENT_MS));
    assert_contains(trouble.text, "ACCESS_REFUSED");
    assert_contains(trouble.text, "ends with a space");

    write_file(text("%s/password", directory), text("%s\n", password));

    broker_declare("q", NULL, NULL);
    assert_delivers(to);
    to->destroy(to);
    scratch_remove(directory);
}

static void test_a_silent_server_is_given_up_on(void **state)
{
    (void)state;
    int port;
    int listener = loopback_listen(&port);
    assert_unavailable(text("amqp://127.0.0.1:%d", port), 100, "in time");
    close(listener);
}

static void test_a_child_leaves_the_connection_alone(void **state)
{
    (void)state;
    struct destination *to = create(broker_url());
    broker_declare("q", NULL, NULL);
    assert_delivers(to);
    for (int fd = STDERR_FILENO + 1; fd < 64; fd++) {
        struct sockaddr_storage peer = {0};
        socklen_t size = sizeof peer;
        if (getpeername(fd, (struct sockaddr *)&peer, &size) == 0 && peer.ss_family == AF_INET)
            assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    }
    pid_t child = child_fork();
    if (child == 0) {
        struct delivery one = addressed(NULL, "q", "child");
        bool delivered = to->deliver(to, &one, 1, os_now_ms() + PATIENT_MS, &trouble);
        to->idle(to);
        to->destroy(to);
        _exit(delivered);
    }
    assert_int_equal(child_wait(child), 0);
    assert_delivers(to);
    assert_int_equal(broker_count("q"), 2);
    to->destroy(to);
}

static void test_a_blocked_broker_holds_nobody_past_the_deadline(void **state)
{
    (void)state;
    struct destination *small = create(broker_url());
    struct destination *large = create(broker_tls_url());
    struct delivery one = addressed(NULL, "q", "small");
    struct delivery heavy = addressed(NULL, "q", "large");
    heavy.message.size = (size_t)8 * TROTH_MAX_BODY; /* More than the sockets' buffers take. */
    void *body = calloc(1, heavy.message.size);
    heavy.message.body = body;
    broker_declare("q", NULL, NULL);
    assert_delivers(small);
    assert_delivers(large);
    broker_block();
    assert_eventually(!deliver(small, &one, 1, 500) && strstr(trouble.text, "blocked") != NULL, PATIENT_MS);
    assert_false(deliver(small, &one, 1, 50));
    assert_int_equal(one.fate, DELIVERY_UNKNOWN);
    assert_false(deliver(large, &heavy, 1, 300));
    assert_int_equal(heavy.fate, DELIVERY_UNKNOWN);
    broker_unblock();
    assert_delivers(small);
    assert_delivers(large);

    broker_kill(); /* SIGPIPE would end this program. */
    assert_false(deliver(large, &heavy, 1, PATIENT_MS));
    assert_false(deliver(small, &one, 1, PATIENT_MS));
    assert_int_equal(one.fate, DELIVERY_UNKNOWN);
    small->destroy(small);
    large->destroy(large);
    free(body);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_message_arrives_whole_and_persistent),
        cmocka_unit_test(test_only_the_unroutable_and_misaddressed_fail),
        cmocka_unit_test(test_an_exchange_that_vanishes_fails_only_its_own),
        cmocka_unit_test(test_a_message_that_the_broker_cannot_take_is_no_outage),
        cmocka_unit_test(test_tls_checks_the_authority_and_the_host),
        cmocka_unit_test(test_no_error_shows_a_password),
        cmocka_unit_test(test_a_password_file_is_read_for_each_login),
        cmocka_unit_test(test_a_silent_server_is_given_up_on),
        cmocka_unit_test(test_a_child_leaves_the_connection_alone),
        cmocka_unit_test(
            test_a_blocked_broker_holds_nobody_past_the_deadline), /* Last: it kills the broker. */
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
