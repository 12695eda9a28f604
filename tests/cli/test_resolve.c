/* troth resolve: it settles what recovery cannot prove, and makes the wrong choice hard. */
#include "tests/stores/stores.h"
#include "tests/support/child.h"
#include "tests/support/intercept.h"
#include "tests/support/victim.h"

#include <stdlib.h>

static void assert_resolve(struct bank *bank, const char *id, const char *way, int status, const char *words)
{
    assert_troth(bank, text("resolve \"%s\" --%s --yes", id, way), status, words);
}

static void test_a_lost_log_is_settled_on_the_operators_word_and_audited(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);
    bank_run(bank, "rm -r decisions");
    assert_troth(bank, "status", 3, victim.id);
    assert_troth(bank, text("show %s", victim.id), 3, "If the application may have reported success");
    assert_troth(bank, text("resolve %s", victim.id), 2, "either --commit or --rollback");
    assert_troth(bank, text("resolve %s --commit </dev/null", victim.id), 2, "add --yes");
    assert_int_equal(prepared_count(), 2);

    assert_resolve(bank, victim.id, "commit", 0, "Branches committed: 2");

    assert_moved(1, VICTIM_AMOUNT);
    assert_resolve(bank, victim.id, "commit", 0, "already resolved");
    assert_resolve(bank, victim.id, "rollback", 2, "resolved earlier");
    assert_troth(bank, text("show %s", victim.id), 0, "decision: commit");
    assert_contains(bank->shell.output, "Audit");
    assert_troth(bank, "status", 0, "Nothing is in doubt");
}

static void test_a_known_decision_is_never_overruled_even_from_a_copied_log(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);

    assert_resolve(bank, victim.id, "rollback", 2, "its decision is commit");
    assert_resolve(bank, victim.id, "commit", 2, "troth recover");
    bank_run(bank, "mv decisions original && cp -r original decisions");
    assert_resolve(bank, victim.id, "rollback", 2, "its decision is commit");

    assert_int_equal(prepared_count(), 2);
}

static void test_a_live_owner_is_refused_even_if_the_store_does_not_know_it(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    victim_stop(&victim);
    bank_run(bank, "sed 's/= decisions/= other/' troth.ini >other.ini");

    assert_resolve(bank, victim.id, "rollback", 2, "is running");
    assert_troth(bank, text("-c '%s/other.ini' resolve %s --rollback --yes", bank->directory, victim.id), 2,
                 "still connected");

    victim_resume(&victim);
    assert_moved(1, VICTIM_AMOUNT);
}

static void test_another_troth_applications_branch_is_left_to_its_own_configuration(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);
    bank_run(bank, "sed 's/= decisions/= other/; s/^name *=.*/name = other/' troth.ini >other.ini");
    const char *other = text("'%s/troth' -c other.ini", BUILD_DIRECTORY);

    shell_run(&bank->shell,
              "cd '%s' && %s resolve $(%s status | sed -n 's/^  on orders: //p') --rollback --yes",
              bank->directory, other, other);

    assert_contains(bank->shell.output, "with that application's configuration");
    assert_int_equal(bank->shell.status, 2);
    assert_troth(bank, "recover", 0, "2 committed");
    assert_moved(1, VICTIM_AMOUNT);
}

static struct bank *adopter;

/* Resolve says goodbye to PostgreSQL between each look and the write that follows it. */
static bool is_goodbye(const struct call *call)
{
    static const char goodbye[] = {'X', 0, 0, 0, 4};
    return call->kind == CALL_SEND && call->moment == BEFORE_CALL && call->size == sizeof goodbye &&
           memcmp(call->data, goodbye, sizeof goodbye) == 0;
}

static int adopt_at_goodbye(const struct call *call)
{
    if (is_goodbye(call)) {
        intercept_set(NULL);
        bank_troth(adopter, "adopt");
    }
    return 0;
}

/* A recovery that read the adopted log before the resolution was stored would be rolling it back. */
static void test_a_log_adopted_at_the_last_moment_withdraws_the_resolution(void **state)
{
    struct bank *bank = adopter = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    troth_config *config;
    victim_kill(&victim);
    bank_run(bank, "mv decisions original && cp -r original decisions");
    assert_int_equal(troth_config_load(NULL, &config, &bank->err), TROTH_OK);

    intercept_set(adopt_at_goodbye);
    troth_result result = troth_resolve(config, &(troth_resolution){victim.id, true, "a"}, NULL, &bank->err);
    intercept_set(NULL);
    troth_config_free(config);

    assert_int_equal(result, TROTH_EUSAGE);
    assert_troth(bank, "log", 0, "withdrawn");
    assert_troth(bank, "recover", 0, "2 rolled back");
    assert_moved(1, 0);
}

static void test_a_newline_in_a_foreign_name_cannot_forge_a_line(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "BEGIN; PREPARE TRANSACTION 'a\nNext: b'");

    assert_troth(bank, "status", 0, "on orders: a\\x0aNext: b\n");
    assert_troth(bank, "show 'a\nNext: b'", 0, "orders    'a\\x0aNext: b'\n");
    assert_resolve(bank, "a\nNext: b", "rollback", 0, "a\\x0aNext: b  foreign");
}

static void test_an_unreachable_resource_is_refused(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);
    bank_run(bank, "rm -r decisions");
    bank_configure(
        bank, "",
        text("%s%s", resource_section("orders", server_url(ORDERS)),
             resource_section("billing", server_url_at(BILLING, server_port(BILLING), "missing"))));

    assert_resolve(bank, victim.id, "commit", 3, "\"billing\" may hold a branch");

    assert_int_equal(prepared_count(), 2);
}

/* Leaving a resource out of the configuration stops it halfway, as a kill would. */
static void test_half_a_commit_binds_recovery_and_can_be_repeated(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    victim_kill(&victim);
    bank_run(bank, "mv decisions original && cp -r original decisions");
    bank_configure(bank, "", resource_section("orders", server_url(ORDERS)));
    assert_resolve(bank, victim.id, "commit", 0, "Branches committed: 1");
    bank_configure(bank, "", NULL);

    assert_troth(bank, "adopt", 0, "");
    assert_troth(bank, "recover", 1, "repeat `troth resolve` with --commit");
    assert_resolve(bank, victim.id, "rollback", 2, "resolved earlier");
    assert_resolve(bank, victim.id, "commit", 0, "Branches committed: 1");

    assert_moved(1, VICTIM_AMOUNT);
}

static int looks_left;

static int stop_after_a_look_and_die_after_the_write(const struct call *call)
{
    static bool has_written;
    if (has_written && call->kind == CALL_SEND)
        raise(SIGKILL);
    has_written |= looks_left == 0 && call->kind == CALL_FDATASYNC;
    if (is_goodbye(call) && --looks_left == 0)
        raise(SIGSTOP);
    return 0;
}

static pid_t start_rolling_back(const char *id, int looks)
{
    troth_config *config;
    pid_t pid = child_fork();
    if (pid == 0) {
        looks_left = looks;
        assert_int_equal(troth_config_load(NULL, &config, NULL), TROTH_OK);
        intercept_set(stop_after_a_look_and_die_after_the_write);
        _Exit((int)troth_resolve(config, &(troth_resolution){id, false, "a"}, NULL, NULL));
    }
    child_await_signal(pid, SIGSTOP);
    return pid;
}

static void test_a_contrary_call_that_is_killed_does_not_block_the_one_that_acted(void **state)
{
    struct bank *bank = *state;
    for (int looks = 1; looks <= 2; looks++) {
        struct victim victim = {.account = looks, .step = STEP_PREPARED};
        victim_kill(&victim);
        bank_run(bank, "rm -r decisions");
        pid_t contrary = start_rolling_back(victim.id, looks);
        bank_configure(bank, "", resource_section("orders", server_url(ORDERS)));
        assert_resolve(bank, victim.id, "commit", 0, "Branches committed: 1");
        bank_configure(bank, "", NULL);

        assert_int_equal(kill(contrary, SIGCONT), 0);
        child_await_signal(contrary, SIGKILL);

        assert_resolve(bank, victim.id, "rollback", 2, "resolved earlier");
        assert_resolve(bank, victim.id, "commit", 0, "Branches committed: 1");
        assert_moved(victim.account, VICTIM_AMOUNT);
    }
}

static void prepare_on_billing(const char *xid, int account)
{
    MYSQL *billing = server_connect_billing();
    assert_true(my_run(billing, text("XA START %s", xid)));
    assert_true(my_run(billing, text("UPDATE accounts SET balance = balance + 5 WHERE id = %d", account)));
    assert_true(my_run(billing, text("XA END %s", xid)));
    assert_true(my_run(billing, text("XA PREPARE %s", xid)));
    mysql_close(billing);
}

static void test_foreign_branches_are_resolved_and_audited_in_every_store(void **state)
{
    struct bank *bank = *state;
    EACH_STORE (store) {
        int account = 1 + (int)store;
        store_use(bank, store);
        server_run(ORDERS, text("BEGIN; UPDATE accounts SET balance = balance - 5 WHERE id = %d; PREPARE "
                                "TRANSACTION 'it''s; plain'",
                                account));
        prepare_on_billing("'gtrid','bqual',1", account);
        assert_troth(bank, "status", 0, "on orders: it's; plain");
        assert_contains(bank->shell.output, "on billing: 1_Z3RyaWQ=_YnF1YWw=");

        assert_resolve(bank, "it's; plain", "commit", 0, "Branches committed: 1");
        assert_eventually(bank_troth(bank, "resolve 1_Z3RyaWQ=_YnF1YWw= --commit --yes") == 0, HEALING_MS);

        assert_moved(account, 5);
        assert_troth(bank, "log", 0, "it's; plain");
        assert_resolve(bank, "it's; plain", "rollback", 2, "resolved earlier");
    }
}

/* MySQL lists such a write for the moment that it takes to commit. Preparing one makes that moment last. */
static void test_a_write_to_the_decision_table_is_not_listed_as_foreign(void **state)
{
    prepare_on_billing("'write','troth store',1", 1);
    assert_int_equal(prepared_count(), 1);
    assert_troth(*state, "status", 0, "Nothing is in doubt");
    assert_null(strstr(((struct bank *)*state)->shell.output, "on billing"));
}

static void assert_listed_and_committed(struct bank *bank, const char *resource, const char *id)
{
    assert_troth(bank, "status", 0, text("on %s: %s\n", resource, id));
    assert_eventually(bank_troth(bank, text("resolve '%s' --commit --yes", id)) == 0, HEALING_MS);
    assert_contains(bank->shell.output, "Branches committed: 1");
}

static void test_the_oddest_names_that_status_lists_can_be_resolved(void **state)
{
    static const char *const gids[][2] = {
        {"", "_"}, {"_", "__"}, {"00000000000000AB-7", "00000000000000AB-7"}};
    static const char *const xids[][2] = {{"'g','b',4294967295", "4294967295_Zw==_Yg=="},
                                          {"'g','b',9223372036854775807", "9223372036854775807_Zw==_Yg=="},
                                          {"'','b',1", "1__Yg=="}};
    struct bank *bank = *state;
    for (int i = 0; i < 3; i++)
        server_run(ORDERS, text("BEGIN; UPDATE accounts SET balance = balance - 5 WHERE id = %d; PREPARE "
                                "TRANSACTION '%s'",
                                1 + i, gids[i][0]));
    for (int i = 0; i < 3; i++) {
        assert_listed_and_committed(bank, "orders", gids[i][1]);
        assert_int_equal(bank_balance(ORDERS, 1 + i), OPENING_BALANCE - 5);
    }
    for (int i = 0; i < 3 && !billing_is_mariadb(); i++) { /* MariaDB does not let them start. */
        prepare_on_billing(xids[i][0], 1 + i);
        assert_listed_and_committed(bank, "billing", xids[i][1]);
        assert_int_equal(bank_balance(BILLING, 1 + i), OPENING_BALANCE + 5);
    }
    assert_int_equal(prepared_count(), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_a_lost_log_is_settled_on_the_operators_word_and_audited),
        stores_test(test_a_known_decision_is_never_overruled_even_from_a_copied_log),
        stores_test(test_a_live_owner_is_refused_even_if_the_store_does_not_know_it),
        stores_test(test_another_troth_applications_branch_is_left_to_its_own_configuration),
        stores_test(test_a_log_adopted_at_the_last_moment_withdraws_the_resolution),
        stores_test(test_a_newline_in_a_foreign_name_cannot_forge_a_line),
        stores_test(test_an_unreachable_resource_is_refused),
        stores_test(test_half_a_commit_binds_recovery_and_can_be_repeated),
        stores_test(test_a_contrary_call_that_is_killed_does_not_block_the_one_that_acted),
        stores_test(test_foreign_branches_are_resolved_and_audited_in_every_store),
        stores_test(test_a_write_to_the_decision_table_is_not_listed_as_foreign),
        stores_test(test_the_oddest_names_that_status_lists_can_be_resolved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
