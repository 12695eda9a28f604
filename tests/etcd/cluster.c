#include "tests/etcd/cluster.h"

#include "tests/support/sandbox.h"
#include "tests/support/testing.h"

#include <stdlib.h>

void cluster_up(void)
{
    sandbox_run("etcd up");
}

const char *cluster_url(const char *prefix)
{
    const char *url = sandbox_run("etcd url");
    size_t query_at = strcspn(url, "?");
    return text("%.*s/%s%s", (int)query_at, url, prefix + (*prefix == '/'), url + query_at);
}

int cluster_leader(void)
{
    return (int)strtol(sandbox_run("etcd leader"), NULL, 10);
}

void cluster_kill(int member)
{
    sandbox_run("etcd kill %d", member);
}

void cluster_start(int member)
{
    sandbox_run("etcd start %d", member);
}
