/* Where libpq, left to itself, would print, hang on, or blame the wrong thing. */
#include "tests/facts/facts.h"
#include "tests/support/loopback.h"

#include <unistd.h>

static pid_t pooler;

static void test_a_warning_at_login_is_not_printed(void **state)
{
    struct bank *bank = *state;
    configure_urls(bank, create_clerk(ORDERS), server_url(BILLING));
    server_run(ORDERS, "ALTER USER clerk SET role = 'troth'"); /* Which it may not, so each login warns. */

    assert_int_equal(bank_troth(bank, "recover"), 0);

    assert_null(strstr(bank->shell.output, "WARNING"));
}

static void test_a_host_that_is_silent_gives_way_to_the_next(void **state)
{
    int port = 0;
    int silent = loopback_listen(&port);

    assert_connects(*state, ORDERS,
                    url_with(ORDERS, text("127.0.0.1:%d,127.0.0.1", port), "connect_timeout=2"));

    close(silent);
}

static void test_a_value_that_libpq_rejects_fails_the_open(void **state)
{
    assert_open_fails(*state, ORDERS, url_with(ORDERS, "127.0.0.1", "sslmode=verify_full"), TROTH_ERESOURCE,
                      "verify_full");
}

/* It could hand a session, with the statements that are prepared in it, from one client to another. */
static void test_a_pooler_is_refused(void **state)
{
    struct bank *bank = *state;
    int port = 0;
    close(loopback_bind(&port));
    write_file(text("%s/pgbouncer.ini", bank->directory),
               text("[databases]\norders = host=127.0.0.1 port=%d user=troth password=%s\n"
                    "[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\n"
                    "auth_type = any\npool_mode = transaction\n",
                    server_port(ORDERS), sandbox_password(), port));
    pooler = child_start("exec /usr/sbin/pgbouncer -q %s '%s/pgbouncer.ini'",
                         getuid() == 0 ? "-u nobody" : "", bank->directory);
    const char *url = server_url_at(ORDERS, port, "orders");
    assert_eventually(PQping(url) == PQPING_OK, PATIENCE_MS);

    assert_open_fails(bank, ORDERS, url, TROTH_ERESOURCE, "pooler");
}

/* Having changed its user, it would outlive this program. */
static int stop_pooler(void **state)
{
    if (pooler != 0)
        child_kill(pooler);
    return facts_tear_down(state);
}

int run_libpq(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_warning_at_login_is_not_printed),
        fact_test(test_a_host_that_is_silent_gives_way_to_the_next),
        fact_test(test_a_value_that_libpq_rejects_fails_the_open),
        cmocka_unit_test_setup_teardown(test_a_pooler_is_refused, bank_set_up, stop_pooler),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
