#include "tests/stores/stores.h"

#include "tests/stores/traffic.h"
#include "tests/support/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_WATCHERS = 16 };

const char *store_name(enum store store)
{
    static const char *const names[STORE_COUNT] = {"directory", "postgresql", "mysql", "etcd"};
    return names[store];
}

enum store store_named(const char *name)
{
    EACH_STORE (store) {
        if (strcmp(name, store_name(store)) == 0)
            return store;
    }
    return STORE_COUNT;
}

bool store_is_table(enum store store)
{
    return store == IN_ORDERS || store == IN_BILLING;
}

enum server store_server(enum store store)
{
    return store == IN_ORDERS ? ORDERS : BILLING;
}

const char *etcd_prefix(const struct bank *bank)
{
    return strrchr(bank->directory, '.') + 1;
}

/* "127.0.0.1:PORT" for each member, with commas between. */
static const char *etcd_endpoints(void)
{
    static char endpoints[128];
    if (endpoints[0] == '\0') {
        cluster_up();
        assert_int_equal(sscanf(cluster_url(""), "etcd://%127[^/]", endpoints), 1);
    }
    return endpoints;
}

int etcd_member_port(int member)
{
    const char *rest = etcd_endpoints();
    while (member-- > 0)
        rest += strcspn(rest, ":") + 1;
    return (int)strtol(rest, NULL, 10);
}

const char *etcd_url_at(const struct bank *bank, const char *address, int port)
{
    return text("etcd://%s:%d/%s", address, port, etcd_prefix(bank));
}

void etcd_run(struct bank *bank, const char *command)
{
    bank_run(bank, text("export ETCDCTL_ENDPOINTS=%s; prefix=/%s/; %s", etcd_endpoints(), etcd_prefix(bank),
                        command));
}

long long etcd_number(const char *arguments, const char *field)
{
    struct shell shell;
    shell_run(&shell, "etcdctl --endpoints %s get %s -w fields | sed -n 's/^\"%s\" : //p'", etcd_endpoints(),
              arguments, field);
    char *end;
    long long number = strtoll(shell.output, &end, 10);
    if (end == shell.output)
        fail_msg("etcdctl get %s: %s", arguments, shell.output);
    return number;
}

const char *store_decisions(const struct bank *bank, enum store store)
{
    if (store == IN_ETCD)
        return text("etcd://%s/%s", etcd_endpoints(), etcd_prefix(bank));
    return store == IN_DIRECTORY ? "decisions" : text("resource:%s", server_name(store_server(store)));
}

void store_use(struct bank *bank, enum store store)
{
    bank_use_store(bank, store_decisions(bank, store));
}

static const char *branch_path(const struct bank *bank, enum store store)
{
    return text("%s/%s.ini", bank->directory, store_name(store));
}

void branch_configure(const struct bank *bank, enum store store, const char *decisions, const char *sections)
{
    write_file(branch_path(bank, store),
               text("[troth]\nname = %s\ndecisions = %s\n%s", store_name(store), decisions, sections));
}

void branch_select(const struct bank *bank, enum store store)
{
    assert_int_equal(setenv("TROTH_CONFIG", branch_path(bank, store), 1), 0);
}

/* By default there is no TLS, since a victim finds its step in what it sends. */
void branches_create(struct bank *bank, const char *sections)
{
    char kept[1024];
    snprintf(kept, sizeof kept, "%s", sections != NULL ? sections : resources_in_clear());
    bank_drop_store_tables();
    EACH_STORE (store) {
        branch_configure(bank, store, store_decisions(bank, store), kept);
        branch_select(bank, store);
        assert_troth(bank, "init", 0, "");
    }
}

static pid_t watchers[MOST_WATCHERS];
static int watcher_count;

pid_t watcher_start(const struct bank *bank)
{
    struct shell shell;
    char log[SCRATCH_PATH_SIZE + 32];
    assert_in_range(watcher_count, 0, MOST_WATCHERS - 1);
    snprintf(log, sizeof log, "%s/watcher%d.log", bank->directory, watcher_count);
    write_file(log, "");
    pid_t pid = child_start("exec '%s/troth' watch 2>'%s'", BUILD_DIRECTORY, log);
    watchers[watcher_count++] = pid;
    assert_eventually(shell_run(&shell, "grep -q watching '%s'", log) == 0, HEALING_MS);
    return pid;
}

void watchers_kill(void)
{
    while (watcher_count > 0)
        child_kill(watchers[--watcher_count]);
}

int stores_tear_down(void **state)
{
    watchers_kill();
    relay_set(SPARE_RELAY, RELAY_PASS);
    traffic_stop();
    int status = faults_tear_down(state);
    relay_stop(SPARE_RELAY);
    return status;
}

bool rows_are_free(int account)
{
    return is_unlocked(ORDERS, account) && is_unlocked(BILLING, account);
}

void assert_balances(int account, int moved)
{
    assert_int_equal(bank_balance(ORDERS, account), OPENING_BALANCE - moved);
    assert_int_equal(bank_balance(BILLING, account), OPENING_BALANCE + moved);
}
