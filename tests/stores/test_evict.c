/* An outside failure detector says that a host has gone, long before its heartbeat would. */
#include "tests/stores/stores.h"
#include "tests/support/child.h"
#include "tests/support/victim.h"

#include <stdlib.h>
#include <unistd.h>

enum { AGENT_COUNT = 3, EVICTOR_COUNT = 6 };

static pid_t agents[AGENT_COUNT];
static struct victim victims[STORE_COUNT][2]; /* One has decided, and one has not. */

static int set_up(void **state)
{
    int status = bank_set_up(state);
    assert_int_equal(setenv("NODE", "control", 1), 0);
    branches_create(*state, text("heartbeat = 5m\nhost = ${NODE}\n%s", resources_in_clear()));
    return status;
}

static void kill_agents(void)
{
    for (int i = 0; i < AGENT_COUNT; i++) {
        if (agents[i] != 0)
            child_kill(agents[i]);
        agents[i] = 0;
    }
}

static int tear_down(void **state)
{
    kill_agents();
    return stores_tear_down(state);
}

#define evict_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void freeze_on(const struct bank *bank, enum store store, const char *host)
{
    branch_select(bank, store);
    assert_int_equal(setenv("NODE", host, 1), 0);
    for (int i = 0; i < 2; i++) {
        victims[store][i] = (struct victim){
            .account = 2 * (int)store + i, .step = i == 0 ? STEP_DECIDED : STEP_PREPARED, .persists = true};
        victim_stop(&victims[store][i]);
    }
    assert_int_equal(setenv("NODE", "control", 1), 0);
}

static bool is_settled(enum store store)
{
    return rows_are_free(victims[store][0].account) && rows_are_free(victims[store][1].account);
}

static void assert_settled_and_able_to_go_on(enum store store)
{
    assert_balances(victims[store][0].account, VICTIM_AMOUNT);
    assert_balances(victims[store][1].account, 0);
    for (int i = 0; i < 2; i++) {
        victim_resume(&victims[store][i]);
        assert_true(victims[store][i].acknowledged);
        assert_int_equal(victims[store][i].tried_again, i == 1);
        assert_balances(victims[store][i].account, VICTIM_AMOUNT);
    }
}

static void test_many_may_evict_a_host_at_once_and_a_false_alarm_costs_only_open_transactions(void **state)
{
    struct bank *bank = *state;
    EACH_SHARED_STORE (store) {
        pid_t evictors[EVICTOR_COUNT];
        freeze_on(bank, store, "web1.example.com");
        assert_troth(bank, "evict web web12 web1.example.org", 0, "No process on web12 holds a lease");
        assert_false(rows_are_free(victims[store][1].account));

        for (int i = 0; i < EVICTOR_COUNT; i++)
            evictors[i] = child_start("exec '%s/troth' evict WEB1 >/dev/null", BUILD_DIRECTORY);
        for (int i = 0; i < EVICTOR_COUNT; i++)
            assert_int_equal(child_wait(evictors[i]), 0);

        assert_true(is_settled(store));
        assert_settled_and_able_to_go_on(store);
    }
}

static void test_an_idle_process_that_is_evicted_takes_a_new_lease_by_itself(void **state)
{
    struct bank *bank = *state;
    EACH_SHARED_STORE (store) {
        branch_select(bank, store);
        (void)watcher_start(bank);
        assert_troth(bank, "evict control", 0, "Processes revoked on control: 1");
    }
    EACH_SHARED_STORE (store) {
        branch_select(bank, store);
        assert_eventually(
            bank_try(bank, text("'%s/troth' evict control | grep -q 'on control: 1'", BUILD_DIRECTORY)),
            HEALING_MS);
    }
}

static void test_only_a_failure_evicts_and_only_from_a_shared_store(void **state)
{
    struct bank *bank = *state;
    const char *members = text("%s/members", bank->directory);
    freeze_on(bank, IN_ORDERS, "web1");
    write_file(members, "db1\t10.0.0.1\t\t\nweb1\t10.0.0.2\tweb\trole=web\n");
    assert_troth(bank, "evict", 2, "name the host");
    assert_int_equal(setenv("SERF_EVENT", "member-join", 1), 0);
    assert_troth(bank, text("evict <'%s'", members), 0, "");
    assert_false(is_settled(IN_ORDERS));

    assert_int_equal(setenv("SERF_EVENT", "member-failed", 1), 0);
    assert_troth(bank, text("evict <'%s'", members), 0, "Processes revoked on web1: 2");
    assert_int_equal(unsetenv("SERF_EVENT"), 0);

    assert_settled_and_able_to_go_on(IN_ORDERS);
    branch_select(bank, IN_DIRECTORY);
    assert_troth(bank, "evict web1", 2, "the decisions are in a directory");
}

/* Each agent has a handler for each store. Returns the port on which it gossips. */
static int start_agent(const struct bank *bank, int number, int join_port)
{
    int port;
    int rpc_port;
    int holder = loopback_bind(&port);
    close(loopback_bind(&rpc_port));
    close(holder);
    const char *handlers = "";
    struct shell shell;
    EACH_SHARED_STORE (store)
        handlers = text("%s -event-handler 'member-failed=%s/troth -c %s/%s.ini evict'", handlers,
                        BUILD_DIRECTORY, bank->directory, store_name(store));
    agents[number] = child_start("exec serf agent -node web%d -profile local -bind 127.0.0.1:%d -rpc-addr "
                                 "127.0.0.1:%d %s %s >/dev/null",
                                 number, port, rpc_port,
                                 join_port == 0 ? "" : text("-join 127.0.0.1:%d", join_port), handlers);
    assert_eventually(shell_run(&shell, "[ $(serf members -rpc-addr 127.0.0.1:%d | grep -c alive) = %d ]",
                                rpc_port, number + 1) == 0,
                      HEALING_MS);
    return port;
}

static void test_serf_frees_the_rows_of_a_frozen_host_whose_heartbeat_is_long(void **state)
{
    struct bank *bank = *state;
    EACH_SHARED_STORE (store)
        freeze_on(bank, store, "web0");
    int64_t frozen_ms = test_now_ms();
    int port = start_agent(bank, 0, 0);
    for (int i = 1; i < AGENT_COUNT; i++)
        (void)start_agent(bank, i, port);
    test_sleep_ms(frozen_ms + 7000 - test_now_ms()); /* The usual heartbeat would have run out. */
    EACH_SHARED_STORE (store) {
        branch_select(bank, store);
        assert_troth(bank, "recover", 0, "is running");
        assert_false(rows_are_free(victims[store][1].account));
    }

    frozen_ms = test_now_ms();
    assert_int_equal(kill(agents[0], SIGSTOP), 0);

    EACH_SHARED_STORE (store)
        assert_eventually(is_settled(store), 60000);
    print_message("rows free %d ms after the agent froze\n", (int)(test_now_ms() - frozen_ms));
    kill_agents(); /* A late handler would evict the host again. */
    assert_eventually(!bank_try(bank, text("pgrep -f '%s/.*in[i] evict'", bank->directory)), HEALING_MS);
    EACH_SHARED_STORE (store)
        assert_settled_and_able_to_go_on(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        evict_test(test_many_may_evict_a_host_at_once_and_a_false_alarm_costs_only_open_transactions),
        evict_test(test_an_idle_process_that_is_evicted_takes_a_new_lease_by_itself),
        evict_test(test_only_a_failure_evicts_and_only_from_a_shared_store),
        evict_test(test_serf_frees_the_rows_of_a_frozen_host_whose_heartbeat_is_long),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
