/*
 * failures.c - asks MariaDB whether one of the application's statements has failed in the branch.
 *
 * The server undoes only that statement, and ODBC shows its error to nobody else. But the session counts the
 * statements that were undone, and keeps the last error until another statement uses a table. Neither gives
 * an order, so each ROLLBACK TO SAVEPOINT is taken to answer one failure.
 */
#include "drivers/odbc/connection.h"

#include "xa/base/os.h"

#include <stdlib.h>
#include <string.h>

#define UNDONE "'HANDLER_ROLLBACK', 'HANDLER_SAVEPOINT_ROLLBACK'"
#define REFUSED "'ACCESS_DENIED_ERRORS', 'MAX_STATEMENT_TIME_EXCEEDED'"
#define ANSWERS "'COM_ROLLBACK_TO_SAVEPOINT'"
#define COUNTER(names) "SUM(IF(variable_name IN (" names "), variable_value, 0))"

/* The WHERE spares the server from working out hundreds of other variables, some of them under locks. */
/* clang-format off */
static const char counters_sql[] =
    "SELECT " COUNTER(UNDONE) ", " COUNTER(REFUSED) ", " COUNTER(ANSWERS) ", 1 + (@@log_bin AND @@sql_log_bin)"
    " FROM information_schema.session_status WHERE variable_name IN (" UNDONE ", " REFUSED ", " ANSWERS ") LIMIT 1";
/* clang-format on */

static bool ask(struct odbc_conn *conn, const char *sql)
{
    wire_arm(&conn->sql.wire, os_now_ms() + PROBE_MS);
    bool answered = odbc_run(conn, sql);
    wire_disarm(&conn->sql.wire);
    return answered;
}

static int64_t number_in(const struct odbc_conn *conn, size_t column)
{
    return strtoll(rows_text(&conn->rows, 0, column), NULL, 10);
}

static bool read_counters(struct odbc_conn *conn, struct counters *counters)
{
    if (!ask(conn, counters_sql))
        return false;
    *counters =
        (struct counters){number_in(conn, 0), number_in(conn, 1), number_in(conn, 2), number_in(conn, 3)};
    return true;
}

/* Without an answer they stay at zero, so that any failure of the session counts. */
void odbc_start_counting(struct odbc_conn *conn)
{
    conn->at_start = (struct counters){0};
    (void)read_counters(conn, &conn->at_start);
}

/* SHOW gives no SQLSTATE, and GET DIAGNOSTICS needs the error's place among the warnings. */
static void read_sqlstate(struct odbc_conn *conn, struct reply *error)
{
    size_t row = 0;
    char sql[96];
    if (!ask(conn, "SHOW WARNINGS LIMIT 65535"))
        return;
    while (row < rows_count(&conn->rows) && strcmp(rows_text(&conn->rows, row, 0), "Error") != 0)
        row++;
    line_format(sql, sizeof sql, "GET DIAGNOSTICS CONDITION %zu @troth_state = RETURNED_SQLSTATE", row + 1);
    if (row < rows_count(&conn->rows) && ask(conn, sql) && ask(conn, "SELECT @troth_state LIMIT 1"))
        line_format(error->sqlstate, sizeof error->sqlstate, "%s", rows_text(&conn->rows, 0, 0));
}

static bool read_last_error(struct odbc_conn *conn, struct reply *error)
{
    enum { COLUMN_NUMBER = 1, COLUMN_MESSAGE };
    if (!ask(conn, "SHOW ERRORS LIMIT 1"))
        return false;
    if (rows_count(&conn->rows) > 0) {
        *error = (struct reply){.status = REPLY_ERROR, .number = (unsigned)number_in(conn, COLUMN_NUMBER)};
        line_format(error->message, sizeof error->message, "%s", rows_text(&conn->rows, 0, COLUMN_MESSAGE));
        read_sqlstate(conn, error);
    }
    return true;
}

static bool has_unanswered_failure(const struct counters *start, const struct counters *now, bool last_failed)
{
    int64_t answers = now->savepoint_rollbacks - start->savepoint_rollbacks;
    if (answers == 0 && last_failed)
        return true;
    /* Each engine may count once for a failure, and once more for its answer. */
    return now->undone - start->undone > 2 * now->engines * answers ||
           now->refused - start->refused > answers;
}

enum link_state odbc_find_failure(struct odbc_conn *conn, struct reply *error)
{
    struct counters now;
    struct reply last = {.status = REPLY_OK};
    if (!read_last_error(conn, &last) || !read_counters(conn, &now)) {
        bool is_undone = conn->reply.number == WRONG_STATE && last.status == REPLY_ERROR;
        *error = is_undone ? last : conn->reply;
        return conn->reply.status == REPLY_LOST ? LINK_LOST : LINK_FAILED;
    }
    if (!has_unanswered_failure(&conn->at_start, &now, last.status == REPLY_ERROR))
        return LINK_IN_TRANSACTION;
    *error = last;
    if (last.status == REPLY_OK)
        *error =
            (struct reply){.status = REPLY_ERROR,
                           .message = "ODBC does not say which; check each result, and to go on after an "
                                      "error, roll back to a savepoint"};
    return LINK_FAILED;
}
