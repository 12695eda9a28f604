/* api.h - the public header as the library itself includes it: whatever it declares is exported. */
#ifndef TROTH_TM_BASE_API_H
#define TROTH_TM_BASE_API_H

#pragma GCC visibility push(default)
#include <troth/troth.h>
#pragma GCC visibility pop

#endif
