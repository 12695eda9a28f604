/* What many idle processes cost during an outage, and what many crashes leave. A number sets how many crash.
 */
#include "tests/stores/stores.h"
#include "tests/support/child.h"
#include "tests/support/victim.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { IDLE_COUNT = 100, WATCHED_MS = 3000, TRANSFERS_BEFORE_CRASH = 8 };

enum { CRASHES_AT_ONCE = 8, OWNERS_KEPT_FOR_RESTART = 128 };

static int crash_count = 176;

static int64_t cpu_us_of(const pid_t *pids)
{
    int64_t total_us = 0;
    for (int i = 0; i < IDLE_COUNT; i++) {
        clockid_t clock;
        struct timespec used;
        assert_int_equal(clock_getcpuclockid(pids[i], &clock), 0);
        assert_int_equal(clock_gettime(clock, &used), 0);
        total_us += used.tv_sec * 1000000 + used.tv_nsec / 1000;
    }
    return total_us;
}

static long long others_since(long long microseconds)
{
    return server_number(ORDERS,
                         text("SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE '%%troth:%%'"
                              " AND extract(epoch FROM state_change) * 1e6 > %lld",
                              microseconds));
}

static void test_idle_processes_leave_the_healthy_server_alone_during_an_outage(void **state)
{
    struct bank *bank = *state;
    atomic_int *open_count = shared_memory(sizeof *open_count);
    pid_t pids[IDLE_COUNT];
    int port;
    int refuser = loopback_bind(&port);
    bank_configure(bank, "",
                   text("%s%s", resource_section("orders", text("%s?sslmode=disable", server_url(ORDERS))),
                        resource_section("billing", server_url_at(BILLING, port, "billing"))));
    for (int i = 0; i < IDLE_COUNT; i++) {
        if ((pids[i] = child_fork()) == 0) {
            assert_ok(troth_open(NULL, &bank->tm, &bank->err));
            ++*open_count;
            pause();
        }
        assert_eventually(*open_count >= i - 2, HEALING_MS);
    }
    assert_eventually(*open_count == IDLE_COUNT, HEALING_MS);
    long long since_us = server_number(ORDERS, "SELECT (extract(epoch FROM now()) * 1e6)::bigint");
    int64_t before_us = cpu_us_of(pids);

    test_sleep_ms(WATCHED_MS);

    int64_t percent = (cpu_us_of(pids) - before_us) / 10 / WATCHED_MS;
    long long used_count = others_since(since_us);
    long long held_count = others_since(0);
    for (int i = 0; i < IDLE_COUNT; i++)
        child_kill(pids[i]);
    close(refuser);
    print_message("%d%% of a core; %lld connections, %lld of them used\n", (int)percent, held_count,
                  used_count);
    assert_int_equal(held_count, IDLE_COUNT);
    assert_in_range(used_count, 0, IDLE_COUNT / 10);
    assert_in_range(percent, 0, 30); /* The promise is 10, without sanitizers or other tests. */
}

static pid_t transfer_and_crash(struct bank *bank)
{
    pid_t pid = child_fork();
    if (pid != 0)
        return pid;
    bank_open(bank);
    for (int i = 0; i < TRANSFERS_BEFORE_CRASH; i++) {
        begin_transfer(bank, 1, HEALING_MS);
        assert_commit(bank, TROTH_OK);
    }
    return raise(SIGKILL);
}

static int opening_ms(struct bank *bank)
{
    int64_t started_ms = test_now_ms();
    bank_open(bank);
    int64_t taken_ms = test_now_ms() - started_ms;
    bank_close(bank);
    return (int)taken_ms;
}

/* The others are made to look newer, so that only the commit of its branch can keep this owner's decision. */
static void assert_a_settled_death_is_kept_and_can_be_looked_up(struct bank *bank)
{
    struct victim victim = {.account = 2, .step = STEP_DECIDED};
    troth_outcome outcome;
    bank_configure(bank, "", resources_in_clear());
    victim_kill(&victim);
    assert_int_equal(prepared_count(), 1);
    server_run(ORDERS,
               text("INSERT INTO troth_entries SELECT DISTINCT ascii('K'), owner, 1::bigint << 40, ''::bytea"
                    " FROM troth_entries WHERE kind = ascii('D') AND owner <> x'%.16s'::bigint",
                    victim.id));
    assert_recovers(bank, 2, VICTIM_AMOUNT);
    assert_int_equal(server_number(ORDERS, text("SELECT count(*) FROM troth_entries WHERE kind = ascii('D')"
                                                " AND owner = x'%.16s'::bigint",
                                                victim.id)),
                     billing_is_mariadb());
    bank_open(bank);
    assert_ok(troth_lookup(bank->tm, victim.id, &outcome, &bank->err));
    assert_int_equal(outcome, TROTH_OUTCOME_COMMITTED);
}

/* Gives the new total of crashes. */
static int crash_and_recover(struct bank *bank, int crashed, int count)
{
    for (int total = crashed + count; crashed < total; crashed += CRASHES_AT_ONCE) {
        pid_t pids[CRASHES_AT_ONCE];
        for (int i = 0; i < CRASHES_AT_ONCE; i++)
            pids[i] = transfer_and_crash(bank);
        for (int i = 0; i < CRASHES_AT_ONCE; i++)
            child_await_signal(pids[i], SIGKILL);
    }
    assert_recovers(bank, 1, 10 * TRANSFERS_BEFORE_CRASH * crashed);
    return crashed;
}

static long long owners_kept_for_restart(void)
{
    return server_number(ORDERS,
                         "SELECT count(DISTINCT owner) FROM troth_entries WHERE kind = ascii('D')"
                         " AND owner NOT IN (SELECT owner FROM troth_entries WHERE kind = ascii('R'))");
}

static void test_crashes_leave_a_bounded_number_of_rows(void **state)
{
    struct bank *bank = *state;
    long long kept_count = billing_is_mariadb() ? OWNERS_KEPT_FOR_RESTART : 0;
    store_use(bank, IN_ORDERS); /* So that billing's branches are prepared, and may await its restart. */
    int first_ms = opening_ms(bank);

    int crashed = crash_and_recover(bank, 0, crash_count - CRASHES_AT_ONCE);
    /* A slow process forgets more of its decisions before it dies, so more must die to reach the bound. */
    while (owners_kept_for_restart() < kept_count && crashed < 8 * OWNERS_KEPT_FOR_RESTART)
        crashed = crash_and_recover(bank, crashed, 2 * CRASHES_AT_ONCE);
    crashed = crash_and_recover(bank, crashed, CRASHES_AT_ONCE);

    int last_ms = opening_ms(bank);
    long long row_count = server_number(ORDERS, "SELECT count(*) FROM troth_entries");
    print_message("%d crashes: %lld rows; opening took %d ms, and now %d\n", crashed, row_count, first_ms,
                  last_ms);
    assert_in_range(row_count, 0, 1100);
    assert_int_equal(owners_kept_for_restart(), kept_count);
    assert_in_range(last_ms, 0, first_ms + SLACK_MS);
    assert_a_settled_death_is_kept_and_can_be_looked_up(bank);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_idle_processes_leave_the_healthy_server_alone_during_an_outage),
        stores_test(test_crashes_leave_a_bounded_number_of_rows),
    };
    if (argc > 1)
        crash_count = (int)strtol(argv[1], NULL, 10) / CRASHES_AT_ONCE * CRASHES_AT_ONCE;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
