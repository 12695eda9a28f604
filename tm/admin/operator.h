/* operator.h - what the operator's calls have in common. */
#ifndef TROTH_TM_ADMIN_OPERATOR_H
#define TROTH_TM_ADMIN_OPERATOR_H

#include "tm/recovery/pass.h"

/* A call that reads the store and may amend it: a manager of its own, and a pass that settles nothing. */
struct operation {
    struct recovery recovery;
    struct pass pass;
};

/* After a failure, the pass holds whatever could be read. End the operation whatever this returns. */
troth_result operation_start(struct operation *operation, const troth_config *config, bool needs_store,
                             troth_error *err);
void operation_end(struct operation *operation);

troth_result save_changes_of(struct pass *pass, troth_error *err); /* Durably. */
/* TROTH_OK if `count` is 0, and otherwise TROTH_EUNSETTLED. `noun` is what was counted. */
troth_result needs_attention(size_t count, const char *noun, troth_error *err);
/* What the store says became of a transaction. */
troth_outcome outcome_in(const struct pass *pass, struct txid txid);

#endif
