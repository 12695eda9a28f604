/* id.h - ids that are never reused, and say when they were made: Unix seconds, "-", and 32 hex digits. */
#ifndef TROTH_PATTERNS_ID_H
#define TROTH_PATTERNS_ID_H

#include "patterns/api.h"

enum { ID_SIZE = 64 }; /* With room for a suffix such as a step's number. */

troth_result id_make(char id[ID_SIZE], troth_error *err);

#endif
