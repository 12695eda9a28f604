/* The native API's ordinary paths, on real servers. */
#include "tests/support/bank.h"
#include "tests/support/intercept.h"

#include <errno.h>
#include <stdatomic.h>

static const char credit[] = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";

static _Thread_local int sync_count;

static int count_syncs(const struct call *call)
{
    sync_count += call->kind == CALL_FDATASYNC && call->moment == AFTER_CALL;
    return 0;
}

static int commit_counting_syncs(struct bank *bank)
{
    sync_count = 0;
    intercept_set(count_syncs);
    assert_commit(bank, TROTH_OK);
    intercept_set(NULL);
    return sync_count;
}

static void test_a_transfer_commits_on_both_servers_with_one_log_sync(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);

    assert_int_equal(commit_counting_syncs(bank), 1);

    assert_null(troth_pending(bank->session, 0));
    assert_moved(1, 10);
}

static void test_rollback_undoes_both_sides(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);

    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);

    assert_moved(1, 0);
    assert_transfer_works(bank, 1);
}

static void test_rollback_only_turns_a_commit_into_a_rollback(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);

    troth_set_rollback_only(bank->session, "over the limit");

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_string_equal(bank->err.message, "over the limit");
    assert_int_equal(bank->err.retry, TROTH_RETRY_NEVER);
    assert_transfer_works(bank, 1);
}

static void test_rollback_only_adds_the_servers_error_to_the_first_reason(void **state)
{
    static const struct {
        enum server server;
        troth_retry retry;
        const char *resource, *sql, *words;
    } cases[] = {
        {ORDERS, TROTH_RETRY_NEVER, "orders", "SELECT * FROM nowhere", "nowhere"},
        {BILLING, TROTH_RETRY_NEVER, "billing", "SELECT * FROM nowhere", "nowhere"},
        {BILLING, TROTH_RETRY_NEVER, "billing", "UPDATE accounts SET id = 2 WHERE id = 1", "Duplicate"},
        {ORDERS, TROTH_RETRY_NOW, "orders", "DO $$BEGIN RAISE deadlock_detected; END$$", "deadlock"},
    };
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        bank_begin_transfer(bank, 1);
        assert_false(session_run(bank->session, cases[i].server, cases[i].sql));

        troth_set_rollback_only(bank->session, "it was refused");
        troth_set_rollback_only(bank->session, "an afterthought");

        assert_commit(bank, TROTH_ROLLED_BACK);
        assert_contains(bank->err.message, "it was refused: resource");
        assert_contains(bank->err.message, cases[i].words);
        assert_string_equal(bank->err.resource, cases[i].resource);
        assert_int_equal(bank->err.retry, cases[i].retry);
        assert_moved(1, 0);
    }
}

static void test_rollback_only_does_not_hide_a_timeout(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, &(troth_options){.timeout_ms = 1000});
    assert_false(session_run(bank->session, ORDERS, "SELECT pg_sleep(20)"));

    troth_set_rollback_only(bank->session, "it was refused");

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message,
                    "it was refused: resource \"orders\": the transaction ran past its timeout");
    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
}

static int fail_syncs(const struct call *call)
{
    return call->kind == CALL_FDATASYNC ? EIO : 0;
}

static void test_a_failed_log_sync_is_in_doubt_until_looked_up(void **state)
{
    struct bank *bank = *state;
    troth_outcome outcome;
    bank_begin_transfer(bank, 1);

    intercept_set(fail_syncs);
    troth_result result = troth_commit(bank->session, &bank->err);
    intercept_set(NULL);

    assert_int_equal(result, TROTH_IN_DOUBT);
    assert_eventually(prepared_count() == 0, 20000);
    assert_eventually(troth_lookup(bank->tm, troth_id(bank->session), &outcome, NULL) == TROTH_OK &&
                          outcome != TROTH_OUTCOME_PENDING,
                      20000);
    assert_true(outcome == TROTH_OUTCOME_COMMITTED || outcome == TROTH_OUTCOME_ROLLED_BACK);
    assert_moved(1, outcome == TROTH_OUTCOME_COMMITTED ? 10 : 0);
    assert_transfer_works(bank, 2);
}

static void test_one_writer_beside_a_reader_commits_with_no_log_sync(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    EACH_SERVER (writer) {
        enum server reader = other_server(writer);
        bank_begin(bank, &(troth_options){.read_only = (const char *[]){server_name(reader), NULL}});
        assert_true(session_run(bank->session, reader, "SELECT * FROM accounts"));
        assert_true(session_run(bank->session, writer, credit));

        assert_int_equal(commit_counting_syncs(bank), 0);

        assert_int_equal(bank_balance(writer, 1), OPENING_BALANCE + 1);
    }
}

static void assert_writes_are_refused(struct bank *bank, const troth_options *options)
{
    bank_begin(bank, options);
    EACH_SERVER (server) {
        assert_true(session_run(bank->session, server, "SELECT * FROM accounts"));
        assert_false(session_run(bank->session, server, credit));
    }
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
}

static void test_the_read_only_option_refuses_writes_for_one_transaction(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);

    assert_writes_are_refused(bank,
                              &(troth_options){.read_only = (const char *[]){"orders", "billing", NULL}});

    assert_transfer_works(bank, 1);
}

static void test_resources_configured_read_only_refuse_writes(void **state)
{
    struct bank *bank = *state;
    bank_configure(
        bank, "",
        text(
            "[resource orders]\nurl = %s\nread_only = true\n[resource billing]\nurl = %s\nread_only = true\n",
            server_url(ORDERS), server_url(BILLING)));
    bank_open(bank);

    assert_writes_are_refused(bank, NULL);
}

static bool sees_a_later_commit(struct bank *bank, enum server server, troth_isolation isolation)
{
    /* This fails, for returning two rows as one value, once account 2 has been emptied too. */
    static const char probe[] = "SELECT (SELECT id FROM accounts WHERE balance = 0)";
    server_run(server, "UPDATE accounts SET balance = id - 1");
    bank_begin(bank, &(troth_options){.isolation = isolation});
    assert_true(session_run(bank->session, server, probe));
    server_run(server, "UPDATE accounts SET balance = 0 WHERE id = 2");
    bool seen = !session_run(bank->session, server, probe);
    assert_result(troth_rollback(bank->session, &bank->err), TROTH_OK, &bank->err);
    return seen;
}

static void test_the_isolation_level_reaches_each_server(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    EACH_SERVER (server) {
        assert_true(sees_a_later_commit(bank, server, TROTH_READ_COMMITTED));
        assert_false(sees_a_later_commit(bank, server, TROTH_REPEATABLE_READ));
        assert_int_equal(sees_a_later_commit(bank, server, TROTH_ISOLATION_DEFAULT), server == ORDERS);
    }
}

static void test_a_statement_on_a_kept_handle_is_refused_and_rolls_the_transaction_back(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    PGconn *orders = troth_pq(bank->session, "orders");
    MYSQL *billing = troth_mysql(bank->session, "billing");
    const troth_options start_both = {.start = (const char *[]){"orders", "billing", NULL}};

    for (int i = 0; i < 8; i++) {
        enum server server = i % 2 == 0 ? ORDERS : BILLING;
        bank_begin(bank, i / 2 % 2 == 0 ? NULL : &start_both);

        assert_false(server == ORDERS ? pq_run(orders, credit) : my_run(billing, credit));
        assert_true(session_run(bank->session, other_server(server), credit));
        if (i >= 4)
            assert_false(session_run(bank->session, server, credit));

        assert_commit(bank, TROTH_ROLLED_BACK);
        assert_string_equal(bank->err.resource, server_name(server));
        assert_contains(bank->err.message, "fetch the handle again");
    }
    bank_begin(bank, NULL);
    assert_ptr_equal(troth_pq(bank->session, "orders"), orders);
    assert_ptr_equal(troth_mysql(bank->session, "billing"), billing);
    assert_true(session_transfer(bank->session, 1, 10));
    assert_commit(bank, TROTH_OK);
    assert_moved(1, 10);
    assert_int_equal(server_number(ORDERS, "SELECT count(*) FROM accounts WHERE balance <> 1000"), 1);
}

static void test_a_pipelined_statement_on_a_kept_handle_is_reported_as_mixed(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    PGconn *orders = troth_pq(bank->session, "orders");
    bank_begin(bank, NULL);

    assert_true(PQsendQueryParams(orders, credit, 0, NULL, NULL, NULL, NULL, 0) && PQpipelineSync(orders));
    PQclear(PQgetResult(orders));

    assert_result(troth_rollback(bank->session, &bank->err), TROTH_MIXED, &bank->err);
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 50, 10));
    assert_commit(bank, TROTH_OK);
}

static void test_resetting_a_handle_that_could_not_connect_lets_nothing_autocommit(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    server_kill(ORDERS);
    bank_begin(bank, NULL);
    PGconn *orders = troth_pq(bank->session, "orders");
    server_start(ORDERS);

    PQreset(orders);

    assert_false(pq_run(orders, credit));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_int_equal(server_number(ORDERS, "SELECT count(*) FROM accounts WHERE balance <> 1000"), 0);
}

static void test_a_branch_is_fenced_even_after_its_session_was_wiped(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_true(pq_run(troth_pq(bank->session, "orders"), "DISCARD ALL"));
    assert_int_equal(mysql_reset_connection(troth_mysql(bank->session, "billing")), 0);
    assert_true(my_run(troth_mysql(bank->session, "billing"), "DO 1"));

    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 10));

    const char *id = troth_id(bank->session);
    assert_int_equal(server_number(ORDERS, text("SELECT count(*) FROM pg_stat_activity"
                                                " WHERE application_name LIKE '%%troth:%.16s.%%'",
                                                id)),
                     1);
    assert_int_equal(server_number(BILLING, text("SELECT IS_USED_LOCK('troth:%.16s:%lu') IS NOT NULL", id,
                                                 mysql_thread_id(troth_mysql(bank->session, "billing")))),
                     1);
}

static void test_a_kept_handle_autocommits_between_transactions(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);
    PGconn *orders = troth_pq(bank->session, "orders");
    MYSQL *billing = troth_mysql(bank->session, "billing");
    assert_commit(bank, TROTH_OK);

    assert_true(pq_run(orders, "UPDATE accounts SET balance = balance - 5 WHERE id = 2"));
    assert_true(my_run(billing, "UPDATE accounts SET balance = balance + 5 WHERE id = 2"));

    assert_moved(2, 5);
}

static void set(troth_config *config, const char *section, const char *key, const char *value)
{
    troth_error err;
    assert_result(troth_config_set(config, section, key, value, &err), TROTH_OK, &err);
}

static void open_and_free(struct bank *bank, troth_config *config)
{
    assert_result(troth_open_config(config, &bank->tm, &bank->err), TROTH_OK, &bank->err);
    troth_config_free(config);
    assert_result(troth_session_open(bank->tm, &bank->session, &bank->err), TROTH_OK, &bank->err);
}

static void test_64_resources_configured_in_code_commit_together_on_two_servers(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    assert_int_equal(troth_config_new(&config, NULL), TROTH_OK);
    set(config, "troth", "name", "bank");
    set(config, "troth", "decisions", text("%s/decisions", bank->directory));
    for (int i = 0; i < TROTH_MAX_RESOURCES; i++)
        set(config, text("resource r%d", i), "url", server_url(i % 2 == 0 ? ORDERS : BILLING));
    open_and_free(bank, config);
    bank_begin(bank, NULL);
    for (int i = 0; i < TROTH_MAX_RESOURCES; i++) {
        const char *name = text("r%d", i);
        const char *sql = text("UPDATE accounts SET balance = 0 WHERE id = %d", i + 1);
        assert_true(i % 2 == 0 ? pq_run(troth_pq(bank->session, name), sql)
                               : my_run(troth_mysql(bank->session, name), sql));
    }

    assert_commit(bank, TROTH_OK);

    EACH_SERVER (server) {
        assert_int_equal(server_number(server, "SELECT count(*) FROM accounts WHERE balance = 0"),
                         TROTH_MAX_RESOURCES / 2);
        assert_int_equal(server_prepared_count(server), 0);
    }
}

static bool mark_connection(void *count, const char *resource, void *handle)
{
    ++*(int *)count;
    const char *sql = "CREATE TEMPORARY TABLE marker (id int)";
    return strcmp(resource, "orders") == 0 ? pq_run(handle, sql) : my_run(handle, sql);
}

static void test_the_connect_callback_runs_once_for_each_connection(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    int count = 0;
    assert_int_equal(troth_config_load(NULL, &config, NULL), TROTH_OK);
    troth_config_on_connect(config, mark_connection, &count);
    open_and_free(bank, config);
    assert_transfer_works(bank, 1);
    assert_transfer_works(bank, 2);
    assert_int_equal(count, 2);

    server_reset(ORDERS);
    server_reset(BILLING);

    assert_transfer_works(bank, 3);
    assert_int_equal(count, 4);
    assert_true(session_run(bank->session, ORDERS, "SELECT * FROM marker"));
    assert_true(session_run(bank->session, BILLING, "SELECT * FROM marker"));
}

static void count_errors_about_stock(void *count, troth_log_level level, const char *message)
{
    if (level == TROTH_LOG_ERROR && strstr(message, "stock") != NULL)
        atomic_fetch_add((atomic_int *)count, 1);
}

static void test_the_log_callback_hears_of_an_error_that_no_call_can_return(void **state)
{
    static atomic_int count;
    struct bank *bank = *state;
    troth_config *config;
    assert_int_equal(troth_config_load(NULL, &config, NULL), TROTH_OK);
    troth_config_on_log(config, count_errors_about_stock, &count);
    open_and_free(bank, config);

    assert_false(pq_run(troth_pq(bank->session, "stock"), "SELECT 1"));

    assert_int_equal(count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_transfer_commits_on_both_servers_with_one_log_sync),
        bank_test(test_rollback_undoes_both_sides),
        bank_test(test_rollback_only_turns_a_commit_into_a_rollback),
        bank_test(test_rollback_only_adds_the_servers_error_to_the_first_reason),
        bank_test(test_rollback_only_does_not_hide_a_timeout),
        bank_test(test_a_failed_log_sync_is_in_doubt_until_looked_up),
        bank_test(test_one_writer_beside_a_reader_commits_with_no_log_sync),
        bank_test(test_the_read_only_option_refuses_writes_for_one_transaction),
        bank_test(test_resources_configured_read_only_refuse_writes),
        bank_test(test_the_isolation_level_reaches_each_server),
        bank_test(test_a_statement_on_a_kept_handle_is_refused_and_rolls_the_transaction_back),
        bank_test(test_a_pipelined_statement_on_a_kept_handle_is_reported_as_mixed),
        bank_test(test_resetting_a_handle_that_could_not_connect_lets_nothing_autocommit),
        bank_test(test_a_branch_is_fenced_even_after_its_session_was_wiped),
        bank_test(test_a_kept_handle_autocommits_between_transactions),
        bank_test(test_64_resources_configured_in_code_commit_together_on_two_servers),
        bank_test(test_the_connect_callback_runs_once_for_each_connection),
        bank_test(test_the_log_callback_hears_of_an_error_that_no_call_can_return),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
