#include "tests/faults/faults.h"

#include "tests/support/child.h"
#include "tests/support/intercept.h"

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

void assert_heals_to(int account, int amount)
{
    assert_eventually(is_unlocked(ORDERS, account) && is_unlocked(BILLING, account) && prepared_count() == 0,
                      HEALING_MS);
    assert_moved(account, amount);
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
    pid_t pid = child_fork();
    if (pid == 0) {
        body(bank);
        _exit(0);
    }
    return child_wait(pid);
}

troth_result try_transfer(struct bank *bank)
{
    troth_result result = troth_open(NULL, &bank->tm, &bank->err);
    if (result == TROTH_OK)
        result = troth_session_open(bank->tm, &bank->session, &bank->err);
    if (result == TROTH_OK)
        result = troth_begin(bank->session, NULL, &bank->err);
    if (result != TROTH_OK)
        return result;
    (void)session_transfer(bank->session, 1, 10);
    return troth_commit(bank->session, &bank->err);
}

void assert_true_result(struct bank *bank, troth_result result, int *moved)
{
    troth_outcome outcome = result == TROTH_OK ? TROTH_OUTCOME_COMMITTED : TROTH_OUTCOME_ROLLED_BACK;
    if (result == TROTH_MIXED || result == TROTH_ECONFIG || result == TROTH_EUSAGE)
        fail_msg("a shortage gave %d: %s", result, bank->err.message);
    if (bank->tm == NULL)
        return; /* No statement ran. */
    if (result == TROTH_IN_DOUBT) {
        assert_eventually(troth_lookup(bank->tm, troth_id(bank->session), &outcome, NULL) == TROTH_OK &&
                              outcome != TROTH_OUTCOME_PENDING,
                          HEALING_MS);
        assert_true(outcome == TROTH_OUTCOME_COMMITTED || outcome == TROTH_OUTCOME_ROLLED_BACK);
    }
    *moved += outcome == TROTH_OUTCOME_COMMITTED ? 10 : 0;
    assert_eventually(prepared_count() == 0, HEALING_MS);
    assert_int_equal(bank_balance(ORDERS, 1), OPENING_BALANCE - *moved);
    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + *moved);
    bank_close(bank);
}
