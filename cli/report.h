/* report.h - what is unfinished, as JSON. docs/command.md gives the shape. Any thread may call these. */
#ifndef TROTH_CLI_REPORT_H
#define TROTH_CLI_REPORT_H

#include <jansson.h>
#include <troth/troth.h>

/* Each list is oldest first. NULL if the store cannot be read at all. The caller releases it. */
json_t *status_report(const troth_config *config, troth_error *err);
/* The same with troth_inspect()'s result; with TROTH_ESTORE it holds what the servers alone can tell. */
troth_result status_gather(const troth_config *config, json_t **report, troth_error *err);

/* With troth_show()'s and troth_dump()'s results. `*report` is NULL if there is nothing to tell. */
troth_result show_gather(const troth_config *config, const char *id, json_t **report, troth_error *err);
troth_result log_gather(const troth_config *config, json_t **report, troth_error *err);

json_t *problem_report(const char *resource, const char *message);
bool has_problem(const json_t *problems, const char *resource);
bool sort_by_age(json_t *items); /* By "age_s", oldest first. False for lack of memory. */
const char *decision_word(troth_outcome decision);

#endif
