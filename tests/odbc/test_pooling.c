/* With unixODBC's connection pooling on, which it reads once for the process. */
#include "tests/odbc/through_odbc.h"

#include <stdlib.h>

static char odbc_directory[SCRATCH_PATH_SIZE];

static int turn_pooling_on(void **state)
{
    (void)state;
    struct shell shell;
    scratch_create(odbc_directory);
    const char *path = text("%s/odbcinst.ini", odbc_directory);
    write_file(path, "[ODBC]\nPooling=Yes\n");
    EACH_SERVER (server)
        assert_int_equal(shell_run(&shell, "{ odbcinst -q -d -n '%s' && echo CPTimeout=60; } >>'%s'",
                                   odbc_driver_name(server), path),
                         0);
    return setenv("ODBCSYSINI", odbc_directory, 1);
}

static int remove_settings(void **state)
{
    (void)state;
    scratch_remove(odbc_directory);
    return 0;
}

static void test_a_connection_that_troth_has_closed_is_never_handed_back(void **state)
{
    struct bank *bank = *state;
    for (int account = 1; account <= 3; account++) {
        bank_open(bank);
        assert_transfer_works(bank, account);
        bank_close(bank);
    }
}

static void test_a_connection_that_was_lost_is_replaced(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (int account = 1; account <= 3; account++) {
        assert_transfer_works(bank, account);
        EACH_SERVER (server)
            server_reset(server);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_connection_that_troth_has_closed_is_never_handed_back),
        bank_test(test_a_connection_that_was_lost_is_replaced),
    };
    return cmocka_run_group_tests(tests, turn_pooling_on, remove_settings);
}
