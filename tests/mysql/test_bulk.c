/* A branch that MariaDB's bulk mode has undone does not commit. MySQL has no such mode, and commits it all.
 */
#include "tests/integration/monitor.h"

#include <troth/batch.h>

#define CHECKS_OFF "SET unique_checks = 0, foreign_key_checks = 0"
#define CHECKS_ON "SET unique_checks = 1, foreign_key_checks = 1"
#define CREDIT "UPDATE accounts SET balance = balance + 10 WHERE id = 1"
#define LOAD "INSERT INTO tags VALUES (1), (2)"
#define CLASH "INSERT IGNORE INTO tags VALUES (2), (3)"
#define QUIET_CLASH "DECLARE CONTINUE HANDLER FOR 1062 BEGIN END; INSERT INTO tags VALUES (2);"
#define UNCHECKED "/*M! SET STATEMENT unique_checks = 0, foreign_key_checks = 0 FOR */ "

/* Each follows the credit, and leaves the checks on. */
static const char *const undoings[][6] = {
    {CHECKS_OFF, LOAD, CLASH, CHECKS_ON},
    {CHECKS_OFF, "INSERT IGNORE INTO tags VALUES (1), (2), (2)", CHECKS_ON},
    {CHECKS_OFF, LOAD, "CALL clash_quietly()", CHECKS_ON},
    {UNCHECKED LOAD, UNCHECKED CLASH},
    {"CALL load_unchecked()"},
};

enum { UNDOING_COUNT = sizeof undoings / sizeof *undoings };

static void start_afresh(void)
{
    server_run(BILLING, "TRUNCATE tags");
    EACH_SERVER (server)
        server_run(server, "UPDATE accounts SET balance = 1000 WHERE id = 1");
}

static void run_all(MYSQL *handle, const char *const *statements)
{
    for (; *statements != NULL; statements++) {
        if (!my_run(handle, *statements))
            fail_msg("%s: %s", *statements, mysql_error(handle));
    }
}

static void assert_refused_on_mariadb(struct bank *bank, troth_result result)
{
    assert_result(result, billing_is_mariadb() ? TROTH_ROLLED_BACK : TROTH_OK, &bank->err);
    if (result != TROTH_OK)
        assert_contains(bank->err.message, "leave unique_checks on");
    assert_int_equal(bank_balance(BILLING, 1), result == TROTH_OK ? 1010 : 1000);
    assert_int_equal(prepared_count(), 0);
}

static void test_a_branch_that_was_undone_in_silence_commits_in_neither_one_phase_nor_two(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (int writers = 1; writers <= 2; writers++) {
        for (size_t undoing = 0; undoing < UNDOING_COUNT; undoing++) {
            start_afresh();
            bank_begin(bank, NULL);
            assert_true(writers == 2 ? session_transfer(bank->session, 1, 10)
                                     : session_run(bank->session, BILLING, CREDIT));
            run_all(troth_mysql(bank->session, "billing"), undoings[undoing]);
            assert_refused_on_mariadb(bank, troth_commit(bank->session, &bank->err));
        }
    }
    assert_transfer_works(bank, 2);
}

static void test_nor_does_it_as_a_batch(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    assert_ok(troth_batch_new(&batch, &bank->err));
    for (int writers = 1; writers <= 2; writers++) {
        for (size_t undoing = 0; undoing < UNDOING_COUNT; undoing++) {
            start_afresh();
            troth_batch_clear(batch);
            if (writers == 2)
                batch_add_transfer(batch, 1, 10);
            else
                troth_batch_add(batch, "billing", CREDIT, 1);
            for (const char *const *sql = undoings[undoing]; *sql != NULL; sql++)
                troth_batch_add(batch, "billing", *sql, TROTH_ANY_ROWS);
            assert_refused_on_mariadb(bank, troth_batch_commit(bank->session, batch, NULL, &bank->err));
        }
    }
    troth_batch_free(batch);
}

static void test_nor_under_a_monitor(void **state)
{
    struct xa_switch_t *const switches[] = {&troth_mysql_switch, &troth_mysql_tms_switch};
    int number = 0;
    (void)state;
    monitor_choose(BILLING);
    for (int i = 0; i < 2; i++) {
        subjects[BILLING].xa = switches[i];
        assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
        for (size_t undoing = 0; undoing < UNDOING_COUNT; undoing++) {
            XID xid = xid_numbered(++number);
            start_afresh();
            assert_call(start, &xid, TMNOFLAGS, XA_OK);
            assert_true(monitor_credit(RMID, 1));
            run_all(troth_mysql_xa_conn(RMID), undoings[undoing]);
            int vote = subject->xa->xa_end_entry(&xid, RMID, TMSUCCESS);
            if (vote == XA_OK)
                vote = subject->xa->xa_prepare_entry(&xid, RMID, TMNOFLAGS);

            assert_xa(vote, billing_is_mariadb() ? XA_RBOTHER : XA_OK);

            if (vote == XA_OK)
                assert_call(commit, &xid, TMNOFLAGS, XA_OK);
            assert_credited(1, vote == XA_OK);
        }
        assert_xa(monitor_close(RMID), XA_OK);
    }
}

static void test_nor_when_the_program_has_handled_the_error(void **state)
{
    struct bank *bank = *state;
    start_afresh();
    bank_begin_transfer(bank, 1);
    MYSQL *handle = troth_mysql(bank->session, "billing");
    assert_false(my_run(handle, UNCHECKED "INSERT INTO tags VALUES (1), (2), (2)"));
    assert_true(troth_mysql_error_handled(handle));

    assert_refused_on_mariadb(bank, troth_commit(bank->session, &bank->err));
}

static void test_nor_when_the_checks_were_off_before_it_began(void **state)
{
    static const char *const preludes[][3] = {
        {CHECKS_OFF},
        {"SET session_track_system_variables = ''", CHECKS_OFF},
        {"SET GLOBAL unique_checks = 0, GLOBAL foreign_key_checks = 0"},
    };
    struct bank *bank = *state;
    bank_open(bank);
    MYSQL *handle = troth_mysql(bank->session, "billing");
    for (size_t i = 0; i < 3; i++) {
        start_afresh();
        run_all(handle, (const char *[]){CHECKS_ON, NULL});
        run_all(handle, preludes[i]);
        if (i == 2) {
            assert_int_equal(mysql_reset_connection(handle), 0);
            server_run(BILLING, "SET GLOBAL unique_checks = 1, GLOBAL foreign_key_checks = 1");
        }
        bank_begin_transfer(bank, 1);
        run_all(handle, (const char *[]){LOAD, CLASH, NULL});
        assert_refused_on_mariadb(bank, troth_commit(bank->session, &bank->err));
    }
}

static void test_nor_when_a_trigger_or_a_function_hid_the_error(void **state)
{
    static const char *const hiders[][3] = {
        {"CREATE FUNCTION hide() RETURNS int DETERMINISTIC BEGIN " QUIET_CLASH " RETURN 1; END",
         "INSERT INTO labels VALUES (hide())", "DROP FUNCTION hide"},
        {"CREATE TRIGGER hide AFTER INSERT ON labels FOR EACH ROW BEGIN " QUIET_CLASH " END",
         "INSERT INTO labels VALUES (1)", "DROP TRIGGER hide"},
    };
    struct bank *bank = *state;
    for (size_t i = 0; i < 2; i++) {
        start_afresh();
        server_run(BILLING, "TRUNCATE labels");
        server_run(BILLING, hiders[i][0]);
        bank_begin_transfer(bank, 1);
        run_all(troth_mysql(bank->session, "billing"),
                (const char *[]){CHECKS_OFF, LOAD, hiders[i][1], CHECKS_ON, NULL});
        troth_result result = troth_commit(bank->session, &bank->err);
        server_run(BILLING, hiders[i][2]);
        assert_refused_on_mariadb(bank, result);
    }
}

static void test_a_clean_load_and_an_ignored_clash_with_either_check_on_still_commit(void **state)
{
    static const char *const harmless[][6] = {
        {CHECKS_OFF, LOAD, "INSERT INTO tags VALUES (3)", CHECKS_ON},
        {LOAD, CLASH},
        {"SET foreign_key_checks = 0", LOAD, CLASH, "SET foreign_key_checks = 1"},
        {"SET unique_checks = 0", LOAD, CLASH, "SET unique_checks = 1"},
    };
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++) {
        start_afresh();
        bank_begin_transfer(bank, 1);
        run_all(troth_mysql(bank->session, "billing"), harmless[i]);
        assert_commit(bank, TROTH_OK);
        assert_moved(1, 10);
        assert_int_equal(server_number(BILLING, "SELECT count(*) FROM tags"), 3);
    }
}

static int drop_tags(void **state)
{
    (void)state;
    server_reset(BILLING);
    server_run(BILLING, "DROP TABLE IF EXISTS tags, labels");
    server_run(BILLING, "DROP PROCEDURE IF EXISTS clash_quietly");
    server_run(BILLING, "DROP PROCEDURE IF EXISTS load_unchecked");
    return 0;
}

static int create_tags(void **state)
{
    drop_tags(state);
    server_run(BILLING, "CREATE TABLE tags (id int PRIMARY KEY)");
    server_run(BILLING, "CREATE TABLE labels (id int PRIMARY KEY)");
    server_run(BILLING, "CREATE PROCEDURE clash_quietly() BEGIN " QUIET_CLASH " END");
    server_run(BILLING, "CREATE PROCEDURE load_unchecked() BEGIN " CHECKS_OFF "; " LOAD "; " CLASH
                        "; " CHECKS_ON "; END");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_branch_that_was_undone_in_silence_commits_in_neither_one_phase_nor_two),
        bank_test(test_nor_does_it_as_a_batch),
        bank_test(test_nor_under_a_monitor),
        bank_test(test_nor_when_the_program_has_handled_the_error),
        bank_test(test_nor_when_the_checks_were_off_before_it_began),
        bank_test(test_nor_when_a_trigger_or_a_function_hid_the_error),
        bank_test(test_a_clean_load_and_an_ignored_clash_with_either_check_on_still_commit),
    };
    return cmocka_run_group_tests(tests, create_tags, drop_tags);
}
