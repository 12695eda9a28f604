/* explore.h - runs many schedules. Each function stops at the first broken promise, and prints how to replay
 * it. */
#ifndef TROTH_TESTS_SIM_EXPLORE_H
#define TROTH_TESTS_SIM_EXPLORE_H

#include "tests/sim/sim.h"

struct exploration {
    uint64_t schedule_count;
    bool kept_promises;
};

struct exploration explore_single_points(void);
struct exploration explore_pairs_of_crashes(void);
struct exploration explore_random(uint64_t first_seed, uint64_t count);

#endif
