/*
 * The real deadlock detector, against random transactions in several processes on servers with row locks.
 * With "replay SEED" it traces one schedule.
 */
#include "tests/sim/lock_servers.h"
#include "tests/support/testing.h"
#include "tm/txn/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __SANITIZE_ADDRESS__
enum { SCHEDULES = 200 };
#else
enum { SCHEDULES = 2000 };
#endif
enum { RESOURCE_COUNT = 4, MOST_APPLICATIONS = 3, MOST_THREADS = 3, MOST_STRANGERS = 2, MOST_STEPS = 3 };
enum { RUNS_EACH = 3, LONG_HOLD_MS = 900, TIMEOUT_MS = 120000 };

/* The fourth resource shares its server with the second. */
static const unsigned server_of[RESOURCE_COUNT] = {0, 1, 2, 1};
static troth_config config = {.name = "sim", .timeout_ms = TIMEOUT_MS, .server_timeout_ms = TIMEOUT_MS};
static bool all_show_waits;

struct step {
    unsigned resource;
    unsigned row;
};

struct teller {
    troth_tm *tm;
    struct os_thread thread;
    struct client client;
    struct step steps[MOST_STEPS];
    unsigned step_count;
    bool defers_last;
    bool blocks_itself;
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name. */
const struct rm_driver *__wrap_loader_driver(const char *url, struct fault *fault);
const struct rm_driver *__wrap_loader_driver(const char *url, struct fault *fault)
{
    (void)url, (void)fault;
    return &lock_driver;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void think(void)
{
    os_sleep_ms(sim_below(sim_below(16) == 0 ? LONG_HOLD_MS : 30));
}

static bool would_block_itself(const struct teller *teller, struct step next)
{
    for (const struct step *step = teller->steps; step < teller->steps + teller->step_count; step++) {
        if (server_of[step->resource] == server_of[next.resource] && step->resource != next.resource &&
            step->row == next.row)
            return true;
    }
    return false;
}

/* One that waits for itself is left to its timeout where waits are hidden, and otherwise fails many times. */
static void plan_steps(struct teller *teller)
{
    unsigned count = 2 + sim_below(MOST_STEPS - 1);
    teller->blocks_itself = false;
    for (teller->step_count = 0; teller->step_count < count;) {
        struct step next = {sim_below((unsigned)config.resource_count), sim_below(ROW_COUNT)};
        bool blocks = would_block_itself(teller, next);
        if (blocks && (!all_show_waits || sim_below(8) != 0))
            continue;
        teller->blocks_itself |= blocks;
        teller->steps[teller->step_count++] = next;
    }
    teller->defers_last = teller->steps[0].resource != teller->steps[count - 1].resource && sim_below(4) == 0;
}

static bool take_steps(troth_session *session, void *context)
{
    struct teller *teller = context;
    for (unsigned i = 0; i < teller->step_count; i++) {
        struct step step = teller->steps[i];
        void *handle = rm_borrow_handle(session, config.resources[step.resource].name, &lock_driver);
        if (teller->defers_last && i == teller->step_count - 1)
            lock_take_at_prepare(handle, &teller->client, step.row);
        else if (!lock_take(handle, &teller->client, step.row))
            return false;
        think();
    }
    return true;
}

static void *run_teller(void *argument)
{
    struct teller *teller = argument;
    troth_session *session;
    troth_error err;
    if (troth_session_open(teller->tm, &session, &err) != TROTH_OK)
        abort();
    teller->client = (struct client){.txn = &session->txn, .victim_sequence = UINT64_MAX};
    for (unsigned i = 0; i < RUNS_EACH; i++) {
        plan_steps(teller);
        if (troth_run(session, NULL, take_steps, teller, &err) != TROTH_OK && !teller->blocks_itself)
            sim_violate("troth_run() gave up: %s", err.message);
    }
    return NULL;
}

static void *run_application(void *unused)
{
    struct teller tellers[MOST_THREADS];
    unsigned count = 1 + sim_below(MOST_THREADS);
    troth_tm *tm;
    if (troth_open_config(&config, &tm, NULL) != TROTH_OK)
        abort();
    for (unsigned i = 0; i < count; i++) {
        tellers[i] = (struct teller){.tm = tm};
        (void)os_thread_start(&tellers[i].thread, run_teller, &tellers[i]);
    }
    for (unsigned i = 0; i < count; i++)
        os_thread_join(&tellers[i].thread);
    troth_close(tm);
    return unused;
}

/* Another application's session, which sometimes leaves its transaction prepared for a while. */
static void *run_stranger(void *unused)
{
    struct client client = {0};
    struct lock_session *session = lock_connect(sim_below(2));
    for (unsigned i = 0; i < 2 * RUNS_EACH; i++) {
        think();
        bool holds = lock_take(session, &client, sim_below(ROW_COUNT));
        think();
        if (holds && lock_take(session, &client, sim_below(ROW_COUNT)) && sim_below(4) == 0) {
            lock_prepare(session);
            os_sleep_ms(sim_below(LONG_HOLD_MS));
        }
        lock_release_all(session);
    }
    return unused;
}

static void configure(void)
{
    static char urls[RESOURCE_COUNT][2];
    static char directory[] = "/decisions";
    for (unsigned i = 0; i < RESOURCE_COUNT; i++) {
        line_format(config.resources[i].name, sizeof config.resources[i].name, "r%u", i);
        urls[i][0] = (char)('0' + server_of[i]);
        config.resources[i].url = urls[i];
    }
    config.decisions = directory;
    config.resource_count = 2 + sim_below(RESOURCE_COUNT - 1);
    all_show_waits = sim_below(3) != 0;
    lock_servers_reset(all_show_waits ? 0 : 2 * (1 + sim_below(3))); /* The first never hides them. */
}

static bool keeps_promises(uint64_t seed, bool traces)
{
    int processes[MOST_APPLICATIONS + MOST_STRANGERS];
    chance_reset(&(struct plan){.seed = seed, .traces = traces});
    fibers_reset();
    disk_reset();
    registry_reset();
    servers_reset();
    configure();
    unsigned application_count = 1 + sim_below(MOST_APPLICATIONS);
    unsigned count = application_count + sim_below(MOST_STRANGERS + 1);
    for (unsigned i = 0; i < count; i++)
        processes[i] = process_start(i < application_count ? run_application : run_stranger, NULL);
    for (unsigned i = 0; i < count; i++)
        process_wait(processes[i]);
    process_kill_all();
    if (sim_violation()[0] != '\0')
        printf("broken promise: %s\nreplay it with: tests/sim/test_deadlocks replay %" PRIu64 "\n",
               sim_violation(), seed);
    return sim_violation()[0] == '\0';
}

static void test_each_cycle_soon_has_one_victim_and_every_run_ends(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SCHEDULES; seed++)
        assert_true(keeps_promises(seed, false));

    assert_true(cycle_counts.all > SCHEDULES);
    assert_true(cycle_counts.through_strangers > 0);
    assert_true(cycle_counts.through_prepared > 0);
    assert_true(cycle_counts.on_one_server > 0);
    assert_true(cycle_counts.with_hidden_waits > 0);
    assert_true(cycle_counts.long_waits > 0);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "replay") == 0)
        return !keeps_promises(strtoull(argv[2], NULL, 10), true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_cycle_soon_has_one_victim_and_every_run_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
