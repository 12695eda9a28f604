/* db.h - builds a batch for one database from statements as dialect.h describes, and reads its results. */
#ifndef TROTH_SQL_DB_H
#define TROTH_SQL_DB_H

#include "sql/dialect.h"
#include "xa/base/buffer.h"

struct db {
    const char *resource;
    const struct dialect *dialect;
    troth_batch *batch;
    struct buffer text; /* The statement that is being written. It stays failed until the next batch. */
    size_t count;       /* Of statements in the batch. */
    size_t bound_count; /* Of the last statement's parameters. */
    bool skipped_last;  /* The last statement expanded to nothing. */
    bool has_run;       /* Set by whoever runs the batch. The next statement then starts a new one. */

    /* For a batch that is run through a session. */
    troth_session *session;
    char own_id[TROTH_ID_SIZE]; /* Of the last transaction that db_begin() began. */
};

/* Add `sql` to `out` with its macros expanded. */
void sql_expand(struct buffer *out, const struct dialect *dialect, const char *sql);
/* Likewise for a list that ends in NULL, as a script for a person to run. */
void sql_print_all(struct buffer *out, const struct dialect *dialect, const char *const *statements);

void db_close(struct db *db);

/* Write the first part of a statement, which db_add() or db_addf() ends. */
PRINTF_LIKE(2, 3) void db_write(struct db *db, const char *format, ...);
/* Return the statement's number. A mistake in these, or in binding, is reported when the batch runs. */
size_t db_add(struct db *db, int64_t rows, const char *sql);
PRINTF_LIKE(3, 4) size_t db_addf(struct db *db, int64_t rows, const char *format, ...);
/* Add a list that ends in NULL, with no row count to check. */
void db_add_all(struct db *db, const char *const *statements);

/* Bind the next parameter of the last statement. */
void db_int(struct db *db, int64_t value);
void db_text(struct db *db, const char *text);
void db_bytes(struct db *db, const void *bytes, size_t size); /* Never NULL in SQL. */
void db_text_as_bytes(struct db *db, const char *text);       /* For text that need not be valid UTF-8. */

/* What the last run gave. A value lasts until the next batch, and SQL's NULL reads as "" or 0. */
int64_t db_rows(const struct db *db, size_t statement);
const char *db_value(const struct db *db, size_t statement, size_t row, size_t column, size_t *size);
int64_t db_number(const struct db *db, size_t statement, size_t row, size_t column);

#endif
