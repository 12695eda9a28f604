#include "tests/stores/pair.h"

#include "tests/support/loopback.h"
#include "tests/support/servers.h"
#include "tests/support/testing.h"

#include <unistd.h>

static int primary_port;
static int standby_port;

bool pair_try(const char *arguments)
{
    struct shell shell;
    if (shell_run(&shell, "'%s/tests/stores/pair.sh' %s", SOURCE_DIRECTORY, arguments) != 0)
        print_error("pair.sh %s: %s", arguments, shell.output);
    return shell.status == 0;
}

void pair_run(const char *arguments)
{
    assert_true(pair_try(arguments));
}

void pair_up(void)
{
    int listener = loopback_listen(&primary_port);
    close(loopback_listen(&standby_port));
    close(listener);
    pair_run(text("up %d %d", primary_port, standby_port));
    server_substitute(ORDERS, primary_port);
}

int pair_down(void **state)
{
    (void)state;
    server_substitute(ORDERS, 0);
    pair_run("down");
    return 0;
}

int pair_primary_port(void)
{
    return primary_port;
}

int pair_standby_port(void)
{
    return standby_port;
}

void pair_promote(void)
{
    pair_run("promote");
    server_substitute(ORDERS, standby_port);
}
