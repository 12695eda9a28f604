/* Batches on real servers: results, values, and every way to fail. */
#include "tests/support/bank.h"

#include <stdlib.h>

static troth_batch *batch;

static int set_up(void **state)
{
    bank_set_up(state);
    bank_open(*state);
    return (int)troth_batch_new(&batch, NULL);
}

static int tear_down(void **state)
{
    troth_batch_free(batch);
    return bank_tear_down(state);
}

#define batch_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)
#define assert_batch(bank, expected) \
    assert_result(troth_batch_commit((bank)->session, batch, NULL, &(bank)->err), expected, &(bank)->err)

static void assert_next_transfer_works(struct bank *bank, int account)
{
    troth_batch_clear(batch);
    batch_add_transfer(batch, account, 10);
    assert_batch(bank, TROTH_OK);
    assert_moved(account, 10);
}

static void test_a_batch_commits_and_runs_again_with_new_values(void **state)
{
    struct bank *bank = *state;
    batch_add_transfer(batch, 1, 10);
    for (int account = 1; account <= 4; account++) {
        troth_batch_int(batch, 0, 2, account);
        troth_batch_int(batch, 1, 2, account);

        assert_batch(bank, TROTH_OK);

        assert_int_equal(troth_batch_rows(batch, 0), 1);
        assert_int_equal(troth_batch_rows(batch, 1), 1);
        assert_moved(account, 10);
    }
}

static void test_values_come_back_as_they_went(void **state)
{
    struct bank *bank = *state;
    static const char bytes[] = {0, '\'', '\\', (char)0xff, '?', 0};
    static const char words[] = "'); DROP TABLE kinds; -- \\' ? $1 \xf0\x9f\x92\xb0";
    EACH_SERVER (server) {
        server_run(server, "DROP TABLE IF EXISTS kinds");
        server_run(server,
                   server == ORDERS
                       ? "CREATE TABLE kinds (n bigint, t text, b bytea, z int, e text)"
                       : "CREATE TABLE kinds (n bigint, t text, b blob, z int, e text) CHARSET utf8mb4");
        size_t insert = troth_batch_add(batch, server_name(server),
                                        server == ORDERS ? "INSERT INTO kinds VALUES ($1, $2, $3, $4, $5)"
                                                         : "INSERT INTO kinds VALUES (?, ?, ?, ?, ?)",
                                        1);
        troth_batch_int(batch, insert, 1, INT64_MIN);
        troth_batch_text(batch, insert, 2, words);
        troth_batch_binary(batch, insert, 3, bytes, sizeof bytes);
        troth_batch_null(batch, insert, 4);
        troth_batch_text(batch, insert, 5, "");
        size_t select = troth_batch_add(
            batch, server_name(server),
            text("SELECT * FROM kinds WHERE t = %s", server == ORDERS ? "$1" : "?"), TROTH_ANY_ROWS);
        troth_batch_text(batch, select, 1, words);
    }
    for (size_t run = 0; run < 3; run++) {
        assert_batch(bank, TROTH_OK);
        for (size_t select = 1; select < 4; select += 2) {
            size_t size = 0;
            assert_int_equal(troth_batch_rows(batch, select), run + 1);
            assert_int_equal(troth_batch_columns(batch, select), 5);
            assert_string_equal(troth_batch_value(batch, select, run, 0, NULL), "-9223372036854775808");
            assert_string_equal(troth_batch_value(batch, select, run, 1, NULL), words);
            assert_memory_equal(troth_batch_value(batch, select, run, 2, &size), bytes, sizeof bytes);
            assert_int_equal(size, sizeof bytes);
            assert_null(troth_batch_value(batch, select, run, 3, NULL));
            assert_string_equal(troth_batch_value(batch, select, run, 4, NULL), "");
            assert_null(troth_batch_value(batch, select, run + 1, 0, NULL));
        }
    }
}

static void test_results_have_names_integers_and_generated_ids(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        server_run(server, "DROP TABLE IF EXISTS kinds");
        server_run(server, "CREATE TABLE kinds (id serial, t text)");
        troth_batch_add(batch, server_name(server),
                        "SELECT -9223372036854775807 - 1 AS least, 7.00 AS whole, 1.5, 9223372036854775808, "
                        "NULL, '', '7x'",
                        1);
    }
    size_t returning = troth_batch_add(batch, "orders", "INSERT INTO kinds (t) VALUES ('a') RETURNING id", 1);
    size_t insert = troth_batch_add(batch, "billing", "INSERT INTO kinds (t) VALUES (?)", 1);
    size_t after = troth_batch_add(batch, "billing", "SELECT 1", 1);
    troth_batch_text(batch, insert, 1, "a");
    for (int run = 1; run <= 3; run++) {
        int64_t value = 0;
        assert_batch(bank, TROTH_OK);
        for (size_t select = 0; select < 2; select++) {
            assert_string_equal(troth_batch_column_name(batch, select, 0), "least");
            assert_string_equal(troth_batch_column_name(batch, select, 1), "whole");
            assert_null(troth_batch_column_name(batch, select, 7));
            assert_true(troth_batch_value_int(batch, select, 0, 0, &value) && value == INT64_MIN);
            assert_true(troth_batch_value_int(batch, select, 0, 1, &value) && value == 7);
            for (size_t column = 2; column <= 7; column++)
                assert_false(troth_batch_value_int(batch, select, 0, column, &value));
        }
        assert_true(troth_batch_value_int(batch, returning, 0, 0, &value) && value == run);
        assert_int_equal(troth_batch_generated_id(batch, insert), run);
        assert_int_equal(troth_batch_generated_id(batch, after), 0);
        troth_batch_allow_merge(batch);
    }
}

static void test_bound_text_stands_where_a_literal_can(void **state)
{
    static const struct {
        const char *resource, *sql, *value, *result;
    } cases[] = {
        {"orders", "SELECT json_build_object('name', $1)", "o'k", "{\"name\" : \"o'k\"}"},
        {"orders", "SELECT concat($1, 1, ' $1 IS NULL', lower($1))", "A", "A1 $1 IS NULLa"},
        {"orders", "SELECT concat( $1 , 1)", NULL, "1"},
        {"orders", "SELECT $1 IS NOT NULL", "a", "t"},
        {"orders", "SELECT count(*) FROM accounts WHERE $1 IS NULL OR id = $1", "7", "1"},
        {"orders", "SELECT count(*) FROM accounts WHERE $1 IS NULL OR id = $1", NULL, "100"},
        {"orders", "SELECT count(*) FROM accounts WHERE id = $1 OR balance::text = $1", "7", "1"},
        {"orders", "SELECT json_build_array($1, 1 + $1)", "7", "[\"7\", 8]"},
        {"billing", "SELECT concat(?, 1)", "a", "a1"},
        {"billing", "SELECT 'A' COLLATE utf8mb4_unicode_ci = ?", "a", "1"},
    };
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        troth_batch_text(batch, troth_batch_add(batch, cases[i].resource, cases[i].sql, 1), 1,
                         cases[i].value);
    for (int run = 0; run < 3; run++) {
        assert_batch(bank, TROTH_OK);
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            assert_string_equal(troth_batch_value(batch, i, 0, 0, NULL), cases[i].result);
    }
    troth_batch_text(batch, troth_batch_add(batch, "orders", "SELECT absent($1, $1)", 1), 1, "a");
    assert_batch(bank, TROTH_ROLLED_BACK);
    assert_int_equal(bank->err.retry, TROTH_RETRY_NEVER);
}

/* Bound as text, MariaDB would add these in floating point. */
static void test_decimals_are_exact(void **state)
{
    struct bank *bank = *state;
    for (enum server server = ORDERS; server <= BILLING; server++) {
        server_run(server, "DROP TABLE IF EXISTS kinds");
        server_run(server, "CREATE TABLE kinds (amount decimal(38, 18))");
        server_run(server, "INSERT INTO kinds VALUES (12345678901234567.000000000000000001)");
        const char *update = text("UPDATE kinds SET amount = amount - %s", server == ORDERS ? "$1" : "?");
        troth_batch_decimal(batch, troth_batch_add(batch, server_name(server), update, 1), 1, "-.10");
        troth_batch_add(batch, server_name(server), "SELECT amount FROM kinds", 1);
    }
    for (int run = 1; run <= 3; run++) {
        assert_batch(bank, TROTH_OK);
        const char *sum = text("12345678901234567.%d00000000000000001", run);
        assert_string_equal(troth_batch_value(batch, 1, 0, 0, NULL), sum);
        assert_string_equal(troth_batch_value(batch, 3, 0, 0, NULL), sum);
    }
    static const char *const wrong[] = {
        "", ".", "-", "1,50", "1e3", "1 OR 1", "--1", "1.2.3", " 1", "0.0000000000000000000000000000001"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        troth_batch_clear(batch);
        troth_batch_decimal(batch, troth_batch_add(batch, "billing", "SELECT ?", 1), 1, wrong[i]);
        assert_batch(bank, TROTH_EUSAGE);
        assert_contains(bank->err.message, "parameter 1 of statement 0 is not a decimal");
    }
}

static void test_an_update_that_changes_nothing_still_counts_its_row(void **state)
{
    struct bank *bank = *state;
    batch_add_transfer(batch, 1, 0);
    assert_batch(bank, TROTH_OK);
}

static void test_an_error_or_a_wrong_count_rolls_everything_back_and_names_the_statement(void **state)
{
    struct bank *bank = *state;
    static const struct {
        const char *sql;
        const char *cause;
    } faults[] = {
        {"UPDATE accounts SET balance = 0 WHERE id = -1", "row count was 0, not 1"},
        {"SELECT id FROM accounts", "row count was 100, not 1"},
        {"INSERT INTO accounts VALUES (7, 0)", "uplicate"},
        {"UPDATE nowhere SET balance = 0", "nowhere"},
        {"SELECT 1; SELECT 2", "statement 2"},
    };
    for (int i = 0; i < 4 * (int)(sizeof faults / sizeof faults[0]); i++) {
        enum server server = i % 2 == 0 ? ORDERS : BILLING;
        troth_batch_clear(batch);
        batch_add_transfer(batch, 1, 10);
        size_t bad = troth_batch_add(batch, server_name(server), faults[i / 4].sql, 1);
        batch_add_transfer(batch, 2, 10);
        if (i / 2 % 2 == 1)
            troth_batch_keep_order(batch);

        assert_batch(bank, TROTH_ROLLED_BACK);

        assert_contains(bank->err.message, "statement 2");
        assert_contains(bank->err.message, faults[i / 4].cause);
        assert_string_equal(bank->err.resource, server_name(server));
        assert_true(troth_batch_failed(batch, bad));
        assert_false(troth_batch_failed(batch, 0));
        assert_moved(1, 0);
        assert_moved(2, 0);
    }
    assert_next_transfer_works(bank, 1);
}

static void test_one_resource_with_a_wrong_count_commits_nothing(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        troth_batch_clear(batch);
        troth_batch_add(batch, server_name(server), "UPDATE accounts SET balance = 0 WHERE id <= 2", 1);
        assert_batch(bank, TROTH_ROLLED_BACK);
        assert_moved(1, 0);

        troth_batch_clear(batch);
        troth_batch_add(batch, server_name(server), "UPDATE accounts SET balance = 0 WHERE id = 9", 1);
        assert_batch(bank, TROTH_OK);
        assert_int_equal(bank_balance(server, 9), 0);
    }
}

static void test_a_batch_can_be_the_tail_or_the_middle_of_a_transaction(void **state)
{
    struct bank *bank = *state;
    batch_add_transfer(batch, 1, 10);

    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 1));
    assert_batch(bank, TROTH_OK);
    assert_moved(1, 11);

    bank_begin(bank, NULL);
    assert_result(troth_batch_run(bank->session, batch, &bank->err), TROTH_OK, &bank->err);
    assert_true(session_transfer(bank->session, 1, 1));
    assert_result(troth_batch_run(bank->session, batch, &bank->err), TROTH_OK, &bank->err);
    assert_int_equal(bank_balance(ORDERS, 1), OPENING_BALANCE - 11);
    assert_commit(bank, TROTH_OK);
    assert_moved(1, 32);
}

static void add_on_both(const char *sql)
{
    EACH_SERVER (server)
        troth_batch_add(batch, server_name(server), sql, TROTH_ANY_ROWS);
}

static void test_a_savepoint_of_the_first_batch_can_be_rolled_back_to_later(void **state)
{
    struct bank *bank = *state;
    enum { BY_HANDLE = 1, IN_THE_MIDDLE, IN_THE_TAIL };
    for (int way = BY_HANDLE; way <= IN_THE_TAIL; way++) {
        troth_batch_clear(batch);
        batch_add_transfer(batch, way, 1);
        add_on_both("SAVEPOINT a");
        batch_add_transfer(batch, way, 100);
        bank_begin(bank, NULL);
        assert_ok(troth_batch_run(bank->session, batch, &bank->err));

        troth_batch_clear(batch);
        if (way == BY_HANDLE)
            assert_true(session_run(bank->session, ORDERS, "ROLLBACK TO a") &&
                        session_run(bank->session, BILLING, "ROLLBACK TO a"));
        else
            add_on_both("ROLLBACK TO a");
        batch_add_transfer(batch, way, 10);
        if (way != IN_THE_TAIL) {
            assert_ok(troth_batch_run(bank->session, batch, &bank->err));
            troth_batch_clear(batch);
        }

        assert_batch(bank, TROTH_OK);
        assert_moved(way, 11);
    }
}

/* With a savepoint, a ROLLBACK may be recognised too late to stop the next statement. */
static void test_a_batchs_savepoint_does_not_count_in_the_next_transaction(void **state)
{
    struct bank *bank = *state;
    add_on_both("SAVEPOINT a");
    assert_batch(bank, TROTH_OK);
    bank_begin_transfer(bank, 1);

    (void)session_run(bank->session, ORDERS, "ROLLBACK");

    assert_false(session_run(bank->session, ORDERS, "UPDATE accounts SET balance = 0 WHERE id = 1"));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
}

static void test_a_failing_tail_takes_the_earlier_work_with_it(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; i < 4; i++) {
        troth_batch_clear(batch);
        troth_batch_add(batch, i % 2 == 0 ? "orders" : "billing", "INSERT INTO accounts VALUES (7, 0)", 1);
        bank_begin(bank, NULL);
        assert_true(session_transfer(bank->session, 1, 10));

        troth_result result = i < 2 ? troth_batch_commit(bank->session, batch, NULL, &bank->err)
                                    : troth_batch_run(bank->session, batch, &bank->err);

        assert_int_equal(result, TROTH_ROLLED_BACK);
        assert_moved(1, 0);
    }
}

static void test_an_ignored_error_before_the_tail_rolls_back(void **state)
{
    struct bank *bank = *state;
    batch_add_transfer(batch, 1, 10);
    bank_begin(bank, NULL);
    assert_false(session_run(bank->session, ORDERS, "SELECT 1 / 0"));

    assert_batch(bank, TROTH_ROLLED_BACK);

    assert_contains(bank->err.message, "division by zero");
    assert_next_transfer_works(bank, 1);
}

static void test_a_read_only_resource_gives_rows_and_refuses_writes(void **state)
{
    struct bank *bank = *state;
    const troth_options options = {.read_only = (const char *[]){"billing", NULL}};
    troth_batch_add(batch, "orders", "UPDATE accounts SET balance = 5 WHERE id = 1 RETURNING id", 1);
    troth_batch_add(batch, "billing", "SELECT balance FROM accounts WHERE id = 1", 1);
    assert_result(troth_batch_commit(bank->session, batch, &options, &bank->err), TROTH_OK, &bank->err);
    assert_string_equal(troth_batch_value(batch, 0, 0, 0, NULL), "1");
    assert_string_equal(troth_batch_value(batch, 1, 0, 0, NULL), "1000");

    troth_batch_clear(batch);
    batch_add_transfer(batch, 2, 10);
    assert_result(troth_batch_commit(bank->session, batch, &options, &bank->err), TROTH_ROLLED_BACK,
                  &bank->err);
    assert_moved(2, 0);
}

static void test_mistakes_in_building_are_reported_and_nothing_runs(void **state)
{
    struct bank *bank = *state;
    static const char *const statements[][2] = {
        {"orders", "COMMIT"},
        {"orders", "; /* a /* b */ */ -- c\n end"},
        {"orders", "prepare transaction 'x'"},
        {"billing", "XA END 'x'"},
        {"orders", "COPY accounts FROM STDIN"},
        {"orders", " "},
        {"nowhere", "SELECT 1"},
        {"orders", NULL},
    };
    for (size_t i = 0; i < sizeof statements / sizeof statements[0]; i++) {
        troth_batch_clear(batch);
        batch_add_transfer(batch, 1, 10);
        troth_batch_add(batch, statements[i][0], statements[i][1], TROTH_ANY_ROWS);
        assert_batch(bank, TROTH_EUSAGE);
        assert_contains(bank->err.message, "statement 2");
    }
    troth_batch_clear(batch);
    troth_batch_int(batch, troth_batch_add(batch, "orders", "SELECT $1::int + $2", 1), 2, 1);
    assert_batch(bank, TROTH_EUSAGE);
    assert_contains(bank->err.message, "parameter 1 of statement 0 is not bound");

    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 10));
    assert_batch(bank, TROTH_ROLLED_BACK);
    assert_next_transfer_works(bank, 1);
}

static void test_a_failed_begin_lets_no_statement_autocommit(void **state)
{
    struct bank *bank = *state;
    batch_add_transfer(batch, 1, 10);
    assert_batch(bank, TROTH_OK);
    assert_batch(bank, TROTH_OK);
    assert_true(session_run(bank->session, BILLING, "LOCK TABLES accounts WRITE"));

    assert_batch(bank, TROTH_ROLLED_BACK);

    assert_string_equal(bank->err.resource, "billing");
    assert_true(session_run(bank->session, BILLING, "UNLOCK TABLES"));
    assert_moved(1, 20);
    assert_next_transfer_works(bank, 2);
}

static void test_a_handle_autocommits_after_batches(void **state)
{
    struct bank *bank = *state;
    batch_add_transfer(batch, 1, 10);
    for (int round = 1; round <= 2; round++) {
        assert_batch(bank, TROTH_OK);
        assert_batch(bank, TROTH_OK);

        assert_true(session_transfer(bank->session, 2, 5));

        assert_moved(2, 5 * round);
    }
}

static void test_ten_thousand_statements_with_large_results_do_not_deadlock(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; i < 4000; i++) {
        batch_add_transfer(batch, 1 + i % ACCOUNT_COUNT, 1);
        if (i % 4 == 0) {
            troth_batch_add(batch, "orders", text("SELECT repeat('x', 20000), %d", i), 1);
            troth_batch_add(batch, "billing", text("SELECT repeat('x', 20000), %d /* %2000s */", i, ""), 1);
        }
    }

    assert_batch(bank, TROTH_OK);

    assert_string_equal(troth_batch_value(batch, 9993, 0, 1, NULL), "3996");
    assert_moved(1, 40);
    assert_moved(ACCOUNT_COUNT, 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        batch_test(test_a_batch_commits_and_runs_again_with_new_values),
        batch_test(test_values_come_back_as_they_went),
        batch_test(test_results_have_names_integers_and_generated_ids),
        batch_test(test_bound_text_stands_where_a_literal_can),
        batch_test(test_decimals_are_exact),
        batch_test(test_an_update_that_changes_nothing_still_counts_its_row),
        batch_test(test_an_error_or_a_wrong_count_rolls_everything_back_and_names_the_statement),
        batch_test(test_one_resource_with_a_wrong_count_commits_nothing),
        batch_test(test_a_batch_can_be_the_tail_or_the_middle_of_a_transaction),
        batch_test(test_a_savepoint_of_the_first_batch_can_be_rolled_back_to_later),
        batch_test(test_a_batchs_savepoint_does_not_count_in_the_next_transaction),
        batch_test(test_a_failing_tail_takes_the_earlier_work_with_it),
        batch_test(test_an_ignored_error_before_the_tail_rolls_back),
        batch_test(test_a_read_only_resource_gives_rows_and_refuses_writes),
        batch_test(test_mistakes_in_building_are_reported_and_nothing_runs),
        batch_test(test_a_failed_begin_lets_no_statement_autocommit),
        batch_test(test_a_handle_autocommits_after_batches),
        batch_test(test_ten_thousand_statements_with_large_results_do_not_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
