/* The saga and TCC engine, with its table on each server in turn. */
#include "tests/support/bank.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <troth/patterns.h>

#define assert_fails(call, expected, words)        \
    do {                                           \
        assert_result(call, expected, &bank->err); \
        assert_contains(bank->err.message, words); \
    } while (0)

enum { HOUR_MS = 3600 * 1000, PATIENCE_MS = 20000 };

static enum server home; /* Where the engine's table is. */
static struct bank *bank;
static troth_engine *engine;
static troth_saga saga;
static char trace[512];    /* The actions attempted, each followed by a space. */
static const char *script; /* Their answers in turn: Done, Again, Outage or Refused. Then all are done. */
static void (*meanwhile)(void); /* Happens within the next action. */

static troth_answer scripted(troth_step *step, void *label)
{
    size_t used = strlen(trace);
    snprintf(trace + used, sizeof trace - used, "%s ", (const char *)label);
    int letter = *script == '\0' ? 'D' : *script++;
    void (*event)(void) = meanwhile;
    meanwhile = NULL;
    if (event != NULL)
        event();
    if (letter == 'O')
        return troth_step_outage(step, "it is down");
    return letter == 'D' ? TROTH_DONE
                         : troth_step_explain(step, letter == 'R' ? TROTH_REFUSED : TROTH_AGAIN, "no luck");
}

/* Moves 10 between the servers, or back again for an undo. */
static troth_answer transfer(troth_step *step, troth_session *session, void *label)
{
    troth_answer answer = scripted(step, label);
    return session_transfer(session, 1, *(const char *)label == '-' ? -10 : 10) ? answer : TROTH_AGAIN;
}

#define CALL(label)                           \
    {                                         \
        .call = scripted, .context = (char[]) \
        {                                     \
            label                             \
        }                                     \
    }
#define TRANSACT(label)                           \
    {                                             \
        .transact = transfer, .context = (char[]) \
        {                                         \
            label                                 \
        }                                         \
    }

static const troth_step_definition calls[] = {{.name = "a", .action = CALL("a"), .undo = CALL("-a")},
                                              {.name = "b", .action = CALL("b"), .undo = CALL("-b")},
                                              {.name = "c", .action = CALL("c"), .undo = CALL("-c")}};
static const troth_step_definition transacts[] = {
    {.name = "a", .action = TRANSACT("a"), .undo = TRANSACT("-a")},
    {.name = "b", .action = TRANSACT("b"), .undo = TRANSACT("-b")}};
static const troth_step_definition tries[] = {{"a", CALL("a"), CALL("-a"), CALL("+a")},
                                              {"b", CALL("b"), CALL("-b"), CALL("+b")}};

static troth_result open_engine(const troth_saga *first, const troth_saga *second)
{
    troth_engine_close(engine);
    return troth_engine_open(bank->tm, server_name(home), (const troth_saga *[]){first, second, NULL},
                             &engine, &bank->err);
}

static void use(const troth_step_definition *steps, size_t count, troth_pattern pattern, const char *answers)
{
    saga.steps = steps;
    saga.step_count = count;
    saga.pattern = pattern;
    script = answers;
    assert_ok(open_engine(&saga, NULL));
}

static troth_result start(const char *key, const char *payload)
{
    return troth_saga_start(engine, bank->session, "order", key, payload, strlen(payload), &bank->err);
}

static troth_saga_state run(void)
{
    troth_saga_state state;
    assert_ok(troth_saga_run(engine, bank->session, "order", "k", NULL, 0, &state, &bank->err));
    return state;
}

static bool work_on(troth_session *session)
{
    bool worked;
    assert_ok(troth_engine_work(engine, session, 0, &worked, &bank->err));
    return worked;
}

static bool work(void)
{
    return work_on(bank->session);
}

/* A pause or a lease runs out. */
static void make_due(void)
{
    server_run(home, "UPDATE troth_runs SET due_at = 0 WHERE queue > '' AND due_at IS NOT NULL");
}

static void resume(int times)
{
    while (times-- > 0) {
        make_due();
        assert_true(work());
    }
}

static void pass_deadline(void)
{
    server_run(home, "UPDATE troth_runs SET deadline_at = 1 WHERE deadline_at IS NOT NULL");
}

static void keep_info(void *copy, const troth_saga_info *info)
{
    *(troth_saga_info *)copy = *info;
    ((troth_saga_info *)copy)->error = text("%s", info->error);
    ((troth_saga_info *)copy)->cause = text("%s", info->cause);
}

static troth_saga_info shown(void)
{
    troth_saga_info info = {0};
    assert_ok(troth_saga_show(bank->session, server_name(home), "order", "k", keep_info, &info, &bank->err));
    assert_non_null(info.error);
    return info;
}

static size_t count(troth_saga_filter filter)
{
    size_t total;
    assert_ok(troth_saga_list(bank->session, server_name(home), filter, 0, NULL, NULL, &total, &bank->err));
    return total;
}

static troth_result steer(troth_steering steering)
{
    return troth_saga_steer(bank->session, server_name(home), "order", "k", steering, &bank->err);
}

static troth_session *another_session(void)
{
    troth_session *session;
    assert_ok(troth_session_open(bank->tm, &session, &bank->err));
    return session;
}

#define assert_run(expected_state, expected_trace)       \
    do {                                                 \
        assert_string_equal(trace, expected_trace);      \
        assert_int_equal(shown().state, expected_state); \
    } while (0)

static void test_a_refusal_undoes_the_earlier_steps_in_reverse(void **state)
{
    (void)state;
    use(calls, 3, TROTH_PATTERN_BACKWARD, "DDR");
    assert_int_equal(run(), TROTH_SAGA_UNDONE);
    assert_run(TROTH_SAGA_UNDONE, "a b c -b -a ");
    assert_string_equal(shown().cause, "step c: no luck");
    assert_false(work());
}

static void test_a_call_of_unknown_outcome_is_undone_too(void **state)
{
    (void)state;
    use(calls, 3, TROTH_PATTERN_BACKWARD, "DAR");
    assert_int_equal(run(), TROTH_SAGA_ACTING);
    resume(1);
    assert_run(TROTH_SAGA_UNDONE, "a b b -b -a ");
}

static void test_a_transact_that_never_committed_is_not_undone(void **state)
{
    (void)state;
    use(transacts, 2, TROTH_PATTERN_BACKWARD, "DAR");
    run();
    assert_moved(1, 10);
    resume(1);
    assert_run(TROTH_SAGA_UNDONE, "a b b -a ");
    assert_moved(1, 0);
}

static troth_answer leave_payload(troth_step *step, void *context)
{
    size_t size;
    const char *payload = troth_step_payload(step, &size);
    troth_step_set_result(step, payload, size);
    return scripted(step, context);
}

static troth_answer compare_result(troth_step *step, void *context)
{
    size_t size;
    size_t result_size;
    const char *payload = troth_step_payload(step, &size);
    const char *result = troth_step_result(step, "a", &result_size);
    bool same = result != NULL && result_size == size && memcmp(result, payload, size + 1) == 0;
    return same && troth_step_result(step, "b", NULL) == NULL && troth_step_result(step, "none", NULL) == NULL
               ? scripted(step, context)
               : TROTH_REFUSED;
}

static const troth_step_definition echoes[] = {
    {.name = "a", .action = {.call = leave_payload, .context = (char[]){"a"}}},
    {.name = "b", .action = {.call = compare_result, .context = (char[]){"b"}}}};

static void test_a_later_claim_reads_the_payload_and_results_byte_for_byte(void **state)
{
    (void)state;
    static char payload[TROTH_MAX_PAYLOAD];
    char key[TROTH_MAX_KEY + 1] = "'\\?{now}";
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (char)i;
    memset(key + strlen(key), 0xff, TROTH_MAX_KEY - strlen(key));
    const size_t sizes[] = {0, 300, sizeof payload};
    for (size_t i = 0; i < 3; i++) {
        use(echoes, 2, TROTH_PATTERN_BACKWARD, "DA");
        key[10] = (char)('0' + i);
        assert_ok(troth_saga_start(engine, bank->session, "order", key, payload, sizes[i], &bank->err));
        resume(2);
    }
    assert_string_equal(trace, "a b b a b b a b b ");
    assert_int_equal(server_number(home, "SELECT count(*) FROM troth_runs WHERE state = 3"), 3);
}

static void test_a_run_keeps_the_version_that_it_started_with(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    assert_ok(start("k", ""));
    troth_saga newer = {.name = "order", .version = UINT32_MAX, .steps = calls + 1, .step_count = 2};
    assert_ok(open_engine(&newer, NULL));
    assert_false(work());
    assert_ok(open_engine(&newer, &saga));
    assert_true(work());
    assert_ok(start("new", ""));
    assert_true(work());
    assert_run(TROTH_SAGA_DONE, "a b c ");
}

static void test_steps_changed_under_a_run_park_it_until_they_are_put_back(void **state)
{
    (void)state;
    use(calls, 2, TROTH_PATTERN_BACKWARD, "");
    assert_ok(start("k", ""));
    use(calls + 1, 2, TROTH_PATTERN_BACKWARD, "");
    assert_true(work());
    assert_contains(shown().error, "a new version");
    use(calls, 2, TROTH_PATTERN_BACKWARD, "");
    assert_ok(steer(TROTH_STEER_RETRY));
    assert_true(work());
    assert_run(TROTH_SAGA_DONE, "a b ");
}

static void test_forward_recovery_retries_and_parks_but_never_undoes(void **state)
{
    (void)state;
    saga.deadline_ms = HOUR_MS;
    use(calls, 3, TROTH_PATTERN_FORWARD, "DARA");
    run();
    resume(1);
    assert_true(shown().parked);
    assert_ok(steer(TROTH_STEER_RETRY));
    pass_deadline(); /* The retry has lifted it. */
    resume(2);
    assert_run(TROTH_SAGA_DONE, "a b b b b c ");
}

static void test_the_deadline_parks_a_forward_saga(void **state)
{
    (void)state;
    saga.deadline_ms = HOUR_MS;
    use(calls, 3, TROTH_PATTERN_FORWARD, "DA");
    run();
    pass_deadline();
    resume(1);
    assert_run(TROTH_SAGA_ACTING, "a b ");
    assert_true(shown().parked);
    assert_string_equal(shown().error, "the deadline passed");
}

static void test_the_deadline_cuts_a_pause_short_and_undoes(void **state)
{
    (void)state;
    saga.deadline_ms = 300;
    use(calls, 3, TROTH_PATTERN_BACKWARD, "A");
    run();
    assert_eventually((work(), shown().state == TROTH_SAGA_UNDONE), PATIENCE_MS);
    assert_string_equal(shown().cause, "the deadline passed");
    assert_null(strchr(trace, 'c'));
}

static void test_the_longest_times_are_stored_whole(void **state)
{
    (void)state;
    saga.deadline_ms = saga.keep_ms = saga.step_timeout_ms = INT64_C(3650) * 24 * HOUR_MS;
    use(transacts, 2, TROTH_PATTERN_BACKWARD, "");
    assert_int_equal(run(), TROTH_SAGA_DONE);
    assert_int_equal(server_number(home, "SELECT deadline_at - started_at FROM troth_runs"),
                     saga.deadline_ms);
}

static void test_pauses_double_up_to_a_limit_and_then_the_run_is_parked(void **state)
{
    (void)state;
    saga.retries = (troth_backoff){5, HOUR_MS, INT64_C(5) * HOUR_MS};
    use(calls, 1, TROTH_PATTERN_BACKWARD, "AAAAAA");
    run();
    const int64_t hours[] = {1, 2, 4, 5};
    for (size_t i = 0; i < 4; i++) {
        assert_in_range(shown().due_in_ms, hours[i] * HOUR_MS / 2 - PATIENCE_MS, hours[i] * HOUR_MS);
        assert_false(work());
        assert_fails(steer(TROTH_STEER_RETRY), TROTH_EUSAGE, "is parked");
        resume(1);
    }
    assert_int_equal(count(TROTH_SAGA_LIST_PARKED), 1);
    assert_int_equal(shown().due_in_ms, -1);
    assert_string_equal(shown().error, "step a: no luck");

    assert_ok(steer(TROTH_STEER_RETRY));
    assert_true(work());
    assert_false(shown().parked);
    resume(1);
    assert_run(TROTH_SAGA_DONE, "a a a a a a a ");
}

static void test_an_outage_uses_up_no_attempt_and_a_long_one_is_reported(void **state)
{
    (void)state;
    saga.retries.attempts = 2;
    use(calls, 2, TROTH_PATTERN_BACKWARD, "OOOADROOO");
    run();
    assert_false(shown().parked);
    resume(2);
    assert_true(shown().parked);
    assert_string_equal(shown().error, "step a: it is down");
    resume(1);
    assert_false(shown().parked);
    resume(4);
    assert_run(TROTH_SAGA_UNDONE, "a a a a a b -a -a -a -a ");
}

static void test_a_run_that_no_worker_takes_counts_as_parked(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    assert_ok(troth_saga_run(engine, bank->session, "order", "finished", NULL, 0, NULL, &bank->err));
    assert_ok(start("k", ""));
    assert_int_equal(count(TROTH_SAGA_LIST_PARKED), 0);

    server_run(home, "UPDATE troth_runs SET due_at = started_at - 301000");

    assert_int_equal(count(TROTH_SAGA_LIST_PARKED), 1);
    assert_true(shown().parked);
    assert_int_equal(bank_troth(bank, "status"), 1);
    assert_contains(bank->shell.output, "no worker takes it");
    assert_ok(steer(TROTH_STEER_ABANDON));
    assert_int_equal(bank_troth(bank, "status"), 0);
}

static void test_abort_undoes_what_was_attempted_and_no_more(void **state)
{
    (void)state;
    use(calls, 3, TROTH_PATTERN_FORWARD, "DA");
    run();
    assert_ok(steer(TROTH_STEER_ABORT));
    assert_true(work());
    assert_run(TROTH_SAGA_UNDONE, "a b -b -a ");
    assert_fails(steer(TROTH_STEER_ABORT), TROTH_EUSAGE, "still acting");

    server_run(home, "DELETE FROM troth_runs");
    assert_ok(start("k", ""));
    assert_ok(steer(TROTH_STEER_ABORT));
    assert_true(work());
    assert_run(TROTH_SAGA_UNDONE, "a b -b -a ");
}

static void test_a_refused_undo_parks_the_run_until_it_is_abandoned(void **state)
{
    (void)state;
    use(calls, 3, TROTH_PATTERN_BACKWARD, "DRR");
    assert_int_equal(run(), TROTH_SAGA_UNDOING);
    assert_int_equal(count(TROTH_SAGA_LIST_PARKED), 1);
    assert_ok(steer(TROTH_STEER_ABANDON));
    assert_false(work());
    assert_run(TROTH_SAGA_ABANDONED, "a b -a ");
    assert_int_equal(count(TROTH_SAGA_LIST_UNFINISHED), 0);
}

static void test_starting_twice_makes_one_run(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    assert_int_equal(run(), TROTH_SAGA_DONE);
    assert_int_equal(run(), TROTH_SAGA_DONE);
    assert_ok(start("k", ""));
    assert_fails(start("k", "other"), TROTH_EUSAGE, "another payload");
    assert_false(work());
    assert_string_equal(trace, "a ");
    assert_ok(start("K", ""));
    assert_ok(start("k ", ""));
    assert_int_equal(count(TROTH_SAGA_LIST_ALL), 3);
}

static void begin_order(void)
{
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 10));
}

static void test_a_start_shares_the_fate_of_the_callers_transaction(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    begin_order();
    assert_ok(start("k", ""));
    assert_false(work_on(another_session()));
    assert_ok(troth_rollback(bank->session, &bank->err));
    assert_int_equal(count(TROTH_SAGA_LIST_ALL), 0);

    begin_order();
    assert_ok(start("k", ""));
    assert_ok(start("k", ""));
    assert_commit(bank, TROTH_OK);
    begin_order();
    assert_fails(start("k", "other"), TROTH_EUSAGE, "another payload");
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 10);
    assert_true(work());
    assert_run(TROTH_SAGA_DONE, "a ");
}

static void test_a_start_sees_a_run_that_is_newer_than_its_snapshot(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    bank_begin(bank, &(troth_options){.isolation = TROTH_REPEATABLE_READ});
    assert_true(session_run(bank->session, home, "SELECT count(*) FROM troth_runs"));
    assert_ok(troth_saga_start(engine, another_session(), "order", "k", "first", 5, &bank->err));

    assert_int_not_equal(start("k", "other"), TROTH_OK);

    assert_int_not_equal(troth_commit(bank->session, NULL), TROTH_OK);
}

static void test_tcc_confirms_until_it_succeeds_whatever_the_limit_and_deadline(void **state)
{
    (void)state;
    saga.retries.attempts = 2;
    use(tries, 2, TROTH_PATTERN_TCC, "DDDAARA");
    assert_int_equal(run(), TROTH_SAGA_CONFIRMING);
    assert_fails(steer(TROTH_STEER_ABORT), TROTH_EUSAGE, "still acting");
    pass_deadline();
    resume(3);
    assert_true(shown().parked);
    resume(1);
    assert_run(TROTH_SAGA_DONE, "a b +a +b +b +b +b +b ");
    assert_false(shown().parked);
}

static void test_tcc_cancels_until_it_succeeds_once_a_try_runs_out(void **state)
{
    (void)state;
    saga.retries.attempts = 2;
    use(tries, 2, TROTH_PATTERN_TCC, "DAAAAA");
    run();
    resume(4);
    assert_run(TROTH_SAGA_UNDONE, "a b b -b -b -b -b -a ");
}

static void test_tcc_cancels_on_its_deadline(void **state)
{
    (void)state;
    use(tries, 2, TROTH_PATTERN_TCC, "DA");
    run();
    pass_deadline();
    resume(1);
    assert_run(TROTH_SAGA_UNDONE, "a b -b -a ");
}

static void outlast_deadline(void)
{
    test_sleep_ms(saga.deadline_ms + 10);
}

static void test_tcc_does_not_confirm_a_try_that_ended_late(void **state)
{
    (void)state;
    saga.deadline_ms = 300;
    meanwhile = outlast_deadline;
    use(tries, 1, TROTH_PATTERN_TCC, "");
    assert_int_equal(run(), TROTH_SAGA_UNDONE);
    assert_null(strchr(trace, '+'));
}

static void be_taken_over(void)
{
    make_due();
    assert_true(work_on(another_session()));
}

static void test_a_transact_that_was_taken_over_takes_effect_once(void **state)
{
    (void)state;
    meanwhile = be_taken_over;
    use(transacts, 2, TROTH_PATTERN_BACKWARD, "");
    run();
    assert_run(TROTH_SAGA_DONE, "a a b ");
    assert_moved(1, 20);
}

static void test_a_refusal_from_a_worker_that_was_taken_over_undoes_nothing(void **state)
{
    (void)state;
    use(calls, 2, TROTH_PATTERN_BACKWARD, "DAR");
    run();
    meanwhile = be_taken_over;
    resume(1);
    assert_run(TROTH_SAGA_DONE, "a b b b ");
}

static troth_answer transfer_or_refuse(troth_step *step, troth_session *session, void *context)
{
    (void)step;
    (void)context;
    return session_transfer(session, 1, 10) ? TROTH_DONE : TROTH_REFUSED;
}

static void test_a_database_that_cannot_be_reached_is_named_and_is_no_refusal(void **state)
{
    (void)state;
    static const troth_step_definition steps[] = {{.name = "a", .action.transact = transfer_or_refuse}};
    enum server away = other_server(home);
    saga.retries.attempts = 1; /* Nor does it use that up. */
    use(steps, 1, TROTH_PATTERN_BACKWARD, "");
    server_kill(away);
    troth_saga_state reached = run();
    server_start(away);
    assert_int_equal(reached, TROTH_SAGA_ACTING);
    assert_contains(shown().error, server_name(away));
    resume(1);
    assert_int_equal(shown().state, TROTH_SAGA_DONE);
    assert_moved(1, 10);
}

static troth_answer refuse_after_a_deadlock(troth_step *step, troth_session *session, void *context)
{
    if (strcmp(trace, "") != 0)
        return transfer_or_refuse(step, session, context);
    trace[0] = 'a';
    trace[1] = '\0';
    (void)session_run(session, ORDERS, "DO $$BEGIN RAISE deadlock_detected; END$$");
    return TROTH_REFUSED;
}

static void test_a_statement_that_lost_a_deadlock_is_no_refusal(void **state)
{
    (void)state;
    static const troth_step_definition steps[] = {{.name = "a", .action.transact = refuse_after_a_deadlock}};
    use(steps, 1, TROTH_PATTERN_BACKWARD, "");
    assert_int_equal(run(), TROTH_SAGA_DONE);
    assert_string_equal(trace, "a");
    assert_moved(1, 10);
}

static troth_answer refuse_well_after_a_deadlock(troth_step *step, troth_session *session, void *context)
{
    if (strcmp(trace, "") != 0)
        return transfer_or_refuse(step, session, context);
    trace[0] = 'a';
    trace[1] = '\0';
    (void)session_run(session, BILLING, "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213");
    (void)session_run(session, BILLING, "SELECT 1");
    return TROTH_REFUSED;
}

static void test_a_later_mysql_statement_does_not_make_a_deadlock_a_refusal(void **state)
{
    (void)state;
    static const troth_step_definition steps[] = {
        {.name = "a", .action.transact = refuse_well_after_a_deadlock}};
    use(steps, 1, TROTH_PATTERN_BACKWARD, "");
    assert_int_equal(run(), TROTH_SAGA_DONE);
    assert_moved(1, 10);
}

static bool was_parked;

static void note_parking(void)
{
    was_parked = shown().parked;
}

static void test_a_confirm_whose_workers_keep_dying_is_reported(void **state)
{
    (void)state;
    use(tries, 1, TROTH_PATTERN_TCC, "DA");
    run();
    server_run(home, "UPDATE troth_runs SET attempts = 20"); /* As claims that ended in no write leave it. */
    was_parked = false;
    meanwhile = note_parking;
    resume(1);
    assert_true(was_parked);
    assert_run(TROTH_SAGA_DONE, "a +a +a ");
    assert_false(shown().parked);
}

static troth_answer commit_by_itself(troth_step *step, troth_session *session, void *context)
{
    (void)step;
    (void)context;
    return session_transfer(session, 1, 10) && troth_commit(session, NULL) == TROTH_OK ? TROTH_DONE
                                                                                       : TROTH_AGAIN;
}

static void test_a_transact_that_commits_by_itself_is_parked_and_not_repeated(void **state)
{
    (void)state;
    static const troth_step_definition steps[] = {{.name = "a", .action.transact = commit_by_itself}};
    use(steps, 1, TROTH_PATTERN_BACKWARD, "");
    run();
    assert_true(shown().parked);
    assert_contains(shown().error, "after its transaction had ended");
    assert_moved(1, 10);
}

enum { WORKERS = 6, RUNS = 100 };
static atomic_int visits[RUNS];
static atomic_int visit_count;
static atomic_int worker_failures;

static troth_answer visit(troth_step *step, void *context)
{
    (void)context;
    visits[strtol(troth_step_key(step), NULL, 10)]++;
    visit_count++;
    return TROTH_DONE;
}

static void *work_until_all_are_visited(void *session)
{
    for (int64_t end_ms = test_now_ms() + PATIENCE_MS; visit_count < 2 * RUNS && test_now_ms() < end_ms;)
        worker_failures += troth_engine_work(engine, session, 20, NULL, NULL) != TROTH_OK;
    return NULL;
}

static void test_many_workers_never_take_the_same_run(void **state)
{
    (void)state;
    static const troth_step_definition steps[] = {{.name = "a", .action.call = visit},
                                                  {.name = "b", .action.call = visit}};
    pthread_t workers[WORKERS];
    use(steps, 2, TROTH_PATTERN_BACKWARD, "");
    visit_count = worker_failures = 0;
    bank_begin(bank, NULL);
    for (int i = 0; i < RUNS; i++) {
        visits[i] = 0;
        assert_ok(start(text("%d", i), ""));
    }
    assert_commit(bank, TROTH_OK);
    for (int i = 0; i < WORKERS; i++)
        assert_int_equal(pthread_create(&workers[i], NULL, work_until_all_are_visited, another_session()), 0);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    assert_int_equal(worker_failures, 0);
    for (int i = 0; i < RUNS; i++)
        assert_int_equal(visits[i], 2);
    assert_int_equal(count(TROTH_SAGA_LIST_UNFINISHED), 0);
}

static void test_pruning_takes_only_expired_runs_and_waits_for_no_lock(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    const char *const keys[] = {"expired", "locked", "recent"};
    for (size_t i = 0; i < 3; i++)
        assert_ok(troth_saga_run(engine, bank->session, "order", keys[i], NULL, 0, NULL, &bank->err));
    server_run(home, "UPDATE troth_runs SET due_at = 1 WHERE run_key <> 'recent'");
    script = "A";
    run();
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, home,
                            "UPDATE troth_runs SET epoch = 9 WHERE name = 'order' AND run_key = 'locked'"));
    assert_false(work_on(another_session()));
    assert_commit(bank, TROTH_OK);
    assert_int_equal(count(TROTH_SAGA_LIST_ALL), 3);
    assert_int_equal(server_number(home, "SELECT count(*) FROM troth_runs WHERE run_key = 'expired'"), 0);
}

static void test_bad_definitions_are_refused_by_name(void **state)
{
    (void)state;
    const troth_step_definition twins[] = {{.name = "a"}, {.name = "a"}};
    const troth_step_definition both[] = {{.name = "a", .undo = {.transact = transfer, .call = scripted}}};
    const troth_step_definition nameless[] = {{0}};
    const struct {
        troth_saga saga;
        const char *words;
    } cases[] = {
        {{.name = "two words", .steps = calls, .step_count = 1}, "needs a name"},
        {{.name = "s", .steps = calls}, "from 1 to 64 steps"},
        {{.name = "s", .steps = calls, .step_count = TROTH_MAX_STEPS + 1}, "from 1 to 64 steps"},
        {{.name = "s", .steps = twins, .step_count = 2}, "saga s, step 1: step 0 has the same name"},
        {{.name = "s", .steps = both, .step_count = 1}, "only one of"},
        {{.name = "s", .steps = nameless, .step_count = 1}, "step 0: it needs a name"},
        {{.name = "s", .steps = tries, .step_count = 1}, "only TCC confirms"},
        {{.name = "s", .steps = calls, .step_count = 1, .keep_ms = -5}, "ten years"},
        {{.name = "s", .steps = calls, .step_count = 1, .retries.first_pause_ms = -1}, "a pause"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        assert_fails(open_engine(&cases[i].saga, NULL), TROTH_EUSAGE, cases[i].words);
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    assert_fails(open_engine(&saga, &saga), TROTH_EUSAGE, "two definitions");
    assert_fails(open_engine(NULL, NULL), TROTH_EUSAGE, "at least one");
    assert_fails(start("k", ""), TROTH_EUSAGE, "the engine is NULL");
    assert_fails(troth_engine_open(bank->tm, server_name(other_server(home)),
                                   (const troth_saga *[]){&saga, NULL}, &engine, &bank->err),
                 TROTH_ECONFIG, "patterns = true");
}

static void test_bad_calls_are_refused(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    assert_fails(start("", ""), TROTH_EUSAGE, "a key of 1 to 200");
    assert_fails(start(text("%201d", 1), ""), TROTH_EUSAGE, "a key of 1 to 200");
    assert_fails(troth_saga_start(engine, bank->session, "order", "k", "", TROTH_MAX_PAYLOAD + 1, &bank->err),
                 TROTH_EUSAGE, "at most");
    assert_fails(troth_saga_start(engine, bank->session, "odd", "k", "", 0, &bank->err), TROTH_EUSAGE,
                 "no saga named odd");
    assert_fails(troth_saga_start(engine, NULL, "order", "k", "", 0, &bank->err), TROTH_EUSAGE,
                 "session is NULL");
    assert_fails(troth_engine_work(engine, NULL, 0, NULL, &bank->err), TROTH_EUSAGE, "session is NULL");
    assert_fails(steer(TROTH_STEER_ABANDON), TROTH_EUSAGE, "no run with that key");
    bank_begin(bank, NULL);
    assert_fails(troth_engine_work(engine, bank->session, 0, NULL, &bank->err), TROTH_EUSAGE,
                 "a transaction is open");
    assert_commit(bank, TROTH_OK);
    assert_int_equal(count(TROTH_SAGA_LIST_ALL), 0);
}

static void test_results_beyond_the_limit_are_not_kept(void **state)
{
    (void)state;
    static char payload[TROTH_MAX_PAYLOAD / 2 + 1];
    const troth_step_definition steps[] = {echoes[0], {.name = "b", .action = echoes[0].action}};
    use(steps, 2, TROTH_PATTERN_BACKWARD, "");
    assert_ok(troth_saga_run(engine, bank->session, "order", "k", payload, sizeof payload, NULL, &bank->err));
    assert_run(TROTH_SAGA_ACTING, "a a ");
    assert_contains(shown().error, "step b: its result cannot be kept");
}

static void test_a_newer_format_is_left_alone(void **state)
{
    (void)state;
    use(calls, 1, TROTH_PATTERN_BACKWARD, "");
    server_run(home, "UPDATE troth_formats SET version = version + 1 WHERE name = 'runs'");
    assert_fails(start("k", ""), TROTH_ERESOURCE, "newer format");
    assert_int_not_equal(bank_troth(bank, "init"), 0);
    assert_contains(bank->shell.output, "upgrade Troth");
    server_run(home, "UPDATE troth_formats SET version = version - 1 WHERE name = 'runs'");
    assert_int_equal(run(), TROTH_SAGA_DONE);
}

static void test_a_live_session_works_again_once_dropped_tables_are_made_by_hand(void **state)
{
    (void)state;
    use(transacts, 2, TROTH_PATTERN_BACKWARD, "");
    assert_ok(start("k", ""));
    assert_true(work());
    bank_drop_store_tables();
    assert_fails(start("k", ""), TROTH_ERESOURCE, "run `troth init`");
    assert_int_not_equal(troth_engine_work(engine, bank->session, 0, NULL, &bank->err), TROTH_OK);
    assert_contains(bank->err.message, "run `troth init`");
    assert_int_equal(bank_troth(bank, text("init --sql >'%s/init.sql'", bank->directory)), 0);
    sandbox_run("sql %s <'%s/init.sql'", server_name(home), bank->directory);
    assert_ok(start("k", ""));
    assert_int_equal(bank_troth(bank, "init"), 0);
    assert_true(work());
    assert_moved(1, 40);
}

static void spoil_statements(void)
{
    if (home == ORDERS)
        assert_true(session_run(bank->session, ORDERS, "DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$"));
    else
        server_run(BILLING, "ALTER TABLE troth_runs FORCE");
}

static void test_stale_prepared_statements_go_unnoticed(void **state)
{
    (void)state;
    use(calls, 2, TROTH_PATTERN_BACKWARD, "");
    for (int i = 0; i < 8; i++) {
        if (i > 5)
            spoil_statements();
        assert_ok(start(text("%d", i), ""));
        if (i > 5)
            spoil_statements();
        meanwhile = i > 5 ? spoil_statements : NULL;
        assert_true(work());
    }
    assert_int_equal(count(TROTH_SAGA_LIST_UNFINISHED), 0);
}

static int set_up(void **state)
{
    (void)state;
    saga = (troth_saga){.name = "order", .version = 1, .retries.first_pause_ms = HOUR_MS};
    trace[0] = '\0';
    meanwhile = NULL;
    server_run(home, "DELETE FROM troth_runs");
    server_run(ORDERS, text("UPDATE accounts SET balance = %d", OPENING_BALANCE));
    server_run(BILLING, text("UPDATE accounts SET balance = %d", OPENING_BALANCE));
    bank_open(bank);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    troth_engine_close(engine);
    engine = NULL;
    bank_close(bank);
    return 0;
}

static int set_up_group(void **state)
{
    bank_set_up(state);
    bank = *state;
    bank_drop_store_tables();
    bank_configure(
        bank, "",
        text("[resource orders]\nurl = %s\npatterns = %d\n[resource billing]\nurl = %s\npatterns = %d\n",
             server_url(ORDERS), home == ORDERS, server_url(BILLING), home == BILLING));
    if (bank_troth(bank, "init") != 0)
        fail_msg("%s", bank->shell.output);
    return 0;
}

#define saga_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        saga_test(test_a_refusal_undoes_the_earlier_steps_in_reverse),
        saga_test(test_a_call_of_unknown_outcome_is_undone_too),
        saga_test(test_a_transact_that_never_committed_is_not_undone),
        saga_test(test_a_later_claim_reads_the_payload_and_results_byte_for_byte),
        saga_test(test_a_run_keeps_the_version_that_it_started_with),
        saga_test(test_steps_changed_under_a_run_park_it_until_they_are_put_back),
        saga_test(test_forward_recovery_retries_and_parks_but_never_undoes),
        saga_test(test_the_deadline_parks_a_forward_saga),
        saga_test(test_the_deadline_cuts_a_pause_short_and_undoes),
        saga_test(test_the_longest_times_are_stored_whole),
        saga_test(test_pauses_double_up_to_a_limit_and_then_the_run_is_parked),
        saga_test(test_an_outage_uses_up_no_attempt_and_a_long_one_is_reported),
        saga_test(test_a_run_that_no_worker_takes_counts_as_parked),
        saga_test(test_a_start_sees_a_run_that_is_newer_than_its_snapshot),
        saga_test(test_abort_undoes_what_was_attempted_and_no_more),
        saga_test(test_a_refused_undo_parks_the_run_until_it_is_abandoned),
        saga_test(test_starting_twice_makes_one_run),
        saga_test(test_a_start_shares_the_fate_of_the_callers_transaction),
        saga_test(test_tcc_confirms_until_it_succeeds_whatever_the_limit_and_deadline),
        saga_test(test_tcc_cancels_until_it_succeeds_once_a_try_runs_out),
        saga_test(test_tcc_cancels_on_its_deadline),
        saga_test(test_tcc_does_not_confirm_a_try_that_ended_late),
        saga_test(test_a_transact_that_was_taken_over_takes_effect_once),
        saga_test(test_a_refusal_from_a_worker_that_was_taken_over_undoes_nothing),
        saga_test(test_a_database_that_cannot_be_reached_is_named_and_is_no_refusal),
        saga_test(test_a_statement_that_lost_a_deadlock_is_no_refusal),
        saga_test(test_a_later_mysql_statement_does_not_make_a_deadlock_a_refusal),
        saga_test(test_a_confirm_whose_workers_keep_dying_is_reported),
        saga_test(test_a_transact_that_commits_by_itself_is_parked_and_not_repeated),
        saga_test(test_many_workers_never_take_the_same_run),
        saga_test(test_pruning_takes_only_expired_runs_and_waits_for_no_lock),
        saga_test(test_bad_definitions_are_refused_by_name),
        saga_test(test_bad_calls_are_refused),
        saga_test(test_results_beyond_the_limit_are_not_kept),
        saga_test(test_a_newer_format_is_left_alone),
        saga_test(test_a_live_session_works_again_once_dropped_tables_are_made_by_hand),
        saga_test(test_stale_prepared_statements_go_unnoticed),
    };
    home = ORDERS;
    int failures = cmocka_run_group_tests_name("orders", tests, set_up_group, bank_tear_down);
    home = BILLING;
    return failures + cmocka_run_group_tests_name("billing", tests, set_up_group, bank_tear_down);
}
