/* Many threads that transfer in both directions, debit first, and the limits on their retries. */
#include "tests/support/bank.h"

#include <pthread.h>

enum { THREADS = 8, ACCOUNTS = 3, AMOUNT = 1 };

enum way { BY_RUN, BY_BATCH, BY_BATCH_IN_ORDER, BY_MERGED_BATCH };

struct teller {
    pthread_t thread;
    troth_session *session;
    enum way way;
    int number;
    int count;
    int account;
    troth_error failure;
};

static enum server payer_of(const struct teller *teller)
{
    return teller->number % 2 == 0 ? ORDERS : BILLING;
}

static const char *posting(const struct teller *teller, enum server server)
{
    return text("UPDATE accounts SET balance = balance + (%d) WHERE id = %d",
                server == payer_of(teller) ? -AMOUNT : AMOUNT, teller->account);
}

static bool transfer(troth_session *session, void *context)
{
    const struct teller *teller = context;
    enum server payee = other_server(payer_of(teller));
    return session_run(session, payer_of(teller), posting(teller, payer_of(teller))) &&
           session_run(session, payee, posting(teller, payee));
}

static void transfer_as_batch(struct teller *teller)
{
    troth_batch *batch;
    enum server payee = other_server(payer_of(teller));
    (void)troth_batch_new(&batch, NULL);
    troth_batch_add(batch, server_name(payer_of(teller)), posting(teller, payer_of(teller)), 1);
    troth_batch_add(batch, server_name(payee), posting(teller, payee), 1);
    if (teller->way != BY_BATCH)
        troth_batch_keep_order(batch);
    if (teller->way == BY_MERGED_BATCH)
        troth_batch_allow_merge(batch);
    (void)troth_batch_commit(teller->session, batch, NULL, &teller->failure);
    troth_batch_free(batch);
}

static void *keep_transferring(void *argument)
{
    struct teller *teller = argument;
    for (int i = 0; i < teller->count && teller->failure.code == TROTH_OK; i++) {
        teller->account = 1 + (teller->number / 2 + i) % ACCOUNTS;
        if (teller->way == BY_RUN)
            (void)troth_run(teller->session, NULL, transfer, teller, &teller->failure);
        else
            transfer_as_batch(teller);
    }
    return NULL;
}

static void assert_all_commit(struct bank *bank, enum way way, int count, int64_t within_ms)
{
    struct teller tellers[THREADS];
    bank_open(bank);
    int64_t since_ms = test_now_ms();
    for (int i = 0; i < THREADS; i++) {
        tellers[i] = (struct teller){.way = way, .number = i, .count = count};
        assert_ok(troth_session_open(bank->tm, &tellers[i].session, &bank->err));
        assert_int_equal(pthread_create(&tellers[i].thread, NULL, keep_transferring, &tellers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(tellers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++)
        assert_result(tellers[i].failure.code, TROTH_OK, &tellers[i].failure);
    assert_in_range(test_now_ms() - since_ms, 0, within_ms);
    bank_close(bank);
    for (int account = 1; account <= ACCOUNTS; account++)
        assert_moved(account, 0);
}

static void test_troth_run_repeats_every_victim_until_it_commits(void **state)
{
    assert_all_commit(*state, BY_RUN, ACCOUNTS, 30000);
}

/* At a third of a second for each deadlock, these would take minutes if they kept deadlocking. */
static void test_batches_soon_stop_deadlocking_whatever_their_order(void **state)
{
    for (enum way way = BY_BATCH; way <= BY_MERGED_BATCH; way++)
        assert_all_commit(*state, way, 30 * ACCOUNTS, 15000);
}

enum { WAITERS = 250, WATCHED_MS = 1000, MOST_STATEMENTS = 100 };

static bool queue_for_one_row(troth_session *session, void *unused)
{
    (void)unused;
    return session_run(session, ORDERS, "SELECT 1") &&
           session_run(session, BILLING, "UPDATE accounts SET balance = balance + 1 WHERE id = 1");
}

static bool connect_to_both(troth_session *session, void *unused)
{
    (void)unused;
    return session_run(session, ORDERS, "SELECT 1") && session_run(session, BILLING, "SELECT 1");
}

static void *wait_in_queue(void *argument)
{
    struct teller *teller = argument;
    if (troth_run(teller->session, NULL, queue_for_one_row, NULL, &teller->failure) != TROTH_OK)
        print_error("%s\n", teller->failure.message);

    return NULL;
}

static long long billing_status(const char *name)
{
    return server_number(BILLING,
                         text("SELECT variable_value FROM %s.global_status WHERE variable_name = '%s'",
                              billing_is_mariadb() ? "information_schema" : "performance_schema", name));
}

static void test_hundreds_of_waiters_cost_one_connection_and_few_statements(void **state)
{
    struct bank *bank = *state;
    static struct teller tellers[WAITERS];
    troth_counters counters;
    MYSQL *holder = server_connect_billing();
    bank_open(bank);
    /* Connect one at a time, since a busy machine cannot finish so many logins at once in time. */
    for (struct teller *teller = tellers; teller < tellers + WAITERS; teller++) {
        assert_ok(troth_session_open(bank->tm, &teller->session, &bank->err));
        assert_ok(troth_run(teller->session, NULL, connect_to_both, NULL, &bank->err));
    }
    assert_true(my_run(holder, "BEGIN") && my_run(holder, "UPDATE accounts SET balance = 0 WHERE id = 1"));
    for (struct teller *teller = tellers; teller < tellers + WAITERS; teller++)
        assert_int_equal(pthread_create(&teller->thread, NULL, wait_in_queue, teller), 0);

    assert_eventually(
        server_number(
            BILLING,
            "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'UPDATE accounts%'") ==
            WAITERS,
        25000);

    long long statement_count = -billing_status("QUESTIONS");
    int64_t watched_ms = -test_now_ms();
    test_sleep_ms(WATCHED_MS);
    watched_ms += test_now_ms();
    statement_count += billing_status("QUESTIONS");
    long long connection_count = server_number(
        ORDERS,
        "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '%troth:%' AND state <> 'idle'");
    mysql_close(holder);
    for (struct teller *teller = tellers; teller < tellers + WAITERS; teller++)
        pthread_join(teller->thread, NULL);

    assert_in_range(statement_count * WATCHED_MS / watched_ms, 1, MOST_STATEMENTS);
    assert_in_range(connection_count, WAITERS, WAITERS + 1);
    troth_stats(bank->tm, &counters);
    assert_int_equal(counters.begun, 2 * WAITERS); /* Nobody was made to start again. */
    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + WAITERS);
}

#define CONFLICT "DO 'BEGIN PERFORM pg_sleep(0.02); RAISE serialization_failure; END'"

static bool always_conflict(troth_session *session, void *try_count)
{
    ++*(int *)try_count;
    return session_run(session, ORDERS, CONFLICT);
}

static void test_a_caller_can_limit_the_tries_and_their_total_time(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    troth_counters counters;
    int try_count = 0;
    bank_open(bank);
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "orders", CONFLICT, TROTH_ANY_ROWS);

    troth_limit_retries(bank->session, 3, 0);
    assert_result(troth_run(bank->session, NULL, always_conflict, &try_count, &bank->err), TROTH_ROLLED_BACK,
                  &bank->err);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK, &bank->err);
    troth_stats(bank->tm, &counters);
    assert_int_equal(try_count, 3);
    assert_int_equal(counters.begun, 6);

    troth_limit_retries(bank->session, 1000, 250);
    int64_t since_ms = test_now_ms();
    assert_result(troth_run(bank->session, NULL, always_conflict, &try_count, &bank->err), TROTH_ROLLED_BACK,
                  &bank->err);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK, &bank->err);
    assert_in_range(test_now_ms() - since_ms, 100, 3000);

    troth_batch_clear(batch);
    troth_batch_add(batch, "orders", "SELECT pg_sleep(5)", TROTH_ANY_ROWS);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK, &bank->err);
    assert_contains(bank->err.message, "allow it longer in troth_limit_retries()");
    troth_batch_free(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_troth_run_repeats_every_victim_until_it_commits),
        bank_test(test_batches_soon_stop_deadlocking_whatever_their_order),
        bank_test(test_hundreds_of_waiters_cost_one_connection_and_few_statements),
        bank_test(test_a_caller_can_limit_the_tries_and_their_total_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
