/* recovery.h - one pass over the store and the servers, settling or only looking. */
#ifndef TROTH_TM_RECOVERY_RECOVERY_H
#define TROTH_TM_RECOVERY_RECOVERY_H

#include "tm/manager/manager.h"

struct recovery {
    bool settle;
    bool in_background; /* It has a thread of its own, and also confirms this process's rollbacks. */
    bool borrows;       /* Use the resources' reserve connections, and put in doubt those that fail. */
    bool opens;         /* It is the manager's first pass, which logs the servers' warnings. */
    bool needs_store;   /* Fail if the store does not exist, since "nothing is in it" would mislead. */
    troth_finding_fn *report;
    void *report_context;
    bool logs;              /* Tell the log callback, unless it has heard the same already: */
    uint64_t logged_digest; /* of what it was told last. Updated. */

    /* Results. */
    size_t unsettled_count;
    bool retry_soon;     /* Something that is left may well go by itself. */
    bool missed_server;  /* One was not reached. Another pass is of no use until it can be. */
    troth_error refusal; /* The first resource that answered and is unfit; its code is TROTH_OK if none. */
};

/* Fails only if the store cannot be read at all; whatever else goes wrong is a finding. */
troth_result recovery_run(troth_tm *tm, struct recovery *recovery, troth_error *err);

#endif
