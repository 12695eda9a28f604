/* Commits that do not block: the descriptor, the bound, cancelling, closing, and careless use. */
#include "tests/merge/burst.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CONNECTIONS_FOR_THOSE_ALONE = 4 };

static bool is_readable(void)
{
    return poll(&(struct pollfd){.fd = troth_queue_fd(burst.queue), .events = POLLIN}, 1, 0) == 1;
}

/* Batches that do not merge and wait for a lock take every connection, so the next ones stay unsent. */
static void fill_every_connection(struct bank *bank)
{
    for (int i = 1; i <= BURST; i++) {
        troth_batch_free(burst.batches[i]);
        assert_ok(troth_batch_new(&burst.batches[i], &bank->err));
        batch_add_transfer(burst.batches[i], i, AMOUNT);
        troth_batch_keep_order(burst.batches[i]);
    }
    lock_accounts(ORDERS, text("id <= %d", CONNECTIONS_FOR_THOSE_ALONE));
    burst_submit(bank, 1, CONNECTIONS_FOR_THOSE_ALONE);
    assert_eventually(server_number(ORDERS, "SELECT count(*) FROM pg_locks WHERE NOT granted") ==
                          CONNECTIONS_FOR_THOSE_ALONE,
                      10000);
}

static void test_the_descriptor_is_readable_only_while_there_is_a_completion(void **state)
{
    troth_completion completion;
    assert_false(is_readable());
    assert_false(troth_queue_next(burst.queue, &completion));

    burst_run(*state);

    assert_false(is_readable());
    assert_burst_committed(1, BURST, 0);
    assert_ptr_equal(burst.completions[7].batch, burst.batches[7]);
    assert_in_range(
        server_number(ORDERS, "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '%troth%'"),
        1, 6);
}

static void test_a_full_queue_says_so_until_a_completion_is_taken(void **state)
{
    struct bank *bank = *state;
    troth_queue_close(burst.queue, NULL, NULL);
    assert_ok(troth_queue_open(bank->tm, 2, &burst.queue, &bank->err));
    burst_submit(bank, 1, 2);

    assert_result(troth_queue_submit(burst.queue, burst.batches[3], NULL, NULL, &bank->err), TROTH_EFULL,
                  &bank->err);
    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);

    burst_await(1);
    burst_submit(bank, 3, 3);
    burst_await(2);
    assert_burst_committed(1, 3, 0);
}

static void test_a_batch_can_be_cancelled_or_expire_until_it_is_sent(void **state)
{
    fill_every_connection(*state);
    burst.options[11].timeout_ms = 50;
    burst_submit(*state, 10, 12);

    assert_false(troth_queue_cancel(burst.queue, burst.batches[1]));
    assert_true(troth_queue_cancel(burst.queue, burst.batches[10]));
    assert_false(troth_queue_cancel(burst.queue, burst.batches[10]));
    burst_await(2);
    assert_contains(burst.completions[10].error.message, "cancelled");
    assert_contains(burst.completions[11].error.message, "timeout of 50 ms");

    unlock_accounts();
    burst_await(CONNECTIONS_FOR_THOSE_ALONE + 1);
    for (int i = 10; i <= 12; i++) {
        assert_int_equal(burst.completions[i].result, i == 12 ? TROTH_OK : TROTH_ROLLED_BACK);
        assert_moved(i, i == 12 ? AMOUNT : 0);
    }
}

static void note_and_unlock(void *context, const troth_completion *completion)
{
    burst_note(context, completion);
    unlock_accounts();
}

static void test_closing_reports_every_outcome(void **state)
{
    fill_every_connection(*state);
    burst_submit(*state, CONNECTIONS_FOR_THOSE_ALONE + 1, BURST);

    troth_queue_close(burst.queue, note_and_unlock, NULL);
    burst.queue = NULL;

    assert_burst_committed(1, CONNECTIONS_FOR_THOSE_ALONE, 0);
    for (int i = CONNECTIONS_FOR_THOSE_ALONE + 1; i <= BURST; i++)
        assert_true(burst.is_complete[i] && burst.completions[i].result == TROTH_ROLLED_BACK);
    assert_moved(BURST, 0);
}

static void test_a_queue_keeps_its_outcomes_when_its_manager_closes_first(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1); /* The first batch waits for its lock. */
    burst_submit(bank, 1, BURST);

    bank_close(bank);

    burst_await(BURST);
    for (int i = 1; i <= BURST; i++)
        assert_moved(i, burst.completions[i].result == TROTH_OK ? AMOUNT : 0);
    assert_result(troth_queue_submit(burst.queue, burst.batches[1], NULL, NULL, &bank->err), TROTH_EUSAGE,
                  &bank->err);
}

static void test_a_batch_in_a_queue_is_safe_from_its_caller(void **state)
{
    struct bank *bank = *state;
    burst_submit(bank, 1, 2);

    assert_result(troth_queue_submit(burst.queue, burst.batches[1], NULL, NULL, &bank->err), TROTH_EUSAGE,
                  &bank->err);
    assert_result(troth_batch_commit(bank->session, burst.batches[1], NULL, &bank->err), TROTH_EUSAGE,
                  &bank->err);
    troth_batch_int(burst.batches[1], 0, 1, 999);
    troth_batch_free(burst.batches[2]);
    burst.batches[2] = NULL;

    burst_await(2);
    assert_burst_committed(1, 2, 0);
    assert_null(burst.completions[2].batch);
    assert_result(troth_queue_submit(burst.queue, burst.batches[1], NULL, NULL, &bank->err), TROTH_EUSAGE,
                  &bank->err);
    assert_contains(bank->err.message, "changed while it was in a queue");
}

static void test_a_server_that_is_down_fails_each_batch_with_advice_to_retry(void **state)
{
    server_kill(ORDERS);
    burst_run(*state);
    server_start(ORDERS);

    for (int i = 1; i <= BURST; i++) {
        assert_int_equal(burst.completions[i].result, TROTH_ROLLED_BACK);
        assert_int_equal(burst.completions[i].error.retry, TROTH_RETRY_LATER);
    }
    burst_run(*state);
    assert_burst_committed(1, BURST, 0);
}

static void test_a_forked_child_cannot_use_its_parents_queue(void **state)
{
    int status;
    burst_submit(*state, 1, BURST - 1);
    pid_t child = fork();
    if (child == 0) {
        bool refused =
            troth_queue_submit(burst.queue, burst.batches[BURST], NULL, NULL, NULL) == TROTH_EUSAGE;
        troth_queue_close(burst.queue, NULL, NULL);
        _exit(refused ? 0 : 1);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    burst_await(BURST - 1);
    assert_burst_committed(1, BURST - 1, 0);
}

static void test_the_example_on_libuv_keeps_the_books(void **state)
{
    struct bank *bank = *state;
    assert_int_equal(shell_run(&bank->shell, "'%s/examples/event_loop' 1200", BUILD_DIRECTORY), 0);
    assert_contains(bank->shell.output, "1000 committed, 200 refused");
    assert_moved(1, OPENING_BALANCE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        burst_test(test_the_descriptor_is_readable_only_while_there_is_a_completion),
        burst_test(test_a_full_queue_says_so_until_a_completion_is_taken),
        burst_test(test_a_batch_can_be_cancelled_or_expire_until_it_is_sent),
        burst_test(test_closing_reports_every_outcome),
        burst_test(test_a_queue_keeps_its_outcomes_when_its_manager_closes_first),
        burst_test(test_a_batch_in_a_queue_is_safe_from_its_caller),
        burst_test(test_a_server_that_is_down_fails_each_batch_with_advice_to_retry),
        burst_test(test_a_forked_child_cannot_use_its_parents_queue),
        burst_test(test_the_example_on_libuv_keeps_the_books),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
