/* TLS, on a sandbox of its own whose certificate is for the name "localhost" alone. */
#include "tests/faults/relay.h"
#include "tests/integration/opening.h"

#include <stdlib.h>

/* From 3.4 on, libmariadb does not check the name of a host that it recognises as this one. */
#define DISGUISED_LOOPBACK "127.1"

static const struct {
    const char *verify; /* Followed by the authority's file. */
    const char *require;
    const char *disable;
} queries[] = {
    [ORDERS] = {"sslmode=verify-full&sslrootcert=", "sslmode=require", "sslmode=disable"},
    [BILLING] = {"ssl-mode=verify_identity&ssl-ca=", "ssl-mode=required", "ssl-mode=disabled"},
};

static int start_tls_sandbox(void **state)
{
    home_set_up(state);
    sandbox_use_another();
    sandbox_run("up --tls");
    return 0;
}

static int stop_tls_sandbox(void **state)
{
    home_tear_down(state);
    sandbox_run("down");
    return 0;
}

static bool is_encrypted(struct bank *bank, enum server server)
{
    return server == ORDERS ? PQsslInUse(troth_pq(bank->session, "orders")) != 0
                            : mysql_get_ssl_cipher(troth_mysql(bank->session, "billing")) != NULL;
}

static const char *authority(void)
{
    return text("%s/tls/ca.pem", sandbox_directory());
}

/* It has the right name, but the wrong key. */
static const char *wrong_authority(void)
{
    struct shell shell;
    assert_int_equal(shell_run(&shell, "cd \"$HOME\" && openssl req -x509 -newkey rsa:2048 -nodes -subj "
                                       "/CN=sandbox-ca -keyout wrong.key -out wrong.pem"),
                     0);
    return home_path("wrong.pem");
}

static const char *verifying_url(enum server server, const char *host, const char *authority_file)
{
    return url_with(server, host, text("%s%s", queries[server].verify, authority_file));
}

static void test_the_right_authority_and_name_pass(void **state)
{
    EACH_SERVER (server) {
        assert_connects(*state, server, verifying_url(server, "localhost", authority()));
        assert_true(is_encrypted(*state, server));
    }
}

static void test_the_wrong_authority_is_refused(void **state)
{
    EACH_SERVER (server)
        assert_open_fails(*state, server, verifying_url(server, "localhost", wrong_authority()),
                          TROTH_ERESOURCE, "SSL");
}

static void test_the_wrong_host_name_is_refused(void **state)
{
    assert_open_fails(*state, ORDERS, verifying_url(ORDERS, "127.0.0.1", authority()), TROTH_ERESOURCE,
                      "host name");
    assert_open_fails(*state, BILLING, verifying_url(BILLING, DISGUISED_LOOPBACK, authority()),
                      TROTH_ERESOURCE, "SSL");
}

static void test_naming_an_authority_to_mysql_turns_verification_on(void **state)
{
    assert_open_fails(*state, BILLING, url_with(BILLING, "localhost", text("ssl-ca=%s", wrong_authority())),
                      TROTH_ERESOURCE, "SSL");
}

static void test_verifying_with_no_authority_is_refused(void **state)
{
    assert_open_fails(*state, ORDERS, url_with(ORDERS, "localhost", "sslmode=verify-full"), TROTH_ERESOURCE,
                      "certificate");
    assert_open_fails(*state, BILLING, url_with(BILLING, "localhost", "ssl-mode=verify_identity"),
                      TROTH_ECONFIG, "ssl-ca=FILE");
}

static void test_tls_can_be_required_or_disabled(void **state)
{
    EACH_SERVER (server) {
        assert_connects(*state, server, url_with(server, "127.0.0.1", queries[server].require));
        assert_true(is_encrypted(*state, server));
        assert_connects(*state, server, url_with(server, "127.0.0.1", queries[server].disable));
        assert_false(is_encrypted(*state, server));
    }
}

static void test_a_server_that_dies_in_the_handshake_counts_as_down(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        relay_start(server);
        relay_set_at(server, "\x16\x03", RELAY_CUT); /* The start of the client's first message in TLS. */
        const char *url = relay_url(server);
        url = text("%.*s?%s", (int)strcspn(url, "?"), url, queries[server].require);
        bank_configure(bank, "", resource_section("cut", url));

        bank_open(bank);

        assert_int_equal(relay_mode(server), RELAY_CUT);
        bank_close(bank);
        relay_stop(server);
    }
}

/* MySQL takes a shortcut for users who have logged in before, which would hide a broken first login. */
static const char *new_user_url(enum server server)
{
#ifdef LIBMARIADB
    /* Debian's build of this library cannot make a first login to MySQL without TLS, even in its own shell.
     */
    if (server == BILLING && !billing_is_mariadb())
        return server_url(server);
#endif
    server_run(server, server == ORDERS ? "CREATE USER newcomer PASSWORD '" SECRET "'"
                                        : "CREATE USER newcomer IDENTIFIED BY '" SECRET "'");
    server_run(server,
               server == ORDERS ? "GRANT ALL ON accounts TO newcomer" : "GRANT ALL ON *.* TO newcomer");
    return url_of(server, "newcomer:" SECRET, "127.0.0.1", server_name(server));
}

static void test_required_tls_is_refused_by_a_server_without_it(void **state)
{
    EACH_SERVER (server) {
        server_kill(server);
        sandbox_run("start %s --no-tls", server_name(server));

        assert_open_fails(*state, server, url_with(server, "127.0.0.1", queries[server].require),
                          TROTH_ERESOURCE, "require");

        assert_connects(*state, server, new_user_url(server));
        server_kill(server); /* The next test's fixture starts it again, with TLS. */
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_the_right_authority_and_name_pass),
        bank_test(test_the_wrong_authority_is_refused),
        bank_test(test_the_wrong_host_name_is_refused),
        bank_test(test_naming_an_authority_to_mysql_turns_verification_on),
        bank_test(test_verifying_with_no_authority_is_refused),
        bank_test(test_tls_can_be_required_or_disabled),
        bank_test(test_a_server_that_dies_in_the_handshake_counts_as_down),
        bank_test(test_required_tls_is_refused_by_a_server_without_it),
    };
    return cmocka_run_group_tests(tests, start_tls_sandbox, stop_tls_sandbox);
}
