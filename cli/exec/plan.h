/* plan.h - turns the options of `troth exec` into a batch, before any server is touched. */
#ifndef TROTH_CLI_EXEC_PLAN_H
#define TROTH_CLI_EXEC_PLAN_H

#include "cli/exec/dump.h"
#include "cli/output.h"
#include "xa/base/array.h"

/*
 * `statements` gets an object for each statement of the batch: its resource, source and line. `advice`
 * gets a `const struct advice *` for each.
 */
troth_result exec_plan(struct call *call, troth_batch *batch, json_t *statements, struct array *advice);

#endif
