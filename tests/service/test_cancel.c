/* troth_cancel() ends a transaction from another thread, wherever it waits, and never half of one. */
#include "tests/support/bank.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum way { BY_HANDLES, BY_BATCH, BY_MERGED_BATCH, WAY_COUNT };

struct transfer {
    troth_session *session;
    enum way way;
    troth_result result;
    troth_error err;
    atomic_bool is_done;
};

static bool move_ten(troth_session *session, void *context)
{
    (void)context;
    return session_transfer(session, 1, 10);
}

static void *transfer(void *argument)
{
    struct transfer *it = argument;
    troth_batch *batch = NULL;
    (void)troth_batch_new(&batch, NULL);
    batch_add_transfer(batch, 1, 10);
    if (it->way == BY_MERGED_BATCH)
        troth_batch_allow_merge(batch);
    it->result = it->way == BY_HANDLES ? troth_run(it->session, NULL, move_ten, NULL, &it->err)
                                       : troth_batch_commit(it->session, batch, NULL, &it->err);
    troth_batch_free(batch);
    it->is_done = true;
    return NULL;
}

static bool has_waiter(enum server server)
{
    return server_number(server, server == ORDERS
                                     ? "SELECT count(*) FROM pg_locks WHERE NOT granted"
                                     : "SELECT count(*) FROM information_schema.processlist WHERE info LIKE "
                                       "'UPDATE accounts%' OR info LIKE 'EXECUTE%'") > 0;
}

static void assert_cancelled(troth_result result, const troth_error *err)
{
    assert_result(result, TROTH_ROLLED_BACK, err);
    assert_contains(err->message, "troth_cancel()");
    assert_int_equal(err->cause, TROTH_CAUSE_CANCELLED);
    assert_int_equal(err->retry, TROTH_RETRY_NEVER);
}

static void cancel_while_waiting(struct bank *bank, enum server server, enum way way)
{
    struct transfer it = {.way = way};
    pthread_t thread;
    assert_ok(troth_session_open(bank->tm, &it.session, &bank->err));
    assert_int_equal(pthread_create(&thread, NULL, transfer, &it), 0);
    assert_eventually(has_waiter(server), 5000);

    troth_cancel(it.session);

    assert_eventually(it.is_done, 5000);
    pthread_join(thread, NULL);
    assert_cancelled(it.result, &it.err);
    assert_eventually(!has_waiter(server) && is_unlocked(other_server(server), 1), 5000);
    troth_session_close(it.session);
}

static void test_it_ends_a_wait_for_a_lock_and_frees_the_other_servers_locks(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    EACH_SERVER (server) {
        bank_begin(bank, NULL);
        assert_true(session_run(bank->session, server, "UPDATE accounts SET balance = 0 WHERE id = 1"));
        for (enum way way = BY_HANDLES; way < WAY_COUNT; way++)
            cancel_while_waiting(bank, server, way);
        assert_ok(troth_rollback(bank->session, &bank->err));
    }
    assert_eventually(prepared_count() == 0, 5000);
    assert_moved(1, 0);
}

static void test_it_frees_an_idle_transactions_locks_and_leaves_the_session_usable(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);

    troth_cancel(bank->session);

    assert_eventually(is_unlocked(ORDERS, 1) && is_unlocked(BILLING, 1), 5000);
    assert_false(session_transfer(bank->session, 1, 10));
    assert_cancelled(troth_commit(bank->session, &bank->err), &bank->err);
    assert_moved(1, 0);
    assert_transfer_works(bank, 2);
}

static void test_it_does_nothing_to_a_later_transaction(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    troth_cancel(NULL);
    for (enum way way = BY_HANDLES; way < WAY_COUNT; way++) {
        struct transfer it = {.session = bank->session, .way = way};
        troth_cancel(bank->session);
        transfer(&it);
        assert_result(it.result, TROTH_OK, &it.err);
    }
    troth_cancel(bank->session);
    assert_transfer_works(bank, 2);
}

static bool conflict_then_cancel(troth_session *session, void *try_count)
{
    if (++*(int *)try_count > 1)
        return move_ten(session, NULL);
    (void)session_run(session, ORDERS, "DO $$ BEGIN RAISE serialization_failure; END $$");
    (void)troth_commit(session, NULL);
    troth_cancel(session);
    return false;
}

static void test_it_stops_a_run_that_is_between_tries(void **state)
{
    struct bank *bank = *state;
    int try_count = 0;
    bank_open(bank);

    assert_cancelled(troth_run(bank->session, NULL, conflict_then_cancel, &try_count, &bank->err),
                     &bank->err);

    assert_moved(1, 0);
}

static void test_whenever_it_comes_the_result_is_true(void **state)
{
    struct bank *bank = *state;
    int committed = 0;
    bank_open(bank);
    for (unsigned i = 0; i < 40; i++) {
        struct transfer it = {.session = bank->session, .way = (enum way)(i % WAY_COUNT)};
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, transfer, &it), 0);
        usleep(i * i * 20);
        troth_cancel(bank->session);
        pthread_join(thread, NULL);
        if (it.result != TROTH_OK)
            assert_cancelled(it.result, &it.err);
        committed += it.result == TROTH_OK;
    }
    assert_eventually(prepared_count() == 0, 5000);
    assert_moved(1, 10 * committed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_it_ends_a_wait_for_a_lock_and_frees_the_other_servers_locks),
        bank_test(test_it_frees_an_idle_transactions_locks_and_leaves_the_session_usable),
        bank_test(test_it_does_nothing_to_a_later_transaction),
        bank_test(test_it_stops_a_run_that_is_between_tries),
        bank_test(test_whenever_it_comes_the_result_is_true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
