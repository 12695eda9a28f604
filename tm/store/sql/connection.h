/* connection.h - the store connection, which runs the registry's statements and holds its presence lock. */
#ifndef TROTH_TM_STORE_SQL_CONNECTION_H
#define TROTH_TM_STORE_SQL_CONNECTION_H

#include "sql/db.h"
#include "tm/resource/resource.h"
#include "tm/store/shared/registry.h"

struct store_connection {
    struct registry *registry; /* Gives the deadline and the present owner, and takes the fault. */
    struct resource *resource;
    struct db db;      /* The caller's statements. */
    bool lacks_tables; /* That is why the last call failed. */
    /* After a lost connection the server may have restarted. Others get until then to announce presence. */
    int64_t presence_unknown_until_ms;

    struct rm *rm;
    uint64_t owner; /* The present owner for whom it connected, or 0. */
    bool is_present;
    uint32_t borrowed; /* The number of the reserve connection that it last set up. */
    uint64_t transaction_count;
    struct db own_db; /* Statements about the session, which must leave the caller's alone. */
    struct rm_work work;
};

/* False when memory ran out. Release it either way. */
bool store_connection_init(struct store_connection *conn, struct registry *registry,
                           struct resource *resource, const struct dialect *dialect);
void store_connection_release(struct store_connection *conn);

/* Around each call of a registry that only reads: it uses the resource's reserve, and has no connection. */
bool store_connection_borrow(struct store_connection *conn);
void store_connection_give_back(struct store_connection *conn);

/* Connect if need be. The calls below do so themselves, and replace a connection that they find dead. */
bool store_connection_open(struct store_connection *conn);
/* Run the statements in autocommit. They must be safe to repeat. */
bool store_connection_run(struct store_connection *conn);
/*
 * Run them as a transaction. Even if that changes nothing, what it read is then as durable as a write. A
 * wrong row count gives WRITE_NOTHING_TO_TAKE, and the batch says which statement had it.
 */
enum write_result store_connection_commit(struct store_connection *conn);
/* Fail because the tables are missing. Returns false. */
bool store_connection_miss_tables(struct store_connection *conn);

#define DELETE_ENTRIES "{delete_by_key troth_entries} WHERE kind = ? AND owner = ? AND "

/* Add a statement whose first parameters are the key's kind, owner and serial, as signed numbers. */
void add_with_key(struct db *db, int64_t rows, const char *sql, struct entry_key key);
void bind_key(struct db *db, struct entry_key key);
/* Add a write that leaves nothing behind. It saves a round trip when committing statements that only read. */
void add_dummy_write(struct db *db);

#endif
