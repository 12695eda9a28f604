/* Where libpq, left to itself, would print, hang on, or blame the wrong thing. */
#include "tests/facts/facts.h"
#include "tests/support/loopback.h"

#include <unistd.h>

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

int run_libpq(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_warning_at_login_is_not_printed),
        fact_test(test_a_host_that_is_silent_gives_way_to_the_next),
        fact_test(test_a_value_that_libpq_rejects_fails_the_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
