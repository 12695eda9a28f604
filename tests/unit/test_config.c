/* The configuration, from a file as people write it and from code. */
#include "tests/support/testing.h"
#include "tm/config/config.h"
#include "xa/base/buffer.h"

#include <stdlib.h>
#include <unistd.h>

#define HEAD "[troth]\nname = shop\ndecisions = /d\n"
#define ORDERS "[resource orders]\n"
#define URL "url = mysql://u:hunter2@h/d\n"

struct fixture {
    char directory[SCRATCH_PATH_SIZE];
    troth_config *config;
    troth_error err;
};

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    scratch_create(f->directory);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    troth_config_free(f->config);
    scratch_remove(f->directory);
    free(f);
    return 0;
}

#define config_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static troth_result try_load(struct fixture *f, const char *contents)
{
    const char *path = text("%s/troth.ini", f->directory);
    write_file(path, contents);
    troth_config_free(f->config);
    return troth_config_load(path, &f->config, &f->err);
}

static const troth_config *load(struct fixture *f, const char *contents)
{
    assert_result(try_load(f, contents), TROTH_OK, &f->err);
    return f->config;
}

static void test_every_key_is_read(void **state)
{
    const troth_config *config =
        load(*state, HEAD "timeout = 5m\nserver_timeout = 250ms\n" ORDERS URL
                          "[resource Rates.v2]\nurl = postgres:///r\nread_only = yes\n");

    assert_string_equal(config->name, "shop");
    assert_string_equal(config->decisions, "/d");
    assert_int_equal(config->timeout_ms, 300000);
    assert_int_equal(config->server_timeout_ms, 250);
    assert_int_equal(config->resource_count, 2);
    assert_false(config_resource(config, "orders")->read_only);
    assert_true(config_resource(config, "Rates.v2")->read_only);
    assert_string_equal(config_resource(config, "Rates.v2")->url, "postgres:///r");
}

static void test_times_are_read_in_their_units(void **state)
{
    static const struct {
        const char *value;
        int64_t ms;
    } cases[] = {{"7", 7000},      {"7 S", 7000},   {"7ms", 7},
                 {"2min", 120000}, {"1h", 3600000}, {"None", TROTH_NO_TIMEOUT}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(load(*state, text(HEAD "timeout = %s\n" ORDERS URL, cases[i].value))->timeout_ms,
                         cases[i].ms);
}

static void test_editors_and_habits_do_not_change_the_meaning(void **state)
{
    static const char *const files[] = {
        "\xef\xbb\xbf[troth]\r\nname = shop\r\ndecisions = /d\r\n\r\n[resource orders]\r\nurl = "
        "mysql:///d\r\n",
        "  [troth]\n\tname = shop\n    decisions = /d  \n [ resource  orders ]\n  url\t=\tmysql:///d",
        "[Troth]\nNAME=shop\nDecisions: /d\n[RESOURCE orders]\nURL=mysql:///d\n",
        "[troth]\nname = \"shop\"\ndecisions = '/d' ; it's here\n" ORDERS "url = \"mysql:///d\" # \"x\"\n",
        "# a = b\n[resource orders] ; c\nurl = mysql:///d ; d\n; e\n[troth]\nname = shop # f\ndecisions = "
        "/d\n",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const troth_config *config = load(*state, files[i]);
        assert_string_equal(config->name, "shop");
        assert_string_equal(config->decisions, "/d");
        assert_string_equal(config_resource(config, "orders")->url, "mysql:///d");
    }
}

static void test_urls_keep_their_passwords_and_expand_variables(void **state)
{
    static const char *const cases[][2] = {
        {"mysql://u:a;b#c$d=e@h/d", "mysql://u:a;b#c$d=e@h/d"},
        {"\"mysql://u:a ;b #c@h/d\"", "mysql://u:a ;b #c@h/d"},
        {"mysql://u:$${SECRET}@h/d", "mysql://u:${SECRET}@h/d"},
        {"mysql://u:${SECRET}@${ADDRESS}/d", "mysql://u:p%40%2F%2541%20%3B%24%7BX%7D@h:1/d"},
        {"postgres:///d?password=${SECRET}", "postgres:///d?password=p%40%2F%2541%20%3B%24%7BX%7D"},
        {"${WHOLE_URL}", "mysql://u:p%40@h/d"},
    };
    setenv("SECRET", "p@/%41 ;${X}", 1);
    setenv("ADDRESS", "h:1", 1);
    setenv("WHOLE_URL", "mysql://u:p%40@h/d", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(load(*state, text(HEAD ORDERS "url = %s\n", cases[i][0]))->resources[0].url,
                            cases[i][1]);
}

static void test_a_password_from_a_variable_is_literal_for_the_store_and_the_broker_too(void **state)
{
    setenv("SECRET", "1?a=%41", 1);
    const troth_config *config = load(*state, "[troth]\nname = shop\ndecisions = etcd://u:${SECRET}@h\n"
                                              "broker = amqp://u:${SECRET}@h\n" ORDERS URL);
    assert_string_equal(config->decisions, "etcd://u:1%3Fa%3D%2541@h");
    assert_string_equal(config->broker, "amqp://u:1%3Fa%3D%2541@h");
}

static void test_mistakes_name_the_line_and_never_the_password(void **state)
{
    static const char *const cases[][2] = {
        {HEAD "timeuot = 5\n", ":4: unknown key \"timeuot\""},
        {HEAD URL, ":4: unknown key \"url\" in [troth]"},
        {HEAD ORDERS "password = hunter2\n", ":5: unknown key \"password\""},
        {HEAD "[orders]\n", ":4: unknown section [orders]"},
        {HEAD "[mysql://u:hunter2@h/d]\n", ":4: unknown section"},
        {HEAD "[resource]\n", ":4: a resource's name"},
        {HEAD "[resource orders\n", ":4: a section's heading"},
        {HEAD "Name = other\n", ":4: name was already given on line 2"},
        {HEAD ORDERS URL URL, ":6: url was already given on line 5"},
        {HEAD ORDERS URL ORDERS, ":6: this section was already given on line 4"},
        {URL, ":1: this line is outside any section"},
        {HEAD ORDERS "hunter2\nbad = 1\n", ":5: expected `key = value`"},
        {HEAD ORDERS "mysql://u:hunter2@h/d\n", ":5: unknown key"},
        {HEAD ORDERS "url = mysql://u:\n  hunter2@h:1/d\n", ":6: unknown key"},
        {HEAD ORDERS "url = oracle://u:hunter2@h/d\n", ":5: url must start with"},
        {HEAD ORDERS "url = \"mysql://u:hunter2@h/d\n", ":5: the value's opening quote"},
        {HEAD ORDERS "url = mysql://u:hunter2@${NOT_SET}/d\n", ":5: ${NOT_SET} is not set"},
        {HEAD ORDERS "url = mysql://u:${hunter2@h/d\n", ":5: `${` must be followed"},
        {HEAD ORDERS "url = mysql://u:${}@h/d\n", ":5: `${` must be followed"},
        {HEAD ORDERS "url = 'mysql://u:hunter2@h/d' x\n", ":5: the value's opening quote"},
        {HEAD "[password=hunter2]\n", ":4: unknown section"},
        {HEAD "[reserves orders]\n", ":4: unknown section"},
        {HEAD "[resource a123456789b123456789c123456789d123456789e]\n", ":4: a resource's name"},
        {HEAD ORDERS URL "open = a\n", ": [resource orders]"},
        {HEAD "timeout = 1234567890123\n", ":4: timeout must be"},
        {"[troth]\ndecisions =\n", ":2: decisions must be"},
        {"[troth]\ndecisions = a/b://c\n", ":2: decisions must be"},
        {HEAD ORDERS "read_only = maybe\n", ":5: read_only must be"},
        {HEAD "timeout = 1.5s\n", ":4: timeout must be"},
        {HEAD "timeout = 99999999999h\n", ":4: timeout must be"},
        {HEAD "server_timeout = none\n", ":4: server_timeout must be"},
        {"[troth]\r\n\r\nname = my shop\r\n", ":3: name must be"},
        {"[troth]\ndecisions =\xc2\xa0/d\n", ":2: this has a non-breaking"},
        {"[troth]\ndecisions = d; beside this file\n", ":2: this may be a path or a comment"},
        {"[troth]\ndecisions = /d#on disk\n", ":2: this may be a path or a comment"},
        {"[troth]\ndecisions = ~/d\n", ":2: decisions must be"},
        {"[troth]\ndecisions = mysql://u:hunter2@h/d\n", ":2: decisions must be"},
        {"[troth]\ndecisions = resource orders\n", ":2: decisions must be"},
        {"[troth]\ndecisions = etcd:host\n", ":2: decisions must be"},
        {"[troth]\nname = shop\ndecisions = orders\n" ORDERS URL, ": `decisions = orders` is ambiguous"},
        {"[troth]\nname = shop\ndecisions = resource:order\n" ORDERS URL,
         ": decisions = resource:NAME must name"},
        {"", ": [troth] has no name"},
        {"[troth]\nname = shop\n", ": [troth] has no decisions"},
        {HEAD, ": there is no resource"},
        {HEAD ORDERS, ": [resource orders] has no url"},
        {HEAD ORDERS "direct_url = mysql://u:hunter2@h/d\n", ": [resource orders] has no url"},
        {HEAD ORDERS URL "direct_url = postgresql://u:hunter2@h/d\n", ": [resource orders] has a direct_url"},
        {HEAD ORDERS URL "direct_url = u:hunter2@h/d\n", ":6: "},
        {"[troth]\npool_size = 0\n", ":2: pool_size must be"},
        {"[troth]\npool_idle_timeout = soon\n", ":2: pool_idle_timeout must be"},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_result(try_load(f, cases[i][0]), TROTH_ECONFIG, &f->err);
        assert_null(f->config);
        assert_contains(f->err.message, text("%s/troth.ini%s", f->directory, cases[i][1]));
        assert_null(strstr(f->err.message, "hunter2"));
    }
}

static void test_what_is_no_configuration_is_named_as_such(void **state)
{
    static const char *const cases[][2] = {{"mkdir", "directory"},
                                           {"printf 'a\\0' >", "UTF-8"},
                                           {"yes '; a comment' | head -c 2000000 >", "MiB"}};
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct shell shell;
        const char *path = text("%s/%zu.ini", f->directory, i);
        assert_int_equal(shell_run(&shell, "%s '%s'", cases[i][0], path), 0);

        assert_result(troth_config_load(path, &f->config, &f->err), TROTH_ECONFIG, &f->err);

        assert_contains(f->err.message, cases[i][1]);
    }
}

static void test_relative_directory_is_taken_from_the_file(void **state)
{
    struct fixture *f = *state;
    char *directory = realpath(f->directory, NULL);
    load(f, "[troth]\nname = shop\ndecisions = var/d\n" ORDERS URL);
    assert_string_equal(f->config->decisions, text("%s/var/d", directory));
    load(f, "[troth]\nname = shop\ndecisions = 'a; b' ; c\n" ORDERS URL);
    assert_string_equal(f->config->decisions, text("%s/a; b", directory));
    free(directory);
}

static void test_long_lines_are_read_whole(void **state)
{
    struct buffer file = {0};
    buffer_printf(&file, "; %09000d\n" HEAD ORDERS "url = mysql:///%09000d\nread_only = on\n", 0, 7);

    const troth_config *config = load(*state, file.data);

    assert_int_equal(strlen(config->resources[0].url), strlen("mysql:///") + 9000);
    assert_true(config->resources[0].read_only);
    buffer_release(&file);
}

static void test_sixty_four_resources_are_the_most(void **state)
{
    struct fixture *f = *state;
    struct buffer file = {0};
    buffer_add_text(&file, HEAD);
    for (int i = 0; i < 64; i++)
        buffer_printf(&file, "[resource %040d]\n" URL, i);
    assert_int_equal(load(f, file.data)->resource_count, 64);

    buffer_add_text(&file, ORDERS URL);
    assert_result(try_load(f, file.data), TROTH_ECONFIG, &f->err);
    assert_contains(f->err.message, ":132: there are more than 64 resources");
    buffer_release(&file);
}

static void test_environment_names_the_file_when_the_program_does_not(void **state)
{
    struct fixture *f = *state;
    const char *path = text("%s/other.ini", f->directory);
    unsetenv("TROTH_CONFIG");
    assert_result(troth_config_load(NULL, &f->config, &f->err), TROTH_ECONFIG, &f->err);
    assert_contains(f->err.message, "TROTH_CONFIG");
    setenv("TROTH_CONFIG", path, 1);
    assert_result(troth_config_load(NULL, &f->config, &f->err), TROTH_ECONFIG, &f->err);
    assert_contains(f->err.message, path);
    write_file(path, HEAD ORDERS URL);
    assert_result(troth_config_load(NULL, &f->config, &f->err), TROTH_OK, &f->err);
}

static void test_values_set_in_code_are_literal_and_a_refused_one_changes_nothing(void **state)
{
    struct fixture *f = *state;
    const char *url = "mysql://u:${X} ;\"@h/d";
    assert_int_equal(troth_config_new(&f->config, NULL), TROTH_OK);

    assert_int_equal(troth_config_set(f->config, "troth", "decisions", "d", NULL), TROTH_OK);
    assert_int_equal(troth_config_set(f->config, "resource a", "url", url, NULL), TROTH_OK);
    assert_int_equal(troth_config_set(f->config, "resource a", "url", "h/d", NULL), TROTH_ECONFIG);
    assert_int_equal(troth_config_set(f->config, "resource b", "uri", url, NULL), TROTH_ECONFIG);
    assert_int_equal(troth_config_set(f->config, "troth", "name", NULL, NULL), TROTH_EUSAGE);

    char *here = getcwd(NULL, 0);
    assert_string_equal(f->config->decisions, text("%s/d", here));
    assert_int_equal(f->config->resource_count, 1);
    assert_string_equal(f->config->resources[0].url, url);
    free(here);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        config_test(test_every_key_is_read),
        config_test(test_times_are_read_in_their_units),
        config_test(test_editors_and_habits_do_not_change_the_meaning),
        config_test(test_urls_keep_their_passwords_and_expand_variables),
        config_test(test_a_password_from_a_variable_is_literal_for_the_store_and_the_broker_too),
        config_test(test_mistakes_name_the_line_and_never_the_password),
        config_test(test_what_is_no_configuration_is_named_as_such),
        config_test(test_relative_directory_is_taken_from_the_file),
        config_test(test_long_lines_are_read_whole),
        config_test(test_sixty_four_resources_are_the_most),
        config_test(test_environment_names_the_file_when_the_program_does_not),
        config_test(test_values_set_in_code_are_literal_and_a_refused_one_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
