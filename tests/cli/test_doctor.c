/* troth doctor, on servers that are sound and on ones that are not. */
#include "tests/support/bank.h"
#include "tests/support/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void set_orders(const char *change)
{
    server_run(ORDERS, text("ALTER SYSTEM %s", change));
    server_run(ORDERS, "SELECT pg_reload_conf()");
}

static bool orders_has(const char *setting, const char *value)
{
    return server_number(ORDERS, text("SELECT (current_setting('%s') = '%s')::int", setting, value)) == 1;
}

static int tear_down(void **state)
{
    set_orders("RESET synchronous_standby_names");
    set_orders("RESET fsync");
    set_orders("RESET full_page_writes");
    assert_eventually(orders_has("fsync", "on") && orders_has("full_page_writes", "on"), 10000);
    server_run(ORDERS, "DROP TABLE IF EXISTS \"Doctor's\"; DROP ROLE IF EXISTS doctor");
    server_run(ORDERS, "SET client_min_messages = warning; DROP SCHEMA IF EXISTS doctor CASCADE");
    server_run(BILLING, "SET GLOBAL innodb_flush_log_at_trx_commit = 1");
    server_run(BILLING, "DROP TABLE IF EXISTS `doctor's`");
    server_run(BILLING, "DROP USER IF EXISTS doctor");
    server_run(ORDERS, "DROP DATABASE IF EXISTS doctor WITH (FORCE)");
    server_run(BILLING, "DROP DATABASE IF EXISTS doctor");
    return bank_tear_down(state);
}

#define doctor_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, tear_down)

static void test_a_sound_setup_prepares_everywhere_and_leaves_nothing(void **state)
{
    struct bank *bank = *state;
    /* Databases of its own, since other tests leave tables that it would rightly object to. */
    server_run(ORDERS, "CREATE DATABASE doctor");
    server_run(BILLING, "CREATE DATABASE doctor");
    snprintf(bank->decisions, sizeof bank->decisions, "resource:orders");
    bank_configure(bank, "",
                   text("[resource orders]\nurl = %s\n[resource billing]\nurl = %s\n",
                        server_url_at(ORDERS, server_port(ORDERS), "doctor"),
                        server_url_at(BILLING, server_port(BILLING), "doctor")));
    assert_int_equal(bank_troth(bank, "init"), 0);

    bank_troth(bank, "doctor");

    assert_contains(bank->shell.output, "Nothing needs attention.");
    assert_int_equal(bank->shell.status, 0);
    assert_contains(bank->shell.output, "ok       orders prepare: ");
    assert_contains(bank->shell.output, "ok       billing prepare: ");
    assert_moved(1, 0);
}

static void test_every_flaw_is_reported_with_its_fix(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "CREATE UNLOGGED TABLE \"Doctor's\" (n int)");
    server_run(BILLING, "CREATE TABLE `doctor's` (n int) ENGINE=MyISAM");
    server_run(BILLING, "SET GLOBAL innodb_flush_log_at_trx_commit = 2");
    set_orders("SET fsync = off");
    set_orders("SET full_page_writes = off");
    assert_eventually(orders_has("full_page_writes", "off"), 10000);

    assert_int_equal(bank_troth(bank, "doctor"), 1);

    assert_contains(bank->shell.output, "fix: run `ALTER SYSTEM SET fsync = on`");
    assert_contains(bank->shell.output, "fix: run `ALTER SYSTEM SET full_page_writes = on`");
    assert_contains(bank->shell.output, "fix: run `ALTER TABLE \"Doctor's\" SET LOGGED`");
    assert_contains(bank->shell.output, "fix: run `SET GLOBAL innodb_flush_log_at_trx_commit = 1`");
    assert_contains(bank->shell.output, "fix: run: ALTER TABLE `billing`.`doctor's` ENGINE=InnoDB");
    assert_null(strstr(bank->shell.output, " prepare: "));
}

static void test_triggers_and_rules_that_notify_are_named(void **state)
{
    struct bank *bank = *state;
    server_run(
        ORDERS,
        "CREATE SCHEMA doctor; SET search_path = doctor; CREATE TABLE t (n int);"
        "CREATE FUNCTION ring() RETURNS void BEGIN ATOMIC SELECT pg_notify('bell', ''); END;"
        "CREATE FUNCTION direct() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN notify bell; RETURN NEW; END';"
        "CREATE FUNCTION nested() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM doctor.ring(); RETURN NEW; END';"
        "CREATE FUNCTION quiet() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN -- notify nobody\n PERFORM substring(''a'', 1); RETURN NEW; END';"
        "CREATE TRIGGER direct AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION direct();"
        "CREATE TRIGGER nested AFTER UPDATE ON t EXECUTE FUNCTION nested();"
        "CREATE TRIGGER quiet AFTER INSERT ON t EXECUTE FUNCTION quiet();"
        "CREATE TRIGGER idle AFTER INSERT ON t EXECUTE FUNCTION direct(); ALTER TABLE t DISABLE TRIGGER idle;"
        "CREATE RULE told AS ON DELETE TO t DO ALSO NOTIFY bell");

    bank_troth(bank, "doctor");

    assert_contains(bank->shell.output, "orders tables: trigger direct on doctor.t can NOTIFY");
    assert_contains(bank->shell.output, "trigger nested on doctor.t can NOTIFY");
    assert_contains(bank->shell.output, "rule told on doctor.t can NOTIFY");
    assert_null(strstr(bank->shell.output, "trigger quiet"));
    assert_null(strstr(bank->shell.output, "trigger idle"));
    assert_troth(bank,
                 "exec --on orders --sql 'INSERT INTO doctor.t VALUES (1)'"
                 " --on billing --sql 'UPDATE accounts SET balance = 0'",
                 3, "NOTIFY");
}

static void test_a_mysql_url_with_no_database_is_noted(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "", resource_section("billing", server_url_at(BILLING, server_port(BILLING), "")));

    bank_troth(bank, "doctor");

    assert_contains(bank->shell.output, "billing connection: the url names no database");
}

static void test_a_store_that_is_missing_or_in_memory_is_a_problem(void **state)
{
    struct bank *bank = *state;
    bank_use_store(bank, "resource:billing");
    bank_drop_store_tables();
    assert_int_equal(bank_troth(bank, "doctor --json"), 1);
    assert_contains(bank->shell.output, "\"healthy\": false");
    assert_contains(bank->shell.output, "troth init");

    snprintf(bank->decisions, sizeof bank->decisions, "/dev/shm/troth-doctor-XXXXXX");
    assert_non_null(mkdtemp(bank->decisions));
    bank_configure(bank, "", NULL);
    int status = bank_troth(bank, "doctor");
    scratch_remove(bank->decisions);
    assert_int_equal(status, 1);
    assert_contains(bank->shell.output, "problem  store: the directory is in memory");
}

static void test_a_standby_that_commits_do_not_wait_for_is_a_problem(void **state)
{
    struct bank *bank = *state;
    PGconn *standby = PQconnectdbParams((const char *[]){"dbname", "replication", NULL},
                                        (const char *[]){server_url(ORDERS), "true", NULL}, 1);
    assert_int_equal(PQstatus(standby), CONNECTION_OK);
    bank_troth(bank, "doctor");
    PQfinish(standby);
    assert_contains(bank->shell.output, "problem  orders replication: ");
    assert_int_equal(bank->shell.status, 1);
}

static void log_in_with(struct bank *bank, const char *password)
{
    bank_configure(bank, "",
                   text("[resource orders]\r\n  URL = postgres://doctor:%s@127.0.0.1:%d/orders\r\n"
                        "[resource billing]\r\nurl = \"mariadb://doctor:%s@127.0.0.1:%d/billing\"\r\n",
                        password, server_port(ORDERS), password, server_port(BILLING)));
    bank_troth(bank, "doctor");
    assert_null(strstr(bank->shell.output, "hunter"));
}

static void test_ordinary_users_log_in_with_awkward_passwords_that_are_never_shown(void **state)
{
    static const char *const spellings[] = {"hunter;#@/%25", "hunter%3B%23%40%2f%25", "${DOCTOR_PASSWORD}"};
    struct bank *bank = *state;
    setenv("DOCTOR_PASSWORD", "hunter;#@/%", 1);
    server_run(ORDERS, "CREATE ROLE doctor LOGIN PASSWORD 'hunter;#@/%'");
    server_run(BILLING, "CREATE USER doctor IDENTIFIED BY 'hunter;#@/%'");
    server_run(BILLING, "GRANT SELECT ON billing.* TO doctor");
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        log_in_with(bank, spellings[i]);
        assert_contains(bank->shell.output, "ok       orders prepare: ");
        assert_contains(bank->shell.output,
                        billing_is_mariadb() ? "ok       billing prepare: " : "GRANT XA_RECOVER_ADMIN");
        assert_contains(bank->shell.output, "ON *.* TO 'doctor'@'%'");
        assert_null(strstr(bank->shell.output, "cannot check"));
    }
    log_in_with(bank, "hunter;#@/wrong");
    assert_contains(bank->shell.output, "problem  orders connection: ");
    assert_contains(bank->shell.output, "problem  billing connection: ");
    assert_int_equal(bank->shell.status, 1);
}

/* A prepare that waits for a standby which never comes stops the doctor while its branch is prepared. */
static void signal_while_prepared(int number)
{
    set_orders("SET synchronous_standby_names = 'absent'");
    assert_eventually(orders_has("synchronous_standby_names", "absent"), 10000);
    test_sleep_ms(300); /* It counts only once the checkpointer has seen it too, which nothing shows. */
    pid_t child = child_start("exec '%s/troth' doctor >/dev/null 2>&1", BUILD_DIRECTORY);
    assert_eventually(server_prepared_count(ORDERS) == 1, 20000);
    kill(child, number);
    set_orders("RESET synchronous_standby_names");
    child_wait(child);
}

static void test_an_interrupted_doctor_rolls_back_first(void **state)
{
    (void)state;
    signal_while_prepared(SIGTERM);
    assert_moved(1, 0);
}

static void test_recovery_clears_what_a_killed_doctor_left(void **state)
{
    signal_while_prepared(SIGKILL);
    assert_int_equal(server_prepared_count(ORDERS), 1);
    assert_eventually(bank_troth(*state, "recover") == 0, 20000);
    assert_moved(1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        doctor_test(test_a_sound_setup_prepares_everywhere_and_leaves_nothing),
        doctor_test(test_every_flaw_is_reported_with_its_fix),
        doctor_test(test_triggers_and_rules_that_notify_are_named),
        doctor_test(test_a_mysql_url_with_no_database_is_noted),
        doctor_test(test_a_store_that_is_missing_or_in_memory_is_a_problem),
        doctor_test(test_a_standby_that_commits_do_not_wait_for_is_a_problem),
        doctor_test(test_ordinary_users_log_in_with_awkward_passwords_that_are_never_shown),
        doctor_test(test_an_interrupted_doctor_rolls_back_first),
        doctor_test(test_recovery_clears_what_a_killed_doctor_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
