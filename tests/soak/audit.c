/* audit.c - what the servers hold, read without Troth. */
#include "tests/soak/soak.h"

enum { ON_BOTH = 1 << ORDERS | 1 << BILLING, SHOWN_AT_MOST = 10 };

void audit_create_tables(void)
{
    EACH_SERVER (server) {
        for (int count = ACCOUNT_COUNT; count < SOAK_ACCOUNTS; count += ACCOUNT_COUNT)
            server_run(server,
                       text("INSERT INTO accounts SELECT id + %d, balance FROM accounts WHERE id <= %d",
                            count, ACCOUNT_COUNT));
        server_run(server, "DROP TABLE IF EXISTS transfers");
        server_run(server, "CREATE TABLE transfers (id int PRIMARY KEY, account int, amount int)");
    }
}

static void mark(uint8_t *sides, unsigned count, const char *id_text, enum server server)
{
    unsigned long id = strtoul(id_text, NULL, 10);
    assert_true(id < count);
    sides[id] |= (uint8_t)(1 << server);
}

static void mark_orders(uint8_t *sides, unsigned count)
{
    PGconn *conn = server_connect_orders();
    PGresult *result = PQexec(conn, "SELECT id FROM transfers");
    assert_int_equal(PQresultStatus(result), PGRES_TUPLES_OK);
    for (int row = 0; row < PQntuples(result); row++)
        mark(sides, count, PQgetvalue(result, row, 0), ORDERS);
    PQclear(result);
    PQfinish(conn);
}

static void mark_billing(uint8_t *sides, unsigned count)
{
    MYSQL *conn = server_connect_billing();
    assert_int_equal(mysql_query(conn, "SELECT id FROM transfers"), 0);
    MYSQL_RES *result = mysql_store_result(conn);
    assert_non_null(result);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) != NULL;)
        mark(sides, count, row[0], BILLING);
    mysql_free_result(result);
    mysql_close(conn);
}

struct audit audit_transfers(const struct journal *journal)
{
    struct audit audit = {0};
    unsigned count = journal->count;
    uint8_t *sides = calloc(count + 1, 1);
    assert_non_null(sides);
    mark_orders(sides, count);
    mark_billing(sides, count);
    for (unsigned id = 0; id < count; id++) {
        enum answer answer = journal->entries[id].answer;
        audit.answers[answer]++;
        audit.present[answer] += sides[id] == ON_BOTH;
        audit.acknowledged_by_way[journal->entries[id].way] += answer == ACKNOWLEDGED;
        if (sides[id] != 0 && sides[id] != ON_BOTH && audit.half_done++ < SHOWN_AT_MOST)
            print_message("transfer %u, by %s, shows only on %s\n", id, ways[journal->entries[id].way].name,
                          server_name(sides[id] == 1 << ORDERS ? ORDERS : BILLING));
    }
    free(sides);
    return audit;
}

void assert_balances_match_transfers(void)
{
    long long total = 0;
    EACH_SERVER (server) {
        total += server_number(server, "SELECT sum(balance) FROM accounts");
        assert_int_equal(server_number(server, text("SELECT count(*) FROM accounts LEFT JOIN"
                                                    " (SELECT account, sum(amount) AS moved FROM transfers"
                                                    " GROUP BY account) sums ON account = id"
                                                    " WHERE balance <> %d + coalesce(moved, 0)",
                                                    OPENING_BALANCE)),
                         0);
    }
    assert_int_equal(total, 2 * SOAK_ACCOUNTS * OPENING_BALANCE);
}
