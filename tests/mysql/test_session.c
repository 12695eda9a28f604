/* Troth's own statements do not show in the application's session on MySQL and MariaDB. */
#include "tests/support/bank.h"

#include <stdlib.h>
#include <troth/batch.h>
#include <troth/patterns.h>

static long long number_on(MYSQL *handle, const char *sql)
{
    if (mysql_query(handle, sql) != 0)
        fail_msg("%s: %s", sql, mysql_error(handle));
    MYSQL_RES *result = mysql_store_result(handle);
    long long number = strtoll(mysql_fetch_row(result)[0], NULL, 10);
    mysql_free_result(result);
    return number;
}

static size_t add_with_number(troth_batch *batch, const char *sql, int number)
{
    size_t statement = troth_batch_add(batch, "billing", sql, TROTH_ANY_ROWS);
    troth_batch_int(batch, statement, 1, number);
    return statement;
}

static void test_a_batchs_statement_sees_what_the_one_before_it_did(void **state)
{
    static const struct {
        const char *first; /* Its parameter is 3. */
        const char *question;
        const char *answer;
    } cases[] = {
        {"UPDATE accounts SET balance = balance + 1 WHERE id <= ?", "SELECT row_count() + ?", "3"},
        {"DELETE FROM notes WHERE id = -?", "SELECT ROW_COUNT() -? FROM accounts LIMIT 1", "0"},
        {"SELECT SQL_CALC_FOUND_ROWS id FROM accounts LIMIT ?", "SELECT FOUND_ROWS() + ?", "100"},
        {"INSERT INTO notes (n) VALUES (LAST_INSERT_ID(?))",
         "SELECT (LAST_INSERT_ID() = MAX(id)) + ? FROM notes", "1"},
        {"UPDATE accounts SET balance = balance + 1 WHERE id <= ?",
         "SELECT /* ? */ CONCAT('?\\'?', \"?\", ROW_COUNT(), ?) AS `?` -- ?", "?'??30"},
    };
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    assert_ok(troth_batch_new(&batch, &bank->err));
    for (size_t i = 0; i < 2 * (sizeof cases / sizeof *cases); i++) { /* The second time, it is prepared. */
        troth_batch_clear(batch);
        add_with_number(batch, cases[i / 2].first, 3);
        size_t question = add_with_number(batch, cases[i / 2].question, 0);
        assert_ok(troth_batch_commit(bank->session, batch, NULL, &bank->err));
        assert_string_equal(troth_batch_value(batch, question, 0, 0, NULL), cases[i / 2].answer);
    }
    troth_batch_free(batch);
}

static void test_a_batch_sees_what_the_handle_did_and_its_text_stays_text(void **state)
{
    static const char odd[] = "'); DROP TABLE notes; -- \\ ? \xc3\xb6";
    struct bank *bank = *state;
    troth_batch *batch;
    bank_begin_transfer(bank, 1);
    assert_ok(troth_batch_new(&batch, &bank->err));
    size_t insert =
        troth_batch_add(batch, "billing", "INSERT INTO notes (body, n) VALUES (?, ROW_COUNT())", 1);
    troth_batch_text(batch, insert, 1, odd);
    size_t select = troth_batch_add(batch, "billing", "SELECT body, n FROM notes", 1);
    assert_true(session_run(bank->session, BILLING, "UPDATE accounts SET balance = 0 WHERE id > 93"));

    assert_ok(troth_batch_commit(bank->session, batch, NULL, &bank->err));

    assert_string_equal(troth_batch_value(batch, select, 0, 0, NULL), odd);
    assert_string_equal(troth_batch_value(batch, select, 0, 1, NULL), "7");
    troth_batch_free(batch);
}

static void test_a_transaction_leaves_no_trace_in_the_session(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    MYSQL *handle = troth_mysql(bank->session, "billing");
    assert_int_equal(number_on(handle, "SHOW COUNT(*) WARNINGS"), 0);
    assert_int_equal(number_on(handle, "SELECT @troth_fence IS NULL"), 1);
    assert_false(my_run(handle, "UPDAT accounts"));
    assert_true(my_run(handle, "DO LAST_INSERT_ID(42)"));
    assert_true(my_run(handle, "SELECT SQL_CALC_FOUND_ROWS id FROM accounts LIMIT 1"));

    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, BILLING, "SAVEPOINT unused"));
    assert_commit(bank, TROTH_OK);

    assert_int_equal(number_on(handle, "SELECT FOUND_ROWS()"), ACCOUNT_COUNT);
    assert_int_equal(number_on(handle, "SELECT LAST_INSERT_ID()"), 42);
}

static void test_sending_a_message_keeps_the_last_inserted_id(void **state)
{
    struct bank *bank = *state;
    bank_drop_store_tables();
    bank_configure_patterns(bank, "");
    bank_open(bank);
    assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));
    bank_begin(bank, NULL);
    MYSQL *handle = troth_mysql(bank->session, "billing");
    assert_true(my_run(handle, "INSERT INTO notes (n) VALUES (0)"));

    assert_ok(troth_outbox_send(bank->session, "billing", &(troth_message){.routing_key = "q"}, &bank->err));

    assert_int_equal(number_on(handle, "SELECT LAST_INSERT_ID()"), 500);
    assert_commit(bank, TROTH_OK);
}

/* MySQL lets no branch touch a temporary table. */
static void test_a_temporary_table_makes_no_rollback_mixed_but_a_lasting_one_does(void **state)
{
    struct bank *bank = *state;
    /* A table that the program before this one has just written could as well be this branch's work. */
    assert_eventually(
        server_number(BILLING, "SELECT count(*) FROM information_schema.tables"
                               " WHERE engine = 'MyISAM' AND update_time > NOW() - INTERVAL 4 SECOND") == 0,
        20000);
    bank_open(bank);
    assert_true(session_run(bank->session, BILLING, "CREATE TEMPORARY TABLE scratch (n int) ENGINE=MEMORY"));
    bank_begin_transfer(bank, 1);
    assert_int_equal(session_run(bank->session, BILLING, "INSERT INTO scratch VALUES (1)"),
                     billing_is_mariadb());
    assert_ok(troth_rollback(bank->session, &bank->err));
    assert_troth(bank, "status", 0, "");

    static const char *const engines[] = {"MyISAM", "MEMORY"};
    for (size_t i = 0; i < 2; i++) {
        server_run(BILLING, text("ALTER TABLE notes ENGINE=%s", engines[i]));
        bank_begin(bank, NULL);
        assert_true(session_run(bank->session, BILLING, "INSERT INTO notes (n) VALUES (1)"));
        (void)session_run(bank->session, BILLING, "INSERT INTO scratch VALUES (1)");
        assert_result(troth_rollback(bank->session, &bank->err), TROTH_MIXED, &bank->err);
    }
    assert_moved(1, 0);
}

static int set_up(void **state)
{
    int status = bank_set_up(state);
    server_run(BILLING, "DROP TABLE IF EXISTS notes");
    server_run(BILLING, "CREATE TABLE notes (id int AUTO_INCREMENT PRIMARY KEY, n int, body varchar(99))"
                        " AUTO_INCREMENT = 500 CHARSET = utf8mb4");
    return status;
}

static int tear_down(void **state)
{
    int status = bank_tear_down(state);
    server_run(BILLING, "DROP TABLE notes");
    return status;
}

#define session_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        session_test(test_a_batchs_statement_sees_what_the_one_before_it_did),
        session_test(test_a_batch_sees_what_the_handle_did_and_its_text_stays_text),
        session_test(test_a_transaction_leaves_no_trace_in_the_session),
        session_test(test_sending_a_message_keeps_the_last_inserted_id),
        session_test(test_a_temporary_table_makes_no_rollback_mixed_but_a_lasting_one_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
