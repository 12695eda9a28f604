/* Batches that are run again and again: across reconnects and changes of schema, and against each other. */
#include "tests/support/bank.h"

#include <pthread.h>
#include <stdlib.h>

static void run_times(struct bank *bank, troth_batch *batch, int times)
{
    for (int i = 0; i < times; i++)
        assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_OK, &bank->err);
}

static troth_batch *warm_transfer(struct bank *bank)
{
    troth_batch *batch;
    bank_open(bank);
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    batch_add_transfer(batch, 1, 1);
    run_times(bank, batch, 3);
    return batch;
}

static void test_a_reused_statement_is_prepared_once(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    run_times(bank, batch, 10);

    troth_batch_clear(batch);
    troth_batch_add(batch, "orders", "SELECT generic_plans + custom_plans FROM pg_prepared_statements", 1);
    troth_batch_add(batch, "billing", "SHOW SESSION STATUS LIKE 'Com_prepare_sql'", 1);
    run_times(bank, batch, 1);

    assert_string_equal(troth_batch_value(batch, 0, 0, 0, NULL), "12");
    assert_string_equal(troth_batch_value(batch, 1, 0, 1, NULL), "1");
    troth_batch_free(batch);
}

static void test_a_batch_survives_reconnects_and_wiped_sessions(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);

    server_reset(ORDERS);
    server_reset(BILLING);
    run_times(bank, batch, 3);
    assert_true(session_run(bank->session, ORDERS, "DISCARD ALL"));
    assert_int_equal(mysql_reset_connection(troth_mysql(bank->session, "billing")), 0);
    run_times(bank, batch, 3);
    assert_true(session_run(bank->session, ORDERS, "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$"));
    run_times(bank, batch, 3);

    assert_moved(1, 12);
    troth_batch_free(batch);
}

static void test_a_batch_survives_a_change_of_schema(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    troth_batch_int(batch,
                    troth_batch_add(batch, "orders", "SELECT * FROM accounts WHERE id = $1", TROTH_ANY_ROWS),
                    1, 1);
    troth_batch_int(batch, troth_batch_add(batch, "billing", "SELECT * FROM accounts WHERE id = ?", 1), 1, 1);
    run_times(bank, batch, 3);

    for (size_t columns = 3; columns <= 4; columns++) {
        server_run(ORDERS, text("ALTER TABLE accounts ADD COLUMN extra%zu int", columns));
        server_run(BILLING, text("ALTER TABLE accounts ADD COLUMN extra%zu int", columns));
        if (columns == 4)
            bank_begin(bank, NULL);
        run_times(bank, batch, 1);
        assert_int_equal(troth_batch_columns(batch, 2), columns);
        assert_int_equal(troth_batch_columns(batch, 3), columns);
    }
    server_run(ORDERS, "ALTER TABLE accounts ALTER id TYPE bigint");
    troth_batch_int(batch, 2, 1, INT64_MAX);
    run_times(bank, batch, 1);

    assert_moved(1, 9);
    troth_batch_free(batch);
}

static void test_more_statements_than_the_cache_holds_do_not_pile_up_on_the_servers(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    troth_batch_clear(batch);
    for (int i = 0; i < 1000; i++) {
        troth_batch_int(batch, troth_batch_add(batch, "orders", text("SELECT $1::int + %d", i / 2), 1), 1, i);
        troth_batch_int(batch, troth_batch_add(batch, "billing", text("SELECT ? + %d", i / 2), 1), 1, i);
    }
    size_t count = troth_batch_add(batch, "orders", "SELECT count(*) <= 64 FROM pg_prepared_statements", 1);
    troth_batch_add(batch, "billing", "SHOW GLOBAL STATUS LIKE 'Prepared_stmt_count'", 1);

    run_times(bank, batch, 2);

    for (size_t i = 0; i < 2000; i++)
        assert_string_equal(troth_batch_value(batch, i, 0, 0, NULL), text("%zu", i / 2 + i / 4));
    assert_string_equal(troth_batch_value(batch, count, 0, 0, NULL), "t");
    assert_in_range(strtol(troth_batch_value(batch, count + 1, 0, 1, NULL), NULL, 10), 1, 64);
    troth_batch_free(batch);
}

static void test_no_value_is_changed_by_the_types_of_an_earlier_schema(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    server_run(ORDERS, "ALTER TABLE accounts ADD at date, ADD amount real");
    size_t timed =
        troth_batch_add(batch, "orders", "UPDATE accounts SET at = $1 WHERE id = 9 RETURNING at::text", 1);
    size_t counted = troth_batch_add(
        batch, "orders", "UPDATE accounts SET amount = $1 WHERE id = 9 RETURNING amount::text", 1);
    troth_batch_text(batch, timed, 1, "2027-01-01 12:34:56");
    troth_batch_int(batch, counted, 1, 123456789);
    run_times(bank, batch, 3);

    server_run(ORDERS, "ALTER TABLE accounts ALTER at TYPE timestamp, ALTER amount TYPE numeric");
    run_times(bank, batch, 1);

    assert_string_equal(troth_batch_value(batch, timed, 0, 0, NULL), "2027-01-01 12:34:56");
    assert_string_equal(troth_batch_value(batch, counted, 0, 0, NULL), "123456789");
    troth_batch_free(batch);
}

static void test_a_batch_follows_the_session_to_another_database_and_language(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    server_run(BILLING, "DROP DATABASE IF EXISTS moved");
    server_run(BILLING, "CREATE DATABASE moved");
    server_run(BILLING, "CREATE TABLE moved.accounts AS SELECT * FROM accounts");
    assert_true(session_run(bank->session, BILLING, "USE moved"));
    assert_true(session_run(bank->session, BILLING, "SET lc_messages = 'de_DE'"));
    troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance WHERE id = 2", 1);

    run_times(bank, batch, 1);

    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + 3);
    assert_int_equal(server_number(BILLING, "SELECT balance FROM moved.accounts WHERE id = 1"),
                     OPENING_BALANCE + 4);
    troth_batch_free(batch);
}

static void test_a_bad_value_is_not_worth_retrying(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    for (int i = 0; i < 3; i++)
        troth_batch_text(batch, troth_batch_add(batch, "orders", "SELECT $1::int", 1), 1,
                         i < 2 ? "1" : "abc");
    bank_begin(bank, NULL);

    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK, &bank->err);

    assert_int_equal(bank->err.retry, TROTH_RETRY_NEVER);
    troth_batch_free(batch);
}

static void test_a_long_batch_of_quick_statements_ends_at_its_timeout(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    for (int i = 0; i < 20000; i++)
        troth_batch_add(batch, "billing", i % 128 == 0 ? "SELECT SLEEP(0.02)" : "SELECT 1", 1);

    assert_result(troth_batch_commit(bank->session, batch, &(troth_options){.timeout_ms = 500}, &bank->err),
                  TROTH_ROLLED_BACK, &bank->err);

    assert_contains(bank->err.message, "timeout");
    troth_batch_free(batch);
}

enum { CONTENDERS = 8, ROUNDS = 25 };

static void *contend(void *tm)
{
    troth_session *session = NULL;
    troth_batch *batch = NULL;
    bool all_committed =
        troth_session_open(tm, &session, NULL) == TROTH_OK && troth_batch_new(&batch, NULL) == TROTH_OK;
    batch_add_transfer(batch, 1, 1);
    for (int i = 0; all_committed && i < ROUNDS; i++)
        all_committed = troth_batch_commit(session, batch, NULL, NULL) == TROTH_OK;
    troth_batch_free(batch);
    troth_session_close(session);
    return all_committed ? tm : NULL;
}

static void test_batches_on_one_hot_row_all_commit_without_waiting_for_a_timeout(void **state)
{
    struct bank *bank = *state;
    pthread_t threads[CONTENDERS];
    bank_open(bank);

    for (int i = 0; i < CONTENDERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, contend, bank->tm), 0);
    int succeeded = 0;
    for (int i = 0; i < CONTENDERS; i++) {
        void *result;
        pthread_join(threads[i], &result);
        succeeded += result != NULL;
    }

    assert_int_equal(succeeded, CONTENDERS);
    assert_eventually(prepared_count() == 0, 10000);
    assert_moved(1, CONTENDERS * ROUNDS);
}

static void test_a_slow_batch_takes_effect_once(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    troth_batch_add(batch, "orders", "SELECT pg_sleep(0.9)", 1);

    run_times(bank, batch, 1);

    assert_moved(1, 4);
    troth_batch_free(batch);
}

static void test_a_batch_that_waits_for_a_lock_ends_at_its_timeout(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch = warm_transfer(bank);
    troth_session *holder;
    assert_int_equal(troth_session_open(bank->tm, &holder, NULL), TROTH_OK);
    assert_int_equal(troth_begin(holder, NULL, NULL), TROTH_OK);
    assert_true(session_run(holder, BILLING, "UPDATE accounts SET balance = 0 WHERE id = 1"));

    assert_result(troth_batch_commit(bank->session, batch, &(troth_options){.timeout_ms = 300}, &bank->err),
                  TROTH_ROLLED_BACK, &bank->err);

    assert_contains(bank->err.message, "timeout");
    troth_session_close(holder);
    run_times(bank, batch, 1);
    assert_moved(1, 4);
    troth_batch_free(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_reused_statement_is_prepared_once),
        bank_test(test_a_batch_survives_reconnects_and_wiped_sessions),
        bank_test(test_a_batch_survives_a_change_of_schema),
        bank_test(test_more_statements_than_the_cache_holds_do_not_pile_up_on_the_servers),
        bank_test(test_batches_on_one_hot_row_all_commit_without_waiting_for_a_timeout),
        bank_test(test_no_value_is_changed_by_the_types_of_an_earlier_schema),
        bank_test(test_a_batch_follows_the_session_to_another_database_and_language),
        bank_test(test_a_bad_value_is_not_worth_retrying),
        bank_test(test_a_long_batch_of_quick_statements_ends_at_its_timeout),
        bank_test(test_a_slow_batch_takes_effect_once),
        bank_test(test_a_batch_that_waits_for_a_lock_ends_at_its_timeout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
