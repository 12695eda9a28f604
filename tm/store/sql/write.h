/* write.h - a registry's write, as one transaction on the tables. */
#ifndef TROTH_TM_STORE_SQL_WRITE_H
#define TROTH_TM_STORE_SQL_WRITE_H

#include "tm/store/sql/connection.h"

/*
 * A lease is this many rows of troth_leases, numbered by the column `seat`. A conditional write share-locks
 * one, and erasing the lease deletes them all, so it waits for every such write in flight. With one row,
 * concurrent writers would cost PostgreSQL a multixact each.
 */
enum { LEASE_ROWS = 64 };

enum write_result table_write(struct store_connection *conn, const struct write *write);

#endif
