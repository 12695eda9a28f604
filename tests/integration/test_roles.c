/* What Troth prepares on PostgreSQL it can finish, whichever role the application has assumed. */
#include "tests/integration/monitor.h"
#include "tests/support/victim.h"

#include <stdlib.h>

#define TENANT "\"ten'ant\""
#define TENANT_TEXT "'ten''ant'"

static const char *(*superuser_url)(enum server server);

static const char *url_of_clerk(enum server server)
{
    const char *url = superuser_url(server);
    const char *user = strstr(url, "troth");
    return server == ORDERS ? text("%.*sclerk%s", (int)(user - url), url, user + strlen("troth")) : url;
}

/* One at a time, since another test program may have left just one of them. */
static void drop_roles(void)
{
    (void)server_try(ORDERS, "DROP OWNED BY " TENANT " CASCADE; DROP ROLE " TENANT);
    (void)server_try(ORDERS, "DROP OWNED BY clerk CASCADE; DROP ROLE clerk");
}

/* The deferred trigger records the role that it runs as. */
static int set_up(void **state)
{
    bank_drivers.url = url_of_clerk;
    int status = bank_set_up(state);
    drop_roles();
    server_run(ORDERS, text("CREATE ROLE " TENANT "; CREATE ROLE clerk LOGIN NOINHERIT IN ROLE " TENANT
                            " PASSWORD '%s'",
                            sandbox_password()));
    server_run(ORDERS, "DROP TABLE IF EXISTS signed; CREATE TABLE signed (id int, role text);"
                       "GRANT ALL ON accounts, signed TO clerk, " TENANT ";"
                       "CREATE OR REPLACE FUNCTION sign_off() RETURNS trigger LANGUAGE plpgsql"
                       " AS 'BEGIN INSERT INTO signed VALUES (NEW.id, current_user); RETURN NULL; END';"
                       "CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON accounts INITIALLY DEFERRED"
                       " FOR EACH ROW EXECUTE FUNCTION sign_off();"
                       "CREATE OR REPLACE FUNCTION enter() RETURNS void LANGUAGE plpgsql"
                       " AS $$ BEGIN SET LOCAL ROLE " TENANT "; END $$");
    return status;
}

static int tear_down(void **state)
{
    unsetenv("PGOPTIONS");
    int status = bank_tear_down(state);
    server_reset(ORDERS);
    drop_roles();
    return status;
}

#define role_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void assert_role(struct bank *bank, const char *role)
{
    assert_true(session_run(bank->session, ORDERS, text("SELECT 1 / (current_user = %s)::int", role)));
}

static void assert_signed(int account, const char *role)
{
    assert_int_equal(
        server_number(ORDERS, text("SELECT count(*) FROM signed WHERE id = %d AND role = %s", account, role)),
        1);
}

static void transfer_after(struct bank *bank, const char *statement, int account)
{
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, ORDERS, statement));
    assert_true(session_transfer(bank->session, account, AMOUNT));
    assert_commit(bank, TROTH_OK);
    assert_null(troth_pending(bank->session, 0));
    assert_moved(account, AMOUNT);
}

static void test_a_transfer_commits_under_any_role_and_leaves_the_sessions_own(void **state)
{
    static const struct {
        const char *statement, *during, *after;
    } ways[] = {
        {"SET LOCAL ROLE " TENANT, TENANT_TEXT, "'clerk'"},
        {"SELECT set_config('role', " TENANT_TEXT ", true)", TENANT_TEXT, "'clerk'"},
        {"SELECT enter()", TENANT_TEXT, "'clerk'"},
        {"SELECT 1", "'clerk'", "'clerk'"},
        {"SET ROLE " TENANT, TENANT_TEXT, TENANT_TEXT},
        {"SET LOCAL ROLE NONE", "'clerk'", TENANT_TEXT},
        {"RESET ROLE", "'clerk'", "'clerk'"},
    };
    struct bank *bank = *state;
    bank_open(bank);
    for (int i = 0; i < (int)(sizeof ways / sizeof *ways); i++) {
        transfer_after(bank, ways[i].statement, i + 1);

        assert_signed(i + 1, ways[i].during);
        assert_role(bank, ways[i].after);
    }
}

static void test_a_superuser_may_change_the_session_authorization(void **state)
{
    struct bank *bank = *state;
    bank_drivers.url = superuser_url;
    bank_configure(bank, "", NULL);
    bank_open(bank);
    assert_true(session_run(bank->session, ORDERS, "SET SESSION AUTHORIZATION clerk; SET ROLE " TENANT));

    transfer_after(bank, "SET LOCAL SESSION AUTHORIZATION DEFAULT", 1);

    assert_signed(1, "'troth'");
    assert_role(bank, TENANT_TEXT " AND session_user = 'clerk'");
}

static void test_a_switch_finishes_a_roles_branch_on_its_own_connection_or_another(void **state)
{
    (void)state;
    monitor_choose(ORDERS);
    for (int account = 1; account <= 4; account++) {
        XID xid = xid_numbered(account);
        bool commits = account % 2 == 0;
        assert_xa(monitor_open(bank_drivers.url(ORDERS), RMID), XA_OK);
        assert_call(start, &xid, TMNOFLAGS, XA_OK);
        assert_true(subject->run(RMID, "SET LOCAL ROLE " TENANT) && monitor_credit(RMID, account));
        assert_call(end, &xid, TMSUCCESS, XA_OK);
        assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
        if (account > 2) {
            assert_xa(monitor_close(RMID), XA_OK);
            assert_xa(monitor_open(bank_drivers.url(ORDERS), RMID), XA_OK);
        }

        assert_xa((commits ? subject->xa->xa_commit_entry : subject->xa->xa_rollback_entry)(&xid, RMID, 0),
                  XA_OK);

        assert_credited(account, commits);
        assert_call(commit, &xid, TMNOFLAGS, XAER_NOTA);
        assert_true(subject->run(RMID, "SELECT 1 / (current_user = 'clerk')::int"));
        assert_xa(monitor_close(RMID), XA_OK);
    }
}

static void crash_twice(void)
{
    struct victim decided = {.account = 1, .step = STEP_DECIDED};
    victim_stop(&decided);
    victim_kill(&(struct victim){.account = 2, .step = STEP_PREPARED});
    victim_kill_stopped(&decided);
}

static void assert_crashes_recover(struct bank *bank)
{
    assert_recovers(bank, 1, VICTIM_AMOUNT);
    assert_moved(2, 0);
}

static void test_recovery_finishes_a_roles_branches_or_names_the_grant_that_it_lacks(void **state)
{
    struct bank *bank = *state;
    setenv("PGOPTIONS", "-c role=ten'ant", 1);
    crash_twice();
    unsetenv("PGOPTIONS");

    server_run(ORDERS, "REVOKE " TENANT " FROM clerk");
    assert_int_not_equal(bank_troth(bank, "recover"), 0);
    assert_contains(bank->shell.output, "grant the role");
    server_run(ORDERS, "GRANT " TENANT " TO clerk");

    assert_crashes_recover(bank);
    assert_signed(1, TENANT_TEXT);
}

static void test_recovery_under_a_default_role_ends_and_finishes_what_the_login_left(void **state)
{
    struct bank *bank = *state;
    setenv("PGOPTIONS", "-c role=none", 1);
    server_run(ORDERS, "ALTER ROLE clerk SET role = " TENANT_TEXT);
    crash_twice();
    unsetenv("PGOPTIONS");
    assert_crashes_recover(bank);
    assert_signed(1, "'clerk'");

    /* Nothing but Troth's own request ends a session that is not told that its client has gone. */
    bank_open(bank);
    bank_begin(bank, &(troth_options){.timeout_ms = 1000});
    assert_true(session_run(bank->session, ORDERS, "SET client_connection_check_interval = 0"));
    assert_true(session_transfer(bank->session, 3, AMOUNT));
    assert_false(session_run(bank->session, ORDERS, "SELECT pg_sleep(60)"));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_eventually(is_unlocked(ORDERS, 3), 20000);
}

static bool assume_tenant(void *context, const char *resource, void *handle)
{
    (void)context;
    return strcmp(resource, "orders") != 0 || pq_run(handle, "SET ROLE " TENANT);
}

static bool transfer_in_a_function_that_sets_the_role(troth_session *session, void *unused)
{
    (void)unused;
    return session_run(session, ORDERS, "SELECT enter()") && session_transfer(session, 1, AMOUNT);
}

static void test_a_role_needs_no_right_to_the_decision_tables(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "GRANT CREATE ON SCHEMA public TO clerk");
    bank_use_store(bank, "resource:orders");
    bank_open(bank);

    assert_ok(troth_run(bank->session, NULL, transfer_in_a_function_that_sets_the_role, NULL, &bank->err));
    bank_close(bank);
    bank_open(bank);
    transfer_after(bank, "SET ROLE " TENANT, 2);

    assert_moved(1, AMOUNT);
    assert_signed(1, TENANT_TEXT);
    assert_signed(2, TENANT_TEXT);
    assert_role(bank, TENANT_TEXT);
}

static void test_a_batch_may_leave_the_role_that_the_callback_set(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    troth_batch *batch;
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    troth_config_on_connect(config, assume_tenant, NULL);
    assert_ok(troth_open_config(config, &bank->tm, &bank->err));
    troth_config_free(config);
    assert_ok(troth_session_open(bank->tm, &bank->session, &bank->err));
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "orders", "SET LOCAL ROLE NONE", TROTH_ANY_ROWS);
    batch_add_transfer(batch, 1, AMOUNT);
    assert_ok(troth_batch_commit(bank->session, batch, NULL, &bank->err));

    /* A wrong count is found once the branch is prepared. */
    troth_batch_add(batch, "billing", "SELECT 1", 2);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK, &bank->err);

    assert_moved(1, AMOUNT);
    assert_signed(1, "'clerk'");
    assert_role(bank, TENANT_TEXT);
    troth_batch_free(batch);
}

int main(void)
{
    const struct CMUnitTest on_any_driver[] = {
        role_test(test_a_transfer_commits_under_any_role_and_leaves_the_sessions_own),
        role_test(test_a_superuser_may_change_the_session_authorization),
        role_test(test_a_switch_finishes_a_roles_branch_on_its_own_connection_or_another),
        role_test(test_recovery_finishes_a_roles_branches_or_names_the_grant_that_it_lacks),
        role_test(test_recovery_under_a_default_role_ends_and_finishes_what_the_login_left),
    };
    const struct CMUnitTest on_libpq[] = {
        role_test(test_a_batch_may_leave_the_role_that_the_callback_set),
        role_test(test_a_role_needs_no_right_to_the_decision_tables),
    };
    superuser_url = bank_drivers.url;
    int failed = cmocka_run_group_tests(on_any_driver, NULL, NULL);
    return failed + (bank_drivers.take_batches ? cmocka_run_group_tests(on_libpq, NULL, NULL) : 0);
}
