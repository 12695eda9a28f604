/* prune.h - keeps the barrier's table small without a scheduled job. */
#ifndef TROTH_PATTERNS_BARRIER_PRUNE_H
#define TROTH_PATTERNS_BARRIER_PRUNE_H

#include "patterns/barrier/rows.h"

/* Call for each new row. For one id in many, it prunes several times that many rows of the same caller. */
void barrier_prune_in_passing(const struct db *db, const struct barrier_row *row);

#endif
