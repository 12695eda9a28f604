/* A transaction that fails in troth_batch_run() stays failed until its caller ends it. */
#include "tests/support/bank.h"

#include <troth/odbc.h>
#include <tx.h>

#define CREDIT "UPDATE accounts SET balance = balance + 10 WHERE id = 1"

static troth_batch *transfer;
static troth_batch *failing;

static int set_up(void **state)
{
    bank_set_up(state);
    assert_int_equal(troth_batch_new(&transfer, NULL), TROTH_OK);
    assert_int_equal(troth_batch_new(&failing, NULL), TROTH_OK);
    batch_add_transfer(transfer, 1, 10);
    troth_batch_add(failing, "orders", "UPDATE accounts SET balance = 0 WHERE id = 1", 1);
    troth_batch_add(failing, "orders", "SELECT 1 FROM no_such_table", TROTH_ANY_ROWS);
    return 0;
}

static int tear_down(void **state)
{
    (void)tx_set_transaction_control(TX_UNCHAINED);
    (void)tx_rollback();
    (void)tx_close();
    troth_batch_free(transfer);
    troth_batch_free(failing);
    return bank_tear_down(state);
}

#define failed_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

#define assert_tells_cause(call)                             \
    do {                                                     \
        assert_result(call, TROTH_ROLLED_BACK, &bank->err);  \
        assert_contains(bank->err.message, "no_such_table"); \
    } while (0)

static void begin_and_fail(struct bank *bank)
{
    bank_begin(bank, NULL);
    assert_tells_cause(troth_batch_run(bank->session, failing, &bank->err));
    assert_true(troth_in_transaction(bank->session));
}

static void test_every_later_batch_is_refused_with_the_cause(void **state)
{
    struct bank *bank = *state;
    char token[TROTH_TOKEN_SIZE];
    bank_open(bank);
    begin_and_fail(bank);
    assert_true(is_unlocked(ORDERS, 1));

    assert_tells_cause(troth_batch_run(bank->session, transfer, &bank->err));
    assert_tells_cause(troth_batch_autocommit(bank->session, transfer, &bank->err));
    assert_tells_cause(troth_export(bank->session, token, &bank->err));
    assert_tells_cause(troth_batch_commit(bank->session, transfer, NULL, &bank->err));
    assert_moved(1, 0);

    assert_ok(troth_batch_commit(bank->session, transfer, NULL, &bank->err));
    assert_moved(1, 10);
}

static void test_handles_refuse_statements_whether_kept_or_fetched(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (int round = 0; round < 2; round++) { /* The first fetches them for the first time. */
        begin_and_fail(bank);
        EACH_SERVER (server)
            assert_false(session_run(bank->session, server, CREDIT));
        assert_tells_cause(troth_commit(bank->session, &bank->err));
    }
    PGconn *orders = troth_pq(bank->session, "orders");
    MYSQL *billing = troth_mysql(bank->session, "billing");
    begin_and_fail(bank);
    assert_false(pq_run(orders, CREDIT));
    assert_false(my_run(billing, CREDIT));
    assert_moved(1, 0);

    assert_ok(troth_rollback(bank->session, &bank->err));
    assert_true(pq_run(orders, "SELECT 1"));
    assert_true(my_run(billing, "SELECT 1"));
}

static void test_begin_starts_afresh_whatever_was_refused(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    begin_and_fail(bank);
    EACH_SERVER (server)
        assert_false(session_run(bank->session, server, CREDIT));
    assert_transfer_works(bank, 1);
}

static void test_a_pipeline_that_gets_past_is_reported_as_mixed(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    begin_and_fail(bank);
    PGconn *orders = troth_pq(bank->session, "orders");
    assert_true(PQsendQueryParams(orders, CREDIT, 0, NULL, NULL, NULL, NULL, 0) && PQpipelineSync(orders));
    assert_commit(bank, TROTH_MIXED);
}

static void test_an_odbc_handle_commits_nothing_either(void **state)
{
    struct bank *bank = *state;
    SQLHSTMT statement;
    SQLCHAR credit[] = CREDIT;
    bank_configure(
        bank, "",
        text("%s[resource orders]\nurl = odbc:DRIVER={PostgreSQL Unicode};SERVER=127.0.0.1;PORT=%d;"
             "DATABASE=orders;CommLog=0;UID=troth;PWD=%s\n",
             resource_section("billing", server_url(BILLING)), server_port(ORDERS), sandbox_password()));
    troth_batch_clear(failing);
    troth_batch_add(failing, "billing", "SELECT 1 FROM no_such_table", TROTH_ANY_ROWS);
    bank_open(bank);
    assert_int_equal(SQLAllocHandle(SQL_HANDLE_STMT, troth_odbc(bank->session, "orders"), &statement),
                     SQL_SUCCESS);
    for (int round = 0; round < 2; round++) {
        begin_and_fail(bank);
        (void)SQLExecDirect(statement, credit, SQL_NTS);
        assert_false(session_run(bank->session, BILLING, CREDIT));
    }
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    assert_tells_cause(troth_commit(bank->session, &bank->err));
    assert_moved(1, 0);
}

static bool ignore_failure(troth_session *session, void *context)
{
    (void)context;
    (void)troth_batch_run(session, failing, NULL);
    assert_int_equal(troth_begin(session, NULL, NULL), TROTH_EUSAGE);
    (void)session_run(session, BILLING, CREDIT);
    return true;
}

static void test_run_reports_the_cause_that_its_work_ignored(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_tells_cause(troth_run(bank->session, NULL, ignore_failure, NULL, &bank->err));
    assert_string_equal(bank->err.resource, "orders");
    assert_false(troth_in_transaction(bank->session));
    assert_moved(1, 0);
}

static bool conflict_once(troth_session *session, void *call_count)
{
    assert_true(session_run(session, ORDERS, "SELECT * FROM accounts"));
    if (++*(int *)call_count == 1)
        server_run(ORDERS, "UPDATE accounts SET balance = balance WHERE id = 1");
    (void)troth_batch_run(session, transfer, NULL);
    return true;
}

static void test_run_retries_a_conflict_that_its_work_ignored(void **state)
{
    struct bank *bank = *state;
    int call_count = 0;
    bank_open(bank);
    assert_ok(troth_run(bank->session, &(troth_options){.isolation = TROTH_REPEATABLE_READ}, conflict_once,
                        &call_count, &bank->err));
    assert_int_equal(call_count, 2);
    assert_moved(1, 10);
}

static bool commit_batch(troth_session *session, void *batch)
{
    (void)troth_batch_commit(session, batch, NULL, NULL);
    return true;
}

static void test_run_reports_what_came_of_a_commit_in_its_work(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_tells_cause(troth_run(bank->session, NULL, commit_batch, failing, &bank->err));
    assert_ok(troth_run(bank->session, NULL, commit_batch, transfer, &bank->err));
    assert_moved(1, 10);
}

/* As a handler would that records its failure in a transaction of its own. */
static bool commit_another_after_failure(troth_session *session, void *context)
{
    (void)context;
    (void)troth_batch_run(session, failing, NULL);
    assert_int_equal(troth_rollback(session, NULL), TROTH_OK);
    assert_int_equal(troth_batch_commit(session, transfer, NULL, NULL), TROTH_OK);
    return false;
}

static bool run_another_after_failure(troth_session *session, void *context)
{
    (void)context;
    (void)troth_batch_run(session, failing, NULL);
    assert_int_equal(troth_rollback(session, NULL), TROTH_OK);
    assert_int_equal(troth_run(session, NULL, commit_batch, transfer, NULL), TROTH_OK);
    return true;
}

static void test_run_does_not_take_a_later_commit_for_its_own(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_tells_cause(troth_run(bank->session, NULL, commit_another_after_failure, NULL, &bank->err));
    assert_tells_cause(troth_run(bank->session, NULL, run_another_after_failure, NULL, &bank->err));
    assert_moved(1, 20);
}

static bool begin_again_after_failure(troth_session *session, void *context)
{
    (void)context;
    (void)troth_batch_run(session, failing, NULL);
    assert_int_equal(troth_rollback(session, NULL), TROTH_OK);
    assert_int_equal(troth_begin(session, NULL, NULL), TROTH_OK);
    return session_run(session, BILLING, CREDIT);
}

static void test_run_does_not_commit_the_rest_of_work_whose_start_was_rolled_back(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_tells_cause(troth_run(bank->session, NULL, begin_again_after_failure, NULL, &bank->err));
    assert_false(troth_in_transaction(bank->session));
    assert_moved(1, 0);
}

static bool commit_and_then_conflict(troth_session *session, void *call_count)
{
    assert_int_equal(troth_batch_commit(session, transfer, NULL, NULL), TROTH_OK);
    assert_int_equal(troth_begin(session, &(troth_options){.isolation = TROTH_REPEATABLE_READ}, NULL),
                     TROTH_OK);
    return conflict_once(session, call_count);
}

static void test_run_does_not_repeat_work_that_committed_its_start(void **state)
{
    struct bank *bank = *state;
    int call_count = 0;
    bank_open(bank);
    assert_result(troth_run(bank->session, NULL, commit_and_then_conflict, &call_count, &bank->err),
                  TROTH_ROLLED_BACK, &bank->err);
    assert_int_equal(bank->err.retry, TROTH_RETRY_NEVER);
    assert_moved(1, 10);

    assert_ok(troth_run(bank->session, NULL, commit_and_then_conflict, &call_count, &bank->err));
    assert_moved(1, 30);
}

static void test_an_expired_transaction_stays_failed(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, &(troth_options){.timeout_ms = 300});
    (void)session_transfer(bank->session, 1, 10);
    assert_eventually(is_unlocked(ORDERS, 1) && is_unlocked(BILLING, 1), 10000);
    assert_result(troth_batch_run(bank->session, transfer, &bank->err), TROTH_ROLLED_BACK, &bank->err);
    EACH_SERVER (server)
        assert_false(session_run(bank->session, server, CREDIT));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
    assert_moved(1, 0);
}

static void test_a_joined_transaction_stays_failed_until_it_is_prepared(void **state)
{
    struct bank *bank = *state;
    troth_session *sub;
    char token[TROTH_TOKEN_SIZE];
    char receipt[TROTH_TOKEN_SIZE];
    bank_use_store(bank, "resource:orders");
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_ok(troth_export(bank->session, token, &bank->err));
    assert_ok(troth_session_open(bank->tm, &sub, &bank->err));
    assert_ok(troth_join(sub, token, NULL, &bank->err));

    assert_tells_cause(troth_batch_run(sub, failing, &bank->err));
    assert_false(session_run(sub, BILLING, CREDIT));
    assert_tells_cause(troth_prepare(sub, receipt, &bank->err));
    assert_false(troth_in_transaction(sub));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
}

static void test_a_chain_of_tx_transactions_goes_on_after_a_failed_one(void **state)
{
    (void)state;
    TXINFO info;
    assert_int_equal(tx_open(), TX_OK);
    assert_int_equal(tx_set_transaction_control(TX_CHAINED), TX_OK);
    assert_int_equal(tx_begin(), TX_OK);
    assert_int_equal(troth_batch_run(troth_tx_session(), failing, NULL), TROTH_ROLLED_BACK);
    assert_false(session_run(troth_tx_session(), BILLING, CREDIT));
    assert_int_equal(tx_info(&info), 1);
    assert_int_equal(info.transaction_state, TX_ROLLBACK_ONLY);
    assert_int_equal(tx_commit(), TX_ROLLBACK);
    assert_contains(troth_tx_error()->message, "no_such_table");

    assert_true(session_transfer(troth_tx_session(), 1, 10));
    assert_int_equal(tx_commit(), TX_OK);
    assert_moved(1, 10);
}

static void test_a_chain_that_could_not_go_on_commits_nothing_alone(void **state)
{
    (void)state;
    assert_int_equal(tx_open(), TX_OK);
    MYSQL *billing = troth_mysql(troth_tx_session(), "billing");
    assert_int_equal(tx_set_transaction_control(TX_CHAINED), TX_OK);
    assert_int_equal(tx_begin(), TX_OK);
    server_kill(ORDERS);
    int ended = tx_rollback();
    bool wrote = my_run(billing, CREDIT);
    int begun = tx_begin();
    wrote |= my_run(billing, CREDIT);
    server_start(ORDERS);
    assert_int_equal(ended, TX_NO_BEGIN);
    assert_int_equal(begun, TX_ERROR);
    assert_false(wrote);
    assert_int_equal(tx_info(NULL), 0);
    assert_int_equal(tx_commit(), TX_PROTOCOL_ERROR);

    assert_int_equal(tx_begin(), TX_OK);
    assert_true(session_transfer(troth_tx_session(), 1, 10));
    assert_int_equal(tx_commit(), TX_OK);
    assert_moved(1, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        failed_test(test_every_later_batch_is_refused_with_the_cause),
        failed_test(test_handles_refuse_statements_whether_kept_or_fetched),
        failed_test(test_begin_starts_afresh_whatever_was_refused),
        failed_test(test_a_pipeline_that_gets_past_is_reported_as_mixed),
        failed_test(test_an_odbc_handle_commits_nothing_either),
        failed_test(test_run_reports_the_cause_that_its_work_ignored),
        failed_test(test_run_retries_a_conflict_that_its_work_ignored),
        failed_test(test_run_reports_what_came_of_a_commit_in_its_work),
        failed_test(test_run_does_not_take_a_later_commit_for_its_own),
        failed_test(test_run_does_not_commit_the_rest_of_work_whose_start_was_rolled_back),
        failed_test(test_run_does_not_repeat_work_that_committed_its_start),
        failed_test(test_an_expired_transaction_stays_failed),
        failed_test(test_a_joined_transaction_stays_failed_until_it_is_prepared),
        failed_test(test_a_chain_of_tx_transactions_goes_on_after_a_failed_one),
        failed_test(test_a_chain_that_could_not_go_on_commits_nothing_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
