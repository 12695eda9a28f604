/* What the application does wrong inside a transaction is never reported as success. */
#include "tests/support/bank.h"

static struct bank *begin_transfer(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 10));
    return bank;
}

static void assert_refused(struct bank *bank, const char *resource, const char *cause)
{
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, resource);
    assert_contains(bank->err.message, cause);
    assert_moved(1, 0);
    assert_transfer_works(bank, 1);
    assert_int_equal(bank_troth(bank, "status"), 0);
}

static void test_an_ignored_error_on_postgresql_rolls_both_back(void **state)
{
    struct bank *bank = begin_transfer(state);

    assert_false(session_run(bank->session, ORDERS, "SELECT 1 / 0"));

    assert_refused(bank, "orders", "division by zero");
}

static void add_deferred_constraint(void)
{
    server_run(ORDERS, "ALTER TABLE accounts ADD tag int UNIQUE DEFERRABLE INITIALLY DEFERRED");
}

#define BREAK_CONSTRAINT "UPDATE accounts SET tag = 1"

static void test_a_deferred_constraint_failing_at_prepare_is_a_plain_rollback(void **state)
{
    add_deferred_constraint();
    struct bank *bank = begin_transfer(state);

    assert_true(session_run(bank->session, ORDERS, BREAK_CONSTRAINT));

    assert_refused(bank, "orders", "accounts_tag_key");
}

static void test_an_unread_result_on_postgresql_rolls_both_back(void **state)
{
    struct bank *bank = begin_transfer(state);

    assert_true(PQsendQuery(troth_pq(bank->session, "orders"), "SELECT * FROM accounts"));

    assert_refused(bank, "orders", "unread");
}

static void test_an_unread_result_on_mysql_rolls_both_back(void **state)
{
    struct bank *bank = begin_transfer(state);

    assert_int_equal(mysql_query(troth_mysql(bank->session, "billing"), "SELECT * FROM accounts"), 0);

    assert_refused(bank, "billing", "unread");
}

static void test_an_open_copy_rolls_both_back(void **state)
{
    struct bank *bank = begin_transfer(state);

    PQclear(PQexec(troth_pq(bank->session, "orders"), "COPY accounts FROM STDIN"));

    assert_refused(bank, "orders", "unread");
}

static void test_an_unknown_name_gives_a_dead_handle_and_a_rollback(void **state)
{
    struct bank *bank = begin_transfer(state);

    assert_false(my_run(troth_mysql(bank->session, "stock"), "SELECT 1"));
    assert_false(pq_run(troth_pq(bank->session, "stock"), "SELECT 1"));

    assert_refused(bank, "stock", "has no [resource");
}

static void test_the_wrong_driver_gives_a_dead_handle_and_a_rollback(void **state)
{
    struct bank *bank = begin_transfer(state);

    assert_false(my_run(troth_mysql(bank->session, "orders"), "SELECT 1"));
    assert_false(pq_run(troth_pq(bank->session, "billing"), "SELECT 1"));

    assert_refused(bank, "orders", "asked for");
}

/* Each script is a list of strings for PostgreSQL, sent one by one in the middle of a transfer. */
enum { SCRIPT_SIZE = 5 };
#define LATER_WRITE "UPDATE accounts SET balance = 0 WHERE id = 100"

static troth_result commit_after(struct bank *bank, int account, const char *const script[SCRIPT_SIZE])
{
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, account, 10));
    for (size_t i = 0; i < SCRIPT_SIZE && script[i] != NULL; i++)
        (void)session_run(bank->session, ORDERS, script[i]);
    return troth_commit(bank->session, &bank->err);
}

static void test_a_stray_ending_on_postgresql_is_never_success_nor_a_false_rollback(void **state)
{
    static const char *const scripts[][SCRIPT_SIZE] = {
        {"COMMIT"},
        {"COMMIT", LATER_WRITE},
        {"COMMIT AND CHAIN"},
        {"COMMIT AND CHAIN", LATER_WRITE},
        {"COMMIT; BEGIN"},
        {"COMMIT; BEGIN", LATER_WRITE},
        {"COMMIT; SELECT 1 / 0"},
        {"SAVEPOINT s", "COMMIT AND CHAIN"},
        {"ROLLBACK"},
        {"ROLLBACK", LATER_WRITE},
        {"ROLLBACK; " LATER_WRITE},
        {"ROLLBACK AND CHAIN"},
        {"ROLLBACK AND CHAIN", LATER_WRITE},
        {"ROLLBACK; BEGIN", LATER_WRITE},
        {"SAVEPOINT s", "ROLLBACK"},
        {"SAVEPOINT s", "ROLLBACK AND CHAIN; SET application_name = 'mine'"},
        {"SAVEPOINT s", "ROLLBACK", LATER_WRITE},
        {"SAVEPOINT s", "ROLLBACK AND CHAIN", LATER_WRITE},
        {"SAVEPOINT s; ROLLBACK; BEGIN", LATER_WRITE},
        {"SAVEPOINT s; ROLLBACK; " LATER_WRITE},
        {"SAVEPOINT s", "ROLLBACK", LATER_WRITE, "BEGIN"},
        {"SET application_name = 'mine'", "SAVEPOINT s", "ROLLBACK AND CHAIN"},
        {"SELECT 1 / 0", "COMMIT", LATER_WRITE},
        {"SELECT 1 / 0", "COMMIT AND CHAIN", LATER_WRITE},
        {BREAK_CONSTRAINT, "COMMIT"},
        {BREAK_CONSTRAINT, "COMMIT", LATER_WRITE},
        {BREAK_CONSTRAINT, "COMMIT", "BEGIN", LATER_WRITE},
        {BREAK_CONSTRAINT, "SAVEPOINT s", "COMMIT AND CHAIN", LATER_WRITE},
    };
    struct bank *bank = *state;
    add_deferred_constraint();
    bank_open(bank);
    for (size_t i = 0; i < sizeof scripts / sizeof scripts[0]; i++) {
        troth_result result = commit_after(bank, 1, scripts[i]);

        bool persisted = server_number(ORDERS, "SELECT count(*) FROM accounts WHERE balance <> 1000") > 0;
        if (result != TROTH_MIXED && (persisted || result != TROTH_ROLLED_BACK))
            fail_msg("script %zu gave %d, and %s persisted", i, result, persisted ? "work" : "nothing");
        assert_string_equal(bank->err.resource, "orders");
        server_run(ORDERS, "UPDATE accounts SET balance = 1000");
        assert_moved(1, 0);
    }
    assert_transfer_works(bank, 1);
}

static void test_savepoints_and_settings_on_postgresql_still_commit(void **state)
{
    static const char *const scripts[][SCRIPT_SIZE] = {
        {"SAVEPOINT s", LATER_WRITE, "ROLLBACK TO s"},
        {"SAVEPOINT s", "SELECT 1 / 0", "ROLLBACK TO s", "RELEASE s", "SELECT 1"},
        {"SAVEPOINT s; " LATER_WRITE "; ROLLBACK TO s; SELECT 1"},
        {"SET application_name = 'mine'"},
        {"SAVEPOINT s", "ROLLBACK TO s", "SELECT 1"},
        {"RESET ALL"},
        {"SAVEPOINT s", "ROLLBACK TO s", "SELECT 1"},
        {"SET application_name = 'other'", "SAVEPOINT s", "ROLLBACK TO s", "SELECT 1"},
    };
    struct bank *bank = *state;
    bank_open(bank);
    for (int i = 0; i < (int)(sizeof scripts / sizeof scripts[0]); i++) {
        if (commit_after(bank, i + 1, scripts[i]) != TROTH_OK)
            fail_msg("script %d: %s", i, bank->err.message);

        assert_moved(i + 1, 10);
    }
    assert_moved(100, 0);
}

static void test_mysql_refuses_a_stray_ending_and_the_transaction_stays_whole(void **state)
{
    static const char *const endings[] = {"COMMIT", "ROLLBACK", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN",
                                          "BEGIN"};
    struct bank *bank = begin_transfer(state);

    for (size_t i = 0; i < sizeof endings / sizeof endings[0]; i++)
        assert_false(session_run(bank->session, BILLING, endings[i]));

    assert_moved(1, 0);
    troth_result result = troth_commit(bank->session, &bank->err);
    assert_in_range(result, TROTH_OK, TROTH_ROLLED_BACK);
    assert_moved(1, result == TROTH_OK ? 10 : 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_an_ignored_error_on_postgresql_rolls_both_back),
        bank_test(test_a_deferred_constraint_failing_at_prepare_is_a_plain_rollback),
        bank_test(test_an_unread_result_on_postgresql_rolls_both_back),
        bank_test(test_an_unread_result_on_mysql_rolls_both_back),
        bank_test(test_an_open_copy_rolls_both_back),
        bank_test(test_an_unknown_name_gives_a_dead_handle_and_a_rollback),
        bank_test(test_the_wrong_driver_gives_a_dead_handle_and_a_rollback),
        bank_test(test_a_stray_ending_on_postgresql_is_never_success_nor_a_false_rollback),
        bank_test(test_savepoints_and_settings_on_postgresql_still_commit),
        bank_test(test_mysql_refuses_a_stray_ending_and_the_transaction_stays_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
