/* members.h - the simulated application's merged and submitted batches. */
#ifndef TROTH_TESTS_SIM_MEMBERS_H
#define TROTH_TESTS_SIM_MEMBERS_H

#include "tm/base/api.h"

/* Submit a few batches on these resources, commit one more beside them, and tell the oracle what each was
 * told. */
void members_run(troth_session *session, const char *const *resources, unsigned resource_count);

#endif
