/* saga_fixture.h - an engine with one saga, "trip", whose tables are on each server in turn. */
#ifndef TROTH_TESTS_SAGA_FIXTURE_H
#define TROTH_TESTS_SAGA_FIXTURE_H

#include "tests/support/bank.h"

#include <troth/patterns.h>

enum { HOUR_MS = 3600 * 1000, PATIENCE_MS = 30000 };

extern enum server home;
extern struct bank *bank;
extern troth_engine *engine;
extern troth_saga saga;

/* Each step that note() has run: its label, the result of the step "approval" in brackets, and a space. */
extern char trace[512];
extern const char *failing; /* The label of the step for which note() answers `failure`, or NULL. */
extern troth_answer failure;
troth_answer note(troth_step *step, void *label);
#define NOTE(label)                       \
    {                                     \
        .call = note, .context = (char[]) \
        {                                 \
            label                         \
        }                                 \
    }

/* Open the engine for `saga`, with these steps. */
void use(const troth_step_definition *steps, size_t count);
troth_result try_to_use(const troth_step_definition *steps, size_t count);

void start(const char *key);
troth_saga_state run(const char *key);
bool work(void);
troth_saga_info shown(const char *key); /* Its error and cause last as text() does, and nothing else. */
size_t count_runs(troth_saga_filter filter);
troth_result steer(const char *key, troth_steering steering);
troth_session *another_session(void);

/* Send the signal "approval" on the bank's session. */
troth_signal_outcome approve(const char *key, const char *payload);
/* Move every stored time back. */
void let_pass(int64_t time_ms);
long long rows_in(const char *table);

#define assert_fails(call, expected, words)        \
    do {                                           \
        assert_result(call, expected, &bank->err); \
        assert_contains(bank->err.message, words); \
    } while (0)

#define assert_run(key, expected_state, expected_trace)     \
    do {                                                    \
        assert_string_equal(trace, expected_trace);         \
        assert_int_equal(shown(key).state, expected_state); \
    } while (0)

int saga_set_up(void **state);
int saga_tear_down(void **state);
int saga_set_up_group(void **state);
#define saga_test(function) cmocka_unit_test_setup_teardown(function, saga_set_up, saga_tear_down)

#define RUN_ON_EACH_SERVER(tests, failures)      \
    for (home = ORDERS; home <= BILLING; home++) \
    (failures) += cmocka_run_group_tests_name(server_name(home), tests, saga_set_up_group, bank_tear_down)

#endif
