/* Every crash point, every pair of them, and random schedules. */
#include "tests/sim/explore.h"
#include "tests/support/testing.h"

#include <string.h>

/* A sanitized run is ten times as slow, and is there to check memory rather than the protocol. The count is
 * for each setting. */
#ifdef __SANITIZE_ADDRESS__
enum { RANDOM_SCHEDULES = 4000 };
#else
enum { RANDOM_SCHEDULES = 40000 };
#endif

static void test_any_single_mishap_keeps_every_promise(void **state)
{
    (void)state;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        struct exploration exploration = explore_single_points(setting);
        assert_true(exploration.kept_promises);
        assert_true(exploration.schedule_count > 5000);
    }
}

__attribute__((unused)) static void test_any_two_crashes_keep_every_promise(void **state)
{
    (void)state;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        struct exploration exploration = explore_pairs_of_crashes(setting);
        assert_true(exploration.kept_promises);
        assert_true(exploration.schedule_count > 15000);
    }
}

static void test_random_schedules_keep_every_promise_and_reach_the_rare_cases(void **state)
{
    (void)state;
    sightings = (struct sightings){0};
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        assert_true(explore_random(setting, 1, RANDOM_SCHEDULES).kept_promises);

    uint64_t counts[sizeof sightings / sizeof(uint64_t)];
    memcpy(counts, &sightings, sizeof counts);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        if (counts[i] == 0)
            fail_msg("member %zu of struct sightings never happened", i);
    }
}

static void test_a_schedule_replays_from_its_seed(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 500; seed++) {
        struct plan plan = {.seed = seed, .random = true, .setting = (enum setting)(seed % SETTING_COUNT)};
        unsigned point_count = simulate(&plan).point_count;
        uint64_t next_choice = sim_random();
        simulate(&(struct plan){
            .seed = seed + 1000, .random = true, .setting = (enum setting)(seed / 2 % SETTING_COUNT)});

        assert_int_equal(simulate(&plan).point_count, point_count);
        assert_int_equal(sim_random(), next_choice);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_schedule_replays_from_its_seed),
        cmocka_unit_test(test_any_single_mishap_keeps_every_promise),
#ifndef __SANITIZE_ADDRESS__
        cmocka_unit_test(test_any_two_crashes_keep_every_promise),
#endif
        cmocka_unit_test(test_random_schedules_keep_every_promise_and_reach_the_rare_cases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
