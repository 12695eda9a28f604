/* api.h - the public header as the library itself includes it: whatever it declares is exported. */
#ifndef TROTH_PATTERNS_API_H
#define TROTH_PATTERNS_API_H

#pragma GCC visibility push(default)
#include <troth/patterns.h>
#pragma GCC visibility pop

#define DAY_MS INT64_C(86400000)
#define LONGEST_TIME_MS (3650 * DAY_MS) /* Of any that an application gives. */

#endif
