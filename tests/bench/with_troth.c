/* with_troth.c - the contenders that are Troth's interactive calls: native, pooled, troth_run(), TX, and
 * ODBC. */
#include "tests/bench/load.h"

#include <stdio.h>
#include <tx.h>

static troth_tm *tm;
static bool through_odbc;
static _Thread_local troth_error err;

static void check(troth_result result)
{
    if (result != TROTH_OK)
        die(err.message);
}

static void check_tx(int code)
{
    if (code != TX_OK)
        die(troth_tx_error()->message);
}

troth_config *bench_config(void)
{
    troth_config *config;
    char section[64];
    char value[512];
    check(troth_config_new(&config, &err));
    check(troth_config_set(config, "troth", "name", "bench", &err));
    check(troth_config_set(config, "troth", "decisions", cell.decisions, &err));
    check(troth_config_set(config, "troth", "volatile_decisions", "true", &err));
    for (int i = 0; i < cell.databases; i++) {
        snprintf(section, sizeof section, "resource %s", database_names[i]);
        snprintf(value, sizeof value, "%s://troth:%s@127.0.0.1:%d/%s?%s", i % 2 == 0 ? "postgresql" : "mysql",
                 cell.password, cell.ports[i % 2], database_names[i],
                 i % 2 == 0 ? "sslmode=disable" : "ssl-mode=disabled");
        if (through_odbc)
            snprintf(value, sizeof value,
                     "odbc:DRIVER=%s;SERVER=127.0.0.1;PORT=%d;DATABASE=%s;UID=troth;PWD=%s",
                     i % 2 == 0 ? "PostgreSQL Unicode;SSLmode=disable;CommLog=0;Protocol=7.4-0"
                                : "MariaDB Unicode",
                     cell.ports[i % 2], database_names[i], cell.password);
        check(troth_config_set(config, section, "url", value, &err));
    }
    snprintf(value, sizeof value, "%d", cell.clients);
    check(troth_config_set(config, "troth", "pool_size", value, &err));
    if (cell.decisions[0] != '/')
        check(troth_init(config, &err));
    return config;
}

static void open_manager(void)
{
    troth_config *config = bench_config();
    check(troth_open_config(config, &tm, &err));
    troth_config_free(config);
}

static void close_manager(void)
{
    troth_close(tm);
}

static void open_session(struct client *client)
{
    check(troth_session_open(tm, &client->session, &err));
}

static void close_session(struct client *client)
{

    troth_session_close(client->session);
}

void fetch_handle(struct client *client, int database)
{
    if (database % 2 == 0)
        client->pq[database] = troth_pq(client->session, database_names[database]);
    else
        client->my[database] = troth_mysql(client->session, database_names[database]);
}

static void transact_natively(struct client *client)
{
    const char *all[MOST_DATABASES + 1] = {NULL};
    for (int i = 0; i < cell.databases; i++)
        all[i] = database_names[i];
    check(troth_begin(client->session, &(troth_options){.start = all}, &err));
    for (int i = 0; i < cell.databases; i++) {
        fetch_handle(client, i);
        run_statements(client, i);
    }
    check(troth_commit(client->session, &err));
}

static void hold_nothing(struct client *client)
{
    (void)client;
}

/* The pool has a session for each client, so this differs from native only by the cost of borrowing. */
static void transact_on_borrowed(struct client *client)
{
    check(troth_session_borrow(tm, 0, &client->session, &err));
    transact_natively(client);
    troth_session_close(client->session);
}

static bool update_account(struct client *client, int database)
{
    char sql[STATEMENT_SIZE];
    snprintf(sql, sizeof sql, "UPDATE accounts SET balance = balance + 1 WHERE id = %d",
             1 + draw(client, 2 + (uint64_t)database, cell.accounts));
    fetch_handle(client, database);
    if (database == 1)
        return client->my[1] != NULL && mysql_query(client->my[1], sql) == 0;
    PGresult *result = PQexec(client->pq[0], sql);
    bool updated = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return updated;
}

static bool transfer(troth_session *session, void *client)
{
    (void)session;
    int first = first_database(client);
    return update_account(client, first) && update_account(client, 1 - first);
}

static void run_transfer(struct client *client)
{
    check(troth_run(client->session, NULL, transfer, client, &err));
}

static void configure_tx(void)
{
    troth_config *config = bench_config();
    check(troth_tx_configure(config, &err));
    troth_config_free(config);
}

static void open_tx(struct client *client)
{
    check_tx(tx_open());
    client->session = troth_tx_session();
    for (int i = 0; i < cell.databases; i++)
        fetch_handle(client, i);
}

static void transact_by_tx(struct client *client)
{
    check_tx(tx_begin());
    for (int i = 0; i < cell.databases; i++)
        run_statements(client, i);
    check_tx(tx_commit());
}

static void close_tx(struct client *client)
{
    (void)client;
    check_tx(tx_close());
}

static void open_odbc_manager(void)
{
    through_odbc = true;
    open_manager();
}

static void open_odbc(struct client *client)
{
    open_session(client);
    for (int i = 0; i < cell.databases; i++) {
        SQLHDBC handle = troth_odbc(client->session, database_names[i]);
        if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, handle, &client->odbc[i])))
            die("cannot connect through ODBC");
    }
}

static void transact_by_odbc(struct client *client)
{
    char sql[STATEMENT_SIZE];
    check(troth_begin(client->session, NULL, &err));
    for (int i = 0; i < cell.databases * cell.statements; i++) {
        write_statement(client, i % cell.statements, sql);
        if (SQLExecDirect(client->odbc[i / cell.statements], (SQLCHAR *)sql, SQL_NTS) != SQL_SUCCESS)
            die("a statement failed through ODBC");
    }
    check(troth_commit(client->session, &err));
}

const struct contender troth_contenders[] = {
    {"native", open_manager, open_session, transact_natively, close_session, close_manager, NULL},
    {"tx", configure_tx, open_tx, transact_by_tx, close_tx, close_manager, NULL},
    {"run", open_manager, open_session, run_transfer, close_session, close_manager, NULL},
    {"pooled", open_manager, hold_nothing, transact_on_borrowed, hold_nothing, close_manager, NULL},
    {"odbc", open_odbc_manager, open_odbc, transact_by_odbc, close_session, close_manager, NULL},
};
