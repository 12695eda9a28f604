#include "patterns/id.h"

#include "tm/base/error.h"
#include "xa/base/os.h"

#include <inttypes.h>

troth_result id_make(char id[ID_SIZE], troth_error *err)
{
    uint64_t high = os_random();
    uint64_t low = os_random();
    line_format(id, ID_SIZE, "%" PRId64 "-%016" PRIx64 "%016" PRIx64, os_unix_time(), high, low);
    struct fault fault = {.kind = FAULT_TRANSIENT, .text = "the kernel gave no random number"};
    return high != 0 && low != 0 ? TROTH_OK : error_from_fault(err, TROTH_ESYSTEM, NULL, &fault);
}
