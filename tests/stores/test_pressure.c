/* Locks are freed in the promised time when connections have run out, or other servers do not answer. */
#include "tests/stores/stores.h"
#include "tests/support/child.h"
#include "tests/support/victim.h"

#include <pthread.h>
#include <unistd.h>

enum { EXPIRED_MS = 1000, DEAD_MS = 2000, MOST_CONNECTIONS = 10, THREAD_COUNT = 12 };

static void assert_within(const char *what, int64_t since_ms, int64_t promised_ms)
{
    int64_t taken_ms = test_now_ms() - since_ms;
    print_message("%s: %d ms\n", what, (int)taken_ms);
    assert_true(taken_ms <= promised_ms + SLACK_MS);
}

static void assert_settles_a_death(const char *what, int account)
{
    victim_kill(&(struct victim){.account = account, .step = STEP_DECIDED});
    int64_t killed_ms = test_now_ms();
    assert_eventually(rows_are_free(account), HEALING_MS);
    assert_within(what, killed_ms, DEAD_MS);
    assert_balances(account, VICTIM_AMOUNT);
}

static const char *clerk_section(enum server server)
{
    return resource_section(server_name(server),
                            text("%s://clerk:%s@127.0.0.1:%d/%s", server == ORDERS ? "postgresql" : "mysql",
                                 sandbox_password(), server_port(server), server_name(server)));
}

/* A superuser has no connection limit. */
static void configure_as_clerk(struct bank *bank)
{
    (void)server_try(ORDERS, "CREATE ROLE clerk");
    server_run(ORDERS, text("ALTER ROLE clerk LOGIN PASSWORD '%s' CONNECTION LIMIT %d", sandbox_password(),
                            MOST_CONNECTIONS));
    server_run(ORDERS, "GRANT ALL ON ALL TABLES IN SCHEMA public TO clerk");
    server_run(BILLING, "DROP USER IF EXISTS clerk");
    server_run(BILLING, text("CREATE USER clerk IDENTIFIED BY '%s'", sandbox_password()));
    server_run(BILLING, "GRANT ALL ON billing.* TO clerk");
    if (!billing_is_mariadb())
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO clerk");
    bank_configure(bank, "", text("%s%s", clerk_section(ORDERS), clerk_section(BILLING)));
}

static int drop_clerk(void **state)
{
    int failed = stores_tear_down(state);
    EACH_SERVER (server)
        server_reset(server);
    server_run(ORDERS, "DROP OWNED BY clerk; DROP ROLE clerk");
    server_run(BILLING, "DROP USER clerk");
    return failed;
}

/* It tries again at once when the server refuses it, and so takes any connection that comes free. */
static void *wait_for_the_row(void *tm)
{
    troth_session *session;
    if (troth_session_open(tm, &session, NULL) != TROTH_OK)
        return NULL;
    while (troth_begin(session, NULL, NULL) == TROTH_OK) {
        bool ran = session_run(session, ORDERS, credit_sql(1));
        (void)troth_rollback(session, NULL);
        if (ran || rows_are_free(1))
            break;
    }
    troth_session_close(session);
    return NULL;
}

static void test_a_death_is_settled_while_waiters_have_every_connection(void **state)
{
    struct bank *bank = *state;
    pthread_t threads[THREAD_COUNT];
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    configure_as_clerk(bank);
    victim_stop(&victim);
    bank_open(bank);
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, wait_for_the_row, bank->tm), 0);
    assert_eventually(server_number(ORDERS, "SELECT count(*) FROM pg_stat_activity WHERE usename = 'clerk'"
                                            " AND wait_event_type = 'Lock'") >= MOST_CONNECTIONS / 2,
                      HEALING_MS);
    server_run(ORDERS, text("ALTER ROLE clerk CONNECTION LIMIT %d", MOST_CONNECTIONS / 2));

    victim_kill_stopped(&victim);

    int64_t killed_ms = test_now_ms();
    assert_eventually(prepared_count() == 0, HEALING_MS);
    assert_within("a death with no connection left", killed_ms, DEAD_MS);
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_moved(1, VICTIM_AMOUNT);
}

static void test_a_waiter_that_expires_loses_its_locks_while_logins_are_refused(void **state)
{
    enum { TIMEOUT_MS = 500 };
    struct bank *bank = *state;
    configure_as_clerk(bank);
    bank_open(bank);
    assert_transfer_works(bank, ACCOUNT_COUNT);
    server_run(BILLING, "ALTER USER clerk ACCOUNT LOCK");
    MYSQL *blocker = server_connect_billing();
    assert_true(my_run(blocker, "BEGIN") && my_run(blocker, credit_sql(2)));
    int64_t expiry_ms = test_now_ms() + TIMEOUT_MS;
    begin_transfer(bank, 1, TIMEOUT_MS);

    assert_false(session_run(bank->session, BILLING, credit_sql(2)));

    assert_eventually(rows_are_free(1), HEALING_MS);
    assert_within("an expiry with logins refused", expiry_ms, EXPIRED_MS);
    mysql_close(blocker);
    assert_commit(bank, TROTH_ROLLED_BACK);
}

static void test_servers_that_hang_delay_no_recovery_on_the_others(void **state)
{
    struct bank *bank = *state;
    const char *sections = "";
    relay_start(BILLING);
    for (int i = 0; i < 3; i++)
        sections = text("%s%s", sections, resource_section(text("hung%d", i), relay_url(BILLING)));
    bank_configure(bank, "",
                   text("%s%s%s", sections, resource_section("orders", server_url(ORDERS)),
                        resource_section("billing", server_url(BILLING))));
    bank_open(bank);
    bank_configure(bank, "", NULL);

    relay_set(BILLING, RELAY_BLACK_HOLE);
    assert_settles_a_death("a death as three servers hang", 1);
    assert_settles_a_death("another, while that pass waits", 2);

    int64_t closing_ms = test_now_ms();
    bank_close(bank);
    assert_within("closing", closing_ms, DEAD_MS);
}

static void test_servers_that_are_silent_delay_no_recovery_at_open(void **state)
{
    struct bank *bank = *state;
    int port;
    int listener = loopback_listen(&port);
    victim_kill(&(struct victim){.account = 1, .step = STEP_DECIDED});
    bank_configure(bank, "",
                   text("%s%s%s%s", resource_section("silent1", server_url_at(ORDERS, port, "orders")),
                        resource_section("silent2", server_url_at(BILLING, port, "billing")),
                        resource_section("orders", server_url(ORDERS)),
                        resource_section("billing", server_url(BILLING))));
    int64_t started_ms = test_now_ms();

    pid_t pid = child_fork();
    if (pid == 0)
        _exit(troth_open(NULL, &bank->tm, NULL) != TROTH_OK);

    assert_eventually(rows_are_free(1), HEALING_MS);
    assert_within("a restart with two silent servers", started_ms, DEAD_MS);
    child_kill(pid);
    close(listener);
    assert_moved(1, VICTIM_AMOUNT);
}

static void test_a_login_that_stalls_after_the_greeting_ends(void **state)
{
    struct bank *bank = *state;
    configure_through_relays(bank, "server_timeout = 1s");
    relay_set_at(BILLING, "troth", RELAY_BLACK_HOLE);
    int64_t started_ms = test_now_ms();

    assert_troth(bank, "recover", 1, "cannot connect");

    assert_int_equal(relay_mode(BILLING), RELAY_BLACK_HOLE);
    assert_within("a stalled login", started_ms, 1000);
}

static void test_a_probe_that_fails_does_not_show_that_a_process_is_gone(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    victim_stop(&victim);
    strcpy(bank->decisions, "other");
    relay_start(BILLING);
    bank_configure(bank, "", resource_section("billing", relay_url(BILLING)));
    relay_set_at(BILLING, "information_schema.processlist", RELAY_CUT);

    assert_int_not_equal(bank_troth(bank, "recover"), 0);

    victim_kill_stopped(&victim);
    assert_contains(bank->shell.output, "the connection was lost");
    assert_null(strstr(bank->shell.output, "does not know its process"));
}

static void *look_up(void *tm)
{
    troth_outcome outcome;
    (void)troth_lookup(tm, "7f3a09c2d41e88b5-192", &outcome, NULL);
    return NULL;
}

/* A trigger slows the dummy write with which recovery makes its reading durable. */
static void test_commits_do_not_queue_behind_a_reading_of_the_store(void **state)
{
    struct bank *bank = *state;
    pthread_t thread;
    bank_use_store(bank, "resource:orders");
    bank_configure(bank, "",
                   text("%s%s%s", resource_section("orders", server_url(ORDERS)),
                        resource_section("billing", server_url(BILLING)),
                        resource_section("second", server_url(BILLING))));
    bank_open(bank);
    server_run(ORDERS, "CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS"
                       " $$ BEGIN PERFORM pg_sleep(10); RETURN NEW; END $$;"
                       " CREATE TRIGGER dawdle BEFORE INSERT ON troth_entries FOR EACH ROW"
                       " WHEN (NEW.kind = 86) EXECUTE FUNCTION dawdle()");
    const char *const reading = " FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    assert_int_equal(pthread_create(&thread, NULL, look_up, bank->tm), 0);
    assert_eventually(server_number(ORDERS, text("SELECT count(*) %s", reading)) == 1, HEALING_MS);
    int64_t started_ms = test_now_ms();

    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, BILLING, credit_sql(1)));
    assert_true(my_run(troth_mysql(bank->session, "second"), credit_sql(2)));
    assert_commit(bank, TROTH_OK);

    assert_within("a commit beside a slow reading", started_ms, 0);
    server_run(ORDERS, "CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS"
                       " $$ BEGIN RETURN NEW; END $$");
    server_run(ORDERS, text("SELECT pg_cancel_backend(pid) %s", reading));
    assert_int_equal(pthread_join(thread, NULL), 0);
    server_run(ORDERS, "DROP FUNCTION dawdle CASCADE");
}

#define clerk_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, drop_clerk)

int main(void)
{
    const struct CMUnitTest tests[] = {
        clerk_test(test_a_death_is_settled_while_waiters_have_every_connection),
        clerk_test(test_a_waiter_that_expires_loses_its_locks_while_logins_are_refused),
        stores_test(test_servers_that_hang_delay_no_recovery_on_the_others),
        stores_test(test_servers_that_are_silent_delay_no_recovery_at_open),
        stores_test(test_a_login_that_stalls_after_the_greeting_ends),
        stores_test(test_a_probe_that_fails_does_not_show_that_a_process_is_gone),
        stores_test(test_commits_do_not_queue_behind_a_reading_of_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
