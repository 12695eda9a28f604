/* A call that makes no sense is refused with the reason, crashes nothing, and leaves the session fit for use.
 */
#include "tests/support/bank.h"

#include <stdlib.h>
#include <tx.h>

#define assert_refused(bank, call, words)                \
    do {                                                 \
        assert_result(call, TROTH_EUSAGE, &(bank)->err); \
        assert_contains((bank)->err.message, words);     \
    } while (0)

static bool do_nothing(troth_session *session, void *context)
{
    (void)session, (void)context;
    return true;
}

static void test_every_call_refuses_a_null_session(void **state)
{
    struct bank *bank = *state;
    troth_error *err = &bank->err;
    char token[TROTH_TOKEN_SIZE] = "";
    troth_session *session;
    troth_outcome outcome;
    assert_refused(bank, troth_session_open(NULL, &session, err), "NULL");
    assert_refused(bank, troth_lookup(NULL, "0123456789abcdef-1", &outcome, err), "NULL");
    assert_refused(bank, troth_begin(NULL, NULL, err), "NULL");
    assert_refused(bank, troth_commit(NULL, err), "NULL");
    assert_refused(bank, troth_rollback(NULL, err), "NULL");
    assert_refused(bank, troth_run(NULL, NULL, do_nothing, NULL, err), "NULL");
    assert_refused(bank, troth_batch_commit(NULL, NULL, NULL, err), "NULL");
    assert_refused(bank, troth_batch_run(NULL, NULL, err), "NULL");
    assert_refused(bank, troth_batch_autocommit(NULL, NULL, err), "NULL");
    assert_refused(bank, troth_export(NULL, token, err), "NULL");
    assert_refused(bank, troth_accept(NULL, token, err), "NULL");
    assert_refused(bank, troth_join(NULL, token, NULL, err), "NULL");
    assert_refused(bank, troth_prepare(NULL, token, err), "NULL");
    assert_refused(bank, troth_await(NULL, err), "NULL");
    assert_false(troth_in_transaction(NULL));
    assert_null(troth_pending(NULL, 0));
}

static void test_every_call_refuses_a_null_configuration(void **state)
{
    struct bank *bank = *state;
    troth_error *err = &bank->err;
    troth_observer nobody = {0};
    troth_tm *tm;
    char *sql;
    assert_refused(bank, troth_config_set(NULL, "troth", "name", "shop", err), "needs");
    assert_refused(bank, troth_open_config(NULL, &tm, err), "NULL");
    assert_refused(bank, troth_open_passive(NULL, &tm, err), "NULL");
    assert_refused(bank, troth_init(NULL, err), "NULL");
    assert_refused(bank, troth_init_sql(NULL, &sql, err), "NULL");
    assert_refused(bank, troth_diagnose(NULL, NULL, NULL, err), "NULL");
    assert_refused(bank, troth_recover(NULL, NULL, NULL, err), "NULL");
    assert_refused(bank, troth_adopt(NULL, NULL, NULL, err), "NULL");
    assert_refused(bank, troth_inspect(NULL, &nobody, err), "NULL");
    assert_refused(bank, troth_show(NULL, "a", &nobody, err), "NULL");
    assert_refused(bank, troth_dump(NULL, &nobody, err), "NULL");
    assert_refused(bank, troth_resolve(NULL, &(troth_resolution){.id = "a"}, NULL, err), "NULL");
}

static void test_a_setting_needs_all_of_its_parts(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    assert_int_equal(troth_config_new(&config, NULL), TROTH_OK);
    assert_refused(bank, troth_config_set(config, NULL, "name", "shop", &bank->err), "needs");
    assert_refused(bank, troth_config_set(config, "troth", NULL, "shop", &bank->err), "needs");
    assert_refused(bank, troth_config_set(config, "troth", "name", NULL, &bank->err), "needs");
    assert_int_equal(troth_config_set(config, "resources a", "url", "mysql:///d", NULL), TROTH_ECONFIG);
    assert_false(troth_config_has_patterns(config, "a"));
    assert_false(troth_config_has_patterns(config, NULL));
    assert_string_equal(troth_config_store(config), "");
    troth_config_free(config);
}

static void test_a_passive_manager_reads_but_cannot_begin(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    troth_batch *batch;
    assert_int_equal(troth_config_load(NULL, &config, NULL), TROTH_OK);
    assert_int_equal(troth_open_passive(config, &bank->tm, NULL), TROTH_OK);
    assert_int_equal(troth_session_open(bank->tm, &bank->session, NULL), TROTH_OK);
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    assert_int_equal(troth_batch_autocommit(bank->session, batch, NULL), TROTH_OK);
    troth_batch_add(batch, "orders", "SELECT 7", 1);

    assert_refused(bank, troth_begin(bank->session, NULL, &bank->err), "passive");
    assert_int_equal(troth_batch_autocommit(bank->session, batch, NULL), TROTH_OK);

    assert_string_equal(troth_batch_value(batch, 0, 0, 0, NULL), "7");
    assert_null(troth_batch_value(batch, 0, 0, 1, NULL));
    bank_run(bank, "rmdir decisions"); /* It is still empty. */
    troth_batch_free(batch);
    troth_config_free(config);
}

static void assert_cannot_add(struct bank *bank, const char *resource, const char *sql, int64_t rows)
{
    troth_batch *batch;
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    assert_int_equal(troth_batch_add(batch, resource, sql, rows), SIZE_MAX);
    troth_batch_int(batch, 0, 1, 1); /* A second mistake, which must not hide the first. */
    assert_refused(bank, troth_batch_commit(bank->session, batch, NULL, &bank->err), "statement 0 needs");
    troth_batch_free(batch);
}

static void assert_cannot_bind(struct bank *bank, size_t statement, size_t parameter, size_t size)
{
    troth_batch *batch;
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    troth_batch_add(batch, "orders", "SELECT $1", 1);
    troth_batch_binary(batch, statement, parameter, "", size);
    assert_refused(bank, troth_batch_commit(bank->session, batch, NULL, &bank->err), "cannot bind");
    troth_batch_free(batch);
}

static void test_a_batch_refuses_what_is_out_of_range(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_cannot_add(bank, NULL, "SELECT 1", 1);
    assert_cannot_add(bank, text("%*s", TROTH_NAME_SIZE, ""), "SELECT 1", 1);
    assert_cannot_add(bank, "orders", NULL, 1);
    assert_cannot_add(bank, "orders", "SELECT 1", TROTH_ANY_ROWS - 1);
    assert_cannot_bind(bank, 1, 1, 0);
    assert_cannot_bind(bank, 0, 0, 0);
    assert_cannot_bind(bank, 0, TROTH_MAX_PARAMETERS + 1, 0);
    assert_cannot_bind(bank, 0, 1, (size_t)512 << 20);
    assert_transfer_works(bank, 1);
}

static void test_a_statement_that_is_not_there_has_no_results(void **state)
{
    troth_batch *batches[2] = {NULL};
    (void)state;
    assert_int_equal(troth_batch_new(&batches[1], NULL), TROTH_OK);
    for (size_t i = 0; i < 2; i++) {
        troth_batch_binary(batches[i], 0, 1, NULL, 0);
        troth_batch_decimal(batches[i], 0, 1, NULL);
        troth_batch_decimal(batches[i], 0, 1, "one");
        assert_int_equal(troth_batch_rows(batches[i], 0), -1);
        assert_int_equal(troth_batch_columns(batches[i], 0), 0);
        assert_null(troth_batch_value(batches[i], 0, 0, 0, NULL));
        assert_false(troth_batch_failed(batches[i], 0));
        assert_string_equal(troth_batch_sqlstate(batches[i]), "");
    }
    troth_batch_free(batches[1]);
}

static void test_each_way_to_run_a_batch_needs_its_own_state(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    batch_add_transfer(batch, 1, 10);

    assert_int_equal(troth_batch_run(bank->session, batch, NULL), TROTH_EUSAGE);
    assert_refused(bank, troth_batch_autocommit(bank->session, batch, &bank->err), "several resources");
    assert_refused(bank, troth_batch_autocommit(bank->session, NULL, &bank->err), "NULL");
    bank_begin(bank, NULL);
    assert_refused(bank, troth_batch_autocommit(bank->session, batch, &bank->err), "transaction");
    assert_refused(bank, troth_batch_commit(bank->session, batch, &(troth_options){0}, &bank->err),
                   "options");
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_OK, &bank->err);

    assert_moved(1, 10);
    troth_batch_free(batch);
}

static void test_a_statement_outside_a_transaction_says_whether_it_may_have_run(void **state)
{
    static const struct {
        const char *sql;
        troth_result result;
    } cases[] = {{"SELECT nonsense", TROTH_ERESOURCE},
                 {"SELECT pg_terminate_backend(pg_backend_pid())", TROTH_IN_DOUBT},
                 {"SELECT 1", TROTH_OK}};
    struct bank *bank = *state;
    bank_open(bank);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        troth_batch *batch;
        assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
        troth_batch_add(batch, "orders", cases[i].sql, TROTH_ANY_ROWS);
        assert_result(troth_batch_autocommit(bank->session, batch, &bank->err), cases[i].result, &bank->err);
        troth_batch_free(batch);
    }
}

static void test_a_connection_is_adopted_only_for_an_idle_resource_of_its_kind(void **state)
{
    struct bank *bank = *state;
    PGconn *own = server_connect_orders();
    bank_open(bank);
    assert_int_equal(troth_pq_adopt(bank->session, "nowhere", own, NULL), TROTH_EUSAGE);
    assert_int_equal(troth_pq_adopt(bank->session, NULL, own, NULL), TROTH_EUSAGE);
    assert_int_equal(troth_pq_adopt(bank->session, "billing", own, NULL), TROTH_EUSAGE);
    bank_begin(bank, NULL);
    assert_int_equal(troth_pq_adopt(bank->session, "orders", own, NULL), TROTH_EUSAGE);
    assert_int_equal(PQstatus(troth_pq(bank->session, NULL)), CONNECTION_BAD);
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_transfer_works(bank, 1);
    PQfinish(own);
}

static void test_tx_is_configured_only_while_it_is_closed(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    assert_int_equal(troth_config_load(NULL, &config, NULL), TROTH_OK);
    assert_int_equal(troth_config_set(config, "troth", "timeout", "7s", NULL), TROTH_OK);
    assert_int_equal(setenv("TROTH_CONFIG", "", 1), 0);
    assert_int_equal(tx_open(), TX_FAIL);
    assert_contains(troth_tx_error()->message, "TROTH_CONFIG");

    assert_int_equal(troth_tx_configure(config, NULL), TROTH_OK);
    assert_int_equal(tx_open(), TX_OK);

    TXINFO info;
    assert_int_equal(tx_info(&info), 0);
    assert_int_equal(info.transaction_timeout, 7);
    assert_int_equal(troth_tx_configure(NULL, &bank->err), TROTH_EUSAGE);
    assert_int_equal(tx_close(), TX_OK);
    assert_int_equal(troth_tx_configure(NULL, NULL), TROTH_OK);
    troth_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_every_call_refuses_a_null_session),
        bank_test(test_every_call_refuses_a_null_configuration),
        bank_test(test_a_setting_needs_all_of_its_parts),
        bank_test(test_a_passive_manager_reads_but_cannot_begin),
        bank_test(test_a_batch_refuses_what_is_out_of_range),
        bank_test(test_a_statement_that_is_not_there_has_no_results),
        bank_test(test_each_way_to_run_a_batch_needs_its_own_state),
        bank_test(test_a_statement_outside_a_transaction_says_whether_it_may_have_run),
        bank_test(test_a_connection_is_adopted_only_for_an_idle_resource_of_its_kind),
        bank_test(test_tx_is_configured_only_while_it_is_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
