/*
 * A participant is restored from a physical backup that was taken while one of its branches was prepared, or
 * is moved by dump.
 */
#include "tests/stores/stores.h"
#include "tests/support/victim.h"

enum { ROLLBACKS_BEFORE_MERGING = 1024, OTHER_ACCOUNT = 50 };

static struct bank *current_bank;

static const char *data_directory(enum server server)
{
    return text("%s/%s/data", sandbox_directory(), server == ORDERS ? "pg" : "my");
}

/* MariaDB is copied as a disk snapshot would find it. */
static void back_up(enum server server)
{
    if (server == ORDERS) {
        bank_run(current_bank,
                 text(". '%s/settings' && PGPASSWORD=$PASSWORD \"$PG_BIN/pg_basebackup\" -D backup"
                      " -h 127.0.0.1 -p $PG_PORT -U troth --checkpoint=fast --no-sync",
                      sandbox_directory()));
        return;
    }
    server_kill(server);
    bank_run(current_bank, text("cp -a '%s' backup", data_directory(server)));
    server_start(server);
}

static void restore(enum server server)
{
    server_kill(server);
    bank_run(current_bank,
             text("d='%s'; chown -R --reference=\"$d\" backup && rm -r \"$d\" && mv backup \"$d\"",
                  data_directory(server)));
    server_start(server);
}

/* One transfer for each store that is not on the server, on the account after the store's number. */
static void assert_restored_branches_commit(struct bank *bank, enum server server)
{
    struct victim victims[STORE_COUNT] = {0};
    current_bank = bank;
    branches_create(bank, NULL);
    EACH_STORE (store) {
        if (store_is_table(store) && store_server(store) == server)
            continue;
        branch_select(bank, store);
        victims[store] = (struct victim){.account = (int)store + 1, .step = STEP_DECIDED};
        victim_stop(&victims[store]);
    }
    back_up(server);
    EACH_STORE (store) {
        if (victims[store].pid != 0)
            victim_kill_stopped(&victims[store]);
    }
    /* A decision on MariaDB is kept until a scan after its restart. */
    for (int round = 0; round < 2; round++) {
        EACH_STORE (store) {
            branch_select(bank, store);
            assert_eventually(bank_troth(bank, "recover") == 0 &&
                                  (victims[store].pid == 0 || rows_are_free((int)store + 1)),
                              HEALING_MS);
        }
        server_kill(BILLING);
        server_start(BILLING);
    }
    /* Outcomes expire after a day, and the history must then be enough. */
    server_run(server == ORDERS ? BILLING : ORDERS, "DELETE FROM troth_entries WHERE kind = 82");

    restore(server);

    assert_int_equal(server_prepared_count(server), STORE_COUNT - 1);
    EACH_STORE (store) {
        if (victims[store].pid == 0)
            continue;
        branch_select(bank, store);
        assert_troth(bank, "log", 0, "Decisions: 0.");
        assert_troth(bank, "recover", 0, "committed");
        assert_balances((int)store + 1, VICTIM_AMOUNT);
    }
}

static void test_a_branch_that_recovery_had_committed_on_postgresql_is_committed_again(void **state)
{
    assert_restored_branches_commit(*state, ORDERS);
}

static void test_a_branch_that_recovery_had_committed_on_mysql_is_committed_again(void **state)
{
    assert_restored_branches_commit(*state, BILLING);
}

static void commit_across_a_backup(struct bank *bank)
{
    current_bank = bank;
    bank_begin_transfer(bank, 1);
    once_decided(back_up, ORDERS);
    assert_commit(bank, TROTH_OK);
}

static void test_a_branch_of_a_process_that_closed_in_good_order_is_committed(void **state)
{
    struct bank *bank = *state;
    commit_across_a_backup(bank);
    bank_close(bank);

    restore(ORDERS);

    assert_troth(bank, "status", 1, "run `troth recover`");
    assert_recovers(bank, 1, 10);
}

static void test_a_running_process_commits_its_own_branch_again(void **state)
{
    struct bank *bank = *state;
    commit_across_a_backup(bank);

    restore(ORDERS);

    assert_transfer_works(bank, 2); /* Finding its connection gone, it starts a recovery. */
    assert_heals_to(1, 10);
}

/* The debit is prepared by the time that the credit is found to match no row. */
static void refuse_a_batch(struct bank *bank)
{
    troth_batch *batch;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, "orders", "UPDATE accounts SET balance = 0 WHERE id = 0", 1);
    troth_batch_add(batch, "billing", credit_sql(OTHER_ACCOUNT), 1);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK, &bank->err);
    troth_batch_free(batch);
}

/* The history reaches the disk with the next checkpoint, so this goes on committing. */
static bool is_merged(struct bank *bank)
{
    bank_begin_transfer(bank, 2);
    assert_commit(bank, TROTH_OK);
    return bank_troth(bank, "log") == 0 && strstr(bank->shell.output, "merged up to") != NULL;
}

static void test_a_branch_whose_outcome_is_no_longer_known_is_reported_and_can_be_resolved(void **state)
{
    struct bank *bank = *state;
    char id[TROTH_ID_SIZE];
    commit_across_a_backup(bank);
    memcpy(id, troth_id(bank->session), sizeof id);
    for (int i = 0; i < ROLLBACKS_BEFORE_MERGING; i++) {
        refuse_a_batch(bank);
        if (i % 16 == 0) { /* An empty transaction keeps the rollbacks apart. */
            bank_begin(bank, NULL);
            assert_commit(bank, TROTH_OK);
        }
    }
    assert_eventually(is_merged(bank), HEALING_MS);

    restore(ORDERS);

    assert_troth(bank, "recover", 1, "brought this branch back");
    assert_int_equal(server_prepared_count(ORDERS), 1);
    assert_troth(bank, text("resolve %s --commit --yes", id), 0, "Branches committed: 1");
    assert_recovers(bank, 1, 10);
}

static void test_a_branch_that_was_rolled_back_is_rolled_back_again(void **state)
{
    struct bank *bank = current_bank = *state;
    struct victim victim = {.account = 1, .step = STEP_PREPARED};
    victim_stop(&victim);
    back_up(ORDERS);
    victim_kill_stopped(&victim);
    assert_recovers(bank, 1, 0);

    restore(ORDERS);

    assert_int_equal(server_prepared_count(ORDERS), 1);
    assert_recovers(bank, 1, 0);
}

/* MariaDB does not flush a rollback, so a crash soon after one brings the branch back. */
static void test_a_refused_batch_that_a_crash_brings_back_clears_by_itself(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_transfer_works(bank, 1);
    refuse_a_batch(bank);
    server_kill(BILLING);
    for (int i = 0; i < 200; i++) {
        bank_begin(bank, NULL);
        assert_true(session_run(bank->session, ORDERS, "SELECT 1"));
        assert_commit(bank, TROTH_OK);
    }
    bank_close(bank);

    server_start(BILLING);

    assert_recovers(bank, OTHER_ACCOUNT, 0);
}

/* To Troth, another database is another server. */
static const char *moved_url(void)
{
    return server_url_at(ORDERS, server_port(ORDERS), "moved_orders");
}

static void copy_orders(struct bank *bank)
{
    server_run(ORDERS, "DROP DATABASE IF EXISTS moved_orders WITH (FORCE)");
    server_run(ORDERS, "CREATE DATABASE moved_orders");
    bank_run(bank, text("%s '%s' >dump && psql -Xq -v ON_ERROR_STOP=1 '%s' <dump", server_pg_dump(),
                        server_url(ORDERS), moved_url()));
}

/* The steps of "Upgrading or moving a database" in docs/operations.md, just after a crash. */
static void move_orders_by_dump(struct bank *bank, enum store store)
{
    int account = (int)store + 1;
    store_use(bank, store);
    victim_kill(&(struct victim){.account = account, .step = STEP_DECIDED});
    assert_eventually(bank_troth(bank, "recover") == 0 && prepared_count() == 0, HEALING_MS);

    copy_orders(bank);
    bank_configure(bank, "",
                   text("%s%s", resource_section("orders", moved_url()),
                        resource_section("billing", server_url(BILLING))));
    assert_troth(bank, "adopt", 0, "");
    assert_troth(bank, "adopt --resource orders </dev/null", 0, ""); /* It has nothing to ask. */
    assert_troth(bank, "recover", 0, "Nothing is in doubt");

    victim_kill(&(struct victim){.account = account, .step = STEP_DECIDED});
    assert_eventually(bank_troth(bank, "recover") == 0 &&
                          bank_balance(BILLING, account) == OPENING_BALANCE + 2 * VICTIM_AMOUNT,
                      HEALING_MS);
    bank_run(bank,
             text("psql -XAt '%s' -c 'SELECT balance FROM accounts WHERE id = %d'", moved_url(), account));
    assert_string_equal(bank->shell.output, text("%d\n", OPENING_BALANCE - 2 * VICTIM_AMOUNT));
    server_run(ORDERS, "DROP DATABASE moved_orders WITH (FORCE)");
}

static void test_a_participant_is_moved_by_dump(void **state)
{
    move_orders_by_dump(*state, IN_DIRECTORY);
}

static void test_the_database_with_the_decisions_is_moved_by_dump(void **state)
{
    move_orders_by_dump(*state, IN_ORDERS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_a_branch_that_recovery_had_committed_on_postgresql_is_committed_again),
        stores_test(test_a_branch_that_recovery_had_committed_on_mysql_is_committed_again),
        stores_test(test_a_branch_of_a_process_that_closed_in_good_order_is_committed),
        stores_test(test_a_running_process_commits_its_own_branch_again),
        stores_test(test_a_branch_whose_outcome_is_no_longer_known_is_reported_and_can_be_resolved),
        stores_test(test_a_branch_that_was_rolled_back_is_rolled_back_again),
        stores_test(test_a_refused_batch_that_a_crash_brings_back_clears_by_itself),
        stores_test(test_a_participant_is_moved_by_dump),
        stores_test(test_the_database_with_the_decisions_is_moved_by_dump),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
