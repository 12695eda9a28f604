/* Usage: test_facts [PATTERN], where the pattern picks tests by name and may hold `*`. */
#include "tests/facts/facts.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failed = run_late_prepare();
    failed += run_libpq();
    failed += run_mysql_client();
    failed += run_limits();
    monitor_choose(ORDERS);
    failed += run_postgresql_branch();
    failed += run_postgresql_finish();
    monitor_choose(BILLING);
    failed += run_mysql_branch();
    return failed + run_mysql_finish();
}
