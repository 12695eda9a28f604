/*
 * origin.h - keeps a MySQL store's identity when its tables are rebuilt, but not when they are restored.
 *
 * The identity includes those times, since a restore from a dump changes nothing else that a plain user can
 * read. But a rebuild changes them too, and on MariaDB so does a chown of the files. So the format row
 * records the first times in an invisible column, `origin`, and these count for as long as the row has never
 * been through a dump. A second column, `seal`, shows that: it holds a FLOAT with more digits than the server
 * prints. Without a whole seal the present times count, as they do in tables that lack the columns.
 */
#ifndef TROTH_TM_STORE_SQL_ORIGIN_H
#define TROTH_TM_STORE_SQL_ORIGIN_H

#include "sql/db.h"

#define ORIGIN_COLUMN "origin varchar(64) INVISIBLE"
#define SEAL_COLUMN "seal float INVISIBLE"

enum seal { SEAL_NO_COLUMNS, SEAL_BROKEN, SEAL_WHOLE };
enum { ORIGIN_SEAL, ORIGIN_TIMES }; /* The seal, and then the recorded time of each table. */

struct origin {
    char entries[32];
    char leases[32];
};

/* Add a query for one row with those columns. */
void origin_ask(struct db *db);
/* Add the statement that records `origin` and seals it, unless the seal is whole. */
void origin_seal(struct db *db, const struct origin *origin);
/* Add statements that give older tables the columns, already sealed, since doing so changes their times. */
void origin_add_columns(struct db *db, const struct origin *origin);

#endif
