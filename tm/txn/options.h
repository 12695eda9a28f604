/* options.h - a caller's troth_options, checked, and in a form that outlives the call. */
#ifndef TROTH_TM_TXN_OPTIONS_H
#define TROTH_TM_TXN_OPTIONS_H

#include "tm/manager/manager.h"

#include <stdatomic.h>

struct txn_options {
    uint64_t start; /* These two have a bit for each resource. */
    uint64_t read_only;
    enum rm_isolation isolation;
    int64_t timeout_ms;              /* For each attempt, or TROTH_NO_TIMEOUT. */
    int64_t not_after_ms;            /* For all attempts together, or NO_DEADLINE. */
    unsigned most_tries;             /* 0 for the usual rule. */
    int64_t first_began_at;          /* Of a retry, in Unix seconds; otherwise 0. */
    bool is_limited_by_retries;      /* The timeout is troth_limit_retries()'s. */
    bool is_uncounted;               /* It is left out of the manager's counters. */
    const atomic_bool *is_cancelled; /* Where troth_cancel() stops every attempt, or NULL. */
    struct label label;
};

/* `given` may be NULL. */
troth_result options_read(const troth_tm *tm, const troth_options *given, struct txn_options *options,
                          troth_error *err);
/* The time that far from now, where `duration_ms` may be TROTH_NO_TIMEOUT. */
int64_t deadline_after(int64_t duration_ms);
/* When an attempt that begins now must end. */
int64_t options_deadline(const struct txn_options *options);
bool options_are_cancelled(const struct txn_options *options);

#endif
