/*
 * exchange.c - runs our own statements through ODBC.
 *
 * Always by SQLExecDirect, with autocommit on. Given BEGIN through SQLPrepare, psqlODBC commits after the
 * next write; with autocommit off, it puts a BEGIN in front of COMMIT PREPARED.
 */
#include "drivers/odbc/connection.h"

#include <string.h>

enum { LONGEST_VALUE = 4096 };

void odbc_describe(const struct odbc_conn *conn, SQLSMALLINT type, SQLHANDLE handle, struct reply *reply)
{
    char message[2048] = "the ODBC driver gave no reason";
    SQLINTEGER number = 0;
    SQLSMALLINT size = 0;
    reply->sqlstate[0] = '\0';
    (void)SQLGetDiagRec(type, handle, 1, (SQLCHAR *)reply->sqlstate, &number, (SQLCHAR *)message,
                        sizeof message, &size);
    reply->number = number > 0 ? (unsigned)number : 0;
    /* What follows PostgreSQL's first line quotes rows, which do not belong in a log or a decision store. */
    char *detail = strstr(message, "\nDETAIL");
    if (detail != NULL)
        *detail = '\0';
    source_hide_password(&conn->source, message);
    line_format(reply->message, sizeof reply->message, "%s", message);
}

static SQLSMALLINT type_to_fetch(SQLHSTMT statement, SQLUSMALLINT column)
{
    SQLLEN type = SQL_UNKNOWN_TYPE;
    (void)SQLColAttribute(statement, column, SQL_DESC_CONCISE_TYPE, NULL, 0, NULL, &type);
    return type == SQL_BINARY || type == SQL_VARBINARY || type == SQL_LONGVARBINARY ? SQL_C_BINARY
                                                                                    : SQL_C_CHAR;
}

static bool copy_rows(SQLHSTMT statement, struct rows *rows)
{
    SQLSMALLINT column_count = 0;
    SQLRETURN status = SQLNumResultCols(statement, &column_count);
    if (!SQL_SUCCEEDED(status) || column_count <= 0)
        return SQL_SUCCEEDED(status);
    rows_clear(rows);
    rows->column_count = (size_t)column_count;
    while (SQL_SUCCEEDED(status = SQLFetch(statement))) {
        for (SQLUSMALLINT column = 1; column <= column_count; column++) {
            char value[LONGEST_VALUE];
            SQLLEN size = 0;
            status =
                SQLGetData(statement, column, type_to_fetch(statement, column), value, sizeof value, &size);
            if (!SQL_SUCCEEDED(status) || size < SQL_NULL_DATA || size >= LONGEST_VALUE)
                return false;
            rows_add(rows, size == SQL_NULL_DATA ? NULL : value, (size_t)size);
        }
    }
    return status == SQL_NO_DATA;
}

static bool read_results(struct odbc_conn *conn, SQLRETURN status)
{
    if (status == SQL_NO_DATA) /* It matched no rows. */
        status = SQL_SUCCESS;
    for (; SQL_SUCCEEDED(status); status = SQLMoreResults(conn->statement)) {
        if (status == SQL_SUCCESS_WITH_INFO && !conn->reply.warned) {
            conn->reply.warned = true;
            odbc_describe(conn, SQL_HANDLE_STMT, conn->statement, &conn->reply);
        }
        if (!copy_rows(conn->statement, &conn->rows))
            return false;
    }
    return status == SQL_NO_DATA;
}

/* The session was ended, or the error is ODBC's own and so says nothing of what the server did. */
static bool is_lost(const struct odbc_conn *conn, const struct reply *error)
{
    static const char *const states[] = {"08", "57P", "25P03", "25P04", "HY", "IM",
                                         "S1", "01",  "07",    "24",    NULL};
    if (!odbc_is_postgresql(conn))
        return mysql_error_loses_connection(error->number);
    return error->sqlstate[0] == '\0' || sql_state_is_in(error->sqlstate, states) ||
           strstr(error->message, "FATAL: ") != NULL || strstr(error->message, "PANIC: ") != NULL;
}

bool odbc_run(struct odbc_conn *conn, const char *sql)
{
    struct reply *reply = &conn->reply;
    union {
        const char *given;
        SQLCHAR *taken; /* ODBC's prototypes lack const. */
    } text = {sql};
    *reply = (struct reply){.status = REPLY_OK};
    rows_clear(&conn->rows);
    if (!read_results(conn, SQLExecDirect(conn->statement, text.taken, SQL_NTS))) {
        odbc_describe(conn, SQL_HANDLE_STMT, conn->statement, reply);
        if (odbc_is_postgresql(conn)) /* The number is psqlODBC's own. */
            reply->number = 0;
        bool lost = is_lost(conn, reply) || wire_is_hung_up(&conn->sql.wire);
        reply->status = lost ? REPLY_LOST : REPLY_ERROR;
    }
    (void)SQLFreeStmt(conn->statement, SQL_CLOSE);
    return reply->status == REPLY_OK;
}

bool odbc_autocommit_is_on(const struct odbc_conn *conn)
{
    SQLULEN mode = SQL_AUTOCOMMIT_OFF;
    return SQL_SUCCEEDED(SQLGetConnectAttr(conn->handles.connection, SQL_ATTR_AUTOCOMMIT, &mode, 0, NULL)) &&
           mode != SQL_AUTOCOMMIT_OFF;
}

bool odbc_turn_autocommit_on(struct odbc_conn *conn)
{
    SQLHDBC handle = conn->handles.connection;
    if (odbc_autocommit_is_on(conn))
        return true;
    /* This fails if a local transaction has done anything. */
    const char *probe =
        odbc_is_postgresql(conn) ? "SET TRANSACTION NOT DEFERRABLE" : "SET TRANSACTION READ WRITE";
    return odbc_run(conn, probe) &&
           SQL_SUCCEEDED(SQLSetConnectAttr(handle, SQL_ATTR_AUTOCOMMIT, (SQLPOINTER)SQL_AUTOCOMMIT_ON, 0));
}

static bool lists_a_kept_write(const struct rows *warnings)
{
    static const char incomplete_rollback[] = "1196";
    enum { COLUMN_CODE = 1 };
    for (size_t row = 0; row < rows_count(warnings); row++) {
        if (strcmp(rows_text(warnings, row, COLUMN_CODE), incomplete_rollback) == 0)
            return true;
    }
    return false;
}

/*
 * MariaDB's driver keeps quiet about warnings, and a rollback's says that a write stayed. The server keeps
 * its list until a statement uses a table, so the list may be an earlier statement's, and must be cleared.
 */
static void ask_for_warnings(struct odbc_conn *conn)
{
    if (odbc_run(conn, "SHOW WARNINGS")) {
        bool kept_a_write = lists_a_kept_write(&conn->rows);
        if (kept_a_write) /* If this loses the connection, the next call finds out. */
            (void)odbc_run(conn, "SELECT 1 FROM (SELECT 1) t WHERE 0");
        conn->reply = (struct reply){.status = REPLY_OK, .warned = kept_a_write};
    }
    rows_clear(&conn->rows);
}

/*
 * ODBC shows only a warning's words, which may be in any language, so any warning counts and the dialect
 * finds out. Our queries write nothing, and so never wait.
 */
static bool may_be_cut_short(const struct odbc_conn *conn, const char *text)
{
    static const char query[] = "SELECT";
    return odbc_is_postgresql(conn) && conn->reply.warned && strncmp(text, query, strlen(query)) != 0;
}

bool odbc_send(struct sql_conn *sql, const struct item *item, const char *text, size_t size)
{
    static const char rollback[] = "XA ROLLBACK";
    (void)item, (void)size;
    struct odbc_conn *conn = (struct odbc_conn *)sql;
    if (conn->statement == SQL_NULL_HSTMT)
        return false;
    if (!conn->in_branch && !conn->is_ending)
        (void)odbc_turn_autocommit_on(conn); /* If it stays off, the server refuses what it must. */
    conn->is_ending = false;
    if (odbc_run(conn, text) && strncmp(text, rollback, strlen(rollback)) == 0)
        ask_for_warnings(conn);
    sql->pipeline.wait_cut_short |= may_be_cut_short(conn, text);
    return true;
}

void odbc_receive(struct sql_conn *sql, const struct item *item, struct reply *reply, struct rows *rows)
{
    (void)item;
    struct odbc_conn *conn = (struct odbc_conn *)sql;
    *reply = conn->reply;
    if (conn->rows.column_count > 0) {
        struct rows spare = *rows;
        *rows = conn->rows;
        conn->rows = spare;
    }
}
