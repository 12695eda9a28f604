/* check_back.h - asks the barrier about a staged message's work, whichever service does it. */
#ifndef TROTH_PATTERNS_BARRIER_CHECK_BACK_H
#define TROTH_PATTERNS_BARRIER_CHECK_BACK_H

#include "patterns/api.h"

/*
 * In an open READ COMMITTED transaction. If the work has not committed, commit that transaction, so that it
 * never can. Otherwise roll it back.
 */
troth_result barrier_check_back(troth_session *session, const char *resource, const char *id, bool *committed,
                                troth_error *err);

#endif
