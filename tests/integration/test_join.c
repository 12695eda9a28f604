/* One transaction across processes: the root debits on orders, and its guests credit on billing. */
#include "tests/etcd/cluster.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"

#include <ctype.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { AMOUNT = 10, SETTLE_MS = 10000 };

/* A manager of its own, as another process would have. */
struct guest {
    troth_tm *tm;
    troth_session *session;
    char receipt[TROTH_TOKEN_SIZE];
    troth_error err;
};

static bool guest_open(struct guest *guest)
{
    return troth_open(NULL, &guest->tm, &guest->err) == TROTH_OK &&
           troth_session_open(guest->tm, &guest->session, &guest->err) == TROTH_OK;
}

static bool guest_work(struct guest *guest, const char *token, int account)
{
    return troth_join(guest->session, token, NULL, &guest->err) == TROTH_OK &&
           session_run(guest->session, BILLING,
                       text("UPDATE accounts SET balance = balance + %d WHERE id = %d", AMOUNT, account));
}

static bool guest_credit(struct guest *guest, const char *token, int account)
{
    return guest_open(guest) && guest_work(guest, token, account) &&
           troth_prepare(guest->session, guest->receipt, &guest->err) == TROTH_OK;
}

static void assert_guest_ends(struct guest *guest, troth_result expected)
{
    assert_result(troth_await(guest->session, &guest->err), expected, &guest->err);
    troth_close(guest->tm);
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

static void test_root_and_guest_commit_together_on_every_shared_store(void **state)
{
    struct bank *bank = *state;
    char token[TROTH_TOKEN_SIZE];
    cluster_up();
    for (int i = 0; i < 3; i++) {
        struct guest guest;
        bank_use_store(bank, i == 2 ? cluster_url("join") : text("resource:%s", server_name(i)));
        bank_open(bank);
        begin_and_export(bank, NULL, token);
        assert_true(guest_credit(&guest, token, 1));
        assert_accept(bank, guest.receipt, TROTH_OK);
        assert_accept(bank, guest.receipt, TROTH_OK);

        assert_commit(bank, TROTH_OK);

        assert_settles_to(1, AMOUNT * (i + 1)); /* With no further call by the guest. */
        assert_guest_ends(&guest, TROTH_OK);
        bank_close(bank);
    }
}

static void test_nothing_stays_in_the_store(void **state)
{
    struct bank *bank = *state;
    struct guest guest;
    char token[TROTH_TOKEN_SIZE];
    assert_true(guest_open(&guest));
    for (int i = 0; i < 20; i++) {
        begin_and_export(bank, NULL, token);
        assert_true(guest_work(&guest, token, 1));
        assert_result(troth_prepare(guest.session, guest.receipt, &guest.err), TROTH_OK, &guest.err);
        assert_accept(bank, guest.receipt, TROTH_OK);
        assert_int_equal((i % 2 ? troth_commit : troth_rollback)(bank->session, NULL), TROTH_OK);
    }
    assert_guest_ends(&guest, TROTH_OK);
    bank_close(bank);

    assert_moved(1, 10 * AMOUNT);
    assert_int_equal(
        server_number(ORDERS, "SELECT count(*) FROM troth_entries WHERE chr(kind) NOT IN ('V', 'O', 'H')"),
        0);
}

static void test_a_root_that_lacks_a_receipt_rolls_back_and_so_does_its_guest(void **state)
{
    struct bank *bank = *state;
    struct guest guest;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(guest_credit(&guest, token, 1));

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_contains(bank->err.message, "1 of the 1 tokens");
    assert_guest_ends(&guest, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
    assert_transfer_works(bank, 2);
}

static void test_a_token_that_is_delivered_twice_takes_effect_once(void **state)
{
    struct bank *bank = *state;
    struct guest first, second;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(guest_credit(&first, token, 1));
    assert_true(guest_credit(&second, token, 2));
    assert_result(troth_join(first.session, token, NULL, &first.err), TROTH_EUSAGE, &first.err);

    assert_accept(bank, first.receipt, TROTH_OK);
    assert_accept(bank, second.receipt, TROTH_EUSAGE);
    assert_commit(bank, TROTH_OK);

    assert_guest_ends(&first, TROTH_OK);
    assert_guest_ends(&second, TROTH_ROLLED_BACK);
    assert_moved(1, AMOUNT);
    assert_moved(2, 0);
}

static void test_a_late_guest_leaves_nothing(void **state)
{
    struct bank *bank = *state;
    struct guest slow, late;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(guest_open(&slow) && guest_work(&slow, token, 1));
    assert_int_equal(troth_rollback(bank->session, NULL), TROTH_OK);

    assert_false(guest_credit(&late, token, 2));
    assert_int_equal(late.err.code, TROTH_ROLLED_BACK);
    assert_result(troth_prepare(slow.session, slow.receipt, &slow.err), TROTH_OK, &slow.err);
    assert_guest_ends(&slow, TROTH_ROLLED_BACK);

    begin_and_export(bank, NULL, token);
    assert_accept(bank, slow.receipt, TROTH_ROLLED_BACK);
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
    troth_close(late.tm);
}

static void test_a_receipt_fits_only_its_own_transaction(void **state)
{
    struct bank *bank = *state;
    struct guest other_root, guest;
    char token[TROTH_TOKEN_SIZE], other_token[TROTH_TOKEN_SIZE];
    assert_true(guest_open(&other_root));
    assert_int_equal(troth_begin(other_root.session, NULL, NULL), TROTH_OK);
    assert_int_equal(troth_export(other_root.session, other_token, NULL), TROTH_OK);
    assert_true(guest_credit(&guest, other_token, 1));
    begin_and_export(bank, NULL, token);

    assert_accept(bank, guest.receipt, TROTH_EUSAGE);

    assert_contains(bank->err.message, "another transaction");
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_int_equal(troth_accept(other_root.session, guest.receipt, NULL), TROTH_OK);
    assert_int_equal(troth_commit(other_root.session, NULL), TROTH_OK); /* It wrote nothing itself. */
    assert_guest_ends(&guest, TROTH_OK);
    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + AMOUNT);
    troth_close(other_root.tm);
}

static void test_a_guest_frees_its_locks_when_the_root_outstays_its_time(void **state)
{
    struct bank *bank = *state;
    struct guest guest;
    char token[TROTH_TOKEN_SIZE];
    assert_true(guest_open(&guest));
    begin_and_export(bank, &(troth_options){.timeout_ms = 1500}, token);
    assert_true(guest_work(&guest, token, 1));
    assert_result(troth_prepare(guest.session, guest.receipt, &guest.err), TROTH_OK, &guest.err);
    assert_accept(bank, guest.receipt, TROTH_OK);

    assert_settles_to(1, 0);

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_guest_ends(&guest, TROTH_ROLLED_BACK);
}

static void test_a_guest_may_have_guests(void **state)
{
    struct bank *bank = *state;
    for (int commits = 0; commits <= 1; commits++) {
        struct guest middle = {0}, last = {0};
        char token[TROTH_TOKEN_SIZE];
        begin_and_export(bank, NULL, token);
        assert_true(debit(bank->session, 2) && guest_open(&middle) && guest_work(&middle, token, 1));
        assert_int_equal(troth_export(middle.session, token, NULL), TROTH_OK);
        assert_true(guest_credit(&last, token, 2));
        assert_accept(bank, last.receipt, TROTH_EUSAGE);
        assert_int_equal(troth_accept(middle.session, last.receipt, NULL), TROTH_OK);
        assert_int_equal(troth_prepare(middle.session, middle.receipt, NULL), TROTH_OK);
        assert_accept(bank, middle.receipt, TROTH_OK);

        assert_int_equal((commits ? troth_commit : troth_rollback)(bank->session, NULL), TROTH_OK);

        assert_guest_ends(&middle, commits ? TROTH_OK : TROTH_ROLLED_BACK);
        assert_guest_ends(&last, commits ? TROTH_OK : TROTH_ROLLED_BACK);
        assert_moved(1, commits * AMOUNT);
        assert_moved(2, commits * AMOUNT);
    }
}

static void test_the_most_guests_commit_and_one_more_is_refused(void **state)
{
    struct bank *bank = *state;
    char token[TROTH_TOKEN_SIZE];
    for (int extra = 0; extra <= 1; extra++) {
        bank_begin(bank, NULL);
        for (int account = 1; account <= TROTH_MAX_GUESTS; account++) {
            struct guest guest = {.tm = bank->tm};
            assert_int_equal(troth_session_open(bank->tm, &guest.session, NULL), TROTH_OK);
            assert_int_equal(troth_export(bank->session, token, NULL), TROTH_OK);
            assert_true(debit(bank->session, account) && guest_work(&guest, token, account));
            assert_int_equal(troth_prepare(guest.session, guest.receipt, NULL), TROTH_OK);
            assert_accept(bank, guest.receipt, TROTH_OK);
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

static bool be_guest(char *ticket)
{
    struct guest guest;
    return guest_credit(&guest, ticket, 1) && snprintf(ticket, TROTH_TOKEN_SIZE, "%s", guest.receipt) > 0;
}

static bool be_root(char *ticket)
{
    struct guest root;
    return guest_open(&root) && troth_begin(root.session, NULL, NULL) == TROTH_OK && debit(root.session, 1) &&
           troth_export(root.session, ticket, NULL) == TROTH_OK;
}

static void test_a_guest_that_dies_before_the_decision_takes_the_root_with_it(void **state)
{
    struct bank *bank = *state;
    char ticket[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, ticket);
    pid_t guest = run_and_stop(be_guest, ticket);
    assert_accept(bank, ticket, TROTH_OK);
    child_kill(guest);
    assert_eventually(server_prepared_count(BILLING) == 0, SETTLE_MS);

    assert_commit(bank, TROTH_ROLLED_BACK);

    assert_contains(bank->err.message, "died or ran out of time");
    assert_moved(1, 0);
}

static void test_a_guest_that_dies_after_the_decision_is_committed_by_recovery(void **state)
{
    struct bank *bank = *state;
    char ticket[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, ticket);
    pid_t guest = run_and_stop(be_guest, ticket);
    assert_accept(bank, ticket, TROTH_OK);
    assert_commit(bank, TROTH_OK);

    child_kill(guest);

    assert_settles_to(1, AMOUNT);
}

static void test_a_guest_rolls_back_when_its_root_dies(void **state)
{
    struct guest guest;
    char token[TROTH_TOKEN_SIZE] = "";
    bank_close(*state);
    pid_t root = run_and_stop(be_root, token);
    assert_true(guest_credit(&guest, token, 1));

    child_kill(root);

    assert_settles_to(1, 0);
    assert_guest_ends(&guest, TROTH_ROLLED_BACK);
}

static void test_a_guest_cannot_commit_by_itself(void **state)
{
    struct bank *bank = *state;
    struct guest guest;
    char token[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_int_equal(troth_prepare(bank->session, guest.receipt, NULL), TROTH_EUSAGE);
    assert_true(guest_open(&guest) && guest_work(&guest, token, 1));

    assert_result(troth_commit(guest.session, &guest.err), TROTH_ROLLED_BACK, &guest.err);

    assert_contains(guest.err.message, "troth_prepare()");
    assert_guest_ends(&guest, TROTH_EUSAGE);
    assert_moved(1, 0);
}

static void test_no_changed_or_cut_token_begins_anything(void **state)
{
    struct bank *bank = *state;
    struct guest guest;
    char token[TROTH_TOKEN_SIZE], bad[TROTH_TOKEN_SIZE];
    begin_and_export(bank, NULL, token);
    assert_true(guest_open(&guest));
    for (size_t at = 0; token[at] != '\0'; at++) {
        memcpy(bad, token, sizeof bad);
        bad[at] = token[at] == '0' ? '1' : '0';
        assert_int_equal(troth_join(guest.session, bad, NULL, NULL), TROTH_EUSAGE);
        bad[at] = '\0';
        assert_int_equal(troth_join(guest.session, bad, NULL, NULL), TROTH_EUSAGE);
    }
    assert_int_equal(troth_join(guest.session, NULL, NULL, NULL), TROTH_EUSAGE);
    assert_int_equal(troth_join(guest.session, text("%s0", token), NULL, NULL), TROTH_EUSAGE);
    assert_int_equal(troth_join(guest.session, "troth-token-2-00", NULL, &guest.err), TROTH_EUSAGE);
    assert_contains(guest.err.message, "newer release");
    assert_accept(bank, token, TROTH_EUSAGE);

    for (char *c = token; *c != '\0'; c++)
        *c = (char)toupper(*c);
    assert_true(guest_work(&guest, text(" %s\r\n", token), 1));
    troth_close(guest.tm);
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
        bank_test(test_root_and_guest_commit_together_on_every_shared_store),
        join_test(test_nothing_stays_in_the_store),
        join_test(test_a_root_that_lacks_a_receipt_rolls_back_and_so_does_its_guest),
        join_test(test_a_token_that_is_delivered_twice_takes_effect_once),
        join_test(test_a_late_guest_leaves_nothing),
        join_test(test_a_receipt_fits_only_its_own_transaction),
        join_test(test_a_guest_frees_its_locks_when_the_root_outstays_its_time),
        join_test(test_a_guest_may_have_guests),
        join_test(test_the_most_guests_commit_and_one_more_is_refused),
#ifndef __SANITIZE_THREAD__ /* It cannot follow a child that starts threads, if its parent had several. */
        join_test(test_a_guest_that_dies_before_the_decision_takes_the_root_with_it),
        join_test(test_a_guest_that_dies_after_the_decision_is_committed_by_recovery),
#endif
        join_test(test_a_guest_rolls_back_when_its_root_dies),
        join_test(test_a_guest_cannot_commit_by_itself),
        join_test(test_no_changed_or_cut_token_begins_anything),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
