/* duration.h - a length of time as people write it: 500ms, 30s, 5m, 1h. */
#ifndef TROTH_BASE_DURATION_H
#define TROTH_BASE_DURATION_H

#include <stdint.h>

/* 0 if `text` is not a duration. */
int64_t duration_ms_of(const char *text);

#endif
