/* What code can read from an error: the same cause and advice on every server, by every way to commit. */
#include "tests/support/bank.h"

#include <tx.h>

enum { LOCKED_ACCOUNT = 9 };
enum way { BY_HANDLE, BY_TX, BY_BATCH, BY_TAIL, BY_AUTOCOMMIT, BY_MERGING, BY_QUEUE, WAY_COUNT };

struct failure {
    const char *sql;
    const char *sqlstate;
    unsigned number;
};

/* A failure with no SQL is like the one before it in the row. */
static const struct row {
    troth_cause cause;
    troth_retry retry;
    struct failure postgresql, mariadb, mysql;
} rows[] = {
    {TROTH_CAUSE_DUPLICATE_KEY,
     TROTH_RETRY_NEVER,
     {"INSERT INTO cards VALUES (1, 1, 1)", "23505", 0},
     {NULL, "23000", 1062},
     {NULL, "23000", 1062}},
    {TROTH_CAUSE_FOREIGN_KEY,
     TROTH_RETRY_NEVER,
     {"INSERT INTO cards VALUES (2, 777, 1)", "23503", 0},
     {NULL, "23000", 1452},
     {NULL, "23000", 1452}},
    {TROTH_CAUSE_FOREIGN_KEY,
     TROTH_RETRY_NEVER,
     {"DELETE FROM accounts WHERE id = 1", "23503", 0},
     {NULL, "23000", 1451},
     {NULL, "23000", 1451}},
    {TROTH_CAUSE_CHECK,
     TROTH_RETRY_NEVER,
     {"UPDATE cards SET credit = -1", "23514", 0},
     {NULL, "23000", 4025},
     {NULL, "HY000", 3819}},
    {TROTH_CAUSE_NOT_NULL,
     TROTH_RETRY_NEVER,
     {"UPDATE cards SET credit = NULL", "23502", 0},
     {NULL, "23000", 1048},
     {NULL, "23000", 1048}},
    {TROTH_CAUSE_OTHER,
     TROTH_RETRY_NEVER,
     {"SELECT absent FROM cards", "42703", 0},
     {NULL, "42S22", 1054},
     {NULL, "42S22", 1054}},
    {TROTH_CAUSE_LOCK_TIMEOUT,
     TROTH_RETRY_LATER,
     {"SELECT 1 FROM accounts WHERE id = 9 FOR UPDATE NOWAIT", "55P03", 0},
     {NULL, "HY000", 1205},
     {NULL, "HY000", 3572}},
    {TROTH_CAUSE_TIMEOUT,
     TROTH_RETRY_LATER,
     {"SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(9)", "57014", 0},
     {"SET STATEMENT max_statement_time = 0.01 FOR SELECT 1 FROM accounts WHERE SLEEP(1) = 2", "70100", 1969},
     {"SELECT /*+ MAX_EXECUTION_TIME(10) */ 1 FROM accounts WHERE SLEEP(1) = 2", "HY000", 3024}},
};

static troth_batch *batch;
static bool is_mariadb;
static PGconn *orders_holder;
static MYSQL *billing_holder;

static int set_up(void **state)
{
    bank_set_up(state);
    is_mariadb = billing_is_mariadb();
    EACH_SERVER (server) {
        server_run(server, "CREATE TABLE cards (id int PRIMARY KEY, account int, credit int NOT NULL,"
                           " CHECK (credit >= 0), FOREIGN KEY (account) REFERENCES accounts (id))");
        server_run(server, "INSERT INTO cards VALUES (1, 1, 1)");
    }
    const char *lock = text("UPDATE accounts SET balance = 0 WHERE id = %d", LOCKED_ACCOUNT);
    orders_holder = server_connect_orders();
    billing_holder = server_connect_billing();
    assert_true(pq_run(orders_holder, "BEGIN") && pq_run(orders_holder, lock));
    assert_true(my_run(billing_holder, "BEGIN") && my_run(billing_holder, lock));
    bank_open(*state);
    return (int)troth_batch_new(&batch, NULL);
}

static int tear_down(void **state)
{
    PQfinish(orders_holder);
    mysql_close(billing_holder);
    (void)tx_close();
    bank_tear_down(state);
    troth_batch_free(batch);
    EACH_SERVER (server) {
        server_reset(server);
        server_run(server, "DROP TABLE cards");
    }
    return 0;
}

#define error_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static struct failure failure_on(const struct row *row, enum server server)
{
    struct failure failure = server == ORDERS ? row->postgresql : is_mariadb ? row->mariadb : row->mysql;
    failure.sql = failure.sql != NULL ? failure.sql : row->postgresql.sql;
    return failure;
}

static void commit_by_queue(struct bank *bank, const troth_options *options)
{
    troth_queue *queue;
    troth_completion done;
    assert_ok(troth_queue_open(bank->tm, 1, &queue, &bank->err));
    assert_ok(troth_queue_submit(queue, batch, options, NULL, &bank->err));
    assert_eventually(troth_queue_next(queue, &done), 10000);
    bank->err = done.error;
    troth_queue_close(queue, NULL, NULL);
}

/* A write on the other server comes first, so `sql` is statement 1. A session that lent no handle can merge.
 */
static void run(struct bank *bank, enum way way, enum server server, const char *sql, int64_t count,
                const troth_options *options)
{
    static const char write[] = "UPDATE accounts SET balance = balance + 1 WHERE id = 2";
    troth_session *session = bank->session;
    memset(&bank->err, 'x', sizeof bank->err);
    troth_batch_free(batch);
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, server_name(way == BY_AUTOCOMMIT ? server : other_server(server)),
                    way == BY_AUTOCOMMIT ? "SELECT 1" : write, 1);
    troth_batch_add(batch, server_name(server), sql, count);
    if (way >= BY_MERGING)
        troth_batch_allow_merge(batch);
    if (way == BY_HANDLE || way == BY_TAIL)
        bank_begin(bank, options);
    if (way == BY_TX) {
        assert_int_equal(tx_open(), TX_OK);
        assert_int_equal(tx_begin(), TX_OK);
        session = troth_tx_session();
    }
    if (way <= BY_TX) {
        assert_true(session_run(session, other_server(server), write));
        (void)session_run(session, server, sql);
    }
    if (way == BY_HANDLE) {
        assert_commit(bank, TROTH_ROLLED_BACK);
    } else if (way == BY_TX) {
        assert_int_equal(tx_commit(), TX_ROLLBACK);
        bank->err = *troth_tx_error();
    } else if (way == BY_QUEUE) {
        commit_by_queue(bank, options);
    } else if (way == BY_AUTOCOMMIT) {
        assert_result(troth_batch_autocommit(session, batch, &bank->err), TROTH_ERESOURCE, &bank->err);
    } else {
        assert_result(troth_batch_commit(session, batch, way == BY_TAIL ? NULL : options, &bank->err),
                      TROTH_ROLLED_BACK, &bank->err);
    }
}

static void assert_error(const struct bank *bank, enum server server, troth_cause cause, troth_retry retry,
                         struct failure failure, int statement)
{
    const troth_error *err = &bank->err;
#define DETAILS "%s: cause %u, retry %u, SQLSTATE %s, number %u, statement %d: %s"
    assert_string_equal(text(DETAILS, err->resource, err->cause, err->retry, err->sqlstate, err->number,
                             err->statement, err->message),
                        text(DETAILS, server_name(server), cause, retry, failure.sqlstate, failure.number,
                             statement, err->message));
}

static const struct failure no_codes = {.sqlstate = ""};

static void test_like_failures_read_alike(void **state)
{
    struct bank *bank = *state;
    for (int way = WAY_COUNT - 1; way >= 0; way--) {
        EACH_SERVER (server) {
            for (const struct row *row = rows; row < rows + sizeof rows / sizeof *rows; row++) {
                struct failure failure = failure_on(row, server);
                run(bank, (enum way)way, server, failure.sql, TROTH_ANY_ROWS, NULL);
                assert_error(bank, server, row->cause, row->retry, failure,
                             way <= BY_TX ? TROTH_NO_STATEMENT : 1);
            }
            if (way <= BY_TX || way == BY_AUTOCOMMIT)
                continue;
            run(bank, (enum way)way, server, "SELECT 1", 2, NULL);
            assert_error(bank, server, TROTH_CAUSE_WRONG_COUNT, TROTH_RETRY_NEVER, no_codes, 1);
        }
    }
    assert_moved(2, 0);
}

static void test_a_deferred_constraint_has_its_codes(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "ALTER TABLE cards ADD UNIQUE (account) DEFERRABLE INITIALLY DEFERRED");
    for (int way = WAY_COUNT - 1; way >= 0; way--) {
        if (way == BY_AUTOCOMMIT)
            continue;
        run(bank, (enum way)way, ORDERS, "INSERT INTO cards VALUES (2, 1, 1)", 1, NULL);
        assert_error(bank, ORDERS, TROTH_CAUSE_DUPLICATE_KEY, TROTH_RETRY_NEVER, rows[0].postgresql,
                     TROTH_NO_STATEMENT);
    }
}

static void test_a_deferred_constraint_fails_a_statement_outside_a_transaction(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "ALTER TABLE cards ADD UNIQUE (account) DEFERRABLE INITIALLY DEFERRED");
    run(bank, BY_AUTOCOMMIT, ORDERS, "INSERT INTO cards VALUES (2, 1, 1)", 1, NULL);
    assert_int_equal(bank->err.cause, TROTH_CAUSE_DUPLICATE_KEY);
    assert_string_equal(bank->err.sqlstate, "23505");
}

static void test_a_conflict_says_which_kind(void **state)
{
    struct bank *bank = *state;
    run(bank, BY_HANDLE, ORDERS, "DO $$ BEGIN RAISE deadlock_detected; END $$", 0, NULL);
    assert_error(bank, ORDERS, TROTH_CAUSE_DEADLOCK, TROTH_RETRY_NOW, (struct failure){NULL, "40P01", 0},
                 TROTH_NO_STATEMENT);
    run(bank, BY_HANDLE, BILLING, "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213", 0, NULL);
    assert_error(bank, BILLING, TROTH_CAUSE_DEADLOCK, TROTH_RETRY_NOW, (struct failure){NULL, "40001", 1213},
                 TROTH_NO_STATEMENT);

    bank_begin(bank, &(troth_options){.isolation = TROTH_REPEATABLE_READ});
    assert_true(session_run(bank->session, ORDERS, "SELECT * FROM cards"));
    server_run(ORDERS, "UPDATE cards SET credit = 5");
    assert_false(session_run(bank->session, ORDERS, "UPDATE cards SET credit = 6"));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_error(bank, ORDERS, TROTH_CAUSE_SERIALIZATION, TROTH_RETRY_NOW, (struct failure){NULL, "40001", 0},
                 TROTH_NO_STATEMENT);
}

static void test_a_timeout_names_the_server_that_was_slow(void **state)
{
    struct bank *bank = *state;
    assert_transfer_works(bank, 3);
    EACH_SERVER (server) {
        for (enum way way = BY_HANDLE; way <= BY_BATCH; way += BY_BATCH) {
            run(bank, way, server, text("UPDATE accounts SET balance = 1 WHERE id = %d", LOCKED_ACCOUNT), 1,
                &(troth_options){.timeout_ms = 450});
            assert_error(bank, server, TROTH_CAUSE_TIMEOUT, TROTH_RETRY_LATER, no_codes, TROTH_NO_STATEMENT);
            assert_eventually(is_unlocked(ORDERS, 2) && is_unlocked(BILLING, 2), 10000);
        }
    }
}

static void test_a_server_that_is_gone_is_unreachable(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        bank_begin_transfer(bank, 2);
        (void)session_run(bank->session, server,
                          server == ORDERS ? "SELECT pg_terminate_backend(pg_backend_pid())"
                                           : "KILL CONNECTION_ID()");
        if (!is_mariadb) /* MySQL says only that the statement was interrupted. */
            assert_false(session_run(bank->session, server, "SELECT 1"));
        assert_commit(bank, TROTH_ROLLED_BACK);
        assert_int_equal(bank->err.cause, TROTH_CAUSE_UNREACHABLE);
        assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
        assert_string_equal(bank->err.resource, server_name(server));
    }
}

static void test_a_statement_that_would_commit_is_told_so(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "DROP PROCEDURE IF EXISTS commits");
    server_run(BILLING, "CREATE PROCEDURE commits() COMMIT");
    run(bank, BY_BATCH, BILLING, "CALL commits()", TROTH_ANY_ROWS, NULL);
    server_run(BILLING, "DROP PROCEDURE commits");
    assert_error(bank, BILLING, TROTH_CAUSE_OTHER, TROTH_RETRY_NEVER, (struct failure){NULL, "XAE07", 1399},
                 1);
    assert_contains(bank->err.message, "tried to end the transaction");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        error_test(test_like_failures_read_alike),
        error_test(test_a_deferred_constraint_has_its_codes),
        error_test(test_a_deferred_constraint_fails_a_statement_outside_a_transaction),
        error_test(test_a_conflict_says_which_kind),
        error_test(test_a_timeout_names_the_server_that_was_slow),
        error_test(test_a_server_that_is_gone_is_unreachable),
        error_test(test_a_statement_that_would_commit_is_told_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
