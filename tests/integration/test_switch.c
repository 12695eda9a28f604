/* The exported switches, driven by one thread as a foreign monitor would. */
#include "tests/integration/monitor.h"

static void commit_in_two_phases(XID *xid)
{
    assert_call(prepare, xid, TMNOFLAGS, XA_OK);
    assert_call(commit, xid, TMNOFLAGS, XA_OK);
}

static void assert_next_branch_commits(void)
{
    XID xid = xid_numbered(ACCOUNT_COUNT);
    assert_xa(monitor_work(&xid, ACCOUNT_COUNT, TMSUCCESS), XA_OK);
    commit_in_two_phases(&xid);
    assert_credited(ACCOUNT_COUNT, 1);
}

static void assert_rmid_commits(int rmid)
{
    XID xid = xid_numbered(1);
    assert_xa(subject->xa->xa_start_entry(&xid, rmid, TMNOFLAGS), XA_OK);
    assert_true(monitor_credit(rmid, 1));
    assert_xa(subject->xa->xa_end_entry(&xid, rmid, TMSUCCESS), XA_OK);
    assert_xa(subject->xa->xa_prepare_entry(&xid, rmid, TMNOFLAGS), XA_OK);
    assert_xa(subject->xa->xa_commit_entry(&xid, rmid, TMNOFLAGS), XA_OK);
    assert_xa(monitor_close(rmid), XA_OK);
    assert_credited(1, 1);
}

static void test_rmid_zero_works_like_any_other(void **state)
{
    (void)state;
    assert_xa(monitor_open(bank_drivers.url(subject->server), 0), XA_OK);
    assert_rmid_commits(0);
}

static void test_rmid_minus_one_is_the_only_one_open(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(monitor_credit(-1, 1));
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(commit, &xid, TMONEPHASE, XA_OK);
    assert_credited(1, 1);

    assert_xa(monitor_open(bank_drivers.url(subject->server), 0), XA_OK);
    assert_false(monitor_credit(-1, 1));
    assert_xa(monitor_close(0), XA_OK);
}

static void test_the_open_string_may_name_a_file_that_holds_the_url(void **state)
{
    struct bank *bank = *state;
    write_file(text("%s/url", bank->directory), text("  %s \r\n", bank_drivers.url(subject->server)));

    assert_xa(monitor_open(text("file:%s/url", bank->directory), 1), XA_OK);

    assert_rmid_commits(1);
}

static void test_a_bad_open_string_is_explained_and_opens_nothing(void **state)
{
    struct bank *bank = *state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_open(text("file:%s/absent", bank->directory), 1), XAER_RMERR);
    assert_contains(subject->error(), "/absent");
    assert_xa(monitor_open("nonsense", 1), XAER_INVAL);
    assert_contains(subject->error(), "URL");

    assert_xa(subject->xa->xa_start_entry(&xid, 1, TMNOFLAGS), XAER_PROTO);
    assert_false(subject->run(1, "SELECT 1"));
}

static void test_opening_and_closing_twice_is_harmless(void **state)
{
    (void)state;
    assert_xa(monitor_open(bank_drivers.url(subject->server), RMID), XA_OK);
    assert_rmid_commits(RMID);
    assert_xa(monitor_close(RMID), XA_OK);
}

static void test_a_prepared_write_shows_only_after_commit(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    assert_xa(subject->xa->xa_recover_entry((XID[2]){0}, 2, RMID, TMSTARTRSCAN | TMENDRSCAN), 1);
    assert_int_equal(bank_balance(subject->server, 1), OPENING_BALANCE);

    assert_call(commit, &xid, TMNOFLAGS, XA_OK);

    assert_credited(1, 1);
    assert_call(commit, &xid, TMNOFLAGS, XAER_NOTA);
}

static void test_one_phase_commits_without_a_prepare(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);

    assert_call(commit, &xid, TMONEPHASE, XA_OK);

    assert_credited(1, 1);
}

static void test_rollback_undoes_a_branch_before_and_after_prepare(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);

    assert_credited(1, 0);
    assert_call(rollback, &xid, TMNOFLAGS, XAER_NOTA);
}

static void test_a_branch_ended_as_failed_can_only_roll_back(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_work(&xid, 1, TMFAIL), XA_RBROLLBACK);

    assert_call(start, &xid, TMJOIN, XA_RBROLLBACK);
    assert_call(prepare, &xid, TMNOFLAGS, XAER_PROTO);
    assert_call(commit, &xid, TMONEPHASE, XAER_PROTO);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);

    assert_credited(1, 0);
    assert_next_branch_commits();
}

static void continue_branch(XID *xid, long start_flags, int account)
{
    assert_call(start, xid, start_flags, XA_OK);
    assert_true(monitor_credit(RMID, account));
    assert_call(end, xid, TMSUCCESS, XA_OK);
}

static void test_resumed_and_joined_work_belongs_to_the_same_branch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    continue_branch(&xid, TMRESUME, 1);
    continue_branch(&xid, TMJOIN, 1);
    assert_credited(1, 0);

    commit_in_two_phases(&xid);

    assert_credited(1, 3);
}

static void test_two_branches_interleaved_on_one_thread_end_independently(void **state)
{
    (void)state;
    XID kept = xid_numbered(1);
    XID dropped = xid_numbered(2);
    assert_xa(monitor_work(&kept, 1, TMSUSPEND), XA_OK);
    assert_xa(monitor_work(&dropped, 2, TMSUSPEND), XA_OK);
    continue_branch(&kept, TMRESUME, 1);
    continue_branch(&dropped, TMRESUME, 2);

    commit_in_two_phases(&kept);
    assert_call(rollback, &dropped, TMNOFLAGS, XA_OK);

    assert_credited(1, 2);
    assert_credited(2, 0);
}

static void test_bad_flags_are_refused_and_leave_the_branch_alone(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_call(start, &xid, TMJOIN | TMRESUME, XAER_INVAL);
    assert_call(start, &xid, TMASYNC, XAER_ASYNC);
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(monitor_credit(RMID, 1));
    assert_call(end, &xid, TMNOFLAGS, XAER_INVAL);
    assert_call(end, &xid, TMSUCCESS | TMFAIL, XAER_INVAL);
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(prepare, &xid, TMONEPHASE, XAER_INVAL);
    assert_call(commit, &xid, TMFAIL, XAER_INVAL);
    assert_call(rollback, &xid, TMJOIN, XAER_INVAL);

    commit_in_two_phases(&xid);

    assert_credited(1, 1);
}

static void test_malformed_xids_are_refused(void **state)
{
    (void)state;
    XID bad[] = {{-1, 1, 1, "ab"}, {1, 0, 1, "a"}, {1, 65, 1, ""},
                 {1, 1, 65, ""},   {1, 1, -1, ""}, {1, -1, 1, ""}};
    assert_call(start, NULL, TMNOFLAGS, XAER_INVAL);
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        assert_call(start, &bad[i], TMNOFLAGS, XAER_INVAL);
        assert_call(commit, &bad[i], TMNOFLAGS, XAER_INVAL);
        assert_call(rollback, &bad[i], TMNOFLAGS, XAER_INVAL);
    }
    assert_next_branch_commits();
}

static void test_an_unknown_xid_is_not_a_branch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_call(start, &xid, TMJOIN, XAER_NOTA);
    assert_call(start, &xid, TMRESUME, XAER_NOTA);
    assert_call(end, &xid, TMSUCCESS, XAER_NOTA);
    assert_call(prepare, &xid, TMNOFLAGS, XAER_NOTA);
    assert_call(commit, &xid, TMONEPHASE, XA_HEURHAZ);
    assert_call(forget, &xid, TMNOFLAGS, XAER_NOTA);
}

static void test_calls_out_of_order_are_refused_and_leave_the_branch_alone(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    XID other = xid_numbered(2);
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(monitor_credit(RMID, 1));
    assert_call(start, &other, TMNOFLAGS, XAER_PROTO);
    assert_call(prepare, &xid, TMNOFLAGS, XAER_PROTO);
    assert_xa(monitor_close(RMID), XAER_PROTO);
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(start, &xid, TMNOFLAGS, XAER_DUPID);
    assert_call(commit, &xid, TMNOFLAGS, XAER_PROTO);

    commit_in_two_phases(&xid);

    assert_credited(1, 1);
}

static void test_an_open_local_transaction_keeps_a_branch_from_starting(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_true(subject->run(RMID, "BEGIN"));
    assert_true(monitor_credit(RMID, 1));

    assert_call(start, &xid, TMNOFLAGS, XAER_OUTSIDE);

    assert_true(subject->run(RMID, "COMMIT"));
    assert_credited(1, 1);
    assert_next_branch_commits();
}

static void test_a_connection_lost_while_idle_is_replaced_unnoticed(void **state)
{
    (void)state;
    server_reset(subject->server);
    assert_next_branch_commits();
}

static void test_a_connection_lost_inside_a_branch_costs_only_that_branch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
    server_reset(subject->server);

    int code = subject->xa->xa_prepare_entry(&xid, RMID, TMNOFLAGS);

    assert_true(code == XAER_RMFAIL || code == XA_RBCOMMFAIL);
    assert_call(rollback, &xid, TMNOFLAGS, XAER_NOTA);
    assert_credited(1, 0);
    assert_next_branch_commits();
}

static void test_a_service_that_cannot_resume_its_branch_commits_nothing(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    XID next = xid_numbered(2);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    assert_call(end, &xid, TMFAIL, XA_RBROLLBACK);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);

    assert_call(start, &xid, TMRESUME, XAER_NOTA);

    assert_false(monitor_credit(RMID, 1));
    assert_xa(monitor_open(bank_drivers.url(subject->server), RMID + 64), XA_OK);
    assert_xa(monitor_close(RMID), XA_OK);
    assert_xa(monitor_close(RMID + 64), XA_OK); /* Closing another resource must not lift the guard. */
    assert_xa(monitor_open(bank_drivers.url(subject->server), RMID), XA_OK);
    assert_false(monitor_credit(RMID, 1));
    assert_xa(monitor_work(&next, 1, TMSUCCESS), XA_OK);
    assert_call(commit, &next, TMONEPHASE, XA_OK);
    assert_credited(1, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        monitor_test(test_a_service_that_cannot_resume_its_branch_commits_nothing),
        monitor_test(test_rmid_zero_works_like_any_other),
        monitor_test(test_rmid_minus_one_is_the_only_one_open),
        monitor_test(test_the_open_string_may_name_a_file_that_holds_the_url),
        monitor_test(test_a_bad_open_string_is_explained_and_opens_nothing),
        monitor_test(test_opening_and_closing_twice_is_harmless),
        monitor_test(test_a_prepared_write_shows_only_after_commit),
        monitor_test(test_one_phase_commits_without_a_prepare),
        monitor_test(test_rollback_undoes_a_branch_before_and_after_prepare),
        monitor_test(test_a_branch_ended_as_failed_can_only_roll_back),
        monitor_test(test_resumed_and_joined_work_belongs_to_the_same_branch),
        monitor_test(test_two_branches_interleaved_on_one_thread_end_independently),
        monitor_test(test_bad_flags_are_refused_and_leave_the_branch_alone),
        monitor_test(test_malformed_xids_are_refused),
        monitor_test(test_an_unknown_xid_is_not_a_branch),
        monitor_test(test_calls_out_of_order_are_refused_and_leave_the_branch_alone),
        monitor_test(test_an_open_local_transaction_keeps_a_branch_from_starting),
        monitor_test(test_a_connection_lost_while_idle_is_replaced_unnoticed),
        monitor_test(test_a_connection_lost_inside_a_branch_costs_only_that_branch),
    };
    return monitor_run_tests(tests, sizeof tests / sizeof *tests);
}
