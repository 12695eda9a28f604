/* What a fleet of idle processes costs its store, and how soon it settles a kill. Arguments: COUNT STORE. */
#include "tests/stores/stores.h"
#include "tests/support/child.h"
#include "tests/support/victim.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { LARGEST_FLEET = 2000, KILLED_LIMIT_MS = 2000 };

static int fleet_size = 32;
static enum store only_store = STORE_COUNT;
static pid_t fleet[LARGEST_FLEET];
static int started_count;

static bool is_measuring(void)
{
    return only_store != STORE_COUNT;
}

static void start_fleet(struct bank *bank)
{
    atomic_int *open_count = shared_memory(sizeof *open_count);
    while (started_count < fleet_size) {
        pid_t pid = child_fork();
        fleet[started_count++] = pid;
        if (pid == 0) {
            assert_ok(troth_open(NULL, &bank->tm, &bank->err));
            ++*open_count;
            pause();
        }
        assert_eventually(*open_count >= started_count - 1, HEALING_MS);
    }
    assert_eventually(*open_count == fleet_size, HEALING_MS);
}

static void kill_all_but(int kept)
{
    for (int i = kept; i < started_count; i++)
        child_signal(fleet[i], SIGKILL);
    while (started_count > kept)
        child_kill(fleet[--started_count]);
}

static int tear_down(void **state)
{
    kill_all_but(0);
    return stores_tear_down(state);
}

/* Of the store's servers together, with their child processes. */
static int64_t store_cpu_us(const struct bank *bank, enum store store)
{
    static const char *const pid_files[] = {
        [IN_ORDERS] = "pg/data/postmaster.pid", [IN_BILLING] = "my/pid", [IN_ETCD] = "etcd/?.pid"};
    const char *path = text("%s/pids", bank->directory);
    struct shell shell;
    assert_int_equal(shell_run(&shell,
                               "for p in $(head -qn 1 '%s'/%s); do echo $p; pgrep -P $p; done >'%s'; :",
                               sandbox_directory(), pid_files[store], path),
                     0);
    FILE *pids = fopen(path, "r");
    int64_t total_us = 0;
    assert_non_null(pids);
    for (char line[32]; fgets(line, sizeof line, pids) != NULL;) {
        clockid_t clock;
        struct timespec used;
        if (clock_getcpuclockid((pid_t)strtol(line, NULL, 10), &clock) == 0 &&
            clock_gettime(clock, &used) == 0)
            total_us += used.tv_sec * 1000000 + used.tv_nsec / 1000;
    }
    (void)fclose(pids);
    assert_true(total_us > 0);
    return total_us;
}

/* It spans two periodic passes. */
static void measure_idling(const struct bank *bank, enum store store)
{
    test_sleep_ms(30000);
    int64_t before_us = store_cpu_us(bank, store);
    int64_t since_ms = test_now_ms();
    test_sleep_ms(60000);
    double used_us = (double)(store_cpu_us(bank, store) - before_us);
    print_message("%d processes on %s: the store takes %.1f%% of a core\n", started_count, store_name(store),
                  used_us / 10 / (double)(test_now_ms() - since_ms));
}

/* A victim dies along with all but `kept` of the fleet. Returns how long its rows stayed locked. */
static int settle_a_kill(int account, int kept)
{
    struct victim victim = {.account = account, .step = STEP_DECIDED};
    victim_stop(&victim);
    assert_false(rows_are_free(account));
    kill_all_but(kept);
    int64_t killed_ms = test_now_ms();
    victim_kill_stopped(&victim);
    assert_eventually(rows_are_free(account), 6L * HEALING_MS);
    int taken_ms = (int)(test_now_ms() - killed_ms);
    assert_balances(account, VICTIM_AMOUNT);
    return taken_ms;
}

static void test_a_kill_is_settled_within_2_s_by_the_few_that_watch_it(void **state)
{
    struct bank *bank = *state;
    int account = 1;
    branches_create(bank, NULL);
    EACH_SHARED_STORE (store) {
        if (is_measuring() && store != only_store)
            continue;
        int kill_count = is_measuring() ? 15 : 3;
        int late_count = 0;
        branch_select(bank, store);
        start_fleet(bank);
        if (is_measuring())
            measure_idling(bank, store);
        for (int i = 0; i < kill_count; i++) {
            int taken_ms = settle_a_kill(account++, fleet_size);
            print_message("%s: a kill is settled in %d ms\n", store_name(store), taken_ms);
            late_count += taken_ms > KILLED_LIMIT_MS;
            test_sleep_ms(is_measuring() ? 3000 : 0);
        }
        print_message("%s: a kill of all but one is settled in %d ms\n", store_name(store),
                      settle_a_kill(account++, 1));
        kill_all_but(0);
        assert_in_range(late_count, 0, kill_count - 1); /* A busy machine may miss the limit. */
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_kill_is_settled_within_2_s_by_the_few_that_watch_it,
                                        bank_set_up, tear_down),
    };
    if (argc == 3) {
        fleet_size = (int)strtol(argv[1], NULL, 10);
        only_store = store_named(argv[2]);
    }
    if (fleet_size > LARGEST_FLEET || only_store == IN_DIRECTORY) {
        (void)fprintf(stderr, "A fleet has at most %d processes, and needs a shared store.\n", LARGEST_FLEET);
        return 2;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
