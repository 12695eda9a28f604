/* Where a store lives: a directory must outlast a reboot, and a table is itself until it is copied. */
#include "tests/support/bank.h"
#include "tests/support/victim.h"

#include <stdio.h>
#include <stdlib.h>

static char in_memory[SCRATCH_PATH_SIZE];

static int set_up_in_memory(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    snprintf(in_memory, sizeof in_memory, "/dev/shm/troth-test.XXXXXX");
    assert_non_null(mkdtemp(in_memory));
    snprintf(bank->decisions, sizeof bank->decisions, "%s/not/made/yet", in_memory);
    bank_configure(bank, "", NULL);
    return 0;
}

static int tear_down_in_memory(void **state)
{
    bank_tear_down(state);
    scratch_remove(in_memory);
    return 0;
}

static void assert_open_is_refused(struct bank *bank)
{
    assert_result(troth_open(NULL, &bank->tm, &bank->err), TROTH_ESTORE, &bank->err);
    assert_int_equal(bank->err.retry, TROTH_RETRY_NEVER);
    assert_contains(bank->err.message, "volatile_decisions = true");
}

static void test_a_directory_in_memory_is_refused_unless_it_is_meant(void **state)
{
    struct bank *bank = *state;
    assert_open_is_refused(bank);
    bank_run(bank, text("ln -s %s link", in_memory));
    snprintf(bank->decisions, sizeof bank->decisions, "link/decisions");
    bank_configure(bank, "", NULL);
    assert_open_is_refused(bank);
    assert_troth(bank, "doctor", 1, "volatile_decisions = true");

    bank_configure(bank, "volatile_decisions = true", NULL);
    bank_troth(bank, "doctor");
    assert_contains(bank->shell.output, "note     store: the directory is in memory");
    bank_open(bank);
    assert_transfer_works(bank, 1);
}

static void test_a_directory_in_memory_can_always_be_recovered(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "volatile_decisions = true", NULL);
    victim_kill(&(struct victim){.account = 1, .step = STEP_DECIDED});
    bank_configure(bank, "", NULL);
    assert_open_is_refused(bank);
    assert_recovers(bank, 1, 10);
}

/* A creation time is in whole seconds, so a change within the same one would prove nothing. */
static void await_next_second(void)
{
    assert_eventually(server_number(BILLING, "SELECT max(create_time) < now() - INTERVAL 1 SECOND FROM "
                                             "information_schema.tables WHERE table_name LIKE 'troth\\_%'"),
                      5000);
}

/* The process that dies leaves the store's identity, as it found it, in its entry. */
static void leave_a_decision(int account)
{
    victim_kill(&(struct victim){.account = account, .step = STEP_DECIDED});
    await_next_second();
}

static void assert_recovers_without_adopt(struct bank *bank, int account)
{
    assert_eventually(bank_troth(bank, "recover") == 0 && prepared_count() == 0, 15000);
    assert_moved(account, 10);
}

static void change_owner_of_files(struct bank *bank)
{
    server_kill(BILLING);
    bool changed = bank_try(
        bank, text("chown -R --reference=%s/my/data %s/my/data", sandbox_directory(), sandbox_directory()));
    server_start(BILLING);
    assert_true(changed);
}

static void restore_from_a_dump(struct bank *bank)
{
    const char *login = text("--no-defaults -h 127.0.0.1 -P %d -u troth -p%s billing", server_port(BILLING),
                             sandbox_password());
    bank_run(bank,
             text("mariadb-dump %s --skip-lock-tables troth_entries troth_leases >dump && mariadb %s <dump",
                  login, login));
}

static void test_a_table_store_is_itself_after_a_chown_and_a_rebuild(void **state)
{
    struct bank *bank = *state;
    bank_use_store(bank, "resource:billing");
    leave_a_decision(1);
    change_owner_of_files(bank);
    server_run(BILLING, "ALTER TABLE troth_entries FORCE");
    server_run(BILLING, "ALTER TABLE troth_leases FORCE");
    assert_recovers_without_adopt(bank, 1);
}

static void test_each_restore_from_a_dump_is_exposed_and_the_copy_then_keeps_its_identity(void **state)
{
    struct bank *bank = *state;
    bank_use_store(bank, "resource:billing");
    for (int account = 1; account <= 2; account++) {
        leave_a_decision(account);
        restore_from_a_dump(bank);
        assert_troth(bank, "recover", 1, "troth adopt");
        assert_troth(bank, "adopt", 0, "");
        await_next_second();
        server_run(BILLING, "ALTER TABLE troth_entries FORCE");
        assert_recovers_without_adopt(bank, account);
    }
}

static void test_tables_without_an_origin_are_themselves_before_and_after_init(void **state)
{
    struct bank *bank = *state;
    bank_use_store(bank, "resource:billing");
    server_run(BILLING, "ALTER TABLE troth_entries DROP origin, DROP seal");
    leave_a_decision(1);
    assert_recovers_without_adopt(bank, 1);

    leave_a_decision(2);
    assert_troth(bank, "init", 0, "");
    await_next_second();
    change_owner_of_files(bank);
    assert_recovers_without_adopt(bank, 2);

    leave_a_decision(3);
    restore_from_a_dump(bank);
    assert_troth(bank, "recover", 1, "troth adopt");
}

#define memory_test(function) cmocka_unit_test_setup_teardown(function, set_up_in_memory, tear_down_in_memory)

int main(void)
{
    const struct CMUnitTest tests[] = {
        memory_test(test_a_directory_in_memory_is_refused_unless_it_is_meant),
        memory_test(test_a_directory_in_memory_can_always_be_recovered),
        bank_test(test_a_table_store_is_itself_after_a_chown_and_a_rebuild),
        bank_test(test_each_restore_from_a_dump_is_exposed_and_the_copy_then_keeps_its_identity),
        bank_test(test_tables_without_an_origin_are_themselves_before_and_after_init),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
