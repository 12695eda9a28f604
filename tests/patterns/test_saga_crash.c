/* The order examples keep stock and money right when workers die or stall, and calls come twice or late. */
#include "examples/shop.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/intercept.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WIDGETS = 1000,
    BOXES = 500,
    MONEY = 100000,
    PRICE = 10,
    PATIENCE_MS = 30000,
    STEP_COUNT = 3,
    PAYMENT = 1
};

static const char fits[] = "1";
static const char too_many[] = "600"; /* For the boxes, which are the last step. */

static enum server home; /* Where the engine's table is. */
static struct bank *bank;
static troth_engine *engine;
static troth_saga saga;
static troth_step_definition steps[STEP_COUNT];
static int sold;
static int run_count;

static troth_result open_engine(void)
{
    troth_result result = troth_session_open(bank->tm, &payments_session, &bank->err);
    return result != TROTH_OK ? result
                              : troth_engine_open(bank->tm, server_name(home),
                                                  (const troth_saga *[]){&saga, NULL}, &engine, &bank->err);
}

static void use(const troth_saga *example)
{
    assert_int_equal(example->step_count, STEP_COUNT);
    memcpy(steps, example->steps, sizeof steps);
    saga = *example;
    saga.steps = steps;
    saga.step_timeout_ms = PATIENCE_MS; /* Leases are ended by hand instead. */
    troth_engine_close(engine);
    assert_ok(open_engine());
}

static const char *key(void)
{
    return text("%d", run_count);
}

static troth_result place(const char *quantity)
{
    return troth_saga_run(engine, bank->session, saga.name, key(), quantity, strlen(quantity), NULL,
                          &bank->err);
}

static void note_state(void *state, const troth_saga_info *run)
{
    *(troth_saga_state *)state = run->state;
}

static void recover(void)
{
    assert_eventually(troth_recover(troth_tm_config(bank->tm), NULL, NULL, NULL) == TROTH_OK, PATIENCE_MS);
}

/* End the run's lease, and work. True once the run has ended. */
static bool take_over(troth_saga_state *state)
{
    assert_true(session_run(bank->session, home, "UPDATE troth_runs SET due_at = 0 WHERE queue > ''"));
    assert_ok(troth_engine_work(engine, bank->session, 0, NULL, &bank->err));
    assert_ok(
        troth_saga_show(bank->session, server_name(home), saga.name, key(), note_state, state, &bank->err));
    return *state >= TROTH_SAGA_DONE;
}

/* With nothing held. A new connection for each would be much of the test's time. */
static long long available(enum server server, const char *rows)
{
    troth_batch *batch;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, server_name(server), text("SELECT available, held FROM %s", rows), 1);
    assert_ok(troth_batch_autocommit(bank->session, batch, &bank->err));
    assert_string_equal(troth_batch_value(batch, 0, 0, 1, NULL), "0");
    long long amount = strtoll(troth_batch_value(batch, 0, 0, 0, NULL), NULL, 10);
    troth_batch_free(batch);
    return amount;
}

static void assert_totals(void)
{
    assert_int_equal(available(ORDERS, "stock WHERE item = 'widget'"), WIDGETS - sold);
    assert_int_equal(available(ORDERS, "stock WHERE item = 'box'"), BOXES - sold);
    assert_int_equal(available(BILLING, "wallets"), MONEY - PRICE * sold);
}

/* The caller repeats its order, as it would after any failure, and a worker sees it through. */
static void finish(const char *quantity)
{
    troth_saga_state state = TROTH_SAGA_ACTING;
    assert_ok(
        troth_saga_start(engine, bank->session, saga.name, key(), quantity, strlen(quantity), &bank->err));
    assert_eventually(take_over(&state), PATIENCE_MS);
    assert_int_equal(state, quantity == fits ? TROTH_SAGA_DONE : TROTH_SAGA_UNDONE);
    sold += quantity == fits;
    assert_totals();
}

static _Noreturn void live(const char *quantity, int fatal_call)
{
    bool ready = troth_open(NULL, &bank->tm, NULL) == TROTH_OK &&
                 troth_session_open(bank->tm, &bank->session, NULL) == TROTH_OK && open_engine() == TROTH_OK;
    /* Connect first, so that the calls counted are the run's. */
    ready = ready && session_run(bank->session, ORDERS, "SELECT 1") &&
            session_run(bank->session, BILLING, "SELECT 1") &&
            session_run(payments_session, BILLING, "SELECT 1");
    intercept_die_after(fatal_call);
    _exit(ready && place(quantity) == TROTH_OK ? 0 : 1);
}

static pid_t start_worker(const char *quantity, int fatal_call, int *status)
{
    run_count++;
    pid_t pid = child_fork();
    if (pid == 0)
        live(quantity, fatal_call);
    *status = child_wait(pid);
    return pid;
}

static void crash_everywhere(const troth_saga *example, const char *quantity)
{
    int status;
    int fatal_call = 0;
    use(example);
    do {
        start_worker(quantity, fatal_call++, &status);
        recover();
        finish(quantity);
    } while (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    assert_int_equal(status, 0);
    assert_int_equal(prepared_count(), 0);
    assert_true(fatal_call > 2 * STEP_COUNT);
    print_message("killed at each of %d calls\n", fatal_call - 1);
}

static void test_a_saga_completes_after_a_kill_at_every_call(void **state)
{
    (void)state;
    crash_everywhere(&order_saga, fits);
}

static void test_a_saga_compensates_after_a_kill_at_every_call(void **state)
{
    (void)state;
    crash_everywhere(&order_saga, too_many);
}

static void test_tcc_confirms_after_a_kill_at_every_call(void **state)
{
    (void)state;
    crash_everywhere(&order_tcc, fits);
}

static void test_tcc_cancels_after_a_kill_at_every_call(void **state)
{
    (void)state;
    crash_everywhere(&order_tcc, too_many);
}

static const troth_saga *const examples[] = {&order_saga, &order_tcc};
static troth_action held_back; /* The action that stall() stands in for. */

static troth_answer stall(troth_step *step, void *context)
{
    raise(SIGSTOP);
    return held_back.call(step, context);
}

static troth_answer stall_inside(troth_step *step, troth_session *session, void *context)
{
    raise(SIGSTOP);
    return held_back.transact(step, session, context);
}

/* Its worker stops just before `action`, and makes it only after another has finished the run. */
static void deliver_late(troth_action *action, const char *quantity, bool aborts)
{
    int status;
    held_back = *action;
    *action = held_back.call != NULL ? (troth_action){.call = stall, .context = held_back.context}
                                     : (troth_action){.transact = stall_inside, .context = held_back.context};
    pid_t pid = start_worker(quantity, -1, &status);
    assert_true(WIFSTOPPED(status));
    *action = held_back;
    if (aborts)
        assert_ok(troth_saga_steer(bank->session, server_name(home), saga.name, key(), TROTH_STEER_ABORT,
                                   &bank->err));
    finish(quantity);
    assert_int_equal(kill(pid, SIGCONT), 0);
    assert_int_equal(child_wait(pid), 0);
    assert_totals();
    assert_int_equal(
        server_number(home, "SELECT count(*) FROM troth_runs WHERE queue > '' OR error IS NOT NULL"), 0);
}

static void test_a_stopped_worker_that_wakes_after_a_takeover_changes_nothing(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2; i++) {
        use(examples[i]);
        for (size_t step = 0; step <= PAYMENT; step++) {
            deliver_late(&steps[step].action, fits, false);
            deliver_late(&steps[step].action, too_many, false);
            deliver_late(&steps[step].undo, too_many, false);
            if (saga.pattern == TROTH_PATTERN_TCC)
                deliver_late(&steps[step].confirm, fits, false);
        }
    }
}

static void test_a_payment_that_arrives_after_its_undo_does_nothing(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2; i++) {
        use(examples[i]);
        deliver_late(&steps[PAYMENT].action, too_many, true);
    }
}

/* Every call arrives twice, and the payment once more after each. */
static troth_answer stutter(troth_step *step, void *context)
{
    const troth_action *action = context;
    (void)action->call(step, action->context);
    troth_answer answer = action->call(step, action->context);
    (void)held_back.call(step, held_back.context);
    return answer;
}

static void test_duplicated_and_reordered_calls_take_effect_once(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2; i++) {
        troth_step_definition payment = examples[i]->steps[PAYMENT];
        use(examples[i]);
        held_back = payment.action;
        steps[PAYMENT].action = (troth_action){.call = stutter, .context = &payment.action};
        steps[PAYMENT].undo = (troth_action){.call = stutter, .context = &payment.undo};
        if (saga.pattern == TROTH_PATTERN_TCC)
            steps[PAYMENT].confirm = (troth_action){.call = stutter, .context = &payment.confirm};
        run_count++;
        finish(fits);
        run_count++;
        finish(too_many);
    }
}

static int lose_commits_elsewhere(const struct call *call)
{
    const char *commit = home == ORDERS ? "XA COMMIT" : "COMMIT PREPARED";
    bool commits = call->kind == CALL_SEND && memmem(call->data, call->size, commit, strlen(commit)) != NULL;
    if (!commits || call->moment != BEFORE_CALL)
        return 0;
    shutdown(call->fd, SHUT_RDWR); /* Or libpq would wait for the server to say why. */
    return ECONNRESET;
}

static troth_answer transfer(troth_step *step, troth_session *session, void *context)
{
    (void)step;
    (void)context;
    return session_transfer(session, 1, PRICE) ? TROTH_DONE : TROTH_AGAIN;
}

static troth_answer read_transfer(troth_step *step, void *seen)
{
    (void)step;
    *(long long *)seen = bank_balance(BILLING, 1) - bank_balance(ORDERS, 1);
    return TROTH_DONE;
}

/* An undo that cannot see its action's write would find nothing to undo, and the write would come later. */
static void test_a_run_waits_until_its_last_commit_shows_everywhere(void **state)
{
    (void)state;
    long long seen = -1;
    troth_saga_state reached;
    const troth_step_definition given[STEP_COUNT] = {
        {.name = "a", .action.transact = transfer},
        {.name = "b", .action = {.call = read_transfer, .context = &seen}},
        {.name = "c"}};
    use(&(troth_saga){.name = "late", .steps = given, .step_count = STEP_COUNT, .retries.attempts = 10000});
    run_count++;
    intercept_set(lose_commits_elsewhere);
    assert_ok(place(fits));
    bool ended = take_over(&reached);
    intercept_set(NULL);
    assert_int_equal(seen, -1);
    assert_false(ended);
    assert_eventually(take_over(&reached), PATIENCE_MS);
    assert_int_equal(seen, 2 * PRICE);
}

static int set_up_group(void **state)
{
    bank_set_up(state);
    bank = *state;
    sold = 0;
    bank_drop_store_tables();
    server_run(ORDERS, "DROP TABLE IF EXISTS stock");
    server_run(ORDERS, "CREATE TABLE stock (item text PRIMARY KEY, available int, held int)");
    server_run(ORDERS, text("INSERT INTO stock VALUES ('widget', %d, 0), ('box', %d, 0)", WIDGETS, BOXES));
    server_run(BILLING, "DROP TABLE IF EXISTS wallets");
    server_run(BILLING, "CREATE TABLE wallets (id int PRIMARY KEY, available int, held int)");
    server_run(BILLING, text("INSERT INTO wallets VALUES (1, %d, 0)", MONEY));
    bank_configure_patterns(bank, "");
    assert_int_equal(bank_troth(bank, "init"), 0);
    bank_open(bank);
    return 0;
}

static int tear_down_group(void **state)
{
    troth_engine_close(engine);
    engine = NULL;
    return bank_tear_down(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_saga_completes_after_a_kill_at_every_call),
        cmocka_unit_test(test_a_saga_compensates_after_a_kill_at_every_call),
        cmocka_unit_test(test_tcc_confirms_after_a_kill_at_every_call),
        cmocka_unit_test(test_tcc_cancels_after_a_kill_at_every_call),
        cmocka_unit_test(test_a_stopped_worker_that_wakes_after_a_takeover_changes_nothing),
        cmocka_unit_test(test_a_payment_that_arrives_after_its_undo_does_nothing),
        cmocka_unit_test(test_duplicated_and_reordered_calls_take_effect_once),
        cmocka_unit_test(test_a_run_waits_until_its_last_commit_shows_everywhere),
    };
    home = ORDERS;
    int failures = cmocka_run_group_tests_name("orders", tests, set_up_group, tear_down_group);
    home = BILLING;
    return failures + cmocka_run_group_tests_name("billing", tests, set_up_group, tear_down_group);
}
