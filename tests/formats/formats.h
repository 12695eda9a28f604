/*
 * formats.h - a sample is what one release left on both servers and in its decision store, with work
 * unfinished.
 *
 * Each kind of sample has a function that captures it, beside the tests that it must pass for ever. A sample
 * is a directory of samples/RELEASE, in which large files are compressed:
 *
 *   orders.sql, billing.sql   dumps of the two databases
 *   branches                  on each line a server, and the SQL that prepares one branch there again
 */
#ifndef TROTH_TESTS_FORMATS_H
#define TROTH_TESTS_FORMATS_H

#include "tests/support/bank.h"

#include <troth/patterns.h>

#define NEWER_VERSION "99"
#define PATIENCE_MS 20000
#define CENTURY_DAYS 36500

/* The directory of the release under test, or being captured. */
extern const char *release_directory;
bool release_is_1_0(void); /* Which had no labels, and none of the flows. */

/* A bank without Troth's tables, whose directory holds the sample's files. */
int sample_set_up(void **state);
int sample_tear_down(void **state);
#define sample_test(function) cmocka_unit_test_setup_teardown(function, sample_set_up, sample_tear_down)

/* Record the branches that were prepared since the last call, as a transfer of 10 on `account`. */
void sample_note_branches(struct bank *bank, int account, const char *more_sql_for_billing);
/* Dump the databases, and keep them with these other files of the bank's directory. */
void sample_save(struct bank *bank, const char *name, const char *files);
void sample_load(struct bank *bank, const char *name);
void sample_prepare_branches(struct bank *bank);
const char *sample_line(struct bank *bank, const char *file); /* Its first, as a text(). */

/* The patterns' samples have a table `effects`, with a row for each thing that took effect. */
void patterns_create(struct bank *bank);
void patterns_load(struct bank *bank, const char *name);
troth_answer take_effect(troth_session *session, enum server server, const char *what);
/* Each of these took effect once, and nothing else did. They are sorted, with a space between. */
void assert_effects(enum server server, const char *effects);
void make_newer(enum server server, const char *group); /* Of tables, in troth_formats. */
#define assert_too_new(bank, call)                             \
    do {                                                       \
        assert_result(call, TROTH_ERESOURCE, &(bank)->err);    \
        assert_contains((bank)->err.message, "upgrade Troth"); \
    } while (0)

/* Each captures its samples, or else tests them, and returns how many tests failed. */
int run_decisions(bool capture);
int run_monitors(bool capture);
int run_sagas(bool capture);
int run_messages(bool capture);
int run_flows(bool capture);

#endif
