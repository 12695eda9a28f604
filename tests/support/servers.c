#include "tests/support/servers.h"

#include "tests/support/testing.h"

#include <stdio.h>
#include <stdlib.h>

enum server other_server(enum server server)
{
    return server == ORDERS ? BILLING : ORDERS;
}

const char *server_name(enum server server)
{
    return server == ORDERS ? "orders" : "billing";
}

static const char *setting(const char *key)
{
    char line[512];
    const char *value = NULL;
    FILE *file = fopen(text("%s/settings", sandbox_directory()), "re");
    assert_non_null(file);
    while (value == NULL && fgets(line, sizeof line, file) != NULL) {
        const char *after = line + strlen(key);
        if (strncmp(line, key, strlen(key)) == 0 && *after++ == '=')
            value = text("%.*s", (int)strcspn(after, "\n"), after);
    }
    fclose(file);
    assert_non_null(value);
    return value;
}

const char *sandbox_password(void)
{
    return setting("PASSWORD");
}

static int substitute_ports[BILLING + 1];

void server_substitute(enum server server, int port)
{
    substitute_ports[server] = port;
}

int server_port(enum server server)
{
    if (substitute_ports[server] != 0)
        return substitute_ports[server];
    return (int)strtol(setting(server == ORDERS ? "PG_PORT" : "MY_PORT"), NULL, 10);
}

const char *server_url_at(enum server server, int port, const char *database)
{
    return text("%s://troth:%s@127.0.0.1:%d/%s", server == ORDERS ? "postgresql" : "mysql",
                sandbox_password(), port, database);
}

const char *server_url(enum server server)
{
    return server_url_at(server, server_port(server), server_name(server));
}

const char *billing_url_in_clear(void)
{
    return text("%s?ssl-mode=disabled", server_url(BILLING));
}

bool billing_is_mariadb(void)
{
    return server_number(BILLING, "SELECT VERSION() LIKE '%MariaDB%'") == 1;
}

const char *server_pg_dump(void)
{
    return text("%s/pg_dump", setting("PG_BIN"));
}

struct answer {
    bool ok;
    int row_count;
    long long first;
    char error[512];
};

static void ignore_notice(void *unused, const char *message)
{
    (void)unused, (void)message;
}

void server_export_orders(void)
{
    PGconn *model = server_connect_orders();
    setenv("PGHOST", PQhost(model), 1);
    setenv("PGPORT", PQport(model), 1);
    setenv("PGUSER", PQuser(model), 1);
    setenv("PGPASSWORD", PQpass(model), 1);
    setenv("PGDATABASE", PQdb(model), 1);
    PQfinish(model);
}

PGconn *server_connect_orders(void)
{
    PGconn *conn = PQconnectdb(server_url(ORDERS));
    PQsetNoticeProcessor(conn, ignore_notice, NULL);
    PQclear(PQexec(conn, "SET lock_timeout = '10s'"));
    return conn;
}

MYSQL *server_connect_billing(void)
{
    MYSQL *conn = mysql_init(NULL);
    if (mysql_real_connect(conn, "127.0.0.1", "troth", sandbox_password(), "billing",
                           (unsigned)server_port(BILLING), NULL, 0) != NULL)
        mysql_query(conn, "SET innodb_lock_wait_timeout = 10, lock_wait_timeout = 10");
    return conn;
}

static struct answer ask_orders(const char *sql)
{
    PGconn *conn = server_connect_orders();
    PGresult *result = PQexec(conn, sql);
    struct answer answer = {.row_count = PQntuples(result)};
    answer.ok = PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
    answer.first =
        answer.row_count > 0 && PQnfields(result) > 0 ? strtoll(PQgetvalue(result, 0, 0), NULL, 10) : 0;
    snprintf(answer.error, sizeof answer.error, "%s", PQerrorMessage(conn));
    PQclear(result);
    PQfinish(conn);
    return answer;
}

static struct answer ask_billing(const char *sql)
{
    MYSQL *conn = server_connect_billing();
    struct answer answer = {.ok = mysql_errno(conn) == 0 && mysql_query(conn, sql) == 0};
    MYSQL_RES *result = answer.ok ? mysql_store_result(conn) : NULL;
    if (result != NULL) {
        MYSQL_ROW row = mysql_fetch_row(result);
        answer.row_count = (int)mysql_num_rows(result);
        answer.first = row != NULL && row[0] != NULL ? strtoll(row[0], NULL, 10) : 0;
        mysql_free_result(result);
    }
    snprintf(answer.error, sizeof answer.error, "%s", mysql_error(conn));
    mysql_close(conn);
    return answer;
}

static struct answer ask(enum server server, const char *sql)
{
    return server == ORDERS ? ask_orders(sql) : ask_billing(sql);
}

static struct answer insist(enum server server, const char *sql)
{
    struct answer answer = ask(server, sql);
    if (!answer.ok)
        fail_msg("%s: %s: %s", server_name(server), sql, answer.error);
    return answer;
}

bool server_try(enum server server, const char *sql)
{
    return ask(server, sql).ok;
}

void server_run(enum server server, const char *sql)
{
    insist(server, sql);
}

long long server_number(enum server server, const char *sql)
{
    struct answer answer = insist(server, sql);
    assert_true(answer.row_count > 0);
    return answer.first;
}

int server_prepared_count(enum server server)
{
    if (server == ORDERS)
        return insist(server, "SELECT FROM pg_prepared_xacts WHERE database = current_database()").row_count;
    int least = insist(server, "XA RECOVER").row_count;
    /* MySQL also lists a commit in one phase while that is under way. */
    for (int left = least == 0 || billing_is_mariadb() ? 0 : 3; left > 0 && least > 0; left--) {
        test_sleep_ms(50);
        int count = insist(server, "XA RECOVER").row_count;
        least = count < least ? count : least;
    }
    return least;
}

int prepared_count(void)
{
    return server_prepared_count(ORDERS) + server_prepared_count(BILLING);
}

/* Each of these returns whether it found anything to clear away. */
static bool sweep_orders(void)
{
    PGconn *conn = server_connect_orders();
    PQclear(PQexec(conn, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                         " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"));
    PGresult *gids =
        PQexec(conn, "SELECT quote_literal(gid) FROM pg_prepared_xacts WHERE database = current_database()");
    int count = PQntuples(gids);
    for (int i = 0; i < count; i++)
        PQclear(PQexec(conn, text("ROLLBACK PREPARED %s", PQgetvalue(gids, i, 0))));
    PQclear(gids);
    PQfinish(conn);
    return count > 0;
}

static const char *hex(const char *bytes, size_t size)
{
    char digits[257] = "";
    for (size_t i = 0; i < size; i++)
        snprintf(digits + 2 * i, 3, "%02x", (unsigned char)bytes[i]);
    return text("%s", digits);
}

static bool sweep_billing(void)
{
    MYSQL *conn = server_connect_billing();
    mysql_query(
        conn, "SELECT id FROM information_schema.processlist WHERE db IS NOT NULL AND id <> CONNECTION_ID()");
    MYSQL_RES *result = mysql_store_result(conn);
    assert_non_null(result);
    bool found = mysql_num_rows(result) > 0;
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) != NULL;)
        mysql_query(conn, text("KILL %s", row[0]));
    mysql_free_result(result);

    /* A branch that is still being detached can be lost by a rollback, so wait for a quiet round. */
    result = found || mysql_query(conn, "XA RECOVER") != 0 ? NULL : mysql_store_result(conn);
    for (MYSQL_ROW row; result != NULL && (row = mysql_fetch_row(result)) != NULL; found = true) {
        size_t gtrid_size = strtoul(row[1], NULL, 10);
        test_sleep_ms(found ? 0 : 100);
        mysql_query(conn, text("XA ROLLBACK X'%s',X'%s',%s", hex(row[3], gtrid_size),
                               hex(row[3] + gtrid_size, strtoul(row[2], NULL, 10)), row[0]));
    }
    mysql_free_result(result);
    mysql_close(conn);
    return found;
}

void server_reset(enum server server)
{
    if (!server_try(server, "SELECT 1"))
        server_start(server);
    assert_eventually(!(server == ORDERS ? sweep_orders() : sweep_billing()), 20000);
}

void server_kill(enum server server)
{
    sandbox_run("kill %s", server_name(server));
}

void server_start(enum server server)
{
    sandbox_run("start %s", server_name(server));
}
