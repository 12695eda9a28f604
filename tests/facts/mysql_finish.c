/* MySQL and MariaDB, in the second phase and in recovery. */
#include "tests/facts/facts.h"

#define XID_SQL "'tx-00001', 'b', 42" /* xid_numbered(1) */

enum { DETACH_MS = 200 }; /* MariaDB can lose a commit that comes while it lets go of a closed connection. */

static void bystander_prepares(const char *sql)
{
    bystander_run(BILLING, "XA START " XID_SQL);
    bystander_run(BILLING, sql);
    bystander_run(BILLING, "XA END " XID_SQL);
    bystander_run(BILLING, "XA PREPARE " XID_SQL);
}

static void bystander_lets_go(void)
{
    bystander_leave();
    assert_eventually(server_number(BILLING, "SELECT count(*) FROM information_schema.processlist"
                                             " WHERE db IS NOT NULL") == 1,
                      PATIENCE_MS);
    test_sleep_ms(DETACH_MS);
}

static const char *credit(void)
{
    return text("UPDATE accounts SET balance = balance + %d WHERE id = 1", AMOUNT);
}

/* MariaDB says that it does not know the XID. MySQL let go of the branch when it was prepared. */
static void test_a_branch_still_on_its_connection_is_never_taken_for_finished(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    bystander_prepares(credit());
    assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);

    if (billing_is_mariadb()) {
        assert_call(commit, &xid, TMNOFLAGS, XA_RETRY);
        assert_call(rollback, &xid, TMNOFLAGS, XAER_RMFAIL);
        assert_xa(monitor_close(RMID), XA_OK);
        bystander_lets_go();
        assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    }

    assert_call(commit, &xid, TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
}

/* MariaDB answers "rolled back" to both. */
static void test_an_orphaned_branch_that_wrote_nothing_commits_or_rolls_back_cleanly(void **state)
{
    (void)state;
    static const char *const reads[] = {"DO 1", "SELECT * FROM accounts FOR UPDATE",
                                        "SELECT * FROM accounts"};
    XID xid = xid_numbered(1);
    for (size_t i = 0; i < sizeof reads / sizeof *reads; i++) {
        bystander_prepares(reads[i]);
        bystander_lets_go();
        assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);

        if (i < 2)
            assert_call(commit, &xid, TMNOFLAGS, XA_OK);
        else
            assert_call(rollback, &xid, TMNOFLAGS, XA_OK);

        assert_credited(1, 0);
        assert_xa(monitor_close(RMID), XA_OK);
    }
}

static void test_a_branch_that_wrote_nothing_and_vanished_in_a_crash_is_no_heuristic(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "DELETE FROM accounts WHERE id = 1");
    kill_victim_at(STEP_DECIDED);
    restart(BILLING);
    assert_int_equal(server_prepared_count(BILLING), 0);

    assert_int_equal(bank_troth(bank, "recover"), 0);

    assert_int_equal(bank_balance(ORDERS, 1), OPENING_BALANCE - VICTIM_AMOUNT);
}

static void test_recovery_works_on_a_server_whose_default_is_not_to_autocommit(void **state)
{
    set_for_test(BILLING, "autocommit", "0");
    kill_victim_at(STEP_DECIDED);

    assert_recovers(*state, 1, VICTIM_AMOUNT);
}

static void test_a_commit_that_a_global_read_lock_outlasts_is_to_be_retried(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    set_for_test(BILLING, "lock_wait_timeout", "1");
    assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    bystander_run(BILLING, "FLUSH TABLES WITH READ LOCK");

    assert_call(commit, &xid, TMNOFLAGS, XA_RETRY);

    assert_int_equal(server_prepared_count(BILLING), 1);
    bystander_run(BILLING, "UNLOCK TABLES");
    assert_call(commit, &xid, TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
}

/* MariaDB refuses an ordinary user's commit; MySQL allows it. */
static void test_a_decision_is_kept_while_the_server_is_read_only(void **state)
{
    struct bank *bank = *state;
    configure_urls(bank, server_url(ORDERS), create_clerk(BILLING));
    kill_victim_at(STEP_DECIDED);
    set_for_test(BILLING, "read_only", "1");

    assert_int_equal(bank_troth(bank, "recover"), billing_is_mariadb());

    assert_int_equal(server_prepared_count(BILLING), billing_is_mariadb());
    server_run(BILLING, "SET GLOBAL read_only = 0");
    assert_recovers(bank, 1, VICTIM_AMOUNT);
}

/* MariaDB does not flush a rollback. Its flush once a second is put off here, so that the crash loses it. */
static void test_a_rollback_that_a_crash_undid_is_done_again(void **state)
{
    struct bank *bank = *state;
    set_for_test(BILLING, "innodb_flush_log_at_timeout", "600");
    kill_victim_at(STEP_PREPARED);
    assert_recovers(bank, 1, 0);
    restart(BILLING);
    assert_int_equal(server_prepared_count(BILLING), billing_is_mariadb());

    assert_recovers(bank, 1, 0);
}

int run_mysql_finish(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_branch_still_on_its_connection_is_never_taken_for_finished),
        fact_test(test_an_orphaned_branch_that_wrote_nothing_commits_or_rolls_back_cleanly),
        fact_test(test_a_branch_that_wrote_nothing_and_vanished_in_a_crash_is_no_heuristic),
        fact_test(test_recovery_works_on_a_server_whose_default_is_not_to_autocommit),
        fact_test(test_a_commit_that_a_global_read_lock_outlasts_is_to_be_retried),
        fact_test(test_a_decision_is_kept_while_the_server_is_read_only),
        fact_test(test_a_rollback_that_a_crash_undid_is_done_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
