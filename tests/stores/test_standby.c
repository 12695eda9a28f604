/* A step on orders counts only once its synchronous standby has it, however the wait for that ends. */
#include "tests/integration/monitor.h"
#include "tests/stores/pair.h"
#include "tests/stores/stores.h"
#include "tests/support/intercept.h"
#include "tests/support/victim.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#define WAITERS "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

enum { PATIENCE_MS = 30000 };

enum cut { BY_TIMEOUT, BY_CANCEL, BY_TERMINATE, BY_RESTART, CUT_COUNT };

/* A thread that cuts short every wait for the standby, and the sender that has been stopped meanwhile. */
static struct {
    pthread_t thread;
    PGconn *conn;
    enum cut how;
    atomic_bool running;
    pid_t sender;
    const char *_Atomic stall_at;
} trouble;

static void *cut_waits(void *unused)
{
    static const char *const queries[CUT_COUNT] = {
        [BY_TIMEOUT] = "SELECT WHERE false",
        [BY_CANCEL] = "SELECT pg_cancel_backend(pid) " WAITERS,
        [BY_TERMINATE] = "SELECT pg_terminate_backend(pid) " WAITERS,
        [BY_RESTART] = "SELECT " WAITERS " AND query LIKE 'COMMIT PREPARED%'",
    };
    for (; trouble.running; test_sleep_ms(10)) {
        if (trouble.stall_at != NULL) /* A wait that the standby is about to answer is left alone. */
            continue;
        PGresult *waiters = PQexec(trouble.conn, queries[trouble.how]);
        if (trouble.how == BY_RESTART && PQntuples(waiters) > 0)
            (void)pair_try("restart");
        PQclear(waiters);
    }
    return unused;
}

static void start_cutting(enum cut how)
{
    trouble.conn = server_connect_orders();
    trouble.how = how;
    trouble.running = true;
    assert_int_equal(pthread_create(&trouble.thread, NULL, cut_waits, NULL), 0);
}

static void end_trouble(void)
{
    intercept_set(NULL);
    if (atomic_exchange(&trouble.running, false)) {
        pthread_join(trouble.thread, NULL);
        PQfinish(trouble.conn);
    }
    if (trouble.sender != 0)
        kill(trouble.sender, SIGCONT);
    trouble.sender = 0;
    trouble.stall_at = NULL;
}

static int stall_when_due(const struct call *call)
{
    const char *words = trouble.stall_at;
    if (words != NULL && call->kind == CALL_SEND && call->moment == BEFORE_CALL &&
        memmem(call->data, call->size, words, strlen(words)) != NULL) {
        kill(trouble.sender, SIGSTOP);
        trouble.stall_at = NULL;
    }
    return 0;
}

/* The standby hears nothing from when these words are sent, and each wait for it is cancelled. */
static void stall_at(const char *words)
{
    trouble.sender = (pid_t)server_number(ORDERS, "SELECT pid FROM pg_stat_replication");
    trouble.stall_at = words;
    start_cutting(BY_CANCEL);
    intercept_set(stall_when_due);
}

static int start_pair(void **state)
{
    (void)state;
    pair_up();
    monitor_choose(ORDERS);
    return 0;
}

static int tear_down(void **state)
{
    end_trouble();
    unsetenv("PGOPTIONS");
    return stores_tear_down(state);
}

#define standby_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, tear_down)

/* What a session may have done that hides the warning, or skips the wait. */
static const struct disguise {
    const char *at_login;
    const char *in_transaction;
} disguises[] = {
    {"", "SELECT 1"},
    {"-c lc_messages=de_DE.UTF-8", "SELECT 1"},
    {"-c client_min_messages=error", "SELECT 1"},
    {"-c client_min_messages=log -c log_duration=on", "SELECT 1"},
    {"", "SET client_min_messages = error"},
    {"", "SELECT set_config('client_min_messages', 'error', false)"},
    {"", "SELECT set_config('client_min_messages', 'error', true)"},
    {"", "SELECT set_config('synchronous_commit', 'off', false)"},
};

enum { DISGUISE_COUNT = sizeof disguises / sizeof *disguises };

static void begin_in_disguise(struct bank *bank, int account)
{
    const struct disguise *disguise = &disguises[account - 1];
    bank_close(bank);
    setenv("PGOPTIONS", disguise->at_login, 1);
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, ORDERS, disguise->in_transaction));
    unsetenv("PGOPTIONS");
}

static void assert_settles(struct bank *bank, int account, int moved)
{
    end_trouble();
    assert_eventually(prepared_count() == 0, PATIENCE_MS);
    assert_moved(account, moved);
    bank_close(bank);
}

static void test_a_vote_that_the_standby_lacks_is_not_counted(void **state)
{
    struct bank *bank = *state;
    for (int account = 1; account <= DISGUISE_COUNT; account++) {
        begin_in_disguise(bank, account);
        assert_true(session_transfer(bank->session, account, AMOUNT));
        stall_at("PREPARE TRANSACTION");

        assert_commit(bank, TROTH_ROLLED_BACK);

        assert_contains(bank->err.message, "synchronous replication");
        assert_settles(bank, account, 0);
    }
}

static void test_a_commit_that_the_standby_lacks_stays_pending(void **state)
{
    struct bank *bank = *state;
    for (int account = 1; account <= DISGUISE_COUNT; account++) {
        begin_in_disguise(bank, account);
        assert_true(session_transfer(bank->session, account, AMOUNT));
        stall_at("COMMIT PREPARED");

        assert_commit(bank, TROTH_OK);

        assert_non_null(troth_pending(bank->session, 0));
        assert_settles(bank, account, AMOUNT);
    }
}

static void test_a_one_phase_commit_that_the_standby_lacks_is_in_doubt(void **state)
{
    struct bank *bank = *state;
    for (int account = 1; account <= DISGUISE_COUNT; account++) {
        begin_in_disguise(bank, account);
        assert_true(session_run(bank->session, ORDERS, "UPDATE accounts SET balance = balance + 1"));
        stall_at("COMMIT");

        assert_commit(bank, TROTH_IN_DOUBT);

        end_trouble();
    }
}

static void test_a_standby_that_answers_leaves_nothing_pending_and_the_settings_alone(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "CREATE FUNCTION grumble() RETURNS trigger LANGUAGE plpgsql"
                       " AS 'BEGIN RAISE WARNING ''replication is dull''; RETURN NULL; END';"
                       "CREATE CONSTRAINT TRIGGER late AFTER UPDATE ON accounts INITIALLY DEFERRED"
                       " FOR EACH ROW EXECUTE FUNCTION grumble()");
    for (int account = 1; account <= DISGUISE_COUNT; account++) {
        begin_in_disguise(bank, account);
        assert_true(session_transfer(bank->session, account, AMOUNT));
        assert_commit(bank, TROTH_OK);
        assert_null(troth_pending(bank->session, 0));
        assert_moved(account, AMOUNT);
    }
    assert_true(session_run(bank->session, ORDERS, "SET client_min_messages = error"));

    assert_transfer_works(bank, DISGUISE_COUNT + 1);

    assert_true(session_run(bank->session, ORDERS,
                            "SELECT 1 / (current_setting('client_min_messages') = 'error' AND"
                            " current_setting('synchronous_commit') = 'off' AND"
                            " current_setting('statement_timeout') = '0')::int"));
}

static void name_standbys(const char *names)
{
    server_run(ORDERS, text("ALTER SYSTEM SET synchronous_standby_names = '%s'", names));
    server_run(ORDERS, "SELECT pg_reload_conf()");
    assert_eventually(server_number(ORDERS, "SELECT count(*) FROM pg_stat_replication"
                                            " WHERE sync_state = 'sync'") == (names[0] != '\0'),
                      PATIENCE_MS);
    server_run(ORDERS, "CHECKPOINT"); /* It is the checkpointer that tells the other processes. */
}

static void test_a_standby_that_a_reload_made_synchronous_counts_at_once(void **state)
{
    struct bank *bank = *state;
    name_standbys("");
    bank_begin_transfer(bank, 1);
    assert_true(session_run(bank->session, ORDERS, "SET client_min_messages = error"));
    name_standbys("*");
    stall_at("PREPARE TRANSACTION");

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_settles(bank, 1, 0);
}

static void test_a_switch_calls_a_branch_finished_only_once_the_standby_agrees(void **state)
{
    (void)state;
    setenv("PGOPTIONS", "-c client_min_messages=error -c lc_messages=de_DE.UTF-8", 1);
    for (int account = 1; account <= 2; account++) {
        bool commits = account == 1;
        int (*finish)(XID *, int, long) =
            commits ? subject->xa->xa_commit_entry : subject->xa->xa_rollback_entry;
        XID xid = xid_numbered(account);
        XID listed;
        assert_xa(monitor_open(bank_drivers.url(ORDERS), RMID), XA_OK);
        assert_xa(monitor_prepare(&xid, account), XA_OK);
        stall_at(" PREPARED '");

        assert_xa(finish(&xid, RMID, TMNOFLAGS), XAER_RMFAIL);
        assert_xa(finish(&xid, RMID, TMNOFLAGS), commits ? XA_RETRY : XAER_RMFAIL);
        assert_xa(subject->xa->xa_recover_entry(&listed, 1, RMID, TMSTARTRSCAN | TMENDRSCAN), XAER_RMFAIL);

        end_trouble();
        assert_xa(finish(&xid, RMID, TMNOFLAGS), XAER_NOTA);
        assert_xa(subject->xa->xa_recover_entry(&listed, 1, RMID, TMSTARTRSCAN | TMENDRSCAN), 0);
        assert_credited(account, commits);
        assert_xa(monitor_close(RMID), XA_OK);
    }
}

static void ignore_notice(void *argument, const PGresult *notice)
{
    (void)argument;
    (void)notice;
}

static void test_the_applications_own_notice_receiver_hides_nothing(void **state)
{
    struct bank *bank = *state;
    bank_begin_transfer(bank, 1);
    PQsetNoticeReceiver(troth_pq(bank->session, "orders"), ignore_notice, NULL);
    assert_commit(bank, TROTH_OK);
    bank_begin_transfer(bank, 2);
    stall_at("PREPARE TRANSACTION");

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_settles(bank, 2, 0);
}

static void test_a_batch_that_the_standby_lacks_is_not_called_committed(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    setenv("PGOPTIONS", "-c client_min_messages=error", 1);
    bank_open(bank);
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "orders", "UPDATE accounts SET balance = 0 WHERE id = 2", 1);
    stall_at("UPDATE accounts");
    assert_result(troth_batch_autocommit(bank->session, batch, &bank->err), TROTH_IN_DOUBT, &bank->err);

    troth_batch_clear(batch);
    batch_add_transfer(batch, 1, AMOUNT);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK, &bank->err);

    troth_batch_free(batch);
    assert_settles(bank, 1, 0);
}

static void test_a_decision_that_the_standby_lacks_commits_nothing_else(void **state)
{
    struct bank *bank = *state;
    store_use(bank, IN_ORDERS);
    bank_begin_transfer(bank, 1);
    assert_true(
        session_run(bank->session, ORDERS, "SELECT set_config('client_min_messages', 'error', false)"));
    stall_at("COMMIT");

    assert_commit(bank, TROTH_IN_DOUBT);

    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE);
    assert_settles(bank, 1, AMOUNT);
}

static void test_after_a_failover_recovery_commits_what_the_standby_had_missed(void **state)
{
    struct bank *bank = *state;
    struct victim victims[CUT_COUNT];
    for (enum cut how = 0; how < CUT_COUNT; how++) {
        victims[how] = (struct victim){.account = (int)how + 1, .step = STEP_DECIDED};
        setenv("PGOPTIONS", how == BY_TIMEOUT ? "-c statement_timeout=2s" : "-c client_min_messages=error",
               1);
        victim_stop(&victims[how]);
    }
    unsetenv("PGOPTIONS");
    pair_run("stall");
    for (enum cut how = 0; how < CUT_COUNT; how++) {
        start_cutting(how);
        victim_resume(&victims[how]);
        end_trouble();
        assert_true(victims[how].acknowledged);
    }
    assert_int_equal(prepared_count(), 0);
    bank_configure(bank, "server_timeout = 2s", NULL);
    (void)bank_troth(bank, "recover");
    assert_contains(bank->shell.output, "synchronous replication");
    assert_int_equal(server_number(ORDERS, "SELECT count(*) " WAITERS), 0);

    pair_run("crash");
    pair_run("resume");
    pair_promote();
    bank_configure(bank, "", NULL);

    assert_int_equal(server_prepared_count(ORDERS), CUT_COUNT);
    assert_troth(bank, "recover", 0, "");
    for (enum cut how = 0; how < CUT_COUNT; how++)
        assert_moved(victims[how].account, VICTIM_AMOUNT);
}

static void test_a_serializable_transaction_can_read_from_a_standby(void **state)
{
    struct bank *bank = *state;
    bank_close(bank);
    bank_configure(bank, "",
                   text("%s[resource orders]\nurl = %s\nread_only = true\n",
                        resource_section("billing", server_url(BILLING)),
                        server_url_at(ORDERS, pair_standby_port(), "orders")));
    bank_open(bank);
    bank_begin(bank, &(troth_options){.isolation = TROTH_SERIALIZABLE});
    PGresult *result = PQexec(troth_pq(bank->session, "orders"), "SHOW transaction_isolation");
    assert_int_equal(PQntuples(result), 1);
    assert_string_equal(PQgetvalue(result, 0, 0), "repeatable read");
    PQclear(result);
    assert_true(session_run(bank->session, BILLING, "UPDATE accounts SET balance = 7 WHERE id = 1"));
    assert_commit(bank, TROTH_OK);
    assert_int_equal(bank_balance(BILLING, 1), 7);
}

int main(void)
{
    const struct CMUnitTest on_any_driver[] = {
        standby_test(test_a_vote_that_the_standby_lacks_is_not_counted),
        standby_test(test_a_commit_that_the_standby_lacks_stays_pending),
        standby_test(test_a_one_phase_commit_that_the_standby_lacks_is_in_doubt),
        standby_test(test_a_standby_that_answers_leaves_nothing_pending_and_the_settings_alone),
        standby_test(test_a_standby_that_a_reload_made_synchronous_counts_at_once),
        standby_test(test_a_switch_calls_a_branch_finished_only_once_the_standby_agrees),
        /* Last, since it uses the pair up. */
        standby_test(test_after_a_failover_recovery_commits_what_the_standby_had_missed),
    };
    const struct CMUnitTest on_libpq[] = {
        standby_test(test_a_serializable_transaction_can_read_from_a_standby),
        standby_test(test_the_applications_own_notice_receiver_hides_nothing),
        standby_test(test_a_batch_that_the_standby_lacks_is_not_called_committed),
        standby_test(test_a_decision_that_the_standby_lacks_commits_nothing_else),
    };
    int failed = cmocka_run_group_tests(on_any_driver, start_pair, pair_down);
    return failed + (bank_drivers.take_batches ? cmocka_run_group_tests(on_libpq, start_pair, pair_down) : 0);
}
