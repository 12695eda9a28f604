/* Opening refuses a server that would fail later or lose data, and names the fix. Others work as they are. */
#include "tests/integration/opening.h"

static void restart_orders_after(const char *sql)
{
    server_run(ORDERS, sql);
    server_run(ORDERS, "CHECKPOINT"); /* With no slots, it could not replay an earlier test's prepare. */
    server_kill(ORDERS);
    server_start(ORDERS);
}

/* Other programs share these servers, so this runs even after a failure. */
static int restore_settings(void **state)
{
    server_run(BILLING, "SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    server_run(BILLING, "SET GLOBAL sql_mode = DEFAULT, GLOBAL sql_safe_updates = DEFAULT, GLOBAL "
                        "sql_select_limit = DEFAULT, GLOBAL binlog_format = DEFAULT");
    if (!billing_is_mariadb())
        server_run(BILLING, "SET GLOBAL xa_detach_on_prepare = ON");
    server_run(BILLING, "DROP USER IF EXISTS teller");
    if (server_number(ORDERS, "SELECT count(*) FROM pg_file_settings WHERE sourcefile LIKE '%.auto.conf'") >
        0)
        restart_orders_after("ALTER SYSTEM RESET ALL");
    return bank_tear_down(state);
}

#define fitness_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, restore_settings)

static void test_postgresql_with_no_prepared_transactions_is_fit_only_for_reading(void **state)
{
    struct bank *bank = *state;
    restart_orders_after("ALTER SYSTEM SET max_prepared_transactions = 0");

    assert_open_fails(bank, ORDERS, server_url(ORDERS), TROTH_ERESOURCE,
                      "ALTER SYSTEM SET max_prepared_transactions =");

    bank_configure(bank, "", text("[resource orders]\nurl = %s\nread_only = true\n", server_url(ORDERS)));
    bank_open(bank);
    assert_true(session_run(bank->session, ORDERS, "SELECT 1"));
}

static void test_postgresql_without_fsync_is_refused(void **state)
{
    server_run(ORDERS, "ALTER SYSTEM SET fsync = off");
    server_run(ORDERS, "SELECT pg_reload_conf()");
    assert_eventually(server_number(ORDERS, "SELECT current_setting('fsync')::bool::int") == 0, 10000);

    assert_open_fails(*state, ORDERS, server_url(ORDERS), TROTH_ERESOURCE, "ALTER SYSTEM SET fsync = on");
}

static void test_an_unflushed_redo_log_is_refused_until_the_named_fix_is_run(void **state)
{
    const char *fix = "SET GLOBAL innodb_flush_log_at_trx_commit = 1";
    for (int setting = 0; setting <= 2; setting += 2) {
        server_run(BILLING, text("SET GLOBAL innodb_flush_log_at_trx_commit = %d", setting));
        assert_open_fails(*state, BILLING, server_url(BILLING), TROTH_ERESOURCE, fix);
    }
    server_run(BILLING, fix);
    assert_connects(*state, BILLING, server_url(BILLING));
}

static void create_teller(void)
{
    server_run(BILLING, "CREATE USER teller IDENTIFIED BY '" SECRET "'");
    server_run(BILLING, "GRANT SELECT, UPDATE ON billing.* TO teller");
}

static const char *teller_url(void)
{
    return url_of(BILLING, "teller:" SECRET, "127.0.0.1", "billing");
}

static void test_only_mysql_needs_the_right_to_recover(void **state)
{
    create_teller();
    if (!billing_is_mariadb()) {
        assert_open_fails(*state, BILLING, teller_url(), TROTH_ERESOURCE, "GRANT XA_RECOVER_ADMIN");
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO teller");
    }
    assert_connects(*state, BILLING, teller_url());
}

static void test_mysql_that_does_not_detach_is_put_right_or_refused(void **state)
{
    struct bank *bank = *state;
    create_teller();
    server_run(BILLING, "SET GLOBAL xa_detach_on_prepare = OFF");

    assert_open_fails(bank, BILLING, teller_url(), TROTH_ERESOURCE, "SET PERSIST xa_detach_on_prepare = ON");

    assert_connects(bank, BILLING, server_url(BILLING));
    MYSQL *handle = troth_mysql(bank->session, "billing");
    assert_true(my_run(handle, "SELECT 1 FROM DUAL WHERE @@xa_detach_on_prepare"));
    assert_int_equal(mysql_affected_rows(handle), 1);
}

static void assert_session_has(struct bank *bank, const char *condition)
{
    MYSQL *handle = troth_mysql(bank->session, "billing");
    assert_true(my_run(handle, text("SELECT 1 FROM DUAL WHERE %s", condition)));
    assert_int_equal(mysql_affected_rows(handle), 1);
}

/* With this default on the server, which the application's connections must still have. */
static void assert_store_works(struct bank *bank, const char *setting, const char *condition)
{
    server_run(BILLING, text("SET GLOBAL %s", setting));
    bank_use_store(bank, "resource:billing");
    bank_open(bank);
    assert_transfer_works(bank, 1);
    assert_transfer_works(bank, 2);
    assert_session_has(bank, condition);
    assert_troth(bank, "doctor", 0, "");
    bank_close(bank);
    assert_recovers(bank, 2, 10);
}

static void test_a_table_store_works_under_a_limit_on_rows(void **state)
{
    assert_store_works(*state, "sql_select_limit = 1", "@@sql_select_limit = 1");
}

static void test_a_table_store_works_under_safe_updates(void **state)
{
    assert_store_works(*state, "sql_safe_updates = 1", "@@sql_safe_updates");
}

static void test_a_table_store_works_under_a_binary_log_of_statements(void **state)
{
    assert_store_works(*state, "binlog_format = STATEMENT", "@@binlog_format = 'STATEMENT'");
}

static void test_a_table_store_works_under_another_dialect(void **state)
{
    assert_store_works(*state, billing_is_mariadb() ? "sql_mode = ORACLE" : "sql_mode = ANSI",
                       "@@sql_mode LIKE '%ANSI_QUOTES%'");
}

static void test_a_table_store_works_under_other_rules_for_strings(void **state)
{
    const char *mode = billing_is_mariadb() ? "EMPTY_STRING_IS_NULL" : "NO_BACKSLASH_ESCAPES";
    assert_store_works(*state, text("sql_mode = %s", mode), "@@sql_mode = @@global.sql_mode");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fitness_test(test_postgresql_with_no_prepared_transactions_is_fit_only_for_reading),
        fitness_test(test_postgresql_without_fsync_is_refused),
        fitness_test(test_an_unflushed_redo_log_is_refused_until_the_named_fix_is_run),
        fitness_test(test_only_mysql_needs_the_right_to_recover),
        fitness_test(test_a_table_store_works_under_a_limit_on_rows),
        fitness_test(test_a_table_store_works_under_safe_updates),
        fitness_test(test_a_table_store_works_under_a_binary_log_of_statements),
        fitness_test(test_a_table_store_works_under_another_dialect),
        fitness_test(test_a_table_store_works_under_other_rules_for_strings),
    };
    const struct CMUnitTest mysql_tests[] = {
        /* MariaDB has no such setting. */
        fitness_test(test_mysql_that_does_not_detach_is_put_right_or_refused),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return billing_is_mariadb() ? failed : failed + cmocka_run_group_tests(mysql_tests, NULL, NULL);
}
