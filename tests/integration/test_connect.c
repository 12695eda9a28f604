/* The ways to name a server and to give a password. */
#include "tests/integration/opening.h"
#include "tests/support/loopback.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const denied[] = {
    [ORDERS] = "password authentication failed", [BILLING] = "Access denied"};

static bool is_on_unix_socket(struct bank *bank, enum server server)
{
    if (server == ORDERS)
        return *PQhostaddr(troth_pq(bank->session, "orders")) == '\0';
    return strstr(mysql_get_host_info(troth_mysql(bank->session, "billing")), "UNIX socket") != NULL;
}

static const char *url_as(enum server server, const char *credentials)
{
    return url_of(server, credentials, "127.0.0.1", server_name(server));
}

static void create_clerk(enum server server, const char *password)
{
    server_run(server, "DROP USER IF EXISTS clerk");
    server_run(server, text("CREATE USER clerk %s '%s'",
                            server == ORDERS ? "SUPERUSER PASSWORD" : "IDENTIFIED BY", password));
    if (server == BILLING)
        server_run(server, "GRANT ALL ON *.* TO clerk");
}

static void write_private_file(const char *path, const char *contents)
{
    write_file(path, contents);
    assert_int_equal(chmod(path, S_IRUSR | S_IWUSR), 0);
}

static void test_a_host_with_a_port_means_tcp_even_for_localhost(void **state)
{
    const char *const hosts[] = {"127.0.0.1", "localhost"};
    EACH_SERVER (server) {
        for (size_t i = 0; i < sizeof hosts / sizeof *hosts; i++) {
            assert_connects(*state, server, url_with(server, hosts[i], ""));
            assert_false(is_on_unix_socket(*state, server));
        }
    }
}

static void test_a_url_can_name_a_unix_socket(void **state)
{
    assert_connects(*state, ORDERS, url_with(ORDERS, "", text("host=%s/pg", sandbox_directory())));
    assert_true(is_on_unix_socket(*state, ORDERS));
    assert_connects(
        *state, BILLING,
        text("mariadb://troth:%s@/billing?socket=%s/my/sock", sandbox_password(), sandbox_directory()));
    assert_true(is_on_unix_socket(*state, BILLING));
}

static void test_the_password_can_come_from_pgpass(void **state)
{
    assert_open_fails(*state, ORDERS, url_as(ORDERS, "troth"), TROTH_ERESOURCE, "password");
    write_private_file(home_path(".pgpass"), text("127.0.0.1:*:orders:troth:%s\n", sandbox_password()));

    assert_connects(*state, ORDERS, url_as(ORDERS, "troth"));

    assert_int_equal(unlink(home_path(".pgpass")), 0);
}

static void test_credentials_can_come_from_my_cnf_and_the_url_overrides_them(void **state)
{
    assert_open_fails(*state, BILLING, url_as(BILLING, "troth"), TROTH_ERESOURCE, denied[BILLING]);
    write_private_file(home_path(".my.cnf"),
                       text("[client]\nuser = troth\npassword = %s\n", sandbox_password()));

    assert_connects(*state, BILLING, url_as(BILLING, ""));
    assert_open_fails(*state, BILLING, url_as(BILLING, "troth:" SECRET), TROTH_ERESOURCE, denied[BILLING]);

    assert_int_equal(unlink(home_path(".my.cnf")), 0);
}

static void test_a_url_can_name_an_option_file(void **state)
{
    const char *query = "billing?option-file=${HOME}/billing.cnf";
    assert_open_fails(*state, BILLING, url_of(BILLING, "", "127.0.0.1", query), TROTH_ERESOURCE,
                      "billing.cnf");
    write_private_file(home_path("billing.cnf"),
                       text("[troth]\nuser = troth\npassword = %s\n", sandbox_password()));

    assert_connects(*state, BILLING, url_of(BILLING, "", "127.0.0.1", query));
}

static void test_punctuation_in_a_password_works_bare_escaped_and_from_a_variable(void **state)
{
    const char *const spellings[] = {"clerk:a@b/c#d%z;e:f?" SECRET,
                                     "clerk:a%40b%2Fc%23d%25z%3Be%3Af%3F" SECRET, "clerk:${CLERK_PASSWORD}"};
    const char *password = strchr(spellings[0], ':') + 1;
    setenv("CLERK_PASSWORD", password, 1);
    EACH_SERVER (server) {
        create_clerk(server, password);
        for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
            assert_connects(*state, server, url_as(server, spellings[i]));
    }
}

static void test_a_password_from_a_variable_is_never_decoded(void **state)
{
    const char *password = "%41 ;+?a=b&c@" SECRET;
    setenv("CLERK_PASSWORD", password, 1);
    EACH_SERVER (server) {
        create_clerk(server, password);
        assert_connects(*state, server, url_as(server, "clerk:${CLERK_PASSWORD}"));
        assert_connects(
            *state, server,
            url_of(server, "clerk", "127.0.0.1", text("%s?password=${CLERK_PASSWORD}", server_name(server))));
    }
}

static void test_a_wrong_password_fails_the_open_and_is_not_shown(void **state)
{
    const char *const wrong[] = {"troth:" SECRET,   "troth:a@" SECRET, "troth:a/" SECRET,
                                 "troth:a#" SECRET, "troth:%" SECRET,  "troth:a:" SECRET};
    EACH_SERVER (server) {
        for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
            assert_open_fails(*state, server, url_as(server, wrong[i]), TROTH_ERESOURCE, denied[server]);
    }
}

static void test_a_malformed_url_is_refused_without_being_quoted(void **state)
{
    EACH_SERVER (server) {
        assert_open_fails(*state, server, url_with(server, "127.0.0.1", "pasword=" SECRET), TROTH_ECONFIG,
                          "parameter");
        assert_open_fails(*state, server, url_with(server, "[::1", ""), TROTH_ECONFIG, "not valid");
        assert_open_fails(*state, server, url_of(server, "", "127.0.0.1:" SECRET, ""), TROTH_ECONFIG,
                          "not valid");
        assert_open_fails(*state, server, url_as(server, "troth:" SECRET "/?a=" SECRET), TROTH_ECONFIG,
                          "URL");
    }
}

static void test_the_bad_part_of_a_url_is_named_with_the_next_step(void **state)
{
    static const struct {
        enum server server;
        const char *query;
        const char *words;
    } cases[] = {
        {ORDERS, "sslmode=disable&useSSL=false", "\"useSSL\" cannot be used; write sslmode="},
        {ORDERS, "password=" SECRET "&currentSchema=a", "\"currentSchema\" cannot be used; write options="},
        {ORDERS, "sslmod=require", "\"sslmod\" cannot be used; remove it"},
        {ORDERS, "password=a&" SECRET "=b", "a piece of the password"},
        {BILLING, "useSSL=false", "\"useSSL\" cannot be used; write ssl-mode="},
        {BILLING, "currentSchema=a", "\"currentSchema\" cannot be used; put the database"},
        {BILLING, "Sockett=/a", "\"Sockett\" cannot be used; give only socket"},
        {BILLING, "word=" SECRET "@127.0.0.1", "a piece of the password"},
        {BILLING, "user=troth pwd=" SECRET, "user is not valid; put `&` between"},
        {BILLING, "socket=/100%", "socket is not valid"},
        {BILLING, "password=" SECRET "#", "password is not valid"},
        {BILLING, SECRET, "a piece of the password"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_open_fails(*state, cases[i].server, url_with(cases[i].server, "127.0.0.1", cases[i].query),
                          TROTH_ECONFIG, cases[i].words);
    assert_open_fails(*state, BILLING, url_with(BILLING, "127.0.0.1,localhost", ""), TROTH_ECONFIG,
                      "more than one host");
    assert_open_fails(*state, BILLING, url_with(BILLING, "127.0.0.1:1,localhost", ""), TROTH_ECONFIG,
                      "more than one host");
    assert_connects(*state, ORDERS, url_with(ORDERS, "127.0.0.1", "options=-csearch_path%3Dpublic"));
}

static void test_a_read_only_resource_falls_back_to_its_next_host(void **state)
{
    struct bank *bank = *state;
    int dead_port;
    int fd = loopback_bind(&dead_port);
    EACH_SERVER (server) {
        const char *url = url_with(server, text("127.0.0.1:%d,127.0.0.1", dead_port), "");
        assert_ok(open_url(bank, server, text("%s\nread_only = true", url)));
        bank_begin(bank, NULL);
        assert_true(session_run(bank->session, server, "SELECT * FROM accounts"));
        assert_commit(bank, TROTH_OK);
    }
    close(fd);
}

static void test_a_missing_database_fails_the_open(void **state)
{
    EACH_SERVER (server)
        assert_open_fails(*state, server, server_url_at(server, server_port(server), "absent"),
                          TROTH_ERESOURCE, "absent");
}

static void test_a_server_that_is_down_does_not_fail_the_open(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        server_kill(server);

        assert_result(open_url(bank, server, server_url(server)), TROTH_OK, &bank->err);

        assert_result(troth_begin(bank->session, NULL, &bank->err), TROTH_OK, &bank->err);
        assert_false(session_run(bank->session, server, "SELECT 1"));
        assert_result(troth_commit(bank->session, &bank->err), TROTH_ROLLED_BACK, &bank->err);
        assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
        assert_no_password(bank->err.message);
        server_start(server);
        assert_eventually(session_run(bank->session, server, "SELECT 1"), 20000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_host_with_a_port_means_tcp_even_for_localhost),
        bank_test(test_a_url_can_name_a_unix_socket),
        bank_test(test_the_password_can_come_from_pgpass),
        bank_test(test_credentials_can_come_from_my_cnf_and_the_url_overrides_them),
        bank_test(test_a_url_can_name_an_option_file),
        bank_test(test_punctuation_in_a_password_works_bare_escaped_and_from_a_variable),
        bank_test(test_a_password_from_a_variable_is_never_decoded),
        bank_test(test_a_wrong_password_fails_the_open_and_is_not_shown),
        bank_test(test_a_malformed_url_is_refused_without_being_quoted),
        bank_test(test_the_bad_part_of_a_url_is_named_with_the_next_step),
        bank_test(test_a_read_only_resource_falls_back_to_its_next_host),
        bank_test(test_a_missing_database_fails_the_open),
        bank_test(test_a_server_that_is_down_does_not_fail_the_open),
    };
    return cmocka_run_group_tests(tests, home_set_up, home_tear_down);
}
