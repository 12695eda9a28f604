/* backoff.h - exponential backoff with jitter. */
#ifndef TROTH_BASE_BACKOFF_H
#define TROTH_BASE_BACKOFF_H

#include "xa/base/macros.h"
#include "xa/base/os.h"

/* The pause doubles with each failure, up to `longest_ms`, and is then cut by up to half at random. */
static inline int64_t backoff_pause_ms(int64_t first_ms, int64_t longest_ms, unsigned failure_count)
{
    unsigned doublings = LESSER(GREATER(failure_count, 1U) - 1, 30U);
    int64_t pause_ms = LESSER(first_ms * ((int64_t)1 << doublings), longest_ms);
    return pause_ms - (int64_t)(os_random() % (uint64_t)(pause_ms / 2 + 1));
}

#endif
