/* recovery.h - one pass over the store and the servers, settling or only looking. */
#ifndef TROTH_TM_RECOVERY_RECOVERY_H
#define TROTH_TM_RECOVERY_RECOVERY_H

#include "tm/manager/manager.h"

struct recovery {
    bool settle;
    bool shares; /* Leave to other live processes the dead owners that fall to them. */
    /* If not 0: use the resources' spare connections, under this owner's fence, and leave them open. */
    uint64_t lend_to;
    troth_finding_fn *report;
    void *report_context;
    bool logs;              /* Tell the log callback, unless it has heard the same already: */
    uint64_t logged_digest; /* of what it was told last. Updated. */

    /* Results. */
    size_t unsettled_count;
    bool retry_soon;     /* Something that is left may well go by itself. */
    troth_error refusal; /* The first resource that answered and is unfit; its code is TROTH_OK if none. */
};

/* Fails only if the store cannot be read at all; whatever else goes wrong is a finding. */
troth_result recovery_run(troth_tm *tm, struct recovery *recovery, troth_error *err);

#endif
