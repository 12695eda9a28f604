/* Whatever an application does with an ODBC handle, a commit is reported only if it is true. */
#include "tests/odbc/through_odbc.h"

#include <signal.h>
#include <stdlib.h>

static const char duplicate_key[] = "INSERT INTO accounts VALUES (1, 0)";

static SQLHDBC handle_for(struct bank *bank, enum server server)
{
    return troth_odbc(bank->session, server_name(server));
}

static SQLRETURN set_autocommit(SQLHDBC handle, bool on)
{
    return SQLSetConnectAttr(handle, SQL_ATTR_AUTOCOMMIT, on ? (SQLPOINTER)SQL_AUTOCOMMIT_ON : NULL, 0);
}

static void test_prepared_statements_kept_from_before_belong_to_each_transaction(void **state)
{
    struct bank *bank = *state;
    SQLHSTMT statements[2];
    SQLINTEGER changes[2] = {-AMOUNT, AMOUNT};
    bank_open(bank);
    EACH_SERVER (server) {
        SQLAllocHandle(SQL_HANDLE_STMT, handle_for(bank, server), &statements[server]);
        SQLPrepare(statements[server], odbc_text("UPDATE accounts SET balance = balance + ? WHERE id = 1"),
                   SQL_NTS);
        SQLBindParameter(statements[server], 1, SQL_PARAM_INPUT, SQL_C_SLONG, SQL_INTEGER, 0, 0,
                         &changes[server], 0, NULL);
    }

    for (int round = 0; round < 4; round++) {
        bank_begin(bank, NULL);
        assert_int_equal(SQLExecute(statements[ORDERS]), SQL_SUCCESS);
        assert_int_equal(SQLExecute(statements[BILLING]), SQL_SUCCESS);
        assert_result((round % 2 == 0 ? troth_rollback : troth_commit)(bank->session, &bank->err), TROTH_OK,
                      &bank->err);
        assert_moved(1, (round + 1) / 2 * AMOUNT);
    }
}

static bool keep_handle(void *context, const char *resource, void *handle)
{
    ((SQLHDBC *)context)[strcmp(resource, "orders") == 0 ? ORDERS : BILLING] = handle;
    return true;
}

static void test_a_handle_kept_by_the_on_connect_callback_belongs_to_each_transaction(void **state)
{
    struct bank *bank = *state;
    SQLHDBC kept[2] = {0};
    troth_config *config;
    assert_result(troth_config_load(getenv("TROTH_CONFIG"), &config, &bank->err), TROTH_OK, &bank->err);
    troth_config_on_connect(config, keep_handle, kept);
    assert_result(troth_open_config(config, &bank->tm, &bank->err), TROTH_OK, &bank->err);
    troth_config_free(config);
    assert_result(troth_session_open(bank->tm, &bank->session, &bank->err), TROTH_OK, &bank->err);
    bank_begin(bank, &(troth_options){.start = (const char *[]){"orders", NULL}});
    assert_commit(bank, TROTH_OK);

    bank_begin(bank, NULL);
    assert_true(odbc_execute(kept[ORDERS], "UPDATE accounts SET balance = 0 WHERE id = 1"));
    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);

    assert_moved(1, 0);
}

static void test_the_application_cannot_commit_a_postgresql_branch(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (int way = 0; way < 4; way++) {
        bank_begin_transfer(bank, 1);
        SQLHDBC orders = handle_for(bank, ORDERS);

        if (way == 0)
            assert_false(odbc_execute(orders, "COMMIT"));
        else if (way == 1)
            assert_int_equal(SQLEndTran(SQL_HANDLE_DBC, orders, SQL_COMMIT), SQL_ERROR);
        else
            set_autocommit(orders, false); /* psqlODBC commits at any change of mode. */
        if (way == 3) /* This opens a new transaction, which must not be taken for the branch. */
            assert_true(session_transfer(bank->session, 1, AMOUNT));

        assert_commit(bank, TROTH_MIXED);
        assert_contains(bank->err.message, "ended the transaction itself");
        assert_moved(1, 0);
    }
    assert_transfer_works(bank, 2);
}

static void test_work_after_a_stray_rollback_is_reported_as_mixed_by_commit_and_rollback(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (int account = 1; account <= 2; account++) {
        bank_begin_transfer(bank, account);
        assert_int_equal(SQLEndTran(SQL_HANDLE_DBC, handle_for(bank, ORDERS), SQL_ROLLBACK), SQL_SUCCESS);
        assert_true(session_transfer(bank->session, account, AMOUNT));

        assert_result((account == 1 ? troth_commit : troth_rollback)(bank->session, &bank->err), TROTH_MIXED,
                      &bank->err);

        assert_int_equal(bank_balance(BILLING, account), OPENING_BALANCE);
    }
}

static void test_an_error_in_a_later_transaction_does_not_hide_a_stray_rollback(void **state)
{
    struct bank *bank = *state;
    for (int account = 1; account <= 2; account++) {
        bank_open(bank);
        bank_begin_transfer(bank, account);
        assert_true(session_run(bank->session, ORDERS, "ROLLBACK"));
        assert_true(session_transfer(bank->session, account, AMOUNT));
        assert_false(session_run(bank->session, ORDERS, text("BEGIN; %s", duplicate_key)));

        assert_result((account % 2 == 0 ? troth_commit : troth_rollback)(bank->session, &bank->err),
                      TROTH_MIXED, &bank->err);

        assert_int_equal(bank_balance(ORDERS, account), OPENING_BALANCE - AMOUNT);
        assert_int_equal(bank_balance(BILLING, account), OPENING_BALANCE);
        assert_transfer_works(bank, 10 + account);
        bank_close(bank);
    }
}

static void test_a_lost_connection_does_not_hide_work_committed_with_autocommit_off(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (int account = 1; account <= 2; account++) {
        bank_begin_transfer(bank, account);
        SQLHDBC orders = handle_for(bank, ORDERS);
        set_autocommit(orders, false);
        assert_true(session_transfer(bank->session, account, AMOUNT));
        assert_int_equal(SQLEndTran(SQL_HANDLE_DBC, orders, SQL_COMMIT), SQL_SUCCESS);
        server_reset(ORDERS);

        assert_result((account == 1 ? troth_commit : troth_rollback)(bank->session, &bank->err), TROTH_MIXED,
                      &bank->err);

        assert_int_equal(bank_balance(ORDERS, account), OPENING_BALANCE - AMOUNT);
        assert_int_equal(bank_balance(BILLING, account), OPENING_BALANCE);
    }
    assert_transfer_works(bank, 3);
}

static void survive_a_failure(struct bank *bank, enum server server)
{
    assert_true(session_run(bank->session, server, "SAVEPOINT mine"));
    assert_false(session_run(bank->session, server, duplicate_key));
    assert_true(session_run(bank->session, server, "ROLLBACK TO mine"));
    assert_true(session_run(bank->session, server, "RELEASE SAVEPOINT mine"));
}

static void test_rolling_back_to_a_savepoint_answers_one_failure(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    EACH_SERVER (server) {
        int account = (int)server + 1;
        bank_begin_transfer(bank, account);
        survive_a_failure(bank, server);
        assert_false(session_run(bank->session, server, duplicate_key));
        assert_commit(bank, TROTH_ROLLED_BACK);

        bank_begin(bank, NULL);
        survive_a_failure(bank, server);
        assert_true(session_transfer(bank->session, account, AMOUNT));
        survive_a_failure(bank, server);
        assert_commit(bank, TROTH_OK);

        assert_moved(account, AMOUNT);
    }
}

static void test_damage_found_at_prepare_is_reported_by_rollback_until_it_is_forgotten(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    XID other = xid_numbered(2);
    XID listed[2];
    monitor_choose(ORDERS);
    assert_xa(monitor_open(odbc_url(ORDERS), RMID), XA_OK);
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(subject->run(RMID, "ROLLBACK"));
    assert_true(monitor_credit(RMID, 1));
    assert_call(end, &xid, TMSUCCESS, XA_OK);

    assert_call(prepare, &xid, TMNOFLAGS, XAER_RMERR);

    assert_call(rollback, &other, TMNOFLAGS, XAER_NOTA);
    assert_call(rollback, &xid, TMNOFLAGS, XA_HEURMIX);
    assert_contains(subject->error(), "ended the transaction itself");
    assert_xa(monitor_close(RMID), XA_OK);
    assert_xa(monitor_open(odbc_url(ORDERS), RMID), XA_OK);
    assert_xa(subject->xa->xa_recover_entry(listed, 2, RMID, TMSTARTRSCAN | TMENDRSCAN), 1);
    assert_memory_equal(listed[0].data, xid.data, (size_t)(xid.gtrid_length + xid.bqual_length));
    assert_call(start, &xid, TMNOFLAGS, XAER_DUPID);
    assert_call(forget, &xid, TMJOIN, XAER_INVAL);
    assert_call(rollback, &xid, TMNOFLAGS, XA_HEURMIX);

    assert_call(forget, &xid, TMNOFLAGS, XA_OK);

    assert_call(rollback, &xid, TMNOFLAGS, XAER_NOTA);
    assert_call(forget, &xid, TMNOFLAGS, XAER_NOTA);
    assert_credited(1, 1);
    assert_xa(monitor_close(RMID), XA_OK);
}

static void test_the_application_cannot_end_a_mariadb_branch(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin_transfer(bank, 1);
    SQLHDBC billing = handle_for(bank, BILLING);

    set_autocommit(billing, false);
    assert_int_equal(SQLEndTran(SQL_HANDLE_DBC, billing, SQL_COMMIT), SQL_ERROR);
    assert_int_equal(SQLEndTran(SQL_HANDLE_DBC, billing, SQL_ROLLBACK), SQL_ERROR);
    assert_int_equal(set_autocommit(billing, true), SQL_ERROR);

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
    assert_transfer_works(bank, 1);
}

static void test_autocommit_may_be_turned_off_between_transactions(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (int account = 1; account <= 3; account++) {
        EACH_SERVER (server)
            assert_int_equal(set_autocommit(handle_for(bank, server), false), SQL_SUCCESS);
        bank_begin_transfer(bank, account);
        assert_moved(account, 0);

        assert_commit(bank, TROTH_OK);

        assert_null(troth_pending(bank->session, 0));
        assert_moved(account, AMOUNT);
    }
}

static void test_turning_autocommit_on_never_commits_a_local_transaction(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    EACH_SERVER (server) {
        SQLHDBC handle = handle_for(bank, server);
        set_autocommit(handle, false);
        assert_true(odbc_execute(handle, "UPDATE accounts SET balance = 0 WHERE id = 1"));

        assert_result(troth_begin(bank->session, NULL, &bank->err), TROTH_ERESOURCE, &bank->err);

        assert_contains(bank->err.message, "local transaction");
        assert_int_equal(SQLEndTran(SQL_HANDLE_DBC, handle, SQL_ROLLBACK), SQL_SUCCESS);
        assert_moved(1, 0);
    }
    assert_transfer_works(bank, 1);
}

static void test_a_monitor_finishes_anothers_branch_with_autocommit_off(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        XID xid = xid_numbered(1);
        monitor_choose(server);
        assert_xa(monitor_open(odbc_url(server), RMID), XA_OK);
        assert_xa(monitor_prepare(&xid, 1), XA_OK);
        assert_xa(monitor_close(RMID), XA_OK);
        test_sleep_ms(200); /* MariaDB must have let go of it. */
        assert_xa(monitor_open(odbc_url(server), RMID), XA_OK);
        set_autocommit(troth_odbc_xa_conn(RMID), false);

        assert_call(commit, &xid, TMNOFLAGS, XA_OK);

        assert_credited(1, 1);
        assert_xa(monitor_close(RMID), XA_OK);
    }
}

static void test_the_tms_switch_prepares_at_the_end_and_another_connection_commits(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        XID xid = xid_numbered(1);
        struct subject detached = subjects[server];
        detached.xa = &troth_odbc_tms_switch;
        subject = &detached;
        assert_xa(monitor_open(odbc_url(server), RMID), XA_OK);
        assert_xa(monitor_open(odbc_url(server), 1), XA_OK);
        assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
        assert_call(start, &xid, TMNOFLAGS, XAER_DUPID);

        assert_xa(subject->xa->xa_prepare_entry(&xid, 1, TMNOFLAGS), XA_OK);
        assert_xa(subject->xa->xa_commit_entry(&xid, 1, TMNOFLAGS), XA_OK);

        assert_credited(1, 1);
        assert_xa(monitor_close(1), XA_OK);
        assert_xa(monitor_close(RMID), XA_OK);
    }
    monitor_choose(ORDERS);
}

static void test_a_failed_statement_fails_the_transaction_wherever_it_stands(void **state)
{
    static const char *const failures[] = {duplicate_key, "UPDATE accounts SET balance = -1 WHERE id = 50",
                                           "UPDATE accounts SET balance = NULL WHERE id = 50",
                                           "SELECT (SELECT id FROM accounts) FROM accounts"};
    struct bank *bank = *state;
    EACH_SERVER (server)
        server_run(server, "ALTER TABLE accounts ADD CHECK (balance >= 0)");
    bank_open(bank);
    EACH_SERVER (server) {
        for (size_t i = 0; i < 2 * sizeof failures / sizeof *failures; i++) {
            bank_begin_transfer(bank, 1);
            assert_false(session_run(bank->session, server, failures[i / 2]));
            if (i % 2 == 1)
                (void)session_transfer(bank->session, 2, AMOUNT);

            assert_commit(bank, TROTH_ROLLED_BACK);

            assert_contains(bank->err.message, "a statement failed");
            assert_moved(1, 0);
        }
        bank_begin_transfer(bank, 1);
        assert_false(session_run(bank->session, server, "UPDATE absent SET balance = 0"));
        assert_commit(bank, TROTH_ROLLED_BACK);
        assert_false(session_run(bank->session, server, duplicate_key)); /* This is in no transaction. */
    }
    assert_transfer_works(bank, 1);
}

static void test_no_setting_lets_psqlodbc_hide_a_failed_statement(void **state)
{
    static const char *const settings[] = {"Protocol=7.4-1", "Protocol=7.4-2", "A1=7.4-1", "Protocol=7.4"};
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        odbc_open(bank, "", settings[i], "");
        bank_begin_transfer(bank, 1);
        assert_false(session_run(bank->session, ORDERS, duplicate_key));
        assert_false(session_transfer(bank->session, 1, AMOUNT));

        assert_commit(bank, TROTH_ROLLED_BACK);

        assert_moved(1, 0);
        bank_close(bank);
    }
}

static void test_a_switch_refuses_a_branch_in_which_a_statement_failed(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        for (int detaches = 0; detaches <= 1; detaches++) {
            XID xid = xid_numbered(1);
            struct subject chosen = subjects[server];
            chosen.xa = detaches ? &troth_odbc_tms_switch : &troth_odbc_switch;
            subject = &chosen;
            assert_xa(monitor_open(odbc_url(server), RMID), XA_OK);
            assert_call(start, &xid, TMNOFLAGS, XA_OK);
            assert_true(monitor_credit(RMID, 1));
            assert_false(subject->run(RMID, duplicate_key));
            (void)monitor_credit(RMID, 1);

            int code = subject->xa->xa_end_entry(&xid, RMID, TMSUCCESS);
            code = code == XA_OK ? subject->xa->xa_prepare_entry(&xid, RMID, TMNOFLAGS) : code;

            assert_in_range(code, XA_RBBASE, XA_RBEND);
            (void)subject->xa->xa_rollback_entry(&xid, RMID, TMNOFLAGS);
            assert_credited(1, 0);
            assert_xa(monitor_close(RMID), XA_OK);
        }
    }
    monitor_choose(ORDERS);
}

static void test_a_mariadb_branch_that_a_bulk_load_undid_is_not_committed(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "CREATE OR REPLACE TABLE tags (id int PRIMARY KEY)");
    bank_open(bank);
    assert_true(session_run(bank->session, BILLING, "SET unique_checks = 0, foreign_key_checks = 0"));
    bank_begin_transfer(bank, 1);
    assert_true(session_run(bank->session, BILLING, "INSERT INTO tags VALUES (1), (2)"));
    (void)session_run(bank->session, BILLING, "INSERT IGNORE INTO tags VALUES (2), (3)");

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_moved(1, 0);
}

/* Of two that wait for each other, InnoDB undoes the transaction that has written less. */
static void test_a_mariadb_branch_that_lost_a_deadlock_is_not_committed(void **state)
{
    struct bank *bank = *state;
    static const char wait_for_ours[] = "UPDATE accounts SET balance = 0 WHERE id = 1";
    MYSQL *rival = server_connect_billing();
    bank_begin_transfer(bank, 1);
    assert_true(my_run(rival, "BEGIN") && my_run(rival, "UPDATE accounts SET balance = 0 WHERE id > 50"));
    assert_int_equal(mysql_send_query(rival, wait_for_ours, strlen(wait_for_ours)), 0);
    assert_false(session_run(bank->session, BILLING, "UPDATE accounts SET balance = 0 WHERE id = 99"));

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_int_equal(bank->err.retry, TROTH_RETRY_NOW);
    mysql_close(rival);
    assert_transfer_works(bank, 1);
}

static void test_an_error_that_aborts_the_branch_is_never_reported_as_a_commit(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, NULL); /* One phase, while billing's handle has not been fetched. */
    assert_false(session_run(bank->session, ORDERS, duplicate_key));
    assert_commit(bank, TROTH_ROLLED_BACK);

    bank_begin_transfer(bank, 1);
    assert_false(session_run(bank->session, ORDERS, duplicate_key));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "a statement failed");

    bank_begin_transfer(bank, 1);
    assert_false(session_run(bank->session, ORDERS, duplicate_key));
    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);
    assert_transfer_works(bank, 1);
}

static void test_a_refused_prepare_rolls_back_and_quotes_no_row(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "DROP TABLE IF EXISTS late; CREATE TABLE late (id int UNIQUE INITIALLY DEFERRED)");
    bank_open(bank);
    bank_begin_transfer(bank, 1);
    assert_true(session_run(bank->session, ORDERS, "INSERT INTO late VALUES (424242), (424242)"));

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_contains(bank->err.message, "23505");
    assert_null(strstr(bank->err.message, "424242"));
    assert_transfer_works(bank, 1);
}

static void test_a_write_that_cannot_be_rolled_back_is_reported(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "CREATE OR REPLACE TABLE plain (id int) ENGINE=MyISAM");
    bank_open(bank);
    bank_begin_transfer(bank, 1);
    assert_true(session_run(bank->session, BILLING, "INSERT INTO plain VALUES (1)"));

    assert_result(troth_rollback(bank->session, &bank->err), TROTH_MIXED, &bank->err);

    bank_begin(bank, NULL); /* It uses no table, so the server would keep the last one's warning. */
    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);
    server_run(BILLING, "DROP TABLE plain");
}

static void test_a_rollback_after_an_error_or_a_warning_on_mariadb_is_clean(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin_transfer(bank, 1);
    assert_false(session_run(bank->session, BILLING, duplicate_key));
    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);

    bank_begin_transfer(bank, 1);
    assert_true(session_run(bank->session, BILLING, "INSERT IGNORE INTO accounts VALUES (1, 0)"));
    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);

    assert_transfer_works(bank, 1);
}

static void test_a_lost_connection_is_not_reopened_inside_a_transaction(void **state)
{
    struct bank *bank = *state;
    const char *const settings[] = {"AUTO_RECONNECT=1", "OPTION=4194304"};
    for (int account = 1; account <= 2; account++) {
        odbc_open(bank, "", "", settings[account - 1]);
        bank_begin_transfer(bank, account);
        SQLHDBC handles[] = {handle_for(bank, ORDERS), handle_for(bank, BILLING)};
        EACH_SERVER (server) {
            server_reset(server);
            for (int attempt = 0; attempt < 3; attempt++)
                assert_false(odbc_execute(handles[server], "UPDATE accounts SET balance = 0"));
        }

        assert_commit(bank, TROTH_ROLLED_BACK);

        assert_transfer_works(bank, account);
        assert_ptr_equal(handle_for(bank, ORDERS), handles[ORDERS]);
        assert_ptr_equal(handle_for(bank, BILLING), handles[BILLING]);
        bank_close(bank);
    }
}

static void test_the_timeout_ends_a_statement_that_is_stuck(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    EACH_SERVER (server) {
        int64_t began_ms = test_now_ms();
        bank_begin(bank, &(troth_options){.timeout_ms = 500});

        assert_false(
            session_run(bank->session, server, server == ORDERS ? "SELECT pg_sleep(30)" : "DO SLEEP(30)"));

        assert_commit(bank, TROTH_ROLLED_BACK);
        assert_in_range(test_now_ms() - began_ms, 400, 10000);
    }
    assert_transfer_works(bank, 1);
}

static void test_a_silent_server_does_not_hold_up_a_commit(void **state)
{
    struct bank *bank = *state;
    odbc_open(bank, "server_timeout = 500ms", "", "");
    bank_begin_transfer(bank, 1);
    pid_t backend =
        (pid_t)server_number(ORDERS, "SELECT pid FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
                                     " AND application_name LIKE '%troth:%'");
    assert_int_equal(kill(backend, SIGSTOP), 0);

    troth_result result = troth_commit(bank->session, &bank->err);

    assert_int_equal(kill(backend, SIGCONT), 0);
    assert_int_equal(result, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "did not answer in time");
}

static void test_a_read_only_branch_cannot_write(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, &(troth_options){.read_only = (const char *[]){"orders", "billing", NULL},
                                      .isolation = TROTH_SERIALIZABLE});
    assert_true(session_run(bank->session, ORDERS, "SAVEPOINT mine"));
    assert_false(session_run(bank->session, ORDERS, "SET TRANSACTION READ WRITE"));
    assert_true(session_run(bank->session, ORDERS, "ROLLBACK TO mine"));
    EACH_SERVER (server) {
        assert_true(session_run(bank->session, server, "SELECT * FROM accounts"));
        assert_false(session_run(bank->session, server, "UPDATE accounts SET balance = 0"));
    }
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_transfer_works(bank, 1);
}

static void test_an_error_has_the_servers_codes(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS,
               "ALTER TABLE accounts DROP CONSTRAINT accounts_pkey, ADD UNIQUE (id) INITIALLY DEFERRED");
    EACH_SERVER (server) {
        bank_begin_transfer(bank, 2);
        (void)odbc_execute(handle_for(bank, server), duplicate_key);

        assert_commit(bank, TROTH_ROLLED_BACK);

        assert_int_equal(bank->err.cause, TROTH_CAUSE_DUPLICATE_KEY);
        assert_string_equal(bank->err.sqlstate, server == ORDERS ? "23505" : "23000");
        assert_int_equal(bank->err.number, server == ORDERS ? 0 : 1062);
    }
}

static void test_a_batch_is_refused(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    assert_result(troth_batch_new(&batch, &bank->err), TROTH_OK, &bank->err);
    batch_add_transfer(batch, 1, AMOUNT);

    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_EUSAGE, &bank->err);

    assert_contains(bank->err.message, "batches do not run through ODBC");
    troth_batch_free(batch);
    assert_transfer_works(bank, 1);
}

static void test_an_unknown_resource_gives_a_handle_that_fails(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin_transfer(bank, 1);

    SQLHDBC handle = troth_odbc(bank->session, "absent");

    assert_non_null(handle);
    assert_false(odbc_execute(handle, "SELECT 1"));
    assert_commit(bank, TROTH_ROLLED_BACK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_prepared_statements_kept_from_before_belong_to_each_transaction),
        bank_test(test_a_handle_kept_by_the_on_connect_callback_belongs_to_each_transaction),
        bank_test(test_the_application_cannot_commit_a_postgresql_branch),
        bank_test(test_work_after_a_stray_rollback_is_reported_as_mixed_by_commit_and_rollback),
        bank_test(test_an_error_in_a_later_transaction_does_not_hide_a_stray_rollback),
        bank_test(test_a_lost_connection_does_not_hide_work_committed_with_autocommit_off),
        bank_test(test_rolling_back_to_a_savepoint_answers_one_failure),
        bank_test(test_damage_found_at_prepare_is_reported_by_rollback_until_it_is_forgotten),
        bank_test(test_the_application_cannot_end_a_mariadb_branch),
        bank_test(test_autocommit_may_be_turned_off_between_transactions),
        bank_test(test_turning_autocommit_on_never_commits_a_local_transaction),
        bank_test(test_a_monitor_finishes_anothers_branch_with_autocommit_off),
        bank_test(test_the_tms_switch_prepares_at_the_end_and_another_connection_commits),
        bank_test(test_a_failed_statement_fails_the_transaction_wherever_it_stands),
        bank_test(test_no_setting_lets_psqlodbc_hide_a_failed_statement),
        bank_test(test_a_switch_refuses_a_branch_in_which_a_statement_failed),
        bank_test(test_a_mariadb_branch_that_a_bulk_load_undid_is_not_committed),
        bank_test(test_a_mariadb_branch_that_lost_a_deadlock_is_not_committed),
        bank_test(test_an_error_that_aborts_the_branch_is_never_reported_as_a_commit),
        bank_test(test_a_refused_prepare_rolls_back_and_quotes_no_row),
        bank_test(test_a_write_that_cannot_be_rolled_back_is_reported),
        bank_test(test_a_rollback_after_an_error_or_a_warning_on_mariadb_is_clean),
        bank_test(test_a_lost_connection_is_not_reopened_inside_a_transaction),
        bank_test(test_the_timeout_ends_a_statement_that_is_stuck),
        bank_test(test_a_silent_server_does_not_hold_up_a_commit),
        bank_test(test_a_read_only_branch_cannot_write),
        bank_test(test_an_error_has_the_servers_codes),
        bank_test(test_a_batch_is_refused),
        bank_test(test_an_unknown_resource_gives_a_handle_that_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
