/* renames.h - finds an action that this service recorded before its application or resource was renamed. */
#ifndef TROTH_PATTERNS_BARRIER_RENAMES_H
#define TROTH_PATTERNS_BARRIER_RENAMES_H

#include "patterns/barrier/rows.h"

/*
 * For a new row that has the default name, look among the other rows of its id. `former` is the service of
 * the one that is ours under a former name of the resource, or "". Fails if another application's action may
 * be ours.
 */
troth_result barrier_find_former(struct db *db, const struct barrier_row *row, char former[SERVICE_SIZE],
                                 troth_error *err);

#endif
