#include "tests/faults/faults.h"

#include "tests/support/intercept.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <tx.h>
#include <unistd.h>

int faults_tear_down(void **state)
{
    intercept_set(NULL);
    EACH_SERVER (server)
        relay_set(server, RELAY_PASS);
    (void)tx_rollback();
    (void)tx_close();
    bank_close(*state);
    EACH_SERVER (server)
        relay_stop(server);
    return bank_tear_down(state);
}

enum server other_server(enum server server)
{
    return server == ORDERS ? BILLING : ORDERS;
}

const char *resource_section(const char *name, const char *url)
{
    return text("[resource %s]\nurl = %s\n", name, url);
}

void configure_through_relays(struct bank *bank, const char *troth_lines)
{
    EACH_SERVER (server)
        relay_start(server);
    bank_configure(bank, troth_lines,
                   text("%s%s", resource_section("orders", relay_url(ORDERS)),
                        resource_section("billing", relay_url(BILLING))));
}

void begin_transfer(struct bank *bank, int account, int64_t timeout_ms)
{
    bank_begin(bank, &(troth_options){.timeout_ms = timeout_ms});
    assert_true(session_transfer(bank->session, account, 10));
}

const char *credit_sql(int account)
{
    return text("UPDATE accounts SET balance = balance + 10 WHERE id = %d", account);
}

bool is_unlocked(enum server server, int account)
{
    return server_try(server, text("SELECT 1 FROM accounts WHERE id = %d FOR UPDATE NOWAIT", account));
}

int prepared_count(void)
{
    return server_prepared_count(ORDERS) + server_prepared_count(BILLING);
}

void assert_heals_to(int account, int amount)
{
    assert_eventually(is_unlocked(ORDERS, account) && is_unlocked(BILLING, account) && prepared_count() == 0,
                      HEALING_MS);
    assert_moved(account, amount);
}

void assert_troth(struct bank *bank, const char *arguments, int status, const char *words)
{
    if (bank_troth(bank, arguments) != status)
        fail_msg("troth %s gave %d, not %d: %s", arguments, bank->shell.status, status, bank->shell.output);
    assert_contains(bank->shell.output, words);
    assert_null(strstr(bank->shell.output, sandbox_password()));
}

static _Thread_local void (*due_action)(enum server);
static _Thread_local enum server due_server;

static int act_after_sync(const struct call *call)
{
    void (*action)(enum server) = due_action;
    if (action != NULL && call->kind == CALL_FDATASYNC && call->moment == AFTER_CALL) {
        due_action = NULL;
        action(due_server);
    }
    return 0;
}

void once_decided(void (*action)(enum server), enum server server)
{
    due_action = action;
    due_server = server;
    intercept_set(act_after_sync);
}

int run_in_child(struct bank *bank, void (*body)(struct bank *))
{
    int status;
    fflush(NULL);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1); /* Or it would go on to run the remaining tests. */
        body(bank);
        _exit(0);
    }
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}
