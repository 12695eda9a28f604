/* pair.h - a PostgreSQL primary and its synchronous standby, which take the place of the sandbox's orders. */
#ifndef TROTH_TESTS_STORES_PAIR_H
#define TROTH_TESTS_STORES_PAIR_H

#include <stdbool.h>

void pair_up(void);
/* Also give this as the group's tear-down, since a test's own does not follow a set-up that failed. */
int pair_down(void **state);
int pair_primary_port(void);
int pair_standby_port(void);

/* Run a command of pair.sh. The first asserts nothing, so any thread may call it. */
bool pair_try(const char *arguments);
void pair_run(const char *arguments);
/* Promote the standby, and take it for orders from now on. */
void pair_promote(void);

#endif
