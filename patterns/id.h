/*
 * id.h - ids that are never reused, and say when they were made: Unix seconds, "-", and 32 characters.
 *
 * The id is all that a participant is sure to hand to its barrier, so two kinds say more. Their forms are
 * stored, and must never change. The rest of the 32 characters are random hex digits.
 *
 *     s               A staged message's.
 *     rCCCCCCCCDDDDD  A run's. C names its caller, which is one saga of one engine's table, in hex. D is a
 * day, counted in decimal from 1970, and every run that the caller started before it has ended.
 */
#ifndef TROTH_PATTERNS_ID_H
#define TROTH_PATTERNS_ID_H

#include "patterns/api.h"

enum { ID_SIZE = 64 }; /* With room for a suffix such as a step's number. */
enum { CALLER_SIZE = 9, DAY_S = DAY_MS / 1000 };

#define NO_CALLER "-"

troth_result id_make(char id[ID_SIZE], troth_error *err);
troth_result id_make_staged(char id[ID_SIZE], troth_error *err);
/* With an `ended_before_s` of 0, it says nothing of other runs. */
troth_result id_make_run(char id[ID_SIZE], uint32_t caller, int64_t ended_before_s, troth_error *err);

struct id_parts {
    int64_t issued_s;
    bool is_staged;
    char caller[CALLER_SIZE]; /* NO_CALLER unless it is a run's. */
    int64_t ended_before_s;
};

/* `id` starts with digits and "-", and may have any suffix. */
struct id_parts id_read(const char *id);

#endif
