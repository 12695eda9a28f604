#include "tests/support/bank.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static void create_accounts(enum server server)
{
    server_reset(server);
    server_run(server, "DROP TABLE IF EXISTS accounts CASCADE");
    server_run(server, "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL)");
    const char *rows = "";
    for (int id = 1; id <= ACCOUNT_COUNT; id++)
        rows = text("%s%s(%d,%d)", rows, id == 1 ? "" : ",", id, OPENING_BALANCE);
    server_run(server, text("INSERT INTO accounts VALUES %s", rows));
}

int bank_set_up(void **state)
{
    struct bank *bank = calloc(1, sizeof *bank);
    assert_non_null(bank);
    *state = bank;
    create_accounts(ORDERS);
    create_accounts(BILLING);
    scratch_create(bank->directory);
    snprintf(bank->decisions, sizeof bank->decisions, "decisions");
    assert_int_equal(mkdir(text("%s/decisions", bank->directory), 0770), 0);
    bank_configure(bank, "", NULL);
    return setenv("TROTH_CONFIG", text("%s/troth.ini", bank->directory), 1);
}

int bank_tear_down(void **state)
{
    struct bank *bank = *state;
    bank_close(bank);
    scratch_remove(bank->directory);
    free(bank);
    return 0;
}

const char *resource_section(const char *name, const char *url)
{
    return text("[resource %s]\nurl = %s\n", name, url);
}

const char *resources_in_clear(void)
{
    return text("%s%s", resource_section("orders", server_url(ORDERS)),
                resource_section("billing", billing_url_in_clear()));
}

void bank_configure(struct bank *bank, const char *troth_lines, const char *resource_sections)
{
    if (resource_sections == NULL)
        resource_sections = text("[resource orders]\nurl = %s\n[resource billing]\nurl = %s\n",
                                 bank_drivers.url(ORDERS), bank_drivers.url(BILLING));
    write_file(text("%s/troth.ini", bank->directory), text("[troth]\nname = bank\ndecisions = %s\n%s\n%s",
                                                           bank->decisions, troth_lines, resource_sections));
}

void bank_configure_patterns(struct bank *bank, const char *troth_lines)
{
    bank_configure(bank, troth_lines,
                   text("%spatterns = true\n%spatterns = true\n",
                        resource_section("orders", server_url(ORDERS)),
                        resource_section("billing", billing_url_in_clear())));
}

void bank_drop_store_tables(void)
{
    server_run(ORDERS,
               "DO $$ DECLARE t text; BEGIN FOR t IN SELECT tablename FROM pg_tables"
               " WHERE tablename LIKE 'troth%' LOOP EXECUTE format('DROP TABLE %I', t); END LOOP; END $$");
    MYSQL *conn = server_connect_billing();
    assert_int_equal(mysql_query(conn, "SHOW TABLES LIKE 'troth%'"), 0);
    MYSQL_RES *tables = mysql_store_result(conn);
    for (MYSQL_ROW row; (row = mysql_fetch_row(tables)) != NULL;)
        assert_true(my_run(conn, text("DROP TABLE %s", row[0])));
    mysql_free_result(tables);
    mysql_close(conn);
}

void bank_use_store(struct bank *bank, const char *decisions)
{
    snprintf(bank->decisions, sizeof bank->decisions, "%s", decisions);
    bank_drop_store_tables();
    bank_configure(bank, "", NULL);
    troth_config *config;
    assert_result(troth_config_load(NULL, &config, &bank->err), TROTH_OK, &bank->err);
    troth_result result = troth_init(config, &bank->err);
    troth_config_free(config);
    assert_result(result, TROTH_OK, &bank->err);
}

void bank_open(struct bank *bank)
{
    assert_result(troth_open(NULL, &bank->tm, &bank->err), TROTH_OK, &bank->err);
    assert_result(troth_session_open(bank->tm, &bank->session, &bank->err), TROTH_OK, &bank->err);
}

void bank_close(struct bank *bank)
{
    troth_close(bank->tm);
    bank->tm = NULL;
    bank->session = NULL;
}

void bank_begin(struct bank *bank, const troth_options *options)
{
    assert_result(troth_begin(bank->session, options, &bank->err), TROTH_OK, &bank->err);
}

void bank_begin_transfer(struct bank *bank, int account)
{
    if (bank->tm == NULL)
        bank_open(bank);
    bank_begin(bank, NULL);
    assert_true(session_transfer(bank->session, account, 10));
}

void assert_transfer_works(struct bank *bank, int account)
{
    bank_begin_transfer(bank, account);
    assert_commit(bank, TROTH_OK);
    assert_moved(account, 10);
}

int bank_troth(struct bank *bank, const char *arguments)
{
    return shell_run(&bank->shell, "'%s/troth' %s", BUILD_DIRECTORY, arguments);
}

void assert_troth(struct bank *bank, const char *arguments, int status, const char *words)
{
    if (bank_troth(bank, arguments) != status)
        fail_msg("troth %s gave %d, not %d: %s", arguments, bank->shell.status, status, bank->shell.output);
    assert_contains(bank->shell.output, words);
    assert_null(strstr(bank->shell.output, sandbox_password()));
    assert_null(strchr(bank->shell.output, '\033'));
}

bool bank_try(struct bank *bank, const char *command)
{
    return shell_run(&bank->shell, "cd '%s' && %s", bank->directory, command) == 0;
}

void bank_run(struct bank *bank, const char *command)
{
    if (!bank_try(bank, command))
        fail_msg("%s: %s", command, bank->shell.output);
}

bool pq_run(PGconn *conn, const char *sql)
{
    PGresult *result = PQexec(conn, sql);
    ExecStatusType status = PQresultStatus(result);
    PQclear(result);
    return status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK;
}

bool my_run(MYSQL *conn, const char *sql)
{
    if (mysql_query(conn, sql) != 0)
        return false;
    mysql_free_result(mysql_store_result(conn));
    return mysql_errno(conn) == 0;
}

static bool run_natively(troth_session *session, enum server server, const char *sql)
{
    return server == ORDERS ? pq_run(troth_pq(session, "orders"), sql)
                            : my_run(troth_mysql(session, "billing"), sql);
}

struct bank_drivers bank_drivers = {server_url, run_natively, .take_batches = true};

bool session_run(troth_session *session, enum server server, const char *sql)
{
    return bank_drivers.run(session, server, sql);
}

bool session_transfer(troth_session *session, int account, int amount)
{
    return session_run(session, ORDERS,
                       text("UPDATE accounts SET balance = balance - %d WHERE id = %d", amount, account)) &&
           session_run(session, BILLING,
                       text("UPDATE accounts SET balance = balance + %d WHERE id = %d", amount, account));
}

void batch_add_transfer(troth_batch *batch, int account, int amount)
{
    size_t debit =
        troth_batch_add(batch, "orders", "UPDATE accounts SET balance = balance - $1 WHERE id = $2", 1);
    size_t credit =
        troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance + ? WHERE id = ?", 1);
    for (size_t statement = debit; statement <= credit && statement != SIZE_MAX; statement++) {
        troth_batch_int(batch, statement, 1, amount);
        troth_batch_int(batch, statement, 2, account);
    }
}

troth_outcome await_outcome(troth_tm *tm, const char *id)
{
    troth_outcome outcome;
    for (int64_t give_up_ms = test_now_ms() + 30000; test_now_ms() < give_up_ms; test_sleep_ms(50)) {
        if (troth_lookup(tm, id, &outcome, NULL) == TROTH_OK && outcome != TROTH_OUTCOME_PENDING)
            return outcome;
    }
    return TROTH_OUTCOME_PENDING;
}

bool is_unlocked(enum server server, int account)
{
    return server_try(server, text("SELECT 1 FROM accounts WHERE id = %d FOR UPDATE NOWAIT", account));
}

long long bank_balance(enum server server, int account)
{
    return server_number(server, text("SELECT balance FROM accounts WHERE id = %d", account));
}

void assert_moved(int account, int amount)
{
    assert_int_equal(bank_balance(ORDERS, account), OPENING_BALANCE - amount);
    assert_int_equal(bank_balance(BILLING, account), OPENING_BALANCE + amount);
    assert_int_equal(server_prepared_count(ORDERS), 0);
    assert_int_equal(server_prepared_count(BILLING), 0);
}

void assert_recovers(struct bank *bank, int account, int amount)
{
    assert_troth(bank, "recover", 0, "");
    assert_moved(account, amount);
}
