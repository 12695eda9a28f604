/* The example service keeps its books behind PgBouncer, with few rights, through a new password and a kill.
 */
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/loopback.h"

#include <stdlib.h>
#include <unistd.h>

enum { BURST = 60, PATIENCE_MS = 20000 };

static int port;
static pid_t service;

static void set_password(struct bank *bank, const char *password)
{
    server_run(ORDERS, text("ALTER ROLE wallet PASSWORD '%s'", password));
    server_run(BILLING, text("ALTER USER wallet IDENTIFIED BY '%s'", password));
    bank_run(bank, text("echo %s >password.new && mv password.new password", password));
}

static void create_role(struct bank *bank)
{
    server_run(ORDERS,
               "DROP TABLE IF EXISTS transfers; DROP ROLE IF EXISTS wallet; CREATE ROLE wallet LOGIN;"
               "CREATE TABLE transfers (key text PRIMARY KEY, source bigint, target bigint, amount bigint);"
               "GRANT SELECT, UPDATE ON accounts TO wallet; GRANT SELECT, INSERT ON transfers TO wallet");
    server_run(BILLING, "DROP USER IF EXISTS wallet");
    server_run(BILLING, "CREATE USER wallet");
    server_run(BILLING, "GRANT SELECT, UPDATE ON billing.accounts TO wallet");
    if (!billing_is_mariadb())
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO wallet");
    set_password(bank, "the-first-one");
}

static int set_up(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    create_role(bank);
    sandbox_run("pooler up transaction");
    const char *orders = text("postgresql://wallet@127.0.0.1:%s/orders?password_file=%s/password",
                              sandbox_run("pooler port"), bank->directory);
    const char *billing = text("mysql://wallet@127.0.0.1:%d/billing?password_file=%s/password",
                               server_port(BILLING), bank->directory);
    bank_configure(bank, "pool_size = 8\n",
                   text("%s%s", resource_section("orders", orders), resource_section("billing", billing)));
    close(loopback_bind(&port));
    return 0;
}

static int tear_down(void **state)
{
    if (service != 0)
        child_kill(service);
    sandbox_run("pooler down");
    server_reset(ORDERS);
    server_run(ORDERS, "DROP TABLE transfers; DROP OWNED BY wallet; DROP ROLE wallet");
    server_run(BILLING, "DROP USER wallet");
    return bank_tear_down(state);
}

static int post(struct bank *bank, const char *key, int account, int amount)
{
    bank_try(
        bank,
        text("curl -s --noproxy '*' -m 10 -o /dev/null -w '%%{http_code}' -X POST -H \"Idempotency-Key: %s\" "
             "'http://127.0.0.1:%d/transfers?from=%d&to=%d&amount=%d'",
             key, port, account, account, amount));
    return (int)strtol(bank->shell.output, NULL, 10);
}

static void start_service(struct bank *bank, const char *preload)
{
    service = child_start("ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 LD_PRELOAD='%s' exec "
                          "'%s/examples/wallet_service' %d",
                          preload, BUILD_DIRECTORY, port);
    assert_eventually(post(bank, "no-amount", 1, 0) == 400, PATIENCE_MS);
}

/* Many clients at once each move 1, and repeat their requests for as long as the service asks them to. */
static void post_burst(struct bank *bank, const char *name, int account)
{
    bank_run(
        bank,
        text(
            "for i in $(seq %d); do printf '%%s\\n' next fail retry=8 retry-delay=1 'noproxy=*' request=POST "
            "'header=\"Idempotency-Key: %s-'$i'\"' "
            "'url=\"http://127.0.0.1:%d/transfers?from=%d&to=%d&amount=1\"'; "
            "done | tail -n +2 | curl --no-progress-meter --parallel --parallel-immediate -K -",
            BURST, name, port, account, account));
}

static void check_answers(struct bank *bank)
{
    assert_int_equal(post(bank, "it's", 1, 10), 201);
    assert_int_equal(post(bank, "it's", 1, 10), 200);
    assert_int_equal(post(bank, "it's", 1, 11), 422);
    assert_int_equal(post(bank, "too-much", 1, OPENING_BALANCE), 409);
    assert_int_equal(post(bank, "nobody", ACCOUNT_COUNT + 1, 10), 409);
    assert_moved(1, 10);
}

static void check_deadline(struct bank *bank)
{
    MYSQL *holder = server_connect_billing();
    assert_true(my_run(holder, "BEGIN") && my_run(holder, "UPDATE accounts SET balance = 0 WHERE id = 4"));
    assert_int_equal(post(bank, "blocked", 4, 10), 503);
    mysql_close(holder);
    assert_eventually(post(bank, "blocked", 4, 10) == 201, PATIENCE_MS);
    assert_moved(4, 10);
}

static void check_rotation(struct bank *bank)
{
    post_burst(bank, "before", 2);
    set_password(bank, "the-second-one");
    sandbox_run("pooler kill");
    sandbox_run("pooler start");
    server_reset(BILLING); /* Every connection that had the old password is now gone. */

    post_burst(bank, "after", 2);
    post_burst(bank, "before", 2);
    assert_eventually(prepared_count() == 0, PATIENCE_MS);
    assert_moved(2, 2 * BURST);
}

/* It dies once the decision is durable, so the client has no answer although the money will move. */
static void check_kill(struct bank *bank)
{
    child_dismiss(&service, SIGTERM);
    start_service(bank, BUILD_DIRECTORY "/examples/.libs/kill_at_commit.so");
    assert_int_equal(post(bank, "unanswered", 3, 10), 0);
    child_await_signal(service, SIGKILL);
    service = 0;
    assert_int_equal(prepared_count(), 2);

    start_service(bank, "");

    assert_eventually(post(bank, "unanswered", 3, 10) == 200, PATIENCE_MS);
    assert_eventually(prepared_count() == 0, PATIENCE_MS);
    assert_moved(3, 10);
}

static void test_each_request_moves_its_money_once(void **state)
{
    struct bank *bank = *state;
    start_service(bank, "");

    check_answers(bank);
    check_deadline(bank);
    check_rotation(bank);
    check_kill(bank);

    child_dismiss(&service, SIGTERM);
    assert_int_equal(server_number(ORDERS, "SELECT sum(amount) FROM transfers"), 30 + 2 * BURST);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_each_request_moves_its_money_once, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
