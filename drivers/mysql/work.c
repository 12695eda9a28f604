/*
 * work.c - the application's statements, as MySQL and MariaDB run them.
 *
 * Neither client library can pipeline its binary protocol, so statements are prepared with SQL's PREPARE. The
 * server finds the placeholders, and every value travels as a number or in hex, so none can be read as SQL.
 */
#include "drivers/mysql/dialect.h"

#include <string.h>

enum { UNKNOWN_STATEMENT = 1243, NEEDS_PREPARING_AGAIN = 1615 };

static void add_string(struct sql_conn *conn, const char *charset, const char *bytes, size_t size)
{
    struct buffer *sql = &conn->flight.text;
    buffer_add_text(sql, "_");
    buffer_add_text(sql, charset);
    buffer_add_text(sql, " X'");
    buffer_add_hex(sql, bytes, size);
    buffer_add_text(sql, "'");
}

static void add_value(struct sql_conn *conn, const struct rm_value *value)
{
    if (value->type != RM_TEXT && value->type != RM_BINARY)
        buffer_add_text(&conn->flight.text, value->type == RM_NULL ? "NULL" : value->bytes.data);
    else
        add_string(conn, value->type == RM_TEXT ? conn->link->charset(conn) : "binary", value->bytes.data,
                   value->bytes.size);
}

static struct item *add_item(struct sql_conn *conn, struct rm_statement *statement, struct cached *cached)
{
    struct item *item = flight_add(conn, ITEM_TEXT);
    item->statement = statement;
    item->cached = cached;
    return item;
}

/* Preparing under a name replaces what had it, so an entry keeps one name for good. */
static void prepare(struct sql_conn *conn, struct rm_statement *statement, struct cached *cached)
{
    cached->name = cached->name != 0 ? cached->name : ++conn->cache.last_name;
    cached->prepared = true;
    cached->prepared_in = conn->flight.number;
    add_item(conn, statement, cached);
    buffer_add_text(&conn->flight.text, "SET @troth_sql = ");
    add_string(conn, conn->link->charset(conn), statement->sql, strlen(statement->sql));
    add_item(conn, statement, cached);
    buffer_printf(&conn->flight.text, "PREPARE " PREPARED_NAME_FORMAT " FROM @troth_sql", cached->name);
}

/* MySQL's EXECUTE takes only variables. */
static void add_variables(struct sql_conn *conn, struct rm_statement *statement)
{
    size_t index = 0;
    add_item(conn, statement, NULL);
    ARRAY_EACH (const struct rm_value, value, &statement->values) {
        buffer_printf(&conn->flight.text, "%s@troth_%zu = ", index == 0 ? "SET " : ", ", index);
        add_value(conn, value);
        index++;
    }
}

static void add_execute(struct sql_conn *conn, const struct rm_statement *statement, uint32_t name)
{
    struct buffer *sql = &conn->flight.text;
    size_t index = 0;
    buffer_printf(sql, "EXECUTE " PREPARED_NAME_FORMAT " USING ", name);
    ARRAY_EACH (const struct rm_value, value, &statement->values) {
        buffer_add_text(sql, index == 0 ? "" : ",");
        if (conn->is_mariadb)
            add_value(conn, value);
        else
            buffer_printf(sql, "@troth_%zu", index);
        index++;
    }
}

void mysql_add_statement(struct sql_conn *conn, struct rm_statement *statement)
{
    if (statement->values.count == 0) {
        add_item(conn, statement, NULL)->gives_result = true;
        buffer_add_text(&conn->flight.text, statement->sql);
        return;
    }
    bool seen = false;
    struct cached *cached = cache_use(&conn->cache, statement, &seen);
    if (cached == NULL) {
        conn->flight.text.failed = true;
        return;
    }
    if (!cached->prepared)
        prepare(conn, statement, cached);
    if (!conn->is_mariadb)
        add_variables(conn, statement);
    struct item *item = add_item(conn, statement, cached);
    item->gives_result = true;
    item->was_prepared = cached->prepared_in != conn->flight.number;
    add_execute(conn, statement, cached->name);
}

/* The server prepares a statement again by itself when its tables change. */
bool mysql_may_be_stale(const struct reply *error)
{
    return error->number == UNKNOWN_STATEMENT || error->number == NEEDS_PREPARING_AGAIN;
}
