/* commit.h - whether a transaction that committed on one resource shows on the others yet. */
#ifndef TROTH_PATTERNS_COMMIT_H
#define TROTH_PATTERNS_COMMIT_H

#include "patterns/api.h"
#include "xa/base/fault.h"

/* False, with `why`, while a branch of it may still be prepared. It connects to every resource. */
bool commit_shows(const troth_session *session, const char *id, struct fault *why);

#endif
