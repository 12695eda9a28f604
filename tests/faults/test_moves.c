/* Between a crash and its recovery, someone changes the configuration or the log. */
#include "tests/faults/faults.h"
#include "tests/support/intercept.h"
#include "tests/support/victim.h"

#include <signal.h>

static void crash_after_deciding(int account)
{
    victim_kill(&(struct victim){.account = account, .step = STEP_DECIDED});
}

/* Neither the command nor a running application touches the victim's two branches. */
static void assert_left_alone(struct bank *bank, const char *reason)
{
    assert_troth(bank, "recover", 1, reason);
    bank_open(bank);
    begin_transfer(bank, 2, 0);
    assert_commit(bank, TROTH_OK);
    bank_close(bank);
    assert_troth(bank, "recover", 1, reason);
    assert_int_equal(prepared_count(), 2);
}

static void test_renaming_and_reordering_everything_does_not_disturb_recovery(void **state)
{
    struct bank *bank = *state;
    crash_after_deciding(1);

    bank_configure(bank, "",
                   text("%s%s", resource_section("orders", server_url(BILLING)),
                        resource_section("sales", server_url(ORDERS))));
    bank_run(bank, "sed -i 's/= bank/= shop/; s/= decisions/= log/' troth.ini && mv decisions log");

    assert_recovers(bank, 1, VICTIM_AMOUNT);
}

static void test_a_missing_and_then_a_fresh_log_prove_nothing(void **state)
{
    struct bank *bank = *state;
    crash_after_deciding(1);

    bank_run(bank, "mv decisions original");

    assert_left_alone(bank, "not the store that was in use");
    bank_run(bank, "rm -r decisions && mv original decisions");
    assert_recovers(bank, 1, VICTIM_AMOUNT);
}

static void test_a_copied_log_proves_nothing_until_adopted(void **state)
{
    struct bank *bank = *state;
    crash_after_deciding(1);

    bank_run(bank, "mv decisions original && cp -a original decisions");

    assert_left_alone(bank, "troth adopt");
    assert_troth(bank, "adopt", 0, "");
    assert_recovers(bank, 1, VICTIM_AMOUNT);
}

static void test_adopt_is_refused_while_the_original_is_in_use(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    victim_stop(&victim);
    bank_run(bank, "cp -a decisions copy && sed 's/= decisions/= copy/' troth.ini >copy.ini");

    assert_troth(bank, text("-c '%s/copy.ini' adopt", bank->directory), 2, "still connected");
    assert_troth(bank, text("-c '%s/copy.ini' recover", bank->directory), 1, "copy");

    victim_resume(&victim);
    assert_true(victim.acknowledged);
    assert_moved(1, VICTIM_AMOUNT);
}

static void die(enum server unused)
{
    (void)unused;
    raise(SIGKILL);
}

static void crash_in(struct bank *bank, void (*work)(struct bank *))
{
    assert_true(run_in_child(bank, work) == SIGKILL);
}

static void die_committing(struct bank *bank)
{
    once_decided(die, ORDERS);
    (void)troth_commit(bank->session, NULL);
}

/* The backup knows the process, but not its last decision. */
static void commit_after_a_backup(struct bank *bank)
{
    bank_open(bank);
    assert_transfer_works(bank, 3);
    bank_run(bank, "cp -a decisions backup");
    assert_transfer_works(bank, 4);
    begin_transfer(bank, 1, 0);
    die_committing(bank);
}

static void commit_on_four_resources(struct bank *bank)
{
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    assert_true(pq_run(troth_pq(bank->session, "orders2"), credit_sql(2)));
    assert_true(my_run(troth_mysql(bank->session, "billing2"), credit_sql(2)));
    die_committing(bank);
}

static void test_an_old_backup_restored_as_new_files_proves_nothing_even_if_adopted(void **state)
{
    struct bank *bank = *state;
    crash_in(bank, commit_after_a_backup);

    bank_run(bank, "rm -r decisions && cp -a backup decisions");

    assert_left_alone(bank, "troth adopt");
    assert_troth(bank, "adopt", 0, "");
    assert_left_alone(bank, "backup");
}

static void test_an_old_backup_restored_in_place_proves_nothing(void **state)
{
    struct bank *bank = *state;
    crash_in(bank, commit_after_a_backup);

    bank_run(bank, "cp backup/* decisions/");

    assert_left_alone(bank, "backup");
}

static void test_a_damaged_log_proves_nothing_until_adopted(void **state)
{
    struct bank *bank = *state;
    crash_after_deciding(1);

    bank_run(bank, "for f in decisions/*; do yes | head -c 16384 | dd of=$f conv=notrunc; done");

    assert_left_alone(bank, "damaged");
    assert_troth(bank, "adopt", 0, "");
    assert_recovers(bank, 1, VICTIM_AMOUNT);
}

static void test_a_decision_lost_to_damage_is_never_taken_for_a_rollback(void **state)
{
    struct bank *bank = *state;
    crash_after_deciding(1);

    /* The first two writes survive. They name the process, and come before its decision. */
    bank_run(bank,
             "for f in decisions/*; do yes | head -c 65536 | dd of=$f obs=8192 seek=2 conv=notrunc; done");

    assert_left_alone(bank, "damaged");
    assert_troth(bank, "adopt", 0, "");
    assert_left_alone(bank, "troth resolve");
}

static void configure_orders_at(struct bank *bank, const char *url)
{
    bank_configure(bank, "",
                   text("%s%s", url == NULL ? "" : resource_section("orders", url),
                        resource_section("billing", server_url(BILLING))));
}

static const char *another_database(void)
{
    return server_url_at(ORDERS, server_port(ORDERS), "postgres");
}

static void test_a_decision_waits_for_a_resource_that_was_dropped_or_replaced(void **state)
{
    struct bank *bank = *state;
    crash_after_deciding(1);

    configure_orders_at(bank, NULL);
    assert_troth(bank, "recover", 1, "no longer has this resource");
    configure_orders_at(bank, another_database());
    assert_troth(bank, "recover", 1, "another server");

    assert_int_equal(server_prepared_count(ORDERS), 1);
    configure_orders_at(bank, server_url(ORDERS));
    assert_recovers(bank, 1, VICTIM_AMOUNT);
}

/* The debit stays behind on the old server, as it would in a move by dump. */
static void assert_adopting_orders_writes_it_off(struct bank *bank, const char *id)
{
    assert_troth(bank, "recover", 1, "troth adopt --resource orders");
    assert_troth(bank, "adopt --resource orders", 2, "add --yes");
    assert_contains(bank->shell.output, id);
    assert_troth(bank, "recover", 1, "troth adopt --resource orders");

    assert_troth(bank, "--json adopt --resource orders --yes", 0, "written_off");

    assert_troth(bank, "recover", 1, text("troth forget %s", id));
    assert_troth(bank, text("show %s", id), 0, "may be missing");
    assert_troth(bank, text("forget %s", id), 0, "");
    assert_eventually(bank_troth(bank, "recover") == 0, 5000);
    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + VICTIM_AMOUNT);
    assert_troth(bank, "log", 0, "Moves: uses of `troth adopt --resource`");
    assert_contains(bank->shell.output, "Outcomes of what recovery settled");
}

static void test_adopting_a_dropped_resource_asks_before_it_writes_off(void **state)
{
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);

    configure_orders_at(*state, NULL);

    assert_adopting_orders_writes_it_off(*state, victim.id);
}

static void test_adopt_accepts_a_replaced_resource_while_a_live_process_holds_the_slot(void **state)
{
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);

    configure_orders_at(*state, another_database());
    bank_open(*state);

    assert_adopting_orders_writes_it_off(*state, victim.id);
}

static void test_a_crash_with_two_resources_on_each_server_is_recovered(void **state)
{
    struct bank *bank = *state;
    const char *sections = "";
    EACH_SERVER (server)
        sections = text("%s%s%s", sections, resource_section(server_name(server), server_url(server)),
                        resource_section(text("%s2", server_name(server)), server_url(server)));
    bank_configure(bank, "", sections);

    crash_in(bank, commit_on_four_resources);

    assert_int_equal(prepared_count(), 4);
    assert_recovers(bank, 1, VICTIM_AMOUNT);
    EACH_SERVER (server)
        assert_int_equal(bank_balance(server, 2), OPENING_BALANCE + 10);
}

static void test_two_recoveries_at_once_agree(void **state)
{
    struct bank *bank = *state;
    for (int account = 1; account <= 4; account++) {
        bool decided = account % 2 == 0;
        victim_kill(&(struct victim){.account = account, .step = decided ? STEP_DECIDED : STEP_PREPARED});

        bank_run(bank, text("t='%s/troth'; \"$t\" recover & \"$t\" recover && wait $!", BUILD_DIRECTORY));

        assert_moved(account, decided ? VICTIM_AMOUNT : 0);
        assert_troth(bank, "status", 0, "");
    }
}

static int steps_left;

/* The steps that change something: a sync of the log, or a branch settled. */
static void take_a_step(void)
{
    if (steps_left-- == 0)
        raise(SIGKILL);
}

static int step_at_syncs(const struct call *call)
{
    if (call->kind == CALL_FDATASYNC && call->moment == BEFORE_CALL)
        take_a_step();
    return 0;
}

static void step_at_findings(void *unused, const troth_finding *finding)
{
    (void)unused, (void)finding;
    take_a_step();
}

static void recover_for_a_few_steps(struct bank *bank)
{
    troth_config *config;
    intercept_set(step_at_syncs);
    if (troth_config_load(NULL, &config, &bank->err) == TROTH_OK)
        (void)troth_recover(config, step_at_findings, NULL, NULL);
}

static void test_a_recovery_killed_at_any_step_is_finished_by_the_next(void **state)
{
    int account = 0;
    for (bool killed = true; killed;) {
        steps_left = account++;
        crash_after_deciding(account);

        killed = run_in_child(*state, recover_for_a_few_steps) == SIGKILL;

        assert_recovers(*state, account, VICTIM_AMOUNT);
    }
    assert_true(account > 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fault_test(test_renaming_and_reordering_everything_does_not_disturb_recovery),
        fault_test(test_a_missing_and_then_a_fresh_log_prove_nothing),
        fault_test(test_a_copied_log_proves_nothing_until_adopted),
        fault_test(test_adopt_is_refused_while_the_original_is_in_use),
        fault_test(test_an_old_backup_restored_as_new_files_proves_nothing_even_if_adopted),
        fault_test(test_an_old_backup_restored_in_place_proves_nothing),
        fault_test(test_a_damaged_log_proves_nothing_until_adopted),
        fault_test(test_a_decision_lost_to_damage_is_never_taken_for_a_rollback),
        fault_test(test_a_decision_waits_for_a_resource_that_was_dropped_or_replaced),
        fault_test(test_adopting_a_dropped_resource_asks_before_it_writes_off),
        fault_test(test_adopt_accepts_a_replaced_resource_while_a_live_process_holds_the_slot),
        fault_test(test_a_crash_with_two_resources_on_each_server_is_recovered),
        fault_test(test_two_recoveries_at_once_agree),
        fault_test(test_a_recovery_killed_at_any_step_is_finished_by_the_next),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
