/* No wait and no signal is lost when a worker or a sender is killed, at whichever call. */
#include "tests/patterns/saga_fixture.h"
#include "tests/support/child.h"
#include "tests/support/intercept.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LEASE_MS = 60000 }; /* Longer than a dead worker's, and much shorter than the wait. */

static const troth_step_definition steps[] = {{.name = "approval"}, {.name = "c", .action = NOTE("c")}};
static const troth_step_options options = {.step = "approval", .wait = {.signal = true, .for_ms = HOUR_MS}};

static char key[16];

/* Connect first, so that the calls counted are those of `deed`. */
static _Noreturn void live(void (*deed)(void), int fatal_call)
{
    assert_ok(troth_open(NULL, &bank->tm, &bank->err));
    bank->session = another_session();
    assert_true(session_run(bank->session, ORDERS, "SELECT 1") &&
                session_run(bank->session, BILLING, "SELECT 1"));
    intercept_die_after(fatal_call);
    deed();
    _exit(0);
}

/* For a new run each time: `prepare`, have a child killed at the next call of `deed`, and `check`. */
static void kill_everywhere(void (*prepare)(void), void (*deed)(void), void (*check)(void))
{
    int status;
    int fatal_call = 0;
    saga.options = &options;
    saga.option_count = 1;
    saga.retries.attempts = 0;
    use(steps, 2);
    assert_false(work());
    do {
        snprintf(key, sizeof key, "%d", fatal_call);
        prepare();
        pid_t pid = child_fork();
        if (pid == 0)
            live(deed, fatal_call);
        status = child_wait(pid);
        assert_eventually(troth_recover(troth_tm_config(bank->tm), NULL, NULL, NULL) == TROTH_OK,
                          PATIENCE_MS);
        check();
        fatal_call++;
    } while (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_int_equal(status, 0);
    assert_true(fatal_call > 3);
    assert_int_equal(rows_in("troth_waits"), 0);
    assert_int_equal(prepared_count(), 0);
}

static troth_saga_info take_over(void)
{
    let_pass(LEASE_MS);
    work();
    return shown(key);
}

static void start_run(void)
{
    start(key);
}

static void reach_wait(void)
{
    assert_int_equal(run(key), TROTH_SAGA_ACTING);
}

static void reach_signal(void)
{
    reach_wait();
    assert_int_equal(approve(key, "yes"), TROTH_SIGNAL_ACCEPTED);
}

static void reach_timeout(void)
{
    reach_wait();
    let_pass(HOUR_MS);
}

static void work_once(void)
{
    assert_true(work());
}

static void check_done(void)
{
    assert_eventually(take_over().state == TROTH_SAGA_DONE, PATIENCE_MS);
    assert_int_equal(shown(key).result_sizes[0], strlen("yes"));
}

static void check_waiting(void)
{
    assert_eventually(take_over().waiting, PATIENCE_MS);
    assert_int_equal(approve(key, "yes"), TROTH_SIGNAL_ACCEPTED);
    check_done();
}

static void check_undone(void)
{
    assert_int_equal(approve(key, "yes"), TROTH_SIGNAL_TOO_LATE);
    assert_eventually(take_over().state == TROTH_SAGA_UNDONE, PATIENCE_MS);
}

static void test_a_worker_is_killed_as_it_begins_to_wait(void **state)
{
    (void)state;
    kill_everywhere(start_run, work_once, check_waiting);
}

static void test_a_worker_is_killed_as_it_takes_the_signal(void **state)
{
    (void)state;
    kill_everywhere(reach_signal, work_once, check_done);
}

static void test_a_worker_is_killed_as_the_wait_times_out(void **state)
{
    (void)state;
    kill_everywhere(reach_timeout, work_once, check_undone);
}

static long long balance;

static void pay_and_signal(void)
{
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 10));
    approve(key, "yes");
    assert_commit(bank, TROTH_OK);
}

static void check_both_or_neither(void)
{
    long long before = balance;
    balance = bank_balance(BILLING, 1);
    assert_int_equal(approve(key, "yes"), balance == before ? TROTH_SIGNAL_ACCEPTED : TROTH_SIGNAL_DUPLICATE);
    check_done();
}

static void test_a_killed_senders_signal_commits_with_its_payment_or_not_at_all(void **state)
{
    (void)state;
    balance = OPENING_BALANCE;
    kill_everywhere(reach_wait, pay_and_signal, check_both_or_neither);
    assert_true(balance > OPENING_BALANCE + 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        saga_test(test_a_worker_is_killed_as_it_begins_to_wait),
        saga_test(test_a_worker_is_killed_as_it_takes_the_signal),
        saga_test(test_a_worker_is_killed_as_the_wait_times_out),
        saga_test(test_a_killed_senders_signal_commits_with_its_payment_or_not_at_all),
    };
    int failures = 0;
    RUN_ON_EACH_SERVER(tests, failures);
    return failures;
}
