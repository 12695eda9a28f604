/* caller.h - commits a batch that may merge, for a thread that waits for the result. */
#ifndef TROTH_TM_MERGE_CALLER_H
#define TROTH_TM_MERGE_CALLER_H

#include "tm/txn/session.h"

/* The session has no transaction. Afterwards it answers for the one that the batch ran in. */
troth_result caller_commit(troth_session *session, troth_batch *batch, const troth_options *options,
                           troth_error *err);

#endif
