/* Suspending, resuming and joining under the tms switches. */
#include "tests/monitors/peer.h"

static long long session_count(void)
{
    return server_number(subject->server,
                         subject->server == ORDERS
                             ? "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '%troth:%'"
                             : "SELECT count(*) FROM information_schema.processlist WHERE db IS NOT NULL");
}

static void resume_and_commit(XID *xid)
{
    assert_call(start, xid, TMRESUME, XA_OK);
    assert_call(end, xid, TMSUCCESS, XA_OK);
    assert_call(commit, xid, TMONEPHASE, XA_OK);
}

static void test_a_suspended_branch_waits_unprepared_while_another_runs(void **state)
{
    (void)state;
    XID first = xid_numbered(1);
    XID second = xid_numbered(2);
    assert_xa(monitor_work(&first, 1, TMSUSPEND), XA_OK);
    assert_xa(monitor_work(&second, 2, TMSUSPEND), XA_OK);
    assert_peer(peer_start(PROCESS), PREPARE, &first, TMNOFLAGS, XAER_PROTO);

    resume_and_commit(&first);
    assert_call(end, &second, TMSUCCESS, XA_OK);
    assert_call(commit, &second, TMONEPHASE, XA_OK);

    assert_credited(1, 1);
    assert_credited(2, 1);
}

static void test_a_callee_joins_its_suspended_caller_and_may_then_go_away(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *callee = peer_start(THREAD);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);

    peer_begin(callee, &xid, TMJOIN, 1);
    assert_call(start, &xid, TMRESUME, XAER_PROTO);
    assert_peer(callee, END, &xid, TMSUCCESS, XA_OK);
    assert_peer(callee, START, &xid, TMRESUME, XAER_PROTO);
    peer_stop(callee);

    assert_credited(1, 0);
    resume_and_commit(&xid);
    assert_credited(1, 2);
}

static void test_calls_nest_and_the_last_to_end_prepares(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *callee = peer_start(THREAD);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    peer_begin(callee, &xid, TMJOIN, 1);
    assert_peer(callee, END, &xid, TMSUSPEND, XA_OK);
    assert_call(start, &xid, TMJOIN, XA_OK);
    assert_true(monitor_credit(RMID, 1));
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_credited(1, 0);

    peer_begin(callee, &xid, TMRESUME, 1);
    assert_peer(callee, END, &xid, TMSUCCESS, XA_OK);

    peer_finish(peer_start(PROCESS), &xid);
    assert_credited(1, 4);
}

static void test_a_callee_that_fails_rolls_back_its_caller(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *callee = peer_start(THREAD);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    peer_begin(callee, &xid, TMJOIN, 1);

    assert_peer(callee, END, &xid, TMFAIL, XA_RBROLLBACK);

    assert_call(start, &xid, TMRESUME, XA_RBROLLBACK);
    assert_untouched(1);
}

static void test_a_callee_that_dies_at_work_undoes_the_branch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *callee = peer_start(THREAD);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    peer_begin(callee, &xid, TMJOIN, 1);

    peer_stop(callee);

    assert_call(start, &xid, TMRESUME, XAER_NOTA);
    assert_untouched(1);
}

static void test_a_callee_cannot_prepare_the_work_of_a_caller_that_died(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *caller = peer_start(THREAD);
    peer_begin(caller, &xid, TMNOFLAGS, 1);
    assert_peer(caller, END, &xid, TMSUSPEND, XA_OK);
    assert_call(start, &xid, TMJOIN, XA_OK);
    peer_stop(caller);

    assert_call(end, &xid, TMSUCCESS, XA_OK);

    assert_untouched(1);
    assert_call(prepare, &xid, TMNOFLAGS, XAER_NOTA);
}

static void test_a_suspended_branch_can_be_rolled_back_from_anywhere(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    assert_peer(peer_start(THREAD), ROLLBACK, &xid, TMNOFLAGS, XA_OK);
    assert_call(start, &xid, TMRESUME, XAER_NOTA);

    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    assert_peer(peer_start(PROCESS), ROLLBACK, &xid, TMNOFLAGS, XA_OK);
    assert_true(is_lost(subject->xa->xa_end_entry(&xid, RMID, TMSUCCESS)));

    assert_untouched(1);
}

static void test_a_join_that_cannot_share_the_connection_is_refused_with_the_reason(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *process = peer_start(PROCESS);
    struct peer *thread = peer_start(THREAD);
    assert_peer(process, START, &xid, TMJOIN, XAER_NOTA);
    peer_begin(thread, &xid, TMNOFLAGS, 1);

    assert_call(start, &xid, TMJOIN, XAER_RMERR);
    assert_contains(subject->error(), "another thread");
    assert_peer(process, START, &xid, TMJOIN, XAER_RMERR);
    assert_contains(process->last.error, "another process");
    assert_peer(thread, END, &xid, TMSUCCESS, XA_OK);
    assert_peer(thread, START, &xid, TMJOIN, XAER_RMERR);
    assert_contains(thread->last.error, "NOJOIN");

    peer_finish(process, &xid);
    assert_credited(1, 1);
}

static void test_joining_under_the_plain_switch_does_not_pile_up_connections(void **state)
{
    (void)state;
    assert_xa(monitor_close(RMID), XA_OK);
    choose_switch(subject->server, PLAIN);
    assert_xa(monitor_open(server_url(subject->server), RMID), XA_OK);
    struct peer *callee = peer_start(THREAD);

    for (int round = 0; round < 20; round++) {
        XID xid = xid_numbered(round);
        assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
        peer_begin(callee, &xid, TMJOIN, 1);
        assert_peer(callee, END, &xid, TMSUCCESS, XA_OK);
        peer_finish(callee, &xid);
    }

    choose_switch(subject->server, TMS);
    assert_credited(1, 40);
    assert_eventually(session_count() <= 3, 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_a_suspended_branch_waits_unprepared_while_another_runs),
        peer_test(test_a_callee_joins_its_suspended_caller_and_may_then_go_away),
        peer_test(test_calls_nest_and_the_last_to_end_prepares),
        peer_test(test_a_callee_that_fails_rolls_back_its_caller),
        peer_test(test_a_callee_that_dies_at_work_undoes_the_branch),
        peer_test(test_a_callee_cannot_prepare_the_work_of_a_caller_that_died),
        peer_test(test_a_suspended_branch_can_be_rolled_back_from_anywhere),
        peer_test(test_a_join_that_cannot_share_the_connection_is_refused_with_the_reason),
        peer_test(test_joining_under_the_plain_switch_does_not_pile_up_connections),
    };
    return run_on_switches(TMS, tests, sizeof tests / sizeof *tests);
}
