/* MariaDB can answer OK to an XA COMMIT that it does not carry out. The switches must not pass that on. */
#include "tests/monitors/peer.h"

#include <stdlib.h>

static void test_a_hidden_branch_is_not_called_finished_and_commits_after_a_restart(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    choose_switch(BILLING, TMS);
    struct peer *finisher = peer_start(PROCESS);
    choose_switch(BILLING, PLAIN);
    MYSQL *owner = troth_mysql_xa_conn(RMID);
    assert_xa(monitor_prepare(&xid, 1), XA_OK);
    assert_int_equal(mysql_reset_connection(owner), 0); /* On MariaDB, the next commit is then lost. */

    if (billing_is_mariadb()) {
        assert_peer(finisher, COMMIT, &xid, TMNOFLAGS, XAER_RMFAIL);
        assert_contains(finisher->last.error, "restarted");
        assert_credited(1, 0);
        assert_peer(finisher, COMMIT, &xid, TMNOFLAGS, XAER_RMFAIL);
        assert_peer(finisher, ROLLBACK, &xid, TMNOFLAGS, XAER_RMFAIL);
        server_kill(BILLING);
        server_start(BILLING);
    }

    assert_peer(finisher, COMMIT, &xid, TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
}

static void test_commits_that_race_the_owner_are_truthful(void **state)
{
    struct bank *bank = *state;
    int count = billing_is_mariadb() ? 300 : 20; /* Most rounds connect, and MySQL's TLS makes that slow. */
    if (shell_run(&bank->shell, "'%s/tests/monitors/race' %d", BUILD_DIRECTORY, count) != 0)
        fail_msg("%s", bank->shell.output);
    assert_contains(bank->shell.output, text("xa_end: %d rounds, %d committed", count, count));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_a_hidden_branch_is_not_called_finished_and_commits_after_a_restart),
        peer_test(test_commits_that_race_the_owner_are_truthful),
    };
    setenv("TROTH_XA_TRACE", "none", 1);
    choose_switch(BILLING, PLAIN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
