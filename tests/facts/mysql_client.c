/* Where libmariadb or libmysqlclient, left to itself, would leak, hang, or overrule the URL. */
#include "tests/facts/facts.h"
#include "tests/facts/impostor.h"

static const char *impostor_url(const char *plugin, const char *query)
{
    return text("mysql://clerk:" SECRET "@127.0.0.1:%d/billing?%s", impostor_start(plugin), query);
}

static const char *url_with_options(struct bank *bank, const char *host, const char *options)
{
    write_file(text("%s/my.cnf", bank->directory), text("[client]\n%s\n", options));
    return url_with(BILLING, host, text("option-file=%s/my.cnf", bank->directory));
}

static void test_a_server_that_is_not_verified_cannot_ask_for_the_password_itself(void **state)
{
    struct bank *bank = *state;
    static const char *const cases[][2] = {
        {"mysql_clear_password", ""}, {"mysql_clear_password", "ssl-mode=required"}, {"dialog", ""}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        troth_result result = open_url(bank, BILLING, impostor_url(cases[i][0], cases[i][1]));

        assert_false(impostor_heard(SECRET));
        assert_result(result, TROTH_ERESOURCE, &bank->err);
        assert_true(impostor_heard("clerk") || cases[i][1][0] != '\0');
        impostor_stop();
    }
}

#ifdef LIBMARIADB /* libmysqlclient bounds the wait for the greeting, and none after it. */
static void test_a_server_that_falls_silent_during_the_login_is_given_up(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "server_timeout = 1s",
                   text("[resource billing]\nurl = %s\n", impostor_url(NULL, "")));

    int status = shell_run(&bank->shell, "timeout 20 '%s/troth' recover", BUILD_DIRECTORY);

    assert_true(impostor_heard("clerk"));
    assert_in_range(status, 1, 123); /* 124 is timeout's own. */
    assert_contains(bank->shell.output, "cannot connect");
}
#endif

static bool loads_a_local_file(struct bank *bank, const char *options)
{
    write_file(text("%s/rows", bank->directory), "500\t1\n");
    assert_connects(bank, BILLING, url_with_options(bank, "127.0.0.1", options));
    return session_run(bank->session, BILLING,
                       text("LOAD DATA LOCAL INFILE '%s/rows' INTO TABLE accounts", bank->directory));
}

static void test_the_server_can_read_no_local_file_unless_an_option_file_allows_it(void **state)
{
    set_for_test(BILLING, "local_infile", "ON");

    assert_false(loads_a_local_file(*state, ""));
    assert_true(loads_a_local_file(*state, "local-infile = 1"));
}

static void test_an_option_file_cannot_change_the_character_set(void **state)
{
    struct bank *bank = *state;
    undo_later(BILLING, "DROP TABLE IF EXISTS notes");
    server_run(BILLING, "CREATE TABLE notes (note text) CHARACTER SET utf8mb4");
    assert_connects(bank, BILLING, url_with_options(bank, "127.0.0.1", "default-character-set = latin1"));

    assert_true(session_run(bank->session, BILLING, "INSERT INTO notes VALUES ('\xe2\x82\xac')"));

    assert_int_equal(server_number(BILLING, "SELECT hex(note) = 'E282AC' FROM notes"), 1);
}

/* The socket could be another server's than the port's. */
static void test_an_option_file_cannot_turn_a_port_into_a_socket(void **state)
{
    struct bank *bank = *state;
    const char *options = text("protocol = socket\nsocket = %s/my/sock", sandbox_directory());

    assert_open_fails(bank, BILLING, url_with_options(bank, "localhost", options), TROTH_ERESOURCE,
                      "option file");
}

int run_mysql_client(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_server_that_is_not_verified_cannot_ask_for_the_password_itself),
#ifdef LIBMARIADB
        fact_test(test_a_server_that_falls_silent_during_the_login_is_given_up),
#endif
        fact_test(test_the_server_can_read_no_local_file_unless_an_option_file_allows_it),
        fact_test(test_an_option_file_cannot_change_the_character_set),
        fact_test(test_an_option_file_cannot_turn_a_port_into_a_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
