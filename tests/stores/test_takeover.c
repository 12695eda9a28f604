/* A coordinator is killed, frozen or cut off, and `troth watch` frees its rows. All stores run side by side.
 */
#include "tests/stores/far_host.h"
#include "tests/stores/stores.h"
#include "tests/support/child.h"
#include "tests/support/victim.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

enum {
    KILLED_LIMIT_MS = 2000,
    VANISHED_LIMIT_MS = 10000,
    LEAST_SILENCE_MS = 3000, /* A pause that is shorter must not cost a process its claim. */
    TRIALS = 4,              /* A busy machine may miss a limit. More would run out of accounts. */
    PAIR = 2,
};

/* For each store, a victim that has decided and one that has not, with when they were last heard of. */
struct scene {
    struct victim victims[STORE_COUNT][PAIR];
    int64_t silent_since_ms[STORE_COUNT];
    int free_after_ms[STORE_COUNT];
    int next_account;
};

static struct scene *scene; /* The far host shares it. */

static int set_up(void **state)
{
    int status = bank_set_up(state);
    *scene = (struct scene){.next_account = 1};
    branches_create(*state, NULL);
    return status;
}

#define takeover_test(function) cmocka_unit_test_setup_teardown(function, set_up, stores_tear_down)

static void start_watchers(const struct bank *bank, pid_t started[STORE_COUNT])
{
    EACH_STORE (store) {
        branch_select(bank, store);
        started[store] = watcher_start(bank);
    }
}

static void stop_victims(const struct bank *bank, enum store store)
{
    branch_select(bank, store);
    for (int i = 0; i < PAIR; i++) {
        struct victim *victim = &scene->victims[store][i];
        *victim = (struct victim){.account = scene->next_account++,
                                  .step = i == 0 ? STEP_DECIDED : STEP_PREPARED,
                                  .persists = true};
        victim_stop(victim);
    }
    scene->silent_since_ms[store] = test_now_ms();
}

static void kill_victims(enum store store)
{
    for (int i = 0; i < PAIR; i++)
        victim_kill_stopped(&scene->victims[store][i]);
}

/* Times each store from `first` on, checks the accounts, and returns the longest time. */
static int await_free_rows(enum store first, const char *situation)
{
    int longest_ms = 0;
    memset(scene->free_after_ms, 0, sizeof scene->free_after_ms);
    for (unsigned left = STORE_COUNT - first; left > 0; test_sleep_ms(20)) {
        for (enum store store = first; store < STORE_COUNT; store++) {
            const struct victim *pair = scene->victims[store];
            bool freed = scene->free_after_ms[store] == 0 && rows_are_free(pair[0].account) &&
                         rows_are_free(pair[1].account);
            int elapsed_ms = (int)(test_now_ms() - scene->silent_since_ms[store]) + 1;
            if (scene->free_after_ms[store] == 0 && elapsed_ms > 3 * VANISHED_LIMIT_MS)
                fail_msg("%s, %s: the rows are still locked", situation, store_name(store));
            if (!freed)
                continue;
            scene->free_after_ms[store] = elapsed_ms;
            longest_ms = elapsed_ms > longest_ms ? elapsed_ms : longest_ms;
            left--;
        }
    }
    for (enum store store = first; store < STORE_COUNT; store++) {
        print_message("%s, %s: rows free after %d ms\n", situation, store_name(store),
                      scene->free_after_ms[store]);
        assert_balances(scene->victims[store][0].account, VICTIM_AMOUNT);
        assert_balances(scene->victims[store][1].account, 0);
    }
    return longest_ms;
}

/* Each store must meet the limit once. */
static void assert_kills_are_settled_in_time(const struct bank *bank, const char *situation)
{
    unsigned timely = 0;
    for (int trial = 0; trial < TRIALS && timely != (1U << STORE_COUNT) - 1; trial++) {
        EACH_STORE (store)
            stop_victims(bank, store);
        EACH_STORE (store) {
            scene->silent_since_ms[store] = test_now_ms();
            for (int i = 0; i < PAIR; i++) /* Waiting for each to end would count against the first store. */
                child_signal(scene->victims[store][i].pid, SIGKILL);
        }
        (void)await_free_rows(IN_DIRECTORY, situation);
        EACH_STORE (store) {
            kill_victims(store);
            timely |= scene->free_after_ms[store] <= KILLED_LIMIT_MS ? 1U << store : 0;
        }
    }
    if (timely != (1U << STORE_COUNT) - 1)
        fail_msg("%s: a store was never within %d ms", situation, KILLED_LIMIT_MS);
}

static void assert_ends_cleanly_when_asked(pid_t watcher)
{
    siginfo_t end;
    assert_int_equal(kill(watcher, SIGTERM), 0);
    assert_int_equal(waitid(P_PID, (id_t)watcher, &end, WEXITED | WNOWAIT), 0);
    assert_int_equal(end.si_code, CLD_EXITED);
    assert_int_equal(end.si_status, 0);
}

static void test_rows_are_free_within_2_s_of_a_kill_however_many_watch(void **state)
{
    pid_t watchers[3][STORE_COUNT];
    start_watchers(*state, watchers[0]);
    assert_kills_are_settled_in_time(*state, "one watcher");

    start_watchers(*state, watchers[1]);
    start_watchers(*state, watchers[2]);
    assert_kills_are_settled_in_time(*state, "three watchers");

    /* They still count as present, so most of the dead fall to them. */
    EACH_STORE (store) {
        assert_int_equal(kill(watchers[0][store], SIGSTOP), 0);
        assert_int_equal(kill(watchers[1][store], SIGSTOP), 0);
    }
    assert_kills_are_settled_in_time(*state, "two of three stopped");
    EACH_STORE (store)
        assert_ends_cleanly_when_asked(watchers[2][store]);
}

static void test_a_coordinator_that_wakes_after_its_lease_cannot_commit_what_was_rolled_back(void **state)
{
    pid_t watchers[STORE_COUNT];
    start_watchers(*state, watchers);
    EACH_STORE (store)
        stop_victims(*state, store);

    (void)await_free_rows(IN_ORDERS, "paused");

    /* With a directory, a process keeps its claim for as long as it lives. */
    assert_false(rows_are_free(scene->victims[IN_DIRECTORY][1].account));
    EACH_STORE (store) {
        assert_true(store == IN_DIRECTORY || scene->free_after_ms[store] >= LEAST_SILENCE_MS);
        for (int i = 0; i < PAIR; i++) {
            struct victim *victim = &scene->victims[store][i];
            victim_resume(victim);
            assert_true(victim->acknowledged);
            assert_int_equal(victim->tried_again, store != IN_DIRECTORY && victim->step == STEP_PREPARED);
            assert_balances(victim->account, VICTIM_AMOUNT);
        }
        branch_select(*state, store);
        assert_troth(*state, "recover", 0, "");
    }
    assert_int_equal(prepared_count(), 0);
}

static const char *far_section(enum server server)
{
    return text("[resource %s]\nurl = %s://troth:%s@" GATEWAY_ADDRESS ":%d/%s%s\n", server_name(server),
                server == ORDERS ? "postgresql" : "mysql", sandbox_password(), GATEWAY_PORT + server,
                server_name(server), server == BILLING ? "?ssl-mode=disabled" : "");
}

static void prepare_and_vanish(struct bank *bank)
{
    EACH_SHARED_STORE (store)
        stop_victims(bank, store);
    far_host_unplug();
    EACH_SHARED_STORE (store)
        kill_victims(store);
}

static void test_rows_are_free_within_10_s_of_a_host_vanishing(void **state)
{
    struct bank *bank = *state;
    pid_t watchers[STORE_COUNT];
    start_watchers(bank, watchers);
    EACH_SHARED_STORE (store)
        branch_configure(bank, store,
                         store == IN_ETCD ? etcd_url_at(bank, GATEWAY_ADDRESS, GATEWAY_PORT + SPARE_RELAY)
                                          : store_decisions(bank, store),
                         text("%s%s", far_section(ORDERS), far_section(BILLING)));

    far_host_run(bank, prepare_and_vanish);

    assert_in_range(await_free_rows(IN_ORDERS, "vanished"), 0, VANISHED_LIMIT_MS + SLACK_MS);
    EACH_SHARED_STORE (store)
        assert_true(scene->free_after_ms[store] >= LEAST_SILENCE_MS); /* Or the servers heard of the kill. */
    assert_int_equal(prepared_count(), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        takeover_test(test_rows_are_free_within_2_s_of_a_kill_however_many_watch),
        takeover_test(test_a_coordinator_that_wakes_after_its_lease_cannot_commit_what_was_rolled_back),
        takeover_test(test_rows_are_free_within_10_s_of_a_host_vanishing),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    scene = shared_memory(sizeof *scene);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
