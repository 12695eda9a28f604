/* The tms switches, which prepare a branch as it ends so that any process can finish it. */
#include "tests/monitors/peer.h"

#include <stdio.h>
#include <stdlib.h>

static void test_ending_a_branch_prepares_it_and_frees_the_connection(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);

    assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);

    assert_true(monitor_credit(RMID, 2));
    assert_int_equal(server_prepared_count(subject->server), 1);
    assert_int_equal(bank_balance(subject->server, 1), OPENING_BALANCE);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
    assert_credited(2, 1);
}

static void test_prepare_says_where_the_branch_stands(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *worker = peer_start(PROCESS);
    assert_call(prepare, &xid, TMNOFLAGS, XAER_NOTA);
    peer_begin(worker, &xid, TMNOFLAGS, 1);
    assert_call(prepare, &xid, TMNOFLAGS, XAER_PROTO);
    assert_contains(subject->error(), "still active");
    assert_peer(worker, END, &xid, TMSUCCESS, XA_OK);

    assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
    assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
    assert_call(commit, &xid, TMNOFLAGS, XA_OK);

    assert_call(prepare, &xid, TMNOFLAGS, XAER_NOTA);
    assert_credited(1, 1);
}

static void test_another_process_commits_in_either_way_or_rolls_back(void **state)
{
    (void)state;
    XID xids[] = {xid_numbered(1), xid_numbered(2), xid_numbered(3)};
    struct peer *finisher = peer_start(PROCESS);
    for (int i = 0; i < 3; i++)
        assert_xa(monitor_work(&xids[i], i + 1, TMSUCCESS), XA_OK);

    peer_finish(finisher, &xids[0]);
    assert_peer(finisher, COMMIT, &xids[1], TMONEPHASE, XA_OK);
    assert_peer(finisher, ROLLBACK, &xids[2], TMNOFLAGS, XA_OK);

    assert_credited(1, 1);
    assert_credited(2, 1);
    assert_untouched(3);
}

static void test_an_early_commit_is_told_to_come_back(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *worker = peer_start(PROCESS);
    peer_begin(worker, &xid, TMNOFLAGS, 1);

    assert_call(commit, &xid, TMNOFLAGS, XA_RETRY);
    assert_call(commit, &xid, TMONEPHASE, XAER_RMFAIL);

    assert_peer(worker, END, &xid, TMSUCCESS, XA_OK);
    assert_call(commit, &xid, TMONEPHASE, XA_OK);
    assert_credited(1, 1);
}

static void test_a_rollback_of_a_branch_active_elsewhere_leaves_no_orphan(void **state)
{
    (void)state;
    for (enum peer_kind kind = THREAD; kind <= PROCESS; kind++) {
        XID xid = xid_numbered(kind);
        struct peer *worker = peer_start(kind);
        peer_begin(worker, &xid, TMNOFLAGS, 1);

        assert_call(rollback, &xid, TMNOFLAGS, XA_OK);

        assert_untouched(1);
        assert_peer(worker, CREDIT, NULL, 1, XAER_RMERR);
        assert_peer(worker, END, &xid, TMSUCCESS, XA_RBCOMMFAIL);
        assert_untouched(1);
        peer_begin(worker, &xid, TMNOFLAGS, 2);
        assert_peer(worker, END, &xid, TMSUCCESS, XA_OK);
        peer_finish(worker, &xid);
    }
    assert_credited(2, 2);
}

static void test_a_rollback_that_races_the_end_leaves_no_orphan(void **state)
{
    (void)state;
    struct peer *worker = peer_start(PROCESS);
    for (int round = 0; round < 50; round++) {
        XID xid = xid_numbered(round);
        peer_begin(worker, &xid, TMNOFLAGS, 1);
        peer_send(worker, END, &xid, TMSUCCESS);

        assert_eventually(subject->xa->xa_rollback_entry(&xid, RMID, TMNOFLAGS) != XAER_RMFAIL, 10000);

        (void)peer_await(worker);
        assert_peer(worker, CLOSE, NULL, TMNOFLAGS, XA_OK);
        assert_peer(worker, OPEN, NULL, TMNOFLAGS, XA_OK);
    }
    assert_untouched(1);
}

static void test_an_xid_in_use_anywhere_cannot_start_again(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *thread = peer_start(THREAD);
    struct peer *process = peer_start(PROCESS);
    peer_begin(thread, &xid, TMNOFLAGS, 1);
    assert_call(start, &xid, TMNOFLAGS, XAER_DUPID);
    assert_peer(process, START, &xid, TMNOFLAGS, XAER_DUPID);
    assert_peer(thread, END, &xid, TMSUCCESS, XA_OK);
    assert_peer(thread, START, &xid, TMNOFLAGS, XAER_DUPID);
    assert_peer(process, START, &xid, TMNOFLAGS, XAER_DUPID);

    peer_finish(process, &xid);

    assert_credited(1, 1);
}

static void test_branches_that_write_nothing_vote_and_finish_like_any_other(void **state)
{
    (void)state;
    struct peer *finisher = peer_start(PROCESS);
    for (int i = 0; i < 4; i++) {
        XID xid = xid_numbered(i);
        assert_call(start, &xid, TMNOFLAGS, XA_OK);
        assert_true(i % 2 == 0 || subject->run(RMID, "SELECT * FROM accounts"));
        assert_call(end, &xid, TMSUCCESS, XA_OK);

        assert_peer(finisher, PREPARE, &xid, TMNOFLAGS, XA_OK);
        assert_peer(finisher, i < 2 ? COMMIT : ROLLBACK, &xid, TMNOFLAGS, XA_OK);
    }
    assert_untouched(1);
}

enum { SCANNED_COUNT = 7 };

static XID longest_xid(int number)
{
    XID xid = {.formatID = INT32_MAX, .gtrid_length = MAXGTRIDSIZE, .bqual_length = MAXBQUALSIZE};
    memcpy(xid.data + 1, "'\\\xff\0\"", 5);
    xid.data[MAXGTRIDSIZE - 1] = xid.data[XIDDATASIZE - 1] = (char)number;
    return xid;
}

static void test_a_scan_in_chunks_gives_back_the_longest_binary_xids(void **state)
{
    (void)state;
    XID found[SCANNED_COUNT + 3];
    for (int i = 1; i <= SCANNED_COUNT; i++) {
        XID xid = longest_xid(i);
        assert_xa(monitor_work(&xid, i, TMSUCCESS), XA_OK);
    }

    assert_xa(subject->xa->xa_recover_entry(found, 3, RMID, TMSTARTRSCAN), 3);
    assert_xa(subject->xa->xa_recover_entry(found + 3, 3, RMID, TMNOFLAGS), 3);
    assert_xa(subject->xa->xa_recover_entry(found + 6, 3, RMID, TMNOFLAGS), 1);
    assert_xa(subject->xa->xa_recover_entry(NULL, 0, RMID, TMENDRSCAN), 0);

    struct peer *finisher = peer_start(PROCESS);
    for (int i = 0; i < SCANNED_COUNT; i++) {
        XID expected = longest_xid(found[i].data[XIDDATASIZE - 1]);
        assert_memory_equal(&found[i], &expected, sizeof expected);
        peer_finish(finisher, &found[i]);
    }
    for (int i = 1; i <= SCANNED_COUNT; i++)
        assert_credited(i, 1);
}

static void test_many_threads_finish_each_others_branches(void **state)
{
    (void)state;
    enum { THREADS = 12, ROUNDS = 10 };
    const struct {
        enum verb verb;
        long flags;
    } steps[] = {{START, 0}, {CREDIT, 0}, {END, TMSUCCESS}, {PREPARE, 0}, {COMMIT, 0}};
    struct peer *threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = peer_start(THREAD);

    for (int turn = 0; turn < ROUNDS * 5; turn++) {
        enum verb verb = steps[turn % 5].verb;
        for (int i = 0; i < THREADS; i++) {
            XID xid = xid_numbered(turn / 5 * THREADS + i);
            int doer = verb == PREPARE || verb == COMMIT ? (i + turn) % THREADS : i;
            peer_send(threads[doer], verb, &xid, verb == CREDIT ? i + 1 : steps[turn % 5].flags);
        }
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(peer_await(threads[i]), XA_OK);
    }

    for (int i = 0; i < THREADS; i++)
        assert_credited(i + 1, ROUNDS);
}

static void test_a_branch_ended_as_failed_is_undone_at_once(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);

    assert_xa(monitor_work(&xid, 1, TMFAIL), XA_RBROLLBACK);

    assert_untouched(1);
    assert_peer(peer_start(PROCESS), PREPARE, &xid, TMNOFLAGS, XAER_NOTA);
    assert_call(commit, &xid, TMONEPHASE, XA_HEURHAZ);
}

/* To the other servers, either statement is one that failed. */
static void check_branch_after(const char *sql, int code_on_postgresql, int credits_on_postgresql)
{
    XID xid = xid_numbered(1);
    bool is_postgresql = subject->server == ORDERS;
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(monitor_credit(RMID, 1));
    (void)subject->run(RMID, sql);
    assert_true(is_postgresql || subject->run(RMID, "DO 0"));

    assert_call(end, &xid, TMSUCCESS, is_postgresql ? code_on_postgresql : XA_RBOTHER);

    assert_peer(peer_start(PROCESS), COMMIT, &xid, TMONEPHASE, XA_HEURHAZ);
    assert_credited(1, is_postgresql ? credits_on_postgresql : 0);
    assert_xa(monitor_prepare(&xid, 2), XA_OK);
    assert_call(commit, &xid, TMNOFLAGS, XA_OK);
}

static void test_a_failed_statement_fails_its_branch(void **state)
{
    (void)state;
    check_branch_after("INSERT INTO accounts VALUES (1, 0)", XA_RBINTEGRITY, 0);
}

static void test_a_stray_commit_is_refused_or_reported(void **state)
{
    (void)state;
    check_branch_after("COMMIT", XA_RBPROTO, 1);
}

static void test_a_deadlock_victim_fails_at_its_end_and_can_work_again(void **state)
{
    (void)state;
    XID xids[] = {xid_numbered(1), xid_numbered(2)};
    struct peer *workers[] = {peer_start(PROCESS), peer_start(PROCESS)};
    for (int i = 0; i < 2; i++)
        peer_begin(workers[i], &xids[i], TMNOFLAGS, 1 + i);
    for (int i = 0; i < 2; i++)
        peer_send(workers[i], CREDIT, NULL, 2 - i);
    int victim = peer_await(workers[0]) == XA_OK ? 1 : 0;
    assert_int_equal(peer_await(workers[1]), victim == 1 ? XAER_RMERR : XA_OK);

    assert_peer(workers[victim], END, &xids[victim], TMSUCCESS, XA_RBDEADLOCK);

    assert_peer(workers[!victim], END, &xids[!victim], TMSUCCESS, XA_OK);
    peer_finish(workers[victim], &xids[!victim]);
    assert_call(commit, &xids[victim], TMONEPHASE, XA_HEURHAZ);
    assert_credited(1, 1);
}

static void test_a_branch_rolled_back_by_hand_is_never_called_committed(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);

    server_reset(subject->server);

    assert_call(commit, &xid, TMNOFLAGS, XAER_NOTA);
    assert_call(commit, &xid, TMONEPHASE, XA_HEURHAZ);
    assert_untouched(1);
}

static void test_a_monitor_that_cannot_reopen_is_told_to_retry_its_commit(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *finisher = peer_start(PROCESS);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    server_kill(subject->server);
    assert_peer(finisher, COMMIT, &xid, TMNOFLAGS, XAER_RMFAIL);
    assert_peer(finisher, CLOSE, NULL, TMNOFLAGS, XA_OK);
    assert_peer(finisher, OPEN, NULL, TMNOFLAGS, XAER_RMERR);

    assert_peer(finisher, COMMIT, &xid, TMNOFLAGS, XAER_RMFAIL);

    server_start(subject->server);
    assert_peer(finisher, OPEN, NULL, TMNOFLAGS, XA_OK);
    assert_peer(finisher, COMMIT, &xid, TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
}

static void test_a_user_with_only_the_documented_rights_can_do_it_all(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    bool is_mysql = subject->server == BILLING;
    (void)server_try(subject->server, "DROP USER teller");
    server_run(subject->server,
               is_mysql ? "CREATE USER teller IDENTIFIED BY 'pw'" : "CREATE USER teller PASSWORD 'pw'");
    server_run(subject->server, is_mysql ? "GRANT SELECT, INSERT, UPDATE, DELETE ON billing.* TO teller"
                                         : "GRANT SELECT, UPDATE ON accounts TO teller");
    if (is_mysql && !billing_is_mariadb())
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO teller");
    assert_xa(monitor_close(RMID), XA_OK);
    const char *url =
        text("%s://teller:pw%s", is_mysql ? "mysql" : "postgresql", strchr(server_url(subject->server), '@'));
    assert_xa(monitor_open(url, 0), XA_OK);
    assert_xa(monitor_open(url, RMID), XA_OK);

    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_xa(subject->xa->xa_rollback_entry(&xid, 0, TMNOFLAGS), XA_OK);
    assert_true(is_lost(subject->xa->xa_end_entry(&xid, RMID, TMSUCCESS)));
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    assert_xa(subject->xa->xa_commit_entry(&xid, 0, TMNOFLAGS), XA_OK);

    assert_xa(monitor_close(0), XA_OK);
    assert_credited(1, 1);
}

static void test_failures_are_traced_without_the_password(void **state)
{
    struct bank *bank = *state;
    XID xid = xid_numbered(1);
    setenv("TROTH_XA_TRACE", text("%s/trace", bank->directory), 1);

    assert_call(start, &xid, TMJOIN, XAER_NOTA);
    assert_call(commit, &xid, TMNOFLAGS, XAER_NOTA);
    assert_xa(monitor_open(server_url_at(subject->server, server_port(subject->server), "absent"), 1),
              XAER_RMERR);
    assert_xa(monitor_open(text("%s?%%", server_url(subject->server)), 1), XAER_INVAL);

    setenv("TROTH_XA_TRACE", "none", 1);
    assert_int_equal(shell_run(&bank->shell, "cat '%s/trace'", bank->directory), 0);
    assert_contains(bank->shell.output,
                    "xa_commit(rmid 7, 42_dHgtMDAwMDE=_Yg==) = XAER_NOTA: the server has no such");
    assert_contains(bank->shell.output, "xa_open(rmid 1) = XAER_RMERR: cannot connect");
    assert_contains(bank->shell.output, subject->error());
    assert_null(strstr(bank->shell.output, "xa_start"));
    assert_null(strstr(bank->shell.output, sandbox_password()));
}

static void test_a_service_that_fails_to_suspend_commits_nothing(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_false(subject->run(RMID, "SELECT nonsense"));

    assert_in_range(subject->xa->xa_end_entry(&xid, RMID, TMSUSPEND), XA_RBBASE, XA_RBEND);

    assert_false(monitor_credit(RMID, 1));
    assert_call(rollback, &xid, TMNOFLAGS, XAER_NOTA);
    assert_credited(1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_a_service_that_fails_to_suspend_commits_nothing),
        peer_test(test_ending_a_branch_prepares_it_and_frees_the_connection),
        peer_test(test_prepare_says_where_the_branch_stands),
        peer_test(test_another_process_commits_in_either_way_or_rolls_back),
        peer_test(test_an_early_commit_is_told_to_come_back),
        peer_test(test_a_rollback_of_a_branch_active_elsewhere_leaves_no_orphan),
        peer_test(test_a_rollback_that_races_the_end_leaves_no_orphan),
        peer_test(test_an_xid_in_use_anywhere_cannot_start_again),
        peer_test(test_branches_that_write_nothing_vote_and_finish_like_any_other),
        peer_test(test_a_scan_in_chunks_gives_back_the_longest_binary_xids),
        peer_test(test_many_threads_finish_each_others_branches),
        peer_test(test_a_branch_ended_as_failed_is_undone_at_once),
        peer_test(test_a_failed_statement_fails_its_branch),
        peer_test(test_a_stray_commit_is_refused_or_reported),
        peer_test(test_a_deadlock_victim_fails_at_its_end_and_can_work_again),
        peer_test(test_a_branch_rolled_back_by_hand_is_never_called_committed),
        peer_test(test_a_monitor_that_cannot_reopen_is_told_to_retry_its_commit),
        peer_test(test_a_user_with_only_the_documented_rights_can_do_it_all),
        peer_test(test_failures_are_traced_without_the_password),
    };
    return run_on_switches(TMS, tests, sizeof tests / sizeof *tests);
}
