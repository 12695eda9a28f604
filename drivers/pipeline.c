#include "drivers/pipeline.h"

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

struct item *pipeline_add(struct sql_conn *conn, enum item_kind kind, struct rm_statement *statement,
                          struct cached *cached)
{
    struct pipeline *pipeline = &conn->pipeline;
    buffer_add(&pipeline->text, "", 1);
    struct item item = {.kind = kind,
                        .text_at = pipeline->text.size,
                        .statement = statement,
                        .cached = cached,
                        .name = cached == NULL ? 0 : cached->name};
    pipeline->text.failed |= !array_append(&pipeline->items, &item, sizeof item);
    return pipeline_last(pipeline);
}

struct buffer *pipeline_text(struct sql_conn *conn)
{
    pipeline_add(conn, ITEM_TEXT, NULL, NULL);
    return &conn->pipeline.text;
}

struct item *pipeline_item(const struct pipeline *pipeline, size_t index)
{
    return (struct item *)pipeline->items.items + index;
}

struct item *pipeline_last(struct pipeline *pipeline)
{
    return pipeline->text.failed ? &pipeline->spare_item : pipeline_item(pipeline, pipeline->items.count - 1);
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

/* Limit what is sent unanswered, or we and the server could both block in writing to each other. */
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
        struct item *item = pipeline_item(pipeline, pipeline->sent_count);
        item->opens_window = pipeline->sent_count == first;
        item->closes_window = pipeline->sent_count + 1 == end;
        if (!conn->link->send(conn, item, pipeline->text.data + item->text_at,
                              end_of_text(pipeline, pipeline->sent_count) - item->text_at)) {
            lose(pipeline, "the statement could not be sent");
            return;
        }
    }
}

int pipeline_send(struct sql_conn *conn)
{
    wire_arm(&conn->wire, conn->deadline_ms);
    if (conn->pipeline.text.failed)
        lose(&conn->pipeline, "out of memory");
    else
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
    pipeline->answered_count++;
    sql_note_progress(conn);
    conn->link->receive(conn, item, reply, rows);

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
    wire_arm(&conn->wire, conn->deadline_ms);
    while (pipeline->reply.status != REPLY_LOST && pipeline->answered_count < pipeline->sent_count)
        receive_one(conn);
    bool done = pipeline->reply.status != REPLY_OK || pipeline->sent_count == pipeline->items.count;
    /* Stop here, since each wait may run a moment past the deadline, and over many windows that adds up. */
    if (!done && pipeline->work_to > pipeline->work_from && os_now_ms() >= conn->deadline_ms) {
        lose(pipeline, "time ran out");
        done = true;
    }
    if (!done)
        send_window(conn);
    wire_disarm(&conn->wire);
    return done;
}

void pipeline_run(struct sql_conn *conn)
{
    pipeline_send(conn);
    while (!pipeline_collect(conn))
        continue;
}

int pipeline_query(struct sql_conn *conn, const char *purpose, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    pipeline_start(conn);
    buffer_vprintf(pipeline_text(conn), format, args);
    va_end(args);
    pipeline_run(conn);

    const struct reply *reply = &conn->pipeline.reply;
    if (reply->status != REPLY_ERROR)
        return reply->status == REPLY_OK ? XA_OK : sql_lost(conn);
    sql_fail(conn, XAER_RMERR, FAULT_PERMANENT, "cannot %s: %s", purpose, reply->message);
    sql_add_detail(conn, CAUSE_OTHER, reply);
    return XAER_RMERR;
}

void pipeline_release(struct pipeline *pipeline)
{
    buffer_release(&pipeline->text);
    array_release(&pipeline->items);
    rows_release(&pipeline->rows);
}
