/* pipeline.h - statements that travel together where the link allows, and otherwise one after another. */
#ifndef TROTH_DRIVERS_PIPELINE_H
#define TROTH_DRIVERS_PIPELINE_H

#include "drivers/cache.h"

enum reply_status {
    REPLY_OK,
    REPLY_ERROR, /* The server refused; the connection is still in step. */
    REPLY_LOST,  /* The server may or may not have run the statement. */
};

struct reply {
    enum reply_status status;
    unsigned number; /* MySQL's error number. */
    char sqlstate[6];
    char tag[24]; /* PostgreSQL's command tag. */
    int64_t row_count;
    int64_t matched_count; /* MySQL: what an UPDATE says that it matched, or -1. */
    uint64_t untextual;    /* To an ITEM_DESCRIBE: see struct cached. */
    bool warned;
    char message[512];
};

enum item_kind {
    ITEM_TEXT,     /* Run the item's text. */
    ITEM_PARSE,    /* Prepare the statement under `name`, by the client library's own protocol. */
    ITEM_DESCRIBE, /* Learn the types that its parameters were given. */
    ITEM_EXECUTE,  /* Run it that way with its values; unprepared if `name` is 0. */
};

struct item {
    enum item_kind kind;
    size_t text_at;
    struct rm_statement *statement; /* On whose behalf it runs, or NULL. */
    bool gives_result;              /* Its reply is that statement's. */
    struct cached *cached;
    uint32_t name;
    bool was_prepared; /* Before this pipeline. */
    bool awaited;      /* Nothing follows until it has succeeded. */
    bool ends_segment; /* PostgreSQL: the next item is in a new transaction, and may run after a failure. */
};

struct pipeline {
    uint64_t number;
    struct buffer text; /* Each item's ends in a NUL. */
    struct array items;
    struct item spare_item; /* Stands in when memory has run out. */
    size_t sent_count;
    size_t answered_count;
    size_t failed_at;   /* Index of the first item that failed, if one did. */
    struct reply reply; /* To that item, or else to the last. */
    struct rows rows;   /* Of the last item that returned any for us. */
    int64_t deadline_ms;
    size_t work_from; /* The application's statements are the items from here up to `work_to`. */
    size_t work_to;
    bool wait_cut_short; /* The server warned that it stopped waiting for its synchronous standby. */
};

struct sql_conn;

void pipeline_start(struct sql_conn *conn);
/* Add an item, which stays valid until the next is added. Its text is what then goes into `pipeline.text`. */
struct item *pipeline_add(struct sql_conn *conn, enum item_kind kind);
/* Add one on behalf of an application's statement. `cached` may be NULL. */
struct item *pipeline_add_for(struct sql_conn *conn, enum item_kind kind, struct rm_statement *statement,
                              struct cached *cached);
/* Add an ITEM_TEXT, and return the buffer in which to write it. */
struct buffer *pipeline_text(struct sql_conn *conn);
struct item *pipeline_item(const struct pipeline *pipeline, size_t index);

int pipeline_send(struct sql_conn *conn, int64_t deadline_ms); /* Always RM_AGAIN. */
bool pipeline_collect(struct sql_conn *conn);                  /* False while more is to come. */
/* Run one statement to its end. On failure the connection's fault starts with `purpose`. */
PRINTF_LIKE(4, 5)
int pipeline_query(struct sql_conn *conn, int64_t deadline_ms, const char *purpose, const char *format, ...);
void pipeline_release(struct pipeline *pipeline);

#endif
