/* simulate.c - the simulator as a command, for long runs and for replaying a failure. */
#include "tests/sim/explore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int replay(char **words, int count)
{
    struct plan plan = {.seed = strtoull(words[0], NULL, 10), .random = count == 1, .traces = true};
    for (int i = 1; i < count; i++, plan.planned_count++) {
        char *colon;
        plan.planned[i - 1].point = (unsigned)strtoul(words[i], &colon, 10);
        plan.planned[i - 1].mishap = (enum mishap)(*colon == ':' ? strtoul(colon + 1, NULL, 10) : 0);
    }
    return simulate(&plan).violation[0] != '\0';
}

static int report(struct exploration exploration)
{
    printf("%" PRIu64 " schedules: %" PRIu64 " commits, %" PRIu64 " rollbacks, %" PRIu64 " in doubt, %" PRIu64
           " branches recovered, %" PRIu64 " late prepares, %" PRIu64 " false OKs, %" PRIu64
           " rollbacks that came back\n",
           exploration.schedule_count, sightings.committed, sightings.rolled_back, sightings.in_doubt,
           sightings.recovered, sightings.late_prepares, sightings.false_oks, sightings.returned_rollbacks);
    return !exploration.kept_promises;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "points") == 0)
        return report(explore_single_points());
    if (argc == 2 && strcmp(argv[1], "pairs") == 0)
        return report(explore_pairs_of_crashes());
    if (argc == 4 && strcmp(argv[1], "random") == 0)
        return report(explore_random(strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10)));
    if (argc >= 3 && argc <= 3 + MOST_PLANNED && strcmp(argv[1], "replay") == 0)
        return replay(argv + 2, argc - 2);
    fprintf(stderr,
            "usage: simulate points | pairs | random FIRST-SEED COUNT | replay SEED [POINT:MISHAP]...\n");
    return 2;
}
