/* commands.h - each command, from the file of its name. */
#ifndef TROTH_CLI_COMMANDS_H
#define TROTH_CLI_COMMANDS_H

#include "cli/command.h"

extern const struct command *const commands[]; /* Ends with NULL. */

extern const struct command adopt_command;
extern const struct command doctor_command;
extern const struct command evict_command;
extern const struct command exec_command;
extern const struct command forget_command;
extern const struct command inbox_drop_command;
extern const struct command inbox_list_command;
extern const struct command inbox_replay_command;
extern const struct command inbox_restore_command;
extern const struct command inbox_retry_command;
extern const struct command inbox_save_command;
extern const struct command init_command;
extern const struct command log_command;
extern const struct command outbox_drop_command;
extern const struct command outbox_list_command;
extern const struct command outbox_retry_command;
extern const struct command recover_command;
extern const struct command relay_command;
extern const struct command resolve_command;
extern const struct command saga_abort_command;
extern const struct command saga_list_command;
extern const struct command saga_retry_command;
extern const struct command saga_show_command;
extern const struct command saga_signal_command;
extern const struct command saga_skip_command;
extern const struct command show_command;
extern const struct command status_command;
extern const struct command watch_command;

#endif
