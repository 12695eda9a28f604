/* errands.h - how tokens and receipts travel between simulated processes: late, twice, or not at all. */
#ifndef TROTH_TESTS_SIM_ERRANDS_H
#define TROTH_TESTS_SIM_ERRANDS_H

#include "tests/sim/sim.h"
#include "tm/base/api.h"

struct errand {
    char token[TROTH_TOKEN_SIZE];
    int sender;
    unsigned depth; /* 1 for a subordinate of the root. */
    int64_t arrives_ms;
    bool taken;

    bool answered;
    char receipt[TROTH_TOKEN_SIZE]; /* Empty if the subordinate failed. */
    unsigned transfer;              /* The subordinate's. */
};

void errands_reset(void);
/* Export tokens for the open transaction, and accept whatever receipts come back in time. */
void errands_delegate(troth_session *session, unsigned transfer, unsigned depth);
/* Wait for the next. NULL once there will be no more. */
struct errand *errand_take(void);
void errand_answer(struct errand *errand);
void errands_close(void);

#endif
