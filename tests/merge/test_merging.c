/* Batches that share a transaction: what each is told, and that none suffers for another. */
#include "tests/merge/burst.h"
#include "tests/support/intercept.h"
#include "tm/base/txid.h"
#include "xa/xid.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { ODD_ONE = 20, THREADS = 8, EACH_THREAD = 50 };

static troth_counters counters_of(const struct bank *bank)
{
    troth_counters counters;
    troth_stats(bank->tm, &counters);
    return counters;
}

static void test_batches_share_a_transaction_and_each_is_counted(void **state)
{
    struct bank *bank = *state;
    for (int i = 1; i <= BURST; i++)
        troth_batch_int(
            burst.batches[i],
            troth_batch_add(burst.batches[i], "billing", "SELECT id FROM accounts WHERE id = ?", 1), 1, i);

    burst_run(bank);

    assert_burst_committed(1, BURST, 0);
    for (int i = 1; i <= BURST; i++)
        assert_string_equal(troth_batch_value(burst.batches[i], 2, 0, 0, NULL), text("%d", i));
    assert_true(counters_of(bank).merged > BURST / 2);
    assert_int_equal(counters_of(bank).begun, BURST);
    assert_int_equal(counters_of(bank).committed, BURST);
    assert_int_equal(counters_of(bank).commit_latency[TROTH_LATENCY_BUCKETS - 1].count, BURST);
}

static struct gtrid prepared[4 * BURST];
static atomic_size_t prepare_count;

static int note_prepare(const struct call *call)
{
    static const char verb[] = "PREPARE TRANSACTION '";
    char gid[XID_TEXT_SIZE] = "";
    XID xid;
    const char *at = call->kind == CALL_SEND && call->moment == BEFORE_CALL
                         ? memmem(call->data, call->size, verb, sizeof verb - 1)
                         : NULL;
    if (at != NULL && sscanf(at + sizeof verb - 1, "%199[^']", gid) == 1 && xid_from_text(&xid, gid))
        (void)gtrid_from_xid(&prepared[prepare_count++ % (sizeof prepared / sizeof *prepared)], &xid);
    return 0;
}

static const char *label_prepared_as(const char *id)
{
    struct txid txid;
    assert_true(txid_from_text(&txid, id));
    for (size_t i = 0; i < sizeof prepared / sizeof *prepared; i++) {
        if (txid_compare(prepared[i].txid, txid) == 0)
            return prepared[i].label.text;
    }
    return "never prepared";
}

static void test_a_group_has_one_members_label_and_counts_the_others(void **state)
{
    struct bank *bank = *state;
    for (int i = 1; i <= BURST; i++)
        troth_batch_label(burst.batches[i], text("%036d", i));
    intercept_set(note_prepare);

    burst_run(bank);

    intercept_set(NULL);
    assert_burst_committed(1, BURST, 0);
    assert_true(counters_of(bank).merged > 0);
    for (int i = 1; i <= BURST; i++) {
        const char *label = label_prepared_as(burst.completions[i].id);
        int named = (int)strtol(label, NULL, 10);
        int others = burst_company(i) - 1;
        assert_string_equal(label, others == 0 ? text("%036d", i) : text("%036d +%d", named, others));
        assert_string_equal(burst.completions[named].id, burst.completions[i].id);
    }
    troth_batch_label(burst.batches[1], text("%037d", 1));
    assert_int_equal(troth_queue_submit(burst.queue, burst.batches[1], NULL, NULL, &bank->err), TROTH_EUSAGE);
    assert_contains(bank->err.message, "at most 36 fit");
}

static void assert_only_the_odd_one_fails(struct bank *bank, const char *words)
{
    burst_run(bank);
    assert_burst_committed(1, BURST, ODD_ONE);
    assert_int_equal(burst.completions[ODD_ONE].result, TROTH_ROLLED_BACK);
    assert_contains(burst.completions[ODD_ONE].error.message, words);
    assert_eventually(prepared_count() == 0, 5000);
    assert_moved(ODD_ONE, 0);
    EACH_SERVER (server)
        server_run(server, text("UPDATE accounts SET balance = %d", OPENING_BALANCE));
    troth_batch_clear(burst.batches[ODD_ONE]);
    batch_add_transfer(burst.batches[ODD_ONE], ODD_ONE, AMOUNT);
}

static void test_a_refusal_or_an_error_fails_only_its_own_batch(void **state)
{
    EACH_SERVER (server) {
        troth_batch_add(burst.batches[ODD_ONE], server_name(server), "DELETE FROM accounts WHERE id = 0", 1);
        assert_only_the_odd_one_fails(*state,
                                      "statement 2 (DELETE FROM accounts WHERE id = 0): its row count was 0");
        troth_batch_add(burst.batches[ODD_ONE], server_name(server), "INSERT INTO accounts VALUES (99, 0)",
                        1);
        assert_only_the_odd_one_fails(*state, "uplicate");
        troth_batch_add(burst.batches[ODD_ONE], server_name(server), "SELECT FROM WHERE", 1);
        assert_only_the_odd_one_fails(*state, "syntax");
    }
}

static void test_a_failure_that_names_no_statement_fails_only_its_own_batch(void **state)
{
    server_run(ORDERS,
               "DROP TABLE IF EXISTS late; CREATE TABLE late (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    troth_batch_add(burst.batches[ODD_ONE], "orders", "INSERT INTO late VALUES (1), (1)", 2);
    assert_only_the_odd_one_fails(*state, "duplicate key");
    troth_batch_add(burst.batches[ODD_ONE], "orders", "SELECT pg_terminate_backend(pg_backend_pid())", 1);
    assert_only_the_odd_one_fails(*state, "orders");
}

static void test_a_deadline_fails_only_its_own_batch(void **state)
{
    burst.options[ODD_ONE].timeout_ms = 60;
    troth_batch_add(burst.batches[ODD_ONE], "orders", "SELECT pg_sleep(0.1)", 1);
    assert_only_the_odd_one_fails(*state, "timeout of 60 ms");
}

static void test_what_a_trigger_wrote_for_a_refused_batch_is_undone(void **state)
{
    server_run(
        ORDERS,
        "DROP TABLE IF EXISTS audit, watched; CREATE TABLE audit (n int); CREATE TABLE watched (n int);"
        "CREATE RULE audits AS ON DELETE TO watched DO ALSO INSERT INTO audit VALUES (1);"
        "CREATE OR REPLACE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit "
        "VALUES (2); RETURN NULL; END';"
        "CREATE TRIGGER audits AFTER DELETE ON watched EXECUTE FUNCTION audit()");
    troth_batch_clear(burst.batches[ODD_ONE]);
    troth_batch_add(burst.batches[ODD_ONE], "orders", "DELETE FROM watched", 1);
    batch_add_transfer(burst.batches[ODD_ONE], ODD_ONE, AMOUNT);

    assert_only_the_odd_one_fails(*state, "its row count was 0");

    assert_int_equal(server_number(ORDERS, "SELECT count(*) FROM audit"), 0);
}

/* More batches wait for locks than there are connections to run them alone. */
static void test_batches_that_wait_for_locks_do_not_hold_up_the_rest(void **state)
{
    enum { BLOCKED = 6 };
    struct bank *bank = *state;
    EACH_SERVER (server) {
        lock_accounts(server, "id IN (3, 4, 5, 6, 7, 8)");
        if (server == BILLING &&
            !billing_is_mariadb()) { /* MySQL cannot refuse to wait, so each costs a stall. */
            unlock_accounts();
            lock_accounts(server, "id = 3");
        }
        int blocked_count = server == ORDERS || billing_is_mariadb() ? BLOCKED : 1;
        int64_t since_ms = test_now_ms();
        burst_submit(bank, 1, BURST);
        burst_await(BURST - blocked_count);
        assert_in_range(test_now_ms() - since_ms, 0, 3000);
        assert_burst_committed(3 + blocked_count, BURST, 0);

        unlock_accounts();
        burst_await(blocked_count);
        assert_burst_committed(1, BURST, 0);
        EACH_SERVER (each)
            server_run(each, text("UPDATE accounts SET balance = %d", OPENING_BALANCE));
    }
}

static void reopen_with(struct bank *bank, const char *orders_url, const char *billing_url)
{
    bank_configure(
        bank, "",
        text("%s%s", resource_section("orders", orders_url), resource_section("billing", billing_url)));
    troth_queue_close(burst.queue, NULL, NULL);
    bank_close(bank);
    bank_open(bank);
    assert_ok(troth_queue_open(bank->tm, BURST, &burst.queue, &bank->err));
}

/* Its user may not end a session while that runs another definer's trigger, so only the server can end this
 * wait. */
static void test_a_wait_inside_a_trigger_does_not_hold_up_the_rest(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "DROP TABLE IF EXISTS credits");
    server_run(BILLING, "CREATE TABLE credits (account int)");
    server_run(BILLING, "CREATE TRIGGER credits AFTER INSERT ON credits FOR EACH ROW UPDATE accounts SET "
                        "balance = balance WHERE id = NEW.account");
    server_run(BILLING, "CREATE USER IF NOT EXISTS plain IDENTIFIED BY 'plain'");
    server_run(BILLING, "GRANT SELECT, INSERT, UPDATE ON billing.* TO plain");
    reopen_with(bank, server_url(ORDERS),
                billing_is_mariadb() ? text("mysql://plain:plain@127.0.0.1:%d/billing", server_port(BILLING))
                                     : server_url(BILLING));
    troth_batch_add(burst.batches[ODD_ONE], "billing", "INSERT INTO credits VALUES (99)", 1);
    lock_accounts(BILLING, "id = 99");
    burst_submit(bank, 1, BURST);

    burst_await(BURST - 1);
    assert_burst_committed(1, BURST, ODD_ONE);

    unlock_accounts();
    burst_await(1);
    assert_burst_committed(1, BURST, 0);
    server_run(BILLING, "DROP TABLE credits");
}

static void test_refusals_do_not_fail_the_rest_for_want_of_connections(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "DROP ROLE IF EXISTS scarce; CREATE ROLE scarce LOGIN PASSWORD 'scarce' CONNECTION "
                       "LIMIT 3 IN ROLE pg_read_all_data, pg_write_all_data");
    reopen_with(bank, text("postgresql://scarce:scarce@127.0.0.1:%d/orders", server_port(ORDERS)),
                server_url(BILLING));
    for (int i = ODD_ONE; i <= BURST; i++)
        troth_batch_add(burst.batches[i], "orders", "SELECT pg_sleep(0.002)", 0);

    burst_run(bank);

    assert_burst_committed(1, ODD_ONE - 1, 0);
    for (int i = ODD_ONE; i <= BURST; i++)
        assert_contains(burst.completions[i].error.message, "its row count was 1");
}

static void test_a_slow_statement_does_not_hold_up_the_rest(void **state)
{
    troth_batch_add(burst.batches[ODD_ONE], "orders", "SELECT pg_sleep(2.5)", 1);
    burst_submit(*state, 1, BURST);

    burst_await(BURST - 1);
    assert_false(burst.is_complete[ODD_ONE]);

    burst_await(1);
    assert_burst_committed(1, BURST, 0);
}

static void test_slow_batches_do_not_use_up_the_short_timeout_of_another(void **state)
{
    troth_batch_add(burst.batches[ODD_ONE - 2], "orders", "SELECT pg_sleep(0.5)", 1);
    troth_batch_add(burst.batches[ODD_ONE - 1], "orders", "SELECT pg_sleep(0.5)", 1);
    burst.options[ODD_ONE].timeout_ms = 300;

    burst_run(*state);

    assert_burst_committed(1, BURST, 0);
}

/* There, LOCAL is another word for SESSION. */
static void test_set_local_leaves_nothing_on_mysql(void **state)
{
    troth_batch_add(burst.batches[1], "billing", "SET LOCAL div_precision_increment = 1", TROTH_ANY_ROWS);
    for (int i = 2; i <= 5; i++)
        troth_batch_add(burst.batches[i], "billing", "SELECT 1 / 3", 1);

    for (int i = 1; i <= 5; i++) {
        burst_submit(*state, i, i);
        burst_await(1);
    }

    assert_burst_committed(1, 5, 0);
    for (int i = 2; i <= 5; i++)
        assert_string_equal(troth_batch_value(burst.batches[i], 2, 0, 0, NULL), "0.3333");
}

static void test_a_statement_that_would_leak_runs_alone_and_leaves_nothing(void **state)
{
    troth_batch_add(burst.batches[1], "orders", "SET search_path = nowhere", TROTH_ANY_ROWS);
    troth_batch_add(burst.batches[2], "billing", "SET sql_select_limit = 0", TROTH_ANY_ROWS);
    troth_batch_add(burst.batches[3], "orders", "SET LOCAL search_path = nowhere", TROTH_ANY_ROWS);
    for (int i = 4; i <= BURST; i++)
        troth_batch_add(burst.batches[i], "billing", "SELECT id FROM accounts WHERE id = 99", 1);

    burst_submit(*state, 1, 2);
    burst_await(2);
    burst_submit(*state, 3, BURST);
    burst_await(BURST - 2);

    assert_burst_committed(1, BURST, 0);
    assert_int_equal(burst_company(3), 1);
}

static void test_only_batches_with_the_same_resources_and_options_share(void **state)
{
    burst.options[10].isolation = TROTH_SERIALIZABLE;
    burst.options[ODD_ONE].read_only = (const char *[]){"billing", NULL};
    troth_batch_clear(burst.batches[BURST]);
    troth_batch_add(burst.batches[BURST], "orders", "SELECT 1", 1);
    troth_batch_add(burst.batches[10], "orders", "SELECT current_setting('transaction_isolation')", 1);

    burst_run(*state);

    assert_burst_committed(1, BURST - 1, ODD_ONE);
    assert_string_equal(troth_batch_value(burst.batches[10], 2, 0, 0, NULL), "serializable");
    assert_int_equal(burst.completions[ODD_ONE].result, TROTH_ROLLED_BACK);
    assert_int_equal(burst_company(10) + burst_company(BURST), 2);
}

static atomic_bool fails_next_sync;

static int fail_sync(const struct call *call)
{
    return call->kind == CALL_FDATASYNC && call->moment == AFTER_CALL &&
                   atomic_exchange(&fails_next_sync, false)
               ? EIO
               : 0;
}

static void test_each_member_of_a_group_in_doubt_can_look_its_outcome_up(void **state)
{
    struct bank *bank = *state;
    int doubt_count = 0;
    burst_submit(bank, 1, 1); /* Opening its connections also syncs. */
    burst_await(1);
    intercept_set(fail_sync);
    fails_next_sync = true;
    burst_submit(bank, 2, BURST);
    burst_await(BURST - 1);
    intercept_set(NULL);

    assert_eventually(prepared_count() == 0, 10000);
    for (int i = 2; i <= BURST; i++) {
        const troth_completion *completion = &burst.completions[i];
        bool in_doubt = completion->result == TROTH_IN_DOUBT;
        bool committed = in_doubt ? await_outcome(bank->tm, completion->id) == TROTH_OUTCOME_COMMITTED
                                  : completion->result == TROTH_OK;
        assert_moved(i, committed ? AMOUNT : 0);
        if (in_doubt && doubt_count++ == 0)
            assert_troth(bank, text("show %s", completion->id), 0, "decision: commit");
    }
    assert_true(doubt_count > 0);
    assert_int_equal(counters_of(bank).in_doubt, doubt_count);
}

struct teller {
    pthread_t thread;
    troth_session *session;
    troth_batch *batch;
    int failures;
};

static void *keep_committing(void *argument)
{
    struct teller *teller = argument;
    char last_id[TROTH_ID_SIZE] = "";
    for (int i = 0; i < EACH_THREAD; i++) {
        teller->failures += troth_batch_commit(teller->session, teller->batch, NULL, NULL) != TROTH_OK;
        teller->failures +=
            strcmp(troth_id(teller->session), last_id) == 0 || troth_pending(teller->session, 0) != NULL;
        memcpy(last_id, troth_id(teller->session), sizeof last_id);
    }
    return NULL;
}

/* One thread has a search path of its own, set on its handle, and another has one set by a batch. */
static void test_threads_merge_unless_their_connections_differ(void **state)
{
    struct bank *bank = *state;
    struct teller tellers[THREADS] = {0};
    server_run(ORDERS, "DROP SCHEMA IF EXISTS tenant CASCADE; CREATE SCHEMA tenant; CREATE TABLE "
                       "tenant.accounts AS SELECT * FROM accounts");
    for (int i = 0; i < THREADS; i++) {
        assert_ok(troth_session_open(bank->tm, &tellers[i].session, &bank->err));
        tellers[i].batch = burst.batches[1 + i];
    }
    assert_true(session_run(tellers[0].session, ORDERS, "SET search_path = tenant"));
    troth_batch_clear(burst.batches[BURST]);
    troth_batch_add(burst.batches[BURST], "orders", "SET search_path = tenant", TROTH_ANY_ROWS);
    assert_ok(troth_batch_autocommit(tellers[1].session, burst.batches[BURST], &bank->err));

    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&tellers[i].thread, NULL, keep_committing, &tellers[i]), 0);
    for (int i = 0; i < THREADS; i++) {
        pthread_join(tellers[i].thread, NULL);
        assert_int_equal(tellers[i].failures, 0);
    }

    assert_true(counters_of(bank).merged > 0);
    for (int account = 3; account <= THREADS; account++)
        assert_moved(account, EACH_THREAD * AMOUNT);
    assert_int_equal(server_number(ORDERS, "SELECT sum(balance) FROM tenant.accounts WHERE id <= 2"),
                     2 * (OPENING_BALANCE - EACH_THREAD * AMOUNT));
    server_run(ORDERS, "DROP SCHEMA tenant CASCADE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        burst_test(test_batches_share_a_transaction_and_each_is_counted),
        burst_test(test_a_group_has_one_members_label_and_counts_the_others),
        burst_test(test_a_refusal_or_an_error_fails_only_its_own_batch),
        burst_test(test_a_failure_that_names_no_statement_fails_only_its_own_batch),
        burst_test(test_a_deadline_fails_only_its_own_batch),
        burst_test(test_what_a_trigger_wrote_for_a_refused_batch_is_undone),
        burst_test(test_batches_that_wait_for_locks_do_not_hold_up_the_rest),
        burst_test(test_a_wait_inside_a_trigger_does_not_hold_up_the_rest),
        burst_test(test_refusals_do_not_fail_the_rest_for_want_of_connections),
        burst_test(test_a_slow_statement_does_not_hold_up_the_rest),
        burst_test(test_slow_batches_do_not_use_up_the_short_timeout_of_another),
        burst_test(test_set_local_leaves_nothing_on_mysql),
        burst_test(test_a_statement_that_would_leak_runs_alone_and_leaves_nothing),
        burst_test(test_only_batches_with_the_same_resources_and_options_share),
        burst_test(test_each_member_of_a_group_in_doubt_can_look_its_outcome_up),
        burst_test(test_threads_merge_unless_their_connections_differ),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
