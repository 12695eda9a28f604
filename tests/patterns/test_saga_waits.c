/* Steps that wait for a signal or a time. */
#include "tests/patterns/saga_fixture.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* A program that was built with release 1.0 has these sizes compiled in. */
_Static_assert(sizeof(troth_step_definition) == 13 * sizeof(void *), "a step's size must not change");
_Static_assert(sizeof(troth_saga) - offsetof(troth_saga, content_type) == 9 * sizeof(void *),
               "a saga may grow only into its reserved space");

static const troth_step_definition steps[] = {{.name = "a", .action = NOTE("a"), .undo = NOTE("-a")},
                                              {.name = "approval", .undo = NOTE("-approval")},
                                              {.name = "c", .action = NOTE("c")}};
static const troth_isolation isolations[] = {TROTH_READ_COMMITTED, TROTH_REPEATABLE_READ, TROTH_SERIALIZABLE};
enum { ISOLATION_COUNT = sizeof isolations / sizeof *isolations };

static troth_result try_wait(troth_wait wait)
{
    static troth_step_options options;
    options = (troth_step_options){.step = "approval", .wait = wait};
    saga.options = &options;
    saga.option_count = 1;
    return try_to_use(steps, 3);
}

static void use_wait(troth_wait wait)
{
    assert_ok(try_wait(wait));
}

static const troth_wait approval = {.signal = true};
static const troth_wait timely_approval = {.signal = true, .for_ms = HOUR_MS};

static troth_result send_on(troth_session *session, const char *key, troth_signal_outcome *outcome,
                            troth_error *err)
{
    return troth_saga_signal(session, server_name(home), "trip", key, "approval", "yes", 3, outcome, err);
}

static void test_a_run_waits_without_a_worker_until_its_signal_comes(void **state)
{
    (void)state;
    use_wait(approval);
    assert_int_equal(run("k"), TROTH_SAGA_ACTING);
    let_pass(INT64_C(1000) * HOUR_MS);
    assert_false(work());
    assert_true(shown("k").waiting);
    assert_int_equal(shown("k").wait_left_ms, -1);
    assert_int_equal(count_runs(TROTH_SAGA_LIST_PARKED), 0);

    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_ACCEPTED);
    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_DUPLICATE);

    assert_true(work());
    assert_run("k", TROTH_SAGA_DONE, "a c[yes] ");
    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_DUPLICATE);
    assert_int_equal(approve("k", "no"), TROTH_SIGNAL_CONFLICT);
    assert_false(work());
}

static void test_a_signal_may_come_before_the_step_but_not_before_the_run(void **state)
{
    (void)state;
    troth_signal_outcome outcome;
    use_wait(approval);
    assert_fails(send_on(bank->session, "k", &outcome, &bank->err), TROTH_EUSAGE, "not started yet");
    assert_int_equal(outcome, TROTH_SIGNAL_UNKNOWN);
    bank_begin(bank, NULL);
    start("k");
    assert_int_equal(approve("k", ""), TROTH_SIGNAL_ACCEPTED);
    assert_commit(bank, TROTH_OK);
    assert_true(shown("k").signalled[1]);
    assert_true(work());
    assert_run("k", TROTH_SAGA_DONE, "a c[] ");
}

static void test_a_signal_shares_the_fate_of_the_callers_transaction(void **state)
{
    (void)state;
    troth_signal_outcome outcome;
    use_wait(approval);
    run("k");
    bank_begin_transfer(bank, 1);
    assert_int_equal(approve("k", "no"), TROTH_SIGNAL_ACCEPTED);
    assert_fails(send_on(bank->session, "other", &outcome, &bank->err), TROTH_EUSAGE, "no run");
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_false(work());

    bank_begin_transfer(bank, 1);
    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_ACCEPTED);
    assert_commit(bank, TROTH_OK);
    assert_true(work());
    assert_run("k", TROTH_SAGA_DONE, "a c[yes] ");
    assert_moved(1, 10);
}

static void test_a_timeout_is_a_refusal_and_holds_before_a_worker_comes(void **state)
{
    (void)state;
    use_wait(timely_approval);
    run("k");
    assert_in_range(shown("k").wait_left_ms, HOUR_MS - PATIENCE_MS, HOUR_MS);
    let_pass(HOUR_MS);
    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_TOO_LATE);
    assert_true(work());
    assert_run("k", TROTH_SAGA_UNDONE, "a -a ");
    assert_string_equal(shown("k").cause, "step approval: its signal did not come in time");
    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_TOO_LATE);
    assert_int_equal(rows_in("troth_waits") + rows_in("troth_signals"), 0);
}

static void test_a_signal_that_came_in_time_counts_however_late_the_worker_is(void **state)
{
    (void)state;
    use_wait(timely_approval);
    run("k");
    approve("k", "yes");
    let_pass(HOUR_MS);
    assert_true(work());
    assert_run("k", TROTH_SAGA_DONE, "a c[yes] ");
}

static void test_the_run_goes_on_without_an_optional_signal(void **state)
{
    (void)state;
    use_wait((troth_wait){.signal = true, .optional = true, .for_ms = HOUR_MS});
    run("k");
    let_pass(HOUR_MS);
    assert_true(work());
    assert_run("k", TROTH_SAGA_DONE, "a c ");
    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_TOO_LATE);
}

static void test_a_timeout_parks_a_forward_saga_and_a_retry_waits_again(void **state)
{
    (void)state;
    saga.pattern = TROTH_PATTERN_FORWARD;
    use_wait(timely_approval);
    run("k");
    for (int round = 0; round < 2; round++) {
        let_pass(HOUR_MS);
        assert_true(work());
        assert_true(shown("k").parked);
        if (round == 1)
            assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_ACCEPTED);
        assert_ok(steer("k", TROTH_STEER_RETRY));
        assert_true(work());
        assert_int_equal(shown("k").waiting, round == 0);
    }
    assert_run("k", TROTH_SAGA_DONE, "a c[yes] ");
}

static int64_t read_payload(const troth_step *step, void *context)
{
    (void)context;
    return strtoll(troth_step_payload(step, NULL), NULL, 10);
}

static void test_a_run_waits_for_a_time(void **state)
{
    (void)state;
    int64_t later = (int64_t)time(NULL) * 1000 + HOUR_MS;
    const troth_wait waits[] = {{.for_ms = HOUR_MS}, {.until_unix_ms = later}, {.until = read_payload}};
    for (size_t i = 0; i < 3; i++) {
        const char *key = text("%lld", (long long)later - (long long)i);
        troth_signal_outcome outcome;
        trace[0] = '\0';
        use_wait(waits[i]);
        run(key);
        assert_false(work());
        assert_in_range(shown(key).wait_left_ms, HOUR_MS - PATIENCE_MS, HOUR_MS);
        assert_fails(send_on(bank->session, key, &outcome, &bank->err), TROTH_EUSAGE,
                     "that waits for a signal");
        let_pass(HOUR_MS);
        assert_true(work());
        assert_run(key, TROTH_SAGA_DONE, "a c ");
    }
    assert_int_equal(run("1"), TROTH_SAGA_DONE);
    assert_int_equal(run("-1"), TROTH_SAGA_UNDONE);
    assert_contains(shown("-1").cause, "could not work out a time");
}

static void test_the_deadline_and_abort_end_a_wait(void **state)
{
    (void)state;
    saga.deadline_ms = HOUR_MS;
    for (troth_pattern pattern = TROTH_PATTERN_BACKWARD; pattern <= TROTH_PATTERN_TCC; pattern += 2) {
        saga.pattern = pattern;
        use_wait(approval);
        for (int round = 0; round < 4; round++) {
            const char *key = text("%d-%d", (int)pattern, round);
            bool is_signalled = round >= 2;
            trace[0] = '\0';
            run(key);
            if (is_signalled)
                approve(key, "yes");
            if (round % 2 == 0)
                let_pass(HOUR_MS);
            else
                assert_ok(steer(key, TROTH_STEER_ABORT));
            assert_int_equal(approve(key, "yes"),
                             is_signalled ? TROTH_SIGNAL_DUPLICATE : TROTH_SIGNAL_TOO_LATE);
            assert_true(work());
            assert_run(key, TROTH_SAGA_UNDONE, is_signalled ? "a -approval[yes] -a[yes] " : "a -a ");
        }
    }
    assert_int_equal(rows_in("troth_waits"), 0);
}

static void test_a_worker_that_lacks_the_wait_parks_the_run_and_does_not_pass_it(void **state)
{
    (void)state;
    use_wait(approval);
    start("k");
    use_wait((troth_wait){0});
    assert_true(work());
    assert_run("k", TROTH_SAGA_ACTING, "");
    assert_contains(shown("k").error, "a new version");
}

static void test_signals_are_pruned_with_their_runs(void **state)
{
    (void)state;
    saga.keep_ms = HOUR_MS;
    use_wait(approval);
    run("k");
    approve("k", "yes");
    assert_true(work());
    let_pass(HOUR_MS);
    use_wait(approval);
    assert_false(work());
    assert_int_equal(rows_in("troth_runs") + rows_in("troth_signals"), 0);
    assert_int_equal(run("k"), TROTH_SAGA_ACTING);
}

/* ---- Races ---- */

static troth_session *sender;
static troth_isolation sender_isolation;
static pthread_t committer;

static void *commit_once_the_worker_is_blocked(void *result)
{
    const char *blocked = home == ORDERS ? "SELECT count(*) FROM pg_locks WHERE NOT granted"
                                         : "SELECT count(*) FROM information_schema.processlist"
                                           " WHERE info LIKE 'SELECT 1 FROM troth_runs%'";
    for (int64_t end_ms = test_now_ms() + 5000; server_number(home, blocked) == 0 && test_now_ms() < end_ms;)
        test_sleep_ms(5);
    *(troth_result *)result = troth_commit(sender, NULL);
    return NULL;
}

/* The worker calls this just before it begins to wait. */
static int64_t send_meanwhile(const troth_step *step, void *result)
{
    troth_signal_outcome outcome;
    assert_ok(troth_begin(sender, &(troth_options){.isolation = sender_isolation}, &bank->err));
    assert_ok(send_on(sender, troth_step_key(step), &outcome, &bank->err));
    assert_int_equal(pthread_create(&committer, NULL, commit_once_the_worker_is_blocked, result), 0);
    return INT64_MAX;
}

static void test_a_worker_that_is_starting_to_wait_sees_a_signal_that_is_committing(void **state)
{
    (void)state;
    troth_result committed;
    sender = another_session();
    use_wait((troth_wait){.signal = true, .until = send_meanwhile, .context = &committed});
    for (int i = 0; i < ISOLATION_COUNT; i++) {
        sender_isolation = isolations[i];
        troth_saga_state reached = run(text("%d", i));
        pthread_join(committer, NULL);
        assert_int_equal(committed, TROTH_OK);
        assert_int_equal(reached, TROTH_SAGA_DONE);
    }
}

/* Send in a transaction whose snapshot was taken before `meanwhile`, and again if the server refuses that. */
static troth_signal_outcome send_from_the_past(troth_isolation isolation, const char *key,
                                               void (*meanwhile)(const char *key))
{
    troth_signal_outcome outcome;
    assert_ok(troth_begin(sender, &(troth_options){.isolation = isolation}, &bank->err));
    assert_true(session_run(sender, home, "SELECT count(*) FROM accounts"));
    meanwhile(key);
    if (send_on(sender, key, &outcome, &bank->err) == TROTH_OK) {
        assert_ok(troth_commit(sender, &bank->err));
        return outcome;
    }
    assert_int_equal(bank->err.retry, TROTH_RETRY_NOW);
    assert_ok(troth_rollback(sender, &bank->err));
    return approve(key, "yes");
}

static void begin_to_wait(const char *key)
{
    assert_true(work());
    assert_true(shown(key).waiting);
}

static void time_out(const char *key)
{
    begin_to_wait(key);
    let_pass(HOUR_MS);
}

static void signal_first(const char *key)
{
    approve(key, "yes");
}

static void test_a_sender_with_an_old_snapshot_is_told_the_truth(void **state)
{
    (void)state;
    const struct {
        void (*meanwhile)(const char *key);
        troth_signal_outcome outcome;
        troth_saga_state end;
    } cases[] = {{begin_to_wait, TROTH_SIGNAL_ACCEPTED, TROTH_SAGA_DONE},
                 {time_out, TROTH_SIGNAL_TOO_LATE, TROTH_SAGA_UNDONE},
                 {signal_first, TROTH_SIGNAL_DUPLICATE, TROTH_SAGA_DONE}};
    sender = another_session();
    use_wait(timely_approval);
    for (int i = 0; i < 3 * ISOLATION_COUNT; i++) {
        const char key[] = {(char)('a' + i), '\0'};
        start(key);
        assert_int_equal(send_from_the_past(isolations[i / 3], key, cases[i % 3].meanwhile),
                         cases[i % 3].outcome);
        assert_true(work());
        assert_int_equal(shown(key).state, cases[i % 3].end);
    }
}

static atomic_bool is_over;

static void *work_until_over(void *session)
{
    while (!is_over)
        (void)troth_engine_work(engine, session, 5, NULL, NULL);
    return NULL;
}

struct racer {
    const char *key;
    troth_signal_outcome outcome;
};

static bool send_and_linger(troth_session *session, void *context)
{
    struct racer *racer = context;
    bool sent = send_on(session, racer->key, &racer->outcome, NULL) == TROTH_OK;
    test_sleep_ms(3);
    return sent;
}

static void test_a_signal_that_races_the_timeout_counts_if_and_only_if_it_was_accepted(void **state)
{
    (void)state;
    enum { TIMEOUT_MS = 10, ROUNDS = 45 };
    pthread_t worker;
    troth_signal_outcome outcomes[ROUNDS];
    use_wait((troth_wait){.signal = true, .for_ms = TIMEOUT_MS});
    is_over = false;
    assert_int_equal(pthread_create(&worker, NULL, work_until_over, another_session()), 0);
    for (int i = 0; i < ROUNDS; i++) {
        struct racer racer = {.key = text("%d", i)};
        start(racer.key);
        test_sleep_ms(i * 3 * TIMEOUT_MS / ROUNDS);
        assert_ok(troth_run(bank->session, &(troth_options){.isolation = isolations[i % ISOLATION_COUNT]},
                            send_and_linger, &racer, &bank->err));
        outcomes[i] = racer.outcome;
    }
    assert_eventually(count_runs(TROTH_SAGA_LIST_UNFINISHED) == 0, PATIENCE_MS);
    is_over = true;
    pthread_join(worker, NULL);
    for (int i = 0; i < ROUNDS; i++)
        assert_int_equal(outcomes[i], shown(text("%d", i)).state == TROTH_SAGA_DONE ? TROTH_SIGNAL_ACCEPTED
                                                                                    : TROTH_SIGNAL_TOO_LATE);
}

/* ---- Mistakes, the command, and scale ---- */

static void test_bad_waits_and_signals_are_refused(void **state)
{
    (void)state;
    static const char big[TROTH_MAX_SIGNAL + 1];
    troth_signal_outcome outcome;
    const char *resource = server_name(home);
    assert_fails(try_wait((troth_wait){.for_ms = 1, .until_unix_ms = 1}), TROTH_EUSAGE, "only one of for_ms");
    assert_fails(try_wait((troth_wait){.for_ms = -1}), TROTH_EUSAGE, "must be positive");
    assert_fails(try_wait((troth_wait){.signal = true, .optional = true}), TROTH_EUSAGE, "needs both");
    saga.options = (troth_step_options[]){{.step = "a", .wait = approval}, {.step = "a"}};
    assert_fails(try_to_use(steps, 3), TROTH_EUSAGE, "has no action");
    assert_fails(try_to_use(steps + 1, 2), TROTH_EUSAGE, "the name of one of its steps");
    saga.option_count = 2;
    assert_fails(try_to_use(steps, 3), TROTH_EUSAGE, "two sets of options");

    use_wait(approval);
    run("k");
    assert_fails(send_on(bank->session, "k", NULL, &bank->err), TROTH_EUSAGE, "`outcome` is NULL");
    assert_fails(send_on(NULL, "k", &outcome, &bank->err), TROTH_EUSAGE, "session is NULL");
    assert_fails(
        troth_saga_signal(bank->session, resource, "trip", "k", "aproval", "", 0, &outcome, &bank->err),
        TROTH_EUSAGE, "no step named aproval");
    assert_fails(troth_saga_signal(bank->session, resource, "trip", "k", "approval", big, sizeof big,
                                   &outcome, &bank->err),
                 TROTH_EUSAGE, "at most 65536");
    assert_ok(troth_saga_signal(bank->session, resource, "trip", "k", "approval", big, sizeof big - 1,
                                &outcome, &bank->err));
    assert_true(work());
    assert_int_equal(shown("k").result_sizes[1], TROTH_MAX_SIGNAL);
}

static void test_the_command_says_what_a_run_waits_for_and_signals_it(void **state)
{
    (void)state;
    use_wait(timely_approval);
    run("late");
    let_pass(HOUR_MS);
    assert_true(work());
    run("k");
    assert_troth(bank, "status", 0,
                 text("1 run of trip in %s waits for the signal approval.", server_name(home)));
    assert_troth(bank, "saga list", 0, " signal ");
    assert_troth(bank, "saga show trip k", 0, "for the signal approval, for at most another");
    assert_troth(bank, "saga signal trip k approval --payload ok --json", 0, "\"outcome\": \"accepted\"");
    assert_troth(bank, "saga signal trip k approval", 1, "another payload");
    assert_troth(bank, "saga signal trip late approval", 1, "too late");
    assert_troth(bank, "saga signal trip none approval", 2, "no run");
    assert_true(work());
    assert_run("k", TROTH_SAGA_DONE, "a -a a c[ok] ");
}

static void test_the_page_and_the_metrics_count_waiting_runs(void **state)
{
    (void)state;
    use_wait(timely_approval);
    run("j");
    run("k");
    shell_run(&bank->shell,
              "cd '%s' || exit; : >log; timeout 90 '" BUILD_DIRECTORY "/troth' watch --listen 0 >log 2>&1 &\n"
              "get() { curl -sf --noproxy '*' -m 20 \"$(grep -o 'http://[0-9.:]*' log)/$1\"; }\n"
              "until get metrics >metrics || ! kill -0 $!; do sleep 0.05; done\n"
              "{ cat metrics; get; } | grep -E '^troth_waiting|<h1>|approval'; kill $!; wait",
              bank->directory);
    assert_contains(
        bank->shell.output,
        text("troth_waiting_runs{resource=\"%s\",saga=\"trip\",step=\"approval\",waits_for=\"signal\"} 2\n",
             server_name(home)));
    assert_contains(bank->shell.output, ">signal</td><td class=\"count\">2</td>");
    assert_contains(bank->shell.output, "nothing is in doubt");
}

/* How many rows and index entries the bank's session has read. On PostgreSQL, ask within one transaction. */
static long long rows_read(void)
{
    troth_batch *batch;
    long long sum = 0;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, server_name(home),
                    home == ORDERS ? "SELECT relname, pg_stat_get_xact_tuples_returned(oid) FROM pg_class"
                                     " WHERE relname LIKE 'troth%'"
                                   : "SHOW SESSION STATUS LIKE 'Handler_read%'",
                    TROTH_ANY_ROWS);
    assert_ok(troth_batch_run(bank->session, batch, &bank->err));
    for (size_t row = 0; row < (size_t)troth_batch_rows(batch, 0); row++)
        sum += strtoll(troth_batch_value(batch, 0, row, 1, NULL), NULL, 10);
    troth_batch_free(batch);
    return sum;
}

static void keep_count(void *count, const troth_wait_count *waits)
{
    *(size_t *)count = waits->count;
}

static void test_status_and_signals_do_not_read_the_waiting_runs(void **state)
{
    (void)state;
    enum { WAITING = 10000 };
    const char *digits = "(SELECT 0 AS n UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4"
                         " UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)";
    const char *id = "concat(a.n, b.n, c.n, d.n)";
    size_t count = 0;
    use_wait(timely_approval);
    run("k");
    server_run(home,
               text("INSERT INTO troth_runs (name, run_key, id, version, pattern, steps, queue, due_at,"
                    " epoch, step, attempts, started_at, payload) SELECT name, %s%s, %s, version, pattern,"
                    " steps, queue, due_at + a.n, epoch, step, attempts, started_at, payload"
                    " FROM troth_runs, %s a, %s b, %s c, %s d",
                    id, home == ORDERS ? "::bytea" : "", id, digits, digits, digits, digits));
    server_run(home, "INSERT INTO troth_waits SELECT id, 'trip approval?', due_at FROM troth_runs"
                     " WHERE run_key <> 'k'");
    server_run(home,
               home == ORDERS ? "ANALYZE troth_runs, troth_waits" : "ANALYZE TABLE troth_runs, troth_waits");

    bank_begin(bank, NULL);
    long long before = rows_read();
    assert_int_equal(count_runs(TROTH_SAGA_LIST_PARKED), 0);
    assert_ok(troth_saga_count_waits(bank->session, server_name(home), keep_count, &count, &bank->err));
    assert_int_equal(approve("k", "yes"), TROTH_SIGNAL_ACCEPTED);
    assert_in_range(rows_read() - before, TROTH_MAX_WAITS_COUNTED, WAITING / 2);
    assert_commit(bank, TROTH_OK);

    assert_int_equal(count, TROTH_MAX_WAITS_COUNTED);
    assert_true(work());
    assert_false(work());
    assert_run("k", TROTH_SAGA_DONE, "a c[yes] ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        saga_test(test_a_run_waits_without_a_worker_until_its_signal_comes),
        saga_test(test_a_signal_may_come_before_the_step_but_not_before_the_run),
        saga_test(test_a_signal_shares_the_fate_of_the_callers_transaction),
        saga_test(test_a_timeout_is_a_refusal_and_holds_before_a_worker_comes),
        saga_test(test_a_signal_that_came_in_time_counts_however_late_the_worker_is),
        saga_test(test_the_run_goes_on_without_an_optional_signal),
        saga_test(test_a_timeout_parks_a_forward_saga_and_a_retry_waits_again),
        saga_test(test_a_run_waits_for_a_time),
        saga_test(test_the_deadline_and_abort_end_a_wait),
        saga_test(test_a_worker_that_lacks_the_wait_parks_the_run_and_does_not_pass_it),
        saga_test(test_signals_are_pruned_with_their_runs),
        saga_test(test_a_worker_that_is_starting_to_wait_sees_a_signal_that_is_committing),
        saga_test(test_a_sender_with_an_old_snapshot_is_told_the_truth),
        saga_test(test_a_signal_that_races_the_timeout_counts_if_and_only_if_it_was_accepted),
        saga_test(test_bad_waits_and_signals_are_refused),
        saga_test(test_the_command_says_what_a_run_waits_for_and_signals_it),
        saga_test(test_the_page_and_the_metrics_count_waiting_runs),
        saga_test(test_status_and_signals_do_not_read_the_waiting_runs),
    };
    int failures = 0;
    RUN_ON_EACH_SERVER(tests, failures);
    return failures;
}
