#include "patterns/retries.h"

#include "tm/base/error.h"
#include "xa/base/backoff.h"

enum { ATTEMPTS = 20, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 5 * 60 * 1000 };

troth_backoff retries_completed(troth_backoff given)
{
    given.attempts = given.attempts != 0 ? given.attempts : ATTEMPTS;
    given.first_pause_ms = given.first_pause_ms != 0 ? given.first_pause_ms : FIRST_PAUSE_MS;
    if (given.longest_pause_ms == 0)
        given.longest_pause_ms = GREATER(given.first_pause_ms, LONGEST_PAUSE_MS);
    return given;
}

troth_result retries_check(troth_backoff given, troth_error *err)
{
    if (LESSER(given.first_pause_ms, given.longest_pause_ms) >= 0 &&
        GREATER(given.first_pause_ms, given.longest_pause_ms) <= DAY_MS)
        return TROTH_OK;
    return error_set(err, TROTH_EUSAGE,
                     "a pause between retries must be from 1 ms to a day, or 0 for the default");
}

int64_t retries_pause_ms(const troth_backoff *retries, unsigned failed_attempts)
{
    return backoff_pause_ms(retries->first_pause_ms, retries->longest_pause_ms, failed_attempts);
}
