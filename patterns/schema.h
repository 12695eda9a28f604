/* schema.h - the patterns' tables. troth_formats has a row with the version of each group of them. */
#ifndef TROTH_PATTERNS_SCHEMA_H
#define TROTH_PATTERNS_SCHEMA_H

#include "patterns/database.h"

/* A statement for each dialect, or one for both; NULL where a dialect needs none. */
struct creation {
    const char *both;
    const char *only[2];
};

struct schema {
    const char *name;
    int version;
    const char *tables;               /* For the grant, with commas between. */
    const struct creation *creations; /* Each is safe to repeat. Ends with a zeroed one. */
};

extern const struct schema runs_schema;
extern const struct schema barrier_schema;
extern const struct schema inbox_schema;
extern const struct schema outbox_schema;

/* Fails if the tables are missing, or from a newer release. In an open transaction, it is part of that. */
troth_result schema_check(struct db *db, const struct schema *schema, troth_error *err);

#endif
