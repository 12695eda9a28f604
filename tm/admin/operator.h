/* operator.h - what the operator's calls have in common. */
#ifndef TROTH_TM_ADMIN_OPERATOR_H
#define TROTH_TM_ADMIN_OPERATOR_H

#include "tm/recovery/pass.h"

/* Fills in `pass->changes`, or says why not. */
typedef troth_result change_fn(struct pass *pass, void *context, troth_error *err);
/* Look at the store, and make an operator's change to it. */
troth_result change_store(const troth_config *config, change_fn *change, void *context, troth_error *err);
troth_result recovery_verdict(const struct recovery *recovery, troth_error *err);
troth_outcome outcome_in(const struct pass *pass, struct txid txid);

#endif
