/* The manual's links lead somewhere, and its reference names all that there is and nothing else. */
#include "tests/manual/page.h"
#include "tests/support/testing.h"

#include <ctype.h>
#include <glob.h>
#include <troth/troth.h>
#include <unistd.h>

#define PAGES "{*.md,docs/*.md}"
#define PUBLIC_HEADERS "{tm/troth/*.h,patterns/troth/*.h,drivers/*/troth/*.h,xa/xopen/tx.h}"

static unsigned complaints;

/* Unlike a failed assertion, it lets one run list everything that is wrong. */
#define complain(...) (print_error("%s\n", text(__VA_ARGS__)), complaints++)

static void check_each_file(const char *pattern, void (*check)(const char *path))
{
    glob_t files;
    complaints = 0;
    assert_int_equal(glob(pattern, GLOB_BRACE, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        check(files.gl_pathv[i]);
    globfree(&files);
    assert_int_equal(complaints, 0);
}

/* As GitHub makes it. */
static const char *anchor_of(const char *heading)
{
    char anchor[256];
    size_t length = 0;
    for (const char *c = heading; *c != '\0' && length < sizeof anchor - 1; c++) {
        if (isalnum((unsigned char)*c) || strchr("-_ ", *c) != NULL)
            anchor[length++] = (char)(*c == ' ' ? '-' : tolower((unsigned char)*c));
    }
    return text("%.*s", (int)length, anchor);
}

static bool has_anchor(const char *page, const char *anchor)
{
    struct block block;
    EACH_BLOCK (block, page) {
        EACH_MATCH (heading, block.info == NULL ? block.body : "", "^#+ (.*)$") {
            if (strcmp(anchor_of(heading), anchor) == 0)
                return true;
        }
    }
    return false;
}

static bool resolves(const char *page, const char *link)
{
    const char *slash = strrchr(page, '/');
    int directory_length = slash == NULL ? 0 : (int)(slash + 1 - page);
    int path_length = (int)strcspn(link, "#");
    const char *target =
        path_length == 0 ? page : text("%.*s%.*s", directory_length, page, path_length, link);
    return access(target, F_OK) == 0 &&
           (link[path_length] == '\0' || has_anchor(file_text(target), link + path_length + 1));
}

static void check_links(const char *page)
{
    struct block block;
    EACH_BLOCK (block, file_text(page)) {
        EACH_MATCH (link, block.info == NULL ? block.body : "", "\\]\\(([^)]*)\\)") {
            if (strstr(link, "://") == NULL && !resolves(page, link))
                complain("%s links to %s, which is not there", page, link);
        }
    }
}

static void test_every_link_and_anchor_resolves(void **state)
{
    (void)state;
    assert_true(resolves("docs/api.md", "../README.md#limits"));
    assert_false(resolves("docs/api.md", "../README.md#limit"));
    assert_false(resolves("docs/api.md", "README.md"));

    check_each_file(PAGES, check_links);
}

static void check_listed(const char *page)
{
    if (strstr(file_text("README.md"), text("](%s) |", page)) == NULL)
        complain("the table in README.md lacks %s", page);
}

static void test_the_readme_lists_every_page(void **state)
{
    (void)state;
    check_each_file("docs/*.md", check_listed);
}

static void check_indexed(const char *header)
{
    const char *index = file_text("docs/api.md");
    const char *declarations = file_text(header);
    if (strstr(index, text("](../%s)", header)) == NULL)
        complain("docs/api.md has no link to %s", header);
    EACH_MATCH (call, declarations, "^[a-zA-Z][^(]*[ *]((troth|tx)_[a-z0-9_]+)\\(") {
        if (strstr(text("%s(", call), "_fn(") == NULL && strstr(index, text("`%s()`", call)) == NULL)
            complain("docs/api.md lacks %s(), which is in %s", call, header);
    }
    EACH_MATCH (variable, declarations, "^extern [^(]* (troth_[a-z0-9_]+);") {
        if (strstr(index, text("`%s`", variable)) == NULL)
            complain("docs/api.md lacks %s, which is in %s", variable, header);
    }
}

static void test_the_api_page_has_every_public_header_call_and_switch(void **state)
{
    (void)state;
    check_each_file(PUBLIC_HEADERS, check_indexed);
}

static struct shell declared; /* Each call in a public header, after a space. */

static void check_calls_exist(const char *page)
{
    EACH_MATCH (call, file_text(page), "`(troth_[a-z0-9_]+\\()") {
        if (strstr(declared.output, text(" %s", call)) == NULL)
            complain("%s names %s), which is in no public header", page, call);
    }
}

static void test_every_call_that_a_page_names_exists(void **state)
{
    (void)state;
    shell_run(&declared, "bash -c 'cat " PUBLIC_HEADERS
                         "' | grep '^[a-zA-Z]' | grep -o 'troth_[a-z0-9_]*(' | sed 's/^/ /'");

    check_each_file(PAGES, check_calls_exist);
}

/* The library lists a section's keys when it refuses another. */
static const char *keys_of(const char *section)
{
    troth_config *config;
    troth_error err;
    assert_result(troth_config_new(&config, &err), TROTH_OK, &err);
    assert_result(troth_config_set(config, section, "no-such-key", "", &err), TROTH_ECONFIG, &err);
    troth_config_free(config);
    assert_contains(err.message, "which takes: ");
    const char *message = err.message;
    return match_next(&message, "which takes: (.*)");
}

static void assert_keys_documented(const char *section, const char *heading)
{
    const char *page = file_text("docs/configuration.md");
    assert_contains(page, heading);
    const char *start = strstr(page, heading) + 1;
    const char *end = strstr(start, "\n#");
    const char *keys = keys_of(section);
    int known = 0;
    int documented = 0;
    EACH_MATCH (key, keys, "([a-z_]+)")
        known++;
    EACH_MATCH (first_cell, text("%.*s", (int)(end - start), start), "^\\| (`[^|]*)\\|.*") {
        EACH_MATCH (key, first_cell, "`([^`]*)`") {
            if (strstr(text(", %s,", keys), text(", %s,", key)) == NULL)
                fail_msg("docs/configuration.md gives [%s] the key %s, but it takes: %s", section, key, keys);
            documented++;
        }
    }
    if (documented != known)
        fail_msg("docs/configuration.md has %d of the keys of [%s]: %s", documented, section, keys);
}

static void test_the_configuration_page_has_exactly_the_keys_of_each_section(void **state)
{
    (void)state;
    assert_keys_documented("troth", "\n## The troth section\n");
    assert_keys_documented("resource any", "\n## Resource sections\n");
}

static void test_each_man_page_formats_without_a_warning_and_has_a_summary(void **state)
{
    static const char *const pages[][2] = {{"troth.3", "troth_commit()"}, {"troth.conf.5", "server_timeout"}};
    struct shell shell;
    (void)state;
    for (size_t i = 0; i < sizeof pages / sizeof pages[0]; i++) {
        /* From a tarball they are among the sources. */
        const char *built = text("%s/docs/%s", BUILD_DIRECTORY, pages[i][0]);
        const char *path = access(built, F_OK) == 0 ? built : text("docs/%s", pages[i][0]);

        assert_int_equal(
            shell_run(&shell, "LC_ALL=C.UTF-8 MANWIDTH=80 man --warnings=w -l '%s' >/dev/null", path), 0);
        assert_string_equal(shell.output, "");
        assert_int_equal(shell_run(&shell, "lexgrog '%s'", path), 0);
        assert_int_equal(shell_run(&shell, "man -l '%s' | grep -qF '%s'", path, pages[i][1]), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_link_and_anchor_resolves),
        cmocka_unit_test(test_the_readme_lists_every_page),
        cmocka_unit_test(test_the_api_page_has_every_public_header_call_and_switch),
        cmocka_unit_test(test_every_call_that_a_page_names_exists),
        cmocka_unit_test(test_the_configuration_page_has_exactly_the_keys_of_each_section),
        cmocka_unit_test(test_each_man_page_formats_without_a_warning_and_has_a_summary),
    };
    return chdir(SOURCE_DIRECTORY) != 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
