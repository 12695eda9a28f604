/* The manager's pool: its cap, its wait, its idle expiry, and what one borrower leaves for the next. */
#include "tests/support/bank.h"

#include <pthread.h>
#include <stdatomic.h>

enum { THREAD_COUNT = 1000, THREAD_STACK_SIZE = 512 * 1024, PATIENCE_MS = 60000 };

static atomic_int connect_counts[BILLING + 1];
static atomic_int failure_count;
static troth_tm *shared_tm;

static bool count_connection(void *context, const char *resource, void *handle)
{
    (void)context, (void)handle;
    connect_counts[strcmp(resource, "orders") == 0 ? ORDERS : BILLING]++;
    return true;
}

static struct bank *open_pool(void **state, const char *troth_lines)
{
    struct bank *bank = *state;
    troth_config *config;
    bank_configure(bank, troth_lines, NULL);
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    troth_config_on_connect(config, count_connection, NULL);
    assert_ok(troth_open_config(config, &bank->tm, &bank->err));
    troth_config_free(config);
    shared_tm = bank->tm;
    connect_counts[ORDERS] = connect_counts[BILLING] = failure_count = 0;
    return bank;
}

static troth_session *borrow(struct bank *bank)
{
    troth_session *session;
    assert_ok(troth_session_borrow(bank->tm, 0, &session, &bank->err));
    return session;
}

static bool move_one(troth_session *session, void *account)
{
    return session_transfer(session, *(int *)account, 1);
}

static void *borrow_and_transfer(void *account)
{
    troth_session *session;
    failure_count += troth_session_borrow(shared_tm, PATIENCE_MS, &session, NULL) != TROTH_OK ||
                     troth_run(session, NULL, move_one, account, NULL) != TROTH_OK;
    troth_session_close(session);
    return NULL;
}

static void test_a_thousand_threads_share_twenty_connections(void **state)
{
    static pthread_t threads[THREAD_COUNT];
    static int accounts[THREAD_COUNT];
    pthread_attr_t small;
    open_pool(state, "");
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, THREAD_STACK_SIZE);

    for (int i = 0; i < THREAD_COUNT; i++) {
        accounts[i] = 1 + i % ACCOUNT_COUNT;
        assert_int_equal(pthread_create(&threads[i], &small, borrow_and_transfer, &accounts[i]), 0);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);

    pthread_attr_destroy(&small);
    assert_int_equal(failure_count, 0);
    EACH_SERVER (server)
        assert_in_range(connect_counts[server], 2, 20);
    assert_int_equal(server_number(BILLING, "SELECT sum(balance) FROM accounts"),
                     ACCOUNT_COUNT * OPENING_BALANCE + THREAD_COUNT);
    assert_moved(1, THREAD_COUNT / ACCOUNT_COUNT);
}

static void test_the_wait_for_a_session_is_bounded(void **state)
{
    struct bank *bank = open_pool(state, "pool_size = 1\n");
    troth_session *only = borrow(bank);
    troth_session *second;
    int64_t since_ms = test_now_ms();

    assert_result(troth_session_borrow(bank->tm, 100, &second, &bank->err), TROTH_EFULL, &bank->err);

    assert_in_range(test_now_ms() - since_ms, 99, 2000);
    assert_null(second);
    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
    assert_contains(bank->err.message, "pool_size");
    troth_session_close(only);
    troth_session_close(only); /* That must not put it in the pool twice. */
    assert_ptr_equal(borrow(bank), only);
    assert_result(troth_session_borrow(bank->tm, 0, &second, &bank->err), TROTH_EFULL, &bank->err);
    assert_result(troth_session_borrow(bank->tm, -1, &second, &bank->err), TROTH_EUSAGE, &bank->err);
}

static void test_idle_connections_are_closed_and_come_back_when_needed(void **state)
{
    struct bank *bank = open_pool(state, "pool_size = 1\npool_idle_timeout = 100ms\n");
    troth_session *session = borrow(bank);
    int backend = PQbackendPID(troth_pq(session, "orders"));
    unsigned long thread = mysql_thread_id(troth_mysql(session, "billing"));
    int account = 1;

    troth_session_close(session);

    assert_eventually(
        server_number(ORDERS, text("SELECT count(*) FROM pg_stat_activity WHERE pid = %d", backend)) == 0,
        5000);
    assert_eventually(
        server_number(
            BILLING, text("SELECT count(*) FROM information_schema.processlist WHERE id = %lu", thread)) == 0,
        5000);
    borrow_and_transfer(&account);
    EACH_SERVER (server)
        assert_int_equal(connect_counts[server], 2);
    assert_moved(1, 1);
}

static void test_an_open_transaction_is_rolled_back_and_its_connections_are_kept(void **state)
{
    struct bank *bank = open_pool(state, "pool_size = 1\n");
    troth_session *session = borrow(bank);
    int account = 1;
    assert_ok(troth_begin(session, NULL, &bank->err));
    assert_true(session_transfer(session, 1, 10));

    troth_session_close(session);

    assert_true(is_unlocked(ORDERS, 1) && is_unlocked(BILLING, 1));
    session = borrow(bank);
    assert_false(troth_in_transaction(session));
    assert_string_equal(troth_id(session), "");
    assert_ok(troth_run(session, NULL, move_one, &account, &bank->err));
    EACH_SERVER (server)
        assert_int_equal(connect_counts[server], 1);
    assert_moved(1, 1);
}

static void test_a_local_transaction_does_not_reach_the_next_borrower(void **state)
{
    struct bank *bank = open_pool(state, "pool_size = 1\n");
    EACH_SERVER (server) {
        troth_session *session = borrow(bank);
        assert_true(session_run(session, server, "BEGIN"));
        assert_true(session_run(session, server, "UPDATE accounts SET balance = 0 WHERE id = 1"));
        troth_session_close(session);

        session = borrow(bank);
        assert_true(session_run(session, server, "UPDATE accounts SET balance = balance + 7 WHERE id = 1"));
        troth_session_close(session);

        assert_int_equal(bank_balance(server, 1), OPENING_BALANCE + 7);
    }
}

static void test_a_setting_from_a_batch_does_not_reach_the_next_borrower(void **state)
{
    struct bank *bank = open_pool(state, "pool_size = 1\n");
    troth_session *session = borrow(bank);
    troth_batch *batch;
    int account = 1;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "orders", "SET search_path = nowhere", TROTH_ANY_ROWS);
    assert_ok(troth_batch_commit(session, batch, NULL, &bank->err));
    troth_batch_free(batch);
    troth_session_close(session);

    borrow_and_transfer(&account);

    assert_moved(1, 1);
}

static void test_a_pool_size_that_is_not_a_count_is_refused(void **state)
{
    static const char *const sizes[] = {"0", "-1", "ten", "20x", "", "99999999999999999999"};
    struct bank *bank = *state;
    troth_config *config;
    assert_ok(troth_config_new(&config, &bank->err));
    for (size_t i = 0; i < sizeof sizes / sizeof sizes[0]; i++)
        assert_result(troth_config_set(config, "troth", "pool_size", sizes[i], &bank->err), TROTH_ECONFIG,
                      &bank->err);
    troth_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_thousand_threads_share_twenty_connections),
        bank_test(test_the_wait_for_a_session_is_bounded),
        bank_test(test_idle_connections_are_closed_and_come_back_when_needed),
        bank_test(test_an_open_transaction_is_rolled_back_and_its_connections_are_kept),
        bank_test(test_a_local_transaction_does_not_reach_the_next_borrower),
        bank_test(test_a_setting_from_a_batch_does_not_reach_the_next_borrower),
        bank_test(test_a_pool_size_that_is_not_a_count_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
