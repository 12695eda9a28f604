/* contention.h - remembers that some kind of work has lately deadlocked, so that it takes more care for a
 * while. */
#ifndef TROTH_TM_MANAGER_CONTENTION_H
#define TROTH_TM_MANAGER_CONTENTION_H

#include <stdbool.h>
#include <stdint.h>

/* It only chooses how to run the work, so any thread may use it without a lock. */
struct contention {
    _Atomic int64_t until_ms;
    _Atomic int64_t period_ms;
};

void contention_note(struct contention *contention);
bool contention_lasts(const struct contention *contention);

#endif
