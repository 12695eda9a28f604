/* What the installed headers and the shared libraries offer to the programs that are built on them. */
#include "tests/support/testing.h"

#include <stdlib.h>

#define MAKE "MAKEFLAGS= make -s --no-print-directory -C '" BUILD_DIRECTORY "'"
#define STRICT " -Wall -Wextra -Wpedantic -Werror $(cat flags)"

/* What a library exports although no header declares it: for monitors, COBOL, and libtroth's loader. */
#define UNDECLARED "MQStart|(lixa|ndrx)_get_xa_switch|TX[A-Z]+|troth_[a-z]+_(driver|module)"

static char scratch[SCRATCH_PATH_SIZE];

static void assert_silent(const char *command)
{
    struct shell shell;
    if (shell_run(&shell, "set -e; cd '%s'; %s", scratch, command) != 0 || shell.output[0] != '\0')
        fail_msg("%s\ngave status %d and:\n%s", command, shell.status, shell.output);
}

/* Leaves lib/, include/, and the lists `flags`, `headers` and `exports` (as NAME@@VERSION). */
static int install(void **state)
{
    (void)state;
    scratch_create(scratch);
    assert_silent(MAKE " install-trothHEADERS install-xopenHEADERS includedir=\"$PWD/include\" >/dev/null");
    assert_silent("echo -Iinclude -Iinclude/troth/xopen $(" MAKE " print-client_cflags) >flags");
    assert_silent("find include -name '*.h' >headers; grep -q troth/patterns.h headers");
    assert_silent("mkdir lib; for name in $(" MAKE " print-lib_LTLIBRARIES); do "
                  "cp '" BUILD_DIRECTORY "'/.libs/${name%.la}.so.1 lib; done");
    assert_silent("nm -D --defined-only lib/* | awk 'NF == 3 && $2 != \"A\" { print $3 }' >exports; "
                  "grep -q '^tx_begin' exports");
    return 0;
}

static int uninstall(void **state)
{
    (void)state;
    scratch_remove(scratch);
    return 0;
}

static void test_each_header_compiles_alone_as_c99(void **state)
{
    (void)state;
    assert_silent("cc -std=c99 -x c -fsyntax-only" STRICT " $(cat headers)");
}

static void test_each_header_compiles_alone_as_cxx(void **state)
{
    (void)state;
    assert_silent("c++ -std=c++11 -x c++ -fsyntax-only" STRICT " $(cat headers)");
}

static void test_every_export_has_a_version(void **state)
{
    (void)state;
    assert_silent("! grep -vE '@@TROTH_(1\\.[0-9]+|PRIVATE)$' exports");
}

static void test_every_export_is_declared_with_c_linkage(void **state)
{
    (void)state;
    assert_silent("{ sed 's/.*/#include \"&\"/' headers; echo 'void *used[] = {'; "
                  "sed 's/@.*//' exports | grep -vxE '" UNDECLARED "' | sed 's/.*/(void *)\\&&,/'; "
                  "echo '};'; } >uses.cc; c++ -c $(cat flags) uses.cc; ! nm -u uses.o | grep ' _Z'");
}

static void test_every_declared_function_is_exported(void **state)
{
    (void)state;
    assert_silent("sed 's/.*/#include \"&\"/' headers | cc -E -P $(cat flags) - >all.i; "
                  "names() { grep -oE '\\b(troth|tx|ax)_\\w+\\(' | tr -d '('; }; "
                  "{ sed 's/@.*//' exports; grep -E '^(typedef|static)' all.i | names; } >known; "
                  "! names <all.i | grep -vxFf known");
}

/* Fails if one of `files` links a library, or imports a name, that matches `pattern`. */
static void assert_needs_none(const char *files, const char *pattern)
{
    assert_silent(
        text("objdump -pT %s >dump; ! grep -E 'NEEDED|[*]UND[*]' dump | grep -E '%s'", files, pattern));
}

static void test_only_drivers_link_a_database_client(void **state)
{
    (void)state;
    assert_needs_none("lib/libtroth.so.1 lib/libtroth-patterns.so.1 '" BUILD_DIRECTORY "/.libs/troth'",
                      "libtroth-(pq|mysql|odbc)|lib(pq|mariadb|mysql|odbc)| (PQ|mysql_|SQL)");
}

static void test_the_manager_links_no_optional_library(void **state)
{
    (void)state;
    assert_needs_none("lib/libtroth.so.1", "libcurl|librabbitmq|libjansson");
}

static void test_the_manager_and_what_it_loads_link_nothing_of_troth(void **state)
{
    (void)state;
    assert_needs_none("$(ls lib/* | grep -v patterns)", "libtroth| (troth|tx)_");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_header_compiles_alone_as_c99),
        cmocka_unit_test(test_each_header_compiles_alone_as_cxx),
        cmocka_unit_test(test_every_export_has_a_version),
        cmocka_unit_test(test_every_export_is_declared_with_c_linkage),
        cmocka_unit_test(test_every_declared_function_is_exported),
        cmocka_unit_test(test_only_drivers_link_a_database_client),
        cmocka_unit_test(test_the_manager_links_no_optional_library),
        cmocka_unit_test(test_the_manager_and_what_it_loads_link_nothing_of_troth),
    };
    return cmocka_run_group_tests(tests, install, uninstall);
}
