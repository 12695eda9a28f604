/*
 * The inbox, against a real broker, with its table on each server in turn. The handler writes to both.
 * The relay's cases that need a broker come last, so that they start none of their own.
 */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/intercept.h"
#include "tests/support/sandbox.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <troth/patterns.h>
#include <unistd.h>

enum { PATIENT_MS = 60000 };

#define DAY_S UINT64_C(86400)

/* A queue of its own, and an account of its own from which each effect moves 1. */
struct desk {
    enum server server;
    troth_session *session;
    troth_inbox *inbox;
    char queue[32];
    char dead[40];
    int account;
    unsigned keep_days;
    int calls;
    int errors;
    char log[256];                   /* The first letter of each body that was handled. */
    char last[256];                  /* What the last call was given. */
    size_t size;                     /* Of its body. */
    int failures_left;               /* Of "flaky". */
    void (*once)(struct desk *desk); /* Runs in the next call. */
};

static void configure(struct bank *bank, const char *query)
{
    bank_configure_patterns(bank, text("broker = %s%s\n", broker_url(), query));
    bank_open(bank);
}

static int set_up(void **state)
{
    broker_up();
    bank_set_up(state);
    struct bank *bank = *state;
    bank_drop_store_tables();
    configure(bank, "");
    return (int)troth_patterns_init(troth_tm_config(bank->tm), NULL);
}

static int tear_down(void **state)
{
    bank_tear_down(state);
    broker_down();
    return 0;
}

static troth_answer handle(troth_session *session, const troth_message *message, void *context)
{
    struct desk *desk = context;
    const char *body = message->body;
    void (*once)(struct desk *) = desk->once;
    desk->log[desk->calls++ % 255] = body[0];
    snprintf(desk->last, sizeof desk->last, "%s %s %s %zu", message->id, message->routing_key, body,
             message->size);
    desk->size = message->size;
    desk->once = NULL;
    if (once != NULL)
        once(desk);
    if (strcmp(body, "alone") == 0)
        return TROTH_DONE;
    if (!session_transfer(session, desk->account, 1))
        return TROTH_AGAIN;
    if (strcmp(body, "killer") == 0)
        raise(SIGKILL);
    if (strcmp(body, "bad") == 0 || (strcmp(body, "flaky") == 0 && desk->failures_left-- > 0))
        return TROTH_AGAIN;
    return strcmp(body, "refused") == 0 ? TROTH_REFUSED : TROTH_DONE;
}

static troth_result open_inbox(struct desk *desk, troth_tm *tm, unsigned attempts, troth_error *err)
{
    troth_inbox_options options = {.resource = server_name(desk->server),
                                   .queue = desk->queue,
                                   .handle = handle,
                                   .context = desk,
                                   .keep_days = desk->keep_days,
                                   .retries = {.attempts = attempts, .first_pause_ms = 100}};
    troth_result result = troth_session_open(tm, &desk->session, err);
    return result != TROTH_OK ? result : troth_inbox_open(tm, &options, &desk->inbox, err);
}

static void desk_start(struct desk *desk, struct bank *bank, enum server server, unsigned attempts)
{
    static int serial;
    *desk = (struct desk){.server = server, .account = ++serial};
    snprintf(desk->queue, sizeof desk->queue, "q'%d", serial);
    snprintf(desk->dead, sizeof desk->dead, "%s.dead", desk->queue);
    assert_result(open_inbox(desk, bank->tm, attempts, &bank->err), TROTH_OK, &bank->err);
}

/* The queues are made beforehand, since the inbox waits for the broker to save one that it makes. */
static void desk_open(struct desk *desk, struct bank *bank, enum server server, unsigned attempts)
{
    desk_start(desk, bank, server, attempts);
    broker_declare_with(desk->queue, "x-queue-type", "quorum");
    broker_declare_with(desk->dead, "x-queue-type", "quorum");
    assert_ok(troth_inbox_declare(desk->inbox, NULL, 0, &bank->err));
}

static bool step(struct desk *desk)
{
    bool worked;
    desk->errors += troth_inbox_work(desk->inbox, desk->session, 20, &worked, NULL) != TROTH_OK;
    return worked;
}

#define work_until(desk, condition) assert_eventually((step(desk), condition), PATIENT_MS)

static long long rows(const struct desk *desk, const char *condition)
{
    return server_number(desk->server, text("SELECT count(*) FROM troth_inbox WHERE queue = 'q''%d' AND %s",
                                            desk->account, condition));
}

#define DONE "expires_at IS NOT NULL"
#define WAITING "due_at IS NOT NULL"

/* Everything was acknowledged, nothing waits, and that many took effect. */
static void desk_close(struct desk *desk, int effects)
{
    troth_inbox_close(desk->inbox);
    troth_session_close(desk->session);
    assert_int_equal(broker_count(desk->queue), 0);
    assert_int_equal(broker_count(desk->dead), 0);
    assert_int_equal(rows(desk, WAITING), 0);
    assert_moved(desk->account, effects);
}

static struct fetched assert_dead(struct desk *desk, const char *body, const char *reason)
{
    struct fetched dead;
    work_until(desk, broker_fetch(desk->dead, &dead, 1) == 1);
    assert_string_equal(dead.body, body);
    assert_contains(dead.headers, reason);
    assert_string_equal(dead.routing_key, desk->queue);
    assert_true(dead.persistent);
    return dead;
}

static void test_a_copy_has_no_second_effect(void **state)
{
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 0);
        for (int i = 0; i < 3; i++)
            broker_publish(desk.queue, i < 2 ? "\xff'a" : "\xff'A", "ok");
        work_until(&desk, desk.calls == 2);
        assert_string_equal(desk.last, text("\xff'A %s ok 2", desk.queue));
        assert_int_equal(desk.errors, 0);
        desk_close(&desk, 2);
    }
}

static void test_only_old_ids_are_pruned(void **state)
{
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 0);
        server_run(server, text("INSERT INTO troth_inbox (queue, id, expires_at) VALUES ('q''%d', 'old', 1),"
                                " ('q''%d', 'new', 9000000000000)",
                                desk.account, desk.account));
        step(&desk);
        assert_int_equal(rows(&desk, "id = 'old'"), 0);
        assert_int_equal(rows(&desk, "id = 'new'"), 1);
        desk_close(&desk, 0);
    }
}

static void *work_on_one(void *desk)
{
    int64_t give_up_ms = test_now_ms() + PATIENT_MS;
    while (!step(desk) && test_now_ms() < give_up_ms)
        continue;
    return NULL;
}

static void await_other_consumer(struct desk *desk)
{
    const char *blocked =
        desk->server == ORDERS
            ? "SELECT count(*) FROM pg_locks WHERE NOT granted"
            : "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'INSERT%troth_inbox%'";
    assert_eventually(server_number(desk->server, blocked) > 0, PATIENT_MS);
}

static void test_two_consumers_with_the_same_message_take_effect_once(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct desk desk;
        pthread_t thread;
        desk_open(&desk, bank, server, 0);
        desk.once = await_other_consumer;
        struct desk other = desk;
        assert_result(open_inbox(&other, bank->tm, 0, &bank->err), TROTH_OK, &bank->err);
        step(&desk);
        step(&other);
        broker_publish(desk.queue, "same", "ok"); /* The broker deals them out in turn. */
        broker_publish(desk.queue, "same", "ok");
        assert_int_equal(pthread_create(&thread, NULL, work_on_one, &other), 0);
        work_on_one(&desk);
        pthread_join(thread, NULL);
        assert_int_equal(desk.calls + other.calls, 1);
        desk_close(&other, 1);
        desk_close(&desk, 1);
    }
}

static void test_retries_hold_up_nothing_and_end_in_the_dead_letters(void **state)
{
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 3);
        desk.failures_left = 2;
        broker_publish(desk.queue, "1", "flaky");
        broker_publish(desk.queue, "2", "ok");
        int64_t began_ms = test_now_ms();
        work_until(&desk, rows(&desk, DONE) == 2);
        assert_true(test_now_ms() - began_ms >= 50 + 100);
        assert_int_equal(desk.log[3], 'f');
        assert_string_equal(desk.last, text("1 %s flaky 5", desk.queue));

        broker_publish(desk.queue, "3", "bad");
        assert_dead(&desk, "bad", "its last attempt failed");
        broker_publish(desk.queue, "4", "refused");
        assert_dead(&desk, "refused", "the handler refused it");
        broker_publish(desk.queue, NULL, "nameless");
        assert_dead(&desk, "nameless", "no message_id");
        broker_publish(desk.queue, "3", "ok"); /* A dead letter can be sent back. */
        work_until(&desk, rows(&desk, DONE) == 3);
        assert_string_equal(desk.log + 4, "bbbro");
        assert_int_equal(desk.errors, 0);
        desk_close(&desk, 3);
    }
}

static void test_a_dead_letter_is_kept_until_it_has_somewhere_to_go(void **state)
{
    struct bank *bank = *state;
    struct desk desk;
    desk_open(&desk, bank, BILLING, 0);
    broker_delete_exchange(desk.dead);
    broker_publish(desk.queue, "1", "refused");
    work_until(&desk, desk.errors > 0);
    assert_int_equal(rows(&desk, WAITING), 1);
    for (int i = 0; i < 2; i++)
        assert_result(troth_inbox_declare(desk.inbox, &(troth_binding){"events", "a.*", NULL}, 1, &bank->err),
                      TROTH_OK, &bank->err);
    assert_int_equal(troth_inbox_declare(desk.inbox, &(troth_binding){"events", "", "direct"}, 1, &bank->err),
                     TROTH_ERESOURCE);
    server_run(BILLING, "UPDATE troth_inbox SET due_at = 0 WHERE " WAITING);
    assert_dead(&desk, "refused", "the handler refused it");
    desk_close(&desk, 0);
}

static amqp_basic_properties_t identified(const char *id, amqp_flags_t others)
{
    return (amqp_basic_properties_t){._flags = AMQP_BASIC_MESSAGE_ID_FLAG | others,
                                     .message_id = amqp_cstring_bytes(id)};
}

static amqp_table_entry_t text_header(const char *name, const char *value)
{
    return (amqp_table_entry_t){amqp_cstring_bytes(name),
                                {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = amqp_cstring_bytes(value)}};
}

static void test_another_message_with_a_used_id_is_dead_lettered(void **state)
{
    amqp_table_entry_t headers[] = {text_header("event", "placed"), text_header("traceparent", "1")};
    amqp_basic_properties_t properties = identified("1", AMQP_BASIC_HEADERS_FLAG);
    properties.headers = (amqp_table_t){2, headers};
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 0);
        headers[0] = text_header("event", "placed");
        headers[1] = text_header("traceparent", "1");
        broker_publish_with(desk.queue, &properties, "ok");
        work_on_one(&desk);

        headers[0] = text_header("traceparent", "2"); /* Still a copy. */
        headers[1] = text_header("event", "placed");
        broker_publish_with(desk.queue, &properties, "ok");
        broker_publish_with(desk.queue, &properties, "other");
        assert_dead(&desk, "other", "a different message has its message_id");
        headers[1] = text_header("event", "paid");
        broker_publish_with(desk.queue, &properties, "ok");
        assert_dead(&desk, "ok", "event=paid");

        assert_int_equal(desk.calls, 1);
        assert_int_equal(desk.errors, 0);
        desk_close(&desk, 1);
    }
}

static void test_a_waiting_message_is_told_from_another_with_its_id(void **state)
{
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 0);
        desk.failures_left = 1;
        broker_publish(desk.queue, "1", "flaky");
        work_on_one(&desk);
        server_run(server, "UPDATE troth_inbox SET due_at = 9000000000000 WHERE " WAITING);

        broker_publish(desk.queue, "1", "flaky");
        broker_publish(desk.queue, "1", "other");
        assert_dead(&desk, "other", "a different message has its message_id");

        server_run(server, "UPDATE troth_inbox SET due_at = 0 WHERE " WAITING);
        work_until(&desk, rows(&desk, DONE) == 1);
        broker_publish(desk.queue, "1", "flaky");
        broker_publish(desk.queue, "1", "third");
        assert_dead(&desk, "third", "a different message has its message_id");
        desk_close(&desk, 1);
    }
}

static void test_an_unsent_dead_letter_is_not_replaced_by_another_with_its_id(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, bank, server, 0);
        broker_delete_exchange(desk.dead);
        broker_publish(desk.queue, "1", "refused");
        work_until(&desk, desk.errors > 0);
        server_run(server, "UPDATE troth_inbox SET due_at = 9000000000000 WHERE " WAITING);
        assert_ok(troth_inbox_declare(desk.inbox, NULL, 0, &bank->err));

        broker_publish(desk.queue, "1", "ok");

        work_until(&desk, rows(&desk, DONE) == 1);
        assert_dead(&desk, "refused", "the handler refused it");
        desk_close(&desk, 1);
    }
}

/* A change to the digest would make the copies of messages that are already done pass for other messages. */
static void test_the_stored_digest_never_changes(void **state)
{
    struct desk desk;
    amqp_table_entry_t header = text_header("colour", "red");
    amqp_basic_properties_t properties = identified("1", AMQP_BASIC_HEADERS_FLAG);
    properties.headers = (amqp_table_t){1, &header};
    desk_open(&desk, *state, BILLING, 0);
    assert_string_equal(desk.queue, "q'1"); /* The routing key is part of the digest. */
    broker_publish_with(desk.queue, &properties, "ok");
    work_on_one(&desk);
    assert_string_equal(sandbox_run("sql billing 'SELECT hex(message) FROM troth_inbox'"),
                        "0329CAEC0411BA648116E82767DFAE2D");
    desk_close(&desk, 1);
}

#define KEPT_FOR_GOOD "expires_at > 9000000000000"

static void test_an_id_is_forgotten_only_if_a_later_copy_would_show_its_age(void **state)
{
    amqp_basic_properties_t dated = identified("dated", AMQP_BASIC_TIMESTAMP_FLAG);
    amqp_basic_properties_t in_milliseconds = identified("in milliseconds", AMQP_BASIC_TIMESTAMP_FLAG);
    dated.timestamp = (uint64_t)time(NULL);
    in_milliseconds.timestamp = dated.timestamp * 1000;
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 0);
        desk.failures_left = 1; /* Its timestamp must last through a retry. */
        broker_publish_with(desk.queue, &dated, "flaky");
        broker_publish_with(desk.queue, &in_milliseconds, "ok");
        broker_publish(desk.queue, "undated", "ok");
        work_until(&desk, rows(&desk, DONE) == 3);
        assert_int_equal(rows(&desk, KEPT_FOR_GOOD), 2);
        assert_int_equal(rows(&desk, "id = 'dated' AND " KEPT_FOR_GOOD), 0);

        troth_inbox_close(desk.inbox);
        troth_session_close(desk.session);
        desk.keep_days = 7;
        assert_int_equal(open_inbox(&desk, ((struct bank *)*state)->tm, 0, NULL), TROTH_OK);
        broker_publish(desk.queue, "undated, with keep_days", "ok");
        work_until(&desk, rows(&desk, DONE) == 4);
        assert_int_equal(rows(&desk, KEPT_FOR_GOOD), 2);
        desk_close(&desk, 4);
    }
}

static void test_a_dead_letter_keeps_what_the_handler_is_not_shown(void **state)
{
    enum { KEPT = AMQP_BASIC_CORRELATION_ID_FLAG | AMQP_BASIC_CONTENT_ENCODING_FLAG };
    amqp_table_entry_t headers[] = {
        {amqp_cstring_bytes("rate"), {.kind = AMQP_FIELD_KIND_F64, .value.f64 = 0.5}},
        text_header("troth-dead-reason", "an earlier one")};
    amqp_basic_properties_t properties =
        identified("1", KEPT | AMQP_BASIC_HEADERS_FLAG | AMQP_BASIC_EXPIRATION_FLAG);
    properties.correlation_id = amqp_cstring_bytes("c");
    properties.content_encoding = amqp_cstring_bytes("gzip");
    properties.expiration = amqp_cstring_bytes("600000");
    properties.headers = (amqp_table_t){2, headers};
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 0);
        broker_publish_with(desk.queue, &properties, "refused");

        struct fetched dead = assert_dead(&desk, "refused", "troth-dead-expiration=600000");

        assert_int_equal(dead.properties & (KEPT | AMQP_BASIC_EXPIRATION_FLAG), KEPT);
        assert_int_equal(dead.header_count, 5); /* The rate, and a reason, queue, exchange and expiration. */
        assert_contains(dead.headers, "the handler refused it");
        desk_close(&desk, 0);
    }
}

static void test_odd_headers_and_long_bodies_hold_up_nothing(void **state)
{
    static char wide[AMQP_DEFAULT_FRAME_SIZE - 64]; /* It leaves no room for a dead letter's own headers. */
    static char body[3 * AMQP_DEFAULT_FRAME_SIZE];
    struct desk desk;
    amqp_table_entry_t header = text_header("", "nameless");
    amqp_basic_properties_t properties = identified("1", AMQP_BASIC_HEADERS_FLAG);
    properties.headers = (amqp_table_t){1, &header};
    memset(wide, 'w', sizeof wide - 1);
    memset(body, 'b', sizeof body - 1);
    desk_open(&desk, *state, ORDERS, 0);

    broker_publish_with(desk.queue, &properties, body);
    header = text_header("wide", wide);
    broker_publish_with(desk.queue, &properties, "over the limit");

    assert_int_equal(assert_dead(&desk, "over the limit", "wide=www").header_count, 1);
    assert_int_equal(desk.size, sizeof body - 1);
    assert_int_equal(desk.errors, 0);
    desk_close(&desk, 1);
}

static void test_a_copy_that_outlives_its_id_is_dead_lettered(void **state)
{
    amqp_basic_properties_t properties = identified("1", AMQP_BASIC_TIMESTAMP_FLAG);
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 0);
        properties.timestamp = (uint64_t)time(NULL) - 29 * DAY_S;
        broker_publish_with(desk.queue, &properties, "ok");
        work_on_one(&desk);
        properties.timestamp -= 2 * DAY_S;
        broker_publish_with(desk.queue, &properties, "ok"); /* While its row is there, it is a plain copy. */
        work_on_one(&desk);
        assert_int_equal(rows(&desk, WAITING), 0);
        server_run(server, "DELETE FROM troth_inbox");

        broker_publish_with(desk.queue, &properties, "ok");

        assert_int_equal(assert_dead(&desk, "ok", "over 30 days old").timestamp, 0);
        desk_close(&desk, 1);
    }
}

static struct desk *neighbour;

/* The first thing that goes to another server after the dead letter is the deletion of its row. */
static int send_back_before_the_deletion(const struct call *call)
{
    static _Thread_local int broker = -1;
    struct fetched dead;
    if (call->kind != CALL_SEND || call->moment != BEFORE_CALL)
        return 0;
    if (memmem(call->data, call->size, "troth-dead-reason", strlen("troth-dead-reason")) != NULL)
        broker = call->fd;
    if (broker < 0 || call->fd == broker)
        return 0;
    broker = -1;
    intercept_set(NULL);
    assert_int_equal(broker_fetch(neighbour->dead, &dead, 1), 1);
    broker_publish(neighbour->queue, dead.id, "ok");
    work_on_one(neighbour);
    return 0;
}

static void test_a_dead_letter_that_is_sent_back_at_once_is_no_copy(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, bank, server, 0);
        struct desk burier = desk;
        assert_result(open_inbox(&burier, bank->tm, 0, &bank->err), TROTH_OK, &bank->err);
        broker_publish(desk.queue, "1", "refused");
        work_on_one(&desk);

        neighbour = &desk;
        intercept_set(send_back_before_the_deletion);
        assert_true(step(&burier));

        work_until(&desk, rows(&desk, DONE) == 1);
        assert_dead(&desk, "refused", "the handler refused it"); /* Doubled, since the two differ. */
        desk_close(&burier, 1);
        desk_close(&desk, 1);
    }
}

static void die_consuming(struct desk *desk, unsigned attempts)
{
    pid_t child = child_fork();
    if (child == 0) {
        troth_tm *tm;
        alarm(PATIENT_MS / 1000);
        if (troth_inbox_work(desk->inbox, desk->session, 0, NULL, NULL) != TROTH_EUSAGE ||
            troth_open(NULL, &tm, NULL) != TROTH_OK || open_inbox(desk, tm, attempts, NULL) != TROTH_OK)
            _exit(1);
        for (;;)
            step(desk);
    }
    child_await_signal(child, SIGKILL);
}

static void test_a_message_that_kills_its_consumer_runs_out_of_attempts(void **state)
{
    EACH_SERVER (server) {
        struct desk desk;
        desk_open(&desk, *state, server, 2);
        broker_publish(desk.queue, "1", "killer");
        broker_publish(desk.queue, "2", "ok");
        for (int death = 0; death < 3; death++) { /* The first is not counted. */
            die_consuming(&desk, 2);
            server_run(server, "UPDATE troth_inbox SET due_at = 0 WHERE " WAITING);
        }
        assert_dead(&desk, "killer", "its consumer died");
        broker_publish(desk.queue, "3", "ok");
        work_until(&desk, rows(&desk, DONE) == 2);
        desk_close(&desk, 2);
    }
}

static void kill_billing(struct desk *desk)
{
    (void)desk;
    server_kill(BILLING);
}

/* Billing is the table's own database for one inbox, and just another for the other. */
static void test_an_outage_uses_up_no_attempt(void **state)
{
    struct desk desks[2];
    EACH_SERVER (server) {
        desk_open(&desks[server], *state, server, 1);
        broker_publish(desks[server].queue, "1", "ok");
    }
    desks[BILLING].once = kill_billing;
    work_until(&desks[BILLING], desks[BILLING].errors >= 3);
    work_until(&desks[ORDERS], desks[ORDERS].calls >= 2);
    server_start(BILLING);
    EACH_SERVER (server) {
        work_until(&desks[server], rows(&desks[server], DONE) == 1);
        desk_close(&desks[server], 1);
    }
}

static int lose_the_commits_reply(const struct call *call)
{
    if (call->kind == CALL_SEND && call->moment == AFTER_CALL &&
        memmem(call->data, call->size, "COMMIT", 6)) {
        intercept_set(NULL);
        shutdown(call->fd, SHUT_RDWR);
    }
    return 0;
}

static void doubt_the_commit(struct desk *desk)
{
    (void)desk;
    intercept_set(lose_the_commits_reply);
}

static void test_a_commit_in_doubt_is_not_acknowledged(void **state)
{
    struct bank *bank = *state;
    struct desk desk;
    troth_result result;
    desk_open(&desk, bank, BILLING, 1);
    desk.once = doubt_the_commit;
    broker_publish(desk.queue, "1", "alone"); /* One database, whose lost reply nobody can make up for. */
    assert_eventually((result = troth_inbox_work(desk.inbox, desk.session, 20, NULL, NULL)) != TROTH_OK,
                      PATIENT_MS);
    assert_int_equal(result, TROTH_IN_DOUBT);
    troth_inbox_close(desk.inbox);
    assert_eventually(broker_count(desk.queue) == 1, PATIENT_MS);
    assert_result(open_inbox(&desk, bank->tm, 1, &bank->err), TROTH_OK, &bank->err);
    work_on_one(&desk);
    assert_int_equal(rows(&desk, DONE), 1);
    desk_close(&desk, 0);
}

static void outlast_the_heartbeat(struct desk *desk)
{
    assert_eventually(broker_count(desk->queue) == 1, PATIENT_MS); /* The broker has taken it back. */
}

static void test_a_handler_that_outlasts_the_heartbeat_takes_effect_once(void **state)
{
    struct bank *bank = *state;
    struct desk desk;
    bank_close(bank);
    configure(bank, "?heartbeat=1");
    desk_open(&desk, bank, ORDERS, 1);
    desk.once = outlast_the_heartbeat;
    broker_publish(desk.queue, "1", "ok");
    work_until(&desk, desk.calls == 1);
    broker_publish(desk.queue, "2", "ok");
    work_until(&desk, rows(&desk, DONE) == 2);
    assert_int_equal(desk.calls, 2);
    desk_close(&desk, 2);
    bank_close(bank);
    configure(bank, "");
}

static void kill_broker(struct desk *desk)
{
    (void)desk;
    broker_kill();
}

static void test_a_restart_of_the_broker_loses_and_doubles_nothing(void **state)
{
    struct desk desks[2];
    EACH_SERVER (server) {
        desk_start(&desks[server], *state, server, 0);
        assert_int_equal(troth_inbox_declare(desks[server].inbox, NULL, 0, NULL), TROTH_OK);
        broker_publish(desks[server].queue, "0", "refused");
        assert_dead(&desks[server], "refused", "refused");
        broker_publish(desks[server].queue, "1", "ok");
        broker_publish(desks[server].queue, "2", "refused");
    }
    desks[ORDERS].once = kill_broker;
    EACH_SERVER (server)
        work_until(&desks[server], desks[server].errors > 0);
    broker_start();
    EACH_SERVER (server) {
        struct desk *desk = &desks[server];
        broker_publish(desk->queue, "3", "ok");
        work_until(desk, rows(desk, DONE) == 2 && rows(desk, WAITING) == 0);
        struct fetched dead[4]; /* The crash may have brought back the first, and doubled the second. */
        size_t count = broker_fetch(desk->dead, dead, 4);
        assert_true(count > 0);
        assert_string_equal(dead[count - 1].id, "2");
        desk_close(desk, 2);
    }
}

static troth_relay *open_relay(struct bank *bank, enum server server)
{
    troth_relay *relay;
    assert_ok(troth_relay_open(bank->tm, server_name(server), &(troth_relay_options){.retries = {2, 1, 1}},
                               &relay, &bank->err));
    return relay;
}

static troth_outbox_summary after_a_round(struct bank *bank, troth_relay *relay, enum server server)
{
    troth_outbox_summary summary;
    (void)troth_relay_work(relay, bank->session, 0, NULL, NULL);
    assert_ok(troth_outbox_summarize(bank->session, server_name(server), &summary, &bank->err));
    return summary;
}

static void add(struct bank *bank, enum server server, const char *routing_key, const char *key,
                const char *id)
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

static void relay_past_an_unroutable_message(struct bank *bank, enum server server)
{
    enum { KEYS = 50, COUNT = 500 };
    static struct fetched fetched[2 * COUNT];
    long next[KEYS] = {0};
    troth_relay *relay = open_relay(bank, server);
    broker_declare("outbox.events", "outbox", "event");
    bank_begin(bank, NULL);
    add(bank, server, server_name(server), "stuck", "unroutable");
    add(bank, server, server_name(server), "stuck", "behind");
    for (int i = 0; i < COUNT; i++)
        add(bank, server, "event", text("key%d", i % KEYS), text("%d", i));
    assert_commit(bank, TROTH_OK);

    assert_eventually(after_a_round(bank, relay, server).backlog == 2 &&
                          after_a_round(bank, relay, server).parked == 1,
                      PATIENT_MS);

    size_t count = broker_fetch("outbox.events", fetched, sizeof fetched / sizeof fetched[0]);
    for (size_t i = 0; i < count; i++) {
        long number = strtol(fetched[i].id, NULL, 10);
        assert_true(number / KEYS <= next[number % KEYS]);
        next[number % KEYS] += number / KEYS == next[number % KEYS];
    }
    for (int key = 0; key < KEYS; key++)
        assert_int_equal(next[key], COUNT / KEYS);
    assert_true(fetched[0].persistent);
    assert_in_range(fetched[0].timestamp, (uint64_t)time(NULL) - 600, (uint64_t)time(NULL));
    assert_contains(fetched[0].headers, "colour=red");
    assert_string_equal(fetched[0].body, "hi");

    const char *queue = server == ORDERS ? "outbox.orders" : "outbox.billing";
    broker_declare(queue, "outbox", server_name(server));
    assert_ok(troth_outbox_retry(bank->session, server_name(server), "unroutable", &bank->err));
    assert_eventually(after_a_round(bank, relay, server).backlog == 0, PATIENT_MS);
    assert_true(broker_fetch(queue, fetched, COUNT) >= 2);
    assert_string_equal(fetched[0].id, "unroutable");
    troth_relay_close(relay);
}

static void test_an_unroutable_message_is_kept_and_the_rest_arrive_in_order(void **state)
{
    EACH_SERVER (server)
        relay_past_an_unroutable_message(*state, server);
}

static void test_a_dead_broker_uses_up_none_of_a_relays_attempts(void **state)
{
    struct bank *bank = *state;
    broker_kill();
    EACH_SERVER (server) {
        troth_relay *relay = open_relay(bank, server);
        bank_begin(bank, NULL);
        add(bank, server, "event", "k", NULL);
        assert_commit(bank, TROTH_OK);
        for (int i = 0; i < 3; i++)
            assert_int_equal(troth_relay_work(relay, bank->session, 0, NULL, NULL), TROTH_ERESOURCE);
        assert_int_equal(server_number(server, "SELECT count(*) FROM troth_outbox WHERE attempts = 0"), 1);
        troth_relay_close(relay);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_stored_digest_never_changes),
        cmocka_unit_test(test_a_copy_has_no_second_effect),
        cmocka_unit_test(test_another_message_with_a_used_id_is_dead_lettered),
        cmocka_unit_test(test_a_waiting_message_is_told_from_another_with_its_id),
        cmocka_unit_test(test_an_unsent_dead_letter_is_not_replaced_by_another_with_its_id),
        cmocka_unit_test(test_an_id_is_forgotten_only_if_a_later_copy_would_show_its_age),
        cmocka_unit_test(test_only_old_ids_are_pruned),
        cmocka_unit_test(test_two_consumers_with_the_same_message_take_effect_once),
        cmocka_unit_test(test_retries_hold_up_nothing_and_end_in_the_dead_letters),
        cmocka_unit_test(test_a_dead_letter_is_kept_until_it_has_somewhere_to_go),
        cmocka_unit_test(test_a_dead_letter_keeps_what_the_handler_is_not_shown),
        cmocka_unit_test(test_odd_headers_and_long_bodies_hold_up_nothing),
        cmocka_unit_test(test_a_copy_that_outlives_its_id_is_dead_lettered),
        cmocka_unit_test(test_a_dead_letter_that_is_sent_back_at_once_is_no_copy),
        cmocka_unit_test(test_a_message_that_kills_its_consumer_runs_out_of_attempts),
        cmocka_unit_test(test_an_outage_uses_up_no_attempt),
        cmocka_unit_test(test_a_commit_in_doubt_is_not_acknowledged),
        cmocka_unit_test(test_a_handler_that_outlasts_the_heartbeat_takes_effect_once),
        cmocka_unit_test(test_a_restart_of_the_broker_loses_and_doubles_nothing),
        cmocka_unit_test(test_an_unroutable_message_is_kept_and_the_rest_arrive_in_order),
        /* Last: it kills the broker. */
        cmocka_unit_test(test_a_dead_broker_uses_up_none_of_a_relays_attempts),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
