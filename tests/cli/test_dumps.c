/* troth exec, on what pg_dump and mysqldump write. Each server has a database to dump and one to load. */
#include "tests/support/bank.h"

#include <stdio.h>

#define PG_DATA "pg_dump --data-only --inserts "
#define MY_DATA "my_dump --no-create-info --skip-triggers "
#define BOTH "--on orders --file pg.sql --on billing --file my.sql"

/* Shell functions that take a database first. Where MySQL's own tool is not installed, MariaDB's stands in.
 */
static const char tools[] =
    ". \"$TROTH_SANDBOX/settings\"; export PGPASSWORD=$PASSWORD MYSQL_PWD=$PASSWORD PGCLIENTENCODING=UTF8\n"
    "pg=\"-h 127.0.0.1 -p $PG_PORT -U troth\"; my=\"--no-defaults -h 127.0.0.1 -P $MY_PORT -u troth\"\n"
    "pg() { \"$PG_BIN/psql\" -XqAt -v ON_ERROR_STOP=1 $pg -d \"$1\" -c \"$2\"; }\n"
    "my() { mariadb $my -N --default-character-set=utf8mb4 \"$1\" -e \"$2\"; }\n"
    "pg_dump() { \"$PG_BIN/pg_dump\" $pg \"$@\"; }\n"
    "dumper=mariadb-dump; [ ! -x \"${MYSQLD}ump\" ] || dumper=\"${MYSQLD}ump\"\n"
    "[ $dumper = mariadb-dump ] || gtids=--set-gtid-purged=OFF\n"
    "my_dump() { \"$dumper\" $my $gtids \"$@\"; }\n"
    "contents() { PGTZ=UTC pg_dump --data-only \"$1\" 2>&1 | grep -v restrict; " MY_DATA
    "--compact --hex-blob \"$1\"; }\n";

static const char postgresql_schema[] =
    "CREATE TABLE \"it's; odd\" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, b bytea, t text,"
    " at timestamptz, span interval, f float8, j jsonb, a text[], size int GENERATED ALWAYS AS (length(t)) "
    "STORED);"
    "CREATE TABLE stamped (id serial, n int);"
    "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n = NEW.n + 1; RETURN NEW; END'";
static const char postgresql_rows[] =
    "INSERT INTO \"it's; odd\" (b, t, at, span, f, j, a) VALUES ('\\x00ff275c0a',"
    " E'\xc3\xa9\xf0\x9f\x98\x80 '' \\\\\\r\\n\\\\.\\nCOMMIT;\\n-- PostgreSQL database dump complete\\n$1',"
    " '2024-10-27 02:30+02', '-1 day +2 hours', 0.1::float8 + 0.2, '{\"a\": \"\\\"\"}', '{\"a,b\",NULL}'),"
    " (NULL, '', 'infinity', NULL, 'NaN', NULL, NULL);"
    "INSERT INTO stamped (n) VALUES (1), (2); SELECT lo_from_bytea(4242, '\\x00ff')";
static const char mysql_schema[] =
    "CREATE TABLE `it's; ``odd` (id int AUTO_INCREMENT PRIMARY KEY, b blob, t text, old varchar(9) CHARSET "
    "latin1,"
    " at timestamp(6) NULL, bits bit(9), g point, d double, j json, child int,"
    " FOREIGN KEY (child) REFERENCES `it's; ``odd` (id)) CHARSET utf8mb4;"
    "CREATE TABLE stamped (n int, twice int AS (2 * n) STORED); CREATE TABLE vacant (n int)";
static const char mysql_rows[] =
    "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO', foreign_key_checks = 0, time_zone = '+05:30';"
    "INSERT INTO `it's; ``odd` VALUES (0, x'00ff0a0d1a275c80e9', '\xc3\xa9\xf0\x9f\x98\x80 '' "
    "\\\\\\r\\n\\0;?',"
    " '\xc3\xa9', '2024-10-27 02:30:00.5', b'110000001', point(1, 2), 0.1e0 + 0.2e0, '{\"a\": "
    "\"\xc3\xa9\"}', 7),"
    " (7, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0); INSERT INTO stamped (n) VALUES (1), (2)";

static void run(struct bank *bank, const char *command)
{
    bank_run(bank, text("{ . ./tools; %s; }", command));
}

static void run_sql(struct bank *bank, const char *client_and_database, const char *sql)
{
    write_file(text("%s/sql", bank->directory), sql);
    run(bank, text("%s \"$(cat sql)\"", client_and_database));
}

static void expect(struct bank *bank, const char *arguments, int status, const char *output)
{
    shell_run(&bank->shell, "cd '%s' && '%s/troth' exec %s", bank->directory, BUILD_DIRECTORY, arguments);
    assert_contains(bank->shell.output, output);
    assert_int_equal(bank->shell.status, status);
}

static void assert_loaded(struct bank *bank)
{
    run(bank, "contents dumped >dumped && contents loaded >loaded && diff -a dumped loaded &&"
              " grep -q 0x00FF0A0D1A275C80E9 loaded && grep -q 'x00ff275c0a' loaded");
}

static void drop_databases(void)
{
    server_run(ORDERS, "DROP DATABASE IF EXISTS dumped WITH (FORCE)");
    server_run(ORDERS, "DROP DATABASE IF EXISTS loaded WITH (FORCE)");
    server_run(BILLING, "DROP DATABASE IF EXISTS dumped");
    server_run(BILLING, "DROP DATABASE IF EXISTS loaded");
}

static void configure(struct bank *bank)
{
    bank_configure(bank, "",
                   text("[resource orders]\nurl = %s\n[resource billing]\nurl = %s\n",
                        server_url_at(ORDERS, server_port(ORDERS), "loaded"),
                        server_url_at(BILLING, server_port(BILLING), "loaded")));
}

static int set_up(void **state)
{
    int status = bank_set_up(state);
    struct bank *bank = *state;
    write_file(text("%s/tools", bank->directory), tools);
    drop_databases();
    server_run(ORDERS, "CREATE DATABASE dumped");
    server_run(BILLING, "CREATE DATABASE dumped");
    server_run(BILLING, "CREATE DATABASE loaded");
    run_sql(bank, "pg dumped", postgresql_schema);
    server_run(ORDERS, "CREATE DATABASE loaded TEMPLATE dumped");
    server_run(ORDERS, "ALTER DATABASE dumped SET timezone = 'Asia/Kolkata'");
    run_sql(bank, "pg dumped", postgresql_rows);
    run_sql(bank, "my dumped", mysql_schema);
    run_sql(bank, "my loaded", mysql_schema);
    run_sql(bank, "my dumped", mysql_rows);
    configure(bank);
    return status;
}

static int tear_down(void **state)
{
    int status = bank_tear_down(state);
    drop_databases();
    return status;
}

#define dump_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void test_dumps_load_whole_or_not_at_all(void **state)
{
    struct bank *bank = *state;
    /* The decision is then written in the dump's transaction, after its settings. */
    snprintf(bank->decisions, sizeof bank->decisions, "resource:orders");
    configure(bank);
    assert_int_equal(bank_troth(bank, "init"), 0);
    run(bank, PG_DATA "dumped >pg.sql && " MY_DATA "dumped >my.sql");

    expect(bank, BOTH " --sql 'SELECT nonsense'", 3, "nothing was changed");
    run(bank, "pg loaded 'SELECT count(*), (SELECT is_called FROM stamped_id_seq) FROM stamped' &&"
              " my loaded 'SELECT count(*) FROM stamped'");
    assert_string_equal(bank->shell.output, "0|f\n0\n");

    expect(bank, BOTH " --on orders --sql 'SELECT sum(n) FROM stamped'", 0, "\t3\n");
    run(bank, "pg loaded 'DROP TABLE troth_entries, troth_leases'");
    assert_loaded(bank);
}

static void test_a_trigger_does_not_run_again_on_dumped_rows(void **state)
{
    struct bank *bank = *state;
    run(bank,
        "for db in dumped loaded; do"
        " pg $db 'CREATE TRIGGER stamp BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION stamp()' &&"
        " my $db 'CREATE TRIGGER stamp BEFORE INSERT ON stamped FOR EACH ROW SET NEW.n = NEW.n + 1'; done"
        " && " PG_DATA "dumped >pg.sql && my_dump --no-create-info dumped >my.sql");
    expect(bank, BOTH, 2, "--skip-triggers");
    run(bank, MY_DATA "--hex-blob --no-autocommit --complete-insert --skip-extended-insert dumped >my.sql");
    expect(bank, BOTH, 3, "dump with --disable-triggers");
    run(bank, "pg_dump --data-only --rows-per-insert=9 --disable-triggers dumped >pg.sql");
    expect(bank, BOTH, 3, "drop it, load the dump");
    run(bank, "my loaded 'DROP TRIGGER stamp'");
    expect(bank, BOTH, 0, "Committed");
    assert_loaded(bank);
}

static void test_any_other_dump_is_refused_with_its_cure(void **state)
{
    static const struct {
        const char *resource;
        const char *command;
        int status;
        const char *cure;
    } cases[] = {
        {"orders", "pg_dump --data-only dumped", 2, "with --inserts"},
        {"orders", "pg_dump --format=custom dumped", 2, "--format=plain"},
        {"orders", "pg_dump --inserts --create dumped", 2, "without --create"},
        {"orders", PG_DATA "--encoding=LATIN1 -t stamped dumped", 2, "--encoding=UTF8"},
        {"orders", "sed '/setval/,$d' pg.sql", 2, "x.sql:2: the dump that starts here is cut short"},
        {"orders", "sed '/setval/,$d' pg.sql | cat - pg.sql", 2, "cut short"},
        {"orders", "sed 's/$/\\r/' pg.sql", 2, "line endings were converted"},
        {"orders", "cat pg.sql; echo 'COMMIT;'", 2, "COMMIT cannot be part"},
        {"billing", "my_dump dumped", 2, "--no-create-info"},
        {"billing", MY_DATA "--databases dumped", 2, "without --databases"},
        {"billing", MY_DATA "--default-character-set=latin1 dumped", 2, "--default-character-set=utf8mb4"},
        {"billing", MY_DATA "--compact dumped | LC_ALL=C sed '/sandbox mode/d'", 2, "--hex-blob"},
        {"billing", /* Only newer releases of MariaDB's tool write that line by themselves. */
         "printf '%s\\n' '/*M!999999\\- enable the sandbox mode */'; " MY_DATA "--compact --hex-blob dumped",
         2, "without --compact"},
        {"billing", "sed '/^UNLOCK/,$d' my.sql", 2, "cut short"},
        {"billing", "LC_ALL=C sed 's/\\xc3\\xa9/\\xe9/' my.sql", 3, "do not convert the file"},
    };
    struct bank *bank = *state;
    run(bank, PG_DATA "dumped >pg.sql && " MY_DATA "dumped >my.sql");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        run(bank, text("{ %s; } >x.sql", cases[i].command));
        expect(bank, text("--on %s --file x.sql", cases[i].resource), cases[i].status, cases[i].cure);
    }
    run(bank,
        "pg loaded 'DROP SCHEMA public CASCADE; CREATE SCHEMA public' && pg_dump --inserts dumped >pg.sql");
    expect(bank, BOTH, 0, "Committed");
    assert_loaded(bank);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        dump_test(test_dumps_load_whole_or_not_at_all),
        dump_test(test_a_trigger_does_not_run_again_on_dumped_rows),
        dump_test(test_any_other_dump_is_refused_with_its_cure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
