/* exchange.c - sends a pipeline through a MySQL client, and reads its replies. */
#include "drivers/mysql/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void my_describe_error(MYSQL *handle, struct reply *reply)
{
    unsigned number = mysql_errno(handle);
    reply->status = mysql_error_loses_connection(number) ? REPLY_LOST : REPLY_ERROR;
    reply->number = number;
    (void)snprintf(reply->sqlstate, sizeof reply->sqlstate, "%s", mysql_sqlstate(handle));
    line_format(reply->message, sizeof reply->message, "%s", mysql_error(handle));
}

bool my_send(struct sql_conn *sql, const struct item *item, const char *text, size_t size)
{
    struct my_conn *conn = (struct my_conn *)sql;
    bool blocked = conn->can_raise_sigpipe && client_block_sigpipe();
    /* One packet for the window wakes the server once. */
    if (item->opens_window && !item->closes_window)
        wire_cork(&sql->wire, true);
    client_disable_reconnect(&conn->handle);
    conn->watch.is_troth = true;
    bool sent = mysql_send_query(&conn->handle, text, size) == 0;
    conn->watch.is_troth = false;
    if (item->closes_window && !item->opens_window)
        wire_cork(&sql->wire, false);
    client_unblock_sigpipe(blocked, !sent);
    return sent;
}

static bool copy_rows(MYSQL *handle, struct rows *rows, bool is_first)
{
    MYSQL_RES *result = mysql_store_result(handle);
    if (result == NULL)
        return false;
    if (is_first)
        rows_clear(rows);
    rows_start_set(rows, mysql_num_fields(result));
    for (unsigned column = 0; column < rows->column_count; column++)
        rows_add_name(rows, mysql_fetch_field_direct(result, column)->name);
    for (MYSQL_ROW row; (row = mysql_fetch_row(result)) != NULL;) {
        const unsigned long *sizes = mysql_fetch_lengths(result);
        for (size_t column = 0; column < rows->column_count; column++)
            rows_add(rows, row[column], sizes[column]);
    }
    mysql_free_result(result);
    return true;
}

/* An UPDATE counts the rows that it changed, but in every language its message starts with those matched. */
static int64_t first_number_in(const char *message)
{
    return message == NULL ? -1 : strtoll(message + strcspn(message, "0123456789"), NULL, 10);
}

/* A CALL answers several times. */
static bool read_results(MYSQL *handle, struct reply *reply, struct rows *rows)
{
    size_t set_count = 0;
    for (bool read = !mysql_read_query_result(handle); read; read = mysql_next_result(handle) == 0) {
        if (mysql_field_count(handle) > 0 && !copy_rows(handle, rows, set_count++ == 0))
            return false;
        reply->row_count = (int64_t)mysql_affected_rows(handle);
        reply->matched_count = first_number_in(mysql_info(handle));
        if (!mysql_more_results(handle))
            return true;
    }
    return false;
}

void my_receive(struct sql_conn *sql, const struct item *item, struct reply *reply, struct rows *rows)
{
    struct my_conn *conn = (struct my_conn *)sql;
    MYSQL *handle = &conn->handle;
    /* Reading writes too, when TLS reports a broken connection to its peer. */
    bool blocked = conn->can_raise_sigpipe && client_block_sigpipe();
    conn->watch.is_troth = true;
    bool done = read_results(handle, reply, rows);
    conn->watch.is_troth = false;
    client_unblock_sigpipe(blocked, !done);
    /* A result set leaves the handle with the id of an earlier statement. */
    if (done && item->gives_result && rows->column_count == 0)
        item->statement->generated_id = mysql_insert_id(handle);
    reply->status = REPLY_OK;
    reply->number = 0;
    reply->warned = done && mysql_warning_count(handle) > 0;
    if (!done)
        my_describe_error(handle, reply);
    handle->net.last_errno = 0; /* It is the pipeline's error, and not one that the application met. */
    handle->affected_rows = UNTOUCHED;
}
