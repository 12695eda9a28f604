/* commands.c - the table of commands, in the order of the help. */
#include "cli/commands.h"

const struct command *const commands[] = {
    &status_command,      &show_command,          &recover_command,      &resolve_command,
    &forget_command,      &adopt_command,         &evict_command,        &log_command,

    &saga_list_command,   &saga_show_command,     &saga_signal_command,  &saga_retry_command,
    &saga_skip_command,   &saga_abort_command,

    &outbox_list_command, &outbox_retry_command,  &outbox_drop_command,

    &inbox_list_command,  &inbox_retry_command,   &inbox_replay_command, &inbox_drop_command,
    &inbox_save_command,  &inbox_restore_command,

    &watch_command,       &relay_command,

    &doctor_command,      &exec_command,          &init_command,         NULL,
};
