#include "drivers/sql.h"

#include "xa/base/os.h"

void pipeline_start(struct sql_conn *conn)
{
    struct pipeline *pipeline = &conn->pipeline;
    pipeline->number++;
    buffer_clear(&pipeline->text);
    rows_clear(&pipeline->rows);
    pipeline->items.count = pipeline->sent_count = pipeline->answered_count = pipeline->failed_at = 0;
    pipeline->work_from = pipeline->work_to = 0;
    pipeline->wait_cut_short = false;
    pipeline->reply.status = REPLY_OK;
}

struct item *pipeline_add(struct sql_conn *conn, enum item_kind kind)
{
    struct pipeline *pipeline = &conn->pipeline;
    struct item *item = array_push(&pipeline->items, sizeof *item);
    buffer_add(&pipeline->text, "", 1);
    pipeline->text.failed |= item == NULL;
    item = item == NULL ? &pipeline->spare_item : item;
    item->kind = kind;
    item->text_at = pipeline->text.size;
    return item;
}

struct item *pipeline_add_for(struct sql_conn *conn, enum item_kind kind, struct rm_statement *statement,
                              struct cached *cached)
{
    struct item *item = pipeline_add(conn, kind);
    item->statement = statement;
    item->cached = cached;
    item->name = cached == NULL ? 0 : cached->name;
    return item;
}

struct buffer *pipeline_text(struct sql_conn *conn)
{
    pipeline_add(conn, ITEM_TEXT);
    return &conn->pipeline.text;
}

struct item *pipeline_item(const struct pipeline *pipeline, size_t index)
{
    return (struct item *)pipeline->items.items + index;
}

static void lose(struct pipeline *pipeline, const char *reason)
{
    pipeline->reply = (struct reply){.status = REPLY_LOST};
    line_format(pipeline->reply.message, sizeof pipeline->reply.message, "%s", reason);
}

static size_t end_of_text(const struct pipeline *pipeline, size_t index)
{
    return index + 1 < pipeline->items.count ? pipeline_item(pipeline, index + 1)->text_at - 1
                                             : pipeline->text.size;
}

/* Past the window, we and the server could both be blocked in writing to each other. */
static size_t end_of_window(const struct pipeline *pipeline, const struct link *link)
{
    size_t first = pipeline->sent_count;
    size_t end = first + 1;
    while (end < pipeline->items.count && !pipeline_item(pipeline, end - 1)->awaited &&
           end - first < link->window_items &&
           end_of_text(pipeline, end) - pipeline_item(pipeline, first)->text_at <= link->window_bytes)
        end++;
    return end;
}

static void send_window(struct sql_conn *conn)
{
    struct pipeline *pipeline = &conn->pipeline;
    size_t first = pipeline->sent_count;
    for (size_t end = end_of_window(pipeline, conn->link); pipeline->sent_count < end;
         pipeline->sent_count++) {
        const struct item *item = pipeline_item(pipeline, pipeline->sent_count);
        struct parcel parcel = {item, pipeline->text.data + item->text_at,
                                end_of_text(pipeline, pipeline->sent_count) - item->text_at,
                                pipeline->sent_count == first, pipeline->sent_count + 1 == end};
        if (!conn->link->send(conn, &parcel)) {
            lose(pipeline, "the statement could not be sent");
            return;
        }
    }
}

int pipeline_send(struct sql_conn *conn, int64_t deadline_ms)
{
    struct pipeline *pipeline = &conn->pipeline;
    pipeline->deadline_ms = deadline_ms;
    if (pipeline->text.failed) {
        lose(pipeline, "out of memory");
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
    struct pipeline *pipeline = &conn->pipeline;
    const struct item *item = pipeline_item(pipeline, pipeline->answered_count);
    struct rows *rows = item->gives_result ? &item->statement->rows : &pipeline->rows;
    struct reply later;
    struct reply *reply = pipeline->reply.status == REPLY_OK ? &pipeline->reply : &later;
    if (reply != &later)
        pipeline->failed_at = pipeline->answered_count;
    reply->matched_count = -1;
    conn->link->receive(conn, reply, rows, ++pipeline->answered_count == pipeline->sent_count);

    if (reply == &later && later.status == REPLY_LOST)
        pipeline->reply = later;
    if (reply->status == REPLY_OK)
        note_success(item, reply, rows);
    if (rows_failed(rows))
        lose(pipeline, "out of memory");
}

bool pipeline_collect(struct sql_conn *conn)
{
    struct pipeline *pipeline = &conn->pipeline;
    wire_arm(&conn->wire, pipeline->deadline_ms);
    while (pipeline->reply.status != REPLY_LOST && pipeline->answered_count < pipeline->sent_count)
        receive_one(conn);
    bool landed = pipeline->reply.status != REPLY_OK || pipeline->sent_count == pipeline->items.count;
    /* Each wait is allowed a moment past the deadline, which many windows would add up. */
    if (!landed && pipeline->work_to > pipeline->work_from && os_now_ms() >= pipeline->deadline_ms) {
        lose(pipeline, "time ran out");
        landed = true;
    }
    if (!landed)
        send_window(conn);
    wire_disarm(&conn->wire);
    return landed;
}

int pipeline_query(struct sql_conn *conn, int64_t deadline_ms, const char *purpose, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    pipeline_start(conn);
    buffer_vprintf(pipeline_text(conn), format, args);
    va_end(args);
    pipeline_send(conn, deadline_ms);
    pipeline_collect(conn);

    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status == REPLY_ERROR)
        return sql_fail(conn, XAER_RMERR, FAULT_PERMANENT, "cannot %s: %s", purpose, reply->message);
    return reply->status == REPLY_OK ? XA_OK : sql_lost(conn);
}

void pipeline_release(struct pipeline *pipeline)
{
    buffer_release(&pipeline->text);
    array_release(&pipeline->items);
    rows_release(&pipeline->rows);
}
