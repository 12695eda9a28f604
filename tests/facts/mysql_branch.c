/* MySQL and MariaDB, from the start of a branch to its prepare. */
#include "tests/facts/facts.h"

#include <mysqld_error.h>
#include <troth/batch.h>

static const char empty_account_2[] = "UPDATE accounts SET balance = 0 WHERE id = 2";

static MYSQL *billing_of(struct bank *bank)
{
    return troth_mysql(bank->session, "billing");
}

static void assert_statement_fails(struct bank *bank, const char *sql, unsigned number)
{
    MYSQL *billing = billing_of(bank);
    assert_false(my_run(billing, sql));
    assert_int_equal(mysql_errno(billing), number);
}

static void transfer_and_time_out(struct bank *bank)
{
    bystander_run(BILLING, "BEGIN");
    bystander_run(BILLING, empty_account_2);
    bank_begin_transfer(bank, 1);
    assert_true(my_run(billing_of(bank), "SET innodb_lock_wait_timeout = 1"));
    assert_statement_fails(bank, empty_account_2, ER_LOCK_WAIT_TIMEOUT);
}

static void test_a_commit_straight_after_a_failed_statement_rolls_back(void **state)
{
    struct bank *bank = *state;
    transfer_and_time_out(bank);

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
    assert_moved(1, 0);
    bank_begin_transfer(bank, 1);
    assert_statement_fails(bank, "UPDATE accounts SET balance = NULL WHERE id = 1", ER_BAD_NULL_ERROR);
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "cannot be null");
    assert_transfer_works(bank, 1);
}

static void test_a_lock_timeout_or_a_duplicate_key_undoes_only_its_statement(void **state)
{
    struct bank *bank = *state;
    transfer_and_time_out(bank);
    assert_true(troth_mysql_error_handled(billing_of(bank)));
    assert_commit(bank, TROTH_OK);

    bank_begin_transfer(bank, 1);
    assert_statement_fails(bank, "INSERT INTO accounts VALUES (3, 0)", ER_DUP_ENTRY);
    assert_true(troth_mysql_error_handled(billing_of(bank)));
    assert_commit(bank, TROTH_OK);

    assert_moved(1, 2 * AMOUNT);
}

static void test_a_timeout_that_undid_the_whole_branch_rolls_back_whatever_follows_it(void **state)
{
    struct bank *bank = *state;
    restart_billing_with("--innodb-rollback-on-timeout");
    transfer_and_time_out(bank);
    (void)my_run(billing_of(bank), "UPDATE accounts SET balance = 0 WHERE id = 3");
    (void)my_run(billing_of(bank), "DO 0");

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_int_not_equal(bank->err.retry, TROTH_RETRY_NEVER);
    assert_moved(3, 0);
    assert_transfer_works(bank, 1);
}

/* On MySQL the values are set by a statement of their own, which this text fails. */
static void test_a_statement_whose_text_is_refused_does_not_run_with_earlier_values(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance + length(?) WHERE id = 1", 1);
    troth_batch_text(batch, 0, 1, "x");
    assert_result(troth_batch_autocommit(bank->session, batch, &bank->err), TROTH_OK, &bank->err);

    troth_batch_text(batch, 0, 1, "\xff");
    assert_result(troth_batch_autocommit(bank->session, batch, &bank->err), TROTH_ERESOURCE, &bank->err);
    troth_batch_clear(batch);
    troth_batch_add(batch, "billing", "SELECT ? AS `\xff`", 1);
    troth_batch_int(batch, 0, 1, 1);
    assert_result(troth_batch_autocommit(bank->session, batch, &bank->err), TROTH_ERESOURCE, &bank->err);

    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + 1);
    troth_batch_free(batch);
}

static void test_an_ignored_snapshot_conflict_rolls_back_where_the_server_detects_it(void **state)
{
    struct bank *bank = *state;
    bool detects = billing_is_mariadb();
    if (detects)
        set_for_test(BILLING, "innodb_snapshot_isolation", "ON");
    bank_begin_transfer(bank, 1);
    assert_true(my_run(billing_of(bank), "SELECT * FROM accounts"));
    server_run(BILLING, "UPDATE accounts SET balance = 5 WHERE id = 2");

    assert_int_equal(my_run(billing_of(bank), empty_account_2), !detects);

    assert_commit(bank, detects ? TROTH_ROLLED_BACK : TROTH_OK);
    assert_true(!detects || bank->err.retry == TROTH_RETRY_NOW);
    assert_moved(1, detects ? 0 : AMOUNT);
    assert_transfer_works(bank, 3);
}

static void test_only_mysql_refuses_a_temporary_table(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);

    assert_int_equal(my_run(billing_of(bank), "CREATE TEMPORARY TABLE scrap (id int)"), billing_is_mariadb());

    assert_commit(bank, billing_is_mariadb() ? TROTH_OK : TROTH_ROLLED_BACK);
    assert_moved(1, billing_is_mariadb() ? AMOUNT : 0);
}

static void test_rolling_back_a_myisam_write_is_reported_as_mixed(void **state)
{
    struct bank *bank = *state;
    undo_later(BILLING, "DROP TABLE IF EXISTS notes");
    server_run(BILLING, "CREATE TABLE notes (id int) ENGINE = MyISAM");
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_true(my_run(billing_of(bank), "INSERT INTO notes VALUES (1)"));

    assert_result(troth_rollback(bank->session, &bank->err), TROTH_MIXED, &bank->err);

    assert_contains(bank->err.message, "MyISAM");
    assert_int_equal(server_number(BILLING, "SELECT count(*) FROM notes"), 1);
    assert_int_equal(bank_troth(bank, "status"), 1);
}

/* With auto-reconnect, the first statement after the loss fails and a later one autocommits. */
static bool a_write_gets_through_after_a_loss(struct bank *bank)
{
    MYSQL *billing = billing_of(bank);
    server_reset(BILLING);
    for (int attempt = 0; attempt < 3; attempt++)
        my_run(billing, empty_account_2);
    return bank_balance(BILLING, 2) == 0;
}

static void test_an_option_file_cannot_turn_auto_reconnect_on(void **state)
{
    struct bank *bank = *state;
    write_file(text("%s/my.cnf", bank->directory), "[client]\nreconnect = 1\n");
    configure_urls(bank, server_url(ORDERS),
                   text("%s?option-file=%s/my.cnf", server_url(BILLING), bank->directory));
    bank_begin_transfer(bank, 1);

    assert_false(a_write_gets_through_after_a_loss(bank));

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_transfer_works(bank, 1);
}

static void test_a_reconnect_that_the_application_asked_for_is_reported_as_mixed(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);
    assert_int_equal(mysql_options(billing_of(bank), MYSQL_OPT_RECONNECT, &(bool){true}), 0);

    assert_true(a_write_gets_through_after_a_loss(bank));

    assert_commit(bank, TROTH_MIXED);
    assert_transfer_works(bank, 1);
}

static void test_a_reset_inside_a_branch_is_reported_as_mixed(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);
    MYSQL *billing = billing_of(bank);

    assert_int_equal(mysql_reset_connection(billing), 0);
    assert_true(my_run(billing, empty_account_2));

    assert_commit(bank, TROTH_MIXED);
    assert_int_equal(bank_balance(BILLING, 2), 0);
    assert_transfer_works(bank, 1);
}

static void test_the_trailing_result_of_a_call_must_be_read_before_a_commit(void **state)
{
    struct bank *bank = *state;
    undo_later(BILLING, "DROP PROCEDURE IF EXISTS answer");
    server_run(BILLING, "CREATE PROCEDURE answer() SELECT 42");
    bank_begin_transfer(bank, 1);
    assert_true(my_run(billing_of(bank), "CALL answer()"));

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_contains(bank->err.message, "unread");
    bank_begin_transfer(bank, 1);
    MYSQL *billing = billing_of(bank);
    assert_true(my_run(billing, "CALL answer()"));
    assert_int_equal(mysql_next_result(billing), 0);
    assert_commit(bank, TROTH_OK);
    assert_moved(1, AMOUNT);
}

static void test_a_prepare_that_a_global_read_lock_outlasts_rolls_back(void **state)
{
    struct bank *bank = *state;
    set_for_test(BILLING, "lock_wait_timeout", "1");
    bank_begin_transfer(bank, 1);
    bystander_run(BILLING, "FLUSH TABLES WITH READ LOCK");

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
    bystander_run(BILLING, "UNLOCK TABLES");
    assert_transfer_works(bank, 1);
}

static void test_a_format_id_that_a_crash_could_change_is_refused(void **state)
{
    (void)state;
    static const long formats[] = {-2, INT32_MAX + 1L, UINT32_MAX + 2L};
    XID xid = xid_numbered(1);
    assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        xid.formatID = formats[i];
        assert_call(start, &xid, TMNOFLAGS, XAER_INVAL);
    }
    xid.formatID = 0;
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    assert_call(commit, &xid, TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
}

static void test_an_xid_that_differs_only_in_its_format_is_a_duplicate(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    XID twin = xid;
    twin.formatID++;
    assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);

    assert_call(start, &twin, TMNOFLAGS, XAER_DUPID);

    assert_call(commit, &xid, TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
}

static void test_an_unsynced_binary_log_is_refused_until_the_named_fix_is_run(void **state)
{
    const char *fix = "SET GLOBAL sync_binlog = 1";
    if (billing_is_mariadb()) /* MySQL has one by default. */
        restart_billing_with("--log-bin");
    set_for_test(BILLING, "sync_binlog", "0");

    assert_open_fails(*state, BILLING, server_url(BILLING), TROTH_ERESOURCE, fix);

    server_run(BILLING, fix);
    assert_connects(*state, BILLING, server_url(BILLING));
}

int run_mysql_branch(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_commit_straight_after_a_failed_statement_rolls_back),
        fact_test(test_a_lock_timeout_or_a_duplicate_key_undoes_only_its_statement),
        fact_test(test_a_timeout_that_undid_the_whole_branch_rolls_back_whatever_follows_it),
        fact_test(test_a_statement_whose_text_is_refused_does_not_run_with_earlier_values),
        fact_test(test_an_ignored_snapshot_conflict_rolls_back_where_the_server_detects_it),
        fact_test(test_only_mysql_refuses_a_temporary_table),
        fact_test(test_rolling_back_a_myisam_write_is_reported_as_mixed),
        fact_test(test_an_option_file_cannot_turn_auto_reconnect_on),
        fact_test(test_a_reconnect_that_the_application_asked_for_is_reported_as_mixed),
        fact_test(test_a_reset_inside_a_branch_is_reported_as_mixed),
        fact_test(test_the_trailing_result_of_a_call_must_be_read_before_a_commit),
        fact_test(test_a_prepare_that_a_global_read_lock_outlasts_rolls_back),
        fact_test(test_a_format_id_that_a_crash_could_change_is_refused),
        fact_test(test_an_xid_that_differs_only_in_its_format_is_a_duplicate),
        fact_test(test_an_unsynced_binary_log_is_refused_until_the_named_fix_is_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
