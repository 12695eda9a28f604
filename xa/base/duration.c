#include "xa/base/duration.h"

#include "xa/base/macros.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const int64_t longest_duration_ms = 366LL * 24 * 3600 * 1000;

int64_t duration_ms_of(const char *text)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {{"", 1000}, {"s", 1000}, {"ms", 1}, {"m", 60000}, {"min", 60000}, {"h", 3600000}};

    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits + strspn(text + digits, " ");
    for (size_t i = 0; digits > 0 && digits < 12 && i < COUNT_OF(units); i++) {
        int64_t ms = strtoll(text, NULL, 10) * units[i].ms;
        if (strcasecmp(unit, units[i].name) == 0 && ms <= longest_duration_ms)
            return ms;
    }
    return 0;
}
