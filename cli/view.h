/* view.h - the parts of a report (report.h) as text, for the commands that share them. */
#ifndef TROTH_CLI_VIEW_H
#define TROTH_CLI_VIEW_H

#include "cli/output.h"

/* A line of `label` and a string member that anyone may have chosen, unless that is empty. */
void view_member(FILE *stream, const char *label, const json_t *object, const char *key);
void view_transaction(FILE *stream, const json_t *transaction, bool unprovable);
const char *branch_text(const json_t *transaction,
                        const json_t *branch); /* What is known to have become of it. */
void view_problems(const json_t *report);
void view_list(const json_t *report, const char *list, const char *title,
               const char *const *keys); /* Unless it is empty. */
void view_audit(const json_t *report);

/* A state that a later release stored has no word here, and is "unknown". */
const char *word_at(const char *const *words, size_t count, unsigned index);

#endif
