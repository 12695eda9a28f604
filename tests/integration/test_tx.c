/* The nine TX calls, on real servers. */
#include "tests/support/bank.h"

#include <pthread.h>
#include <tx.h>

#define assert_tx(call, expected) assert_result(call, expected, troth_tx_error())

static int close_and_tear_down(void **state)
{
    tx_set_transaction_control(TX_UNCHAINED);
    tx_rollback();
    tx_close();
    return bank_tear_down(state);
}

#define tx_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, close_and_tear_down)

/* Fetched once, as TX programs do. */
static PGconn *orders;
static MYSQL *billing;

static void open_and_keep_handles(void **state)
{
    (void)state;
    assert_tx(tx_open(), TX_OK);
    orders = troth_pq(troth_tx_session(), "orders");
    billing = troth_mysql(troth_tx_session(), "billing");
}

static void transfer(void)
{
    assert_true(pq_run(orders, "UPDATE accounts SET balance = balance - 10 WHERE id = 1"));
    assert_true(my_run(billing, "UPDATE accounts SET balance = balance + 10 WHERE id = 1"));
}

static void begin_transfer(void)
{
    assert_tx(tx_begin(), TX_OK);
    transfer();
}

static void test_commit_keeps_the_work_and_rollback_undoes_it(void **state)
{
    open_and_keep_handles(state);

    begin_transfer();
    assert_tx(tx_commit(), TX_OK);
    begin_transfer();
    assert_tx(tx_rollback(), TX_OK);

    assert_moved(1, 10);
    assert_tx(tx_close(), TX_OK);
    assert_null(troth_tx_session());
}

static void test_calls_out_of_order_are_protocol_errors(void **state)
{
    assert_tx(tx_begin(), TX_PROTOCOL_ERROR);
    assert_tx(tx_info(NULL), TX_PROTOCOL_ERROR);
    assert_tx(tx_set_transaction_timeout(1), TX_PROTOCOL_ERROR);
    open_and_keep_handles(state);
    assert_tx(tx_commit(), TX_PROTOCOL_ERROR);
    assert_tx(tx_rollback(), TX_PROTOCOL_ERROR);
    begin_transfer();
    assert_tx(tx_begin(), TX_PROTOCOL_ERROR);
    assert_tx(tx_close(), TX_PROTOCOL_ERROR);

    assert_tx(tx_commit(), TX_OK);
    assert_moved(1, 10);
}

static void test_info_reports_the_last_valid_settings_and_the_transaction(void **state)
{
    TXINFO info;
    open_and_keep_handles(state);
    assert_tx(tx_set_commit_return(TX_COMMIT_DECISION_LOGGED), TX_OK);
    assert_tx(tx_set_transaction_control(TX_CHAINED), TX_OK);
    assert_tx(tx_set_transaction_timeout(30), TX_OK);
    assert_tx(tx_set_commit_return(2), TX_EINVAL);
    assert_tx(tx_set_transaction_control(2), TX_EINVAL);
    assert_tx(tx_set_transaction_timeout(-1), TX_EINVAL);

    assert_int_equal(tx_info(&info), 0);
    assert_true(info.xid.formatID == -1);
    assert_tx(tx_begin(), TX_OK);
    assert_int_equal(tx_info(&info), 1);

    assert_true(info.xid.formatID != -1);
    assert_int_equal(info.when_return, TX_COMMIT_DECISION_LOGGED);
    assert_int_equal(info.transaction_control, TX_CHAINED);
    assert_int_equal(info.transaction_timeout, 30);
    assert_int_equal(info.transaction_state, TX_ACTIVE);
}

static void test_chained_mode_begins_the_next_transaction(void **state)
{
    open_and_keep_handles(state);
    assert_tx(tx_set_transaction_control(TX_CHAINED), TX_OK);
    begin_transfer();

    assert_tx(tx_commit(), TX_OK);
    transfer();
    assert_tx(tx_rollback(), TX_OK);

    assert_int_equal(tx_info(NULL), 1);
    assert_moved(1, 10);
}

static void commit_returning_early(void)
{
    assert_tx(tx_set_commit_return(TX_COMMIT_DECISION_LOGGED), TX_OK);
    begin_transfer();
    assert_tx(tx_commit(), TX_OK);
}

static void test_early_returning_commits_follow_one_another_and_close_finishes_the_last(void **state)
{
    open_and_keep_handles(state);

    for (int i = 0; i < 5; i++)
        commit_returning_early();
    assert_tx(tx_close(), TX_OK);

    assert_moved(1, 50);
    assert_int_equal(bank_troth(*state, "status"), 0);
}

static void test_an_early_returning_commit_finishes_while_the_application_is_idle(void **state)
{
    open_and_keep_handles(state);

    commit_returning_early();

    assert_eventually(prepared_count() == 0, 10000);
    assert_moved(1, 10);
    begin_transfer();
    assert_tx(tx_rollback(), TX_OK);
    assert_int_equal(bank_troth(*state, "status"), 0);
}

static void test_using_kept_handles_after_an_early_return_does_not_harm_the_commit(void **state)
{
    open_and_keep_handles(state);
    commit_returning_early();

    assert_false(pq_run(orders, "SELECT 1"));
    assert_false(my_run(billing, "SELECT 1"));
    assert_tx(tx_set_commit_return(TX_COMMIT_COMPLETED), TX_OK);
    begin_transfer();
    assert_tx(tx_commit(), TX_OK);
    assert_tx(tx_close(), TX_OK);

    assert_moved(1, 20);
    assert_int_equal(bank_troth(*state, "status"), 0);
}

static void test_begin_inside_a_local_transaction_is_outside_and_leaves_it_open(void **state)
{
    open_and_keep_handles(state);
    EACH_SERVER (server) {
        assert_true(session_run(troth_tx_session(), server, "BEGIN"));
        assert_true(session_run(troth_tx_session(), server, "UPDATE accounts SET balance = 7 WHERE id = 2"));

        assert_tx(tx_begin(), TX_OUTSIDE);

        assert_string_equal(troth_tx_error()->resource, server_name(server));
        assert_true(server == ORDERS ? pq_run(orders, "COMMIT") : my_run(billing, "COMMIT"));
        assert_int_equal(bank_balance(server, 2), 7);
    }
    assert_tx(tx_begin(), TX_OK);
}

static void test_a_timeout_frees_the_locks_and_the_kept_handles_work_again(void **state)
{
    TXINFO info;
    open_and_keep_handles(state);
    assert_tx(tx_set_transaction_timeout(1), TX_OK);
    begin_transfer();

    server_run(ORDERS, "SELECT * FROM accounts FOR UPDATE");
    server_run(BILLING, "SELECT * FROM accounts FOR UPDATE");

    assert_int_equal(tx_info(&info), 1);
    assert_int_equal(info.transaction_state, TX_TIMEOUT_ROLLBACK_ONLY);
    assert_tx(tx_commit(), TX_ROLLBACK);
    assert_contains(troth_tx_error()->message, "timeout");
    assert_tx(tx_set_transaction_timeout(0), TX_OK);
    begin_transfer();
    assert_tx(tx_commit(), TX_OK);
    assert_moved(1, 10);
}

enum { THREAD_COUNT = 8, ROUNDS = 10 };

static void *transfer_on_own_thread(void *unused)
{
    tx_open();
    for (int i = 0; i < ROUNDS && tx_begin() == TX_OK; i++) {
        (void)session_transfer(troth_tx_session(), 2, 1);
        tx_commit();
    }
    tx_close();
    return unused;
}

static void test_each_thread_has_a_transaction_of_its_own(void **state)
{
    pthread_t threads[THREAD_COUNT];
    open_and_keep_handles(state);
    begin_transfer();

    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, transfer_on_own_thread, NULL), 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    assert_tx(tx_rollback(), TX_OK);

    assert_moved(1, 0);
    assert_moved(2, THREAD_COUNT * ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        tx_test(test_commit_keeps_the_work_and_rollback_undoes_it),
        tx_test(test_calls_out_of_order_are_protocol_errors),
        tx_test(test_info_reports_the_last_valid_settings_and_the_transaction),
        tx_test(test_chained_mode_begins_the_next_transaction),
        tx_test(test_early_returning_commits_follow_one_another_and_close_finishes_the_last),
        tx_test(test_an_early_returning_commit_finishes_while_the_application_is_idle),
        tx_test(test_using_kept_handles_after_an_early_return_does_not_harm_the_commit),
        tx_test(test_begin_inside_a_local_transaction_is_outside_and_leaves_it_open),
        tx_test(test_a_timeout_frees_the_locks_and_the_kept_handles_work_again),
        tx_test(test_each_thread_has_a_transaction_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
