/* A prepare can outlive its client, and appear after a scan that found nothing. Recovery must end it first.
 */
#include "tests/facts/facts.h"

#include <signal.h>

static const char *const count_preparing[] = {
    [ORDERS] = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%PREPARE TRANSACTION ''%' AND state "
               "= 'active'"
               " AND pid <> pg_backend_pid()",
    [BILLING] = "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'XA PREPARE%'",
};

static void assert_no_branch_appears_late(struct bank *bank, enum server server, const char *block,
                                          const char *unblock)
{
    struct victim victim = {.api = VICTIM_NATIVE, .account = 1, .step = 0};
    victim_stop(&victim);
    bystander_run(server, block);
    assert_int_equal(kill(victim.pid, SIGCONT), 0);
    assert_eventually(server_number(server, count_preparing[server]) == 1, PATIENCE_MS);
    victim_kill_stopped(&victim);
    assert_int_equal(server_prepared_count(server), 0);

    assert_recovers(bank, 1, 0);

    assert_int_equal(server_number(server, count_preparing[server]), 0);
    bystander_run(server, unblock);
    server_run(server, "UPDATE accounts SET balance = balance WHERE id = 1"); /* No lock is left. */
    assert_moved(1, 0);
}

static void test_a_prepare_held_up_by_a_deferred_trigger_never_appears_after_recovery(void **state)
{
    make_prepares_wait_for_lock();

    assert_no_branch_appears_late(*state, ORDERS, "SELECT pg_advisory_lock(1)",
                                  "SELECT pg_advisory_unlock(1)");
}

static void test_a_prepare_held_up_by_a_global_read_lock_never_appears_after_recovery(void **state)
{
    assert_no_branch_appears_late(*state, BILLING, "FLUSH TABLES WITH READ LOCK", "UNLOCK TABLES");
}

int run_late_prepare(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_prepare_held_up_by_a_deferred_trigger_never_appears_after_recovery),
        fact_test(test_a_prepare_held_up_by_a_global_read_lock_never_appears_after_recovery),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
