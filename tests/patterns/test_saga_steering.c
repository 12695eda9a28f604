/* Parked runs: their deadlines, retrying them in bulk, and skipping an undo. */
#include "tests/patterns/saga_fixture.h"

#include <stdlib.h>
#include <time.h>

static const troth_step_definition steps[] = {{.name = "a", .action = NOTE("a"), .undo = NOTE("-a")},
                                              {.name = "b", .action = NOTE("b"), .undo = NOTE("-b")},
                                              {.name = "c", .action = NOTE("c"), .undo = NOTE("-c")}};

static troth_answer commit_by_itself(troth_step *step, troth_session *session, void *context)
{
    (void)step;
    (void)context;
    return troth_commit(session, NULL) == TROTH_OK ? TROTH_DONE : TROTH_AGAIN;
}

static const troth_step_definition mixed[] = {{.name = "a", .action = NOTE("a"), .undo = NOTE("-a")},
                                              {.name = "b", .action.transact = commit_by_itself}};

static void test_a_parked_backward_saga_is_undone_at_its_deadline(void **state)
{
    (void)state;
    saga.deadline_ms = HOUR_MS;
    failing = "b";
    use(steps, 3);
    run("k");
    assert_true(shown("k").parked);
    assert_false(work());

    let_pass(HOUR_MS);

    assert_true(work());
    assert_run("k", TROTH_SAGA_UNDONE, "a b -b -a ");
    assert_string_equal(shown("k").cause, "the deadline passed while it was parked: step b: no luck");
    assert_int_equal(count_runs(TROTH_SAGA_LIST_PARKED), 0);
}

static void test_the_deadline_does_not_wake_a_failed_undo_or_a_forward_saga(void **state)
{
    (void)state;
    saga.deadline_ms = HOUR_MS;
    failing = "b";
    use(steps, 3);
    run("undoing");
    failing = "-a";
    assert_ok(steer("undoing", TROTH_STEER_ABORT));
    assert_true(work());
    saga.pattern = TROTH_PATTERN_FORWARD;
    failing = "a";
    use(steps, 3);
    run("forward");

    let_pass(HOUR_MS);

    assert_false(work());
    assert_int_equal(count_runs(TROTH_SAGA_LIST_PARKED), 2);
}

static void test_a_run_with_changed_steps_is_undone_only_by_a_worker_that_has_its_own(void **state)
{
    (void)state;
    saga.deadline_ms = HOUR_MS;
    use(steps, 3);
    start("k");
    use(steps, 2);
    assert_true(work());
    let_pass(HOUR_MS);
    use(steps, 3);
    assert_true(work());
    assert_int_equal(shown("k").state, TROTH_SAGA_UNDONE);

    start("other");
    use(steps, 2);
    let_pass(HOUR_MS);
    assert_true(work());
    assert_false(work());
    assert_true(shown("other").parked);
}

static void test_a_step_that_may_have_committed_is_left_to_a_person(void **state)
{
    (void)state;
    size_t count;
    saga.deadline_ms = HOUR_MS;
    use(mixed, 2);
    run("k");
    let_pass(HOUR_MS);
    assert_ok(troth_saga_retry_all(bank->session, server_name(home), SIZE_MAX, &count, &bank->err));
    assert_int_equal(count, 0);
    assert_false(work());
    assert_run("k", TROTH_SAGA_ACTING, "a ");
    assert_contains(shown("k").error, "step b: see whether its work was committed");
    assert_ok(steer("k", TROTH_STEER_ABORT));
    assert_true(work());
    assert_int_equal(shown("k").state, TROTH_SAGA_UNDONE);
}

static troth_answer quote_a_mixed_outcome(troth_step *step, void *unused)
{
    (void)unused;
    return troth_step_explain(step, TROTH_AGAIN, "the service said: see whether its work was committed");
}

static void test_the_words_of_an_error_do_not_keep_a_run_from_being_retried(void **state)
{
    (void)state;
    static const troth_step_definition quoting = {.name = "a", .action.call = quote_a_mixed_outcome};
    size_t count;
    use(&quoting, 1);
    run("k");
    assert_ok(troth_saga_retry_all(bank->session, server_name(home), SIZE_MAX, &count, &bank->err));
    assert_int_equal(count, 1);
}

static void test_a_worker_records_when_the_oldest_unfinished_run_started(void **state)
{
    (void)state;
    server_run(home, "DELETE FROM troth_sagas");
    use(steps, 1);
    run("ended");
    failing = "a";
    run("parked");
    server_run(home,
               "UPDATE troth_runs SET id = CASE WHEN parked = 1 THEN '1500000000-a' ELSE '1400000000-a' END");
    for (int day = 0; day < 2; day++) {
        assert_false(work());
        assert_int_equal(server_number(home, "SELECT ended_before_s FROM troth_sagas"), 1500000000);
        server_run(home, "UPDATE troth_sagas SET ended_before_s = 1, surveyed_at = surveyed_at - 86400000");
        use(steps, 1);
    }
}

static void test_the_upgrade_gives_runs_that_1_0_parked_their_deadlines(void **state)
{
    (void)state;
    saga.deadline_ms = HOUR_MS;
    failing = "b";
    use(steps, 3);
    run("k");
    run("ended");
    run("heuristic");
    let_pass(HOUR_MS);
    server_run(home, "UPDATE troth_runs SET due_at = NULL");
    server_run(home, "UPDATE troth_runs SET error = 'step b: it answered TROTH_DONE after its transaction had"
                     " ended; see whether its work was committed' WHERE run_key = 'ended'");
    server_run(home, "UPDATE troth_runs SET error = 'step b: resource \"x\" was rolled back, while the"
                     " transaction was to commit: gone' WHERE run_key = 'heuristic'");
    server_run(home, "DROP TABLE troth_waits, troth_signals, troth_skips, troth_sagas");
    server_run(home, "UPDATE troth_formats SET version = 1 WHERE name = 'runs'");
    assert_fails(steer("k", TROTH_STEER_RETRY), TROTH_ERESOURCE, "run `troth init`");

    assert_troth(bank, "init", 0, "");

    assert_true(work());
    assert_false(work());
    assert_run("k", TROTH_SAGA_UNDONE, "a b a b a b -b -a ");
}

static void test_all_parked_runs_are_retried_oldest_first(void **state)
{
    (void)state;
    enum { RUN_COUNT = 205 };
    failing = "a";
    use(steps, 1);
    run("oldest");
    server_run(home, "UPDATE troth_runs SET started_at = 1");
    bank_begin(bank, NULL);
    for (int i = 1; i < RUN_COUNT; i++)
        start(text("%d", i));
    assert_commit(bank, TROTH_OK);
    server_run(home, "UPDATE troth_runs SET parked = 1, due_at = NULL");
    start("not parked");
    failing = NULL;

    assert_troth(bank, "saga retry --all --limit 1", 0, "1 run made due");
    assert_false(shown("oldest").parked);
    assert_troth(bank, text("saga retry --all --parked --resource %s --json", server_name(home)), 0,
                 text("\"count\": %d", RUN_COUNT - 1));

    assert_int_equal(count_runs(TROTH_SAGA_LIST_PARKED), 0);
    assert_int_equal(server_number(home, "SELECT count(*) FROM troth_runs WHERE due_at IS NULL"), 0);
    assert_troth(bank, "saga retry --all trip k", 2, "wrong arguments");
}

static troth_result skip_undo(const char *step, const char *why)
{
    return troth_saga_skip(bank->session, server_name(home), "trip", "k", step, "ann", why, &bank->err);
}

static void check_skips(void *checked, const troth_saga_info *info)
{
    assert_int_equal(info->skip_count, 2);
    assert_int_equal(info->skips[1].step, 0);
    assert_string_equal(info->skips[1].who, "ann");
    assert_string_equal(info->skips[1].why, "it's {gone}?");
    assert_string_equal(info->skips[1].error, "step a: no luck");
    assert_true(llabs(info->skips[1].at_unix_ms / 1000 - time(NULL)) < 600);
    *(bool *)checked = true;
}

static void test_a_failed_undo_is_skipped_with_a_record(void **state)
{
    (void)state;
    bool checked = false;
    failing = "c";
    use(steps, 3);
    run("k");
    assert_fails(skip_undo("c", "why"), TROTH_EUSAGE, "not at a failed undo");
    failing = "-b";
    assert_ok(steer("k", TROTH_STEER_ABORT));
    assert_true(work());
    assert_troth(bank, "saga show trip k", 0, "troth saga skip --reason TEXT");
    assert_fails(skip_undo("a", "why"), TROTH_EUSAGE, "not at a failed undo");
    assert_fails(skip_undo("b", ""), TROTH_EUSAGE, "who skips the undo and why");
    assert_troth(bank, "status", 1, "waits:    for a person");
    assert_troth(bank, "saga skip trip k a --reason r --yes", 2, "another step's");
    assert_null(strstr(bank->shell.output, "NOT be undone"));
    assert_troth(bank, "saga abort trip k --yes", 2, "still acting");
    assert_null(strstr(bank->shell.output, "UNDO"));
    assert_troth(bank, "init", 0, "the inbox are ready in ");
    assert_troth(bank, "saga skip trip k b --yes", 2, "--reason");
    assert_troth(bank, "saga skip trip k b --reason r </dev/null", 2, "add --yes");

    assert_troth(bank, "saga skip trip k b --reason 'refunded by hand' --yes", 0, "is skipped");
    assert_fails(skip_undo("a", "why"), TROTH_EUSAGE, "not at a failed undo");
    failing = "-a";
    assert_true(work());
    assert_ok(skip_undo("a", "it's {gone}?"));

    assert_false(work());
    assert_run("k", TROTH_SAGA_UNDONE, "a b c -c -b -a ");
    assert_ok(
        troth_saga_show(bank->session, server_name(home), "trip", "k", check_skips, &checked, &bank->err));
    assert_true(checked);
    assert_troth(bank, "saga show trip k", 0, "reason: refunded by hand\n");
    assert_contains(bank->shell.output, "its undo was skipped at 2");

    let_pass(INT64_C(31) * 24 * HOUR_MS);
    use(steps, 3);
    assert_false(work());
    assert_int_equal(rows_in("troth_runs") + rows_in("troth_skips"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        saga_test(test_a_parked_backward_saga_is_undone_at_its_deadline),
        saga_test(test_the_deadline_does_not_wake_a_failed_undo_or_a_forward_saga),
        saga_test(test_a_run_with_changed_steps_is_undone_only_by_a_worker_that_has_its_own),
        saga_test(test_a_step_that_may_have_committed_is_left_to_a_person),
        saga_test(test_the_words_of_an_error_do_not_keep_a_run_from_being_retried),
        saga_test(test_a_worker_records_when_the_oldest_unfinished_run_started),
        saga_test(test_the_upgrade_gives_runs_that_1_0_parked_their_deadlines),
        saga_test(test_all_parked_runs_are_retried_oldest_first),
        saga_test(test_a_failed_undo_is_skipped_with_a_record),
    };
    int failures = 0;
    RUN_ON_EACH_SERVER(tests, failures);
    return failures;
}
