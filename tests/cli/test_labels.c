/* A transaction's label, and what else tells an operator where to look at its data. */
#include "tests/stores/stores.h"
#include "tests/support/victim.h"

#include <tx.h>

#define LONGEST "0f8fad5b-d9cb-469f-a165-70867728950e"

static void test_a_label_outlives_its_process_and_its_branches_in_every_store(void **state)
{
    struct bank *bank = *state;
    EACH_STORE (store) {
        struct victim victim = {.account = 1 + (int)store, .step = STEP_DECIDED, .label = LONGEST};
        store_use(bank, store);
        bank_configure(bank, "", resources_in_clear());
        victim_kill(&victim);

        assert_troth(bank, "status", 1, "label:    " LONGEST "\n");
        assert_troth(bank, "log", 0, text("%s  commit  " LONGEST, victim.id));
        assert_troth(bank, text("show %s", victim.id), 0, "began:    20");
        if (store_is_table(store)) /* That branch's own commit was the decision. */
            assert_contains(bank->shell.output, text("on %s: committed", server_name(store_server(store))));
        assert_eventually(bank_troth(bank, "recover") == 0, HEALING_MS);

        assert_troth(bank, text("show %s", victim.id), 0, "label:    " LONGEST "\n");
        assert_contains(bank->shell.output, "recorded: 20");
        assert_contains(bank->shell.output, "on orders: committed");
        assert_moved(victim.account, VICTIM_AMOUNT);
    }
}

static void test_an_undecided_transaction_has_its_label_whichever_call_began_it(void **state)
{
    struct bank *bank = *state;
    for (enum victim_api api = VICTIM_NATIVE; api <= VICTIM_TX; api++) {
        struct victim victim = {.api = api, .account = 1, .step = STEP_PREPARED, .label = "order 1042"};
        victim_kill(&victim);

        assert_troth(bank, "recover", 0, " (label \"order 1042\") on orders: rolled back");

        assert_contains(bank->shell.output, " (label \"order 1042\") on billing: rolled back");
        assert_moved(1, 0);
    }
}

static void test_a_label_cannot_reverse_the_line_that_shows_it(void **state)
{
    struct bank *bank = *state;
    const char label[] = {'a', '\xe2', '\x80', '\xae', '1', '\xe2', '\x81', '\xa7', '2', '\0'};
    victim_kill(&(struct victim){.account = 1, .step = STEP_PREPARED, .label = label});

    assert_troth(bank, "recover", 0, "(label \"a\\xe2\\x80\\xae1\\xe2\\x81\\xa72\") on orders");
}

static void test_with_the_log_lost_show_says_where_to_look(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {
        .account = 1, .step = STEP_DECIDED, .label = "<b>\"Zo\xc3\xab\"\xc2\x9b\xff%s: order 1042"};
    victim_kill(&victim);
    bank_run(bank, "rm -r decisions && mkdir decisions");
    bool billing_names_tables =
        !billing_is_mariadb() && server_number(BILLING, "SELECT @@performance_schema") == 1;

    assert_troth(bank, text("show %s", victim.id), 0,
                 "label:    <b>\"Zo\xc3\xab\"\\xc2\\x9b\\xff%s: order 1042\n");
    assert_contains(bank->shell.output, "/decisions\n");
    assert_contains(bank->shell.output, "public.accounts");
    assert_contains(bank->shell.output,
                    billing_names_tables ? "billing.accounts" : "billing does not say which tables");
    assert_troth(bank, "status --json", 1, "\"label\": \"<b>\\\"Zo\\u00EB\\\"\\u009B\\\\xff%s: order 1042\"");

    assert_troth(bank, text("resolve %s --commit --yes", victim.id), 0, "order 1042");
    assert_troth(bank, "log", 0, "order 1042");
    assert_moved(1, VICTIM_AMOUNT);
}

/* A COMMIT of the application's own makes a heuristic outcome, whose label the store then keeps. */
static bool commit_astray(troth_session *session, void *context)
{
    (void)context;
    assert_true(session_transfer(session, 1, 10));
    (void)session_run(session, ORDERS, "COMMIT");
    return true;
}

static void assert_ends_with_label(struct bank *bank, troth_session *session, const char *json)
{
    commit_astray(session, NULL);
    assert_result(troth_commit(session, &bank->err), TROTH_MIXED, &bank->err);
    assert_troth(bank, text("show %s --json", troth_id(session)), 0, text("\"label\": %s,", json));
}

static void test_a_heuristic_outcome_keeps_the_label_and_what_each_branch_did(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_ok(troth_label_next(bank->session, "order 7", &bank->err));
    assert_result(troth_run(bank->session, NULL, commit_astray, NULL, &bank->err), TROTH_MIXED, &bank->err);
    const char *id = text("%s", troth_id(bank->session));
    bank_close(bank);

    assert_troth(bank, "recover", 1, text("%s (label \"order 7\")", id));
    assert_troth(bank, text("forget %s", id), 0, "");
    assert_troth(bank, text("show %s", id), 0, "label:    order 7\n");
    assert_contains(bank->shell.output, "on orders: may have kept part of its work\n");
    assert_contains(bank->shell.output, "on billing: rolled back\n");
}

static void test_a_transaction_that_is_written_off_keeps_its_label_and_its_committed_side(void **state)
{
    struct bank *bank = *state;
    struct victim victim = {.account = 1, .step = STEP_DECIDED, .label = "order 8"};
    victim_kill(&victim);
    bank_configure(bank, "", resource_section("billing", server_url(BILLING)));

    assert_troth(bank, "adopt --resource orders --yes", 0, "");
    assert_troth(bank, "recover", 1, "");

    assert_troth(bank, text("show %s", victim.id), 0, "label:    order 8\n");
    assert_contains(bank->shell.output, "on billing: committed\n");
}

static void test_a_label_is_refused_clearly_and_never_reaches_a_later_transaction(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_ok(troth_label_next(bank->session, "replaced", &bank->err));
    assert_int_equal(troth_label_next(bank->session, "a\nb", &bank->err), TROTH_EUSAGE);
    assert_contains(bank->err.message, "control character");
    assert_int_equal(troth_label_next(bank->session, LONGEST "x", &bank->err), TROTH_EUSAGE);
    assert_contains(bank->err.message, "37 bytes, and at most 36 fit");
    bank_begin(bank, NULL);
    assert_int_equal(troth_label_next(bank->session, "late", &bank->err), TROTH_EUSAGE);
    assert_contains(bank->err.message, "before it begins");
    assert_ends_with_label(bank, bank->session, "null");

    assert_ok(troth_label_next(bank->session, "used up", &bank->err));
    assert_int_equal(troth_begin(bank->session, &(troth_options){.timeout_ms = -2}, NULL), TROTH_EUSAGE);
    bank_begin(bank, NULL);
    assert_ends_with_label(bank, bank->session, "null");
}

static bool fail_once_and_commit_astray(troth_session *session, void *tries)
{
    return ++*(int *)tries > 1
               ? commit_astray(session, NULL)
               : session_run(session, ORDERS, "DO $$BEGIN RAISE serialization_failure; END$$");
}

static void test_each_try_has_the_label(void **state)
{
    struct bank *bank = *state;
    int tries = 0;
    bank_open(bank);
    assert_ok(troth_label_next(bank->session, "order 9", &bank->err));

    assert_int_equal(troth_run(bank->session, NULL, fail_once_and_commit_astray, &tries, NULL), TROTH_MIXED);

    assert_int_equal(tries, 2);
    assert_troth(bank, text("show %s", troth_id(bank->session)), 0, "label:    order 9\n");
}

static void test_a_chained_program_labels_the_transaction_that_its_commit_begins(void **state)
{
    struct bank *bank = *state;
    assert_int_equal(tx_open(), TX_OK);
    assert_int_equal(tx_set_transaction_control(TX_CHAINED), TX_OK);
    assert_int_equal(tx_begin(), TX_OK);

    assert_ok(troth_label_next(troth_tx_session(), "second", &bank->err));

    assert_int_equal(tx_commit(), TX_OK);
    assert_int_equal(tx_set_transaction_control(TX_UNCHAINED), TX_OK);
    assert_ends_with_label(bank, troth_tx_session(), "\"second\"");
    assert_int_equal(tx_close(), TX_OK);
}

static void test_a_subordinate_has_the_roots_label_unless_it_gives_its_own(void **state)
{
    struct bank *bank = *state;
    char token[TROTH_TOKEN_SIZE];
    troth_session *subordinate;
    EACH_SHARED_STORE (store) {
        store_use(bank, store);
        bank_open(bank);
        assert_ok(troth_session_open(bank->tm, &subordinate, &bank->err));
        assert_ok(troth_label_next(bank->session, LONGEST, &bank->err));
        bank_begin(bank, NULL);
        assert_ok(troth_export(bank->session, token, &bank->err));

        assert_ok(troth_join(subordinate, token, NULL, &bank->err));
        commit_astray(subordinate, NULL);
        assert_int_equal(troth_rollback(subordinate, NULL), TROTH_MIXED);
        assert_troth(bank, text("show %s", troth_id(subordinate)), 0, "label:    " LONGEST "\n");

        assert_ok(troth_label_next(subordinate, "invoice 5", &bank->err));
        assert_ok(troth_join(subordinate, token, NULL, &bank->err));
        commit_astray(subordinate, NULL);
        assert_int_equal(troth_rollback(subordinate, NULL), TROTH_MIXED);
        assert_troth(bank, text("show %s", troth_id(subordinate)), 0, "label:    invoice 5\n");
        bank_close(bank);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_a_label_outlives_its_process_and_its_branches_in_every_store),
        stores_test(test_an_undecided_transaction_has_its_label_whichever_call_began_it),
        stores_test(test_a_label_cannot_reverse_the_line_that_shows_it),
        stores_test(test_with_the_log_lost_show_says_where_to_look),
        stores_test(test_a_heuristic_outcome_keeps_the_label_and_what_each_branch_did),
        stores_test(test_a_transaction_that_is_written_off_keeps_its_label_and_its_committed_side),
        stores_test(test_a_label_is_refused_clearly_and_never_reaches_a_later_transaction),
        stores_test(test_each_try_has_the_label),
        stores_test(test_a_chained_program_labels_the_transaction_that_its_commit_begins),
        stores_test(test_a_subordinate_has_the_roots_label_unless_it_gives_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
