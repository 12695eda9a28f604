/* Which statements may share a transaction. */
#include "tests/support/testing.h"
#include "tm/resource/scope.h"

static void assert_scopes(const char *const *statements, enum scope expected)
{
    for (; *statements != NULL; statements++) {
        if (scope_of(*statements) != expected)
            fail_msg("scope %d, not %d: %s", (int)scope_of(*statements), (int)expected, *statements);
    }
}

static void test_plain_queries_and_writes_reach_only_their_rows(void **state)
{
    (void)state;
    assert_scopes((const char *[]){"update accounts set balance = balance - $1 where id = $2",
                                   "/* why */ INSERT INTO readings (temp) VALUES (?)",
                                   "# note\nDELETE FROM t", "-- note\nWITH a AS (SELECT 1) SELECT * FROM a",
                                   "SELECT 1 WHERE tags @> $1 AND words @@ $2 AND $3 <@ tags",
                                   "INSERT INTO users VALUES ('ann@example.com', now())",
                                   "SELECT pg_advisory_xact_lock(1)", NULL},
                  SCOPE_STATEMENT);
}

static void test_some_reach_their_transaction(void **state)
{
    (void)state;
    assert_scopes(
        (const char *[]){"SET LOCAL ROLE teller", "SET LOCAL app.tenant = 7", "SET LOCAL jit TO off",
                         "SET LOCAL lock_timeout = 50", "set constraints all deferred", "SAVEPOINT a",
                         "CALL pay(?)", "LOCK TABLE t", "SELECT set_config('app.tenant', $1, true)",
                         "INSERT INTO lines VALUES (LAST_INSERT_ID())", "SELECT currval('s')",
                         "SET STATEMENT sql_mode = '' FOR SELECT 1", "CREATE TABLE t (n int)", NULL},
        SCOPE_TRANSACTION);
}

static void test_some_reach_their_session(void **state)
{
    (void)state;
    assert_scopes((const char *[]){"SET ROLE teller", "# note\nSET sql_mode = ''",
                                   "/* a /* b */ */ SET search_path = x", "SELECT @n := 1", "SELECT 1 INTO@n",
                                   "SELECT set_config('role', 'x', false)",
                                   "SELECT pg_catalog.set_config($1, $2, $3)", "SELECT GET_LOCK('a', 0)",
                                   "CREATE TEMP TABLE t (n int)", "SELECT 1 INTO TEMPORARY t",
                                   "/*!40101 SET NAMES latin1 */", "RESET ALL",
                                   "SET LOCAL time_zone = '+01:00'", "set local foreign_key_checks=0",
                                   "SET LOCAL", NULL},
                  SCOPE_SESSION);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_plain_queries_and_writes_reach_only_their_rows),
        cmocka_unit_test(test_some_reach_their_transaction),
        cmocka_unit_test(test_some_reach_their_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
