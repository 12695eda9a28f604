/* PostgreSQL behind PgBouncer, in transaction mode and in session mode. */
#include "tests/facts/facts.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREAD_COUNT = 4, TRANSFERS_EACH = 5 };

static char pooled_url[256];

static void start_pooler(const char *mode, int size)
{
    snprintf(pooled_url, sizeof pooled_url, "%s", sandbox_run("pooler up %s %d", mode, size));
}

/* With one server session, every client meets what the last one left, and waits while another has it. */
static int start_in_transaction_mode(void **state)
{
    (void)state;
    start_pooler("transaction", 1);
    return 0;
}

static int start_with_room(void **state)
{
    (void)state;
    start_pooler("transaction", 10);
    return 0;
}

static int start_in_session_mode(void **state)
{
    (void)state;
    start_pooler("session", 10);
    return 0;
}

static int stop_pooler(void **state)
{
    (void)state;
    sandbox_run("pooler down");
    return 0;
}

static int set_up(void **state)
{
    int status = bank_set_up(state);
    configure_urls(*state, pooled_url, server_url(BILLING));
    return status;
}
#define pooler_test(function) cmocka_unit_test_setup_teardown(function, set_up, facts_tear_down)

static void configure_direct_url(struct bank *bank, const char *url)
{
    bank_configure(bank, "",
                   text("[resource orders]\nurl = %s\ndirect_url = %s\n%s", pooled_url, url,
                        resource_section("billing", server_url(BILLING))));
}

/* What another client of the pooler is told. */
static const char *ask_as_neighbour(const char *sql)
{
    PGconn *conn = PQconnectdb(pooled_url);
    PGresult *result = PQexec(conn, sql);
    if (PQntuples(result) != 1)
        fail_msg("%s: %s", sql, PQerrorMessage(conn));
    const char *answer = text("%s", PQgetvalue(result, 0, 0));
    PQclear(result);
    PQfinish(conn);
    return answer;
}

static troth_result transfer_in_batch(troth_session *session, int account, troth_error *err)
{
    troth_batch *batch;
    troth_result result = troth_batch_new(&batch, err);
    if (result != TROTH_OK)
        return result;
    batch_add_transfer(batch, account, 10);
    result = troth_batch_commit(session, batch, NULL, err);
    troth_batch_free(batch);
    return result;
}

static void test_transfers_commit_and_leave_nothing_in_the_session(void **state)
{
    struct bank *bank = *state;
    assert_transfer_works(bank, 1);
    for (int i = 0; i < 3; i++)
        assert_ok(transfer_in_batch(bank->session, 2, &bank->err));
    assert_moved(2, 30);

    assert_string_equal(ask_as_neighbour("SELECT count(*) FROM pg_prepared_statements"), "0");
    assert_string_equal(ask_as_neighbour("SHOW client_connection_check_interval"), "0");
    assert_int_equal(
        server_number(ORDERS, "SELECT count(*) FROM pg_stat_activity WHERE application_name ~ 'troth:'"), 0);
}

static void test_recovery_needs_only_the_poolers_url(void **state)
{
    kill_victim_at(STEP_PREPARED);
    assert_recovers(*state, 1, 0);
    kill_victim_at(STEP_DECIDED);
    assert_recovers(*state, 1, VICTIM_AMOUNT);
}

static void test_a_prepare_that_is_running_never_appears_after_recovery(void **state)
{
    const char *count_waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'";
    make_prepares_wait_for_lock();
    struct victim victim = {.api = VICTIM_NATIVE, .account = 1, .step = 0};
    victim_stop(&victim);
    bystander_run(ORDERS, "SELECT pg_advisory_lock(1)");
    assert_int_equal(kill(victim.pid, SIGCONT), 0);
    assert_eventually(server_number(ORDERS, count_waiting) == 1, PATIENCE_MS);
    victim_kill_stopped(&victim);

    assert_recovers(*state, 1, 0);

    assert_int_equal(server_number(ORDERS, count_waiting), 0);
    bystander_run(ORDERS, "SELECT pg_advisory_unlock(1)");
    assert_true(is_unlocked(ORDERS, 1));
    assert_moved(1, 0);
}

static bool has_waiting_client(void)
{
    return *sandbox_run("pooler ctl 'SHOW CLIENTS' | sed -n '/|waiting|/p'") != '\0';
}

/*
 * PgBouncer sends on what a client queued unless it sees the socket close, which it does not when a host
 * vanishes. A stopped process looks the same to it.
 */
static void test_a_batch_in_the_poolers_queue_does_not_prepare_by_itself(void **state)
{
    struct bank *bank = *state;
    configure_direct_url(bank, server_url(ORDERS));
    pid_t child = child_fork();
    if (child == 0) {
        assert_transfer_works(bank, 2);
        raise(SIGSTOP);
        _exit(transfer_in_batch(bank->session, 1, &bank->err));
    }
    child_await_signal(child, SIGSTOP);
    PGconn *hog = PQconnectdb(pooled_url);
    assert_true(pq_run(hog, "BEGIN"));
    assert_int_equal(kill(child, SIGCONT), 0);
    assert_eventually(has_waiting_client(), PATIENCE_MS);
    assert_int_equal(kill(child, SIGSTOP), 0);
    child_await_signal(child, SIGSTOP);

    assert_true(pq_run(hog, "COMMIT"));
    PQfinish(hog);

    assert_eventually(server_number(ORDERS, "SELECT count(*) FROM pg_stat_activity WHERE application_name ~"
                                            " 'troth:' AND state = 'idle in transaction'") == 1,
                      PATIENCE_MS);
    assert_int_equal(server_prepared_count(ORDERS), 0);
    child_kill(child);
    assert_recovers(bank, 1, 0);
}

static void *transfer_repeatedly(void *tm)
{
    troth_session *session;
    if (troth_session_open(tm, &session, NULL) != TROTH_OK)
        return NULL;
    for (int i = 0; i < TRANSFERS_EACH; i++) {
        if (troth_begin(session, NULL, NULL) == TROTH_OK && session_transfer(session, 1, 1))
            (void)troth_commit(session, NULL);
    }
    troth_session_close(session);
    return NULL;
}

static void assert_threads_transfer(struct bank *bank, void *(*work)(void *tm))
{
    pthread_t threads[THREAD_COUNT];
    bank_open(bank);
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, bank->tm), 0);
    for (int i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    assert_moved(1, THREAD_COUNT * TRANSFERS_EACH);
}

static void test_those_who_wait_for_a_prepared_branch_do_not_starve_its_commit(void **state)
{
    assert_threads_transfer(*state, transfer_repeatedly);
}

static void *merge_repeatedly(void *tm)
{
    troth_session *session;
    troth_batch *batch;
    if (troth_session_open(tm, &session, NULL) != TROTH_OK || troth_batch_new(&batch, NULL) != TROTH_OK)
        return NULL;
    batch_add_transfer(batch, 1, 1);
    troth_batch_allow_merge(batch);
    for (int i = 0; i < TRANSFERS_EACH; i++)
        (void)troth_batch_commit(session, batch, NULL, NULL);
    troth_batch_free(batch);
    troth_session_close(session);
    return NULL;
}

static void test_merged_batches_commit(void **state)
{
    assert_threads_transfer(*state, merge_repeatedly);
}

struct rival {
    troth_session *session;
    enum server first;
    troth_result result;
};

static bool touch(const struct rival *rival, enum server server)
{
    return session_run(rival->session, server, "UPDATE accounts SET balance = balance + 1 WHERE id = 1");
}

static void *cross_over(void *argument)
{
    struct rival *rival = argument;
    (void)touch(rival, other_server(rival->first));
    rival->result = troth_commit(rival->session, NULL);
    return NULL;
}

/* The younger is the victim, and it is the one that waits behind the pooler. */
static void test_a_deadlock_across_databases_is_broken(void **state)
{
    struct bank *bank = *state;
    struct rival rivals[] = {{.first = ORDERS}, {.first = BILLING}};
    bank_open(bank);
    for (size_t i = 0; i < 2; i++) {
        assert_ok(troth_session_open(bank->tm, &rivals[i].session, &bank->err));
        assert_ok(troth_begin(rivals[i].session, NULL, &bank->err));
        assert_true(touch(&rivals[i], rivals[i].first));
    }
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cross_over, &rivals[0]), 0);
    cross_over(&rivals[1]);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < 2; i++)
        troth_session_close(rivals[i].session);

    assert_int_equal(rivals[0].result, TROTH_OK);
    assert_int_equal(rivals[1].result, TROTH_ROLLED_BACK);
}

static void test_a_branch_under_another_role_commits(void **state)
{
    struct bank *bank = *state;
    create_clerk(ORDERS);
    undo_later(ORDERS, "DROP ROLE IF EXISTS teller");
    server_run(ORDERS, "CREATE ROLE teller IN ROLE pg_read_all_data, pg_write_all_data ROLE clerk");
    configure_urls(bank, text("postgresql://clerk:pw@%s", strchr(pooled_url, '@') + 1), server_url(BILLING));
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, ORDERS, "SET LOCAL ROLE teller"));
    assert_true(session_transfer(bank->session, 1, 10));
    assert_commit(bank, TROTH_OK);
    assert_moved(1, 10);
}

/* At the level "local" no standby need answer, yet Troth makes the writes that would wait for one. */
static void test_waiting_for_a_standby_leaves_no_setting_in_the_session(void **state)
{
    struct bank *bank = *state;
    set_for_test(ORDERS, "synchronous_commit", "local");
    bank_open(bank);
    assert_transfer_works(bank, 3);
    set_for_test(ORDERS, "synchronous_standby_names", "absent");

    assert_transfer_works(bank, 4);
    assert_ok(transfer_in_batch(bank->session, 5, &bank->err));
    assert_moved(5, 10);
    kill_victim_at(STEP_DECIDED);
    assert_recovers(bank, 1, VICTIM_AMOUNT);
    assert_string_equal(ask_as_neighbour("SHOW statement_timeout"), "0");
}

static void test_a_transaction_that_expires_in_a_lock_wait_frees_its_locks(void **state)
{
    struct bank *bank = *state;
    bystander_run(ORDERS, "BEGIN; UPDATE accounts SET balance = balance WHERE id = 2");
    bank_configure(bank, "timeout = 1s\n",
                   text("%s%s", resource_section("orders", pooled_url),
                        resource_section("billing", server_url(BILLING))));
    bank_begin_transfer(bank, 1);
    assert_false(session_run(bank->session, ORDERS, "UPDATE accounts SET balance = 0 WHERE id = 2"));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_eventually(is_unlocked(ORDERS, 1), PATIENCE_MS);
    assert_moved(1, 0);
}

static void lead_pooler_to(const char *database)
{
    struct shell shell;
    assert_int_equal(shell_run(&shell,
                               "sed -i '/^orders =/d; /^[*] =/{p;s/^[*] =/orders = dbname=%s/}' "
                               "'%s/pooler/pgbouncer.ini' && chmod a+r '%s/pooler/pgbouncer.ini'",
                               database, sandbox_directory(), sandbox_directory()),
                     0);
    sandbox_run("pooler ctl RELOAD");
}

static void test_a_branch_does_not_commit_on_a_server_that_it_did_not_log_in_to(void **state)
{
    struct bank *bank = *state;
    assert_transfer_works(bank, 2);
    lead_pooler_to("postgres");
    bank_begin(bank, NULL);
    assert_true(session_run(bank->session, ORDERS, "SELECT pg_current_xact_id()"));
    assert_true(session_run(bank->session, BILLING, "UPDATE accounts SET balance = 0 WHERE id = 1"));
    troth_result result = troth_commit(bank->session, &bank->err);
    lead_pooler_to("orders");

    assert_int_equal(result, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "another server");
    assert_transfer_works(bank, 1);
}

static void test_a_table_store_asks_for_a_direct_url_and_then_works(void **state)
{
    struct bank *bank = *state;
    bank_use_store(bank, "resource:orders");
    configure_urls(bank, pooled_url, server_url(BILLING));
    assert_int_not_equal(troth_open(NULL, &bank->tm, &bank->err), TROTH_OK);
    assert_contains(bank->err.message, "direct_url");

    configure_direct_url(bank, server_url(ORDERS));
    assert_transfer_works(bank, 1);
    assert_ok(transfer_in_batch(bank->session, 2, &bank->err));
    assert_moved(2, 10);
}

static void test_a_direct_url_to_another_database_fails_the_open(void **state)
{
    struct bank *bank = *state;
    configure_direct_url(bank, server_url_at(ORDERS, server_port(ORDERS), "postgres"));
    assert_int_equal(troth_open(NULL, &bank->tm, &bank->err), TROTH_ERESOURCE);
    assert_contains(bank->err.message, "different databases");
}

static void test_doctor_tells_of_the_pooler(void **state)
{
    struct bank *bank = *state;
    bank_troth(bank, "doctor");
    assert_contains(bank->shell.output, "through a pooler");
}

static void try_switch(struct xa_switch_t *xa, int account)
{
    monitor_choose(ORDERS);
    subjects[ORDERS].xa = xa;
    XID found[2], kept = xid_numbered(1), undone = xid_numbered(2), alone = xid_numbered(3);
    assert_xa(monitor_open(pooled_url, RMID), XA_OK);
    assert_xa(monitor_prepare(&undone, account), XA_OK);
    assert_call(rollback, &undone, TMNOFLAGS, XA_OK);
    assert_xa(monitor_work(&alone, account, TMSUCCESS), XA_OK);
    assert_call(commit, &alone, TMONEPHASE, XA_OK);
    assert_xa(monitor_prepare(&kept, account), XA_OK);
    assert_string_equal(ask_as_neighbour("SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()"
                                         " AND locktype = 'advisory'"),
                        "0");
    assert_xa(monitor_close(RMID), XA_OK);

    assert_xa(monitor_open(pooled_url, RMID), XA_OK);
    assert_int_equal(xa->xa_recover_entry(found, 2, RMID, TMSTARTRSCAN | TMENDRSCAN), 1);
    assert_call(commit, &found[0], TMNOFLAGS, XA_OK);
    assert_call(commit, &kept, TMNOFLAGS, XAER_NOTA);
    assert_xa(monitor_close(RMID), XA_OK);
    assert_credited(account, 2);
}

static void test_another_managers_branches_commit_roll_back_and_recover(void **state)
{
    (void)state;
    try_switch(&troth_pq_tms_switch, 1);
    try_switch(&troth_pq_switch, 2);
}

int main(void)
{
    const struct CMUnitTest in_transaction_mode[] = {
        pooler_test(test_transfers_commit_and_leave_nothing_in_the_session),
        pooler_test(test_recovery_needs_only_the_poolers_url),
        pooler_test(test_another_managers_branches_commit_roll_back_and_recover),
        pooler_test(test_a_prepare_that_is_running_never_appears_after_recovery),
        pooler_test(test_a_batch_in_the_poolers_queue_does_not_prepare_by_itself),
        pooler_test(test_those_who_wait_for_a_prepared_branch_do_not_starve_its_commit),
        pooler_test(test_a_branch_under_another_role_commits),
        pooler_test(test_waiting_for_a_standby_leaves_no_setting_in_the_session),
        pooler_test(test_a_transaction_that_expires_in_a_lock_wait_frees_its_locks),
        pooler_test(test_a_table_store_asks_for_a_direct_url_and_then_works),
        pooler_test(test_a_direct_url_to_another_database_fails_the_open),
        pooler_test(test_doctor_tells_of_the_pooler),
        pooler_test(test_a_branch_does_not_commit_on_a_server_that_it_did_not_log_in_to),
    };
    const struct CMUnitTest with_room[] = {
        pooler_test(test_merged_batches_commit),
        pooler_test(test_a_deadlock_across_databases_is_broken),
    };
    const struct CMUnitTest in_session_mode[] = {
        pooler_test(test_transfers_commit_and_leave_nothing_in_the_session),
        pooler_test(test_recovery_needs_only_the_poolers_url),
        pooler_test(test_another_managers_branches_commit_roll_back_and_recover),
        pooler_test(test_a_prepare_that_is_running_never_appears_after_recovery),
    };
    return cmocka_run_group_tests(in_transaction_mode, start_in_transaction_mode, stop_pooler) +
           cmocka_run_group_tests(with_room, start_with_room, stop_pooler) +
           cmocka_run_group_tests(in_session_mode, start_in_session_mode, stop_pooler);
}
