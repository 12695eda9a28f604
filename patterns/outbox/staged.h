/* staged.h - the relay's part in a transactional send. */
#ifndef TROTH_PATTERNS_OUTBOX_STAGED_H
#define TROTH_PATTERNS_OUTBOX_STAGED_H

#include "patterns/database.h"

/* Settle one overdue message whose work is in `resource`, if there is one. */
troth_result staged_check_back(struct db *db, const char *resource, const troth_backoff *retries, bool *found,
                               troth_error *err);

#endif
