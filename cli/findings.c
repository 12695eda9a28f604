#include "cli/findings.h"

#include <stdio.h>

static const char *const labels[] = {
    [TROTH_FOUND_COMMITTED] = "committed", [TROTH_FOUND_ROLLED_BACK] = "rolled back",
    [TROTH_FOUND_LIVE] = "in progress",    [TROTH_FOUND_FOREIGN] = "foreign",
    [TROTH_FOUND_IN_DOUBT] = "in doubt",   [TROTH_FOUND_UNPROVABLE] = "unprovable",
    [TROTH_FOUND_HEURISTIC] = "heuristic", [TROTH_FOUND_PROBLEM] = "problem",
};

void print_finding(void *context, const troth_finding *finding)
{
    struct tally *tally = context;
    tally->counts[finding->kind]++;
    printf("%-12s %s%s%s%s%s\n", labels[finding->kind], finding->id,
           *finding->id && *finding->resource ? " on " : "", finding->resource,
           *finding->id || *finding->resource ? ": " : "", finding->message);
}

void print_summary(const struct tally *tally, troth_result result)
{
    size_t committed = tally->counts[TROTH_FOUND_COMMITTED];
    size_t rolled_back = tally->counts[TROTH_FOUND_ROLLED_BACK];
    if (committed + rolled_back > 0)
        printf("Branches settled: %zu committed, %zu rolled back.\n", committed, rolled_back);
    if (result == TROTH_OK)
        printf("Nothing is in doubt.\n");
}
