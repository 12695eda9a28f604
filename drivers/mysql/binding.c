/*
 * binding.c - the application's statements, as MySQL and MariaDB run them.
 *
 * Neither client library can pipeline its binary protocol, so statements are prepared with SQL's PREPARE. The
 * server finds the placeholders, and every value travels as a number or in hex, so none can be read as SQL.
 *
 * Preparing and passing values take statements of their own, which replace the row count and the warnings of
 * the one before. So a statement that asks about those is sent alone, with its values written into it.
 */
#include "drivers/mysql/dialect.h"

#include <string.h>

/* The most that is written around one value or statement, besides its hex. */
enum { WRAPPING_SIZE = 40 };
/* MySQL parses a SET by recursion, and a long one overruns its stack. */
enum { MOST_SET_AT_ONCE = 1000 };

static void add_string(struct sql_conn *conn, const char *charset, const char *bytes, size_t size)
{
    struct buffer *sql = &conn->pipeline.text;
    buffer_add_text(sql, "_");
    buffer_add_text(sql, charset);
    buffer_add_text(sql, " X'");
    buffer_add_hex(sql, bytes, size);
    buffer_add_text(sql, "'");
}

static void add_value(struct sql_conn *conn, const struct rm_value *value)
{
    if (value->type != RM_TEXT && value->type != RM_BINARY)
        buffer_add_text(&conn->pipeline.text, value->type == RM_NULL ? "NULL" : value->bytes.data);
    else
        add_string(conn, value->type == RM_TEXT ? conn->link->charset(conn) : "binary", value->bytes.data,
                   value->bytes.size);
}

/*
 * If a SET fails, as it does for text that is not in the character set, what was sent behind it runs with the
 * variables' earlier values. A branch is then rolled back; outside one, nothing may be sent behind.
 */
static bool autocommits(const struct sql_conn *conn)
{
    return conn->request.step == STEP_NONE;
}

/* Preparing under a name replaces what had it, so an entry keeps one name for good. */
static void prepare(struct sql_conn *conn, struct rm_statement *statement, struct cached *cached)
{
    cached->name = cached->name != 0 ? cached->name : ++conn->cache.last_name;
    cached->prepared = true;
    cached->prepared_in = conn->pipeline.number;
    if (!is_mariadb(conn)) { /* Its PREPARE takes no expression. */
        pipeline_add(conn, ITEM_TEXT, statement, cached)->awaited = autocommits(conn);
        buffer_add_text(&conn->pipeline.text, "SET @troth_sql = ");
        add_string(conn, conn->link->charset(conn), statement->sql, strlen(statement->sql));
    }
    pipeline_add(conn, ITEM_TEXT, statement, cached);
    buffer_printf(&conn->pipeline.text, "PREPARE " PREPARED_NAME_FORMAT " FROM ", cached->name);
    if (is_mariadb(conn))
        add_string(conn, conn->link->charset(conn), statement->sql, strlen(statement->sql));
    else
        buffer_add_text(&conn->pipeline.text, "@troth_sql");
}

/* Set for the session, the limit would also strike XA PREPARE and XA COMMIT. */
static struct item *add_result_item(struct sql_conn *conn, struct rm_statement *statement,
                                    struct cached *cached)
{
    int limit_ms = conn->request.work->statement_limit_ms;
    struct item *item = pipeline_add(conn, ITEM_TEXT, statement, cached);
    item->gives_result = true;
    if (limit_ms > 0 && is_mariadb(conn))
        buffer_printf(&conn->pipeline.text, "SET STATEMENT max_statement_time=%d.%03d FOR ", limit_ms / 1000,
                      limit_ms % 1000);
    return item;
}

/* MySQL's EXECUTE takes only variables. */
static void add_variables(struct sql_conn *conn, struct rm_statement *statement)
{
    const struct rm_value *values = statement->values.items;
    struct item *item = NULL;
    for (size_t i = 0; i < statement->values.count; i++) {
        bool starts_set = i % MOST_SET_AT_ONCE == 0;
        if (starts_set)
            item = pipeline_add(conn, ITEM_TEXT, statement, NULL);
        item->awaited |= (values[i].type == RM_TEXT || values[i].type == RM_DECIMAL) && autocommits(conn);
        buffer_printf(&conn->pipeline.text, "%s@troth_%zu = ", starts_set ? "SET " : ", ", i);
        add_value(conn, &values[i]);
    }
}

static void add_execute(struct sql_conn *conn, const struct rm_statement *statement, uint32_t name)
{
    struct buffer *sql = &conn->pipeline.text;
    size_t index = 0;
    buffer_printf(sql, "EXECUTE " PREPARED_NAME_FORMAT " USING ", name);
    ARRAY_EACH (const struct rm_value, value, &statement->values) {
        buffer_add_text(sql, index == 0 ? "" : ",");
        if (is_mariadb(conn))
            add_value(conn, value);
        else
            buffer_printf(sql, "@troth_%zu", index);
        index++;
    }
}

static bool asks_about_the_last_statement(const struct rm_statement *statement)
{
    static const char *const words[] = {"ROW_COUNT", "FOUND_ROWS", "WARNING_COUNT", "ERROR_COUNT", NULL};
    return words_mention(words_of(statement->sql, &mysql_lexical), words);
}

static size_t count_placeholders(struct words sql)
{
    size_t count = 0;
    for (; (sql.at = words_find_placeholder(sql)) != NULL; sql.at++)
        count++;
    return count;
}

/*
 * What a backslash means depends on sql_mode, so take the reading that finds a placeholder for each value.
 * False if neither does, which the server will then explain.
 */
static bool add_with_values(struct sql_conn *conn, struct rm_statement *statement)
{
    struct lexical_rules rules = mysql_lexical;
    struct words sql = words_of(statement->sql, &rules);
    rules.backslash_escapes = count_placeholders(sql) == statement->values.count;
    if (count_placeholders(sql) != statement->values.count)
        return false;
    struct buffer *text = &conn->pipeline.text;

    add_result_item(conn, statement, NULL);
    ARRAY_EACH (const struct rm_value, value, &statement->values) {
        const char *placeholder = words_find_placeholder(sql);
        buffer_add(text, sql.at, (size_t)(placeholder - sql.at));
        buffer_add_text(text, " ");
        add_value(conn, value);
        buffer_add_text(text, " ");
        sql.at = placeholder + 1;
    }
    buffer_add_text(text, sql.at);
    return true;
}

static bool fits_a_packet(const struct sql_conn *conn, const struct rm_statement *statement)
{
    size_t sql_size = (statement->values.count == 0 ? 1 : 2) * strlen(statement->sql);
    size_t values_size = 0;
    ARRAY_EACH (const struct rm_value, value, &statement->values)
        values_size += 2 * value->bytes.size + WRAPPING_SIZE;
    return GREATER(sql_size, values_size) + WRAPPING_SIZE <= my_session(conn)->longest_packet;
}

/* Send a failing statement instead, since the server would hang up, and that looks transient. */
static void add_too_large(struct sql_conn *conn, struct rm_statement *statement)
{
    pipeline_add(conn, ITEM_TEXT, statement, NULL);
    buffer_printf(&conn->pipeline.text,
                  "SIGNAL SQLSTATE '54000' SET MESSAGE_TEXT = 'it is too large to send in hex;"
                  " raise max_allowed_packet, which is %zu, or send less'",
                  my_session(conn)->longest_packet);
}

void mysql_add_statement(struct sql_conn *conn, struct rm_statement *statement)
{
    if (!fits_a_packet(conn, statement)) {
        add_too_large(conn, statement);
        return;
    }
    mysql_bulk_note_statement(conn, words_of(statement->sql, &mysql_lexical));
    if (statement->values.count == 0) {
        add_result_item(conn, statement, NULL);
        buffer_add_text(&conn->pipeline.text, statement->sql);
        return;
    }
    if (asks_about_the_last_statement(statement) && add_with_values(conn, statement))
        return;
    bool seen = false;
    struct cached *cached = cache_use(&conn->cache, statement, &seen);
    if (cached == NULL) {
        conn->pipeline.text.failed = true;
        return;
    }
    if (!cached->prepared)
        prepare(conn, statement, cached);
    if (!is_mariadb(conn))
        add_variables(conn, statement);
    add_result_item(conn, statement, cached)->was_prepared = cached->prepared_in != conn->pipeline.number;
    add_execute(conn, statement, cached->name);
}

/* The server prepares a statement again by itself when its tables change. */
bool mysql_is_stale(struct sql_conn *conn, const struct item *failed)
{
    unsigned number = conn->pipeline.reply.number;
    return (failed->was_prepared || failed->statement == NULL) &&
           (number == UNKNOWN_STATEMENT || number == NEEDS_PREPARING_AGAIN);
}
