/* The coordinator is killed with SIGKILL in the middle of a commit, and recovery puts things right. */
#include "tests/support/bank.h"
#include "tests/support/victim.h"

static void recover_by_command(struct bank *bank)
{
    if (bank_troth(bank, "recover") != 0)
        fail_msg("%s", bank->shell.output);
}

static void recover_by_opening(struct bank *bank)
{
    bank_open(bank);
}

static void assert_prepared_on_each(int count)
{
    assert_int_equal(server_prepared_count(ORDERS), count);
    assert_int_equal(server_prepared_count(BILLING), count);
}

/* Nothing lists the steps: each run dies one step later, until a commit returns first. */
static void kill_at_every_step(struct bank *bank, enum victim_api api, void (*recover)(struct bank *))
{
    int committed = 0;
    int rolled_back = 0;
    for (int step = 0;; step++) {
        struct victim victim = {.api = api, .account = step + 1, .step = step};
        assert_in_range(victim.account, 1, ACCOUNT_COUNT);
        victim_kill(&victim);

        recover(bank);

        bool moved = victim.acknowledged || bank_balance(ORDERS, victim.account) != OPENING_BALANCE;
        assert_moved(victim.account, moved ? VICTIM_AMOUNT : 0);
        bank_close(bank);
        if (victim.acknowledged)
            break;
        *(moved ? &committed : &rolled_back) += 1;
    }
    print_message("%d kills ended in commit, %d in rollback\n", committed, rolled_back);
    assert_true(committed > 0);
    assert_true(rolled_back > 0);
}

static void test_recover_settles_a_kill_at_every_step_of_troth_commit(void **state)
{
    kill_at_every_step(*state, VICTIM_NATIVE, recover_by_command);
}

static void test_recover_settles_a_kill_at_every_step_of_tx_commit(void **state)
{
    kill_at_every_step(*state, VICTIM_TX, recover_by_command);
}

static void test_recover_settles_a_kill_at_every_step_of_a_batch(void **state)
{
    kill_at_every_step(*state, VICTIM_BATCH, recover_by_command);
}

static void test_opening_settles_a_kill_at_every_step_of_troth_commit(void **state)
{
    kill_at_every_step(*state, VICTIM_NATIVE, recover_by_opening);
}

static void test_opening_settles_a_kill_at_every_step_of_an_early_returning_tx_commit(void **state)
{
    kill_at_every_step(*state, VICTIM_TX_DECISION_LOGGED, recover_by_opening);
}

static void test_status_shows_the_branches_and_changes_nothing(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    struct shell before;
    victim_kill(&victim);
    assert_int_equal(shell_run(&before, "cksum '%s'/decisions/*", bank->directory), 0);

    assert_int_equal(bank_troth(bank, "status"), 1);

    assert_contains(bank->shell.output, "in doubt");
    assert_contains(bank->shell.output, victim.id);
    assert_contains(bank->shell.output, "on orders: prepared");
    assert_contains(bank->shell.output, "on billing: prepared");
    assert_prepared_on_each(1);
    shell_run(&bank->shell, "cksum '%s'/decisions/*", bank->directory);
    assert_string_equal(bank->shell.output, before.output);
}

static void test_recover_leaves_the_branches_of_other_tools_alone(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "BEGIN; UPDATE accounts SET balance = 0 WHERE id = 1; PREPARE TRANSACTION 'plain'");
    server_run(
        ORDERS,
        "BEGIN; UPDATE accounts SET balance = 0 WHERE id = 2; PREPARE TRANSACTION '1_Z3RyaWQ=_YnF1YWw='");
    MYSQL *billing = server_connect_billing();
    assert_true(my_run(billing, "XA START 'gtrid','bqual',1"));
    assert_true(my_run(billing, "UPDATE accounts SET balance = 0 WHERE id = 1"));
    assert_true(my_run(billing, "XA END 'gtrid','bqual',1"));
    assert_true(my_run(billing, "XA PREPARE 'gtrid','bqual',1"));
    mysql_close(billing);

    recover_by_command(bank);

    assert_int_equal(server_prepared_count(ORDERS), 2);
    assert_int_equal(server_prepared_count(BILLING), 1);
    assert_int_equal(bank_troth(bank, "status"), 0);
    assert_contains(bank->shell.output, "foreign");
}

static void test_recover_leaves_the_branches_of_another_application_alone(void **state)
{
    struct bank *bank = *state;
    victim_kill(&(struct victim){.account = 1, .step = STEP_DECIDED});
    assert_int_equal(shell_run(&bank->shell,
                               "cd '%s' && sed 's/= bank/= shop/; s/= decisions/= shop/' troth.ini >shop.ini",
                               bank->directory),
                     0);

    assert_int_equal(bank_troth(bank, text("-c '%s/shop.ini' recover", bank->directory)), 0);

    assert_prepared_on_each(1);
    recover_by_command(bank);
    assert_moved(1, VICTIM_AMOUNT);
}

static void test_recover_leaves_the_branches_of_a_live_process_alone(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    victim_stop(&victim);

    recover_by_command(bank);
    recover_by_opening(bank);

    assert_prepared_on_each(1);
    victim_resume(&victim);
    assert_true(victim.acknowledged);
    assert_moved(1, VICTIM_AMOUNT);
}

static void test_recover_fails_while_a_server_is_down_and_finishes_once_it_is_back(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        int account = 1 + (int)server;
        victim_kill(&(struct victim){.account = account, .step = STEP_DECIDED});
        server_kill(server);

        assert_int_equal(bank_troth(bank, "recover"), 1);

        assert_contains(bank->shell.output, server_name(server));
        assert_null(strstr(bank->shell.output, sandbox_password()));
        server_start(server);
        recover_by_command(bank);
        assert_moved(account, VICTIM_AMOUNT);
    }
}

static troth_outcome outcome_of(struct bank *bank, const char *id)
{
    troth_outcome outcome;
    assert_result(troth_lookup(bank->tm, id, &outcome, &bank->err), TROTH_OK, &bank->err);
    return outcome;
}

static void test_lookup_tells_what_became_of_a_killed_transaction(void **state)
{
    struct bank *bank = *state;
    struct victim decided = {.account = 1, .step = STEP_DECIDED};
    struct victim undecided = {.account = 2, .step = STEP_PREPARED};
    victim_kill(&decided);
    victim_kill(&undecided);

    bank_open(bank);

    assert_int_equal(outcome_of(bank, decided.id), TROTH_OUTCOME_COMMITTED);
    assert_int_equal(outcome_of(bank, undecided.id), TROTH_OUTCOME_ROLLED_BACK);
    assert_int_equal(outcome_of(bank, "7f3a09c2d41e88b5-192"), TROTH_OUTCOME_UNKNOWN);
    assert_int_equal(troth_lookup(bank->tm, "nonsense", &(troth_outcome){0}, NULL), TROTH_EUSAGE);
    assert_moved(1, VICTIM_AMOUNT);
    assert_moved(2, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_recover_settles_a_kill_at_every_step_of_troth_commit),
        bank_test(test_recover_settles_a_kill_at_every_step_of_tx_commit),
        bank_test(test_opening_settles_a_kill_at_every_step_of_troth_commit),
        bank_test(test_opening_settles_a_kill_at_every_step_of_an_early_returning_tx_commit),
        bank_test(test_status_shows_the_branches_and_changes_nothing),
        bank_test(test_recover_leaves_the_branches_of_other_tools_alone),
        bank_test(test_recover_leaves_the_branches_of_another_application_alone),
        bank_test(test_recover_leaves_the_branches_of_a_live_process_alone),
        bank_test(test_recover_fails_while_a_server_is_down_and_finishes_once_it_is_back),
        bank_test(test_lookup_tells_what_became_of_a_killed_transaction),
    };
    const struct CMUnitTest batch_tests[] = {
        bank_test(test_recover_settles_a_kill_at_every_step_of_a_batch),
    };
    int failed_count = cmocka_run_group_tests(tests, NULL, NULL);
    if (bank_drivers.take_batches)
        failed_count += cmocka_run_group_tests(batch_tests, NULL, NULL);
    return failed_count;
}
