#include "tm/manager/contention.h"

#include "xa/base/macros.h"
#include "xa/base/os.h"

enum { FIRST_PERIOD_MS = 30 * 1000, LONGEST_PERIOD_MS = 3600 * 1000 };

/* Each relapse doubles the time, so that lasting contention costs ever fewer stalls. */
void contention_note(struct contention *contention)
{
    int64_t now = os_now_ms();
    int64_t last_ms = contention->period_ms;
    if (now < contention->until_ms)
        return;
    bool relapsed = last_ms > 0 && now < contention->until_ms + last_ms;
    contention->period_ms = relapsed ? LESSER(2 * last_ms, LONGEST_PERIOD_MS) : FIRST_PERIOD_MS;
    contention->until_ms = now + contention->period_ms;
}

bool contention_lasts(const struct contention *contention)
{
    return os_now_ms() < contention->until_ms;
}
