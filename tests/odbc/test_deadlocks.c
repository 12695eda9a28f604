/* Deadlocks across databases through ODBC, where Troth cannot see whether a statement is under way. */
#include "tests/deadlocks/parties.h"

static void test_a_cycle_between_processes_or_threads_has_one_victim(void **state)
{
    struct bank *bank = *state;
    cross(orders_1, billing_1, NATIVE, NULL);
    assert_cycle_is_broken(2);
    bank_open(bank);
    cross(orders_1, billing_1, NATIVE, bank->tm);
    assert_cycle_is_broken(2);
    EACH_SERVER (server)
        assert_int_equal(bank_balance(server, 1), OPENING_BALANCE + 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_cycle_between_processes_or_threads_has_one_victim),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
