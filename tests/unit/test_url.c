/* URLs as people type them. */
#include "tests/support/testing.h"
#include "xa/url.h"

static void test_credentials_are_escaped_once_and_the_rest_is_kept(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"MySQL://Ann@Host/Db", "mysql://Ann@Host/Db"},
        {"mysql://u:p@ss/w:rd#?@h:1/d", "mysql://u:p%40ss%2Fw%3Ard%23%3F@h:1/d"},
        {"mysql://u:p%40ss@h/d", "mysql://u:p%40ss@h/d"},
        {"mysql://u:100%@h/d", "mysql://u:100%25@h/d"},
        {"mysql://u:a%00b@h/d", "mysql://u:a%2500b@h/d"},
        {"mysql://u:\xc3\xa9 @h/d", "mysql://u:%C3%A9%20@h/d"},
        {"postgres://ann@corp:p@h/d", "postgres://ann%40corp:p@h/d"},
        {"postgres://u@[::1]:5432/d", "postgres://u@[::1]:5432/d"},
        {"postgres:///d?host=/run&user=a@b", "postgres:///d?host=/run&user=a@b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = {0};
        url_normalize(&out, cases[i][0]);
        assert_string_equal(out.data, cases[i][1]);
        buffer_release(&out);
    }
}

static const char *shown(const char *piece)
{
    return piece == NULL ? "-" : piece;
}

static void test_a_url_is_cut_into_its_pieces(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"AMQP://u%3A:p@ss/w?%2541@h:1/a%2Fb/c?k=v/w", "amqp|u:|p@ss/w?%41|h:1|a%2Fb/c|k=v/w"},
        {"etcd://a,[::1]:2?k=u@h", "etcd|-|-|a,[::1]:2|-|k=u@h"},
        {"mysql://u@/", "mysql|u|-|||-"},
        {"u:p@h", "|-|-|-|-|-"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct url url;
        assert_true(url_split(&url, cases[i][0]));
        assert_string_equal(text("%s|%s|%s|%s|%s|%s", url.scheme, shown(url.user), shown(url.password),
                                 shown(url.host), shown(url.path), shown(url.query)),
                            cases[i][1]);
        buffer_release(&url.text);
    }
}

static void test_a_host_is_told_from_its_port(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"h", "h 7"},       {"h%41:65535", "hA 65535"},
        {"[::1]", "::1 7"}, {"[::1]:1", "::1 1"},
        {":1", "- 1"},      {"h:", "bad"},
        {"h:0", "bad"},     {"h:65536", "bad"},
        {"h:1x", "bad"},    {"::1", "bad"},
        {"[::1", "bad"},    {"[::1]x", "bad"},
        {"h#", "bad"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char host[16];
        unsigned port = 7;
        line_format(host, sizeof host, "%s", cases[i][0]);
        assert_string_equal(url_take_port(host, &port) ? text("%s %u", shown(url_host_name(host)), port)
                                                       : "bad",
                            cases[i][1]);
    }
}

static void test_password_is_told_from_the_other_parts(void **state)
{
    (void)state;
    assert_true(url_is_password_position("mysql://u:", "@h/d"));
    assert_true(url_is_password_position("postgres://h/d?password=", ""));
    assert_false(url_is_password_position("", ""));
    assert_false(url_is_password_position("mysql://", "@h/d"));
    assert_false(url_is_password_position("mysql://u:p@h:", "/d"));
    assert_false(url_is_password_position("postgres://h/d?password=p&host=", ""));
}

static void test_a_password_after_the_wrong_delimiter_is_refused(void **state)
{
    (void)state;
    static const char *const wrong[] = {"mysql://h/d?user=w;password=p", "mysql://h/d?charset=c?Password=p",
                                        "postgresql://u:p@h/d&password=p", "amqp://h/v;password=p"};
    static const char *const right[] = {"mysql://h/d?user=w&password=password=", "mysql://u:password=@h/d",
                                        "postgresql://h/d?sslpassword=p&password_file=/f",
                                        "odbc:SERVER=http://h;PASSWORD=p"};
    struct fault fault;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_false(url_check_password_place(wrong[i], &fault));
        assert_true(url_check_password_place(right[i], &fault));
    }
}

static void test_open_string_may_name_a_file_that_holds_the_url(void **state)
{
    (void)state;
    char directory[SCRATCH_PATH_SIZE];
    struct buffer url = {0};
    struct fault fault;
    scratch_create(directory);
    const char *open_string = text("file:%s/url", directory);
    const char *path = open_string + strlen("file:");

    assert_false(url_from_open_string(&url, open_string, &fault));
    assert_contains(fault.text, path);
    write_file(path, " \n");
    assert_false(url_from_open_string(&url, open_string, &fault));
    assert_contains(fault.text, "is empty");
    write_file(path, "\"mysql://u:p@h/d\"\n");
    assert_false(url_from_open_string(&url, open_string, &fault));
    assert_contains(fault.text, "does not start with a URL");
    assert_false(url_from_open_string(&url, path, &fault));
    assert_contains(fault.text, "put `file:` before it");
    buffer_clear(&url);
    write_file(path, "\xef\xbb\xbf\r\n  mysql://u:p@h/d \r\nignored\r\n");
    assert_true(url_from_open_string(&url, open_string, &fault));
    assert_string_equal(url.data, "mysql://u:p@h/d");

    buffer_release(&url);
    scratch_remove(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_credentials_are_escaped_once_and_the_rest_is_kept),
        cmocka_unit_test(test_a_url_is_cut_into_its_pieces),
        cmocka_unit_test(test_a_host_is_told_from_its_port),
        cmocka_unit_test(test_password_is_told_from_the_other_parts),
        cmocka_unit_test(test_a_password_after_the_wrong_delimiter_is_refused),
        cmocka_unit_test(test_open_string_may_name_a_file_that_holds_the_url),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
