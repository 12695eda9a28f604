/* A transaction that runs past its deadline loses its locks, whatever the application is doing. */
#include "tests/faults/faults.h"

#include <pthread.h>

enum { TIMEOUT_MS = 600, PROMISED_MS = 1000 };

static void assert_freed_in_time(enum server server, int account, int64_t begun_ms)
{
    assert_eventually(is_unlocked(server, account),
                      begun_ms + TIMEOUT_MS + PROMISED_MS + SLACK_MS - test_now_ms());
}

/* Connecting first keeps that time out of the short transactions. */
static void open_and_connect(struct bank *bank)
{
    bank_open(bank);
    assert_transfer_works(bank, ACCOUNT_COUNT);
}

static troth_session *open_rival(struct bank *bank)
{
    troth_session *rival;
    assert_result(troth_session_open(bank->tm, &rival, &bank->err), TROTH_OK, &bank->err);
    EACH_SERVER (server)
        assert_true(session_run(rival, server, "SELECT 1"));
    return rival;
}

struct waiter {
    troth_session *session;
    enum server server;
    int account;
    pthread_t thread;
    troth_result result;
};

static void *credit_and_commit(void *argument)
{
    struct waiter *waiter = argument;
    (void)session_run(waiter->session, waiter->server, credit_sql(waiter->account));
    waiter->result = troth_commit(waiter->session, NULL);
    return NULL;
}

static void start_waiting(struct waiter *waiter)
{
    assert_int_equal(pthread_create(&waiter->thread, NULL, credit_and_commit, waiter), 0);
}

static troth_result finish_waiting(struct waiter *waiter)
{
    assert_int_equal(pthread_join(waiter->thread, NULL), 0);
    return waiter->result;
}

static void test_a_sleeping_application_loses_its_locks_and_cannot_autocommit(void **state)
{
    struct bank *bank = *state;
    open_and_connect(bank);
    int64_t begun_ms = test_now_ms();
    begin_transfer(bank, 1, TIMEOUT_MS);
    PGconn *orders = troth_pq(bank->session, "orders");
    MYSQL *billing = troth_mysql(bank->session, "billing");
    assert_false(is_unlocked(ORDERS, 1));

    EACH_SERVER (server)
        assert_freed_in_time(server, 1, begun_ms);

    for (int attempt = 0; attempt < 2; attempt++) { /* A client that reconnects does so after a failure. */
        assert_false(pq_run(orders, credit_sql(1)));
        assert_false(my_run(billing, credit_sql(1)));
        EACH_SERVER (server)
            assert_false(session_run(bank->session, server, credit_sql(1)));
    }
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "timeout");
    assert_transfer_works(bank, 1);
}

static void test_a_resource_first_used_after_the_deadline_cannot_autocommit(void **state)
{
    struct bank *bank = *state;
    open_and_connect(bank);
    bank_begin(bank, &(troth_options){.timeout_ms = 1});
    test_sleep_ms(10);

    EACH_SERVER (server)
        assert_false(session_run(bank->session, server, credit_sql(1)));

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_transfer_works(bank, 1);
}

static void test_an_application_that_waits_for_a_lock_loses_its_own(void **state)
{
    struct bank *bank = *state;
    open_and_connect(bank);
    troth_session *rival = open_rival(bank);
    assert_int_equal(troth_begin(rival, NULL, NULL), TROTH_OK);
    assert_true(session_transfer(rival, 9, 1));
    EACH_SERVER (blocked) {
        static struct waiter waiter;
        int account = 1 + (int)blocked;
        int64_t begun_ms = test_now_ms();
        begin_transfer(bank, account, TIMEOUT_MS);

        waiter = (struct waiter){.session = bank->session, .server = blocked, .account = 9};
        start_waiting(&waiter);

        EACH_SERVER (server)
            assert_freed_in_time(server, account, begun_ms);
        assert_int_equal(finish_waiting(&waiter), TROTH_ROLLED_BACK);
        assert_transfer_works(bank, account);
    }
}

static void test_a_deadlock_across_the_two_databases_ends_by_itself(void **state)
{
    struct bank *bank = *state;
    open_and_connect(bank);
    struct waiter hasty = {.session = bank->session, .server = BILLING, .account = 1};
    struct waiter patient = {.session = open_rival(bank), .server = ORDERS, .account = 1};
    assert_int_equal(troth_begin(patient.session, &(troth_options){.timeout_ms = HEALING_MS}, NULL),
                     TROTH_OK);
    assert_true(session_run(patient.session, BILLING, credit_sql(1)));
    bank_begin(bank, &(troth_options){.timeout_ms = TIMEOUT_MS});
    assert_true(session_run(hasty.session, ORDERS, credit_sql(1)));

    start_waiting(&hasty);
    start_waiting(&patient);

    assert_int_equal(finish_waiting(&patient), TROTH_OK);
    assert_int_equal(finish_waiting(&hasty), TROTH_ROLLED_BACK);
    EACH_SERVER (server)
        assert_int_equal(bank_balance(server, 1), OPENING_BALANCE + 10);
}

static void test_a_black_holed_server_does_not_delay_a_deadline_on_the_other(void **state)
{
    struct bank *bank = *state;
    configure_through_relays(bank, "");
    open_and_connect(bank);
    EACH_SERVER (silent) {
        int account = 1 + (int)silent;
        int64_t begun_ms = test_now_ms();
        begin_transfer(bank, account, TIMEOUT_MS);

        relay_set(silent, RELAY_BLACK_HOLE);

        assert_freed_in_time(other_server(silent), account, begun_ms);
        assert_commit(bank, TROTH_ROLLED_BACK);
        relay_set(silent, RELAY_PASS);
        assert_transfer_works(bank, account);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fault_test(test_a_sleeping_application_loses_its_locks_and_cannot_autocommit),
        fault_test(test_a_resource_first_used_after_the_deadline_cannot_autocommit),
        fault_test(test_an_application_that_waits_for_a_lock_loses_its_own),
        fault_test(test_a_deadlock_across_the_two_databases_ends_by_itself),
        fault_test(test_a_black_holed_server_does_not_delay_a_deadline_on_the_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
