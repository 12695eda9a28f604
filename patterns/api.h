/* api.h - the public header as the library itself includes it: whatever it declares is exported. */
#ifndef TROTH_PATTERNS_API_H
#define TROTH_PATTERNS_API_H

#pragma GCC visibility push(default)
#include <troth/patterns.h>
#pragma GCC visibility pop

#endif
