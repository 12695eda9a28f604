/*
 * flows.c - what releases since 1.1 store besides, on both servers: waits, signals, a skipped undo, a
 * barrier's result, and an inbox's order. This sample also has `queues`, from `troth inbox save`.
 */
#include "tests/formats/formats.h"
#include "tests/messages/broker.h"

#include <stdlib.h>

#define BARRIER_ID "1600000000-kept"
#define SKIPPER "the-operator"

static const char approval[] = "yes\0by '\\\xff";

static struct bank *bank;
static enum server home;
static bool is_capturing; /* Then the first message of the series must wait. */
static int handled_count;

static troth_answer hold(troth_step *step, troth_session *session, void *unused)
{
    (void)step, (void)session, (void)unused;
    return TROTH_DONE;
}

static troth_answer fail_to_release(troth_step *step, troth_session *session, void *unused)
{
    (void)session, (void)unused;
    return troth_step_explain(step, TROTH_AGAIN, "no reply");
}

static troth_answer pay(troth_step *step, troth_session *session, void *unused)
{
    size_t size = 0;
    (void)unused;
    assert_memory_equal(troth_step_result(step, "approve", &size), approval, sizeof approval);
    assert_int_equal(size, sizeof approval);
    return take_effect(session, home, troth_step_key(step));
}

static const troth_step_definition steps[] = {
    {"hold", .action.transact = hold, .undo.transact = fail_to_release},
    {.name = "approve"},
    {"pay", .action.transact = pay},
};
static const troth_step_options waits[] = {{"approve", .wait.signal = true}};
static const troth_saga loan = {"loan",           1, steps, 3, .retries.attempts = 1, .options = waits,
                                .option_count = 1};

static void work_until_idle(void)
{
    troth_engine *engine;
    assert_ok(troth_engine_open(bank->tm, server_name(home), (const troth_saga *[]){&loan, NULL}, &engine,
                                &bank->err));
    if (is_capturing) {
        assert_ok(troth_saga_start(engine, bank->session, "loan", "waiting", "", 0, &bank->err));
        assert_ok(troth_saga_start(engine, bank->session, "loan", "signalled", "", 0, &bank->err));
        assert_ok(troth_saga_start(engine, bank->session, "loan", "skipped", "", 0, &bank->err));
    }
    for (bool worked = true; worked;)
        assert_ok(troth_engine_work(engine, bank->session, 0, &worked, &bank->err));
    troth_engine_close(engine);
}

static troth_signal_outcome approve(const char *key)
{
    troth_signal_outcome outcome;
    assert_ok(troth_saga_signal(bank->session, server_name(home), "loan", key, "approve", approval,
                                sizeof approval, &outcome, &bank->err));
    return outcome;
}

static void fill_runs(void)
{
    work_until_idle();
    assert_ok(
        troth_saga_steer(bank->session, server_name(home), "loan", "skipped", TROTH_STEER_ABORT, &bank->err));
    work_until_idle();
    assert_ok(troth_saga_skip(bank->session, server_name(home), "loan", "skipped", "hold", SKIPPER, "by hand",
                              &bank->err));
    assert_int_equal(approve("signalled"), TROTH_SIGNAL_ACCEPTED);
}

static troth_answer keep_result(troth_session *session, void *call)
{
    assert_true(is_capturing);
    assert_ok(troth_barrier_set_result(session, call, approval, sizeof approval, &bank->err));
    return TROTH_DONE;
}

static void assert_barrier_gives_result(void)
{
    troth_barrier_call call = {.resource = server_name(home), .id = BARRIER_ID, .phase = TROTH_PHASE_ACTION};
    assert_int_equal(troth_barrier_serve(bank->session, &call, NULL, keep_result, &call, &bank->err),
                     TROTH_DONE);
    assert_int_equal(call.result_size, sizeof approval);
    assert_memory_equal(call.result, approval, sizeof approval);
    free(call.result);
}

static troth_answer handle(troth_session *session, const troth_message *message, void *unused)
{
    (void)unused;
    return is_capturing ? TROTH_AGAIN
                        : take_effect(session, home, text("%d=%s", ++handled_count, message->id));
}

static troth_inbox *open_inbox(void)
{
    troth_inbox *inbox;
    troth_inbox_options options = {.resource = server_name(home),
                                   .queue = text("flows-%s", server_name(home)),
                                   .handle = handle,
                                   .retries = {9, 60000, 60000}};
    assert_ok(troth_inbox_open(bank->tm, &options, &inbox, &bank->err));
    assert_ok(troth_inbox_declare(inbox, NULL, 0, &bank->err));
    return inbox;
}

static void ignore(void *unused, const troth_inbox_info *message)
{
    (void)unused, (void)message;
}

static bool has_stored(troth_inbox *inbox, int count)
{
    size_t total = 0;
    assert_ok(troth_inbox_work(inbox, bank->session, 0, NULL, &bank->err));
    assert_ok(troth_inbox_list(bank->session, server_name(home), &(troth_inbox_selection){0},
                               TROTH_INBOX_LIST_WAITING, ignore, NULL, &total, &bank->err));
    return total == (size_t)count;
}

/* The first message is retrying, the second is held behind it, and the third is still in the queue. */
static void fill_inbox(void)
{
    troth_inbox *inbox = open_inbox();
    broker_publish_series(text("flows-%s", server_name(home)), "customer-7", 1, 2);
    assert_eventually(has_stored(inbox, 2), PATIENCE_MS);
    troth_inbox_close(inbox);
    broker_publish_series(text("flows-%s", server_name(home)), "customer-7", 3, 3);
}

static void configure(void **state)
{
    bank = *state;
    broker_up();
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
}

static void capture_flows(void **state)
{
    configure(state);
    patterns_create(bank);
    for (home = ORDERS; home <= BILLING; home++) {
        fill_runs();
        assert_barrier_gives_result();
        fill_inbox();
    }
    assert_troth(bank, text("inbox save '%s/queues'", bank->directory), 0, "Messages saved: 2.");
    sample_save(bank, "flows", "queues");
}

static void test_waits_signals_skips_and_results_are_whole(void **state)
{
    configure(state);
    patterns_load(bank, "flows");
    for (home = ORDERS; home <= BILLING; home++) {
        assert_troth(bank, text("saga show loan skipped --resource %s", server_name(home)), 0, SKIPPER);
        assert_int_equal(approve("signalled"), TROTH_SIGNAL_DUPLICATE);
        work_until_idle();
        assert_effects(home, "signalled");

        assert_int_equal(approve("waiting"), TROTH_SIGNAL_ACCEPTED);
        work_until_idle();

        assert_effects(home, "signalled waiting");
        assert_barrier_gives_result();
    }
}

static void test_a_key_goes_on_in_order_from_the_tables_and_the_saved_queue(void **state)
{
    configure(state);
    patterns_load(bank, "flows");

    assert_troth(bank, text("inbox restore '%s/queues' --yes", bank->directory), 0, "Messages restored: 2.");

    for (home = ORDERS; home <= BILLING; home++) {
        troth_inbox *inbox = open_inbox();
        handled_count = 0;
        assert_eventually(has_stored(inbox, 0) && handled_count == 3, PATIENCE_MS);
        troth_inbox_close(inbox);
        assert_effects(home, "1=1 2=2 3=3");
    }
}

int run_flows(bool capture)
{
    const struct CMUnitTest captures[] = {sample_test(capture_flows)};
    const struct CMUnitTest tests[] = {
        sample_test(test_waits_signals_skips_and_results_are_whole),
        sample_test(test_a_key_goes_on_in_order_from_the_tables_and_the_saved_queue),
    };
    is_capturing = capture;
    return capture ? cmocka_run_group_tests(captures, NULL, NULL) : cmocka_run_group_tests(tests, NULL, NULL);
}
