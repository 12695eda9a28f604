/* retries.h - how often, and after what pause, something that failed is tried again. */
#ifndef TROTH_PATTERNS_RETRIES_H
#define TROTH_PATTERNS_RETRIES_H

#include "patterns/api.h"

troth_backoff retries_completed(troth_backoff given); /* With its defaults filled in. */
troth_result retries_check(troth_backoff given, troth_error *err);
int64_t retries_pause_ms(const troth_backoff *retries, unsigned failed_attempts);

#endif
