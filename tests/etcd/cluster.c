#include "tests/etcd/cluster.h"

#include "tests/support/testing.h"

#include <stdlib.h>

/* Returns the first line of the output. */
static const char *run_sandbox(const char *command)
{
    struct shell shell;
    if (getenv("TROTH_SANDBOX") == NULL)
        fail_msg("%s", "TROTH_SANDBOX is not set; run the tests with scripts/test");
    if (shell_run(&shell, "'%s/scripts/sandbox' etcd %s", SOURCE_DIRECTORY, command) != 0)
        fail_msg("%s", shell.output);
    return text("%.*s", (int)strcspn(shell.output, "\n"), shell.output);
}

void cluster_up(void)
{
    run_sandbox("up");
}

const char *cluster_url(const char *prefix)
{
    const char *url = run_sandbox("url");
    size_t query_at = strcspn(url, "?");
    return text("%.*s/%s%s", (int)query_at, url, prefix + (*prefix == '/'), url + query_at);
}

int cluster_leader(void)
{
    return (int)strtol(run_sandbox("leader"), NULL, 10);
}

void cluster_kill(int member)
{
    run_sandbox(text("kill %d", member));
}

void cluster_start(int member)
{
    run_sandbox(text("start %d", member));
}
