/* A saga's step or an inbox's handler that ignores a failed statement on MySQL or MariaDB is not done. */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"

#include <troth/patterns.h>

static int calls;

/* Each attempt meets a duplicate key. The first ignores it, and the second says that it has handled it. */
static troth_answer transfer_after_a_failure(troth_session *session)
{
    MYSQL *billing = troth_mysql(session, "billing");
    assert_false(my_run(billing, "INSERT INTO accounts VALUES (1, 0)"));
    if (++calls > 1)
        assert_true(troth_mysql_error_handled(billing));
    assert_true(session_transfer(session, 1, calls));
    return TROTH_DONE;
}

static troth_answer act(troth_step *step, troth_session *session, void *context)
{
    (void)step, (void)context;
    return transfer_after_a_failure(session);
}

static troth_answer handle(troth_session *session, const troth_message *message, void *context)
{
    (void)message, (void)context;
    return transfer_after_a_failure(session);
}

static void open_bank(struct bank *bank, const char *troth_lines)
{
    calls = 0;
    bank_configure_patterns(bank, troth_lines);
    bank_drop_store_tables();
    bank_open(bank);
    assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));
}

static void test_a_step_is_done_only_once_it_handles_its_failure(void **state)
{
    static const troth_step_definition step = {.name = "pay", .action = {.transact = act}};
    const troth_saga saga = {.name = "order",
                             .steps = &step,
                             .step_count = 1,
                             .pattern = TROTH_PATTERN_FORWARD,
                             .retries = {.first_pause_ms = 10}};
    struct bank *bank = *state;
    troth_engine *engine;
    troth_saga_state run_state;
    bool worked;
    open_bank(bank, "");
    assert_ok(
        troth_engine_open(bank->tm, "orders", (const troth_saga *[]){&saga, NULL}, &engine, &bank->err));

    assert_ok(troth_saga_run(engine, bank->session, "order", "k", NULL, 0, &run_state, &bank->err));

    assert_int_equal(run_state, TROTH_SAGA_ACTING);
    assert_moved(1, 0);
    assert_eventually((troth_engine_work(engine, bank->session, 20, &worked, NULL), calls == 2), 20000);
    assert_moved(1, 2);
    troth_engine_close(engine);
}

static void test_a_message_takes_effect_only_once_its_handler_handles_its_failure(void **state)
{
    const troth_inbox_options options = {
        .resource = "billing", .queue = "payments", .handle = handle, .retries = {.first_pause_ms = 10}};
    struct bank *bank = *state;
    troth_inbox *inbox;
    bool worked;
    broker_up();
    open_bank(bank, text("broker = %s\n", broker_url()));
    assert_ok(troth_inbox_open(bank->tm, &options, &inbox, &bank->err));
    assert_ok(troth_inbox_declare(inbox, NULL, 0, &bank->err));
    broker_publish("payments", "one", "pay");

    assert_eventually((troth_inbox_work(inbox, bank->session, 20, &worked, NULL), calls == 2), 60000);

    assert_moved(1, 2);
    troth_inbox_close(inbox);
}

static int delete_queue(void **state)
{
    (void)state;
    broker_delete_queue("payments");
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_step_is_done_only_once_it_handles_its_failure),
        bank_test(test_a_message_takes_effect_only_once_its_handler_handles_its_failure),
    };
    return cmocka_run_group_tests(tests, NULL, delete_queue);
}
