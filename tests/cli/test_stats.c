/* The library's counters, as an application reads them. */
#include "tests/support/bank.h"

#include <pthread.h>
#include <tx.h>

enum { THREAD_COUNT = 4, TRANSFERS_EACH = 10 };

static troth_counters counters_of(const troth_tm *tm)
{
    troth_counters counters;
    memset(&counters, 0xff, sizeof counters);
    troth_stats(tm, &counters);
    assert_int_equal(counters.begun,
                     counters.committed + counters.rolled_back + counters.in_doubt + counters.mixed);
    assert_int_equal(counters.commit_latency[TROTH_LATENCY_BUCKETS - 1].count, counters.committed);
    assert_int_equal(counters.reserved[0], 0);
    return counters;
}

static void run_at_commit(struct bank *bank, const char *statements)
{
    assert_true(session_run(
        bank->session, ORDERS,
        text("CREATE TEMP TABLE t (n int); CREATE FUNCTION pg_temp.f() RETURNS trigger AS 'BEGIN %s; RETURN "
             "NULL; END' LANGUAGE plpgsql; CREATE CONSTRAINT TRIGGER c AFTER INSERT ON t INITIALLY DEFERRED "
             "FOR EACH ROW EXECUTE FUNCTION pg_temp.f(); INSERT INTO t VALUES (1)",
             statements)));
}

static void test_each_way_to_end_has_its_counter(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_transfer_works(bank, 1);
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, ORDERS, "SELECT 1"));
    assert_commit(bank, TROTH_OK);
    bank_begin(bank, NULL);
    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);
    bank_begin(bank, &(troth_options){.timeout_ms = 1});
    test_sleep_ms(5);
    assert_commit(bank, TROTH_ROLLED_BACK);
    bank_begin(bank, NULL);
    (void)session_run(bank->session, ORDERS, "COMMIT");
    (void)session_run(bank->session, BILLING, "SELECT 1");
    assert_commit(bank, TROTH_MIXED);

    troth_counters counters = counters_of(bank->tm);
    assert_int_equal(counters.begun, 5);
    assert_int_equal(counters.committed, 2);
    assert_int_equal(counters.one_phase, 1);
    assert_int_equal(counters.expired, 1);
    assert_int_equal(counters.mixed, 1);
    assert_int_equal(counters.rolled_back, 2);
}

static void test_a_lost_one_phase_commit_is_in_doubt_and_not_rolled_back(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, NULL);
    run_at_commit(bank, "PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(9)");
    assert_commit(bank, TROTH_IN_DOUBT);

    assert_int_equal(counters_of(bank->tm).in_doubt, 1);
}

static void test_a_slow_commit_lands_in_a_slow_bucket(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, NULL);
    run_at_commit(bank, "PERFORM pg_sleep(0.06)");
    int64_t since_ms = test_now_ms();
    assert_commit(bank, TROTH_OK);

    troth_counters counters = counters_of(bank->tm);
    assert_in_range(counters.commit_latency_sum_us, 60000, (test_now_ms() - since_ms + 1) * 1000);
    for (size_t i = 0; i < TROTH_LATENCY_BUCKETS; i++)
        assert_int_equal(counters.commit_latency[i].count,
                         counters.commit_latency_sum_us <= counters.commit_latency[i].at_most_us);
}

struct teller {
    pthread_t thread;
    troth_tm *tm;
    int account;
};

static void *run_batches(void *argument)
{
    const struct teller *teller = argument;
    troth_session *session;
    troth_batch *batch;
    if (troth_batch_new(&batch, NULL) != TROTH_OK)
        return NULL;
    batch_add_transfer(batch, teller->account, 1);
    if (troth_session_open(teller->tm, &session, NULL) == TROTH_OK) {
        for (int i = 0; i < TRANSFERS_EACH; i++)
            (void)troth_batch_commit(session, batch, NULL, NULL);
        troth_session_close(session);
    }
    troth_batch_free(batch);
    return NULL;
}

static void test_batches_from_several_threads_all_count(void **state)
{
    struct bank *bank = *state;
    struct teller tellers[THREAD_COUNT];
    bank_open(bank);
    for (int i = 0; i < THREAD_COUNT; i++) {
        tellers[i] = (struct teller){.tm = bank->tm, .account = i + 1};
        assert_int_equal(pthread_create(&tellers[i].thread, NULL, run_batches, &tellers[i]), 0);
    }
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(tellers[i].thread, NULL);

    assert_int_equal(counters_of(bank->tm).committed, THREAD_COUNT * TRANSFERS_EACH);
}

static void test_a_tx_program_sees_a_commit_counted_once_even_if_it_returns_early(void **state)
{
    (void)state;
    assert_int_equal(tx_open(), TX_OK);
    assert_int_equal(tx_set_commit_return(TX_COMMIT_DECISION_LOGGED), TX_OK);
    assert_int_equal(tx_begin(), TX_OK);
    assert_true(session_transfer(troth_tx_session(), 1, 10));
    assert_int_equal(tx_commit(), TX_OK);
    assert_int_equal(counters_of(troth_session_tm(troth_tx_session())).committed, 1);
    assert_int_equal(tx_begin(), TX_OK);
    assert_int_equal(tx_rollback(), TX_OK);

    troth_counters counters = counters_of(troth_session_tm(troth_tx_session()));
    assert_int_equal(counters.committed, 1);
    assert_int_equal(counters.rolled_back, 1);
    assert_int_equal(tx_close(), TX_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_each_way_to_end_has_its_counter),
        bank_test(test_a_lost_one_phase_commit_is_in_doubt_and_not_rolled_back),
        bank_test(test_a_slow_commit_lands_in_a_slow_bucket),
        bank_test(test_batches_from_several_threads_all_count),
        bank_test(test_a_tx_program_sees_a_commit_counted_once_even_if_it_returns_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
