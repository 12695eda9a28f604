/* simulate.c - the simulator as a command, for long runs and for replaying a failure. */
#include "tests/sim/explore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int replay(enum setting setting, char **words, int count)
{
    struct plan plan = {
        .seed = strtoull(words[0], NULL, 10), .random = count == 1, .traces = true, .setting = setting};
    for (int i = 1; i < count; i++, plan.planned_count++) {
        char *colon;
        plan.planned[i - 1].point = (unsigned)strtoul(words[i], &colon, 10);
        plan.planned[i - 1].mishap = (enum mishap)(*colon == ':' ? strtoul(colon + 1, NULL, 10) : 0);
    }
    return simulate(&plan).violation[0] != '\0';
}

static int report(enum setting setting, struct exploration exploration)
{
    printf("%s: %" PRIu64 " schedules: %" PRIu64 " commits, %" PRIu64 " rollbacks, %" PRIu64
           " in doubt, %" PRIu64 " branches recovered, %" PRIu64 " late prepares, %" PRIu64
           " false OKs, %" PRIu64 " rollbacks that came back, %" PRIu64
           " writes refused for a lost lease, %" PRIu64 " subordinates committed\n",
           setting_names[setting], exploration.schedule_count, sightings.committed, sightings.rolled_back,
           sightings.in_doubt, sightings.recovered, sightings.late_prepares, sightings.false_oks,
           sightings.returned_rollbacks, sightings.refused_leases + sightings.refused_drafts,
           sightings.subordinate_commits);
    return !exploration.kept_promises;
}

static int usage(void)
{
    fprintf(stderr,
            "usage: simulate [SETTING] points | pairs | random FIRST-SEED COUNT\n"
            "       simulate SETTING replay SEED [POINT:MISHAP]...\n"
            "SETTING is directory, etcd, table, etcd-joined or table-joined; the default is each in turn\n");
    return 2;
}

static int explore(enum setting setting, char **words, int count)
{
    sightings = (struct sightings){0};
    if (count == 1 && strcmp(words[0], "points") == 0)
        return report(setting, explore_single_points(setting));
    if (count == 1 && strcmp(words[0], "pairs") == 0)
        return report(setting, explore_pairs_of_crashes(setting));
    if (count == 3 && strcmp(words[0], "random") == 0)
        return report(setting,
                      explore_random(setting, strtoull(words[1], NULL, 10), strtoull(words[2], NULL, 10)));
    return usage();
}

int main(int argc, char **argv)
{
    for (enum setting setting = 0; argc > 1 && setting < SETTING_COUNT; setting++) {
        if (strcmp(argv[1], setting_names[setting]) != 0)
            continue;
        if (argc >= 4 && argc <= 4 + MOST_PLANNED && strcmp(argv[2], "replay") == 0)
            return replay(setting, argv + 3, argc - 3);
        return explore(setting, argv + 2, argc - 2);
    }
    int status = 0;
    for (enum setting setting = 0; status == 0 && setting < SETTING_COUNT; setting++)
        status = explore(setting, argv + 1, argc - 1);
    return status;
}
