/* The code and commands in the manual work as printed. */
#include "tests/manual/reader.h"

static void test_the_readmes_program_moves_the_money(void **state)
{
    struct bank *bank = *state;

    follow_page(bank, "README.md");

    assert_contains(bank->shell.output, "committed\n");
    assert_moved(1, 10);
}

/* The page shows the balances after each step, and so checks them. */
static void test_the_tutorial_ends_in_a_recovered_crash_and_leaves_nothing(void **state)
{
    follow_page(*state, "docs/tutorial.md");

    assert_int_equal(prepared_count(), 0);
    assert_int_equal(server_number(ORDERS, "SELECT count(*) FROM pg_roles WHERE rolname = 'teller'"), 0);
    assert_int_equal(server_number(BILLING, "SELECT count(*) FROM mysql.user WHERE user = 'teller'"), 0);
}

static void test_the_program_that_moved_from_lixa_moves_the_money(void **state)
{
    follow_page(*state, "docs/moving-from-lixa.md");

    assert_moved(1, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_the_readmes_program_moves_the_money),
        bank_test(test_the_tutorial_ends_in_a_recovered_crash_and_leaves_nothing),
        bank_test(test_the_program_that_moved_from_lixa_moves_the_money),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
