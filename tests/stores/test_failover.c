/* Orders fails over to its synchronous standby, as a participant and as the store, with branches prepared. */
#include "tests/stores/pair.h"
#include "tests/stores/stores.h"
#include "tests/stores/traffic.h"
#include "tests/support/victim.h"

enum { PROGRESS = 100, PATIENCE_MS = 30000, FIRST_ACCOUNT = TRAFFIC_THREADS + 1 };

static int set_up(void **state)
{
    pair_up();
    int status = bank_set_up(state);
    const char *url =
        text("postgresql://troth:%s@127.0.0.1:%d,127.0.0.1:%d/orders?target_session_attrs=read-write",
             sandbox_password(), pair_primary_port(), pair_standby_port());
    branches_create(*state, text("%s%s", resource_section("orders", url),
                                 resource_section("billing", billing_url_in_clear())));
    return status;
}

static int tear_down(void **state)
{
    int status = stores_tear_down(state);
    return pair_down(state) | status;
}

#define failover_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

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

    pair_run("crash");
    assert_it_is_worth_waiting(bank);
    pair_promote();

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

    pair_run("crash");
    pair_promote();

    int goal = traffic_committed() + PROGRESS;
    assert_eventually(traffic_committed() > goal, PATIENCE_MS);
    traffic_audit();
    bank_close(bank);
    assert_troth(bank, "recover", 0, "");
}

/* The pair's primary is the former server here, and the sandbox's is the new one. */
static void test_recovery_follows_a_switchover_that_leaves_the_former_server_running(void **state)
{
    struct bank *bank = *state;
    pair_up();
    relay_start(ORDERS);
    server_substitute(ORDERS, 0);
    bank_configure(bank, "",
                   text("%s%s", resource_section("orders", relay_url(ORDERS)),
                        resource_section("billing", billing_url_in_clear())));
    bank_open(bank);
    relay_redirect(ORDERS, server_port(ORDERS));

    victim_kill(&(struct victim){.account = 1, .step = STEP_DECIDED});

    assert_eventually(rows_are_free(1), HEALING_MS);
    assert_moved(1, VICTIM_AMOUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        failover_test(test_what_was_decided_commits_and_the_rest_rolls_back_with_nothing_to_adopt),
        failover_test(test_a_running_application_follows_its_store_to_the_standby),
        cmocka_unit_test_setup_teardown(
            test_recovery_follows_a_switchover_that_leaves_the_former_server_running, bank_set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, pair_down);
}
