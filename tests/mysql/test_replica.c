/* With semi-synchronous replication, a step on MySQL or MariaDB counts only once a real replica has it. */
#include "tests/integration/monitor.h"
#include "xa/base/os.h"
#include "xa/rm.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <troth/batch.h>

#define CREDIT "UPDATE accounts SET balance = balance + 10 WHERE id = 1"

enum { PATIENCE_MS = 30000, SHORT_WAIT_MS = 300 };

static char primary_sandbox[SCRATCH_PATH_SIZE];
static char replica_sandbox[SCRATCH_PATH_SIZE];
static const char *primary; /* What the server's variables call one. */

static const char *on_replica(const char *sql)
{
    setenv("TROTH_SANDBOX", replica_sandbox, 1);
    const char *answer = sandbox_run("sql billing \"%s\"", sql);
    setenv("TROTH_SANDBOX", primary_sandbox, 1);
    return answer;
}

static void set(const char *suffix, const char *value)
{
    server_run(BILLING, text("SET GLOBAL rpl_semi_sync_%s_%s = %s", primary, suffix, value));
}

static bool status_is(const char *suffix, const char *value)
{
    const char *row = sandbox_run("sql billing \"SHOW STATUS LIKE 'Rpl_semi_sync_%s_%s'\"", primary, suffix);
    return strcmp(strchr(row, '\t') + 1, value) == 0;
}

static void stop_replica(int wait_ms)
{
    set("timeout", text("%d", wait_ms));
    on_replica("STOP REPLICA IO_THREAD");
}

static void start_replica(void)
{
    set("timeout", text("%d", PATIENCE_MS));
    on_replica("START REPLICA");
    assert_eventually(server_try(BILLING, "DROP TABLE IF EXISTS nothing") && status_is("status", "ON") &&
                          !status_is("clients", "0"),
                      PATIENCE_MS);
}

static void assert_replica_has(long long balance)
{
    assert_eventually(strtoll(on_replica("SELECT balance FROM accounts WHERE id = 1"), NULL, 10) == balance,
                      PATIENCE_MS);
}

static void follow_primary(void)
{
    char file[128];
    char position[32];
    bool is_mariadb = billing_is_mariadb();
    const char *end = sandbox_run("sql billing 'SHOW %s STATUS'", is_mariadb ? "MASTER" : "BINARY LOG");
    assert_int_equal(sscanf(end, "%127s %31s", file, position), 2);
    if (!is_mariadb)
        on_replica("INSTALL PLUGIN rpl_semi_sync_replica SONAME 'semisync_replica.so'");
    on_replica(text("SET GLOBAL server_id = 2, GLOBAL rpl_semi_sync_%s_enabled = ON",
                    is_mariadb ? "slave" : "replica"));
    on_replica(text("CHANGE %s TO %s_host = '127.0.0.1', %s_port = %d, %s_user = 'troth', %s_password = '%s',"
                    " %s_log_file = '%s', %s_log_pos = %s%s",
                    is_mariadb ? "MASTER" : "REPLICATION SOURCE", primary, primary, server_port(BILLING),
                    primary, primary, sandbox_password(), primary, file, primary, position,
                    is_mariadb ? "" : ", get_source_public_key = 1"));
}

static int set_up_pair(void **state)
{
    (void)state;
    snprintf(primary_sandbox, sizeof primary_sandbox, "%s", sandbox_directory());
    server_reset(BILLING);
    primary = billing_is_mariadb() ? "master" : "source";
    if (billing_is_mariadb()) {
        server_kill(BILLING);
        sandbox_run("start billing --log-bin");
        server_run(BILLING, "SET GLOBAL sync_binlog = 1");
    } else {
        server_run(BILLING, "INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'");
    }
    server_run(BILLING, "DROP TABLE IF EXISTS troth_branch_marks");
    bank_drop_store_tables();
    sandbox_use_another();
    snprintf(replica_sandbox, sizeof replica_sandbox, "%s", sandbox_directory());
    sandbox_run("up");
    setenv("TROTH_SANDBOX", primary_sandbox, 1);
    follow_primary();
    monitor_choose(BILLING);
    return 0;
}

static int tear_down_pair(void **state)
{
    (void)state;
    setenv("TROTH_SANDBOX", replica_sandbox, 1);
    if (replica_sandbox[0] != '\0')
        sandbox_run("down");
    setenv("TROTH_SANDBOX", primary_sandbox, 1);
    if (billing_is_mariadb()) {
        server_kill(BILLING);
        server_start(BILLING);
    } else {
        server_run(BILLING, "UNINSTALL PLUGIN rpl_semi_sync_source");
    }
    return 0;
}

static int set_up(void **state)
{
    int status = bank_set_up(state); /* It ends every session, the replica's too. */
    on_replica("STOP REPLICA IO_THREAD");
    set("wait_point", "AFTER_SYNC");
    set("enabled", "ON");
    start_replica();
    return status;
}

static int tear_down(void **state)
{
    set("enabled", "OFF");
    (void)monitor_close(RMID);
    return bank_tear_down(state);
}

#define replica_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static troth_result credit_alone(struct bank *bank)
{
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, BILLING, CREDIT));
    return troth_commit(bank->session, &bank->err);
}

static void test_a_prepare_that_no_replica_acknowledged_is_no_vote(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_transfer_works(bank, 1);
    assert_replica_has(1010);
    stop_replica(SHORT_WAIT_MS);

    for (int attempt = 0; attempt < 2; attempt++) { /* The server gives up during the first. */
        bank_begin_transfer(bank, 2);
        assert_commit(bank, TROTH_ROLLED_BACK);
        assert_contains(bank->err.message, "no semi-synchronous replica acknowledged");
        assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
    }

    assert_moved(2, 0);
    start_replica();
    assert_transfer_works(bank, 2);
}

static void test_a_lone_commit_is_in_doubt_and_the_next_is_not_sent(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_ok(credit_alone(bank));
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, BILLING, CREDIT));
    stop_replica(SHORT_WAIT_MS);

    assert_commit(bank, TROTH_IN_DOUBT);
    assert_result(credit_alone(bank), TROTH_ROLLED_BACK, &bank->err);

    assert_int_equal(bank_balance(BILLING, 1), 1020);
    set("enabled", "OFF");
    assert_ok(credit_alone(bank));
}

static void test_without_a_replica_reading_goes_on_and_an_autocommitted_write_is_in_doubt(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    stop_replica(SHORT_WAIT_MS);
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "billing", CREDIT, TROTH_ANY_ROWS);
    assert_result(troth_batch_autocommit(bank->session, batch, &bank->err), TROTH_IN_DOUBT, &bank->err);

    troth_batch_clear(batch);
    troth_batch_add(batch, "billing", "SELECT * FROM accounts", TROTH_ANY_ROWS);
    assert_ok(troth_batch_autocommit(bank->session, batch, &bank->err));
    troth_options reading = {.read_only = (const char *[]){"billing", NULL}};
    assert_ok(troth_batch_commit(bank->session, batch, &reading, &bank->err));
    troth_batch_free(batch);
}

static void test_an_open_connection_notices_that_it_was_enabled(void **state)
{
    struct bank *bank = *state;
    set("enabled", "OFF");
    stop_replica(SHORT_WAIT_MS);
    bank_open(bank);
    assert_ok(credit_alone(bank));

    set("enabled", "ON");

    assert_eventually(credit_alone(bank) == TROTH_IN_DOUBT, PATIENCE_MS);
}

static void *kill_the_waiting_statement(void *session_id)
{
    assert_eventually(status_is("wait_sessions", "1"), PATIENCE_MS);
    server_run(BILLING, text("KILL QUERY %lu", *(unsigned long *)session_id));
    if (!billing_is_mariadb())
        on_replica("START REPLICA");
    return NULL;
}

/* MariaDB then answers OK with its status still on. MySQL ignores the kill, and so is acknowledged. */
static void test_a_wait_that_is_killed_is_no_acknowledgement(void **state)
{
    struct bank *bank = *state;
    pthread_t killer;
    bank_begin_transfer(bank, 1);
    unsigned long session_id = mysql_thread_id(troth_mysql(bank->session, "billing"));
    stop_replica(PATIENCE_MS);
    assert_int_equal(pthread_create(&killer, NULL, kill_the_waiting_statement, &session_id), 0);

    troth_result result = troth_commit(bank->session, &bank->err);

    pthread_join(killer, NULL);
    assert_true(result == TROTH_ROLLED_BACK || !billing_is_mariadb());
    set("enabled", "OFF");
    bank_close(bank);
    assert_recovers(bank, 1, result == TROTH_OK ? 10 : 0);
}

static void test_a_finished_branch_is_pending_until_a_replica_has_it(void **state)
{
    XID xid = xid_numbered(1);
    (void)state;
    assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    stop_replica(SHORT_WAIT_MS);

    for (int attempt = 0; attempt < 2; attempt++) {
        assert_call(commit, &xid, TMNOFLAGS, XAER_RMFAIL);
        assert_contains(subject->error(), "no semi-synchronous replica acknowledged");
        assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    }

    start_replica();
    assert_call(commit, &xid, TMNOFLAGS, XAER_NOTA);
    assert_replica_has(1010);
}

static int flush_as(const char *url, enum rm_flush scope)
{
    const struct rm_driver *driver = dlsym(RTLD_DEFAULT, "troth_mysql_driver");
    struct fault fault;
    struct rm *rm = rm_create(driver, &(struct rm_target){.url = url}, &fault);
    if (!rm_open(rm, (struct rm_fence){1, 1}, PATIENCE_MS))
        fail_msg("%s", rm_fault(rm)->text);
    int code = rm_flush(rm, scope, os_now_ms() + PATIENCE_MS);
    rm_destroy(rm);
    return code;
}

static void test_a_flush_needs_a_replica_but_no_privilege(void **state)
{
    (void)state;
    server_run(BILLING, "DROP USER IF EXISTS teller");
    server_run(BILLING, "CREATE USER teller IDENTIFIED BY 'pw'");
    server_run(BILLING, "GRANT SELECT, INSERT, UPDATE ON accounts TO teller");
    if (!billing_is_mariadb())
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO teller");
    for (int user = 0; user < 2; user++) {
        char url[256];
        snprintf(url, sizeof url, "%s",
                 user == 0 ? server_url(BILLING)
                           : text("mysql://teller:pw@127.0.0.1:%d/billing", server_port(BILLING)));
        assert_int_equal(flush_as(url, RM_FLUSH_COMMITS), XA_OK);

        stop_replica(SHORT_WAIT_MS); /* Nothing is written, so the status stays on. */
        assert_int_equal(flush_as(url, RM_FLUSH_COMMITS), XA_RETRY);

        start_replica();
    }
    server_run(BILLING, "DROP USER teller");
    server_run(BILLING, CREDIT);
    assert_replica_has(1010);
}

static void test_what_was_rolled_back_before_a_flush_stays_so_through_a_crash(void **state)
{
    XID xid = xid_numbered(1);
    (void)state;
    set("enabled", "OFF");
    assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);

    assert_eventually(flush_as(server_url(BILLING), RM_FLUSH_ALL) == XA_OK, PATIENCE_MS);

    server_kill(BILLING);
    server_start(BILLING);
    assert_credited(1, 0);
}

static void test_the_doctor_reads_the_status_the_timeout_and_the_wait_point(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    (void)bank_troth(bank, "doctor");
    assert_contains(bank->shell.output, text("after %d ms (rpl_semi_sync_%s_timeout)", PATIENCE_MS, primary));
    assert_null(strstr(bank->shell.output, "problem  billing replication"));

    set("wait_point", "AFTER_COMMIT");
    assert_int_not_equal(bank_troth(bank, "doctor"), 0);
    assert_contains(bank->shell.output, text("rpl_semi_sync_%s_wait_point = AFTER_SYNC", primary));
    assert_xa(monitor_open(server_url(BILLING), RMID), billing_is_mariadb() ? XAER_RMERR : XA_OK);

    set("wait_point", "AFTER_SYNC");
    stop_replica(SHORT_WAIT_MS);
    server_run(BILLING, CREDIT);
    assert_int_not_equal(bank_troth(bank, "doctor"), 0);
    assert_contains(bank->shell.output, "no replica is acknowledging");
}

static void filter_replica(const char *table)
{
    on_replica("STOP REPLICA");
    on_replica(text(billing_is_mariadb() ? "SET GLOBAL replicate_ignore_table = '%s'"
                                         : "CHANGE REPLICATION FILTER REPLICATE_IGNORE_TABLE = (%s)",
                    table));
}

static void test_the_doctor_finds_the_filter_of_a_replica(void **state)
{
    struct bank *bank = *state;
    bank_troth(bank, "doctor");
    assert_contains(bank->shell.output, "with each replica as a read_only resource");
    shell_run(&bank->shell, "grep -o 'mysql://.*' '%s/troth.ini'", replica_sandbox);
    bank_configure(bank, "", text("[resource copy]\nread_only = true\nurl = %s", bank->shell.output));
    bank_troth(bank, "doctor");
    assert_null(strstr(bank->shell.output, "problem  copy"));

    filter_replica("billing.accounts");
    bank_troth(bank, "doctor");
    filter_replica("");

    assert_contains(bank->shell.output,
                    "problem  copy replication: Replicate_Ignore_Table is billing.accounts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        replica_test(test_a_prepare_that_no_replica_acknowledged_is_no_vote),
        replica_test(test_a_lone_commit_is_in_doubt_and_the_next_is_not_sent),
        replica_test(test_without_a_replica_reading_goes_on_and_an_autocommitted_write_is_in_doubt),
        replica_test(test_an_open_connection_notices_that_it_was_enabled),
        replica_test(test_a_wait_that_is_killed_is_no_acknowledgement),
        replica_test(test_a_finished_branch_is_pending_until_a_replica_has_it),
        replica_test(test_a_flush_needs_a_replica_but_no_privilege),
        replica_test(test_the_doctor_reads_the_status_the_timeout_and_the_wait_point),
        replica_test(test_the_doctor_finds_the_filter_of_a_replica),
        /* Last: it restarts the primary without its binary log. */
        replica_test(test_what_was_rolled_back_before_a_flush_stays_so_through_a_crash),
    };
    return cmocka_run_group_tests(tests, set_up_pair, tear_down_pair);
}
