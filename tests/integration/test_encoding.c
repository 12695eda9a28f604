/* A batch's text is UTF-8 on every server, and the handle keeps the encoding that the application knows. */
#include "tests/support/bank.h"

#define NAME "K\xc3\xb6pfer"
#define NAME_IN_LATIN1 "K\xf6pfer"
#define EURO "\xe2\x82\xac"

enum way { WHOLE, PART, TAIL, AUTOCOMMIT, WAY_COUNT };

static troth_batch *batch;

static void open_on(struct bank *bank, const char *encoding, const char *parameters)
{
    bank_close(bank);
    server_run(ORDERS, "DROP DATABASE IF EXISTS encoded WITH (FORCE)");
    server_run(ORDERS, text("CREATE DATABASE encoded TEMPLATE template0 ENCODING '%s'", encoding));
    const char *url = text("%s%s", server_url_at(ORDERS, server_port(ORDERS), "encoded"), parameters);
    bank_configure(
        bank, "",
        text("%s%s", resource_section("orders", url), resource_section("billing", server_url(BILLING))));
    bank_open(bank);
    assert_true(session_run(bank->session, ORDERS, "CREATE TABLE names (bound text, written text)"));
}

static int set_up(void **state)
{
    return troth_batch_new(&batch, NULL) == TROTH_OK ? bank_set_up(state) : -1;
}

static int tear_down(void **state)
{
    troth_batch_free(batch);
    int status = bank_tear_down(state);
    server_run(ORDERS, "DROP DATABASE IF EXISTS encoded WITH (FORCE)");
    return status;
}

#define encoding_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void assert_handle_reads(struct bank *bank, const char *sql, const char *expected)
{
    PGresult *result = PQexec(troth_pq(bank->session, "orders"), sql);
    assert_int_equal(PQntuples(result), 1);
    assert_string_equal(PQgetvalue(result, 0, 0), expected);
    PQclear(result);
}

static troth_result insert(struct bank *bank, enum way way, const char *name)
{
    troth_batch_clear(batch);
    troth_batch_add(batch, "orders",
                    "INSERT INTO names VALUES ($1, '" NAME "') RETURNING bound, written, length(bound)", 1);
    troth_batch_text(batch, 0, 1, name);
    if (way == AUTOCOMMIT)
        return troth_batch_autocommit(bank->session, batch, &bank->err);
    troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance + 1 WHERE id = 1", 1);
    if (way != WHOLE) {
        bank_begin(bank, NULL);
        assert_true(session_run(bank->session, ORDERS, "SELECT 1"));
    }
    if (way != PART)
        return troth_batch_commit(bank->session, batch, NULL, &bank->err);
    troth_result result = troth_batch_run(bank->session, batch, &bank->err);
    if (result != TROTH_OK) {
        (void)troth_rollback(bank->session, NULL);
        return result;
    }
    assert_handle_reads(bank, "SELECT DISTINCT bound FROM names", NAME_IN_LATIN1);
    return troth_commit(bank->session, &bank->err);
}

/* Often enough for the statement to be prepared, and then reused. */
static void assert_text_is_exact(struct bank *bank)
{
    for (int round = 0; round < 3 * WAY_COUNT; round++) {
        assert_ok(insert(bank, (enum way)(round % WAY_COUNT), NAME));

        assert_string_equal(troth_batch_value(batch, 0, 0, 0, NULL), NAME);
        assert_string_equal(troth_batch_value(batch, 0, 0, 1, NULL), NAME);
        assert_string_equal(troth_batch_value(batch, 0, 0, 2, NULL), "6");
        assert_handle_reads(bank, "SELECT bound FROM names UNION SELECT written FROM names", NAME_IN_LATIN1);
    }
}

static void test_text_is_exact_in_a_latin1_database(void **state)
{
    open_on(*state, "LATIN1", "");
    assert_text_is_exact(*state);
}

static void test_text_is_exact_whatever_the_client_encoding(void **state)
{
    struct bank *bank = *state;
    open_on(bank, "UTF8", "?client_encoding=WIN1252");
    assert_text_is_exact(bank);

    open_on(bank, "UTF8", "");
    assert_true(session_run(bank->session, ORDERS, "SELECT set_config('client_encoding', 'LATIN1', false)"));
    assert_text_is_exact(bank);
}

static void test_text_that_cannot_be_stored_is_refused_with_the_cure(void **state)
{
    struct bank *bank = *state;
    open_on(bank, "LATIN1", "");
    for (enum way way = 0; way < WAY_COUNT; way++) {
        troth_result refusal = way == AUTOCOMMIT ? TROTH_ERESOURCE : TROTH_ROLLED_BACK;

        assert_result(insert(bank, way, EURO), refusal, &bank->err);
        assert_contains(bank->err.message, "a database whose encoding is UTF8");
        assert_result(insert(bank, way, NAME_IN_LATIN1), refusal, &bank->err);
        assert_contains(bank->err.message, "must be UTF-8");

        assert_handle_reads(bank, "SELECT count(*) || current_setting('client_encoding') FROM names",
                            "0LATIN1");
        assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE);
    }
}

static void test_rolling_back_to_a_batchs_savepoint_keeps_the_handles_encoding(void **state)
{
    struct bank *bank = *state;
    open_on(bank, "LATIN1", "");
    troth_batch_add(batch, "orders", "INSERT INTO names VALUES ('" NAME "')", 1);
    troth_batch_add(batch, "orders", " savepoint a", TROTH_ANY_ROWS);
    troth_batch_add(batch, "orders", "SELECT WHERE length('" NAME "') = 6", 1);
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, ORDERS, "SELECT 1"));
    assert_ok(troth_batch_run(bank->session, batch, &bank->err));

    assert_true(session_run(bank->session, ORDERS, "ROLLBACK TO a"));

    assert_handle_reads(bank, "SELECT bound FROM names", NAME_IN_LATIN1);
    assert_commit(bank, TROTH_OK);
}

static void test_a_statement_that_must_be_alone_still_runs(void **state)
{
    struct bank *bank = *state;
    open_on(bank, "LATIN1", "");
    troth_batch_add(batch, "orders", "VACUUM names", TROTH_ANY_ROWS);

    assert_ok(troth_batch_autocommit(bank->session, batch, &bank->err));
}

static void test_a_sql_ascii_database_gives_back_the_bytes_that_it_was_given(void **state)
{
    struct bank *bank = *state;
    open_on(bank, "SQL_ASCII", "");

    assert_ok(insert(bank, WHOLE, NAME_IN_LATIN1));

    assert_string_equal(troth_batch_value(batch, 0, 0, 0, NULL), NAME_IN_LATIN1);
    assert_string_equal(troth_batch_value(batch, 0, 0, 1, NULL), NAME);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        encoding_test(test_text_is_exact_in_a_latin1_database),
        encoding_test(test_text_is_exact_whatever_the_client_encoding),
        encoding_test(test_text_that_cannot_be_stored_is_refused_with_the_cure),
        encoding_test(test_rolling_back_to_a_batchs_savepoint_keeps_the_handles_encoding),
        encoding_test(test_a_statement_that_must_be_alone_still_runs),
        encoding_test(test_a_sql_ascii_database_gives_back_the_bytes_that_it_was_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
