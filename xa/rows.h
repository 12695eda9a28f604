/* rows.h - the rows that a statement returned, copied out of the client library. */
#ifndef TROTH_XA_ROWS_H
#define TROTH_XA_ROWS_H

#include "xa/base/array.h"
#include "xa/base/buffer.h"

struct rows {
    size_t column_count;
    struct buffer names;  /* Of the columns, each followed by a NUL. It may be empty. */
    struct buffer cells;  /* An offset into `values` and a size for each, row by row. */
    struct buffer values; /* Each is followed by a NUL. */
    struct array earlier; /* Of struct rows: the result sets that a CALL returned before this one. */
};

/* Start another result set. */
void rows_start_set(struct rows *rows, size_t column_count);

void rows_add_name(struct rows *rows, const char *name); /* Of the next column. */
/* Add the next cell; `value` is NULL for SQL's NULL. Check rows_failed() after the last. */
void rows_add(struct rows *rows, const char *value, size_t size);
bool rows_failed(const struct rows *rows);

const char *rows_name(const struct rows *rows, size_t column); /* NULL if there is none. */
size_t rows_count(const struct rows *rows);
/* NULL for SQL's NULL, and for a cell that does not exist. `size` may be NULL. */
const char *rows_value(const struct rows *rows, size_t row, size_t column, size_t *size);
/* As rows_value, with "" in place of NULL. */
const char *rows_text(const struct rows *rows, size_t row, size_t column);

void rows_clear(struct rows *rows);
void rows_release(struct rows *rows);

#endif
