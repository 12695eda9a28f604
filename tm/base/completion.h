/* completion.h - what each XA result means for a branch, and what the branches together mean for a
 * transaction. */
#ifndef TROTH_TM_BASE_COMPLETION_H
#define TROTH_TM_BASE_COMPLETION_H

#include <stdbool.h>

enum fate {
    FATE_NONE, /* It wrote nothing, or has not been finished yet. */
    FATE_COMMITTED,
    FATE_ROLLED_BACK,
    FATE_PENDING, /* Recovery will give it the intended fate. */
    FATE_VANISHED,
    FATE_MIXED,
    FATE_HAZARD,
    FATE_COUNT,
};

enum verdict {
    VERDICT_COMMITTED,
    VERDICT_PENDING, /* Committed, with a resource that does not show it yet. */
    VERDICT_ROLLED_BACK,
    VERDICT_IN_DOUBT,
    VERDICT_MIXED,
    VERDICT_HAZARD,
};

/* `intended` is FATE_COMMITTED or FATE_ROLLED_BACK. */
enum fate fate_of(int code, enum fate intended);
enum verdict verdict_of(const bool seen[FATE_COUNT], enum fate intended);
bool fate_is_heuristic(enum fate fate, enum fate intended);

#endif
