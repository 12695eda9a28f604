#include "tests/facts/facts.h"

#include "tests/facts/impostor.h"

#include <stdatomic.h>
#include <stdio.h>

static struct undo {
    enum server server;
    char sql[200];
} undos[8];
static size_t undo_count;

static bool billing_has_option;

static PGconn *orders;
static MYSQL *billing;

static const char *awaited_warning;
static atomic_int warning_count;

void undo_later(enum server server, const char *sql)
{
    assert_true(undo_count < sizeof undos / sizeof *undos);
    struct undo *undo = &undos[undo_count++];
    undo->server = server;
    snprintf(undo->sql, sizeof undo->sql, "%s", sql);
}

int facts_tear_down(void **state)
{
    bystander_leave();
    impostor_stop();
    if (subject != NULL)
        monitor_close(RMID);
    int status = bank_tear_down(state);
    while (undo_count > 0) {
        const struct undo *undo = &undos[--undo_count];
        if (strncmp(undo->sql, "DROP", 4) == 0)
            server_reset(undo->server); /* A branch that was left behind would block it. */
        server_run(undo->server, undo->sql);
    }
    if (billing_has_option) {
        server_run(BILLING, "FLUSH ENGINE LOGS"); /* Or recovery could need a binary log that is gone. */
        restart(BILLING);
    }
    billing_has_option = false;
    return status;
}

void set_for_test(enum server server, const char *name, const char *value)
{
    if (server == BILLING) {
        undo_later(BILLING, text("SET GLOBAL %s = DEFAULT", name));
        server_run(BILLING, text("SET GLOBAL %s = %s", name, value));
        return;
    }
    undo_later(ORDERS, "SELECT pg_reload_conf()");
    undo_later(ORDERS, text("ALTER SYSTEM RESET %s", name));
    server_run(ORDERS, text("ALTER SYSTEM SET %s = '%s'", name, value));
    server_run(ORDERS, "SELECT pg_reload_conf()");
    assert_eventually(
        server_number(ORDERS, text("SELECT (current_setting('%s') = '%s')::int", name, value)) == 1,
        PATIENCE_MS);
}

PGconn *bystander_orders(void)
{
    if (orders == NULL)
        orders = server_connect_orders();
    return orders;
}

void bystander_run(enum server server, const char *sql)
{
    if (server == BILLING && billing == NULL)
        billing = server_connect_billing();
    if (server == ORDERS ? !pq_run(bystander_orders(), sql) : !my_run(billing, sql))
        fail_msg("%s: %s", sql, server == ORDERS ? PQerrorMessage(orders) : mysql_error(billing));
}

void bystander_leave(void)
{
    PQfinish(orders);
    if (billing != NULL)
        mysql_close(billing);
    orders = NULL;
    billing = NULL;
}

const char *create_clerk(enum server server)
{
    server_run(server, "DROP USER IF EXISTS clerk");
    undo_later(server, "DROP USER IF EXISTS clerk");
    server_run(server,
               server == ORDERS ? "CREATE USER clerk PASSWORD 'pw'" : "CREATE USER clerk IDENTIFIED BY 'pw'");
    if (server == BILLING)
        server_run(BILLING, "GRANT SELECT, UPDATE ON billing.* TO clerk");
    if (server == BILLING && !billing_is_mariadb())
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO clerk");
    return text("%s://clerk:pw@127.0.0.1:%d/%s", server == ORDERS ? "postgresql" : "mysql",
                server_port(server), server_name(server));
}

void configure_urls(struct bank *bank, const char *orders_url, const char *billing_url)
{
    bank_configure(
        bank, "",
        text("[resource orders]\nurl = %s\n[resource billing]\nurl = %s\n", orders_url, billing_url));
}

static void count_warning(void *unused, troth_log_level level, const char *message)
{
    (void)unused;
    warning_count += level == TROTH_LOG_WARNING && strstr(message, awaited_warning) != NULL;
}

void open_listening_for(struct bank *bank, const char *part)
{
    troth_config *config;
    awaited_warning = part;
    warning_count = 0;
    assert_result(troth_config_load(NULL, &config, &bank->err), TROTH_OK, &bank->err);
    troth_config_on_log(config, count_warning, NULL);
    troth_result result = troth_open_config(config, &bank->tm, &bank->err);
    troth_config_free(config);
    assert_result(result, TROTH_OK, &bank->err);
    assert_result(troth_session_open(bank->tm, &bank->session, &bank->err), TROTH_OK, &bank->err);
}

int warnings_heard(void)
{
    return warning_count;
}

void kill_victim_at(int step)
{
    victim_kill(&(struct victim){.api = VICTIM_NATIVE, .account = 1, .step = step});
}

void restart(enum server server)
{
    server_kill(server);
    server_start(server);
}

void restart_billing_with(const char *option)
{
    billing_has_option = true;
    server_kill(BILLING);
    sandbox_run("start billing %s", option);
}

void make_prepares_wait_for_lock(void)
{
    undo_later(ORDERS, "DROP FUNCTION IF EXISTS dawdle CASCADE");
    /* Without the connection check, nothing but recovery can end the session. */
    server_run(ORDERS, "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql"
                       " SET client_connection_check_interval = 0"
                       " AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';"
                       "CREATE CONSTRAINT TRIGGER dawdle AFTER UPDATE ON accounts INITIALLY DEFERRED"
                       " FOR EACH ROW EXECUTE FUNCTION dawdle()");
}
