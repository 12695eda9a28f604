/* troth exec, as a shell script uses it. */
#include "tests/support/bank.h"

#define DEBIT \
    "--on orders --sql 'UPDATE accounts SET balance = balance - $1 WHERE id = $2' --int 5 --int 1 --rows 1 "
#define CREDIT "--on billing --sql 'UPDATE accounts SET balance = balance + ? WHERE id = ?' --int 5 "

static void expect(struct bank *bank, const char *arguments, int status, const char *output)
{
    assert_troth(bank, text("exec %s", arguments), status, output);
}

static const char *script(const struct bank *bank, const char *contents)
{
    const char *path = text("%s/x.sql", bank->directory);
    write_file(path, contents);
    return path;
}

static void test_a_transfer_commits_on_both(void **state)
{
    expect(*state, DEBIT CREDIT "--int 1 --rows 1", 0, "orders: 1 row\nbilling: 1 row\nCommitted.\n");
    assert_moved(1, 5);
}

static void test_an_error_or_a_wrong_count_changes_nothing(void **state)
{
    expect(*state, DEBIT CREDIT "--int 0 --rows 1", 3, "its row count was 0, not 1");
    expect(*state, text(DEBIT "--on billing --file %s", script(*state, "DO 1;\r\n\r\nSELECT nonsense;")), 3,
           "x.sql:3: ");
    expect(*state, DEBIT CREDIT "--int 0 --rows 1 --json", 3, "\"outcome\": \"rolled_back\"");
    expect(*state, CREDIT "--int 1 --on orders --sql 'SELECT pg_sleep(30)' --timeout 300ms", 3, "timeout");
    assert_moved(1, 0);
}

static void test_values_stay_values(void **state)
{
    static const char value[] = "--text \"'; DROP TABLE accounts; --\\\\ \xc3\xa9\" --null";
    static const char row[] = "\t'; DROP TABLE accounts; --\\ \xc3\xa9\tNULL\n";
    expect(*state, text("--on orders --sql 'SELECT $1::text, $2::text' %s", value), 0, row);
    expect(*state, text("--on billing --sql 'SELECT ?, ?' %s", value), 0, row);
    expect(*state, "--on billing --sql 'SELECT 0x00ff, 0x1b0a09'", 0, "\t\\x00ff\t\\x1b\\x0a\\x09\n");
    expect(*state, "--on billing --sql 'SELECT 0x41' --json", 0, "\"A\"");
    /* The sum itself is not printed, since MySQL pads it to 30 places. */
    expect(*state, "--on billing --sql 'SELECT 0.2 + ? = 0.3' --decimal 0.1", 0, "\t1\n");
    expect(*state, "--on billing --sql 'SELECT 0.2 + ?' --decimal 0,1", 2, "is not a decimal");
}

static void test_scripts_are_split_as_postgresql_reads_them(void **state)
{
    const char *path =
        script(*state,
               "\xef\xbb\xbf-- it's; a comment\r\nSELECT 'a;''\\', E'b\\';' AS \"c;\";;\r\n"
               "/* ; /* ' */ ; */ SELECT $x$d;$$'$x$, $$e;$$ AS f$$; -- g\r"
               "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true THEN 7 END; END;"
               "SELECT f() # 1; DROP FUNCTION f\r\n-- the end");
    expect(*state, text("--on orders --file - <%s", path), 0,
           "orders: 1 row\n\ta;'\\\tb';\norders: 1 row\n\td;$$'\te;\norders: 0 rows\norders: 1 row\n\t6\n"
           "orders: 0 rows\nCommitted.\n");
}

static void test_scripts_are_split_as_mysql_reads_them(void **state)
{
    const char *path = script(*state, "# it's; a comment\r\nSELECT 'a\\';', \"b\\\";\" AS `c;\\`; -- ' ;\r"
                                      "/* /* ; */ SELECT 1--1; /*!50000 SELECT 3 */;");
    expect(*state, text("--on billing --file %s", path), 0,
           "billing: 1 row\n\ta';\tb\";\nbilling: 1 row\n\t2\nbilling: 1 row\n\t3\nCommitted.\n");
}

static void test_a_rollback_to_a_savepoint_undoes_only_its_part(void **state)
{
    static const char undone[] =
        "--sql 'SAVEPOINT a; UPDATE accounts SET balance = 0; ROLLBACK TO SAVEPOINT a;"
        " DELETE FROM accounts; rollback work to a; RELEASE SAVEPOINT a' ";
    static const char failing[] = "--sql 'SAVEPOINT a; SELECT nonsense; ROLLBACK TO a' ";
    expect(*state, text(DEBIT "%s" CREDIT "--int 1", failing), 3, "nonsense");
    expect(*state, text(DEBIT CREDIT "--int 1 %s", failing), 3, "nonsense");
    expect(*state, text(DEBIT "%s", failing), 3, "nonsense");
    expect(*state, text(DEBIT "%s" CREDIT "--int 1 %s", undone, undone), 0, "Committed");
    expect(*state, text(CREDIT "--int 1 %s" DEBIT "%s", undone, undone), 0, "Committed");
    expect(*state, text("--on orders %s", undone), 0, "Committed");
    assert_moved(1, 10);
}

static void test_a_compound_statement_is_one_statement(void **state)
{
    expect(*state,
           "--on orders --sql 'CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1 AS case;"
           " SELECT p.end FROM (SELECT 7 AS end) p; END; SELECT f(); DROP FUNCTION f'",
           0, "\t7\n");
    const char *path = script(
        *state,
        "BEGIN NOT ATOMIC DECLARE n int DEFAULT 0;\n"
        " DECLARE CONTINUE HANDLER FOR NOT FOUND, SQLSTATE VALUE '45000' BEGIN SET n = n + 1; END;\n"
        " SIGNAL SQLSTATE '45000'; SELECT p.end, begin INTO @end, @begin FROM (SELECT 1 end, 2 begin) p;\n"
        " IF CASE WHEN n THEN IF(n, 1, 0) END THEN BEGIN END; ELSEIF 1 THEN DO 1; ELSE IF 1 THEN DO 1; END "
        "IF;"
        " END IF;\n again: LOOP LEAVE again; END LOOP again; REPEAT SET n = n + 1; UNTIL n > 2 END REPEAT;\n"
        " CASE n WHEN 3 THEN WHILE n < 5 DO SET n = n + 1; END WHILE; END CASE;\n"
        " UPDATE accounts SET balance = balance + n WHERE id = 1; END;\n"
        "FOR i IN 1..2 DO DO REPEAT('a', i); END FOR; CREATE OR REPLACE TEMPORARY TABLE t (n int); SELECT 8");
    bool takes_them = billing_is_mariadb();
    expect(*state, text(DEBIT "--on billing --file %s", path), takes_them ? 0 : 3,
           takes_them ? "\t8\n" : "syntax");
    assert_moved(1, takes_them ? 5 : 0);
}

static void test_every_result_set_of_a_call_is_printed(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "DROP PROCEDURE IF EXISTS three_sets");
    server_run(BILLING, "CREATE PROCEDURE three_sets(n int) BEGIN SELECT 'a', NULL UNION SELECT 'b', n; "
                        "SELECT 1 FROM accounts WHERE id < 0; SELECT 'c'; END");
    expect(bank, "--on billing --sql 'CALL three_sets(?)' --int 7 --rows 1 --sql 'SELECT 2'", 0,
           "billing: 2 rows\n\ta\tNULL\n\tb\t7\nbilling: 0 rows\nbilling: 1 row\n\tc\n"
           "billing: 1 row\n\t2\nCommitted.\n");
    expect(bank, "--on billing --sql 'CALL three_sets(7)' --json | tr -d ' \\n'", 0,
           "\"count\":1,\"rows\":[[\"c\"]],\"result_sets\":[[[\"a\",null],[\"b\",\"7\"]],[],[[\"c\"]]]");
    server_run(BILLING, "DROP PROCEDURE three_sets");
}

static void test_what_cannot_be_atomic_or_is_unclear_is_refused(void **state)
{
    static const char *const cases[][3] = {
        {"billing", "DO 1;\nDELIMITER //\n", "x.sql:2: this is a command of the mysql client"},
        {"billing", "/* x */ truncate accounts", "x.sql:1: MySQL and MariaDB commit this"},
        {"billing", "DO 1;\n\nCOMMIT", "x.sql:3: COMMIT cannot be part"},
        {"orders", "-- first\nBEGIN WORK;\nSELECT 1", "x.sql:2: BEGIN cannot be part"},
        {"orders", "SELECT 1; END", "x.sql:1: END cannot be part"},
        {"orders", "ROLLBACK", "use SAVEPOINT and ROLLBACK TO"},
        {"orders", "ROLLBACK AND CHAIN", "ROLLBACK cannot be part"},
        {"orders", "BEGIN NOT DEFERRABLE", "BEGIN cannot be part"},
        {"billing", "BEGIN; DO 1", "BEGIN cannot be part"},
        {"billing", "USE other", "name the database"},
        {"billing", "LOCK TABLES accounts WRITE", "FOR UPDATE"},
        {"billing", "CREATE OR REPLACE TABLE t (n int)", "commit this"},
        {"orders", "SELECT 1;\n\\i other.sql", "x.sql:2: a backslash command"},
        {"orders", "SELECT\n'a;\n", "x.sql:2: a quote or comment"},
        {"orders", "SELECT 'caf\xe9'", "is not UTF-8"},
        {"orders", "-- nothing\n", "has no statement"},
        {"orders", "", "is empty"},
        {"order", "SELECT 1", "no [resource order]"},
    };
    struct bank *bank = *state;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        expect(bank, text(DEBIT "--on %s --file %s", cases[i][0], script(bank, cases[i][1])), 2, cases[i][2]);
    shell_run(&bank->shell, "printf '\\377\\376S\\000' >%s/x.sql", bank->directory);
    expect(bank, text("--on orders --file %s/x.sql", bank->directory), 2, "UTF-16");
    expect(bank, "--on orders --sql 'SELECT 1; SELECT 2' --rows 1", 2, "exactly one statement");
    expect(bank, DEBIT "--on billing", 2, "--on billing has no --sql");
    expect(bank, DEBIT CREDIT "--int 1x", 2, "whole number");
    expect(bank, "--sql 'SELECT 1'", 2, "put --on");
    assert_moved(1, 0);
}

static void test_a_disguised_implicit_commit_rolls_everything_back(void **state)
{
    expect(*state, DEBIT CREDIT "--int 1 --sql '/*!50000 TRUNCATE accounts */'", 3, "nothing was changed");
    assert_moved(1, 0);
}

static void test_a_write_that_cannot_be_undone_exits_with_4(void **state)
{
    server_run(BILLING, "CREATE TABLE IF NOT EXISTS exec_myisam (n int) ENGINE=MyISAM");
    bank_troth(*state, "exec " DEBIT "--on billing --sql 'INSERT INTO exec_myisam VALUES (1)' --rows 2");
    server_run(BILLING, "DROP TABLE exec_myisam");
    struct bank *bank = *state;
    assert_contains(bank->shell.output, "do not run it again");
    assert_int_equal(bank->shell.status, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_transfer_commits_on_both),
        bank_test(test_an_error_or_a_wrong_count_changes_nothing),
        bank_test(test_values_stay_values),
        bank_test(test_scripts_are_split_as_postgresql_reads_them),
        bank_test(test_scripts_are_split_as_mysql_reads_them),
        bank_test(test_a_rollback_to_a_savepoint_undoes_only_its_part),
        bank_test(test_a_compound_statement_is_one_statement),
        bank_test(test_every_result_set_of_a_call_is_printed),
        bank_test(test_what_cannot_be_atomic_or_is_unclear_is_refused),
        bank_test(test_a_disguised_implicit_commit_rolls_everything_back),
        bank_test(test_a_write_that_cannot_be_undone_exits_with_4),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
