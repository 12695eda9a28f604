/* link.h - a link knows a client library: how to connect, send and wait, and what the application did. */
#ifndef TROTH_DRIVERS_LINK_H
#define TROTH_DRIVERS_LINK_H

#include "drivers/cache.h"

struct sql_conn;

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

/* One request of a pipeline. All the items of a window are sent before any of their replies is read. */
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
    bool opens_window; /* These two are set as it is sent. */
    bool closes_window;
};

/* Where a connection stands after the application has had it. */
enum link_state {
    LINK_IDLE,
    LINK_IN_TRANSACTION,
    LINK_FAILED,      /* In a transaction that can only roll back. */
    LINK_BUSY,        /* A result was left unread. */
    LINK_LOST,        /* The connection is gone, and its transaction with it. */
    LINK_ROLLED_BACK, /* The application rolled the branch back itself, and ran nothing afterwards. */
    LINK_ESCAPED,     /* Work that was meant for the branch may have been committed outside it. */
};

struct link {
    size_t window_items; /* How much may be sent before the first of it is answered. */
    size_t window_bytes;
    /* It goes through a layer that hides command tags and the application's statements. */
    bool is_indirect;
    bool (*connect)(struct sql_conn *conn, int64_t timeout_ms);
    /* The wire is already cut. The handle stays, and every call on it fails. */
    void (*disconnect)(struct sql_conn *conn);
    void (*release)(struct sql_conn *conn);

    bool (*send)(struct sql_conn *conn, const struct item *item, const char *text, size_t size);
    void (*receive)(struct sql_conn *conn, const struct item *item, struct reply *reply, struct rows *rows);
    const char *(*charset)(struct sql_conn *conn); /* For the MySQL dialect. */

    /* From any thread: whether the application awaits a reply. An indirect link cannot tell, and has none. */
    bool (*is_busy)(struct sql_conn *conn);
    /* From `true` until `false`, the application's statements belong to a branch. */
    void (*watch)(struct sql_conn *conn, bool in_branch);
    /* Also gives the application's last error in the branch, if it is known. */
    enum link_state (*inspect)(struct sql_conn *conn, struct reply *last_error);
    /* Optional, where `inspect` calls it idle: whether the next statement would be in a local transaction. */
    bool (*holds_back_commits)(struct sql_conn *conn);
};

#endif
