#include "drivers/sql.h"

#include "xa/base/os.h"

void flight_start(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    flight->number++;
    buffer_clear(&flight->text);
    rows_clear(&flight->rows);
    flight->items.count = flight->sent_count = flight->answered_count = flight->failed_at = 0;
    flight->work_from = flight->work_to = 0;
    flight->wait_cut_short = false;
    flight->reply.status = REPLY_OK;
}

struct item *flight_add(struct sql_conn *conn, enum item_kind kind)
{
    struct flight *flight = &conn->flight;
    struct item *item = array_push(&flight->items, sizeof *item);
    buffer_add(&flight->text, "", 1);
    flight->text.failed |= item == NULL;
    item = item == NULL ? &flight->spare_item : item;
    item->kind = kind;
    item->text_at = flight->text.size;
    return item;
}

struct item *flight_add_for(struct sql_conn *conn, enum item_kind kind, struct rm_statement *statement,
                            struct cached *cached)
{
    struct item *item = flight_add(conn, kind);
    item->statement = statement;
    item->cached = cached;
    item->name = cached == NULL ? 0 : cached->name;
    return item;
}

struct buffer *flight_text(struct sql_conn *conn)
{
    flight_add(conn, ITEM_TEXT);
    return &conn->flight.text;
}

struct item *flight_item(const struct flight *flight, size_t index)
{
    return (struct item *)flight->items.items + index;
}

static void lose(struct flight *flight, const char *reason)
{
    flight->reply = (struct reply){.status = REPLY_LOST};
    line_format(flight->reply.message, sizeof flight->reply.message, "%s", reason);
}

static size_t end_of_text(const struct flight *flight, size_t index)
{
    return index + 1 < flight->items.count ? flight_item(flight, index + 1)->text_at - 1 : flight->text.size;
}

/* Past the window, we and the server could both be blocked in writing to each other. */
static size_t end_of_window(const struct flight *flight, const struct link *link)
{
    size_t first = flight->sent_count;
    size_t end = first + 1;
    while (end < flight->items.count && !flight_item(flight, end - 1)->awaited &&
           end - first < link->window_items &&
           end_of_text(flight, end) - flight_item(flight, first)->text_at <= link->window_bytes)
        end++;
    return end;
}

static void send_window(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    size_t first = flight->sent_count;
    for (size_t end = end_of_window(flight, conn->link); flight->sent_count < end; flight->sent_count++) {
        const struct item *item = flight_item(flight, flight->sent_count);
        struct parcel parcel = {item, flight->text.data + item->text_at,
                                end_of_text(flight, flight->sent_count) - item->text_at,
                                flight->sent_count == first, flight->sent_count + 1 == end};
        if (!conn->link->send(conn, &parcel)) {
            lose(flight, "the statement could not be sent");
            return;
        }
    }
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
    send_window(conn);
    wire_disarm(&conn->wire);
    return RM_AGAIN;
}

static void note_success(const struct item *item, const struct reply *reply, const struct rows *rows)
{
    if (item->kind == ITEM_DESCRIBE && item->cached->name == item->name)
        item->cached->untextual = reply->untextual;
    if (!item->gives_result)
        return;
    struct rm_statement *statement = item->statement;
    statement->row_count =
        statement->is_update && reply->matched_count >= 0 ? reply->matched_count : reply->row_count;
    if (rows->column_count > 0)
        statement->row_count = (int64_t)rows_count(rows);
    if (item->cached != NULL)
        item->cached->returns_rows = rows->column_count > 0;
}

static void receive_one(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    const struct item *item = flight_item(flight, flight->answered_count);
    struct rows *rows = item->gives_result ? &item->statement->rows : &flight->rows;
    struct reply later;
    struct reply *reply = flight->reply.status == REPLY_OK ? &flight->reply : &later;
    if (reply != &later)
        flight->failed_at = flight->answered_count;
    reply->matched_count = -1;
    conn->link->receive(conn, reply, rows, ++flight->answered_count == flight->sent_count);

    if (reply == &later && later.status == REPLY_LOST)
        flight->reply = later;
    if (reply->status == REPLY_OK)
        note_success(item, reply, rows);
    if (rows_failed(rows))
        lose(flight, "out of memory");
}

bool flight_collect(struct sql_conn *conn)
{
    struct flight *flight = &conn->flight;
    wire_arm(&conn->wire, flight->deadline_ms);
    while (flight->reply.status != REPLY_LOST && flight->answered_count < flight->sent_count)
        receive_one(conn);
    bool landed = flight->reply.status != REPLY_OK || flight->sent_count == flight->items.count;
    /* Each wait is allowed a moment past the deadline, which many windows would add up. */
    if (!landed && flight->work_to > flight->work_from && os_now_ms() >= flight->deadline_ms) {
        lose(flight, "time ran out");
        landed = true;
    }
    if (!landed)
        send_window(conn);
    wire_disarm(&conn->wire);
    return landed;
}

int flight_query(struct sql_conn *conn, int64_t deadline_ms, const char *purpose, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    flight_start(conn);
    buffer_vprintf(flight_text(conn), format, args);
    va_end(args);
    flight_send(conn, deadline_ms);
    flight_collect(conn);

    const struct reply *reply = &conn->flight.reply;
    if (reply->status == REPLY_ERROR)
        return sql_fail(conn, XAER_RMERR, FAULT_PERMANENT, "cannot %s: %s", purpose, reply->message);
    return reply->status == REPLY_OK ? XA_OK : sql_lost(conn);
}

void flight_release(struct flight *flight)
{
    buffer_release(&flight->text);
    array_release(&flight->items);
    rows_release(&flight->rows);
}
