/* One transaction across processes: the root debits on orders, and its subordinates credit on billing. */
#include "tests/etcd/cluster.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { AMOUNT = 10, SETTLE_MS = 10000 };

/* A manager of its own, as another process would have. */
struct subordinate {
    troth_tm *tm;
    troth_session *session;
    char receipt[TROTH_TOKEN_SIZE];
    troth_error err;
};

static bool subordinate_open(struct subordinate *sub)
{
    return troth_open(NULL, &sub->tm, &sub->err) == TROTH_OK &&
           troth_session_open(sub->tm, &sub->session, &sub->err) == TROTH_OK;
}

static bool subordinate_work(struct subordinate *sub, const char *token, int account)
{
    return troth_join(sub->session, token, NULL, &sub->err) == TROTH_OK &&
           session_run(sub->session, BILLING,
                       text("UPDATE accounts SET balance = balance + %d WHERE id = %d", AMOUNT, account));
}

static bool subordinate_credit(struct subordinate *sub, const char *token, int account)
{
    return subordinate_open(sub) && subordinate_work(sub, token, account) &&
           troth_prepare(sub->session, sub->receipt, &sub->err) == TROTH_OK;
}

static void assert_subordinate_ends(struct subordinate *sub, troth_result expected)
{
    assert_result(troth_await(sub->session, &sub->err), expected, &sub->err);
    troth_close(sub->tm);
}

static bool debit(troth_session *session, int account)
{
    return session_run(session, ORDERS,
                       text("UPDATE accounts SET balance = balance - %d WHERE id = %d", AMOUNT, account));
}

static void begin_and_export(struct bank *bank, const troth_options *options, char token[TROTH_TOKEN_SIZE])
{
    bank_begin(bank, options);
    assert_true(debit(bank->session, 1));
    assert_result(troth_export(bank->session, token, &bank->err), TROTH_OK, &bank->err);
}

#define assert_accept(bank, receipt, expected) \
    assert_result(troth_accept((bank)->session, receipt, &(bank)->err), expected, &(bank)->err)

static void assert_settles_to(int account, int amount)
{
    assert_eventually(prepared_count() == 0, SETTLE_MS);
    assert_moved(account, amount);
}

static int set_up(void **state)
{
    int failed = bank_set_up(state);
    bank_use_store(*state, "resource:orders");
    bank_open(*state);
    return failed;
}

static void test_root_and_subordinate_commit_together_on_every_shared_store(void **state)
{
    struct bank *bank = *state;
    char token[TROTH_TOKEN_SIZE];
    cluster_up();
    for (int i = 0; i < 3; i++) {
        struct subordinate sub;
        bank_use_store(bank, i == 2 ? cluster_url("join") : text("resource:%s", server_name(i)));
        bank_open(bank);
        begin_and_export(bank, NULL, token);
        assert_true(subordinate_credit(&sub, token, 1));
        assert_accept(bank, sub.receipt, TROTH_OK);
        assert_accept(bank, sub.receipt, TROTH_OK);

        assert_commit(bank, TROTH_OK);

        assert_settles_to(1, AMOUNT * (i + 1)); /* With no further call by the subordinate. */
        assert_subordinate_ends(&sub, TROTH_OK);
        bank_close(bank);
    }
}

static void test_nothing_stays_in_the_store(void **state)
{
    struct bank *bank = *state;
    struct subordinate sub;
    char token[TROTH_TOKEN_SIZE];
    assert_true(subordinate_open(&sub));
    for (int i = 0; i < 20; i++) {
        begin_and_export(bank, NULL, token);
        assert_true(subordinate_work(&sub, token, 1));
        assert_result(troth_prepare(sub.session, sub.receipt, &sub.err), TROTH_OK, &sub.err);
        assert_accept(bank, sub.receipt, TROTH_OK);
        assert_int_equal((i % 2 ? troth_commit : troth_rollback)(bank->session, NULL), TROTH_OK);
    }
    assert_subordinate_ends(&sub, TROTH_OK);
    bank_close(bank);

    assert_moved(1, 10 * AMOUNT);
    assert_int_equal(
        server_number(ORDERS, "SELECT count(*) FROM troth_entries WHERE chr(kind) NOT IN ('V', 'O', 'H')"),
        0);
}

static void test_a_root_that_lacks_a_receipt_rolls_back_and_so_does_its_subordinate(void **state)
{
    struct bank *bank = *state;
    struct subordinate sub;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(subordinate_credit(&sub, token, 1));

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_contains(bank->err.message, "1 of the 1 tokens");
    assert_subordinate_ends(&sub, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
    assert_transfer_works(bank, 2);
}

static void test_a_token_that_is_delivered_twice_takes_effect_once(void **state)
{
    struct bank *bank = *state;
    struct subordinate first, second;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(subordinate_credit(&first, token, 1));
    assert_true(subordinate_credit(&second, token, 2));
    assert_result(troth_join(first.session, token, NULL, &first.err), TROTH_EUSAGE, &first.err);

    assert_accept(bank, first.receipt, TROTH_OK);
    assert_accept(bank, second.receipt, TROTH_EUSAGE);
    assert_commit(bank, TROTH_OK);

    assert_subordinate_ends(&first, TROTH_OK);
    assert_subordinate_ends(&second, TROTH_ROLLED_BACK);
    assert_moved(1, AMOUNT);
    assert_moved(2, 0);
}

static void test_a_late_subordinate_leaves_nothing(void **state)
{
    struct bank *bank = *state;
    struct subordinate slow, late;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(subordinate_open(&slow) && subordinate_work(&slow, token, 1));
    assert_int_equal(troth_rollback(bank->session, NULL), TROTH_OK);

    assert_false(subordinate_credit(&late, token, 2));
    assert_int_equal(late.err.code, TROTH_ROLLED_BACK);
    assert_result(troth_prepare(slow.session, slow.receipt, &slow.err), TROTH_OK, &slow.err);
    assert_subordinate_ends(&slow, TROTH_ROLLED_BACK);

    begin_and_export(bank, NULL, token);
    assert_accept(bank, slow.receipt, TROTH_ROLLED_BACK);
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
    troth_close(late.tm);
}

static void test_a_receipt_fits_only_its_own_transaction(void **state)
{
    struct bank *bank = *state;
    struct subordinate other_root, sub;
    char token[TROTH_TOKEN_SIZE], other_token[TROTH_TOKEN_SIZE];
    assert_true(subordinate_open(&other_root));
    assert_int_equal(troth_begin(other_root.session, NULL, NULL), TROTH_OK);
    assert_int_equal(troth_export(other_root.session, other_token, NULL), TROTH_OK);
    assert_true(subordinate_credit(&sub, other_token, 1));
    begin_and_export(bank, NULL, token);

    assert_accept(bank, sub.receipt, TROTH_EUSAGE);

    assert_contains(bank->err.message, "another transaction");
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_int_equal(troth_accept(other_root.session, sub.receipt, NULL), TROTH_OK);
    assert_int_equal(troth_commit(other_root.session, NULL), TROTH_OK); /* It wrote nothing itself. */
    assert_subordinate_ends(&sub, TROTH_OK);
    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + AMOUNT);
    troth_close(other_root.tm);
}

static void test_a_subordinate_frees_its_locks_when_the_root_outstays_its_time(void **state)
{
    struct bank *bank = *state;
    struct subordinate sub;
    char token[TROTH_TOKEN_SIZE];
    assert_true(subordinate_open(&sub));
    begin_and_export(bank, &(troth_options){.timeout_ms = 1500}, token);
    assert_true(subordinate_work(&sub, token, 1));
    assert_result(troth_prepare(sub.session, sub.receipt, &sub.err), TROTH_OK, &sub.err);
    assert_accept(bank, sub.receipt, TROTH_OK);

    assert_settles_to(1, 0);

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_subordinate_ends(&sub, TROTH_ROLLED_BACK);
}

static void test_a_subordinate_may_have_subordinates(void **state)
{
    struct bank *bank = *state;
    for (int commits = 0; commits <= 1; commits++) {
        struct subordinate middle = {0}, last = {0};
        char token[TROTH_TOKEN_SIZE];
        begin_and_export(bank, NULL, token);
        assert_true(debit(bank->session, 2) && subordinate_open(&middle) &&
                    subordinate_work(&middle, token, 1));
        assert_int_equal(troth_export(middle.session, token, NULL), TROTH_OK);
        assert_true(subordinate_credit(&last, token, 2));
        assert_accept(bank, last.receipt, TROTH_EUSAGE);
        assert_int_equal(troth_accept(middle.session, last.receipt, NULL), TROTH_OK);
        assert_int_equal(troth_prepare(middle.session, middle.receipt, NULL), TROTH_OK);
        assert_accept(bank, middle.receipt, TROTH_OK);

        assert_int_equal((commits ? troth_commit : troth_rollback)(bank->session, NULL), TROTH_OK);

        assert_subordinate_ends(&middle, commits ? TROTH_OK : TROTH_ROLLED_BACK);
        assert_subordinate_ends(&last, commits ? TROTH_OK : TROTH_ROLLED_BACK);
        assert_moved(1, commits * AMOUNT);
        assert_moved(2, commits * AMOUNT);
    }
}

static void test_the_most_subordinates_commit_and_one_more_is_refused(void **state)
{
    struct bank *bank = *state;
    char token[TROTH_TOKEN_SIZE];
    for (int extra = 0; extra <= 1; extra++) {
        bank_begin(bank, NULL);
        for (int account = 1; account <= TROTH_MAX_GUESTS; account++) {
            struct subordinate sub = {.tm = bank->tm};
            assert_int_equal(troth_session_open(bank->tm, &sub.session, NULL), TROTH_OK);
            assert_int_equal(troth_export(bank->session, token, NULL), TROTH_OK);
            assert_true(debit(bank->session, account) && subordinate_work(&sub, token, account));
            assert_int_equal(troth_prepare(sub.session, sub.receipt, NULL), TROTH_OK);
            assert_accept(bank, sub.receipt, TROTH_OK);
        }
        if (extra)
            assert_int_equal(troth_export(bank->session, token, NULL), TROTH_EUSAGE);
        assert_commit(bank, extra ? TROTH_ROLLED_BACK : TROTH_OK);
        assert_settles_to(TROTH_MAX_GUESTS, AMOUNT);
    }
}

/* Runs `part` in a child, which then stops, as if it were about to die. `ticket` goes in and comes out. */
static pid_t run_and_stop(bool (*part)(char *ticket), char ticket[TROTH_TOKEN_SIZE])
{
    char *shared = shared_memory(TROTH_TOKEN_SIZE);
    memcpy(shared, ticket, TROTH_TOKEN_SIZE);
    pid_t pid = child_fork();
    if (pid == 0) {
        _exit(part(shared) ? raise(SIGSTOP) : 1);
    }
    child_await_signal(pid, SIGSTOP);
    memcpy(ticket, shared, TROTH_TOKEN_SIZE);
    return pid;
}

static bool be_subordinate(char *ticket)
{
    struct subordinate sub;
    return subordinate_credit(&sub, ticket, 1) && snprintf(ticket, TROTH_TOKEN_SIZE, "%s", sub.receipt) > 0;
}

static bool be_root(char *ticket)
{
    struct subordinate root;
    return subordinate_open(&root) && troth_begin(root.session, NULL, NULL) == TROTH_OK &&
           debit(root.session, 1) && troth_export(root.session, ticket, NULL) == TROTH_OK;
}

static void test_a_subordinate_that_dies_before_the_decision_takes_the_root_with_it(void **state)
{
    struct bank *bank = *state;
    char ticket[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, ticket);
    pid_t sub = run_and_stop(be_subordinate, ticket);
    assert_accept(bank, ticket, TROTH_OK);
    child_kill(sub);
    assert_eventually(server_prepared_count(BILLING) == 0, SETTLE_MS);

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_contains(bank->err.message, "died or ran out of time");
    assert_moved(1, 0);
}

static void test_a_subordinate_that_dies_after_the_decision_is_committed_by_recovery(void **state)
{
    struct bank *bank = *state;
    char ticket[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, ticket);
    pid_t sub = run_and_stop(be_subordinate, ticket);
    assert_accept(bank, ticket, TROTH_OK);
    assert_commit(bank, TROTH_OK);

    child_kill(sub);

    assert_settles_to(1, AMOUNT);
}

static void test_a_subordinate_rolls_back_when_its_root_dies(void **state)
{
    struct subordinate sub;
    char token[TROTH_TOKEN_SIZE] = "";
    bank_close(*state);
    pid_t root = run_and_stop(be_root, token);
    assert_true(subordinate_credit(&sub, token, 1));

    child_kill(root);

    assert_settles_to(1, 0);
    assert_subordinate_ends(&sub, TROTH_ROLLED_BACK);
}

static void test_a_subordinate_cannot_commit_by_itself(void **state)
{
    struct bank *bank = *state;
    struct subordinate sub;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_int_equal(troth_prepare(bank->session, sub.receipt, NULL), TROTH_EUSAGE);
    assert_true(subordinate_open(&sub) && subordinate_work(&sub, token, 1));

    assert_result(troth_commit(sub.session, &sub.err), TROTH_ROLLED_BACK, &sub.err);

    assert_contains(sub.err.message, "troth_prepare()");
    assert_subordinate_ends(&sub, TROTH_EUSAGE);
    assert_moved(1, 0);
}

static void test_no_changed_or_cut_token_begins_anything(void **state)
{
    struct bank *bank = *state;
    struct subordinate sub;
    char token[TROTH_TOKEN_SIZE], bad[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(subordinate_open(&sub));
    for (size_t at = 0; token[at] != '\0'; at++) {
        memcpy(bad, token, sizeof bad);
        bad[at] = token[at] == '0' ? '1' : '0';
        assert_int_equal(troth_join(sub.session, bad, NULL, NULL), TROTH_EUSAGE);
        bad[at] = '\0';
        assert_int_equal(troth_join(sub.session, bad, NULL, NULL), TROTH_EUSAGE);
    }
    assert_int_equal(troth_join(sub.session, NULL, NULL, NULL), TROTH_EUSAGE);
    assert_int_equal(troth_join(sub.session, text("%s0", token), NULL, NULL), TROTH_EUSAGE);
    assert_int_equal(troth_join(sub.session, "troth-token-2-00", NULL, &sub.err), TROTH_EUSAGE);
    assert_contains(sub.err.message, "newer release");
    assert_accept(bank, token, TROTH_EUSAGE);

    for (char *c = token; *c != '\0'; c++)
        *c = (char)toupper(*c);
    assert_true(subordinate_work(&sub, text(" %s\r\n", token), 1));
    troth_close(sub.tm);
}

static void test_a_directory_cannot_be_shared_and_says_so(void **state)
{
    struct bank *bank = *state;
    char token[TROTH_TOKEN_SIZE];
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_true(debit(bank->session, 1));

    assert_result(troth_export(bank->session, token, &bank->err), TROTH_ECONFIG, &bank->err);

    assert_contains(bank->err.message, "resource:NAME");
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
}

#define join_test(function) cmocka_unit_test_setup_teardown(function, set_up, bank_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_directory_cannot_be_shared_and_says_so),
        bank_test(test_root_and_subordinate_commit_together_on_every_shared_store),
        join_test(test_nothing_stays_in_the_store),
        join_test(test_a_root_that_lacks_a_receipt_rolls_back_and_so_does_its_subordinate),
        join_test(test_a_token_that_is_delivered_twice_takes_effect_once),
        join_test(test_a_late_subordinate_leaves_nothing),
        join_test(test_a_receipt_fits_only_its_own_transaction),
        join_test(test_a_subordinate_frees_its_locks_when_the_root_outstays_its_time),
        join_test(test_a_subordinate_may_have_subordinates),
        join_test(test_the_most_subordinates_commit_and_one_more_is_refused),
#ifndef __SANITIZE_THREAD__ /* It cannot follow a child that starts threads, if its parent had several. */
        join_test(test_a_subordinate_that_dies_before_the_decision_takes_the_root_with_it),
        join_test(test_a_subordinate_that_dies_after_the_decision_is_committed_by_recovery),
#endif
        join_test(test_a_subordinate_rolls_back_when_its_root_dies),
        join_test(test_a_subordinate_cannot_commit_by_itself),
        join_test(test_no_changed_or_cut_token_begins_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
