/* `troth saga`, and parked runs in status, doctor and watch, with a real engine on each server. */
#include "tests/support/bank.h"

#include <troth/patterns.h>

#define TROTH "'" BUILD_DIRECTORY "/troth'"

static const char odd_key[] = "-a'b \\x41 $(touch taken) <b>\n\033[2J\xff";
static const char odd_payload[] = "a\0\xfe\033[2J";

static troth_engine *engine;
static bool is_broken;
static int undone_count;

static troth_answer reserve(troth_step *step, void *context)
{
    (void)context;
    troth_step_set_result(step, "seat 7", 6);
    return TROTH_DONE;
}

static troth_answer release(troth_step *step, void *context)
{
    (void)step;
    (void)context;
    undone_count++;
    return TROTH_DONE;
}

static troth_answer charge(troth_step *step, void *context)
{
    (void)context;
    return is_broken ? troth_step_explain(step, TROTH_AGAIN, "no <i>card</i>\033[2J") : TROTH_DONE;
}

static const troth_step_definition saga_steps[] = {
    {.name = "reserve", .action.call = reserve, .undo.call = release},
    {.name = "charge", .action.call = charge},
};
static const troth_step_definition tcc_steps[] = {
    {.name = "hold", .action.call = reserve, .undo.call = release, .confirm.call = charge},
};
static const troth_saga order = {
    .name = "order", .steps = saga_steps, .step_count = 2, .retries.attempts = 1};
static const troth_saga booking = {.name = "booking",
                                   .steps = tcc_steps,
                                   .step_count = 1,
                                   .pattern = TROTH_PATTERN_TCC,
                                   .retries.attempts = 1};

static void configure(struct bank *bank)
{
    bank_drop_store_tables();
    bank_configure_patterns(bank, "");
}

static int set_up(void **state)
{
    bank_set_up(state);
    configure(*state);
    assert_int_equal(bank_troth(*state, "init"), 0);
    bank_open(*state);
    return 0;
}

static int tear_down(void **state)
{
    troth_engine_close(engine);
    engine = NULL;
    bank_close(*state);
    bank_drop_store_tables();
    return bank_tear_down(state);
}
#define saga_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void park(struct bank *bank, enum server server, const char *name, const char *key)
{
    troth_engine_close(engine);
    assert_result(troth_engine_open(bank->tm, server_name(server),
                                    (const troth_saga *[]){&order, &booking, NULL}, &engine, &bank->err),
                  TROTH_OK, &bank->err);
    is_broken = true;
    undone_count = 0;
    assert_result(troth_saga_run(engine, bank->session, name, key, odd_payload, sizeof odd_payload - 1, NULL,
                                 &bank->err),
                  TROTH_OK, &bank->err);
}

static bool work(struct bank *bank)
{
    bool worked;
    assert_result(troth_engine_work(engine, bank->session, 0, &worked, &bank->err), TROTH_OK, &bank->err);
    return worked;
}

static void test_status_leads_to_a_parked_run_and_retry_finishes_it(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        const char *name = server_name(server);
        park(bank, server, "order", name);
        assert_troth(bank, "status", 1,
                     text("Next: run `troth saga show --resource %s order %s`.\n", name, name));
        assert_troth(bank, text("saga show order %s", name), 0, "parked while acting");
        assert_contains(bank->shell.output, "result: seat 7\n");
        assert_contains(bank->shell.output, "step charge: no <i>card</i>");
        assert_troth(bank, text("saga retry order %s --json", name), 0, "\"action\": \"retry\"");
        is_broken = false;
        assert_true(work(bank));
        assert_troth(bank, "status", 0, "Nothing is in doubt");
        assert_troth(bank, "saga list", 0, "no such runs");
        assert_troth(bank, text("saga list --all --resource %s", name), 0, " done ");
        assert_troth(bank, text("saga retry order %s", name), 2, "is parked");
    }
}

static void test_abort_asks_and_then_has_the_run_undone(void **state)
{
    struct bank *bank = *state;
    park(bank, BILLING, "order", "1");
    assert_troth(bank, "saga abort order 1 </dev/null", 2, "add --yes");
    assert_false(work(bank));
    assert_troth(bank, "saga abort order 1 --yes", 0, "is aborted");
    assert_true(work(bank));
    assert_int_equal(undone_count, 1);
    assert_troth(bank, "saga show order 1 --json", 0, "\"state\": \"undone\"");
}

static void test_a_confirming_tcc_run_can_be_abandoned_but_not_undone(void **state)
{
    struct bank *bank = *state;
    park(bank, ORDERS, "booking", "1");
    assert_troth(bank, "saga list --parked", 0, " confirming ");
    assert_troth(bank, "saga abort booking 1 --yes", 2, "still acting");
    assert_troth(bank, "saga abort booking 1 --abandon --yes", 0, "is abandoned");
    assert_false(work(bank));
    assert_int_equal(undone_count, 0);
    assert_troth(bank, "status", 0, "Nothing is in doubt");
}

static void test_any_bytes_are_escaped_and_the_printed_command_works(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        park(bank, server, "order", odd_key);
        assert_troth(bank, "saga list", 0, "<b>\\x0a\\x1b[2J\\xff\n");
        assert_troth(bank, "status", 1, "<b>\\x0a\\x1b[2J\\xff  parked");
        assert_int_equal(shell_run(&bank->shell,
                                   "cd '%s' && bash -c \"\\\"\\$0\\\" --json $(" TROTH
                                   " status | sed -n 's/^Next: run .troth \\(.*\\)..$/\\1/p')\" " TROTH
                                   " && test ! -e taken",
                                   bank->directory),
                         0);
        assert_contains(bank->shell.output, "\"payload_hex\": \"6100fe1b5b324a\"");
        assert_contains(bank->shell.output, "\"payload\": \"a\\\\x00\\\\xfe\\u001B[2J\"");
        server_run(server, "DELETE FROM troth_runs");
    }
}

static void test_a_wrong_or_unclear_choice_is_refused(void **state)
{
    struct bank *bank = *state;
    park(bank, ORDERS, "order", "1");
    park(bank, BILLING, "order", "1");
    assert_troth(bank, "saga retry order 1", 2, "choose with --resource");
    assert_troth(bank, "saga retry order 2", 2, "no run with that key");
    assert_troth(bank, "saga list --resource ledger", 2, "no resource named ledger");
    assert_troth(bank, "saga list --limit -1", 2, "--limit takes");
    assert_troth(bank, "saga", 2, "troth saga list");
    assert_troth(bank, "saga retry order 1 --resource billing", 0, "due now");
    assert_int_equal(server_number(ORDERS, "SELECT parked FROM troth_runs"), 1);
    assert_int_equal(server_number(BILLING, "SELECT parked FROM troth_runs"), 0);
}

static void test_missing_tables_are_a_problem_that_names_init(void **state)
{
    struct bank *bank = *state;
    assert_int_equal(bank_troth(bank, "doctor | grep -c '^ok .* patterns:' | grep -x 2"), 0);
    EACH_SERVER (server) {
        server_run(server, "ALTER TABLE troth_staged RENAME TO out_of_reach");
        int status = bank_troth(bank, "doctor");
        server_run(server, "ALTER TABLE out_of_reach RENAME TO troth_staged");
        assert_int_equal(status, 1);
        assert_contains(bank->shell.output, text("problem  %s patterns:", server_name(server)));
    }
    bank_drop_store_tables();
    assert_troth(bank, "status", 1, "run `troth init`");
    assert_troth(bank, "saga list", 1, "problem with billing");
    assert_troth(bank, "saga show order 1", 3, "run `troth init`");
    assert_troth(bank, "doctor", 1, "problem  billing patterns:");
}

static void test_missing_rights_name_the_script_that_lists_them(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "DROP ROLE IF EXISTS rightless; CREATE ROLE rightless LOGIN PASSWORD 'pw'");
    bank_configure(
        bank, "",
        text("[resource orders]\nurl = postgresql://rightless:pw@127.0.0.1:%d/orders\npatterns = true\n",
             server_port(ORDERS)));
    assert_troth(bank, "saga list", 1, "(SQLSTATE 42501); have an administrator run what `troth init --sql`");
    assert_troth(bank, "init", 3, "(SQLSTATE 42501); have an administrator run what `troth init --sql`");
    server_run(ORDERS, "DROP ROLE rightless");
}

/* It notes what it was told, and what the metrics and the page say at that moment. */
static const char hook[] = "echo \"$TROTH_REASONS, $TROTH_SUMMARY\" >>told\n"
                           "until grep -q http:// log; do sleep 0.05; done\n"
                           "url=$(grep -o 'http://[0-9.:]*' log)\n"
                           "curl -sS --noproxy '*' -m 20 \"$url/metrics\" \"$url/\" |"
                           " grep -E '^troth_parked_runs|<h2>|more:|touch' >seen\n";

static void test_watch_counts_and_tells_of_runs_past_the_cap_of_its_list(void **state)
{
    struct bank *bank = *state;
    park(bank, ORDERS, "order", odd_key);
    server_run(ORDERS,
               "INSERT INTO troth_runs (name, run_key, id, version, pattern, steps, queue, epoch, attempts,"
               " parked, started_at, payload) SELECT name, n::text::bytea, n, version, pattern, steps, queue,"
               " epoch, attempts, (n < 150)::int, started_at + n, payload FROM troth_runs, "
               "generate_series(1, 152) n");
    assert_troth(bank, "saga list --parked --limit 3", 0, "... and 147 more");
    assert_troth(bank, "status", 1, "... and 140 more");
    write_file(text("%s/hook", bank->directory), hook);
    shell_run(
        &bank->shell,
        "cd '%s' || exit; await() { timeout 30 sh -c \"until grep -qs '$1' $2; do sleep 0.05; done\"; }\n"
        "timeout 90 " TROTH " watch --listen 0 --interval 50ms --hook 'sh hook' >log 2>&1 &\n"
        "await 'hook for.*150' log; " TROTH " exec --on orders --sql 'UPDATE troth_runs SET parked = 1'\n"
        "await 'hook for.*: 3 new' log; kill $!; wait; cat told seen log",
        bank->directory);
    assert_contains(bank->shell.output,
                    "parked_runs, Parked runs: 150 new\nparked_runs, Parked runs: 3 new\n");
    assert_contains(bank->shell.output, "troth_parked_runs 153\n");
    assert_contains(bank->shell.output, "Parked runs (153)");
    assert_contains(bank->shell.output, "And 53 more: <code>troth saga list --parked</code>");
    assert_contains(bank->shell.output, "no &#60;i&#62;card");
    assert_null(strstr(bank->shell.output, "<b>"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        saga_test(test_status_leads_to_a_parked_run_and_retry_finishes_it),
        saga_test(test_abort_asks_and_then_has_the_run_undone),
        saga_test(test_a_confirming_tcc_run_can_be_abandoned_but_not_undone),
        saga_test(test_any_bytes_are_escaped_and_the_printed_command_works),
        saga_test(test_a_wrong_or_unclear_choice_is_refused),
        saga_test(test_missing_tables_are_a_problem_that_names_init),
        saga_test(test_missing_rights_name_the_script_that_lists_them),
        saga_test(test_watch_counts_and_tells_of_runs_past_the_cap_of_its_list),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
