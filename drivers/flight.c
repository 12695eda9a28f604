/* flight.c - sends a group of statements and gathers their replies, within a deadline. */
#include "drivers/sql.h"

#include <string.h>

struct buffer *flight_start(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    buffer_clear(&flight->text);
    rows_clear(&flight->rows);
    flight->count = 1;
    flight->sent_size = flight->sent_count = flight->answered_count = flight->failed_at = 0;
    flight->reply.status = REPLY_OK;
    return &flight->text;
}

struct buffer *flight_next_statement(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    if (flight->text.size > 0) {
        buffer_add(&flight->text, "", 1);
        flight->count++;
    }
    return &flight->text;
}

static void lose(struct flight *flight, const char *reason)
{
    flight->reply = (struct reply){.status = REPLY_LOST};
    line_format(flight->reply.message, sizeof flight->reply.message, "%s", reason);
}

static void send_what_can_go(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    do {
        const char *sql = flight->text.data + flight->sent_size;
        size_t size = strlen(sql);
        if (!conn->link->send(conn, sql, size)) {
            lose(flight, "the statement could not be sent");
            return;
        }
        flight->sent_size += size + 1;
        flight->sent_count++;
    } while (conn->link->pipelines && flight->sent_count < flight->count);
}

int flight_send(struct sql_conn *conn, int64_t deadline_ms)
{
    struct flight *flight = &conn->flight;
    flight->deadline_ms = deadline_ms;
    if (flight->text.failed) {
        lose(flight, "out of memory");
        return RM_AGAIN;
    }
    wire_arm(&conn->wire, deadline_ms);
    send_what_can_go(conn);
    wire_disarm(&conn->wire);
    return RM_AGAIN;
}

static void receive_one(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    if (flight->reply.status == REPLY_OK) {
        flight->failed_at = flight->answered_count;
        conn->link->receive(conn, &flight->reply, &flight->rows);
    } else {
        struct reply later;
        conn->link->receive(conn, &later, &flight->rows);
        if (later.status == REPLY_LOST)
            flight->reply = later;
    }
    flight->answered_count++;
    if (rows_failed(&flight->rows))
        lose(flight, "out of memory");
}

bool flight_collect(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    wire_arm(&conn->wire, flight->deadline_ms);
    while (flight->reply.status != REPLY_LOST && flight->answered_count < flight->sent_count)
        receive_one(conn);
    bool landed = flight->reply.status != REPLY_OK || flight->sent_count == flight->count;
    if (!landed)
        send_what_can_go(conn);
    wire_disarm(&conn->wire);
    return landed;
}

int flight_query(struct sql_conn *conn, int64_t deadline_ms, const char *purpose, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(flight_start(conn), format, args);
    va_end(args);
    flight_send(conn, deadline_ms);
    flight_collect(conn);

    const struct reply *reply = &conn->flight.reply;
    if (reply->status == REPLY_ERROR)
        return sql_fail(conn, XAER_RMERR, FAULT_PERMANENT, "cannot %s: %s", purpose, reply->message);
    return reply->status == REPLY_OK ? XA_OK : sql_lost(conn);
}
