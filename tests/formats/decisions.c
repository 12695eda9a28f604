/*
 * decisions.c - each decision store, holding every kind of record. These samples also have:
 *
 *   records          what troth_dump() told when it was captured
 *   decisions/       the log, for a directory
 *   keys             for etcd, on each line a key below the prefix, and its value in base64
 *   token, receipt   of a transaction whose subordinate had voted, for a store that processes share
 */
#include "tests/formats/formats.h"
#include "tests/stores/stores.h"
#include "tests/support/child.h"
#include "tests/support/victim.h"
#include "tm/store/directory/slot.h"
#include "tm/store/record.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* What became of the transfer on each account. */
enum { RECOVERED = 1, ABORTED, MIXED, FORGOTTEN, DECIDED, UNDECIDED, JOINED, LATER };

#define FOREIGN_XID "7_Zm9yZWlnbg==_Yg=="
#define LABEL "order '7' \xc3\xa9"
#define OPERATOR "the-operator"

static enum store store;

static const char *in_bank(const struct bank *bank, const char *file)
{
    return text("%s/%s", bank->directory, file);
}

/* It leaves out what is worded for people, and an owner's state, which a copy hides. */
static void print_record(void *file, const troth_record *record)
{
    static const char *const kinds[] = {[TROTH_RECORD_OWNER] = "owner",
                                        [TROTH_RECORD_DECISION] = "decision",
                                        [TROTH_RECORD_OUTCOME] = "outcome",
                                        [TROTH_RECORD_MOVE] = "move",
                                        [TROTH_RECORD_AUDIT] = "audit"};
    fprintf(file, "%s|%s|%s|%" PRId64 "|%s|%" PRIu32 "|%s|%s\n", kinds[record->kind], record->id,
            record->kind == TROTH_RECORD_OWNER ? "" : record->state, record->at, record->host,
            record->process_id, record->user, record->kind == TROTH_RECORD_OUTCOME ? record->detail : "");
}

static void dump_records(struct bank *bank, const char *name, troth_result expected)
{
    troth_config *config;
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    FILE *file = fopen(in_bank(bank, name), "we");
    assert_non_null(file);
    troth_result result = troth_dump(config, &(troth_observer){file, .record = print_record}, &bank->err);
    fclose(file);
    troth_config_free(config);
    assert_result(result, expected, &bank->err);
}

static bool is_recovered(struct bank *bank)
{
    bank_troth(bank, "recover");
    return prepared_count() == 0;
}

/* It leaves an outcome of each kind, and a decision that waits for MariaDB's restart. */
static void recover_both_ways(struct bank *bank)
{
    struct victim decided = {.account = RECOVERED, .step = STEP_DECIDED};
    victim_stop(&decided);
    victim_kill(&(struct victim){.account = ABORTED, .step = STEP_PREPARED});
    victim_kill_stopped(&decided);
    assert_eventually(is_recovered(bank), PATIENCE_MS);
}

static bool has_a_move(struct bank *bank)
{
    assert_troth(bank, "adopt --resource archive", 0, "");
    dump_records(bank, "records", TROTH_OK);
    return bank_try(bank, "grep -q ^move records");
}

static void drop_a_dead_owners_resource(struct bank *bank)
{
    bank_run(bank, text("printf '%s' >>troth.ini",
                        resource_section("archive", server_url_at(ORDERS, server_port(ORDERS), "postgres"))));
    pid_t pid = child_fork();
    if (pid == 0) {
        bank_open(bank);
        bank_begin_transfer(bank, RECOVERED);
        assert_true(pq_run(troth_pq(bank->session, "archive"), "SELECT 1"));
        raise(SIGKILL);
    }
    child_await_signal(pid, SIGKILL);
    bank_configure(bank, "", NULL);
    assert_eventually(has_a_move(bank), PATIENCE_MS);
}

static const char *break_atomicity(struct bank *bank, int account)
{
    bank_begin_transfer(bank, account);
    (void)session_run(bank->session, ORDERS, "COMMIT");
    assert_commit(bank, TROTH_MIXED);
    const char *id = text("%s", troth_id(bank->session));
    bank_close(bank);
    return id;
}

static void resolve_a_foreign_branch(struct bank *bank)
{
    troth_config *config;
    server_run(ORDERS, "BEGIN; PREPARE TRANSACTION '" FOREIGN_XID "'");
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    assert_ok(troth_resolve(config, &(troth_resolution){FOREIGN_XID, true, OPERATOR}, NULL, &bank->err));
    troth_config_free(config);
}

static pid_t stop_after_a_subordinates_vote(struct bank *bank)
{
    char token[TROTH_TOKEN_SIZE];
    char receipt[TROTH_TOKEN_SIZE];
    pid_t pid = child_fork();
    if (pid == 0) {
        bank_open(bank);
        bank_begin(bank, NULL);
        assert_ok(troth_export(bank->session, token, &bank->err));
        bank_open(bank);
        assert_ok(troth_join(bank->session, token, NULL, &bank->err));
        assert_true(session_transfer(bank->session, JOINED, 10));
        assert_ok(troth_prepare(bank->session, receipt, &bank->err));
        write_file(in_bank(bank, "token"), text("%s\n", token));
        write_file(in_bank(bank, "receipt"), text("%s\n", receipt));
        _exit(raise(SIGSTOP));
    }
    child_await_signal(pid, SIGSTOP);
    sample_note_branches(bank, JOINED, "");
    return pid;
}

/* The branch on a table's own server is never prepared. */
static int unfinished_count(void)
{
    return (store_is_table(store) ? 2 : 4) + (store == IN_DIRECTORY ? 0 : 2);
}

/* All are stopped before any is killed, so that none recovers another. */
static void leave_unfinished(struct bank *bank)
{
    struct victim victims[] = {{.account = DECIDED, .step = STEP_DECIDED, .label = LABEL},
                               {.account = UNDECIDED, .step = STEP_PREPARED}};
    for (size_t i = 0; i < 2; i++) {
        victim_stop(&victims[i]);
        sample_note_branches(bank, victims[i].account, "");
    }
    if (store != IN_DIRECTORY)
        child_kill(stop_after_a_subordinates_vote(bank));
    for (size_t i = 0; i < 2; i++)
        victim_kill_stopped(&victims[i]);
    assert_int_equal(prepared_count(), unfinished_count());
}

static void capture_store(void **state)
{
    static const char *const files[] = {[IN_DIRECTORY] = "decisions",
                                        [IN_ORDERS] = "token receipt",
                                        [IN_BILLING] = "token receipt",
                                        [IN_ETCD] = "token receipt keys"};
    struct bank *bank = *state;
    EACH_SERVER (server)
        server_run(server, text("DELETE FROM accounts WHERE id > %d", LATER));
    store_use(bank, store);
    drop_a_dead_owners_resource(bank);
    recover_both_ways(bank);
    break_atomicity(bank, MIXED);
    assert_troth(bank, text("forget %s", break_atomicity(bank, FORGOTTEN)), 0, "");
    resolve_a_foreign_branch(bank);
    leave_unfinished(bank);

    dump_records(bank, "records", TROTH_OK);
    /* Presence goes with etcd's leases, so it is not stored. */
    if (store == IN_ETCD)
        etcd_run(bank, "etcdctl get --prefix --keys-only $prefix | sed -n \"s|^$prefix||p\" | grep -v ^P |"
                       " while read -r key; do echo $key $(etcdctl get --print-value-only $prefix$key |"
                       " head -c -1 | base64 -w0); done >keys");
    sample_save(bank, text("decisions-%s", store_name(store)), text("branches records %s", files[store]));
}

static void load_store(struct bank *bank)
{
    sample_load(bank, text("decisions-%s", store_name(store)));
    snprintf(bank->decisions, sizeof bank->decisions, "%s", store_decisions(bank, store));
    bank_configure(bank, "", NULL);
    if (store == IN_ETCD)
        etcd_run(bank, "while read -r key value; do if [ -z \"$value\" ]; then etcdctl put $prefix$key '';"
                       " else echo $value | base64 -d | etcdctl put $prefix$key; fi || exit; done <keys");
    sample_prepare_branches(bank);
}

static void assert_records_are_whole(struct bank *bank)
{
    static const char *const wanted[] = {"^owner|",
                                         "^decision|.*|commit|",
                                         "^outcome|.*|commit|",
                                         "^outcome|.*|rollback|",
                                         "^outcome|.*|mixed|.*orders",
                                         "^outcome|.*|forgotten|",
                                         "^move|.*|gone|",
                                         ("^audit|" FOREIGN_XID "|commit|.*|" OPERATOR "|")};
    dump_records(bank, "records.now", TROTH_EUNSETTLED);
    for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
        bank_run(bank, text("grep -q '%s' records", wanted[i]));
    /* An operator's word about a server does not carry over to a copy of the log. */
    if (store == IN_DIRECTORY)
        bank_run(bank, "sed -i /^move/d records");
    bank_run(bank, "sort -o records records && sort records.now | diff records -");
}

/* The receipt's own root is dead, so the best that another can learn is whether its vote is still there. */
static void assert_tickets_are(struct bank *bank, bool open)
{
    char own_token[TROTH_TOKEN_SIZE];
    if (store == IN_DIRECTORY)
        return;
    bank_open(bank);
    assert_result(troth_join(bank->session, sample_line(bank, "token"), NULL, &bank->err),
                  open ? TROTH_OK : TROTH_ROLLED_BACK, &bank->err);
    if (open)
        assert_ok(troth_rollback(bank->session, &bank->err));
    bank_begin(bank, NULL);
    assert_ok(troth_export(bank->session, own_token, &bank->err));
    assert_result(troth_accept(bank->session, sample_line(bank, "receipt"), &bank->err),
                  open ? TROTH_EUSAGE : TROTH_ROLLED_BACK, &bank->err);
    assert_contains(bank->err.message, open ? "another transaction's token" : "has since died");
    bank_close(bank);
}

static void test_a_restored_store_is_whole_and_once_adopted_settles_its_branches(void **state)
{
    struct bank *bank = *state;
    load_store(bank);
    assert_int_equal(prepared_count(), unfinished_count());
    assert_records_are_whole(bank);
    assert_tickets_are(bank, true);
    if (!release_is_1_0())
        assert_troth(bank, "status", 1, LABEL);
    assert_troth(bank, "recover", 1, "troth adopt");
    assert_int_equal(prepared_count(), unfinished_count());

    assert_troth(bank, "adopt", 0, "");
    assert_troth(bank, "adopt --resource orders", 0, "");
    assert_troth(bank, "adopt --resource billing", 0, "");
    assert_eventually(is_recovered(bank), PATIENCE_MS);

    assert_moved(DECIDED, 10);
    assert_moved(UNDECIDED, 0);
    assert_moved(JOINED, 0);
    assert_tickets_are(bank, false);
    bank_run(bank, "grep '|mixed|' records | cut -d'|' -f2 >mixed");
    assert_troth(bank, "recover", 1, text("troth forget %s", sample_line(bank, "mixed")));
    assert_troth(bank, text("forget %s", sample_line(bank, "mixed")), 0, "");
    assert_troth(bank, "recover", 0, "");
    bank_open(bank);
    assert_transfer_works(bank, LATER);
}

static void test_a_branch_of_a_newer_release_is_left_alone(void **state)
{
    struct bank *bank = *state;
    sample_load(bank, "decisions-directory");
    /* "troth", and the version. The log knows these branches' owners, and has decided one. */
    bank_run(bank, "sed -i \"/^orders/d; s/X'74726f7468../X'74726f7468" NEWER_VERSION "/g\" branches");
    sample_prepare_branches(bank);
    assert_troth(bank, "adopt", 0, "");

    assert_troth(bank, "recover", 1, "a newer release of Troth began it");

    bank_run(bank, text("'%s/troth' status | grep -oE '[0-9]+_[^ ]+_[A-Za-z0-9=]+' >xids", BUILD_DIRECTORY));
    assert_troth(bank, text("resolve %s --rollback --yes", sample_line(bank, "xids")), 2, "newer release");
    assert_int_equal(prepared_count(), 2);
}

/* The log's version is under a checksum, so tests/unit/test_directory_damage.c has that. */
static void test_a_newer_shared_store_is_refused(void **state)
{
    struct bank *bank = *state;
    EACH_SHARED_STORE (shared) {
        store_use(bank, shared);
        if (shared == IN_ETCD)
            etcd_run(bank, text("etcdctl put ${prefix}V/%016d/%016d " NEWER_VERSION, 0, 0));
        else
            server_run(store_server(shared),
                       "UPDATE troth_entries SET body = '" NEWER_VERSION "' WHERE kind = 86");

        assert_result(troth_open(NULL, &bank->tm, &bank->err), TROTH_ESTORE, &bank->err);

        assert_contains(bank->err.message, "upgrade Troth");
        assert_troth(bank, "recover", 3, "upgrade Troth");
        assert_troth(bank, "adopt", 3, "upgrade Troth");
        assert_troth(bank, "init", 3, "upgrade Troth");
    }
}

static void set_format(struct bank *bank, enum store shared, int format)
{
    if (shared == IN_ETCD)
        etcd_run(bank, text("key=${prefix}V/%016d/%016d; etcdctl put $key"
                            " \"%d$(etcdctl get --print-value-only $key | cut -c2-)\"",
                            0, 0, format));
    else
        server_run(store_server(shared), text("UPDATE troth_entries SET body = %s WHERE kind = 86",
                                              text(shared == IN_ORDERS ? "'%d' || substr(body, 2)"
                                                                       : "CONCAT('%d', substr(body, 2))",
                                                   format)));
}

static bool has_format(struct bank *bank, enum store shared, int format)
{
    if (shared != IN_ETCD)
        return server_number(store_server(shared), text("SELECT count(*) FROM troth_entries WHERE kind = 86"
                                                        " AND owner = 0 AND body LIKE '%d %%'",
                                                        format)) == 1;
    etcd_run(bank, text("etcdctl get --print-value-only ${prefix}V/%016d/%016d", 0, 0));
    return bank->shell.output[0] == '0' + format;
}

/* Its first process claims under format 1, and recovery would not trust it if the identity then changed. */
static void test_raising_a_shared_stores_format_keeps_its_identity(void **state)
{
    struct bank *bank = *state;
    EACH_SHARED_STORE (shared) {
        store_use(bank, shared);
        set_format(bank, shared, 1);
        assert_troth(bank, "recover", 0, "");
        assert_true(has_format(bank, shared, 1));

        victim_kill(&(struct victim){.account = (int)shared, .step = STEP_DECIDED});

        assert_true(has_format(bank, shared, 2));
        assert_eventually(is_recovered(bank), PATIENCE_MS);
        assert_recovers(bank, (int)shared, VICTIM_AMOUNT);
    }
}

static void assert_open_waits_for_1_0(struct bank *bank)
{
    troth_tm *tm;
    assert_result(troth_open(NULL, &tm, &bank->err), TROTH_ESTORE, &bank->err);
    assert_contains(bank->err.message, "a process of Troth 1.0 is using");
}

/* Release 1.0 leaves the same as this one does, but for the format and the history. */
static void test_a_shared_store_is_not_upgraded_under_a_running_process(void **state)
{
    struct bank *bank = *state;
    EACH_SHARED_STORE (shared) {
        store_use(bank, shared);
        bank_open(bank);
        set_format(bank, shared, 1);
        if (shared == IN_ETCD)
            etcd_run(bank, "etcdctl del --prefix ${prefix}H/");
        else
            server_run(store_server(shared), "DELETE FROM troth_entries WHERE kind = 72");

        assert_open_waits_for_1_0(bank);
        assert_troth(bank, "init", 3, "Troth 1.0");
        assert_true(has_format(bank, shared, 1));

        bank_close(bank);
        bank_open(bank);
        assert_true(has_format(bank, shared, 2));
        bank_close(bank);
    }
}

/* A write-off says what each branch did, which release 1.0 could not read. */
static void test_a_write_off_raises_a_shared_stores_format(void **state)
{
    struct bank *bank = *state;
    store_use(bank, IN_ETCD);
    victim_kill(&(struct victim){.account = 1, .step = STEP_DECIDED});
    set_format(bank, IN_ETCD, 1);
    bank_configure(bank, "", resource_section("orders", server_url(ORDERS)));

    assert_eventually(bank_troth(bank, "adopt --resource billing --yes") == 0 &&
                          strstr(bank->shell.output, "Written off") != NULL,
                      PATIENCE_MS);

    assert_true(has_format(bank, IN_ETCD, 2));
}

/* Hold a slot as release 1.0 does, with no history. */
static void claim_as_1_0(const struct bank *bank, unsigned number, struct slot *slot)
{
    struct owner owner = owner_of_this_process(number + 1, NULL);
    struct buffer records = {0};
    assert_int_equal(disk_make_directory(in_bank(bank, "decisions")), 0);
    assert_int_equal(slot_lock(in_bank(bank, "decisions"), number, DISK_CREATE, slot), 0);
    assert_int_equal(disk_lock(slot->file, owner.key.owner), 0);
    record_owner(&records, &owner);
    assert_int_equal(slot_append(slot, &records), 0);
}

static void test_a_directory_and_the_patterns_are_not_upgraded_under_a_running_process(void **state)
{
    static const char version[] = "SELECT version FROM troth_formats WHERE name = 'inbox'";
    struct bank *bank = *state;
    struct slot dead, running;
    troth_config *config;
    bank_configure_patterns(bank, "");
    assert_troth(bank, "init", 0, "");
    server_run(ORDERS, "UPDATE troth_formats SET version = 1");
    claim_as_1_0(bank, 0, &dead);
    claim_as_1_0(bank, 1, &running);
    slot_close(&dead);
    bank_run(bank, "cp -a decisions before");
    assert_ok(troth_config_load(NULL, &config, &bank->err));

    assert_open_waits_for_1_0(bank);
    assert_result(troth_patterns_init(config, &bank->err), TROTH_ESTORE, &bank->err);
    (void)bank_troth(bank, "recover");
    bank_run(bank, "diff -r before decisions");
    assert_int_equal(server_number(ORDERS, version), 1);

    slot_close(&running);
    assert_ok(troth_patterns_init(config, &bank->err));
    assert_true(server_number(ORDERS, version) > 1);
    troth_config_free(config);
    bank_open(bank);
    assert_transfer_works(bank, 1);
}

static void test_a_receipt_of_a_newer_release_is_refused(void **state)
{
    struct bank *bank = *state;
    store_use(bank, IN_ORDERS);
    bank_open(bank);
    bank_begin(bank, NULL);

    assert_result(troth_accept(bank->session, "troth-receipt-" NEWER_VERSION "-00", &bank->err), TROTH_EUSAGE,
                  &bank->err);

    assert_contains(bank->err.message, "newer release");
}

int run_decisions(bool capture)
{
    const struct CMUnitTest captures[] = {sample_test(capture_store)};
    const struct CMUnitTest tests[] = {
        sample_test(test_a_restored_store_is_whole_and_once_adopted_settles_its_branches)};
    const struct CMUnitTest refusals[] = {
        sample_test(test_a_branch_of_a_newer_release_is_left_alone),
        sample_test(test_a_newer_shared_store_is_refused),
        sample_test(test_raising_a_shared_stores_format_keeps_its_identity),
        sample_test(test_a_shared_store_is_not_upgraded_under_a_running_process),
        sample_test(test_a_directory_and_the_patterns_are_not_upgraded_under_a_running_process),
        sample_test(test_a_write_off_raises_a_shared_stores_format),
        sample_test(test_a_receipt_of_a_newer_release_is_refused),
    };
    int failed = 0;
    for (store = IN_DIRECTORY; store < STORE_COUNT; store++) {
        print_message("%s\n", store_name(store));
        failed += capture ? cmocka_run_group_tests(captures, NULL, NULL)
                          : cmocka_run_group_tests(tests, NULL, NULL);
    }
    return capture ? failed : failed + cmocka_run_group_tests(refusals, NULL, NULL);
}
