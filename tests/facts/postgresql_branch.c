/* PostgreSQL, from the start of a branch to its prepare or one-phase commit. */
#include "tests/facts/facts.h"

static const troth_options orders_only_read = {.read_only = (const char *const[]){"orders", NULL},
                                               .isolation = TROTH_SERIALIZABLE};

static void assert_refused(struct bank *bank, troth_retry retry, const char *part)
{
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_string_equal(bank->err.resource, "orders");
    assert_contains(bank->err.message, part);
    assert_int_equal(bank->err.retry, retry);
}

static void test_running_out_of_slots_rolls_back_and_names_the_setting(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; pq_run(bystander_orders(), text("BEGIN; PREPARE TRANSACTION 'filler %d'", i)); i++)
        continue;
    bank_begin_transfer(bank, 1);

    assert_refused(bank, TROTH_RETRY_LATER, "raise max_prepared_transactions");

    server_reset(ORDERS);
    assert_transfer_works(bank, 1);
}

static void test_work_that_cannot_be_prepared_rolls_back_with_the_servers_reason(void **state)
{
    static const struct {
        const char *sql;
        const char *reason;
    } cases[] = {
        {"CREATE TEMPORARY TABLE scrap (id int)", "temporary"},
        {"SELECT * FROM earlier", "temporary"},
        {"NOTIFY news", "NOTIFY"},
        {"SELECT pg_notify('news', '')", "NOTIFY"},
        {"LISTEN news", "LISTEN"},
        {"DECLARE kept CURSOR WITH HOLD FOR SELECT 1", "WITH HOLD"},
        {"SELECT pg_export_snapshot()", "exported snapshots"},
        {"SELECT pg_advisory_lock(1), pg_advisory_xact_lock(1)", "session-level"},
    };
    struct bank *bank = *state;
    bank_open(bank);
    assert_true(session_run(bank->session, ORDERS, "CREATE TEMPORARY TABLE earlier (id int)"));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bank_begin_transfer(bank, 1);
        assert_true(session_run(bank->session, ORDERS, cases[i].sql));

        assert_refused(bank, TROTH_RETRY_NEVER, cases[i].reason);

        assert_moved(1, 0);
    }
    assert_int_equal(bank_troth(bank, "status"), 0);
    assert_transfer_works(bank, 1);
}

static void test_a_write_to_a_foreign_table_rolls_back_on_both_sides(void **state)
{
    struct bank *bank = *state;
    undo_later(ORDERS, "DROP EXTENSION IF EXISTS postgres_fdw CASCADE");
    server_run(ORDERS,
               text("CREATE EXTENSION postgres_fdw; CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw"
                    " OPTIONS (host '127.0.0.1', port '%d', dbname 'orders');"
                    " CREATE USER MAPPING FOR troth SERVER far OPTIONS (user 'troth', password '%s');"
                    " CREATE FOREIGN TABLE far_accounts (id int, balance bigint) SERVER far"
                    " OPTIONS (table_name 'accounts')",
                    server_port(ORDERS), sandbox_password()));
    bank_begin_transfer(bank, 1);
    assert_true(session_run(bank->session, ORDERS, "UPDATE far_accounts SET balance = 0 WHERE id = 2"));

    assert_refused(bank, TROTH_RETRY_NEVER, "postgres_fdw");

    assert_moved(2, 0);
    assert_transfer_works(bank, 1);
}

/* Before 17 the nearest thing is the limit on idling. */
static void test_the_servers_own_timeout_ends_an_open_branch_but_not_a_prepared_one(void **state)
{
    (void)state;
    bool is_new = server_number(ORDERS, "SHOW server_version_num") >= 170000;
    const char *limit =
        text("SET %s = 500", is_new ? "transaction_timeout" : "idle_in_transaction_session_timeout");
    XID prepared = xid_numbered(1);
    XID open = xid_numbered(2);
    assert_xa(monitor_open(server_url(ORDERS), RMID), XA_OK);
    assert_true(subject->run(RMID, limit));
    assert_xa(monitor_prepare(&prepared, 1), XA_OK);
    test_sleep_ms(700);
    assert_call(commit, &prepared, TMNOFLAGS, XA_OK);

    assert_call(start, &open, TMNOFLAGS, XA_OK);
    assert_true(monitor_credit(RMID, 2));
    assert_eventually(server_number(ORDERS, "SELECT count(backend_xid) FROM pg_stat_activity") == 0,
                      PATIENCE_MS);
    assert_call(end, &open, TMSUCCESS, XA_OK);

    assert_int_not_equal(subject->xa->xa_prepare_entry(&open, RMID, TMNOFLAGS), XA_OK);
    assert_credited(1, 1);
    assert_credited(2, 0);
}

static void test_a_serialization_failure_at_prepare_may_be_retried_at_once(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, &(troth_options){.isolation = TROTH_SERIALIZABLE});
    assert_true(session_run(bank->session, ORDERS, "SELECT * FROM accounts"));
    assert_true(session_transfer(bank->session, 1, AMOUNT));
    server_run(ORDERS, "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM accounts;"
                       "UPDATE accounts SET balance = 0 WHERE id = 2; COMMIT");

    assert_refused(bank, TROTH_RETRY_NOW, "prepare failed");

    assert_moved(1, 0);
}

/* With no transaction open, COMMIT would succeed with the tag COMMIT. */
static void test_a_reset_before_a_one_phase_commit_is_a_rollback(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bank_begin(bank, NULL);
    PGconn *orders = troth_pq(bank->session, "orders");
    assert_true(pq_run(orders, "UPDATE accounts SET balance = 0 WHERE id = 1"));

    PQreset(orders);

    assert_false(pq_run(orders, "UPDATE accounts SET balance = 0 WHERE id = 1"));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_transfer_works(bank, 1);
}

/* Neither error is of the class that means a lost connection. */
static void test_a_backend_that_is_terminated_or_times_out_is_a_passing_failure(void **state)
{
    static const char *const endings[] = {"SELECT pg_terminate_backend(pg_backend_pid())",
                                          "SET LOCAL idle_in_transaction_session_timeout = 1"};
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        bank_begin_transfer(bank, 1);
        PGconn *orders = troth_pq(bank->session, "orders");
        int pid = PQbackendPID(orders);
        pq_run(orders, endings[i]);
        assert_eventually(
            server_number(ORDERS, text("SELECT count(*) FROM pg_stat_activity WHERE pid = %d", pid)) == 0,
            PATIENCE_MS);

        assert_refused(bank, TROTH_RETRY_LATER, "connection");
    }
    assert_transfer_works(bank, 1);
}

static void test_a_one_phase_commit_survives_a_crash_though_synchronous_commit_is_off(void **state)
{
    static const char *const in_the_branch[] = {"SELECT", "SET LOCAL synchronous_commit = off",
                                                "SELECT set_config('synchronous_commit', 'off', true)"};
    struct bank *bank = *state;
    set_for_test(ORDERS, "synchronous_commit", "off");
    set_for_test(ORDERS, "wal_writer_delay", "10s");
    bank_open(bank);
    for (int i = 0; i < (int)(sizeof in_the_branch / sizeof *in_the_branch); i++) {
        /* The WAL writer flushes at its first chance after a start, and only then keeps to its delay. */
        server_run(ORDERS, "UPDATE accounts SET balance = balance WHERE id = 2");
        test_sleep_ms(100);
        bank_begin(bank, NULL);
        assert_true(session_run(bank->session, ORDERS, in_the_branch[i]));
        assert_true(
            session_run(bank->session, ORDERS, "UPDATE accounts SET balance = balance + 1 WHERE id = 1"));
        assert_commit(bank, TROTH_OK);

        restart(ORDERS);

        assert_int_equal(bank_balance(ORDERS, 1), OPENING_BALANCE + i + 1);
    }
}

static void test_a_commit_leaves_the_level_that_the_application_set(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_true(session_run(bank->session, ORDERS, "SET synchronous_commit = local"));

    assert_transfer_works(bank, 1);

    PGresult *level = PQexec(troth_pq(bank->session, "orders"), "SHOW synchronous_commit");
    assert_string_equal(PQgetvalue(level, 0, 0), "local");
    PQclear(level);
}

/* Had the reader ended with ROLLBACK, the server would forget what it saw and let the writer through. */
static void test_a_serializable_reader_still_counts_against_a_later_writer(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    bystander_run(ORDERS, "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM accounts WHERE id = 2");
    server_run(ORDERS,
               "BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE accounts SET balance = 0 WHERE id = 2; COMMIT");
    bank_begin(bank, &orders_only_read);
    assert_true(session_run(bank->session, ORDERS, "SELECT * FROM accounts"));
    assert_true(session_run(bank->session, BILLING, "UPDATE accounts SET balance = 0 WHERE id = 1"));

    assert_commit(bank, TROTH_OK);

    assert_false(pq_run(bystander_orders(), "UPDATE accounts SET balance = 0 WHERE id = 1; COMMIT"));
    assert_contains(PQerrorMessage(bystander_orders()), "could not serialize");
}

static void notify_beside_a_write(struct bank *bank, const char *payload)
{
    bank_begin(bank, &orders_only_read);
    assert_true(session_run(bank->session, ORDERS, text("NOTIFY news, '%s'", payload)));
    assert_true(session_run(bank->session, BILLING, "UPDATE accounts SET balance = 0 WHERE id = 1"));
}

static void test_a_readers_notification_is_sent_only_if_the_writer_commits(void **state)
{
    struct bank *bank = *state;
    PGnotify *first = NULL;
    bank_open(bank);
    bystander_run(ORDERS, "LISTEN news");
    notify_beside_a_write(bank, "refused");
    server_reset(BILLING);
    assert_commit(bank, TROTH_ROLLED_BACK);

    notify_beside_a_write(bank, "committed");
    assert_commit(bank, TROTH_OK);

    assert_eventually(PQconsumeInput(bystander_orders()) && (first = PQnotifies(bystander_orders())) != NULL,
                      PATIENCE_MS);
    assert_string_equal(first->extra, "committed");
    PQfreemem(first);
}

static void have_libpq_refuse(PGconn *conn, bool while_busy)
{
    if (!while_busy) {
        assert_null(PQexecParams(conn, "SELECT 1", 70000, NULL, NULL, NULL, NULL, 0));
        return;
    }
    assert_true(PQsendQuery(conn, "SELECT 1"));
    assert_false(PQsendQuery(conn, "SELECT 2"));
    for (PGresult *result; (result = PQgetResult(conn)) != NULL;)
        PQclear(result);
}

static void test_a_call_that_libpq_refuses_fails_the_transaction_until_it_is_rolled_back(void **state)
{
    static const struct {
        bool commits;
        const char *statements[5];
    } scripts[] = {
        {false, {NULL}},
        {false, {"SELECT 1"}},
        {false, {"SAVEPOINT b", "SELECT 1/0", "ROLLBACK TO b"}},
        {true, {"ROLLBACK TO a"}},
        {true, {"SELECT 1", "SELECT 1/0", "ROLLBACK TO a", "SELECT 1"}},
    };
    struct bank *bank = *state;
    for (int i = 0; i < 2 * (int)(sizeof scripts / sizeof *scripts); i++) {
        bank_begin_transfer(bank, i + 1);
        PGconn *conn = troth_pq(bank->session, "orders");
        assert_true(pq_run(conn, "SAVEPOINT a"));
        have_libpq_refuse(conn, i % 2 == 1);
        for (const char *const *sql = scripts[i / 2].statements; *sql != NULL; sql++)
            (void)pq_run(conn, *sql);

        if (scripts[i / 2].commits)
            assert_commit(bank, TROTH_OK);
        else
            assert_refused(bank, TROTH_RETRY_NEVER, i % 2 == 1 ? "already in progress" : "of parameters");

        assert_moved(i + 1, scripts[i / 2].commits ? 10 : 0);
    }
    have_libpq_refuse(troth_pq(bank->session, "orders"), false);
    assert_transfer_works(bank, 50);
}

int run_postgresql_branch(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_call_that_libpq_refuses_fails_the_transaction_until_it_is_rolled_back),
        fact_test(test_running_out_of_slots_rolls_back_and_names_the_setting),
        fact_test(test_work_that_cannot_be_prepared_rolls_back_with_the_servers_reason),
        fact_test(test_a_write_to_a_foreign_table_rolls_back_on_both_sides),
        fact_test(test_the_servers_own_timeout_ends_an_open_branch_but_not_a_prepared_one),
        fact_test(test_a_serialization_failure_at_prepare_may_be_retried_at_once),
        fact_test(test_a_reset_before_a_one_phase_commit_is_a_rollback),
        fact_test(test_a_backend_that_is_terminated_or_times_out_is_a_passing_failure),
        fact_test(test_a_one_phase_commit_survives_a_crash_though_synchronous_commit_is_off),
        fact_test(test_a_commit_leaves_the_level_that_the_application_set),
        fact_test(test_a_serializable_reader_still_counts_against_a_later_writer),
        fact_test(test_a_readers_notification_is_sent_only_if_the_writer_commits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
