/* What each release stored opens whole in this one. Usage: test_formats [--capture DIRECTORY] */
#include "tests/formats/formats.h"

#include <glob.h>
#include <stdlib.h>

/*
 * The patterns take the time from the servers, so those must inherit the clock that capture.sh has set back.
 * The decision tables must not have it: under libfaketime, PostgreSQL ends idle sessions early.
 */
static void restart_servers(void)
{
    EACH_SERVER (server) {
        server_kill(server);
        server_start(server);
    }
}

static int run_release(const char *directory, bool capture)
{
    release_directory = directory;
    print_message("%s\n", directory);
    int failed = run_decisions(capture);
    failed += run_monitors(capture);
    if (capture)
        restart_servers();
    failed += run_sagas(capture);
    failed += run_messages(capture);
    return release_is_1_0() ? failed : failed + run_flows(capture);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--capture") == 0)
        return run_release(argv[2], true);

    glob_t releases;
    int failed = 0;
    if (glob(SOURCE_DIRECTORY "/tests/formats/samples/*", 0, NULL, &releases) != 0) {
        print_error("tests/formats/samples is empty\n");
        return EXIT_FAILURE;
    }
    for (size_t i = 0; i < releases.gl_pathc; i++)
        failed += run_release(releases.gl_pathv[i], false);
    globfree(&releases);
    return failed;
}
