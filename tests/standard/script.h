/* script.h - resources whose answers a test sets. Each remembers one prepared or heuristic branch. */
#ifndef TROTH_TESTS_STANDARD_SCRIPT_H
#define TROTH_TESTS_STANDARD_SCRIPT_H

#include "tests/support/testing.h"
#include "tm/base/api.h"
#include "xa/driver.h"

enum { SCRIPT_RESOURCES = 2 };

/* xa_end takes no step on a server, so its answer is that of the driver's `check`. */
#define AT_END STEP_NONE

extern const struct rm_driver script_driver;

/* Every resource forgets everything, and answers as a healthy one would. */
void script_reset(void);
/* From now on `resource` answers `step` with `code`. XA_OK restores the healthy answer. */
void script_answer(int resource, enum rm_step step, int code);
void script_refuse_connections(int resource);
int script_count(int resource, enum rm_step step);

/* A configuration with the first `count` resources, named "r0" and "r1", and their URLs "odbc:0"... */
troth_config *script_config(const char *directory, int count);

/* A cmocka fixture: a scratch directory, whose path is the state, and a reset. */
int script_set_up(void **state);
int script_tear_down(void **state);
#define script_test(function) cmocka_unit_test_setup_teardown(function, script_set_up, script_tear_down)

/* Prints a wrong cell and carries on, so that one run shows them all. The tear-down then fails the test. */
void check_cell(const char *cell, const char *what, long actual, long expected);

#endif
