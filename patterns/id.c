#include "patterns/id.h"

#include "patterns/failure.h"
#include "xa/base/os.h"

#include <inttypes.h>

troth_result id_make(char id[ID_SIZE], troth_error *err)
{
    uint64_t high = os_random();
    uint64_t low = os_random();
    line_format(id, ID_SIZE, "%" PRId64 "-%016" PRIx64 "%016" PRIx64, os_unix_time(), high, low);
    return high != 0 && low != 0 ? TROTH_OK : fail(err, TROTH_ESYSTEM, "the kernel gave no random number");
}
