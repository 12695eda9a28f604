/* The troth command's arguments and exit statuses. */
#include "tests/support/bank.h"

static void test_each_invocation_gets_its_exit_status_and_an_explanation(void **state)
{
    static const struct {
        const char *arguments;
        int status;
        const char *output;
    } cases[] = {
        {"--help", 0, "usage: troth"},
        {"--version", 0, "troth "},
        {"status", 0, "Nothing is in doubt"},
        {"recover", 0, "Nothing is in doubt"},
        {"adopt", 0, "nothing to adopt"},
        {"", 2, "no command"},
        {"mend", 2, "there is no command mend"},
        {"--loud status", 2, "there is no option --loud"},
        {"status -c", 2, "a value must follow -c"},
        {"status extra", 2, "wrong arguments"},
        {"recover --resource orders", 2, "there is no option --resource"},
        {"stauts", 2, "did you mean `troth status`"},
        {"help adopt", 0, "Examples:"},
        {"--json adopt", 0, "\"adopted\": 0"},
        {"forget", 2, "wrong arguments"},
        {"forget nonsense", 2, "not a transaction's id"},
        {"-c missing.ini status", 2, "missing.ini"},
    };
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        int status = bank_troth(bank, cases[i].arguments);

        assert_contains(bank->shell.output, cases[i].output);
        assert_int_equal(status, cases[i].status);
    }
}

static void test_an_unknown_key_is_reported_with_its_file_and_line(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "colour = red", NULL);

    assert_int_equal(bank_troth(bank, "status"), 2);

    assert_contains(bank->shell.output, "troth.ini:4");
    assert_contains(bank->shell.output, "colour");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_each_invocation_gets_its_exit_status_and_an_explanation),
        bank_test(test_an_unknown_key_is_reported_with_its_file_and_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
