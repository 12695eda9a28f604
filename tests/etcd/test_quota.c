/* Transfers with decisions in an etcd cluster whose small quota another user's history has nearly filled. */
#include "tests/etcd/cluster.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/intercept.h"
#include "tests/support/sandbox.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { QUOTA = 16 << 20, PATIENCE_MS = 60000 };

static struct bank *bank;
static char member[64];

static int set_up(void **state)
{
    bank_set_up(state);
    bank = *state;
    sandbox_run("etcd down");
    setenv("ETCD_QUOTA_BACKEND_BYTES", text("%d", QUOTA), 1);
    cluster_up();
    assert_int_equal(sscanf(cluster_url(""), "etcd://%63[^,]", member), 1);
    return 0;
}

static int tear_down(void **state)
{
    bank_tear_down(state);
    sandbox_run("etcd down");
    return 0;
}

static bool etcdctl(const char *arguments)
{
    return bank_try(bank,
                    text("no_proxy='*' etcdctl --command-timeout 20s --endpoints %s %s", member, arguments));
}

static long long status_of(const char *field)
{
    assert_true(etcdctl(text("endpoint status -w json | grep -oP '\"%s\":\\K[0-9]+'", field)));
    return strtoll(bank->shell.output, NULL, 10);
}

/* Overwrite one key, so that all but its last value is history. */
static void overwrite(int times, int size)
{
    bank_run(
        bank,
        text("printf '{\"key\":\"b3RoZXI=\",\"value\":\"%%s\"}' \"$(head -c %d /dev/zero | base64 -w0)\" >put"
             " && curl -qsf --noproxy '*' -d @put 'http://%s/v3/kv/put?[1-%d]' >answers",
             size, member, times));
}

static void fill_to(int percent)
{
    while (status_of("dbSizeInUse") < (long long)QUOTA * percent / 100)
        overwrite(8, 40000);
}

static bool has_early_history(void)
{
    return etcdctl("get other --rev 2");
}

static troth_result try_transfer(int account)
{
    bank_begin_transfer(bank, account);
    return troth_commit(bank->session, &bank->err);
}

static bool is_refused(int account, int *done)
{
    bool committed = try_transfer(account) == TROTH_OK;
    *done += committed;
    return !committed;
}

static int stop_at_the_prepare(const struct call *call)
{
    if (call->kind == CALL_SEND && call->moment == AFTER_CALL &&
        memmem(call->data, call->size, "PREPARE TRANSACTION", 19)) {
        intercept_set(NULL);
        raise(SIGSTOP);
    }
    return 0;
}

static void test_new_transactions_wait_for_room_and_history_is_left_alone(void **state)
{
    (void)state;
    int done = 0;
    bank_use_store(bank, cluster_url("quota"));
    assert_transfer_works(bank, 1);
    overwrite(1100, 1);
    fill_to(77);

    bank_close(bank); /* A new process looks at once. */
    assert_result(try_transfer(2), TROTH_ROLLED_BACK, &bank->err);

    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
    assert_contains(bank->err.message, "--auto-compaction-retention");
    assert_contains(bank->err.message, "compact=true");
    assert_recovers(bank, 2, 0);
    assert_troth(bank, "doctor", 1, "of its quota");
    assert_true(has_early_history());
    bank_begin(bank, NULL); /* One database needs no decision. */
    assert_true(session_run(bank->session, ORDERS, "UPDATE accounts SET balance = 0 WHERE id = 3"));
    assert_commit(bank, TROTH_OK);

    assert_true(etcdctl(text("compact %lld", status_of("revision"))));
    assert_eventually(try_transfer(2) == TROTH_OK, PATIENCE_MS);
    assert_moved(2, 10);
    assert_troth(bank, "doctor", 0, "Nothing needs attention");

    fill_to(77); /* A running process notices too. */
    assert_eventually(is_refused(4, &done), PATIENCE_MS);
    assert_contains(bank->err.message, "of its quota");
    assert_moved(4, 10 * done);
}

static void test_transactions_across_processes_add_nothing_to_a_nearly_full_cluster(void **state)
{
    (void)state;
    enum { ATTEMPTS = 50 };
    char token[TROTH_TOKEN_SIZE];
    int refused = 0;
    bank_use_store(bank, cluster_url("quota"));
    fill_to(77);
    bank_open(bank);
    long long before = status_of("revision");

    for (int i = 0; i < ATTEMPTS; i++) {
        bank_begin(bank, NULL);
        refused += troth_export(bank->session, token, NULL) == TROTH_ESTORE;
        assert_commit(bank, TROTH_ROLLED_BACK);
    }

    assert_in_range(status_of("revision") - before, 0, ATTEMPTS / 2);
    assert_int_equal(refused, ATTEMPTS);
    assert_contains(bank->err.message, "of its quota");
}

/* A process that is stopped after it has begun to prepare, and before it has decided. */
static pid_t start_transfer(int account)
{
    pid_t child = child_fork();
    if (child == 0) {
        troth_tm *tm;
        troth_session *session;
        intercept_set(stop_at_the_prepare);
        _exit(troth_open(NULL, &tm, NULL) != TROTH_OK || troth_session_open(tm, &session, NULL) != TROTH_OK ||
              troth_begin(session, NULL, NULL) != TROTH_OK || !session_transfer(session, account, 10) ||
              troth_commit(session, NULL) != TROTH_OK);
    }
    child_await_signal(child, SIGSTOP);
    return child;
}

static void test_what_is_prepared_finishes_in_a_nearly_full_cluster(void **state)
{
    (void)state;
    bank_use_store(bank, cluster_url("quota"));
    fill_to(70);
    pid_t survivor = start_transfer(1);
    pid_t victim = start_transfer(2);
    fill_to(77);

    kill(survivor, SIGCONT);
    assert_int_equal(child_wait(survivor), 0);
    kill(victim, SIGKILL);
    child_await_signal(victim, SIGKILL);

    assert_eventually(bank_troth(bank, "recover") == 0 && is_unlocked(ORDERS, 2), PATIENCE_MS);
    assert_moved(2, 0);
    assert_moved(1, 10);
    assert_troth(bank, "doctor", 1, "of its quota");
}

static void test_history_is_compacted_if_the_url_allows_it_and_room_is_short(void **state)
{
    (void)state;
    bank_use_store(bank, text("%s?compact=true", cluster_url("quota")));
    fill_to(60);
    overwrite(1100, 1);
    assert_transfer_works(bank, 1);
    assert_true(has_early_history());
    bank_close(bank);
    fill_to(77);

    assert_transfer_works(bank, 2);

    assert_eventually(!has_early_history(), PATIENCE_MS);
    assert_contains(bank->shell.output, "has been compacted");
    assert_troth(bank, "doctor", 0, "Nothing needs attention");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_new_transactions_wait_for_room_and_history_is_left_alone),
        TEST(test_transactions_across_processes_add_nothing_to_a_nearly_full_cluster),
        TEST(test_what_is_prepared_finishes_in_a_nearly_full_cluster),
        TEST(test_history_is_compacted_if_the_url_allows_it_and_room_is_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
