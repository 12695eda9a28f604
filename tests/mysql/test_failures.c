/* A statement that fails on MySQL or MariaDB fails its transaction, unless the program says otherwise. */
#include "tests/integration/monitor.h"

#include <errmsg.h>
#include <pthread.h>
#include <troth/batch.h>

#define DUPLICATE "INSERT INTO accounts VALUES (1, 0)"
/* It fails at its second row, after the first has been sent. */
#define LATE "SELECT id, (SELECT 1 UNION SELECT id) FROM accounts ORDER BY id"

enum way {
    TEXT,
    TEXT_STREAMED,
    TEXT_DROPPED,
    TEXT_NONBLOCKING,
    TEXT_NONBLOCKING_STREAMED,
    TEXT_SEVERAL,
    TEXT_OUT_OF_TURN,
    PREPARED_STORED,
    PREPARED_STREAMED,
    PREPARED_DROPPED,
    PREPARED_CURSOR,
    PREPARED_AGAIN,
};

static const struct failure {
    enum way way;
    const char *sql;
} failures[] = {
    {TEXT, DUPLICATE},
    {TEXT, "UPDATE accounts SET balance = NULL"},
    {TEXT, "UPDAT accounts"},
    {TEXT, LATE},
    {TEXT, "CALL fail_second()"},
    {TEXT_STREAMED, LATE},
    {TEXT_DROPPED, LATE},
    {TEXT_NONBLOCKING, DUPLICATE},
    {TEXT_NONBLOCKING, LATE},
    {TEXT_NONBLOCKING_STREAMED, LATE},
    {TEXT_SEVERAL, "SELECT 1; " DUPLICATE},
    {TEXT_OUT_OF_TURN, "SELECT 1"},
    {PREPARED_STORED, "UPDAT accounts"},
    {PREPARED_STORED, DUPLICATE},
    {PREPARED_STORED, LATE},
    {PREPARED_STORED, "CALL fail_second()"},
    {PREPARED_STORED, "UPDATE accounts SET balance = ?"},
    {PREPARED_STREAMED, LATE},
    {PREPARED_DROPPED, LATE},
    {PREPARED_CURSOR, LATE},
    {PREPARED_AGAIN, DUPLICATE},
};

enum { FAILURE_COUNT = sizeof failures / sizeof *failures };

#ifdef LIBMARIADB
static void run_nonblocking(MYSQL *handle, const char *sql, bool streams)
{
    int failed = 0;
    MYSQL_RES *result = NULL;
    MYSQL_ROW row = NULL;
    assert_int_equal(mysql_options(handle, MYSQL_OPT_NONBLOCK, NULL), 0);
    for (int wait = mysql_real_query_start(&failed, handle, sql, strlen(sql)); wait != 0;)
        wait = mysql_real_query_cont(&failed, handle, wait);
    if (!failed && !streams) {
        for (int wait = mysql_store_result_start(&result, handle); wait != 0;)
            wait = mysql_store_result_cont(&result, handle, wait);
    } else if (!failed && (result = mysql_use_result(handle)) != NULL) {
        do {
            for (int wait = mysql_fetch_row_start(&row, result); wait != 0;)
                wait = mysql_fetch_row_cont(&row, result, wait);
        } while (row != NULL);
    }
    mysql_free_result(result);
}
#else
static void run_nonblocking(MYSQL *handle, const char *sql, bool streams)
{
    MYSQL_RES *result = NULL;
    MYSQL_ROW row = NULL;
    enum net_async_status status;
    while ((status = mysql_real_query_nonblocking(handle, sql, strlen(sql))) == NET_ASYNC_NOT_READY)
        continue;
    if (status != NET_ASYNC_ERROR && !streams) {
        while (mysql_store_result_nonblocking(handle, &result) == NET_ASYNC_NOT_READY)
            continue;
    } else if (status != NET_ASYNC_ERROR && (result = mysql_use_result(handle)) != NULL) {
        while (mysql_fetch_row_nonblocking(result, &row) == NET_ASYNC_NOT_READY || row != NULL)
            continue;
    }
    mysql_free_result(result);
}
#endif

static void run_as_text(MYSQL *handle, enum way way, const char *sql)
{
    if (way == TEXT_SEVERAL)
        assert_int_equal(mysql_set_server_option(handle, MYSQL_OPTION_MULTI_STATEMENTS_ON), 0);
    if (mysql_query(handle, sql) != 0)
        return;
    do {
        bool streams = way == TEXT_STREAMED || way == TEXT_DROPPED || way == TEXT_OUT_OF_TURN;
        MYSQL_RES *result = streams ? mysql_use_result(handle) : mysql_store_result(handle);
        if (way == TEXT_OUT_OF_TURN)
            assert_false(my_run(handle, "UPDATE accounts SET balance = 0"));
        while (way == TEXT_STREAMED && mysql_fetch_row(result) != NULL)
            continue;
        mysql_free_result(result);
    } while (mysql_next_result(handle) == 0);
}

static void run_prepared(MYSQL *handle, enum way way, const char *sql)
{
    MYSQL_STMT *statement = mysql_stmt_init(handle);
    if (way == PREPARED_CURSOR)
        mysql_stmt_attr_set(statement, STMT_ATTR_CURSOR_TYPE, &(unsigned long){CURSOR_TYPE_READ_ONLY});
    bool ran = mysql_stmt_prepare(statement, sql, strlen(sql)) == 0 && mysql_stmt_execute(statement) == 0;
    while (ran && way == PREPARED_STORED && mysql_stmt_store_result(statement) == 0)
        ran = mysql_stmt_free_result(statement) == 0 && mysql_stmt_next_result(statement) == 0;
    while (ran && (way == PREPARED_STREAMED || way == PREPARED_CURSOR))
        ran = mysql_stmt_fetch(statement) == 0;
    if (way == PREPARED_AGAIN) {
        assert_int_equal(mysql_stmt_prepare(statement, "DO 1", 4), 0);
        assert_int_equal(mysql_stmt_execute(statement), 0);
    }
    mysql_stmt_close(statement);
}

static void run(MYSQL *handle, enum way way, const char *sql)
{
    if (way == TEXT_NONBLOCKING || way == TEXT_NONBLOCKING_STREAMED)
        run_nonblocking(handle, sql, way == TEXT_NONBLOCKING_STREAMED);
    else if (way < PREPARED_STORED)
        run_as_text(handle, way, sql);
    else
        run_prepared(handle, way, sql);
}

static MYSQL *begin(struct bank *bank, int account)
{
    bank_begin_transfer(bank, account);
    return troth_mysql(bank->session, "billing");
}

static void test_a_failure_of_any_kind_rolls_both_back_wherever_it_stands(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; i < 2 * FAILURE_COUNT; i++) {
        const struct failure *failure = &failures[i / 2];
        MYSQL *handle = begin(bank, 1);
        run(handle, failure->way, failure->sql);
        assert_true(i % 2 == 0 || my_run(handle, "DO 0"));

        troth_result result = troth_commit(bank->session, &bank->err);
        if (result != TROTH_ROLLED_BACK || strstr(bank->err.message, "a statement failed") == NULL)
            fail_msg("\"%s\" in way %d gave %d: %s", failure->sql, failure->way, result, bank->err.message);
    }
    assert_moved(1, 0);
    assert_transfer_works(bank, 2);
}

static void test_statements_that_succeed_commit_however_they_are_run(void **state)
{
    struct bank *bank = *state;
    MYSQL *handle = begin(bank, 1);
    for (enum way way = TEXT; way <= PREPARED_AGAIN; way++) {
        if (way != TEXT_OUT_OF_TURN)
            run(handle, way, "SELECT id FROM accounts");
    }
    assert_commit(bank, TROTH_OK);
    assert_moved(1, 10);
}

static void test_a_failure_that_was_handled_lets_the_rest_commit(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; i < 2 * FAILURE_COUNT; i++) {
        MYSQL *handle = begin(bank, 1);
        assert_true(my_run(handle, "SAVEPOINT before_it"));
        run(handle, failures[i / 2].way, failures[i / 2].sql);

        assert_true(i % 2 == 0 ? troth_mysql_error_handled(handle) : my_run(handle, "ROLLBACK TO before_it"));

        assert_commit(bank, TROTH_OK);
    }
    assert_moved(1, 2 * FAILURE_COUNT * 10);
}

static void test_handling_a_failure_forgives_no_earlier_one(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; i < 2 * FAILURE_COUNT; i++) {
        MYSQL *handle = begin(bank, 1);
        assert_false(i % 2 == 0 && my_run(handle, DUPLICATE));
        run(handle, failures[i / 2].way, failures[i / 2].sql);
        assert_false(i % 2 == 1 && my_run(handle, DUPLICATE));

        assert_false(troth_mysql_error_handled(handle));

        assert_commit(bank, TROTH_ROLLED_BACK);
    }
    assert_moved(1, 0);
}

static void test_the_first_failure_is_the_one_reported(void **state)
{
    struct bank *bank = *state;
    MYSQL *handle = begin(bank, 1);
    assert_false(my_run(handle, "UPDAT handled"));
    assert_true(troth_mysql_error_handled(handle));
    assert_false(my_run(handle, DUPLICATE));
    assert_false(my_run(handle, "UPDAT later"));

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "error 1062");
}

static void test_only_a_savepoint_from_before_the_failure_clears_it(void **state)
{
    static const struct {
        troth_result result;
        const char *statements[6];
    } scripts[] = {
        {TROTH_OK, {"savepoint `My one`", DUPLICATE, "/* a */ Rollback -- b\n WORK TO SAVEPOINT `my ONE`;"}},
        {TROTH_OK, {"SAVEPOINT a", DUPLICATE, "SAVEPOINT b", DUPLICATE, "ROLLBACK TO `a`"}},
        {TROTH_OK, {"SAVEPOINT a", DUPLICATE, "ROLLBACK TO a", DUPLICATE, "ROLLBACK TO a"}},
        {TROTH_ROLLED_BACK, {DUPLICATE, "SAVEPOINT a", "ROLLBACK TO a"}},
        {TROTH_ROLLED_BACK, {"SAVEPOINT a", DUPLICATE, "SAVEPOINT A", "ROLLBACK TO a"}},
        {TROTH_ROLLED_BACK, {"SAVEPOINT a", DUPLICATE, "RELEASE SAVEPOINT a", "ROLLBACK TO a"}},
        {TROTH_ROLLED_BACK, {"SAVEPOINT a", DUPLICATE, "SELECT 'ROLLBACK TO a'"}},
        {TROTH_ROLLED_BACK, {"SAVEPOINT a", DUPLICATE, "ROLLBACK TO a", DUPLICATE, "DO 0"}},
    };
    struct bank *bank = *state;
    for (int i = 0; i < 2 * (int)(sizeof scripts / sizeof *scripts); i++) {
        MYSQL *handle = begin(bank, i + 1);
        bool prepares = i % 2 == 1 && billing_is_mariadb(); /* MySQL cannot prepare a savepoint. */
        for (const char *const *sql = scripts[i / 2].statements; *sql != NULL; sql++)
            run(handle, prepares ? PREPARED_STORED : TEXT, *sql);
        assert_commit(bank, scripts[i / 2].result);
        assert_moved(i + 1, scripts[i / 2].result == TROTH_OK ? 10 : 0);
    }
}

static void test_a_statement_that_was_never_sent_fails_only_its_own_transaction(void **state)
{
    static const char sql[] = "UPDATE accounts SET balance = ?";
    struct bank *bank = *state;
    MYSQL_STMT *kept = mysql_stmt_init(begin(bank, 1));
    assert_int_equal(mysql_stmt_prepare(kept, sql, strlen(sql)), 0);
    assert_int_not_equal(mysql_stmt_execute(kept), 0);

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_transfer_works(bank, 2);
    mysql_stmt_close(kept);
}

static MYSQL_STMT *prepare_with(MYSQL *handle, const char *sql, int *value)
{
    MYSQL_STMT *statement = mysql_stmt_init(handle);
    assert_int_equal(mysql_stmt_prepare(statement, sql, strlen(sql)), 0);
    assert_false(
        mysql_stmt_bind_param(statement, &(MYSQL_BIND){.buffer_type = MYSQL_TYPE_LONG, .buffer = value}));
    return statement;
}

static void test_a_statement_from_before_a_reconnect_fails_the_transaction_that_runs_it(void **state)
{
    enum { UNNOTICED, MET_BY_TEXT, MET_BY_ITSELF, WAY_COUNT };
    struct bank *bank = *state;
    MYSQL_STMT *kept[WAY_COUNT];
    int amount = 10;
    bank_open(bank);
    for (int way = 0; way < WAY_COUNT; way++) {
        MYSQL *handle = troth_mysql(bank->session, "billing");
        kept[way] = prepare_with(handle, "UPDATE accounts SET balance = balance + ? WHERE id = 1", &amount);
        server_reset(BILLING);
        assert_false(way == MET_BY_TEXT && my_run(handle, "DO 0"));
        assert_false(way == MET_BY_ITSELF && mysql_stmt_execute(kept[way]) == 0);
        assert_true(way == UNNOTICED || mysql_stmt_execute(kept[way]) != 0);
        for (int i = 0; i <= way; i++) {
            begin(bank, 1);
            assert_int_not_equal(mysql_stmt_execute(kept[i]), 0);
            assert_int_equal(mysql_stmt_errno(kept[i]), CR_SERVER_LOST);

            assert_commit(bank, TROTH_ROLLED_BACK);
            assert_contains(bank->err.message, "before a reconnect");
        }
    }
    begin(bank, 1);
    assert_false(mysql_stmt_close(kept[1]));
    assert_commit(bank, TROTH_OK);
    assert_moved(1, 10);
    mysql_stmt_close(kept[2]);
    bank_close(bank);
    mysql_stmt_close(kept[0]);
}

static void test_a_savepoint_clears_a_failure_however_it_was_set(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "billing", "SAVEPOINT a", TROTH_ANY_ROWS);
    for (int account = 1; account <= 3; account++) {
        MYSQL *handle = begin(bank, account);
        bool is_too_late = account == 3;
        assert_false(is_too_late && my_run(handle, DUPLICATE));
        if (account == 1)
            assert_ok(troth_batch_run(bank->session, batch, &bank->err));
        else
            run(handle, TEXT_SEVERAL, "DO 0; SAVEPOINT a");
        run(handle, PREPARED_STORED, DUPLICATE);
        assert_true(my_run(handle, "ROLLBACK TO a"));

        assert_commit(bank, is_too_late ? TROTH_ROLLED_BACK : TROTH_OK);
        assert_moved(account, is_too_late ? 0 : 10);
    }
    troth_batch_free(batch);
}

static void test_failures_count_only_inside_a_transaction_and_still_do_after_a_reset(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    MYSQL *handle = troth_mysql(bank->session, "billing");
    assert_false(my_run(handle, DUPLICATE));
    assert_transfer_works(bank, 2);
    for (int round = 0; round < 3; round++) {
        if (round == 0)
            assert_int_equal(mysql_reset_connection(handle), 0);
        else if (round == 1)
            assert_int_equal(mysql_change_user(handle, "troth", sandbox_password(), "billing"), 0);
        else
            server_reset(BILLING);
        run(begin(bank, 1), PREPARED_STORED, DUPLICATE);
        assert_commit(bank, TROTH_ROLLED_BACK);
    }
    assert_moved(1, 0);
}

static void *lock_account_one(void *rival)
{
    return my_run(rival, "UPDATE accounts SET balance = 0 WHERE id = 1") ? rival : NULL;
}

static void test_a_deadlock_cannot_be_handled_and_is_worth_a_retry(void **state)
{
    struct bank *bank = *state;
    MYSQL *handle = begin(bank, 1);
    MYSQL *rival = server_connect_billing();
    pthread_t thread;
    assert_true(my_run(rival, "BEGIN")); /* It writes more, so the server spares it. */
    assert_true(my_run(rival, "UPDATE accounts SET balance = 0 WHERE id > 2"));
    assert_int_equal(pthread_create(&thread, NULL, lock_account_one, rival), 0);
    assert_false(my_run(handle, "UPDATE accounts SET balance = 0 WHERE id = 50"));
    pthread_join(thread, NULL);
    mysql_close(rival);
    (void)my_run(handle, "SELECT * FROM accounts");

    assert_false(troth_mysql_error_handled(handle));

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_int_equal(bank->err.retry, TROTH_RETRY_NOW);
    assert_moved(1, 0);
}

static void test_a_handle_that_is_not_troths_has_nothing_to_handle(void **state)
{
    (void)state;
    MYSQL *own = server_connect_billing();
    assert_false(my_run(own, DUPLICATE));
    assert_false(troth_mysql_error_handled(own));
    assert_int_equal(mysql_errno(own), 1062);
    assert_false(troth_mysql_error_handled(NULL));
    assert_false(troth_mysql_error_handled(troth_mysql(NULL, "billing")));
    mysql_close(own);
}

static void test_the_same_holds_under_a_monitor(void **state)
{
    struct xa_switch_t *const switches[] = {&troth_mysql_switch, &troth_mysql_tms_switch};
    (void)state;
    monitor_choose(BILLING);
    for (int account = 1; account <= 2; account++) {
        subjects[BILLING].xa = switches[account - 1];
        assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
        for (int i = 0; i < 2 * FAILURE_COUNT; i++) {
            XID xid = xid_numbered(100 * account + i);
            assert_call(start, &xid, TMNOFLAGS, XA_OK);
            run(troth_mysql_xa_conn(RMID), failures[i / 2].way, failures[i / 2].sql);
            assert_true(i % 2 == 0 || troth_mysql_error_handled(troth_mysql_xa_conn(RMID)));
            assert_true(monitor_credit(RMID, account));

            assert_call(end, &xid, TMSUCCESS, i % 2 == 0 ? XA_RBOTHER : XA_OK);

            if (i % 2 == 0)
                (void)subject->xa->xa_rollback_entry(&xid, RMID, TMNOFLAGS);
            else
                assert_call(commit, &xid, TMONEPHASE, XA_OK);
        }
        assert_xa(monitor_close(RMID), XA_OK);
        assert_credited(account, FAILURE_COUNT);
    }
}

static int create_procedure(void **state)
{
    (void)state;
    server_reset(BILLING);
    server_run(BILLING, "DROP PROCEDURE IF EXISTS fail_second");
    server_run(BILLING, "CREATE PROCEDURE fail_second() BEGIN SELECT 1; SIGNAL SQLSTATE '45000'; END");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_failure_of_any_kind_rolls_both_back_wherever_it_stands),
        bank_test(test_statements_that_succeed_commit_however_they_are_run),
        bank_test(test_a_failure_that_was_handled_lets_the_rest_commit),
        bank_test(test_handling_a_failure_forgives_no_earlier_one),
        bank_test(test_the_first_failure_is_the_one_reported),
        bank_test(test_only_a_savepoint_from_before_the_failure_clears_it),
        bank_test(test_a_statement_that_was_never_sent_fails_only_its_own_transaction),
        bank_test(test_a_statement_from_before_a_reconnect_fails_the_transaction_that_runs_it),
        bank_test(test_a_savepoint_clears_a_failure_however_it_was_set),
        bank_test(test_failures_count_only_inside_a_transaction_and_still_do_after_a_reset),
        bank_test(test_a_deadlock_cannot_be_handled_and_is_worth_a_retry),
        bank_test(test_a_handle_that_is_not_troths_has_nothing_to_handle),
        bank_test(test_the_same_holds_under_a_monitor),
    };
    return cmocka_run_group_tests(tests, create_procedure, NULL);
}
