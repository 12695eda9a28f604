/* The trace callback hears of each phase on each resource, with its timing and its failure. */
#include "tests/support/bank.h"

#include <stdio.h>
#include <time.h>

static struct {
    char phases[1024];
    char id[TROTH_ID_SIZE];
    char failure[1024];                        /* The last. */
    troth_span first[TROTH_SPAN_ROLLBACK + 1]; /* Of each kind. Only its numbers are still valid. */
} seen;

static void note(void *context, const troth_span *span)
{
    (void)context;
    size_t length = strlen(seen.phases);
    snprintf(seen.phases + length, sizeof seen.phases - length, "%s(%s)%s ", span->name, span->resource,
             span->failure == NULL ? "" : "!");
    snprintf(seen.id, sizeof seen.id, "%s", span->id);
    if (span->failure != NULL)
        snprintf(seen.failure, sizeof seen.failure, "%s", span->failure);
    if (seen.first[span->kind].start_us == 0)
        seen.first[span->kind] = *span;
}

static struct bank *open_traced(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    memset(&seen, 0, sizeof seen);
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    troth_config_on_trace(config, note, NULL);
    assert_ok(troth_open_config(config, &bank->tm, &bank->err));
    troth_config_free(config);
    assert_ok(troth_session_open(bank->tm, &bank->session, &bank->err));
    return bank;
}

static troth_result commit_batch_with(struct bank *bank, const char *sql)
{
    troth_batch *batch;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "orders", sql, 1);
    batch_add_transfer(batch, 1, 10);
    troth_batch_keep_order(batch);
    troth_result result = troth_batch_commit(bank->session, batch, NULL, &bank->err);
    troth_batch_free(batch);
    return result;
}

static void test_a_commit_reports_every_phase_on_every_resource(void **state)
{
    static const char *const phases[] = {"connect", "start", "prepare", "commit"};
    struct bank *bank = open_traced(state);
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, 1, 10));

    assert_commit(bank, TROTH_OK);

    for (size_t i = 0; i < sizeof phases / sizeof phases[0]; i++) {
        EACH_SERVER (server)
            assert_contains(seen.phases, text("%s(%s) ", phases[i], server_name(server)));
    }
    assert_contains(seen.phases, "decide() commit(orders) commit(billing) transaction() ");
    assert_string_equal(seen.id, troth_id(bank->session));
    assert_string_equal(seen.failure, "");
}

static void test_a_slow_statement_shows_in_its_own_span(void **state)
{
    struct bank *bank = open_traced(state);
    const troth_span *whole = &seen.first[TROTH_SPAN_TRANSACTION];
    const troth_span *work = &seen.first[TROTH_SPAN_WORK];

    assert_ok(commit_batch_with(bank, "SELECT pg_sleep(0.2)"));

    assert_contains(seen.phases, "work(orders) ");
    assert_in_range(work->duration_us, 200000, whole->duration_us);
    assert_in_range(work->start_us, whole->start_us, whole->start_us + whole->duration_us - 200000);
    assert_in_range(whole->start_us / 1000000, time(NULL) - 30, time(NULL) + 1);
}

static void test_a_failure_marks_its_phase_and_the_transaction(void **state)
{
    struct bank *bank = open_traced(state);

    assert_result(commit_batch_with(bank, "SELECT 1 / 0"), TROTH_ROLLED_BACK, &bank->err);

    assert_contains(seen.phases, "work(orders)! ");
    assert_contains(seen.phases, "rollback(orders) ");
    assert_contains(seen.phases, "transaction()! ");
    assert_contains(seen.failure, "division by zero");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_commit_reports_every_phase_on_every_resource),
        bank_test(test_a_slow_statement_shows_in_its_own_span),
        bank_test(test_a_failure_marks_its_phase_and_the_transaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
