/* PostgreSQL, when a prepared transaction is someone else's, out of reach, or waiting for a standby. */
#include "tests/facts/facts.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define GID "'42_dHgtMDAwMDE=_Yg=='" /* How pgjdbc spells xid_numbered(1). */
#define AWAITING_STANDBY " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

static const char *other_database_url(void)
{
    return server_url_at(ORDERS, server_port(ORDERS), "postgres");
}

static bool run_in_other_database(const char *sql)
{
    PGconn *conn = PQconnectdb(other_database_url());
    bool done = pq_run(conn, sql);
    PQfinish(conn);
    return done;
}

static int tear_down(void **state)
{
    int status = facts_tear_down(state);
    run_in_other_database("ROLLBACK PREPARED " GID);
    return status;
}

#undef fact_test
#define fact_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, tear_down)

static void test_a_gid_that_another_database_holds_is_refused_and_left_alone(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_true(run_in_other_database("BEGIN; PREPARE TRANSACTION " GID));
    assert_xa(monitor_open(server_url(ORDERS), RMID), XA_OK);

    assert_xa(monitor_prepare(&xid, 1), XA_RBROLLBACK);

    assert_contains(subject->error(), "already in use");
    assert_credited(1, 0);
    assert_true(run_in_other_database("COMMIT PREPARED " GID));
}

static void test_a_branch_in_another_database_is_neither_listed_nor_taken_for_finished(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    XID found;
    assert_true(run_in_other_database("BEGIN; PREPARE TRANSACTION " GID));
    assert_xa(monitor_open(server_url(ORDERS), RMID), XA_OK);

    assert_xa(subject->xa->xa_recover_entry(&found, 1, RMID, TMSTARTRSCAN | TMENDRSCAN), 0);
    assert_call(commit, &xid, TMNOFLAGS, XA_RETRY);

    assert_contains(subject->error(), "another database");
}

static void assert_decision_outlasts_recovery_at(struct bank *bank, const char *orders_url, const char *part)
{
    configure_urls(bank, orders_url, server_url(BILLING));
    assert_int_equal(bank_troth(bank, "recover"), 1);
    assert_contains(bank->shell.output, part);
    assert_int_equal(server_prepared_count(ORDERS), 1);
    bank_configure(bank, "", NULL);
    assert_recovers(bank, 1, VICTIM_AMOUNT);
}

static void test_recovery_as_another_role_reports_the_branch_and_keeps_its_decision(void **state)
{
    kill_victim_at(STEP_DECIDED);

    assert_decision_outlasts_recovery_at(*state, create_clerk(ORDERS), "permission denied");
}

static void test_an_empty_scan_of_another_database_does_not_count_as_finished(void **state)
{
    kill_victim_at(STEP_DECIDED);

    assert_decision_outlasts_recovery_at(*state, other_database_url(), "orders");
}

static char own_sandbox[SCRATCH_PATH_SIZE];
static char other_sandbox[SCRATCH_PATH_SIZE];

static void test_an_empty_scan_of_a_namesake_in_another_cluster_does_not_count_as_finished(void **state)
{
    char url[256];
    snprintf(own_sandbox, sizeof own_sandbox, "%s", sandbox_directory());
    sandbox_use_another();
    snprintf(other_sandbox, sizeof other_sandbox, "%s", sandbox_directory());
    sandbox_run("up");
    snprintf(url, sizeof url, "%s", server_url(ORDERS));
    setenv("TROTH_SANDBOX", own_sandbox, 1);
    kill_victim_at(STEP_DECIDED);

    assert_decision_outlasts_recovery_at(*state, url, "orders");
}

static int remove_other_sandbox(void **state)
{
    setenv("TROTH_SANDBOX", other_sandbox, 1);
    sandbox_run("down");
    setenv("TROTH_SANDBOX", own_sandbox, 1);
    return facts_tear_down(state);
}

static void test_a_prepared_branch_outlives_its_terminated_backend(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_open(server_url(ORDERS), RMID), XA_OK);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    server_run(ORDERS, text("SELECT pg_terminate_backend(%d, %d)", PQbackendPID(troth_pq_xa_conn(RMID)),
                            PATIENCE_MS));

    int code = subject->xa->xa_commit_entry(&xid, RMID, TMNOFLAGS);
    if (code == XAER_RMFAIL)
        code = subject->xa->xa_commit_entry(&xid, RMID, TMNOFLAGS);

    assert_xa(code, XA_OK);
    assert_credited(1, 1);
}

static bool someone_awaits_the_standby(void)
{
    return server_number(ORDERS, "SELECT count(*)" AWAITING_STANDBY) > 0;
}

static void cancel_the_wait(void)
{
    assert_eventually(someone_awaits_the_standby(), PATIENCE_MS);
    server_run(ORDERS, "SELECT pg_cancel_backend(pid)" AWAITING_STANDBY);
}

static void finish_bystanders_statement(void)
{
    for (PGresult *result; (result = PQgetResult(bystander_orders())) != NULL;)
        PQclear(result);
}

static bool a_commit_waits(void)
{
    PGconn *conn = bystander_orders();
    assert_true(PQsendQuery(conn, "UPDATE accounts SET balance = balance WHERE id = 100"));
    assert_eventually(someone_awaits_the_standby() || (PQconsumeInput(conn) && !PQisBusy(conn)), PATIENCE_MS);
    bool waits = PQisBusy(conn);
    if (waits)
        cancel_the_wait();
    finish_bystanders_statement();
    return waits;
}

/* The setting takes hold only once the checkpointer has seen it. */
static void demand_an_absent_standby(void)
{
    set_for_test(ORDERS, "synchronous_standby_names", "absent");
    assert_eventually(a_commit_waits(), PATIENCE_MS);
}

static void test_a_gid_that_another_backend_is_finishing_is_to_be_retried(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_open(server_url(ORDERS), RMID), XA_OK);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    demand_an_absent_standby();
    assert_true(PQsendQuery(bystander_orders(), "COMMIT PREPARED " GID));
    assert_eventually(someone_awaits_the_standby(), PATIENCE_MS);

    assert_call(commit, &xid, TMNOFLAGS, XA_RETRY);

    assert_contains(subject->error(), "busy");
    set_for_test(ORDERS, "synchronous_standby_names", "");
    finish_bystanders_statement();
    assert_call(commit, &xid, TMNOFLAGS, XAER_NOTA);
    assert_credited(1, 1);
}

static void test_an_absent_standby_is_named_by_the_commit_by_recovery_and_by_the_doctor(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "server_timeout = 1s\n", NULL);
    demand_an_absent_standby();
    bank_begin_transfer(bank, 1);

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "wait for a synchronous standby");
    bank_close(bank);
    assert_int_not_equal(bank_troth(bank, "recover"), 0);
    assert_contains(bank->shell.output, "waits for a synchronous standby");
    assert_int_not_equal(bank_troth(bank, "doctor"), 0);
    assert_contains(bank->shell.output, "too few synchronous standbys");

    set_for_test(ORDERS, "synchronous_standby_names", "");
    assert_eventually(!someone_awaits_the_standby(), PATIENCE_MS);
    assert_recovers(bank, 1, 0);
}

static void *commit_on_thread(void *argument)
{
    struct bank *bank = argument;
    bank->err.code = troth_commit(bank->session, &bank->err);
    return NULL;
}

static troth_result commit_with_its_wait_cancelled(struct bank *bank)
{
    pthread_t thread;
    demand_an_absent_standby();
    assert_int_equal(pthread_create(&thread, NULL, commit_on_thread, bank), 0);
    cancel_the_wait();
    set_for_test(ORDERS, "synchronous_standby_names", "");
    assert_int_equal(pthread_join(thread, NULL), 0);
    return bank->err.code;
}

static void test_a_prepare_that_no_standby_confirmed_is_not_a_yes(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);

    assert_result(commit_with_its_wait_cancelled(bank), TROTH_ROLLED_BACK, &bank->err);

    assert_contains(bank->err.message, "synchronous replication");
    assert_eventually(server_prepared_count(ORDERS) == 0, PATIENCE_MS);
    assert_moved(1, 0);
}

static void test_a_commit_that_no_standby_confirmed_is_in_doubt_with_a_warning(void **state)
{
    struct bank *bank = *state;
    open_listening_for(bank, "synchronous replication");
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, ORDERS, "UPDATE accounts SET balance = 0 WHERE id = 1"));

    assert_result(commit_with_its_wait_cancelled(bank), TROTH_IN_DOUBT, &bank->err);

    assert_int_equal(warnings_heard(), 1);
    assert_int_equal(bank_balance(ORDERS, 1), 0);
}

int run_postgresql_finish(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_gid_that_another_database_holds_is_refused_and_left_alone),
        fact_test(test_a_branch_in_another_database_is_neither_listed_nor_taken_for_finished),
        fact_test(test_recovery_as_another_role_reports_the_branch_and_keeps_its_decision),
        fact_test(test_an_empty_scan_of_another_database_does_not_count_as_finished),
        cmocka_unit_test_setup_teardown(
            test_an_empty_scan_of_a_namesake_in_another_cluster_does_not_count_as_finished, bank_set_up,
            remove_other_sandbox),
        fact_test(test_a_prepared_branch_outlives_its_terminated_backend),
        fact_test(test_an_absent_standby_is_named_by_the_commit_by_recovery_and_by_the_doctor),
        fact_test(test_a_gid_that_another_backend_is_finishing_is_to_be_retried),
        fact_test(test_a_prepare_that_no_standby_confirmed_is_not_a_yes),
        fact_test(test_a_commit_that_no_standby_confirmed_is_in_doubt_with_a_warning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
