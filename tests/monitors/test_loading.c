/* A monitor loads a driver library alone, and finds its switch through an entry point of its own. */
#include "tests/support/servers.h"
#include "tests/support/testing.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <xa.h>

static const char *const kinds[] = {[ORDERS] = "pq", [BILLING] = "mysql"};

static void assert_empty_branch_commits(const struct xa_switch_t *xa, enum server server, int prepared_at_end)
{
    XID xid = {1, 1, 1, "ab"};
    char url[MAXINFOSIZE];
    snprintf(url, sizeof url, "%s", server_url(server));
    assert_int_equal(xa->xa_open_entry(url, 0, TMNOFLAGS), XA_OK);
    assert_int_equal(xa->xa_start_entry(&xid, 0, TMNOFLAGS), XA_OK);
    assert_int_equal(xa->xa_end_entry(&xid, 0, TMSUCCESS), XA_OK);
    assert_int_equal(server_prepared_count(server), prepared_at_end);
    int vote = xa->xa_prepare_entry(&xid, 0, TMNOFLAGS);
    assert_int_equal(vote == XA_OK ? xa->xa_commit_entry(&xid, 0, TMNOFLAGS) : vote - XA_RDONLY, XA_OK);
    assert_int_equal(xa->xa_close_entry(url, 0, TMNOFLAGS), XA_OK);
}

static void check_entry_point(const char *name, const char *style)
{
    EACH_SERVER (server) {
        server_reset(server);
        const char *path = text("%s/.libs/libtroth-%s.so.1", BUILD_DIRECTORY, kinds[server]);
        void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
        assert_non_null(library);
        struct xa_switch_t *(*entry)(void) = NULL;
        *(void **)&entry = dlsym(library, name);
        assert_non_null(entry);

        assert_ptr_equal(entry(), dlsym(library, text("troth_%s%s_switch", kinds[server], style)));
        assert_empty_branch_commits(entry(), server, strcmp(style, "_tms") == 0);
        assert_null(dlopen("libtroth.so.1", RTLD_NOW | RTLD_NOLOAD));
        assert_int_equal(dlclose(library), 0);
    }
}

static void test_endurox_finds_the_switch_that_suits_its_flags(void **state)
{
    (void)state;
    setenv("NDRX_XA_FLAGS", "FDATASYNC;NOJOIN", 1);
    check_entry_point("ndrx_get_xa_switch", "_tms");
    setenv("NDRX_XA_FLAGS", "FDATASYNC", 1);
    check_entry_point("ndrx_get_xa_switch", "_join");
}

static void test_ibm_mq_finds_the_tms_switch(void **state)
{
    (void)state;
    check_entry_point("MQStart", "_tms");
}

static void test_lixa_finds_the_plain_switch(void **state)
{
    (void)state;
    check_entry_point("lixa_get_xa_switch", "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_endurox_finds_the_switch_that_suits_its_flags),
        cmocka_unit_test(test_ibm_mq_finds_the_tms_switch),
        cmocka_unit_test(test_lixa_finds_the_plain_switch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
