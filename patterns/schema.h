/*
 * schema.h - the patterns' tables. troth_formats has a row with the version of each group of them.
 *
 * A new version adds tables and alters none, because ALTER TABLE would wait for every prepared branch. So the
 * same statements both create and upgrade. For the same reason it adds no index to an older table, and a
 * statement that fills a table leaves out the rows that are there, since inserting one waits for its lock.
 */
#ifndef TROTH_PATTERNS_SCHEMA_H
#define TROTH_PATTERNS_SCHEMA_H

#include "patterns/database.h"

struct schema {
    const char *name;
    int version;
    const char *tables;           /* For the grant, with commas between. */
    const char *const *creations; /* Each is safe to repeat. Ends with NULL. */
    struct fixed_rows {           /* Tables that the creations fill, and that must stay full. */
        const char *table;
        int count;
    } fixed[2];
};

/* Before a SELECT from `s`, whose column `n` counts from 0 to just below `limit`. */
#define COUNT_TO(limit) \
    "    WITH RECURSIVE s (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM s WHERE n + 1 < " limit ")\n"

extern const struct schema runs_schema;
extern const struct schema barrier_schema;
extern const struct schema inbox_schema;
extern const struct schema outbox_schema;

/* Fails if the tables are missing, or from a newer release. In an open transaction, it is part of that. */
troth_result schema_check(struct db *db, const struct schema *schema, troth_error *err);
/* db_open(), and then schema_check(). */
troth_result schema_open(struct db *db, troth_session *session, const char *resource,
                         const struct schema *schema, troth_error *err);
/* The same check in two halves, so that it can share a round trip with other statements. */
size_t schema_ask(struct db *db, const struct schema *schema);
troth_result schema_judge(const struct db *db, size_t statement, const struct schema *schema,
                          troth_error *err);
troth_result fail_for_lost_rows(troth_error *err, const char *table);

#endif
