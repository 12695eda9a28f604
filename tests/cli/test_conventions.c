/* What every command has in common: help, the man page, completion, suggestions and colour. */
#include "tests/support/bank.h"

#include <stdio.h>
#include <stdlib.h>

#define TROTH "'" BUILD_DIRECTORY "/troth'"

static void test_every_command_has_help_with_an_example_and_is_in_the_man_page(void **state)
{
    struct bank *bank = *state;
    struct shell names;
    int count = 0;
    shell_run(&names, TROTH " --help | sed -nE 's/^  ([a-z]+( [a-z]+)?)  .*/\\1/p'");
    for (char *rest, *name = strtok_r(names.output, "\n", &rest); name != NULL;
         name = strtok_r(NULL, "\n", &rest), count++) {
        assert_int_equal(bank_troth(bank, text("-c /nonexistent %s --help", name)), 0);
        assert_contains(bank->shell.output, "\nExamples:\n");
        assert_contains(strstr(bank->shell.output, "\nExamples:\n"), name);
        assert_int_equal(
            shell_run(&bank->shell, "grep -q '^.SS troth %s ' '%s/cli/troth.1'", name, BUILD_DIRECTORY), 0);
    }
    assert_true(count >= 8);
}

static void test_a_slip_gets_a_suggestion(void **state)
{
    struct bank *bank = *state;
    assert_int_equal(bank_troth(bank, "docter"), 2);
    assert_contains(bank->shell.output, "did you mean `troth doctor`?");
    assert_int_equal(bank_troth(bank, "--version"), 0);
    assert_string_equal(bank->shell.output, text("troth %s\n", troth_version()));
}

static void test_bash_completes_commands_and_their_own_options(void **state)
{
    static const char *const cases[][2] = {
        {"doc", "doctor\n"},
        {"-c status doc", "doctor\n"},
        {"--config = x.ini doc", "doctor\n"},
        {"exec --on orders --ro", "--rows\n"},
        {"doctor --ro", "\n"},
        {"doctor --js", "--json\n"},
        {"-c doc", "\n"},
    };
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        shell_run(
            &bank->shell,
            "bash -c '. \"$0\"; COMP_WORDS=(troth \"$@\") COMP_CWORD=$#; _troth; echo \"${COMPREPLY[@]}\"'"
            " '%s/cli/troth' %s",
            BUILD_DIRECTORY, cases[i][0]);
        assert_string_equal(bank->shell.output, cases[i][1]);
    }
}

static bool is_coloured(struct bank *bank, const char *command)
{
    shell_run(&bank->shell, "unset NO_COLOR; export TERM=xterm; %s </dev/null", command);
    assert_contains(bank->shell.output, "orders");
    return strchr(bank->shell.output, '\033') != NULL;
}

static void test_only_a_terminal_gets_colour(void **state)
{
    assert_true(is_coloured(*state, "script -qc \"" TROTH " doctor\" /dev/null"));
    assert_false(is_coloured(*state, "NO_COLOR=1 script -qc \"" TROTH " doctor\" /dev/null"));
    assert_false(is_coloured(*state, "script -qc \"" TROTH " doctor --json\" /dev/null"));
    assert_false(is_coloured(*state, TROTH " doctor"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_every_command_has_help_with_an_example_and_is_in_the_man_page),
        bank_test(test_a_slip_gets_a_suggestion),
        bank_test(test_bash_completes_commands_and_their_own_options),
        bank_test(test_only_a_terminal_gets_colour),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
