/* troth status, show, log and recover --dry-run: what an operator is told. */
#include "tests/stores/stores.h"
#include "tests/support/victim.h"

#include <jansson.h>

static json_t *report_of(struct bank *bank, const char *arguments)
{
    shell_run(&bank->shell, "'%s/troth' --json %s 2>/dev/null", BUILD_DIRECTORY, arguments);
    json_t *report = json_loads(bank->shell.output, 0, NULL);
    if (report == NULL)
        fail_msg("not JSON: %s", bank->shell.output);
    return report;
}

static void test_status_gives_the_owner_the_decision_and_each_branch(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    const char *id, *decision, *orders, *billing; /* NOLINT(readability-isolate-declaration) */
    int age_s, pid, alive;                        /* NOLINT(readability-isolate-declaration) */
    victim_kill(&victim);

    json_t *report = report_of(bank, "status");

    assert_int_equal(json_unpack(report, "{s:[{s:s, s:s, s:i, s:{s:i, s:b}, s:[{s:s}, {s:s}!]}!]}",
                                 "transactions", "id", &id, "decision", &decision, "age_s", &age_s, "owner",
                                 "pid", &pid, "alive", &alive, "branches", "state", &orders, "state",
                                 &billing),
                     0);
    assert_string_equal(id, victim.id);
    assert_string_equal(decision, "commit");
    assert_in_range(age_s, 0, 120);
    assert_int_equal(pid, victim.pid);
    assert_false(alive);
    assert_string_equal(orders, "prepared");
    assert_string_equal(billing, "prepared");
    json_decref(report);
    assert_troth(bank, "status 2>&1 | tail -1", 0, "Next: run `troth recover`");
    assert_troth(bank, "status | grep -c 'holding locks'", 0, "2"); /* Once for each branch. */
}

static void test_a_dry_run_changes_nothing_and_show_remembers_the_real_one(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    victim_kill(&victim);

    assert_troth(bank, "recover --dry-run", 1, "0 committed, 2 rolled back");
    assert_int_equal(prepared_count(), 2);
    assert_troth(bank, "recover --json", 0, "\"rolled_back\": 2");

    assert_troth(bank, text("show %s", victim.id), 0, "decision: roll back");
    assert_troth(bank, "show 0123456789abcdef-1", 0, "does not mean that it was rolled back");
    assert_troth(bank, "show nonsense", 2, "neither a transaction's id");
}

static void test_status_lists_branches_while_the_store_is_unreadable(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);
    assert_int_equal(
        shell_run(&bank->shell, "cd '%s' && mv decisions kept && touch decisions", bank->directory), 0);

    assert_troth(bank, "status", 3, victim.id);

    assert_contains(bank->shell.output, "on billing: prepared");
    assert_troth(bank, text("resolve %s --rollback --yes", victim.id), 3, "decisions");
    assert_int_equal(prepared_count(), 2);
}

static void test_looking_at_a_directory_that_does_not_exist_is_an_error(void **state)
{
    static const char *const commands[] = {"status", "show 0123456789abcdef-1", "log", "recover --dry-run",
                                           "forget 0123456789abcdef-1"};
    struct bank *bank = *state;
    bank_run(bank, "rm -rf decisions");

    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        assert_troth(bank, commands[i], 3, "/decisions does not exist; check the `decisions` setting");
        assert_null(strstr(bank->shell.output, "Nothing is in doubt"));
    }

    bank_run(bank, "test ! -e decisions");
    assert_troth(bank, "recover", 0, "");
    bank_open(bank);
    assert_troth(bank, "status", 0, "Nothing is in doubt");
}

static void test_show_names_the_sessions_that_wait(void **state)
{
    static const char update[] = "UPDATE accounts SET balance = balance WHERE id = 1";
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);
    PGconn *orders = server_connect_orders();
    MYSQL *billing = server_connect_billing();
    assert_int_equal(PQsendQuery(orders, update), 1);
    assert_int_equal(mysql_send_query(billing, update, sizeof update - 1), 0);

    const unsigned long sessions[] = {(unsigned long)PQbackendPID(orders), mysql_thread_id(billing)};
    EACH_SERVER (server)
        assert_eventually(bank_troth(bank, text("show %s --json", victim.id)) == 0 &&
                              strstr(bank->shell.output, text("\"session\": %lu,", sessions[server])) != NULL,
                          HEALING_MS);

    assert_troth(bank, text("show %s", victim.id), 0, "X'74726f7468");
    assert_troth(bank, "recover", 0, "");
    PQfinish(orders);
    mysql_close(billing);
}

static void test_log_prints_every_kind_of_store(void **state)
{
    struct bank *bank = *state;
    EACH_STORE (store) {
        struct victim victim = {.account = 1 + (int)store, .step = STEP_DECIDED};
        store_use(bank, store);
        victim_kill(&victim);

        assert_troth(bank, "log", 0, text("%s  commit", victim.id));

        assert_contains(bank->shell.output, text(" %d ", victim.pid));
        assert_eventually(bank_troth(bank, "recover") == 0, HEALING_MS);
    }
}

static void test_log_prints_what_is_left_of_a_damaged_directory(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);
    shell_run(&bank->shell, "for f in '%s'/decisions/*; do yes | head -c 16384 | dd of=$f conv=notrunc; done",
              bank->directory);

    assert_troth(bank, "log", 1, text("%s  commit", victim.id));

    assert_contains(bank->shell.output, "damaged");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_status_gives_the_owner_the_decision_and_each_branch),
        stores_test(test_a_dry_run_changes_nothing_and_show_remembers_the_real_one),
        stores_test(test_status_lists_branches_while_the_store_is_unreadable),
        stores_test(test_looking_at_a_directory_that_does_not_exist_is_an_error),
        stores_test(test_show_names_the_sessions_that_wait),
        stores_test(test_log_prints_every_kind_of_store),
        stores_test(test_log_prints_what_is_left_of_a_damaged_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
