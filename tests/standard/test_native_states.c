/* The native calls in each state of a session, and when troth_run() stops. */
#include "tests/standard/script.h"

static troth_tm *tm;
static troth_session *session;

static int set_up(void **state)
{
    script_set_up(state);
    troth_config *config = script_config(*state, 2);
    assert_int_equal(troth_open_config(config, &tm, NULL), TROTH_OK);
    assert_int_equal(troth_session_open(tm, &session, NULL), TROTH_OK);
    troth_config_free(config);
    return 0;
}

static int tear_down(void **state)
{
    troth_close(tm);
    return script_tear_down(state);
}

#define session_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static const troth_options both = {.start = (const char *const[]){"r0", "r1", NULL}};

static void test_without_a_transaction_there_is_nothing_to_end_or_name(void **state)
{
    (void)state;
    troth_session *const sessions[] = {session, NULL};
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        troth_set_rollback_only(sessions[i], "too early");
        assert_int_equal(troth_commit(sessions[i], NULL), TROTH_EUSAGE);
        assert_int_equal(troth_rollback(sessions[i], NULL), TROTH_EUSAGE);
        assert_string_equal(troth_id(sessions[i]), "");
        assert_null(troth_pending(sessions[i], 0));
    }
    assert_int_equal(troth_begin(NULL, NULL, NULL), TROTH_EUSAGE);
    assert_int_equal(troth_begin(session, &both, NULL), TROTH_OK);
    assert_int_equal(troth_commit(session, NULL), TROTH_OK);
}

static void test_bad_options_begin_nothing(void **state)
{
    (void)state;
    const char *const unknown[] = {"r0", "nowhere", NULL};
    const troth_options *const bad[] = {&(troth_options){.version = 99}, &(troth_options){.timeout_ms = -2},
                                        &(troth_options){.isolation = (troth_isolation)99},
                                        &(troth_options){.start = unknown},
                                        &(troth_options){.read_only = unknown}};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(troth_begin(session, bad[i], NULL), TROTH_EUSAGE);
        assert_int_equal(troth_commit(session, NULL), TROTH_EUSAGE);
    }
    assert_int_equal(script_count(0, STEP_BEGIN), 0);
}

static void test_every_pending_resource_is_named(void **state)
{
    (void)state;
    script_answer(0, STEP_COMMIT, XAER_RMFAIL);
    script_answer(1, STEP_COMMIT, XA_RETRY);
    assert_int_equal(troth_begin(session, &both, NULL), TROTH_OK);

    assert_int_equal(troth_commit(session, NULL), TROTH_OK);
    assert_string_equal(troth_pending(session, 0), "r0");
    assert_string_equal(troth_pending(session, 1), "r1");
    assert_null(troth_pending(session, 2));
}

static bool give_up(troth_session *unused, void *call_count)
{
    (void)unused;
    ++*(int *)call_count;
    return false;
}

static void test_work_that_gives_up_is_not_repeated_and_a_failed_undo_is_mixed(void **state)
{
    (void)state;
    int call_count = 0;
    assert_int_equal(troth_run(session, &both, give_up, &call_count, NULL), TROTH_ROLLED_BACK);
    script_answer(1, STEP_ABORT, XA_HEURCOM);
    assert_int_equal(troth_run(session, &both, give_up, &call_count, NULL), TROTH_MIXED);
    assert_int_equal(troth_run(NULL, &both, give_up, &call_count, NULL), TROTH_EUSAGE);
    assert_int_equal(call_count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        session_test(test_without_a_transaction_there_is_nothing_to_end_or_name),
        session_test(test_bad_options_begin_nothing),
        session_test(test_every_pending_resource_is_named),
        session_test(test_work_that_gives_up_is_not_repeated_and_a_failed_undo_is_mixed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
