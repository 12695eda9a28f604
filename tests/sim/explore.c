#include "tests/sim/explore.h"

#include <inttypes.h>
#include <stdio.h>

enum { SEEDS_FOR_EACH_POINT = 8, CRASH_KINDS = MISHAP_LOSE_CONNECTIONS };

const char *const setting_names[SETTING_COUNT] = {"directory", "etcd", "table", "etcd-joined",
                                                  "table-joined"};

/* Returns the number of crash points that the run passed. */
static unsigned try_plan(struct exploration *exploration, const struct plan *plan)
{
    if (!exploration->kept_promises)
        return 0;
    struct result result = simulate(plan);
    exploration->schedule_count++;
    if (result.violation[0] == '\0')
        return result.point_count;
    exploration->kept_promises = false;
    printf("broken promise: %s\nreplay it with: tests/sim/simulate %s replay %" PRIu64, result.violation,
           setting_names[plan->setting], plan->seed);
    for (unsigned i = 0; i < plan->planned_count; i++)
        printf(" %u:%d", plan->planned[i].point, (int)plan->planned[i].mishap);
    printf("\n");
    return 0;
}

struct exploration explore_single_points(enum setting setting)
{
    struct exploration exploration = {.kept_promises = true};
    unsigned point_count = try_plan(&exploration, &(struct plan){.setting = setting});
    for (unsigned point = 0; point < point_count; point++) {
        for (unsigned i = 0; i < MISHAP_COUNT * SEEDS_FOR_EACH_POINT; i++) {
            struct plan plan = {exploration.schedule_count,
                                false,
                                1,
                                {{point, (enum mishap)(i % MISHAP_COUNT)}},
                                false,
                                setting};
            if (mishap_fits(plan.planned[0].mishap, setting))
                try_plan(&exploration, &plan);
        }
    }
    return exploration;
}

/* The second point ranges over what follows the first crash, which includes the recovery from it. */
static void explore_after(struct exploration *exploration, struct plan plan)
{
    unsigned point_count = try_plan(exploration, &plan);
    plan.planned_count = 2;
    for (unsigned point = plan.planned[0].point + 1; point < point_count; point++) {
        for (unsigned kind = 0; kind < CRASH_KINDS; kind++) {
            plan.planned[1].point = point;
            plan.planned[1].mishap = (enum mishap)kind;
            try_plan(exploration, &plan);
        }
    }
}

struct exploration explore_pairs_of_crashes(enum setting setting)
{
    struct exploration exploration = {.kept_promises = true};
    unsigned point_count = try_plan(&exploration, &(struct plan){.setting = setting});
    for (unsigned i = 0; i < point_count * CRASH_KINDS; i++)
        explore_after(
            &exploration,
            (struct plan){i, false, 1, {{i / CRASH_KINDS, (enum mishap)(i % CRASH_KINDS)}}, false, setting});
    return exploration;
}

struct exploration explore_random(enum setting setting, uint64_t first_seed, uint64_t count)
{
    struct exploration exploration = {.kept_promises = true};
    for (uint64_t i = 0; i < count && exploration.kept_promises; i++)
        try_plan(&exploration, &(struct plan){.seed = first_seed + i, .random = true, .setting = setting});
    return exploration;
}
