/* retries.h - when troth_run() and a batch run a transaction again. */
#ifndef TROTH_TM_TXN_RETRIES_H
#define TROTH_TM_TXN_RETRIES_H

#include "tm/txn/txn.h"

/* From troth_limit_retries(). 0 is the default of each. */
struct retry_limits {
    unsigned tries;
    int64_t total_ms;
};

struct retries {
    struct txn_options options; /* For the next try. */
    unsigned try_count;
    unsigned conflict_count;
};

void retries_limit(struct txn_options *options, struct retry_limits limits);
/* Whether a try that ended so should be followed by another. If it should, this pauses first. */
bool retries_go_on(struct retries *retries, const struct txn *txn, const troth_error *last);

#endif
