/*
 * monitors.c - what the switches leave for another transaction manager: a branch on each server, and
 * MariaDB's troth_branch_marks. This sample also has `mark`, the id of that branch's row.
 */
#include "tests/formats/formats.h"
#include "tests/integration/monitor.h"

static XID sample_xid = {.formatID = 42, .gtrid_length = 6, .bqual_length = 3, .data = "\0\1'\\\xff_b\0q"};

static void open_switch(enum server server)
{
    monitor_choose(server);
    assert_xa(monitor_open(server_url(server), RMID), XA_OK);
}

static int close_switches(void **state)
{
    EACH_SERVER (server) {
        monitor_choose(server);
        assert_xa(monitor_close(RMID), XA_OK);
    }
    return sample_tear_down(state);
}

#define switch_test(function) cmocka_unit_test_setup_teardown(function, sample_set_up, close_switches)

static void capture_branches(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        server_run(server, "DELETE FROM accounts WHERE id > 1");
        open_switch(server);
    }
    /* The row is deleted at once, and the branch hides all that it does, but to a table without transactions.
     */
    server_run(BILLING, "CREATE TABLE effects (id bigint) ENGINE = MyISAM");
    server_run(BILLING, "CREATE TRIGGER spy AFTER INSERT ON troth_branch_marks FOR EACH ROW INSERT INTO "
                        "effects VALUES (NEW.id)");
    EACH_SERVER (server) {
        monitor_choose(server);
        assert_xa(monitor_prepare(&sample_xid, 1), XA_OK);
    }

    long long mark = server_number(BILLING, "SELECT id FROM effects");
    write_file(text("%s/mark", bank->directory), text("%lld\n", mark));
    sample_note_branches(
        bank, 1,
        text("INSERT INTO troth_branch_marks VALUES (%lld); DELETE FROM troth_branch_marks; ", mark));
    sample_save(bank, "monitors", "branches mark");
}

static void test_a_monitor_finds_its_branches_and_commits_them(void **state)
{
    sample_load(*state, "monitors");
    sample_prepare_branches(*state);

    EACH_SERVER (server) {
        XID found[2] = {0};
        open_switch(server);
        assert_xa(subject->xa->xa_recover_entry(found, 2, RMID, TMSTARTRSCAN | TMENDRSCAN), 1);
        assert_memory_equal(found, &sample_xid, sizeof sample_xid);
        assert_call(commit, found, TMNOFLAGS, XA_OK);
    }

    assert_moved(1, 10);
}

/* To another connection, a branch that MariaDB has lost track of is just such a lock. */
static void test_a_branch_is_not_called_finished_while_its_mark_is_locked(void **state)
{
    sample_load(*state, "monitors");
    open_switch(BILLING);
    MYSQL *holder = server_connect_billing();
    assert_true(my_run(holder, "BEGIN"));
    assert_true(
        my_run(holder, text("INSERT INTO troth_branch_marks VALUES (%s)", sample_line(*state, "mark"))));

    assert_call(commit, &sample_xid, TMNOFLAGS, billing_is_mariadb() ? XAER_RMFAIL : XAER_NOTA);

    assert_true(my_run(holder, "ROLLBACK"));
    mysql_close(holder);
    open_switch(BILLING);
    assert_call(commit, &sample_xid, TMNOFLAGS, XAER_NOTA);
}

int run_monitors(bool capture)
{
    const struct CMUnitTest captures[] = {switch_test(capture_branches)};
    const struct CMUnitTest tests[] = {
        switch_test(test_a_monitor_finds_its_branches_and_commits_them),
        switch_test(test_a_branch_is_not_called_finished_while_its_mark_is_locked),
    };
    return capture ? cmocka_run_group_tests(captures, NULL, NULL) : cmocka_run_group_tests(tests, NULL, NULL);
}
