/*
 * database.h - statements on the patterns' tables, written once for both servers. In their text each ? is a
 * parameter, and a word in braces stands for what database.c lists, such as {now}: the server's clock, in
 * Unix milliseconds.
 */
#ifndef TROTH_PATTERNS_DATABASE_H
#define TROTH_PATTERNS_DATABASE_H

#include "patterns/api.h"
#include "xa/base/buffer.h"

enum dialect { DIALECT_POSTGRESQL = TROTH_DIALECT_POSTGRESQL, DIALECT_MYSQL = TROTH_DIALECT_MYSQL };

struct db {
    troth_session *session;
    const char *resource;
    enum dialect dialect;
    troth_batch *batch;
    struct buffer sql;
    bool has_run;               /* The next statement starts a new batch. */
    char own_id[TROTH_ID_SIZE]; /* Of the last transaction that db_begin() began. */
    size_t last;
    size_t bound_count;
};

/* Fails unless the resource has `patterns = true`, and can. */
troth_result db_dialect(const troth_config *config, const char *resource, enum dialect *dialect,
                        troth_error *err);
/* Add `sql` with its words in braces spelled out. */
void db_translate(struct buffer *out, enum dialect dialect, const char *sql);

/* Touches no server. Close it whether or not that worked. */
troth_result db_open(struct db *db, troth_session *session, const char *resource, troth_error *err);
void db_close(struct db *db);

/* Returns the statement's number. A mistake in these is reported when the statements run. */
size_t db_add(struct db *db, int64_t rows, const char *sql);
/* Bind the next parameter of the last statement. */
void db_int(struct db *db, int64_t value);
void db_text(struct db *db, const char *text);
void db_bytes(struct db *db, const void *bytes, size_t size); /* Never NULL in SQL. */
void db_text_as_bytes(struct db *db, const char *text);       /* For text that need not be valid UTF-8. */

/*
 * In the open transaction, or else in autocommit, with no row count checked. A failure ends a transaction
 * that db_begin() began, and leaves any other failed.
 */
troth_result db_run(struct db *db, troth_error *err);
/* As the end of the open transaction, or else as one of their own. */
troth_result db_commit(struct db *db, troth_error *err);
troth_result db_commit_within(struct db *db, int64_t timeout_ms, troth_error *err);
troth_result db_begin(struct db *db, troth_error *err);
/* For a short transaction of the patterns' own, as those above are. MySQL locks no gaps in it. */
troth_options db_own_options(int64_t timeout_ms);

/* What the last run gave. A value lasts until the next db_add(), and SQL's NULL reads as "" or 0. */
int64_t db_rows(const struct db *db, size_t statement);
const char *db_value(const struct db *db, size_t statement, size_t row, size_t column, size_t *size);
int64_t db_number(const struct db *db, size_t statement, size_t row, size_t column);

#endif
