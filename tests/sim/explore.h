/* explore.h - runs many schedules. Each function stops at the first broken promise, and prints how to replay
 * it. */
#ifndef TROTH_TESTS_SIM_EXPLORE_H
#define TROTH_TESTS_SIM_EXPLORE_H

#include "tests/sim/sim.h"

extern const char *const setting_names[SETTING_COUNT];

struct exploration {
    uint64_t schedule_count;
    bool kept_promises;
};

struct exploration explore_single_points(enum setting setting);
struct exploration explore_pairs_of_crashes(enum setting setting);
struct exploration explore_random(enum setting setting, uint64_t first_seed, uint64_t count);

#endif
