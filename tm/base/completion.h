/* completion.h - what each XA result means for a branch, and what the branches together mean for a
 * transaction. */
#ifndef TROTH_TM_BASE_COMPLETION_H
#define TROTH_TM_BASE_COMPLETION_H

#include <stdbool.h>

enum completion {
    COMPLETION_NONE, /* It wrote nothing, or has not been finished yet. */
    COMPLETION_COMMITTED,
    COMPLETION_ROLLED_BACK,
    COMPLETION_PENDING, /* Recovery will give it the intended completion. */
    COMPLETION_VANISHED,
    COMPLETION_MIXED,
    COMPLETION_HAZARD,
    COMPLETION_COUNT,
};

enum verdict {
    VERDICT_COMMITTED,
    VERDICT_PENDING, /* Committed, with a resource that does not show it yet. */
    VERDICT_ROLLED_BACK,
    VERDICT_IN_DOUBT,
    VERDICT_MIXED,
    VERDICT_HAZARD,
};

/* `intended` is COMPLETION_COMMITTED or COMPLETION_ROLLED_BACK. */
enum completion completion_of(int code, enum completion intended);
enum verdict verdict_of(const bool seen[COMPLETION_COUNT], enum completion intended);
bool completion_is_heuristic(enum completion completion, enum completion intended);

#endif
