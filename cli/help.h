/* help.h - everything that is made from the table of commands. */
#ifndef TROTH_CLI_HELP_H
#define TROTH_CLI_HELP_H

#include "cli/commands.h"

extern const struct option_spec common_options[]; /* Ends with a NULL name. */

extern const char help_introduction[];
extern const char help_exit_statuses[];

void help_all(void);
void help_manual(void);
void help_completion(void);
void help_command(const struct command *command);
/* The command that `typed` is most likely a slip for, or NULL. */
const char *help_suggest(const char *typed);

#endif
