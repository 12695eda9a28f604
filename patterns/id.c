#include "patterns/id.h"

#include "tm/base/error.h"
#include "xa/base/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MARKED_DIGITS = 31, DAY_DIGITS = 5 };

troth_result id_make(char id[ID_SIZE], troth_error *err)
{
    uint64_t high = os_random();
    uint64_t low = os_random();
    line_format(id, ID_SIZE, "%" PRId64 "-%016" PRIx64 "%016" PRIx64, os_unix_time(), high, low);
    struct fault fault = {.kind = FAULT_TRANSIENT, .text = "the kernel gave no random number"};
    return high != 0 && low != 0 ? TROTH_OK : error_from_fault(err, TROTH_ESYSTEM, NULL, &fault);
}

static troth_result make_marked(char id[ID_SIZE], const char *mark, troth_error *err)
{
    troth_result result = id_make(id, err);
    for (char *at = strchr(id, '-') + 1; *mark != '\0';)
        *at++ = *mark++;
    return result;
}

troth_result id_make_staged(char id[ID_SIZE], troth_error *err)
{
    return make_marked(id, "s", err);
}

troth_result id_make_run(char id[ID_SIZE], uint32_t caller, int64_t ended_before_s, troth_error *err)
{
    char mark[1 + CALLER_SIZE + DAY_DIGITS];
    line_format(mark, sizeof mark, "r%08" PRIx32 "%05" PRId64, caller, ended_before_s / DAY_S);
    return make_marked(id, mark, err);
}

struct id_parts id_read(const char *id)
{
    char *rest;
    struct id_parts parts = {.issued_s = strtoll(id, &rest, 10), .caller = NO_CALLER};
    const char *mark = rest + 1;
    if (*mark == '\0' || strspn(mark + 1, "0123456789abcdef") < MARKED_DIGITS)
        return parts;
    parts.is_staged = *mark == 's';
    if (*mark == 'r') {
        char day[DAY_DIGITS + 1] = "";
        memcpy(parts.caller, mark + 1, CALLER_SIZE - 1);
        memcpy(day, mark + CALLER_SIZE, DAY_DIGITS);
        parts.ended_before_s = LESSER(strtoll(day, NULL, 10) * DAY_S, parts.issued_s);
    }
    return parts;
}
