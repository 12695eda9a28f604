/* The example programs do what the manual says. */
#include "tests/support/bank.h"

static const char *const examples[] = {"transfer", "transfer_tx", "transfer_batch"};
enum { EXAMPLE_COUNT = sizeof examples / sizeof examples[0] };

static int run_example(struct bank *bank, int index)
{
    return shell_run(&bank->shell, "'%s/examples/%s' 25", BUILD_DIRECTORY, examples[index]);
}

static void test_each_example_moves_the_money(void **state)
{
    struct bank *bank = *state;
    for (int i = 0; i < EXAMPLE_COUNT; i++) {
        assert_int_equal(run_example(bank, i), 0);

        assert_contains(bank->shell.output, "moved 25");
        assert_moved(1, 25 * (i + 1));
    }
}

static void test_no_example_debits_when_the_credit_fails(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "ALTER TABLE accounts ADD CHECK (balance <= 1000)");
    for (int i = 0; i < EXAMPLE_COUNT; i++) {
        assert_int_equal(run_example(bank, i), 1);

        assert_moved(1, 0);
    }
}

static void test_no_example_moves_money_from_or_to_a_missing_account(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        server_run(server, "UPDATE accounts SET id = 0 WHERE id = 1");
        for (int i = 0; i < EXAMPLE_COUNT; i++)
            assert_int_equal(run_example(bank, i), 1);

        server_run(server, "UPDATE accounts SET id = 1 WHERE id = 0");
        assert_moved(1, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_each_example_moves_the_money),
        bank_test(test_no_example_debits_when_the_credit_fails),
        bank_test(test_no_example_moves_money_from_or_to_a_missing_account),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
