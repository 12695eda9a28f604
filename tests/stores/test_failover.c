/* Orders fails over to its synchronous standby, as a participant and as the store, with branches prepared. */
#include "tests/stores/stores.h"
#include "tests/stores/traffic.h"
#include "tests/support/victim.h"

#include <unistd.h>

enum { PROGRESS = 100, PATIENCE_MS = 30000, FIRST_ACCOUNT = TRAFFIC_THREADS + 1 };

static int primary_port;
static int standby_port;

static void run_pair(const char *arguments)
{
    struct shell shell;
    if (shell_run(&shell, "'%s/tests/stores/pair.sh' %s", SOURCE_DIRECTORY, arguments) != 0)
        fail_msg("pair.sh %s: %s", arguments, shell.output);
}

static int set_up(void **state)
{
    int listener = loopback_listen(&primary_port);
    close(loopback_listen(&standby_port));
    close(listener);
    run_pair(text("up %d %d", primary_port, standby_port));
    server_substitute(ORDERS, primary_port);
    int status = bank_set_up(state);
    const char *url =
        text("postgresql://troth:%s@127.0.0.1:%d,127.0.0.1:%d/orders?target_session_attrs=read-write",
             sandbox_password(), primary_port, standby_port);
    branches_create(*state, text("%s%s", resource_section("orders", url),
                                 resource_section("billing", server_url(BILLING))));
    return status;
}

/* For the group, since a test's own tear-down does not follow a set-up that failed. */
static int remove_pair(void **state)
{
    (void)state;
    run_pair("down");
    return 0;
}

static int tear_down(void **state)
{
    int status = stores_tear_down(state);
    server_substitute(ORDERS, 0);
    return remove_pair(state) | status;
}

#define failover_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void promote(void)
{
    run_pair("promote");
    server_substitute(ORDERS, standby_port);
}

/* With only a standby to talk to, the caller must hear of an outage, not of a mistake in its configuration.
 */
static void assert_it_is_worth_waiting(struct bank *bank)
{
    branch_select(bank, IN_ORDERS);
    assert_result(troth_open(NULL, &bank->tm, &bank->err), TROTH_ESTORE, &bank->err);
    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
}

static int decided_account(enum store store)
{
    return FIRST_ACCOUNT + 2 * (int)store;
}

static void test_what_was_decided_commits_and_the_rest_rolls_back_with_nothing_to_adopt(void **state)
{
    struct bank *bank = *state;
    EACH_STORE (store) {
        struct victim decided = {.account = decided_account(store), .step = STEP_DECIDED};
        branch_select(bank, store);
        victim_stop(&decided);
        victim_kill(&(struct victim){.account = decided.account + 1, .step = STEP_PREPARED});
        victim_kill_stopped(&decided);
    }

    run_pair("crash");
    assert_it_is_worth_waiting(bank);
    promote();

    assert_int_equal(server_prepared_count(ORDERS), 2 * (STORE_COUNT - 1));
    assert_int_equal(server_prepared_count(BILLING), 2 * (STORE_COUNT - 1));
    EACH_STORE (store) {
        branch_select(bank, store);
        assert_troth(bank, "recover", 0, "");
        assert_balances(decided_account(store), VICTIM_AMOUNT);
        assert_balances(decided_account(store) + 1, 0);
    }
    assert_int_equal(prepared_count(), 0);
}

static void test_a_running_application_follows_its_store_to_the_standby(void **state)
{
    struct bank *bank = *state;
    branch_select(bank, IN_ORDERS);
    bank_open(bank);
    traffic_start(bank->tm, ENDLESSLY);
    assert_eventually(traffic_committed() > PROGRESS, PATIENCE_MS);

    run_pair("crash");
    promote();

    int goal = traffic_committed() + PROGRESS;
    assert_eventually(traffic_committed() > goal, PATIENCE_MS);
    traffic_audit();
    bank_close(bank);
    assert_troth(bank, "recover", 0, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        failover_test(test_what_was_decided_commits_and_the_rest_rolls_back_with_nothing_to_adopt),
        failover_test(test_a_running_application_follows_its_store_to_the_standby),
    };
    return cmocka_run_group_tests(tests, NULL, remove_pair);
}
