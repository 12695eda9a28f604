/* view.h - the parts of a report (report.h) as text, for the commands that share them. */
#ifndef TROTH_CLI_VIEW_H
#define TROTH_CLI_VIEW_H

#include "cli/output.h"

bool member_is(const json_t *object, const char *key, const char *value);

/* A line of `label` and a string member that anyone may have chosen, unless that is empty. */
void view_member(FILE *stream, const char *label, const json_t *object, const char *key);
void view_transaction(FILE *stream, const json_t *transaction, bool unprovable);
void view_problems(const json_t *report);
void view_list(const json_t *report, const char *list, const char *title,
               const char *const *keys); /* Unless it is empty. */
void view_audit(const json_t *report);

/* Deliver `report` if there is one, and return the `result` that came with it, unless memory ran out. */
troth_result deliver_with(troth_result result, struct call *call, json_t *report,
                          void (*print)(const json_t *report));

/* A table of the report's `list`, how many of its "total" are left out, and its problems. */
void view_capped_list(const json_t *report, const char *list, const char *const *keys);
void view_outcome(const json_t *report); /* Its "message". */
/* Show the item and the warning, and then call_confirm(). */
troth_result view_and_confirm(struct call *call, void (*view)(FILE *stream, const json_t *item),
                              const json_t *item, const char *warning);

/* A state that a later release stored has no word here, and is "unknown". */
const char *word_at(const char *const *words, size_t count, unsigned index);

#endif
