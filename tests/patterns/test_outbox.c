/* The outbox on each server, relayed to an HTTP endpoint on loopback that records what it takes. */
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/endpoint.h"
#include "tests/support/intercept.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <troth/outbox_mysql.h>
#include <troth/outbox_pq.h>
#include <troth/recovery.h>
#include <unistd.h>

enum { MOST_ARRIVALS = 4096, PATIENCE_MS = 30000 };

struct arrival {
    char id[64];
    char key[32];
    char sequence[32];
    char routing_key[32];
    char header[32];
    char content_type[32];
    char authorization[32];
    size_t size;
    unsigned sum;
};

/* It answers `status` to ids that start with "bad", and keeps the next one with "slow" while `stalls`. */
static struct {
    char url[64];
    _Atomic unsigned status;
    _Atomic int refusals;
    _Atomic bool stalls;
    _Atomic int stalled;
    pthread_mutex_t mutex;
    struct arrival taken[MOST_ARRIVALS];
    _Atomic size_t count;
} endpoint = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static struct bank *bank;
static enum server home;  /* Holds the outbox. */
static enum server other; /* Holds the work of a transactional send. */
static troth_relay *relay;

static struct http_reply take(const struct http_request *request)
{
    struct arrival arrival = {.size = request->size};
    for (size_t i = 0; i < request->size; i++)
        arrival.sum = arrival.sum * 31 + (unsigned char)request->body[i];
    COPY_HEADER(arrival.id, request, "Idempotency-Key");
    COPY_HEADER(arrival.key, request, "Troth-Ordering-Key");
    COPY_HEADER(arrival.sequence, request, "Troth-Sequence");
    COPY_HEADER(arrival.routing_key, request, "Troth-Routing-Key");
    COPY_HEADER(arrival.header, request, "Troth-Header-colour");
    COPY_HEADER(arrival.authorization, request, "Authorization");
    COPY_HEADER(arrival.content_type, request, "Content-Type");
    unsigned status = strncmp(arrival.id, "bad", 3) == 0 ? endpoint.status : 200;
    if (status != 200) {
        endpoint.refusals++;
        return (struct http_reply){.status = status};
    }
    pthread_mutex_lock(&endpoint.mutex);
    if (endpoint.count < MOST_ARRIVALS) {
        endpoint.taken[endpoint.count] = arrival;
        endpoint.count++;
    }
    pthread_mutex_unlock(&endpoint.mutex);
    if (strcmp(arrival.id, "slow") == 0 && endpoint.stalled++ == 0) {
        while (endpoint.stalls)
            test_sleep_ms(5);
    }
    return (struct http_reply){.status = status};
}

/* The ids that arrived with this key, in order, each followed by a space. */
static const char *arrived(const char *key)
{
    const char *ids = "";
    for (size_t i = 0; i < endpoint.count; i++) {
        if (strcmp(endpoint.taken[i].key, key) == 0)
            ids = text("%s%s ", ids, endpoint.taken[i].id);
    }
    return ids;
}

static troth_relay *open_relay(unsigned attempts)
{
    troth_relay *opened;
    troth_relay_options options = {
        .url = endpoint.url, .retries = {attempts, 1, 5}, .timeout_ms = PATIENCE_MS};
    assert_ok(troth_relay_open(bank->tm, server_name(home), &options, &opened, &bank->err));
    return opened;
}

static int set_up_group(void **state)
{
    bank_set_up(state);
    bank = *state;
    bank_drop_store_tables();
    bank_configure_patterns(bank, "");
    bank_open(bank);
    snprintf(endpoint.url, sizeof endpoint.url, "http://127.0.0.1:%d/", endpoint_start(take, NULL));
    assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));
    return 0;
}

static int tear_down_group(void **state)
{
    endpoint_stop();
    return bank_tear_down(state);
}

static int set_up(enum server server)
{
    home = server;
    other = other_server(server);
    server_run(home, "DELETE FROM troth_outbox");
    server_run(home, "DELETE FROM troth_staged");
    server_run(other, "UPDATE accounts SET balance = 0");
    endpoint.count = 0;
    endpoint.status = 500;
    endpoint.refusals = 0;
    endpoint.stalled = 0;
    relay = open_relay(3);
    return 0;
}

static int on_postgresql(void **state)
{
    (void)state;
    return set_up(ORDERS);
}

static int on_mysql(void **state)
{
    (void)state;
    return set_up(BILLING);
}

static int tear_down(void **state)
{
    (void)state;
    endpoint.stalls = false;
    troth_relay_close(relay);
    if (troth_in_transaction(bank->session))
        troth_rollback(bank->session, NULL);
    return 0;
}

static troth_result add(troth_session *session, const char *key, const char *id)
{
    return troth_outbox_send(session, server_name(home), &(troth_message){.ordering_key = key, .id = id},
                             NULL);
}

static void commit_message(const troth_message *message)
{
    bank_begin(bank, NULL);
    assert_ok(troth_outbox_send(bank->session, server_name(home), message, &bank->err));
    assert_commit(bank, TROTH_OK);
}

static void commit_one(const char *key, const char *id)
{
    commit_message(&(troth_message){.ordering_key = key, .id = id});
}

static troth_outbox_summary summary(void)
{
    troth_outbox_summary found;
    assert_ok(troth_outbox_summarize(bank->session, server_name(home), &found, &bank->err));
    return found;
}

static size_t relay_once(void)
{
    size_t published;
    assert_ok(troth_relay_work(relay, bank->session, 0, &published, &bank->err));
    return published;
}

#define relay_until(condition) \
    assert_eventually((troth_relay_work(relay, bank->session, 0, NULL, NULL), (condition)), PATIENCE_MS)

static void test_a_message_is_published_if_and_only_if_it_commits(void **state)
{
    (void)state;
    bank_begin(bank, NULL);
    assert_int_equal(add(bank->session, "k", "undone"), TROTH_OK);
    assert_ok(troth_rollback(bank->session, &bank->err));
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 5));
    troth_message message = {.routing_key = "order.paid",
                             .content_type = "text/plain",
                             .body = "\0\xff",
                             .size = 2,
                             .headers = &(troth_header){"colour", "it's\r\n"},
                             .header_count = 1};
    assert_ok(troth_outbox_send(bank->session, server_name(home), &message, &bank->err));
    assert_commit(bank, TROTH_OK);
    assert_int_equal(summary().backlog, 1);

    assert_int_equal(relay_once(), 1);

    assert_int_equal(endpoint.count, 1);
    assert_string_equal(endpoint.taken[0].routing_key, "order.paid");
    assert_string_equal(endpoint.taken[0].header, "it%27s%0D%0A");
    assert_string_equal(endpoint.taken[0].content_type, "text/plain");
    assert_int_equal(endpoint.taken[0].size, 2);
    assert_int_equal(endpoint.taken[0].sum, 0xff);
    assert_true(strlen(endpoint.taken[0].id) > 32);
    assert_int_equal(summary().backlog, 0);
}

static bool give_token(void *token, const char *name, char *password, size_t size)
{
    if (strcmp(name, TROTH_PASSWORD_OF_BROKER) == 0)
        snprintf(password, size, "%s", (const char *)token);
    return true;
}

static void test_the_brokers_password_is_fetched_for_each_round(void **state)
{
    (void)state;
    char token[8] = "";
    troth_config *config;
    troth_tm *tm;
    troth_relay *with_password;
    const char *url = text("http://app:stale@%s?password_file=%s/password", endpoint.url + strlen("http://"),
                           bank->directory);
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    assert_ok(troth_config_set(config, "troth", "broker", url, &bank->err));
    troth_config_on_password(config, give_token, token);
    write_file(text("%s/password", bank->directory), "a@b\n");
    assert_ok(troth_open_config(config, &tm, &bank->err));
    troth_config_free(config);
    troth_session *session;
    assert_ok(troth_session_open(tm, &session, &bank->err));
    assert_ok(troth_relay_open(tm, server_name(home), NULL, &with_password, &bank->err));

    for (size_t count = 1; count <= 2; count++) {
        commit_one("k", text("%zu", count));
        assert_eventually((troth_relay_work(with_password, session, 0, NULL, NULL), endpoint.count == count),
                          PATIENCE_MS);
        snprintf(token, sizeof token, "token");
    }

    assert_string_equal(endpoint.taken[0].authorization, "Basic YXBwOmFAYg==");
    assert_string_equal(endpoint.taken[1].authorization, "Basic YXBwOnRva2Vu");
    troth_relay_close(with_password);
    troth_session_close(session);
    troth_close(tm);
}

static void test_a_message_past_a_limit_makes_its_transaction_rollback_only(void **state)
{
    (void)state;
    char long_text[257] = {0};
    memset(long_text, 'x', 256);
    const troth_message unfit[] = {{.body = "", .size = TROTH_MAX_BODY + 1},
                                   {.ordering_key = long_text},
                                   {.delay_ms = -1},
                                   {.headers = &(troth_header){"", "nameless"}, .header_count = 1}};
    for (size_t i = 0; i < sizeof unfit / sizeof unfit[0]; i++) {
        bank_begin(bank, NULL);
        assert_int_equal(add(bank->session, NULL, NULL), TROTH_OK);
        assert_int_equal(troth_outbox_send(bank->session, server_name(home), &unfit[i], NULL), TROTH_EUSAGE);
        assert_commit(bank, TROTH_ROLLED_BACK);
    }
    assert_int_equal(add(bank->session, NULL, NULL), TROTH_EUSAGE);
    assert_int_equal(summary().backlog, 0);
}

static void test_the_largest_bodies_arrive_whole_and_a_few_at_a_time(void **state)
{
    (void)state;
    static unsigned char body[TROTH_MAX_BODY];
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof body; i++)
        sum = sum * 31 + (body[i] = (unsigned char)(i % 251));
    for (int i = 0; i < 5; i++)
        commit_message(&(troth_message){.body = body, .size = sizeof body, .ordering_key = "k"});

    assert_in_range(relay_once(), 1, 4);
    relay_until(endpoint.count == 5);

    for (int i = 0; i < 5; i++)
        assert_int_equal(endpoint.taken[i].sum, sum);
}

struct own {
    PGconn *pq;
    MYSQL *my;
};

static void own_run(const struct own *own, const char *sql)
{
    assert_true(home == ORDERS ? pq_run(own->pq, sql) : my_run(own->my, sql));
}

static troth_result own_send(const struct own *own, const troth_message *message)
{
    return home == ORDERS ? troth_outbox_send_pq(own->pq, message, &bank->err)
                          : troth_outbox_send_mysql(own->my, message, &bank->err);
}

static void own_begin_and_send(const struct own *own, const troth_message *message)
{
    own_run(own, "BEGIN");
    assert_ok(own_send(own, message));
}

static void test_a_local_send_that_adds_no_row_fails(void **state)
{
    (void)state;
    struct own own = {server_connect_orders(), server_connect_billing()};
    own_run(&own, "BEGIN");
    own_run(&own, "DELETE FROM troth_outbox_locks"); /* As after a restore of the schema alone. */

    troth_result result = own_send(&own, &(troth_message){.ordering_key = "k"});

    own_run(&own, "ROLLBACK");
    PQfinish(own.pq);
    mysql_close(own.my);
    assert_int_equal(result, TROTH_ERESOURCE);
    assert_contains(bank->err.message, "troth_outbox_locks");
}

static void assert_failed_send_commits_nothing(const troth_message *message, troth_result expected)
{
    static const char write[] = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";
    struct own own = {server_connect_orders(), server_connect_billing()};
    long long balance = bank_balance(home, 1);
    own_run(&own, "BEGIN");
    own_run(&own, write);

    assert_result(own_send(&own, message), expected, &bank->err);

    assert_false(home == ORDERS ? pq_run(own.pq, write) : my_run(own.my, write));
    own_run(&own, "COMMIT");
    assert_int_equal(bank_balance(home, 1), balance);
    assert_int_equal(server_number(home, "SELECT count(*) FROM troth_outbox"), 0);
    own_run(&own, "UPDATE accounts SET balance = balance WHERE id = 1");
    PQfinish(own.pq);
    mysql_close(own.my);
}

static void test_the_work_cannot_commit_after_a_local_send_fails(void **state)
{
    (void)state;
    assert_failed_send_commits_nothing(&(troth_message){.delay_ms = -1}, TROTH_EUSAGE);
}

static void test_a_local_send_refuses_a_newer_outbox(void **state)
{
    (void)state;
    server_run(home, "UPDATE troth_formats SET version = version + 1 WHERE name = 'outbox'");
    assert_failed_send_commits_nothing(&(troth_message){0}, TROTH_ERESOURCE);
    assert_failed_send_commits_nothing(&(troth_message){.ordering_key = "k"}, TROTH_ERESOURCE);
    assert_contains(bank->err.message, "another release's format");
    server_run(home, "UPDATE troth_formats SET version = version - 1 WHERE name = 'outbox'");
}

static void test_deleted_locks_and_lanes_are_reported_and_init_puts_them_back(void **state)
{
    (void)state;
    commit_one("k", "1");
    relay_once();
    server_run(home, "DELETE FROM troth_outbox_locks WHERE stripe > 0");
    bank_begin(bank, NULL);
    assert_int_equal(troth_outbox_send(bank->session, server_name(home),
                                       &(troth_message){.ordering_key = "k"}, &bank->err),
                     TROTH_ERESOURCE);
    assert_contains(bank->err.message, "troth_outbox_locks; run `troth init`");
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_int_equal(troth_patterns_check(bank->session, server_name(home), NULL), TROTH_ERESOURCE);
    server_run(home, "DELETE FROM troth_outbox_lanes WHERE lane = 2");
    assert_int_equal(troth_relay_work(relay, bank->session, 0, NULL, &bank->err), TROTH_ERESOURCE);
    assert_contains(bank->err.message, "troth_outbox_lanes; run `troth init`");

    assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));

    commit_one("k", "2");
    assert_int_equal(relay_once(), 1);
    assert_string_equal(arrived("k"), "1 2 ");
}

static void test_a_local_transaction_that_commits_late_is_not_skipped(void **state)
{
    (void)state;
    struct own own = {server_connect_orders(), server_connect_billing()};
    own_begin_and_send(&own, &(troth_message){.id = "undone"});
    own_run(&own, "ROLLBACK");
    own_begin_and_send(&own, &(troth_message){.id = "late", .ordering_key = "a", .body = "'\\", .size = 2});
    for (int i = 0; i < 10; i++)
        commit_one(NULL, NULL);
    relay_until(summary().backlog == 0);
    assert_int_equal(endpoint.count, 10);

    own_run(&own, "COMMIT");

    assert_int_equal(relay_once(), 1);
    assert_string_equal(arrived("a"), "late ");
    assert_int_equal(endpoint.taken[10].sum, '\'' * 31 + '\\');
    PQfinish(own.pq);
    mysql_close(own.my);
}

static void test_a_sender_waits_for_a_prepared_one_with_its_key(void **state)
{
    (void)state;
    struct own own = {server_connect_orders(), server_connect_billing()};
    own_run(&own, home == ORDERS ? "BEGIN" : "XA START 'first'");
    assert_ok(own_send(&own, &(troth_message){.id = "1", .ordering_key = "k"}));
    own_run(&own, home == ORDERS ? "SELECT 1" : "XA END 'first'");
    own_run(&own, home == ORDERS ? "PREPARE TRANSACTION 'first'" : "XA PREPARE 'first'");
    if (home == BILLING) { /* Its crash frees the locks on rows that were only read. */
        server_kill(home);
        server_start(home);
        mysql_close(own.my);
        own.my = server_connect_billing();
    }

    bank_begin(bank, &(troth_options){.timeout_ms = 300});
    troth_result overtaking = add(bank->session, "k", "0");
    (void)troth_rollback(bank->session, NULL);
    commit_one("another", "free");
    own_run(&own, home == ORDERS ? "COMMIT PREPARED 'first'" : "XA COMMIT 'first'");
    commit_one("k", "2");

    assert_int_not_equal(overtaking, TROTH_OK);
    relay_until(endpoint.count == 3);
    assert_string_equal(arrived("k"), "1 2 ");
    PQfinish(own.pq);
    mysql_close(own.my);
}

static int die_once_decided(const struct call *call)
{
    if (call->kind == CALL_SEND && call->moment == BEFORE_CALL &&
        memmem(call->data, call->size, "XA COMMIT", 9))
        raise(SIGKILL);
    return 0;
}

static void leave_decided_and_prepared(const char *key, const char *id)
{
    pid_t child = child_fork();
    if (child == 0) {
        troth_tm *tm;
        troth_session *session;
        intercept_set(die_once_decided);
        if (troth_open(NULL, &tm, NULL) == TROTH_OK && troth_session_open(tm, &session, NULL) == TROTH_OK &&
            troth_begin(session, NULL, NULL) == TROTH_OK && session_transfer(session, 2, 1) &&
            add(session, key, id) == TROTH_OK)
            (void)troth_commit(session, NULL);
        _exit(1);
    }
    child_await_signal(child, SIGKILL);
}

static void test_a_prepared_sender_keeps_its_place_through_a_crash_of_the_server(void **state)
{
    (void)state;
    leave_decided_and_prepared("k", "1");
    server_kill(home);
    server_start(home);

    bank_begin(bank, &(troth_options){.timeout_ms = 300});
    (void)add(bank->session, "k", "2");
    bool is_sent = troth_commit(bank->session, NULL) == TROTH_OK; /* Only if recovery came first. */
    assert_eventually(troth_relay_work(relay, bank->session, 0, NULL, NULL) == TROTH_OK, PATIENCE_MS);
    assert_eventually(troth_recover(troth_tm_config(bank->tm), NULL, NULL, NULL) == TROTH_OK, PATIENCE_MS);
    if (!is_sent)
        commit_one("k", "2");

    relay_until(summary().backlog == 0);
    assert_string_equal(arrived("k"), "1 2 ");
}

static void test_a_delay_holds_later_messages_with_its_key_only(void **state)
{
    (void)state;
    commit_one("k", "1");
    commit_message(&(troth_message){.ordering_key = "k", .id = "2", .delay_ms = 3600000});
    commit_one("k", "3");
    commit_message(&(troth_message){.id = "never", .delay_ms = 3600000});
    int64_t began_ms = test_now_ms();
    commit_message(&(troth_message){.id = "keyless", .delay_ms = 200});
    commit_message(&(troth_message){.ordering_key = "soon", .id = "4", .delay_ms = 200});
    commit_one("soon", "5");

    relay_until(endpoint.count > 1);
    assert_true(test_now_ms() - began_ms >= 199);
    relay_until(summary().backlog == 3);

    assert_string_equal(arrived("k"), "1 ");
    assert_string_equal(arrived("soon"), "4 5 ");
    assert_string_equal(arrived(""), "keyless ");
    assert_int_equal(summary().oldest_age_ms > 0, true);
}

static void describe(void *lines, const troth_outbox_info *message)
{
    *(const char **)lines = text("%s%s %d %u %s;", *(const char **)lines, message->id, message->state,
                                 message->attempts, message->error);
}

static const char *listed(troth_session *session, troth_outbox_filter filter, size_t limit, size_t total)
{
    const char *lines = "";
    size_t found;
    assert_ok(
        troth_outbox_list(session, server_name(home), filter, limit, describe, &lines, &found, &bank->err));
    assert_int_equal(found, total);
    return lines;
}

/* Each key's messages, whose ids are numbers, first arrived as 0, 1, 2 and so on, in rising sequence. */
static void assert_in_order(const char *key, long count)
{
    long next = 0;
    long long highest = 0;
    for (size_t i = 0; i < endpoint.count; i++) {
        if (strcmp(endpoint.taken[i].key, key) != 0 || strncmp(endpoint.taken[i].id, "bad", 3) == 0)
            continue;
        long number = strtol(endpoint.taken[i].id, NULL, 10);
        long long sequence = strtoll(endpoint.taken[i].sequence, NULL, 10);
        assert_true(number <= next);
        assert_int_equal(sequence > highest, number == next);
        highest = number == next ? sequence : highest;
        next += number == next;
    }
    assert_int_equal(next, count);
}

static void test_a_failing_message_is_parked_and_holds_up_only_its_key(void **state)
{
    (void)state;
    troth_tm *passive;
    troth_session *session;
    assert_ok(troth_open_passive(troth_tm_config(bank->tm), &passive, &bank->err));
    assert_ok(troth_session_open(passive, &session, &bank->err));
    commit_one("k", "bad1");
    bank_begin(bank, NULL);
    for (int i = 0; i < 250; i++) {
        assert_int_equal(add(bank->session, "k", text("%d", i)), TROTH_OK);
        if (i == 120)
            assert_int_equal(add(bank->session, "k", "bad2"), TROTH_OK);
    }
    assert_commit(bank, TROTH_OK);
    relay_until(summary().parked == 1);
    for (int i = 0; i < 20; i++)
        commit_one(text("key%d", i), NULL);
    commit_one("k", "250");
    relay_until(summary().backlog == 253);
    assert_int_equal(endpoint.refusals, 3);
    assert_string_equal(arrived("k"), "");
    assert_int_equal(server_number(home, "SELECT count(due_at) FROM troth_outbox"),
                     0); /* None is read again. */
    assert_string_equal(listed(session, TROTH_OUTBOX_LIST_ALL, 2, 253),
                        "bad1 2 3 the endpoint answered with HTTP status 500;0 1 0 ;");

    assert_int_equal(troth_outbox_drop(session, server_name(home), "0", NULL), TROTH_EUSAGE);
    assert_ok(troth_outbox_drop(session, server_name(home), "bad1", &bank->err));
    relay_until(summary().parked == 1);
    assert_in_order("k", 121);
    assert_contains(listed(session, TROTH_OUTBOX_LIST_PARKED, 10, 1), "bad2 2 3");

    endpoint.status = 200;
    assert_ok(troth_outbox_retry(session, server_name(home), "bad2", &bank->err));
    relay_until(summary().backlog == 0);
    assert_in_order("k", 251);
    assert_int_equal(endpoint.count, 20 + 251 + 1);
    troth_close(passive);
}

/*
 * PostgreSQL 14 cannot be told to publish a session's counts. It does so when the session goes idle half a
 * second after it last did, and a reader may be given counts that are as old again.
 */
static void publish_counts(troth_batch *batch)
{
    bool can_force = server_number(ORDERS, "SHOW server_version_num") >= 150000;
    troth_batch_add(batch, "orders",
                    can_force ? "SELECT pg_stat_force_next_flush()" : "SELECT pg_sleep(0.55)",
                    TROTH_ANY_ROWS);
    for (int i = 0; i < (can_force ? 1 : 2); i++)
        assert_ok(troth_batch_autocommit(bank->session, batch, &bank->err));
    troth_batch_clear(batch);
}

/* Index entries and rows that the relay's connection has read. */
static long long rows_read(void)
{
    static const char *const counts[] = {
        [ORDERS] = "SELECT sum(pg_stat_get_tuples_returned(oid)) FROM pg_class WHERE relname IN"
                   " ('troth_outbox', 'troth_outbox_pkey', 'troth_outbox_due', 'troth_outbox_aside')",
        [BILLING] = "SHOW SESSION STATUS WHERE Variable_name LIKE 'Handler_read%' OR Variable_name = "
                    "'Handler_icp_attempts'"};
    troth_batch *batch;
    long long sum = 0;
    assert_ok(troth_batch_new(&batch, &bank->err));
    if (home == ORDERS)
        publish_counts(batch);
    troth_batch_add(batch, server_name(home), counts[home], TROTH_ANY_ROWS);
    assert_ok(troth_batch_autocommit(bank->session, batch, &bank->err));
    for (size_t row = 0; row < (size_t)troth_batch_rows(batch, 0); row++)
        sum += strtoll(troth_batch_value(batch, 0, row, home == BILLING, NULL), NULL, 10);
    troth_batch_free(batch);
    return sum;
}

static void test_a_round_reads_little_of_a_long_backlog(void **state)
{
    (void)state;
    enum { DOUBLINGS = 13, BACKLOG = 1 << DOUBLINGS };
    commit_one("k", "bad");
    commit_one("k", "behind");
    commit_message(&(troth_message){.id = "delayed", .delay_ms = 3600000});
    relay_until(summary().parked == 1);
    for (int i = 0; i < DOUBLINGS; i++) {
#define COLUMNS                                                                                             \
    "id, exchange, routing_key, ordering_key, content, body_size, lane, delay_ms, sent_at, due_at, state, " \
    "aside_key"
        server_run(home, "INSERT INTO troth_outbox (" COLUMNS ") SELECT " COLUMNS
                         " FROM troth_outbox WHERE state <> 2");
    }
    assert_ok(troth_outbox_drop(bank->session, server_name(home), "bad", &bank->err));
    commit_one("k", "fresh");
    long long before = rows_read();

    size_t published = 0;
    for (int i = 0; i < 3; i++)
        published += relay_once();

    assert_in_range(published, 1, 200);
    assert_in_range(rows_read() - before, 1, BACKLOG / 2);
}

static void test_an_outage_uses_up_no_attempts(void **state)
{
    (void)state;
    endpoint.status = 503;
    commit_one("k", "bad");
    commit_message(&(troth_message){.ordering_key = "k", .id = "delayed", .delay_ms = 100});
    for (int i = 0; i < 10; i++)
        assert_int_equal(troth_relay_work(relay, bank->session, 0, NULL, &bank->err), TROTH_ERESOURCE);
    assert_contains(bank->err.message, "503");
    assert_string_equal(listed(bank->session, TROTH_OUTBOX_LIST_ALL, 5, 2), "bad 0 0 ;delayed 0 0 ;");

    endpoint.status = 200;

    relay_until(summary().backlog == 0);
    assert_string_equal(arrived("k"), "bad delayed ");
}

static void test_an_idle_relay_writes_nothing(void **state)
{
    (void)state;
    long long claims = server_number(home, "SELECT sum(epoch) FROM troth_outbox_lanes");
    commit_message(&(troth_message){.delay_ms = 3600000});

    assert_ok(troth_relay_work(relay, bank->session, 50, NULL, &bank->err));

    assert_int_equal(server_number(home, "SELECT sum(epoch) FROM troth_outbox_lanes"), claims);
}

struct worker {
    pthread_t thread;
    troth_relay *relay;
    troth_session *session;
    _Atomic bool stops;
    int failures;
};

static void *keep_relaying(void *argument)
{
    struct worker *worker = argument;
    while (!worker->stops)
        worker->failures += troth_relay_work(worker->relay, worker->session, 20, NULL, NULL) != TROTH_OK;
    return NULL;
}

static void worker_start(struct worker *worker, void *(*run)(void *))
{
    *worker = (struct worker){.relay = open_relay(1000)};
    assert_ok(troth_session_open(bank->tm, &worker->session, &bank->err));
    assert_int_equal(pthread_create(&worker->thread, NULL, run, worker), 0);
}

static void worker_stop(struct worker *worker)
{
    worker->stops = true;
    pthread_join(worker->thread, NULL);
    troth_relay_close(worker->relay);
    troth_session_close(worker->session);
    assert_int_equal(worker->failures, 0);
}

enum { KEYS = 8, SENDERS = 2, PER_SENDER = 20 };
static _Atomic int sent[KEYS];

/* The first send takes the key's lock, so the number drawn after it is the commit's place in the order. */
static void *keep_sending(void *argument)
{
    struct worker *worker = argument;
    for (int i = 0; i < KEYS * PER_SENDER; i++) {
        const char *key = text("key%d", i % KEYS);
        worker->failures += troth_begin(worker->session, NULL, NULL) != TROTH_OK ||
                            add(worker->session, key, "bad") != TROTH_OK ||
                            add(worker->session, key, text("%d", sent[i % KEYS]++)) != TROTH_OK ||
                            troth_commit(worker->session, NULL) != TROTH_OK;
    }
    return NULL;
}

static bool falters_until_drained(void)
{
    endpoint.status = endpoint.status == 200 ? 500 : 200;
    return summary().backlog == 0;
}

static void test_order_holds_with_three_relays_and_failures(void **state)
{
    (void)state;
    static struct worker relays[3];
    static struct worker senders[SENDERS];
    for (int i = 0; i < KEYS; i++)
        sent[i] = 0;
    for (int i = 0; i < 3; i++)
        worker_start(&relays[i], keep_relaying);
    for (int i = 0; i < SENDERS; i++)
        worker_start(&senders[i], keep_sending);
    assert_eventually(falters_until_drained() && sent[KEYS - 1] == SENDERS * PER_SENDER, 2L * PATIENCE_MS);
    for (int i = 0; i < SENDERS; i++)
        worker_stop(&senders[i]);
    assert_eventually(falters_until_drained(), PATIENCE_MS);
    for (int i = 0; i < 3; i++)
        worker_stop(&relays[i]);

    for (int i = 0; i < KEYS; i++)
        assert_in_order(text("key%d", i), (long)SENDERS * PER_SENDER);
    assert_int_equal(endpoint.count, 2 * KEYS * SENDERS * PER_SENDER);
}

static void test_a_paused_relay_that_wakes_changes_nothing(void **state)
{
    (void)state;
    static struct worker paused;
    endpoint.stalls = true;
    commit_one("k", "slow");
    commit_one("k", "bad");
    commit_one("k", "last");
    worker_start(&paused, keep_relaying);
    assert_eventually(endpoint.stalled == 1, PATIENCE_MS);
    assert_int_equal(relay_once(), 0);

    server_run(home, "UPDATE troth_outbox_lanes SET due_at = due_at - 60000"); /* Its lease runs out. */
    relay_until(summary().parked == 1);
    endpoint.stalls = false;
    worker_stop(&paused);

    assert_string_equal(arrived("k"), "slow slow ");
    assert_string_equal(listed(bank->session, TROTH_OUTBOX_LIST_ALL, 5, 2),
                        "bad 2 3 the endpoint answered with HTTP status 500;last 1 0 ;");
}

static troth_answer pay(troth_session *session, void *answer)
{
    if (!session_run(session, other, "UPDATE accounts SET balance = balance + 1 WHERE id = 1"))
        return TROTH_AGAIN;
    return answer == NULL ? TROTH_DONE : *(troth_answer *)answer;
}

static troth_staging staging(int64_t check_after_ms)
{
    return (troth_staging){
        .outbox = server_name(home), .resource = server_name(other), .check_after_ms = check_after_ms};
}

static void test_a_transactional_send_follows_its_work(void **state)
{
    (void)state;
    troth_staging where = staging(0);
    troth_answer answers[] = {TROTH_REFUSED, TROTH_AGAIN, TROTH_DONE};
    for (int i = 0; i < 3; i++) {
        troth_message message = {.ordering_key = "k", .id = text("%d", i)};
        assert_result(troth_outbox_send_with(bank->session, &where, &message, pay, &answers[i], &bank->err),
                      answers[i] == TROTH_DONE ? TROTH_OK : TROTH_ROLLED_BACK, &bank->err);
    }

    assert_int_equal(summary().staged, 0);
    assert_int_equal(relay_once(), 1);
    assert_string_equal(arrived("k"), "2 ");
    assert_int_equal(bank_balance(other, 1), 1);
}

static void stage(const char *message_id, char *id)
{
    troth_staging where = staging(1);
    assert_ok(troth_outbox_stage(bank->session, &where, &(troth_message){.id = message_id}, id, &bank->err));
}

static troth_answer pay_under_barrier(const char *id)
{
    return troth_barrier_run(bank->session, server_name(other), id, TROTH_PHASE_ACTION, NULL, pay, NULL,
                             NULL);
}

static void test_a_check_back_settles_for_a_dead_sender_and_shuts_out_late_work(void **state)
{
    (void)state;
    char done[TROTH_BARRIER_ID_SIZE];
    char late[TROTH_BARRIER_ID_SIZE];
    stage("done", done);
    stage("late", late);
    assert_int_equal(pay_under_barrier(done), TROTH_DONE);
    assert_contains(listed(bank->session, TROTH_OUTBOX_LIST_ALL, 5, 2), "late 3 0 ;");

    relay_until(summary().staged == 0 && summary().backlog == 0);

    assert_int_equal(pay_under_barrier(late), TROTH_REFUSED);
    assert_int_equal(bank_balance(other, 1), 1);
    bool released;
    troth_staging where = staging(0);
    assert_ok(troth_outbox_settle(bank->session, &where, done, &released, &bank->err));
    assert_true(released);
    assert_ok(troth_outbox_settle(bank->session, &where, late, &released, &bank->err));
    assert_false(released);
    assert_int_equal(relay_once(), 0);
    assert_string_equal(arrived(""), "done ");
}

static void test_a_check_back_waits_for_work_that_is_still_open(void **state)
{
    (void)state;
    char id[TROTH_BARRIER_ID_SIZE];
    troth_session *sender;
    troth_barrier_verdict verdict;
    stage("open", id);
    assert_ok(troth_session_open(bank->tm, &sender, &bank->err));
    assert_ok(troth_begin(sender, NULL, &bank->err));
    assert_ok(troth_barrier_enter(sender, server_name(other), id, TROTH_PHASE_ACTION, &verdict, &bank->err));
    assert_int_equal(pay(sender, NULL), TROTH_DONE);

    assert_eventually(troth_relay_work(relay, bank->session, 0, NULL, &bank->err) != TROTH_OK, PATIENCE_MS);
    assert_contains(bank->err.message, "cannot settle");
    assert_int_equal(summary().staged, 1);
    assert_ok(troth_commit(sender, &bank->err));

    relay_until(endpoint.count == 1);
    assert_int_equal(bank_balance(other, 1), 1);
    troth_session_close(sender);
}

#define ON(server, test)                                 \
    {                                                    \
#test " " #server, test, server, tear_down, NULL \
    }
#define ON_BOTH(test) ON(on_postgresql, test), ON(on_mysql, test)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_a_message_is_published_if_and_only_if_it_commits),
        ON(on_postgresql, test_the_brokers_password_is_fetched_for_each_round),
        ON_BOTH(test_a_message_past_a_limit_makes_its_transaction_rollback_only),
        ON_BOTH(test_the_largest_bodies_arrive_whole_and_a_few_at_a_time),
        ON_BOTH(test_a_local_transaction_that_commits_late_is_not_skipped),
        ON_BOTH(test_a_local_send_that_adds_no_row_fails),
        ON_BOTH(test_the_work_cannot_commit_after_a_local_send_fails),
        ON_BOTH(test_a_local_send_refuses_a_newer_outbox),
        ON_BOTH(test_deleted_locks_and_lanes_are_reported_and_init_puts_them_back),
        ON_BOTH(test_a_sender_waits_for_a_prepared_one_with_its_key),
        ON_BOTH(test_a_delay_holds_later_messages_with_its_key_only),
        ON_BOTH(test_a_failing_message_is_parked_and_holds_up_only_its_key),
        ON_BOTH(test_a_round_reads_little_of_a_long_backlog),
        ON_BOTH(test_an_outage_uses_up_no_attempts),
        ON_BOTH(test_an_idle_relay_writes_nothing),
        ON_BOTH(test_order_holds_with_three_relays_and_failures),
        ON_BOTH(test_a_paused_relay_that_wakes_changes_nothing),
        ON_BOTH(test_a_transactional_send_follows_its_work),
        ON_BOTH(test_a_check_back_settles_for_a_dead_sender_and_shuts_out_late_work),
        ON_BOTH(test_a_check_back_waits_for_work_that_is_still_open),
        ON(on_mysql, test_a_prepared_sender_keeps_its_place_through_a_crash_of_the_server),
    };
    return cmocka_run_group_tests(tests, set_up_group, tear_down_group);
}
