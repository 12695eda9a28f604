/* What every decision store promises. Usage: test_conformance [STORE [TEST-PATTERN]] */
#include "tests/stores/stores.h"
#include "tests/stores/traffic.h"
#include "tests/support/intercept.h"
#include "tests/support/victim.h"

#include <errno.h>
#include <stdio.h>
#include <tx.h>

static enum store store;

static int set_up(void **state)
{
    int status = bank_set_up(state);
    store_use(*state, store);
    bank_configure(*state, "", resources_in_clear());
    return status;
}

#define store_test(function) cmocka_unit_test_setup_teardown(function, set_up, stores_tear_down)

static void feed_to_server(struct bank *bank, const char *file)
{
    sandbox_run("sql %s <'%s/%s'", server_name(store_server(store)), bank->directory, file);
}

static void drop_store(struct bank *bank)
{
    if (store == IN_DIRECTORY)
        bank_run(bank, "rm -rf decisions");
    else if (store == IN_ETCD)
        etcd_run(bank, "etcdctl del --prefix $prefix");
    else
        bank_drop_store_tables();
}

static void dump_store(struct bank *bank)
{
    if (store == IN_DIRECTORY)
        bank_run(bank, "mv decisions dump");
    else if (store == IN_ORDERS)
        bank_run(bank, text("%s -t 'troth_*' '%s' >dump", server_pg_dump(), server_url(ORDERS)));
    else if (store == IN_BILLING)
        bank_run(bank, text("mariadb-dump --no-defaults -h 127.0.0.1 -P %d -u troth -p%s --skip-lock-tables"
                            " billing troth_entries troth_leases >dump",
                            server_port(BILLING), sandbox_password()));
    else
        etcd_run(bank, "etcdctl get --prefix $prefix -w json >dump");
}

static void restore_store(struct bank *bank)
{
    if (store == IN_BILLING)
        test_sleep_ms(1000); /* A table's creation time is in whole seconds. */
    if (store == IN_DIRECTORY)
        bank_run(bank, "cp -a dump decisions");
    else if (store == IN_ETCD)
        bank_run(bank,
                 text("grep -oE '\"key\":[^}]*' dump | sed -E 's/\"[a-z_]+\":[0-9]+,?//g; s/,$//' |"
                      " while read -r pair; do"
                      " curl -qfsS --noproxy '*' -d \"{$pair}\" http://127.0.0.1:%d/v3/kv/put || exit; done",
                      etcd_member_port(1)));
    else
        feed_to_server(bank, "dump");
}

/* Account 1 is decided and account 2 is not. Neither victim may recover the other. */
static void leave_two_in_doubt(void)
{
    struct victim decided = {.account = 1, .step = STEP_DECIDED};
    victim_stop(&decided);
    victim_kill(&(struct victim){.account = 2, .step = STEP_PREPARED});
    victim_kill_stopped(&decided);
}

/* The branch on a table's own server is never prepared. */
static int left_prepared(void)
{
    return store_is_table(store) ? 2 : 4;
}

/* A server notices a moment later that a client was killed, and until then the process counts as running. */
static void recover_until_settled(struct bank *bank, const char *options)
{
    int64_t give_up_ms = test_now_ms() + HEALING_MS;
    do
        assert_troth(bank, text("%s recover", options), 0, "");
    while (prepared_count() != 0 && test_now_ms() < give_up_ms);
}

static void assert_both_recover(struct bank *bank)
{
    recover_until_settled(bank, "");
    assert_moved(1, VICTIM_AMOUNT);
    assert_moved(2, 0);
}

static void assert_left_alone_while_new_work_runs(struct bank *bank, int account, const char *reason)
{
    assert_troth(bank, "recover", 1, "");
    bank_open(bank);
    begin_transfer(bank, account, 0);
    assert_commit(bank, TROTH_OK);
    bank_close(bank);
    assert_balances(account, 10);
    assert_troth(bank, "recover", 1, reason);
    assert_int_equal(prepared_count(), left_prepared());
}

static void test_a_transfer_commits_through_each_interface(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    assert_transfer_works(bank, 1);

    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    batch_add_transfer(batch, 2, 10);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_OK, &bank->err);
    troth_batch_free(batch);
    assert_moved(2, 10);

    assert_int_equal(tx_open(), TX_OK);
    assert_int_equal(tx_begin(), TX_OK);
    assert_true(session_transfer(troth_tx_session(), 3, 10));
    assert_int_equal(tx_commit(), TX_OK);
    assert_int_equal(tx_close(), TX_OK);
    assert_moved(3, 10);

    bank_close(bank);
    assert_troth(bank, "status", 0, "");
}

static void test_a_refusal_at_the_last_moment_rolls_everything_back(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS, "ALTER TABLE accounts ADD code int UNIQUE DEFERRABLE INITIALLY DEFERRED");
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    assert_true(session_run(bank->session, ORDERS, "UPDATE accounts SET code = 7 WHERE id <= 2"));

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_string_equal(bank->err.resource, "orders");
    assert_moved(1, 0);
    assert_transfer_works(bank, 1);
}

static long long entry_count(const struct bank *bank)
{
    if (store == IN_ETCD)
        return etcd_number(text("--prefix /%s/ --limit 1", etcd_prefix(bank)), "Count");
    return server_number(store_server(store), "SELECT count(*) FROM troth_entries");
}

static void test_many_threads_commit_at_once(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);

    traffic_start(bank->tm, 20);
    traffic_audit();

    assert_int_equal(traffic_committed(), 20 * TRAFFIC_THREADS);
}

static void test_the_store_stays_small_under_load(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    long long idle_count = entry_count(bank);

    traffic_start(bank->tm, ENDLESSLY);
    assert_eventually(traffic_committed() > 500 && entry_count(bank) < traffic_committed() / 4, 60000);
    traffic_audit();

    assert_int_equal(traffic_failed(), 0);
    assert_eventually(entry_count(bank) == idle_count, HEALING_MS);
}

/* With a shared store, the other host has nothing but a copy of the configuration. */
static void kill_at_every_step(struct bank *bank, enum victim_api api)
{
    char options[SCRATCH_PATH_SIZE + 32];
    int committed = 0;
    int rolled_back = 0;
    int finished = 0; /* Runs whose commit returned before their step came. */
    bank_run(bank, "mkdir elsewhere && cp troth.ini elsewhere");
    snprintf(options, sizeof options, "-c '%s/elsewhere/troth.ini'", bank->directory);
    for (int step = 0;; step += 2) {
        /* A kill just after one call leaves what a kill just before the next does. */
        struct victim victim = {.api = api, .account = 1, .step = step, .skips_to_prepare = true};
        victim_kill(&victim);

        recover_until_settled(bank, options);

        assert_eventually(rows_are_free(1), HEALING_MS);
        int earlier = committed + finished;
        bool moved =
            victim.acknowledged || bank_balance(ORDERS, 1) != OPENING_BALANCE - earlier * VICTIM_AMOUNT;
        assert_moved(1, (earlier + moved) * VICTIM_AMOUNT);
        if (!victim.acknowledged)
            *(moved ? &committed : &rolled_back) += 1;
        else if (committed > 0 || ++finished == 4)
            break;
        else /* Runs differ in their number of calls, and a short one has ended the loop before its last
                steps. */
            step = step / 4 * 2;
    }
    print_message("%d kills ended in commit, %d in rollback\n", committed, rolled_back);
    assert_true(committed > 0 && rolled_back > 0);
    bank_run(bank, "find . -type f | sort");
    assert_string_equal(bank->shell.output, "./elsewhere/troth.ini\n./troth.ini\n");
}

static void test_another_host_settles_a_kill_at_every_step_of_a_commit(void **state)
{
    kill_at_every_step(*state, VICTIM_NATIVE);
}

static void test_another_host_settles_a_kill_at_every_step_of_a_batch(void **state)
{
    kill_at_every_step(*state, VICTIM_BATCH);
}

static void test_init_again_loses_nothing(void **state)
{
    leave_two_in_doubt();

    assert_troth(*state, "init", 0, "ready");

    assert_both_recover(*state);
}

static void test_a_missing_store_names_the_command_that_creates_it(void **state)
{
    struct bank *bank = *state;
    drop_store(bank);

    assert_result(troth_open(NULL, &bank->tm, &bank->err), TROTH_ESTORE, &bank->err);

    assert_contains(bank->err.message, "troth init");
    assert_troth(bank, "recover", 3, "troth init");
    assert_troth(bank, "log", 3, "the `decisions` setting");
    assert_null(strstr(bank->shell.output, "Decisions: 0"));
}

static void test_exec_does_not_load_a_dump_over_the_store(void **state)
{
    struct bank *bank = *state;
    bool is_postgresql = store == IN_ORDERS;
    write_file(text("%s/dump.sql", bank->directory),
               is_postgresql
                   ? "-- PostgreSQL database dump\nINSERT INTO public.troth_entries VALUES (1);\n"
                     "-- PostgreSQL database dump complete\n"
                   : "/*!40101 SET @OLD_SQL_MODE=@@SQL_MODE */;\nINSERT INTO `troth_entries` VALUES (1);\n"
                     "/*!40101 SET SQL_MODE=@OLD_SQL_MODE */;\n");

    assert_troth(
        bank,
        text("exec --on %s --file '%s/dump.sql'", is_postgresql ? "orders" : "billing", bank->directory), 2,
        "dump again without troth_entries");
}

static void test_the_printed_sql_is_all_that_an_ordinary_user_needs(void **state)
{
    struct bank *bank = *state;
    enum server server = store_server(store);
    drop_store(bank);
    server_run(server, "DROP USER IF EXISTS application_user");
    server_run(server, text(server == ORDERS ? "CREATE USER application_user PASSWORD '%s'"
                                             : "CREATE USER application_user IDENTIFIED BY '%s'",
                            sandbox_password()));
    server_run(server, "GRANT SELECT, UPDATE ON accounts TO application_user");
    if (server == BILLING && !billing_is_mariadb())
        server_run(server, "GRANT XA_RECOVER_ADMIN ON *.* TO application_user");
    bank_run(bank, text("sed -i '/:%d\\//s|//troth:|//application_user:|' troth.ini", server_port(server)));

    assert_troth(bank, "init --sql", 0, "CREATE TABLE");
    write_file(text("%s/init.sql", bank->directory), bank->shell.output);
    feed_to_server(bank, "init.sql");

    assert_troth(bank, "init", 0, "ready");
    leave_two_in_doubt();
    assert_both_recover(bank);
}

static enum server relay_to_store(void)
{
    return store == IN_ETCD ? SPARE_RELAY : store_server(store);
}

static void reach_store_through_a_relay(struct bank *bank)
{
    if (store == IN_ETCD) {
        int port;
        relay_start_on(SPARE_RELAY, loopback_listen(&port), etcd_member_port(1));
        snprintf(bank->decisions, sizeof bank->decisions, "%s", etcd_url_at(bank, "127.0.0.1", port));
    }
    configure_through_relays(bank, "server_timeout = 1s");
}

static _Thread_local enum relay_mode due_mode; /* RELAY_PASS once it is done, and on other threads. */

/* A directory has no reply to lose, but its sync can fail. */
static int disturb_the_deciding_write(const struct call *call)
{
    const char *word = store == IN_ETCD ? "/v3/kv/txn" : "COMMIT";
    bool deciding = store == IN_DIRECTORY
                        ? call->kind == CALL_FDATASYNC
                        : call->kind == CALL_SEND && memmem(call->data, call->size, word, strlen(word));
    if (due_mode == RELAY_PASS || !deciding)
        return 0;
    if (store != IN_DIRECTORY)
        relay_set(relay_to_store(), due_mode);
    due_mode = RELAY_PASS;
    return store == IN_DIRECTORY ? EIO : 0;
}

/* Returns what the lookup said, having checked that against the accounts. */
static troth_outcome commit_in_doubt(struct bank *bank, enum relay_mode mode)
{
    reach_store_through_a_relay(bank);
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    due_mode = mode;
    intercept_set(disturb_the_deciding_write);

    assert_commit(bank, TROTH_IN_DOUBT);

    assert_contains(bank->err.message, troth_id(bank->session));
    relay_set(relay_to_store(), RELAY_PASS);
    troth_outcome outcome = await_outcome(bank->tm, troth_id(bank->session));
    assert_true(outcome == TROTH_OUTCOME_COMMITTED || outcome == TROTH_OUTCOME_ROLLED_BACK);
    assert_heals_to(1, outcome == TROTH_OUTCOME_COMMITTED ? 10 : 0);
    assert_transfer_works(bank, 2);
    return outcome;
}

static void test_a_lost_reply_to_the_deciding_write_is_in_doubt_and_then_found_committed(void **state)
{
    assert_int_equal(commit_in_doubt(*state, RELAY_HOLD_REPLIES), TROTH_OUTCOME_COMMITTED);
}

static void test_a_lookup_tells_the_truth_about_a_deciding_write_that_arrives_late(void **state)
{
    (void)commit_in_doubt(*state, RELAY_BLACK_HOLE);
}

static void test_a_store_that_was_dropped_and_created_again_proves_nothing(void **state)
{
    struct bank *bank = *state;
    leave_two_in_doubt();

    drop_store(bank);
    assert_troth(bank, "init", 0, "");

    assert_left_alone_while_new_work_runs(bank, 3, "not the store that was in use");
    assert_troth(bank, "adopt", 0, "nothing to adopt");
    assert_left_alone_while_new_work_runs(bank, 4, "not the store that was in use");
}

static void test_a_damaged_decision_still_means_commit(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED};
    victim_kill(&victim);
    server_run(store_server(store), "UPDATE troth_entries SET body = 'junk' WHERE kind = 68");

    assert_int_not_equal(bank_troth(bank, text("resolve %s --rollback --yes", victim.id)), 0);
    assert_troth(bank, "recover", 1, "is damaged");

    assert_moved(1, VICTIM_AMOUNT);
}

static bool commit_transfer(struct bank *bank, int account)
{
    if (troth_begin(bank->session, NULL, &bank->err) != TROTH_OK)
        return false;
    if (!session_transfer(bank->session, account, 10))
        troth_set_rollback_only(bank->session, NULL);
    troth_result result = troth_commit(bank->session, &bank->err);
    assert_result(result, result == TROTH_OK ? TROTH_OK : TROTH_ROLLED_BACK, &bank->err);
    return result == TROTH_OK;
}

static void test_a_running_process_cannot_decide_in_a_new_store_until_it_has_joined_it(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_transfer_works(bank, 1);
    begin_transfer(bank, 2, 0);

    drop_store(bank);
    assert_troth(bank, "init", 0, "");

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(2, 0);
    assert_eventually(commit_transfer(bank, 2), HEALING_MS);
    assert_moved(2, 10);
}

static void test_a_store_restored_from_a_dump_proves_nothing_until_adopted(void **state)
{
    struct bank *bank = *state;
    leave_two_in_doubt();

    dump_store(bank);
    drop_store(bank);
    restore_store(bank);

    assert_left_alone_while_new_work_runs(bank, 3, "troth adopt");
    assert_troth(bank, "adopt", 0, "Adopted");
    assert_both_recover(bank);
}

/* Closing in good order would tell recovery that the restored store has all of that process's decisions. */
static void test_a_process_does_not_trust_at_close_a_store_that_was_restored_under_it(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_transfer_works(bank, 1);
    server_run(ORDERS, "BEGIN; LOCK troth_leases; ALTER TABLE troth_leases RENAME TO old_leases;"
                       "CREATE TABLE troth_leases (LIKE old_leases INCLUDING ALL);"
                       "INSERT INTO troth_leases SELECT * FROM old_leases; DROP TABLE old_leases; COMMIT");

    bank_close(bank);

    assert_troth(bank, "recover", 1, "troth adopt");
}

/* Changes whenever the only process raises its watermark. */
static long long watermark_version(const struct bank *bank)
{
    if (store == IN_ETCD)
        return etcd_number(text("--prefix /%s/K/", etcd_prefix(bank)), "ModRevision");
    return server_number(store_server(store), "SELECT serial FROM troth_entries WHERE kind = 75");
}

static long long take_snapshot(struct bank *bank)
{
    if (store == IN_ETCD)
        etcd_run(bank, text("etcdctl get --prefix /%s/K/ --keys-only >watermark", etcd_prefix(bank)));
    return watermark_version(bank);
}

/* As a physical backup would, with the store's identity unchanged. */
static void go_back_to_snapshot(struct bank *bank, long long snapshot)
{
    if (store == IN_ETCD) {
        etcd_run(bank, text("etcdctl del --prefix /%s/D/", etcd_prefix(bank)));
        etcd_run(bank,
                 text("etcdctl del --prefix /%s/K/ && etcdctl put $(cat watermark) ''", etcd_prefix(bank)));
    } else {
        server_run(store_server(store), "DELETE FROM troth_entries WHERE kind = 68");
        server_run(store_server(store),
                   text("UPDATE troth_entries SET serial = %lld WHERE kind = 75", snapshot));
    }
}

/* Commit on account 1, with one server cut off before it hears of that. Returns the server. */
static enum server commit_with_one_pending(struct bank *bank)
{
    enum server server = store == IN_BILLING ? ORDERS : BILLING;
    begin_transfer(bank, 1, 0);
    relay_set_at(server, server == ORDERS ? "COMMIT PREPARED" : "XA COMMIT", RELAY_CUT);
    assert_commit(bank, TROTH_OK);
    assert_non_null(troth_pending(bank->session, 0));
    return server;
}

static void test_a_store_that_went_back_in_place_proves_nothing_about_later_transactions(void **state)
{
    struct bank *bank = *state;
    char id[TROTH_ID_SIZE];
    configure_through_relays(bank, "");
    bank_open(bank);
    long long snapshot = take_snapshot(bank);
    assert_transfer_works(bank, 2);
    assert_eventually(watermark_version(bank) != snapshot, HEALING_MS);
    test_sleep_ms(200); /* For the process to hear that it has risen. */
    enum server server = commit_with_one_pending(bank);
    snprintf(id, sizeof id, "%s", troth_id(bank->session));
    bank_close(bank);

    go_back_to_snapshot(bank, snapshot);
    relay_set(server, RELAY_PASS);

    assert_troth(bank, "recover", 1, "restored from a backup");
    assert_troth(bank, text("resolve %s --commit --yes", id), 0, "Branches committed: 1");
    assert_moved(1, 10);
}

static void test_a_running_process_notices_that_its_store_went_back_in_place(void **state)
{
    struct bank *bank = *state;
    configure_through_relays(bank, "");
    bank_open(bank);
    long long snapshot = take_snapshot(bank);
    enum server server = commit_with_one_pending(bank);
    assert_eventually(watermark_version(bank) != snapshot, HEALING_MS);

    go_back_to_snapshot(bank, snapshot);
    relay_set(server, RELAY_PASS);

    assert_eventually(bank_troth(bank, "recover") == 1 &&
                          strstr(bank->shell.output, "damaged or lost") != NULL,
                      HEALING_MS);
    assert_int_equal(prepared_count(), 1);
    assert_eventually(commit_transfer(bank, 2), HEALING_MS);
}

static void switch_to(struct bank *bank, enum store other)
{
    snprintf(bank->decisions, sizeof bank->decisions, "%s", store_decisions(bank, other));
    bank_configure(bank, "", NULL);
    assert_troth(bank, "init", 0, "");
}

static void test_branches_in_doubt_wait_for_their_own_store_when_it_is_changed(void **state)
{
    struct bank *bank = *state;
    leave_two_in_doubt();

    switch_to(bank, (store + 1) % STORE_COUNT);

    assert_left_alone_while_new_work_runs(bank, 3, "not the store that was in use");
    switch_to(bank, store);
    assert_both_recover(bank);
}

static void test_a_heuristic_outcome_is_kept_until_it_is_forgotten(void **state)
{
    struct bank *bank = *state;
    char id[TROTH_ID_SIZE];
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    (void)session_run(bank->session, ORDERS, "COMMIT");
    assert_commit(bank, TROTH_MIXED);
    snprintf(id, sizeof id, "%s", troth_id(bank->session));
    bank_close(bank);

    assert_troth(bank, "recover", 1, text("troth forget %s", id));
    bank_open(bank);
    assert_int_equal(await_outcome(bank->tm, id), TROTH_OUTCOME_MIXED);
    assert_troth(bank, "status", 1, text("troth forget %s", id));

    assert_troth(bank, text("forget %s", id), 0, "");
    bank_close(bank);
    assert_troth(bank, "recover", 0, "");
}

/* One write is longer than a process stays in touch, and two are longer than it waits. */
static void test_a_slow_store_needs_no_second_write_to_commit(void **state)
{
    struct bank *bank = *state;
    strcpy(bank->decisions, "resource:store");
    bank_configure(bank, "server_timeout = 4s\n",
                   text("%s%s%s", resource_section("store", server_url(ORDERS)),
                        resource_section("orders", server_url(ORDERS)),
                        resource_section("billing", server_url(BILLING))));
    bank_begin_transfer(bank, 1);
    server_run(ORDERS, "CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql"
                       " AS 'BEGIN PERFORM pg_sleep(2.1); RETURN NULL; END';"
                       " CREATE TRIGGER slow AFTER INSERT ON troth_entries EXECUTE FUNCTION dawdle()");

    troth_result result = troth_commit(bank->session, &bank->err);

    server_run(ORDERS, "DROP FUNCTION dawdle CASCADE");
    assert_ok(result);
    assert_moved(1, 10);
}

static int run_on_store(void)
{
    const struct CMUnitTest every_store[] = {
        store_test(test_a_transfer_commits_through_each_interface),
        store_test(test_a_refusal_at_the_last_moment_rolls_everything_back),
        store_test(test_many_threads_commit_at_once),
        store_test(test_init_again_loses_nothing),
        store_test(test_a_lost_reply_to_the_deciding_write_is_in_doubt_and_then_found_committed),
        store_test(test_a_store_that_was_dropped_and_created_again_proves_nothing),
        store_test(test_a_store_restored_from_a_dump_proves_nothing_until_adopted),
        store_test(test_branches_in_doubt_wait_for_their_own_store_when_it_is_changed),
        store_test(test_a_heuristic_outcome_is_kept_until_it_is_forgotten),
    };
    /* tests/integration/test_crash.c kills at every step with a directory, which no other host can read. */
    const struct CMUnitTest shared_stores[] = {
        store_test(test_another_host_settles_a_kill_at_every_step_of_a_commit),
        store_test(test_another_host_settles_a_kill_at_every_step_of_a_batch),
        store_test(test_a_missing_store_names_the_command_that_creates_it),
        store_test(test_a_lookup_tells_the_truth_about_a_deciding_write_that_arrives_late),
        store_test(test_a_running_process_cannot_decide_in_a_new_store_until_it_has_joined_it),
        store_test(test_a_store_that_went_back_in_place_proves_nothing_about_later_transactions),
        store_test(test_a_running_process_notices_that_its_store_went_back_in_place),
        store_test(test_the_store_stays_small_under_load),
    };
    const struct CMUnitTest tables[] = {
        store_test(test_exec_does_not_load_a_dump_over_the_store),
        store_test(test_the_printed_sql_is_all_that_an_ordinary_user_needs),
        store_test(test_a_damaged_decision_still_means_commit),
    };
    const struct CMUnitTest postgresql[] = {
        store_test(test_a_slow_store_needs_no_second_write_to_commit),
        store_test(test_a_process_does_not_trust_at_close_a_store_that_was_restored_under_it),
    };
    print_message("decisions in %s\n", store_name(store));
    int failed_count = cmocka_run_group_tests(every_store, NULL, NULL);
    if (store != IN_DIRECTORY)
        failed_count += cmocka_run_group_tests(shared_stores, NULL, NULL);
    if (store_is_table(store))
        failed_count += cmocka_run_group_tests(tables, NULL, NULL);
    if (store == IN_ORDERS)
        failed_count += cmocka_run_group_tests(postgresql, NULL, NULL);
    return failed_count;
}

int main(int argc, char **argv)
{
    int failed_count = 0;
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    for (store = IN_DIRECTORY; store < STORE_COUNT; store++)
        failed_count += argc == 1 || store_named(argv[1]) == store ? run_on_store() : 0;
    return failed_count;
}
