/* The native API's ordinary paths, on real servers. */
#include "tests/support/bank.h"

static void test_a_transfer_commits_on_both_servers(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_result(troth_begin(bank->session, NULL, &bank->err), TROTH_OK, &bank->err);
    assert_true(session_transfer(bank->session, 1, 10));

    assert_result(troth_commit(bank->session, &bank->err), TROTH_OK, &bank->err);

    assert_null(troth_pending(bank->session, 0));
    assert_moved(1, 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_transfer_commits_on_both_servers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
