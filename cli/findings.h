/* findings.h - prints what recovery found, one finding to a line. */
#ifndef TROTH_CLI_FINDINGS_H
#define TROTH_CLI_FINDINGS_H

#include <troth/troth.h>

struct tally {
    size_t counts[TROTH_FOUND_PROBLEM + 1];
};

troth_finding_fn print_finding; /* Its context is a struct tally. */
void print_summary(const struct tally *tally, troth_result result);

#endif
