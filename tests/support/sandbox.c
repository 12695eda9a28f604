#include "tests/support/sandbox.h"

#include "tests/support/testing.h"

#include <stdlib.h>

const char *sandbox_directory(void)
{
    const char *directory = getenv("TROTH_SANDBOX");
    if (directory == NULL)
        fail_msg("%s", "TROTH_SANDBOX is not set; run the tests with scripts/test");
    return directory;
}

const char *sandbox_run(const char *format, ...)
{
    struct shell shell;
    const char *arguments;
    FORMAT_TEXT(arguments, format);
    (void)sandbox_directory(); /* Or the script would act on the user's own. */
    if (shell_run(&shell, "'%s/scripts/sandbox' %s", SOURCE_DIRECTORY, arguments) != 0)
        fail_msg("scripts/sandbox %s: %s", arguments, shell.output);
    return text("%.*s", (int)strcspn(shell.output, "\n"), shell.output);
}

void sandbox_use_another(void)
{
    char directory[SCRATCH_PATH_SIZE];
    scratch_create(directory);
    assert_int_equal(setenv("TROTH_SANDBOX", directory, 1), 0);
}
