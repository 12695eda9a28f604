/* Transactions that run side by side, and collide. */
#include "tests/support/bank.h"
#include "tests/support/child.h"

#include <pthread.h>
#include <unistd.h>

enum { THREAD_COUNT = 4, PROCESS_COUNT = 4, ROUNDS = 25 };

static bool transfer_one(troth_session *session, void *account)
{
    return session_transfer(session, *(int *)account, 1);
}

struct worker {
    pthread_t thread;
    troth_tm *tm;
    int account;
    int committed;
};

static void *work(void *argument)
{
    struct worker *worker = argument;
    troth_session *session;
    if (troth_session_open(worker->tm, &session, NULL) != TROTH_OK)
        return NULL;
    for (int i = 0; i < ROUNDS; i++)
        worker->committed += troth_run(session, NULL, transfer_one, &worker->account, NULL) == TROTH_OK;
    troth_session_close(session);
    return NULL;
}

static bool run_threads(void)
{
    struct worker workers[THREAD_COUNT];
    troth_tm *tm;
    int committed = 0;
    if (troth_open(NULL, &tm, NULL) != TROTH_OK)
        return false;
    for (int i = 0; i < THREAD_COUNT; i++) {
        workers[i] = (struct worker){.tm = tm, .account = i + 1};
        pthread_create(&workers[i].thread, NULL, work, &workers[i]);
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(workers[i].thread, NULL);
        committed += workers[i].committed;
    }
    troth_close(tm);
    return committed == THREAD_COUNT * ROUNDS;
}

static void test_many_threads_in_many_processes_share_one_directory(void **state)
{
    pid_t children[PROCESS_COUNT];
    for (int i = 0; i < PROCESS_COUNT; i++) {
        children[i] = child_fork();
        if (children[i] == 0)
            _exit(run_threads() ? 0 : 1);
    }

    for (int i = 0; i < PROCESS_COUNT; i++)
        assert_int_equal(child_wait(children[i]), 0);

    for (int account = 1; account <= THREAD_COUNT; account++)
        assert_moved(account, PROCESS_COUNT * ROUNDS);
    assert_int_equal(bank_troth(*state, "status"), 0);
}

/* The rival holds every account on billing but the first. Having written more, it survives a deadlock. */
struct rival {
    troth_session *session;
    int attempts;
};

static void start_rival(struct bank *bank, struct rival *rival)
{
    bank_open(bank);
    assert_result(troth_session_open(bank->tm, &rival->session, &bank->err), TROTH_OK, &bank->err);
    assert_result(troth_begin(rival->session, NULL, &bank->err), TROTH_OK, &bank->err);
    for (int id = 2; id <= ACCOUNT_COUNT; id++)
        assert_true(
            session_run(rival->session, BILLING, text("UPDATE accounts SET balance = 0 WHERE id = %d", id)));
}

static void *reach_for_first_account(void *session)
{
    (void)session_run(session, BILLING, "UPDATE accounts SET balance = 0 WHERE id = 1");
    (void)troth_rollback(session, NULL);
    return NULL;
}

static bool transfer_into_a_deadlock_once(troth_session *session, void *context)
{
    struct rival *rival = context;
    pthread_t thread;
    bool ok = session_transfer(session, 1, 10);
    if (rival->attempts++ > 0)
        return ok;
    assert_int_equal(pthread_create(&thread, NULL, reach_for_first_account, rival->session), 0);
    ok = session_run(session, BILLING, "UPDATE accounts SET balance = 1 WHERE id = 2");
    pthread_join(thread, NULL);
    return ok;
}

static void test_an_ignored_deadlock_on_mysql_rolls_both_back(void **state)
{
    struct bank *bank = *state;
    struct rival rival = {0};
    start_rival(bank, &rival);
    bank_begin(bank, NULL);
    assert_false(transfer_into_a_deadlock_once(bank->session, &rival));

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_string_equal(bank->err.resource, "billing");
    assert_non_null(strcasestr(bank->err.message, "deadlock"));
    assert_int_equal(bank->err.retry, TROTH_RETRY_NOW);
    assert_transfer_works(bank, 1);
}

static void test_run_retries_after_a_deadlock(void **state)
{
    struct bank *bank = *state;
    struct rival rival = {0};
    start_rival(bank, &rival);

    assert_result(troth_run(bank->session, NULL, transfer_into_a_deadlock_once, &rival, &bank->err), TROTH_OK,
                  &bank->err);

    assert_int_equal(rival.attempts, 2);
    assert_moved(1, 10);
}

static bool transfer_from_a_stale_snapshot_once(troth_session *session, void *attempts)
{
    assert_true(session_run(session, ORDERS, "SELECT * FROM accounts"));
    if ((*(int *)attempts)++ == 0)
        server_run(ORDERS, "UPDATE accounts SET balance = balance WHERE id = 1");
    return session_transfer(session, 1, 10);
}

static void test_run_retries_after_a_serialization_failure(void **state)
{
    struct bank *bank = *state;
    const troth_options options = {.isolation = TROTH_SERIALIZABLE};
    int attempts = 0;
    bank_open(bank);

    assert_result(
        troth_run(bank->session, &options, transfer_from_a_stale_snapshot_once, &attempts, &bank->err),
        TROTH_OK, &bank->err);

    assert_int_equal(attempts, 2);
    assert_moved(1, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_many_threads_in_many_processes_share_one_directory),
        bank_test(test_an_ignored_deadlock_on_mysql_rolls_both_back),
        bank_test(test_run_retries_after_a_deadlock),
        bank_test(test_run_retries_after_a_serialization_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
