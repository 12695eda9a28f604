/* The dynamically registering switches, under a monitor whose ax_reg answers as each test says. */
#include "tests/monitors/peer.h"

static struct registry {
    int answer;
    XID xid;
    int entered_count, left_count;
} registry;

__attribute__((visibility("default"))) int ax_reg(int rmid, XID *xid, long flags)
{
    registry.entered_count++;
    *xid = registry.xid;
    return rmid == RMID && flags == TMNOFLAGS ? registry.answer : TMER_INVAL;
}

__attribute__((visibility("default"))) int ax_unreg(int rmid, long flags)
{
    registry.left_count++;
    return rmid == RMID && flags == TMNOFLAGS ? TM_OK : TMER_INVAL;
}

static bool credit_after(int answer, XID xid)
{
    registry = (struct registry){.answer = answer, .xid = xid};
    return monitor_credit(RMID, 1);
}

static void test_fetching_the_connection_registers_once_for_a_branch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_true(subject->xa->flags & TMREGISTER);

    assert_true(credit_after(TM_OK, xid));
    assert_true(monitor_credit(RMID, 1));

    assert_int_equal(registry.entered_count, 1);
    assert_int_equal(registry.left_count, 0);
    assert_credited(1, 0);
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    peer_finish(peer_start(PROCESS), &xid);
    assert_credited(1, 2);
}

static void test_the_monitor_may_answer_with_a_join_or_a_resume(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_true(credit_after(TM_OK, xid));
    assert_call(end, &xid, TMSUSPEND, XA_OK);

    assert_true(credit_after(TM_JOIN, xid));
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_true(credit_after(TM_RESUME, xid));
    assert_call(end, &xid, TMSUCCESS, XA_OK);

    assert_call(commit, &xid, TMONEPHASE, XA_OK);
    assert_credited(1, 3);
}

static void test_outside_a_transaction_statements_commit_by_themselves(void **state)
{
    (void)state;
    assert_true(credit_after(TM_OK, (XID){.formatID = -1}));

    assert_int_equal(registry.left_count, 1);
    assert_credited(1, 1);
}

static void test_no_statement_runs_when_the_monitor_refuses(void **state)
{
    (void)state;
    assert_false(credit_after(TMER_PROTO, xid_numbered(1)));

    assert_contains(subject->error(), "ax_reg");
    assert_untouched(1);
}

static void test_no_statement_runs_when_the_branch_cannot_be_joined(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_true(credit_after(TM_OK, xid));
    assert_call(end, &xid, TMSUCCESS, XA_OK);

    assert_false(credit_after(TM_JOIN, xid));

    assert_contains(subject->error(), "cannot join");
    assert_call(end, &xid, TMSUCCESS, XAER_NOTA);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
    assert_untouched(1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_fetching_the_connection_registers_once_for_a_branch),
        peer_test(test_the_monitor_may_answer_with_a_join_or_a_resume),
        peer_test(test_outside_a_transaction_statements_commit_by_themselves),
        peer_test(test_no_statement_runs_when_the_monitor_refuses),
        peer_test(test_no_statement_runs_when_the_branch_cannot_be_joined),
    };
    return run_on_switches(TMS_DYNAMIC, tests, sizeof tests / sizeof *tests);
}
