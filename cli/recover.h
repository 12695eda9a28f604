/* recover.h - the recovery with which other commands end. */
#ifndef TROTH_CLI_RECOVER_H
#define TROTH_CLI_RECOVER_H

#include "cli/command.h"

#include <jansson.h>

/* Do what `troth recover` does. It takes over `more`, which is NULL or has members to add to the report. */
troth_result recover_and_report(struct call *call, json_t *more);

#endif
