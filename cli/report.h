/* report.h - what is unfinished, as JSON. docs/command.md gives the shape. Any thread may call these. */
#ifndef TROTH_CLI_REPORT_H
#define TROTH_CLI_REPORT_H

#include <jansson.h>
#include <troth/troth.h>

/*
 * These return what troth_inspect(), troth_show() and troth_dump() do. The caller releases `*report`. After
 * TROTH_ESTORE it holds what could still be seen, and after any other error it is NULL.
 */
troth_result status_gather(const troth_config *config, json_t **report, troth_error *err);
troth_result show_gather(const troth_config *config, const char *id, json_t **report, troth_error *err);
troth_result log_gather(const troth_config *config, json_t **report, troth_error *err);

json_t *status_of_failure(const troth_error *err); /* A status report that holds only this problem. */
const char *decision_word(troth_outcome decision);

#endif
